"""Diagrams of the machine's table and the supervisor's. Each format can mark a trace on them."""

from collections.abc import Callable

from lmwire_statecharts.charts import Detail
from lmwire_statecharts.graphviz import dot, svg
from lmwire_statecharts.marks import Trace
from lmwire_statecharts.mermaid import mermaid
from lmwire_statecharts.scxml import scxml

__all__ = ["FORMATS", "Detail", "Trace", "dot", "mermaid", "scxml", "svg"]

FORMATS: dict[str, Callable[..., str]] = {
    "mermaid": mermaid,
    "dot": dot,
    "svg": svg,
    "scxml": scxml,
}
"""The functions that draw a chart, by the name of their format."""
