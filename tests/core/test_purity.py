"""The core does no IO. import-linter guards its imports, and this the rest."""

import ast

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
