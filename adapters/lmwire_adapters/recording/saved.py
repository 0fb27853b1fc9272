"""A response as people save it, turned back into what the server sent.

Each form keeps the number that each line had in the file, so that a failure can point at it.
"""

import codecs
import re
from collections.abc import Sequence
from io import BytesIO

import msgspec
from msgspec import Struct

from lmwire_adapters.recording.curl import (
    NumberedLine,
    has_commentary,
    remove_commentary,
    split_head,
)
from lmwire_adapters.recording.recognise import recognise_opening
from lmwire_adapters.sources.protocol import Head

# A row of the EventStream tab in a browser's developer tools: id, type, data and time.
_DEVTOOLS_ROW = re.compile(rb"(?:[^\t\n]*\t)?([\w.-]+)\t([{\[][^\t]*)\t[\d:.]+\s*\Z")
# A line of JSON data that does not start where an event's field must.
_HIDDEN_FRAME = re.compile(
    rb'^(?!data:|event:|id:|retry:|:|[ \t]*\[?[{"])([^\n]*?)data: ?\{', re.MULTILINE
)
_FENCE = re.compile(rb"```[^\r\n]*")
_CURL_ERROR = re.compile(rb"curl: \(\d+\) [^\r\n]*")


class Saved(Struct):
    """`lines` has, for each line of the body, its number in the file, if it has one there."""

    head: Head
    body: bytes
    lines: Sequence[int]
    reframed: bool = False  # the file had only the payloads, so the framing is not the server's


def as_utf8(data: bytes) -> bytes:
    """Without a byte-order mark. Windows PowerShell's `>` writes UTF-16."""
    if not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode("utf-16").encode()
    except UnicodeDecodeError as error:
        raise ValueError(f"the file begins as UTF-16, but is not: {error.reason}") from None


def without_fence(data: bytes) -> bytes:
    """Without the Markdown fence that comes along when a response is copied from a bug report."""
    if not (fence := _FENCE.match(data)):
        return data
    return data[fence.end() :].rstrip().removesuffix(b"```")


def read_saved(data: bytes) -> Saved:
    """Raises ValueError if something that is not understood would hide a frame."""
    head = None
    numbers: Sequence[int] = range(1, data.count(b"\n") + 2)
    if has_commentary(data):
        head, lines = remove_commentary(_numbered(data, numbers))
        failure = _CURL_ERROR.search(data)
        data, numbers = _joined(lines)
        if failure and not data.strip() and head is None:
            raise ValueError(f"the file holds no response, only {failure[0].decode('latin-1')!r}")
    own_head, body = split_head(data)
    numbers = numbers[data.count(b"\n", 0, len(data) - len(body)) :]
    head = own_head or head or Head(200, {})
    if head.status >= 300:
        return Saved(head, body, numbers)
    events, numbers = _as_events(body, numbers)
    refuse_hidden_frames(events, numbers)
    return Saved(head, events, numbers, reframed=events is not body)


def refuse_hidden_frames(body: bytes, numbers: Sequence[int]) -> None:
    """A reader of server-sent events skips a line that it does not know, such as a log's."""
    if is_binary(body):
        return
    for found in _HIDDEN_FRAME.finditer(body):
        if body[: found.end(1)].strip():  # blank space before the first frame does no harm
            number = numbers[body.count(b"\n", 0, found.start())]
            before = found[1][-60:].decode(errors="replace")
            raise ValueError(f"line {number} has {before!r} before its 'data:'; remove that")


def is_binary(body: bytes) -> bool:
    """Whether this is AWS's event stream, whose first message opens with its size."""
    return body[:1] == b"\0"


def _as_events(body: bytes, numbers: Sequence[int]) -> tuple[bytes, Sequence[int]]:
    """Chunks that were logged or copied one to a line, as server-sent events again."""
    first, _, rest = body.lstrip().partition(b"\n")
    copied = first.startswith((b"Id\tType\t", b"Type\tData\t")) or _DEVTOOLS_ROW.match(first)
    if not (copied or _is_chunk_log(first, rest)):
        return body, numbers
    events = []
    for number, line in _numbered(body, numbers):
        if not copied:
            payload = line.strip()
        elif row := _DEVTOOLS_ROW.match(line):
            payload = row[2]
        elif line.strip() and not line.strip().endswith(b"Data\tTime"):
            raise ValueError(f"line {number} is not a row of the devtools' EventStream table")
        else:
            continue
        if payload:
            events.append((number, b"data: %s\n\n" % payload))
    return _joined(events)


def _is_chunk_log(first: bytes, rest: bytes) -> bool:
    if not (first.startswith(b"{") and rest.lstrip().startswith((b"{", b"[DONE]"))):
        return False
    try:
        msgspec.json.decode(first)
    except ValueError:
        return False
    return recognise_opening(first + b"\n") is None  # or JSON lines are its wire's own framing


def _numbered(data: bytes, numbers: Sequence[int]) -> list[NumberedLine]:
    return list(zip(numbers, BytesIO(data), strict=False))


def _joined(lines: list[NumberedLine]) -> tuple[bytes, list[int]]:
    numbers = [number for number, line in lines for _ in range(line.count(b"\n"))]
    last = lines[-1][0] if lines else 1
    return b"".join(line for _, line in lines), [*numbers, last]
