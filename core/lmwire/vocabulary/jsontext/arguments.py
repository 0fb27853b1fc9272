"""A tool call's arguments as they arrive, and the one judgement of when they are whole."""

import json
import re
from math import isfinite
from typing import Any

import msgspec

from lmwire.vocabulary.limits import Limits

_SPACE = " \t\r\n"


class ArgumentBuffer(msgspec.Struct, eq=False, kw_only=True):
    """The fragments of one call's arguments. Add to them with `pieces.append`.

    Nothing is scanned or parsed until someone asks, and then each fragment only once.
    """

    pieces: list[str] = []
    scanned_chars: int = 0
    _scanned: int = 0  # how many of the pieces
    _scanner: "BraceScanner | None" = None  # made if the text opens with a brace
    _opening: str = ""  # the first character that is not white space
    _closed: bool = False
    _overrun: bool = False  # more than white space came after the closing brace
    _parsed: tuple[int, dict[str, Any]] | None = None  # from that many pieces

    def is_object(self) -> bool | None:
        """Whether the text opens with a brace. None while it is blank."""
        self._scan()
        return self._opening == "{" if self._opening else None

    def is_closed(self) -> bool:
        """Whether the brace that the text opens with has been closed."""
        self._scan()
        return self._closed

    def is_whole(self) -> bool:
        """Whether the object has closed, and nothing has followed it."""
        return self.is_closed() and not self._overrun

    def parse(self, limits: Limits, *, may_be_cut: bool) -> dict[str, Any]:
        """The arguments. Raises ValueError unless they are surely a whole object.

        No text at all, or `null`, is a call without arguments, unless the model `may_be_cut`
        off just before it wrote them.
        """
        if self._parsed is not None and self._parsed[0] == len(self.pieces):
            return self._parsed[1]
        text = "".join(self.pieces)
        if text.strip(_SPACE) in ("", "null"):
            if may_be_cut:
                raise ValueError("no closing brace")
            return {}
        value = _decode(text, limits)
        if isinstance(value, str) and value.lstrip(_SPACE).startswith("{"):
            value = _decode(value, limits)  # some servers encode the object twice
        if not isinstance(value, dict):
            raise ValueError("they are JSON, but not an object")
        self._parsed = len(self.pieces), value
        return value

    def _scan(self) -> None:
        if self._scanned == len(self.pieces):
            return
        text = "".join(self.pieces[self._scanned :])
        self._scanned = len(self.pieces)
        self.scanned_chars += len(text)
        if not self._opening:
            self._opening = text.lstrip(_SPACE)[:1]
            if self._opening == "{":
                self._scanner = BraceScanner()
        if self._scanner is None:
            return
        data = text.encode(errors="replace")
        end = 0 if self._closed else self._scanner.find_end(data)
        if end is not None:
            self._closed = True
            self._overrun |= bool(data[end:].strip())


def _decode(text: str, limits: Limits) -> Any:
    try:
        value = _loads(text)
    except RecursionError:
        raise limits.exceeded("nesting", "the nesting of a tool call's arguments") from None
    if text.count("{") + text.count("[") > limits.nesting and _deeper(value, limits.nesting):
        raise limits.exceeded("nesting", "the nesting of a tool call's arguments")
    return value


def _loads(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeEncodeError):
        # A lone surrogate escape is JSON all the same, and a raw line break inside a string can
        # mean only one thing. NaN is not JSON, and 1e999 has no float.
        return json.loads(text, strict=False, parse_constant=_finite, parse_float=_finite)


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


# Finds where a JSON object ends, without parsing it.

_STRUCTURE = re.compile(rb'[{}"]')
_STRING_STOP = re.compile(rb'["\\]')


class BraceScanner:
    """Reads each byte once, however the object is sliced."""

    def __init__(self) -> None:
        self.depth = 0
        self._in_string = False
        self._skip = 0  # a backslash ended the last slice

    def find_end(self, data: bytes, start: int = 0) -> int | None:
        """The offset after the brace that closes the outermost object, if `data` has it."""
        at = start + self._skip
        while found := (_STRING_STOP if self._in_string else _STRUCTURE).search(data, at):
            mark, at = found[0], found.end()
            if mark == b'"':
                self._in_string = not self._in_string
            elif mark == b"\\":
                at += 1
            elif mark == b"{":
                self.depth += 1
            elif (depth := self.depth - 1) <= 0:
                self.depth = self._skip = 0
                return at
            else:
                self.depth = depth
        self._skip = max(0, at - len(data))
        return None
