"""A call's streamed arguments, on servers that send some of them more than once."""

from lmwire.jsontext.braces import BraceScanner
from lmwire.jsontext.text import same_json


class Fragments:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        # Some servers open with "{}" and then send the real arguments, so that one waits.
        self.placeholder = False
        self._cumulative = False  # each fragment has all the arguments so far
        self._scanner = BraceScanner()
        self._scanned = self._size = 0
        self._closed = False

    def add(self, text: str) -> str:
        """Take a fragment that is not empty. Returns what is new in it."""
        if text[0] == "{" and not (text := self._unsent(text)):
            return ""
        self.pieces.append(text)
        self.placeholder = False
        return text

    def is_whole(self) -> bool:
        """Whether the arguments' object has closed. Looks at each fragment once at most."""
        fresh = "".join(self.pieces[self._scanned :])
        self._scanned, self._size = len(self.pieces), self._size + len(fresh)
        self._closed = self._closed or bool(self._scanner.find_end(fresh.encode()))
        return self._closed

    def restated_by(self, text: str) -> bool:
        # Spacing and escapes may differ, but not by this much; the test keeps the cost linear.
        return (
            self.is_whole()
            and self._size <= 8 * len(text)
            and same_json("".join(self.pieces), text)
        )

    def _unsent(self, text: str) -> str:
        if not self.pieces:
            self.placeholder = text == "{}"
            return "" if self.placeholder else text
        if self.restated_by(text):
            return ""
        if self._closed or len(text) < self._size:
            return text
        sent = "".join(self.pieces)
        # Where a value is due, an object that opens like its parent is just that.
        if text.startswith(sent) and (self._cumulative or sent.rstrip()[-1] not in ":[,"):
            self._cumulative = True
            return text[len(sent) :]
        return text
