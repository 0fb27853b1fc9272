"""Server-sent events, by the whole grammar of the HTML standard.

    : a comment, which OpenRouter sends to keep the connection open
    event: content_block_delta
    data: {"type": "content_block_delta", ...}
    (a blank line ends the event)

A line ends with LF, CRLF (Gemini) or CR, and a read may stop anywhere, even between CR and LF.
Line ends are searched for as the numbers 10 (LF) and 13 (CR), which is faster than as bytes.
"""

from functools import lru_cache
from itertools import repeat

from msgspec import Struct

from lmwire.dialects.framing.base import ERROR, STRAY, Frame, Framer
from lmwire.vocabulary.limits import Limits

_FIELDS = (b"data", b"event", b"id", b"retry", ERROR)
_LONGEST_USUAL_LINE = 200  # layouts outlive their streams, so they must be small


class _Layout(Struct, frozen=True):
    """The bytes around the payload of an event that has one data line."""

    name: bytes
    opening: bytes
    closing: bytes
    size: int  # of the opening and the closing together


def _layout(name: bytes, eol: bytes) -> _Layout:
    opening = b"event: %s%sdata: " % (name, eol) if name else b"data: "
    return _Layout(name, opening, eol * 2, len(opening) + len(eol) * 2)


_UNNAMED, _UNNAMED_CRLF = _layout(b"", b"\n"), _layout(b"", b"\r\n")


@lru_cache(maxsize=256)
def _named_layout(event_line: bytes) -> _Layout:
    """The layout that opens with this line, which is without its LF."""
    eol = b"\r\n" if event_line.endswith(b"\r") else b"\n"
    name = event_line.removeprefix(b"event: ").removesuffix(b"\r")
    # An error must never take the shortcut, and a lone CR ends a line too.
    if name == ERROR or 13 in name:
        return _UNNAMED
    return _layout(name, eol)


def _layout_of(data: bytes) -> _Layout | None:
    """That of the event which opens `data`, once its first line is whole."""
    line, line_end, _ = data.partition(b"\n")
    if not line_end:
        return None
    if line[:7] == b"event: " and len(line) <= _LONGEST_USUAL_LINE:
        return _named_layout(line)
    return _UNNAMED_CRLF if 13 in line else _UNNAMED


class SseFramer(Framer):
    """Gives each server-sent event as a frame."""

    # Nearly every event has the same name and line ends as the one before. So the framer
    # remembers that layout, and takes such events apart with a few C calls. Anything else goes
    # line by line through `_read_lines`, which is the definition.

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self.last_id: bytes | None = None
        self.retry: int | None = None
        self._line = bytearray()  # unfinished
        self._after_cr = False  # so an LF that opens the next read ends no second line
        self._name = b""
        self._data: list[bytes] = []
        self._stray: list[bytes] = []
        self._size = 0  # of the event so far, without line ends
        self._shortcut_size = limits.frame_bytes  # 0 in the middle of an event
        self._usual = _UNNAMED

    def sole_payload(self, data: bytes) -> bytes | None:
        size, usual = len(data), self._usual
        if size > self._shortcut_size:
            return None
        payload = data.removeprefix(usual.opening).removesuffix(usual.closing)
        if len(payload) + usual.size != size:  # not the last event's layout, so try its own
            usual = self._usual = _layout_of(data) or usual
            payload = data.removeprefix(usual.opening).removesuffix(usual.closing)
            if len(payload) + usual.size != size:
                return None
        return None if 10 in payload or 13 in payload else payload

    def sole_name(self) -> bytes:
        return self._usual.name

    def feed(self, data: bytes) -> list[Frame]:
        payload = self.sole_payload(data)
        if payload is not None:
            return [(self._usual.name, payload)]
        if len(data) > 2048:  # enough events to pay for the split
            return self._read_run(data)
        return self._read_lines(data)

    def flush(self) -> list[Frame]:
        # A last line that only lacks its end may be whole, unless it stops inside a field's name.
        if self._shortcut_size:
            return []
        line = bytes(self._line)
        cut = bool(line) and any(field.startswith(line) for field in _FIELDS) and not self._stray
        frames = self._read_lines(b"\n") if line else []
        if cut or (self._name and not self._data):
            # Half an event. It goes on as a frame that cannot parse, which shows the cut (LW-2).
            return [*frames, (self._name, b"\n".join(self._data))]
        self._dispatch(frames)
        return frames

    def _read_run(self, data: bytes) -> list[Frame]:
        """Many events at once: split where one ends and a usual one opens."""
        name, opening, limit = self._usual.name, self._usual.opening, self.limits.frame_bytes
        blank = self._usual.closing
        pieces = data.split(blank + opening)
        if len(pieces) == 1:
            return self._read_lines(data)
        # The first piece may finish an earlier event, and the last may be unfinished.
        frames = self._read_lines(pieces[0] + blank)
        whole = [] if self.fault else pieces[1:-1]
        limit -= len(opening)
        joined = b"".join(whole)  # to test all the pieces at once for being plain payloads
        if 10 not in joined and 13 not in joined and len(joined) <= limit:
            frames += zip(repeat(name), whole)
        else:
            for piece in whole:
                if 10 in piece or 13 in piece or len(piece) > limit:
                    frames += self._read_lines(opening + piece + blank)
                    if self.fault is not None:
                        return frames
                else:
                    frames.append((name, piece))
        if self.fault is None:
            frames += self._read_lines(opening + pieces[-1])
        return frames

    def _read_lines(self, data: bytes) -> list[Frame]:
        frames: list[Frame] = []
        size, limit = self._size, self.limits.frame_bytes
        for line in self._whole_lines(data):
            if not line:
                self._dispatch(frames)
                size = 0
            elif (size := size + len(line)) > limit:
                break
            elif line[:6] == b"data: ":
                self._data.append(line[6:])
            elif line[:7] == b"event: ":
                self._name = line[7:]
            else:
                self._read_field(line)
        self._size = size
        if size or self._line or self._after_cr:
            self._shortcut_size = 0
            self.fits(size + len(self._line))
        else:
            self._shortcut_size = limit
        # Several events came the slow way, so learn their layout for the next read.
        if len(frames) > 2 and frames[-1][0] != STRAY:
            eol = b"\r\n" if 13 in data else b"\n"
            self._usual = _layout_of(b"event: " + frames[-1][0] + eol) or self._usual
        return frames

    def _whole_lines(self, data: bytes) -> list[bytes]:
        if self._after_cr and data:
            data, self._after_cr = data.removeprefix(b"\n"), False
        if not data:
            return []
        lines = data.splitlines()  # on CR, LF and CRLF alone, as the grammar has it
        self._after_cr = data[-1] == 13
        tail = b"" if data[-1] in (10, 13) else lines.pop()
        if self._line and lines:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
        self._line += tail
        return lines

    def _read_field(self, line: bytes) -> None:
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data.append(value)
        elif field == b"event":
            self._name = value
        elif field == ERROR:  # no field of the standard's, but llama.cpp fails this way
            self._name = ERROR
            self._data.append(value)
        elif field == b"id":
            if 0 not in value:  # the standard ignores an id that has a NUL
                self.last_id = value
        elif field == b"retry":
            if value.isdigit() and len(value) < 20:
                self.retry = int(value)
        elif field:  # the standard ignores it, but Gemini ends a failed stream with bare JSON
            self._stray.append(line)

    def _dispatch(self, frames: list[Frame]) -> None:
        if self._data:
            frames.append((self._name, b"\n".join(self._data)))
            self._data.clear()
        if self._stray:
            frames.append((STRAY, b"\n".join(self._stray)))
            self._stray.clear()
        self._name = b""
