"""A source over aiohttp, which costs far less a read than httpx. It needs asyncio."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from lmwire import PreparedRequest, Provider, TransportError
from lmwire_adapters.sources.endpoint import CONNECT_TIMEOUT, IDLE_TIMEOUT, HttpSource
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


class AiohttpSource(HttpSource):
    """Reuse it: it keeps its connections. A `session` that is passed in stays yours to close."""

    def __init__(
        self,
        provider: str | Provider,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        session: aiohttp.ClientSession | None = None,
        connect_timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> None:
        super().__init__(provider, base_url, api_key)
        self._session = session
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
        session = self._session or await self._own.get()
        signs = (
            getattr(session, "_middlewares", None) or self.provider.key_header in session.headers
        )
        async with session.request(
            prepared.method,
            URL(self._url(prepared), encoded=True),  # as it is, since signatures cover the path
            headers=self._headers(prepared, bool(signs)),
            data=prepared.body,
            timeout=self._timeout,
            allow_redirects=False,
            raise_for_status=False,
        ) as response:
            yield Head(response.status, response.headers), _reads(response.content)

    def explain(self, error: Exception) -> Exception:
        if isinstance(error, aiohttp.ClientResponseError):  # whose repr has the request's headers
            return TransportError(f"the server's reply is not HTTP: {error.message[:200]!r}")
        return error

    async def aclose(self) -> None:
        """Close the source's own session."""
        await self._own.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


async def _reads(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    try:
        while data := await content.readany():
            yield data
    except aiohttp.ClientError:
        # When the connection breaks, aiohttp raises at once, ahead of what it has buffered.
        if data := b"".join(getattr(content, "_buffer", ())):
            yield data
        raise
