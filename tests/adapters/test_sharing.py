"""One source under threads, event loops and forks."""

import asyncio
import multiprocessing
import select
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import httpx2
import pytest
import urllib3

from lmwire import PreparedRequest
from lmwire_adapters import Record, Replay, complete
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.sources.event_loop import LoopLocal
from lmwire_adapters.urllib3 import Urllib3Source
from tests.adapters.fakes import consume, http_server
from tests.support import REQUEST, chat_reads

READS = chat_reads("Low", " tide")
SYNC_SOURCES = {
    "httpx": lambda url: HttpxSource("vllm", base_url=url),
    "a client": lambda url: HttpxSource("vllm", base_url=url, client=httpx.Client()),
    "an httpx2 client": lambda url: HttpxSource("vllm", base_url=url, client=httpx2.Client()),
    "urllib3": lambda url: Urllib3Source("vllm", base_url=url),
    "a pool": lambda url: Urllib3Source("vllm", base_url=url, pool=urllib3.PoolManager()),
}
sync_sources = pytest.mark.parametrize("make", SYNC_SOURCES.values(), ids=SYNC_SOURCES)


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@sync_sources
def test_a_forked_child_has_connections_of_its_own(make):
    def ask():
        assert consume("sync", source, retries=0)[1] == ["Low", " tide"]

    with http_server(READS) as server:
        source = make(server.url)
        ask()
        child = multiprocessing.get_context("fork").Process(target=ask)
        child.start()
        child.join(20)
        ask()
    before, in_child, after = (request[3] for request in server.requests)
    assert child.exitcode == 0 and before == after != in_child


@sync_sources
def test_threads_share_a_source(make):
    with http_server(READS) as server, make(server.url) as source, ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: consume("sync", source)[1], range(40)))
    assert answers == [["Low", " tide"]] * 40


def test_urllib3_gives_up_a_connection_that_has_been_idle_for_long(monkeypatch):
    with http_server(READS) as server, Urllib3Source("vllm", base_url=server.url) as source:
        for seconds in (60, 60, 0):
            monkeypatch.setattr("lmwire_adapters.sources.urllib3._KEPT_SECONDS", seconds)
            consume("sync", source)
    first, second, third = (request[3] for request in server.requests)
    assert first == second != third


@pytest.mark.parametrize("timeout", [0.3, urllib3.Timeout(read=0.3), urllib3.Timeout(total=0.3)])
def test_a_pools_own_headers_and_timeout_apply(timeout):
    pool = urllib3.PoolManager(headers={"X-Team": "tides"}, timeout=timeout)
    with http_server([READS[0], "stall"]) as server:
        handle, _ = consume("sync", Urllib3Source("vllm", base_url=server.url, pool=pool))
    assert (handle.error.code, server.requests[0][1]["x-team"]) == ("timeout", "tides")


def test_each_threads_loop_keeps_its_client():
    async def close(client):
        client.append("closed")

    async def use():
        client = await clients.get()
        for _ in range(5):
            await asyncio.sleep(0)
        return client == [] and await clients.get() is client

    clients, usual = LoopLocal(list, close), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(16) as pool:
            assert all(pool.map(lambda _: asyncio.run(use()), range(400)))
    finally:
        sys.setswitchinterval(usual)


@sync_sources
@pytest.mark.parametrize("answer", [READS[:1], READS], ids=["half", "whole"])
def test_exit_from_another_thread_ends_a_blocked_read(make, answer, tmp_path):
    def read_on(reads):
        with suppress(Exception):
            next(reads)

    file = tmp_path / "out.jsonl"
    with http_server([b"".join(answer), "stall"]) as server:
        source = Record(make(server.url), file)
        with source.open(source.prepare(REQUEST, True)) as (_, reads):
            next(reads)
            worker = threading.Thread(target=read_on, args=(reads,), daemon=True)
            worker.start()
            worker.join(0.1)
        worker.join(5)
        assert not worker.is_alive() and server.client_left.wait(5)
    handle = consume("sync", Replay(file))[0]
    assert handle.state == ("done" if answer == READS else "failed")
    assert '"how":"closed"' in file.read_text().splitlines()[-1]


@sync_sources
def test_a_timeout_before_the_head_hangs_up(make, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        source = Record(make(url), tmp_path / "a")
        for seconds in (0.2, 1, 5):  # on a busy machine, the shortest may pass before it connects
            assert consume("sync", source, deadline=seconds)[0].error.code == "timeout"
            if select.select([silent], [], [], 0)[0]:
                break
        silent.settimeout(5)
        with silent.accept()[0] as connection, connection.makefile("rb") as reader:
            connection.settimeout(5)
            assert reader.read().startswith(b"POST")  # which returns once the client has closed


@sync_sources
def test_the_limit_on_the_head_does_not_apply_to_the_body(make):
    with http_server([b"a", 0.6, b"b"]) as server:
        source = make(server.url)
        with source.open_within(PreparedRequest("POST", "", {}, b"{}"), 0.3) as (_, reads):
            assert b"".join(reads) == b"ab"


def test_a_task_cancelled_as_it_connects_leaves_no_socket_open():
    async def cancel_after(turns, server):
        streams = []

        class Watched(httpx.AsyncHTTPTransport):
            async def handle_async_request(self, request):
                async def trace(event, info):
                    await theirs(event, info)
                    if event == "connection.connect_tcp.complete":
                        streams.append(info["return_value"].get_extra_info("socket"))

                theirs, request.extensions["trace"] = request.extensions["trace"], trace
                return await super().handle_async_request(request)

        async with httpx.AsyncClient(transport=Watched(verify=False)) as client:
            source = HttpxSource("vllm", base_url=server.url, client=client)
            task = asyncio.create_task(complete(REQUEST, source))
            while not streams:
                await asyncio.sleep(0)
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            await asyncio.sleep(0.01)
            return streams[0].fileno()

    with http_server(["stall"]) as server:
        assert {asyncio.run(cancel_after(turns, server)) for turns in range(6)} == {-1}


def test_a_slow_consumer_or_a_blocked_loop_is_not_an_idle_server():
    async def read_slowly(server):
        async with (
            AiohttpSource("vllm", base_url=server.url, idle_timeout=0.6) as source,
            source.aopen(PreparedRequest("POST", "", {}, b"{}")) as (_, reads),
        ):
            first = await anext(reads)
            await asyncio.sleep(1)
            asyncio.get_running_loop().call_later(0.04, time.sleep, 1)
            return first + b"".join([data async for data in reads])

    with http_server([b"a", 0.1, b"b", 1.2, b"c", 0.9, b"d"]) as server:
        assert asyncio.run(read_slowly(server)) == b"abcd"
