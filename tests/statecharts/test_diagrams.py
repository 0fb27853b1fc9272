"""Each format says what the table says, and the generated files are up to date."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from lmwire.statechart import FINAL, State
from lmwire_adapters.cli import main
from lmwire_statecharts import FORMATS, dot, mermaid, scxml, svg
from lmwire_statecharts.graphviz import stamp
from lmwire_statecharts.outline import TABLE
from tests.support import ROOT

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot is not installed")
SCXML, SVG = "{http://www.w3.org/2005/07/scxml}", "{http://www.w3.org/2000/svg}"
STALE = "stale: docs/statechart.md has the command that draws it again"


def rows_of(source, dest, lines):
    """An arrow's label is a line of triggers, then an action a line."""
    triggers, *actions = [re.sub("<.*?>", "", line) for line in lines]
    return {
        (trigger.strip("▶ "), source, dest, tuple(actions)): "▶" in trigger
        for trigger in triggers.split(",")
    }


def read_mermaid(text):
    arrows = re.findall(r"(\w+) --> (\w+): (.*)", text)
    return merged(rows_of(source, dest, label.split("<br/>")) for source, dest, label in arrows)


def read_dot(text):
    arrows = re.findall(r"(\w+) -> (\w+) .*label=(.*)", text)
    return merged(rows_of(a, b, re.findall("<tr>(.*?)</tr>", label)) for a, b, label in arrows)


def read_svg(text):
    found = []
    for edge in ElementTree.fromstring(text).iterfind(f".//{SVG}g[@class='edge']"):
        lines = {}
        for span in edge.iter(f"{SVG}text"):
            lines[span.get("y")] = lines.get(span.get("y"), "") + span.text
        if lines:
            found.append(rows_of(*edge.findtext(f"{SVG}title").split("->"), lines.values()))
    return merged(found)


def read_scxml(text):
    return {
        (t.get("event"), state.get("id"), t.get("target"), tuple(log.get("label") for log in t)): (
            t.get("{urn:lmwire}fired") == "true"
        )
        for state in ElementTree.fromstring(text)
        for t in state.iter(f"{SCXML}transition")
    }


def merged(groups):
    return {row: marked for group in groups for row, marked in group.items()}


def generated(name):
    return (ROOT / "statecharts" / name).read_text("utf-8")


@pytest.mark.parametrize(
    ("draw", "read"),
    [
        (mermaid, read_mermaid),
        (dot, read_dot),
        (scxml, read_scxml),
        pytest.param(svg, read_svg, marks=needs_dot),
    ],
)
def test_a_format_has_every_row_and_marks_only_those_that_fired(draw, read):
    for fired in [(), *([row] for row in TABLE), TABLE]:
        assert read(draw(fired)) == {row: row in fired for row in TABLE}


def test_scxml_names_the_initial_and_final_states():
    root = ElementTree.fromstring(scxml())
    assert root.get("initial") == State.IDLE
    assert [final.get("id") for final in root.iter(f"{SCXML}final")] == list(FINAL)


def test_states_off_the_path_are_greyed():
    assert "class streaming,validating,done,failed is_unvisited" in mermaid(TABLE[:1])
    assert "unvisited" not in mermaid()


@needs_dot
def test_graphviz_takes_the_dot_without_a_warning():
    result = subprocess.run(["dot", "-Tjson"], input=dot().encode(), capture_output=True)
    assert result.stderr == b""
    assert {node["name"] for node in json.loads(result.stdout)["objects"]} == {"entry", *State}


@pytest.mark.parametrize(("suffix", "draw"), [("mmd", mermaid), ("dot", dot), ("scxml", scxml)])
def test_the_generated_text_is_fresh(suffix, draw):
    assert generated(f"stream.{suffix}") == draw(), STALE


def test_the_generated_svg_is_fresh_whichever_graphviz_drew_it():
    assert generated("stream.svg").endswith(stamp(dot())), STALE
    assert set(read_svg(generated("stream.svg"))) == set(TABLE)


def test_the_readme_shows_the_fresh_chart():
    readme = (ROOT / "README.md").read_text("utf-8")
    blocks = re.findall(r"```mermaid\n(stateDiagram.*?)```", readme, re.DOTALL)
    if not blocks:
        pytest.skip("the README has no state diagram")
    assert set(blocks) == {mermaid()}, "stale: paste statecharts/stream.mmd into the README"


@pytest.mark.parametrize("format", ["mermaid", "dot", "scxml"])
def test_the_command_prints_text_formats_without_graphviz(format, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["chart", "--format", format]) == 0
    assert capsys.readouterr().out == FORMATS[format](())


def test_svg_without_graphviz_gets_a_clear_message(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["chart", "--format", "svg"]) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith("lmwire: SVG needs Graphviz")
