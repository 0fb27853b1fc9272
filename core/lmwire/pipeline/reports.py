"""What a stage can put among its events: news for hooks and tracers, and checks to run."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from lmwire.vocabulary.parts import ToolCallPart
from lmwire.vocabulary.response import Response

SpanName = Literal["stream", "generation"]
"""The span of the whole stream, or that of the current attempt."""


class Validation(Struct, frozen=True, gc=False):
    """One requirement's verdict. `passed` is None for unknown."""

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
    """Check a `chunk`, a `call` or the `response`; then call `machine.verdict` with this."""

    type: ClassVar[Literal["run_check"]] = "run_check"
    id: int
    requirement: str
    chunk: str | None = None
    response: Response | None = None
    threaded: bool = False  # it may block, and is meant to run beside others of its requirement
    call: ToolCallPart | None = None
    may_block: bool = False  # it is a plain function of the caller's, so keep it off an event loop


Report = QuickCheckEvent | ChunkEvent | FullValidationEvent | SpanEvent | RunCheck

FIRST_CHUNK = SpanEvent("generation", "lmwire.first_chunk")
