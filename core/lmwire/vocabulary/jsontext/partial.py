"""JSON that is still arriving, as a value fit for display."""

import json
import re
from typing import Any

from lmwire.vocabulary.limits import DEFAULT_LIMITS, Limits

_SPACE = re.compile(r"[ \t\r\n]*")
_WORD = re.compile(r"[-+.\w]*", re.ASCII)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_CHARACTERS = re.compile(r'(?:[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+')
_HALF_ESCAPE = re.compile(r"(\\(u[0-9a-fA-F]{0,3})?)?")
_LITERALS = {"true": True, "false": False, "null": None}


class PartialJson:
    """`feed` fragments and read `value`. Each character is looked at once.

    Open strings, arrays and objects show as far as they have come. A number or a literal shows
    only once it is whole, and a key only with its value.
    """

    def __init__(self, limits: Limits = DEFAULT_LIMITS) -> None:
        self._nesting = limits.nesting
        # The open containers, under a list that holds the root, and the place being filled in each.
        self._containers: list[Any] = [[]]
        self._places: list[Any] = [0]
        self._expect = "value"  # or "key", ":" or ","
        self._may_close = False
        self._inside = ""  # or "key", "string" or "word"
        self._pieces: list[str] = []  # of that token, and not yet in the value
        self._carry = ""  # an escape that the last fragment left unfinished
        self._error: str | None = None

    @property
    def value(self) -> Any:
        """The value so far, or None. Its containers grow in place: copy one to keep it."""
        if self._inside == "string" and self._pieces:
            self._grow_string()
        return self._containers[0][0] if self._containers[0] else None

    def is_complete(self, *path: str | int) -> bool:
        """Whether the value at `path` is there and has closed. With no path, the whole value."""
        steps, found = [0, *path], self._containers[0]
        for step in steps:
            keys = range(len(found)) if type(found) is list else found
            if type(found) not in (list, dict) or step not in keys:
                return False
            found = found[step]
        open_depth = len(self._places) - (self._inside != "string")
        return len(steps) > open_depth or steps != self._places[: len(steps)]

    def feed(self, fragment: str) -> None:
        """Raises ValueError once the text cannot be JSON. The value stays as it was by then."""
        if self._error is not None:
            raise ValueError(self._error)
        text, self._carry, at = self._carry + fragment, "", 0
        try:
            while at < len(text):
                if not self._inside:
                    at = self._read_mark(text, at)
                elif self._inside == "word":
                    at = self._read_word(text, at)
                else:
                    at = self._read_string(text, at)
        except ValueError as error:
            self._error = f"not JSON: {error}"
            raise ValueError(self._error) from None

    def finish(self) -> Any:
        """The text has ended: its value. Raises ValueError unless that is whole."""
        self.feed(" " if self._inside == "word" and len(self._places) == 1 else "")
        if not self.is_complete():
            raise ValueError("the JSON is cut off")
        return self.value

    def _read_mark(self, text: str, at: int) -> int:
        mark, expect, container = text[at], self._expect, self._containers[-1]
        nested, in_list = len(self._places) > 1, type(container) is list
        if mark in " \t\r\n":
            return _end(_SPACE, text, at)
        if self._may_close and nested and mark == ("]" if in_list else "}"):
            del self._containers[-1], self._places[-1]
            self._await(",")
        elif mark == expect == "," and nested:
            self._await("value" if in_list else "key")
        elif mark == expect == ":":
            self._await("value")
        elif mark == '"' and expect == "key":
            self._inside = "key"
        elif expect == "value" and mark in '"{[':
            self._open(mark)
        elif expect == "value" and mark in "-0123456789tfn":
            self._inside = "word"
            return at
        else:
            raise ValueError(f"{mark!r} is out of place")
        return at + 1

    def _open(self, mark: str) -> None:
        if mark == '"':
            self._inside = "string"
            return self._put("")
        if len(self._places) > self._nesting:
            raise ValueError(f"its nesting is past Limits.nesting ({self._nesting:,})")
        container: Any = {} if mark == "{" else []
        self._put(container)
        self._containers.append(container)
        self._places.append(None)
        self._expect, self._may_close = "key" if mark == "{" else "value", True
        return None

    def _read_word(self, text: str, at: int) -> int:
        end = _end(_WORD, text, at)
        self._pieces.append(text[at:end])
        if end < len(text) or (len(self._pieces) <= 5 and "".join(self._pieces) in _LITERALS):
            word = self._take()
            # What follows a number must end it, or `12` would show for `12"`.
            whole = _NUMBER.fullmatch(word) and text[end] in ",]} \t\r\n"
            if not whole and word not in _LITERALS:
                raise ValueError("a number or a literal is malformed")
            self._put(json.loads(word))
            self._await(",")
        return end

    def _read_string(self, text: str, at: int) -> int:
        end = _end(_CHARACTERS, text, at)
        piece = text[at:end]
        piece = json.loads(f'"{piece}"') if "\\" in piece else piece
        if text[end : end + 1] == '"':
            self._pieces.append(piece)
            self._close_string()
            return end + 1
        if not _HALF_ESCAPE.fullmatch(text, end):
            raise ValueError("a string has a control character or a bad escape")
        self._carry = text[end:]
        if "\ud800" <= piece[-1:] <= "\udbff":  # half a pair waits for the other
            piece, self._carry = piece[:-1], f"\\u{ord(piece[-1]):x}{self._carry}"
        self._pieces.append(piece)
        return len(text)

    def _close_string(self) -> None:
        if self._inside == "key":
            self._places[-1] = self._take()
            self._await(":")
        else:
            self._grow_string()
            self._await(",")

    def _grow_string(self) -> None:
        container, place = self._containers[-1], self._places[-1]
        # With no other reference to it, CPython extends a string without copying it.
        text, container[place] = container[place], ""
        text += self._take()
        container[place] = text

    def _put(self, value: Any) -> None:
        container = self._containers[-1]
        if type(container) is list:
            self._places[-1] = len(container)
            container.append(value)
        else:
            container[self._places[-1]] = value

    def _take(self) -> str:
        text, self._pieces = "".join(self._pieces), []
        return text

    def _await(self, expect: str) -> None:
        self._inside, self._expect, self._may_close = "", expect, expect == ","


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
