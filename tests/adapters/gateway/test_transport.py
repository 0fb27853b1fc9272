import json
import socketserver
import subprocess
import sys
import threading
import traceback

import anyio
import httpx
import httpx2
import pytest

from lmwire import Forbid, Redact, ToolCallPart
from lmwire_adapters import GuardedTransport
from tests.adapters.fakes import http_server
from tests.adapters.gateway.parties import (
    TEXT,
    WIRES,
    Upstream,
    answer,
    frames,
    is_streamed,
    question,
    read,
)
from tests.core.server.write_answer.sdks import MESSAGES, ask, client_for, sdk_error

SECRET = answer("The code is 4711.")
DIGITS = r"\d{4}"
each_wire = pytest.mark.parametrize("wire", WIRES)
each_library = pytest.mark.parametrize("library", [httpx, httpx2])


def provider(library, wire, response, seen=None):
    """A mock of the provider that an SDK calls."""

    def reply(request):
        if seen is not None:
            seen.append(request)
        streamed = is_streamed(request.url.path, request.content)
        return library.Response(200, content=b"".join(frames(wire, response, streamed)))

    return library.MockTransport(reply)


def sdk(wire, response=SECRET, seen=None, **options):
    library = httpx if wire == "gemini" else httpx2
    if "source" not in options:
        options["transport"] = provider(library, wire, response, seen)
    return client_for(wire, "http://127.0.0.1", GuardedTransport(**options).client(library.Client))


@each_wire
def test_an_sdk_is_guarded(wire):
    for streamed in (True, False):
        redacted = sdk(wire, requirements=[Redact(DIGITS)])
        assert ask(wire, redacted, streamed) == ("The code is [redacted].", [])
        with pytest.raises(sdk_error(wire)) as raised:
            ask(wire, sdk(wire, requirements=[Forbid(DIGITS)]), streamed)
        assert "4711" not in str(raised.value)


@each_wire
def test_an_sdk_reaches_a_source_of_any_dialect(wire):
    turn = answer(TEXT, ToolCallPart("c1", "tides", {"port": "Brest"}), finish="tool_call")
    for dialect in WIRES:
        source = Upstream(dialect, turn)
        assert ask(wire, sdk(wire, source=source, model="x")) == (
            TEXT,
            [("tides", {"port": "Brest"})],
        )
        assert source.open_now == 0


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_async_sdks(backend):
    openai, anthropic = pytest.importorskip("openai"), pytest.importorskip("anthropic")

    def options(wire):
        inner = provider(httpx2, wire, SECRET)
        guarded = GuardedTransport(transport=inner, requirements=[Redact(DIGITS, "x")])
        http = httpx2.AsyncClient(transport=guarded)
        return {"api_key": "k", "base_url": "http://127.0.0.1", "http_client": http}

    async def main():
        async with openai.AsyncOpenAI(**options("openai_responses")) as client:
            assert (
                await client.responses.create(model="m", input="hi")
            ).output_text == "The code is x."
        async with anthropic.AsyncAnthropic(**options("anthropic")) as client:
            async with client.messages.stream(model="m", messages=MESSAGES, max_tokens=9) as stream:
                assert await stream.get_final_text() == "The code is x."

    anyio.run(main, backend=backend)


@each_library
def test_the_request_goes_where_it_was_sent_as_it_was(library):
    seen, (path, body) = [], question("anthropic", new_field=1)
    inner = provider(library, "anthropic", answer(), seen)
    with library.Client(transport=GuardedTransport(transport=inner), timeout=42) as client:
        headers = {"x-api-key": "mine", "x-custom": "kept"}
        reply = client.post(
            f"http://127.0.0.1:1/prefix{path}?beta=true", json=body, headers=headers
        )
    (sent,) = seen
    assert (sent.url, sent.content) == (reply.request.url, reply.request.content)
    assert headers.items() <= dict(sent.headers).items()
    assert sent.extensions["timeout"]["read"] == 42


def test_claude_on_vertex_keeps_its_body():
    seen, body = (
        [],
        {"anthropic_version": "vertex-2023-10-16", "messages": MESSAGES, "max_tokens": 9},
    )
    guarded = GuardedTransport(
        transport=provider(httpx, "anthropic", SECRET, seen), requirements=[Redact(DIGITS)]
    )
    url = "http://127.0.0.1/v1/projects/p/locations/l/publishers/anthropic/models/m@1:rawPredict"
    reply = httpx.Client(transport=guarded).post(url, json=body)
    assert (json.loads(seen[0].content), "[redacted]" in reply.text) == (body, True)


@each_library
@pytest.mark.parametrize("is_async", [False, True])
def test_closing_a_response_closes_the_connection(library, is_async):
    path, body = question("anthropic")

    async def leave(url):
        async with library.AsyncClient(transport=GuardedTransport()) as client:
            async with client.stream("POST", url, json=body) as reply:
                assert reply.status_code == 200
            assert upstream.client_left.wait(10)

    with http_server([*frames("anthropic", answer())[:2], "stall"]) as upstream:
        if is_async:
            anyio.run(leave, upstream.url + path)
            return
        with library.Client(transport=GuardedTransport()) as client:
            with client.stream("POST", upstream.url + path, json=body) as reply:
                assert reply.status_code == 200
            assert upstream.client_left.wait(10)


@each_library
def test_errors_reach_the_sdk_as_they_would_without_it(library):
    path, body = question("openai_chat")

    def post(handler, **options):
        guarded = GuardedTransport(transport=library.MockTransport(handler), **options)
        headers = {"authorization": "Bearer sk-0123456789"}
        return library.Client(transport=guarded).post(
            f"http://127.0.0.1{path}", json=body, headers=headers
        )

    def unreachable(request):
        raise library.ConnectTimeout("no route")

    with pytest.raises(library.ConnectTimeout):
        post(unreachable)
    assert (
        read("openai_chat", post(unreachable, fallbacks=[Upstream("gemini")])).response.text == TEXT
    )
    refusal = {"error": {"message": "bad key sk-0123456789"}}
    reply = post(lambda _: library.Response(401, json=refusal))
    assert (reply.status_code, "bad key" in reply.text, "0123" in reply.text) == (401, True, False)
    cut = b"".join(frames("openai_chat", answer())[:-1])
    assert "error" in post(lambda _: library.Response(200, content=cut)).text


@each_library
def test_other_calls_go_through_unless_they_could_carry_an_unguarded_answer(library):
    def statuses(**options):
        with library.Client(transport=GuardedTransport(**options), base_url=server.url) as client:
            paths = ("/v1/embeddings", "/v1/completions", "/v1/threads/t/messages")
            replies = [client.post(path, json={}) for path in paths]
        assert all(reply.json() for reply in replies)
        return [reply.status_code for reply in replies]

    with http_server(*[[b'{"ok": 1}']] * 4) as server:
        assert statuses() == [200, 200, 200]
        assert statuses(requirements=[Forbid("x")]) == [200, 400, 400]
        assert statuses(source=Upstream("anthropic")) == [400, 400, 400]


def test_only_lookups_go_through_under_the_paths_of_models_and_files():
    origin = httpx.MockTransport(lambda request: httpx.Response(200))
    transport = GuardedTransport(transport=origin, requirements=[Forbid("x")])
    expected = {
        ("GET", "/v1/models"): 200,
        ("GET", "/v1/models/org/m"): 200,
        ("POST", "/v1beta/models/m:countTokens"): 200,
        ("POST", "/v1beta/models/m:embedContent"): 200,
        ("GET", "/v1/files/f"): 200,
        ("POST", "/v1/publishers/mistralai/models/m:rawPredict"): 400,
        ("POST", "/v1beta/models/m:generateAnswer"): 400,
        ("POST", "/models/completions"): 400,
        ("GET", "/v1/files/f/content"): 400,
        ("GET", "/download/v1beta/files/f:download"): 400,
    }
    with httpx.Client(transport=transport, base_url="http://127.0.0.1") as client:
        assert {call: client.request(*call).status_code for call in expected} == expected


@pytest.mark.parametrize("base", ["/v1", "/models", "/v1/models", "/models/m/v1", "/v1/models/m"])
def test_no_base_url_makes_a_stored_answer_look_like_a_lookup(base):
    origin = httpx.MockTransport(lambda request: httpx.Response(200))
    guard = GuardedTransport(transport=origin, requirements=[Forbid("x")])
    stored = ["/chat/completions", "/chat/completions/c", "/responses/r", "/batches", "/batches/b"]
    stored += ["/conversations/c/items", "/threads/t/messages", "/models/m/operations/o"]
    with guard.client(httpx.Client, base_url=f"http://127.0.0.1{base}") as client:
        assert {client.get(path).status_code for path in stored} == {400}
        assert {client.get(path).status_code for path in ("/models", "/models/m:8b")} == {200}


def post_with(guard, kind, url, **options):
    """The reply to a question, from a client that `guard` has made."""
    path, body = question("openai_chat")

    async def post():
        async with guard.client(kind, **options) as client:
            return await client.post(url + path, json=body)

    if hasattr(kind, "aclose"):
        return anyio.run(post)
    with guard.client(kind, **options) as client:
        return client.post(url + path, json=body)


each_client = pytest.mark.parametrize(
    "kind", [httpx.Client, httpx.AsyncClient, httpx2.Client, httpx2.AsyncClient]
)


@each_client
@pytest.mark.parametrize("way", ["proxy", "mounts", "environment"])
def test_the_guards_hold_whichever_way_a_call_leaves(kind, way, monkeypatch):
    library = sys.modules[kind.__module__.partition(".")[0]]
    transport = library.AsyncHTTPTransport if hasattr(kind, "aclose") else library.HTTPTransport
    with http_server(frames("openai_chat", SECRET)) as proxy, http_server() as origin:
        options = {"headers": {"x-team": "tides"}}
        if way == "proxy":
            options["proxy"] = proxy.url
        elif way == "mounts":
            options["mounts"] = {"http://": transport(proxy=proxy.url)}
        else:
            monkeypatch.setenv("http_proxy", proxy.url)
            monkeypatch.setenv("no_proxy", "")
        guard = GuardedTransport(requirements=[Redact(DIGITS)])
        reply = post_with(guard, kind, origin.url, **options)
    assert read("openai_chat", reply).response.text == "The code is [redacted]."
    ((target, headers, *_),) = proxy.requests
    assert (target.startswith(origin.url), headers["x-team"]) == (True, "tides")


def test_a_client_that_might_not_be_guarded_is_refused():
    class WithMounts(httpx2.Client):
        pass

    with pytest.raises(TypeError, match="Client or AsyncClient"):
        GuardedTransport().client(WithMounts)
    with pytest.raises(TypeError, match="prxy"):
        GuardedTransport().client(httpx.Client, prxy="http://127.0.0.1")
    with pytest.raises(ValueError, match="give it proxy"):
        GuardedTransport(Upstream("gemini")).client(httpx.Client, proxy="http://127.0.0.1")


@each_client
@pytest.mark.parametrize("before", [b"", b"".join(frames("openai_chat", answer())[:2])])
def test_an_error_of_framing_quotes_nothing_under_guards(kind, before):
    """httpx shows the bytes with escapes, in which the pattern would not match."""
    head = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
    good = b"%x\r\n%s\r\n" % (len(before), before) if before else b""

    class Broken(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(head + good + "Zoë 4711\r\n\r\n".encode())
            while self.request.recv(1 << 16):
                pass

    guard = GuardedTransport(requirements=[Forbid(r"Zoë \d+")])
    with socketserver.TCPServer(("127.0.0.1", 0), Broken) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        try:
            said = post_with(guard, kind, f"http://127.0.0.1:{server.server_address[1]}").text
        except (httpx.RemoteProtocolError, httpx2.RemoteProtocolError) as error:
            said = "".join(traceback.format_exception(error, limit=0))
    assert "not valid HTTP" in said
    assert "4711" not in said


def test_importing_the_package_does_not_import_the_servers():
    code = "import json, sys, lmwire_adapters; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"httpx", "anyio", "asyncio"} & set(loaded)
