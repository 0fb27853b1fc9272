"""Turns the matches of several rules, in several readings of one text, into edits."""

from collections.abc import Iterable
from heapq import heappop, heappush
from itertools import count

from lmwire.guards.edits import Edit, to_json
from lmwire.guards.patterns.requirements import Redact
from lmwire.guards.patterns.rules import ReplacementFailed, Rules
from lmwire.guards.patterns.scanner import Match


class Redactor:
    """Where matches overlap, all of them are removed, and the first gives the replacement.

    A `Forbid`'s match becomes `forbidden`, unless it is wholly removed and a `Redact` is listed
    before that `Forbid`. With a `mask`, it is replaced by that instead.
    """

    def __init__(self, rules: Rules, mask: str | None = None) -> None:
        self.forbidden: Match | None = None
        self.eager = rules.leading_forbids if mask is None else 0
        self.waiting: list[tuple[int, int, int, bool, int, Match]] = []  # a heap
        self._rules = rules
        self._mask = mask
        self._arrivals = count()
        self._removed_to = -1

    def add(self, matches: Iterable[Match]) -> None:
        for match in matches:
            if match.rule < self.eager:
                self._forbid(match)
            else:
                order = match.start, -match.end, match.rule, not match.in_json
                heappush(self.waiting, (*order, next(self._arrivals), match))

    def edits(self, before: float, released: int = 0) -> list[Edit]:
        """For the matches that begin `before`, which must all be known. Released text stays."""
        edits = []
        while self.waiting and self.waiting[0][0] < before:
            match = heappop(self.waiting)[-1]
            requirement = self._rules.requirements[match.rule]
            if match.end <= self._removed_to:
                continue
            if isinstance(requirement, Redact):
                text = replacement(requirement, match)
            elif self._mask is not None:
                text = self._mask
            else:
                self._forbid(match)
                continue
            start = max(match.start, self._removed_to, released)
            if start < match.end:
                edits.append(
                    Edit(start, match.end, text if match.start >= self._removed_to else "")
                )
                self._removed_to = match.end
        return edits

    def _forbid(self, match: Match) -> None:
        first = self.forbidden
        if first is None or (match.start, match.rule) < (first.start, first.rule):
            self.forbidden = match


def replacement(redact: Redact, match: Match) -> str:
    """What takes the match's place. Inside a JSON string it is escaped."""
    try:
        text = redact.replace(match.found)
    except Exception as error:
        raise ReplacementFailed(redact) from error
    return to_json(text)[1:-1] if match.in_json else text
