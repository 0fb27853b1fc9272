"""What the async sources need of an event loop: a client for each, cheap timeouts, small reads."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from math import inf
from time import monotonic
from typing import Any, Generic, TypeVar

C = TypeVar("C")


class LoopLocal(Generic[C]):
    """An async client for each event loop, since none survives the loop that it first ran on.

    On asyncio, a client that nobody closes is closed with its loop, or when this is dropped. That
    works by keeping it inside an async generator, which the loop finalises.
    """

    def __init__(self, make: Callable[[], C], close: Callable[[C], Awaitable[Any]]) -> None:
        self._make, self._close = make, close
        # Each thread touches only its own loop's entry and those of closed loops, so no lock is
        # needed. A forked child leaves its parent's alone: closing them would disturb the parent.
        self._clients: dict[tuple[int, object], tuple[C, AsyncGenerator[C, None] | None]] = {}

    async def get(self) -> C:
        """The client of the running loop, which is made on first use."""
        loop = _current_loop()
        key = os.getpid(), loop
        if key not in self._clients:
            self._forget_closed_loops()
            client, keeper = self._make(), None
            if isinstance(loop, asyncio.AbstractEventLoop):
                keeper = _keep(client, self._close)
                await anext(keeper)
            self._clients[key] = client, keeper
        return self._clients[key][0]

    async def aclose(self) -> None:
        """Close the client of the running loop, if it has one."""
        if entry := self._clients.pop((os.getpid(), _current_loop()), None):
            client, keeper = entry
            await (self._close(client) if keeper is None else keeper.aclose())

    def _forget_closed_loops(self) -> None:
        for process, loop in self._clients.copy():
            if isinstance(loop, asyncio.AbstractEventLoop) and loop.is_closed():
                self._clients.pop((process, loop), None)


async def _keep(client: C, close: Callable[[C], Awaitable[Any]]) -> AsyncGenerator[C, None]:
    try:
        yield client
    finally:
        await close(client)


def _current_loop() -> object:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        import trio

        return trio.lowlevel.current_trio_token()


class Watchdog:
    """Calls `on_timeout` if a wait outlasts its limit. Set `due` to None when the wait is over.

    Setting an asyncio timer before every read and cancelling it afterwards costs more than reading
    the frame does. Here a wait only notes when it is due, and a single timer looks at that note
    when it runs out.
    """

    def __init__(self, on_timeout: Callable[[], object]) -> None:
        self.due: float | None = None
        self._on_timeout = on_timeout
        self._timer: asyncio.Handle | None = None
        self._next_look = inf

    def start(self, seconds: float) -> None:
        """A wait begins, and may take this long."""
        self.due = monotonic() + seconds
        if self.due < self._next_look:
            self._look_at(self.due)

    def stop(self) -> None:
        """Take the timer off the event loop."""
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._next_look = None, inf

    def _look_at(self, moment: float) -> None:
        self.stop()
        self._next_look = moment
        self._timer = asyncio.get_running_loop().call_later(moment - monotonic(), self._look)

    def _look(self, again: bool = False) -> None:
        self.stop()
        if self.due is None:
            return
        if self.due > monotonic():
            self._look_at(self.due)
        elif not again:  # if the loop was held up, the wait may be ending in this very turn
            self._timer = asyncio.get_running_loop().call_soon(self._look, True)
        else:
            self._on_timeout()


READ_SIZE = 64 << 10
# What wraps the object that reads: httpcore's stream, anyio's TLS and socket, and asyncio's TLS.
_WRAPPERS = ("_stream", "transport_stream", "_transport", "_ssl_protocol")


def shrink_reads(connection: Any) -> None:
    """Make asyncio read in smaller pieces, given its transport or httpx's network stream.

    asyncio makes a 256 KB buffer for each read. That is so large that the C library may map fresh
    pages for it every time, which costs about as much as lmwire spends on the frame. No library has
    a setting for the size, so this sets asyncio's own attribute, if there is one.
    """
    for inner in _WRAPPERS:
        connection = getattr(connection, inner, connection)
    if hasattr(connection, "max_size"):
        connection.max_size = READ_SIZE
