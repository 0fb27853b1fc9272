"""Finish reasons. One table serves all dialects, since gateways pass each other's words on."""

import re

from lmwire.errors import Failure
from lmwire.vocabulary.response import FinishReason

_WORDS: dict[FinishReason, str] = {
    "stop": "stop end_turn stop_sequence eos eos_token stop_token end complete completed",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded "
    "max_messages reasoning_deadline_exceeded continuation",
    "tool_call": "tool_calls tool_call function_call tool_use",
    "pause": "pause_turn pause compaction",
    "content_filter": "content_filter content_filtered refusal safety sensitive recitation spii "
    "blocklist language prohibited_content guardrail_intervened model_armor image_safety "
    "image_prohibited_content image_recitation escalation pup_limited_disabled",
}
_REASONS = {word: reason for reason, words in _WORDS.items() for word in words.split()}

# What some servers write for null, on every frame before the last.
UNFINISHED = frozenset({"null", "none", "unspecified", "finish_reason_unspecified"})

_CUT = re.compile("token|length|limit|truncat|repetition")
_FILTERED = re.compile("filter|safety|block|blacklist|policy|moderat|guardrail|censor")
_SERVER_FAULT = re.compile(
    "insufficient_system_resource|network_error|overload|server_(error|timeout)"
)
_FAILURE = re.compile(
    "error|fail|abort|cancel|interrupt|incomplete|time_?out|malformed|unexpected|missing|too_many"
    "|deadline|no_image|other$|^(un)?load$"
)


def finish_reason(word: str, detail: str | None = None) -> FinishReason | None:
    """The canonical reason, or None for a word never seen. Raises if it means failure."""
    lowered = word.lower()
    if reason := _REASONS.get(lowered):
        return reason
    if (retryable := _SERVER_FAULT.search(lowered)) or _FAILURE.search(lowered):
        message = f"the provider ended the answer with {word!r}" + (f": {detail}" if detail else "")
        code = "server" if retryable else "provider"
        raise Failure.of(code, message, provider_code=word, rule="LW-4").exception()
    if _CUT.search(lowered):
        return "length"
    return "content_filter" if _FILTERED.search(lowered) else None
