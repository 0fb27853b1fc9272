r"""Asks a check again about a chunk of JSON in which an escape touches a word.

In `\nann@example.com` the `n` joins the address, so a check that searches the chunk misses it, or
cuts the escape in two. The second time, a character of no width parts the two. That is still JSON
of the same shape, and the character is taken out of any replacement.
"""

import re

from msgspec.structs import replace

from lmwire.guards.requirements import ChunkCheck, Requirement, Verdict
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.reports import RunCheck
from lmwire.pipeline.stage import Fault

_ESCAPE = re.compile(r"(?P<touching>\\(?:[bfnrt]|u[0-9a-fA-F]{4})(?=\w))|\\.")
_GAPS = "\u200b\u2060\ufeff"


class SecondLooks:
    """A subclass of `Requirement` may keep count of what it is shown, so it is asked only once."""

    def __init__(self, log: VerdictLog) -> None:
        self._log = log
        self.first: dict[int, tuple[RunCheck, Verdict, str]] = {}  # by the second check's id

    def ask(self, requirement: Requirement, check: RunCheck, verdict: Verdict | Fault) -> bool:
        """Ask again if that could change the verdict, and say whether it did."""
        chunk = check.chunk or ""
        if isinstance(verdict, Fault) or verdict.passed is False:
            return False
        gap = next((each for each in _GAPS if each not in chunk), "")
        parted = _ESCAPE.sub(lambda escape: escape[0] + gap * bool(escape["touching"]), chunk)
        if parted == chunk or not isinstance(requirement, ChunkCheck):
            return False
        self.first[self._log.ask_about_chunk(requirement, parted).id] = check, verdict, gap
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
