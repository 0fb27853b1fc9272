"""What can still be tried after an attempt has failed, and how a model is asked to mend an answer.

The supervisor's table asks these questions, and the order of its rows chooses among the answers.
"""

from collections.abc import Iterable, Sequence
from zlib import crc32

from msgspec.structs import replace

from lmwire.machine.attempt import NextAttempt
from lmwire.machine.machine import StreamMachine
from lmwire.machine.options import Retry, require_amount
from lmwire.pipeline.reports import Validation
from lmwire.vocabulary.errors import Failure, LMWireError
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response

_NEVER_SENT = ("unsupported_feature", "not_configured")
_CALLERS_OWN = ("rejected", "check_error", "aborted")  # another provider would not mend these
_NO_TEXT = "[no text]"
_WAS_CUT = (
    "It was stopped there, so the copy above may end just before the text or the tool call "
    "that failed."
)


class Recovery:
    """Judges the last of `machines`, which has failed, and changes `next` to suit."""

    def __init__(
        self,
        next: NextAttempt,
        machines: Sequence[StreamMachine],
        retries: int | Retry,
        repairs: int,
        seed: str,
    ) -> None:
        require_amount("repair", repairs)
        if not isinstance(retries, Retry):
            require_amount("retries", retries)
        self._next, self._machines, self._seed = next, machines, seed
        self._retries, self._repairs_left = retries, repairs

    @property
    def failure(self) -> Failure:
        failure = self._machines[-1].error
        assert failure is not None
        return failure

    def retry_delay(self) -> float | None:
        """How long to wait before sending the same request again. None if that is not to be."""
        was_refused = isinstance(self._next.prepared, LMWireError)
        if was_refused or not self._next.upstream.retryable:
            return None
        retry = self._retries if isinstance(self._retries, Retry) else Retry(self._retries)
        # The core has no randomness, so a hash of the seed stands in for it.
        jitter = crc32(f"{len(self._machines)} {self._seed}".encode()) / 2**32
        return retry.delay(self._next.sends, self.failure, jitter)

    def may_refit(self) -> bool:
        return self._next.refit_for(self.failure) is not None

    def refit(self) -> None:
        refit = self._next.refit_for(self.failure)
        assert refit is not None
        self._next.refit(refit)

    def may_repair(self) -> bool:
        return self._repairs_left > 0 and self.failure.code == "rejected"

    def repair(self) -> None:
        machine = self._machines[-1]
        self._repairs_left -= 1
        verdicts = machine.streaming_failures + machine.final_validations
        self._next.ask(with_feedback(self._next.request, machine.draft, verdicts))

    def may_fall_back(self) -> bool:
        return self._next.has_fallback and self.failure.code not in _CALLERS_OWN

    def last_asked(self) -> StreamMachine | None:
        """A fallback that could not be asked must not hide why the one before it failed."""
        for machine in reversed(self._machines):
            if machine.error is not None and machine.error.code not in _NEVER_SENT:
                return machine
        return None


def with_feedback(
    request: Request, draft: Response | None, verdicts: Iterable[Validation]
) -> Request:
    """`request`, followed by the draft and by the reasons for which it was rejected."""
    whole = draft is not None and draft.finish_reason != "error"
    feedback = _feedback(verdicts, whole)
    text = "" if draft is None else draft.text
    if draft is not None and draft.tool_calls:
        # Providers refuse a call that has no result, so the feedback is each call's result.
        results = {call.id: f"This call was not run. {feedback}" for call in draft.tool_calls}
        answer, reply = draft.message, Message.tool(results, is_error=True)
    elif draft is not None and whole and text.strip():
        answer, reply = draft.message, Message.user(feedback)
    else:
        # Many chat templates need the roles to alternate, so there is a turn even with no text.
        # It has only text, since providers refuse reasoning or a search whose sequel was cut off.
        answer = Message.assistant(text if text.strip() else _NO_TEXT)
        reply = Message.user(feedback)
    earlier = list(request.messages)
    if earlier[-1].role == "assistant":  # a prefill, which the draft continued
        parts = earlier.pop().parts + answer.parts
        answer = replace(answer, parts=parts)
    return replace(request, messages=(*earlier, answer, reply))


def _feedback(verdicts: Iterable[Validation], whole: bool) -> str:
    lines = ["Your answer was not delivered, because it failed these checks:"]
    for verdict in verdicts:
        if not verdict.passed:
            lines.append(f"- {verdict.requirement}: {verdict.reason or 'it did not pass'}")
    if not whole:
        lines.append(_WAS_CUT)
    lines.append("Answer again in full so that it passes them. Do not mention this message.")
    return "\n".join(lines)
