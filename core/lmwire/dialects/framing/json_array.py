"""A JSON array whose objects arrive one by one: Gemini without `alt=sse`."""

import re

from lmwire.dialects.framing.base import Frame, Framer
from lmwire.vocabulary.errors import ProviderError
from lmwire.vocabulary.jsontext.braces import BraceScanner
from lmwire.vocabulary.limits import Limits

_NEXT = re.compile(rb"[^\s,]")


class JsonArrayFramer(Framer):
    """Gives each object of one JSON array as a frame, as soon as the object is whole."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._scanner = BraceScanner()
        self._element = bytearray()
        self._expected = b"["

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
            else:
                self._expected, at = (b"{]" if found[0] == b"[" else b""), found.end()
        return frames

    def _continue_element(self, data: bytes, at: int, frames: list[Frame]) -> int:
        end = self._scanner.find_end(data, at)
        self._element += data[at:end]
        if self.fits(len(self._element)) and end is not None:
            frames.append((b"", bytes(self._element)))
            self._element.clear()
        return end or len(data)

    def flush(self) -> list[Frame]:
        return [(b"", bytes(self._element))] if self._expected else []
