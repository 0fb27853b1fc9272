"""python -m tests.benchmarks.pace_clients NAME: one contender of the pace table.

For each line of input, `STREAMS URL`, it reads that many streams at once. It then prints the text
of one of them and the CPU time so far, as JSON. Each client imports only its own library, so that
its process is like that of a program which uses nothing else.
"""

import asyncio
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib import import_module


def lmwire_client(url, library, is_async=True, dialect="openai_chat", **options):
    from lmwire import Message, Request
    from lmwire_adapters import stream, stream_sync

    request, keyed = Request("m", [Message.user("hi")]), {"api_key": "unused", "base_url": url}
    if library == "aiohttp, plain":
        sys.modules["aiofastnet"] = None  # as if it were not installed
    if library.startswith("aiohttp"):
        from lmwire_adapters.aiohttp import AiohttpSource as Source
    elif library == "urllib3":
        from lmwire_adapters.urllib3 import Urllib3Source as Source
    else:
        from lmwire_adapters.httpx import HttpxSource as Source
    if library == "httpx-aiohttp":
        from httpx_aiohttp import HttpxAiohttpClient

        keyed["client"] = HttpxAiohttpClient()
    source = Source(dialect, **keyed)

    async def read():
        async with stream(request, source, **options) as handle:
            return "".join([text async for text in handle])

    def read_sync():
        with stream_sync(request, source, **options) as handle:
            return "".join(handle)

    return read if is_async else read_sync


def lm15_client(url, is_async=True):
    import lm15

    request = lm15.Request(model="m", messages=(lm15.Message.user("hi"),))
    kind = lm15.AsyncOpenAIChatLM if is_async else lm15.OpenAIChatLM
    adapter = kind(api_key="unused", base_url=url)

    async def read():
        answer = lm15.AsyncResponseStream(adapter.stream(request), request)
        return "".join([text async for text in answer])

    def read_sync():
        return "".join(lm15.ResponseStream(adapter.stream(request), request))

    return read if is_async else read_sync


def aimux_client(url):
    import aimux

    model = aimux.openai("unused", "m", url)

    def read():
        parts = aimux.stream_text(model, "hi")
        return "".join(part["TextDelta"]["delta"] for part in parts if "TextDelta" in part)

    return read


def litellm_client(url):
    """Only its Anthropic Messages route streams through Rust. It yields bytes, left unread here."""
    import_module("tests.benchmarks.frameworks")  # keeps litellm off the internet
    import litellm

    asked = {"model": "anthropic/claude-sonnet-4-5", "max_tokens": 9, "stream": True}
    messages = [{"role": "user", "content": "hi"}]

    async def read():
        answer = await litellm.anthropic_messages(
            messages=messages, api_key="unused", api_base=url, **asked
        )
        assert b"message_stop" in b"".join([data async for data in answer])

    return read


def bare_aiohttp(url):
    from lmwire_adapters.sources.aiohttp import _new_session

    session = cache(partial(_new_session, proxy=None))  # it has to be made on the loop

    async def read():
        async with session().post(url, data=b"{}") as response:
            async for _ in response.content.iter_any():
                pass

    return read


def bare_urllib3(url):
    import urllib3

    pool = urllib3.PoolManager(maxsize=100, timeout=60)

    def read():
        response = pool.request("POST", url, body=b"{}", preload_content=False)
        while response.read1(65536):
            pass

    return read


def bare_httpx(url, is_async=True):
    import httpx

    limits = httpx.Limits(max_connections=None, max_keepalive_connections=100)
    client = (httpx.AsyncClient if is_async else httpx.Client)(limits=limits, timeout=60)

    async def read():
        async with client.stream("POST", url, content=b"{}") as response:
            async for _ in response.aiter_bytes():
                pass

    def read_sync():
        with client.stream("POST", url, content=b"{}") as response:
            for _ in response.iter_bytes():
                pass

    return read if is_async else read_sync


CLIENTS = {
    "aiohttp": partial(lmwire_client, library="aiohttp"),
    "aiohttp, deadline": partial(lmwire_client, library="aiohttp", deadline=60),
    "aiohttp, anthropic": partial(lmwire_client, library="aiohttp", dialect="anthropic"),
    "aiohttp, plain": partial(lmwire_client, library="aiohttp, plain"),
    "aiohttp, uvloop": partial(lmwire_client, library="aiohttp"),
    "httpx-aiohttp": partial(lmwire_client, library="httpx-aiohttp"),
    "httpx": partial(lmwire_client, library="httpx"),
    "httpx, sync": partial(lmwire_client, library="httpx", is_async=False),
    "urllib3, sync": partial(lmwire_client, library="urllib3", is_async=False),
    "urllib3, sync, deadline": partial(
        lmwire_client, library="urllib3", is_async=False, deadline=60
    ),
    "lm15": lm15_client,
    "lm15, uvloop": lm15_client,
    "lm15, sync": partial(lm15_client, is_async=False),
    "aimux, sync": aimux_client,
    "litellm": litellm_client,
    "bare aiohttp": bare_aiohttp,
    "bare urllib3, sync": bare_urllib3,
    "bare httpx": bare_httpx,
    "bare httpx, sync": partial(bare_httpx, is_async=False),
}


async def as_tasks(read, streams):
    return await asyncio.gather(*(read() for _ in range(streams)))


def main(name):
    client_for = cache(CLIENTS[name])
    new_loop = import_module("uvloop" if "uvloop" in name else "asyncio").new_event_loop
    with asyncio.Runner(loop_factory=new_loop) as loop, ThreadPoolExecutor(1000) as threads:
        for line in sys.stdin:
            streams, url = line.split()
            read = client_for(url)
            if "sync" in name:
                texts = [
                    job.result() for job in [threads.submit(read) for _ in range(int(streams))]
                ]
            else:
                texts = loop.run(as_tasks(read, int(streams)))
            print(json.dumps([texts[0], time.process_time()]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
