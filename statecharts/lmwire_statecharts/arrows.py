"""What the pictures share: the table as arrows, and the colours of the states."""

from collections.abc import Collection
from typing import NamedTuple

from lmwire.statechart import FINAL, State
from lmwire_statecharts.outline import TABLE, Transition

Fired = Collection[Transition]

INITIAL = TABLE[0].source
MARK = "▶"  # so that a trace does not rest on colour alone
INK = "#1f2328"
# Fill and outline.
COLOURS = {
    "active": ("#ddf4ff", "#0969da"),
    "done": ("#dafbe1", "#1a7f37"),
    "failed": ("#ffebe9", "#cf222e"),
    "unvisited": ("#f6f8fa", "#afb8c1"),
}


class Arrow(NamedTuple):
    """Rows that differ only in their trigger."""

    source: State
    dest: State
    actions: tuple[str, ...]
    rows: list[Transition]


def arrows() -> list[Arrow]:
    groups: dict[tuple[State, State, tuple[str, ...]], list[Transition]] = {}
    for row in TABLE:
        groups.setdefault((row.source, row.dest, row.actions), []).append(row)
    return [Arrow(*key, rows) for key, rows in groups.items()]


def triggers(arrow: Arrow, fired: Fired) -> str:
    """In the markup that Mermaid and Graphviz both take. A trace bolds only what fired."""
    if not fired:
        return f"<b>{', '.join(row.trigger for row in arrow.rows)}</b>"
    return ", ".join(
        f"<b>{MARK} {row.trigger}</b>" if row in fired else row.trigger for row in arrow.rows
    )


def look(state: State, fired: Fired) -> str:
    """The state's key in COLOURS."""
    if fired and not any(state in (row.source, row.dest) for row in fired):
        return "unvisited"
    return state.value if state in FINAL else "active"
