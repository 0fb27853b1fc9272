"""What a model answered."""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar, overload

from msgspec import Struct
from msgspec.structs import force_setattr

from lmwire.vocabulary.constraints import TypeHint
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import CitationPart, Part, ThinkingPart, ToolCallPart
from lmwire.vocabulary.typed import decode_json

FinishReason = Literal["stop", "length", "tool_call", "content_filter", "pause", "unknown", "error"]
"""Why the model stopped.

"pause" means that the provider broke off a long turn, which goes on when it is sent back.
"unknown" means that it gave no reason, or a word that is not known, so the answer may be cut.
"error" marks a response that is not finished: a partial or a snapshot.
"""

CUT_SHORT = ("length", "content_filter")  # the model was stopped, perhaps in the middle of a call
MAYBE_CUT = (*CUT_SHORT, "unknown", None)  # or nothing shows that it was not
Action = Literal["dropped", "clamped", "substituted", "client_side", "satisfied", "defaulted"]
"""What was done with a setting that the wire could not take as it was asked for."""

T = TypeVar("T")


class Usage(Struct, frozen=True, gc=False):
    """Token counts. Input and output include their subsets; what was not reported is None.

    Usages add up with `+`, and with `sum(usages, Usage())` or plain `sum(usages)`. Each counter
    of a sum is what was reported of it, and is None only if neither side reported it.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    input_audio_tokens: int | None = None
    output_audio_tokens: int | None = None

    def __post_init__(self) -> None:
        read, written = self.input_tokens, self.output_tokens
        if self.total_tokens is None and read is not None and written is not None:
            force_setattr(self, "total_tokens", read + written)

    def __add__(self, other: "Usage") -> "Usage":
        if not isinstance(other, Usage):
            return NotImplemented
        if self == Usage():
            return other
        if other == Usage():
            return self
        counters = {
            name: _add(getattr(self, name), getattr(other, name)) for name in self.__struct_fields__
        }
        # A side that was cut short has an input and no total, and its input still counts.
        counters["total_tokens"] = _add(self._known_total(), other._known_total())
        return Usage(**counters)

    def __radd__(self, other: Literal[0]) -> "Usage":
        """`sum` starts from the number 0."""
        return self if other == 0 else NotImplemented

    def _known_total(self) -> int | None:
        if self.total_tokens is None:
            return _add(self.input_tokens, self.output_tokens)
        return self.total_tokens


def _add(left: int | None, right: int | None) -> int | None:
    if left is None and right is None:
        return None
    return (left or 0) + (right or 0)


class TopLogprob(Struct, frozen=True, gc=False):
    """One of the likeliest tokens at a position, with its log probability."""

    token: str
    logprob: float
    bytes: tuple[int, ...] | None = None
    token_id: int | None = None


class TokenLogprob(Struct, frozen=True, gc=False):
    """A token that the model chose, with its log probability. `top` has the likeliest tokens."""

    token: str
    logprob: float
    bytes: tuple[int, ...] | None = None
    token_id: int | None = None
    top: tuple[TopLogprob, ...] = ()


class Adaptation(Struct, frozen=True):
    """A setting that the wire could not take as it was asked for (MAP-13)."""

    field: str
    action: Action
    reason: str = ""
    asked: Any = None  # JSON, as the setting has it
    applied: Any = None


class Unmapped(Struct, frozen=True):
    """Content that arrived and has no place in the vocabulary."""

    path: str
    type: str


class Extras(Struct, frozen=True):
    """What a provider said about an answer, in the words of its `dialect`.

    `fields` has the shape of that dialect's whole body, without the content.
    """

    dialect: str
    fields: dict[str, Any] = {}


class Response(Struct, frozen=True):
    """A model's whole answer. Add its `message` to a conversation to go on to the next turn.

    `adaptations` lists the settings that could not be sent as they were asked for, and `unmapped`
    the content that arrived and has no part to hold it. `extras` is set under `verbatim`.
    """

    id: str | None
    model: str
    message: Message
    finish_reason: FinishReason
    usage: Usage = Usage()
    logprobs: tuple[TokenLogprob, ...] | None = None
    provider_data: dict[str, Any] | None = None
    adaptations: tuple[Adaptation, ...] = ()
    logprobs_complete: bool = True
    unmapped: tuple[Unmapped, ...] = ()
    extras: Extras | None = None

    @property
    def text(self) -> str:
        """All visible text, refusals included; "" when there is none."""
        return self.message.text

    @property
    def thinking(self) -> str:
        """The reasoning that the provider showed; "" when there is none."""
        return "".join(part.text for part in self.message.parts_of(ThinkingPart))

    @property
    def tool_calls(self) -> list[ToolCallPart]:
        """The calls that the model asks you to run, in order."""
        return self.message.parts_of(ToolCallPart)

    @property
    def citations(self) -> list[CitationPart]:
        """The sources that the answer cites, in order."""
        return self.message.parts_of(CitationPart)

    @property
    def json(self) -> Any:
        """The text parsed as JSON, or None if it is not JSON. `parse_json` says why not."""
        try:
            return self.parse_json()
        except ValueError:
            return None

    @overload
    def parse_json(self, type: type[T]) -> T: ...
    @overload
    def parse_json(self, type: Any = Any) -> Any: ...
    def parse_json(self, type: Any = Any) -> Any:
        """The text parsed as JSON, and as `type` if one is given. Raises ValueError.

        The type may be a dataclass, a Struct, a TypedDict or a pydantic model. What the model said
        on its way to the answer, such as OpenAI's commentary, is left out. If the answer was cut
        short or refused, the error says so.
        """
        try:
            return _decode_answer(self, type)
        except ValueError as error:
            raise ValueError(f"the answer is not the JSON expected: {error}") from error


# A structured answer: which of the text it is, and why it may not be whole.

_CUT_BY: dict[FinishReason, str] = {
    "length": "the token limit cut it short",
    "content_filter": "the provider's content filter stopped it",
    "pause": "the provider paused the turn, which goes on when it is sent back",
    "error": "the response is not finished",
}


def check_answer(response: Response, type: TypeHint) -> None:
    """Raise ValueError unless the answer is JSON for `type`, or is still to come after a call."""
    if response.tool_calls and not _answer_text(response.message.parts).strip():
        return
    _decode_answer(response, type)


def _decode_answer(response: Response, type: TypeHint) -> Any:
    text = _answer_text(response.message.parts)
    try:
        value = decode_json(text, type)
    except ValueError as error:
        if cause := _why_not_whole(response, text):
            raise ValueError(f"{cause} ({error})") from None
        if after_tools := _text_after_tools(response.message):
            return decode_json(after_tools, type)
        raise
    # A bare number is the one JSON value whose beginning is valid too: 12 may be the start of 125.
    if response.finish_reason in _CUT_BY and text[-1].isdigit():
        raise ValueError(_why_not_whole(response, text))
    return value


def _why_not_whole(response: Response, text: str) -> str | None:
    reason = response.finish_reason
    if any(part.type == "refusal" for part in response.message.parts):
        return "the model refused"
    if reason in _CUT_BY:
        return f"{_CUT_BY[reason]}: the finish reason is {reason!r}"
    if reason == "unknown" and not _text_after_tools(response.message):
        return "it may have been cut short: the finish reason is 'unknown'"
    if response.tool_calls and not text.strip():
        return "the model called a tool, and has not answered yet"
    return None


def _answer_text(parts: Sequence[Part]) -> str:
    text = ""
    for part in parts:
        if (part.type == "text" or part.type == "refusal") and not _is_commentary(part):
            text += part.text
    return text


def _is_commentary(part: Part) -> bool:
    """On the Responses wire, a model may say what it is doing in messages of that phase."""
    phases = [each.data.get("phase") for each in part.continuation if each.kind == "message_phase"]
    return "commentary" in phases


def _text_after_tools(message: Message) -> str:
    """What follows the last tool that the provider ran. Other wires mark commentary only so."""
    blocks = [state for state in message.continuation if state.kind == "server_block"]
    if not blocks:
        return ""
    # `before` counts the slots that came first, and a citation shares the slot of its text.
    parts = [part for part in message.parts if part.type != "citation"]
    return _answer_text(parts[blocks[-1].data.get("before", 0) :])
