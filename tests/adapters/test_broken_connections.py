"""Servers that misbehave below HTTP's messages. No source may hang, or blame the wrong request."""

import asyncio
import http.client
import socket
import threading
import traceback
from contextlib import contextmanager, suppress

import aiohttp
import pytest

from lmwire import Message, Request, TransportError, prepare
from lmwire_adapters import stream
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from tests.adapters.fakes import consume, http_server
from tests.support import REQUEST, chat_reads

HEAD = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
READS = chat_reads("Low", " tide")
LARGE = Request("m", [Message.user("x" * (16 << 20))])  # more than the kernel will buffer
PATIENCE = 20  # seconds after which a test counts as hung
async_sources = pytest.mark.parametrize("make", [HttpxSource, AiohttpSource])
all_sources = pytest.mark.parametrize(
    ("runner", "make"),
    [("sync", HttpxSource), ("asyncio", HttpxSource), ("asyncio", AiohttpSource)],
)


def chunks(*pieces):
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)


def read_request(connection):
    with connection.makefile("rb") as file:
        file.readline()
        file.read(int(http.client.parse_headers(file)["content-length"]))


@contextmanager
def raw_server(*handlers):
    """Yields a URL. Each handler gets one connection, which stays open when it returns."""
    connections = []

    def serve():
        with suppress(OSError):
            for handle in handlers:
                connections.append(listener.accept()[0])
                handle(connections[-1])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            for connection in connections:
                connection.close()


def answer(connection):
    read_request(connection)
    connection.sendall(HEAD + chunks(*READS, b""))


@async_sources
@pytest.mark.parametrize("hangs_up", [True, False])
@pytest.mark.parametrize("damage", [b"secret\r\n", b"1\r\n\nsecret\r\n"])
def test_broken_chunks_fail_at_once_and_keep_what_came_before(make, hangs_up, damage):
    entered, texts = threading.Event(), []

    def break_off(connection):
        read_request(connection)
        connection.sendall(HEAD)
        entered.wait(PATIENCE)
        connection.sendall(chunks(READS[0]) + damage)
        if hangs_up:
            connection.close()

    async def main(url):
        async with make("vllm", base_url=url) as source:
            async with stream(REQUEST, source, retries=0, deadline=PATIENCE) as handle:
                entered.set()
                async for text in handle:
                    texts.append(text)

    with raw_server(break_off) as url, pytest.raises(TransportError) as raised:
        asyncio.run(main(url))
    assert texts == ["Low"]
    assert "secret" not in "".join(traceback.format_exception(raised.value))


@async_sources
@pytest.mark.parametrize("last_words", [b"", b"HTTP/1.1 408 Timeout\r\ncontent-length: 0\r\n\r\n"])
def test_a_connection_that_was_closed_while_the_loop_was_busy_is_not_used(make, last_words):
    idle, closed = threading.Event(), threading.Event()

    def answer_then_close(connection):
        answer(connection)
        idle.wait(PATIENCE)
        connection.sendall(last_words)
        connection.close()
        closed.set()

    async def main(url):
        async with make("vllm", base_url=url) as source:
            for _ in range(2):
                async with stream(REQUEST, source, retries=0) as handle:
                    assert (await handle.finish()).text == "Low tide"
                idle.set()
                closed.wait(PATIENCE)  # which blocks the loop

    with raw_server(answer_then_close, answer) as url:
        asyncio.run(main(url))


@all_sources
def test_a_server_that_stops_reading_is_a_timeout(runner, make):
    with raw_server(lambda connection: None) as url:
        source = make("vllm", base_url=url, idle_timeout=0.2)
        error = consume(runner, source, request=LARGE, retries=0, deadline=PATIENCE)[0].error
    assert error.code == "timeout" and "deadline" not in error.message


def test_aiohttp_gives_up_on_a_silent_proxy(monkeypatch):
    with raw_server(lambda connection: None) as proxy:
        monkeypatch.setenv("https_proxy", proxy)
        monkeypatch.setenv("no_proxy", "example.invalid")
        source = AiohttpSource("vllm", base_url=proxy.replace("http", "https"), connect_timeout=0.2)
        error = consume("asyncio", source, retries=0, deadline=PATIENCE)[0].error
    assert error.code == "timeout" and "deadline" not in error.message


def test_a_large_request_arrives_whole_and_a_middleware_can_sign_it():
    request, signed = Request("m", [Message.user("é" * 100_000)]), []

    async def sign(outgoing, send):
        signed.append(outgoing.body.decode().encode())
        return await send(outgoing)

    async def main(url):
        async with aiohttp.ClientSession(middlewares=[sign]) as session:
            async with stream(
                request, AiohttpSource("vllm", base_url=url, session=session)
            ) as handle:
                await handle.finish()

    with http_server(READS) as server:
        asyncio.run(main(server.url))
    assert signed == [prepare("vllm", request).body]
    assert server.requests[0][2]["messages"][0]["content"] == "é" * 100_000
