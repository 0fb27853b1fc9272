"""A source over httpx or httpx2, sync and async."""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from typing import Any, Self

import httpx

import lmwire
from lmwire import PreparedRequest, Provider
from lmwire_adapters.sources.endpoint import CONNECT_TIMEOUT, IDLE_TIMEOUT, HttpSource
from lmwire_adapters.sources.loop_local import LoopLocal
from lmwire_adapters.sources.protocol import Head


@cache
def _client_options() -> dict[str, Any]:
    # Loading the certificates takes longer than most answers do, so all clients share them.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=100)
    return {"verify": httpx.create_ssl_context(), "limits": limits}


class _Closer:
    """A trace hook. httpx leaves the socket open when asyncio cancels its own cleanup."""

    socket: Any = None

    async def __call__(self, event: str, info: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            self.socket = info["return_value"]
        elif event == "http11.response_closed.failed" and self.socket is not None:
            await self.socket.aclose()


class HttpxSource(HttpSource):
    """Reuse it: it keeps its connections. A `client` that is passed in stays yours to close."""

    def __init__(
        self,
        provider: str | Provider,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: Any = None,
        connect_timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> None:
        super().__init__(provider, base_url, api_key)
        self._client = client
        self._own: httpx.Client | None = None
        self._own_async = LoopLocal(
            lambda: httpx.AsyncClient(**_client_options()), httpx.AsyncClient.aclose
        )
        # httpx's default of five seconds would cut off most models, so it counts as unset.
        chosen = client is not None and client.timeout.as_dict() != httpx.Timeout(5.0).as_dict()
        timeout = client.timeout if chosen else httpx.Timeout(IDLE_TIMEOUT, connect=CONNECT_TIMEOUT)
        self._timeout = (
            connect_timeout or timeout.connect,
            idle_timeout or timeout.read,
            idle_timeout or timeout.write,
            timeout.pool,
        )

    @contextmanager
    def open(self, prepared: PreparedRequest) -> Iterator[tuple[Head, Iterator[bytes]]]:
        if self._client is None and self._own is None:
            self._own = httpx.Client(**_client_options())
        client: Any = self._client or self._own
        request = self._build(client, prepared, is_async=False)
        response = client.send(request, stream=True, follow_redirects=False)
        try:
            yield Head(response.status_code, response.headers), response.iter_bytes()
        finally:
            response.close()

    @asynccontextmanager
    async def aopen(
        self, prepared: PreparedRequest
    ) -> AsyncIterator[tuple[Head, AsyncIterator[bytes]]]:
        client = self._client or await self._own_async.get()
        request = self._build(client, prepared, is_async=True)
        request.extensions["trace"] = closer = _Closer()
        response = await client.send(request, stream=True, follow_redirects=False)
        closer.socket = response.extensions.get("network_stream")
        try:
            yield Head(response.status_code, response.headers), response.aiter_bytes()
        finally:
            await response.aclose()

    def explain(self, error: Exception) -> Exception:
        library = httpx if self._client is None else _library(self._client)
        if isinstance(error, library.TimeoutException):
            return lmwire.TimeoutError(f"{type(error).__name__} at {self.address[0]}")
        return error

    def close(self) -> None:
        """Close the connections of the source's own sync client."""
        own, self._own = self._own, None
        if own is not None:
            own.close()

    async def aclose(self) -> None:
        self.close()
        await self._own_async.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _build(self, client: Any, prepared: PreparedRequest, is_async: bool) -> Any:
        if hasattr(client, "aclose") != is_async:
            need = "stream() needs an AsyncClient" if is_async else "stream_sync() needs a Client"
            raise lmwire.NotConfiguredError(f"{need}, not this {type(client).__name__}")
        signs = (
            client.auth
            or client.event_hooks["request"]
            or self.provider.key_header in client.headers
        )
        return client.build_request(
            prepared.method,
            self._url(prepared),
            headers=self._headers(prepared, bool(signs)),
            content=prepared.body,
            timeout=self._timeout,
        )


def _library(client: object) -> Any:
    """httpx or httpx2: whichever the client's class, or one of its bases, comes from."""
    packages = (kind.__module__.partition(".")[0] for kind in type(client).__mro__)
    return sys.modules["httpx2"] if "httpx2" in packages else httpx
