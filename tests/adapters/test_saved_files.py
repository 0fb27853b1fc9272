"""Responses as people really save them, and what a failure shows of them."""

import base64
import json
import shutil
import subprocess
import sys

import pytest

from lmwire_adapters import Record, Replay
from lmwire_adapters.cli import main
from lmwire_adapters.recording.format import load
from tests.adapters.fakes import Scripted, consume, http_server
from tests.inputs import STREAMS
from tests.support import chat_reads, chunk, sliced, sse

TEXTS = ["Not", " safe: ", "潮 42 * curl: (6) data: {"]
BODIES = {dialect: b"".join(make(TEXTS)) for dialect, make in STREAMS.items()}
EVENT_DIALECTS = [dialect for dialect, body in BODIES.items() if body.startswith((b"data", b"ev"))]
CHAT = BODIES["openai_chat"]
# The progress meter's first and later states, in curl 7.88 and in curl 8.23.
METERS = [
    (
        b"\r  0     0    0     0    0     0      0      0 --:--:-- --:--:-- --:--:--     0",
        b"\r100   301    0   299  100     2    269      1  0:00:02  0:00:01  0:00:01   271",
    ),
    (
        b"\r  0      0   0      0   0      0      0      0                              0",
        b"\r100     32   0     30 100      2     29      1   00:02   00:01   00:01     31",
    ),
    (b"\r#=#=#" + b" " * 70, b"\r" + b"#" * 72 + b" 100.0%"),
]


def text_of(saved, dialect=None):
    return consume("sync", Replay(saved, dialect))[0].response.text


def payloads(body):
    return [line[6:] for line in body.splitlines() if line.startswith(b"data: ")]


def har(*entries):
    return json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=1).encode()


def entry(body, status=200, url="https://example.com/v1/chat/completions"):
    content = {"text": base64.b64encode(body).decode(), "encoding": "base64"}
    return {
        "request": {"method": "POST", "url": url},
        "response": {"status": status, "content": content},
    }


@pytest.fixture
def replay(capsys, tmp_path):
    def call(saved, *args):
        (tmp_path / "saved").write_bytes(saved)
        return main(["replay", str(tmp_path / "saved"), *args]), *capsys.readouterr()

    return call


@pytest.mark.parametrize(("first", "later"), METERS)
def test_curls_meter_may_land_anywhere(first, later):
    for body in BODIES.values():
        for size in (1, 7, len(body)):
            saved = first + later + later.join(sliced(body, size)) + later + b"\n"
            assert load(saved)[0].body == body


@pytest.mark.skipif(shutil.which("curl") is None, reason="curl is not installed")
def test_what_a_real_curl_prints():
    for body in (CHAT * 9, BODIES["ollama"], BODIES["bedrock"]):  # one outgrows curl's buffer
        with http_server(sliced(body, 700)) as server:
            for flags in ("-N", "-i", "-v", "-sv", "-Nvi", "-N#"):
                command = ["curl", "-q", "--noproxy", "*", flags, "-d", "{}", server.url]
                run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
                assert load(run.stdout)[0].body == body, flags


def test_the_head_that_curl_v_shows_counts(replay):
    saved = b"* Trying\n> POST / HTTP/2\r\n> \r\n< HTTP/2 429 \r\n< x-request-id: r1\r\n< \r\nslow"
    assert "HTTP 429, request r1" in replay(saved)[2]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
def test_powershells_encodings(encoding, tmp_path):
    consume("sync", Record(Scripted([CHAT]), tmp_path / "a"))
    for data in (CHAT, BODIES["ollama"], har(entry(CHAT)), (tmp_path / "a").read_bytes()):
        saved = ("\ufeff" + data.decode().replace("\n", "\r\n")).encode(encoding)
        assert text_of(saved) == "".join(TEXTS)


@pytest.mark.parametrize("dialect", EVENT_DIALECTS)
def test_chunks_that_were_logged_or_copied(dialect):
    chunks = payloads(BODIES[dialect])
    logged = b"\n".join(each for each in chunks if each != b"[DONE]")
    copied = b"".join(b"\tmessage\t%s\t12:00:01.123\r\n" % each for each in chunks)
    fenced = b"```json\n%s\n```\n" % logged
    for saved in (
        logged,
        fenced,
        b"\n" + b"\r\n\r\n".join(chunks),
        b"Id\tType\tData\tTime\n" + copied,
    ):
        assert text_of(saved) == text_of(saved, dialect) == "".join(TEXTS)


def test_bedrocks_events_as_boto3_gives_them():
    events = [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Low"}}},
        {"contentBlockStop": {"contentBlockIndex": 0}},
        {"messageStop": {"stopReason": "end_turn"}},
        {"metadata": {"usage": {"inputTokens": 1, "outputTokens": 1}}},
    ]
    assert text_of("\n".join(map(json.dumps, events)).encode()) == "Low"


def test_a_har_file_gives_the_models_responses_alone(replay):
    other = [entry(b"<html>", url="/"), entry(b'{"error": "no"}', 404, "/me")]
    saved = har(*other, entry(b'{"error": "slow down"}', 429), *map(entry, BODIES.values()))
    status, out, err = replay(saved)
    assert (status, out.splitlines()) == (1, ["".join(TEXTS)] * len(BODIES))
    assert err.count("failed") == 1 and "slow down" in err
    with pytest.raises(ValueError, match=r"several dialects.*anthropic"):
        Replay(saved)
    assert text_of(saved, "anthropic") == "".join(TEXTS)


def test_the_events_that_chrome_lists_in_place_of_a_body():
    events = [{"eventName": "message", "data": each.decode()} for each in payloads(CHAT)]
    assert text_of(har(entry(b"") | {"_eventSourceMessages": events})) == "".join(TEXTS)


def test_recordings_that_were_joined(tmp_path):
    consume("sync", Record(Scripted([CHAT]), tmp_path / "a"))
    assert [each.body for each in load((tmp_path / "a").read_bytes() * 2)] == [CHAT, CHAT]


def test_two_streams_under_one_number_are_not_spliced(tmp_path):
    consume("sync", Record(Scripted([CHAT]), tmp_path / "a"))
    lines = (tmp_path / "a").read_bytes().splitlines(keepends=True)
    with pytest.raises(ValueError, match=r"line 4 .* two streams"):
        Replay(b"".join(lines[:3] + lines[2:]))


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (har(entry(b"")), "export it again"),
        (har(entry(CHAT))[:-9], "HAR file is damaged"),
        (b"curl: (7) Failed to connect\n", "Failed to connect"),
        (b"INFO " + CHAT, "line 1 has 'INFO '"),
        (CHAT.replace(b"\ndata", b"\n[12:00] data", 1), "line 3 has '[12:00] '"),
        (b"\xff\xfed\0a", "UTF-16"),
        (b"message\t{}\t12:00:01\nlost\n", "line 2"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(replay, saved, cause):
    status, out, err = replay(saved)
    assert (status, out) == (1, "") and cause in err


BROKEN = [*chat_reads("Low", " tide")[:2], b'event: x\ndata: {"oops\n\n', *chat_reads("!")]


@pytest.mark.parametrize(
    ("saved", "shown"),
    [
        (b"".join(BROKEN), 'line 6: event: x data: {"oops'),
        (b"HTTP/2 200\r\n\r\n" + b"".join(BROKEN), 'line 8: event: x data: {"oops'),
        (b"* a\n* b\n* c\n" + b"".join(BROKEN), 'line 9: event: x data: {"oops'),
        (b"\n".join(payloads(b"".join(BROKEN))), 'line 3: data: {"oops'),
        (har(entry(b"".join(BROKEN))), 'line 6 of the body: event: x data: {"oops'),
        (BROKEN[0] + b'data: {"cut', 'the last frame, at line 3: data: {"cut'),
        (BODIES["ollama"].replace(b"\n", b"\n{oops}\n", 1), "line 2: {oops}"),
    ],
)
def test_a_failure_shows_its_frame_and_line(replay, saved, shown):
    status, _, err = replay(saved)
    assert (status, err.splitlines()[-1]) == (1, shown)


def test_the_line_of_a_recording_or_a_pipe_and_the_byte_of_a_binary_body(replay, tmp_path):
    consume("sync", Record(Scripted(BROKEN), tmp_path / "a"))
    assert '\nline 6: event: x data: {"oops' in replay((tmp_path / "a").read_bytes())[2]
    command = [sys.executable, "-m", "lmwire_adapters", "replay", "-"]
    run = subprocess.run(command, input=b"".join(BROKEN), capture_output=True)
    assert b'\nline 6: event: x data: {"oops' in run.stderr
    damaged = BODIES["bedrock"].replace(b"safe", b"sane")
    start = sum(map(len, STREAMS["bedrock"](TEXTS)[:2]))
    assert f"\nbyte {start} of the body: " in replay(damaged)[2]


def test_a_frame_is_not_shown_under_a_guard(replay):
    _, out, err = replay(sse(chunk(content="A secret")), "--forbid", "secret word")
    assert "secret" not in out + err and "line 1" in err


def test_version_and_providers(capsys, monkeypatch):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.startswith("lmwire 0.")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "hidden")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://me:hidden@proxy.example/a?key=hidden")
    assert main(["providers"]) == 0
    out = capsys.readouterr().out
    assert "hidden" not in out and "ANTHROPIC_API_KEY (set)" in out and "//proxy.example/a\n" in out
