"""A check is one question about one case. The command's filters choose among them."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Protocol, TypeVar

from msgspec import Struct

from lmwire_conformance.cases.case import RULES, Case
from lmwire_conformance.reports.results import Finding, Result, Verdict


class Check(Struct, frozen=True):
    """A case, and the rule that it tests."""

    rule: str
    case: Case
    variant: str = ""  # names what is done to the case, if the check is derived from it

    @property
    def id(self) -> str:
        return f"{self.rule}/{self.case.dialect}/{self.case.name}:{self.variant}".removesuffix(":")

    @property
    def dialect(self) -> str:
        return self.case.dialect

    def result(
        self, verdict: Verdict, findings: Sequence[Finding] = (), reason: str = ""
    ) -> Result:
        return Result(self.id, self.rule, verdict, findings, reason, self.case.dialect, self.case)


class Selectable(Protocol):
    """What the filters go by. A driver's checks have these, and no case."""

    @property
    def id(self) -> str: ...
    @property
    def rule(self) -> str: ...
    @property
    def dialect(self) -> str: ...


AnyCheck = TypeVar("AnyCheck", bound=Selectable)


def select(
    checks: list[AnyCheck],
    rules: Iterable[str] = (),
    dialects: Iterable[str] = (),
    ids: Sequence[str] = (),
    skipped: Sequence[str] = (),
    known_rules: Iterable[str] = RULES,
) -> list[AnyCheck]:
    """The checks that pass every filter. Raises ValueError if a filter matches nothing."""
    wanted = _known("rule", [rule.upper() for rule in rules], known_rules)
    spoken = _known("dialect", list(dialects), dict.fromkeys(c.dialect for c in checks))
    chosen = [check for check in checks if check.rule in wanted and check.dialect in spoken]
    if not chosen:
        raise ValueError(f"no check of {', '.join(wanted)} is for {', '.join(spoken)}")
    kept = _matching(chosen, ids or ["*"]) - _matching(checks, skipped)
    if not kept:
        raise ValueError("every check is skipped")
    return [check for check in chosen if check.id in kept]


def _known(kind: str, names: list[str], known: Iterable[str]) -> list[str]:
    for name in names:
        if name not in known:
            raise ValueError(f"no case is for the {kind} {name!r}; there are: {', '.join(known)}")
    return names or list(known)


def _matching(checks: Sequence[Selectable], patterns: Sequence[str]) -> set[str]:
    ids = [check.id for check in checks]
    matched = set()
    for pattern in patterns:
        found = {id for id in ids if id == pattern or fnmatchcase(id, pattern)}
        if not found:
            raise ValueError(f"no check has the id {pattern!r}; --list prints the ids")
        matched |= found
    return matched
