"""A FastAPI endpoint that streams guarded text, with an async judge at the end.

uvicorn --factory --app-dir docs/examples guarded_endpoint:make_app
"""

import asyncio
import json
from collections.abc import AsyncIterator

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from opentelemetry.trace import Tracer

from lmwire import FinalCheck, Forbid, LMWireError, Message, Request, Response, Verdict
from lmwire_adapters import AsyncSource, stream
from lmwire_adapters.httpx import HttpxSource


async def judge(response: Response) -> Verdict:
    await asyncio.sleep(0)  # where a real judge would ask a second model
    if "guarantee" in response.text:
        return Verdict(False, "it makes a promise")
    return Verdict(True)


GUARDS = [Forbid(r"sk-\w{20,}"), FinalCheck(judge)]


def event(name: str, value: str) -> str:
    return f"event: {name}\ndata: {json.dumps(value)}\n\n"  # as JSON, text cannot forge an event


def make_app(source: AsyncSource | None = None, tracer: Tracer | None = None) -> FastAPI:
    app, upstream = FastAPI(), source or HttpxSource("llama_cpp")

    async def answer(prompt: str) -> AsyncIterator[str]:
        request = Request("smol", [Message.user(prompt)])
        # When the client disconnects, leaving this block closes the upstream and ends the spans.
        async with stream(
            request, upstream, chunking="sentence", requirements=GUARDS, tracer=tracer
        ) as sentences:
            try:
                async for sentence in sentences:
                    yield event("text", sentence)
            except LMWireError as error:
                yield event("failed", error.code)
            else:
                yield event("done", sentences.response.finish_reason)

    @app.get("/ask")
    async def ask(prompt: str) -> StreamingResponse:
        return StreamingResponse(answer(prompt), media_type="text/event-stream")

    return app
