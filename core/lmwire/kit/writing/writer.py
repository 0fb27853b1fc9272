"""Canonical events in, a dialect's bytes out."""

from msgspec.structs import replace

from lmwire.errors import MisuseError
from lmwire.jsontext.tracker import ToolCallTracker
from lmwire.kit.writing.errors import names_of
from lmwire.kit.writing.frames import encode
from lmwire.kit.writing.layout import Layout
from lmwire.limits import DEFAULT_LIMITS, Limits
from lmwire.vocabulary.events import (
    ErrorDetail,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamErrorEvent,
    StreamStartEvent,
    TextDelta,
    ThinkingDelta,
)
from lmwire.vocabulary.response import FinishReason

_EVENTS = (StreamDeltaEvent, StreamStartEvent, StreamEndEvent, StreamErrorEvent)
_UNFINISHED = ErrorDetail("stream_assembly", "the stream ended before the answer was finished")


class StreamWriter(Layout):
    """Writes one stream. `id` and `model` replace the upstream's; `created` is in Unix seconds.

    `source_label` is the upstream's, if known. Another dialect sends no state that this one could
    use, so nothing is then held back to wait for any.
    """

    content_type = "text/event-stream"

    def __init__(
        self,
        *,
        id: str | None = None,
        model: str | None = None,
        created: int = 0,
        source_label: str | None = None,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        super().__init__(id, model, created)
        self.expects_state = source_label in (None, self.label)
        self.finished = False
        self.error: ErrorDetail | None = None
        self._tracker = ToolCallTracker(limits)

    def write(self, event: object) -> bytes:
        """The whole frames that an event adds. Other outputs of a machine add nothing."""
        if type(event) is StreamDeltaEvent and (block := self.flowing) is not None:
            delta = event.delta
            # Nearly every event is plain text that continues the open block.
            if (
                (type(delta) is TextDelta and not (delta.logprobs or delta.refusal))
                or type(delta) is ThinkingDelta
            ) and (delta.type == block.kind and delta.part_index == block.slot):
                block.pieces.append(delta.text)
                return self.fragment(block, delta.text)
        if not isinstance(event, _EVENTS):
            return b""
        if self.finished:
            if self.error is None:
                raise MisuseError("an event came after the end event")
            return b""
        self._take(event)
        return self.drain()

    def close(self, error: ErrorDetail = _UNFINISHED) -> bytes:
        """No more events will come. Unless the stream is finished, this fails it."""
        return b"" if self.finished else self.write(StreamErrorEvent(error))

    def body(self) -> bytes:
        """The finished stream as one JSON document: the reply to a call without streaming."""
        if not self.finished:
            raise MisuseError("body() needs an end event, an error event or close() first")
        return encode(self.error_body(self.error) if self.error else self.whole())

    def _take(self, event: object) -> None:
        if isinstance(event, StreamErrorEvent):
            return self._fail(event.error)
        if not self.started:
            if isinstance(event, StreamStartEvent):
                self.id, self.model = self.id or event.id or "", self.model or event.model or ""
            self.started = True
            self.out.append(self.opening())
        self._tracker.push(event)
        if isinstance(event, StreamDeltaEvent):
            delta = event.delta
            if delta.type == "tool_call":
                self.queue.add_call(self._tracker.calls[delta.part_index])
            self.place(delta)
        elif isinstance(event, StreamEndEvent):
            self._finish(event)
        return None

    def _finish(self, end: StreamEndEvent) -> None:
        if error := _UNFINISHED if end.finish_reason == "error" else self._broken_call():
            return self._fail(error)
        self.release()
        self.finish_word = self._word(end.finish_reason or "stop")
        self.close_block()
        self.usage = end.usage or self.usage
        for counter in self.missing_counters:
            if getattr(self.usage, counter):
                self.lose(f"usage.{counter}")
        for item in end.unmapped:
            self.lose(f"{item.type} at {item.path}", "the events have no place for it")
        self.finished = True
        return self.out.append(self.closing())

    def _broken_call(self) -> ErrorDetail | None:
        for slot, block in self.queue.blocks.items():
            call = block.call
            if call.part is None or block.name not in ("", call.name):
                message = f"the tool call at part {slot} is cut off, malformed or was renamed"
                return ErrorDetail("stream_assembly", message)
            if block.id and call.id not in (None, block.id):
                self.lose(f"the call id {call.id!r}", f"{block.id!r} was already sent", slot=slot)
        return None

    def _word(self, reason: FinishReason) -> str:
        words = self.finish_words
        if reason == "stop" and self.queue.blocks:
            reason = "tool_call"
        if reason not in words:  # an answer that is not finished must not look it
            self.lose(f"the finish reason {reason!r}", f"written as {words['length']!r}")
        elif reason == "tool_call" and not self.queue.blocks and words[reason] == words["stop"]:
            self.lose("the finish reason 'tool_call'", "there is no call to show it")
        return words.get(reason, words["length"])

    def _fail(self, error: ErrorDetail) -> None:
        self.abandon()
        self.error = replace(error, message=error.message or error.code)
        self.finished, self.status = True, names_of(error).status
        self.out.append(self.failure(self.error))
