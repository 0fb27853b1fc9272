"""A source over httpx or httpx2, sync and async."""

import re
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from typing import Any, Self, cast

import httpx

import lmwire
from lmwire import PreparedRequest, Provider
from lmwire_adapters.sources.blocking import (
    BlockingBody,
    BlockingSource,
    ProcessLocal,
    at_most,
    dropped_after_a_fork,
)
from lmwire_adapters.sources.compression import adecompressed, decompressed
from lmwire_adapters.sources.credentials import ApiKey, Auth, Credentials
from lmwire_adapters.sources.endpoint import (
    BROKEN_CHUNKS,
    CONNECT_TIMEOUT,
    IDLE_TIMEOUT,
)
from lmwire_adapters.sources.event_loop import LoopLocal, shrink_reads
from lmwire_adapters.sources.protocol import Head

# h11's words, after which it quotes the bytes.
_BAD_CHUNK = re.compile("illegal chunk header|malformed chunk footer")


@cache
def _client_options() -> dict[str, Any]:
    # Loading the certificates takes longer than most answers do, so all clients share them.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=100)
    return {"verify": httpx.create_ssl_context(), "limits": limits}


class HttpxSource(BlockingSource):
    """Reuse it: it keeps its connections. A `client` that is passed in stays yours to close."""

    def __init__(
        self,
        provider: str | Provider,
        *,
        base_url: str | None = None,
        api_key: ApiKey | None = None,
        auth: Auth | None = None,
        client: Any = None,  # httpx2's classes are no kin of httpx's, and need not be installed
        connect_timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> None:
        super().__init__(provider, base_url, api_key, auth)
        self._client = client
        self._own = ProcessLocal(lambda: httpx.Client(**_client_options()))
        self._own_async = LoopLocal(
            lambda: httpx.AsyncClient(**_client_options()), httpx.AsyncClient.aclose
        )
        timeout = httpx.Timeout(IDLE_TIMEOUT, connect=CONNECT_TIMEOUT)
        # httpx's default of five seconds would cut off most models, so it counts as unset.
        if client is not None and client.timeout.as_dict() != httpx.Timeout(5.0).as_dict():
            timeout = client.timeout
        # In httpx's order: connect, read, write and pool.
        self._timeout = (
            connect_timeout or timeout.connect,
            idle_timeout or timeout.read,
            idle_timeout or timeout.write,
            timeout.pool,
        )

    @contextmanager
    def open_within(
        self, prepared: PreparedRequest, seconds: float | None
    ) -> Iterator[tuple[Head, Iterator[bytes]]]:
        """Like `open`, but hang up if the server takes this long over any step up to its head."""
        client = self._client or self._own.get()
        with self._request(
            client, prepared, self._credentials(prepared), is_async=False
        ) as request:
            response = _send_within(client, request, seconds)
            head = Head(response.status_code, response.headers)
            body = _SyncBody(response)
            try:
                if response.is_stream_consumed:  # by a hook or a mock, which has decoded it too
                    yield head, response.iter_bytes()
                else:
                    yield head, decompressed(response.headers, body)
            finally:
                body.release()

    @asynccontextmanager
    async def aopen(
        self, prepared: PreparedRequest
    ) -> AsyncIterator[tuple[Head, AsyncIterator[bytes]]]:
        """Send the request on entry, and let go of the connection on exit."""
        given = await self._awaited_credentials(prepared)
        client = self._client or await self._own_async.get()
        with self._request(client, prepared, given, is_async=True) as request:
            response = await _AsyncCloser().send(client, request)
            head = Head(response.status_code, response.headers)
            try:
                shrink_reads(response.extensions.get("network_stream"))
                if response.is_stream_consumed:
                    yield head, response.aiter_bytes()
                else:  # `stream` is what `aiter_raw` reads, without a generator in between
                    reads = aiter(cast(httpx.AsyncByteStream, response.stream))
                    yield head, adecompressed(response.headers, reads)
            finally:
                _retire_if_overfull(response)
                await response.aclose()

    def explain(self, error: Exception) -> Exception:
        """Turn httpx's timeouts into lmwire's, and keep the body's text out of its complaints."""
        library = library_of(self._client)
        if isinstance(error, library.RemoteProtocolError) and _BAD_CHUNK.match(str(error)):
            return lmwire.TransportError(BROKEN_CHUNKS)
        if isinstance(error, library.TimeoutException):
            return lmwire.TimeoutError(f"{type(error).__name__} at {self.address[0]}")
        return error

    def close(self) -> None:
        """Close the connections of the source's own sync client."""
        if own := self._own.pop():
            own.close()

    async def aclose(self) -> None:
        """Close the connections of the source's own clients."""
        self.close()
        await self._own_async.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    @contextmanager
    def _request(
        self,
        client: httpx.Client | httpx.AsyncClient,
        prepared: PreparedRequest,
        given: Credentials,
        is_async: bool,
    ) -> Iterator[httpx.Request]:
        if hasattr(client, "aclose") != is_async:
            need = "stream() needs an AsyncClient" if is_async else "stream_sync() needs a Client"
            raise lmwire.NotConfiguredError(f"{need}, not this {type(client).__name__}")
        # A client that authenticates by itself needs no key from the source.
        signs = (
            client.auth
            or client.event_hooks["request"]
            or self.provider.key_header in client.headers
        )
        with self._attempt(prepared, given, bool(signs)) as headers:
            yield client.build_request(
                prepared.method,
                self._url(prepared),
                headers=headers,
                content=prepared.body,
                timeout=self._timeout,
            )


def _send_within(
    client: httpx.Client, request: httpx.Request, seconds: float | None
) -> httpx.Response:
    # httpx looks these up again when it begins to read the body, so they can be put back for that.
    timeouts = request.extensions["timeout"]
    usual = dict(timeouts)
    if seconds is not None:
        timeouts.update({step: at_most(limit, seconds) for step, limit in usual.items()})
    try:
        return client.send(request, stream=True, follow_redirects=False)
    finally:
        timeouts.update(usual)


def library_of(thing: object) -> Any:
    """httpx or httpx2: whichever the object's class, or one of its bases, comes from."""
    packages = (kind.__module__.partition(".")[0] for kind in type(thing).__mro__)
    return sys.modules["httpx2"] if "httpx2" in packages else httpx


# What follows closes the socket under a response at the times when httpx itself does not.

_used_sockets = dropped_after_a_fork(socket.socket.close)
# The way from a response's stream to h11's state, through httpx's wrappers and httpcore's.
_TO_H11 = ("_stream", "_httpcore_stream", "_stream", "_connection", "_h11_state")


def _retire_if_overfull(response: httpx.Response) -> None:
    """h11 keeps what came after a body's end, and would read it as the next request's answer."""
    state: Any = response.stream
    for inner in _TO_H11:
        state = getattr(state, inner, state)
    if not response.is_closed and hasattr(state, "send_failed") and state.trailing_data[0]:
        state.send_failed()  # after which httpcore closes the connection


class _SyncBody(BlockingBody):
    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._reads = iter(cast(httpx.SyncByteStream, response.stream))
        # httpcore's, or that of whichever transport the client has.
        self._stream: Any = response.extensions.get("network_stream")
        used = self._stream.get_extra_info("socket") if self._stream else None
        if used is not None:
            _used_sockets.add(used)
        # An HTTP/2 connection carries other responses too, so only HTTP/1 is timed or shut down.
        super().__init__(used if response.http_version != "HTTP/2" else None)

    @property
    def next_within(self) -> Callable[[float], bytes | None] | None:
        """Reads with a time limit, if the connection allows it."""
        if self._own_socket is None or not hasattr(self._stream, "__dict__"):
            return None
        return self._next_within

    def __next__(self) -> bytes:
        with self._reading:
            if self._released:
                raise ConnectionAbortedError("the response was closed")
            return next(self._reads)

    def _next_within(self, seconds: float) -> bytes | None:
        """httpx fixes a response's read timeout at its start, so shorten it at the connection."""
        stream, read, due = self._stream, self._stream.read, time.monotonic() + seconds

        def read_in_time(max_bytes: int, timeout: float | None = None) -> object:
            left = max(due - time.monotonic(), 0.001)
            return read(max_bytes, at_most(timeout, left))

        stream.read = read_in_time
        try:
            return next(self, None)
        finally:
            del stream.read

    def release(self) -> None:
        """Return the connection to its pool if the body has been read, and close it if not."""
        self._end_reads()
        _retire_if_overfull(self._response)
        self._response.close()


class _AsyncCloser:
    """Sends a request, and closes the sockets that httpx leaves open when asyncio cancels it.

    That happens between connecting and sending, and in the middle of httpx's own cleanup.
    """

    def __init__(self) -> None:
        self._stream: Any = None
        self._began_sending = False

    async def send(self, client: httpx.AsyncClient, request: httpx.Request) -> httpx.Response:
        """The response, with its body still to be read."""
        request.extensions["trace"] = self._trace
        try:
            response = await client.send(request, stream=True, follow_redirects=False)
        except BaseException:
            if not self._began_sending:
                await self._close()
            raise
        self._stream = response.extensions.get("network_stream")
        return response

    async def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            self._stream = info["return_value"]
        elif event.endswith(".send_request_headers.started"):
            self._began_sending = True
        elif event == "http11.response_closed.failed":
            await self._close()

    async def _close(self) -> None:
        if self._stream is not None:
            await self._stream.aclose()
