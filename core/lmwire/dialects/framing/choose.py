"""Picks the framer by the body's first byte, since content types are often wrong."""

from lmwire.dialects.framing.base import BodyFramer, Frame, Framer
from lmwire.dialects.framing.eventstream import EventStreamFramer
from lmwire.dialects.framing.plain_json import JsonArrayFramer, NdjsonFramer
from lmwire.dialects.framing.sse import SseFramer
from lmwire.vocabulary.limits import Limits

BOM = b"\xef\xbb\xbf"


class SniffingFramer(Framer):
    """Skips a byte-order mark and blank space, then hands over to `chosen`."""

    def __init__(self, usual: type[Framer], limits: Limits) -> None:
        super().__init__(limits)
        self.chosen: Framer | None = None
        self._usual = usual
        self._first: bytes | None = b""  # None once a mark can no longer come

    def feed(self, data: bytes) -> list[Frame]:
        if self._first is not None:
            data = self._first + data
            if data == BOM[: len(data)]:
                self._first = data
                return []
            data, self._first = data.removeprefix(BOM), None
        if not (data := data.lstrip()):
            return []
        self.chosen = self._choose(data[:1])(self.limits)
        return self.chosen.feed(data)

    def flush(self) -> list[Frame]:
        return []

    def _choose(self, first: bytes) -> type[Framer]:
        if first == b"{":
            if issubclass(self._usual, NdjsonFramer):
                return self._usual
            return BodyFramer  # a gateway may ignore `stream: true` (LW-14)
        if first == b"[":
            return JsonArrayFramer
        # A binary message opens with its size, and NDJSON with a brace: this is something else.
        is_binary = issubclass(self._usual, EventStreamFramer)
        if self._usual is NdjsonFramer or (is_binary and first >= b" "):
            return SseFramer
        return self._usual
