"""Serves Anthropic to OpenAI clients, and lets no API key through (docs/gateways.md)."""

import logging
import os
import time
from collections.abc import AsyncIterator
from typing import Any, Literal

from fastapi import FastAPI
from fastapi.responses import JSONResponse, Response, StreamingResponse
from msgspec import Struct, convert

from lmwire import Config, Forbid, LMWireError, Message, Request, TextPart, stream_writer
from lmwire_adapters import stream
from lmwire_adapters.httpx import HttpxSource

app = FastAPI()
upstream = HttpxSource("anthropic", base_url=os.environ.get("UPSTREAM_URL"))
no_keys = Forbid(r"sk-[\w-]{20,}")


class Turn(Struct, forbid_unknown_fields=True):
    role: Literal["system", "user", "assistant"]
    content: str


class Chat(Struct, forbid_unknown_fields=True):  # a setting that is not passed on is refused
    model: str
    messages: list[Turn]
    max_tokens: int | None = None
    temperature: float | None = None
    stream: bool | None = None
    stream_options: Any = None  # usage is always sent


@app.post("/v1/chat/completions")
async def complete(body: dict[str, Any]) -> Response:
    try:
        chat = convert(body, Chat)
        system = "\n\n".join(t.content for t in chat.messages if t.role == "system")
        turns = [
            Message(t.role, (TextPart(t.content),)) for t in chat.messages if t.role != "system"
        ]
        config = Config(max_tokens=chat.max_tokens, temperature=chat.temperature)
        request = Request(chat.model, turns, system or None, config=config)
    except ValueError as error:
        return JSONResponse({"error": {"message": str(error)}}, 400)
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
