"""What a stage can put among its events: news for hooks and tracers, and checks to run."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from lmwire.vocabulary.parts import ToolCallPart
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response

SpanName = Literal["stream", "generation"]
"""The span of the whole stream, or that of the current attempt."""

Action = Literal["rejected", "redacted", "masked", "seen"]


class Validation(Struct, frozen=True, gc=False):
    """One guard's verdict. `passed` is None for unknown."""

    requirement: str
    passed: bool | None
    reason: str = ""


class LifecycleEvent(Struct, frozen=True):
    """News for hooks. It needs no answer."""

    type: ClassVar[str]


class QuickCheckEvent(LifecycleEvent, frozen=True):
    """A per-chunk check was answered. The text that it saw ends at `offset`."""

    type: ClassVar[Literal["quick_check"]] = "quick_check"
    requirement: str
    passed: bool | None
    reason: str
    offset: int


class MatchEvent(LifecycleEvent, frozen=True):
    """A pattern or a mask has found something, and this was done about it. It never says what."""

    type: ClassVar[Literal["match"]] = "match"
    requirement: str
    where: Literal["request", "text", "thinking", "tool_calls"]
    action: Action


class ChunkEvent(LifecycleEvent, frozen=True, gc=False):
    """A chunk of text was released."""

    type: ClassVar[Literal["chunk"]] = "chunk"
    text: str
    index: int


class FullValidationEvent(LifecycleEvent, frozen=True):
    """The final checks have been answered. `validations` has their verdicts."""

    type: ClassVar[Literal["full_validation"]] = "full_validation"
    passed: bool
    validations: tuple[Validation, ...]


class SpanEvent(Struct, frozen=True):
    """Add an event to a span that is open."""

    type: ClassVar[Literal["span_event"]] = "span_event"
    span: SpanName
    name: str
    attributes: dict[str, Any] = {}


class RunCheck(Struct, frozen=True):
    """Check a `chunk`, a `call`, the `response` or the `request`; then give `verdict` the result.

    One that has none of these is for the function of a `Mask`, whose text is not shown here.
    """

    type: ClassVar[Literal["run_check"]] = "run_check"
    id: int
    requirement: str
    chunk: str | None = None
    response: Response | None = None
    threaded: bool = False
    """It may block, and is meant to run beside others of its guard."""
    call: ToolCallPart | None = None
    may_block: bool = False
    """It is a plain function of the caller's, so keep it off an event loop."""
    request: Request | None = None


Report = QuickCheckEvent | MatchEvent | ChunkEvent | FullValidationEvent | SpanEvent | RunCheck

FIRST_CHUNK = SpanEvent("generation", "lmwire.first_chunk")
