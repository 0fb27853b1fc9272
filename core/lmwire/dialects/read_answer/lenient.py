"""The slow path for JSON that msgspec refuses and servers send all the same.

There are two kinds. `LenientJson` reads text that is not strictly JSON, such as a logprob of
`-Infinity`. `convert_loosely` takes JSON that does not fit the wire's types, and drops what the
answer can do without, so that an odd usage or citation does not cost the caller the text. Whatever
is dropped is listed as unmapped (LW-16).
"""

import json
import re
from collections.abc import Callable
from copy import copy
from typing import Any

import msgspec

from lmwire.vocabulary.jsontext.text import json_text

# The keys under which wires send a fragment of a longer string.
_FRAGMENTS = frozenset(
    [
        "content",
        "text",
        "delta",
        "thinking",
        "reasoning",
        "reasoning_content",
        "refusal",
        "transcript",
        "response",
        "arguments",
        "partial_json",
        "input",
        "stringValue",
    ]
)
_SURROGATE = re.compile("[\ud800-\udfff]")
# The keys under which wires say something about an answer that stands without it.
_METADATA = re.compile(
    r"usage|usageMetadata|\w+_tokens?_details|logprobs|logprobsResult|annotations?|citations?"
    r"|citationMetadata|groundingMetadata|search_results|venice_parameters"
)
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*)`", re.S)
_MOST_REPAIRS = 64  # to one frame; each costs a pass over it

Skip = Callable[[str, str], None]


def convert_loosely(value: dict[str, Any], kind: type, skip: Skip) -> Any:
    """`value` as a `kind`. What does not fit, and is not the answer itself, goes to `skip`."""
    for _ in range(_MOST_REPAIRS):
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            repaired = _repair(value, str(error), skip)
            if repaired is None:
                raise
            value = repaired
    return msgspec.convert(value, kind, strict=False)


def _repair(value: dict[str, Any], error: str, skip: Skip) -> dict[str, Any] | None:
    """A copy of `value` without the fault that msgspec's message describes, or None."""
    problem, _, location = error.rpartition(" - at `$")
    path = re.findall(r"[^.\[\]`]+", location)
    # msgspec writes the keys of a plain dict as "...", so there the fault cannot be found.
    if not problem or not path or "..." in location:
        return None
    for depth, key in reversed(list(enumerate(path))):  # the innermost, to lose least
        if _METADATA.fullmatch(key):
            value, parent = _copy_down_to(value, path[:depth])
            del parent[key]
            skip(_dotted(path[: depth + 1]), "unreadable")
            return value
    unknown = _UNKNOWN_FIELD.fullmatch(problem)
    if unknown:
        path.append(unknown[1])
    value, parent = _copy_down_to(value, path[:-1])
    key = path[-1]
    if not isinstance(parent, dict) or key not in parent:
        return None
    # A wire types a field as None to say that the vocabulary has no place for its content.
    if unknown or problem.startswith("Expected `null`"):
        if _holds_text(parent.pop(key)):
            skip(_dotted(path[:-1]) or "$", key)
    elif key in _FRAGMENTS and isinstance(parent[key], int | float) and "`str" in problem:
        parent[key] = json_text(parent[key])  # a token such as 12, which Workers AI parsed
    else:
        return None
    return value


def _copy_down_to(value: dict[str, Any], path: list[str]) -> tuple[dict[str, Any], Any]:
    """A copy of `value` and its member at `path`, since the original may become `provider_data`."""
    member: Any
    value = member = copy(value)
    for step in path:
        key = int(step) if isinstance(member, list) else step
        member[key] = copy(member[key])
        member = member[key]
    return value, member


def _dotted(path: list[str]) -> str:
    return "".join(f"[{step}]" if step.isdigit() else f".{step}" for step in path)[1:]


def _holds_text(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(_holds_text, value))
    return isinstance(value, str) and value != ""


class LenientJson(msgspec.Struct):
    """Takes NaN, infinities, raw control characters, and surrogate pairs split between frames."""

    # The first half of each pair that ended a fragment, by where in the frame it stood.
    high_surrogates: dict[tuple[str, ...], str] = {}

    def loads(self, payload: bytes, *, streamed: bool) -> Any:
        """Raises ValueError. Half a pair that finds no partner becomes U+FFFD."""
        return self._join_pairs(json.loads(payload.decode(), strict=False), (), streamed)

    def _join_pairs(self, value: Any, path: tuple[str, ...], streamed: bool) -> Any:
        if isinstance(value, dict):
            return {
                _paired(key): self._join_pairs(item, (*path[-3:], key), streamed)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._join_pairs(item, path, streamed) for item in value]
        if not isinstance(value, str) or not value:
            return value
        value = self.high_surrogates.pop(path, "") + value
        # A fragment that ends in the first half of a pair holds it back for the next frame.
        if streamed and path and path[-1] in _FRAGMENTS and "\ud800" <= value[-1] <= "\udbff":
            value, self.high_surrogates[path] = value[:-1], value[-1]
        return _paired(value)


def _paired(text: str) -> str:
    if _SURROGATE.search(text):
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
