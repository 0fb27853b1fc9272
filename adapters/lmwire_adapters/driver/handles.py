"""`stream` and `stream_sync`, and the handles that they return."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

from lmwire import (
    Failure,
    Limits,
    MisuseError,
    Request,
    Response,
    State,
    StreamEvent,
    Validation,
)
from lmwire_adapters.driver.outbox import Hook
from lmwire_adapters.driver.retry import Retry
from lmwire_adapters.driver.run import Run
from lmwire_adapters.driver.worlds import AsyncWorld, SyncWorld, run_now
from lmwire_adapters.sources.protocol import AsyncSource, SyncSource

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter
    from opentelemetry.trace import Tracer

    from lmwire.pipeline.guards.chunking import Chunking
    from lmwire.pipeline.guards.requirements import RequirementLike


class Options(TypedDict, total=False):
    chunking: Chunking | None
    requirements: Sequence[RequirementLike]
    hold: bool
    on_reject: Literal["raise", "stop"]
    hooks: Sequence[Hook]
    tracer: Tracer | None
    meter: Meter | None
    record_content: bool
    retries: int | Retry
    limits: Limits
    stream_id: str | None


class _Handle:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._entered = self._consumed = False

    @property
    def id(self) -> str:
        """What hooks and spans know this stream by."""
        return self._run.id

    @property
    def state(self) -> State:
        return self._run.machine.state

    @property
    def triggers(self) -> list[str]:
        """The path that the last attempt has taken through the statechart."""
        return list(self._run.machine.triggers)

    @property
    def response(self) -> Response:
        """The answer. Raises the stream's failure, or MisuseError if it is not finished."""
        machine = self._run.machine
        if machine.error is not None:
            raise machine.error.exception() from self._run.cause
        if machine.response is None:
            raise MisuseError("the stream is not finished: read it to its end, or call finish()")
        return machine.response

    @property
    def error(self) -> Failure | None:
        return self._run.machine.error

    @property
    def full_text(self) -> str:
        """The text that has been released to the consumer."""
        return self._run.outbox.seen_of(self.snapshot().text)

    @property
    def failed_early(self) -> bool:
        """Whether a per-chunk check rejected the answer."""
        return bool(self.streaming_failures)

    @property
    def failure_reason(self) -> str | None:
        return None if self.error is None else self.error.message

    @property
    def streaming_failures(self) -> list[Validation]:
        return self._run.machine.streaming_failures

    @property
    def final_validations(self) -> list[Validation]:
        return self._run.machine.final_validations

    def snapshot(self) -> Response:
        """The response so far, with the usage seen so far. Works at any moment."""
        return self._run.machine.snapshot()

    def _enter(self) -> None:
        if self._entered:
            raise MisuseError("a stream can be entered only once")
        self._entered = True

    def _claim(self, events: bool) -> None:
        if not self._entered:
            raise MisuseError("enter the stream first, with `with` or `async with`")
        if self._consumed:
            raise MisuseError("a stream has one consumer, and this one is taken")
        self._consumed, self._run.outbox.wants_events = True, events


class AsyncStream(_Handle):
    async def __aenter__(self) -> Self:
        self._enter()
        await self._run.begin()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._run.close()

    def __aiter__(self) -> AsyncIterator[str]:
        self._claim(events=False)
        return _AsyncItems(self._run)

    def events(self) -> AsyncIterator[StreamEvent]:
        """Canonical events in place of text. A failure raises after its error event."""
        self._claim(events=True)
        return _AsyncItems(self._run)

    async def finish(self) -> Response:
        """Read whatever is left, and return the answer."""
        if not self._consumed:
            self._claim(events=False)
        async for _ in _AsyncItems(self._run):
            pass
        return self.response


class _AsyncItems:
    """Not a generator: one that is left unfinished would be closed later, on another task."""

    def __init__(self, run: Run) -> None:
        self._run, self._outbox = run, run.outbox

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        run, outbox = self._run, self._outbox
        if run.waiting:
            raise MisuseError("a stream has one consumer, and another task is reading this one")
        run.waiting = True
        try:
            while not outbox.queue or (item := outbox.take()) is None:
                if run.reading:
                    try:
                        data = await run.world.reads.__anext__()
                    except StopAsyncIteration:
                        run.received(None)
                    except Exception as error:
                        run.failed(error)
                    else:
                        run.received(data)
                elif not await run.step():
                    break
            else:
                return item
        except BaseException:
            await run.close()  # an interrupted read cannot be resumed
            raise
        finally:
            run.waiting = False
        run.raise_failure()
        raise StopAsyncIteration


class SyncStream(_Handle):
    def __enter__(self) -> Self:
        self._enter()
        run_now(self._run.begin())
        return self

    def __exit__(self, *exception: object) -> None:
        run_now(self._run.close())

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
        run, outbox = self._run, self._run.outbox
        while True:
            while outbox.queue and (item := outbox.take()) is not None:
                yield item
            try:
                if run.reading:
                    try:
                        data = next(run.world.reads, None)
                    except Exception as error:
                        run.failed(error)
                    else:
                        run.received(data)
                elif not run_now(run.step()):
                    break
            except BaseException:
                run_now(run.close())
                raise
        run.raise_failure()


def stream(request: Request, source: AsyncSource, **options: Unpack[Options]) -> AsyncStream:
    """Use it with `async with`, which sends the request; then iterate for text."""
    return AsyncStream(Run(request, AsyncWorld(source), **options))


def stream_sync(request: Request, source: SyncSource, **options: Unpack[Options]) -> SyncStream:
    """Use it with `with`, which sends the request; then iterate for text."""
    return SyncStream(Run(request, SyncWorld(source), **options))


async def complete(request: Request, source: AsyncSource, **options: Unpack[Options]) -> Response:
    """A call that is not streamed, with the same checks, retries and spans."""
    async with AsyncStream(Run(request, AsyncWorld(source), stream=False, **options)) as handle:
        return await handle.finish()


def complete_sync(request: Request, source: SyncSource, **options: Unpack[Options]) -> Response:
    """A call that is not streamed, with the same checks, retries and spans."""
    with SyncStream(Run(request, SyncWorld(source), stream=False, **options)) as handle:
        return handle.finish()
