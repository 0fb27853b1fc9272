"""`Forbid`: no character of a match is ever released."""

from typing import Any

from lmwire.pipeline.guards.pattern import Searches, compile_searches
from lmwire.pipeline.guards.requirements import Requirement

_SHORT = 256  # up to here held text is searched again on every delta
_PIECE = 512  # a partial search can be quadratic even in plain text, so a long delta is cut up


class Forbid(Requirement):
    """Rejects an answer in which the pattern matches: its text, thinking, citations or calls.

    It runs no code of the caller's, so the machine applies it itself, with no check action.
    """

    def __init__(self, pattern: Any, flags: int = 0, *, name: str = "Forbid") -> None:
        """`pattern` is a string or a compiled pattern. `flags` are the `regex` package's."""
        self.name = name
        self.searches = compile_searches(pattern, flags)

    def fresh(self) -> "Forbid":
        return self  # a stream's state is in its Scans

    def checks_anything(self) -> bool:
        return True


class Scan:
    """One pattern's progress through one growing text. Text before `passed` is clean."""

    def __init__(self, searches: Searches) -> None:
        self.passed = 0
        self.held = 0  # how many characters may still become a match
        self._searches = searches
        self._window = ""  # those, after enough context for lookbehinds
        self._start = 0  # of them in the window
        self._offset = 0  # of the window in the text
        self._waiting: list[str] = []
        self._patience = 0

    def feed(self, text: str) -> bool:
        """True once a match is certain."""
        if len(text) > _PIECE:
            return any(self.feed(text[at : at + _PIECE]) for at in range(0, len(text), _PIECE))
        if self._patience > 0:
            # Searching a long held text on every delta would be quadratic.
            self._waiting.append(text)
            self.held += len(text)
            self._patience -= len(text)
            return self._patience <= 0 and self.look_again()
        window = self._window = self._window + text
        # Positional, for speed: no end, keep the GIL, and allow a partial match.
        found = self._searches.quick.search(window, self._start, None, False, True)
        if found is not None and not found.partial:
            return self.look()
        clean = len(window) if found is None else found.start()
        if clean == len(window) < _SHORT:
            self._start, self.passed, self.held = clean, self._offset + clean, 0
        else:
            self._advance(clean)
        return False

    def look_again(self) -> bool:
        """Like `look`, but one pass if a match may still start where the held text does."""
        found = self._searches.quick.match(self._catch_up(), self._start, partial=True)
        if found is None or not found.partial:
            return self.look()
        self._advance(self._start)
        return False

    def look(self) -> bool:
        """Search all that has come, knowing that more may follow."""
        window, searches = self._catch_up(), self._searches
        match = searches.whole.search(window, self._start)
        clean = len(window) if match is None else match.start()
        # Trying every start inside a long match would be quadratic.
        touched = searches.undecided.search(window, self._start, clean + _SHORT, partial=True)
        certain = match is not None and self._is_certain(clean)
        self._advance(clean if touched is None else min(clean, touched.start()))
        return certain

    def finish(self) -> bool:
        """Search as if the text had ended. Should it go on, a match is still found."""
        window = self._catch_up()
        match = self._searches.whole.search(window, self._start)
        self.passed = max(self.passed, self._offset + (match.start() if match else len(window)))
        return match is not None

    def _is_certain(self, start: int) -> bool:
        """Whether no further text can undo the match at `start`."""
        window, searches = self._window, self._searches
        if searches.undecided.match(window, start, partial=True) is None:
            return True
        return bool(searches.confirmed and searches.confirmed.search(window, start))

    def _catch_up(self) -> str:
        self._window += "".join(self._waiting)
        self._waiting, self._patience = [], 0
        return self._window

    def _advance(self, clean: int) -> None:
        if (passed := self._offset + clean) > self.passed:
            self.passed = passed
        held = self.held = len(self._window) - clean
        if held > _SHORT:
            self._patience = held // 8
        if (spare := clean - self._searches.context) > 64:
            self._window = self._window[spare:]
            self._offset, clean = self._offset + spare, clean - spare
        self._start = clean
