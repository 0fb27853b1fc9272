"""The record of the checks that one stream has asked for, and of what came of them."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from lmwire.guards.requirements import Method, Requirement, Result, Verdict, Where
from lmwire.pipeline.reports import (
    Action,
    MatchEvent,
    QuickCheckEvent,
    RunCheck,
    SpanEvent,
    Validation,
)
from lmwire.pipeline.stage import Fault, Flow
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.parts import ToolCallPart
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response

_BARE = {result: Verdict(result) for result in (True, False, None)}

_LABELS = {True: "pass", False: "fail", None: "unknown"}


class VerdictLog:
    """All of a stream's guard stages write to one log. `clean` makes a reason fit to show."""

    def __init__(self, requirements: Sequence[Requirement], clean: Callable[[str], str]) -> None:
        self.outputs: list[Flow] = []  # checks to run, and news of verdicts
        self.outstanding: dict[int, tuple[RunCheck, Requirement]] = {}
        self.stand_ins: dict[int, Requirement] = {}  # copies that answer for a guard, by check
        self.streaming_failures: list[Validation] = []
        self.matches: dict[MatchEvent, int] = {}  # how often each was reported
        self._requirements = requirements
        self._clean = clean
        self._names: dict[int, str] = {}
        self._may_block: dict[tuple[int, Method], bool] = {}
        self._asked = 0

    def take_outputs(self) -> list[Flow]:
        outputs, self.outputs = self.outputs, []
        return outputs

    def name(self, requirement: Requirement) -> str:
        """Its name, with a number if others have the same one."""
        name = self._names.get(id(requirement))
        if name is None:
            name = requirement.name
            namesakes = [id(each) for each in self._requirements if each.name == name]
            if len(namesakes) > 1:
                name += f" #{namesakes.index(id(requirement)) + 1}"
            self._names[id(requirement)] = name
        return name

    def ask_about_chunk(self, requirement: Requirement, chunk: str) -> RunCheck:
        return self._ask(requirement, "check", chunk=chunk)

    def ask_about_call(self, requirement: Requirement, call: ToolCallPart) -> RunCheck:
        return self._ask(requirement, "check_call", call=call)

    def ask_about_response(self, requirement: Requirement, response: Response) -> RunCheck:
        return self._ask(requirement, "check_final", response=response)

    def ask_about_request(self, requirement: Requirement, request: Request | None) -> RunCheck:
        return self._ask(requirement, "check", request=request)

    def _ask(
        self,
        requirement: Requirement,
        method: Method,
        chunk: str | None = None,
        call: ToolCallPart | None = None,
        response: Response | None = None,
        request: Request | None = None,
    ) -> RunCheck:
        key = id(requirement), method
        may_block = self._may_block.get(key)
        if may_block is None:  # finding out costs more than the rest of a question
            may_block = self._may_block[key] = requirement.may_block(method)
        threaded = may_block and chunk is not None and requirement.concurrency > 1
        self._asked += 1
        name = self.name(requirement)
        check = RunCheck(self._asked, name, chunk, response, threaded, call, may_block, request)
        self.outstanding[check.id] = check, requirement
        self.outputs.append(check)
        return check

    def awaits(self, check: RunCheck) -> bool:
        entry = self.outstanding.get(check.id) if isinstance(check, RunCheck) else None
        return entry is not None and entry[0] is check

    def run(self, check: RunCheck) -> Result:
        """Call the check's function. It changes nothing here, so any thread may do it."""
        requirement = self.stand_ins.get(check.id, self.outstanding[check.id][1])
        if check.response is not None:
            return requirement.check_final(check.response)
        if check.call is not None:
            return requirement.check_call(check.call)
        return requirement.check(check.chunk or "")

    def answer(self, check: RunCheck, result: object) -> Verdict | Fault:
        """What a driver sent, as a verdict; or the fault of a check that gave none."""
        _, requirement = self.outstanding.pop(check.id)
        self.stand_ins.pop(check.id, None)
        if result is None or type(result) is bool:
            return _BARE[result]
        # An exception's text may quote the chunk, so only its type is named.
        if isinstance(result, BaseException):
            return self.broken(check.requirement, f"it raised {type(result).__name__}", result)
        if not isinstance(result, Verdict):
            return self.broken(check.requirement, f"it returned a {type(result).__name__}")
        if result.replacement is not None and check.chunk is None:
            return self.broken(check.requirement, "only a check of a chunk can give a replacement")
        if result.passed is not False and not requirement.rewrites and changes_chunk(result, check):
            # Later checks have been shown the original, so neither text is fit to release.
            return self.broken(check.requirement, "it has rewrites=False, but gave a replacement")
        if result.reason:
            return replace(result, reason=self._clean(result.reason))
        return result

    def matched(self, requirement: Requirement, where: Where, action: Action) -> None:
        event = MatchEvent(self.name(requirement), where, action)
        self.matches[event] = self.matches.get(event, 0) + 1
        self.outputs.append(event)

    def passed(self, name: str, verdict: Verdict, offset: int) -> None:
        self.outputs.append(QuickCheckEvent(name, verdict.passed, verdict.reason, offset))

    def reject(self, name: str, verdict: Verdict, offset: int) -> Fault:
        """Record that a chunk or a call, which ends at `offset`, did not pass."""
        result = Validation(name, verdict.passed, verdict.reason)
        self.streaming_failures.append(result)
        self.outputs.append(QuickCheckEvent(name, False, verdict.reason, offset))
        self.outputs.append(evaluation(result))
        return rejection(result)

    def broken(self, name: str, why: str, cause: BaseException | None = None) -> Fault:
        """Record that a check gave no verdict."""
        self.outputs.append(evaluation(Validation(name, None, why), broke=True))
        message = f"the check {name} gave no verdict: {why}"
        return Fault(Failure("check_error", message, requirement=name), cause)


def changes_chunk(verdict: Verdict, check: RunCheck) -> bool:
    """A replacement that equals the chunk is no change."""
    return verdict.replacement not in (None, check.chunk)


def rejection(result: Validation) -> Fault:
    """The fault for a verdict that is not a pass."""
    name, reason = result.requirement, result.reason
    if not reason:
        reason = "it did not pass" if result.passed is False else "it was undecided"
    return Fault(Failure("rejected", f"rejected by {name}: {reason}", requirement=name))


def evaluation(result: Validation, broke: bool = False) -> SpanEvent:
    """A verdict as an event of the stream's span, under OpenTelemetry's GenAI conventions."""
    attributes = {"gen_ai.evaluation.name": result.requirement}
    if broke:
        attributes["error.type"] = "check_error"
    else:
        attributes["gen_ai.evaluation.score.label"] = _LABELS[result.passed]
    if result.reason:
        attributes["gen_ai.evaluation.explanation"] = result.reason
    return SpanEvent("stream", "gen_ai.evaluation.result", attributes)
