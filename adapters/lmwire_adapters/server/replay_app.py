"""The application behind `lmwire serve`: a gateway whose answers come from recordings."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle
from pathlib import Path

import anyio

from lmwire import ClientRequest, Loss, UnsupportedFeatureError, get_provider
from lmwire_adapters.recording.format import Exchange, load
from lmwire_adapters.server.asgi import HttpCall
from lmwire_adapters.server.gateway import Gateway
from lmwire_adapters.server.log import RequestLog
from lmwire_adapters.server.replay_reply import Fault, Form, Reply, Wanted, reply_to
from lmwire_adapters.server.route import Route


class ReplayApp(Gateway):
    """Gives out the recordings in turn. A request whose model is a file's stem gets that file.

    Unlike any other gateway, it may send a recording's own bytes, and go wrong on purpose. It
    holds no key and calls nobody, so it admits every client.
    """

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
        super().__init__(_no_upstream, models=self._by_stem, access=None)

    async def _answer(self, call: HttpCall, client: ClientRequest, line: RequestLog) -> None:
        exchange = next(self._by_stem.get(client.model, self._turns))
        wanted = Wanted(client.dialect, _form(client), client.model)
        reply = reply_to(wanted, exchange, self._fault, self._rewrite)
        for loss in reply.losses:
            self._on_loss(loss)
        await call.while_connected(partial(self._send, reply, exchange.head_at, call))

    async def _send(self, reply: Reply, head_at: float, call: HttpCall) -> None:
        began = anyio.current_time()
        kind = "text/event-stream" if reply.form == "sse" else "application/json"
        await anyio.sleep(head_at if self._pace else 0)
        await call.send_head(reply.status, {**reply.headers, "content-type": kind})
        for at, frame in reply.frames:
            if self._pace:
                await anyio.sleep(max(began + at - anyio.current_time(), self._delay))
            elif self._delay:
                await anyio.sleep(self._delay)
            await call.send({"type": "http.response.body", "body": frame, "more_body": True})
        if reply.ending == "stall":
            await anyio.sleep_forever()
        if reply.ending != "cut":  # a server drops the connection of a response left unfinished
            await call.send({"type": "http.response.body"})


def _load(file: str | os.PathLike[str], dialect: str | None) -> list[Exchange]:
    try:
        return load(file, dialect)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _form(client: ClientRequest) -> Form:
    if client.wants_array:
        return "array"
    return "sse" if client.stream else "json"


def _no_upstream(client: ClientRequest) -> Route:
    raise UnsupportedFeatureError("recordings cannot count tokens", feature="count_tokens")
