"""Finds a dialect by its name, and loads it when it is first used."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from lmwire.dialects.dialect import Dialect

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints


BUILT_IN = (
    "openai_chat",
    "openai_responses",
    "anthropic",
    "gemini",
    "bedrock",
    "ollama",
    "gemini_interactions",
    "bedrock_anthropic",
)

# No provider speaks these, so they are not among `dialect_names()`.
FOR_BROWSERS = ("vercel_ui", "ag_ui")


@cache
def get_dialect(name: str) -> Dialect:
    """The dialect of that name. Raises ValueError, which lists the known ones."""
    if name in BUILT_IN:
        dialect = import_module(f"lmwire.dialects.{name}").DIALECT
    elif name in FOR_BROWSERS:
        dialect = import_module(f"lmwire.server.{name}").DIALECT
    elif name in _registered().names:
        dialect = _registered()[name].load()
    else:
        raise ValueError(f"unknown dialect {name!r}; known: {', '.join(dialect_names())}")
    if not isinstance(dialect, Dialect):
        raise TypeError(f"the entry point {name!r} must name a Dialect, not {dialect!r}")
    return dialect


def dialect_names() -> list[str]:
    """The built-in dialects that providers speak, then those that other packages add."""
    return [*BUILT_IN, *sorted(_registered().names.difference(BUILT_IN))]


def _registered() -> EntryPoints:
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    return entry_points(group="lmwire.dialects")
