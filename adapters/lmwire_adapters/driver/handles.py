"""The handles that `stream` and `stream_sync` return.

Both iterate in the same way: give the consumer what the outbox has, and when it has nothing, read
from the source if that is all there is to do, or else let the driver take a step. That loop is
written twice, so that a frame in mid-stream pays for no coroutine of the driver's.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, Self

from lmwire import (
    Aborted,
    Attempt,
    Failure,
    MisuseError,
    Response,
    State,
    StreamEvent,
    Usage,
    Validation,
)
from lmwire_adapters.driver.backend import Reads, run_now
from lmwire_adapters.driver.driver import Driver


class _Handle(Generic[Reads]):
    def __init__(self, driver: Driver[Reads], id: str, rejection_raises: bool) -> None:
        self.id = id  # what hooks and spans know this stream by
        self.supervisor = driver.supervisor  # to look at: its inputs are the driver's to give
        self._driver = driver
        self._rejection_raises = rejection_raises
        self._entered = self._consumed = False
        self._suspended = False  # the consumer is waiting in a read or a step

    @property
    def state(self) -> State:
        """Where the stream stands. It is `failed` only once no other attempt will follow."""
        return self.supervisor.state

    @property
    def triggers(self) -> list[str]:
        """The path that the last attempt has taken through the statechart."""
        return self.supervisor.machine.triggers

    @property
    def response(self) -> Response:
        """The answer. Raises the stream's failure, or MisuseError if it is not finished."""
        supervisor = self.supervisor
        if supervisor.error is not None:
            raise supervisor.error.exception() from supervisor.cause
        if supervisor.response is None:
            raise MisuseError("the stream is not finished: read it to its end, or call finish()")
        return supervisor.response

    @property
    def error(self) -> Failure | None:
        """Why the stream failed, or None."""
        return self.supervisor.error

    @property
    def attempts(self) -> list[Attempt]:
        """Each request that was made, with its provider, model, failure and usage."""
        return self.supervisor.attempts

    @property
    def usage(self) -> Usage:
        """The tokens that all attempts have used. `response.usage` is the last attempt's alone."""
        return self.supervisor.usage

    @property
    def full_text(self) -> str:
        """The text that has been given to the consumer."""
        return self._driver.outbox.given_text

    @property
    def failed_early(self) -> bool:
        """Whether a per-chunk check rejected the answer."""
        return bool(self.streaming_failures)

    @property
    def failure_reason(self) -> str | None:
        """The message of `error`, or None."""
        return None if self.error is None else self.error.message

    @property
    def streaming_failures(self) -> list[Validation]:
        """The verdicts that rejected a chunk or a tool call."""
        return self.supervisor.streaming_failures

    @property
    def final_validations(self) -> list[Validation]:
        """The verdicts of the final checks."""
        return self.supervisor.final_validations

    def snapshot(self) -> Response:
        """The response so far, with the usage seen so far. Works at any moment."""
        return self.supervisor.snapshot()

    def _enter(self) -> None:
        if self._entered:
            raise MisuseError("a stream can be entered only once")
        self._entered = True

    def _claim(self, events: bool) -> None:
        if not self._entered:
            raise MisuseError("enter the stream first, with `with` or `async with`")
        if self._consumed:
            raise MisuseError("a stream has one consumer, and this one is taken")
        self._consumed, self._driver.outbox.wants_events = True, events

    def _raise_failure(self) -> None:
        """At the end of the iteration."""
        error = self.error
        if error is not None and (error.code != "rejected" or self._rejection_raises):
            raise error.exception() from self.supervisor.cause
        # A quiet end would pass for the whole text.
        if error is None and self._driver.outbox.dropped_text:
            raise Aborted("the stream was closed before all of its text was read")


class AsyncStream(_Handle[AsyncIterator[bytes]]):
    """What `stream` returns. Enter it with `async with`, then iterate it for text."""

    async def __aenter__(self) -> Self:
        self._enter()
        await self._driver.begin()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._driver.close()

    def __aiter__(self) -> AsyncIterator[str]:
        self._claim(events=False)
        return _AsyncItems(self)

    def events(self) -> AsyncIterator[StreamEvent]:
        """Canonical events in place of text. A failure raises after its error event."""
        self._claim(events=True)
        return _AsyncItems(self)

    async def finish(self) -> Response:
        """Read whatever is left, and return the answer."""
        if not self._consumed:
            self._claim(events=False)
        async for _ in _AsyncItems(self):
            pass
        return self.response


class _AsyncItems:
    """Not a generator: one that is left unfinished would be closed later, on another task."""

    def __init__(self, handle: AsyncStream) -> None:
        self._handle, self._driver = handle, handle._driver

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        handle, driver = self._handle, self._driver
        outbox = driver.outbox
        if handle._suspended:
            raise MisuseError("a stream has one consumer, and another task is reading this one")
        handle._suspended = True
        try:
            while not outbox.queue or (item := outbox.take()) is None:
                if driver.reads is not None and not outbox.jobs:
                    try:
                        data = await driver.reads.__anext__()
                    except StopAsyncIteration:
                        driver.received(None)
                    except Exception as error:
                        driver.failed(error)
                    else:
                        driver.obey(driver.supervisor.receive(data))
                elif not await driver.step():
                    break
            else:
                return item
        except BaseException:
            await driver.close()  # an interrupted read cannot be resumed
            raise
        finally:
            handle._suspended = False
        handle._raise_failure()
        raise StopAsyncIteration


class SyncStream(_Handle[Iterator[bytes]]):
    """What `stream_sync` returns. Enter it with `with`, then iterate it for text."""

    def __enter__(self) -> Self:
        self._enter()
        run_now(self._driver.begin())
        return self

    def __exit__(self, *exception: object) -> None:
        run_now(self._driver.close())

    def __iter__(self) -> Iterator[str]:
        self._claim(events=False)
        return self._items()

    def events(self) -> Iterator[StreamEvent]:
        """Canonical events in place of text. A failure raises after its error event."""
        self._claim(events=True)
        return self._items()

    def finish(self) -> Response:
        """Read whatever is left, and return the answer."""
        if not self._consumed:
            self._claim(events=False)
        for _ in self._items():
            pass
        return self.response

    def _items(self) -> Iterator[Any]:
        driver, outbox = self._driver, self._driver.outbox
        while True:
            while outbox.queue and (item := outbox.take()) is not None:
                yield item
            try:
                if driver.reads is not None and not outbox.jobs:
                    try:
                        data = next(driver.reads, None)
                    except Exception as error:
                        driver.failed(error)
                    else:
                        driver.received(data)
                elif not run_now(driver.step()):
                    break
            except BaseException:
                run_now(driver.close())
                raise
        self._raise_failure()
