"""The gateway's ASGI application: it admits a request, finds its route, and relays the answer."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar, Unpack

import anyio
import anyio.to_thread
from anyio.lowlevel import RunVar

from lmwire import (
    ClientRequest,
    Failure,
    InvalidRequestError,
    LMWireError,
    StreamErrorEvent,
    Trust,
    error_reply,
)
from lmwire.guards.requirements import guards_request
from lmwire.server.read_request.reader import checked_trust
from lmwire.server.relay.endpoints import Endpoint, find_endpoint, served_dialects, wanted_model
from lmwire.server.relay.lookups import models_reply
from lmwire.server.relay.replies import json_reply
from lmwire_adapters.driver.async_backend import AsyncBackend
from lmwire_adapters.driver.calls import StreamOptions
from lmwire_adapters.server.access import Access
from lmwire_adapters.server.asgi import HttpCall, Message, Receive, Send
from lmwire_adapters.server.limits import (
    CLIENT_TIMEOUT,
    MAX_BODY,
    BodyBudget,
    check_head,
    check_stops,
    check_values,
)
from lmwire_adapters.server.log import RequestLog, log
from lmwire_adapters.server.lookups import (
    GuardedCount,
    compact,
    count_tokens,
    list_models,
    prepare_compaction,
    prepare_count,
)
from lmwire_adapters.server.route import Relayed, Route, Router, checked_options
from lmwire_adapters.server.sender import ReplySender
from lmwire_adapters.sources.protocol import AsyncSource

T = TypeVar("T")

KEEP_ALIVE = 10.0
LAST_WORDS_SECONDS = 1.0  # for an error to reach a client, which may not be reading

_LOOPBACK_ONLY = Access()
_NO_ENDPOINT = (
    "lmwire answers POST to /v1/chat/completions, /v1/responses, /v1/messages, /vercel_ui, "
    "/ag_ui and /v1beta/models/MODEL:streamGenerateContent or :generateContent, "
    "and GET to /v1/models and /health"
)
_BROKEN = Failure("server", "the gateway failed; its log says why", status=500)
_STOPPING = Failure.of("server", "the gateway is shutting down", status=503)

_QUICK_BODY = 128 << 10  # up to this size, even the densest JSON is read in a moment
_QUICK_OBJECTS = 5_000  # and up to this many, a fallback's request is written in one
_large_bodies: RunVar[anyio.CapacityLimiter] = RunVar("large_bodies")


class Gateway:
    """Serves clients of six wires from `upstream`: a source, or a function that picks a `Route`.

    `model` replaces the one that clients name, and `models` is what they are told exists. `access`
    says who may call; None checks nothing. `max_body` is in bytes. `keep_alive` is the longest
    silence in a stream, and `client_timeout` the longest wait for a client to send or to read, in
    seconds. `dialects` limits the wires that are served, and `trust` is `read_request`'s. The other
    options are those of `stream`.
    """

    def __init__(
        self,
        upstream: AsyncSource | Router,
        *,
        model: str | None = None,
        models: Iterable[str] | None = None,
        access: Access | None = _LOOPBACK_ONLY,
        max_body: int = MAX_BODY,
        keep_alive: float = KEEP_ALIVE,
        client_timeout: float = CLIENT_TIMEOUT,
        dialects: Iterable[str] | None = None,
        trust: Iterable[Trust] = (),
        **options: Unpack[StreamOptions],
    ) -> None:
        if not (hasattr(upstream, "aopen") or callable(upstream)):
            kind = type(upstream).__name__
            raise TypeError(f"Gateway() needs an async source or a function, not {kind}")
        if not (max_body > 0 and keep_alive > 0 and client_timeout > 0):
            raise ValueError("max_body, keep_alive and client_timeout must be more than 0")
        self.client_timeout = client_timeout
        self._upstream, self._model, self._access = upstream, model, access
        self._models = None if models is None else list(models)
        self._keep_alive = keep_alive
        self._dialects, self._trust = served_dialects(dialects), checked_trust(trust)
        self._options = checked_options("Gateway", options)
        self._bodies = BodyBudget(max_body)
        self._open_calls: set[HttpCall] = set()

    def end_requests(self) -> None:
        """End each open request with its wire's error. Call it on the loop, at a drain's end."""
        for call in self._open_calls:
            call.interrupt(_STOPPING)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """The ASGI entry point."""
        if scope["type"] == "websocket":  # the Codex CLI tries one first, then goes on with HTTP
            await send({"type": "websocket.close"})
        if scope["type"] != "http":
            return
        call = HttpCall(scope, receive, send)
        endpoint = find_endpoint(call.path, call.headers)
        line = RequestLog(call.method, call.path)
        self._open_calls.add(call)
        try:
            with call.interruptible:
                await self._serve(call, endpoint, line)
            if call.interruptible.cancelled_caught:
                line.failure = line.interruption = call.interruption
        except* LMWireError as errors:
            line.failure = Failure.from_exception(_first(errors))
        except* OSError:
            if not call.status:  # otherwise it is how some servers say that the client has left
                line.failure = _log_crash()
        except* Exception:
            line.failure = _log_crash()
        finally:
            self._open_calls.remove(call)
            self._bodies.release(call.body_size)
            refusal = None
            if line.failure is not None and not call.status:
                refusal = error_reply(endpoint.dialect, line.failure)
            line.write(refusal.status if refusal else call.status)
        with anyio.move_on_after(LAST_WORDS_SECONDS):
            if refusal is not None:
                await call.send_whole(refusal)
            elif line.failure is not None and line.relay and not line.relay.reply_ended:
                await call.send_last(line.relay.write(StreamErrorEvent(line.failure.detail())))

    async def _serve(self, call: HttpCall, endpoint: Endpoint, line: RequestLog) -> None:
        check_head(call.path, call.headers)
        # A probe has no key, and calls the gateway by whichever address it has for it.
        if endpoint.kind == "health" and call.method in ("GET", "HEAD"):
            await call.send_whole(json_reply(b'{"status":"ok"}'))
            return
        if self._access is not None:
            self._access.check(call.headers, call.path, call.peer)
        if endpoint.kind == "unknown":
            raise InvalidRequestError(_NO_ENDPOINT, status=404)
        if endpoint.dialect not in self._dialects:
            served = ", ".join(self._dialects)
            raise InvalidRequestError(f"this gateway serves only {served}", status=404)
        if call.method != endpoint.method:
            raise InvalidRequestError(_NO_ENDPOINT, status=405)
        if (body := await call.read_body(self._bodies, self.client_timeout)) is None:
            return
        if endpoint.kind == "models":
            await call.while_connected(partial(self._list_models, call, endpoint.dialect))
        elif endpoint.kind == "count":
            await call.while_connected(partial(self._count, call, endpoint.dialect, body, line))
        elif endpoint.kind == "compact":
            await call.while_connected(partial(self._compact, call, endpoint.dialect, body))
        else:
            client = await self._read(endpoint.dialect, body, call.path, call)
            await self._answer(call, client, line)

    async def _answer(self, call: HttpCall, client: ClientRequest, line: RequestLog) -> None:
        route = await self._route(client)
        relayed = await _work_on(client.body, partial(Relayed, client, route, AsyncBackend()))
        check_stops(relayed.relay.request.config.stop)
        if len(client.body) > _QUICK_BODY and client.body.count(b"{") > _QUICK_OBJECTS:
            relayed.driver.aside = partial(_work_on, client.body)
        line.relay = relayed.relay
        line.rewriters = relayed.driver.rewriters
        sender = ReplySender(relayed, call)
        timers = sender.timers(self._keep_alive, self.client_timeout, route.options.get("deadline"))
        await call.while_connected(sender.send_reply, *timers)

    async def _count(self, call: HttpCall, dialect: str, body: bytes, line: RequestLog) -> None:
        path = call.path.replace(":countTokens", ":generateContent")  # which names the same model
        client = await self._read(dialect, body, path, call)
        route = await self._route(client)
        if guards_request(route.options["requirements"]):
            count = await _work_on(body, partial(GuardedCount, client, route))
            line.matches = count.matches
            client = await count.passed()
        prepared = await _work_on(body, partial(prepare_count, client, route))
        await call.send_whole(await count_tokens(dialect, route, prepared))

    async def _compact(self, call: HttpCall, dialect: str, body: bytes) -> None:
        client = await self._read(dialect, body, call.path, call)
        route = await self._route(client)
        prepared = await _work_on(body, partial(prepare_compaction, client, route))
        await call.send_whole(await compact(route, prepared))

    async def _list_models(self, call: HttpCall, dialect: str) -> None:
        if self._models is not None:
            names = self._models
        elif self._model is not None:
            names = [wanted_model(call.path, ()) or self._model]  # any name leads to it
        elif callable(self._upstream):
            names = []
        else:
            names = await list_models(Route(self._upstream).under(None, self._options))
        await call.send_whole(models_reply(dialect, names, wanted_model(call.path, names)))

    async def _route(self, client: ClientRequest) -> Route:
        """A route of this request's own, with the gateway's options in it."""
        if not callable(self._upstream):
            return Route(self._upstream).under(self._model, self._options)
        route = self._upstream(client)
        if not isinstance(route, Route):
            route = await route
        return route.under(self._model, self._options)

    async def _read(self, dialect: str, body: bytes, path: str, call: HttpCall) -> ClientRequest:
        def read() -> ClientRequest:
            check_values(body)
            return ClientRequest(dialect, body, path=path, headers=call.headers, trust=self._trust)

        return await _work_on(body, read)


async def _work_on(body: bytes, work: Callable[[], T]) -> T:
    """Do work whose cost grows with `body`. If that is large, a thread keeps the loop free."""
    if len(body) <= _QUICK_BODY:
        return work()
    # Threads share one interpreter, so more of them would only take the loop's turns.
    if (limiter := _large_bodies.get(None)) is None:
        _large_bodies.set(limiter := anyio.CapacityLimiter(1))
    return await anyio.to_thread.run_sync(work, limiter=limiter)


def _log_crash() -> Failure:
    log.exception("the gateway failed")
    return _BROKEN


def _first(error: BaseException) -> BaseException:
    """Each task group wraps what is raised inside it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
