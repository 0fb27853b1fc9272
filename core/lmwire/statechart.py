"""Every state change of a stream. This table runs, and the diagrams are drawn from it.

A row's actions are methods of `StreamMachine`, called in order once the state has changed.
Each path from `idle` to a final state passes each closing action once, which is why spans
end and the source closes exactly once.
"""

from enum import StrEnum
from typing import Any, NamedTuple

import transitions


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


# The usual classes log every step, some at INFO, and look for kinds of callback that this table
# does not have. On a short stream that cost more than reading it.
class _QuietTransition(transitions.Transition):
    def execute(self, event_data: transitions.EventData) -> bool:
        stream = event_data.model
        event_data.machine.set_state(_STATES[self.dest], [stream])
        for action in self.after:
            getattr(stream, str(action))()
        return True


class _QuietEvent(transitions.Event):
    def trigger(self, model: Any, *args: Any, **kwargs: Any) -> bool:
        source = model.state._name_
        if source not in self.transitions:
            raise transitions.MachineError(f"the table has no {self.name} from {model.state}")
        data = transitions.EventData(_STATES[source], self, self.machine, model, args, kwargs)
        return self.transitions[source][0].execute(data)


class _Machine(transitions.Machine):
    event_cls = _QuietEvent
    transition_cls = _QuietTransition


# One machine with no model serves all streams and threads: only a stream holds state.
_MACHINE = _Machine(model=None, states=State, initial=State.IDLE, auto_transitions=False)
_STATES: dict[Any, transitions.State] = dict(_MACHINE.states)
for _row in TABLE:
    _MACHINE.add_transition(
        _row.trigger, _row.source, _row.dest, after=[f"_{name}" for name in _row.actions]
    )


def fire(trigger: str, stream: object) -> None:
    _MACHINE.events[trigger].trigger(stream)
