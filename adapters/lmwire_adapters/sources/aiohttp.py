"""A source over aiohttp, which costs far less a read than httpx. It needs asyncio."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self
from urllib.request import getproxies, proxy_bypass

from lmwire import PreparedRequest, Provider, TransportError
from lmwire_adapters.sources.compression import adecompressed
from lmwire_adapters.sources.endpoint import CONNECT_TIMEOUT, IDLE_TIMEOUT, ApiKey, HttpSource
from lmwire_adapters.sources.event_loop import LoopLocal, Watchdog, shrink_reads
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
                    body.watchdog.stop()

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
    """A response's reads. A watchdog keeps the idle timeout, more cheaply than aiohttp does."""

    def __init__(self, response: aiohttp.ClientResponse, idle_timeout: float | None) -> None:
        self.watchdog = Watchdog(self._time_out)
        self._content, self._idle_timeout = response.content, idle_timeout
        self._protocol = None  # the connection, if it is this class that resumes it after a pause
        if (
            response.connection is not None
            and (protocol := response.connection.protocol) is not None
        ):
            protocol.read_timeout = None
            shrink_reads(protocol.transport)
            # Below its low-water mark aiohttp resumes after every read, paused or not, and that
            # runs its parser a second time for each frame.
            if hasattr(protocol, "_reading_paused") and hasattr(self._content, "_low_water"):
                self._content._low_water, self._protocol = 0, protocol

    async def reads(self) -> AsyncIterator[bytes]:
        readany, watchdog, timeout = self._content.readany, self.watchdog, self._idle_timeout
        protocol = self._protocol
        try:
            while True:
                if timeout:
                    watchdog.start(timeout)
                data = await readany()
                watchdog.due = None
                if protocol is not None and protocol._reading_paused:
                    protocol.resume_reading()
                if not data:
                    return
                yield data
        except aiohttp.ClientError:
            # When the connection breaks, aiohttp raises at once, ahead of what it has buffered.
            if data := b"".join(getattr(self._content, "_buffer", ())):
                yield data
            raise

    def _time_out(self) -> None:
        error = aiohttp.SocketTimeoutError(f"no data for {self._idle_timeout:g} s")
        self._content.set_exception(error)
