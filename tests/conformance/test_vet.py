"""`lmwire vet`, with lm15's own vet program as the judge of what they share."""

import json
import subprocess
import sys
from base64 import b64encode

import pytest

from lmwire_conformance import vet
from lmwire_conformance.cases.case import request
from tests.support import ROOT, chat_reads

TEXT = {"type": "text", "text": "Six."}
STATE = {"provider": "anthropic", "kind": "thinking_signature", "data": {"signature": None}}
ERROR = {"code": "server", "message": "Busy.", "provider_code": "overloaded"}
DELTA = {"type": "tool_call", "input": "", "part_index": 1, "id": "a", "name": "tide"}
ANSWER = {"role": "assistant", "parts": [{"type": "thinking", "text": "", "continuation": [STATE]}]}
VALUES = {
    "part": {"type": "tool_result", "id": "a", "content": [TEXT], "is_error": True},
    "message": ANSWER,
    "tool": {"type": "function", "name": "tide"},
    "tool_choice": {"mode": "required", "allowed": ["tide"], "parallel": False},
    "reasoning": {"effort": "high", "thinking_budget": 100},
    "config": {"max_tokens": 5, "temperature": 0, "stop": []},
    "cache_config": {"mode": "auto", "retention": "long"},
    "token_logprob": {"token": "a", "logprob": 0.0, "top": [{"token": "b", "logprob": -2.0}]},
    "continuation_state": STATE,
    "error_detail": ERROR,
    "delta": DELTA,
    "usage": {"input_tokens": 1, "output_tokens": 0},
    "stream_event": {"type": "error", "error": ERROR},
    "request": request(system="Be brief."),
    "response": {"id": "r", "model": "m", "message": ANSWER, "finish_reason": "stop"},
}


@pytest.fixture
def lm15():
    return pytest.importorskip("lm15.vet", reason="lm15 is not installed")


def test_vet_answers_each_line_in_order():
    asked = {"provider": "openai_chat", "canonical_request": request()}
    messages = [
        {
            "op": "replay_stream",
            **asked,
            "body_b64": b64encode(b"".join(chat_reads("Hi"))).decode(),
        },
        {"op": "replay_stream", **asked, "body_b64": b64encode(chat_reads("Hi")[0]).decode()},
        {"op": "normalize_error", **asked, "status": 401, "body_text": "no"},
        {"op": "build_request", **asked, "provider": "gemini", "api_key": "k", "stream": True},
        {"op": "dance"},
    ]
    lines = [json.dumps({"id": id, **message}) for id, message in enumerate(messages)]
    command = [sys.executable, "-m", "lmwire_adapters", "vet"]
    given = "\n\n".join([*lines, "{", "[]"])
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, cwd=ROOT, check=True
    )
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    whole, cut, error, built, *refused = [r.get("result") or r["error"] for r in replies]

    assert [reply["id"] for reply in replies] == [0, 1, 2, 3, 4, None, None]
    assert [event["type"] for event in whole["events"]] == ["start", "delta", "end"]
    assert (cut["type"], cut["code"]) == ("StreamAssemblyError", "stream_assembly")
    assert cut["partial_response"]["message"] == whole["canonical_response"]["message"]
    assert (error["class"], error["code"], error["provider_code"]) == ("AuthError", "auth", None)
    assert built["url"].endswith(".googleapis.com/v1beta/models/m:streamGenerateContent")
    assert (built["params"], built["headers"]["x-goog-api-key"]) == ({"alt": "sse"}, "k")
    assert [each["type"] for each in refused] == ["ValueError", "JSONDecodeError", "ValueError"]


@pytest.mark.parametrize("op", ["serde_roundtrip", "validate"])
@pytest.mark.parametrize("kind", VALUES)
def test_a_value_is_read_and_written_as_lm15_does(lm15, op, kind):
    message = {"id": "1", "op": op, "kind": kind, "value": VALUES[kind]}
    ours, theirs = vet.answer(message), lm15.handle_line(json.dumps(message))
    assert ours["ok"]
    # As text, since the protocol tells 0 from 0.0.
    assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True)


@pytest.mark.parametrize(
    ("kind", "value", "words"),
    [("part", {"type": "hologram"}, "hologram"), ("batch_job", {}, "unknown kind: batch_job")],
)
def test_a_value_that_cannot_be_read_is_an_error(kind, value, words):
    error = vet.answer({"op": "validate", "kind": kind, "value": value})["error"]
    assert error["type"] == "ValueError" and words in error["message"]


def test_the_surface_has_the_form_of_lm15s(lm15):
    ours, theirs = vet.answer({"op": "surface_dump"})["result"], lm15.op_surface_dump({})
    assert set(ours["types"]["Message"]["fields"]) >= set(theirs["types"]["Message"]["fields"])
    assert set(ours["enums"]["Role"]) == set(theirs["enums"]["Role"])


def test_each_op_of_lm15_is_answered_or_listed_as_left_out(lm15):
    ops = vet.answer({"op": "capabilities"})["result"]["ops"]
    manual = (ROOT / "docs/conformance.md").read_text("utf-8")
    _, left_out = manual.split("### What `lmwire vet` leaves out")
    assert [op for op in lm15.HANDLERS if op not in ops and f"`{op}`" not in left_out] == []
