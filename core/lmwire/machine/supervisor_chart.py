"""The statechart of a supervised stream. Its conditions and actions are `StreamSupervisor`'s.

No row leads out of `committed` but to an ending. That is the rule that two answers are never
spliced: once content has been released, there is no other attempt.

The supervisor reports the fact `failure` when an attempt has failed, and the rows for that fact
choose what follows. Their order is the policy. Before the first attempt, it reports `checked`
after each step of the guards on the request.
"""

from enum import StrEnum
from functools import partial

from lmwire.machine.table import Transition


class SupervisorPhase(StrEnum):
    """Where a supervised stream stands."""

    IDLE = "idle"
    CHECKING = "checking"  # guards on the request have yet to pass it, so nothing has been sent
    ATTEMPTING = "attempting"  # a request is out, and nothing has been released
    BACKING_OFF = "backing_off"  # waiting to send the same request again
    COMMITTED = "committed"  # content has been released, so this attempt is the last
    DONE = "done"
    FAILED = "failed"


IDLE, CHECKING, ATTEMPTING, BACKING_OFF, COMMITTED, DONE, FAILED = SupervisorPhase

_OPEN = (ATTEMPTING, COMMITTED)
_UNDER_WAY = (CHECKING, *_OPEN, BACKING_OFF)
_OVER = (DONE, FAILED)
_UNCOMMITTED = (ATTEMPTING,)

_BEGIN = ("start_stream_span", "set_deadline")
_WIND_UP = ("emit_held", "cancel_timers")
_CLOSE = ("end_stream_span", "emit_completed")
_SUCCEED = ("remember_refits", *_WIND_UP, "emit_warning", "emit_end", *_CLOSE)
_FAIL = (*_WIND_UP, "emit_error", *_CLOSE)

_started = partial(Transition, fact="started")
_checked = partial(Transition, fact="checked")
_failure = partial(Transition, fact="failure")

TABLE = (
    _started("check", (IDLE,), CHECKING, (*_BEGIN, "check_request"), "request_is_guarded"),
    _started("start", (IDLE,), ATTEMPTING, (*_BEGIN, "send_request")),
    _checked("pass", (CHECKING,), ATTEMPTING, ("use_guarded", "send_request"), "request_passed"),
    _checked("refuse", (CHECKING,), FAILED, ("take_refusal", *_FAIL), "request_refused"),
    Transition("release", (ATTEMPTING,), COMMITTED, ("emit_held",)),
    Transition("backoff_over", (BACKING_OFF,), ATTEMPTING, ("send_request",)),
    Transition("succeed", _OPEN, DONE, _SUCCEED),
    # The caller's word and the caller's deadline come before any attempt to recover.
    _failure("abort", (IDLE,), FAILED, ("emit_error", "emit_completed")),
    _failure("abort", _UNDER_WAY, FAILED, _FAIL, "caller_gave_up"),
    _failure("deadline", _UNDER_WAY, FAILED, _FAIL, "time_is_up"),
    # The least change comes first: the same request, one setting, a longer one, another model.
    _failure("retry", _UNCOMMITTED, BACKING_OFF, ("back_off",), "may_retry"),
    _failure("refit", _UNCOMMITTED, ATTEMPTING, ("adapt_setting", "send_request"), "may_refit"),
    _failure("repair", _UNCOMMITTED, ATTEMPTING, ("add_feedback", "send_request"), "may_repair"),
    _failure(
        "fall_back", _UNCOMMITTED, ATTEMPTING, ("next_upstream", "send_request"), "may_fall_back"
    ),
    _failure("give_up", (CHECKING,), FAILED, _FAIL),
    _failure("give_up", _OPEN, FAILED, ("choose_error", *_FAIL)),
)

# What the timers and `abort` do in each phase. The other inputs go straight to the attempt, whose
# own table says what they do. `abort(error)` is `transport_error` here, and `abort()` is `cancel`.
INPUTS = (
    Transition("backoff_timer", (BACKING_OFF,), None, ("end_backoff",)),
    Transition("drain_timer", _OPEN, None, ("end_body",)),
    # A status or a whole answer says more than a timeout would.
    Transition("first_token_timer", _OPEN, None, ("count_wait", "end_body"), "is_draining"),
    Transition("first_token_timer", _OPEN, None, ("count_wait", "miss_first_token")),
    Transition("deadline_timer", _OPEN, None, ("note_deadline", "miss_deadline")),
    Transition("deadline_timer", (BACKING_OFF,), None, ("note_deadline", "miss_retry")),
    Transition("deadline_timer", (CHECKING,), None, ("note_deadline", "miss_checks")),
    Transition("transport_error", _OPEN, None, ("abort_attempt",)),
    Transition("transport_error", (IDLE, CHECKING), None, ("stop_unsent",)),
    Transition("transport_error", (BACKING_OFF, *_OVER), None),  # that source is closed already
    Transition("cancel", _OPEN, None, ("abort_attempt",)),
    Transition("cancel", (IDLE, CHECKING, BACKING_OFF), None, ("stop_unsent",)),
    Transition("cancel", _OVER, None),
)
