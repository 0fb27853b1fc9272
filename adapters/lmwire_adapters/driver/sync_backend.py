"""The driver's backend for code that has no event loop.

A blocking call cannot be interrupted, so one that has a time limit goes to a worker thread while
the caller's thread waits. Async checks and hooks get a private event loop, on the caller's thread.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from threading import TIMEOUT_MAX, Thread
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar, cast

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
from lmwire_adapters.sources.protocol import Head, Opening, SyncSource, open_within

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
_Entered = tuple[Opening, tuple[Head, Iterator[bytes]]]
_HANG_UP_DELAY = 0.25
_JOIN_SECONDS = 0.05
_TIMER_SLACK = 0.02  # seconds; a socket's timer may be coarser than the clock
_LONGEST_LIMIT = 1e6  # seconds; a socket takes no timeout that is much longer


class SyncBackend:
    """A `Backend` whose coroutines block where the other's would suspend."""

    open_method = "open"
    shares_thread = False

    def __init__(self) -> None:
        self.reads: Iterator[bytes] | None = None
        self.read_job: Job | None = None
        self._opened: Opening | None = None
        self._blocking = True  # whether the open source ever waits
        self._workers: Workers | None = None
        self._wakes: SimpleQueue[None] = SimpleQueue()  # one for each job that has finished
        self._loop: _PrivateLoop | None = None

    async def open(self, source: Source, prepared: PreparedRequest, timeout: float | None) -> Head:
        def enter() -> _Entered:
            # The source hangs up just after the driver stops waiting, which frees the worker.
            limit = None if timeout is None else min(timeout + _HANG_UP_DELAY, _LONGEST_LIMIT)
            opening = open_within(cast("SyncSource", source), prepared, limit)
            return opening, opening.__enter__()

        self._blocking = getattr(source, "blocking", True)
        if timeout is None or not self._blocking:
            opened, (head, reads) = enter()
        else:
            future = self._submit(enter)
            try:
                opened, (head, reads) = _result_within(timeout, future)
            except BaseException:
                future.add_done_callback(_exit_late)
                raise
        self._opened, self.reads = opened, iter(reads)
        if hasattr(self.reads, "__length_hint__"):  # a list's iterator, which cannot block
            self._blocking = False
        return head

    def reads_within(self, timeout: float) -> Iterator[bytes]:
        reads = self.reads
        assert reads is not None
        # A thread costs more than the read does, so a source that can keep the time is left to.
        next_within = getattr(reads, "next_within", None)
        due = monotonic() + timeout
        while (left := due - monotonic()) > 0:
            if not self._blocking:
                data = next(reads, None)
            elif next_within is None:
                data = self._read_on_a_thread(left)
            else:
                try:
                    data = next_within(min(left + _TIMER_SLACK, _LONGEST_LIMIT))
                except Exception:
                    if monotonic() >= due:
                        raise TimedOut from None
                    raise
            if data is None:
                return
            yield data
        raise Overdue

    def _read(self) -> Callable[[], bytes | None]:
        """One read, for a worker to make. It is bound now, since `close` forgets the source."""
        assert self.reads is not None
        return partial(next, self.reads, None)

    def _read_on_a_thread(self, timeout: float) -> bytes | None:
        future = self.read_job = self._submit(self._read())
        try:
            data: bytes | None = _result_within(timeout, future)
        finally:
            if future.done():  # or it is still blocked, and `close` must know
                self.read_job = None
        return data

    async def close(self) -> None:
        opened, reads, read_job = self._opened, self.reads, self.read_job
        self._opened = self.reads = self.read_job = None
        assert opened is not None
        close_reads = getattr(reads, "close", lambda: None)
        try:
            if isinstance(read_job, Future) and not read_job.cancel():
                # A generator cannot be closed while it runs. Leaving the source ends the read.
                read_job.add_done_callback(lambda _: outcome_of(close_reads))
            else:
                close_reads()
        finally:
            opened.__exit__(None, None, None)

    def start_read(self) -> None:
        self.read_job = self.start_call(self._read())

    def start_call(self, function: Callable[[], object]) -> Job:
        future = self._submit(partial(outcome_of, function))
        future.add_done_callback(self._wake)
        return future

    async def call(self, function: Callable[[], object]) -> object:
        return outcome_of(function)

    async def wait_for(self, awaitable: Awaitable[object]) -> object:
        return await self.run(awaited_outcome_of(awaitable))

    def start_await(self, awaitable: Awaitable[object]) -> Job:
        task = self._private_loop().start(awaitable)
        task.add_done_callback(self._wake)
        return task

    async def wait(self, timeout: float | None) -> None:
        if self._loop is not None and self._loop.tasks and self._wakes.empty():
            self._loop.run_until_woken(timeout, self._wakes.empty)
            timeout = 0
        try:
            self._wakes.get(timeout=None if timeout is None else min(timeout, TIMEOUT_MAX))
        except Empty:
            raise TimedOut from None

    async def run(self, awaitable: Awaitable[T]) -> T:
        return self._private_loop().run(awaitable)

    def shield(self) -> AbstractContextManager[object]:
        return nullcontext()

    async def shut_down(self) -> None:
        self._wakes.put(None)  # another thread may be waiting
        try:
            if self._loop is not None:
                self._loop.close()
        finally:
            if self._workers is not None:
                self._workers.stop()

    def _submit(self, function: Callable[[], object]) -> Future[Any]:
        self._workers = self._workers or Workers()
        return self._workers.submit(function)

    def _private_loop(self) -> _PrivateLoop:
        self._loop = self._loop or _PrivateLoop()
        return self._loop

    def _wake(self, job: object) -> None:
        """Called on whichever thread finished the job."""
        self._wakes.put(None)
        if self._loop is not None:
            self._loop.wake()


class _PrivateLoop:
    """An asyncio loop that runs only while the driver waits."""

    def __init__(self) -> None:
        import asyncio  # slow to import, and most sync programs never need it

        self.tasks: set[asyncio.Task[object]] = set()
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._woken = asyncio.Event()

    def start(self, awaitable: Awaitable[object]) -> asyncio.Task[object]:
        task = self._loop.create_task(awaited_outcome_of(awaitable))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        task.add_done_callback(lambda _: discard(awaitable))
        return task

    def run(self, awaitable: Awaitable[T]) -> T:
        async def wait() -> T:
            return await awaitable

        waiting = wait()
        try:
            return self._runner.run(waiting)
        except RuntimeError:  # another loop is running, so no task took it
            discard(waiting)
            raise
        finally:
            discard(awaitable)

    def run_until_woken(self, timeout: float | None, nothing_finished: Callable[[], bool]) -> None:
        import asyncio

        async def wait() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while nothing_finished():
                        await self._woken.wait()
                        self._woken.clear()

        self.run(wait())

    def wake(self) -> None:
        with suppress(RuntimeError):  # the loop has closed, and nobody is waiting
            self._loop.call_soon_threadsafe(self._woken.set)

    def close(self) -> None:
        self._runner.close()  # which cancels the tasks that are left, and waits for them


def _result_within(timeout: float, future: Future[T]) -> T:
    try:
        future.exception(min(timeout, TIMEOUT_MAX))  # waits, and does not raise the call's own
    except TimeoutError:
        raise TimedOut from None
    return future.result()


def _exit_late(future: Future[_Entered]) -> None:
    """The request went through after the driver had stopped waiting for it."""
    if future.exception() is None:
        opened, _ = future.result()
        outcome_of(partial(opened.__exit__, None, None, None))


class Workers:
    """Like ThreadPoolExecutor, but of daemons: a read that never returns must not block exit."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], object], Future[object]] | None] = SimpleQueue()
        self._idle: SimpleQueue[None] = SimpleQueue()  # one token for each thread that is free
        self._threads: list[Thread] = []

    def submit(self, function: Callable[[], object]) -> Future[object]:
        future: Future[object] = Future()
        if self._idle.empty():
            thread = Thread(target=self._work, name="lmwire", daemon=True)
            thread.start()
            self._threads.append(thread)
        else:
            self._idle.get()
        # Last, because Ctrl-C often lands in `start`, and nobody would clean up after the call.
        self._calls.put((partial(copy_context().run, function), future))
        return future

    def stop(self) -> None:
        """End the threads. One that is still blocked ends when its call returns."""
        self._calls.put(None)
        until = monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, until - monotonic()))

    def _work(self) -> None:
        while (call := self._calls.get()) is not None:
            function, future = call
            if not future.set_running_or_notify_cancel():
                self._idle.put(None)
                continue
            try:
                report = partial(future.set_result, function())
            except BaseException as error:
                report = partial(future.set_exception, error)
            self._idle.put(None)  # first, so that the call which follows needs no new thread
            report()
        self._calls.put(None)  # for the next thread, even one whose `start` was interrupted
