"""The gateway's ASGI application: it admits a request, finds its route, and relays the answer."""

from collections.abc import Iterable
from functools import partial
from typing import Unpack
from urllib.parse import unquote

from lmwire import ClientRequest, Failure, InvalidRequestError, LMWireError, error_reply
from lmwire.server.relay.endpoints import Endpoint, find_endpoint
from lmwire.server.relay.lookups import models_reply
from lmwire_adapters.driver.async_backend import AsyncBackend
from lmwire_adapters.driver.calls import StreamOptions
from lmwire_adapters.server.access import Access
from lmwire_adapters.server.asgi import HttpCall, Message, Receive, Send
from lmwire_adapters.server.log import RequestLog, log
from lmwire_adapters.server.lookups import count_tokens, list_models
from lmwire_adapters.server.route import Relayed, Route, Router, checked_options
from lmwire_adapters.server.sender import ReplySender
from lmwire_adapters.sources.protocol import AsyncSource

MAX_BODY = 32 << 20  # as much as Anthropic takes
KEEP_ALIVE = 10.0

_LOOPBACK_ONLY = Access()
_NO_ENDPOINT = (
    "lmwire answers POST to /v1/chat/completions, /v1/responses, /v1/messages and "
    "/v1beta/models/MODEL:streamGenerateContent or :generateContent, and GET to /v1/models"
)
_BROKEN = Failure("server", "the gateway failed; its log says why", status=500)


class Gateway:
    """Serves clients of four wires from `upstream`: a source, or a function that picks a `Route`.

    `model` replaces the one that clients name, and `models` is what they are told exists. `access`
    says who may call; None checks nothing. `max_body` is in bytes. `keep_alive` is the longest
    silence in a stream, in seconds. The other options are those of `stream`.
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
        **options: Unpack[StreamOptions],
    ) -> None:
        if not (hasattr(upstream, "aopen") or callable(upstream)):
            kind = type(upstream).__name__
            raise TypeError(f"Gateway() needs an async source or a function, not {kind}")
        if not (max_body > 0 and keep_alive > 0):
            raise ValueError("max_body and keep_alive must be more than 0")
        self._upstream, self._model, self._access = upstream, model, access
        self._models = None if models is None else list(models)
        self._max_body, self._keep_alive = max_body, keep_alive
        self._options = checked_options("Gateway", options)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """The ASGI entry point."""
        if scope["type"] == "websocket":  # the Codex CLI tries one first, then goes on with HTTP
            await send({"type": "websocket.close"})
        if scope["type"] != "http":
            return
        call = HttpCall(scope, receive, send)
        endpoint = find_endpoint(call.path, call.headers)
        line = RequestLog(call.method, call.path)
        try:
            await self._serve(call, endpoint, line)
        except* LMWireError as errors:
            line.failure = Failure.from_exception(_first(errors))
        except* OSError:
            if not call.status:  # otherwise it is how some servers say that the client has left
                line.failure = _log_crash()
        except* Exception:
            line.failure = _log_crash()
        finally:
            reply = None
            if line.failure is not None and not call.status:
                reply = error_reply(endpoint.dialect, line.failure)
            line.write(reply.status if reply else call.status)
        if reply is not None:
            await call.send_whole(reply)

    async def _serve(self, call: HttpCall, endpoint: Endpoint, line: RequestLog) -> None:
        if self._access is not None:
            self._access.check(call.headers, call.path, call.peer)
        if endpoint.kind == "unknown":
            raise InvalidRequestError(_NO_ENDPOINT, status=404)
        if call.method != endpoint.method:
            raise InvalidRequestError(_NO_ENDPOINT, status=405)
        if (body := await call.read_body(self._max_body)) is None:
            return
        if endpoint.kind == "models":
            await call.while_connected(partial(self._list_models, call, endpoint.dialect))
        elif endpoint.kind == "count":
            await call.while_connected(partial(self._count, call, endpoint.dialect, body))
        else:
            client = ClientRequest(endpoint.dialect, body, path=call.path, headers=call.headers)
            await self._answer(call, client, line)

    async def _answer(self, call: HttpCall, client: ClientRequest, line: RequestLog) -> None:
        relayed = Relayed(client, await self._route(client), AsyncBackend())
        line.relay = relayed.relay
        sender = ReplySender(relayed, call)
        await call.while_connected(sender.send_reply, partial(sender.keep_alive, self._keep_alive))

    async def _count(self, call: HttpCall, dialect: str, body: bytes) -> None:
        path = call.path.replace(":countTokens", ":generateContent")  # which names the same model
        client = ClientRequest(dialect, body, path=path, headers=call.headers)
        await call.send_whole(await count_tokens(client, await self._route(client)))

    async def _list_models(self, call: HttpCall, dialect: str) -> None:
        wanted = unquote(call.path.partition("?")[0].partition("/models/")[2])
        if self._models is not None:
            names = self._models
        elif self._model is not None:
            names = [wanted or self._model]  # any name leads to it
        elif callable(self._upstream):
            names = []
        else:
            names = await list_models(Route(self._upstream).under(None, self._options))
        await call.send_whole(models_reply(dialect, names, wanted))

    async def _route(self, client: ClientRequest) -> Route:
        if not callable(self._upstream):
            return Route(self._upstream).under(self._model, self._options)
        route = self._upstream(client)
        if not isinstance(route, Route):
            route = await route
        return route.under(self._model, self._options)


def _log_crash() -> Failure:
    log.exception("the gateway failed")
    return _BROKEN


def _first(error: BaseException) -> BaseException:
    """Each task group wraps what is raised inside it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
