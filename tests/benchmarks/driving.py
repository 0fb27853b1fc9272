"""`stream` and `stream_sync`: over each source, and with guards and tracing."""

import asyncio
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from importlib.util import find_spec

import aiohttp
import lm15
import openai
from opentelemetry.sdk.trace import TracerProvider

from lmwire import Forbid
from lmwire_adapters import Head, Replay, complete, complete_sync, stream, stream_sync
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.urllib3 import Urllib3Source
from tests import inputs
from tests.benchmarks import peers
from tests.benchmarks.measure import Row, repeat
from tests.benchmarks.pace_clients import bare_urllib3
from tests.benchmarks.server import answer_frames, answer_whole, serving
from tests.support import REQUEST

KEY = r"sk-\w{20,}"


class Listed:
    """A source with no IO, so that only the driver is timed."""

    provider = "openai_chat"

    def __init__(self, reads):
        self.reads = reads

    @contextmanager
    def open(self, prepared):
        yield Head(200, {}), iter(self.reads)

    @asynccontextmanager
    async def aopen(self, prepared):
        async def reads():
            for data in self.reads:
                yield data

        yield Head(200, {}), reads()


def read_sync(source, **options):
    with stream_sync(REQUEST, source, **options) as handle:
        return "".join(handle)


async def read_async(source, **options):
    async with stream(REQUEST, source, **options) as handle:
        return "".join([text async for text in handle])


async def many(times, job):
    for _ in range(times):
        result = await job()
    return result


def on(loop, job, *args, times=1, **options):
    return lambda: loop.run(many(times, partial(job, *args, **options)))


def lm15_sync(adapter):
    return "".join(lm15.ResponseStream(adapter.stream(peers.LM15_REQUEST), peers.LM15_REQUEST))


def lm15_listed(reads):
    from lm15.testing import FakeResponse, FakeTransport

    adapter = lm15.OpenAIChatLM(api_key="unused", transport=(transport := FakeTransport()))

    def read():
        transport.responses, transport.requests = [FakeResponse(200, b"", chunks=reads)], []
        return lm15_sync(adapter)

    return read


def without_io():
    with asyncio.Runner() as loop:
        for count, times in ((2000, 1), (16, 100)):
            reads = inputs.openai_chat(inputs.tokens(count, seed=4))
            theirs, units = {"lm15": repeat(times, lm15_listed(reads))}, times * len(reads)
            for kind, source in (("", Listed(reads)), ("`Replay`, ", Replay(b"".join(reads)))):
                what = f"{kind}{len(reads):,} frames"
                yield Row(
                    f"`stream_sync`, {what}",
                    units,
                    repeat(times, partial(read_sync, source)),
                    theirs,
                )
                yield Row(
                    f"`stream`, {what}", units, on(loop, read_async, source, times=times), theirs
                )


async def passes(chunk):
    return True


def with_options():
    texts = inputs.tokens(2000, seed=5)
    reads = inputs.openai_chat(texts)
    variants = {
        "sentences and `Forbid`": {"chunking": "sentence", "requirements": [Forbid(KEY)]},
        "`Forbid` alone": {"requirements": [Forbid(KEY)]},
        "sentences and a function": {"chunking": "sentence", "requirements": [bool]},
        "an async function on each delta": {"requirements": [passes]},
        "a plain function on each delta": {"requirements": [bool]},
        "words": {"chunking": "word"},
        "`verbatim=True`": {"verbatim": True},
        "a hook": {"hooks": [lambda stream_id, event: None]},
        "a tracer": {"tracer": TracerProvider().get_tracer("benchmark")},
    }
    with asyncio.Runner() as loop:
        for name, options in variants.items():
            theirs = {"lm15, plain": partial(peers.lm15_read, "openai_chat", reads)}
            if name == "sentences and `Forbid`" and find_spec("mellea"):
                from tests.benchmarks.frameworks import mellea_read

                theirs["Mellea, from deltas"] = on(loop, mellea_read, texts, KEY)
            yield Row(name, len(reads), on(loop, read_async, Listed(reads), **options), theirs)


async def lm15_async(adapter):
    answer = lm15.AsyncResponseStream(adapter.stream(peers.LM15_REQUEST), peers.LM15_REQUEST)
    return "".join([text async for text in answer])


async def sdk_async(client):
    async with client.chat.completions.stream(model="m", messages=peers.MESSAGES) as answer:
        return (await answer.get_final_completion()).choices[0].message.content


def over_http():
    with serving(answer_frames) as root, asyncio.Runner() as loop:
        for name, count, gap, times in (
            ("a burst", 2000, 0, 1),
            ("20 frames", 16, 0, 20),
            ("0.2 ms apart", 300, 200, 1),
        ):
            url, units = f"{root}/{count}/{gap}", (count + 4) * times
            keyed = {"api_key": "unused", "base_url": url}
            theirs = {
                "lm15": on(loop, lm15_async, lm15.AsyncOpenAIChatLM(**keyed), times=times),
                "openai SDK": on(loop, sdk_async, openai.AsyncOpenAI(**keyed), times=times),
            }
            for client, make in (("aiohttp", AiohttpSource), ("httpx", HttpxSource)):
                ours = on(loop, read_async, make("openai_chat", **keyed), times=times)
                yield Row(f"{name}, {client}", units, ours, theirs)
            theirs = {"lm15": repeat(times, partial(lm15_sync, lm15.OpenAIChatLM(**keyed)))}
            for client, make in (("urllib3", Urllib3Source), ("httpx", HttpxSource)):
                ours = repeat(times, partial(read_sync, make("openai_chat", **keyed)))
                yield Row(f"{name}, {client}, sync", units, ours, theirs)


def whole_bodies(times=50):
    async def text_of(call, *args):
        return (await call(*args)).text

    def text_now(call, *args):
        return call(*args).text

    async def bare_aiohttp(session):
        async with session.post(url, data=b"{}") as response:
            await response.read()

    async def new_session():  # it has to be made on the loop
        return aiohttp.ClientSession()

    with serving(answer_whole) as url, asyncio.Runner() as loop:
        session = loop.run(new_session())
        keyed = {"api_key": "unused", "base_url": url}
        peer = lm15.AsyncOpenAIChatLM(**keyed).complete
        theirs = {"lm15": on(loop, text_of, peer, peers.LM15_REQUEST, times=times)}
        theirs["bare aiohttp"] = on(loop, bare_aiohttp, session, times=times)
        for client, make in (("aiohttp", AiohttpSource), ("httpx", HttpxSource)):
            ours = on(loop, text_of, complete, REQUEST, make("openai_chat", **keyed), times=times)
            yield Row(client, times, ours, theirs)
        loop.run(session.close())
        peer = lm15.OpenAIChatLM(**keyed).complete
        theirs = {"lm15": repeat(times, partial(text_now, peer, peers.LM15_REQUEST))}
        theirs["bare urllib3"] = repeat(times, bare_urllib3(url))
        for client, make in (("urllib3", Urllib3Source), ("httpx", HttpxSource)):
            ours = partial(text_now, complete_sync, REQUEST, make("openai_chat", **keyed))
            yield Row(f"{client}, sync", times, repeat(times, ours), theirs)


TABLES = {
    "drivers": ("The drivers with no IO, request included (µs a frame)", without_io),
    "options": ("`stream` with guards, hooks and tracing (µs a frame)", with_options),
    "http": ("Over loopback HTTP: the client's CPU (µs a frame)", over_http),
    "whole": ("A small whole body over loopback HTTP: the client's CPU (µs a call)", whole_bodies),
}
