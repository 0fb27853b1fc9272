"""Takes each whole tool call through the checks that judge calls, one check at a time."""

from collections.abc import Sequence

from lmwire.guards.calls import CallBuffer, HeldCall
from lmwire.guards.edits import to_json
from lmwire.guards.releaser import Releaser
from lmwire.guards.requirements import Requirement, Verdict
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.reports import RunCheck
from lmwire.pipeline.stage import Fault
from lmwire.vocabulary.limits import Limits


class CallChecks:
    """Chunk checks come first, since they may rewrite the call that a ToolCheck must judge."""

    def __init__(
        self,
        of_arguments: Sequence[Requirement],
        of_calls: Sequence[Requirement],
        releaser: Releaser,
        log: VerdictLog,
        limits: Limits,
    ) -> None:
        self.buffer = CallBuffer(limits)
        self.outstanding: RunCheck | None = None
        self._checks = [*of_arguments, *of_calls]
        self._chunk_checks = len(of_arguments)
        self._releaser = releaser
        self._log = log
        self._next = 0  # how many of the checks the first call has passed
        self._judged: tuple[str | None, str | None] = None, None  # its id and name at the time

    def advance(self, answer_is_whole: bool) -> None:
        """Hand calls that have passed to the releaser, and ask the next question."""
        while self.outstanding is None and (call := self.buffer.first(answer_is_whole)):
            if self._judged != (call.id, call.name):
                self._judged, self._next = (call.id, call.name), 0
            if self._next < len(self._checks):
                self._ask(call)
                return
            self._next = 0
            for event in self.buffer.pop(call):
                self._releaser.add(event)

    def answer(self, check: RunCheck, verdict: Verdict) -> Fault | None:
        """Take the outstanding check's verdict. A call cannot be recalled, so it needs a pass."""
        self.outstanding = None
        name, offset = check.requirement, self._releaser.text.length
        if verdict.passed is False or (verdict.passed is None and check.call is not None):
            return self._log.reject(name, verdict, offset)
        if verdict.replacement not in (None, check.chunk):
            call = self.buffer.first(answer_is_whole=True)
            assert call is not None and verdict.replacement is not None
            self._releaser.rewritten_slots.add(call.slot)
            if not verdict.replacement.strip() or not call.rewrite(verdict.replacement):
                return self._log.broken(name, "its replacement for a call is not a JSON object")
        self._log.passed(name, verdict, offset)
        self._next += 1
        return None

    def _ask(self, call: HeldCall) -> None:
        requirement = self._checks[self._next]
        if self._next < self._chunk_checks:
            self.outstanding = self._log.ask(requirement, chunk=to_json(call.input()))
        else:
            self.outstanding = self._log.ask(requirement, call=call.part())
