"""The four stream events, and the deltas that they carry.

A delta's `part_index` is a slot: deltas of one kind in one slot join into one part (MAP-9).
"""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from lmwire.vocabulary.response import (
    Adaptation,
    Extras,
    FinishReason,
    TokenLogprob,
    Unmapped,
    Usage,
)
from lmwire.vocabulary.shorthand import OrOther


class TextDelta(Struct, frozen=True, gc=False, tag="text"):
    """Visible text. With `refusal` set, it assembles into a refusal part."""

    type: ClassVar[Literal["text"]] = "text"
    text: str
    part_index: int = 0
    logprobs: tuple[TokenLogprob, ...] = ()
    logprobs_complete: bool = True
    refusal: bool = False


class ThinkingDelta(Struct, frozen=True, gc=False, tag="thinking"):
    """A piece of the model's reasoning."""

    type: ClassVar[Literal["thinking"]] = "thinking"
    text: str
    part_index: int = 0


class ToolCallDelta(Struct, frozen=True, gc=False, tag="tool_call"):
    """A fragment of a call's arguments, as JSON text."""

    type: ClassVar[Literal["tool_call"]] = "tool_call"
    input: str
    part_index: int = 0
    id: str | None = None
    name: str | None = None


class CitationDelta(Struct, frozen=True, gc=False, tag="citation"):
    """A source that the answer cites. Each becomes one `CitationPart`."""

    type: ClassVar[Literal["citation"]] = "citation"
    text: str | None = None
    url: str | None = None
    title: str | None = None
    part_index: int = 0


class MediaDelta(Struct, frozen=True, gc=False):
    data: str | None = None
    url: str | None = None
    file_id: str | None = None
    part_index: int = 0
    media_type: str | None = None


class ImageDelta(MediaDelta, frozen=True, tag="image"):
    """A whole image. It replaces an earlier one in its slot."""

    type: ClassVar[Literal["image"]] = "image"


class AudioDelta(MediaDelta, frozen=True, tag="audio"):
    """A run of audio, in base64 of its own."""

    type: ClassVar[Literal["audio"]] = "audio"


# The kind of a ContinuationDelta by which the provider takes back a slot's call and its state.
WITHDRAWN = "withdrawn"
# The kind of one that stands in for a frame between the stages. It never leaves the machine.
FRAME_MARK = "frame_mark"


class ContinuationDelta(Struct, frozen=True, tag="continuation"):
    """State for the next turn: of a slot's parts, or with no `part_index` of the message."""

    type: ClassVar[Literal["continuation"]] = "continuation"
    provider: str
    kind: str
    data: dict[str, Any] = {}
    part_index: int | None = None


DONE = "[DONE]"  # the one frame that is not JSON


class FrameDelta(Struct, frozen=True, gc=False, tag="frame"):
    """One of the provider's own frames, or its whole body, as JSON text. It makes no part.

    Frames come only under `verbatim`, each after the events that were read from it, and hold only
    content that has been released. `name` is the server-sent event's. `withheld` lists the fields
    that had to be changed, and `is_last` marks the frame that ends the answer.

    Under guards, one form may stand for a run of frames that differ only in their fragment. Then
    `form_for` has the type and the slot of the deltas that follow, until the next FrameDelta, and
    `data` has a NUL where each one's JSON string goes. Empty `data` only ends such a run.
    """

    type: ClassVar[Literal["frame"]] = "frame"
    dialect: str
    data: str
    name: str = ""
    withheld: tuple[str, ...] = ()
    is_last: bool = False
    form_for: tuple[str, int] | None = None
    part_index: None = None


class Frames(Struct, frozen=True):
    """Says that the provider's own frames follow: those of a stream, or else one whole body."""

    dialect: str
    streamed: bool


Delta = (
    TextDelta
    | ThinkingDelta
    | ToolCallDelta
    | CitationDelta
    | ImageDelta
    | AudioDelta
    | ContinuationDelta
    | FrameDelta
)
"""A piece of the answer. Its `type` tells which kind."""


ErrorCode = Literal[
    "provider",
    "auth",
    "billing",
    "rate_limit",
    "invalid_request",
    "context_length",
    "unsupported_model",
    "server",
    "timeout",
    "transport",
    "stream_assembly",
    "dialect_error",
    "limit",
    "unsupported_feature",
    "not_configured",
    "rejected",
    "check_error",
    "aborted",
]
"""What kind of failure it is. Each code has its own subclass of `LMWireError`.

JSON that another library or a later version wrote may have another code, which is kept as it is.
"""


class ErrorDetail(Struct, frozen=True):
    """A failure as the event carries it. `http_response` may have `request_id`, `retry_after`."""

    code: OrOther[ErrorCode]
    message: str = ""
    provider_code: str | None = None
    http_response: dict[str, Any] = {}


class StreamStartEvent(Struct, frozen=True, tag="start"):
    """The response has begun. `usage` is what the provider had counted by then, if it said."""

    type: ClassVar[Literal["start"]] = "start"
    id: str | None = None
    model: str | None = None
    adaptations: tuple[Adaptation, ...] = ()
    usage: Usage | None = None
    frames: Frames | None = None


class StreamDeltaEvent(Struct, frozen=True, gc=False, tag="delta"):
    """A piece of the answer has arrived."""

    type: ClassVar[Literal["delta"]] = "delta"
    delta: Delta


class StreamEndEvent(Struct, frozen=True, tag="end"):
    """The response is whole.

    `stop_sequence` is the one that ended it, where that is known. `model` is set only if another
    model took over from the one that the start event named.
    """

    type: ClassVar[Literal["end"]] = "end"
    finish_reason: FinishReason | None = None
    usage: Usage | None = None
    provider_data: dict[str, Any] | None = None
    unmapped: tuple[Unmapped, ...] = ()
    stop_sequence: str | None = None
    model: str | None = None
    extras: Extras | None = None


class StreamErrorEvent(Struct, frozen=True, tag="error"):
    """The response has failed. It comes in place of the end event."""

    type: ClassVar[Literal["error"]] = "error"
    error: ErrorDetail


StreamEvent = StreamStartEvent | StreamDeltaEvent | StreamEndEvent | StreamErrorEvent
"""A canonical event. A stream is one start, any number of deltas, and then an end or an error."""


def is_content(output: object) -> bool:
    """Whether an output is a delta with something to show, rather than state or an empty text."""
    if type(output) is not StreamDeltaEvent or output.delta.type in ("continuation", "frame"):
        return False
    return getattr(output.delta, "text", None) != ""
