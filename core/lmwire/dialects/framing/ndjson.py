"""One JSON object a line."""

from lmwire.dialects.framing.base import BODY, Frame, Framer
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
