"""python -m tests.benchmarks.load: many streams at once, and many in a row."""

import asyncio
import gc
import json
import os
import resource
import time
import tracemalloc
from collections import Counter

from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from lmwire import Forbid, LMWireError, Message, Request, StreamMachine
from lmwire_adapters import stream, stream_sync
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from tests import inputs
from tests.benchmarks.server import HEAD, chunked, read_request, serving
from tests.support import REQUEST

GUARD = {"chunking": "sentence", "requirements": [Forbid(r"sk-\w{20,}")]}
_waiting = []


def fate(n):
    return {0: "aborted", 10: "transport", 20: "rejected"}.get(n % 30, "done")


def texts_of(n):
    secret = ["s", "k-" + "x" * 30, " "] if fate(n) == "rejected" else []
    return [f"Stream {n}. ", "On", *inputs.tokens(10, n), *secret, *inputs.tokens(10, -n)]


async def answer_together(reader, writer):
    """Each answer begins, then waits until all have begun: so all are open at once."""
    _, body = await read_request(reader)
    n, total = map(int, json.loads(body)["model"].split("/"))
    pieces = chunked(inputs.openai_chat(texts_of(n)))
    writer.write(HEAD.replace(b"\r\n\r\n", b"\r\nconnection: close\r\n\r\n") + b"".join(pieces[:3]))
    _waiting.append(turn := asyncio.Event())
    if len(_waiting) == total:
        while _waiting:
            _waiting.pop().set()
    await turn.wait()
    for piece in pieces[3 : {"transport": 8, "aborted": 8}.get(fate(n))]:
        writer.write(piece)
        await writer.drain()  # raises once the client has left
        await asyncio.sleep(0)
    if fate(n) == "aborted":
        await reader.read()


class OpenSpans(SpanProcessor):
    count = 0

    def on_start(self, span, parent_context=None):
        self.count += 1

    def on_end(self, span):
        self.count -= 1


async def one(n, total, source, tracer):
    request = Request(f"{n}/{total}", [Message.user("hi")])
    handle = stream(request, source, tracer=tracer, retries=0, **GUARD)
    try:
        async with handle:
            async for _ in handle:
                if fate(n) == "aborted":
                    asyncio.current_task().cancel()
    except (LMWireError, asyncio.CancelledError):
        pass
    outcome, whole = handle.error.code if handle.error else "done", "".join(texts_of(n))
    assert outcome == fate(n), (n, handle.error)
    assert handle.full_text == whole if outcome == "done" else whole.startswith(handle.full_text)
    assert handle.full_text and "sk-" not in handle.full_text
    return outcome


async def at_once(make, url, total):
    """Raises if any result is wrong, or a span or a connection stays open."""
    provider, spans = TracerProvider(shutdown_on_exit=False), OpenSpans()
    provider.add_span_processor(spans)
    tracer, files = provider.get_tracer("load"), len(os.listdir("/dev/fd"))
    async with make("openai_chat", base_url=url, connect_timeout=300) as source:
        outcomes = await asyncio.gather(*(one(n, total, source, tracer) for n in range(total)))
        await asyncio.sleep(0.2)  # the loop closes sockets on its next turns
        assert spans.count == 0 and len(os.listdir("/dev/fd")) <= files
    return Counter(outcomes)


def bytes_of_an_open_stream(dialect, **options):
    reads = inputs.STREAMS[dialect](["Hi", " there", ".", " More", "", ""])[:5]

    def opened():
        machine = StreamMachine(dialect, REQUEST, **options)
        machine.start()
        for data in reads:
            machine.receive(data)
        return machine

    opened()
    tracemalloc.start()
    machines = [opened() for _ in range(1000)]
    size = tracemalloc.get_traced_memory()[0] / len(machines)
    tracemalloc.stop()
    return size


def in_a_row(total):
    """Live memory blocks and peak size after each fifth of the streams."""
    from tests.benchmarks.driving import Listed

    tracer = TracerProvider().get_tracer("load")
    for n in range(1, total + 1):
        source = Listed(inputs.openai_chat(texts_of(n % 30)[:20]))
        with stream_sync(REQUEST, source, tracer=tracer, on_reject="stop", **GUARD) as handle:
            for _ in handle:
                if fate(n) == "aborted":
                    break
        if n % (total // 5) == 0:
            gc.collect()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"After {n:,} in a row: {len(gc.get_objects()):,} objects, {peak:.1f} MB at most")


def main():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
    in_a_row(100_000)
    for dialect in inputs.STREAMS:
        plain, guarded = bytes_of_an_open_stream(dialect), bytes_of_an_open_stream(dialect, **GUARD)
        print(f"An open {dialect} stream: {plain / 1000:.1f} KB; guarded, {guarded / 1000:.1f} KB")
    with serving(answer_together) as url:
        for make in (AiohttpSource, HttpxSource):
            began = time.process_time()
            outcomes = asyncio.run(at_once(make, url, 5000))
            print(
                f"{make.__name__}: {dict(outcomes)} in {time.process_time() - began:.1f} s of CPU"
            )


if __name__ == "__main__":
    main()
