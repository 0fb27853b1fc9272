"""Decides what may leave, which checks to ask for, and whether the answer is rejected.

Everything is measured in offsets into the visible text. Text is released up to the offset
that every Forbid and every lane has passed, rounded down to the end of one of the stream's
chunks. A failure does not stop the text before it from being checked and released, so what
the caller gets does not depend on how the bytes were sliced.
"""

from collections import deque
from collections.abc import Sequence
from math import inf
from typing import Any

from lmwire import spans
from lmwire.errors import Failure, LimitError, MisuseError
from lmwire.jsontext.text import json_text
from lmwire.limits import Limits
from lmwire.outputs import FullValidationEvent, Output, QuickCheckEvent, RunCheck, Validation
from lmwire.pipeline.guards.chunking import Chunking, ChunkingStrategy, resolve
from lmwire.pipeline.guards.forbid import Forbid
from lmwire.pipeline.guards.lanes import Cutter, Lane
from lmwire.pipeline.guards.queue import HeldEvents
from lmwire.pipeline.guards.requirements import (
    Requirement,
    RequirementLike,
    Verdict,
    as_requirement,
)
from lmwire.pipeline.guards.screen import Screen
from lmwire.vocabulary.events import StreamDeltaEvent, StreamEndEvent, StreamEvent, TextDelta
from lmwire.vocabulary.response import Response


class Gate:
    def __init__(
        self,
        chunking: Chunking | None,
        requirements: Sequence[RequirementLike],
        hold: bool,
        limits: Limits,
    ) -> None:
        self.guards = bool(requirements or hold)  # rather than only chunking
        self.failure: Failure | None = None
        self.outstanding: dict[int, tuple[RunCheck, Requirement, Lane | None]] = {}
        self.streaming_failures: list[Validation] = []
        self.final_validations: list[Validation] = []
        self._requirements = [as_requirement(given) for given in requirements]
        self._forbids = [r for r in self._requirements if isinstance(r, Forbid)]
        self._screen = Screen(self._forbids, limits) if self._forbids else None
        self._lanes = [Lane(r) for r in self._requirements if r.has("check")]
        self._queue = HeldEvents()
        self._pace: deque[int] | None = None  # ends of the stream's chunks, not yet passed
        self._cutters = self._make_cutters(None if chunking is None else resolve(chunking))
        self._hold = hold
        self._length = 0  # of the text so far
        self._limit = 0  # up to which it may leave
        self._ceiling = inf  # from which it never will
        self._backlog = False  # a whole chunk is waiting
        self._checks = 0
        self._finals: dict[int, Validation] = {}
        self._out: list[Output] = []

    @property
    def holding(self) -> bool:
        """Whether something that was read has not been released."""
        return bool(self._queue.events or any(self._queue.run))

    @property
    def may_release_more(self) -> bool:
        """Whether a verdict is awaited that still matters."""
        if self.failure is None:
            return bool(self.outstanding)
        lanes = (lane for _, _, lane in self.outstanding.values() if lane is not None)
        return not self._hold and any(lane.passed < self._ceiling for lane in lanes)

    def feed(self, events: list[StreamEvent]) -> bool:
        """False if nothing can have come due: it was all text inside one unfinished chunk."""
        screen, queue = self._screen, self._queue
        due = self._backlog
        try:
            for event in () if self.failure is not None else events:
                if type(event) is not StreamDeltaEvent:
                    self._out.append(event)  # the start event, which has nothing before it
                    due = True
                    continue
                delta = event.delta
                if (
                    type(delta) is TextDelta
                    and delta.part_index == queue.run_slot
                    and not (delta.logprobs or delta.refusal)
                    and delta.logprobs_complete
                ):
                    queue.run.append(delta.text)
                    if screen is not None:
                        screen.feed_text(delta.text)
                else:
                    due = True
                    self._admit(event)
                if type(delta) is TextDelta and (text := delta.text):
                    self._length += len(text)
                    for cutter in self._cutters:
                        if chunks := cutter.cut(text):
                            cutter.deal(chunks)
                            due = True
                if screen is not None and screen.caught is not None:
                    return self._reject_match()
        except Exception as error:
            self._broke(error)
            return True
        return due

    def close(self) -> None:
        """The text is whole."""
        if self.failure is not None:
            return
        try:
            for cutter in self._cutters:
                cutter.flush()
        except Exception as error:
            self._broke(error)
        if self._screen is not None:
            self._screen.finish()
            self._reject_match()

    def interrupt(self) -> None:
        """The stream broke off. What has passed leaves even if its chunk is unfinished."""
        if self.failure is None and self._screen is not None:
            self._screen.catch_up()
            self._reject_match()
        if self.failure is None:
            self._pace = None

    def check_finally(self, answer: Response) -> None:
        if self._screen is not None and self._screen.shuffled:
            self._screen.clean(answer.text, answer.thinking)
        if self._reject_match():
            return
        for requirement in self._requirements:
            if requirement.has("check_final"):
                self._ask(requirement, None, response=answer)
        if not self.outstanding:
            self._conclude()

    def run(self, check: RunCheck) -> Any:
        requirement = self._find(check)[1]
        if check.response is not None:
            return requirement.check_final(check.response)
        return requirement.check(check.chunk or "")

    def verdict(self, check: RunCheck, result: object) -> None:
        _, requirement, lane = self._find(check)
        del self.outstanding[check.id]
        verdict = Verdict(result) if isinstance(result, bool | None) else result
        if not isinstance(verdict, Verdict):
            # An exception's text may quote the chunk, so only its type is named.
            did = "raised" if isinstance(result, BaseException) else "returned a"
            broken = Validation(requirement.name, None, f"it {did} {type(result).__name__}")
            self._out.append(spans.evaluation(broken, broke=True))
            message = f"the check {requirement.name} gave no verdict: {broken.reason}"
            self._fail(Failure("check_error", message), lane.passed if lane else 0)
            return
        validation = Validation(requirement.name, verdict.passed, self.redact(verdict.reason))
        if lane is not None:
            self._judge_chunk(lane, validation)
            return
        self._finals[check.id] = validation
        if not self.outstanding:
            self._conclude()

    def drain(self) -> list[Output]:
        """The outputs so far: verdicts, then what they released, then the next checks."""
        screen = self._screen
        clean = self._length if screen is None else screen.text_passed
        passed = clean
        for lane in self._lanes:
            passed = lane.passed if lane.passed < passed else passed
        if self._pace is None:
            self._limit = passed
        else:
            while self._pace and self._pace[0] <= passed:
                self._limit = self._pace.popleft()
        if not self._hold:
            self._release()
        self._backlog = bool(self._pace)
        for lane in self._lanes:
            # No check sees text that a Forbid has not passed.
            self._backlog |= bool(lane.chunks)
            ready = lane.chunks and not lane.busy and lane.next_end <= clean
            if ready and lane.passed < self._ceiling:
                self._ask(lane.requirement, lane, chunk=lane.chunks[0])
        out, self._out = self._out, []
        return out

    def may_show(self, end: StreamEndEvent) -> bool:
        """Whether the provider's last frame may leave. It can echo the prompt, or other choices."""
        if self.guards and end.unmapped:
            return False
        return self._screen is None or self._screen.may_show(json_text(end.provider_data))

    def redact(self, message: str) -> str:
        return message if self._screen is None else self._screen.redact(message)

    def _make_cutters(self, usual: ChunkingStrategy | None) -> list[Cutter]:
        cutters = {id(usual): Cutter(usual)}
        cutters[id(usual)].ends.append(self._queue.chunk_ends)
        if usual is not None:
            self._pace = deque()
            cutters[id(usual)].ends.append(self._pace)
        for lane in self._lanes:
            own = lane.requirement.chunking
            strategy = usual if own is None else resolve(own)
            cutters.setdefault(id(strategy), Cutter(strategy)).lanes.append(lane)
        return list(cutters.values())

    def _admit(self, event: StreamDeltaEvent) -> None:
        screen = self._screen
        if screen is None:
            self._queue.add(event, may_run=True)
        elif screen.admit(event.delta):
            self._queue.add(event, may_run=screen.thinking_slot is None)
            self._hold |= screen.shuffled  # only the assembled answer can show a match

    def _release(self) -> None:
        screen, queue = self._screen, self._queue
        before = queue.text_released
        if screen is None:
            released = queue.release(self._limit, inf, ())
        else:
            released = queue.release(self._limit, screen.thinking_passed, screen.open_calls)
        if not released:
            return
        if (offset := queue.text_released) > before:
            for forbid in self._forbids:
                self._out.append(QuickCheckEvent(forbid.name, True, "", offset))
        self._out += released
        if self._pace is None:
            self._out += queue.close_chunk()

    def _ask(self, requirement: Requirement, lane: Lane | None, **subject: Any) -> None:
        self._checks += 1
        check = RunCheck(self._checks, requirement.name, **subject)
        self.outstanding[check.id] = check, requirement, lane
        self._out.append(check)
        if lane is not None:
            lane.busy = True

    def _find(self, check: RunCheck) -> tuple[RunCheck, Requirement, Lane | None]:
        entry = self.outstanding.get(check.id) if isinstance(check, RunCheck) else None
        if entry is None or entry[0] != check:
            raise MisuseError("that check is not outstanding on this machine")
        return entry

    def _judge_chunk(self, lane: Lane, result: Validation) -> None:
        if result.passed is False:
            self._reject(result, lane.passed, lane.next_end)
            return
        lane.passed += len(lane.chunks.popleft())
        lane.busy = False
        self._out.append(
            QuickCheckEvent(result.requirement, result.passed, result.reason, lane.passed)
        )

    def _reject_match(self) -> bool:
        """Rejects the answer if a Forbid has matched."""
        if self._screen is None or (forbid := self._screen.caught) is None:
            return False
        result = Validation(forbid.name, False, "the answer matches a forbidden pattern")
        self._reject(result, self._screen.text_passed, self._length)
        return True

    def _reject(self, result: Validation, start: int, end: int) -> None:
        self.streaming_failures.append(result)
        self._out.append(QuickCheckEvent(result.requirement, False, result.reason, end))
        self._out.append(spans.evaluation(result))
        self._fail(_rejection(result), start)

    def _conclude(self) -> None:
        results = self.final_validations = [self._finals[id] for id in sorted(self._finals)]
        failed = next((result for result in results if not result.passed), None)
        self._out += map(spans.evaluation, results)
        if self._requirements:
            self._out.append(FullValidationEvent(failed is None, tuple(results)))
        if failed is not None:
            self._fail(_rejection(failed), 0)
        else:
            self._release()
            self._out += self._queue.release_logprobs()

    def _broke(self, error: Exception) -> None:
        if isinstance(error, LimitError):
            failure = error.failure
        else:
            why = error if "split altered" in str(error) else f"it raised {type(error).__name__}"
            failure = Failure("check_error", f"the chunking strategy failed: {why}")
        self._fail(failure, self._length)

    def _fail(self, failure: Failure, at: int) -> None:
        """The failure that lies earliest in the text is the stream's."""
        if at < self._ceiling:
            self.failure, self._ceiling = failure, at


def _rejection(result: Validation) -> Failure:
    reason = result.reason or ("it did not pass" if result.passed is False else "it was undecided")
    return Failure("rejected", f"rejected by {result.requirement}: {reason}")
