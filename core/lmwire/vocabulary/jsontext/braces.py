"""Finds where a JSON object ends, without parsing it."""

import re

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
