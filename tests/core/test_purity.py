"""The core does no IO. import-linter guards its imports, and this the rest."""

import ast
import subprocess
import sys

import pytest

from tests.support import ROOT

FILES = sorted((ROOT / "core").rglob("*.py"))
WAITING = (ast.Await, ast.AsyncFunctionDef, ast.AsyncFor, ast.AsyncWith)
EFFECTS = {"open", "print", "input", "eval", "exec", "__import__"}


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_no_waiting_and_no_effects(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        assert not isinstance(node, WAITING)
        if isinstance(node, ast.Call):
            assert getattr(node.func, "id", None) not in EFFECTS
            assert getattr(node.func, "attr", None) not in ("now", "utcnow", "today")


def test_reading_streams_loads_neither_the_pattern_engine_nor_the_server_role():
    program = """
import sys, lmwire, lmwire.kit
from lmwire_adapters import Replay, stream_sync
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.aiohttp import AiohttpSource
request = lmwire.Request("m", [lmwire.Message.user("hi")])
for name in lmwire.dialect_names():
    lmwire.prepare(name, request), lmwire.StreamMachine(name, request).start()
with stream_sync(request, Replay("docs/examples/answer.sse")) as s:
    s.finish()
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT).split()
    unwanted = ("lmwire.server", "lmwire_adapters.server", "lmwire.guards.patterns", "regex")
    assert [name for name in loaded if name.startswith(unwanted)] == []
