"""Changes to a text, kept apart from it until it is released."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from lmwire.vocabulary.jsontext.text import json_text

_START, _END = attrgetter("start"), attrgetter("end")


class Edit(Struct, frozen=True, gc=False):
    """Replace the text from `start` to `end`. In a list, edits are in order and do not overlap."""

    start: int
    end: int
    replacement: str


def overlapping(edits: list[Edit], start: int, end: int) -> slice:
    """Which of `edits` touch the text from `start` to `end`."""
    return slice(bisect_right(edits, start, key=_END), bisect_left(edits, end, key=_START))


def apply_edits(text: str, offset: int, edits: Iterable[Edit]) -> str:
    """`text` begins at `offset`. An edit that began before it has had its replacement there."""
    pieces: list[str] = []
    done = 0
    for edit in edits:
        if edit.start >= offset:
            pieces += text[done : edit.start - offset], edit.replacement
        done = edit.end - offset
    return "".join(pieces) + text[done:]


def to_json(value: Any) -> str:
    """JSON text for what was read from JSON, which can hold half of a surrogate pair."""
    try:
        return json_text(value)
    except UnicodeEncodeError:
        return json.dumps(value)
