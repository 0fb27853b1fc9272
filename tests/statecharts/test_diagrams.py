"""Each format says what the table says, and the generated files are up to date."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from lmwire import Phase, State
from lmwire_adapters.cli import main
from lmwire_statecharts import FORMATS, dot, mermaid, scxml, svg
from lmwire_statecharts.charts import CHARTS
from lmwire_statecharts.graphviz import stamp
from lmwire_statecharts.marks import Step, Trace
from lmwire_statecharts.trace import trace
from tests.support import ROOT, sse

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not installed")
SCXML = "{http://www.w3.org/2005/07/scxml}"
STALE = "stale: CONTRIBUTING.md has the command that draws it again"


def rows_of(source, dest, lines, thick):
    """An arrow's label is a line of triggers, then an action a line."""
    triggers, *actions = [re.sub(r"<.*?>| \[\w+\]", "", line) for line in lines]
    assert thick == ("▶" in triggers)
    return {
        (trigger.strip("▶ "), source, dest, tuple(actions)): "▶" in trigger
        for trigger in triggers.split(",")
    }


def read_mermaid(text):
    arrows = re.findall(r'(\w+) ([-=]+)>\|"(.*)"\| (\w+)', text)
    return merged(
        rows_of(a, b, label.split("<br/>"), shaft == "==") for a, shaft, label, b in arrows
    )


def read_dot(text):
    found = []
    for tail, head, style, label in re.findall(r"(\w+) -> (\w+) (.*)label=(.*)", text):
        source = re.findall(r"ltail=cluster_(\w+)", style) or [tail]
        lines = re.findall("<tr>(.*?)</tr>", label)
        found.append(rows_of(source[0], head, lines, "penwidth=3" in style))
    return merged(found)


def read_scxml(text):
    return {
        (t.get("event"), state.get("id"), t.get("target"), tuple(log.get("label") for log in t)): (
            t.get("{urn:lmwire}fired") == "true"
        )
        for state in ElementTree.fromstring(text).iter(f"{SCXML}state")
        for t in state.findall(f"{SCXML}transition")
    }


def merged(groups):
    return {row: marked for group in groups for row, marked in group.items()}


def generated(name):
    return (ROOT / "statecharts" / name).read_text("utf-8")


def trace_of(*steps):
    fired = Trace()
    fired.steps += steps
    return fired


@pytest.mark.parametrize(
    ("draw", "read"), [(mermaid, read_mermaid), (dot, read_dot), (scxml, read_scxml)]
)
@pytest.mark.parametrize("chart", CHARTS.values(), ids=CHARTS)
def test_a_format_has_every_row_and_marks_only_those_that_fired(draw, read, chart):
    def by_phase(drawn):
        boxes = {
            chart.id(box): box for state in chart.states for box in (state, *chart.phases(state))
        }
        return {
            (phase, trigger, boxes[dest], actions): marked
            for (trigger, source, dest, actions), marked in drawn.items()
            for phase in chart.phases(boxes[source])
        }

    rows = [(source, r.trigger, r.dest, r.actions) for r in chart.rows for source in r.sources]
    assert by_phase(read(draw(None, chart.name))) == dict.fromkeys(rows, False)
    for row in rows:
        drawn = read(draw(trace_of(Step(chart.name, *row[:3])), chart.name))
        assert sum(drawn.values()) == 1 and by_phase(drawn)[row]


@pytest.mark.parametrize(
    ("draw", "read"), [(mermaid, read_mermaid), (dot, read_dot), (scxml, read_scxml)]
)
def test_the_simple_chart_has_the_six_states_and_the_loop(draw, read):
    fired = trace(ROOT / "docs/examples/answer.sse")
    drawn = read(draw(fired, None, "states"))
    assert {box for _, *boxes, _ in drawn for box in boxes} == set(State)
    assert {row[:3] for row, marked in drawn.items() if marked} == {
        ("start", "idle", "started"),
        ("first_frame", "started", "streaming"),
        ("delta", "streaming", "streaming"),
        ("end_of_input", "streaming", "validating"),
        ("all_passed", "validating", "done"),
    }


def test_the_phases_are_drawn_without_their_actions():
    phases, full = (read_mermaid(mermaid(detail=detail)) for detail in ("phases", "actions"))
    assert set(phases) == {(*row[:3], ()) for row in full}


def test_the_readme_has_what_the_command_draws(capsys):
    assert main(["chart"]) == 0
    assert f"```mermaid\n{capsys.readouterr().out}```" in (ROOT / "README.md").read_text("utf-8")


def test_states_off_the_path_are_greyed():
    drawn = mermaid(trace_of(Step("machine", "idle", "start", "awaiting_head")))
    assert '"awaiting_head"):::is_active' in drawn and '"reading"):::is_unvisited' in drawn
    assert ":::is_unvisited" not in mermaid()


def test_the_cause_of_a_failure_is_given_and_stays_text():
    words = '<b>"no" \\N & `x`'
    fired = trace(sse({"error": {"message": words + "\x1b\n%%{init}"}}), "openai_chat")
    cause = ElementTree.fromstring(scxml(fired, "machine")).find(f"{SCXML}final[@id='failed']")
    assert words in cause.get("{urn:lmwire}cause")
    label = re.search(r' cause\["(.*)"\]', mermaid(fired))[1].replace("<br/>", " ")
    assert re.fullmatch(r"[\w .,'#;]+", label)
    assert words in re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label)
    if shutil.which("dot"):
        assert words in "".join(ElementTree.fromstring(svg(fired)).itertext())


@needs_dot
def test_graphviz_takes_the_dot_without_a_warning():
    result = subprocess.run(["dot", "-Tjson"], input=dot().encode(), capture_output=True)
    assert result.stderr == b""
    assert {node["name"] for node in json.loads(result.stdout)["objects"]} >= set(Phase)


@pytest.mark.parametrize(("suffix", "draw"), [("mmd", mermaid), ("dot", dot), ("scxml", scxml)])
def test_the_generated_text_is_fresh(suffix, draw):
    assert generated(f"stream.{suffix}") == draw(), STALE


def test_the_generated_svg_is_fresh_whichever_graphviz_drew_it():
    assert generated("stream.svg").endswith(stamp(dot())), STALE


@pytest.mark.parametrize("format", ["mermaid", "dot", "scxml"])
def test_the_command_prints_text_formats_without_graphviz(format, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["chart", "--format", format, "--only", "supervisor"]) == 0
    assert capsys.readouterr().out == FORMATS[format](None, "supervisor", "phases")


def test_svg_without_graphviz_gets_a_clear_message(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["chart", "--format", "svg"]) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith("lmwire: SVG needs Graphviz")
