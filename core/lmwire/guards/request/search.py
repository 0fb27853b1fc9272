"""Searches the whole texts of a request, each as it stands and with its JSON escapes decoded.

A tool's result is often JSON inside a string. There the `n` of `\\n` would join the address that
follows it, and `\\u00e9` would hide a name.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from lmwire.guards.json_answer import decode, split_at_escapes
from lmwire.guards.patterns.scanner import Match

_DEEPEST = 4  # times that JSON may have been put inside a string
_FEW = 32  # up to here, looking for each string in turn is quicker than an index
_LONGEST_HEAD = 16


class Value(Struct, frozen=True, gc=False):
    """Where a mask has found a value. `text` is the value, with any escapes decoded."""

    start: int
    end: int
    rule: int  # the mask's index
    label: str
    text: str

    def __repr__(self) -> str:
        return f"<Value {self.label}>"


Span = TypeVar("Span", bound=Match | Value)


class Reading:
    """A text, or the `outer` reading with its escapes decoded."""

    def __init__(self, text: str, outer: "Reading | None" = None) -> None:
        self.text, self.outer = text, outer

    def in_source(self, offset: int) -> int:
        """Where an offset lies in the text as it stands."""
        if self.outer is None:
            return offset
        own, outer = self._borders
        index = bisect_right(own, offset) - 1
        return self.outer.in_source(outer[index] + offset - own[index])

    def from_outer(self, offset: int) -> int | None:
        """Where an offset of the outer reading lies in this one. None if it is inside an escape."""
        own, outer = self._borders
        index = bisect_right(outer, offset) - 1
        if index % 2 == 1 and outer[index] != offset:
            return None
        return own[index] + offset - outer[index]

    @cached_property
    def _borders(self) -> tuple[list[int], list[int]]:
        """Where each plain run and each escape begins: here, and in the outer reading."""
        assert self.outer is not None
        lengths = list(map(len, split_at_escapes(self.outer.text)))
        outer = list(accumulate(lengths[:-1], initial=0))
        lengths[1::2] = [1] * (len(lengths) // 2)
        return list(accumulate(lengths[:-1], initial=0)), outer


def readings_of(text: str) -> list[Reading]:
    """The text as it stands comes first."""
    readings = [Reading(text)]
    while len(readings) <= _DEEPEST and (decoded := decode(text)) != text:
        readings.append(Reading(decoded, readings[-1]))
        text = decoded
    return readings


def in_source(readings: Sequence[Reading], found: Sequence[Sequence[Span]]) -> list[Span]:
    """One rule's spans in each reading of a text, as one list in the offsets of the source."""
    spans: list[Span] = []
    inner: list[Reading] = []
    for reading, own in reversed([*zip(readings, found, strict=True)]):
        better, ends = list(spans), [span.end for span in spans]
        for span in own:
            start, end = reading.in_source(span.start), reading.in_source(span.end)
            rival = bisect_right(ends, start)
            if rival < len(better) and better[rival].start < end:
                is_inside = better[rival].start <= start and end <= better[rival].end
                if (
                    is_inside
                    or _splits_escape(span.start, inner)
                    or _splits_escape(span.end, inner)
                ):
                    continue  # it is the same value, misread
            spans.append(replace(span, start=start, end=end))
        spans.sort(key=attrgetter("start"))
        inner.insert(0, reading)
    return spans


def _splits_escape(offset: int, inner: Sequence[Reading]) -> bool:
    for reading in inner:
        if (decoded := reading.from_outer(offset)) is None:
            return True
        offset = decoded
    return False


class Literals:
    """Finds any number of strings in a text, at a cost that does not grow with their number."""

    def __init__(self, strings: Collection[str]) -> None:
        self._strings = strings
        by_head: dict[int, list[str]] = {}
        if len(strings) > _FEW:
            for string in strings:
                head = min(_LONGEST_HEAD, 1 << len(string).bit_length() - 1)
                by_head.setdefault(head, []).append(string)
        self._indexes = [_Index(some, head) for head, some in by_head.items()]

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Where each string begins, in no order, and with those that overlap."""
        if self._indexes:
            for index in self._indexes:
                yield from index.find(text)
            return
        for string in self._strings:
            at = text.find(string)
            while at >= 0:
                yield at, string
                at = text.find(string, at + 1)


class _Index:
    """Strings of `head` characters or more.

    Only samples of the text are looked up. They are so close that any such string covers one.
    """

    def __init__(self, strings: list[str], head: int) -> None:
        self._strings, self._head = set(strings), head
        self._width = min(head, 3 + head // 8)
        self._step = head - self._width + 1
        self._offsets: dict[str, set[int]] = {}  # at which a sample stands in some string
        self._lengths: dict[str, set[int]] = {}  # of the strings with that head
        for string in strings:
            self._lengths.setdefault(string[:head], set()).add(len(string))
            for at in range(self._step):
                self._offsets.setdefault(string[at : at + self._width], set()).add(at)

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        width, offsets = self._width, self._offsets
        for at in [
            at for at in range(0, len(text), self._step) if text[at : at + width] in offsets
        ]:
            for start in [at - offset for offset in offsets[text[at : at + width]] if offset <= at]:
                for length in self._lengths.get(text[start : start + self._head], ()):
                    string = text[start : start + length]
                    if len(string) == length and string in self._strings:
                        yield start, string
