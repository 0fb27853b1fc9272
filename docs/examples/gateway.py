"""Serves Anthropic to OpenAI clients, and lets no API key through in an answer.

Run it with ANTHROPIC_API_KEY set:  uvicorn --app-dir docs/examples gateway:app
"""

import logging
import os
import time
from contextlib import suppress
from typing import Literal

from fastapi import FastAPI, HTTPException
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel

from lmwire import Config, Forbid, LMWireError, Message, Request, stream_writer
from lmwire_adapters import stream
from lmwire_adapters.httpx import HttpxSource

app = FastAPI()
upstream = HttpxSource("anthropic", base_url=os.environ.get("UPSTREAM_URL"))
no_keys = Forbid(r"sk-[\w-]{20,}")


class Turn(BaseModel, extra="forbid"):
    role: Literal["system", "user", "assistant"]
    content: str


class Chat(BaseModel, extra="forbid"):  # a setting that is not passed on is refused
    model: str
    messages: list[Turn]
    max_tokens: int | None = None
    stream: bool = False


async def relay(request, writer):
    try:
        with suppress(LMWireError):  # raised after its error event, which has been written
            async with stream(request, upstream, requirements=[no_keys]) as answer:
                async for event in answer.events():
                    yield writer.write(event)
        yield writer.close()
    finally:
        for loss in writer.losses:
            logging.warning("lost: %s", loss)


@app.post("/v1/chat/completions")
async def complete(chat: Chat):
    system = "\n\n".join(turn.content for turn in chat.messages if turn.role == "system")
    turns = [Message(turn.role, turn.content) for turn in chat.messages if turn.role != "system"]
    try:
        request = Request(chat.model, turns, system or None, config=Config(chat.max_tokens))
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    writer = stream_writer("openai_chat", source="anthropic", created=int(time.time()))
    frames = relay(request, writer)
    first = await anext(frames)  # an error at the outset can still have its HTTP status

    async def all_frames():
        yield first
        async for data in frames:
            yield data

    if chat.stream and not writer.error:
        return StreamingResponse(all_frames(), media_type=writer.content_type)
    async for _ in frames:
        pass
    return Response(writer.body(), writer.status, media_type="application/json")
