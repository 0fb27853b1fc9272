"""A tool call's arguments: parsed once, and never repaired."""

import json
from math import isfinite
from typing import Any

import msgspec

from lmwire.limits import Limits


def parse_arguments(text: str, limits: Limits, *, may_be_cut: bool) -> dict[str, Any]:
    """Raises ValueError unless the arguments are surely whole."""
    try:
        value = _loads(text) if text and not text.isspace() else None
    except RecursionError:
        raise limits.exceeded("nesting", "the nesting of a tool call's arguments") from None
    if text.count("{") + text.count("[") > limits.nesting and _deeper(value, limits.nesting):
        raise limits.exceeded("nesting", "the nesting of a tool call's arguments")
    if isinstance(value, dict):
        return value
    if may_be_cut:  # nothing at all, or 12 on the way to 12500
        raise ValueError("no closing brace")
    return {} if value is None else {"value": value}


def _loads(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        # A lone surrogate escape is JSON all the same. NaN is not, and 1e999 has no float.
        return json.loads(text, parse_constant=_finite, parse_float=_finite)


def _finite(text: str) -> float:
    if not isfinite(number := float(text)):
        raise ValueError("a number is not finite")
    return number


def _deeper(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [v for item in containers for v in (item.values() if type(item) is dict else item)]
    return True
