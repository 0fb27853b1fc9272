"""A sync source over urllib3, which costs far less a read than httpx."""

import http.client
import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from math import inf
from time import monotonic
from typing import Any
from urllib.parse import SplitResult, unquote

import urllib3
from urllib3 import exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection

import lmwire
from lmwire import PreparedRequest, Provider
from lmwire_adapters.sources.blocking import (
    BlockingBody,
    BlockingSource,
    ProcessLocal,
    at_most,
    dropped_after_a_fork,
)
from lmwire_adapters.sources.compression import decompressed
from lmwire_adapters.sources.credentials import ApiKey, Auth
from lmwire_adapters.sources.endpoint import (
    BROKEN_CHUNKS,
    CONNECT_TIMEOUT,
    IDLE_TIMEOUT,
    proxy_for,
    split_url,
    without_user,
)
from lmwire_adapters.sources.protocol import Head

_LONGEST_WAIT = 1e6  # seconds; a socket takes no timeout that is much longer
_PIECE_SIZE = 64 << 10  # of a read or a write
_KEPT_CONNECTIONS = 256
_KEPT_SECONDS = 15.0  # as in aiohttp
_NO_RETRIES = urllib3.Retry(False, redirect=False)


class Urllib3Source(BlockingSource):
    """Reuse it: it keeps its connections. A `pool` that is passed in stays yours to close."""

    def __init__(
        self,
        provider: str | Provider,
        *,
        base_url: str | None = None,
        api_key: ApiKey | None = None,
        auth: Auth | None = None,
        pool: urllib3.PoolManager | None = None,
        connect_timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> None:
        super().__init__(provider, base_url, api_key, auth)
        self._pool = pool
        proxy = proxy_for(self._base) if pool is None else None
        self._own = ProcessLocal(partial(_new_pool, self._base.scheme, proxy))
        connect, idle = _timeouts_of(pool)
        self._connect_timeout = connect_timeout or connect
        self._idle_timeout = idle_timeout or idle
        self._login = _basic_login(self._base, "authorization")

    @contextmanager
    def open_within(
        self, prepared: PreparedRequest, seconds: float | None
    ) -> Iterator[tuple[Head, Iterator[bytes]]]:
        """Like `open`, but hang up if the server takes this long over any step up to its head."""
        pool = self._pool or self._own.get()
        usual = {name.lower(): value for name, value in pool.headers.items()}
        signs = self.provider.key_header in usual
        with self._attempt(prepared, self._credentials(prepared), signs) as headers:
            headers = usual | headers | self._login
            response = self._send(pool, prepared, headers, seconds)
            body = _Body(response, self._idle_timeout)
            try:
                head = Head(response.status, response.headers)
                yield head, decompressed(response.headers, body)
            finally:
                body.release()

    def explain(self, error: Exception) -> Exception:
        """Say what went wrong without urllib3's wrappers, or the bytes that they quote."""
        cause: BaseException = error
        if isinstance(error, exceptions.ProxyError | exceptions.ProtocolError):
            cause = next((arg for arg in error.args if isinstance(arg, Exception)), error)
        peer = "the proxy" if isinstance(error, exceptions.ProxyError) else self.address[0]
        if isinstance(cause, exceptions.NewConnectionError):  # a TimeoutError only by descent
            return lmwire.TransportError(f"cannot connect to {peer}: {cause.__cause__}")
        if isinstance(cause, exceptions.TimeoutError | TimeoutError):
            return lmwire.TimeoutError(f"{type(cause).__name__} at {peer}")
        if type(cause) in (http.client.BadStatusLine, http.client.UnknownProtocol):
            return lmwire.TransportError(f"the reply from {peer} is not HTTP")
        return error

    def close(self) -> None:
        """Close the connections of the source's own pool."""
        if own := self._own.pop():
            for key in own.pools.keys():  # noqa: SIM118, since it cannot be iterated
                own.pools[key].close()  # `clear` would leave that to the garbage collector

    def _send(
        self,
        pool: urllib3.PoolManager,
        prepared: PreparedRequest,
        headers: dict[str, str],
        seconds: float | None,
    ) -> urllib3.BaseHTTPResponse:
        connect, idle = (
            at_most(self._connect_timeout, seconds),
            at_most(self._idle_timeout, seconds),
        )
        if prepared.body or prepared.method != "GET":
            headers["content-length"] = str(len(prepared.body))
        return pool.urlopen(
            prepared.method,
            without_user(self._url(prepared)),
            headers=headers,
            body=_Upload(prepared.body, idle) if prepared.body else None,
            timeout=urllib3.Timeout(connect=connect, read=idle),
            retries=_NO_RETRIES,
            redirect=False,
            preload_content=False,
            decode_content=False,
        )


def _timeouts_of(pool: urllib3.PoolManager | None) -> tuple[float | None, float | None]:
    """The limits on connecting and on silence: the pool's own, or else the defaults."""
    given = pool.connection_pool_kw.get("timeout") if pool else None
    if not isinstance(given, urllib3.Timeout):
        return given or CONNECT_TIMEOUT, given or IDLE_TIMEOUT
    connect = urllib3.Timeout.resolve_default_timeout(given.connect_timeout)
    started = given.clone()
    started.start_connect()  # without which a `total` gives no time to read
    return connect or CONNECT_TIMEOUT, started.read_timeout or IDLE_TIMEOUT


def _basic_login(url: SplitResult, header: str) -> dict[str, str]:
    """Unlike httpx and aiohttp, urllib3 ignores a user and a password in a URL."""
    if not (url.username or url.password):
        return {}
    login = unquote(f"{url.username}:{url.password or ''}", "latin-1")  # which keeps the bytes
    return {header: urllib3.make_headers(basic_auth=login)["authorization"]}


def _new_pool(scheme: str, proxy_url: str | None) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": _KEPT_CONNECTIONS}
    trusted = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    if scheme == "https":
        options["ssl_context"] = _tls_context(*trusted)
    if proxy_url is None:
        pool = urllib3.PoolManager(**options)
    else:
        proxy = split_url(proxy_url, "the proxy's address")
        if proxy.scheme == "https":
            options["proxy_ssl_context"] = _tls_context(*trusted)
        login = _basic_login(proxy, "proxy-authorization")
        pool = urllib3.ProxyManager(without_user(proxy_url), proxy_headers=login, **options)
    pool.pool_classes_by_scheme = {"http": _PlainPool, "https": _TlsPool}
    return pool


@cache
def _tls_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    """It trusts what httpx would. Loading takes longer than most answers do, so it is shared."""
    if file or folder:
        return ssl.create_default_context(cafile=file or None, capath=folder or None)
    import certifi

    return ssl.create_default_context(cafile=certifi.where())


class _Upload:
    """A request's body in pieces, so that the time limit is on each and not on the whole."""

    def __init__(self, body: bytes, idle_timeout: float | None) -> None:
        self._body, self.idle_timeout = body, idle_timeout

    def __iter__(self) -> Iterator[bytes]:
        for at in range(0, len(self._body), _PIECE_SIZE):
            yield self._body[at : at + _PIECE_SIZE]


class _Response(http.client.HTTPResponse):
    """The standard library passes over a 100, but takes a CDN's 102 or 103 for the answer."""

    def _read_status(self) -> tuple[str, int, str]:
        version, status, reason = super()._read_status()  # type: ignore[misc]
        if 102 <= status < 200:
            status = http.client.CONTINUE
        return version, status, reason


class _PlainConnection(HTTPConnection):
    """Adds the two time limits that urllib3 lacks."""

    response_class = _Response
    idle_since = inf

    @property
    def is_connected(self) -> bool:
        """A NAT forgets an idle connection in silence, and a request on it would then hang."""
        return monotonic() - self.idle_since < _KEPT_SECONDS and super().is_connected

    def request(self, method: str, url: str, body: Any = None, *args: Any, **options: Any) -> None:
        """urllib3 would send under the limit on connecting."""
        if isinstance(body, _Upload):
            if self.sock is None:
                self.connect()
            self.timeout = body.idle_timeout
        super().request(method, url, body, *args, **options)


class _TlsConnection(_PlainConnection, HTTPSConnection):
    pass


class _PlainPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _PlainConnection


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


def _drop_socket(connection: HTTPConnection) -> None:
    """The connection's own `close` would wait for a lock that a thread of the parent may hold."""
    inherited, connection.sock = connection.sock, None
    if inherited is not None:
        inherited.close()


_used_connections = dropped_after_a_fork(_drop_socket)


class _Body(BlockingBody):
    """Reads from the standard library's response, which urllib3's only wraps.

    The wrapper would cost each frame as much as the core does, and its errors quote the body.
    """

    def __init__(self, response: urllib3.BaseHTTPResponse, idle_timeout: float | None) -> None:
        self._response, self._idle_timeout = response, idle_timeout
        self._inner: Any = response._fp  # type: ignore[attr-defined]
        buffered: Any = getattr(self._inner, "fp", None)  # a mock has none
        self._raw: Any = buffered and buffered.raw
        own = getattr(self._raw, "_sock", None)
        super().__init__(getattr(own, "socket", own))  # the outer one, of TLS inside a proxy's TLS
        self._chunked = getattr(self._inner, "chunked", False)
        self._ended = False
        self._due = inf  # for the read that is under way
        self._read_into: Callable[[memoryview], object] | None = None  # once reads are timed
        self._read: Callable[[int], bytes] = self._inner.read1
        if self._own_socket is not None and self._own_socket.gettimeout() != idle_timeout:
            self._own_socket.settimeout(idle_timeout)  # the head had a shorter limit
        if isinstance(own, ssl.SSLSocket):  # which `readinto` would reach through two more calls
            self._raw.readinto = partial(own.read, _PIECE_SIZE)
        if isinstance(response.connection, HTTPConnection):
            _used_connections.add(response.connection)

    @property
    def next_within(self) -> Callable[[float], bytes | None] | None:
        """Reads with a time limit, if the connection allows it."""
        return None if self._own_socket is None else self._next_within

    def __next__(self) -> bytes:
        with self._reading:
            if self._released:
                raise ConnectionAbortedError("the response was closed")
            try:
                data = self._read(_PIECE_SIZE)
            except http.client.HTTPException:  # whose context quotes what no guard has seen
                raise lmwire.TransportError(f"the connection closed, or {BROKEN_CHUNKS}") from None
        if not data:
            raise self._ending()
        if self._chunked and self._inner.chunk_left < 0:  # it takes "-1" for a size
            raise lmwire.TransportError(BROKEN_CHUNKS)
        return data

    def _ending(self) -> Exception:
        if missing := getattr(self._inner, "length", None):  # `read1` lets that pass
            return lmwire.TransportError(f"the connection closed {missing:,} bytes early")
        self._ended = True
        return StopIteration()

    def _next_within(self, seconds: float) -> bytes | None:
        if self._read_into is None:
            self._read_into, self._raw.readinto = self._raw.readinto, self._read_in_time
        self._due = monotonic() + seconds
        try:
            return next(self, None)
        finally:
            self._due = inf

    def _read_in_time(self, buffer: memoryview) -> object:
        """One read may wait for the socket many times, so each wait gets the time that is left.

        Setting a socket's timeout is a system call that lets go of the GIL. So it is set to half of
        that time, which serves many reads, and a wait that ends early is made again.
        """
        own, read_into = self._own_socket, self._read_into
        assert own is not None and read_into is not None
        due = min(self._due, monotonic() + (self._idle_timeout or _LONGEST_WAIT))
        while (left := due - monotonic()) > 0:
            if not left / 4 <= (own.gettimeout() or inf) <= left:
                own.settimeout(left / 2)
            try:
                return read_into(buffer)
            except TimeoutError as error:
                if error.errno is not None:  # the connection's own, and not the socket's timer
                    raise
                self._raw._timeout_occurred = False  # or `SocketIO` would refuse to read again
        raise TimeoutError("timed out")

    def release(self) -> None:
        """Return the connection to its pool if the body has been read, and close it if not."""
        response = self._response
        if self._end_reads() or not self._ended:
            response.close()
        else:
            self._inner.close()
        if isinstance(response.connection, _PlainConnection):
            response.connection.idle_since = monotonic()
        response.release_conn()
