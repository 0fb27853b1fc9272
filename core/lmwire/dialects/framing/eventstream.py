"""The AWS event stream: length-prefixed binary messages under two checksums.

    | total size | headers' size | CRC of those | headers | payload | CRC of all before |
          4              4              4                                    4

The headers say whether a message is an event or an exception, and of which type.
"""

import struct
from functools import lru_cache
from zlib import crc32

import msgspec

from lmwire.dialects.framing.base import ERROR, Frame, Framer
from lmwire.vocabulary.errors import TransportError
from lmwire.vocabulary.limits import Limits

_PRELUDE = struct.Struct(">III")  # total size, size of the headers, checksum of those two
_RESIDUE = struct.Struct(">I")
# The sizes of header values by type. Types 6 (bytes) and 7 (string) carry their own.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class EventStreamFramer(Framer):
    """An event comes out as `{"<its type>": <its payload>}`, the union of the API reference."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._pending = bytearray()
        self._needed = _PRELUDE.size  # until this much is pending, there is nothing to parse

    def feed(self, data: bytes) -> list[Frame]:
        if self._pending:
            self._pending += data
            if len(self._pending) < self._needed:
                return []
            data, self._pending = bytes(self._pending), bytearray()
        frames: list[Frame] = []
        at, self._needed = 0, _PRELUDE.size
        try:
            while len(data) - at >= _PRELUDE.size:
                total, header_size, checksum = _PRELUDE.unpack_from(data, at)
                if crc32(data[at : at + 8]) != checksum or total < header_size + 16:
                    raise ValueError("a message's prelude fails its checksum")
                if not self.fits(total):
                    break
                if len(data) - at < total:
                    self._needed = total
                    break
                frames.append(_open(data, at, at + total - 4, header_size))
                at += total
        except ValueError as error:
            self.fault = TransportError(f"the event stream is damaged: {error}", rule="LW-10")
        self._pending[:] = data[at:]
        return frames

    def flush(self) -> list[Frame]:
        if self._pending:  # half a message. An empty frame cannot parse, which shows the cut.
            return [(b"", b"")]
        return []


def _open(data: bytes, start: int, end: int, header_size: int) -> Frame:
    """The message at `start`, whose checksum is at `end`. Its payload can be megabytes."""
    split = start + 12 + header_size
    payload = data[split:end]
    if crc32(payload, crc32(data[start:split])) != _RESIDUE.unpack_from(data, end)[0]:
        raise ValueError("a message fails its checksum")
    block = data[start + 12 : split]
    if header_size < 256:  # the cache outlives the stream, so it takes only small blocks
        name, opening = _usual_envelope(block)
    else:
        name, opening = _envelope(block)
    if name == ERROR and not payload.lstrip().startswith(b"{"):
        payload = msgspec.json.encode(payload.decode(errors="replace"))
    return name, b"%s%s}" % (opening, payload or b"{}")


def _envelope(block: bytes) -> tuple[bytes, bytes]:
    """A message's frame name, and the JSON that goes before its payload."""
    headers = _headers(block)
    event = headers.get(":event-type", "")
    if headers.get(":message-type", "event") == "event" and not event.endswith("Exception"):
        return b"", b"{%s:" % msgspec.json.encode(event)
    code = headers.get(":exception-type") or headers.get(":error-code") or event
    known = msgspec.json.encode({"code": code, "message": headers.get(":error-message")})
    # The object is left open, so that the payload becomes its `error`.
    return ERROR, known[:-1] + b',"error":'


# A stream repeats the same handful of header blocks.
_usual_envelope = lru_cache(maxsize=32)(_envelope)


def _headers(block: bytes) -> dict[str, str]:
    """Each is a name's length, the name, a type and a value. Only the strings are needed."""
    headers, at = {}, 0
    try:
        while at < len(block):
            name_end = at + 1 + block[at]
            name, kind, at = block[at + 1 : name_end], block[name_end], name_end + 1
            if kind in (6, 7):
                end = at + 2 + int.from_bytes(block[at : at + 2])
                headers[name.decode(errors="replace")] = block[at + 2 : end].decode(
                    errors="replace"
                )
                at = end
            else:
                at += _VALUE_SIZES[kind]
    except LookupError:
        raise ValueError("a message's headers cannot be read") from None
    return headers
