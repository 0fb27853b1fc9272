"""An independent SCXML interpreter takes every row as the tables do."""

import pytest

from lmwire_statecharts import scxml
from lmwire_statecharts.charts import CHARTS

io = pytest.importorskip("statemachine.io", reason="python-statemachine is not installed")


def routes(chart):
    """For each row and each of its sources, a way there from the initial phase, and the row."""
    ways, phases = {chart.initial: []}, [chart.initial]
    for phase in phases:  # grows as it goes
        for row in chart.rows:
            if phase in row.sources:
                yield [*ways[phase], row]
                if row.dest not in ways:
                    ways[row.dest] = [*ways[phase], row]
                    phases.append(row.dest)


@pytest.mark.parametrize("chart", CHARTS.values(), ids=CHARTS)
def test_every_row(chart, capsys):
    interpreter, all_routes = io.load(scxml(None, chart.name), format="scxml"), [*routes(chart)]
    assert len(all_routes) == sum(len(row.sources) for row in chart.rows)
    for route in all_routes:
        running = interpreter()
        for row in route:
            running.send(row.trigger)
            assert chart.id(row.dest) in [state.id for state in running.configuration]
            assert tuple(capsys.readouterr().out.replace(":", " ").split()) == row.actions
        assert running.is_terminated == chart.is_final(route[-1].dest)


def test_both_charts_run_side_by_side():
    running = io.load(scxml(), format="scxml")()
    running.send("start")
    assert {"supervisor_attempting", "awaiting_head"} <= {s.id for s in running.configuration}
