"""Bytes to canonical events: the framer, the decoder, the dialect's reader and the coalescer."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from lmwire.errors import LMWireError, ProviderError, StreamAssemblyError
from lmwire.kit.dialect import Dialect
from lmwire.kit.framing.base import BODY, ERROR, STRAY, Frame, Framer
from lmwire.kit.framing.choose import Chooser
from lmwire.kit.reading.failures import is_error, preview
from lmwire.kit.reading.lenient import LenientJson, convert_loosely
from lmwire.limits import Limits
from lmwire.pipeline.coalescer import Coalescer
from lmwire.vocabulary.events import StreamDeltaEvent, StreamEndEvent, StreamEvent
from lmwire.vocabulary.response import Usage

_UNDECODED = (msgspec.DecodeError, UnicodeDecodeError)
_DONE = b"[DONE]"
# A keep-alive that a gateway has wrapped as data.
_KEEP_ALIVE = re.compile(rb":|(ping|keep-?alive|heartbeat)$", re.I)


@cache
def _decoder(kind: type) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(kind).decode


class Intake:
    """Never raises for a provider's fault: it sets `fault` and returns the events before it."""

    def __init__(self, dialect: Dialect, coalescer: Coalescer, limits: Limits, quote: bool) -> None:
        self.reader = dialect.reader(limits)
        self.fault: LMWireError | None = None
        self.whole_body = False
        self._name = dialect.name
        self._decode = _decoder(self.reader.frame_type)
        self._framer: Framer = Chooser(dialect.framer, limits)
        self._coalescer = coalescer
        self._limits = limits
        self._room = limits.response_bytes
        self._lenient = LenientJson()
        self._quote = quote  # whether messages may show bytes that no gate has seen
        self._opening = b""
        self._body: dict[str, Any] | None = None
        self._steady = False  # started, not terminated, and no half character waits

    @property
    def started(self) -> bool:
        return self._coalescer.started

    def feed(self, data: bytes) -> list[StreamEvent]:
        """The hot path: one decode and one `read` a frame, and `_read_slowly` for the rest."""
        self._room -= len(data)
        reader, decode = self.reader, self._decode
        usual = self._steady and self._room >= 0
        frames = self._framer.feed(data) if usual else self._frame_slowly(data)
        events = reader.events = []
        try:
            for name, payload in frames:
                reader.frames += 1
                reader.payload = payload
                if self._steady and not reader.terminated and name != ERROR:
                    try:
                        frame = decode(payload)
                    except _UNDECODED:
                        pass
                    else:
                        reader.read(frame)
                        continue
                self._read_slowly(name, payload)
        except Exception as error:
            self._blame(error)
        else:
            if self._framer.fault is not None:
                reader.frames += 1
                self._blame(self._framer.fault)
        return events

    def feed_frame(self, frame: Any) -> list[StreamEvent]:
        reader = self.reader
        events = reader.events = []
        reader.frames += 1
        reader.payload = b""
        try:
            if self._steady and not reader.terminated:
                reader.read(frame)
            else:
                self._read_watched(reader.read, frame)
        except Exception as error:
            self._blame(error)
        return events

    def finish(self) -> list[StreamEvent]:
        """The input is over. Reads what is left, and judges whether the answer is whole."""
        reader = self.reader
        events = reader.events = []
        try:
            for name, payload in self._framer.flush():
                reader.frames += 1
                reader.payload = payload
                self._read_slowly(name, payload, last=True)
            if not self._coalescer.started:
                raise self._no_answer()
            if not reader.terminated and reader.finish_reason is None:
                message = "the stream ended early, with no finish reason and no terminator"
                raise StreamAssemblyError(message, rule="LW-2")
            reader.close()
        except Exception as error:
            self._blame(error)
        return events

    def usage(self) -> Usage | None:
        return None if self.reader.counts is None else self.reader.usage()

    def ending(self) -> StreamEndEvent:
        """All that the terminal frames said."""
        reader, data = self.reader, self._body
        if data is None and reader.final_payload:
            with suppress(ValueError, RecursionError):
                data = reader.provider_data(self._parse(reader.final_payload, streamed=False))
        return StreamEndEvent(reader.finish_reason, self.usage(), data, tuple(reader.unmapped))

    def _frame_slowly(self, data: bytes) -> list[Frame]:
        if self._room < 0:
            data = data[: self._room]
        if len(self._opening) < 400:
            self._opening += data[: 400 - len(self._opening)]
        framer = self._framer
        frames = framer.feed(data)
        if isinstance(framer, Chooser) and framer.chosen:
            framer = self._framer = framer.chosen
        if self._room < 0 and framer.fault is None:
            framer.fault = self._limits.exceeded("response_bytes", "the response")
        return frames

    def _read_slowly(self, name: bytes, payload: bytes, last: bool = False) -> None:
        reader = self.reader
        whole = self.whole_body = name == BODY
        kind = (whole and reader.body_type) or reader.frame_type
        read = reader.read_body if whole else reader.read
        if payload.strip() == _DONE and name != ERROR:
            # Gateways add it to streams of any dialect, and to streams that broke upstream.
            return reader.terminate() if reader.finish_reason or reader.is_settled() else None
        if name != ERROR and not whole and not self._lenient.halves:
            try:
                frame = self._decode(payload)
            except _UNDECODED:
                pass
            else:
                return self._read_watched(read, frame)
        try:
            value = self._parse(payload, streamed=not whole)
        except ValueError as error:
            return self._read_garbage(name, payload, last, error)
        if name == ERROR or _reports_error(value):
            raise reader.error(value)
        if isinstance(value, dict):
            self._body = value if whole else None
            named = {"type": name.decode(errors="replace")} if name and 10 not in name else {}
            self._read_loosely(read, named | value, kind)
        return None

    def _parse(self, payload: bytes, streamed: bool) -> Any:
        if not self._lenient.halves:
            try:
                return msgspec.json.decode(payload)
            except _UNDECODED:
                pass
        return self._lenient.loads(payload, streamed=streamed)

    def _read_loosely(self, read: Callable[[Any], None], value: dict[str, Any], kind: type) -> None:
        try:
            frame: Any = convert_loosely(value, kind, self.reader.skip)
        except msgspec.ValidationError:
            if self.reader.knows(value):
                raise
        else:
            self._read_watched(read, frame)

    def _read_garbage(self, name: bytes, payload: bytes, last: bool, error: ValueError) -> None:
        """Decide what a frame that is not JSON means."""
        text = payload.strip()
        if name == ERROR and not (last and text[:1] in b"{"):
            raise self.reader.error(text.decode(errors="replace"))
        if self.reader.terminated or _KEEP_ALIVE.match(text):
            return
        if name == STRAY and text[:1] != b"{":
            if b"{" in text:
                self.reader.skip("frame", "unknown SSE field")
        elif not self._coalescer.started and (name == BODY or text[:1] not in b"{"):
            if name == BODY:
                raise ProviderError(f"the body is not whole JSON: {_why(error)}", rule="LW-3")
        elif last:
            raise StreamAssemblyError("the stream ended in the middle of a frame", rule="LW-2")
        elif text and (not name or b"{" in text):  # else a keep-alive, or a new event of plain text
            raise ProviderError(f"a frame is not JSON: {_why(error)}", rule="LW-10")

    def _read_watched(self, read: Callable[[Any], None], frame: Any) -> None:
        """Read a frame at the stream's edges, where MAP-3 and MAP-4 need enforcing."""
        reader, coalescer = self.reader, self._coalescer
        events, before, late = reader.events, len(reader.events), reader.terminated
        try:
            read(frame)
        finally:
            fresh = events[before:]
            events[before:] = [] if late else [e for raw in fresh for e in coalescer.push(raw)]
        if late and any(isinstance(event, StreamDeltaEvent) for event in fresh):
            raise StreamAssemblyError("content arrived after the stream's end", rule="MAP-3")
        self._steady = coalescer.started and not self._lenient.halves

    def _no_answer(self) -> LMWireError:
        opening = self._opening.strip()
        if not opening:
            return StreamAssemblyError("the body is empty", rule="LW-3")
        what = "an HTML page" if opening[:1] == b"<" else "other data"
        shown = f": {preview(opening.decode(errors='replace'))}" if self._quote else ""
        return ProviderError(f"no {self._name} answer arrived, but {what}{shown}", rule="LW-3")

    def _blame(self, error: Exception) -> None:
        if isinstance(error, RecursionError):
            error = self._limits.exceeded("nesting", "a frame's nesting")
        elif not isinstance(error, LMWireError):
            # A frame so odd that the reader tripped over it is still the provider's fault.
            cause, why = error, error if self._quote else type(error).__name__
            error = ProviderError(f"a frame is not valid {self._name}: {why}", rule="LW-10")
            error.__cause__ = cause if self._quote else None
        self.fault = error


def _reports_error(value: Any) -> bool:
    if isinstance(value, list) and value:  # as Google wraps them
        value = value[0]
    return isinstance(value, dict) and (
        is_error(value.get("error")) or value.get("type") == "error"
    )


def _why(error: ValueError) -> str:
    return "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)
