"""Closes the socket under an httpx response at the times when httpx itself does not."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self
from weakref import WeakSet

_READ_GRACE = 1.0  # seconds for a blocked read to notice that its socket was shut down
_used_sockets: WeakSet[socket.socket] = WeakSet()


def _close_inherited_sockets() -> None:
    """Two processes that share a connection read each other's answers.

    Closing the child's copy leaves the parent's open, and the child's pool then drops the
    connection as it would any dead one. This covers clients that callers pass in, too.
    """
    for inherited in list(_used_sockets):
        with suppress(OSError):
            inherited.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_sockets)


def _shut_down(connection: socket.socket) -> None:
    """Closing would not wake a reader. SSLSocket's own `shutdown` would turn TLS off."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class SyncBody:
    """A response's raw reads, which one thread may release while another is blocked in a read."""

    def __init__(self, response: Any) -> None:
        self._response = response
        self._reads = iter(response.stream)
        self._reading = threading.Lock()
        self._released = False
        self._socket: socket.socket | None = None
        if stream := response.extensions.get("network_stream"):
            self._socket = stream.get_extra_info("socket")
        if self._socket is not None:
            _used_sockets.add(self._socket)
        # An HTTP/2 connection carries other responses too, so only HTTP/1 is timed or shut down.
        self._own_socket = self._socket if response.http_version != "HTTP/2" else None
        self._stream = stream

    @property
    def next_within(self) -> Callable[[float], bytes | None] | None:
        """Reads with a time limit, if the connection allows it."""
        can_time = self._own_socket is not None and hasattr(self._stream, "__dict__")
        return self._next_within if can_time else None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        with self._reading:
            if self._released:
                raise ConnectionAbortedError("the response was closed")
            data: bytes = next(self._reads)
            return data

    def _next_within(self, seconds: float) -> bytes | None:
        """httpx fixes a response's read timeout at its start, so shorten it at the connection."""
        stream, read, due = self._stream, self._stream.read, time.monotonic() + seconds

        def read_in_time(max_bytes: int, timeout: float | None = None) -> Any:
            left = max(due - time.monotonic(), 0.001)
            return read(max_bytes, left if timeout is None else min(timeout, left))

        stream.read = read_in_time
        try:
            return next(self, None)
        finally:
            del stream.read

    def release(self) -> None:
        """Return the connection to its pool if the body has been read, and close it if not."""
        self._released = True
        if self._reading.locked() and self._own_socket is not None:
            _shut_down(self._own_socket)
            # Wait for the reader, which could otherwise read the next socket to get this number.
            if self._reading.acquire(timeout=_READ_GRACE):
                self._reading.release()
        self._response.close()


class AsyncCloser:
    """Sends a request, and closes the sockets that httpx leaves open when asyncio cancels it.

    That happens between connecting and sending, and in the middle of httpx's own cleanup.
    """

    def __init__(self) -> None:
        self._stream: Any = None
        self._began_sending = False

    async def send(self, client: Any, request: Any) -> Any:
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
