"""Bodies as frames, cut and damaged. lmwire's framers are under test, so none is used here."""

import re
import zlib
from collections.abc import Iterator
from itertools import cycle, pairwise
from typing import TypeVar

T = TypeVar("T")

_SSE = re.compile(rb"^(?:\xef\xbb\xbf)?data:", re.M)
# Blank lines that follow a frame stay with it.
_END_OF_EVENT, _END_OF_LINE = rb"\n(?:\r?\n)+", rb"\n(?:\r?\n)*"
_LEAST_AWS_MESSAGE = 16  # bytes: two lengths and two checksums


def is_sse(body: bytes) -> bool:
    return _SSE.search(body) is not None and not _is_binary(body)


def _is_binary(body: bytes) -> bool:
    """An AWS message opens with its length in four bytes, the first of which is zero."""
    return body[:1] == b"\0"


def content_type(body: bytes) -> str:
    """The type under which a server would send the body."""
    if _is_binary(body):
        return "application/vnd.amazon.eventstream"
    if is_sse(body) or not body:
        return "text/event-stream"
    return "application/x-ndjson" if b"}\n{" in body else "application/json"


def slices(body: bytes, sizes: list[int]) -> Iterator[bytes]:
    """The body in reads of these sizes, over and over. With no sizes, it is one read."""
    at = 0
    for size in cycle(sizes or [len(body)]):
        if at >= len(body):
            return
        end = at + max(size, 1)
        yield body[at:end]
        at = end


def split_frames(body: bytes) -> list[bytes]:
    """AWS messages, SSE events, or else lines. Joined, they are the body."""
    if not _is_binary(body):
        gap = _END_OF_EVENT if is_sse(body) else _END_OF_LINE
        edges = sorted({0, len(body), *(found.end() for found in re.finditer(gap, body))})
        return [body[start:end] for start, end in pairwise(edges)]
    frames, at = [], 0
    while at < len(body):
        size = max(int.from_bytes(body[at : at + 4]), _LEAST_AWS_MESSAGE)
        frames.append(body[at : at + size])
        at += size
    return frames


def spread(items: list[T], most: int) -> list[T]:
    """At most that many of the items, evenly spaced, with the first and the last."""
    if len(items) <= most:
        return items
    return [items[step * (len(items) - 1) // (most - 1)] for step in range(most)]


def damaged(frame: bytes) -> bytes | None:
    """The frame with half of its JSON gone, or with a wrong checksum. None if it has neither."""
    if _is_binary(frame):
        return frame[:-1] + bytes([frame[-1] ^ 1])
    start, end = frame.find(b"{"), frame.rfind(b"}")
    if not 0 <= start < end:
        return None
    return frame[: (start + end + 1) // 2] + frame[end + 1 :]


def reframings(body: bytes) -> dict[str, bytes]:
    """Other ways in which SSE allows the same events to be written."""
    if not is_sse(body):
        return {}
    events = split_frames(body)
    return {
        "crlf": re.sub(rb"\r?\n", b"\r\n", body),
        "comments": b": keep-alive\n\n".join(events),
    }


def wire_text(data: bytes, most: int = 300) -> str:
    """Bytes as a report shows them. A long frame keeps its end, which is where a cut shows."""
    text = data.decode(errors="backslashreplace").strip()
    if len(text) <= most:
        return text
    return f"{text[: most * 2 // 3]} ... {text[-most // 3 :]}"


def gzipped(frames: tuple[bytes, ...]) -> tuple[bytes, ...]:
    """As a proxy compresses a stream: one gzip member, flushed after each frame."""
    packer = zlib.compressobj(wbits=31)
    reads = [packer.compress(frame) + packer.flush(zlib.Z_SYNC_FLUSH) for frame in frames]
    return (*reads, packer.flush())
