"""JSON and JUnit XML, for programs."""

import json
from xml.etree import ElementTree

import msgspec

from lmwire_conformance.case import Json
from lmwire_conformance.checks import Result
from lmwire_conformance.reports.runs import Run, explain, one_line, tally
from lmwire_conformance.rules import RULES


def as_json(runs: list[Run]) -> str:
    subjects = [
        {
            "subject": run.subject,
            "version": run.version,
            "totals": tally(run.results),
            "checks": [_check(result) for result in run.results],
        }
        for run in runs
    ]
    return json.dumps({"rules": RULES, "subjects": subjects}, indent=1) + "\n"


def _check(result: Result) -> Json:
    check = result.check
    entry = {"id": check.id, "rule": check.rule, "dialect": check.case.dialect}
    notes = {"findings": msgspec.to_builtins(result.findings), "reason": result.reason}
    return {**entry, "verdict": result.verdict, **{k: v for k, v in notes.items() if v}}


def as_junit(runs: list[Run]) -> str:
    root = ElementTree.Element("testsuites")
    for run in runs:
        counts, name = tally(run.results), one_line(run.subject)
        totals = {
            "tests": len(run.results),
            "failures": counts["fail"],
            "skipped": counts["unsupported"],
        }
        suite = ElementTree.SubElement(
            root, "testsuite", {k: str(n) for k, n in totals.items()}, name=name
        )
        for result in run.results:
            names = {"classname": f"{name}.{result.check.rule}", "name": one_line(result.check.id)}
            case = ElementTree.SubElement(suite, "testcase", names)
            if result.verdict == "fail":
                message = RULES[result.check.rule]
                ElementTree.SubElement(case, "failure", message=message).text = explain(result)
            elif result.verdict == "unsupported":
                ElementTree.SubElement(case, "skipped", message=one_line(result.reason))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
