"""The request that asks a model to mend an answer that was rejected."""

from collections.abc import Iterable

from msgspec.structs import replace

from lmwire.outputs import Validation
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response


def with_feedback(
    request: Request, draft: Response | None, verdicts: Iterable[Validation]
) -> Request:
    """`request`, followed by the draft and by the reasons for which it was rejected."""
    reasons = [
        f"- {verdict.requirement}: {verdict.reason or 'it did not pass'}"
        for verdict in verdicts
        if not verdict.passed
    ]
    feedback = "\n".join(
        [
            "Your answer was not delivered, because it failed these checks:",
            *reasons,
            "Answer again in full so that it passes them. Do not mention this message.",
        ]
    )
    turns: list[Message]
    if draft is not None and draft.tool_calls:
        # Providers refuse a call that has no result, so the feedback is each call's result.
        results = {call.id: f"This call was not run. {feedback}" for call in draft.tool_calls}
        turns = [draft.message, Message.tool(results, is_error=True)]
    elif draft is not None and draft.text.strip():
        turns = [draft.message, Message.user(feedback)]
    else:
        turns = [Message.user(feedback)]
    return replace(request, messages=(*request.messages, *turns))
