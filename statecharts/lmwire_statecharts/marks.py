"""What a trace marks on a chart, and how the pictures show it."""

from textwrap import wrap
from typing import NamedTuple

from lmwire import Failure, State
from lmwire.machine.table import Transition
from lmwire_statecharts.charts import DELTA, STATES, Arrow, Chart

MARK = "▶"  # so that a trace does not rest on colour alone
INK, MUTED, FADED = "#1f2328", "#57606a", "#8c959f"
# Fill and outline.
COLOURS = {
    "active": ("#ddf4ff", "#0969da"),
    "done": ("#dafbe1", "#1a7f37"),
    "failed": ("#ffebe9", "#cf222e"),
    "unvisited": ("#f6f8fa", "#afb8c1"),
}
_MOST_CAUSES = 5


class Step(NamedTuple):
    """A transition that was taken, on the chart of that name."""

    chart: str
    source: str
    trigger: str
    dest: str


class Trace(list[Step]):
    """The steps that changed a machine's `state`, in order.

    `steps` also has those between phases, and the supervisor's. `causes` has the failures.
    `has_deltas` says whether any content was released, which changes no phase.
    """

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.causes: dict[str, list[Failure]] = {}
        self.has_deltas = False


class Marks:
    """One chart's share of a trace. With no trace, nothing is marked and nothing is faded."""

    def __init__(self, chart: Chart, trace: Trace | None) -> None:
        self.traced = trace is not None
        self._chart = chart
        self._steps = set() if trace is None else _steps_on(chart, trace)
        self._failures = [] if trace is None else trace.causes.get(chart.name, [])

    def fired(self, arrow: Arrow, row: Transition | None = None) -> bool:
        """Whether `row` was taken along the arrow, or by default any of its rows."""
        triggers = [each.trigger for each in arrow.rows if row in (None, each)]
        sources = self._chart.phases(arrow.source)
        return any(step.trigger in triggers and step.source in sources for step in self._steps)

    def look(self, box: str) -> str:
        """The box's key in COLOURS."""
        visited = {phase for step in self._steps for phase in (step.source, step.dest)}
        if self.traced and visited.isdisjoint(self._chart.phases(box)):
            return "unvisited"
        return str(box) if self._chart.is_final(box) else "active"

    def colour(self, arrow: Arrow) -> str:
        if self.traced and not self.fired(arrow):
            return COLOURS["unvisited"][1]
        return COLOURS["failed" if arrow.dest == "failed" else "active"][1]

    def triggers(self, arrow: Arrow) -> str:
        """In the markup that Mermaid and Graphviz both take. A trace bolds only what fired."""
        labels = []
        for row in arrow.rows:
            label = row.trigger + (f" [{row.condition}]" if row.condition else "")
            if self.fired(arrow, row):
                label = f"<b>{MARK} {label}</b>"
            labels.append(label)
        return ", ".join(labels) if self.traced else f"<b>{', '.join(labels)}</b>"

    def causes(self) -> list[str]:
        """Why it failed, in short lines. They are a provider's words: escape them."""
        said = list(dict.fromkeys(map(_cause, self._failures)))
        lines = [line for cause in said[:_MOST_CAUSES] for line in wrap(cause, 48, max_lines=5)]
        if len(said) > _MOST_CAUSES:
            lines.append(f"and {len(said) - _MOST_CAUSES} more")
        return lines


def _steps_on(chart: Chart, trace: Trace) -> set[Step]:
    if chart is not STATES:
        return {step for step in trace.steps if step.chart == chart.name}
    steps = set(trace)
    if trace.has_deltas:
        steps.add(Step(chart.name, State.STREAMING, DELTA, State.STREAMING))
    return steps


def _cause(failure: Failure) -> str:
    where = f" at frame {failure.frame}" if failure.frame else ""
    message = "".join(c if c.isprintable() else " " for c in failure.message[:400])
    return f"{failure.code}{where}: {message}"
