"""What holds for both of the dialects that are built as another package would build them."""

import ast
import json

import pytest

import lmwire
from lmwire import kit
from lmwire_adapters import Head
from lmwire_adapters.recording.format import load
from lmwire_adapters.recording.recognise import recognise
from lmwire_conformance.cases.frames import split_frames
from lmwire_conformance.servers.lint import Reply, lint
from tests.core.dialects.new_wires import NEW_WIRES, needs_new_wires, recorded
from tests.support import ROOT, assert_expected, run_case, sliced

pytestmark = pytest.mark.parametrize("dialect", NEW_WIRES)


def test_it_uses_only_public_names(dialect):
    files = list((ROOT / "core/lmwire/dialects" / dialect).glob("*.py"))
    assert files
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8")))):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("lmwire") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module == "lmwire":
            assert {alias.name for alias in node.names} <= {*lmwire.__all__, "kit"}
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("lmwire"):
            assert node.module.startswith(f"lmwire.dialects.{dialect}")
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "kit":
            assert node.attr in kit.__all__
        elif isinstance(node, ast.Attribute) and not node.attr.startswith("__"):
            assert not (node.attr.startswith("_") and hasattr(kit.Reader, node.attr))


@needs_new_wires
def test_real_answers_read_right_under_any_slicing(dialect):
    for case in recorded(dialect):
        whole, _ = run_case(case)
        assert_expected(whole, case["expect"])
        assert whole.response.unmapped == ()
        for size in (1, 7, 300):
            assert run_case(case, sliced(case["body"], size))[0].response == whole.response


@needs_new_wires
def test_a_real_answer_that_is_cut_before_its_last_event_has_come_fails(dialect):
    for case in recorded(dialect):
        body, edges = case["body"].rstrip(b"\n"), []
        if case["kind"] == "stream":
            frames = [each for each in split_frames(case["body"]) if b"data: [DONE]" not in each]
            body = b"".join(frames)
            edges = [len(b"".join(frames[:count])) for count in range(len(frames))]
        last = len(body.rstrip(b"\n")) - 1
        for end in {*range(0, last, 41), *edges, last}:
            assert run_case(case, body[:end])[0].state == "failed", (case["id"], end)


@needs_new_wires
def test_a_saved_body_is_recognised(dialect):
    for case in recorded(dialect):
        is_anthropics = dialect == "bedrock_anthropic" and case["kind"] == "complete"
        assert recognise(case["body"]) == ("anthropic" if is_anthropics else dialect)


@needs_new_wires
def test_real_answers_pass_lint(dialect):
    for case in recorded(dialect):
        head = Head(case["status"], {"content-type": case["content_type"]})
        assert lint(Reply(dialect, case["body"], head)).findings == []


@needs_new_wires
def test_an_answer_and_an_error_are_found_in_a_har_file(dialect):
    case = next(case for case in recorded(dialect) if case["kind"] == "stream")
    request = {"method": "POST", "url": "https://host.example" + case["path"]}
    answer = {"content": {"text": case["body_base64"], "encoding": "base64"}}
    error = {"status": 429, "content": {"text": '{"message": "Slow down."}'}}
    entries = [{"request": request, "response": each} for each in (answer, error)]
    found = load(json.dumps({"log": {"entries": entries}}).encode(), None)
    assert [(each.dialect, each.head.status) for each in found] == [(dialect, 200), (dialect, 429)]
