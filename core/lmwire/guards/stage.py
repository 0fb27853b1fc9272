"""The guards, as one stage of the pipeline: nothing leaves before it has passed.

    the limit on arguments → patterns → checks of chunks and calls → final checks

Each of these is a stage in its own right, and is left out when no requirement needs it. Patterns
come before checks, so that no check is shown text that is forbidden or should have been redacted.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from lmwire.guards.call_checks import ArgumentLimitStage
from lmwire.guards.check_stage import CheckStage
from lmwire.guards.chunking import Chunking, resolve
from lmwire.guards.final_stage import FinalStage
from lmwire.guards.patterns.fields import clean_end
from lmwire.guards.patterns.requirements import STATELESS, PatternRequirement, Redact
from lmwire.guards.patterns.rules import Rules
from lmwire.guards.patterns.stage import PatternStage
from lmwire.guards.patterns.strings import mask
from lmwire.guards.requirements import (
    MaxLength,
    Requirement,
    RequirementLike,
    Result,
    as_requirement,
    read_on,
)
from lmwire.guards.setting import Setting
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.reports import RunCheck, Validation
from lmwire.pipeline.stage import Ending, Fault, Flow, Gate, Stage, Step, run_stage
from lmwire.vocabulary.events import StreamEndEvent
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.request import Request


class GuardStage(Gate):
    """Unlike other stages, it can keep an ending back while it waits for verdicts."""

    def __init__(
        self,
        request: Request,
        chunking: Chunking | None,
        requirements: Sequence[RequirementLike],
        hold: bool,
        limits: Limits,
        stream: bool = True,
    ) -> None:
        self.can_refuse = bool(requirements or hold)  # rather than only cut the text into chunks
        self.wants_data = True
        self.pending: Fault | None = None  # it waits for the verdicts on the text before it
        self._hold = hold
        own = [_own_copy(each) for each in requirements]
        setting = Setting.of(request, own, limits, hold, stream)
        patterns = [each for each in own if isinstance(each, PatternRequirement)]
        others = [each for each in own if type(each) not in STATELESS]
        self._rules = Rules(patterns) if patterns else None
        self._log = log = VerdictLog(own, self.clean)

        has_checks = any(each.has("check") or each.has("check_call") for each in others)
        # Some stage must announce the chunks, and with no patterns that is the checks' stage.
        needs_check_stage = has_checks or chunking is not None or not patterns
        self._patterns = self._pattern_stages(setting, is_last=not needs_check_stage)
        self._checks: CheckStage | None = None
        if needs_check_stage:
            strategy = None if chunking is None else resolve(chunking)
            first = self._patterns[0] if patterns else None
            self._checks = CheckStage(strategy, others, log, first, setting)
        finals = [each for each in others if each.has("check_final")]
        self._final = FinalStage(request.model, finals, log, limits, hold=hold, reports=bool(own))
        self._stages: list[Stage] = [*self._patterns, *filter(None, [self._checks]), self._final]
        if lengths := _argument_limits(others):
            self._stages.insert(0, ArgumentLimitStage(lengths, log))
        # With nothing to hold, the final stage has only the ending to see.
        self._fed = self._stages if self._final.needs_events else self._stages[:-1]
        if self._fed == self._patterns[:1]:
            # The fast path: with one stage that asks for no check, `feed` would only call it.
            self.feed = self._patterns[0].feed  # type: ignore[method-assign]

    @property
    def holding(self) -> bool:
        """Whether something that was read has not been released."""
        if self._final.held or (self._checks is not None and self._checks.holding):
            return True
        return any(stage.holding for stage in self._patterns)

    @property
    def streaming_failures(self) -> list[Validation]:
        return self._log.streaming_failures

    @property
    def final_validations(self) -> list[Validation]:
        return self._final.validations

    def feed(self, events: list[Flow]) -> Step:
        for stage in self._fed:
            events, ending = stage.feed(events)
            if ending is not None:
                return self._pass_on(events, ending, after=stage)
        if self._checks is not None and events:
            self._take_stock()
        return events, None

    def finish(self, end: StreamEndEvent) -> Step:
        if self.can_refuse and end.unmapped:
            end = replace(end, provider_data=None)  # it has content that no check has seen
        return self._pass_on([], end, after=None)

    def interrupt(self, fault: Fault) -> Step:
        return self._pass_on([], fault, after=None)

    def abandon(self, fault: Fault) -> Step:
        """Stop waiting for verdicts. All that has passed has already left."""
        return [], self.pending or fault

    def awaits(self, check: RunCheck) -> bool:
        return self._log.awaits(check)

    def run_check(self, check: RunCheck) -> Result:
        return self._log.run(check)

    def verdict(self, check: RunCheck, result: object) -> Step:
        if check.response is not None:
            return self._final.verdict(check, result)
        assert self._checks is not None
        events, ending = self._checks.verdict(check, result)
        if ending is not None or self._final.needs_events:
            return self._pass_on(events, ending, after=self._checks)
        self._take_stock()
        return events, None

    def clean(self, text: str) -> str:
        """A message, with no match of any pattern in it."""
        return text if self._rules is None else mask(self._rules, text)

    def clean_end(self, end: StreamEndEvent) -> StreamEndEvent:
        """The same for the end event of a response that is not whole."""
        return end if self._rules is None else clean_end(self._rules, end)

    def _pattern_stages(self, setting: Setting, is_last: bool) -> list[PatternStage]:
        if self._rules is None:
            return []
        if not self._rules.is_mixed:
            return [PatternStage(self._rules, setting, self._log, is_last)]
        # A redaction can make a forbidden match, as when it removes what was splitting one.
        forbids = [each for each in self._rules.requirements if not isinstance(each, Redact)]
        return [
            PatternStage(self._rules, setting, self._log, announce=False),
            PatternStage(Rules(forbids), setting, self._log, is_last),
        ]

    def _pass_on(self, events: list[Flow], ending: Ending | None, after: Stage | None) -> Step:
        """Take a step through the stages that come `after` one, or through all of them."""
        first = 0 if after is None else self._stages.index(after) + 1
        for stage in self._stages[first:]:
            events, ending = run_stage(stage, events, ending)
        self._take_stock()
        if self._hold and isinstance(ending, Fault) and ending.failure.code == "rejected":
            unreleased = self._checks.unreleased() if self._checks else []
            ending = replace(ending, draft=ending.draft or self._final.draft(unreleased))
        return events, ending

    def _take_stock(self) -> None:
        """Update the facts by which the machine decides whether to read on."""
        if self._checks is not None:
            self.wants_data = self._checks.wants_data
            if isinstance(self._checks.ending, Fault):
                self.pending = self._checks.ending


def _argument_limits(requirements: Sequence[Requirement]) -> list[MaxLength]:
    lengths = [each for each in requirements if isinstance(each, MaxLength)]
    return [each for each in lengths if "tool_calls" in read_on(each.on)]


def _own_copy(given: RequirementLike) -> Requirement:
    """There can be hundreds of plain patterns, and those need no copy."""
    if isinstance(given, Requirement) and type(given) in STATELESS:
        return given
    return as_requirement(given)
