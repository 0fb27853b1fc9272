"""The statechart of a supervised stream. Its actions are methods of `StreamSupervisor`.

No row leads out of `committed` but to an ending. That is the rule that two answers are never
spliced: once content has been released, there is no other attempt.
"""

from enum import StrEnum

from lmwire.machine.table import Table, Transition


class SupervisorPhase(StrEnum):
    """Where a supervised stream stands."""

    IDLE = "idle"
    ATTEMPTING = "attempting"  # a request is out, and nothing has been released
    BACKING_OFF = "backing_off"  # waiting to send the same request again
    COMMITTED = "committed"  # content has been released, so this attempt is the last
    DONE = "done"
    FAILED = "failed"


IDLE, ATTEMPTING, BACKING_OFF, COMMITTED, DONE, FAILED = SupervisorPhase

_OPEN = (ATTEMPTING, COMMITTED)
_FAIL = ("emit_held", "cancel_timers", "emit_error", "end_stream_span", "emit_completed")
_SUCCEED = (
    *("emit_held", "cancel_timers", "emit_warning"),
    *("emit_end", "end_stream_span", "emit_completed"),
)

TABLE = (
    Transition("start", (IDLE,), ATTEMPTING, ("start_stream_span", "set_deadline", "send_request")),
    Transition("release", (ATTEMPTING,), COMMITTED, ("emit_held",)),
    Transition("retry", (ATTEMPTING,), BACKING_OFF, ("back_off",), "may_retry"),
    Transition("backoff_over", (BACKING_OFF,), ATTEMPTING, ("send_request",)),
    Transition("repair", (ATTEMPTING,), ATTEMPTING, ("add_feedback", "send_request"), "may_repair"),
    Transition(
        "fall_back", (ATTEMPTING,), ATTEMPTING, ("next_upstream", "send_request"), "may_fall_back"
    ),
    Transition("succeed", _OPEN, DONE, _SUCCEED),
    Transition("give_up", _OPEN, FAILED, _FAIL),
    Transition("deadline", (*_OPEN, BACKING_OFF), FAILED, _FAIL),
    Transition("abort", (*_OPEN, BACKING_OFF), FAILED, _FAIL),
    Transition("abort", (IDLE,), FAILED, ("emit_error", "emit_completed")),
)

# When an attempt fails, these are tried in order. If no row takes one, the supervisor gives up.
RECOVERIES = ("retry", "repair", "fall_back")

CHART = Table(SupervisorPhase, TABLE)
