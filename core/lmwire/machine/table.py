"""Runs a table of transitions on the `transitions` library. Both statecharts use it.

The library holds the states and the rows, and refuses a row that names an unknown state. One
`transitions.Machine` with no model serves every stream and thread: only a stream holds state, in
its attribute `phase`. `_FastEvent` replaces the library's way of firing a row, and nothing else.
"""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Any, NamedTuple

import transitions

Step = tuple[StrEnum, str]
"""A transition that was taken: its source and its trigger."""


class Transition(NamedTuple):
    """One row: in any of the `sources`, `trigger` leads to `dest` and then runs the `actions`.

    With no `dest` the phase stays as it is. Of several rows for one phase and trigger, the first
    whose `condition` holds is taken. Actions and conditions name the stream's private methods.
    A row that has a `dest` is noted in the stream's `path`.

    No code fires a row that has a `fact`. The code only reports the fact, and the rows that
    answer to it are tried in the table's order. So the table, and not the code, makes the choice.
    """

    trigger: str
    sources: tuple[StrEnum, ...]
    dest: StrEnum | None
    actions: tuple[str, ...] = ()
    condition: str | None = None
    fact: str | None = None


_Method = Callable[..., object]


class _Call(NamedTuple):
    """A condition or an action, in the form that the library calls."""

    method: _Method

    def __call__(self, event: transitions.EventData) -> object:
        given = [value for value in event.args if value is not None]
        return self.method(event.model, *given)


class _Note(NamedTuple):
    """Notes a row in the stream's `path`. It comes first, since actions may take further rows."""

    step: Step

    def __call__(self, event: Any) -> None:
        event.model.path.append(self.step)


# What `_FastEvent` needs of a `transitions.Transition`: its condition, its step, its destination
# and its actions. Only a plain tuple is unpacked quickly.
_Row = tuple[_Method | None, Step, StrEnum | None, list[_Method]]


class _FastEvent(transitions.Event):
    """Skips the logging, and the search for kinds of callback that no row has.

    On a short stream those cost more than reading it. A test holds this class equal to the stock
    one, and only `load_table` adds transitions, so no other kind of callback can come in.
    """

    def __init__(self, name: str, machine: transitions.Machine) -> None:
        super().__init__(name, machine)
        self._rows_by_source: dict[StrEnum, list[_Row]] = {}

    def add_transition(self, transition: Any) -> None:
        super().add_transition(transition)
        states: Any = self.machine.states  # the library's stubs know nothing of enum states
        source = states[transition.source].value
        condition, step, dest = None, (source, self.name), None
        if transition.conditions:
            condition = transition.conditions[0].func.method
        if transition.dest is not None:
            step, dest = transition.before[0].step, states[transition.dest].value
        actions = [call.method for call in transition.after]
        self._rows_by_source.setdefault(source, []).append((condition, step, dest, actions))

    def trigger(self, model: Any, given: object = None) -> bool:
        """An input brings one value at most, since a call with `*` costs twice as much."""
        for condition, step, dest, actions in self._rows_by_source.get(model.phase, ()):
            if condition and not (condition(model) if given is None else condition(model, given)):
                continue
            if dest is not None:
                model.path.append(step)
                model.phase = dest
            for action in actions:
                if given is None:
                    action(model)
                else:
                    action(model, given)
            return True
        return False


class _FastMachine(transitions.Machine):
    event_cls = _FastEvent


Triggers = dict[str, Callable[..., bool]]
"""`triggers[name](stream, given)` takes a row for an input, trigger or fact, if there is one.

`given` goes to the row's condition and actions, unless it is None or left out.
"""


def load_table(
    stream_class: type,
    phases: type[StrEnum],
    rows: Iterable[Transition],
    machine_class: type[transitions.Machine] = _FastMachine,
) -> Triggers:
    """Give the rows to the library. To it, all the rows that answer to one fact are one event."""

    def call(name: str) -> Any:
        return _Call(getattr(stream_class, f"_{name}"))

    machine = machine_class(
        model=None,
        states=phases,
        initial=next(iter(phases)),
        auto_transitions=False,
        ignore_invalid_triggers=True,
        model_attribute="phase",
        send_event=True,
    )
    for row in rows:
        conditions = [call(row.condition)] if row.condition else []
        actions = [call(action) for action in row.actions]
        for source in row.sources:
            notes: Any = [_Note((source, row.trigger))] if row.dest else []
            event = row.fact or row.trigger
            machine.add_transition(event, source, row.dest, conditions, before=notes, after=actions)
    return {name: event.trigger for name, event in machine.events.items()}
