"""Whether a new dialect's cases are enough to call it checked.

A reader that ignores error frames, or always says `stop`, is right on every happy answer. So a
folder with nothing else fails these checks, each of which says what case to add.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from lmwire_conformance import next_turn
from lmwire_conformance.case import Case
from lmwire_conformance.checks import Check
from lmwire_conformance.findings import Finding
from lmwire_conformance.judges import READERS_OWN_CODES
from lmwire_conformance.outcome import SubjectFault, Unsupported
from lmwire_conformance.rules import CASES, COVERAGE, RULES, TOLERANCE
from lmwire_conformance.subjects import Subject

# `tool_call` is not here, since the machine works it out from the calls whatever the reader says.
_CUT_SHORT = ("length", "content_filter", "pause")


def checks(dialect: str, cases: list[Case]) -> Iterator[Check]:
    """One check for each thing that the dialect's cases must test."""
    judges = {"errors": _errors, "endings": _endings, "request-writer": _request_writer}
    for name, judge in judges.items():
        case = Case(COVERAGE, dialect, name, "stream", {})
        yield Check(COVERAGE, case, judge=partial(judge, cases))


def rules_with_no_case(dialect: str, checks: Iterable[Check]) -> str:
    """A sentence that names the rules of which none of the checks tests the dialect, or ""."""
    tested = {check.rule for check in checks if check.case.dialect == dialect}
    missing = [rule for rule in RULES if rule not in {*tested, CASES, COVERAGE, TOLERANCE}]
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
