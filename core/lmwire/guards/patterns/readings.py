"""Searches one text in each way that it will be read: as it stands, and as JSON where it has any.

A program that parses an answer sees each string by itself, with its escapes decoded. The `n` of
`\\n` would hide a `\\b` from a search of the raw text, and `\\u0073` would hide an `s`.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator

from msgspec.structs import replace

from lmwire.guards.json_answer import ESCAPE, decode_escape
from lmwire.guards.patterns.rules import Rules
from lmwire.guards.patterns.scanner import Match, Scanner

_LEXEME = re.compile(r'[^"\\`\[\]{}]+|.', re.S)
_VALUES = re.compile(r'(?:[^"\\`\[\]{}]++|"[^"\\`]*+")++|.', re.S)  # it takes in whole strings
_BEFORE_DOCUMENT = " \t\r\n\ufeff`jsonJSON"  # white space, and the opening of a fence
_BEFORE_STRING = "{[,:\n>"  # the last begins a line of a block quote


class JsonLexer:
    """Finds the JSON strings in a text that may also have prose, Markdown and code in it.

    A *document* is JSON that opens the text or a fenced block, or with `is_json` all of the text.
    In one, every quote counts, and so does an escape outside quotes. Elsewhere a quote opens a
    string only where JSON could have one: inside brackets, and after a bracket, a comma, a colon or
    a line break. So a quote in prose is left alone, and a stray one cannot turn the strings of
    later JSON inside out.
    """

    def __init__(self, is_json: bool) -> None:
        self._is_json = is_json
        self._in_document = is_json
        self._at_opening = True  # a document could still begin
        self._in_string = False
        self._depth = 0
        self._last = "\n"  # the last character that is not a blank

    def read(self, text: str, flush: bool, skips: bool = False) -> Iterator[tuple[str | None, str]]:
        """Cut the text into a string's "characters", an "escape", and None for anything else.

        Unless `flush`, an escape that is cut short comes last as "unfinished", to be read again.
        With `skips`, a string that ends within the text may count as anything else.
        """
        at = 0
        while True:
            is_among_values = skips and self._in_document and self._depth and not self._in_string
            lexeme = (_VALUES if is_among_values else _LEXEME).match(text, at)
            if lexeme is None:
                return
            source, escape = lexeme[0], None
            if source == "\\" and (self._in_string or self._in_document):
                escape = ESCAPE.match(text, at)
            if escape and escape.lastgroup == "escape":
                source, self._in_string = escape[0], True
                yield "escape", source
            elif escape and not flush:
                yield "unfinished", escape[0]
                return
            else:
                yield self._step(source), source
            self._last = source.rstrip(" \t\r")[-1:] or self._last
            at += len(source)

    def _step(self, source: str) -> str | None:
        if source == "`" and self._last == "\n" and not self._is_json:  # a fence ends any JSON
            self._in_string, self._in_document, self._at_opening = False, False, True
            self._depth = 0
        elif not self._in_string:
            self._step_outside(source)
        elif source != '"':
            return "characters"
        else:
            self._in_string = False
            self._end_value()
        return None

    def _step_outside(self, source: str) -> None:
        if self._at_opening and source.lstrip(_BEFORE_DOCUMENT):
            self._at_opening = False
            self._in_document |= source in '{["'
        if source == '"':
            in_place = self._depth > 0 and self._last in _BEFORE_STRING
            self._in_string = self._in_document or in_place
        elif source in "{[":
            self._depth += 1
        elif source in "}]" and self._depth:
            self._depth -= 1
            self._end_value()

    def _end_value(self) -> None:
        if not self._depth:
            self._in_document = self._is_json


class JsonStrings:
    """Searches each JSON string in a text, and reports in the offsets of that text."""

    def __init__(self, rules: Rules, offset: int, eager: int, is_json: bool) -> None:
        self.matches: list[Match] = []
        self.unfinished = ""  # the start of an escape
        self.skipped: list[str] = []  # the end of the open string, which has not been scanned
        self.skipped_passed = 0  # no match begins in that before this offset
        self._rules = rules
        self._eager = eager
        self._length = offset  # up to what is skipped
        self._lexer = JsonLexer(is_json)
        self._string: Scanner | None = None
        # After each of its escapes: the offset in the decoded string, and in the text.
        self._decoded_ends: list[int] = []
        self._raw_ends: list[int] = []
        self._inside_escapes: dict[int, int] = {}  # from such an offset to the escape's end

    @property
    def passed(self) -> int:
        """Ask when nothing is `skipped`."""
        return self._raw(self._string.passed) if self._string else self._length

    def is_in_step_with(self, raw: Scanner) -> bool:
        """Whether the search of the text as it stands can speak for this one from here on.

        That lasts until an escape comes, or an outline matches there.
        """
        if self.unfinished:
            return False
        string = self._string
        if string is None:
            return True
        holds_an_escape = string.passed < self._decoded_ends[-1]
        return not holds_an_escape and self._length == raw.length and string.is_in_step_with(raw)

    def feed(self, text: str, flush: bool = False) -> str:
        """Returns the text that it has read, which stops before an unfinished escape."""
        text, self.unfinished = self.unfinished + text, ""
        for kind, source in self._lexer.read(text, flush):
            if kind == "unfinished":
                self.unfinished = source
                break
            if kind == "characters":
                self.feed_characters(source)
            elif kind == "escape":
                self.feed_escape(source)
            else:
                self.feed_outside(len(source))
        return text[: len(text) - len(self.unfinished)]

    def feed_characters(self, text: str) -> None:
        """Take characters of a string. A caller with its own lexer uses this, not `feed`."""
        if self.skipped:
            self.scan_skipped()
        string = self._string or self._open()
        string.feed(text)
        self._length += len(text)
        if string.matches:
            self._collect(string)

    def feed_escape(self, source: str) -> None:
        """The same for one whole escape."""
        self.scan_skipped()
        string = self._string or self._open()
        string.feed(decode_escape(source))
        start = self._length
        end = self._length = start + len(source)
        self._decoded_ends.append(string.length)
        self._raw_ends.append(end)
        self._inside_escapes.update(dict.fromkeys(range(start + 1, end), end))
        if string.matches:
            self._collect(string)

    def feed_outside(self, length: int) -> None:
        """The same for so many characters that are in no string."""
        if self._string is not None:
            self.matches += self.matches_if_ended()
            self._string = None
        if self.skipped:
            self._length += sum(map(len, self.skipped))
            self.skipped = []
        self._length += length

    def skip(self, text: str) -> None:
        """While in step, take text that has no escape, and in which no outline's match ends."""
        for kind, source in self._lexer.read(text, flush=True, skips=True):
            if kind == "characters":
                self.skipped.append(source)
            else:
                self.feed_outside(len(source))
        self.scan_skipped()

    def scan_skipped(self) -> None:
        """Bring the open string's scanner up to date. Most strings end before that is needed."""
        if self.skipped:
            text, self.skipped = "".join(self.skipped), []
            string = self._string or self._open()
            string.feed_skipped(text, string.length + self.skipped_passed - self._length)
            self._length += len(text)

    def catch_up(self) -> None:
        self.scan_skipped()
        if self._string is not None:
            self._string.catch_up()
            self._collect(self._string)

    def matches_if_ended(self) -> list[Match]:
        matches = self._string.matches_if_ended() if self._string else []
        return matches and self._in_raw_offsets(matches)

    def whole_escapes(self, matches: list[Match]) -> list[Match]:
        """Matches in the raw text, moved so that replacing them splits no escape."""
        if not self._inside_escapes:
            return matches
        moved = []
        for match in matches:
            start = self._inside_escapes.get(match.start, match.start)
            end = self._inside_escapes.get(match.end, match.end)
            if start < end or start == match.start:
                moved.append(replace(match, start=start, end=end))
        return moved

    def _open(self) -> Scanner:
        self._decoded_ends, self._raw_ends = [self._length], [self._length]
        self._string = Scanner(self._rules, self._length, self._eager)
        return self._string

    def _collect(self, string: Scanner) -> None:
        self.matches += self._in_raw_offsets(string.matches)
        string.matches.clear()

    def _in_raw_offsets(self, matches: list[Match]) -> list[Match]:
        return [Match(self._raw(m.start), self._raw(m.end), m.rule, m.found, True) for m in matches]

    def _raw(self, offset: int) -> int:
        index = bisect_right(self._decoded_ends, offset) - 1
        return self._raw_ends[index] + offset - self._decoded_ends[index]


class TextSearch:
    """One text. With `is_json`, it counts as JSON from its start, whatever it looks like.

    A string with no escape is part of the raw text, so where a pattern matches in it, its outline
    matches in the raw text. So nothing looks for JSON until a backslash or such a match comes, and
    then only until the two searches are in step again.
    """

    def __init__(self, rules: Rules, offset: int, eager: int, is_json: bool = False) -> None:
        self.raw = Scanner(rules, offset, eager)
        self.passed = offset
        self.has_matches = False
        self._json: JsonStrings | None = None
        self._json_arguments = rules, offset, eager, is_json
        self._may_skip = self._skipping = not rules.automaton.blind
        # How many pieces and hits the raw search had when the JSON was last up to date.
        self._pieces = self._hits = 0

    @property
    def length(self) -> int:
        return self.raw.length + (len(self._json.unfinished) if self._json else 0)

    def feed(self, text: str) -> int:
        """Take more text, and return `passed`."""
        raw = self.raw
        if self._skipping and "\\" not in text:
            passed = raw.feed(text)
            if raw.hits == self._hits and not raw.matches:
                self.passed = passed
                return passed
            self._stop_skipping(len(text)).feed(text)
        else:
            raw.feed(self._stop_skipping(0).feed(text))
        self._take_stock()
        return self.passed

    def catch_up(self) -> None:
        self.raw.catch_up()
        self._stop_skipping(0).catch_up()
        self._take_stock()

    def take_matches(self) -> list[Match]:
        """The matches found since the last call."""
        if not self.has_matches or self._json is None:
            return []
        matches = self._json.matches + self._json.whole_escapes(self.raw.matches)
        self.raw.matches, self._json.matches, self.has_matches = [], [], False
        return matches

    def matches_if_ended(self) -> list[Match]:
        """`take_matches`, and those that there would be if the text ended here."""
        if self._json is None:
            return []  # no outline has matched
        if self._json.unfinished:
            self.raw.feed(self._json.feed("", flush=True))
            self._take_stock()
        last = self._json.whole_escapes(self.raw.matches_if_ended())
        return self.take_matches() + self._json.matches_if_ended() + last

    def _stop_skipping(self, spare: int) -> JsonStrings:
        """Bring the JSON up to the raw text, but for its last `spare` characters."""
        if self._json is None:
            self._json = JsonStrings(*self._json_arguments)
        if self._skipping:
            skipped = "".join(self.raw.pieces[self._pieces :])
            self._json.skipped_passed = self.passed
            self._json.skip(skipped[: len(skipped) - spare])
        return self._json

    def _take_stock(self) -> None:
        raw, strings = self.raw, self._json
        assert strings is not None
        self._pieces, self._hits = len(raw.pieces), raw.hits
        self._skipping = self._may_skip and strings.is_in_step_with(raw)
        self.has_matches = bool(raw.matches or strings.matches)
        self.passed = max(self.passed, min(raw.passed, strings.passed))


def find_all(rules: Rules, text: str, is_json: bool = False) -> list[Match]:
    """The matches in a whole text, in any of its readings."""
    if rules.automaton.rules_out(text):
        return []
    if '"' not in text and "\\" not in text:  # then it has no other reading
        return Scanner(rules).find_all(text)
    search = TextSearch(rules, 0, eager=0, is_json=is_json)
    search.feed(text)
    return search.matches_if_ended()
