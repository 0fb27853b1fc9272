"""What a user copies from the manual passes `mypy --strict`."""

import subprocess
import sys

import pytest

from tests.support import ROOT
from tests.test_docs import BLOCK, PAGES

# botocore ships no types, so its users have this setting or a package of stubs.
CONFIG = """
[mypy]
[mypy-botocore.*]
ignore_missing_imports = True
"""

# Under --strict, an ignore that silences nothing is itself an error.
MISTAKES = """
from lmwire import stream_writer

stream_writer("gemini", sorce="anthropic")  # type: ignore[call-arg]
"""


def test_the_samples_and_the_examples_are_well_typed(tmp_path):
    for module in ("mypy", "fastapi", "opentelemetry", "twisted"):
        pytest.importorskip(module)
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    (tmp_path / "mypy.ini").write_text(CONFIG)
    for page in PAGES:
        code = "\n".join(BLOCK.findall(page.read_text("utf-8")))
        (tmp_path / f"page_{page.stem.replace('-', '_')}.py").write_text(code, "utf-8")
    files = [*tmp_path.glob("*.py"), *ROOT.glob("docs/examples/**/*.py")]
    command = [sys.executable, "-m", "mypy", "--strict", *files]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
