"""Many streams at once, each at the pace of a real model. The other tables run in a tight loop.

Between one stream's frames the processor's caches go cold, so every layer between the socket and
the consumer costs several times what it does in a loop. The bare rows read the bytes and do nothing
with them: they are the floor for a source on that library.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from statistics import median

import aiohttp
import httpx
import lm15

from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from tests import inputs
from tests.benchmarks.driving import lm15_async, lm15_sync, read_async, read_sync
from tests.benchmarks.measure import Row
from tests.benchmarks.server import chunked, read_request, send_at_pace, serving

STREAMS, FRAMES, GAP = 100, 120, 0.02
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=STREAMS)


@cache
def reply(count):
    return chunked(inputs.openai_chat(inputs.tokens(count)))


async def answer_at_pace(reader, writer):
    """/<frames>/... gets that many Chat frames."""
    while True:
        count = int((await read_request(reader))[0].split("/")[1])
        await send_at_pace(writer, reply(count), GAP)


async def bare_aiohttp(session, url):
    async with session.post(url, data=b"{}") as response:
        async for _ in response.content.iter_any():
            pass


async def bare_httpx(client, url):
    async with client.stream("POST", url, content=b"{}") as response:
        async for _ in response.aiter_bytes():
            pass


def bare_httpx_sync(client, url):
    with client.stream("POST", url, content=b"{}") as response:
        for _ in response.iter_bytes():
            pass


async def new_session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


def at_pace(streams=STREAMS, frames=FRAMES):
    def as_tasks(job, *args):
        async def together():
            return (await asyncio.gather(*(job(*args) for _ in range(streams))))[0]

        return lambda: loop.run(together())

    def as_threads(job, *args):
        return lambda: list(threads.map(lambda _: job(*args), range(streams)))[-1]

    with (
        serving(answer_at_pace) as root,
        asyncio.Runner() as loop,
        ThreadPoolExecutor(streams) as threads,
        httpx.Client(limits=LIMITS, timeout=60) as sync_client,
    ):
        url = f"{root}/{frames}"
        keyed = {"api_key": "unused", "base_url": url}
        # The median counts, not the best: a client that falls behind reads several frames at once,
        # which is cheaper for each.
        row = partial(Row, units=streams * (len(reply(frames)) - 1), most_rounds=5, pick=median)
        session, client = loop.run(new_session()), httpx.AsyncClient(limits=LIMITS, timeout=60)
        theirs = as_tasks(lm15_async, lm15.AsyncOpenAIChatLM(**keyed))

        ours = as_tasks(read_async, AiohttpSource("openai_chat", **keyed))
        peers = {"lm15": theirs, "bare aiohttp": as_tasks(bare_aiohttp, session, url)}
        yield row("`AiohttpSource`", ours=ours, peers=peers)

        ours = as_tasks(partial(read_async, deadline=60), AiohttpSource("openai_chat", **keyed))
        yield row("`AiohttpSource`, with a `deadline`", ours=ours, peers={"lm15": theirs})

        if find_spec("httpx_aiohttp"):
            from httpx_aiohttp import HttpxAiohttpClient

            hybrid = HttpxAiohttpClient(limits=httpx.Limits(max_connections=streams))
            ours = as_tasks(read_async, HttpxSource("openai_chat", client=hybrid, **keyed))
            yield row("`HttpxSource` on httpx-aiohttp's client", ours=ours, peers={"lm15": theirs})
            loop.run(hybrid.aclose())

        with HttpxSource("openai_chat", **keyed) as source:
            peers = {"lm15": theirs, "bare httpx": as_tasks(bare_httpx, client, url)}
            yield row("`HttpxSource`", ours=as_tasks(read_async, source), peers=peers)

            peers = {
                "lm15": as_threads(lm15_sync, lm15.OpenAIChatLM(**keyed)),
                "bare httpx": as_threads(bare_httpx_sync, sync_client, url),
            }
            yield row(
                "`HttpxSource`, sync, in threads", ours=as_threads(read_sync, source), peers=peers
            )

            ours = as_threads(partial(read_sync, deadline=60), source)
            yield row("`HttpxSource`, sync, with a `deadline`", ours=ours, peers=peers)
        loop.run(session.close())
        loop.run(client.aclose())


TABLES = {
    "pace": ("100 streams, each at 50 frames a second: the client's CPU (µs a frame)", at_pace),
}
