"""The stage for patterns with `enforce=False`. It only reports matches, and holds nothing."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from lmwire.guards.calls import CallBuffer
from lmwire.guards.patterns.readings import TextSearch, find_all
from lmwire.guards.patterns.redactor import is_declined
from lmwire.guards.patterns.requirements import PatternRequirement
from lmwire.guards.patterns.rules import PatternError, Rules
from lmwire.guards.patterns.scanner import Match
from lmwire.guards.requirements import Content
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.stage import Fault, Flow, Stage, Step
from lmwire.vocabulary.events import StreamDeltaEvent, StreamEndEvent, TextDelta, ThinkingDelta
from lmwire.vocabulary.limits import Limits


class WatchStage(Stage):
    """A search that fails, as one that backtracks too much does, only ends the watching."""

    def __init__(
        self, patterns: Sequence[PatternRequirement], log: VerdictLog, limits: Limits
    ) -> None:
        self._rules = Rules(patterns)
        self._log = log
        self._calls = CallBuffer(limits)
        self._searches: dict[Content, TextSearch] = {}
        self._seen_to: dict[tuple[int, object], int] = {}  # by rule, and by channel or call
        self._is_broken = False

    def feed(self, events: list[Flow]) -> Step:
        try:
            for event in events:
                if type(event) is StreamDeltaEvent and not self._is_broken:
                    self._add(event)
        except PatternError:
            self._is_broken = True
        if self._log.outputs:
            return events + self._log.take_outputs(), None
        return events, None

    def finish(self, end: StreamEndEvent) -> Step:
        return self._end(), end

    def interrupt(self, fault: Fault) -> Step:
        return self._end(), fault

    def _end(self) -> list[Flow]:
        if not self._is_broken:
            with suppress(PatternError):
                for content, search in self._searches.items():
                    self._report(search.matches_if_ended(), content, content)
                self._search_calls(answer_is_whole=True)
        return self._log.take_outputs()

    def _add(self, event: StreamDeltaEvent) -> None:
        delta = event.delta
        if type(delta) is TextDelta or type(delta) is ThinkingDelta:
            if delta.type not in self._searches:
                self._searches[delta.type] = TextSearch(self._rules, 0, eager=0)
            search = self._searches[delta.type]
            search.feed(delta.text)
            if search.has_matches:
                self._report(search.take_matches(), delta.type, delta.type)
        elif self._calls.take(event):
            self._search_calls(answer_is_whole=False)

    def _search_calls(self, answer_is_whole: bool) -> None:
        while call := self._calls.first(answer_is_whole):
            self._calls.pop(call)
            text = f"{call.name} {''.join(call.arguments.pieces)}"
            self._report(find_all(self._rules, text, is_json=True), "tool_calls", call.slot)

    def _report(self, matches: Iterable[Match], content: Content, place: object) -> None:
        """A match may be found twice: as the text stands, and with its escapes decoded."""
        for match in sorted(matches, key=lambda match: match.start):
            requirement = self._rules.requirements[match.rule]
            is_new = match.start >= self._seen_to.get((match.rule, place), 0)
            if is_new and content in requirement.searches and not is_declined(self._rules, match):
                self._seen_to[match.rule, place] = match.end
                self._log.matched(requirement, content, "seen")
