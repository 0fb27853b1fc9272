"""A source over httpx or httpx2, sync and async."""

import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from typing import Any, Self

import httpx

import lmwire
from lmwire import PreparedRequest, Provider
from lmwire_adapters.sources.compression import adecompressed, decompressed
from lmwire_adapters.sources.endpoint import CONNECT_TIMEOUT, IDLE_TIMEOUT, ApiKey, HttpSource
from lmwire_adapters.sources.httpx_sockets import AsyncCloser, SyncBody
from lmwire_adapters.sources.loop_local import LoopLocal
from lmwire_adapters.sources.protocol import Head, Opening
from lmwire_adapters.sources.read_size import shrink_reads


@cache
def _client_options() -> dict[str, Any]:
    # Loading the certificates takes longer than most answers do, so all clients share them.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=100)
    return {"verify": httpx.create_ssl_context(), "limits": limits}


class HttpxSource(HttpSource):
    """Reuse it: it keeps its connections. A `client` that is passed in stays yours to close."""

    def __init__(
        self,
        provider: str | Provider,
        *,
        base_url: str | None = None,
        api_key: ApiKey | None = None,
        client: Any = None,
        connect_timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> None:
        super().__init__(provider, base_url, api_key)
        self._client = client
        self._own: dict[int, httpx.Client] = {}  # by process, since a fork may copy a held lock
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

    def open(self, prepared: PreparedRequest) -> Opening:
        """Send the request on entry, and let go of the connection on exit.

        Another thread may exit while a read is blocked, and that read then ends.
        """
        return self.open_within(prepared, None)

    @contextmanager
    def open_within(
        self, prepared: PreparedRequest, seconds: float | None
    ) -> Iterator[tuple[Head, Iterator[bytes]]]:
        """Like `open`, but hang up if the server takes this long over any step up to its head."""
        client = self._client or self._own_client()
        with self._request(client, prepared, self._given_key(), is_async=False) as request:
            response = _send_within(client, request, seconds)
            head = Head(response.status_code, response.headers)
            body = SyncBody(response)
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
        key = await self._awaited_key()
        client = self._client or await self._own_async.get()
        with self._request(client, prepared, key, is_async=True) as request:
            response = await AsyncCloser().send(client, request)
            head = Head(response.status_code, response.headers)
            try:
                shrink_reads(response.extensions.get("network_stream"))
                if response.is_stream_consumed:
                    yield head, response.aiter_bytes()
                else:  # `stream` is what `aiter_raw` reads, without a generator in between
                    yield head, adecompressed(response.headers, aiter(response.stream))
            finally:
                await response.aclose()

    def explain(self, error: Exception) -> Exception:
        """Turn httpx's timeouts into lmwire's."""
        library = httpx if self._client is None else library_of(self._client)
        if isinstance(error, library.TimeoutException):
            return lmwire.TimeoutError(f"{type(error).__name__} at {self.address[0]}")
        return error

    def close(self) -> None:
        """Close the connections of the source's own sync client."""
        if own := self._own.pop(os.getpid(), None):
            own.close()

    async def aclose(self) -> None:
        """Close the connections of the source's own clients."""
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

    def _own_client(self) -> httpx.Client:
        process = os.getpid()
        # If two threads race, both get the first one's client. The other has no connection yet.
        return self._own.get(process) or self._own.setdefault(
            process, httpx.Client(**_client_options())
        )

    @contextmanager
    def _request(
        self, client: Any, prepared: PreparedRequest, key: object, is_async: bool
    ) -> Iterator[Any]:
        if hasattr(client, "aclose") != is_async:
            need = "stream() needs an AsyncClient" if is_async else "stream_sync() needs a Client"
            raise lmwire.NotConfiguredError(f"{need}, not this {type(client).__name__}")
        signs = (
            client.auth
            or client.event_hooks["request"]
            or self.provider.key_header in client.headers
        )
        with self._attempt(prepared, key, bool(signs)) as headers:
            yield client.build_request(
                prepared.method,
                self._url(prepared),
                headers=headers,
                content=prepared.body,
                timeout=self._timeout,
            )


def _send_within(client: Any, request: Any, seconds: float | None) -> Any:
    # httpx looks these up again when it begins to read the body, so they can be put back for that.
    timeouts = request.extensions["timeout"]
    usual = dict(timeouts)
    if seconds is not None:
        timeouts.update({step: min(limit or seconds, seconds) for step, limit in usual.items()})
    try:
        return client.send(request, stream=True, follow_redirects=False)
    finally:
        timeouts.update(usual)


def library_of(thing: object) -> Any:
    """httpx or httpx2: whichever the object's class, or one of its bases, comes from."""
    packages = (kind.__module__.partition(".")[0] for kind in type(thing).__mro__)
    return sys.modules["httpx2"] if "httpx2" in packages else httpx
