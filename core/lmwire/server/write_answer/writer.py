"""Canonical events in, a dialect's bytes out.

Three objects share the work, so that a dialect has only to spell its frames. The `StreamWriter`
decides whether the answer is whole or has failed. A `BlockSequencer` puts the deltas in an order
that every wire can carry. The dialect's `StreamFormat` gives the bytes for each step.

If the events have the target's own frames among them (`verbatim`), a `FrameReplay` writes those in
place of the sequencer.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from lmwire.pipeline.reports import ChunkEvent
from lmwire.server.loss import Loss
from lmwire.server.write_answer.errors import names_of
from lmwire.server.write_answer.extras import openai_extras, unwritten_fields
from lmwire.server.write_answer.format import StreamFormat
from lmwire.server.write_answer.frames import encode
from lmwire.server.write_answer.packer import StatePacker
from lmwire.server.write_answer.replay import FrameReplay
from lmwire.server.write_answer.sequencer import BlockSequencer
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import MisuseError
from lmwire.vocabulary.events import (
    WITHDRAWN,
    Delta,
    ErrorDetail,
    Frames,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamErrorEvent,
    StreamStartEvent,
)
from lmwire.vocabulary.jsontext.tracker import ToolCallTracker
from lmwire.vocabulary.limits import DEFAULT_LIMITS, Limits
from lmwire.vocabulary.response import FinishReason, Usage

_EVENTS = (StreamDeltaEvent, StreamStartEvent, StreamEndEvent, StreamErrorEvent)
_UNFINISHED = ErrorDetail("stream_assembly", "the stream ended before the answer was finished")
_CALL_WITHDRAWN = ErrorDetail("server", "the provider withdrew a tool call: do not run it")


class StreamWriter:
    """Writes one stream in one format. `stream_writer` makes one, and describes the options."""

    def __init__(
        self,
        format: StreamFormat,
        *,
        dialect: str = "",
        id: str | None = None,
        model: str | None = None,
        created: int = 0,
        nonce: str = "",
        source_label: str | None = None,
        carry_state: bool | None = None,
        call_items: Mapping[str, dict[str, Any]] | None = None,
        config: Config | None = None,
        request_body: Mapping[str, Any] | None = None,
        one_call: bool = False,
        guarded: bool = False,
        stream: bool = True,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        """`source_label` is the label of the upstream's state, if known. Another dialect sends no
        state that this one could use, so nothing is then held back to wait for any.
        """
        format.id, format.model = id or "", model or ""
        format.created, format.nonce = created, nonce
        format.limits = limits
        format.call_items = call_items or {}
        format.config = config or format.config
        format.request_body = request_body or {}
        format.expects_state = source_label in (None, format.label)
        format.is_own_source = source_label == format.label
        # State that the target has no field for can travel packed in one that its clients return.
        packer = None
        if carry_state is None:
            carry_state = format.carries_state
        may_need_packing = source_label != format.label or format.packed_kinds
        if carry_state and format.state_carrier and may_need_packing:
            packer = StatePacker(format)
        self.format = format
        self.finished = False
        self.error: ErrorDetail | None = None
        self._given_model = model
        self._one_call = one_call or format.takes_one_call()
        self._dialect = dialect
        # The frames that it would pass on. None of them has the caller's own id or model.
        self._usable_frames = None if id or model or one_call else Frames(dialect, stream)
        self._replay: FrameReplay | None = None
        self._is_streamed = stream
        self._carried_body = b""
        self._extra_calls: set[int | None] = set()  # the slots of the calls that are left out
        self._sequencer = BlockSequencer(format, packer, guarded)
        self._tracker = ToolCallTracker(limits)

    @property
    def content_type(self) -> str:
        """The media type of what `write` returns."""
        return self.format.content_type

    @property
    def headers(self) -> dict[str, str]:
        """The HTTP headers of a reply that is made of what `write` returns."""
        return {
            "content-type": self.content_type,
            "cache-control": "no-cache",
            "x-accel-buffering": "no",  # or nginx would hold the stream back
            **self.format.headers,
        }

    @property
    def label(self) -> str:
        """The `provider` of the continuation state that the target has fields for."""
        return self.format.label

    @property
    def started(self) -> bool:
        """Whether the answer has begun. If it failed before that, `status` can still be sent."""
        return self.format.started

    @property
    def status(self) -> int:
        """The HTTP status that goes with `body()`. Set it to pass on an upstream's own."""
        return self.format.status

    @status.setter
    def status(self, status: int) -> None:
        self.format.status = status

    @property
    def losses(self) -> list[Loss]:
        """What the target could not express so far."""
        return list(self.format.losses)

    def write(self, event: object) -> bytes:
        """The whole frames that an event adds. Other outputs of a machine add nothing."""
        if type(event) is StreamDeltaEvent and not self.finished:
            if self._replay is not None:
                return self._replay.write([event], self.write)
            if (data := self._sequencer.extend(event.delta)) is not None:
                return data
        if not isinstance(event, _EVENTS):
            return b""
        if self.finished:
            if self.error is None:  # after a failure of the writer's own, events may still come
                raise MisuseError("an event came after the end event")
            return b""
        if self._replay is not None:
            self._end_replay(self._replay, event)
        elif isinstance(event, StreamErrorEvent):
            self._fail(event.error)
        else:
            self._take(event)
        output = self._sequencer.output
        data = b"".join(output)
        output.clear()
        return data

    def write_all(self, events: Iterable[object]) -> bytes:
        """What `write` returns for each of these, joined."""
        if self._replay is not None:
            return self._replay.write(events, self.write)
        pieces = []
        for event in events:
            if type(event) is StreamDeltaEvent:
                data = self._sequencer.extend(event.delta)
                pieces.append(self.write(event) if data is None else data)
            elif type(event) is not ChunkEvent:  # which follows each delta under guards
                pieces.append(self.write(event))
        return b"".join(pieces)

    def keep_alive(self) -> bytes:
        """Bytes to send while there is nothing to write, so that nobody on the way times out."""
        return b"" if self.finished else self.format.keep_alive()

    def close(self, error: ErrorDetail = _UNFINISHED) -> bytes:
        """No more events will come. Unless the stream is finished, this fails it."""
        return b"" if self.finished else self.write(StreamErrorEvent(error))

    def body(self) -> bytes:
        """The finished stream as one JSON document: the reply to a call without streaming."""
        if not self.finished:
            raise MisuseError("body() needs an end event, an error event or close() first")
        if self.error:
            return encode(self.format.error_body(self.error))
        if self._replay is None:
            return encode(self.format.whole())
        if self._is_streamed:
            raise MisuseError("body() of a verbatim stream needs the option stream=False")
        return self._carried_body

    def _end_replay(self, replay: FrameReplay, event: object) -> None:
        """The last frame has said how the answer ends, even if a token limit cut a call."""
        if replay.last_frame is not None:
            self.finished = True
            replay.note_ending(event if isinstance(event, StreamEndEvent) else None)
            if self._is_streamed:
                self._sequencer.output.append(self.format.carried_last(replay.last_frame))
            else:
                self._carried_body = self.format.carried_body(replay.last_frame)
        elif isinstance(event, StreamErrorEvent):
            self._fail(event.error)
        elif isinstance(event, StreamEndEvent):
            self._fail(_UNFINISHED)
        replay.is_over = self.finished

    def _take(self, event: StreamStartEvent | StreamDeltaEvent | StreamEndEvent) -> None:
        if not self.format.started:
            self._start(event if isinstance(event, StreamStartEvent) else StreamStartEvent())
        if isinstance(event, StreamDeltaEvent) and self._is_left_out(event.delta):
            return
        self._tracker.push(event)
        if isinstance(event, StreamDeltaEvent):
            self._add(event.delta)
        elif isinstance(event, StreamEndEvent):
            self._end(event)

    def _end(self, end: StreamEndEvent) -> None:
        """An end event closes the answer only if that is whole: a partial must not look it."""
        if end.finish_reason == "error":
            self._fail(_UNFINISHED)
            return
        error = self._check_calls()
        if error:
            self._fail(error)
        else:
            self._finish(end)

    def _is_left_out(self, delta: Delta) -> bool:
        return delta.type == "frame" or (self._one_call and self._is_extra(delta))

    def _is_extra(self, delta: Delta) -> bool:
        """Whether it belongs to a call after the first. The model asks again for what it needs."""
        slot, calls = delta.part_index, self._sequencer.queue.calls
        if delta.type == "tool_call" and calls and slot not in calls:
            self._extra_calls.add(slot)
            self.format.lose("a parallel tool call", "the client takes one at a time", slot=slot)
        return slot in self._extra_calls

    def _add(self, delta: Delta) -> None:
        if delta.type == "tool_call":
            self._sequencer.queue.add_call(self._tracker.calls[delta.part_index])
        if (
            delta.type == "continuation"
            and delta.kind == WITHDRAWN
            and delta.part_index is not None
        ):
            self._withdraw(delta.provider, delta.part_index)
        else:
            self._sequencer.add(delta)

    def _withdraw(self, provider: str, slot: int) -> None:
        """Anthropic takes back a model's calls when another model takes over from it."""
        if provider == self.label:
            return  # the provider's own block follows, and tells its clients the same
        if not self._sequencer.withdraw(slot):
            self._fail(_CALL_WITHDRAWN)  # the client has seen the call, and would run it

    def _start(self, start: StreamStartEvent) -> None:
        """What the caller gave wins over the upstream's, and failing both an id is made up."""
        format = self.format
        format.id = format.id or start.id or ""
        if format.nonce and not format.id:
            format.id = format.id_prefix + format.make_id()
        format.model = format.model or start.model or ""
        format.usage = start.usage or format.usage
        format.started = True
        if start.frames is not None and start.frames == self._usable_frames:
            self._replay = FrameReplay(format)
        else:
            self._sequencer.output.append(format.opening())

    def _finish(self, end: StreamEndEvent) -> None:
        format, sequencer = self.format, self._sequencer
        reason = end.finish_reason or "stop"
        format.usage = end.usage or Usage()
        format.model = self._given_model or end.model or format.model
        self._take_extras(end)
        # Flush first: only the last block may close with the finish reason known, and so as cut.
        sequencer.flush()
        format.finish_word = self._finish_word(reason)
        format.stop_sequence = end.stop_sequence
        sequencer.finish(will_continue=bool(sequencer.queue.calls) or reason == "pause")
        for counter in format.missing_counters:
            if getattr(format.usage, counter):
                format.lose(f"usage.{counter}")
        for item in end.unmapped:
            format.lose(f"{item.type} at {item.path}", "the events have no place for it")
        self.finished = True
        sequencer.output.append(format.closing())

    def _take_extras(self, end: StreamEndEvent) -> None:
        """What the upstream said of the whole answer goes back in, or is listed."""
        format, extras = self.format, end.extras
        if extras is not None and extras.dialect == self._dialect:
            format.extras = extras.fields
            format.lose("unknown fields of the content", "its frames had to be written anew")
            return
        fields = extras.fields if extras else end.provider_data
        if format.time_field and isinstance(fields, dict):
            # A stream's first frames have had another time by now.
            format.extras = openai_extras(fields, "" if self._is_streamed else format.time_field)
        for field in unwritten_fields(fields):
            if field not in format.extras:
                format.lose(field, "only the upstream's own frames have it")

    def _check_calls(self) -> ErrorDetail | None:
        """The failure, if a call is not whole or is not the call that was announced."""
        for slot, block in self._sequencer.queue.calls.items():
            if block.call.part is None or block.name not in ("", block.call.name):
                message = f"the tool call at part {slot} is cut off, malformed or was renamed"
                return ErrorDetail("stream_assembly", message)
            if block.id and block.upstream_id not in (None, block.id):
                what = f"the call id {block.upstream_id!r}"
                self.format.lose(what, f"{block.id!r} was already sent", slot=slot)
        return None

    def _finish_word(self, reason: FinishReason) -> str:
        format, has_calls = self.format, bool(self._sequencer.queue.calls)
        words = format.finish_words
        if reason == "stop" and has_calls:  # MAP-9
            reason = "tool_call"
        if reason == "stop" and format.refusal_word and self._sequencer.has_refused:
            format.lose("the finish reason 'stop'", f"written as {format.refusal_word!r}")
            return format.refusal_word
        if reason not in words:  # an answer that may not be finished must not look it
            format.lose(f"the finish reason {reason!r}", f"written as {words['length']!r}")
            return words["length"]
        if reason == "tool_call" and not has_calls and words[reason] == words["stop"]:
            format.lose("the finish reason 'tool_call'", "there is no call to show it")
        return words[reason]

    def _fail(self, error: ErrorDetail) -> None:
        self._sequencer.fail()
        self.error = replace(error, message=error.message or error.code)
        self.finished, self.status = True, names_of(error).status
        self._sequencer.output.append(self.format.failure(self.error))
