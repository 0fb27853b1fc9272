import json
import signal
import subprocess
import sys

import pytest

from lmwire import from_dict
from lmwire_adapters.cli import main
from tests.adapters.fakes import http_server
from tests.support import ROOT, chat_reads, chunk, run, sse

ANSWER = str(ROOT / "docs" / "examples" / "answer.sse")
TEXT = "The capital of France is Paris."
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture
def lmwire(capsys, tmp_path):
    def call(*args):
        file = tmp_path / "body"
        for arg in args:
            if isinstance(arg, bytes):
                file.write_bytes(arg)
        status = main([str(file if isinstance(arg, bytes) else arg) for arg in args])
        return status, *capsys.readouterr()

    return call


def spawn(*args):
    return subprocess.Popen([sys.executable, "-m", "lmwire_adapters", *args], **PIPES)


def test_text_and_a_summary(lmwire):
    summary = "done: stop, 37 tokens in, 8 tokens out, model smol.gguf\n"
    assert lmwire("replay", ANSWER) == (0, TEXT + "\n", summary)


def test_json_and_events(lmwire):
    assert from_dict(json.loads(lmwire("replay", ANSWER, "--json")[1])).text == TEXT
    lines = lmwire("replay", ANSWER, "--events")[1].splitlines()
    assert [from_dict(json.loads(line)).type for line in lines] == ["start", *["delta"] * 7, "end"]


def test_a_failed_stream_prints_what_arrived(lmwire):
    status, out, err = lmwire("replay", chat_reads("Half")[0])
    assert (status, out) == (1, "Half\n") and "ended early" in err
    status, out, _ = lmwire("replay", chat_reads("Half")[0], "--json")
    assert (status, json.loads(out)["finish_reason"]) == (1, "error")


def test_chunking_and_forbid(lmwire):
    status, out, err = lmwire("replay", ANSWER, "--chunking", "word", "--forbid", "ris")
    assert (status, out) == (1, "The capital of France is \n") and "rejected" in err


@pytest.mark.parametrize("target", ["openai_chat", "openai_responses", "anthropic", "gemini"])
def test_rewriting(lmwire, target):
    status, out, _ = lmwire("replay", ANSWER, "--to", target)
    assert (status, run(target, out.encode())[0].response.text) == (0, TEXT)
    status, out, _ = lmwire("replay", ANSWER, "--to", target, "--forbid", "Paris")
    assert (status, run(target, out.encode())[0].state) == (1, "failed")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["no-such-file"], "no-such-file"),
        ([b""], "empty"),
        ([b"<html>Hello"], "Hello"),
        ([ANSWER, "--dialect", "klingon"], "anthropic"),
        ([ANSWER, "--dialect", "gemini"], "no gemini answer"),
        ([ANSWER, "--forbid", "("], "pattern"),
        ([ANSWER, "--to", "bedrock"], "cannot be written"),
    ],
)
def test_bad_input_names_its_cause_in_a_line(lmwire, args, cause):
    status, out, err = lmwire("replay", *args)
    assert status != 0 and out == "" and cause in err and err.count("\n") == 1


@pytest.mark.parametrize("form", [[], ["--json"], ["--events"], ["--to", "anthropic"]])
def test_a_providers_control_characters_stay_text(lmwire, form):
    hostile = "\x1b]0;title\x07\x9b2J"
    _, out, err = lmwire("replay", sse(chunk(content=hostile), {"error": hostile}), *form)
    assert "title" in out and "title" in err and not set("\x1b\x07\x9b") & set(out + err)


def test_standard_input_is_shown_as_it_arrives():
    first, *rest = chat_reads("Low", " tide")
    with spawn("replay", "-") as process:
        process.stdin.write(first)
        process.stdin.flush()
        assert process.stdout.read(3) == b"Low"
        assert (process.communicate(b"".join(rest))[0], process.returncode) == (b" tide\n", 0)


def test_ask_records_and_the_recording_replays(lmwire, tmp_path):
    file = tmp_path / "out.jsonl"
    with http_server(chat_reads("Low", " tide")) as server:
        asked = lmwire("ask", "vllm", "m", "Tide?", "--base-url", server.url, "--record", file)
    assert server.requests[0][2]["messages"] == [{"role": "user", "content": "Tide?"}]
    assert asked == lmwire("replay", file) == (0, "Low tide\n", "done: stop, model m\n")
    with spawn("replay", "-") as process:
        assert process.communicate(file.read_bytes())[0] == b"Low tide\n"


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c():
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child inherits "ignore"
    with http_server([chat_reads("Low")[0], "stall"]) as server:
        with spawn("ask", "vllm", "m", "Tide?", "--base-url", server.url) as process:
            signal.signal(signal.SIGINT, usual)
            assert process.stdout.read(3) == b"Low"
            process.send_signal(signal.SIGINT)
            assert (process.communicate(), process.returncode) == ((b"\n", b"interrupted\n"), 130)


@pytest.mark.parametrize(
    ("saved", "out", "err"),
    [
        (
            b"HTTP/1.1 100 Continue\r\n\r\nHTTP/2 200 \r\nserver: x\r\n\r\n"
            b'{"message":{"content":"Low"},"done":true,"done_reason":"stop"}\n',
            "Low\n",
            "done: stop",
        ),
        (b"HTTP/1.1 502 Bad Gateway\nX-Request-Id: r1\n\n<html>\n", "", "HTTP 502, request r1"),
    ],
)
def test_what_curl_i_saves(lmwire, saved, out, err):
    status, *printed = lmwire("replay", saved)
    assert printed[0] == out and err in printed[1]
    with spawn("replay", "-") as process:
        piped = [text.decode() for text in process.communicate(saved)]
    assert (piped, process.returncode) == (printed, status)
