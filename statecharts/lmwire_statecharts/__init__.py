"""Diagrams of `lmwire.statechart.TABLE`. Each format is a function of the rows to mark."""

from collections.abc import Callable

from lmwire_statecharts.arrows import Fired
from lmwire_statecharts.graphviz import dot, svg
from lmwire_statecharts.mermaid import mermaid
from lmwire_statecharts.scxml import scxml

__all__ = ["FORMATS", "dot", "mermaid", "scxml", "svg"]

FORMATS: dict[str, Callable[[Fired], str]] = {
    "mermaid": mermaid,
    "dot": dot,
    "svg": svg,
    "scxml": scxml,
}
