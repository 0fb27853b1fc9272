"""The patterns that apply to one kind of content in one stream, and the work that they may do.

`regex` can stop a search only by the clock, and a busy computer does little in a given time. So a
timeout fails nothing. It only interrupts the search, which is then charged for the work that this
process gets done in such a time, as `_work_done_in` counts it. While the process waits for a
core, that is nothing, and on a slow computer it is less.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from lmwire.guards.patterns.automaton import automaton_for
from lmwire.guards.patterns.pattern import Pattern, compile_regex
from lmwire.guards.patterns.requirements import PatternRequirement, Redact
from lmwire.guards.requirements import Requirement

if TYPE_CHECKING:
    import regex

_FREE_SEARCH = 0.0002  # seconds. Nearly every search ends within it, and costs nothing.
# A longer one is paid for from a reserve, which the text refills. So the total is linear in the
# text. The unit is one search for `_YARDSTICK`, which is some 30 µs of backtracking.
_RESERVE = 2_800
_REFILL_PER_CHARACTER = 0.125
_YARDSTICK_SECONDS = 40e-6
_YARDSTICK = r"(a|aa)+\1b|c"
_YARDSTICK_TEXT = "aaaaaaaaac"


class PatternError(Exception):
    """A pattern has ended the stream."""

    def __init__(self, requirement: Requirement) -> None:
        self.requirement = requirement


class Forbidden(PatternError):
    """A `Forbid` has matched."""


class TooSlow(PatternError):
    """The pattern backtracks too much on this text."""


class HoldsTooMuch(PatternError):
    """More text may still become a match than the limits allow."""


class ReplacementFailed(PatternError):
    """A `Redact`'s function raised the exception that is this one's cause."""


class DetectorFailed(PatternError):
    """The same for a detector's function."""


class Redactions:
    """What the patterns wrote before a mask's values came back.

    They run again for what the values bring, and must not redact a redaction then.
    """

    def __init__(self, values: Iterable[str]) -> None:
        self._values = "\0".join(values)
        self._written: set[str] = set()

    def note(self, replacement: str) -> None:
        self._written.add(replacement)

    def has(self, text: str) -> bool:
        """Whether a match is a piece of one of them, and of no masked value."""
        return text not in self._values and any(text in each for each in self._written)


class Rules:
    """A rule is the index of one of `requirements`."""

    def __init__(self, requirements: Sequence[PatternRequirement]) -> None:
        self.requirements = requirements
        self.patterns = tuple([each.compiled for each in requirements])
        self.automaton = automaton_for(self.patterns)
        # A detector and another pattern, of those that are searched for after a value's key.
        readers = {each.is_detector: each for each in self.patterns if each.reads_keys}
        self.key_readers = tuple(readers.values())
        self.reads_keys = bool(self.key_readers)
        redacts = [isinstance(each, Redact) for each in requirements]
        self.is_mixed = any(redacts) and not all(redacts)
        # How many rules come before the first `Redact`. No redaction excuses their matches.
        self.leading_forbids = [*redacts, True].index(True)
        self.on_redaction: Callable[[Requirement], None] | None = None  # told of each that is made
        # Where the patterns run on both sides of a mask: those that follow, and those before.
        self.later: Redactions | None = None
        self.earlier: Sequence[Redactions] = ()
        self._reserve: float = _RESERVE

    def only(self, requirements: Sequence[PatternRequirement]) -> Rules:
        """Some of these rules, at the same place among the stages."""
        rules = Rules(requirements)
        rules.later, rules.earlier = self.later, self.earlier
        return rules

    def note_redaction(self, rule: int) -> None:
        if self.on_redaction is not None:
            self.on_redaction(self.requirements[rule])

    def refill(self, characters: int) -> None:
        """More text has come, which earns more work."""
        self._reserve = min(_RESERVE, self._reserve + characters * _REFILL_PER_CHARACTER)

    def values_in(self, rule: int, found: regex.Match[str]) -> list[regex.Match[str]]:
        """The true values in a match of the rule's pattern. Raises DetectorFailed."""
        try:
            return self.patterns[rule].values_in(found)
        except Exception as error:
            raise DetectorFailed(self.requirements[rule]) from error

    def run(
        self,
        rule: int,
        search: Callable[..., regex.Match[str] | None],
        text: str,
        start: int,
        end: int | None = None,
        partial: bool = False,
    ) -> regex.Match[str] | None:
        """Call one of a compiled pattern's methods. Raises TooSlow."""
        timeout = _FREE_SEARCH
        paid = work_before = 0
        while True:
            try:
                return search(text, start, end, concurrent=False, partial=partial, timeout=timeout)
            except TimeoutError:
                work_after = _work_done_in(timeout, most=_RESERVE)
                # The load may have changed, so believe the lower of the counts on either side of
                # this try. The one before it had half the time.
                work = min(2 * work_before, work_after)
                work_before = work_after
                # Each try starts again, so only the one that got furthest says what it needs.
                if work > paid:
                    self._reserve -= work - paid
                    paid = work
                if self._reserve <= 0:
                    raise TooSlow(self.requirements[rule]) from None
                timeout *= 2


def find_in_whole(
    requirement: Requirement, pattern: Pattern, text: str, start: int, end: int
) -> list[regex.Match[str]]:
    """A pattern's true values in a stretch of a whole text. Raises TooSlow and DetectorFailed."""
    allowed = int(_RESERVE + (end - start) * _REFILL_PER_CHARACTER)
    timeout = allowed * _YARDSTICK_SECONDS
    while True:
        try:
            found = list(
                pattern.whole.finditer(text, start, end, concurrent=False, timeout=timeout)
            )
            break
        except TimeoutError:
            if _work_done_in(timeout, most=allowed) >= allowed:
                raise TooSlow(requirement) from None
            timeout *= 2
    try:
        return [value for each in found for value in pattern.values_in(each)]
    except Exception as error:
        raise DetectorFailed(requirement) from error


def _work_done_in(seconds: float, most: int) -> int:
    """How many searches for the yardstick end within that timeout, as things are now."""
    text = _YARDSTICK_TEXT * most
    done: list[regex.Match[str]] = []
    with suppress(TimeoutError):
        # The timeout is for all the searches together. As in `run`, no other thread gets a turn.
        done += compile_regex(_YARDSTICK).finditer(text, concurrent=False, timeout=seconds)
    return len(done)
