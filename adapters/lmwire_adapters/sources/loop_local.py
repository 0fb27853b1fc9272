"""An async client for each event loop, since none survives the loop that it first ran on."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Generic, TypeVar

C = TypeVar("C")


class LoopLocal(Generic[C]):
    """On asyncio, a client that nobody closes is closed with its loop, or when this is dropped.

    That works by keeping it inside an async generator, which the loop finalises.
    """

    def __init__(self, make: Callable[[], C], close: Callable[[C], Awaitable[Any]]) -> None:
        self._make, self._close = make, close
        self._clients: dict[Any, tuple[C, AsyncGenerator[C, None] | None]] = {}

    async def get(self) -> C:
        loop = _current_loop()
        if loop not in self._clients:
            self._clients = {k: v for k, v in self._clients.items() if not _is_over(k)}
            client, keeper = self._make(), None
            if isinstance(loop, asyncio.AbstractEventLoop):
                keeper = _keep(client, self._close)
                await anext(keeper)
            self._clients[loop] = client, keeper
        return self._clients[loop][0]

    async def aclose(self) -> None:
        if entry := self._clients.pop(_current_loop(), None):
            client, keeper = entry
            await (self._close(client) if keeper is None else keeper.aclose())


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


def _is_over(loop: object) -> bool:
    return isinstance(loop, asyncio.AbstractEventLoop) and loop.is_closed()
