"""A source over aiohttp, which costs far less a read than httpx. It needs asyncio."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic
from typing import Self
from urllib.request import getproxies, proxy_bypass

from lmwire import PreparedRequest, Provider, TransportError
from lmwire_adapters.sources.compression import adecompressed
from lmwire_adapters.sources.endpoint import CONNECT_TIMEOUT, IDLE_TIMEOUT, ApiKey, HttpSource
from lmwire_adapters.sources.loop_local import LoopLocal
from lmwire_adapters.sources.protocol import Head

try:
    import aiohttp
    from yarl import URL
except ImportError as error:
    raise ImportError("AiohttpSource needs aiohttp: install lmwire's extra `aiohttp`") from error


def _new_session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


def _proxy_for(scheme: str, host: str, port: int) -> str | None:
    """What HTTPS_PROXY and its like say. aiohttp's `trust_env` would look on every request."""
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(f"{host}:{port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class AiohttpSource(HttpSource):
    """Reuse it: it keeps its connections. A `session` that is passed in stays yours to close."""

    def __init__(
        self,
        provider: str | Provider,
        *,
        base_url: str | None = None,
        api_key: ApiKey | None = None,
        session: aiohttp.ClientSession | None = None,
        connect_timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> None:
        super().__init__(provider, base_url, api_key)
        self._session = session
        self._proxy = _proxy_for(self._base.scheme, *self.address) if session is None else None
        self._own = LoopLocal(_new_session, aiohttp.ClientSession.close)
        # aiohttp's default of five minutes in all would cut long answers, so it counts as unset.
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT, sock_read=IDLE_TIMEOUT)
        if session is not None and session.timeout != aiohttp.client.DEFAULT_TIMEOUT:
            timeout = session.timeout
        self._timeout = aiohttp.ClientTimeout(
            total=timeout.total,
            connect=timeout.connect,
            sock_connect=connect_timeout or timeout.sock_connect,
            sock_read=idle_timeout or timeout.sock_read,
        )

    @asynccontextmanager
    async def aopen(
        self, prepared: PreparedRequest
    ) -> AsyncIterator[tuple[Head, AsyncIterator[bytes]]]:
        """Send the request on entry, and let go of the connection on exit."""
        key = await self._awaited_key()
        session = self._session or await self._own.get()
        signs = (
            getattr(session, "_middlewares", None) or self.provider.key_header in session.headers
        )
        with self._attempt(prepared, key, bool(signs)) as headers:
            async with session.request(
                prepared.method,
                URL(self._url(prepared), encoded=True),  # as it is: signatures cover the path
                headers=headers,
                data=prepared.body,
                timeout=self._timeout,
                proxy=self._proxy,
                allow_redirects=False,
                raise_for_status=False,
                auto_decompress=False,
            ) as response:
                body = _Body(response, self._timeout.sock_read)
                try:
                    reads = adecompressed(response.headers, body.reads())
                    yield Head(response.status, response.headers), reads
                finally:
                    body.stop_timer()

    def explain(self, error: Exception) -> Exception:
        """Turn aiohttp's exception into lmwire's, where it would say too much."""
        if isinstance(error, aiohttp.ClientHttpProxyError):  # whose text has the proxy's password
            return TransportError(f"the proxy refused to connect, with HTTP {error.status}")
        if isinstance(error, aiohttp.ClientResponseError):  # whose repr has the request's headers
            message = error.message
            for secret in self.secrets:  # before cutting, which could leave half of one
                message = message.replace(secret, "[key]")
            return TransportError(f"the server's reply is not HTTP: {message[:200]!r}")
        return error

    async def aclose(self) -> None:
        """Close the source's own session."""
        await self._own.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


class _Body:
    """A response's reads, under an idle timeout.

    aiohttp would cancel one timer and set another on every read. Here a read only notes the time,
    and a single timer looks at that note when it is due.
    """

    def __init__(self, response: aiohttp.ClientResponse, idle_timeout: float | None) -> None:
        self._content = response.content
        self._waiting_since: float | None = None  # None while the consumer is busy
        self._timer: asyncio.Handle | None = None
        protocol = response.connection.protocol if response.connection else None
        if idle_timeout and protocol is not None:
            protocol.read_timeout = None
            self._check_idle(idle_timeout)

    async def reads(self) -> AsyncIterator[bytes]:
        readany = self._content.readany
        try:
            self._waiting_since = monotonic()
            while data := await readany():
                self._waiting_since = None
                yield data
                self._waiting_since = monotonic()
        except aiohttp.ClientError:
            # When the connection breaks, aiohttp raises at once, ahead of what it has buffered.
            if data := b"".join(getattr(self._content, "_buffer", ())):
                yield data
            raise

    def stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _check_idle(self, timeout: float, second_look: bool = False) -> None:
        loop, left = asyncio.get_running_loop(), timeout
        if self._waiting_since is not None:
            left -= monotonic() - self._waiting_since
        if left > 0:
            self._timer = loop.call_later(left, self._check_idle, timeout)
        elif not second_look:  # if the loop was held up, data may have come in this very turn
            self._timer = loop.call_soon(self._check_idle, timeout, True)
        else:
            self._content.set_exception(aiohttp.SocketTimeoutError(f"no data for {timeout:g} s"))
