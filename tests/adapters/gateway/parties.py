"""The two ends of a gateway: a scripted upstream, and a plain client of each wire."""

import json
from contextlib import asynccontextmanager, contextmanager

import anyio
import httpx

from lmwire import Message, Request, Response, Usage, prepare, response_to_events, stream_writer
from lmwire_adapters import Head
from tests.support import run

WIRES = ("openai_chat", "openai_responses", "anthropic", "gemini")
TEXT = "High tide is at noon."


def answer(*parts, finish="stop"):
    return Response("r1", "m", Message.assistant(list(parts or [TEXT])), finish, Usage(7, 5))


def frames(dialect, response, streamed=True, **options):
    writer = stream_writer(dialect, source=dialect, **options)
    written = [data for event in response_to_events(response) if (data := writer.write(event))]
    return written if streamed else [writer.body()]


def is_streamed(path, body):
    return "streamGenerateContent" in path or bool(json.loads(body or "{}").get("stream"))


class Upstream:
    """A source that gives its replies in turn, and repeats the last.

    A reply is a Response, an exception, or a status, headers and reads. A number among the reads
    is a pause, in seconds.
    """

    def __init__(self, provider, *replies):
        self.provider, self.replies = provider, list(replies or [answer()])
        self.requests, self.open_now = [], 0

    @property
    def body(self):
        return json.loads(self.requests[-1].body)

    @contextmanager
    def open(self, prepared):
        self.requests.append(prepared)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, Response):
            reply = 200, {}, frames(self.provider, reply, is_streamed(prepared.path, prepared.body))
        self.open_now += 1
        try:
            yield Head(*reply[:2]), iter(reply[2])
        finally:
            self.open_now -= 1

    @asynccontextmanager
    async def aopen(self, prepared):
        async def paced(reads):
            for read in reads:
                if isinstance(read, bytes):
                    yield read
                else:
                    await anyio.sleep(read)

        with self.open(prepared) as (head, reads):
            yield head, paced(reads)


def question(wire, streamed=True, model="m", **fields):
    """The path and the body of a simple request."""
    prepared = prepare(wire, Request(model, [Message.user("When is high tide?")]), stream=streamed)
    prefix = "/v1" if wire.startswith("openai") else ""
    return prefix + prepared.path, json.loads(prepared.body) | fields


def call(app, path, body=None, *, peer="127.0.0.1", method=None, backend="asyncio", **options):
    async def send():
        transport = httpx.ASGITransport(app, client=(peer, 1))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            usual = "GET" if body is None and "content" not in options else "POST"
            return await client.request(method or usual, path, json=body, **options)

    return anyio.run(send, backend=backend)


def read(wire, reply):
    """A machine that has read the reply as the wire's client would."""
    return run(wire, reply.content, head=(reply.status_code, dict(reply.headers)))[0]
