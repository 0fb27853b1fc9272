"""Turns cases into checks, picks among them, and runs them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from lmwire_conformance import judges
from lmwire_conformance.case import Case, load_cases
from lmwire_conformance.catalogue import built_in_cases, no_answer
from lmwire_conformance.frames import reframings
from lmwire_conformance.judges import Finding, Judge
from lmwire_conformance.outcome import SubjectFault, Unsupported
from lmwire_conformance.rules import RULES
from lmwire_conformance.subjects import Subject
from lmwire_conformance.wires import WIRES

Verdict = Literal["pass", "fail", "unsupported"]
_TRACE_RULES = ("MAP-3", "MAP-4", "MAP-7", "MAP-9", "MAP-19")
_NO_WRITER = ("bedrock", "ollama")
_CONTRADICTED = {"outcome": "failed", "error_code": "stream_assembly", "partial": None}


class Check(Struct, frozen=True):
    rule: str
    case: Case
    variant: str = ""
    judge: Judge = judges.as_expected
    after: Case | None = None  # says nothing new, and blames the wrong rule, if that case fails

    @property
    def id(self) -> str:
        return f"{self.rule}/{self.case.dialect}/{self.case.name}:{self.variant}".removesuffix(":")


class Result(Struct, frozen=True):
    check: Check
    verdict: Verdict
    findings: Sequence[Finding] = ()
    reason: str = ""  # why it is unsupported


def collect(
    folders: Iterable[str | os.PathLike[str]] = (),
    rules: Iterable[str] = (),
    dialects: Iterable[str] = (),
) -> list[Check]:
    """The checks of the built-in cases and the folders'. Raises ValueError if none is left."""
    added = [case for folder in dict.fromkeys(folders) for case in load_cases(folder)]
    for dialect in dict.fromkeys(case.dialect for case in added if case.dialect not in WIRES):
        added += no_answer(dialect)
    cases = [*built_in_cases(), *added]
    wanted = _known("rule", [rule.upper() for rule in rules], RULES)
    spoken = _known("dialect", list(dialects), dict.fromkeys(case.dialect for case in cases))
    checks = checks_of([case for case in cases if case.dialect in spoken])
    if chosen := [check for check in checks if check.rule in wanted]:
        return chosen
    raise ValueError(f"no check of {', '.join(wanted)} is for {', '.join(spoken)}")


def _known(kind: str, names: list[str], known: Iterable[str]) -> list[str]:
    for name in names:
        if name not in known:
            raise ValueError(f"no case is for the {kind} {name!r}; there are: {', '.join(known)}")
    return names or list(known)


def checks_of(cases: list[Case]) -> list[Check]:
    completes = {_stem(case): case for case in cases if case.kind == "complete" and _is_done(case)}
    checks = []
    for case in cases:
        checks.append(Check(case.rule, case))
        if case.kind != "stream" or case.extensions:
            continue
        # Where we are stricter than MAP, so is parity: those cases check both paths themselves.
        if (twin := completes.get(_stem(case))) and _is_done(case) and case.rule[:2] != "LW":
            checks.append(Check("PARITY", case, "", partial(judges.same_as_complete, twin)))
        checks += _on_an_answer(case) if _is_done(case) else []
        checks += _reshapings(case)
    return checks


def _stem(case: Case) -> tuple[str, str]:
    return case.dialect, os.path.splitext(case.name)[0]


def _is_done(case: Case) -> bool:
    return case.expect.get("outcome") == "done"


def _on_an_answer(case: Case) -> Iterator[Check]:
    for rule in _TRACE_RULES:
        yield Check(rule, case, "trace", partial(judges.keeps_trace_rule, rule))
    yield Check("LW-2", case, "cut", judges.notices_cuts, case)
    yield Check("LW-10", case, "damaged", judges.notices_damage, case)
    if case.dialect not in _NO_WRITER and not case.request.get("config"):
        yield Check("ROUND-TRIP", case, "", judges.survives_writing, case)


def _reshapings(case: Case) -> Iterator[Check]:
    # A failure may depend on the framing, as when an error comes outside it.
    bodies = case.reshaped | (reframings(case.body) if _is_done(case) else {})
    variants = {name: replace(case, body=body) for name, body in bodies.items()}
    sizes = [1] if len(case.body) < 8192 else [1, 2, 3, 61, 509]
    variants["rechunk"] = replace(case, extensions={"read_sizes": sizes})
    if case.contradicted:
        variants["contradict"] = replace(case, body=case.contradicted, expect=_CONTRADICTED)
    return (Check("MAP-20", each, name, after=case) for name, each in variants.items())


def run(check: Check, subject: Subject) -> Result:
    try:
        if check.after and not judges.passes(subject, check.after):
            raise Unsupported(f"the case itself fails: {Check(check.after.rule, check.after).id}")
        findings = check.judge(subject, check.case)
    except Unsupported as reason:
        return Result(check, "unsupported", reason=str(reason))
    except SubjectFault as fault:
        findings = [judges.fault_finding(fault)]
    return Result(check, "fail" if findings else "pass", findings)
