import json
import subprocess
import sys

import anyio
import httpx
import pytest

from lmwire_adapters.cli import main
from lmwire_adapters.recording.format import load
from lmwire_adapters.serve import Fault, ReplayApp
from lmwire_adapters.server.replay import Wanted, reply_to
from tests.core.server.write_answer.sdks import TARGETS, ask, client_for, read_with_sdk, sdk_error
from tests.servers import serving
from tests.support import HARD_CASES, ROOT, chat_reads, run, run_case

CASES = ROOT / "tests" / "cases"
ANSWER = ROOT / "docs" / "examples" / "answer.sse"
TEXT = "The capital of France is Paris."
PATHS = {
    "openai_chat": "/v1/chat/completions",
    "openai_responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:streamGenerateContent?alt=sse",
}
DONE = [case for case in HARD_CASES if case["expect"].get("outcome") == "done"]
FINISHED = [case for case in DONE if "tool" in case["file"] or "llama" in case["file"]]
STREAM = {"model": "m", "stream": True}
each_target = pytest.mark.parametrize("target", TARGETS)


def post(app, path, body=STREAM, method="POST"):
    async def call():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.request(method, f"http://127.0.0.1{path}", json=body)

    return anyio.run(call)


def recording(folder, status, reads, ending="eof", headers=None):
    request = {"provider": "openai_chat", "dialect": "openai_chat", "model": "m", "body": {}}
    lines = [
        {"type": "request", "method": "POST", "path": "/", "headers": {}, **request},
        *[{"type": "head", "at": 0, "status": status, "headers": headers or {}}] * bool(status),
        *({"type": "read", "at": at / 1000, "text": r.decode()} for at, r in enumerate(reads)),
        {"type": "end", "at": 0.01, "how": ending, "code": "transport", "message": "reset"},
    ]
    lines = [{"lmwire_recording": 1}, *({"n": 0, **line} for line in lines)]
    path = folder / "call.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture(scope="module")
def url():
    with serving(ReplayApp(case["path"] for case in FINISHED)) as url:
        yield url


@each_target
@pytest.mark.parametrize("streamed", [True, False])
def test_the_sdks_read_it_over_a_socket(url, target, streamed):
    with client_for(target, url) as client:
        for case in FINISHED:
            if streamed and case["dialect"] == target == "openai_responses":
                continue  # sent unchanged, and llama.cpp leaves out indices that the SDK needs
            response = run_case(case)[0].response
            calls = [(call.name, call.input) for call in response.tool_calls]
            assert ask(target, client, streamed, case["path"].stem) == (response.text, calls)


@pytest.mark.parametrize("name", ["responses-text", "responses-tool"])
def test_a_quirk_that_trips_an_sdk_can_be_rewritten_away(name):
    (case,) = (case for case in DONE if case["path"].stem == name)
    response = run_case(case)[0].response
    reply = post(ReplayApp([case["path"]], rewrite=True), PATHS["openai_responses"])
    calls = [(call.name, call.input) for call in response.tool_calls]
    assert read_with_sdk("openai_responses", reply.content) == (response.text, calls)


def test_files_come_in_turn_and_unchanged_in_their_own_dialect():
    files = [ANSWER, CASES / "openai_chat" / "html-body.sse"]
    app = ReplayApp(files, "openai_chat")
    bodies = [post(app, PATHS["openai_chat"]).content for _ in range(4)]
    assert bodies == [file.read_bytes() for file in files * 2]


def test_a_whole_body_becomes_a_stream():
    file = CASES / "openai_chat" / "json-body-not-stream.json"
    assert post(ReplayApp([file]), PATHS["openai_chat"]).content.endswith(b"[DONE]\n\n")
    assert post(ReplayApp([file]), PATHS["openai_chat"], {}).content == file.read_bytes()


def test_gemini_without_sse_is_an_array():
    reply = post(ReplayApp([ANSWER]), "/v1beta/models/m:streamGenerateContent")
    assert isinstance(reply.json(), list)
    assert run("gemini", reply.content)[0].response.text == TEXT


@each_target
def test_a_recorded_http_error_keeps_its_status(tmp_path, target):
    body = b'{"error": {"message": "busy", "code": "server_error"}}'
    app = ReplayApp([recording(tmp_path, 503, [body], headers={"retry-after": "7"})])
    reply = post(app, PATHS[target])
    error = run(target, reply.content, head=(reply.status_code, dict(reply.headers)))[0].error
    assert (error.status, error.code, error.message) == (503, "server", "busy")
    assert error.retry_after == 7
    assert (reply.content == body) == (target == "openai_chat")


@each_target
def test_a_raw_error_body_gets_the_status_of_its_code(target):
    app = ReplayApp([CASES / "llama_cpp" / "context-overflow.json"])
    assert post(app, PATHS[target]).status_code == 400


def test_a_recorded_lost_connection(tmp_path):
    (exchange,) = load(recording(tmp_path, 200, chat_reads("a", "b")[:2], "error"))
    assert reply_to(Wanted("openai_chat", "sse", "m"), exchange, None).ending == "cut"
    assert b"reset" in reply_to(Wanted("anthropic", "sse", "m"), exchange, None).frames[-1][1]
    unanswered = ReplayApp([recording(tmp_path, None, [], "error")])
    assert post(unanswered, PATHS["openai_chat"]).status_code == 502


@each_target
def test_frames_keep_their_recorded_times(tmp_path, target):
    file = recording(tmp_path, 200, chat_reads("zero", "one!", "two!"))
    frames = reply_to(Wanted(target, "sse", "m"), load(file)[0], None).frames
    times = [next(at for at, frame in frames if word in frame) for word in (b"one!", b"two!")]
    assert times == [0.001, 0.002]
    paced = post(ReplayApp([file], pace=True, delay=0.001), PATHS[target])
    assert run(target, paced.content)[0].response.text == "zeroone!two!"


@each_target
@pytest.mark.parametrize("streamed", [True, False])
def test_a_failure_makes_the_sdk_raise(target, streamed):
    with (
        serving(ReplayApp([ANSWER], fault=Fault("fail", 999, "rate_limit"))) as url,
        client_for(target, url) as client,
        pytest.raises(sdk_error(target), match="told to fail"),
    ):
        ask(target, client, streamed)


@pytest.mark.parametrize(
    ("how", "raised"), [("cut", httpx.RemoteProtocolError), ("stall", httpx.ReadTimeout)]
)
def test_a_cut_and_a_stall(how, raised):
    timeout, body = httpx.Timeout(30, read=30 if how == "cut" else 1), b""
    with (
        serving(ReplayApp([ANSWER], fault=Fault(how, 3))) as url,
        httpx.stream("POST", url + PATHS["openai_chat"], json=STREAM, timeout=timeout) as reply,
        pytest.raises(raised),
    ):
        for data in reply.iter_bytes():
            body += data
    assert run("openai_chat", body)[0].error.partial.text == "The capital"


@pytest.mark.parametrize("code", ["429", "overloaded"])
def test_a_code_that_no_client_would_recognise_is_refused(code):
    with pytest.raises(ValueError, match="not a canonical code"):
        Fault("fail", 0, code)


def test_a_truncated_body_ends_cleanly():
    reply = post(ReplayApp([ANSWER], fault=Fault("truncate", 3)), PATHS["anthropic"])
    assert reply.content.count(b"\n\n") == 3


def test_losses_are_passed_on():
    losses = []
    app = ReplayApp([CASES / "anthropic" / "pause-turn.sse"], on_loss=losses.append)
    post(app, PATHS["gemini"])
    assert "the finish reason 'pause'" in [loss.what for loss in losses]


def test_bad_requests():
    app = ReplayApp([ANSWER])
    assert post(app, "/v1/embeddings").status_code == 404
    assert post(app, "/v1/messages", method="GET").status_code == 405
    assert post(app, "/v1/messages", []).json()["error"]["type"] == "invalid_request_error"


def test_the_command_prints_its_address():
    pytest.importorskip("uvicorn")
    command = [sys.executable, "-m", "lmwire_adapters", "serve", str(ANSWER), "--port", "0"]
    with subprocess.Popen([*command, "--fail", "4"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            reply = httpx.post(url + PATHS["anthropic"], json=STREAM, timeout=30)
        finally:
            server.terminate()
    assert run("anthropic", reply.content)[0].error.partial.text == "The capital"


def test_the_command_names_a_missing_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert main(["serve", str(ANSWER)]) == 1
    assert "lmwire[serve]" in capsys.readouterr().err
