"""The statechart of one response. These tables run, and the diagrams are drawn from them.

A `State` says where a response stands, and a `Phase` is the nested state inside it. The phase
alone decides what an input does, by `INPUTS`. That may move the response on, by `TABLE`.

Most rows are for something that leaves no choice, such as the first frame. The others answer to a
fact that the machine reports, and their conditions choose among them:

- `head`: the status is known, so the body is either an answer or an error.
- `step`: the pipeline has taken an input, so it may be time to pause, resume, drain or settle.
- `failure`: the response has an error, which is a rejection, an abort or any other.

Actions are methods of `StreamMachine`, called in order once the phase has changed. Each path from
`idle` to a final state passes each closing action once, which is why the source closes and the
spans end exactly once.
"""

from enum import StrEnum
from functools import partial

from lmwire.machine.table import Transition


class State(StrEnum):
    """Where a response stands."""

    IDLE = "idle"
    STARTED = "started"  # the request is on its way, and no frame has come
    STREAMING = "streaming"
    VALIDATING = "validating"  # no more input is wanted, and checks remain
    DONE = "done"
    FAILED = "failed"


class Phase(StrEnum):
    """The nested state inside a `State`."""

    IDLE = "idle"
    AWAITING_HEAD = "awaiting_head"
    AWAITING_FRAME = "awaiting_frame"
    READING_ERROR_BODY = "reading_error_body"  # the status was not 2xx
    READING = "reading"
    WAITING_FOR_VERDICTS = "waiting_for_verdicts"  # reading has paused until checks catch up
    DRAINING = "draining"  # the terminator has come, and the body has not yet ended
    CHUNK_CHECKS = "chunk_checks"
    FINAL_CHECKS = "final_checks"
    SETTLING = "settling"  # it will fail, once the text before the fault has had its verdicts
    DONE = "done"
    FAILED = "failed"


PHASES = {
    State.IDLE: (Phase.IDLE,),
    State.STARTED: (Phase.AWAITING_HEAD, Phase.AWAITING_FRAME, Phase.READING_ERROR_BODY),
    State.STREAMING: (Phase.READING, Phase.WAITING_FOR_VERDICTS, Phase.DRAINING),
    State.VALIDATING: (Phase.CHUNK_CHECKS, Phase.FINAL_CHECKS, Phase.SETTLING),
    State.DONE: (Phase.DONE,),
    State.FAILED: (Phase.FAILED,),
}
"""The phases inside each state."""
STATE_OF = {phase: state for state, phases in PHASES.items() for phase in phases}
"""The state that each phase is in."""
FINAL = (State.DONE, State.FAILED)

_IDLE = PHASES[State.IDLE]
_STARTED = PHASES[State.STARTED]
_STREAMING = PHASES[State.STREAMING]
_VALIDATING = PHASES[State.VALIDATING]
_OVER = (Phase.DONE, Phase.FAILED)
_BEFORE_FRAMES = (Phase.AWAITING_HEAD, Phase.AWAITING_FRAME)
_ERROR_BODY = (Phase.READING_ERROR_BODY,)
_PAUSED = (Phase.WAITING_FOR_VERDICTS,)
_UNPAUSED = (Phase.READING, Phase.DRAINING)
_CHECKING = (Phase.CHUNK_CHECKS, Phase.FINAL_CHECKS)

WANTS_DATA = frozenset({*_STARTED, Phase.READING, Phase.DRAINING})

_START = ("start_stream_span", "start_generation_span")
_STOP_READING = ("close_source", "end_generation_span")
_SUCCEED = ("emit_warning", "emit_end", "end_stream_span", "emit_completed")
_FAIL = ("emit_error", "end_stream_span", "emit_completed")
_FAIL_UNSTARTED = ("close_source", "emit_error", "emit_completed")

_head = partial(Transition, fact="head")
_step = partial(Transition, fact="step")
_failure = partial(Transition, fact="failure")

TABLE = (
    # The way to an answer.
    Transition("start", _IDLE, Phase.AWAITING_HEAD, _START),
    _head("body_begins", (Phase.AWAITING_HEAD,), Phase.AWAITING_FRAME, (), "status_is_2xx"),
    _head("error_status", (Phase.AWAITING_HEAD,), Phase.READING_ERROR_BODY),
    Transition("first_frame", (Phase.AWAITING_FRAME,), Phase.READING),
    Transition("end_of_input", _STREAMING, Phase.CHUNK_CHECKS, _STOP_READING),
    Transition("chunks_passed", (Phase.CHUNK_CHECKS,), Phase.FINAL_CHECKS, ("emit_text_done",)),
    Transition("all_passed", (Phase.FINAL_CHECKS,), Phase.DONE, _SUCCEED),
    # Whether to read on. A fault comes first, since nothing more is wanted after one. The checks
    # come before the terminator, so that a driver's drain timer does not run while they do.
    _step("fault", _STREAMING, Phase.SETTLING, _STOP_READING, "fault_is_waiting"),
    _step("fault", _CHECKING, Phase.SETTLING, (), "fault_is_waiting"),
    _step("pause", _UNPAUSED, Phase.WAITING_FOR_VERDICTS, (), "checks_are_behind"),
    _step("terminator", (Phase.READING, *_PAUSED), Phase.DRAINING, (), "only_eof_is_left"),
    _step("resume", _PAUSED, Phase.READING, (), "checks_caught_up"),
    # The ways to fail. What is left to close depends on the state: `validating` has no source.
    _failure("rejection", _STREAMING, Phase.FAILED, _STOP_READING + _FAIL, "was_rejected"),
    _failure("rejection", _VALIDATING, Phase.FAILED, _FAIL, "was_rejected"),
    _failure("abort", _IDLE, Phase.FAILED, _FAIL_UNSTARTED, "caller_gave_up"),
    _failure("abort", _STARTED + _STREAMING, Phase.FAILED, _STOP_READING + _FAIL, "caller_gave_up"),
    _failure("abort", _VALIDATING, Phase.FAILED, _FAIL, "caller_gave_up"),
    _failure("error", _IDLE, Phase.FAILED, _FAIL_UNSTARTED),
    _failure("error", _STARTED + _STREAMING, Phase.FAILED, _STOP_READING + _FAIL),
    _failure("error", _VALIDATING, Phase.FAILED, _FAIL),
)
"""The arrows between phases, each with its trigger, its condition and its actions."""

INPUTS = (
    Transition("receive_head", (Phase.AWAITING_HEAD,), None, ("read_head",)),
    Transition("receive", (Phase.AWAITING_HEAD,), None, ("skip_head", "read_bytes")),
    Transition("receive", (Phase.AWAITING_FRAME, *_STREAMING), None, ("read_bytes",)),
    Transition("receive", _ERROR_BODY, None, ("read_error_body",)),
    # Bytes can be on their way when the source is closed, so late ones are no mistake.
    Transition("receive", _VALIDATING + _OVER, None),
    Transition("receive_frame", (Phase.AWAITING_HEAD,), None, ("skip_head", "read_frame")),
    Transition("receive_frame", (Phase.AWAITING_FRAME, *_STREAMING), None, ("read_frame",)),
    Transition("receive_frame", _ERROR_BODY + _VALIDATING + _OVER, None),
    Transition("receive_eof", _BEFORE_FRAMES + _STREAMING, None, ("end_body",)),
    Transition("receive_eof", _ERROR_BODY, None, ("report_status",)),
    Transition("receive_eof", _VALIDATING + _OVER, None),
    Transition("verdict", _STREAMING + _VALIDATING, None, ("take_verdict",)),
    Transition("verdict", _OVER, None),
    # Some servers reset the connection after the terminator, when the answer is already whole.
    Transition("transport_error", _STREAMING, None, ("note_error", "end_body"), "has_terminator"),
    Transition("transport_error", _BEFORE_FRAMES + _UNPAUSED, None, ("interrupt",)),
    Transition("transport_error", (*_IDLE, *_PAUSED, Phase.SETTLING), None, ("abandon",)),
    Transition("transport_error", _ERROR_BODY, None, ("report_status",)),  # the status says more
    Transition("transport_error", _CHECKING, None, ("note_error",)),
    Transition("transport_error", _OVER, None),
    Transition("time_out", _IDLE + _STARTED + _STREAMING + _VALIDATING, None, ("fail",)),
    Transition("time_out", _OVER, None),
    Transition("give_up", _IDLE + _STARTED + _STREAMING + _VALIDATING, None, ("fail",)),
    Transition("give_up", _OVER, None),
)
"""What each input does in each phase.

A row with no action ignores the input, and an input that has no row is the caller's mistake.
`abort(error)` is `transport_error` here, and `abort()` is `give_up`.
"""
