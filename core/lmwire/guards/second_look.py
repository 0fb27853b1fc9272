r"""Asks a check again about a chunk of JSON in which an escape touches a word.

In `\nann@example.com` the `n` joins the address, so a check that searches the chunk misses it, or
cuts the escape in two. The second time, a character of no width parts the two. That is still JSON
of the same shape, and the character is taken out of any replacement.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from lmwire.guards.requirements import ChunkCheck, MaxLength, Requirement, Verdict
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.reports import RunCheck
from lmwire.pipeline.stage import Fault

_ESCAPE = re.compile(r"(?P<touching>\\(?:[bfnrt]|u[0-9a-fA-F]{4})(?=\w))|\\.")
_GAPS = "\u200b\u2060\ufeff"


class SecondLooks:
    """A subclass of `Requirement` may keep count of what it is shown, so a copy is asked for it."""

    def __init__(self, log: VerdictLog, checks: Sequence[Requirement]) -> None:
        self._log = log
        self.needs_copies = any(map(_may_keep_state, checks))
        self._copies: dict[int, Requirement] = {}  # by the first check's id
        self.first: dict[int, tuple[RunCheck, Verdict, str]] = {}  # by the second check's id

    def before(self, check: RunCheck) -> None:
        """Keep the guard as it is before it has seen the chunk."""
        _, requirement = self._log.outstanding[check.id]
        if _may_keep_state(requirement):
            self._copies[check.id] = requirement.fresh()

    def ask(self, requirement: Requirement, check: RunCheck, verdict: Verdict | Fault) -> bool:
        """Ask again if that could change the verdict, and say whether it did."""
        chunk, copy = check.chunk or "", self._copies.pop(check.id, None)
        if isinstance(verdict, Fault) or verdict.passed is False:
            return False
        gap = next((each for each in _GAPS if each not in chunk), "")
        parted = _ESCAPE.sub(lambda escape: escape[0] + gap * bool(escape["touching"]), chunk)
        if parted == chunk or type(requirement) is MaxLength:
            return False
        second = self._log.ask_about_chunk(requirement, parted)
        self.first[second.id] = check, verdict, gap
        if copy is not None:
            self._log.stand_ins[second.id] = copy
        return True

    def combine(
        self, second: RunCheck, verdict: Verdict | Fault
    ) -> tuple[RunCheck, Verdict | Fault]:
        """The first check, and the one verdict on it. Of two replacements, the second counts."""
        check, first_verdict, gap = self.first.pop(second.id)
        if isinstance(verdict, Fault) or verdict.passed is False:
            return check, verdict
        if verdict.replacement is None or verdict.replacement == second.chunk:
            return check, first_verdict
        replacement = verdict.replacement.replace(gap, "").replace(f"\\u{ord(gap):04x}", "")
        return check, replace(verdict, replacement=replacement)


def _may_keep_state(requirement: Requirement) -> bool:
    """One that judges several chunks at once cannot, nor could it be copied meanwhile."""
    return type(requirement) not in (ChunkCheck, MaxLength) and requirement.concurrency == 1
