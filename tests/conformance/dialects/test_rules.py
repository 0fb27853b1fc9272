"""lmwire keeps every rule, and every rule catches a subject that does not."""

from collections import Counter

import pytest

from lmwire_conformance.cases.case import COVERAGE, RULE_TEXTS, RULES, TOLERANCE
from lmwire_conformance.dialects.checks import collect, run
from lmwire_conformance.dialects.subjects import Subject
from lmwire_conformance.reports.results import explain
from tests.conformance.dialects.faults import FAULTS, broken, on_body, on_events, respelt
from tests.support import ROOT, SHARED, needs_recordings

CHECKS = collect([ROOT / "tests" / "cases"])
BY_ID = {check.id: check for check in CHECKS}
LMWIRE = Subject.of()
# The other two are for new dialects and for clients, and are tested with those.
FOR_SUBJECTS = [rule for rule in RULES if rule not in (COVERAGE, TOLERANCE)]


def results(subject, rule):
    return [run(check, subject) for check in CHECKS if check.rule == rule]


def not_passed(results):
    return {r.id: r.reason or explain(r) for r in results if r.verdict != "pass"}


@pytest.mark.parametrize("rule", FOR_SUBJECTS)
def test_lmwire_passes(rule):
    assert not_passed(results(LMWIRE, rule)) == {}


@needs_recordings
def test_lmwire_passes_on_the_recordings():
    checks = collect([SHARED / "recordings"])
    failed = not_passed(run(check, LMWIRE) for check in checks if check.rule == "CASES")
    assert failed == {}
    derived = [check for check in checks if check.variant in ("next-turn", "signatures", "cause")]
    assert [check.id for check in derived if run(check, LMWIRE).failed] == []


@pytest.mark.parametrize("rule", FOR_SUBJECTS)
def test_a_broken_subject_is_caught(rule):
    subject = broken(FAULTS[rule])
    outcomes = (run(check, subject) for check in CHECKS if check.rule == rule)
    failures = (r for r in outcomes if r.verdict == "fail" and "reply" not in r.findings[0].what)
    # For what the fault did: not for a crash, and not where lmwire fails too.
    assert any(run(BY_ID[result.id], LMWIRE).verdict == "pass" for result in failures)


def test_a_subject_that_keeps_only_to_map_misses_only_our_rules():
    ours = {rule for rule in RULES if rule.startswith("LW-")}
    subject = broken(*(FAULTS[rule] for rule in RULES if rule in ours))
    failed = [check for check in collect() if run(check, subject).verdict == "fail"]
    assert {check.rule for check in failed if run(check, LMWIRE).verdict == "pass"} == ours


def test_ids_are_unique():
    assert [id for id, count in Counter(check.id for check in CHECKS).items() if count > 1] == []


def test_the_docs_state_every_rule():
    assert {check.rule for check in CHECKS} == set(FOR_SUBJECTS)
    assert RULE_TEXTS["MAP-2"].startswith("If the model says nothing, the response still")
    assert all(RULE_TEXTS.values())


def test_a_wrong_text_names_its_frame():
    subject = broken(on_body(lambda body: body.replace(b"tide at", b"time at")))
    (finding,) = run(BY_ID["MAP-9/anthropic/text.stream"], subject).findings
    assert (finding.what, finding.frame) == ("text", 4)
    assert "tide at 6" in finding.wire


def test_a_broken_trace_names_its_event_and_frame():
    subject = broken(on_events(lambda events: events.insert(3, events[0])))
    (finding,) = run(BY_ID["MAP-4/openai_chat/text.stream:trace"], subject).findings
    assert (finding.what, finding.actual) == ("event 4", "a second start")


def test_a_response_must_be_what_its_events_assemble_to():
    subject = broken(respelt("events", "Brest", "Cork"))
    (finding,) = run(BY_ID["MAP-9/gemini/text.stream:trace"], subject).findings
    assert "Cork" in finding.expected and "Brest" in finding.actual


def test_a_failed_case_is_not_blamed_on_its_reshapings():
    subject = broken(FAULTS["LW-7"])
    assert run(BY_ID["LW-7/anthropic/pause.stream"], subject).verdict == "fail"
    assert run(BY_ID["MAP-20/anthropic/pause.stream:split"], subject).verdict == "unsupported"
