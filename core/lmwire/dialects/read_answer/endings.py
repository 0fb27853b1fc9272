"""How answers end: finish reasons, cuts, and final frames that come twice.

One table of finish words serves all dialects, since gateways pass each other's words on.
"""

import re
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct

from lmwire.vocabulary.errors import Failure, LMWireError, StreamAssemblyError
from lmwire.vocabulary.events import ErrorCode
from lmwire.vocabulary.response import FinishReason

T = TypeVar("T")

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
REASONS = {word: reason for reason, words in _WORDS.items() for word in words.split()}

# What some servers write for null, on every frame before the last.
NULL_WORDS = frozenset({"null", "none", "unspecified", "finish_reason_unspecified"})
# These may stand on any frame but the last.
UNFINISHED = re.compile(
    "in[_ -]?progress|queued|pending|running|streaming|generating|processing|ongoing|partial"
    "|continue|(un|not_?)finished"
)

_CUT = re.compile("token|length|limit|truncat|repetition")
_FILTERED = re.compile("filter|safety|block|blacklist|policy|moderat|guardrail|censor")
_SERVER_FAULT = re.compile(
    "insufficient_system_resource|network_error|overload|server_(error|timeout)"
)
_FAILURE = re.compile(
    "error|fail|abort|cancel|interrupt|incomplete|timed?_?out|malformed|unexpected|missing"
    "|too_many|deadline|disconnect|expired|no_image|other$|^(un)?load$"
)


def finish_reason(word: str, detail: str | None = None) -> FinishReason:
    """The canonical reason for a wire's word. Raises if the word means failure."""
    lowered = word.lower()
    if reason := REASONS.get(lowered):
        return reason
    # Servers coin words of their own, so any other is judged by what it contains.
    if _SERVER_FAULT.search(lowered):  # asking again may help
        raise _failed_ending("server", word, detail)
    if _FAILURE.search(lowered):
        raise _failed_ending("provider", word, detail)
    if _CUT.search(lowered):
        return "length"
    if _FILTERED.search(lowered):
        return "content_filter"
    return "unknown"


def _failed_ending(code: ErrorCode, word: str, detail: str | None) -> LMWireError:
    message = f"the provider ended the answer with {word!r}"
    if detail:
        message += f": {detail}"
    return Failure.of(code, message, provider_code=word, rule="LW-4", reported=True).exception()


def stream_cut(message: str) -> StreamAssemblyError:
    """The error for a stream that stopped short, which another attempt may well finish."""
    return StreamAssemblyError(message, rule="LW-2", retryable=True)


def call_cut(slot: int, *, retryable: bool) -> StreamAssemblyError:
    """The error for a call that is not whole. A token limit would only cut it again."""
    message = f"the arguments of the tool call at part {slot} are cut off"
    return StreamAssemblyError(message, rule="LW-1", part_index=slot, retryable=retryable)


class RepeatFilter(Struct, Generic[T]):
    """Drops the copies of a final frame: one that has both content and a finish reason.

    Some servers put a finish reason on every frame, and there two equal frames are just a token
    that came twice. So copies are counted, and given back if the answer goes on after them.
    """

    finish_on_every_frame: bool = False
    _last: T | None = None
    _copies: int = 0

    def admit(self, frame: T, has_call: bool, tolerate: Callable[[str, str], None]) -> list[T]:
        """The frames to read, now that `frame` has come."""
        last = self._last
        if frame == last:
            if has_call:  # a call that runs twice does more harm than any text
                tolerate("repeated-content", "the final frame is sent again, with its tool call")
                return []
            if not self.finish_on_every_frame:
                tolerate("repeated-content", "the final frame is sent again, with its text")
                self._copies += 1
                return []
        self._last = frame
        if last is None:
            return [frame]
        tolerate("early-finish", "more content follows a finish reason")
        self.finish_on_every_frame = True
        copies, self._copies = self._copies, 0
        return [*[last] * copies, frame]
