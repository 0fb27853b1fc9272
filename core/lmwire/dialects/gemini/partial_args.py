"""Builds a call's arguments from Vertex's `partialArgs`: pieces of values, by JSON path."""

import re
from functools import lru_cache
from typing import Any

from lmwire.dialects.gemini import wire
from lmwire.errors import ProviderError
from lmwire.kit.reading.endings import call_cut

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
        elif text is None:
            self._set(path, piece.bool_value if piece.number_value is None else piece.number_value)
        else:
            self._set(path, text)  # even if it is to grow, it takes its place in order
            if piece.will_continue:
                self._strings[path] = [text]

    def whole(self) -> dict[str, Any]:
        if self._strings:
            raise call_cut(self.slot, retryable=True)
        return self._root

    def _set(self, path: str, value: Any) -> None:
        steps = _usual_steps(path) if len(path) < 200 else _steps(path)
        holder: Any = self._root
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            if not _has_place(holder, step):
                raise _malformed("a partialArgs path contradicts an earlier one")
            fresh = value if following is None else [] if isinstance(following, int) else {}
            if isinstance(holder, list) and step == len(holder):
                holder.append(fresh)
            elif following is None or (isinstance(holder, dict) and step not in holder):
                holder[step] = fresh
            holder = holder[step]


def _has_place(holder: Any, step: str | int) -> bool:
    if isinstance(step, int):
        return isinstance(holder, list) and step <= len(holder)
    return isinstance(holder, dict)


def _malformed(message: str) -> ProviderError:
    return ProviderError(message, rule="LW-10")


def _steps(path: str) -> list[str | int]:
    steps: list[str | int] = []
    at = 1
    while path[:1] == "$" and (found := _STEP.match(path, at)):
        name, index, single, double = found.groups()
        steps.append(
            int(index) if index else name or re.sub(r"\\(.)", r"\1", single or double or "")
        )
        at = found.end()
    if not steps or at != len(path):
        raise _malformed("a partialArgs path cannot be read")
    return steps


# A string that streams names its path at both ends, and tools are called again and again.
_usual_steps = lru_cache(maxsize=256)(_steps)
