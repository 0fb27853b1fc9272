"""The HTTP sources against a loopback server that misbehaves."""

import asyncio
import gc
import gzip
import logging
import socket
import warnings

import aiohttp
import anyio
import httpx
import httpx2
import pytest
import urllib3
from msgspec.structs import replace

import lmwire
from lmwire import ImagePart, Message, Provider
from lmwire_adapters import Head, Record, Replay, Retry, complete, complete_sync, stream
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.sources.event_loop import READ_SIZE
from lmwire_adapters.urllib3 import Urllib3Source
from tests.adapters.fakes import consume, http_server
from tests.support import REQUEST, chat_reads, sliced

READS = chat_reads("Low", " tide")
KEY = "sk-test-0123456789abcdef"
CLIENTS = {
    "httpx sync": ("sync", HttpxSource),
    "httpx asyncio": ("asyncio", HttpxSource),
    "httpx trio": ("trio", HttpxSource),
    "httpx2 sync": ("sync", lambda *a, **k: HttpxSource(*a, client=httpx2.Client(), **k)),
    "httpx2 asyncio": (
        "asyncio",
        lambda *a, **k: HttpxSource(*a, client=httpx2.AsyncClient(), **k),
    ),
    "aiohttp": ("asyncio", AiohttpSource),
    "aiohttp without aiofastnet": ("asyncio", AiohttpSource),
    "urllib3": ("sync", Urllib3Source),
    "urllib3 with a pool": (
        "sync",
        lambda *a, **k: Urllib3Source(*a, pool=urllib3.PoolManager(), **k),
    ),
}


def client(name, monkeypatch):
    if "without aiofastnet" in name:
        connector = "lmwire_adapters.sources.aiohttp._DirectConnector"
        monkeypatch.setattr(connector, aiohttp.TCPConnector)
    return CLIENTS[name]


@pytest.fixture(params=CLIENTS)
def ask(request, monkeypatch):
    backend, make = client(request.param, monkeypatch)

    def ask(url, provider="openai_chat", wrap=lambda source: source, source=None, **options):
        made = wrap(make(provider, base_url=url, **source or {}))
        return consume(backend, made, **{"retries": 0, **options})

    return ask


def test_an_answer(ask):
    with http_server(READS) as server:
        _, items = ask(f"{server.url}/v1/?version=2", source={"api_key": KEY + "\n"})
    path, headers, body, _ = server.requests[0]
    assert (items, path, body["stream"]) == (
        ["Low", " tide"],
        "/v1/chat/completions?version=2",
        True,
    )
    assert headers["authorization"] == f"Bearer {KEY}"


def test_a_refused_connection(ask):
    with socket.socket() as bound:  # and not listening
        bound.bind(("127.0.0.1", 0))
        (error,) = ask(f"http://127.0.0.1:{bound.getsockname()[1]}")[1]
    assert (type(error), error.retryable) == (lmwire.TransportError, True)


@pytest.mark.parametrize("ending", [["drop"], [0.2, "reset"]])
def test_a_connection_lost_mid_body(ask, ending):
    async def slow(stream_id, event):
        await anyio.sleep(0.05)

    with http_server([READS[0], 0.02, READS[1], *ending]) as server:
        *texts, error = ask(server.url, hooks=[slow])[1]
    assert (texts, type(error), error.partial.text) == (
        ["Low", " tide"],
        lmwire.TransportError,
        "Low tide",
    )


def test_a_stall(ask):
    with http_server([READS[0], "stall"]) as server:
        error = ask(server.url, source={"idle_timeout": 0.3})[1][-1]
        assert server.client_left.wait(5)
    assert (type(error), error.partial.text) == (lmwire.TimeoutError, "Low")


def test_pings_count_as_life(ask):
    with http_server([*[0.05, b": ping\n\n"] * 14, *READS]) as server:
        assert ask(server.url, source={"idle_timeout": 0.6})[0].state == "done"


def test_leaving_early_closes_the_connection(ask):
    with http_server([READS[0], "stall"]) as server:
        assert ask(server.url, take=1)[1] == ["Low"]
        assert server.client_left.wait(5)


def test_429_then_success(ask):
    with http_server([Head(429, {"retry-after": "0"}), b"{}"], READS) as server:
        assert ask(server.url, retries=2)[1] == ["Low", " tide"]


def test_gzip(ask):
    packed = sliced(gzip.compress(b"".join(READS)), 20)
    with http_server([Head(200, {"content-encoding": "gzip"}), *packed]) as server:
        assert ask(server.url)[0].response.text == "Low tide"


def test_an_html_502(ask):
    with http_server([Head(502, {"x-request-id": "r1"}), b"<h1>Bad\n Gateway</h1>"]) as server:
        (error,) = ask(server.url, retries=Retry(backoff=0))[1]
    assert (type(error), error.request_id, len(server.requests)) == (lmwire.ServerError, "r1", 3)
    assert str(error) == "HTTP 502: '<h1>Bad Gateway</h1>'"


def test_a_key_from_the_environment_goes_only_to_its_own_host(ask, monkeypatch):
    monkeypatch.setenv("OWN_KEY", KEY)
    with http_server(READS) as other:
        redirect = [Head(307, {"location": other.url}), b"moved"]
        with http_server(redirect) as home:
            row = Provider("own", "openai_chat", home.url, ("OWN_KEY",), "x-api-key")
            assert "redirect" in str(ask(None, row)[1][0])
            assert (home.requests[0][1]["x-api-key"], other.requests) == (KEY, [])
            assert ask(other.url, row)[0].state == "done"
            assert KEY not in str(other.requests[0][1])


def test_a_missing_key_names_its_variable(ask, monkeypatch):
    monkeypatch.delenv("OWN_KEY", raising=False)
    with http_server(READS) as home:
        (error,) = ask(None, Provider("own", "openai_chat", home.url, ("OWN_KEY",)), retries=2)[1]
    assert (type(error), "OWN_KEY" in str(error), home.requests) == (
        lmwire.NotConfiguredError,
        True,
        [],
    )


def test_a_clients_own_signing_stands_in_for_the_key():
    def sign(request):
        request.headers["authorization"] = "signed"
        return request

    async def sign_too(request, handler):
        return await handler(sign(request))

    async def with_aiohttp(row):
        async with aiohttp.ClientSession(middlewares=[sign_too]) as session:
            await complete(REQUEST, AiohttpSource(row, session=session))
            assert not session.closed

    with http_server(READS) as home, httpx.Client(auth=sign) as client:
        row = Provider("own", "openai_chat", home.url, ("NO_SUCH_VARIABLE",))
        with HttpxSource(row, client=client) as source:
            complete_sync(REQUEST, source)
        assert not client.is_closed
        asyncio.run(with_aiohttp(row))
    assert [request[1]["authorization"] for request in home.requests] == ["signed"] * 2


def test_an_echoed_key_reaches_no_error_log_span_or_recording(ask, otel, caplog, tmp_path):
    echo = b'{"error": {"message": "Incorrect key %s"}}' % KEY.encode()
    reply = [
        Head(401, {"set-cookie": "id=cookie-value", "x-echo": KEY}),
        echo[:45],
        0.02,
        echo[45:],
    ]
    file, sources = tmp_path / "out.jsonl", []

    def wrap(source):
        sources.append(source)
        return Record(source, file)

    with http_server(reply) as server, caplog.at_level(logging.INFO):
        _, (error,) = ask(server.url, wrap=wrap, source={"api_key": KEY}, tracer=otel.tracer)
    spans = [span.to_json() for span in otel.ended()]
    everything = repr([error, error.failure, sources, spans, caplog.text, file.read_text()])
    assert "sk-test" not in everything and "abcdef" not in everything.replace(file.name, "")
    assert "cookie-value" not in everything
    assert str(consume("sync", Replay(file))[1][0]) == str(error) == "Incorrect key [key]"


def test_a_recorded_timeout_replays_as_one(ask, tmp_path):
    file = tmp_path / "out.jsonl"
    with http_server([READS[0], "stall"]) as server:
        live, _ = ask(server.url, wrap=lambda s: Record(s, file), source={"idle_timeout": 0.3})
    assert consume("sync", Replay(file))[0].error == live.error


@pytest.mark.parametrize("make", [HttpxSource, AiohttpSource])
def test_connections_are_reused_and_a_source_outlives_its_loop(make, caplog):
    async def twice(source):
        return [await complete(REQUEST, source) for _ in range(2)]

    gc.collect()  # what other tests left
    with http_server(READS) as server, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        source = make("openai_chat", base_url=server.url)
        for _ in range(2):
            asyncio.run(twice(source))
        del source
        gc.collect()
    ports = [request[3] for request in server.requests]
    assert ports[0] == ports[1] != ports[2] == ports[3]
    assert not caplog.records and not warned


def test_media_given_by_path_is_read(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\1\2\3")
    request = replace(REQUEST, messages=[Message.user(ImagePart(path=str(tmp_path / "a.png")))])
    with http_server(READS) as server, HttpxSource("openai_chat", base_url=server.url) as source:
        complete_sync(request, source)
    assert "data:image/png;base64,AQID" in str(server.requests[0][2])


def test_addresses(monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert HttpxSource("bedrock").address == ("bedrock-runtime.eu-west-1.amazonaws.com", 443)
    with pytest.raises(lmwire.NotConfiguredError, match="AZURE_OPENAI_ENDPOINT"):
        HttpxSource("azure")
    with pytest.raises(lmwire.NotConfiguredError, match="http://"):
        HttpxSource("openai", base_url="localhost:8080")


@pytest.mark.parametrize(
    ("provider", "variable", "value", "host"),
    [
        ("vertex", "GOOGLE_CLOUD_LOCATION", "", "aiplatform"),
        ("vertex", "GOOGLE_CLOUD_LOCATION", "europe-west4", "europe-west4-aiplatform"),
        ("vertex", "GOOGLE_CLOUD_LOCATION", "eu", "aiplatform.eu.rep"),
        ("bedrock", "AWS_DEFAULT_REGION", "eu-west-1", "bedrock-runtime.eu-west-1"),
    ],
)
def test_the_host_follows_the_region(monkeypatch, provider, variable, value, host):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    monkeypatch.delenv("AWS_REGION", raising=False)
    monkeypatch.setenv(variable, value)
    assert HttpxSource(provider).address[0].rsplit(".", 2)[0] == host


@pytest.mark.parametrize("make", [HttpxSource, AiohttpSource])
@pytest.mark.parametrize("leaves", [True, False], ids=["break", "cancel"])
def test_a_cancelled_cleanup_still_closes_the_connection(make, leaves):
    async def read(source, started):
        async with stream(REQUEST, source) as handle:
            async for _ in handle:
                started.set()
                if leaves:
                    break

    async def main(server):
        async with make("openai_chat", base_url=server.url) as source:
            task = asyncio.create_task(read(source, started := asyncio.Event()))
            await started.wait()
            while task.cancel():
                await asyncio.sleep(0)
            assert await asyncio.to_thread(server.client_left.wait, 5)

    with http_server([READS[0], "stall"]) as server:
        asyncio.run(main(server))


@pytest.mark.parametrize("name", ["httpx asyncio", "httpx2 asyncio", "aiohttp without aiofastnet"])
def test_asyncio_reads_the_body_in_small_pieces(name, monkeypatch):
    """The size is set through other libraries' private names, so this notices if they change."""
    asyncio.set_event_loop_policy(None)  # an old uvicorn, in an earlier test, leaves uvloop's
    sizes, recv = [], socket.socket.recv
    monkeypatch.setattr(socket.socket, "recv", lambda s, size: sizes.append(size) or recv(s, size))
    backend, make = client(name, monkeypatch)
    with http_server([READS[0], 0.1, *READS[1:]]) as server:
        _, items = consume(backend, make("openai_chat", base_url=server.url))
    assert items == ["Low", " tide"]
    assert READ_SIZE in sizes
