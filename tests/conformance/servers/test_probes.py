"""`lmwire conform --server`, against a small server that can be given one fault at a time."""

import json
import socket
from xml.etree import ElementTree

import pytest

from lmwire import (
    InvalidRequestError,
    Message,
    Response,
    ToolCallPart,
    Usage,
    read_request,
)
from lmwire_adapters.cli import main
from tests.conformance.servers.samples import written
from tests.conformance.test_reports import Page
from tests.servers import serving

KEY = "sk-9f8e7d6c5b4a39281706"
SENTENCE = "The quick brown fox jumps over the lazy dog."


def respond(request, fault):
    config, text, reason, count = request.config, SENTENCE, "stop", 10
    if request.tools and config.tool_choice and fault != "never calls":
        call = ToolCallPart("c1", "weather", {"city": "Paris"})
        return Response("r", "m", Message.assistant(call), "tool_call", Usage(5, 5))
    if config.max_tokens < 100 and fault != "is brief":
        count = 200 if fault == "ignores the limit" else config.max_tokens
        reason = "stop" if fault in ("hides the cut", "ignores the limit") else "length"
    if config.stop and fault != "ignores stop":
        text = "Other words." if fault == "varies" else text.partition(config.stop[0])[0]
    usage = Usage() if fault == "counts nothing" else Usage(5, count)
    return Response("r", "m", Message.assistant(text), reason, usage)


def reply(dialect, path, body, fault):
    error = json.dumps({"error": {"message": f"\x1b[2J{KEY}", "type": "bad"}}).encode()
    try:
        incoming = read_request(dialect, body, path=path)
    except InvalidRequestError:
        return (500 if fault == "crashes" else 400), False, error
    request = incoming.request
    if fault == "wants a key":
        return 401, False, error
    if fault == "refuses tools" and request.tools:
        return 400, False, error
    if fault == "refuses results" and request.messages[-1].role == "tool":
        return 400, False, error
    streamed = incoming.stream and fault != "never streams"
    body = written(dialect, respond(request, fault), streamed)
    if fault == "echoes the key":
        body = body.replace(b'"stop"', f'"{"." * 45}{KEY}"'.encode())
    return 200, streamed, body.rstrip() if fault == "leaves the end open" else body


@pytest.fixture(scope="module")
def server():
    settings = {}

    async def app(scope, receive, send):
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message["body"], message["more_body"]
        path = f"{scope['path']}?{scope['query_string'].decode()}"
        status, streamed, body = reply(settings["dialect"], path, body, settings["fault"])
        headers = [(b"content-type", b"text/event-stream" if streamed else b"application/json")]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    with serving(app) as url:
        yield url, settings


@pytest.fixture
def probe(server, tmp_path):
    def run(fault, *options, dialect="openai_chat"):
        url, settings = server
        settings.update(dialect=dialect, fault=fault)
        report = tmp_path / "report.json"
        options = ["--dialect", dialect, "--model", "m", "--json", str(report), *options]
        status = main(["conform", "--server", url, *options])
        return status, json.loads(report.read_text())["probes"] if report.exists() else None

    return run


@pytest.mark.parametrize("dialect", ["openai_chat", "openai_responses", "anthropic", "gemini"])
def test_a_sound_server_passes(probe, dialect):
    status, probes = probe(None, dialect=dialect)
    others = {each["id"].split(".")[0] for each in probes if each["verdict"] != "pass"}
    assert (status, len(probes)) == (0, 12)
    assert others == ({"stop-sequence"} if dialect == "openai_responses" else set())


@pytest.mark.parametrize(
    ("fault", "id", "rule"),
    [
        ("ignores the limit", "length-limit.stream", "ignored-setting"),
        ("hides the cut", "length-limit.complete", "hidden-cut"),
        ("ignores stop", "stop-sequence.stream", "ignored-setting"),
        ("counts nothing", "usage.stream", "no-usage"),
        ("refuses results", "tool-loop.complete", "not-served"),
        ("crashes", "bad-request.stream", "error-status"),
        ("never streams", "text.stream", "framing"),
    ],
)
def test_a_fault_fails_its_probe(probe, fault, id, rule):
    status, probes = probe(fault)
    (failed,) = [each for each in probes if each["id"] == id]
    assert (status, failed["verdict"]) == (1, "fail")
    assert rule in [finding["rule"] for finding in failed["findings"]]


def test_a_live_stream_must_end_its_last_event(probe):
    assert probe("leaves the end open", dialect="openai_responses")[0] == 1


@pytest.mark.parametrize(
    ("choice", "name"),
    [
        ("never calls", "tool-loop"),
        ("refuses tools", "tool-loop"),
        ("is brief", "length-limit"),
        ("varies", "stop-sequence"),
    ],
)
def test_a_models_choice_is_no_fault(probe, choice, name):
    status, probes = probe(choice)
    others = {each["id"]: each["verdict"] for each in probes if each["verdict"] != "pass"}
    assert (status, others) == (0, {f"{name}.stream": "not shown", f"{name}.complete": "not shown"})


@pytest.mark.parametrize("fault", ["echoes the key", "refuses results", "wants a key"])
def test_no_key_or_control_character_reaches_a_report(probe, fault, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("THE_KEY", KEY)
    reports = ["--junit", str(tmp_path / "r.xml"), "--html", str(tmp_path / "r.html")]
    status, _ = probe(
        fault, "--key-from", "THE_KEY", "--save", str(tmp_path), "--verbose", *reports
    )
    assert status == (2 if fault == "wants a key" else 1)
    printed = "".join(capfd.readouterr())
    saved = "".join(file.read_text() for file in tmp_path.rglob("*.*"))
    assert "[key]" in printed and "\x1b" not in printed and KEY[:8] not in printed + saved


@pytest.mark.parametrize("fault", ["hides the cut", "never calls"])
def test_junit_and_html_agree_with_json(probe, fault, tmp_path):
    junit, html = tmp_path / "r.xml", tmp_path / "r.html"
    _, probes = probe(fault, "--junit", str(junit), "--html", str(html))
    (suite,) = ElementTree.parse(junit).getroot()
    for verdict, element in {"fail": "failure", "not shown": "skipped"}.items():
        marked = {case.get("name") for case in suite.findall(f"testcase[{element}]")}
        assert marked == {each["id"] for each in probes if each["verdict"] == verdict}
    first = next(each for each in probes if each["verdict"] != "pass")
    assert (first["not_shown"] or first["findings"][0]["what"]) in Page(html.read_text()).text


def test_a_saved_reply_can_be_linted(probe, tmp_path):
    probe("echoes the key", "--save", str(tmp_path))
    assert main(["lint", str(tmp_path / "openai_chat/text.stream.1.http")]) == 1
    assert main(["lint", str(tmp_path / "openai_chat/tool-loop.stream.1.http")]) == 0


def test_nothing_is_checked_without_a_server_or_a_model():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        options = ["conform", "--server", f"http://127.0.0.1:{closed.getsockname()[1]}"]
        assert main([*options, "--dialect", "anthropic", "--model", "m"]) == 2
        assert main(options) == 2
        options[-1] = options[-1].removeprefix("http://")
        assert main([*options, "--dialect", "anthropic", "--model", "m"]) == 2
