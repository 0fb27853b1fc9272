"""Builds a call's arguments from Vertex's `partialArgs`: pieces of values, by JSON path.

    {"jsonPath": "$.stops[0].city", "stringValue": "Os", "willContinue": true}
    {"jsonPath": "$.stops[0].city", "stringValue": "lo"}
    {"jsonPath": "$.days", "numberValue": 3}

The pieces are no JSON text, so the arguments are passed on only once they are whole.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Any

from lmwire.dialects.gemini import wire
from lmwire.dialects.read_answer.endings import call_cut
from lmwire.vocabulary.errors import ProviderError

# One step of a path: .name, [0], ['name'] or ["name"].
_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\['((?:[^'\\]|\\.)*)'\]|\["((?:[^"\\]|\\.)*)"\]""")


class PartialArgs:
    """The arguments of the call that is streaming."""

    def __init__(self, slot: int, opening: Any) -> None:
        if opening and not isinstance(opening, dict):
            raise _malformed("a call's args are not an object")
        self.slot = slot
        self._root: dict[str, Any] = dict(opening or {})
        self._strings: dict[str, list[str]] = {}  # still growing, by path

    def add(self, piece: wire.PartialArg) -> None:
        path, text = piece.json_path, piece.string_value
        if path in self._strings:
            self._strings[path].append(text or "")
            if not piece.will_continue:
                self._set(path, "".join(self._strings.pop(path)))
        elif text is None and piece.number_value is not None:
            self._set(path, piece.number_value)
        elif text is None:
            self._set(path, piece.bool_value)  # or null, if that is not set either
        else:
            self._set(path, text)  # even if it is to grow, it takes its place in order
            if piece.will_continue:
                self._strings[path] = [text]

    def whole(self) -> dict[str, Any]:
        if self._strings:  # a string was still to continue (LW-1)
            raise call_cut(self.slot, retryable=True)
        return self._root

    def _set(self, path: str, value: object) -> None:
        steps = _usual_steps(path) if len(path) < 200 else _steps(path)
        holder: Any = self._root
        for step, following in pairwise(steps):
            if not _holds(holder, step):
                _put(holder, step, [] if isinstance(following, int) else {})
            holder = holder[step]
        _put(holder, steps[-1], value)


def _holds(holder: object, step: str | int) -> bool:
    if type(step) is int:
        return type(holder) is list and step < len(holder)
    return type(holder) is dict and step in holder


def _put(holder: object, step: str | int, value: object) -> None:
    if type(step) is str and type(holder) is dict:
        holder[step] = value
    elif type(step) is int and type(holder) is list and step <= len(holder):
        holder[step : step + 1] = [value]  # which appends, if the index is the next one
    else:
        raise _malformed("a partialArgs path contradicts an earlier one")


def _malformed(message: str) -> ProviderError:
    return ProviderError(message, rule="LW-10")


def _steps(path: str) -> list[str | int]:
    steps: list[str | int] = []
    at = 1
    while path[:1] == "$" and (found := _STEP.match(path, at)):
        name, index, single, double = found.groups()
        if index:
            steps.append(int(index))
        elif name:
            steps.append(name)
        else:
            quoted = single or double or ""
            steps.append(re.sub(r"\\(.)", r"\1", quoted))
        at = found.end()
    if not steps or at != len(path):
        raise _malformed("a partialArgs path cannot be read")
    return steps


# A string that streams names its path at both ends, and tools are called again and again.
_usual_steps = lru_cache(maxsize=256)(_steps)
