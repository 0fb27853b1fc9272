"""Searches one text in each way that it will be read: as it stands, and as JSON if it is JSON.

A program that parses an answer sees each string by itself, with its escapes decoded. The `n` of
`\\n` would hide a `\\b` from a search of the raw text, and `\\u0073` would hide an `s`.
"""

import json
import re
from bisect import bisect_right

from msgspec.structs import replace

from lmwire.pipeline.guards.patterns.rules import Rules
from lmwire.pipeline.guards.patterns.scanner import Match, Scanner

_HEX = "[0-9a-fA-F]"
_HIGH_SURROGATE = rf"\\u[dD][89abAB]{_HEX}{{2}}"
_LEXEME = re.compile(
    rf"""(?P<unfinished> (?:{_HIGH_SURROGATE})? (?:\\(?:u{_HEX}{{0,3}})?)? \Z )
       | (?P<escape> {_HIGH_SURROGATE} \\u[dD][c-fC-F]{_HEX}{{2}} | \\u{_HEX}{{4}} | \\["\\/bfnrt] )
       | (?P<quote> " )
       | \\ | [^"\\]+""",
    re.VERBOSE,
)
_BEFORE_JSON = " \t\r\n\ufeff`jsonJSON"  # white space, and the opening of a Markdown fence


class JsonStrings:
    """Searches each string of a JSON text, and reports in the offsets of the JSON text."""

    def __init__(self, rules: Rules, offset: int, eager: int) -> None:
        self.matches: list[Match] = []
        self._rules = rules
        self._eager = eager
        self._length = offset
        self._unfinished = ""  # the start of an escape
        self._string: Scanner | None = None
        # After each of its escapes: the offset in the decoded string, and in the JSON text.
        self._decoded_ends: list[int] = []
        self._raw_ends: list[int] = []
        self._inside_escapes: dict[int, int] = {}  # from such an offset to the escape's end

    @property
    def passed(self) -> int:
        return self._raw(self._string.passed) if self._string else self._length

    def feed(self, text: str, flush: bool = False) -> str:
        """Returns the text that it has read, which stops before an unfinished escape."""
        if not (self._unfinished or '"' in text or "\\" in text):  # the fast path
            self._length += len(text)
            if self._string is not None:
                self._string.feed(text)
                self._collect()
            return text
        text, self._unfinished = self._unfinished + text, ""
        for lexeme in _LEXEME.finditer(text):
            kind, source = lexeme.lastgroup, lexeme[0]
            if kind == "unfinished" and not flush:
                self._unfinished = source
                break
            if kind == "quote":
                self._open_or_close()
            elif kind == "escape":
                self._read_escape(source)
            elif self._string is not None:
                self._string.feed(source)
            self._length += len(source)
        self._collect()
        return text[: len(text) - len(self._unfinished)]

    @property
    def is_between_strings(self) -> bool:
        return self._string is None and not self._unfinished

    def skip(self, text: str) -> None:
        """From between strings, take text that has no escape, and in which no match ends."""
        before, quote, rest = text.rpartition('"')
        if quote and before.count('"') % 2 == 0:  # the last quote opens a string
            self._length += len(before)
            self.feed(quote + rest)
        else:
            self._length += len(text)

    def catch_up(self) -> None:
        if self._string is not None:
            self._string.catch_up()
            self._collect()

    def matches_if_ended(self) -> list[Match]:
        return self._in_raw_offsets(self._string.matches_if_ended()) if self._string else []

    def whole_escapes(self, matches: list[Match]) -> list[Match]:
        """Matches in the raw text, moved so that replacing them splits no escape."""
        moved = []
        for match in matches:
            start = self._inside_escapes.get(match.start, match.start)
            end = self._inside_escapes.get(match.end, match.end)
            if start < end or start == match.start:
                moved.append(replace(match, start=start, end=end))
        return moved

    def _open_or_close(self) -> None:
        if self._string is None:
            self._open(self._length + 1)
            return
        self._collect()
        self.matches += self.matches_if_ended()
        self._string = None

    def _open(self, offset: int) -> Scanner:
        self._decoded_ends, self._raw_ends = [offset], [offset]
        self._string = Scanner(self._rules, offset, self._eager)
        return self._string

    def _read_escape(self, source: str) -> None:
        string = self._string or self._open(self._length)  # only a string can hold an escape
        string.feed(json.loads(f'"{source}"'))
        end = self._length + len(source)
        self._decoded_ends.append(string.length)
        self._raw_ends.append(end)
        self._inside_escapes.update(dict.fromkeys(range(self._length + 1, end), end))

    def _collect(self) -> None:
        if self._string is not None and self._string.matches:
            self.matches += self._in_raw_offsets(self._string.matches)
            self._string.matches.clear()

    def _in_raw_offsets(self, matches: list[Match]) -> list[Match]:
        return [Match(self._raw(m.start), self._raw(m.end), m.rule, m.found, True) for m in matches]

    def _raw(self, offset: int) -> int:
        index = bisect_right(self._decoded_ends, offset) - 1
        return self._raw_ends[index] + offset - self._decoded_ends[index]


class TextSearch:
    """One text, which counts as JSON if it opens as JSON does or if `is_json` says so.

    A string with no escape is part of the raw text, so where a pattern matches in it, its outline
    matches in the raw text. JSON is therefore skipped until an escape or such a match comes.
    """

    def __init__(self, rules: Rules, offset: int, eager: int, is_json: bool = False) -> None:
        self.raw = Scanner(rules, offset, eager)
        self.is_prose = False  # it is known not to be JSON
        self._json = JsonStrings(rules, offset, eager) if is_json else None
        self._rules = rules
        self._eager = eager
        self._skipped: list[str] = []
        self._skipped_to = offset  # how far the raw search had passed when skipping stopped

    @property
    def passed(self) -> int:
        if self._json is None or self._skipped:
            return self.raw.passed
        return min(self.raw.passed, max(self._json.passed, self._skipped_to))

    @property
    def has_matches(self) -> bool:
        return bool(self.raw.matches or (self._json and self._json.matches))

    def feed(self, text: str) -> None:
        if not self.is_prose and self._json is None and (opening := text.lstrip(_BEFORE_JSON)):
            if opening[0] in '{["':
                self._json = JsonStrings(self._rules, self.raw.length, self._eager)
            else:
                self.is_prose = True
        raw, strings = self.raw, self._json
        if strings is None:
            raw.feed(text)
        elif "\\" not in text and (self._skipped or self._may_skip(strings)):
            hits, passed = raw.hits, raw.passed
            raw.feed(text)
            if raw.hits == hits:
                self._skipped.append(text)
            else:
                self._stop_skipping(strings, passed)
                strings.feed(text)
        else:
            self._stop_skipping(strings, raw.passed)
            raw.feed(strings.feed(text))

    def catch_up(self) -> None:
        self.raw.catch_up()
        if self._json is not None:
            self._json.catch_up()

    def take_matches(self) -> list[Match]:
        """The matches found since the last call."""
        matches, self.raw.matches = self.raw.matches, []
        if self._json is not None:
            decoded, self._json.matches = self._json.matches, []
            return decoded + self._json.whole_escapes(matches)
        return matches

    def matches_if_ended(self) -> list[Match]:
        """`take_matches`, and those that there would be if the text ended here."""
        if self._json is None:
            return self.take_matches() + self.raw.matches_if_ended()
        self._stop_skipping(self._json, self.raw.passed)
        self.raw.feed(self._json.feed("", flush=True))
        last = self._json.whole_escapes(self.raw.matches_if_ended())
        return self.take_matches() + self._json.matches_if_ended() + last

    def _may_skip(self, strings: JsonStrings) -> bool:
        return strings.is_between_strings and not self._rules.automaton.blind

    def _stop_skipping(self, strings: JsonStrings, passed: int) -> None:
        if self._skipped:
            strings.skip("".join(self._skipped))
            self._skipped, self._skipped_to = [], passed


def find_all(rules: Rules, text: str, is_json: bool = False) -> list[Match]:
    """The matches in a whole text, in any of its readings."""
    if rules.automaton.rules_out(text):
        return []
    search = TextSearch(rules, 0, eager=0, is_json=is_json)
    search.feed(text)
    return search.matches_if_ended()
