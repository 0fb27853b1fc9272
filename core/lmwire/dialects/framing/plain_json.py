"""JSON with no envelope around it.

Ollama sends one object a line. Gemini, when the URL lacks `alt=sse`, sends one array whose objects
arrive one by one.
"""

import re

from lmwire.dialects.framing.base import BODY, Frame, Framer
from lmwire.vocabulary.errors import ProviderError
from lmwire.vocabulary.jsontext.arguments import BraceScanner
from lmwire.vocabulary.limits import Limits


class NdjsonFramer(Framer):
    """Gives each line as a frame. A JSON document that spans lines is read as a whole body."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._pending = bytearray()
        self._indented: bool | None = None  # one document over many lines; the first line tells

    def sole_payload(self, data: bytes) -> bytes | None:
        line, line_end, rest = data.partition(b"\n")
        if not line_end or rest or self._pending or self._indented is not False:
            return None
        return line if len(line) <= self.limits.frame_bytes else None

    def feed(self, data: bytes) -> list[Frame]:
        if self._indented is None and (end := data.find(10)) >= 0:
            self._indented = not (self._pending + data[:end]).rstrip().endswith(b"}")
        if self._indented or 10 not in data:
            self._pending += data
            self.fits(len(self._pending))
            return []
        lines = data.split(b"\n")
        if self._pending:
            lines[0] = b"".join((self._pending, lines[0]))
        self._pending[:] = lines.pop()
        frames: list[Frame] = []
        for line in lines:
            if not self.fits(len(line)):
                return frames
            frames.append((b"", line))
        self.fits(len(self._pending))
        return frames

    def flush(self) -> list[Frame]:
        if not self._pending.strip():
            return []
        return [(BODY if self._indented else b"", bytes(self._pending))]


# The next mark between two elements of an array.
_NEXT = re.compile(rb"[^\s,]")


class JsonArrayFramer(Framer):
    """Gives each object of one JSON array as a frame, as soon as the object is whole."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._scanner = BraceScanner()
        self._element = bytearray()
        self._expected = b"["  # the marks that may come next; none once the array has closed

    def feed(self, data: bytes) -> list[Frame]:
        frames: list[Frame] = []
        at = 0
        while at < len(data) and self.fault is None:
            if self._element:
                at = self._continue_element(data, at, frames)
            elif (found := _NEXT.search(data, at)) is None:
                break
            elif found[0] not in self._expected:
                self.fault = ProviderError("the body is not a JSON array of objects", rule="LW-3")
            elif found[0] == b"{":
                at = self._continue_element(data, found.start(), frames)
            elif found[0] == b"[":
                self._expected, at = b"{]", found.end()
            else:
                self._expected, at = b"", found.end()
        return frames

    def _continue_element(self, data: bytes, at: int, frames: list[Frame]) -> int:
        end = self._scanner.find_end(data, at)
        self._element += data[at:end]
        if self.fits(len(self._element)) and end is not None:
            frames.append((b"", bytes(self._element)))
            self._element.clear()
        return end or len(data)

    def flush(self) -> list[Frame]:
        if self._expected:  # the array never closed. This frame cannot parse, which shows the cut.
            return [(b"", bytes(self._element))]
        return []
