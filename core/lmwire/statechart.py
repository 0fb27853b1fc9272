"""Every state change of a stream. This table runs, and the diagrams are drawn from it.

A row's actions are methods of `StreamMachine`, called in order once the state has changed.
Each path from `idle` to a final state passes each closing action once, which is why spans
end and the source closes exactly once.
"""

from enum import StrEnum
from typing import NamedTuple

from transitions import Machine


class State(StrEnum):
    IDLE = "idle"
    STARTED = "started"
    STREAMING = "streaming"
    VALIDATING = "validating"
    DONE = "done"
    FAILED = "failed"


class Transition(NamedTuple):
    trigger: str
    source: State
    dest: State
    actions: tuple[str, ...] = ()


_STOP_READING = ("close_source", "end_generation_span")
_FAIL = ("emit_error", "end_stream_span")

TABLE = (
    Transition("start", State.IDLE, State.STARTED, ("start_spans",)),
    Transition("first_frame", State.STARTED, State.STREAMING),
    Transition("end_of_input", State.STREAMING, State.VALIDATING, _STOP_READING),
    Transition("all_passed", State.VALIDATING, State.DONE, ("emit_end", "end_stream_span")),
    Transition("error", State.IDLE, State.FAILED, ("close_source", "emit_error")),
    Transition("abort", State.IDLE, State.FAILED, ("close_source", "emit_error")),
    Transition("error", State.STARTED, State.FAILED, _STOP_READING + _FAIL),
    Transition("abort", State.STARTED, State.FAILED, _STOP_READING + _FAIL),
    Transition("error", State.STREAMING, State.FAILED, _STOP_READING + _FAIL),
    Transition("rejection", State.STREAMING, State.FAILED, _STOP_READING + _FAIL),
    Transition("abort", State.STREAMING, State.FAILED, _STOP_READING + _FAIL),
    Transition("error", State.VALIDATING, State.FAILED, _FAIL),
    Transition("rejection", State.VALIDATING, State.FAILED, _FAIL),
    Transition("abort", State.VALIDATING, State.FAILED, _FAIL),
)
FINAL = (State.DONE, State.FAILED)

# One machine with no model serves all streams and threads: only a stream holds state.
_MACHINE = Machine(model=None, states=State, initial=State.IDLE, auto_transitions=False)
for _row in TABLE:
    _MACHINE.add_transition(
        _row.trigger, _row.source, _row.dest, after=[f"_{name}" for name in _row.actions]
    )


def fire(trigger: str, stream: object) -> None:
    _MACHINE.events[trigger].trigger(stream)
