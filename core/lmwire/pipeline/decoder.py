"""Bytes to canonical events: the framer, the JSON decoder and the dialect's reader.

A frame takes the first of three paths that fits it. Each gives the same events as the next would.

1. `feed` itself: the read is exactly one frame, in mid-stream, and it decodes into its struct.
2. `_read_frames`: any slicing, and the stream's first and last frames.
3. `_read_slowly`: a whole body, `[DONE]`, an error, or JSON that does not fit the struct.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.framing.base import BODY, ERROR, STRAY, Frame, Framer
from lmwire.dialects.framing.choose import SniffingFramer
from lmwire.dialects.read_answer.endings import stream_cut
from lmwire.dialects.read_answer.failures import is_error, preview
from lmwire.dialects.read_answer.lenient import LenientJson, convert_loosely
from lmwire.dialects.write_request.models import guest_family
from lmwire.pipeline.carry.frames import FrameStage
from lmwire.pipeline.coalescer import filled_in
from lmwire.pipeline.secrets import mask_secrets
from lmwire.pipeline.stage import Fault, Flow, Step
from lmwire.vocabulary.errors import (
    ContradictionError,
    DialectError,
    LMWireError,
    ProviderError,
    StreamAssemblyError,
)
from lmwire.vocabulary.events import StreamDeltaEvent, StreamEndEvent, StreamEvent, StreamStartEvent
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.response import Adaptation, Usage

_UNDECODED = (msgspec.DecodeError, UnicodeDecodeError)
_UNDECODED_OR_DEEP = (*_UNDECODED, RecursionError)
_DONE = b"[DONE]"
_NOT_FRAMES = frozenset({BODY, ERROR})
_OPENING_BYTES = 1 << 14  # far more than is shown, since a long key must be whole to be masked
_STREAM_OPENINGS = (b":", b"data:", b"event:", b"id:", b"retry:")
# A keep-alive that a gateway has wrapped as data.
_KEEP_ALIVE = re.compile(rb":|(ping|keep-?alive|heartbeat)$", re.I)
_DATA_LINE = re.compile(rb'data: ?{"')


@cache
def _decoder(kind: type) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(kind).decode


class Decoder:
    """The first stage. Its input is bytes, where the other stages take events.

    It never raises for a provider's fault: it returns the events before the fault, and the fault.
    An error message shows raw bytes only if it `may_quote`, and then without the `secrets`.
    """

    def __init__(
        self,
        dialect: Dialect,
        model: str,
        adaptations: Sequence[Adaptation],
        limits: Limits,
        secrets: Iterable[str],
        may_quote: bool,
    ) -> None:
        self.reader = dialect.reader(limits)
        self._name, self._model = dialect.name, model
        self._decode = _decoder(self.reader.frame_type)
        self._framer: Framer = SniffingFramer(dialect.framer, limits)
        self._adaptations = tuple(adaptations)
        self._limits = limits
        self._room = limits.response_bytes  # how many more may come
        self._lenient = LenientJson()
        self._secrets, self._may_quote = secrets, may_quote
        self._opening = b""  # the body's first bytes, to show if no answer comes
        self._whole_body = False
        self._carried = b""  # the frame being read, as a carrier is to have it; empty if not at all
        self._body: dict[str, Any] | None = None
        self._steady = False  # started, and no half character waits
        self.carrier: FrameStage | None = None  # is told of each frame, under `verbatim`

    @property
    def started(self) -> bool:
        return self.reader.started

    def feed(self, data: bytes) -> Step:
        reader, decode = self.reader, self._decode
        events: list[Flow] = []
        reader.events = events  # type: ignore[assignment]  # it adds only starts and deltas
        self._room -= len(data)
        try:
            # The fast path: the read is one frame in mid-stream, and the frame fits its struct.
            if self._steady and self._room >= 0 and not reader.terminated:
                payload = self._framer.sole_payload(data)
                if payload is not None:
                    try:
                        frame = decode(payload)
                    except _UNDECODED_OR_DEEP:
                        pass
                    else:
                        reader.frames += 1
                        reader.payload = payload
                        if self.carrier is None:
                            reader.read(frame)
                            return events, None
                        try:
                            reader.read(frame)
                        except LMWireError:
                            self.carrier.fail(payload, 0)
                            raise
                        self.carrier.take(self._framer.sole_name(), payload, 0)
                        return events, None
            if frames := self._frames(data):
                self._read_frames(frames)
            if self._framer.fault is not None:
                reader.frames += 1
                raise self._framer.fault
        except Exception as error:
            return events, self._blame(error)
        return events, None

    def feed_frame(self, frame: Any) -> Step:
        """Like `feed`, for a frame that the caller has decoded."""
        reader = self.reader
        events: list[Flow] = []
        reader.events = events  # type: ignore[assignment]  # it adds only starts and deltas
        reader.frames += 1
        reader.payload = b""
        try:
            if self._steady and not reader.terminated:
                reader.read(frame)
            else:
                self._read_watched(reader.read, frame)
        except Exception as error:
            return events, self._blame(error)
        return events, None

    def finish(self) -> Step:
        """The input is over. Reads what is left, and judges whether the answer is whole."""
        reader = self.reader
        events: list[Flow] = []
        reader.events = events  # type: ignore[assignment]  # it adds only starts and deltas
        try:
            if frames := self._framer.flush():
                self._read_frames(frames, last=True)
            if not reader.started:
                raise self._no_answer()
            if not reader.terminated and reader.finish_reason is None:
                raise stream_cut("the stream ended early, with no finish reason and no terminator")
            self._close_reader()
            return events, self._end_event(reader.usage_so_far(), self._provider_data())
        except Exception as error:
            return events, self._blame(error)

    def end_so_far(self) -> StreamEndEvent:
        """What the frames so far say of the ending, for a snapshot."""
        try:
            usage = self.reader.usage_so_far()
        except Exception:  # a bug in the dialect, which `finish` reports
            usage = None
        return self._end_event(usage, None)

    def is_streamed(self) -> bool:
        return not self._whole_body

    def whole_body_usage(self) -> Usage | None:
        """The usage of a body that is not a stream, which is known as soon as its text is."""
        return self.end_so_far().usage if self._whole_body else None

    def _close_reader(self) -> None:
        reader = self.reader
        first_event = len(reader.events)
        reader.close()
        if reader.kept_state:
            self._note_origin()
        if self.carrier is not None:
            self.carrier.close(first_event)

    def _note_origin(self) -> None:
        """A wire may serve another vendor's model, whose state is good for that family alone."""
        reader = self.reader
        if family := guest_family(reader.label, self._model):
            reader.keep("origin", {"family": family})

    def _provider_data(self) -> Any:
        if self._body is not None or not self.reader.final_payload:
            return self._body
        try:
            frame = self._parse(self.reader.final_payload, streamed=False)
        except (ValueError, RecursionError):
            return None
        return self.reader.provider_data(frame)

    def _end_event(self, usage: Usage | None, provider_data: Any) -> StreamEndEvent:
        reader = self.reader
        reason, unmapped = reader.finish_reason, tuple(reader.unmapped)
        return StreamEndEvent(
            reason, usage, provider_data, unmapped, reader.stop_sequence, reader.final_model
        )

    def _frames(self, data: bytes) -> list[Frame]:
        """The whole frames that `data` completes. A fault is left in the framer, to follow them."""
        if self._steady and self._room >= 0:
            return self._framer.feed(data)
        if self._room < 0:  # what fits is still read, so the slicing does not change the result
            data = data[: self._room]
        if len(self._opening) < _OPENING_BYTES and not self.reader.started:
            self._opening += data[: _OPENING_BYTES - len(self._opening)]
        framer = self._framer
        frames = framer.feed(data)
        if type(framer) is SniffingFramer and framer.chosen:  # later reads go straight to it
            framer = self._framer = framer.chosen
        if self._room < 0 and framer.fault is None:
            framer.fault = self._limits.exceeded("response_bytes", "the response")
        return frames

    def _read_frames(self, frames: list[Frame], last: bool = False) -> None:
        reader, decode, carrier = self.reader, self._decode, self.carrier
        for name, payload in frames:
            first_event = len(reader.events)
            reader.frames += 1
            reader.payload = payload
            is_odd = name in _NOT_FRAMES or payload == _DONE or self._lenient.high_surrogates
            try:
                frame = None if is_odd else decode(payload)
            except _UNDECODED:
                frame = None  # the slow path finds out why
            self._carried = payload
            try:
                if frame is None:
                    self._read_slowly(name, payload, last)
                elif self._steady and not reader.terminated:
                    reader.read(frame)
                else:
                    self._read_watched(reader.read, frame)
            except LMWireError:
                if carrier is not None:
                    carrier.fail(self._carried, first_event)
                raise
            if carrier is not None and self._carried:
                carrier.take(name, self._carried, first_event)

    def _read_slowly(self, name: bytes, payload: bytes, last: bool) -> None:
        """Read a whole body, or a frame that does not decode straight into its struct."""
        reader = self.reader
        whole = self._whole_body = name == BODY
        if payload.strip() == _DONE and name != ERROR:
            # Gateways add it to streams of any dialect, and to streams that broke upstream.
            if reader.finish_reason or reader.is_settled():
                reader.terminate()
            self._carried = _DONE
            return None
        self._carried = b""
        try:
            value = self._parse(payload, streamed=not whole)
        except ValueError as error:
            return self._read_garbage(name, payload, last, error)
        if name == ERROR or _reports_error(value):
            raise reader.error(value)
        if not isinstance(value, dict):  # such as `data: null`, which says nothing
            return None
        if self.carrier is not None:
            self.carrier.is_streamed = not whole
            self._carried = self._mended(payload, value)
        if whole:
            self._body = value
            return self._read_loosely(
                reader.read_body, value, reader.body_type or reader.frame_type
            )
        if name and name != STRAY:  # the event's name stands in for a `type` that is missing
            value = {"type": name.decode(errors="replace")} | value
        return self._read_loosely(reader.read, value, reader.frame_type)

    def _mended(self, payload: bytes, value: dict[str, Any]) -> bytes:
        """A frame as it came, unless only the lenient parser can read that."""
        try:
            if msgspec.json.decode(payload) == value:
                return payload
        except _UNDECODED:
            pass
        return json.dumps(value, ensure_ascii=False).encode()

    def _parse(self, payload: bytes, streamed: bool) -> Any:
        if not self._lenient.high_surrogates:
            try:
                return msgspec.json.decode(payload)
            except _UNDECODED:
                pass
        return self._lenient.loads(payload, streamed=streamed)

    def _read_loosely(self, read: Callable[[Any], None], value: dict[str, Any], kind: type) -> None:
        try:
            frame: Any = convert_loosely(value, kind, self.reader.skip)
        except msgspec.ValidationError:
            if self.reader.knows(value):  # a kind of frame that is new may have any shape
                raise
        else:
            self._read_watched(read, frame)

    def _read_garbage(self, name: bytes, payload: bytes, last: bool, error: ValueError) -> None:
        """Decide what a frame that is not JSON means."""
        text = payload.strip()
        is_cut_json = last and text[:1] in b"{"
        if name == ERROR and not is_cut_json:  # an error in plain words
            raise self.reader.error(text.decode(errors="replace"))
        if self.reader.terminated or _KEEP_ALIVE.match(text):
            return
        if name == STRAY and text[:1] != b"{":  # a line that is no field of server-sent events
            if _DATA_LINE.search(text):  # skipping it would lose part of the answer
                raise ProviderError("a data line has other text before it", rule="LW-10")
            if b"{" in text:
                self.reader.skip("frame", "unknown SSE field")
        elif not self.reader.started and (name == BODY or not _has_json(text)):
            # Before any answer, other text is left for `_no_answer` to describe.
            if name == BODY:
                message = f"the body is not whole JSON: {_why(error)}"
                raise ProviderError(message, rule="LW-3", retryable=not text.endswith(b"}"))
        elif last:
            raise stream_cut("the stream ended in the middle of a frame")
        elif text and (not name or b"{" in text):  # else a keep-alive, or a new event of plain text
            raise ProviderError(f"a frame is not JSON: {_why(error)}", rule="LW-10")

    def _read_watched(self, read: Callable[[Any], None], frame: Any) -> None:
        """Read a frame at the stream's edges, where MAP-3 and MAP-4 need enforcing."""
        reader, events = self.reader, self.reader.events
        before = len(events)
        late = reader.terminated  # then it may still bring usage, but no content
        try:
            read(frame)
        finally:
            if late:
                dropped = events[before:]
                del events[before:]
            elif events and not reader.started:
                self._start(events)
        if late and any(isinstance(event, StreamDeltaEvent) for event in dropped):
            raise StreamAssemblyError("content arrived after the stream's end", rule="MAP-3")
        self._steady = reader.started and not self._lenient.high_surrogates

    def _start(self, events: list[StreamEvent]) -> None:
        """MAP-4: the first event is a start event, even if the wire has none."""
        if type(events[0]) is StreamStartEvent:
            events[0] = filled_in(events[0], self._model, self._adaptations)
        else:
            events.insert(0, filled_in(StreamStartEvent(), self._model, self._adaptations))
        self.reader.started, self._opening = True, b""

    def _no_answer(self) -> LMWireError:
        opening = self._opening.strip()
        if not opening:
            return StreamAssemblyError("the body is empty", rule="LW-3", retryable=True)
        what = "an HTML page" if opening[:1] == b"<" else "other data"
        message = f"no {self._name} answer arrived, but {what}"
        if self._may_quote:
            # Masked before it is cut, or a key that the cut runs through would not be found.
            masked = mask_secrets(opening.decode(errors="replace"), self._secrets)
            message += f": {preview(masked)}"
        # A stream that had sent only pings or empty frames was cut. Anything else is no stream.
        was_cut = opening.startswith(_STREAM_OPENINGS)
        return ProviderError(message, rule="LW-3", retryable=was_cut)

    def _blame(self, error: Exception) -> Fault:
        """Tell the provider's faults from bugs in the dialect's own code."""
        cause: BaseException | None = None
        why = type(error).__name__
        if self._may_quote:
            why += f": {error}"
        if isinstance(error, RecursionError):
            error = self._limits.exceeded("nesting", "a frame's nesting")
        elif isinstance(error, msgspec.DecodeError):  # a frame that does not fit its struct
            error = ProviderError(f"a frame is not valid {self._name}: {why}", rule="LW-10")
        elif not isinstance(error, LMWireError):
            cause = error
            error = DialectError(f"the {self._name} dialect has a bug: it raised {why}")
        failure = replace(error.failure, frame=self.reader.frames or None)
        return Fault(failure, cause, keeps_partial=not isinstance(error, ContradictionError))


def _has_json(text: bytes) -> bool:
    return text[:1] in b"{" or b'{"' in text


def _reports_error(value: Any) -> bool:
    if isinstance(value, list) and value:  # as Google wraps them
        value = value[0]
    return isinstance(value, dict) and (
        is_error(value.get("error")) or value.get("type") == "error"
    )


def _why(error: ValueError) -> str:
    return "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)
