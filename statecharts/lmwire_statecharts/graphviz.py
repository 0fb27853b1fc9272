"""The charts in Graphviz's DOT language, and as the SVG that `dot` makes of them."""

import hashlib
import html
import subprocess

from lmwire import NotConfiguredError
from lmwire_statecharts.charts import STATES, Arrow, Chart, Detail, chosen
from lmwire_statecharts.marks import COLOURS, FADED, INK, MUTED, Marks, Trace

_FONT = 'fontname="Helvetica"'


def dot(trace: Trace | None = None, only: str | None = None, detail: Detail = "actions") -> str:
    """Both charts, or `only` the "machine" or the "supervisor", with a trace marked on them."""
    lines = [
        f"graph [{_FONT}, bgcolor=white, compound=true, pad=0.3, nodesep=0.4, ranksep=0.3]",
        f'node [{_FONT}, shape=box, style="rounded,filled", width=1.4, penwidth=1.5]',
        f"edge [{_FONT}, fontsize=11, arrowsize=0.8]",
    ]
    for chart in chosen(only, detail):
        marks = Marks(chart, trace)
        body = [
            f'{chart.id("entry")} [shape=point, width=0.14, color="{INK}"]',
            *_boxes(chart, marks),
            f'{chart.id("entry")} -> {chart.id(chart.initial)} [color="{INK}"]',
            *(_edge(chart, arrow, marks) for arrow in chart.arrows()),
            *_cause(chart, marks),
        ]
        if chart is not STATES:  # which stands alone, and needs no frame
            body = _cluster(chart.name, chart.title, "#d0d7de", body)
        lines += body
    return "digraph stream {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def svg(trace: Trace | None = None, only: str | None = None, detail: Detail = "actions") -> str:
    """Like `dot`, drawn by Graphviz. Raises NotConfiguredError if that is not installed."""
    source = dot(trace, only, detail)
    try:
        result = subprocess.run(
            ["dot", "-Tsvg"], input=source, capture_output=True, encoding="utf-8"
        )
    except FileNotFoundError:
        raise NotConfiguredError(
            "SVG needs Graphviz, and its `dot` program is not on the PATH. "
            "Install Graphviz, or choose the format mermaid, dot or scxml"
        ) from None
    if result.returncode:
        raise OSError(f"Graphviz's `dot` failed: {result.stderr.strip()}")
    return result.stdout + stamp(source)


def stamp(source: str) -> str:
    """Tells what an SVG was drawn from, since its bytes vary with Graphviz's version."""
    return f"<!-- DOT source sha256:{hashlib.sha256(source.encode()).hexdigest()} -->\n"


def _cluster(id: str, title: str, outline: str, body: list[str]) -> list[str]:
    style = f'label=<<b>{title}</b>>, labeljust=l, style=rounded, color="{outline}", margin=14'
    return [f"subgraph cluster_{id} {{", f"    graph [{style}]", *(f"    {x}" for x in body), "}"]


def _boxes(chart: Chart, marks: Marks) -> list[str]:
    lines = []
    for state, phases in chart.states.items():
        nodes = [_node(chart, phase, marks) for phase in phases]
        if chart.is_nested(state):
            nodes = _cluster(state, state, COLOURS[marks.look(state)][1], nodes)
        lines += nodes
    return lines


def _node(chart: Chart, phase: str, marks: Marks) -> str:
    look = marks.look(phase)
    fill, outline = COLOURS[look]
    ink = FADED if look == "unvisited" else INK
    style = f'fillcolor="{fill}", color="{outline}", fontcolor="{ink}"'
    if chart.is_final(phase):
        style += ", peripheries=2"
    return f'{chart.id(phase)} [label="{phase}", {style}]'


def _edge(chart: Chart, arrow: Arrow, marks: Marks) -> str:
    fired = marks.fired(arrow)
    ink, muted = (FADED, FADED) if marks.traced and not fired else (INK, MUTED)
    actions = (f'<font color="{muted}">{action}</font>' for action in arrow.actions)
    label = _table([marks.triggers(arrow), *actions])
    style = f'color="{marks.colour(arrow)}", fontcolor="{ink}", penwidth={3 if fired else 1.2}'
    # DOT has no arrow from a cluster. One from a node inside it is cut off at its border.
    if chart.is_nested(arrow.source):
        style += f", ltail=cluster_{arrow.source}"
    loops = [each for each in chart.arrows() if each.source == each.dest]
    if arrow in loops[1:]:  # two loops on one side would run through each other's labels
        style += ", tailport=w, headport=w"
    tail = chart.phases(arrow.source)[-1]
    return f"{chart.id(tail)} -> {chart.id(arrow.dest)} [{style}, label={label}]"


def _cause(chart: Chart, marks: Marks) -> list[str]:
    if not (causes := marks.causes()):
        return []
    fill, outline = COLOURS["failed"]
    # Graphviz would expand a backslash and a letter, even in an HTML label.
    label = _table([html.escape(line).replace("\\", "\\\\") for line in causes])
    style = f'shape=note, fontsize=11, fillcolor="{fill}", color="{outline}"'
    return [
        f"{chart.id('cause')} [{style}, label={label}]",
        f'{chart.id("failed")} -> {chart.id("cause")} [style=dotted, dir=none, color="{outline}"]',
    ]


def _table(lines: list[str]) -> str:
    rows = "".join(f'<tr><td width="4"></td><td align="left">{line}</td></tr>' for line in lines)
    return f'<<table border="0" cellpadding="0" cellspacing="2">{rows}</table>>'
