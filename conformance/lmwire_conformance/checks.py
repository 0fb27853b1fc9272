"""A check is one question put to a subject about one case. A result is the verdict on it."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from lmwire_conformance.cases.case import RULES, Case
from lmwire_conformance.dialects import judges
from lmwire_conformance.dialects.judges import Finding, Judge, fault_finding
from lmwire_conformance.dialects.subjects import Subject
from lmwire_conformance.harness import SubjectFault, Unsupported

# A subject passes or fails. A client is graded more finely, by whether its user would notice.
Verdict = Literal["pass", "fail", "right", "loud failure", "silently wrong", "unsupported"]


class Check(Struct, frozen=True):
    """A case, the rule that it tests, and the function that judges the subject's reply."""

    rule: str
    case: Case
    variant: str = ""
    judge: Judge = judges.as_expected
    after: Case | None = None  # says nothing new, and blames the wrong rule, if that case fails

    @property
    def id(self) -> str:
        return f"{self.rule}/{self.case.dialect}/{self.case.name}:{self.variant}".removesuffix(":")


class Result(Struct, frozen=True):
    """The verdict on a check, with what was found wrong."""

    check: Check
    verdict: Verdict
    findings: Sequence[Finding] = ()
    reason: str = ""  # why it is unsupported

    @property
    def failed(self) -> bool:
        return bool(self.findings)

    @property
    def sent(self) -> Case:
        """The case as the subject got it. A judge may have cut it, or made a request of it."""
        for finding in self.findings:
            if finding.sent is not None:
                return finding.sent
        return self.check.case


def run(check: Check, subject: Subject) -> Result:
    """Put one check to a subject."""
    try:
        if check.after and not judges.passes(subject, check.after):
            raise Unsupported(f"the case itself fails: {Check(check.after.rule, check.after).id}")
        findings = check.judge(subject, check.case)
    except Unsupported as reason:
        return Result(check, "unsupported", reason=str(reason))
    except SubjectFault as fault:
        findings = [fault_finding(fault)]
    return Result(check, "fail" if findings else "pass", findings)


def select(
    checks: list[Check],
    rules: Iterable[str] = (),
    dialects: Iterable[str] = (),
    ids: Sequence[str] = (),
    skipped: Sequence[str] = (),
) -> list[Check]:
    """The checks that pass every filter. Raises ValueError if a filter matches nothing."""
    wanted = _known("rule", [rule.upper() for rule in rules], RULES)
    spoken = _known("dialect", list(dialects), dict.fromkeys(c.case.dialect for c in checks))
    chosen = [check for check in checks if check.rule in wanted and check.case.dialect in spoken]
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


def _matching(checks: list[Check], patterns: Sequence[str]) -> set[str]:
    ids = [check.id for check in checks]
    matched = set()
    for pattern in patterns:
        found = {id for id in ids if id == pattern or fnmatchcase(id, pattern)}
        if not found:
            raise ValueError(f"no check has the id {pattern!r}; --list prints the ids")
        matched |= found
    return matched
