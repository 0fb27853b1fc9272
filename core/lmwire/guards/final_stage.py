"""The stage that runs the final checks, and keeps back what must wait for them."""

from collections import deque
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from lmwire.guards.requirements import Requirement
from lmwire.guards.verdicts import VerdictLog, evaluation, rejection
from lmwire.pipeline.accumulator import Accumulator
from lmwire.pipeline.reports import ChunkEvent, FullValidationEvent, RunCheck, Validation
from lmwire.pipeline.stage import CHUNKS_PASSED, Fault, Flow, Stage, Step
from lmwire.vocabulary.events import ContinuationDelta, StreamDeltaEvent, StreamEndEvent
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.response import Response


class FinalStage(Stage):
    """A tool call is acted on and cannot be recalled, so it waits. With `hold`, everything does.

    `written` has, by the id of each check that is listed before a mask, the answer to show it.
    """

    def __init__(
        self,
        model: str,
        checks: Sequence[Requirement],
        log: VerdictLog,
        limits: Limits,
        *,
        hold: bool,
        reports: bool,
        written: Mapping[int, Accumulator],
    ) -> None:
        self.needs_events = bool(checks or hold)
        self.held: list[Flow] = []
        self.validations: list[Validation] = []
        self.end: StreamEndEvent | None = None  # set once the final checks have begun
        self._unasked = deque(checks)
        self._log = log
        self._written = written
        self._hold = hold
        self._reports = reports  # whether there are guards to report on
        self._answer = Accumulator(model, limits)
        self._call_slots: set[int] = set()
        self._results: dict[int, Validation | None] = {}

    def feed(self, events: list[Flow]) -> Step:
        if not self.needs_events:
            return events, None
        self._answer.feed(events)
        passed: list[Flow] = []
        for event in events:
            (self.held if self._must_wait(event) else passed).append(event)
        return passed, None

    def finish(self, end: StreamEndEvent) -> Step:
        self.end = end
        if not self._unasked:
            outputs, ending = self._conclude()
            return [CHUNKS_PASSED, *outputs], ending
        if isinstance(fault := self._answer.finish(end)[1], Fault):
            return [], fault
        self._ask()
        return [CHUNKS_PASSED, *self._log.take_outputs()], None

    def verdict(self, check: RunCheck, result: object) -> Step:
        verdict = self._log.answer(check, result)
        if isinstance(verdict, Fault):
            return self._log.take_outputs(), verdict
        self._results[check.id] = Validation(check.requirement, verdict.passed, verdict.reason)
        if self._log.outstanding:
            return [], None
        if not self._unasked:
            return self._conclude()
        self._ask()  # even after a failure, since a repair tells the model of all of them
        return self._log.take_outputs(), None

    def draft(self, unreleased: list[Flow]) -> Response:
        """An answer that was rejected before it was whole, with what earlier stages still held."""
        self._answer.feed(unreleased)
        return self._answer.snapshot()

    def _ask(self) -> None:
        """Ask the next check, and with it those that `rewrites=False` lets start beside it."""
        while self._unasked:
            requirement = self._unasked.popleft()
            response = self._written.get(id(requirement), self._answer).response
            assert response is not None
            check = self._log.ask_about_response(requirement, response)
            self._results[check.id] = None
            if requirement.rewrites:
                return

    def _must_wait(self, event: Flow) -> bool:
        if type(event) is not StreamDeltaEvent:
            return self._hold and type(event) is ChunkEvent
        delta = event.delta
        if delta.type == "tool_call":
            self._call_slots.add(delta.part_index)
            return True
        return self._hold or (
            type(delta) is ContinuationDelta and delta.part_index in self._call_slots
        )

    def _conclude(self) -> Step:
        results = self.validations = [result for result in self._results.values() if result]
        failed = next((result for result in results if not result.passed), None)
        outputs: list[Flow] = [evaluation(result) for result in results]
        if self._reports:
            outputs.append(FullValidationEvent(failed is None, tuple(results)))
        if failed is not None:
            return outputs, replace(rejection(failed), draft=self._answer.response)
        held, self.held = self.held, []
        return outputs + held, self.end
