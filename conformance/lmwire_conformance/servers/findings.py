"""What a check finds, and the list that gathers it."""

import json
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from lmwire_conformance.servers.rules import ERRORS, TOLERATED, WARNINGS

_LONGEST_QUOTE = 60


class Finding(Struct):
    """One way in which a response strays from its wire. Frames are numbered from 1."""

    severity: Literal["error", "warning"]
    rule: str
    what: str
    breaks: str
    frame: int | None = None  # the first that has it; None if it is about the whole response
    count: int = 1  # of the frames that have it
    line: int | None = None  # in the file: of that first frame, or of a fault between frames
    excerpt: str = ""  # of that first frame


class Findings:
    """Gathers findings about the frame that `frame` names. One that recurs is only counted."""

    def __init__(self) -> None:
        self.frame: int | None = None
        self._found: dict[tuple[str, str], Finding] = {}
        self._seen: set[tuple[int | None, str, str]] = set()
        self._rules: dict[int | None, set[str]] = {}  # by frame

    def add(self, rule: str, what: str, line: int | None = None) -> None:
        """Note that the current frame breaks `rule`, or that this line of the file does."""
        if (self.frame, rule, what) in self._seen:
            return
        self._seen.add((self.frame, rule, what))
        self._rules.setdefault(self.frame, set()).add(rule)
        if known := self._found.get((rule, what)):
            known.count += 1
        else:
            self._found[rule, what] = finding(rule, what, self.frame)
            self._found[rule, what].line = line

    def has(self, rules: Iterable[str]) -> bool:
        """Whether the current frame is already known to break one of these rules."""
        return not self._rules.get(self.frame, set()).isdisjoint(rules)

    def in_order(self) -> list[Finding]:
        """Errors first, and each kind in the order of the frames."""
        return sorted(self._found.values(), key=lambda found: (found.severity, found.frame or 0))


def finding(rule: str, what: str, frame: int | None = None) -> Finding:
    """A finding with its rule's severity and consequence."""
    if rule in ERRORS:
        return Finding("error", rule, what, ERRORS[rule], frame)
    return Finding("warning", rule, what, WARNINGS.get(rule, TOLERATED), frame)


def has_error(findings: Iterable[Finding]) -> bool:
    """Whether any of them trips a client."""
    return any(found.severity == "error" for found in findings)


def quoted(value: object) -> str:
    """A server's value, short enough to stand in a sentence."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
