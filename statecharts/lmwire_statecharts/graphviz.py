"""The chart in Graphviz's DOT language, and as the SVG that `dot` makes of it."""

import hashlib
import subprocess

from lmwire import NotConfiguredError
from lmwire.statechart import FINAL, State
from lmwire_statecharts.arrows import COLOURS, INITIAL, INK, Arrow, Fired, arrows, look, triggers

_FONT = 'fontname="Helvetica"'
_MUTED, _FADED = "#57606a", "#8c959f"


def dot(fired: Fired = ()) -> str:
    lines = [
        "graph [bgcolor=white, pad=0.3, nodesep=0.45, ranksep=0.35]",
        f'node [{_FONT}, shape=box, style="rounded,filled", width=1.4, penwidth=1.5]',
        f"edge [{_FONT}, fontsize=11, arrowsize=0.8]",
        f'entry [shape=point, width=0.14, color="{INK}"]',
        *(_node(state, fired) for state in State),
        f'entry -> {INITIAL} [color="{INK}"]',
        *(_edge(arrow, fired) for arrow in arrows()),
    ]
    return "digraph stream {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def svg(fired: Fired = ()) -> str:
    source = dot(fired)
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


def _node(state: State, fired: Fired) -> str:
    name = look(state, fired)
    fill, outline = COLOURS[name]
    ink = _FADED if name == "unvisited" else INK
    border = ", peripheries=2" if state in FINAL else ""
    return f'{state} [fillcolor="{fill}", color="{outline}", fontcolor="{ink}"{border}]'


def _edge(arrow: Arrow, fired: Fired) -> str:
    colour = COLOURS["failed" if arrow.dest is State.FAILED else "active"][1]
    ink, muted, width = INK, _MUTED, 1.2
    if any(row in fired for row in arrow.rows):
        width = 3
    elif fired:
        colour, ink, muted = COLOURS["unvisited"][1], _FADED, _FADED
    lines = [triggers(arrow, fired), *(f'<font color="{muted}">{a}</font>' for a in arrow.actions)]
    cells = "".join(f'<tr><td width="4"></td><td align="left">{line}</td></tr>' for line in lines)
    label = f'<table border="0" cellpadding="0" cellspacing="2">{cells}</table>'
    style = f'color="{colour}", fontcolor="{ink}", penwidth={width}'
    return f"{arrow.source} -> {arrow.dest} [{style}, label=<{label}>]"
