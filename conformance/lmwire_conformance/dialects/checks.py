"""Turns cases into checks. Most checks are derived: a case is cut, resliced or sent back."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from lmwire_conformance.cases.case import CASES, COVERAGE, RULES, TOLERANCE, Case, load_folders
from lmwire_conformance.cases.catalogue import any_dialect, built_in_cases
from lmwire_conformance.cases.frames import reframings
from lmwire_conformance.cases.wires import WIRES
from lmwire_conformance.checks import Check, select
from lmwire_conformance.dialects import judges, next_turn
from lmwire_conformance.dialects.judges import READERS_OWN_CODES
from lmwire_conformance.dialects.subjects import Subject
from lmwire_conformance.harness import SubjectFault, Unsupported
from lmwire_conformance.reports.results import Finding, Result, verdict_on

_TRACE_RULES = ("MAP-3", "MAP-4", "MAP-7", "MAP-9", "MAP-19")
_NO_WRITER = ("bedrock", "ollama", "gemini_interactions", "bedrock_anthropic")
_CONTRADICTED = {"outcome": "failed", "error_code": "stream_assembly", "partial": None}


class JudgedCheck(Check, frozen=True):
    """A check, with the function that judges the subject's reply."""

    judge: judges.Judge = judges.as_expected
    after: Case | None = None  # says nothing new, and blames the wrong rule, if that case fails


def run(check: JudgedCheck, subject: Subject) -> Result:
    """Put one check to a subject."""
    try:
        if check.after and not judges.passes(subject, check.after):
            raise Unsupported(f"the case itself fails: {Check(check.after.rule, check.after).id}")
        findings = check.judge(subject, check.case)
    except Unsupported as reason:
        return check.result("unsupported", reason=str(reason))
    except SubjectFault as fault:
        findings = [judges.fault_finding(fault)]
    return check.result(verdict_on(findings), findings)


def collect(
    folders: Iterable[str | os.PathLike[str]] = (),
    rules: Iterable[str] = (),
    dialects: Iterable[str] = (),
) -> list[JudgedCheck]:
    """The checks of the built-in cases and the folders'. Raises ValueError if none is left."""
    added = load_folders(folders)
    checks = _checks_of([*built_in_cases(), *added])
    for dialect in dict.fromkeys(case.dialect for case in added if case.dialect not in WIRES):
        checks += _on_a_new_dialect(dialect, [case for case in added if case.dialect == dialect])
    return select(checks, rules, dialects)


def _on_a_new_dialect(dialect: str, cases: list[Case]) -> Iterator[JudgedCheck]:
    """The suite has no cases for this wire, so the author's own must be enough."""
    for case in any_dialect.no_answer(dialect):
        yield from _checks_of([case])
    for case in any_dialect.requests(dialect):
        yield JudgedCheck(case.rule, case, judge=next_turn.sends_the_request)
    yield from _coverage_checks(dialect, cases)


def _checks_of(cases: list[Case]) -> list[JudgedCheck]:
    completes = {_stem(case): case for case in cases if case.kind == "complete" and case.is_done}
    checks = []
    for case in cases:
        checks.append(JudgedCheck(case.rule, case))
        if case.rule == CASES:
            checks += _on_an_added_case(case)
        if case.kind != "stream" or case.extensions:
            continue
        # Where we are stricter than MAP, so is parity: those cases check both paths themselves.
        is_stricter = case.rule.startswith("LW")
        twin = completes.get(_stem(case))
        if twin and case.is_done and not is_stricter:
            checks.append(JudgedCheck("PARITY", case, "", partial(judges.same_as_complete, twin)))
        if case.is_done:
            checks += _on_an_answer(case)
        checks += _reshapings(case)
    return checks


def _stem(case: Case) -> tuple[str, str]:
    return case.dialect, os.path.splitext(case.name)[0]


def _on_an_added_case(case: Case) -> Iterator[JudgedCheck]:
    """These catch what an author is likely to leave out of both the reader and `expect`."""
    if case.is_done:
        if "keeps" not in case.expect and next_turn.signatures(case.body):
            yield JudgedCheck("LW-19", case, "signatures", next_turn.keeps_signatures, case)
        yield JudgedCheck("MAP-7", case, "next-turn", next_turn.sends_the_answer_back, case)
    elif case.kind == "stream" and case.expect.get("outcome") == "failed":
        may_be_the_providers = case.expect.get("error_code") not in judges.READERS_OWN_CODES
        if may_be_the_providers and judges.error_frame(case):
            yield JudgedCheck("LW-4", case, "cause", judges.reads_the_error_frame, case)


def _on_an_answer(case: Case) -> Iterator[JudgedCheck]:
    for rule in _TRACE_RULES:
        yield JudgedCheck(rule, case, "trace", partial(judges.keeps_trace_rule, rule))
    yield JudgedCheck("LW-2", case, "cut", judges.notices_cuts, case)
    yield JudgedCheck("LW-10", case, "damaged", judges.notices_damage, case)
    if case.dialect not in _NO_WRITER and not case.request.get("config"):
        yield JudgedCheck("ROUND-TRIP", case, "", judges.survives_writing, case)


def _reshapings(case: Case) -> Iterator[JudgedCheck]:
    bodies = dict(case.reshaped)
    if case.is_done:  # a failure may depend on the framing, as when an error comes outside it
        bodies |= reframings(case.body)
    variants = {name: replace(case, body=body) for name, body in bodies.items()}
    sizes = [1]
    if len(case.body) >= 8192:  # a byte at a time would be slow, so sizes that never line up
        sizes = [1, 2, 3, 61, 509]
    variants["rechunk"] = replace(case, extensions={"read_sizes": sizes})
    if case.contradicted:
        variants["contradict"] = replace(case, body=case.contradicted, expect=_CONTRADICTED)
    return (JudgedCheck("MAP-20", each, name, after=case) for name, each in variants.items())


# Whether a new dialect's cases are enough to call it checked.
#
# A reader that ignores error frames, or always says `stop`, is right on every happy answer. So a
# folder with nothing else fails these checks, each of which says what case to add.

# `tool_call` is not here, since the machine works it out from the calls whatever the reader says.
_CUT_SHORT = ("length", "content_filter", "pause")


def _coverage_checks(dialect: str, cases: list[Case]) -> Iterator[JudgedCheck]:
    """One check for each thing that the dialect's cases must test."""
    by_name = {"errors": _errors, "endings": _endings, "request-writer": _request_writer}
    for name, judge in by_name.items():
        case = Case(COVERAGE, dialect, name, "stream", {})
        yield JudgedCheck(COVERAGE, case, judge=partial(judge, cases))


def rules_with_no_case(dialect: str, tested: Iterable[str]) -> str:
    """A sentence that names the rules other than those tested on the dialect, or ""."""
    covered = {*tested, CASES, COVERAGE, TOLERANCE}
    missing = [rule for rule in RULES if rule not in covered]
    return f"Rules with no case for {dialect}: {', '.join(missing)}." if missing else ""


def _errors(cases: list[Case], subject: Subject, check: Case) -> list[Finding]:
    subject.need(check.dialect, "replay_stream")
    for case in cases:
        if case.kind != "stream" or case.expect.get("outcome") != "failed":
            continue
        # An ignored error frame fails too, as a cut stream, so the code must be the provider's.
        with suppress(SubjectFault):
            code = case.expect.get("error_code") or subject.read(case)["error_code"]
            if code and code not in READERS_OWN_CODES:
                return []
    wanted = 'a stream with an error frame, "outcome": "failed" and the "error_code" that it gives'
    return [Finding("errors are untested", wanted, "no stream fails with the provider's error")]


def _endings(cases: list[Case], subject: Subject, check: Case) -> list[Finding]:
    subject.need(check.dialect, "replay_stream")
    streams = [case for case in cases if case.kind == "stream" and case.is_done]
    reasons = {case.expect.get("finish_reason") for case in streams}
    findings = []
    if reasons.isdisjoint(("stop", "tool_call")):
        wanted = 'a stream with "outcome": "done" and "finish_reason": "stop"'
        findings.append(Finding("a normal ending is untested", wanted, "no case expects one"))
    if reasons.isdisjoint(_CUT_SHORT):
        wanted = 'a stream with "outcome": "done" and "finish_reason": "length"'
        findings.append(Finding("an answer cut short is untested", wanted, "no case expects one"))
    return findings


def _request_writer(cases: list[Case], subject: Subject, check: Case) -> list[Finding]:
    next_turn.need_a_writer(subject, check.dialect)
    why = "no case is an answer"
    for case in cases:
        if not case.is_done:
            continue
        try:
            next_turn.sends_the_answer_back(subject, case)
            return []  # what it found is that check's to report
        except (Unsupported, SubjectFault) as reason:
            why = str(reason)
    wanted = "an answer that can be sent back in the next request"
    return [Finding("the request writer is untested", wanted, why)]
