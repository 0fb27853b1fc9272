"""Finds the matches that `regex.finditer` would find, in a text that is still growing.

The automaton reads every character, and says from where a match may still be in progress. When
it sees an outline match, `regex` takes over for the few places where that match can have begun.
"""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

from msgspec import Struct

from lmwire.guards.patterns.automaton import Hit
from lmwire.guards.patterns.rules import Rules

if TYPE_CHECKING:
    import regex

_FEW = 12  # up to here, reading each character is quicker than looking for a place to start
_PIECE = 128  # a long delta is cut up, so that `regex` is shown little beyond the place in doubt
_SHORT = 256  # up to here, held text is searched again on every delta


class Match(Struct, frozen=True):
    """Where a rule's pattern matches. A `Redact`'s function may yet decline it."""

    start: int
    end: int
    rule: int
    found: regex.Match[str]  # for its groups; its own offsets are of no use
    in_json: bool = False  # it was found in a JSON string, after decoding that


class _Search(Struct):
    """`regex`'s progress with one rule."""

    passed: int  # no match that is still to be reported begins before this
    until: float  # matches that begin from here on are the automaton's business again
    due: int = 0  # the text's length at which to look again


class Scanner:
    """Offsets count from `offset`.

    A match of one of the first `eager` rules is reported as soon as it is certain, although it
    may still grow.
    """

    def __init__(self, rules: Rules, offset: int = 0, eager: int = 0) -> None:
        self.matches: list[Match] = []  # for the caller to take
        self.pieces: list[str] = []  # all of the text
        self.length = offset
        self.passed = offset  # every match that begins before this has been reported
        self.hits = 0  # how often an outline has matched
        self._rules = rules
        self._eager = eager
        self._state = rules.automaton.start
        self._starts: tuple[int, ...] = (offset,)  # of the state's groups
        self._clear = offset  # how far the automaton has passed
        self._searches: dict[int, _Search] = {}
        self._active: dict[int, _Search] = {}
        for rule in rules.automaton.blind:
            self._active[rule] = self._searches[rule] = _Search(offset, inf)
        self._is_whole = False  # no more text will come
        self._window = ""  # the end of the text, for `regex`
        self._window_start = offset
        self._window_pieces = 0

    def feed(self, text: str) -> int:
        """Take more text, and return `passed`."""
        # Every guarded delta comes through here, so this is one function with few calls.
        state, starts, at = self._state, self._starts, self.length
        if len(text) <= _FEW:
            self.pieces.append(text)
        elif len(text) <= _PIECE:
            self.pieces.append(text)
            skipped, state = self._rules.automaton.skip(state, text)
            text, at = text[skipped:], at + skipped
        else:
            return self._feed_in_pieces(text)
        for character in text:
            try:
                state, regroup, hits = state.edges[character]
            except KeyError:
                state, regroup, hits = self._rules.automaton.add_edge(state, character)
            if regroup is None:
                pass
            elif regroup is True:
                starts = (at,)
            else:
                starts = (*starts, at)
                if hits:
                    self._activate(hits, starts)
                starts = regroup(starts)
            at += 1
        self._state = state
        self._starts = starts
        self.length = at
        if depth := state.depth:
            # Hold from where the oldest group began, or as far back as a match can reach.
            at = starts[0] if at - starts[0] <= depth else at - depth
            if at < self._clear:
                at = self._clear
        self.passed = self._clear = at
        if self._active and not self._is_whole:
            self._confirm(now=False)
        return self.passed

    def feed_skipped(self, text: str, passed: int) -> None:
        """Take text that another search has found no hit in, and has passed up to that offset."""
        count = min(passed - self.length, len(text))
        if count > 0 and not self._active:
            self.pieces.append(text[:count])
            self.length += count
            self._state = self._rules.automaton.idle_after(text[count - 1])
            text = text[count:]
        self.feed(text)

    def find_all(self, text: str) -> list[Match]:
        """The matches in a whole text, for a scanner that is given nothing else."""
        self._is_whole = len(text) <= _PIECE
        self.feed(text)
        return self.matches + self.matches_if_ended()

    def is_in_step_with(self, other: Scanner) -> bool:
        """Whether the two will hold back as much of any further text, until an outline matches."""
        if self._state is not other._state or self._active or other._active:
            return False
        shift = other.length - self.length
        for group in range(len(self._state.groups)):
            if self._starts[group] + shift != other._starts[group]:
                return False
        return other.passed == self.passed + shift

    def catch_up(self) -> None:
        """Search now, even where a long stretch of held text is not yet due."""
        self._confirm(now=True)

    def matches_if_ended(self) -> list[Match]:
        """The further matches that there would be if the text ended here. Nothing changes."""
        matches: list[Match] = []
        if self._active:
            self._update_window()
        for rule, search in self._active.items():
            self._search(rule, search, matches, ended=True)
        return matches

    def holding_rule(self) -> int:
        """A rule that keeps `passed` where it is."""
        for rule, search in self._active.items():
            if search.passed == self.passed:
                return rule
        return self._rules.automaton.deepest_rule(self._state)

    def _feed_in_pieces(self, text: str) -> int:
        idle = 0
        if not (self._state.groups or self._active):
            idle = self._rules.automaton.idle_length(text) // _PIECE * _PIECE
        if idle:
            self.feed_skipped(text[:idle], self.length + idle)
        for at in range(idle, len(text), _PIECE):
            self.feed(text[at : at + _PIECE])
        return self.passed

    def _activate(self, hits: tuple[Hit, ...], starts: tuple[int, ...]) -> None:
        """Hand these rules to `regex`, from where each may have begun up to this character."""
        self.hits += 1
        for rule, group in hits:
            search = self._searches.setdefault(rule, _Search(0, 0))
            if rule not in self._active:
                search.passed = max(search.passed, starts[group], self._clear)
                search.due = 0
                self._active[rule] = search
            search.until = starts[-1] + 1

    def _confirm(self, now: bool) -> None:
        """Let `regex` search for the active rules, and hold back what it cannot decide yet."""
        passed = self._clear
        for rule, search in list(self._active.items()):
            if now or search.due <= self.length:
                self._update_window()
                search.passed = self._search(rule, search, self.matches, ended=False)
                # Searching a long held text on every delta would be quadratic.
                held = self.length - search.passed
                search.due = self.length + held // 8 if held > _SHORT else 0
            if search.passed >= search.until:
                del self._active[rule]
            elif search.passed < passed:
                passed = search.passed
        self.passed = passed

    def _update_window(self) -> None:
        """Add the new text, and drop what no search or lookbehind can reach any more."""
        if self._window_pieces == len(self.pieces):
            return
        fresh = "".join(self.pieces[self._window_pieces :])
        self._rules.refill(len(fresh))
        needed = min(self._clear, *(search.passed for search in self._active.values()))
        spare = max(0, needed - self._rules.automaton.context - self._window_start)
        self._window = (self._window + fresh)[spare:]
        self._window_start += spare
        self._window_pieces = len(self.pieces)

    def _search(self, rule: int, search: _Search, matches: list[Match], ended: bool) -> int:
        """Add the matches that are decided, and return the offset of the first that is not."""
        run, pattern = self._rules.run, self._rules.patterns[rule]
        window, base = self._window, self._window_start
        at = search.passed - base
        while at + base < search.until and at <= len(window):
            if not ended and run(rule, pattern.undecided.match, window, at, partial=True):
                return self._hold(rule, at, matches)
            found = run(rule, pattern.whole.search, window, at)
            start = found.start() if found else len(window)
            if not ended and start > at:
                undecided = self._first_undecided(rule, at, start)
                if undecided is not None:
                    return self._hold(rule, undecided, matches)
            if found is None:
                return base + len(window)
            for value in self._rules.values_in(rule, found):
                matches.append(Match(base + value.start(), base + value.end(), rule, value))
            at = max(found.end(), start + 1)
        return base + at

    def _first_undecided(self, rule: int, first: int, last: int) -> int | None:
        """The first place from `first` to `last` where more text could change the result."""
        run, undecided = self._rules.run, self._rules.patterns[rule].undecided
        # Trying every start inside a long match would be quadratic, so look at less at first.
        for end in (last + _SHORT, None):
            touched = run(rule, undecided.search, self._window, first, end, partial=True)
            if touched is None or touched.start() > last:
                return None
            at: int = touched.start()
            saw_all = end is None or end >= len(self._window)
            if saw_all or run(rule, undecided.match, self._window, at, partial=True):
                return at
            if at == last:
                return None
        return None

    def _hold(self, rule: int, at: int, matches: list[Match]) -> int:
        """Stop at an undecided place. An eager rule's match counts if it can only grow."""
        base = self._window_start
        if rule < self._eager and (certain := self._rules.patterns[rule].certain):
            found = self._rules.run(rule, certain.match, self._window, at)
            if found:
                matches.append(Match(base + at, base + found.end(), rule, found))
        return base + at
