"""The checks on tool calls: those that judge a whole call, and the limit on its arguments."""

from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from lmwire.guards.calls import CallBuffer, HeldCall
from lmwire.guards.edits import to_json
from lmwire.guards.releaser import Releaser
from lmwire.guards.requirements import MaxLength, Method, Requirement, Verdict, read_on
from lmwire.guards.verdicts import VerdictLog, changes_chunk
from lmwire.pipeline.reports import RunCheck
from lmwire.pipeline.stage import Fault, Flow, Stage, Step
from lmwire.vocabulary.events import StreamDeltaEvent, ToolCallDelta
from lmwire.vocabulary.limits import Limits

Question = tuple[Requirement, Method]


def questions_about_calls(requirements: Sequence[Requirement]) -> list[Question]:
    """What each call must pass, in the listed order."""
    questions: list[Question] = []
    for requirement in requirements:
        if requirement.has("check") and "tool_calls" in read_on(requirement.on):
            questions.append((requirement, "check"))
        if requirement.has("check_call"):
            questions.append((requirement, "check_call"))
    return questions


class CallChecks:
    """Each check is shown the call as those before it have left it.

    A program will act on the call, so a `check_call` must have passed the very call that leaves.
    If a later check rewrites it, that one is asked again at the end.
    """

    def __init__(
        self,
        questions: Sequence[Question],
        releaser: Releaser,
        log: VerdictLog,
        limits: Limits,
    ) -> None:
        self.buffer = CallBuffer(limits)
        self.outstanding: RunCheck | None = None
        self._questions = questions
        self._releaser = releaser
        self._log = log
        self._to_pass = deque(questions)  # by the first call. The outstanding one is at the front.
        self._judged: tuple[str | None, str | None] = None, None  # its id and name at the time

    def advance(self, answer_is_whole: bool) -> None:
        """Hand calls that have passed to the releaser, and ask the next question."""
        while self.outstanding is None and (call := self.buffer.first(answer_is_whole)):
            if self._judged != (call.id, call.name):
                self._judged = call.id, call.name
                self._to_pass = deque(self._questions)
            if self._to_pass:
                self._ask(call)
                return
            self._to_pass = deque(self._questions)
            self._releaser.add_call(self.buffer.pop(call))

    def answer(self, check: RunCheck, verdict: Verdict) -> Fault | None:
        """Take the outstanding check's verdict. A call cannot be recalled, so it needs a pass."""
        self.outstanding = None
        name, offset = check.requirement, self._releaser.text.length
        if verdict.passed is False or (verdict.passed is None and check.call is not None):
            return self._log.reject(name, verdict, offset)
        if changes_chunk(verdict, check):
            call = self.buffer.first(answer_is_whole=True)
            assert call is not None and verdict.replacement is not None
            self._releaser.rewritten_slots.add(call.slot)
            if not verdict.replacement.strip() or not call.rewrite(verdict.replacement):
                return self._log.broken(name, "its replacement for a call is not a JSON object")
            waiting = [(id(requirement), method) for requirement, method in self._to_pass]
            for requirement, method in self._questions:
                if method == "check_call" and (id(requirement), method) not in waiting:
                    self._to_pass.append((requirement, method))
        self._log.passed(name, verdict, offset)
        self._to_pass.popleft()
        return None

    def _ask(self, call: HeldCall) -> None:
        requirement, method = self._to_pass[0]
        if method == "check":
            self.outstanding = self._log.ask_about_chunk(requirement, to_json(call.input()))
        else:
            self.outstanding = self._log.ask_about_call(requirement, call.part())


class ArgumentLimitStage(Stage):
    """Counts the arguments of all calls as they arrive, against the least of the limits.

    Every other guard waits for a call to be whole, which a call that runs away never is.
    """

    def __init__(self, limits: Sequence[MaxLength], log: VerdictLog) -> None:
        self._limit = min(limits, key=lambda limit: limit.characters)
        self._log = log
        self._arguments = 0
        self._text = 0

    def feed(self, events: list[Flow]) -> Step:
        for at, event in enumerate(events):
            if type(event) is not StreamDeltaEvent:
                continue
            if event.delta.type == "text":
                self._text += len(event.delta.text)
            elif type(event.delta) is ToolCallDelta:
                self._arguments += len(event.delta.input)
                if self._arguments > self._limit.characters:
                    name = self._log.name(self._limit)
                    fault = self._log.reject(name, self._limit.too_long(), self._text)
                    return events[:at] + self._log.take_outputs(), replace(
                        fault, text_is_whole=True
                    )
        return events, None
