"""The async half of lm15's materialisation interface. The logic is the core's."""

from collections.abc import AsyncIterable, AsyncIterator, Sequence
from typing import Self

from lmwire import Adaptation, Request, Response, StreamEvent
from lmwire.materialize import Materializer
from lmwire.pipeline.coalescer import Coalescer


class AsyncResponseStream(Materializer):
    """Iterate it for text, or `events()` for events. `response()` reads whatever is left."""

    def __init__(self, events: AsyncIterable[StreamEvent], request: Request) -> None:
        super().__init__(request)
        self._source = events
        self._events = aiter(events)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def __aiter__(self) -> AsyncIterator[str]:
        async for event in self.events():
            if event.type == "delta" and event.delta.type == "text":
                yield event.delta.text

    def events(self) -> AsyncIterator[StreamEvent]:
        """The events that are left. A failure is raised after those that came before it."""
        return self._pull(shown=True)

    async def response(self) -> Response:
        """Read whatever is left, and return the whole response."""
        await anext(self._pull(shown=False), None)
        return self._result()

    async def aclose(self) -> None:
        """Release the source without draining it. An unfinished stream then has no response."""
        await self._close(None, "was closed")

    async def _pull(self, shown: bool) -> AsyncIterator[StreamEvent]:
        error = None
        while not self._closed:
            try:
                event = self._take(await anext(self._events))
            except BaseException as caught:
                error = None if isinstance(caught, StopAsyncIteration) else caught
                await self._close(error, "ended")
            else:
                if shown:
                    yield event
        self._raise_failure(error)

    async def _close(self, error: BaseException | None, how: str) -> None:
        if self._stop(error, how) and hasattr(self._source, "aclose"):
            try:
                await self._source.aclose()
            except Exception as failure:
                self._cleanup_failed(failure)


async def amaterialize_response(events: AsyncIterable[StreamEvent], request: Request) -> Response:
    """Read a stream through its end event, and close it."""
    return await AsyncResponseStream(events, request).response()


async def acoalesce_stream(
    events: AsyncIterable[StreamEvent],
    *,
    model: str | None = None,
    adaptations: Sequence[Adaptation] = (),
) -> AsyncIterator[StreamEvent]:
    """Give a stream one start event, first, and merge its end events into one, last."""
    coalescer = Coalescer(model, tuple(adaptations))
    try:
        async for event in events:
            for passed in coalescer.push(event):
                yield passed
        for passed in coalescer.flush():
            yield passed
    finally:
        if hasattr(events, "aclose"):
            await events.aclose()
