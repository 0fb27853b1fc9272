"""All that differs between sync and async.

The driver is written once, as coroutines that wait only through a backend. Under the sync backend
nothing in them ever suspends, so `run_now` can take one to its end with no event loop.
"""

from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from lmwire import PreparedRequest
from lmwire_adapters.sources.protocol import AsyncSource, Head, SyncSource

T = TypeVar("T")
Source = SyncSource | AsyncSource

# An open source's iterator of bytes, which is plain or async as its backend is. Code that serves
# both kinds leaves it out, and a default for that needs Python 3.13 at run time.
if TYPE_CHECKING:
    import typing_extensions

    Reads = typing_extensions.TypeVar("Reads", default=Any)
else:
    Reads = TypeVar("Reads")


class TimedOut(Exception):
    """A wait ran out of the time that the driver gave it. No source or check raises this."""


class Overdue(Exception):
    """The time was up before a read began, so the source is untouched and can still be read."""


class Job(Protocol):
    """Work in the background. Its result is what it returned, or the exception that it raised."""

    def done(self) -> bool: ...
    def result(self) -> object: ...
    def cancel(self) -> object: ...


class Backend(Protocol[Reads]):
    """Timeouts are in seconds, and None is for ever. A wait that runs out raises TimedOut."""

    open_method: str  # that a source needs
    shares_thread: bool  # whether a call that blocks would stop other streams too
    reads: Reads | None  # None while no source is open
    read_job: Job | None  # a read that is under way in the background

    async def open(self, source: Source, prepared: PreparedRequest, timeout: float | None) -> Head:
        """Send the request, and return the head."""

    def reads_within(self, timeout: float) -> Reads:
        """`reads`, for so long. Then one raises Overdue, or TimedOut if it was under way.

        After TimedOut the source can only be closed.
        """

    async def close(self) -> None:
        """Close the source, even in the middle of a read."""

    def start_read(self) -> None:
        """Set `read_job`."""

    def start_call(self, function: Callable[[], object]) -> Job:
        """Call a function that may block, on a thread."""

    async def call(self, function: Callable[[], object]) -> object:
        """The outcome of a function that may block, called where it stops no other stream."""

    async def wait_for(self, awaitable: Awaitable[object]) -> object:
        """Its outcome, awaited here and now. Unlike `run`, it is cancelled by `shut_down`."""

    def start_await(self, awaitable: Awaitable[object]) -> Job:
        """Await it in the background."""

    async def wait(self, timeout: float | None) -> None:
        """Until some job may have finished."""

    async def run(self, awaitable: Awaitable[T]) -> T:
        """Await it here and now."""

    def shield(self) -> AbstractContextManager[object]:
        """Protects cleanup from a cancellation that is under way."""

    async def shut_down(self) -> None:
        """The stream is over: cancel the jobs that are left, and leave no task behind."""


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of one of the driver's coroutines, under the sync backend."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("the sync driver suspended")


def outcome_of(function: Callable[[], object]) -> object:
    """What the function returns, or the exception that it raises."""
    try:
        return function()
    except Exception as error:
        return error


async def awaited_outcome_of(awaitable: Awaitable[object]) -> object:
    """The same for an awaitable."""
    try:
        return await awaitable
    except Exception as error:
        return error


def discard(*awaitables: object) -> None:
    """Close coroutines that may never have been awaited, so that Python does not warn."""
    for awaitable in awaitables:
        # One that has begun belongs to its task, which cancels it.
        if isinstance(awaitable, Coroutine) and not getattr(awaitable, "cr_suspended", False):
            awaitable.close()
