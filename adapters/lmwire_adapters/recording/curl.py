"""Takes a response out of what `curl` printed.

`curl -i` puts the head before the body. With `2>&1`, curl's progress meter and the commentary of
`-v` land among the body's bytes, even in the middle of a frame.
"""

import re

from lmwire_adapters.sources.protocol import Head

# A line of a saved file, with its end, and its number in that file.
NumberedLine = tuple[int, bytes]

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
