"""An async client for each event loop, since none survives the loop that it first ran on."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Generic, TypeVar

C = TypeVar("C")


class LoopLocal(Generic[C]):
    """On asyncio, a client that nobody closes is closed with its loop, or when this is dropped.

    That works by keeping it inside an async generator, which the loop finalises.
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
