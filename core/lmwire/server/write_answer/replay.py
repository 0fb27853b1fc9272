"""Writes an answer from the upstream's own frames, when those are in the target's dialect.

The frames come among the events (`pipeline/carry/`), and the deltas that were read from them add
nothing. Under guards a *form* may stand for a run of frames. Each delta of that run then fills it.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from lmwire.pipeline.reports import ChunkEvent
from lmwire.server.write_answer.format import StreamFormat
from lmwire.server.write_answer.frames import encode
from lmwire.vocabulary.events import FrameDelta, StreamDeltaEvent, StreamEndEvent, ToolCallDelta


class FrameReplay:
    """It keeps the last frame back, since that would make any answer look whole."""

    def __init__(self, format: StreamFormat) -> None:
        self.last_frame: FrameDelta | None = None
        self.is_over = False
        self._format = format
        self._form: FrameDelta | None = None
        self._template: list[bytes] = []  # of a form for text or thinking

    def write(self, events: Iterable[object], write_other: Callable[[object], bytes]) -> bytes:
        """The bytes that these add. `write_other` gets what is no delta, or comes too late."""
        pieces = []
        for event in events:
            if type(event) is not StreamDeltaEvent or self.is_over:
                if type(event) is not ChunkEvent:  # which follows each delta under guards
                    pieces.append(write_other(event))
            elif type(delta := event.delta) is FrameDelta:
                self._form = None
                if delta.form_for or delta.withheld or delta.is_last:
                    pieces.append(self._write_special(delta))
                else:
                    pieces.append(self._format.carried(delta))
            elif (form := self._form) and (delta.type, delta.part_index) == form.form_for:
                if type(delta) is ToolCallDelta:
                    pieces.append(self._fill_call(form, delta.input))
                elif text := getattr(delta, "text", ""):
                    pieces.append(self._format.fill(self._template, text))
        return b"".join(pieces)

    def note_ending(self, end: StreamEndEvent | None) -> None:
        """Prepare the format for the last frame. With no `end`, a token limit has cut a call."""
        format, words = self._format, self._format.finish_words
        format.finish_word = words["length"]
        if end is not None:
            format.finish_word = words.get(end.finish_reason or "stop", words["length"])
            format.extras = end.extras.fields if end.extras else {}

    def _write_special(self, frame: FrameDelta) -> bytes:
        """A form, a frame that has been changed, or the last one."""
        if frame.form_for:
            self._form = frame
            if frame.form_for[0] != "tool_call":
                self._template = self._format.form(frame)
            return b""
        for field in frame.withheld:
            self._format.lose(field, "it had text that must not leave, has changed or came twice")
        if frame.is_last:
            self.last_frame = frame
            return b""
        return self._format.carried(frame)

    def _fill_call(self, form: FrameDelta, fragment: str) -> bytes:
        """A call's fragments leave as carried frames, since a format may have to mend them."""
        if not fragment:
            return b""
        data = form.data.replace("\0", encode(fragment).decode())
        return self._format.carried(replace(form, data=data, form_for=None))
