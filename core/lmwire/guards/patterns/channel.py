"""Applies patterns to all of an answer's text, or to all of its thinking, as it streams.

`Response.text` joins the parts, and a writer sends each part by itself. So the joined text is
searched, and so is each part, whose edges can satisfy a `\\b` or a `^` that the join hides.
"""

from itertools import groupby, pairwise
from math import inf

from msgspec.structs import replace

from lmwire.guards.patterns.json_search import JsonSearch, opens_as_json
from lmwire.guards.patterns.readings import TextSearch, find_all
from lmwire.guards.patterns.redactor import Redactor
from lmwire.guards.patterns.rules import Forbidden, HoldsTooMuch, Rules
from lmwire.guards.patterns.scanner import Match
from lmwire.guards.releaser import Channel
from lmwire.guards.requirements import Content
from lmwire.guards.setting import Setting

Part = tuple[int, bool]  # a slot, and whether the text is a refusal
Run = tuple[Part, int, int]  # a stretch of one part, from one offset to another


class ChannelSearch:
    """The guard of one channel. It reports `passed`, and adds edits to the channel."""

    def __init__(self, rules: Rules, channel: Channel, content: Content, setting: Setting) -> None:
        self.passed = 0
        self.has_matches = False  # as of the last `feed`: there is something for `update` to act on
        self._rules = rules
        self._channel = channel
        self._held_chars = setting.limits.held_chars
        self._redactor = Redactor(rules)
        self._joined = TextSearch(rules, 0, self._redactor.eager)
        self._part: TextSearch | None = None  # of a part after the first
        self._part_starts: list[tuple[Part, int]] = []
        self._shuffled_at = inf  # where the wire first went back to an earlier part
        self._ended_at = 0
        self._updated_at = -1  # the text's length at the last `update`, if nothing else is new
        self._json: JsonSearch | None = None
        # A model that is only told in the prompt to write JSON gives no sign but its opening. Until
        # that is clear, this is the text so far, and the matches in it wait.
        self._opening: str | None = None
        self._opening_matches: list[Match] = []
        if content != "text":
            return
        has_redacts = rules.leading_forbids < len(rules.requirements)
        # A `Forbid` changes nothing, and it finds all its matches in the text as it stands, unless
        # it looks around for where a value begins or ends.
        if setting.formats and (has_redacts or any(each.looks_around for each in rules.patterns)):
            raw, eager = self._joined.raw, self._redactor.eager
            self._json = JsonSearch(rules, raw, eager, is_asked_for=True)
        elif has_redacts:
            self._opening = ""

    def shortcut(self) -> "TextSearch | ChannelSearch | None":
        """What to `feed` more of the same part to. Until it `has_matches`, no `update` is due."""
        if self._redactor.waiting or self._shuffled_at != inf:
            return None
        if self._joined.passed < self._ended_at or self._opening is not None:
            return None
        if self._part is None and self._json is None:
            return self._joined
        return self

    def enter(self, part: Part) -> None:
        """Say which part the next text belongs to."""
        if not self._part_starts:
            self._part_starts.append((part, 0))
        elif part != self._part_starts[-1][0]:
            self._begin_part(part)

    def feed(self, text: str) -> int:
        """Take more text, and return how far it has been searched."""
        passed = self._joined.feed(text)
        self.has_matches = self._joined.has_matches
        if self._part is not None:
            passed = min(passed, self._part.feed(text))
            self.has_matches |= self._part.has_matches
        if self._json is not None:
            passed = self._json.feed(text, passed)
            self.has_matches |= self._json.has_matches
        elif self._opening is not None:
            self._read_opening(self._opening + text, is_whole=False)
            passed = self._searched()
        return passed

    def update(self) -> None:
        """Act on what has been found. Raises a PatternError, after moving `passed` up to it."""
        if self._updated_at == self._channel.length:
            return
        self._collect()
        searched = self._searched()
        if self._channel.length - searched > self._held_chars:
            self.catch_up()
            searched = self._searched()
        searched = max(searched, self._ended_at)
        self._advance(min(searched, self._shuffled_at))
        if self._channel.length - searched > self._held_chars:
            raise HoldsTooMuch(self._rules.requirements[self._joined.raw.holding_rule()])
        self._updated_at = self._channel.length

    def catch_up(self) -> None:
        self._joined.catch_up()
        if self._part is not None:
            self._part.catch_up()
        if self._json is not None:
            self._json.catch_up()
        self._collect()

    def end(self) -> None:
        """Pass the text so far as a whole one.

        More thinking can follow signed thinking. It is searched joined to this all the same, so
        that `Response.thinking` has no match either.
        """
        if self._opening is not None:
            self._read_opening(self._opening, is_whole=True)
        if self._json is not None:
            self._json.feed("", self._searched_as_text(), is_last=True)
        self._add(self._joined.matches_if_ended())
        if self._part is not None:
            self._add_part_matches(self._part.matches_if_ended())
        self._ended_at = self._channel.length

    def finish(self) -> None:
        self.end()
        if self._shuffled_at != inf:
            self._search_as_assembled()
        self._advance(inf)

    def _read_opening(self, text: str, is_whole: bool) -> None:
        is_json = opens_as_json(text, is_whole)
        if is_json is None:
            self._opening = text
            return
        self._opening = None
        if is_json:
            start = _first_bracket(text)
            raw, eager = self._joined.raw, self._redactor.eager
            self._json = JsonSearch(self._rules, raw, eager, is_asked_for=False, offset=start)
            self._json.feed(text[start:], self._searched_as_text())
        self._add(self._opening_matches)

    def _searched(self) -> int:
        searched = self._searched_as_text()
        if self._json is not None:
            return self._json.passed(searched)
        if self._opening is not None:
            starts = [match.start for match in self._opening_matches]
            return min(searched, _first_bracket(self._opening), *starts)
        return searched

    def _searched_as_text(self) -> int:
        if self._part is None:
            return self._joined.passed
        return min(self._joined.passed, self._part.passed)

    def _collect(self) -> None:
        self._add(self._joined.take_matches())
        if self._part is not None:
            self._add_part_matches(self._part.take_matches())

    def _add(self, matches: list[Match]) -> None:
        self._updated_at = -1
        if self._opening is not None:
            self._opening_matches += matches
        elif self._json is not None:
            self._redactor.add(self._json.sift(matches))
        else:
            self._redactor.add(matches)

    def _advance(self, offset: float) -> None:
        channel, redactor = self._channel, self._redactor
        edits = redactor.edits(offset, channel.released) if redactor.waiting else []
        forbidden = None
        if self._json is not None:
            edits, forbidden = self._json.merge(edits, offset), self._json.forbidden
        channel.edits += edits
        self.passed = int(min(offset, channel.length))
        match = redactor.forbidden
        if match is not None and (forbidden is None or match.start < forbidden[0]):
            forbidden = match.start, Forbidden(self._rules.requirements[match.rule])
        if forbidden is not None:
            start, error = forbidden
            self.passed = min(self.passed, start)
            raise error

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
        self._add([m for m in matches if m.in_json or patterns[m.rule].looks_around])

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
                self._add([replace(match, start=places[0], end=places[-1] + 1)])


def _first_bracket(text: str) -> int:
    """Where it is, or the end of the text."""
    return next((at for at, character in enumerate(text) if character in "[{"), len(text))
