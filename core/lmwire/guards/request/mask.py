"""`Mask`, which keeps values from the provider and gives them back to the caller."""

import re
from collections.abc import Awaitable, Callable, Iterable
from hashlib import sha256
from typing import Any

from lmwire.guards.patterns.detector import Detector
from lmwire.guards.patterns.pattern import Pattern, compile_pattern
from lmwire.guards.patterns.syntax import may_be_empty
from lmwire.guards.requirements import Content, Method, Requirement, Where, is_async, read_where

Spans = Iterable[tuple[int, int, str] | tuple[int, int]]
FindSpans = Callable[[str], Spans | Awaitable[Spans]]
RESTORABLE: frozenset[Content] = frozenset({"text", "tool_calls"})
# The gateway's options name detectors by these words, so they are easily given here by mistake.
_DETECTOR_NAMES = ("CARD", "EMAIL", "IBAN", "PHONE", "SECRET", "US_SSN")


class Mask(Requirement):
    """The model sees a placeholder for each value in the request, and the caller sees the value.

    `pattern` is a pattern with its `flags`, a detector, or a plain or async function that gives
    the `(start, end, label)` of each value in a text. A placeholder depends only on `key`, the
    label and the value. `on` narrows where values come back, to "text" or "tool_calls".
    With `enforce=False`, values are only counted.
    """

    guards_request = True
    withholds = False

    def __init__(
        self,
        pattern: Any,
        flags: int = 0,
        *,
        key: str | bytes,
        label: str | None = None,
        on: Where | Iterable[Where] | None = None,
        enforce: bool = True,
        name: str | None = None,
    ) -> None:
        self.function: FindSpans | None = None
        self.compiled: Pattern | None = None
        if callable(pattern):
            self.function = pattern
        else:
            self.compiled = _compiled(pattern, flags)
        if isinstance(pattern, Detector):
            label = label or pattern.label
        self.label = label and as_label(label)
        self.key = _derived(key)
        self.restores = _restored_in(on)
        self.enforce = enforce
        self.name = name or (f"Mask({self.label})" if self.label else "Mask")

    def checks_anything(self) -> bool:
        """A mask needs no method that checks."""
        return True

    def may_block(self, method: Method) -> bool:
        """Whether its function is plain code, which may take any time to return."""
        return not is_async(self.function)


def as_label(given: str) -> str:
    """A label as a placeholder has it: capitals and digits, with `_` between words."""
    words = re.findall("[A-Z0-9]+", given.upper())
    return "_".join(words).lstrip("0123456789_")[:40] or "VALUE"


def _compiled(pattern: object, flags: int) -> Pattern:
    if pattern in _DETECTOR_NAMES:
        raise ValueError(
            f"Mask would hide only the word {pattern!r}: give it lmwire.detectors.{pattern}, "
            f"or write '(?:{pattern})' for the word"
        )
    try:
        compiled = compile_pattern(pattern, flags)
    except ValueError as error:
        raise ValueError(f"Mask {error}") from None
    if may_be_empty(compiled.outline):
        raise ValueError("Mask cannot honour a pattern that matches the empty string")
    return compiled


def _derived(key: str | bytes) -> bytes:
    """The caller's key is not kept, as it may have other uses."""
    if not isinstance(key, str | bytes):
        raise TypeError(f"Mask's key is a string or bytes, not {type(key).__name__}")
    if not key:
        raise ValueError("Mask's key is empty: give it a secret, such as os.urandom(32)")
    if isinstance(key, str):
        key = key.encode(errors="surrogatepass")
    return sha256(b"lmwire mask " + key).digest()


def _restored_in(on: Where | Iterable[Where] | None) -> frozenset[Content]:
    if on is None:
        return RESTORABLE
    places = read_where(on)
    if "thinking" in places:
        raise ValueError("Mask never restores thinking, whose signature covers its placeholders")
    return frozenset(content for content in RESTORABLE if content in places)
