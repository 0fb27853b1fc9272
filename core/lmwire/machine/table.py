"""Runs a table of transitions on the `transitions` library. Both statecharts use it.

The library holds the states and the rows, and refuses a row that names an unknown state. One
`transitions.Machine` with no model serves every stream and thread: only a stream holds state, in
its attribute `phase`. `_FastEvent` replaces the library's way of firing a row, and nothing else.
"""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Any, NamedTuple

import transitions


class Transition(NamedTuple):
    """One row: in any of the `sources`, `trigger` leads to `dest` and then runs the `actions`.

    With no `dest` the phase stays as it is. Of several rows for one phase and trigger, the first
    whose `condition` holds is taken. Actions and conditions name the stream's private methods.

    No code fires a row that has a `fact`. The code only reports the fact, and the rows that
    answer to it are tried in the table's order. So the table, and not the code, makes the choice.
    """

    trigger: str
    sources: tuple[StrEnum, ...]
    dest: StrEnum | None
    actions: tuple[str, ...] = ()
    condition: str | None = None
    fact: str | None = None


class _Row(NamedTuple):
    """What `_FastEvent` needs of a `transitions.Transition`."""

    condition: str | None
    dest: StrEnum | None
    actions: list[str]


class _FastEvent(transitions.Event):
    """Skips the logging, and the search for kinds of callback that no row has.

    On a short stream those cost more than reading it. A test holds this class equal to the stock
    one, and `Table` is the only way to add a transition, so no other kind of callback can come in.
    """

    def __init__(self, name: str, machine: transitions.Machine) -> None:
        super().__init__(name, machine)
        self._rows_by_source: dict[StrEnum, list[_Row]] = {}

    def add_transition(self, transition: Any) -> None:
        super().add_transition(transition)
        states: Any = self.machine.states  # the library's stubs know nothing of enum states
        condition = dest = None
        if transition.conditions:
            condition = transition.conditions[0].func
        if transition.dest is not None:
            dest = states[transition.dest].value
        rows = self._rows_by_source.setdefault(states[transition.source].value, [])
        rows.append(_Row(condition, dest, transition.after))

    def trigger(self, model: Any, *args: object) -> bool:
        for condition, dest, actions in self._rows_by_source.get(model.phase, ()):
            if condition is not None and not getattr(model, condition)(*args):
                continue
            if dest is not None:
                model.phase = dest
            for action in actions:
                if args:
                    getattr(model, action)(*args)
                else:  # most have none, and a plain call costs half as much
                    getattr(model, action)()
            return True
        return False


class _FastMachine(transitions.Machine):
    event_cls = _FastEvent


class Table:
    """`triggers[name](stream, *args)` takes the row for a trigger, and says if there was one.

    `choices[fact, phase]` lists the triggers that answer to a fact, in the order to try them.
    """

    def __init__(
        self,
        phases: type[StrEnum],
        rows: Iterable[Transition],
        machine_class: type[transitions.Machine] = _FastMachine,
    ) -> None:
        machine = machine_class(
            model=None,
            states=phases,
            initial=next(iter(phases)),
            auto_transitions=False,
            ignore_invalid_triggers=True,
            model_attribute="phase",
        )
        self.choices: dict[tuple[str, StrEnum], list[str]] = {}
        for row in rows:
            if row.fact is not None:
                for source in row.sources:
                    self.choices.setdefault((row.fact, source), []).append(row.trigger)
            machine.add_transition(
                row.trigger,
                list(row.sources),
                row.dest,
                conditions=[f"_{row.condition}"] if row.condition else None,
                after=[f"_{action}" for action in row.actions],
            )
        self.triggers: dict[str, Callable[..., bool]] = {
            name: event.trigger for name, event in machine.events.items()
        }
