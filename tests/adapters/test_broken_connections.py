"""Servers that misbehave below HTTP's messages. No source may hang, or blame the wrong request."""

import asyncio
import gzip
import http.client
import socket
import threading
import time
import traceback
from contextlib import contextmanager, suppress

import aiohttp
import pytest

from lmwire import Message, Request, TransportError, prepare
from lmwire_adapters import complete, complete_sync, stream
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.urllib3 import Urllib3Source
from tests.adapters.fakes import consume, http_server
from tests.support import REQUEST, chat_reads

HEAD = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
READS = chat_reads("Low", " tide")
LARGE = Request("m", [Message.user("x" * (16 << 20))])  # more than the kernel will buffer
sync_sources = pytest.mark.parametrize("make", [HttpxSource, Urllib3Source])
PATIENCE = 20  # seconds after which a test counts as hung
async_sources = pytest.mark.parametrize("make", [HttpxSource, AiohttpSource])
all_sources = pytest.mark.parametrize(
    ("runner", "make"),
    [
        ("sync", HttpxSource),
        ("asyncio", HttpxSource),
        ("asyncio", AiohttpSource),
        ("sync", Urllib3Source),
    ],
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


def closing_when_idle(last_words):
    """A handler, the event that tells it to close, and the one that it sets when it has."""
    idle, closed = threading.Event(), threading.Event()

    def answer_then_close(connection):
        answer(connection)
        idle.wait(PATIENCE)
        connection.sendall(last_words)
        connection.close()
        closed.set()

    return answer_then_close, idle, closed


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
    answer_then_close, idle, closed = closing_when_idle(last_words)

    async def main(url):
        async with make("vllm", base_url=url) as source:
            for _ in range(2):
                async with stream(REQUEST, source, retries=0) as handle:
                    assert (await handle.finish()).text == "Low tide"
                idle.set()
                closed.wait(PATIENCE)  # which blocks the loop

    with raw_server(answer_then_close, answer) as url:
        asyncio.run(main(url))


def replying(*pieces, pause=0.0):
    def reply(connection):
        read_request(connection)
        for piece in pieces:
            connection.sendall(piece)
            time.sleep(pause)
        connection.close()

    return reply


@sync_sources
@pytest.mark.parametrize("damage", [b"secret\r\n", b"1\r\n\nsecret\r\n", b"-1\r\nsecret\n\n"])
def test_broken_chunks_in_sync_code(make, damage):
    with raw_server(replying(HEAD + chunks(READS[0]) + damage)) as url:
        *texts, error = consume("sync", make("vllm", base_url=url), retries=0)[1]
    assert (texts, type(error)) == (["Low"], TransportError) and "framing" in str(error)
    assert "secret" not in "".join(traceback.format_exception(error))


@all_sources
@pytest.mark.parametrize(
    "reply",
    [b"", b"SSH-2.0\r\n\r\n", b"HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n" + READS[0]],
    ids=["nothing", "not HTTP", "short of its length"],
)
def test_a_reply_that_is_not_whole_is_a_transport_failure(runner, make, reply):
    with raw_server(replying(reply)) as url:
        assert consume(runner, make("vllm", base_url=url), retries=0)[0].error.code == "transport"


@sync_sources
def test_a_deadline_holds_while_a_chunks_header_trickles_in(make):
    trickle = replying(HEAD + chunks(READS[0]) + b"1;", *[b"x"] * 400, pause=0.05)
    with raw_server(trickle) as url:
        handle, _ = consume("sync", make("vllm", base_url=url), deadline=0.5)
        assert "deadline" in handle.error.message and "1;" not in handle.full_text


@sync_sources
@pytest.mark.parametrize("last_words", [b"", b"HTTP/1.1 408 Timeout\r\ncontent-length: 0\r\n\r\n"])
def test_a_connection_that_was_closed_while_idle_is_not_used(make, last_words):
    answer_then_close, idle, closed = closing_when_idle(last_words)

    with raw_server(answer_then_close, answer) as url, make("vllm", base_url=url) as source:
        for _ in range(2):
            assert consume("sync", source, retries=0)[1] == ["Low", " tide"]
            idle.set()
            closed.wait(PATIENCE)


@all_sources
def test_sending_is_not_under_the_limit_on_connecting(runner, make):
    def late(connection):
        time.sleep(0.8)
        answer(connection)

    with raw_server(late) as url:
        source = make("vllm", base_url=url, connect_timeout=0.5)
        assert consume(runner, source, request=LARGE, retries=0)[1] == ["Low", " tide"]


@all_sources
def test_a_server_that_stops_reading_is_a_timeout(runner, make):
    with raw_server(lambda connection: None) as url:
        source = make("vllm", base_url=url, idle_timeout=0.2)
        error = consume(runner, source, request=LARGE, retries=0, deadline=PATIENCE)[0].error
    assert error.code == "timeout" and "deadline" not in error.message


@pytest.mark.parametrize(("runner", "make"), [("asyncio", AiohttpSource), ("sync", Urllib3Source)])
def test_giving_up_on_a_silent_proxy(runner, make, monkeypatch):
    with raw_server(lambda connection: None) as proxy:
        monkeypatch.setenv("https_proxy", proxy)
        monkeypatch.setenv("no_proxy", "example.invalid")
        source = make("vllm", base_url=proxy.replace("http", "https"), connect_timeout=0.2)
        error = consume(runner, source, retries=0, deadline=PATIENCE)[0].error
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


def staying_after(data):
    def reply(connection):
        read_request(connection)
        connection.sendall(data)

    return reply


@all_sources
@pytest.mark.parametrize("status", [100, 102, 103])
def test_an_interim_head_is_not_the_answer_and_does_not_stop_the_clock(runner, make, status):
    interim = b"HTTP/1.1 %d Wait\r\nlink: </a>\r\n\r\n" % status
    with raw_server(replying(interim + HEAD + chunks(*READS, b""))) as url:
        assert consume(runner, make("vllm", base_url=url), retries=0)[1] == ["Low", " tide"]
    with raw_server(staying_after(interim)) as url:
        source = make("vllm", base_url=url, idle_timeout=0.1)
        error = consume(runner, source, retries=0, deadline=PATIENCE)[0].error
    assert error.code == "timeout" and "deadline" not in error.message


@pytest.mark.parametrize("runner", ["sync", "asyncio"])
def test_what_follows_a_body_is_not_the_next_requests_answer(runner):
    twice = HEAD + chunks(*READS, b"") + HEAD + chunks(*chat_reads("Stale"), b"")

    async def ask_twice(source):
        async with source:
            return [(await complete(REQUEST, source, retries=0)).text for _ in range(2)]

    with (
        raw_server(staying_after(twice), answer) as url,
        HttpxSource("vllm", base_url=url) as source,
    ):
        if runner == "sync":
            texts = [complete_sync(REQUEST, source, retries=0).text for _ in range(2)]
        else:
            texts = asyncio.run(ask_twice(source))
    assert texts == ["Low tide"] * 2


@all_sources
def test_a_connection_that_closes_before_the_checksum_leaves_no_answer(runner, make):
    damaged = gzip.compress(b"".join(READS), 0).replace(b"Low", b"Lol")

    def break_off(connection):
        read_request(connection)
        connection.sendall(HEAD[:-2] + b"content-encoding: gzip\r\n\r\n" + chunks(damaged[:-8]))
        connection.close()

    with raw_server(break_off) as url:
        error = consume(runner, make("vllm", base_url=url), retries=0)[0].error
    assert (error.code, error.provider_code) == ("transport", "damaged_body")


@all_sources
def test_a_chunk_that_breaks_in_the_heads_own_read_is_not_quoted(runner, make):
    with raw_server(replying(HEAD + chunks(READS[0]) + b"secret\r\n")) as url:
        error = consume(runner, make("vllm", base_url=url), retries=0)[0].error
    assert error.code == "transport" and "secret" not in error.message
