"""Applies patterns to all of an answer's text, or to all of its thinking, as it streams.

`Response.text` joins the parts, and a writer sends each part by itself. So the joined text is
searched, and so is each part, whose edges can satisfy a `\\b` or a `^` that the join hides.
"""

import re
from itertools import groupby, pairwise
from math import inf

from msgspec.structs import replace

from lmwire.guards.patterns.readings import TextSearch, find_all
from lmwire.guards.patterns.redactor import Redactor
from lmwire.guards.patterns.rules import Forbidden, HoldsTooMuch, Rules
from lmwire.guards.patterns.scanner import Match
from lmwire.guards.releaser import Channel

Part = tuple[int, bool]  # a slot, and whether the text is a refusal
Run = tuple[Part, int, int]  # a stretch of one part, from one offset to another

_LONGEST_WORD = 64
_END_OF_SENTENCE = re.compile(r"(?:\w*[.!?\u3002\uff01\uff1f])?\s*")


class ChannelSearch:
    """The guard of one channel. It reports `passed`, and adds edits to the channel."""

    def __init__(self, rules: Rules, channel: Channel, held_chars: int) -> None:
        self.passed = 0
        self._rules = rules
        self._channel = channel
        self._held_chars = held_chars
        self._redactor = Redactor(rules)
        self._joined = TextSearch(rules, 0, self._redactor.eager)
        self._part: TextSearch | None = None  # of a part after the first
        self._part_starts: list[tuple[Part, int]] = []
        self._shuffled_at = inf  # where the wire first went back to an earlier part
        self._assumed_end = 0

    @property
    def has_matches(self) -> bool:
        """Whether something has been found that `update` has not acted on."""
        return self._joined.has_matches or (self._part is not None and self._part.has_matches)

    def shortcut(self) -> "TextSearch | ChannelSearch | None":
        """What to `feed` more of the same part to. Until it `has_matches`, no `update` is due."""
        if self._redactor.waiting or self._shuffled_at != inf:
            return None
        if self._joined.passed < self._assumed_end:
            return None
        return self._joined if self._part is None else self

    def enter(self, part: Part) -> None:
        """Say which part the next text belongs to."""
        if not self._part_starts:
            self._part_starts.append((part, 0))
        elif part != self._part_starts[-1][0]:
            self._begin_part(part)

    def feed(self, text: str) -> int:
        """Take more text, and return how far it has been searched."""
        self._joined.feed(text)
        if self._part is not None:
            self._part.feed(text)
        return self._searched()

    def update(self) -> None:
        """Act on what has been found. Raises a PatternError, after moving `passed` up to it."""
        self._collect()
        if self._channel.length - self._searched() > self._held_chars:
            self.catch_up()
        self._advance(min(max(self._searched(), self._assumed_end), self._shuffled_at))
        if self._channel.length - max(self._searched(), self._assumed_end) > self._held_chars:
            raise HoldsTooMuch(self._rules.requirements[self._joined.raw.holding_rule()])

    def catch_up(self) -> None:
        self._joined.catch_up()
        if self._part is not None:
            self._part.catch_up()
        self._collect()

    def assume_end(self) -> None:
        """Pass the text as if it had ended. If it goes on, the rest of a match is still caught."""
        self._add_matches_if_ended()
        self._assumed_end = self._channel.length

    def may_assume_end(self) -> bool:
        """Whether what is held back would be removed anyway, or is a sentence's last word."""
        start, end = self._searched(), self._channel.length
        if any(m.start <= start and m.end == end for m in self._add_matches_if_ended()):
            return True
        if end - start > _LONGEST_WORD:
            return False
        last = "".join(self._joined.raw.pieces[-_LONGEST_WORD:])
        return _END_OF_SENTENCE.fullmatch(last, len(last) - (end - start)) is not None

    def finish(self) -> None:
        self.assume_end()
        if self._shuffled_at != inf:
            self._search_as_assembled()
        self._advance(inf)

    def _add_matches_if_ended(self) -> list[Match]:
        matches = self._joined.matches_if_ended()
        self._redactor.add(matches)
        if self._part is not None:
            self._add_part_matches(self._part.matches_if_ended())
        return matches

    def _searched(self) -> int:
        if self._part is None:
            return self._joined.passed
        return min(self._joined.passed, self._part.passed)

    def _collect(self) -> None:
        self._redactor.add(self._joined.take_matches())
        if self._part is not None:
            self._add_part_matches(self._part.take_matches())

    def _advance(self, offset: float) -> None:
        channel, redactor = self._channel, self._redactor
        if redactor.waiting:
            channel.edits += redactor.edits(offset, channel.released)
        self.passed = int(min(offset, channel.length))
        if (match := redactor.forbidden) is not None:
            self.passed = min(self.passed, match.start)
            raise Forbidden(self._rules.requirements[match.rule])

    def _begin_part(self, part: Part) -> None:
        self._collect()
        self._add_part_matches((self._part or self._joined).matches_if_ended())
        offset = self._joined.length
        if part < self._part_starts[-1][0]:
            self._shuffled_at = min(self._shuffled_at, offset)
        self._part_starts.append((part, offset))
        self._part = TextSearch(self._rules, offset, self._redactor.eager)

    def _add_part_matches(self, matches: list[Match]) -> None:
        """A pattern that does not look around has found all that it can in the joined text."""
        patterns = self._rules.patterns
        self._redactor.add(m for m in matches if m.in_json or patterns[m.rule].looks_around)

    def _search_as_assembled(self) -> None:
        """The Response joins the text in the order of its parts, which was not the wire's."""
        starts = [*self._part_starts, ((0, False), self._channel.length)]
        runs = sorted((part, start, end) for (part, start), (_, end) in pairwise(starts))
        text = "".join(self._joined.raw.pieces)
        self._search_runs(runs, text)
        for _, of_one_part in groupby(runs, key=lambda run: run[0]):
            self._search_runs(list(of_one_part), text)

    def _search_runs(self, runs: list[Run], text: str) -> None:
        offsets = [offset for _, start, end in runs for offset in range(start, end)]
        for match in find_all(self._rules, "".join(text[start:end] for _, start, end in runs)):
            covered = enumerate(offsets[match.start : match.end])
            for _, stretch in groupby(covered, key=lambda pair: pair[1] - pair[0]):
                places = [offset for _, offset in stretch]
                self._redactor.add([replace(match, start=places[0], end=places[-1] + 1)])
