"""The ASGI application: routes a request, picks a recording and sends the reply."""

import os
import re
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from itertools import cycle
from pathlib import Path
from typing import Any

import anyio
import msgspec

from lmwire import ErrorDetail, Loss, get_provider
from lmwire_adapters.recording.format import Exchange, load
from lmwire_adapters.server.reply import Ask, Fault, Form, Reply, error_reply, reply_to

Event = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]

_ROUTES = {
    "openai_chat": re.compile(r"/chat/completions/?$"),
    "openai_responses": re.compile(r"/responses/?$"),
    "anthropic": re.compile(r"/messages/?$"),
    "gemini": re.compile(r"/(?P<model>[^/]+):(?P<verb>streamG|g)enerateContent$"),
}
_NO_ROUTE = ErrorDetail(
    "invalid_request",
    "lmwire serve answers POST to /v1/chat/completions, /v1/responses, /v1/messages and "
    "/v1beta/models/MODEL:streamGenerateContent or :generateContent",
)


class _Body(msgspec.Struct):
    model: str = ""
    stream: bool | None = None


class ReplayApp:
    """Gives out the recordings in turn. A request whose model is a file's stem gets that file."""

    def __init__(
        self,
        files: Iterable[str | os.PathLike[str]],
        dialect: str | None = None,
        *,
        rewrite: bool = False,
        pace: bool = False,
        delay: float = 0.0,
        fault: Fault | None = None,
        on_loss: Callable[[Loss], object] = lambda loss: None,
    ) -> None:
        dialect = dialect and get_provider(dialect).dialect
        loaded = [(Path(file).stem, _load(file, dialect)) for file in files]
        if not loaded:
            raise ValueError("there is no file to serve")
        self._by_stem = {stem: cycle(exchanges) for stem, exchanges in loaded}
        self._turns = cycle([exchange for _, exchanges in loaded for exchange in exchanges])
        self._pace, self._delay, self._fault = pace, delay, fault
        self._rewrite, self._on_loss = rewrite, on_loss

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (body := await _read_body(receive)) is None:
            return None
        ask = _understand(scope, body)
        if isinstance(ask, Reply):
            return await self._send(ask, 0.0, send)
        exchange = next(self._by_stem.get(ask.model, self._turns))
        reply = reply_to(ask, exchange, self._fault, self._rewrite)
        for loss in reply.losses:
            self._on_loss(loss)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_cancel_on_disconnect, receive, tasks.cancel_scope)
            await self._send(reply, exchange.head_at, send)
            tasks.cancel_scope.cancel()
        return None

    async def _send(self, reply: Reply, head_at: float, send: Send) -> None:
        began = anyio.current_time()
        kind = "text/event-stream" if reply.form == "sse" else "application/json"
        pairs = {**reply.headers, "content-type": kind}.items()
        headers = [(name.encode(), value.encode()) for name, value in pairs]
        await anyio.sleep(head_at * self._pace)
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        for at, frame in reply.frames:
            if self._pace or self._delay:
                await anyio.sleep(max(began + at * self._pace - anyio.current_time(), self._delay))
            await send({"type": "http.response.body", "body": frame, "more_body": True})
        if reply.ending == "stall":
            await anyio.sleep_forever()
        if reply.ending != "cut":  # a server drops the connection of a response left unfinished
            await send({"type": "http.response.body"})


def _load(file: str | os.PathLike[str], dialect: str | None) -> list[Exchange]:
    try:
        return load(file, dialect)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _understand(scope: Event, body: bytes) -> Ask | Reply:
    """What the client wants, or the reply that refuses it."""
    routes = ((name, route.search(scope["path"])) for name, route in _ROUTES.items())
    dialect, found = next((pair for pair in routes if pair[1]), ("openai_chat", None))
    if found is None or scope["method"] != "POST":
        return error_reply(dialect, _NO_ROUTE, 405 if found else 404)
    try:
        fields = msgspec.json.decode(body, type=_Body)
    except (ValueError, RecursionError) as error:
        return error_reply(dialect, ErrorDetail("invalid_request", f"bad request body: {error}"))
    if dialect != "gemini":
        return Ask(dialect, "sse" if fields.stream else "json", fields.model)
    streamed: Form = "sse" if b"alt=sse" in scope["query_string"] else "array"
    return Ask(dialect, "json" if found["verb"] == "g" else streamed, found["model"])


async def _read_body(receive: Receive) -> bytes | None:
    """None if the client left first."""
    body = bytearray()
    while (event := await receive())["type"] == "http.request":
        body += event.get("body", b"")
        if not event.get("more_body"):
            return bytes(body)
    return None


async def _cancel_on_disconnect(receive: Receive, scope: anyio.CancelScope) -> None:
    await receive()  # after the request's body, nothing else can come
    scope.cancel()
