"""The two tables as charts: boxes, which may hold other boxes, and the arrows between them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from lmwire.machine import machine_chart as statechart
from lmwire.machine import supervisor_chart as supervisor
from lmwire.machine.table import Transition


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
        return str(box) if self is MACHINE else f"{self.name}_{box}"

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


def chosen(only: str | None) -> list[Chart]:
    """Both charts, or the one of that name."""
    if only is not None and only not in CHARTS:
        raise ValueError(f"unknown chart {only!r}; known: {', '.join(CHARTS)}")
    return [chart for chart in CHARTS.values() if only in (None, chart.name)]
