"""`lmwire lint`: real responses, saved files of every form, and what it prints."""

import io
import json
import sys

import pytest
from msgspec.structs import replace

from lmwire import get_dialect, stream_writer
from lmwire_adapters import Head
from lmwire_adapters.cli import main
from lmwire_conformance.clients.cases import collect
from lmwire_conformance.servers import lint as linting
from lmwire_conformance.servers.lint import Reply, lint
from tests.conformance.servers.samples import answer, framed, frames, mutations, rules, written
from tests.core.server.write_answer.sdks import TARGETS
from tests.support import (
    HARD_CASES,
    RECORDINGS,
    ROOT,
    body_of,
    exchanges,
    needs_exchanges,
    run_case,
)

VENDORS = {
    "openai_chat": ("openai", "api.openai.com", "azure"),
    "openai_responses": ("openai", "api.openai.com", "azure"),
    "anthropic": ("anthropic", "api.anthropic.com", "vertex-anthropic"),
    "gemini": ("gemini", "generativelanguage.googleapis.com", "vertex"),
    "bedrock": ("bedrock",),
    "ollama": ("ollama",),
    "gemini_interactions": (),
    "bedrock_anthropic": (),
}
CHAT = written("openai_chat", answer("openai_chat"))
BROKEN = CHAT.replace(b'"tool_calls":[{"index":0,', b'"tool_calls":[{')


@pytest.fixture
def command(tmp_path, capfd):
    def run(data, *options):
        (file := tmp_path / "saved").write_bytes(data)
        status = main(["lint", str(file), *options])
        return status, "".join(capfd.readouterr())

    return run


@needs_exchanges
def test_the_vendors_own_responses_have_no_error():
    faulted = []
    for case in RECORDINGS + exchanges():
        if case["server"] in VENDORS[case["dialect"]] and "reframed" not in case.get("flags", ()):
            head = Head(case["status"], {"content-type": case["content_type"]})
            if errors := rules(case["dialect"], body_of(case), head=head):
                faulted.append((case["file"], errors))
    assert faulted == []


@pytest.mark.parametrize("target", TARGETS)
def test_what_the_writers_write_has_no_error(target):
    for case in HARD_CASES + RECORDINGS[::5]:
        if case["kind"] == "error" or len(body_of(case)) > 30_000:
            continue
        writer = stream_writer(target, source=case["dialect"])
        stream = b"".join(map(writer.write, run_case(case)[1])) + writer.close()
        assert not rules(target, stream), case["file"]
        assert not rules(target, writer.body(), head=Head(writer.status, {})), case["file"]


def test_the_sound_cases_of_all_wires_pass_and_a_cut_stream_does_not():
    cases = [
        check.case for check in collect() if check.case.name.startswith(("text.", "two-calls."))
    ]
    assert {case.dialect for case in cases} == VENDORS.keys()
    for case in cases:
        assert not rules(case.dialect, case.body), (case.dialect, case.name)
        assert rules(case.dialect, case.body[: len(case.body) // 2]), (case.dialect, case.name)


@pytest.mark.parametrize("dialect", TARGETS)
def test_no_value_in_any_field_makes_lint_raise(dialect):
    for name, values in mutations(frames(dialect)):
        if name.startswith("retype"):
            body = framed(dialect, values)
            odd = body.replace(b'": 5', b'": [{}]').replace(b'"x"', b"-1")
            assert lint(Reply(dialect, odd)).frames >= len(values)


def test_a_finding_names_the_frame_the_line_the_rule_and_what_it_breaks(command):
    status, out = command(BROKEN)
    assert status == 1
    assert "error missing-field, frame 3 (line 5) and 1 more: choices[].delta.tool_calls[]" in out
    assert out.endswith("1 error, 0 warnings\n")
    assert "breaks: Clients that need the field" in out and '"name":"tide"' in out


def test_empty_arguments_that_are_sent_twice_are_an_error():
    values = frames("openai_chat")
    values[3]["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"] = "{}"
    assert not rules("openai_chat", framed("openai_chat", values))
    assert rules("openai_chat", framed("openai_chat", values[:4] + values[3:])) == {
        "call-arguments"
    }


def test_a_warning_alone_exits_with_0(command):
    status, out = command(CHAT.replace(b"data: [DONE]\n\n", b""), "--json")
    assert (status, [f["rule"] for f in json.loads(out)["findings"]]) == (0, ["no-terminator"])


@pytest.mark.parametrize("dialect", TARGETS)
def test_saving_a_stream_changes_nothing(command, dialect):
    body = written(dialect, answer(dialect))
    entry = {"response": {"status": 200, "content": {"text": body.decode()}}}
    for saved in (
        body.rstrip(),
        b"\xef\xbb\xbf\n" + body.replace(b"\n", b"\r\n") + b"\r\n",
        body.decode().encode("utf-16"),
        b"```\n" + body + b"```\n",
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + body,
        json.dumps({"log": {"entries": [entry]}}).encode(),
    ):
        assert command(saved) == command(body)
    assert command(body)[0] == 0


@pytest.mark.parametrize("dialect", TARGETS)
def test_a_body_that_no_reader_can_begin_is_still_diagnosed(command, dialect):
    body = written(dialect, answer(dialect))
    status, out = command(body.replace(b"\n\n", b"\n").replace(b"\r\n\r\n", b"\n"))
    assert status == 1 and f": {dialect}, " in out and "no blank line stands between" in out
    status, out = command(written(dialect, answer(dialect), False).replace(b'"m"', b"5"))
    assert status == 1 and f": {dialect}, " in out and "is an integer, not a string" in out


def test_a_web_page_is_not_taken_for_a_stream():
    assert rules("openai_chat", b"<html></html>", streamed=False) == {"no-answer"}


def test_a_fault_between_frames_names_its_line(command):
    assert "error framing, line 3: " in command(CHAT.replace(b"\n\n", b"\n\nretry: 9\n\n", 1))[1]


def test_a_log_of_chunks_is_not_blamed_for_its_framing(command):
    log = "\n".join(map(json.dumps, frames("anthropic"))).encode()
    status, out = command(log)
    assert status == 0 and "not-checked" in out
    assert command(b"HTTP/1.1 200 OK\r\nServer: x\r\n\r\n" + log)[0] == 1


def test_a_recording_is_linted(command):
    status, out = command((ROOT / "tests/adapters/format-1.jsonl").read_bytes(), "--json")
    found = json.loads(out)["findings"][0]
    assert (status, found["what"], found["line"]) == (1, "object is missing", 4)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(BROKEN)))
    assert main(["lint", "-"]) == 1


def test_error_bodies(command):
    error = b'{"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}'
    status, out = command(error)
    assert status == 0 and "anthropic" in out
    assert command(b'{"message": "Too many requests"}', "--dialect", "bedrock")[0] == 0
    out = command(b"HTTP/1.1 529 Busy\r\n\r\n" + error)[1]
    assert "the status is 529" in out and out.endswith("0 errors, 1 warning\n")
    assert command(b"HTTP/1.1 200 OK\r\nServer: x\r\n\r\n" + error)[0] == 1
    status, out = command(b'HTTP/1.1 400 Bad\r\n\r\n{"detail": "No"}', "--dialect", "openai_chat")
    assert status == 0 and "error-shape" in out


def test_what_is_no_answer_is_an_error_and_what_cannot_be_read_is_not_judged(command):
    assert command(b"")[0] == command(b"<html></html>")[0] == 1
    assert command(CHAT, "--dialect", "anthropic")[0] == 1
    assert command(CHAT, "--dialect", "nothing")[0] == main(["lint", "no/such/file"]) == 2


def test_a_servers_text_stays_text(command):
    body = CHAT.replace(b'"finish_reason":"tool_calls"', '"finish_reason":"\x9b2J\u202e"'.encode())
    for options in ((), ("--json",)):
        status, out = command(body + b"data: \x1b[2J\n\n", *options)
        assert status == 1 and not set(out) & set("\x1b\x9b\u202e")


def test_a_third_partys_reader_is_heard(monkeypatch):
    chat = get_dialect("openai_chat")

    class Reader(chat.reader):
        def read(self, frame):
            self.tolerate("own-rule", "it is odd")
            super().read(frame)

    monkeypatch.setattr(
        linting, "get_dialect", lambda name: replace(chat, name=name, reader=Reader)
    )
    (found,) = lint(Reply("theirs", CHAT)).findings
    assert (found.severity, found.rule, found.frame) == ("warning", "own-rule", 1)
    assert rules("theirs", CHAT[:300]) == {"cut"}
