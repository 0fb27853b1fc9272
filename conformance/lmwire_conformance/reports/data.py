"""JSON and JUnit XML, for programs."""

import json
from itertools import chain
from xml.etree import ElementTree

from lmwire_conformance.cases.case import TOLERANCE, Json
from lmwire_conformance.cases.wires.turn import given
from lmwire_conformance.reports.results import Finding, Result, Run, evidence, explain, one_line


def as_json(runs: list[Run]) -> str:
    """The rules, and each subject's totals and checks."""
    rules = {id: rule for run in runs for id, rule in run.rules.items()}
    report = {
        "rules": {id: rule.title for id, rule in rules.items()},
        "rule_texts": {id: rule.text for id, rule in rules.items()},
        "subjects": [_run(run) for run in runs],
    }
    return json.dumps(report, indent=1) + "\n"


def probes_as_json(runs: list[Run]) -> str:
    """The model, and each probe in the order in which it ran."""
    probes = [
        {
            "dialect": run.subject,
            "id": result.id,
            "verdict": result.verdict,
            "not_shown": result.reason,
            "findings": [_finding(finding) for finding in result.findings],
        }
        for run in runs
        for result in run.results
    ]
    return json.dumps({"model": runs[0].version, "probes": probes}, indent=1) + "\n"


def responses_as_json(runs: list[Run]) -> str:
    """A line for each saved response."""
    lines = []
    for run in runs:
        for result in run.results:
            findings = [_finding(finding) for finding in result.findings]
            entry = {"dialect": result.dialect, "frames": result.frames, "findings": findings}
            lines.append(json.dumps(entry, ensure_ascii=False) + "\n")
    return "".join(lines)


def _failures_first(run: Run) -> list[Result]:
    return sorted(chain(*run.by_rule().values()), key=lambda result: not result.failed)


def _run(run: Run) -> Json:
    entry: Json = {"subject": run.subject, "version": run.version}
    entry["totals"] = run.tally(run.on_rules)
    if run.on_tolerance:
        entry["tolerance"] = run.tally(run.on_tolerance)
    entry["notes"] = run.notes
    entry["checks"] = [_check(result) for result in _failures_first(run)]
    return entry


def _check(result: Result) -> Json:
    return given(
        id=result.id,
        rule=result.rule,
        dialect=result.dialect,
        verdict=result.verdict,
        findings=[_finding(finding) for finding in result.findings] or None,
        reason=result.reason or None,
    )


def _finding(finding: Finding) -> Json:
    if not finding.rule:
        compared = ("what", "expected", "actual", "frame", "wire")
        return given(**{name: getattr(finding, name) for name in compared})
    # A contract's finding has all of its keys, even those that are null.
    names = ("severity", "rule", "what", "breaks", "frame", "count", "line")
    return {name: getattr(finding, name) for name in names} | {"excerpt": finding.wire or ""}


def as_junit(runs: list[Run]) -> str:
    """A suite for each run, and a test case for each result."""
    root = ElementTree.Element("testsuites")
    for run in runs:
        name = one_line(run.subject)
        suite = ElementTree.SubElement(root, "testsuite", name=name, tests=str(len(run.results)))
        for result in _failures_first(run):
            names = {"classname": f"{name}.{result.rule}", "name": one_line(result.id)}
            _add_verdict(ElementTree.SubElement(suite, "testcase", names), result, run)
        suite.set("failures", str(len(suite.findall("testcase/failure"))))
        suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add_verdict(case: ElementTree.Element, result: Result, run: Run) -> None:
    if result.is_open:
        ElementTree.SubElement(case, "skipped", message=one_line(result.reason))
    if not result.failed:
        if result.findings:  # JUnit has no warnings, so they stand as the test's output
            ElementTree.SubElement(case, "system-out").text = evidence(result)
    elif result.rule == TOLERANCE:  # no rule is broken, so a build must not fail
        ElementTree.SubElement(case, "skipped", message=result.verdict).text = evidence(result)
    else:
        title = run.rules[result.rule].title
        failure = ElementTree.SubElement(case, "failure", message=title, type=result.verdict)
        failure.text = explain(result, run.rules)
