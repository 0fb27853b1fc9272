"""A response as people save it, turned back into what the server sent.

Each form keeps the number that each line had in the file, so that a failure can point at it.
"""

import codecs
import re
from collections.abc import Sequence
from io import BytesIO

import msgspec
from msgspec import Struct

from lmwire_adapters.recording.recognise import recognise_opening
from lmwire_adapters.sources.protocol import Head

# A line of a saved file, with its end, and its number in that file.
NumberedLine = tuple[int, bytes]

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


# What `curl` prints around a response.
#
# `curl -i` puts the head before the body. With `2>&1`, curl's progress meter and the commentary of
# `-v` land among the body's bytes, even in the middle of a frame.

_HEAD = re.compile(rb"HTTP/[\d.]+ (\d{3})[^\n]*\n((?:[^\r\n][^\n]*\n)*)\r?\n")
_OPENING = re.compile(rb"(?:Note: |Warning: |curl: \(\d+\) |[*<>] | +% Total |\r[ #\d-][ #=O\d-])")
_OWN_LINE = re.compile(rb"(?:Note: |Warning: |curl: \(\d+\) |[*>][ \r\n]| +% Total | +Dload )")
# These follow the body's last bytes directly when the body has not reached the end of a line.
_REMARK = re.compile(
    rb"(?:[{}] \[\d+ bytes data\]|\* Connection #\d+ to host \S+ left intact"
    rb"|\* (?:[Cc]losing|shutting down) connection(?: #?\d+)?)\r?\n?\Z"
)
_FIRST_METER = re.compile(rb"\r[ \d]{2}\d [ \d.:kMG-]{60,80}[\dkMG]")
_BAR = rb"\r[# ]{10,}\d{1,3}\.\d%|\r[ #=O-]{10,}(?=\r|\n|\Z)"  # of `curl -#`


def split_head(data: bytes) -> tuple[Head | None, bytes]:
    """The last head counts: `100 Continue`, a proxy's and a redirect's come before it."""
    head = None
    while found := _HEAD.match(data):
        pairs = (line.decode("latin-1").partition(":") for line in found[2].splitlines())
        head = Head(int(found[1]), {name.lower(): value.strip() for name, _, value in pairs})
        data = data[found.end() :]
    return head, data


def has_commentary(data: bytes) -> bool:
    """Whether curl's standard error was saved too. It always speaks before the body comes."""
    return bool(_OPENING.match(data) or _OPENING.match(data.lstrip(b"\r\n")))


def remove_commentary(lines: list[NumberedLine]) -> tuple[Head | None, list[NumberedLine]]:
    """The head that `-v` showed, and the lines without anything that curl itself said."""
    head, kept = [], []
    for number, line in _without_meter(lines):
        if line.startswith((b"< ", b"<\r", b"<\n")):
            head.append(line[1:].removeprefix(b" "))
        elif not _OWN_LINE.match(line):
            kept.append((number, _REMARK.sub(b"", line)))
    return split_head(b"".join(head))[0], kept


def _without_meter(lines: list[NumberedLine]) -> list[NumberedLine]:
    pattern = _BAR
    # Digits of the body may follow the meter's own, so only its width tells where it ends. That
    # depends on curl's version, and the first one shows it, since no body begins with a digit.
    if first := next(filter(None, (_FIRST_METER.search(line) for _, line in lines)), None):
        pattern = rb"\r[ \d]{2}\d [ \d.:kMGTdhms-]{%d}" % (len(first[0]) - 5)
    meter, last_meter = re.compile(pattern), re.compile(rb"(?:%s)\r?\n\Z" % pattern)
    cleaned = [(number, meter.sub(b"", line)) for number, line in lines]
    for at in reversed(range(len(lines))):
        number, line = lines[at]
        if cleaned[at][1] != line:  # curl ends its last meter with a newline of its own
            cleaned[at] = number, meter.sub(b"", last_meter.sub(b"", line))
            break
    return cleaned
