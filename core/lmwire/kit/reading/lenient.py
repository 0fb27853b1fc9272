"""The slow path for JSON that msgspec refuses and servers send all the same."""

import json
import re
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import msgspec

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
_ASIDE = re.compile(
    r"at `\$((?:[.\[][\w\]]+)*)\.(usage|usageMetadata|\w+_tokens_details|logprobs|logprobsResult"
    r"|annotations?|citations?|citationMetadata|groundingMetadata)\b"
)


def convert_loosely(value: dict[str, Any], kind: type, skip: Callable[[str, str], None]) -> Any:
    """`value` as a `kind`. Counts, scores and sources of a strange shape go to `skip`."""
    for _ in range(8):
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError as error:
            if not (found := _ASIDE.search(str(error))):
                raise
        holder: Any
        holder = value = deepcopy(value)  # the original may become `provider_data`
        for step in re.findall(r"\w+", found[1]):
            holder = holder[int(step) if step.isdigit() else step]
        del holder[found[2]]
        skip(f"{found[1]}.{found[2]}"[1:], "unreadable")
    return msgspec.convert(value, kind, strict=False)


class LenientJson:
    """Takes NaN, infinities, raw control characters, and surrogate pairs split between frames."""

    def __init__(self) -> None:
        # First halves that ended a fragment, by where in the frame it stood.
        self.halves: dict[tuple[str, ...], str] = {}

    def loads(self, payload: bytes, *, streamed: bool) -> Any:
        """Raises ValueError. Half a pair that finds no partner becomes U+FFFD."""
        return self._mend(json.loads(payload.decode(), strict=False), (), streamed)

    def _mend(self, value: Any, path: tuple[str, ...], streamed: bool) -> Any:
        if isinstance(value, dict):
            return {
                _paired(key): self._mend(item, (*path[-3:], key), streamed)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._mend(item, path, streamed) for item in value]
        if not isinstance(value, str) or not value:
            return value
        value = self.halves.pop(path, "") + value
        if streamed and path and path[-1] in _FRAGMENTS and "\ud800" <= value[-1] <= "\udbff":
            value, self.halves[path] = value[:-1], value[-1]
        return _paired(value)


def _paired(text: str) -> str:
    if _SURROGATE.search(text):
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
