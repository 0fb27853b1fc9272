"""The guards, as one stage of the pipeline: nothing leaves before it has passed.

    the limit on arguments → patterns → checks of chunks and calls → final checks

Each of these is a stage in its own right, and is left out when no guard needs it. Patterns
come before checks, so that no check is shown text that is forbidden or should have been redacted.

A mask gives its values back at its place in the list. So where checks are listed before one, the
middle of that chain comes twice: patterns → those checks → the mask → patterns → the other checks.
"""

from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from lmwire.guards.call_checks import ArgumentLimitStage
from lmwire.guards.check_stage import CheckStage
from lmwire.guards.chunking import Chunking, resolve
from lmwire.guards.final_stage import FinalStage
from lmwire.guards.patterns.fields import clean_end
from lmwire.guards.patterns.requirements import STATELESS, PatternRequirement, Redact, Shield
from lmwire.guards.patterns.rules import Redactions, Rules
from lmwire.guards.patterns.stage import PatternStage
from lmwire.guards.patterns.strings import mask
from lmwire.guards.patterns.watch import WatchStage
from lmwire.guards.request.placeholders import shape_of
from lmwire.guards.request.restore import Restore, RestoreStage
from lmwire.guards.requirements import (
    DecodesAs,
    MaxLength,
    Requirement,
    RequirementLike,
    Result,
    as_requirement,
    can_withhold,
    read_on,
)
from lmwire.guards.setting import Setting
from lmwire.guards.state import is_opaque
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.accumulator import Accumulator
from lmwire.pipeline.reports import RunCheck, Validation
from lmwire.pipeline.stage import Ending, Fault, Flow, Gate, Stage, Step, run_stage
from lmwire.vocabulary.events import StreamEndEvent
from lmwire.vocabulary.jsontext.text import Json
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
        own = [_own_copy(each) for each in requirements]
        others = [each for each in own if type(each) not in STATELESS]
        restores = [each for each in others if isinstance(each, Restore)]
        self.can_refuse = hold or can_withhold(own)
        self.wants_data = True
        self.pending: Fault | None = None  # it waits for the verdicts on the text before it
        self._setting = Setting.of(request, others, limits, hold, stream)
        self._chunking = None if chunking is None else resolve(chunking)
        self._placeholders = restores[0].placeholders if restores else None
        patterns = [each for each in own if isinstance(each, PatternRequirement) and each.searches]
        self._watched = [each for each in patterns if not each.enforce]
        patterns = [each for each in patterns if each.enforce]
        self._rules = Rules(patterns) if patterns else None
        self.has_patterns = bool(patterns)
        self.placeholders = self._placeholders.hidden if self._placeholders else ()
        self._log = log = VerdictLog(own, self.clean)
        self.matches = log.matches

        self._stages: list[Stage] = []
        self._holders: list[PatternStage | RestoreStage | CheckStage] = []
        self._checks: dict[CheckStage, Sequence[Requirement]] = {}  # those that may be asked
        self._written: dict[int, Accumulator] = {}  # see FinalStage
        self._first_restore: RestoreStage | None = None
        self._redactions: list[Redactions] = []  # of each round of patterns but the last
        self._first_open = 0  # the stages before this one have returned their ending
        self.has_checks = len(others) > len(restores)
        if self.has_checks and (lengths := _argument_limits(others)):
            self._stages.append(ArgumentLimitStage(lengths, log))
        self._add_stages(others)
        finals = [each for each in others if each.has("check_final")]
        self._final = FinalStage(
            request.model, finals, log, limits, hold=hold, reports=bool(own), written=self._written
        )
        self._stages.append(self._final)
        # With nothing to hold, the final stage has only the ending to see.
        self._fed = self._stages if self._final.needs_events else self._stages[:-1]
        self._may_ask = any(stage.may_ask for stage in self._checks)
        if len(self._fed) == 1 and not self._may_ask:
            # The fast path: with one stage that asks for no check, `feed` would only call it.
            self.feed = self._fed[0].feed  # type: ignore[method-assign]

    @property
    def holding(self) -> bool:
        """Whether something that was read has not been released."""
        return bool(self._final.held) or any(stage.holding for stage in self._holders)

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
        if self._may_ask and events:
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
            events, ending = self._final.verdict(check, result)
            return events, self._with_draft(ending)
        stage = self._asker(check)
        if self._first_open > self._stages.index(stage):
            del self._log.outstanding[check.id]  # a later stage has ended the answer before that
            return [], None
        events, ending = stage.verdict(check, result)
        if ending is not None or stage is not self._fed[-1]:
            return self._pass_on(events, ending, after=stage)
        self._take_stock()
        return events, None

    def restored(self, text: str, in_call: bool) -> str:
        restored = text
        for stage in self._holders:
            if isinstance(stage, RestoreStage):
                restored = stage.restored(restored, in_call)
        if restored == text or self._rules is None:
            return restored
        return mask(self._rules, restored)

    def clean(self, text: str, key: str = "") -> str:
        """A message, with no masked value and no match of any pattern in it."""
        if self._placeholders is not None:
            text = self._placeholders.hide(text)
        return text if self._rules is None else mask(self._rules, text, key=key)

    def is_opaque(self, holder: Json, key: str) -> bool:
        return is_opaque("server_block", holder, key, holder[key])

    def clean_end(self, end: StreamEndEvent) -> StreamEndEvent:
        """The same for the end event of a response that is not whole."""
        return end if self._rules is None else clean_end(self._rules, end)

    # Making the chain

    def _add_stages(self, others: Sequence[Requirement]) -> None:
        """Checks and masks in turn, as they are listed.

        A *round* is the patterns and then some checks. There is one round, unless a check is
        listed before a mask, and so must see placeholders. `[judge, mask, other]` gives:

            patterns → judge → the mask's values come back → patterns → other
        """
        if self._placeholders is None or not self._placeholders.hidden:  # nothing can come back
            checks = [each for each in others if not isinstance(each, Restore)]
            self._add_round(checks, is_last=True)
            return
        # lmwire's own checks tell nobody, and are about what the caller gets, so they go last.
        own_checks = [each for each in others if type(each) in (MaxLength, DecodesAs)]
        listed = [each for each in others if type(each) not in (MaxLength, DecodesAs)]
        checks = []  # those since the last mask
        for are_restores, run in groupby(listed, key=lambda each: isinstance(each, Restore)):
            if not are_restores:
                checks = list(run)
                continue
            if checks:
                self._add_round(checks, is_last=False)
            self._add_restore([each for each in run if isinstance(each, Restore)], checks)
            checks = []
        # Picked out of `others` to keep their listed order, and by identity since two may be equal.
        last = {id(each) for each in checks + own_checks}
        self._add_round([each for each in others if id(each) in last], is_last=True)

    def _add_restore(self, restores: Sequence[Restore], earlier: Sequence[Requirement]) -> None:
        finals = [id(each) for each in earlier if each.has("check_final")]
        stage = RestoreStage(restores, self._setting, bool(finals) or self._setting.hold)
        self._written |= dict.fromkeys(finals, stage.as_written)
        self._first_restore = self._first_restore or stage
        self._add(stage)

    def _add_round(self, requirements: Sequence[Requirement], is_last: bool) -> None:
        """The patterns, and then these checks."""
        if is_last and self._watched:
            self._stages.append(WatchStage(self._watched, self._log, self._setting.limits))
        has_checks = any(each.has("check") or each.has("check_call") for each in requirements)
        needs_checks = has_checks or (is_last and self._chunking is not None)
        patterns = self._pattern_stages(is_last, announce=is_last and not needs_checks)
        for stage in patterns:
            self._add(stage)
        if is_last and not (needs_checks or patterns):  # some stage must announce the chunks
            self._add_announcer()
        elif needs_checks:
            first = patterns[0] if patterns else None
            checks = CheckStage(self._chunking, requirements, self._log, first, self._setting)
            self._checks[checks] = requirements
            self._add(checks)

    def _add_announcer(self) -> None:
        if self._holders and isinstance(last := self._holders[-1], RestoreStage):
            last.announce()
        else:
            self._add(CheckStage(None, (), self._log, None, self._setting))

    def _add(self, stage: PatternStage | RestoreStage | CheckStage) -> None:
        self._stages.append(stage)
        self._holders.append(stage)

    def _pattern_stages(self, is_last: bool, announce: bool) -> list[PatternStage]:
        if self._rules is None:
            return []
        rules = self._rules_for_round(self._rules, is_last)
        if not rules.is_mixed:
            return [PatternStage(rules, self._setting, self._log, announce)]
        # A redaction can make a forbidden match, as when it removes what was splitting one.
        forbids = [
            each
            for each in rules.requirements
            if isinstance(each, Shield) or not isinstance(each, Redact)
        ]
        return [
            PatternStage(rules, self._setting, self._log, announce=False),
            PatternStage(Rules(forbids), self._setting, self._log, announce),
        ]

    def _rules_for_round(self, rules: Rules, is_last: bool) -> Rules:
        """Before a mask, patterns spare its placeholders. After it, they spare their own work."""
        if self._placeholders is None or (is_last and not self._redactions):
            return rules
        hidden = self._placeholders.hidden
        shields = []
        if not is_last:
            shields.append(Shield(shape_of({each.label for each in hidden.values()}), hidden))
        rules = Rules([*shields, *rules.requirements])
        rules.earlier = tuple(self._redactions)
        if not is_last:
            rules.later = Redactions(each.value for each in hidden.values())
            self._redactions.append(rules.later)
        return rules

    # Running it

    def _asker(self, check: RunCheck) -> CheckStage:
        if len(self._checks) == 1:
            return next(iter(self._checks))
        _, requirement = self._log.outstanding[check.id]
        return next(stage for stage, own in self._checks.items() if id(requirement) in map(id, own))

    def _pass_on(self, events: list[Flow], ending: Ending | None, after: Stage | None) -> Step:
        """Take a step through the stages that come `after` one, or through all of them."""
        first = self._first_open if after is None else self._stages.index(after) + 1
        for at, stage in enumerate(self._stages[first:], first):
            if ending is not None:
                self._first_open = at
            events, ending = run_stage(stage, events, ending)
        self._take_stock()
        return events, self._with_draft(ending)

    def _with_draft(self, ending: Ending | None) -> Ending | None:
        """A rejection, with what `hold` kept back. That may go to the provider, so it is masked."""
        is_rejection = isinstance(ending, Fault) and ending.failure.code == "rejected"
        if not (self._setting.hold and isinstance(ending, Fault) and is_rejection):
            return ending
        checks, restore = next(iter(self._checks), None), self._first_restore
        if restore is None:
            unreleased = checks.unreleased() if checks else []
            return replace(ending, draft=ending.draft or self._final.draft(unreleased))
        written = restore.as_written
        if checks and self._stages.index(checks) < self._stages.index(restore):
            written.add(checks.unreleased())
        return replace(ending, draft=written.response or written.snapshot())

    def _take_stock(self) -> None:
        """Update the facts by which the machine decides whether to read on."""
        self.wants_data = True
        for stage in self._checks:
            if not stage.wants_data:
                self.wants_data = False
            if isinstance(stage.ending, Fault):
                self.pending = stage.ending


def _argument_limits(requirements: Sequence[Requirement]) -> list[MaxLength]:
    lengths = [each for each in requirements if isinstance(each, MaxLength)]
    return [each for each in lengths if "tool_calls" in read_on(each.on)]


def _own_copy(given: RequirementLike) -> Requirement:
    """Plain patterns, of which there can be hundreds, need no copy."""
    if not isinstance(given, Requirement):
        return as_requirement(given)
    if given.guards_request:
        raise ValueError(
            f"{given.name} guards the request, which a StreamMachine does not send: "
            "use StreamSupervisor, stream or complete"
        )
    if type(given) in STATELESS:
        return given
    return as_requirement(given)
