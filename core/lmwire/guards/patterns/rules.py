"""The patterns that apply to one kind of content in one stream, and the time that they may take."""

from collections.abc import Callable, Sequence
from typing import Any

from lmwire.guards.patterns.automaton import automaton_for
from lmwire.guards.patterns.requirements import PatternRequirement, Redact

# In seconds of CPU, as `regex` measures them. A search that takes longer than a free one is
# paid for from a reserve, which the text refills. So the total is linear in the text.
_FREE_SEARCH = 0.0002
_RESERVE = 0.4
_REFILL_PER_CHARACTER = 0.00001


class PatternError(Exception):
    """A pattern has ended the stream."""

    def __init__(self, requirement: PatternRequirement) -> None:
        self.requirement = requirement


class Forbidden(PatternError):
    """A `Forbid` has matched."""


class TooSlow(PatternError):
    """The pattern backtracks too much on this text."""


class HoldsTooMuch(PatternError):
    """More text may still become a match than the limits allow."""


class ReplacementFailed(PatternError):
    """A `Redact`'s function raised the exception that is this one's cause."""


class Rules:
    """A rule is the index of one of `requirements`."""

    def __init__(self, requirements: Sequence[PatternRequirement]) -> None:
        self.requirements = requirements
        self.patterns = tuple([each.compiled for each in requirements])
        self.automaton = automaton_for(self.patterns)
        redacts = [isinstance(each, Redact) for each in requirements]
        self.is_mixed = any(redacts) and not all(redacts)
        # How many rules come before the first `Redact`. No redaction excuses their matches.
        self.leading_forbids = [*redacts, True].index(True)
        self._reserve = _RESERVE

    def refill(self, characters: int) -> None:
        self._reserve = min(_RESERVE, self._reserve + characters * _REFILL_PER_CHARACTER)

    def run(
        self,
        rule: int,
        search: Callable[..., Any],
        text: str,
        start: int,
        end: int | None = None,
        partial: bool = False,
    ) -> Any:
        """Call one of a compiled pattern's methods. Raises TooSlow."""
        timeout = _FREE_SEARCH
        while True:
            try:
                return search(text, start, end, concurrent=False, partial=partial, timeout=timeout)
            except TimeoutError:
                timeout *= 2
                if timeout > self._reserve:
                    raise TooSlow(self.requirements[rule]) from None
                self._reserve -= timeout
