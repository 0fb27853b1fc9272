"""The two tables as charts: boxes, which may hold other boxes, and the arrows between them.

The simpler charts are made from the full ones by leaving things out, so all come from the tables
that run.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

from lmwire.machine import machine_chart as statechart
from lmwire.machine import supervisor_chart as supervisor
from lmwire.machine.table import Transition

Detail = Literal["states", "phases", "actions"]
"""The six states alone; the phases and the supervisor too; or also what each row does."""

DETAILS: tuple[Detail, ...] = get_args(Detail)
DELTA = "delta"  # the label of the loop on `streaming`


class Arrow(NamedTuple):
    """Rows that differ only in their trigger. `source` is a phase, or a whole state."""

    source: str
    dest: str
    actions: tuple[str, ...]
    rows: list[Transition]


class Chart(NamedTuple):
    """`states` maps each outer state to its phases. One that has no nesting is its own phase."""

    name: str
    title: str
    states: Mapping[Any, Sequence[str]]
    rows: Sequence[Transition]

    @property
    def initial(self) -> str:
        return self.rows[0].sources[0]

    def id(self, box: str) -> str:
        """A name that is unique when both charts stand in one document."""
        return str(box) if self.name == "machine" else f"{self.name}_{box}"

    def phases(self, box: str) -> Sequence[str]:
        return self.states.get(box, (box,))

    def is_nested(self, box: str) -> bool:
        return len(self.phases(box)) > 1

    def is_final(self, box: str) -> bool:
        return not any(set(self.phases(box)) & set(row.sources) for row in self.rows)

    def arrows(self) -> list[Arrow]:
        groups: dict[tuple[str, str, tuple[str, ...]], list[Transition]] = {}
        for row in self.rows:
            for source in self._boxes(row.sources):
                groups.setdefault((source, str(row.dest), row.actions), []).append(row)
        return [Arrow(*key, rows) for key, rows in groups.items()]

    def _boxes(self, phases: Sequence[str]) -> Iterable[str]:
        """A row that holds in every phase of a state is drawn once, from that state."""
        for state, inside in self.states.items():
            if set(inside) <= set(phases):
                yield state
            else:
                yield from (phase for phase in inside if phase in phases)


SUPERVISOR = Chart(
    "supervisor",
    "StreamSupervisor: one stream",
    {phase: (phase,) for phase in supervisor.SupervisorPhase},
    supervisor.TABLE,
)
MACHINE = Chart("machine", "StreamMachine: each attempt", statechart.PHASES, statechart.TABLE)
CHARTS = {chart.name: chart for chart in (SUPERVISOR, MACHINE)}


def _between_states() -> Iterable[Transition]:
    """The rows that change the state, and the input that goes round inside `streaming`."""
    for row in statechart.TABLE:
        dest = statechart.STATE_OF[statechart.Phase(str(row.dest))]
        for state, phases in statechart.PHASES.items():
            if state is not dest and not set(phases).isdisjoint(row.sources):
                yield Transition(row.trigger, (state,), dest)
    streaming = statechart.State.STREAMING
    for row in statechart.INPUTS:
        if row.trigger == "receive" and set(statechart.PHASES[streaming]) <= set(row.sources):
            yield Transition(DELTA, (streaming,), streaming)


STATES = Chart(
    "machine",
    "StreamMachine",
    {state: (state,) for state in statechart.State},
    tuple(dict.fromkeys(_between_states())),
)


def chosen(only: str | None, detail: Detail) -> list[Chart]:
    """The charts to draw. The supervisor has no simpler form than its phases."""
    if only is not None and only not in CHARTS:
        raise ValueError(f"unknown chart {only!r}; known: {', '.join(CHARTS)}")
    if detail not in DETAILS:
        raise ValueError(f"unknown detail {detail!r}; known: {', '.join(DETAILS)}")
    if detail == "states" and only != "supervisor":
        return [STATES]
    charts = [chart for chart in CHARTS.values() if only in (None, chart.name)]
    if detail == "actions":
        return charts
    return [_without_actions(chart) for chart in charts]


def _without_actions(chart: Chart) -> Chart:
    return chart._replace(rows=[row._replace(actions=()) for row in chart.rows])
