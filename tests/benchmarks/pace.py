"""Many streams at once, each at the pace of a real model. The other tables run in a tight loop.

Between one stream's frames the processor's caches go cold, so every layer between the socket and
the consumer costs several times what it does in a loop. The bare rows read the bytes and do nothing
with them: they are the floor for a source on that library.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import cache, partial
from importlib.util import find_spec
from statistics import median
from tempfile import TemporaryDirectory

from tests import inputs
from tests.benchmarks.measure import Row
from tests.benchmarks.server import chunked, read_request, self_signed, send_at_pace, serving
from tests.support import ROOT

STREAMS, FRAMES, GAP = 100, 120, 0.02
# glibc stops mapping fresh pages for a buffer once the process has freed a larger one. These
# settings put it in that state from the start, which spares asyncio's plain reads a good deal.
WARM_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 20), "MALLOC_TRIM_THRESHOLD_": str(2 << 20)}


@cache
def reply(count):
    return chunked(inputs.openai_chat(inputs.tokens(count)))


async def answer_at_pace(reader, writer):
    """/<frames>/<"together" or "apart">/... gets that many Chat frames."""
    while True:
        count, timing = (await read_request(reader))[0].split("/")[1:3]
        await send_at_pace(writer, reply(int(count)), GAP, together=timing == "together")


class Clients:
    """The contenders, each in a process of its own, so that none changes the state of another."""

    def __init__(self, stack, streams):
        self._stack, self._streams = stack, streams
        self._processes, self._cpu = {}, {}

    def read(self, name, url, environment):
        key = name, *environment
        if key not in self._processes:
            self._processes[key] = self._start(name, environment)
        process = self._processes[key]
        print(self._streams, url, file=process.stdin, flush=True)
        text, self._cpu[key] = json.loads(process.stdout.readline())
        return text

    def cpu_seconds(self):
        return sum(self._cpu.values())

    def _start(self, name, environment):
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.benchmarks.pace_clients", name],
            cwd=ROOT,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process


def at_pace(streams=STREAMS, frames=FRAMES):
    def row(title, ours, *peers, server=None, timing="apart", environment=None):
        url = f"{server or root}/{frames}/{timing}"

        def job(name):
            return partial(clients.read, name, url, environment or {})

        return Row(
            title,
            units=streams * (len(reply(frames)) - 1),
            ours=job(ours),
            peers={name.removesuffix(", sync"): job(name) for name in peers},
            clock=clients.cpu_seconds,
            most_rounds=9,
            # Not the best: a client that falls behind reads several frames at once, for less.
            pick=median,
        )

    with serving(answer_at_pace) as root, ExitStack() as stack:
        clients = Clients(stack, streams)
        on_aiohttp = "aiohttp", "lm15", "bare aiohttp"
        yield row("`AiohttpSource`", *on_aiohttp)
        yield row("`AiohttpSource`, streams in step", *on_aiohttp, timing="together")
        yield row("`AiohttpSource`, warm allocator", *on_aiohttp, environment=WARM_ALLOCATOR)
        if shutil.which("openssl"):
            certificate = self_signed(stack.enter_context(TemporaryDirectory()))
            server = stack.enter_context(serving(answer_at_pace, certificate))
            trust = {"SSL_CERT_FILE": certificate}
            yield row("`AiohttpSource`, over TLS", *on_aiohttp, server=server, environment=trust)
        yield row("`AiohttpSource`, with a `deadline`", "aiohttp, deadline", "lm15")
        if find_spec("httpx_aiohttp"):
            yield row("`HttpxSource` on httpx-aiohttp's client", "httpx-aiohttp", "lm15")
        yield row("`HttpxSource`", "httpx", "lm15", "bare httpx")
        in_threads = "lm15, sync", "bare httpx, sync"
        yield row("`HttpxSource`, sync, in threads", "httpx, sync", *in_threads)
        yield row("`HttpxSource`, sync, with a `deadline`", "httpx, sync, deadline", *in_threads)


TABLES = {
    "pace": ("100 streams, each at 50 frames a second: the client's CPU (µs a frame)", at_pace),
}
