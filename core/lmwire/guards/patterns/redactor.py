"""Turns the matches of several rules, in several readings of one text, into edits."""

from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count
from math import inf

from lmwire.guards.edits import Edit, apply_edits, to_json
from lmwire.guards.patterns.requirements import Redact, Shield
from lmwire.guards.patterns.rules import ReplacementFailed, Rules
from lmwire.guards.patterns.scanner import Match, Scanner


class Redactor:
    """Where matches overlap, all of them are removed, and the first gives the replacement.

    A `Forbid`'s match becomes `forbidden`, unless it is wholly removed and a `Redact` is listed
    before that `Forbid`. With a `mask`, it is replaced by that instead.

    A match that its replacement leaves unchanged is no match: it makes no edit, and covers no
    other. Replacements are asked for here, in the text's order, and not as matches are found. So a
    function that numbers what it hides is not asked again for each reading of the text.
    """

    def __init__(
        self, rules: Rules, mask: str | None = None, applied: frozenset[int] = frozenset()
    ) -> None:
        self.forbidden: Match | None = None
        self.eager = rules.leading_forbids if mask is None else 0
        self.waiting: list[tuple[int, int, int, bool, int, Match]] = []  # a heap
        self._rules = rules
        self._mask = mask
        self._applied = applied  # the rules that wrote the text, if it is itself a replacement
        self._arrivals = count()
        self._removed_to = -1
        self._shielded_to = -1
        self._last_rule = -1

    def add(self, matches: Iterable[Match]) -> None:
        for match in matches:
            if match.rule < self.eager:
                self._forbid(match)
            else:
                # Of those that start together: the longest, the first rule's, the decoded one.
                order = match.start, -match.end, match.rule, not match.in_json
                heappush(self.waiting, (*order, next(self._arrivals), match))

    def edits(self, before: float, released: int = 0) -> list[Edit]:
        """For the matches that begin `before`, which must all be known. Released text stays."""
        edits = []
        while self.waiting and self.waiting[0][0] < before:
            match = heappop(self.waiting)[-1]
            if match.end <= self._removed_to or self._is_shielded(match):
                continue
            text = self._stand_in(match)
            start = max(match.start, self._removed_to, released)
            if text is None or start >= match.end:
                continue
            self._note(match)
            if match.start < self._removed_to:
                text = ""  # the match that it overlaps has given the replacement
            edits.append(Edit(start, match.end, text))
            self._removed_to = match.end
        return edits

    def _is_shielded(self, match: Match) -> bool:
        """Whether it begins in a placeholder. The value is searched when it has come back."""
        requirement = self._rules.requirements[match.rule]
        if isinstance(requirement, Shield) and match.found[0] in requirement.placeholders:
            self._shielded_to = match.end
        return match.start < self._shielded_to

    def _note(self, match: Match) -> None:
        """Count a redaction of the answer, but not another reading of the last one."""
        is_same = match.start < self._removed_to and match.rule == self._last_rule
        self._last_rule = match.rule
        if self._mask is None and not is_same:
            self._rules.note_redaction(match.rule)

    def _stand_in(self, match: Match) -> str | None:
        """What takes the match's place, or None if it is declined or forbidden."""
        requirement = self._rules.requirements[match.rule]
        if not isinstance(requirement, Redact):
            if self._mask is None:
                self._forbid(match)
            return self._mask
        if any(redactions.has(match.found[0]) for redactions in self._rules.earlier):
            return None
        text = _ask(requirement, match)
        if text == match.found[0]:
            return None
        if not requirement.is_constant and len(self._rules.requirements) > 1:
            text = self._without_kept_matches(text, match)
        if self._rules.later is not None:
            self._rules.later.note(text)
        return _escaped(text, match)

    def _without_kept_matches(self, text: str, match: Match) -> str:
        """A replacement may keep a part of its match, and with it the match of another rule."""
        if self._rules.automaton.rules_out(text):
            return text
        matches = Scanner(self._rules).find_all(text)
        applied = self._applied | {match.rule}
        # If it finds a `Forbid`'s match, so will the search of the redacted text.
        inner = Redactor(self._rules, self._mask, applied)
        for kept in matches:
            if kept.rule not in applied and kept.found[0] in match.found[0]:
                inner.add([kept])
        return apply_edits(text, 0, inner.edits(inf))

    def _forbid(self, match: Match) -> None:
        first = self.forbidden
        if first is None or (match.start, match.rule) < (first.start, first.rule):
            self.forbidden = match


def is_declined(rules: Rules, match: Match) -> bool:
    """Whether it is no match after all, as its `Redact` leaves it unchanged."""
    requirement = rules.requirements[match.rule]
    return isinstance(requirement, Redact) and _ask(requirement, match) == match.found[0]


def replacement(redact: Redact, match: Match) -> str:
    """What takes the match's place. Inside a JSON string it is escaped."""
    return _escaped(_ask(redact, match), match)


def _ask(redact: Redact, match: Match) -> str:
    try:
        return redact.replace(match.found)
    except Exception as error:
        raise ReplacementFailed(redact) from error


def _escaped(text: str, match: Match) -> str:
    if match.in_json:
        return to_json(text)[1:-1]
    return text
