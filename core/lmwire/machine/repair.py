"""The request that asks a model to mend an answer that was rejected."""

from collections.abc import Iterable

from msgspec.structs import replace

from lmwire.pipeline.reports import Validation
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response

_NO_TEXT = "[no text]"
_WAS_CUT = (
    "It was stopped there, so the copy above may end just before the text or the tool call "
    "that failed."
)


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
