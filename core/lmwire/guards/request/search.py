"""Searches the whole texts of a request, each as it stands and with its JSON escapes decoded.

A tool's result is often JSON inside a string. There the `n` of `\\n` would join the address that
follows it, and `\\u00e9` would hide a name.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from lmwire.guards.json_answer import decode, split_at_escapes
from lmwire.guards.patterns.detector import Sieve
from lmwire.guards.patterns.members import in_value, spellings
from lmwire.guards.patterns.pattern import Pattern
from lmwire.guards.patterns.rules import find_in_whole
from lmwire.guards.patterns.scanner import Match
from lmwire.guards.requirements import Requirement

_DEEPEST = 4  # times that JSON may have been put inside a string
_FEW = 12  # up to here, looking for each string in turn is quicker than an index
_SAMPLE = 2048  # characters of a text, which tell which are rare in it
_REACH = 32  # how far into a string its anchor may lie
_LOOKUP_COST = 4000  # of looking at one anchor, in characters that `str.find` passes meanwhile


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
        self.source: str = text if outer is None else outer.source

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


def _readings_of(text: str) -> list[Reading]:
    """The text as it stands comes first."""
    readings = [Reading(text)]
    while len(readings) <= _DEEPEST and (decoded := decode(text)) != text:
        readings.append(Reading(decoded, readings[-1]))
        text = decoded
    return readings


def _in_source(readings: Sequence[Reading], found: Sequence[Sequence[Span]]) -> list[Span]:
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


class Corpus:
    """Distinct texts, with their readings. Those are also joined, so that one search covers all.

    `members` has the key and the text of those that are values in JSON.
    """

    def __init__(self, texts: Iterable[str], members: Iterable[tuple[str, str]] = ()) -> None:
        self.texts = {text: _readings_of(text) for text in texts}
        self.readings = [reading for some in self.texts.values() for reading in some]
        self.joined = "\n".join([reading.text for reading in self.readings])
        self._starts = [0, *accumulate(len(reading.text) + 1 for reading in self.readings)]
        self._members = [(key, text) for key, text in members if text in self.texts]
        self._spelled: dict[bool, tuple[Corpus, dict[str, str]]] = {}  # for detectors, and others
        self._sieved: dict[Sieve, list[tuple[Reading, int, int]]] = {}

    def search(self, guard: Requirement, pattern: Pattern, rule: int) -> dict[Reading, list[Match]]:
        """A guard's matches, in the offsets of each reading. Raises a PatternError."""
        found: dict[Reading, list[Match]] = {}
        for reading, start, end in self._stretches(pattern):
            for each in find_in_whole(guard, pattern, reading.text, start, end):
                match = Match(*each.span(), rule, each, in_json=reading.outer is not None)
                found.setdefault(reading, []).append(match)
        if pattern.reads_keys and self._members:
            for text, match in self._after_keys(guard, pattern, rule):
                known = found.setdefault(self.texts[text][0], [])
                if not any(each.start <= match.start and match.end <= each.end for each in known):
                    known.append(match)
        return found

    def _after_keys(
        self, guard: Requirement, pattern: Pattern, rule: int
    ) -> Iterator[tuple[str, Match]]:
        """The matches in each text when its key comes before it."""
        if pattern.is_detector not in self._spelled:
            texts = {
                member: text
                for key, text in self._members
                for member in spellings(pattern, key, text)
            }
            self._spelled[pattern.is_detector] = Corpus(texts), texts
        corpus, texts = self._spelled[pattern.is_detector]
        for member, matches in corpus.by_text(corpus.search(guard, pattern, rule)).items():
            for match in matches:
                if inside := in_value(match, member, texts[member]):
                    yield texts[member], inside

    def by_text(self, found: Mapping[Reading, Sequence[Span]]) -> dict[str, list[Span]]:
        """One rule's spans in any readings, in the offsets of the texts as they stand."""
        texts = {reading.source: self.texts[reading.source] for reading in found}
        return {
            text: _in_source(readings, [found.get(each, ()) for each in readings])
            for text, readings in texts.items()
        }

    def occurrences(self, strings: Collection[str]) -> Iterator[tuple[str, int, int, str]]:
        """Each text that has one of the strings in any reading, its start and end, and which."""
        for at, string in Literals(strings, self.joined).find(self.joined):
            index = bisect_right(self._starts, at) - 1
            reading, start = self.readings[index], at - self._starts[index]
            if (end := start + len(string)) <= len(reading.text):
                yield reading.source, reading.in_source(start), reading.in_source(end), string

    def _stretches(self, pattern: Pattern) -> list[tuple[Reading, int, int]]:
        if pattern.sieve is None:
            having = [each for each in self.readings if pattern.literal in each.text]
            return [(each, 0, len(each.text)) for each in having]
        if pattern.sieve not in self._sieved:  # which several detectors may share
            self._sieved[pattern.sieve] = list(self._cut_up(_merged(pattern.sieve(self.joined))))
        return self._sieved[pattern.sieve]

    def _cut_up(self, stretches: Iterable[tuple[int, int]]) -> Iterator[tuple[Reading, int, int]]:
        """Stretches of the joined text, as stretches of the readings."""
        for start, end in stretches:
            index = bisect_right(self._starts, start) - 1
            while index < len(self.readings) and (offset := self._starts[index]) < end:
                reading = self.readings[index]
                yield reading, max(start - offset, 0), min(end - offset, len(reading.text))
                index += 1


def _merged(stretches: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1]:
            start, earlier_end = merged.pop()
            end = max(end, earlier_end)
        merged.append((max(start, 0), end))
    return merged


class Literals:
    """Finds any number of strings in a text, at a cost that does not grow with their number.

    Many strings are looked for together, at each place where the text has a character that is rare
    in it and that they all have, such as `@`.
    """

    def __init__(self, strings: Collection[str], typical_text: str = "") -> None:
        self._alone: list[str] = []
        self._groups: list[_Anchored] = []
        if len(strings) <= _FEW:
            self._alone += strings
            return
        sample = typical_text[:: len(typical_text) // _SAMPLE + 1]
        in_text = Counter(sample)
        in_strings = Counter(chain.from_iterable(set(each[:_REACH]) for each in strings))
        cost = {each: (in_text[each] + 1) / count for each, count in in_strings.items()}
        by_anchor: dict[str, list[str]] = {}
        for string in strings:
            by_anchor.setdefault(min(string[:_REACH], key=cost.__getitem__), []).append(string)
        for anchor, some in by_anchor.items():
            if len(some) * len(sample) < in_text[anchor] * _LOOKUP_COST:
                self._alone += some
            else:
                self._groups.append(_Anchored(anchor, some))

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        """Where each string begins, in no order, and with those that overlap."""
        for group in self._groups:
            yield from group.find(text)
        for string in self._alone:
            for at in _places(string, text):
                yield at, string


class _Anchored:
    """Strings that all have the character `anchor`."""

    def __init__(self, anchor: str, strings: list[str]) -> None:
        self._anchor, self._strings = anchor, set(strings)
        self._offsets = {string.index(anchor) for string in strings}
        self._head = min(map(len, strings))
        self._lengths: dict[str, set[int]] = {}  # of the strings with each head
        for string in strings:
            self._lengths.setdefault(string[: self._head], set()).add(len(string))

    def find(self, text: str) -> Iterator[tuple[int, str]]:
        starts = {at - offset for at in _places(self._anchor, text) for offset in self._offsets}
        for start in starts:
            for length in self._lengths.get(text[start : start + self._head], ()):
                string = text[start : start + length]
                if start >= 0 and len(string) == length and string in self._strings:
                    yield start, string


def _places(string: str, text: str) -> Iterator[int]:
    at = text.find(string)
    while at >= 0:
        yield at
        at = text.find(string, at + 1)
