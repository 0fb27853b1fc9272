"""`GuardedTransport`: the relay inside an httpx client, to guard an SDK with no server."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar, Unpack

from lmwire import ClientRequest, LMWireError, PreparedRequest, UnsupportedFeatureError, error_reply
from lmwire.guards.requirements import enforced, guards_request
from lmwire.server.relay.endpoints import (
    asks_for_an_answer,
    find_endpoint,
    may_carry_text,
    may_return_an_answer,
)
from lmwire_adapters.driver.backend import Backend
from lmwire_adapters.driver.calls import StreamOptions, async_backend
from lmwire_adapters.driver.sync_backend import SyncBackend
from lmwire_adapters.server.route import Relayed, Route, checked_options
from lmwire_adapters.sources.compression import ACCEPT_ENCODING
from lmwire_adapters.sources.endpoint import PRIVATE_NAME, maskable
from lmwire_adapters.sources.httpx import HttpxSource, library_of
from lmwire_adapters.sources.protocol import AsyncSource, SyncSource

# httpx and httpx2 each annotate `transport=` with their own classes, and this is one of both.
if TYPE_CHECKING:
    from typing import Any as _EitherTransport
else:
    _EitherTransport = object

# For the same reason, their requests, responses and clients are `Any` in this file.

P = ParamSpec("P")
C = TypeVar("C")

# The options of a client that shape its calls. Any other option may choose the way by which they
# leave, as `proxy` and `mounts` do, and so belongs to the client below the guards.
_CALL_OPTIONS = frozenset(
    {"auth", "base_url", "cookies", "default_encoding", "event_hooks", "follow_redirects"}
    | {"headers", "max_redirects", "params", "timeout"}
)


class GuardedTransport(_EitherTransport):  # type: ignore[misc]
    """Guards the calls of an httpx or httpx2 client. Make that client with `client`.

    Each call goes where the SDK sent it, through `transport` if one is given, and its answer comes
    back through the guards. With a `source`, calls go there instead, translated if need be, and
    `model` replaces the SDK's. The other options are those of `stream`.
    """

    def __init__(
        self,
        source: SyncSource | AsyncSource | None = None,
        *,
        model: str | None = None,
        transport: Any = None,
        **options: Unpack[StreamOptions],
    ) -> None:
        if source is None and model is not None:
            raise ValueError("model= needs a source: without one, name the model in the SDK's call")
        if source is not None and transport is not None:
            raise ValueError("give a source or a transport, not both")
        if source is not None and not hasattr(source, "provider"):
            raise TypeError(f"the first argument is a source, not {type(source).__name__}")
        self._source, self._model, self._transport = source, model, transport
        self._options = checked_options("GuardedTransport", options)
        self._clients: dict[object, Any] = {}  # those that send onward, by their class

    def client(self, kind: Callable[P, C], /, *args: P.args, **options: P.kwargs) -> C:
        """A `Client` or an `AsyncClient` of httpx or httpx2, all of whose calls are guarded.

        The options are those of the class. httpx prefers a proxy or a mount to a client's own
        transport, so those go to a second client, which sends on what the guards have let by.
        """
        _refuse_subclass(kind)
        new_client: Callable[..., C] = kind
        of_calls = {name: value for name, value in options.items() if name in _CALL_OPTIONS}
        of_network = {name: value for name, value in options.items() if name not in _CALL_OPTIONS}
        if of_network and self._source is not None:
            raise ValueError(f"calls go to the source, so give it {', '.join(of_network)} instead")
        guard = copy(self)  # with connections of its own, so that closing it closes no other's
        guard._clients = {}
        if of_network:
            guard._clients[kind] = new_client(**{"transport": self._transport, **of_network})
        return new_client(*args, transport=guard, **of_calls)

    def handle_request(self, request: Any) -> Any:
        """What a `Client` calls."""
        library = library_of(request)
        try:
            if self._goes_straight(request):
                return self._client(library.Client).send(request, stream=True)
            request.read()
            relayed, source = self._relay(request, library.Client, SyncBackend())
        except LMWireError as error:
            return _refusal(request, error)
        body = _with_base(_SyncBody, library.SyncByteStream)(relayed)
        body.begin()
        return self._response(library, body, source)

    async def handle_async_request(self, request: Any) -> Any:
        """What an `AsyncClient` calls."""
        library = library_of(request)
        try:
            if self._goes_straight(request):
                return await self._client(library.AsyncClient).send(request, stream=True)
            await request.aread()
            relayed, source = self._relay(request, library.AsyncClient, async_backend())
        except LMWireError as error:
            return _refusal(request, error)
        body = _with_base(_AsyncBody, library.AsyncByteStream)(relayed)
        await body.begin()
        return self._response(library, body, source)

    def close(self) -> None:
        """Close the connections of sync calls. A `source` stays yours to close."""
        for kind in [kind for kind in self._clients if not hasattr(kind, "aclose")]:
            self._clients.pop(kind).close()

    async def aclose(self) -> None:
        """Close the connections of async calls. A `source` stays yours to close."""
        for kind in [kind for kind in self._clients if hasattr(kind, "aclose")]:
            await self._clients.pop(kind).aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _goes_straight(self, request: Any) -> bool:
        """Whether a call passes by the relay. Raises for one that may go neither way."""
        method, path = request.method, request.url.path
        if asks_for_an_answer(method, path):
            return False
        if self._source is not None:
            raise UnsupportedFeatureError(f"a GuardedTransport's source cannot answer {path}")
        guards = enforced(self._options["requirements"])
        could_leak = guards_request(guards) and may_carry_text(method)
        if could_leak or (guards and may_return_an_answer(method, path)):
            raise UnsupportedFeatureError(f"{path} cannot be guarded: call it with another client")
        return True

    def _relay(self, request: Any, client_class: type, backend: Backend) -> tuple[Relayed, object]:
        path = request.url.raw_path.decode("ascii")
        dialect = find_endpoint(request.url.path, request.headers).dialect
        client = ClientRequest(dialect, request.content, path=path, headers=request.headers)
        is_guarded = bool(self._options["requirements"])
        source = self._source or _OriginSource(
            dialect, request, client.headers, self._client(client_class), is_guarded
        )
        return Relayed(client, Route(source, self._model, **self._options), backend), source

    def _client(self, kind: type) -> Any:
        """A client rather than a bare transport, since only clients follow the proxy variables."""
        if kind not in self._clients:
            self._clients.setdefault(kind, kind(transport=self._transport))
        return self._clients[kind]

    def _response(self, library: ModuleType, body: "_Body", source: object) -> Any:
        """The relay's reply. If no server answered, httpx's exception, as the SDK expects."""
        relay = body.relay
        never_answered = relay.reply_status != 200 and relay.cause is not None
        if never_answered and isinstance(source, _OriginSource) and source.error is not None:
            if not self._options["requirements"]:
                raise source.error
            # httpx's message and its causes may quote the server, and the relay's has been guarded.
            if relay.error and isinstance(source.error, library.RequestError):
                raise type(source.error)(relay.error.message) from None
        return library.Response(relay.reply_status, headers=relay.reply_headers, stream=body)


def _refuse_subclass(kind: object) -> None:
    """A subclass may mount transports of its own, as the SDKs' default clients do for proxies."""
    name = f"{getattr(kind, '__module__', '').partition('.')[0]}.{getattr(kind, '__name__', '')}"
    if name not in ("httpx.Client", "httpx.AsyncClient", "httpx2.Client", "httpx2.AsyncClient"):
        raise TypeError(f"client() takes Client or AsyncClient, of httpx or httpx2, not {kind!r}")


def _refusal(request: Any, error: LMWireError) -> Any:
    reply = error_reply(find_endpoint(request.url.path, request.headers).dialect, error.failure)
    return library_of(request).Response(reply.status, headers=reply.headers, content=reply.body)


# The source behind a `GuardedTransport` that was given none: the server that the SDK called.


class _OriginSource(HttpxSource):
    """Sends to the URL of the SDK's `request`, with its headers, its key and its timeouts.

    `headers` are the request's own, which httpx would decode anew each time that they were read.
    """

    def __init__(
        self, dialect: str, request: Any, headers: dict[str, str], client: Any, is_guarded: bool
    ) -> None:
        # On Vertex, an Anthropic body names a version in place of its model.
        provider = "vertex_anthropic" if request.url.path.endswith("awPredict") else dialect
        super().__init__(provider, base_url=str(request.url), api_key="", client=client)
        self.error: Exception | None = None  # the last that httpx raised
        self._original, self._is_guarded = request, is_guarded
        keys = [headers[name].rpartition(" ")[2] for name in filter(PRIVATE_NAME.search, headers)]
        self._secrets = maskable([*keys, *super().secrets])

    @property
    def secrets(self) -> list[str]:
        """The SDK's credentials, to mask in error messages."""
        return self._secrets

    def explain(self, error: Exception) -> Exception:
        """Keep httpx's own exception too, since SDKs tell a timeout from an error by its class."""
        self.error = error
        library = library_of(self._original)
        if self._is_guarded and isinstance(error, library.RemoteProtocolError):
            # h11 quotes the bytes cut short and escaped, so a pattern would miss its match in them.
            error = type(error)("the server's reply was cut off, or is not valid HTTP")
        return super().explain(error)

    @contextmanager
    def _request(
        self, client: Any, prepared: PreparedRequest, key: object, is_async: bool
    ) -> Iterator[Any]:
        original = self._original
        headers = original.headers.copy()
        headers.pop("transfer-encoding", None)
        headers["content-length"] = str(len(prepared.body))
        headers["accept-encoding"] = ACCEPT_ENCODING
        timeout = dict(original.extensions.get("timeout", {}))
        library = library_of(client)
        request = library.Request(
            "POST",
            original.url,
            headers=headers,
            stream=library.ByteStream(prepared.body),  # with `content`, httpx redoes the headers
            extensions={**original.extensions, "timeout": timeout},
        )
        request.read()  # so that a transport or a hook can look at its `content`
        yield request


# A relay's reply as the body of an httpx response.


class _Body:
    """`begin` sends the request and reads ahead to the first bytes, which decide the status."""

    def __init__(self, relayed: Relayed) -> None:
        self.relayed, self.relay = relayed, relayed.relay
        self._first = b""


class _SyncBody(_Body):
    """For a `Client`."""

    def begin(self) -> None:
        self._stream = self.relayed.sync_stream().__enter__()
        self._events = self._stream.events()
        self._first = self._read()

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        while data := self._read():
            yield data

    def close(self) -> None:
        self._stream.__exit__()

    def _read(self) -> bytes:
        data = b""
        while not (data or self.relay.reply_ended):
            data = self.relayed.write(next(self._events))
        if self.relay.reply_ended:
            self.close()
        return data


class _AsyncBody(_Body):
    """For an `AsyncClient`."""

    async def begin(self) -> None:
        self._stream = await self.relayed.async_stream().__aenter__()
        self._events = self._stream.events()
        self._first = await self._read()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        data, self._first = self._first or await self._read(), b""
        if not data:
            raise StopAsyncIteration
        return data

    async def aclose(self) -> None:
        await self._stream.__aexit__()

    async def _read(self) -> bytes:
        data = b""
        while not (data or self.relay.reply_ended):
            data = self.relayed.write(await anext(self._events))
        if self.relay.reply_ended:
            await self.aclose()
        return data


@cache
def _with_base(kind: type, stream_class: type) -> Any:
    """Each library insists that a body is an instance of its own stream class."""
    return type(kind.__name__, (kind, stream_class), {})
