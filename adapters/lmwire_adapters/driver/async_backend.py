"""The driver's backend for asyncio and trio."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from contextvars import copy_context
from math import inf
from time import monotonic
from typing import Any, Self, TypeVar, cast

import anyio
import anyio.to_thread

from lmwire import PreparedRequest
from lmwire_adapters.driver.backend import (
    Job,
    Overdue,
    Source,
    TimedOut,
    awaited_outcome_of,
    discard,
    outcome_of,
)
from lmwire_adapters.sources.event_loop import Watchdog
from lmwire_adapters.sources.protocol import AsyncSource, Head

T = TypeVar("T")
_CLEANUP_SECONDS = 10.0  # that cleanup may take in a cancelled scope


class _Task:
    """A job on a task of its own.

    It is in no task group, because a group would have to be entered and left on one task, and a
    consumer may read each item on a different one. `AsyncBackend.shut_down` takes a group's place.
    """

    def __init__(self, awaitable: Awaitable[object], on_done: Callable[["_Task"], None]) -> None:
        self.finished = anyio.Event()
        self._scope = anyio.CancelScope()
        self._outcome: object = RuntimeError("the task was cancelled from outside")
        self._awaitable, self._on_done = awaitable, on_done
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            import trio

            trio.lowlevel.spawn_system_task(self._run, context=copy_context())
        else:
            self._task = loop.create_task(self._run())  # the loop keeps only a weak reference

    def done(self) -> bool:
        return self.finished.is_set()

    def result(self) -> object:
        return self._outcome

    def cancel(self) -> None:
        self._scope.cancel()

    async def _run(self) -> None:
        try:
            with self._scope:
                if not self._scope.cancel_called:
                    self._outcome = await awaited_outcome_of(self._awaitable)
        finally:
            discard(self._awaitable)
            self.finished.set()
            self._on_done(self)


class _TimedReads:
    """A source's reads until the moment `due`, on any event loop."""

    reads: AsyncIterator[bytes]
    due: float

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if (timeout := self.due - monotonic()) <= 0:
            raise Overdue
        return await _within(timeout, self.reads.__anext__())

    def stop(self) -> None:
        """Leave no timer behind."""


class _AsyncioTimedReads(_TimedReads):
    """Does for each read what `asyncio.timeout` would, without a new timer each time."""

    def __init__(self) -> None:
        self._watchdog = Watchdog(self._interrupt)
        self._task: asyncio.Task[Any] | None = None
        self._interrupted = False

    async def __anext__(self) -> bytes:
        if (timeout := self.due - monotonic()) <= 0:
            raise Overdue
        task = self._task = asyncio.current_task()
        assert task is not None
        cancellations, self._interrupted = task.cancelling(), False
        self._watchdog.start(timeout)
        try:
            data = await self.reads.__anext__()
        except BaseException as error:
            # If someone else has cancelled the task as well, that must not be swallowed.
            is_ours = self._interrupted and task.uncancel() <= cancellations
            if is_ours and isinstance(error, asyncio.CancelledError):
                raise TimedOut from None
            raise
        finally:
            self._watchdog.due = None
        if self._interrupted:  # and the source has swallowed it
            task.uncancel()
        return data

    def stop(self) -> None:
        self._watchdog.stop()

    def _interrupt(self) -> None:
        self._interrupted = self._task is not None and self._task.cancel()


class AsyncBackend:
    """A `Backend` on anyio. A stream with no check running has no task but its consumer's."""

    open_method = "aopen"
    shares_thread = True

    def __init__(self) -> None:
        self.reads: AsyncIterator[bytes] | None = None
        self.read_job: Job | None = None
        self._opened: AbstractAsyncContextManager[object] | None = None
        self._tasks: set[_Task] = set()
        self._wake: anyio.Event | None = None
        self._timed_reads: _TimedReads | None = None
        self._limiter: anyio.CapacityLimiter | None = None
        self._waiting: anyio.CancelScope | None = None

    async def open(self, source: Source, prepared: PreparedRequest, timeout: float | None) -> Head:
        opening = cast("AsyncSource", source).aopen(prepared)
        head, reads = await _within(timeout, opening.__aenter__())
        self._opened, self.reads = opening, aiter(reads)
        return head

    def reads_within(self, timeout: float) -> AsyncIterator[bytes]:
        assert self.reads is not None
        if self._timed_reads is None:
            self._timed_reads = _AsyncioTimedReads() if _is_asyncio() else _TimedReads()
        self._timed_reads.reads, self._timed_reads.due = self.reads, monotonic() + timeout
        return self._timed_reads

    async def close(self) -> None:
        opened, reads, read_job = self._opened, self.reads, self.read_job
        self._opened = self.reads = self.read_job = None
        assert opened is not None and reads is not None
        if self._timed_reads is not None:
            self._timed_reads.stop()
        needs_shield = read_job is not None or getattr(opened, "needs_shield", True)
        with self.shield() if needs_shield else nullcontext():
            try:
                if isinstance(read_job, _Task):
                    read_job.cancel()
                    await read_job.finished.wait()
                # Left to the collector, a generator would be closed on some other task.
                if hasattr(reads, "aclose"):
                    await reads.aclose()
            finally:
                await opened.__aexit__(None, None, None)

    def start_read(self) -> None:
        async def read(reads: AsyncIterator[bytes]) -> object:
            return await anext(reads, None)

        assert self.reads is not None
        self.read_job = self.start_await(read(self.reads))

    def start_call(self, function: Callable[[], object]) -> Job:
        return self.start_await(self._on_a_thread(function))

    async def call(self, function: Callable[[], object]) -> object:
        return await self.wait_for(self._on_a_thread(function))

    async def wait_for(self, awaitable: Awaitable[object]) -> object:
        with anyio.CancelScope() as self._waiting:
            return await awaited_outcome_of(awaitable)
        return RuntimeError("another task closed the stream")

    async def _on_a_thread(self, function: Callable[[], object]) -> object:
        """A thread cannot be interrupted, so after a cancellation it is left to finish alone."""
        # The guard's concurrency is the bound. anyio's shared one would stall other streams.
        self._limiter = self._limiter or anyio.CapacityLimiter(inf)
        [outcome] = await anyio.to_thread.run_sync(
            _listed_outcome, function, abandon_on_cancel=True, limiter=self._limiter
        )
        return outcome

    def start_await(self, awaitable: Awaitable[object]) -> Job:
        task = _Task(awaitable, self._task_done)
        if not task.done():  # an eager task can be over already
            self._tasks.add(task)
        return task

    async def wait(self, timeout: float | None) -> None:
        self._wake = anyio.Event()
        await _within(timeout, self._wake.wait())

    async def run(self, awaitable: Awaitable[T]) -> T:
        return await awaitable

    def shield(self) -> AbstractContextManager[object]:
        return anyio.move_on_after(_CLEANUP_SECONDS, shield=True)

    async def shut_down(self) -> None:
        # Another task may be waiting, for a job or in `wait_for`.
        if self._wake is not None:
            self._wake.set()
        if self._waiting is not None:
            self._waiting.cancel()
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        if tasks:
            with self.shield():
                for task in tasks:
                    await task.finished.wait()

    def _task_done(self, task: _Task) -> None:
        self._tasks.discard(task)
        if self._wake is not None:
            self._wake.set()


def _listed_outcome(function: Callable[[], object]) -> list[object]:
    """In a list, since trio refuses a coroutine from a thread, and a lambda can return one."""
    try:
        return [outcome_of(function)]
    except asyncio.CancelledError:  # from a loop of the check's own. It must not cancel the reader.
        return [RuntimeError("the check was cancelled")]


def _is_asyncio() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:  # no loop is running, so this is trio
        return False


async def _within(timeout: float | None, awaitable: Awaitable[T]) -> T:
    if timeout is None:
        return await awaitable
    with anyio.move_on_after(timeout):
        return await awaitable
    raise TimedOut
