"""What only shows on real connections."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from lmwire_adapters import Gateway
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from tests import inputs
from tests.adapters.fakes import http_server
from tests.adapters.gateway.parties import answer, frames, question, read
from tests.benchmarks.gateway import answer_at_pace, ask_together
from tests.benchmarks.server import serving as serving_apart
from tests.servers import serving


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
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(url + path, json=body, timeout=httpx.Timeout(30, read=0.3))
        assert upstream.client_left.wait(10)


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
    with http_server(frames("anthropic", answer("The code is 4711."))) as upstream:
        options = ["--base-url", upstream.url, "--key-from", "UPSTREAM_KEY", "--model", "chosen"]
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


@pytest.mark.skipif(sys.platform != "linux", reason="it counts sockets in /proc")
def test_many_streams_leave_nothing_open():
    """LMWIRE_TEST_STREAMS=1000 runs it at full size."""
    streams = int(os.environ.get("LMWIRE_TEST_STREAMS", 100))
    frames = 20 + streams // 4  # so that all are open at once

    def open_files():
        return len(list(Path(f"/proc/{gateway.pid}/fd").iterdir()))

    async def load():
        log = asyncio.to_thread(lambda: [gateway.stderr.readline() for _ in range(streams)])
        return await asyncio.gather(ask_together(port, streams, frames, streams // 10), log)

    with (
        serving_apart(answer_at_pace) as upstream,
        command("anthropic", "--base-url", upstream) as gateway,
    ):
        try:
            port = int(gateway.stdout.readline().rpartition(":")[2])
            asyncio.run(ask_together(port, 1, 1))
            gateway.stderr.readline()
            before = open_files()
            texts, log = asyncio.run(load())
            # Only the connections of answers that were read to their end may stay, in the pool.
            allowed, give_up = before + streams - streams // 10, time.monotonic() + 10
            while open_files() > allowed and time.monotonic() < give_up:
                time.sleep(0.05)
            assert open_files() <= allowed
        finally:
            gateway.terminate()
        assert gateway.stderr.read() == ""
    assert texts == {None, "".join(inputs.tokens(frames))}
    assert sum("error=aborted" in line for line in log) == streams // 10
