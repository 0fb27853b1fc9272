"""The charts as W3C SCXML, which other statechart tools can load and run."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lmwire_statecharts.charts import Chart, Detail, chosen
from lmwire_statecharts.marks import Marks, Trace


def scxml(trace: Trace | None = None, only: str | None = None, detail: Detail = "actions") -> str:
    """Both charts as parallel regions, or `only` the "machine" or the "supervisor"."""
    namespaces = {"xmlns": "http://www.w3.org/2005/07/scxml", "xmlns:lmwire": "urn:lmwire"}
    root = Element("scxml", namespaces, version="1.0", name="stream")
    charts = chosen(only, detail)
    if len(charts) == 1:
        _fill(root, charts[0], trace)
    else:
        both = SubElement(root, "parallel", id="stream")
        for chart in charts:
            _fill(SubElement(both, "state", id=chart.name), chart, trace)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _fill(parent: Element, chart: Chart, trace: Trace | None) -> None:
    marks = Marks(chart, trace)
    parent.set("initial", chart.id(chart.initial))
    boxes: dict[str, Element] = {}
    for state, phases in chart.states.items():
        tag = "final" if chart.is_final(state) else "state"
        boxes[state] = SubElement(parent, tag, id=chart.id(state))
        if chart.is_nested(state):
            boxes |= {phase: SubElement(boxes[state], "state", id=phase) for phase in phases}
    if causes := marks.causes():
        boxes["failed"].set("lmwire:cause", " ".join(causes))
    for arrow in chart.arrows():
        for row in arrow.rows:
            attributes = {"event": row.trigger, "target": chart.id(arrow.dest)}
            if row.condition:  # not `cond`, which an interpreter would try to evaluate
                attributes["lmwire:condition"] = row.condition
            if marks.fired(arrow, row):
                attributes["lmwire:fired"] = "true"
            transition = SubElement(boxes[arrow.source], "transition", attributes)
            for action in row.actions:
                # A <send> with no receiver would raise error.communication, which `error` matches.
                SubElement(transition, "log", label=action)
