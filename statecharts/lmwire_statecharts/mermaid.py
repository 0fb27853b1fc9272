"""The charts as a Mermaid flowchart. Its state diagrams have no way to style one arrow."""

import re

from lmwire_statecharts.charts import STATES, Chart, Detail, chosen
from lmwire_statecharts.marks import COLOURS, INK, Marks, Trace


def mermaid(trace: Trace | None = None, only: str | None = None, detail: Detail = "actions") -> str:
    """Both charts, or `only` the "machine" or the "supervisor", with a trace marked on them."""
    lines: list[str] = []
    link_styles: list[str] = []  # Mermaid knows an arrow only by its number in the document
    charts = chosen(only, detail)
    if charts == [STATES]:
        return _simple(Marks(STATES, trace))
    for chart in charts:
        marks = Marks(chart, trace)
        body = ["direction TB", *_boxes(chart, marks), *_arrows(chart, marks, link_styles)]
        lines += _subgraph(chart.name, chart.title, body)
        lines.append(f"style {chart.name} fill:#ffffff,stroke:#d0d7de,color:{INK}")
    return _flowchart("TB", lines + _styles(link_styles))


def _simple(marks: Marks) -> str:
    """The six states. With no trace to show it has no styles, so that it reads as text too."""
    link_styles: list[str] = []
    arrows = _arrows(STATES, marks, link_styles)
    if not marks.traced:
        return _flowchart("LR", [re.sub("</?b>", "", arrow) for arrow in arrows])
    return _flowchart("LR", _boxes(STATES, marks) + arrows + _styles(link_styles))


def _flowchart(direction: str, lines: list[str]) -> str:
    return f"flowchart {direction}\n" + "".join(f"    {line}\n" for line in lines)


def _styles(link_styles: list[str]) -> list[str]:
    lines = [f"linkStyle {number} {style}" for number, style in enumerate(link_styles)]
    for name, (fill, outline) in COLOURS.items():
        lines.append(f"classDef is_{name} fill:{fill},stroke:{outline},color:{INK}")
    return lines


def _subgraph(id: str, title: str, body: list[str]) -> list[str]:
    return [f'subgraph {id} ["{title}"]', *(f"    {line}" for line in body), "end"]


def _boxes(chart: Chart, marks: Marks) -> list[str]:
    def box(phase: str) -> str:
        shape = f'(["{phase}"])' if chart.is_final(phase) else f'("{phase}")'
        return f"{chart.id(phase)}{shape}:::is_{marks.look(phase)}"

    lines: list[str] = []
    for state, phases in chart.states.items():
        if chart.is_nested(state):
            lines += _subgraph(state, state, [*map(box, phases)])
            outline = COLOURS[marks.look(state)][1]
            lines.append(f"style {state} fill:#ffffff,stroke:{outline},color:{INK}")
        else:
            lines.append(box(state))
    return lines


def _arrows(chart: Chart, marks: Marks, link_styles: list[str]) -> list[str]:
    lines = []
    for arrow in chart.arrows():
        label = "<br/>".join([marks.triggers(arrow), *arrow.actions])
        shaft, width = ("==>", 4) if marks.fired(arrow) else ("-->", 1)
        lines.append(f'{chart.id(arrow.source)} {shaft}|"{label}"| {chart.id(arrow.dest)}')
        link_styles.append(f"stroke:{marks.colour(arrow)},stroke-width:{width}px")
    if causes := marks.causes():
        text = "<br/>".join(map(_escaped, causes))
        lines.append(f'{chart.id("failed")} -.- {chart.id("cause")}["{text}"]:::is_failed')
        link_styles.append(f"stroke:{COLOURS['failed'][1]}")
    return lines


def _escaped(text: str) -> str:
    return re.sub(r"[^a-zA-Z0-9 .,']", lambda mark: f"#{ord(mark[0])};", text)
