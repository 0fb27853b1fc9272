"""Serves Anthropic to OpenAI clients, and lets no API key through (docs/gateways.md)."""

import logging
import os
import time
from collections.abc import AsyncIterator
from typing import Literal

from fastapi import FastAPI, HTTPException
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel

from lmwire import Config, Forbid, LMWireError, Message, Request, TextPart, stream_writer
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


@app.post("/v1/chat/completions")
async def complete(chat: Chat) -> Response:
    system = "\n\n".join(t.content for t in chat.messages if t.role == "system")
    turns = [Message(t.role, (TextPart(t.content),)) for t in chat.messages if t.role != "system"]
    try:
        request = Request(chat.model, turns, system or None, config=Config(chat.max_tokens))
    except ValueError as error:
        raise HTTPException(422, str(error)) from None
    writer = stream_writer("openai_chat", source="anthropic", created=int(time.time()))

    async def relay() -> AsyncIterator[bytes]:
        try:
            async with stream(request, upstream, requirements=[no_keys]) as answer:
                async for event in answer.events():
                    if event.type == "start":
                        yield b""  # the cue to send the head: an earlier error keeps its status
                    yield writer.write(event)
        except LMWireError as error:  # a refused request has had no error event
            yield writer.close(error.failure.detail())
        for loss in writer.losses:
            logging.warning("lost: %s", loss)

    async for _ in (frames := relay()):
        if chat.stream and not writer.error:
            return StreamingResponse(frames, media_type=writer.content_type)
    return Response(writer.body(), writer.status, media_type="application/json")
