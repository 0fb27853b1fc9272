"""MAP-3 and MAP-4: one start event, first, and one end event, last."""

from lmwire.vocabulary.events import StreamEndEvent, StreamEvent, StreamStartEvent
from lmwire.vocabulary.response import Adaptation


class Coalescer:
    """Once it has started, deltas pass unchanged, so callers may skip it for those."""

    def __init__(self, model: str | None = None, adaptations: tuple[Adaptation, ...] = ()) -> None:
        self.started = False
        self.end: StreamEndEvent | None = None  # to emit when the source is exhausted
        self._model = model
        self._adaptations = adaptations

    def push(self, event: StreamEvent) -> list[StreamEvent]:
        if event.type == "start":
            return [] if self.started else [self._start(event)]
        if event.type == "error":
            return [event]
        events: list[StreamEvent] = [] if self.started else [self._start(StreamStartEvent())]
        if event.type == "end":
            self.end = event if self.end is None else merge_ends(self.end, event)
        else:
            events.append(event)
        return events

    def flush(self) -> list[StreamEvent]:
        """The merged end event. None is made up for a stream that had none."""
        return [] if self.end is None else [self.end]

    def _start(self, event: StreamStartEvent) -> StreamStartEvent:
        self.started = True
        return filled_in(event, self._model, self._adaptations)


def filled_in(
    start: StreamStartEvent, model: str | None, adaptations: tuple[Adaptation, ...]
) -> StreamStartEvent:
    """A start event, with what the request says wherever the provider has said nothing."""
    adaptations = start.adaptations or adaptations
    return StreamStartEvent(start.id, start.model or model, adaptations, start.usage)


def merge_ends(old: StreamEndEvent, new: StreamEndEvent) -> StreamEndEvent:
    def rank(end: StreamEndEvent) -> int:
        """The frame with the usage is the provider data, else the one with the finish reason."""
        if end.provider_data is None:
            return -1
        return 2 if end.usage is not None else int(end.finish_reason is not None)

    return StreamEndEvent(
        new.finish_reason or old.finish_reason,
        new.usage or old.usage,
        (new if rank(new) >= rank(old) else old).provider_data,
        old.unmapped + new.unmapped,
        new.stop_sequence or old.stop_sequence,
        new.model or old.model,
        new.extras or old.extras,
    )
