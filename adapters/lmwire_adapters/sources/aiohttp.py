"""A source over aiohttp, which costs far less a read than httpx. It needs asyncio."""

import asyncio
import select
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Self

from lmwire import PreparedRequest, Provider, TransportError
from lmwire_adapters.sources.compression import adecompressed
from lmwire_adapters.sources.credentials import ApiKey, Auth
from lmwire_adapters.sources.endpoint import (
    BROKEN_CHUNKS,
    CONNECT_TIMEOUT,
    IDLE_TIMEOUT,
    HttpSource,
    proxy_for,
)
from lmwire_adapters.sources.event_loop import LoopLocal, Watchdog, shrink_reads
from lmwire_adapters.sources.protocol import AsyncOpening, Head, needing_no_shield

try:
    import aiohttp
    from aiohttp.abc import AbstractStreamWriter
    from aiohttp.client_proto import ResponseHandler
    from aiohttp.connector import Connection
    from aiohttp.http import HttpProcessingError
    from yarl import URL
except ImportError as error:
    raise ImportError("AiohttpSource needs aiohttp: install lmwire's extra `aiohttp`") from error

_DirectConnector: type[aiohttp.TCPConnector]
try:
    from lmwire_adapters.sources.fast_connector import FastConnector as _DirectConnector
except ImportError:
    _DirectConnector = aiohttp.TCPConnector

_WRITE_SIZE = 32 << 10  # below the 64 KiB at which asyncio makes a writer wait


class _Response(aiohttp.ClientResponse):
    """aiohttp stops its read timeout at a 1xx head, and would wait for ever for the real one."""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        assert protocol is not None

        async def read_in_time() -> object:
            head = await type(protocol).read(protocol)
            if 100 <= head[0].code < 200:
                protocol.start_timeout()
            return head

        vars(protocol)["read"] = read_in_time
        try:
            return await super().start(connection)
        finally:
            del vars(protocol)["read"]


def _new_session(proxy: str | None) -> aiohttp.ClientSession:
    # aiohttp starts TLS in a tunnel through the loop, which takes only the loop's own transports.
    connector = aiohttp.TCPConnector if proxy else _DirectConnector
    return aiohttp.ClientSession(
        connector=connector(limit=0), cookie_jar=aiohttp.DummyCookieJar(), response_class=_Response
    )


def _timeouts(
    session: aiohttp.ClientSession | None, connect: float | None, idle: float | None
) -> aiohttp.ClientTimeout:
    """The source's options come first, then the session's, then the defaults."""
    if session is None:
        # Unlike `sock_connect`, `connect` covers looking up the name and a proxy's answer. It also
        # covers waiting for a full pool, so it is not forced on a caller's session.
        connect = connect or CONNECT_TIMEOUT
        return aiohttp.ClientTimeout(connect=connect, sock_read=idle or IDLE_TIMEOUT)
    given = session.timeout
    if given == aiohttp.client.DEFAULT_TIMEOUT:  # five minutes in all, which would cut long answers
        given = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT, sock_read=IDLE_TIMEOUT)
    return aiohttp.ClientTimeout(
        total=given.total,
        connect=given.connect,
        sock_connect=connect or given.sock_connect,
        sock_read=idle or given.sock_read,
    )


class AiohttpSource(HttpSource):
    """Reuse it: it keeps its connections. A `session` that is passed in stays yours to close."""

    def __init__(
        self,
        provider: str | Provider,
        *,
        base_url: str | None = None,
        api_key: ApiKey | None = None,
        auth: Auth | None = None,
        session: aiohttp.ClientSession | None = None,
        connect_timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> None:
        super().__init__(provider, base_url, api_key, auth)
        self._session = session
        # aiohttp's `trust_env` would look for a proxy on every request.
        self._proxy = proxy_for(self._base) if session is None else None
        self._own = LoopLocal(partial(_new_session, self._proxy), aiohttp.ClientSession.close)
        self._timeout = _timeouts(session, connect_timeout, idle_timeout)

    def aopen(self, prepared: PreparedRequest) -> AsyncOpening:
        """Send the request on entry, and let go of the connection on exit."""
        # aiohttp releases a response before it waits for anything.
        return needing_no_shield(self._exchange(prepared))

    @asynccontextmanager
    async def _exchange(
        self, prepared: PreparedRequest
    ) -> AsyncIterator[tuple[Head, AsyncIterator[bytes]]]:
        given = await self._awaited_credentials(prepared)
        session = self._session or await self._own.get()
        signs = (
            getattr(session, "_middlewares", None) or self.provider.key_header in session.headers
        )
        with self._attempt(prepared, given, bool(signs)) as headers:
            _drop_stale_connections(session.connector)
            async with session.request(
                prepared.method,
                URL(self._url(prepared), encoded=True),  # as it is: signatures cover the path
                headers=headers,
                data=self._payload(prepared.body),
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
        # Its repr has the request's headers, and its text quotes what no guard has seen.
        if isinstance(error, aiohttp.ClientResponseError):
            return TransportError(f"the reply is not HTTP, or {BROKEN_CHUNKS}")
        if isinstance(error, HttpProcessingError):
            return TransportError(BROKEN_CHUNKS)
        return error

    async def aclose(self) -> None:
        """Close the source's own session."""
        await self._own.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _payload(self, body: bytes) -> "bytes | _Upload":
        if len(body) <= _WRITE_SIZE:  # it goes out with the head, and nothing waits for it
            return body
        return _Upload(body, self._timeout.sock_read)


def _drop_stale_connections(connector: aiohttp.BaseConnector | None) -> None:
    """While the loop is busy, aiohttp does not see a server close an idle connection.

    Sending again after the failure is no cure, since the server may have begun an answer that must
    be paid for. So this asks the socket first, as httpx does. aiohttp takes a pool's oldest
    connection that has not expired, so the younger ones need no look.
    """
    keep_for = getattr(connector, "_keepalive_timeout", None)
    for pool in getattr(connector, "_conns", {}).values():
        while pool:
            oldest, idle_since = pool[0]
            expired = keep_for is not None and time.monotonic() - idle_since > keep_for
            if not expired and _is_quiet(oldest):
                break
            pool.popleft()
            oldest.close()


def _is_quiet(connection: ResponseHandler) -> bool:
    """Whatever a server says on an idle connection, such as a 408, means that it is hanging up."""
    if connection.transport is None or connection.should_close or not connection.is_connected():
        return False
    socket = connection.transport.get_extra_info("socket")
    if socket is None or socket.fileno() < 0:
        return False
    if not hasattr(select, "poll"):  # Windows. Elsewhere, `select` refuses descriptors over 1023.
        return not select.select([socket], [], [], 0)[0]
    poll = select.poll()
    poll.register(socket, select.POLLIN)
    return not poll.poll(0)


class _Upload(aiohttp.Payload):
    """A request's body, with a time limit on each piece. aiohttp has none while it sends."""

    _autoclose = True  # it holds nothing that needs closing
    _value: bytes

    def __init__(self, body: bytes, idle_timeout: float | None) -> None:
        super().__init__(body)
        self._size, self._idle_timeout = len(body), idle_timeout

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        """For a middleware that signs the request."""
        return self._value.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        """Raises SocketTimeoutError if the server stops reading."""
        transport = getattr(writer, "transport", None)
        try:
            for at in range(0, len(self._value), _WRITE_SIZE):
                async with asyncio.timeout(self._idle_timeout):
                    await writer.write(self._value[at : at + _WRITE_SIZE])
                    await writer.drain()
                # Until its next turn, asyncio logs each write to a connection that is lost.
                await asyncio.sleep(0)
        except (TimeoutError, asyncio.CancelledError) as error:
            if transport is not None:
                transport.abort()  # aiohttp's `close` would wait for ever to send what is buffered
            if isinstance(error, TimeoutError):
                raise aiohttp.SocketTimeoutError("the server stopped reading the request") from None
            raise


class _Body:
    """A response's reads. A watchdog keeps the idle timeout, more cheaply than aiohttp does."""

    def __init__(self, response: aiohttp.ClientResponse, idle_timeout: float | None) -> None:
        self.watchdog = Watchdog(self._time_out)
        self._content, self._idle_timeout = response.content, idle_timeout
        # The connection, if it is this class that resumes it after a pause.
        self._protocol: ResponseHandler | None = None
        if self._content.is_eof():  # the whole body came with the head, so no read will wait
            self._idle_timeout = None
        if response.connection is None or response.connection.protocol is None:
            return
        protocol = response.connection.protocol
        protocol.read_timeout = None
        shrink_reads(protocol.transport)
        _pass_on_framing_errors(protocol, self._content)
        # Below its low-water mark aiohttp resumes after every read, paused or not, and that runs
        # its parser a second time for each frame.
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
        except (aiohttp.ClientError, HttpProcessingError):
            # When the connection breaks, aiohttp raises at once, ahead of what it has buffered.
            if data := b"".join(getattr(self._content, "_buffer", ())):
                yield data
            raise

    def _time_out(self) -> None:
        error = aiohttp.SocketTimeoutError(f"no data for {self._idle_timeout:g} s")
        self._content.set_exception(error)


def _pass_on_framing_errors(protocol: ResponseHandler, body: aiohttp.StreamReader) -> None:
    """aiohttp's C parser reports a broken chunk to the connection, where no read is waiting.

    The connection then closes, and the body's reader is never woken. This stays on a connection
    until its next response replaces it, and does nothing once the body has ended.
    """

    def fail_body(error: BaseException | None) -> None:
        if isinstance(error, HttpProcessingError) and not body.is_eof():
            body.set_exception(error)

    def set_exception(error: BaseException, *cause: BaseException) -> None:
        type(protocol).set_exception(protocol, error, *cause)
        fail_body(error)

    vars(protocol)["set_exception"] = set_exception
    fail_body(protocol.exception())  # it may have come before this task had its turn
