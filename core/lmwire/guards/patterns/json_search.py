"""Applies patterns to an answer that is JSON, as they are applied to a call's arguments.

Each string, key and number is searched by itself, and what replaces a match leaves valid JSON. The
search of the text as it stands goes on beside this one, but `sift` keeps only those of its matches
that are in prose, or that are meant to reach from one value into another.

Most strings have no escape and no match. For those the search of the text as it stands has seen all
that their own would see, so they are skipped for as long as the two are *in step*.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from math import inf
from operator import attrgetter

from msgspec.structs import replace

from lmwire.guards.edits import Edit, to_json
from lmwire.guards.json_answer import JsonAnswerLexer, Kind, NewKeys, Token, decode_whole
from lmwire.guards.patterns.readings import JsonStrings
from lmwire.guards.patterns.redactor import replacement
from lmwire.guards.patterns.requirements import PatternRequirement, Redact
from lmwire.guards.patterns.rules import Forbidden, Rules
from lmwire.guards.patterns.scanner import Match, Scanner
from lmwire.guards.patterns.strings import rewrite
from lmwire.vocabulary.typed import decode_json

_LEAD = re.compile(r"[\s\ufeff]*(?:```(?:json)?\s*)?", re.I)
_MAY_BE_LEAD = re.compile(r"[\s\ufeff]*(?:`{1,2}|```(?:j|js|jso|json)?\s*)?", re.I)
_UNQUOTED = re.compile(r"[\[{](?:[-+.\deE\s,\[\]{}]|[truefalsn])*")
LONGEST_OPENING = 256
_START, _END = attrgetter("start"), attrgetter("end")


def opens_as_json(text: str, is_whole: bool) -> bool | None:
    """Whether an answer that begins so is JSON, alone or in a fence. None if it is too soon to say.

    A bracket is not enough, since prose opens with `[1]` and `{name}` too.
    """
    is_long = len(text) >= LONGEST_OPENING
    text = text[:LONGEST_OPENING]
    if _MAY_BE_LEAD.fullmatch(text):
        return False if is_whole or is_long else None
    lead = _LEAD.match(text)
    unquoted = lead and _UNQUOTED.match(text, lead.end())
    if not unquoted:
        return False
    following = text[unquoted.end() :]
    if not following:
        return True if is_whole or is_long else None
    if following[0] == '"':
        return unquoted[0].rstrip()[-1] in "[{,"
    return following[0] == "`" and "`" in text[: unquoted.start()]  # the fence closes


class JsonSearch:
    """`raw` searches the text as it stands, and is given each piece first.

    The JSON begins at `offset`. `is_asked_for` says that the request wants JSON.
    """

    def __init__(
        self, rules: Rules, raw: Scanner, eager: int, is_asked_for: bool, offset: int = 0
    ) -> None:
        self.forbidden: tuple[int, Forbidden] | None = None  # in a key or a number, and where
        self.has_matches = False  # as of the last `feed`: something has been found and not taken
        self._raw = raw
        self._rules = rules
        self._lexer = JsonAnswerLexer(anywhere=is_asked_for)
        self._lexer.length = offset
        self._strings = JsonStrings(rules, offset, eager, is_json=True)
        self._tokens: list[Token] = [Token("prose", 0, offset, " " * offset)] if offset else []
        self._new_keys = NewKeys()
        self._edits: dict[int, Edit] = {}  # of keys and numbers, by their start
        self._edited_to = 0
        self._clean: set[str] = set()  # keys and numbers in which nothing can match
        self._unsifted: list[Match] = []  # they reach into text that the lexer still holds
        self._prose_end = offset
        self._string_start = offset  # if a string is open
        self._whole_end = 0  # of the last key or number
        self._free_to = 0  # up to here, the search of the text as it stands holds nothing back
        # How many hits `raw` had after the last piece, or -1 if the strings were not in step.
        self._hits_in_step = -1
        self._takes_run = False  # that piece ended in a string that is no key, with nothing due
        self._run: list[str] = []  # more of that string, which only `raw` has been given
        # `raw` may be in one match for the whole answer, as with `https?://\S+`. These rules are
        # the only ones that must be waited for.
        self._crossing = [at for at, each in enumerate(rules.requirements) if _crosses(each)]
        self._has_own_rules = len(self._crossing) < len(rules.requirements)  # that do not cross
        self._across: Scanner | None = None
        if self._crossing and self._has_own_rules:
            self._across = Scanner(Rules([rules.requirements[at] for at in self._crossing]), offset)

    def feed(self, text: str, raw_passed: int, is_last: bool = False) -> int:
        """Take more text, and return `passed(raw_passed)`."""
        raw = self._raw
        skips = raw.hits == self._hits_in_step and "\\" not in text
        # The fast path, for plain characters in the middle of a string.
        if skips and self._takes_run and raw_passed == raw.passed and text and '"' not in text:
            self._run.append(text)
            self._strings.skipped_passed = raw_passed
            return raw_passed
        if self._run:
            self._end_run()
        if self._across is not None:
            self._across.feed(text)
        is_clear_of_prose = raw_passed >= self._prose_end or self._free_to >= self._prose_end
        for token in self._lexer.feed(text, is_last):
            self._add(token, skips)
            if token.kind == "prose":
                is_clear_of_prose = raw_passed >= token.end
            elif is_clear_of_prose and _has_string(token):
                self._free_to = token.end
        if is_last:
            self._strings.feed_outside(0)  # ends a string that was cut
        self._take_stock(skips)
        return self.passed(raw_passed)

    def catch_up(self) -> None:
        self._end_run()
        self._strings.catch_up()
        if self._across is not None:
            self._across.catch_up()

    def passed(self, raw_passed: int) -> int:
        """How far the answer has been searched, given how far it has been as it stands.

        It is never inside a key or a number.
        """
        if self._run:
            return raw_passed
        strings = self._strings
        passed = strings.skipped_passed if strings.skipped else strings.passed
        if self._across is not None and self._across.passed < passed:
            passed = self._across.passed
        if raw_passed < self._free_to and self._has_own_rules:
            raw_passed = self._free_to
        if raw_passed < passed:
            passed = raw_passed
        for match in self._unsifted:
            passed = min(passed, match.start)
        if passed >= self._whole_end:
            return passed
        for token in self._touched(passed, passed):
            if token.kind in ("key", "number"):
                return token.start
        return passed

    def sift(self, raw_matches: Iterable[Match]) -> list[Match]:
        """The matches that count: those in strings, and what is left of `raw_matches`."""
        waiting = [*self._unsifted, *raw_matches]
        if waiting:
            self._end_run()
            self._takes_run = False
        if self._across is not None:
            waiting += [replace(m, rule=self._crossing[m.rule]) for m in self._across.matches]
            self._across.matches.clear()
        self._unsifted = [match for match in waiting if match.end > self._lexer.length]
        matches, self._strings.matches = self._strings.matches, []
        for match in waiting:
            if match.end <= self._lexer.length:
                matches += self._sift(match)
        return matches

    def merge(self, edits: list[Edit], before: float) -> list[Edit]:
        """`edits`, with those of the keys and numbers that begin `before`."""
        own = [self._edits.pop(start) for start in list(self._edits) if start < before]
        merged = []
        for edit in sorted(edits + own, key=lambda edit: (edit.start, -edit.end)):
            if edit.end > self._edited_to:
                if edit.start < self._edited_to:  # as for any matches that overlap
                    edit = Edit(self._edited_to, edit.end, "")
                merged.append(edit)
                self._edited_to = edit.end
        return merged

    def _add(self, token: Token, skips: bool) -> None:
        self._tokens.append(token)
        kind, strings = token.kind, self._strings
        if kind == "string" and skips:
            strings.skipped.append(token.text)
        elif kind == "string":
            strings.feed_characters(token.text)
        elif kind == "escape":
            strings.feed_escape(token.text)
        else:
            strings.feed_outside(len(token.text))
            self._string_start = token.end
            if kind == "prose":
                self._prose_end = token.end
            elif kind != "syntax":
                self._whole_end = token.end
                if self.forbidden is None and token.text not in self._clean:
                    self._search_whole(token)

    def _end_run(self) -> None:
        """Do what the fast path has put off."""
        text, self._run = "".join(self._run), []
        if not text:
            return
        if self._across is not None:
            self._across.feed_skipped(text, self._strings.skipped_passed)
        [token] = self._lexer.feed(text)
        self._add(token, skips=True)
        self._free_to = token.end

    def _take_stock(self, has_skipped: bool) -> None:
        """Note what has been found, and how much of the next piece can be skipped."""
        raw, strings, lexer, across = self._raw, self._strings, self._lexer, self._across
        if strings.matches or self._edits or self._unsifted or self.forbidden:
            self.has_matches = True
        else:
            self.has_matches = across is not None and bool(across.matches)
        self._hits_in_step, self._takes_run = raw.hits, False
        if self._rules.automaton.blind:
            self._hits_in_step = -1
        elif lexer.in_string and not lexer.key:
            # Text that `raw` holds from before the string says nothing of the string.
            holds_only_string = raw.passed >= self._string_start
            if has_skipped and holds_only_string:
                strings.skipped_passed = raw.passed
            else:
                strings.scan_skipped()
                if lexer.unread or not strings.is_in_step_with(raw):
                    self._hits_in_step = -1
            if holds_only_string and not self.has_matches:
                self._takes_run = across is None or across.passed >= raw.passed

    def _search_whole(self, token: Token) -> None:
        """A number that has a match becomes a string."""
        value = decode_whole(token.text)
        if self._rules.automaton.rules_out(value):
            self._clean.add(token.text)
            return
        try:
            rewritten = rewrite(self._rules, value)
        except Forbidden as error:
            self.forbidden = token.start, error
            return
        if rewritten != value:
            if token.kind == "key":
                rewritten = self._new_keys.rename(value, rewritten)
            self._edits[token.start] = Edit(token.start, token.end, to_json(rewritten))

    def _sift(self, match: Match) -> Iterator[Match]:
        requirement = self._rules.requirements[match.rule]
        tokens = self._touched(match.start, match.end)
        kinds = {token.kind for token in tokens}
        if kinds in ({"key"}, {"number"}) and self._is_searched_whole(match, tokens[0]):
            return
        if not isinstance(requirement, Redact):
            yield match
        elif "prose" in kinds and not any(map(_has_string, tokens)):
            yield match  # such as `[Note]`, whose brackets are no JSON after all
        elif not _crosses(requirement):
            yield from _parts(match, tokens, "prose")
        elif _swaps_members(requirement, match, tokens[0]):
            yield match
        else:
            yield from _parts(match, tokens, "prose")
            yield from _parts(replace(match, in_json=True), tokens, "string", "escape")
            for token in tokens:
                if token.kind == "number":
                    text = to_json(replacement(requirement, replace(match, in_json=False)))
                    self._edits[token.start] = Edit(token.start, token.end, text)

    def _is_searched_whole(self, match: Match, token: Token) -> bool:
        """Whether the search of the key or number by itself has dealt with the match."""
        if token.start in self._edits or token.end <= self._edited_to:
            return True
        return self.forbidden is not None and self.forbidden[0] <= match.start

    def _touched(self, start: int, end: int) -> list[Token]:
        first = bisect_right(self._tokens, start, key=_END)
        return self._tokens[first : bisect_left(self._tokens, end, key=_START)]


def _crosses(requirement: PatternRequirement) -> bool:
    """Whether its matches count across values. One like `\\S{20,}` crosses them by accident."""
    return not isinstance(requirement, Redact) or requirement.compiled.reads_keys


def _has_string(token: Token) -> bool:
    if token.kind == "syntax":
        return token.text == '"'
    return token.kind in ("string", "escape", "key")


def _parts(match: Match, tokens: list[Token], *kinds: Kind) -> Iterator[Match]:
    """The match, cut down to each run of tokens of these kinds."""
    start, end = inf, 0
    for token in tokens:
        if token.kind in kinds:
            start = min(start, token.start)
            # Half of an escape would be left, so all of it goes.
            end = token.end if token.kind == "escape" else min(token.end, match.end)
            if token is tokens[0] and token.kind != "escape":
                start = match.start
        if start < inf and (token.kind not in kinds or token is tokens[-1]):
            yield replace(match, start=int(start), end=end)
            start = inf


def _swaps_members(redact: Redact, match: Match, first: Token) -> bool:
    """Whether it puts members in the place of members, as `"pin": ""` does for `"pin": "12"`."""
    if first.kind != "key" or first.start != match.start or not match.found[0].endswith('"'):
        return False
    try:
        texts = match.found[0], replacement(redact, match)
        return all(decode_json("{" + text + "}") for text in texts)
    except ValueError:
        return False
