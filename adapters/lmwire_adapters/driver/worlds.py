"""All that differs between sync and async.

The driver is written once, as coroutines. In the sync world nothing in them ever suspends, so
`run_now` can take one to its end with no event loop.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from lmwire import PreparedRequest
from lmwire_adapters.sources.protocol import Head

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
_GRACE = 10.0  # seconds that cleanup may take in a cancelled scope


class AsyncWorld:
    method = "aopen"

    def __init__(self, source: Any) -> None:
        if not hasattr(source, self.method):
            other = "stream()" if self.method == "open" else "stream_sync()"
            raise TypeError(f"{type(source).__name__} has no {self.method}(); is it for {other}?")
        self.source = source
        self.reads: Any = None
        self._opened: Any = None

    @property
    def is_open(self) -> bool:
        return self._opened is not None

    async def open(self, prepared: PreparedRequest) -> Head:
        opening = self.source.aopen(prepared)
        head, reads = await opening.__aenter__()
        self._opened, self.reads = opening, aiter(reads)
        return Head(*head)

    async def close(self) -> None:
        opened, reads, self._opened, self.reads = self._opened, self.reads, None, None
        with self.shield():
            try:
                # Left to the collector, a generator would be closed on some other task.
                if hasattr(reads, "aclose"):
                    await reads.aclose()
            finally:
                await opened.__aexit__(None, None, None)

    async def sleep(self, seconds: float) -> None:
        import anyio

        await anyio.sleep(seconds)

    async def wait(self, awaitable: Awaitable[T]) -> T:
        return await awaitable

    def shield(self) -> AbstractContextManager[object]:
        import anyio  # imported here so that sync programs never pay for it

        return anyio.move_on_after(_GRACE, shield=True)

    def leave(self) -> None:
        """The stream is over."""


class SyncWorld(AsyncWorld):
    method = "open"
    _runner: asyncio.Runner | None = None

    async def open(self, prepared: PreparedRequest) -> Head:
        opening = self.source.open(prepared)
        head, reads = opening.__enter__()
        self._opened, self.reads = opening, iter(reads)
        return Head(*head)

    async def close(self) -> None:
        opened, reads, self._opened, self.reads = self._opened, self.reads, None, None
        try:
            if hasattr(reads, "close"):
                reads.close()
        finally:
            opened.__exit__(None, None, None)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def wait(self, awaitable: Awaitable[T]) -> T:
        """Async checks and hooks get one private event loop for the whole stream."""
        import asyncio

        self._runner = self._runner or asyncio.Runner(loop_factory=asyncio.new_event_loop)
        waiting = super().wait(awaitable)
        try:
            return self._runner.run(waiting)
        finally:
            discard(waiting, awaitable)

    def shield(self) -> AbstractContextManager[object]:
        return nullcontext()

    def leave(self) -> None:
        if self._runner is not None:
            self._runner.close()


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("the sync driver suspended")


async def together(jobs: Sequence[Callable[[], Awaitable[bool]]]) -> None:
    """Run the jobs concurrently. The first that returns True cancels the rest."""
    if len(jobs) == 1:
        await jobs[0]()
        return
    import anyio

    async def run(job: Callable[[], Awaitable[bool]]) -> None:
        if await job():
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for job in jobs:
            group.start_soon(run, job)


def discard(*awaitables: object) -> None:
    """Close coroutines that may never have been awaited, so that Python does not warn."""
    for awaitable in awaitables:
        if isinstance(awaitable, Coroutine):
            awaitable.close()
