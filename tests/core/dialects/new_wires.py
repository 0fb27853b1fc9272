"""The real exchanges on the Interactions API and on InvokeModel."""

import base64
import gzip
import json
from functools import cache

import pytest

from tests.support import SHARED

NEW_WIRES = ("gemini_interactions", "bedrock_anthropic")
FOLDER = SHARED / "new-wires"
needs_new_wires = pytest.mark.skipif(not FOLDER.exists(), reason="../shared/new-wires is absent")


@cache
def recorded(dialect):
    lines = gzip.decompress((FOLDER / f"{dialect}.jsonl.gz").read_bytes()).splitlines()
    cases = [json.loads(line) for line in lines]
    return [{**case, "body": base64.b64decode(case["body_base64"])} for case in cases]
