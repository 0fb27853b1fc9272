"""What the machines output beside canonical events and the reports of stages."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from lmwire.dialects.prepare import PreparedRequest
from lmwire.pipeline.reports import (
    ChunkEvent,
    FullValidationEvent,
    LifecycleEvent,
    MatchEvent,
    QuickCheckEvent,
    RunCheck,
    SpanEvent,
    SpanName,
)
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.events import StreamEvent

Outcome = Literal["done", "failed", "rejected", "cancelled"]
"""How a stream ended. "rejected" is a guard's doing, and "cancelled" the caller's."""

RetryKind = Literal["retry", "refit", "repair", "fallback"]
"""Why another attempt follows. A refit is the same request with one setting adapted."""

TimerName = Literal["deadline", "first_token", "backoff", "drain"]
"""The supervisor's timers. At most one of each name is set at a time."""


class StreamingDoneEvent(LifecycleEvent, frozen=True):
    """The answer is whole and every chunk has passed. Final checks come next."""

    type: ClassVar[Literal["streaming_done"]] = "streaming_done"
    full_text: str


class RetryEvent(LifecycleEvent, frozen=True):
    """Attempt number `attempt` failed, and the next follows in `delay` seconds."""

    type: ClassVar[Literal["retry"]] = "retry"
    attempt: int
    delay: float
    error: Failure
    kind: RetryKind = "retry"


class CleanupWarningEvent(LifecycleEvent, frozen=True):
    """Reading or closing failed after the answer had ended. The answer stands."""

    type: ClassVar[Literal["cleanup_warning"]] = "cleanup_warning"
    message: str


class ErrorEvent(LifecycleEvent, frozen=True):
    """The stream failed or was rejected. A caller who gives up is no error."""

    type: ClassVar[Literal["failure"]] = "failure"
    error: Failure


class CompletedEvent(LifecycleEvent, frozen=True):
    """Always a stream's last output."""

    type: ClassVar[Literal["completed"]] = "completed"
    outcome: Outcome
    full_text: str

    @property
    def success(self) -> bool:
        """Whether the stream ended with an answer that passed its checks."""
        return self.outcome == "done"


class SpanStart(Struct, frozen=True):
    """Open a span. Later actions refer to it as `span`, and `name` is what a tracer shows."""

    type: ClassVar[Literal["span_start"]] = "span_start"
    span: SpanName
    name: str
    attributes: dict[str, Any]
    parent: SpanName | None = None


class SpanEnd(Struct, frozen=True):
    """`error` is the description of an error status, and None if the status stays unset."""

    type: ClassVar[Literal["span_end"]] = "span_end"
    span: SpanName
    outcome: Outcome
    attributes: dict[str, Any]
    error: str | None = None


class CloseSource(Struct, frozen=True):
    """No more bytes are wanted."""

    type: ClassVar[Literal["close_source"]] = "close_source"


class SendRequest(Struct, frozen=True):
    """Send `prepared` to an upstream: 0 is the first provider, and 1 the first fallback."""

    type: ClassVar[Literal["send_request"]] = "send_request"
    upstream: int
    prepared: PreparedRequest


class SetTimer(Struct, frozen=True):
    """Call `supervisor.timer_fired(name)` in `seconds`, unless the timer is cancelled first.

    A driver that does not read while its consumer is busy may find the timer overdue, though the
    bytes came in time. It should then read for `grace` more seconds before it fires the timer.
    """

    type: ClassVar[Literal["set_timer"]] = "set_timer"
    name: TimerName
    seconds: float
    grace: float = 0.0


class CancelTimer(Struct, frozen=True):
    """Forget the timer of that name."""

    type: ClassVar[Literal["cancel_timer"]] = "cancel_timer"
    name: TimerName


SpanAction = SpanStart | SpanEvent | SpanEnd
"""An output that is meant for a tracer. `lmwire_adapters.Tracing` applies these."""

Output = (
    StreamEvent
    | QuickCheckEvent
    | MatchEvent
    | ChunkEvent
    | StreamingDoneEvent
    | FullValidationEvent
    | RetryEvent
    | CleanupWarningEvent
    | ErrorEvent
    | CompletedEvent
    | SpanAction
    | RunCheck
    | CloseSource
    | SendRequest
    | SetTimer
    | CancelTimer
)
"""Whatever a machine or a supervisor returns. Its `type` tells which kind."""
