"""Many streams at once over TLS, each at a real model's pace. The other tables run in a tight loop.

Between one stream's frames the processor's caches go cold, so every layer between the socket and
the consumer costs several times what it does in a loop. The bare rows read the bytes and do nothing
with them: they are the floor for a source on that library.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib.util import find_spec
from statistics import median

from tests import inputs
from tests.benchmarks.measure import Row
from tests.benchmarks.server import chunked, read_request, send_at_pace, serving, serving_tls
from tests.support import ROOT

STREAMS, FRAMES, GAP = 100, 120, 0.02
BURST = 5000
# glibc stops mapping fresh pages for a buffer once the process has freed a larger one, as any
# program that has run for a while has. These settings put every contender in that state.
WARM_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 20), "MALLOC_TRIM_THRESHOLD_": str(2 << 20)}


@cache
def reply(count, dialect="openai_chat"):
    return chunked(inputs.STREAMS[dialect](inputs.tokens(count)))


async def answer_at_pace(reader, writer):
    """/<frames>/<"together", "apart" or "burst">/... gets that many frames."""
    while True:
        path, _ = await read_request(reader)
        count, timing = path.split("/")[1:3]
        pieces = reply(int(count), "anthropic" if path.endswith("/messages") else "openai_chat")
        if timing == "burst":
            pieces = [b"".join(pieces)]
        await send_at_pace(writer, pieces, GAP, together=timing == "together")


class Clients:
    """The contenders, each in a process of its own, so that none changes the state of another."""

    def __init__(self, stack, streams, environment):
        self._stack, self._streams = stack, streams
        self._environment = {**os.environ, **WARM_ALLOCATOR, **environment}
        self._processes, self._cpu = {}, {}

    def read(self, name, url):
        if name not in self._processes:
            self._processes[name] = self._start(name)
        process = self._processes[name]
        print(self._streams, url, file=process.stdin, flush=True)
        text, self._cpu[name] = json.loads(process.stdout.readline())
        return text

    def cpu_seconds(self):
        return sum(self._cpu.values())

    def _start(self, name):
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.benchmarks.pace_clients", name],
            cwd=ROOT,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process


@contextmanager
def row_maker(root, streams, frames, **environment):
    """Yields a function that makes a row from the names of its clients."""

    def row(title, ours, *peers, timing="apart", dialect="openai_chat"):
        url = f"{root}/{frames}/{timing}"

        def job(name):
            return partial(clients.read, name, url)

        return Row(
            title,
            units=streams * (len(reply(frames, dialect)) - 1),
            ours=job(ours),
            peers={name.partition(",")[0]: job(name) for name in peers},
            clock=clients.cpu_seconds,
            most_rounds=9,
            # Not the best: a client that falls behind reads several frames at once, for less.
            pick=median,
        )

    with ExitStack() as stack:
        clients = Clients(stack, streams, environment)
        yield row


def at_pace(streams=STREAMS, frames=FRAMES):
    with (
        serving_tls(answer_at_pace) as (root, certificate),
        row_maker(root, streams, frames, SSL_CERT_FILE=certificate) as row,
    ):
        yield row("`AiohttpSource`", "aiohttp", "lm15", "bare aiohttp")
        if find_spec("uvloop"):
            yield row("`AiohttpSource`, both on uvloop", "aiohttp, uvloop", "lm15, uvloop")
        yield row("`AiohttpSource`, without aiofastnet", "aiohttp, plain", "lm15")
        yield row("`AiohttpSource`, streams in step", "aiohttp", "lm15", timing="together")
        yield row("`AiohttpSource`, with a `deadline`", "aiohttp, deadline", "lm15")
        if find_spec("httpx_aiohttp"):
            yield row("`HttpxSource` on httpx-aiohttp's client", "httpx-aiohttp", "lm15")
        yield row("`HttpxSource`", "httpx", "lm15", "bare httpx")
        yield row(
            "`Urllib3Source`, on threads", "urllib3, sync", "lm15, sync", "bare urllib3, sync"
        )
        yield row("`Urllib3Source`, with a `deadline`", "urllib3, sync, deadline", "lm15, sync")
        yield row("`HttpxSource`, on threads", "httpx, sync", "lm15, sync", "bare httpx, sync")


def beside_rust(streams=STREAMS, frames=FRAMES):
    """Each row appears only where its peer is installed.

    There is no TLS, since aimux trusts only the authorities that are built into it.
    """
    loads = {"apart": ("at a model's pace", streams, frames), "burst": ("in one burst", 1, BURST)}
    for timing, (how, *sizes) in loads.items():
        with serving(answer_at_pace) as root, row_maker(root, *sizes) as row:
            if find_spec("aimux"):
                yield row(f"`Urllib3Source`, {how}", "urllib3, sync", "aimux, sync", timing=timing)
            if find_spec("litellm"):
                clients = "aiohttp, anthropic", "litellm"
                yield row(f"`AiohttpSource`, {how}", *clients, timing=timing, dialect="anthropic")


TABLES = {
    "pace": (
        "100 streams over TLS, each at 50 frames a second: the client's CPU (µs a frame)",
        at_pace,
    ),
    "rust": ("Beside readers in Rust, on plain HTTP: the client's CPU (µs a frame)", beside_rust),
}
