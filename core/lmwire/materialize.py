"""lm15's materialisation interface, over the machine's own coalescer and accumulator.

These take canonical events from anywhere, and need no machine. `materialize_response` and
`ResponseStream` make a Response from events, and `response_to_events` goes the other way.
"""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from msgspec.structs import replace

from lmwire.pipeline.accumulator import Accumulator
from lmwire.pipeline.coalescer import Coalescer
from lmwire.pipeline.stage import Fault
from lmwire.vocabulary.errors import Failure, StreamAssemblyError, StreamCleanupWarning
from lmwire.vocabulary.events import (
    AudioDelta,
    CitationDelta,
    ContinuationDelta,
    Delta,
    ImageDelta,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamEvent,
    StreamStartEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.parts import CitationPart, Part, ToolCallPart
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation, FinishReason, Response, Usage


class StreamAccumulator:
    """`push` events, then ask for the `response`. Error events are the caller's to act on."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._accumulator = Accumulator(request.model)
        self._pushed: list[object] = []  # they are handed on together, which costs less

    def push(self, event: object) -> None:
        """Take a canonical event. A machine's other outputs are passed over."""
        self._pushed.append(event)

    def response(self) -> Response:
        """What has been pushed. Before an end event, its finish reason is "error".

        Raises StreamAssemblyError, with the rest as `partial`, for a call that has no name or
        whose arguments are not whole.
        """
        result = self._up_to_date().assemble()
        if isinstance(result, Fault):
            raise replace(result.failure, partial=self.snapshot()).exception()
        return result

    def snapshot(self) -> Response:
        """The response so far, less any call that is not whole. Never raises."""
        return self._up_to_date().snapshot()

    def _up_to_date(self) -> Accumulator:
        self._accumulator.add(self._pushed)
        self._pushed.clear()
        return self._accumulator


class Materializer:
    """What the sync and async response streams share: everything but pulling and closing."""

    def __init__(self, request: Request) -> None:
        self.cleanup_errors: tuple[BaseException, ...] = ()
        self._accumulator = StreamAccumulator(request)
        self._response: Response | None = None
        self._failure: BaseException | None = None
        self._closed = False

    def snapshot(self) -> Response:
        """The response so far."""
        return self._response or self._accumulator.snapshot()

    def _take(self, event: StreamEvent) -> StreamEvent:
        if self._response is not None:
            message = f"a {event.type} event came after the end event"
            self._failure = StreamAssemblyError(message, rule="MAP-3", partial=self._response)
            raise self._failure
        self._accumulator.push(event)
        if type(event) is StreamDeltaEvent:
            return event
        if event.type == "end":
            self._response = self._accumulator.response()
        elif event.type == "error":
            raise Failure.from_detail(event.error, self.snapshot()).exception()
        return event

    def _stop(self, error: BaseException | None, how: str) -> bool:
        """Record why the stream stopped. True the first time, when the source must be closed."""
        if self._closed:
            return False
        self._closed = True
        if self._response is None:
            message = f"the stream {how} before its end event"
            self._failure = error or StreamAssemblyError(
                message, rule="MAP-3", partial=self.snapshot()
            )
        elif error is not None and self._failure is None:  # the answer was whole (LW-5)
            self._cleanup_failed(error)
        return True

    def _cleanup_failed(self, error: BaseException) -> None:
        self.cleanup_errors += (error,)
        if self._failure is None and isinstance(error, Exception):
            message = f"the answer is complete, but its source then failed: {error!r}"
            warnings.warn(message, StreamCleanupWarning, stacklevel=2)

    def _raise_failure(self, error: BaseException | None = None) -> None:
        if error is not None and not isinstance(error, Exception):
            raise error  # an interrupt or a cancellation goes on, whatever the answer's state
        if self._failure is not None:
            raise self._failure

    def _result(self) -> Response:
        self._raise_failure()
        assert self._response is not None
        return self._response


class ResponseStream(Materializer):
    """Iterate it for text, or `events()` for events. `response` reads whatever is left."""

    def __init__(self, events: Iterable[StreamEvent], request: Request) -> None:
        super().__init__(request)
        self._source = events
        self._events = iter(events)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[str]:
        for event in self.events():
            if event.type == "delta" and event.delta.type == "text":
                yield event.delta.text

    def events(self) -> Iterator[StreamEvent]:
        """The events that are left. A failure is raised after those that came before it."""
        error = None
        while not self._closed:
            try:
                event = self._take(next(self._events))
            except BaseException as caught:
                error = None if isinstance(caught, StopIteration) else caught
                self._close(error, "ended")
            else:
                yield event
        self._raise_failure(error)

    def close(self) -> None:
        """Release the source without draining it. An unfinished stream then has no response."""
        self._close(None, "was closed")

    def _close(self, error: BaseException | None, how: str) -> None:
        if self._stop(error, how) and hasattr(self._source, "close"):
            try:
                self._source.close()
            except Exception as failure:
                self._cleanup_failed(failure)

    @property
    def response(self) -> Response:
        """The whole response. This and the properties below read whatever is left."""
        deque(self.events(), maxlen=0)
        return self._result()

    @property
    def text(self) -> str:
        """The response's visible text."""
        return self.response.text

    @property
    def tool_calls(self) -> list[ToolCallPart]:
        """The response's tool calls."""
        return self.response.tool_calls

    @property
    def citations(self) -> list[CitationPart]:
        """The response's citations."""
        return self.response.citations

    @property
    def usage(self) -> Usage:
        """The response's token counts."""
        return self.response.usage

    @property
    def finish_reason(self) -> FinishReason:
        """Why the model stopped."""
        return self.response.finish_reason

    @property
    def model(self) -> str:
        """The model that answered."""
        return self.response.model

    @property
    def json(self) -> Any:
        """The response's text parsed as JSON, or None if it is not JSON."""
        return self.response.json


def materialize_response(events: Iterable[StreamEvent], request: Request) -> Response:
    """Read a stream through its end event, and close it."""
    return ResponseStream(events, request).response


def coalesce_stream(
    events: Iterable[StreamEvent],
    *,
    model: str | None = None,
    adaptations: Sequence[Adaptation] = (),
) -> Iterator[StreamEvent]:
    """Give a stream one start event, first, and merge its end events into one, last."""
    coalescer = Coalescer(model, tuple(adaptations))
    try:
        for event in events:
            if event.type == "delta" and coalescer.started:
                yield event
            else:
                yield from coalescer.push(event)
        yield from coalescer.flush()
    finally:
        if hasattr(events, "close"):
            events.close()


def response_to_events(response: Response) -> Iterator[StreamEvent]:
    """The events that assemble to exactly this Response.

    Raises TypeError, before any event, for what no delta can carry.
    """
    deltas: list[Delta] = []
    # A Response has its logprobs in one run, so they all go on the first text.
    unplaced = bool(response.logprobs) or not response.logprobs_complete
    for index, part in enumerate(response.message.parts):
        delta = _delta(part, index)
        if unplaced and delta.type == "text":
            logprobs, complete = response.logprobs or (), response.logprobs_complete
            delta = replace(delta, logprobs=logprobs, logprobs_complete=complete)
            unplaced = False
        deltas.append(delta)
        deltas += [ContinuationDelta(s.provider, s.kind, s.data, index) for s in part.continuation]
    if unplaced:
        raise TypeError("logprobs need a text part to carry them")
    deltas += [ContinuationDelta(s.provider, s.kind, s.data) for s in response.message.continuation]
    yield StreamStartEvent(response.id, response.model, response.adaptations)
    yield from map(StreamDeltaEvent, deltas)
    yield StreamEndEvent(
        response.finish_reason,
        response.usage,
        response.provider_data,
        response.unmapped,
        extras=response.extras,
    )


def _delta(part: Part, index: int) -> Delta:
    if part.type == "text" or part.type == "refusal":
        return TextDelta(part.text, index, refusal=part.type == "refusal")
    if part.type == "thinking":
        return ThinkingDelta(part.text, index)
    if part.type == "tool_call":
        return ToolCallDelta(json_text(part.input), index, part.id, part.name)
    if part.type == "citation":
        return CitationDelta(part.text, part.url, part.title, index)
    if part.type == "image" and part.path is None and part.detail is None:
        return ImageDelta(part.data, part.url, part.file_id, index, part.media_type)
    if part.type == "audio" and part.path is None:
        return AudioDelta(part.data, part.url, part.file_id, index, part.media_type)
    raise TypeError(f"no delta can carry all of part {index}, a {type(part).__name__}")
