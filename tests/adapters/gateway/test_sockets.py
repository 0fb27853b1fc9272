"""What only shows on real connections."""

import asyncio
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import aiohttp
import httpx
import pytest

from lmwire_adapters import Gateway
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.cli.http_server import DrainingServer
from lmwire_adapters.httpx import HttpxSource
from tests import inputs
from tests.adapters.fakes import http_server, time_limits
from tests.adapters.gateway.parties import TEXT, WIRES, Upstream, answer, frames, question, read
from tests.benchmarks.server import HEAD, chunked, read_request
from tests.core.server.write_answer.sdks import ask, client_for, sdk_error
from tests.servers import serving
from tests.support import run


def command(*args, **variables):
    line = [sys.executable, "-m", "lmwire_adapters", "gateway", *args, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(line, **pipes, text=True, env=os.environ | variables)


@pytest.mark.parametrize("make", [AiohttpSource, HttpxSource])
@pytest.mark.parametrize(("sent", "streamed"), [(0, True), (2, True), (0, False)])
def test_the_upstream_is_closed_when_the_client_leaves(make, sent, streamed):
    path, body = question("openai_chat", streamed)
    with (
        http_server([*frames("anthropic", answer())[:sent], "stall"]) as upstream,
        serving(Gateway(make("anthropic", base_url=upstream.url))) as url,
    ):
        for seconds in time_limits(upstream):
            with pytest.raises(httpx.ReadTimeout):
                httpx.post(url + path, json=body, timeout=httpx.Timeout(30, read=seconds))
        assert upstream.client_left.wait(10)


@pytest.mark.parametrize("wire", WIRES)
def test_the_sdks_read_an_answer_or_an_error_that_follows_keep_alives(wire):
    late_answer = 200, {}, [0.05, *frames("anthropic", answer())]
    late_error = 500, {}, [0.05, b'{"error": {"message": "it broke"}}']
    gateway = Gateway(Upstream("anthropic", late_answer, late_error), keep_alive=0.01)
    with serving(gateway) as url, client_for(wire, url) as client:
        assert ask(wire, client) == (TEXT, [])
        with pytest.raises(sdk_error(wire), match="it broke"):
            ask(wire, client)


def test_a_slow_client_gets_a_large_answer_whole():
    pieces = ["x" * 4000] * 2000  # more than the sockets and aiohttp will buffer
    path, body = question("openai_chat")
    with (
        http_server(inputs.anthropic(pieces)) as upstream,
        serving(Gateway(AiohttpSource("anthropic", base_url=upstream.url))) as url,
        httpx.stream("POST", url + path, json=body, timeout=30) as reply,
    ):
        time.sleep(0.3)
        reply.read()
    assert read("openai_chat", reply).response.text == "".join(pieces)


def test_the_command():
    keys = {"UPSTREAM_KEY": "upstream-key", "LMWIRE_GATEWAY_KEY": "client-key"}
    with http_server(frames("anthropic", answer("Hm.</think>The code is 4711."))) as upstream:
        options = ["--base-url", upstream.url, "--key-from", "UPSTREAM_KEY", "--model", "chosen"]
        options += ["--think-tags", "open"]
        with command("anthropic", *options, "--redact", r"\d+", **keys) as gateway:
            try:
                path, body = question("gemini")
                url = gateway.stdout.readline().split()[-1]
                refused = httpx.post(url + path, json=body, timeout=30)
                reply = httpx.post(f"{url}{path}&key=client-key", json=body, timeout=30)
            finally:
                gateway.terminate()
            log = gateway.stderr.read()
    assert url.startswith("http://127.0.0.1:")
    assert refused.status_code == 401
    assert read("gemini", reply).response.text == "The code is [redacted]."
    ((path, headers, body, _),) = upstream.requests
    assert (headers["x-api-key"], body["model"]) == ("upstream-key", "chosen")
    assert "client-key" not in f"{path} {headers} {log}"
    assert len(log.splitlines()) == 2


async def streams_together(streams, leaving):
    """Returns the texts and the gateway's log, once it has no more files open than at first.

    The upstream ends no answer until all are open, and never ends those whose clients leave.
    """
    *start, end = chunked(frames("anthropic", answer()))[:-1]
    all_open, opened = asyncio.Event(), []

    async def upstream(reader, writer):
        body = json.loads((await read_request(reader))[1])
        writer.write(HEAD.replace(b"OK\r\n", b"OK\r\nconnection: close\r\n") + b"".join(start))
        opened.append(writer)
        if len(opened) == streams:
            all_open.set()
        await all_open.wait()
        if body["model"] != "leaves":
            writer.write(end + b"0\r\n\r\n")
        with suppress(ConnectionError):
            await reader.read()
        writer.close()

    async def client(session, model):
        path, body = question("openai_chat", model=model)
        async with session.post(url + path, json=body) as reply:
            await all_open.wait()
            if model == "leaves":
                return reply.close()
            return run("openai_chat", await reply.read())[0].response.text

    def open_files():
        return len(list(Path(f"/proc/{gateway.pid}/fd").iterdir()))

    async with await asyncio.start_server(upstream, "127.0.0.1", 0, backlog=streams) as server:
        address = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with command("anthropic", "--base-url", address) as gateway:
            log = asyncio.create_task(asyncio.to_thread(gateway.stderr.readlines))
            try:
                url = gateway.stdout.readline().split()[-1]
                async with asyncio.timeout(60):
                    async with aiohttp.ClientSession(
                        connector=aiohttp.TCPConnector(limit=0)
                    ) as session:
                        await (await session.get(url)).read()
                        before = open_files() - 1  # that request's connection
                        models = ["leaves"] * leaving + ["m"] * (streams - leaving)
                        texts = await asyncio.gather(*(client(session, each) for each in models))
                    while open_files() > before:
                        await asyncio.sleep(0.05)
            finally:
                gateway.terminate()
            return texts, (await log)[1:]


@pytest.mark.skipif(sys.platform != "linux", reason="it counts open files in /proc")
def test_many_streams_leave_nothing_open():
    """LMWIRE_TEST_STREAMS=1000 runs it at full size."""
    streams = int(os.environ.get("LMWIRE_TEST_STREAMS", 100))
    leaving = streams // 10
    texts, log = asyncio.run(streams_together(streams, leaving))
    assert Counter(texts) == {None: leaving, TEXT: streams - leaving}
    assert (len(log), sum("error=aborted" in line for line in log)) == (streams, leaving)


@contextmanager
def running(*args, **variables):
    """The command and its URL."""
    with command(*args, **variables) as gateway:
        try:
            yield gateway, gateway.stdout.readline().split()[-1]
        finally:
            gateway.terminate()


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_lets_short_streams_finish_and_ends_long_ones_in_an_error(workers, tmp_path):
    """With the manual's command for several workers, but on loopback."""
    *start, end = frames("anthropic", answer())
    path, body = question("openai_chat")
    with http_server([*start, "stall"], [*start, 0.7, end]) as upstream:
        config = tmp_path / "gateway.toml"
        config.write_text(f'[models.m]\nprovider = "anthropic"\nbase_url = "{upstream.url}"')
        options = "--config", str(config), "--workers", workers, "--drain", "1.5"
        with (
            running(*options, LMWIRE_GATEWAY_KEY="k") as (gateway, url),
            httpx.Client(base_url=url, headers={"x-api-key": "k"}, timeout=30) as client,
        ):
            assert httpx.get(url + "/health", timeout=30).status_code == 200
            with (
                client.stream("POST", path, json=body) as long,
                client.stream("POST", path, json=body) as short,
            ):
                gateway.terminate()
                short.read(), long.read()
            log = gateway.stderr.read().splitlines()
            assert gateway.wait(30) == 0
    assert read("openai_chat", short).response.text == TEXT
    assert "shutting down" in read("openai_chat", long).error.message
    assert ["shutting down" in line for line in log] == [False, False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the workers in /proc")
@pytest.mark.parametrize("dies", ["worker", "parent"])
def test_no_worker_is_left_when_a_process_dies(dies):
    with running("ollama", "--workers", "2") as (gateway, url):
        assert httpx.get(url + "/health", timeout=30).status_code == 200
        children = Path(f"/proc/{gateway.pid}/task/{gateway.pid}/children").read_text().split()
        os.kill(int(children[0]) if dies == "worker" else gateway.pid, signal.SIGKILL)
        log = gateway.communicate(timeout=30)[1]  # which ends once no process has the pipe
    assert (gateway.returncode == 1 and "a worker ended" in log) == (dies == "worker")


def test_a_head_past_the_limit_is_refused_before_its_end():
    with running("ollama") as (gateway, url):
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
        for _ in range(3):  # the limit is for each head, not for the connection
            connection.request("GET", "/health", headers={"x": "a" * 60_000})
            assert connection.getresponse().read() == b'{"status":"ok"}'
        connection.sock.sendall(b"GET /health HTTP/1.1\r\nx: " + b"a" * 65_520)
        assert connection.sock.recv(1000).startswith(b"HTTP/1.1 431 ")
        connection.close()
        gateway.terminate()
        assert "status=431" in gateway.stderr.read().splitlines()[3]


@pytest.mark.parametrize("sent", [b"", b"GET /hea", b"GET /health HTTP/1.1\r\n\r\nG"])
def test_a_head_that_never_ends_is_not_waited_for(sent, monkeypatch):
    monkeypatch.setattr("lmwire_adapters.cli.http_server._IDLE_SECONDS", 0.2)
    server = DrainingServer(Gateway(Upstream("anthropic")), drain=0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with socket.create_connection(address, timeout=30) as client:
                client.sendall(sent)
                received = b"".join(iter(lambda: client.recv(1000), b""))
        finally:
            server.should_exit = True
            thread.join()
    assert received.count(b"200 OK") == sent.count(b"HTTP")
