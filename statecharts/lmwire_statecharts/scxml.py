"""The chart as W3C SCXML, which other statechart tools can load and run."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lmwire.statechart import FINAL, State
from lmwire_statecharts.arrows import INITIAL, Fired
from lmwire_statecharts.outline import TABLE


def scxml(fired: Fired = ()) -> str:
    namespaces = {"xmlns": "http://www.w3.org/2005/07/scxml", "xmlns:lmwire": "urn:lmwire"}
    root = Element("scxml", namespaces, version="1.0", name="stream", initial=INITIAL)
    states = {s: SubElement(root, "final" if s in FINAL else "state", id=s) for s in State}
    for row in TABLE:
        transition = SubElement(
            states[row.source], "transition", event=row.trigger, target=row.dest
        )
        if row in fired:
            transition.set("lmwire:fired", "true")
        for action in row.actions:
            # A <send> with no receiver would raise error.communication, which `error` matches.
            SubElement(transition, "log", label=action)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
