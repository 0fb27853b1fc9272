"""An independent SCXML interpreter walks every path as the table does."""

import pytest

from lmwire.statechart import FINAL, State
from lmwire_statecharts import scxml
from lmwire_statecharts.outline import TABLE


def paths(state):
    rows = [row for row in TABLE if row.source is state]
    return [[]] if state in FINAL else [[row, *rest] for row in rows for rest in paths(row.dest)]


@pytest.mark.parametrize("path", paths(State.IDLE), ids=lambda p: "-".join(r.trigger for r in p))
def test_a_path(path, capsys):
    io = pytest.importorskip("statemachine.io", reason="python-statemachine is not installed")
    chart = io.load(scxml(path), format="scxml")()
    for row in path:
        chart.send(row.trigger)
        assert [state.id for state in chart.configuration] == [row.dest]
        assert tuple(capsys.readouterr().out.replace(":", " ").split()) == row.actions
    assert chart.is_terminated
