"""The guards as a stage of the pipeline: text leaves only after it has passed."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from lmwire.limits import Limits
from lmwire.outputs import RunCheck
from lmwire.pipeline.accumulator import Accumulator
from lmwire.pipeline.guards.chunking import Chunking
from lmwire.pipeline.guards.gate import Gate
from lmwire.pipeline.guards.requirements import RequirementLike
from lmwire.pipeline.stage import CHUNKS_PASSED, Fault, Stage, Step
from lmwire.vocabulary.events import StreamEndEvent


class GuardStage(Stage):
    def __init__(
        self,
        model: str,
        chunking: Chunking | None,
        requirements: Sequence[RequirementLike],
        hold: bool,
        limits: Limits,
    ) -> None:
        self._gate = Gate(chunking, requirements, hold, limits)
        self._read = Accumulator(model, limits)
        self._end: StreamEndEvent | None = None
        self._cause: BaseException | None = None
        self._in_final_checks = False
        self.can_refuse = self._gate.guards  # rather than only cut the text into chunks
        self.pending: Fault | None = None  # it waits for the verdicts on the text before it
        self.streaming_failures = self._gate.streaming_failures
        self.run_check = self._gate.run
        self.screen = self._gate.redact

    @property
    def wants_data(self) -> bool:
        return not self._gate.outstanding

    @property
    def holding(self) -> bool:
        return self._gate.holding

    @property
    def final_validations(self) -> list[Any]:
        return self._gate.final_validations

    def awaits(self, check: RunCheck) -> bool:
        entry = self._gate.outstanding.get(check.id) if isinstance(check, RunCheck) else None
        return entry is not None and entry[0] is check

    def feed(self, events: list[Any]) -> Step:
        self._read.feed(events)
        return self._step() if self._gate.feed(events) else ([], None)

    def finish(self, end: StreamEndEvent) -> Step:
        self._end = end if self._gate.may_show(end) else replace(end, provider_data=None)
        self._gate.close()
        return self._step()

    def interrupt(self, fault: Fault) -> Step:
        self.pending = fault
        self._gate.interrupt()
        return self._step()

    def verdict(self, check: RunCheck, result: object) -> Step:
        if isinstance(result, BaseException):
            self._cause = self._cause or result
        self._gate.verdict(check, result)
        return self._step()

    def abandon(self, fault: Fault) -> Step:
        return [], self.pending or fault

    def _step(self) -> Step:
        gate = self._gate
        outputs: list[Any] = gate.drain()
        if gate.failure is not None:
            cause = self._cause if gate.failure.code == "check_error" else None
            self.pending = Fault(gate.failure, cause, draft=self._read.snapshot())
        if gate.may_release_more:
            return outputs, None
        if self.pending is not None or self._end is None:
            return outputs, self.pending
        if self._in_final_checks:
            return outputs, self._end
        self._in_final_checks = True
        self._read.finish(self._end)
        assert self._read.response is not None
        gate.check_finally(self._read.response)
        last_outputs, ending = self._step()
        return [*outputs, CHUNKS_PASSED, *last_outputs], ending
