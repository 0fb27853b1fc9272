"""The table with its phases left out: only the rows that change `state`."""

from typing import NamedTuple

from lmwire import statechart
from lmwire.statechart import STATE_OF, Phase, State


class Transition(NamedTuple):
    trigger: str
    source: State
    dest: State
    actions: tuple[str, ...]


_ROWS = (
    Transition(row.trigger, STATE_OF[Phase(row.sources[0])], STATE_OF[Phase(row.dest)], row.actions)
    for row in statechart.TABLE
    if row.dest is not None
)
TABLE = tuple(row for row in _ROWS if row.source is not row.dest)
