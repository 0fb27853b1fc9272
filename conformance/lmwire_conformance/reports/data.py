"""JSON and JUnit XML, for programs."""

import json
from itertools import chain
from xml.etree import ElementTree

from lmwire_conformance.cases.case import RULE_TEXTS, RULES, TOLERANCE, Json
from lmwire_conformance.cases.wires.turn import given
from lmwire_conformance.checks import Result
from lmwire_conformance.dialects.judges import Finding
from lmwire_conformance.reports.results import Run, evidence, explain, one_line


def as_json(runs: list[Run]) -> str:
    report = {"rules": RULES, "rule_texts": RULE_TEXTS, "subjects": [_run(run) for run in runs]}
    return json.dumps(report, indent=1) + "\n"


def _failures_first(run: Run) -> list[Result]:
    return sorted(chain(*run.by_rule().values()), key=lambda result: not result.failed)


def _run(run: Run) -> Json:
    entry: Json = {"subject": run.subject, "version": run.version}
    entry["totals"] = run.tally(run.on_rules)
    if run.on_tolerance:
        entry["tolerance"] = run.tally(run.on_tolerance)
    return entry | {"notes": run.notes, "checks": [_check(r) for r in _failures_first(run)]}


def _check(result: Result) -> Json:
    check = result.check
    return given(
        id=check.id,
        rule=check.rule,
        dialect=check.case.dialect,
        verdict=result.verdict,
        findings=[_finding(finding) for finding in result.findings] or None,
        reason=result.reason or None,
    )


def _finding(finding: Finding) -> Json:
    shown = ("what", "expected", "actual", "frame", "wire")
    return given(**{name: getattr(finding, name) for name in shown})


def as_junit(runs: list[Run]) -> str:
    root = ElementTree.Element("testsuites")
    for run in runs:
        name = one_line(run.subject)
        suite = ElementTree.SubElement(root, "testsuite", name=name, tests=str(len(run.results)))
        for result in _failures_first(run):
            names = {"classname": f"{name}.{result.check.rule}", "name": one_line(result.check.id)}
            _add_verdict(ElementTree.SubElement(suite, "testcase", names), result)
        suite.set("failures", str(len(suite.findall("testcase/failure"))))
        suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add_verdict(case: ElementTree.Element, result: Result) -> None:
    rule = result.check.rule
    if result.verdict == "unsupported":
        ElementTree.SubElement(case, "skipped", message=one_line(result.reason))
    elif result.failed and rule == TOLERANCE:  # no rule is broken, so a build must not fail
        ElementTree.SubElement(case, "skipped", message=result.verdict).text = evidence(result)
    elif result.failed:
        failure = ElementTree.SubElement(case, "failure", message=RULES[rule], type=result.verdict)
        failure.text = explain(result)
