"""What `lmwire conform` does."""

import argparse
import json
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from lmwire_adapters.cli.show import complain
from lmwire_conformance.checks import Check, Result, collect, run
from lmwire_conformance.reports import terminal
from lmwire_conformance.reports.data import as_json, as_junit
from lmwire_conformance.reports.page import as_html
from lmwire_conformance.reports.runs import Run, one_line, overall
from lmwire_conformance.subjects import OWN_COMMAND, Program, Subject
from lmwire_conformance.trace import check_trace
from lmwire_conformance.wires import WIRES

_REPORTS = {"json": as_json, "junit": as_junit, "html": as_html}


def conform(args: argparse.Namespace) -> int:
    try:
        return _check_trace(args.trace) if args.trace else _check_subjects(args)
    except BrokenPipeError:
        raise
    except (ValueError, OSError) as error:
        complain(f"lmwire: {error}")
        return 2


def _check_subjects(args: argparse.Namespace) -> int:
    checks = collect(args.cases, args.rule, args.dialect)
    with ExitStack() as stack:
        subjects = []
        for name in args.subject or ["lmwire"]:
            # lmwire too runs apart, so that a dialect that hangs costs one case.
            program = Program(OWN_COMMAND if name == "lmwire" else name, args.timeout)
            subjects.append(Subject(name, stack.enter_context(program)))
        runs = [_run_all(checks, subject, args.verbose) for subject in subjects]
    for option, render in _REPORTS.items():
        if path := getattr(args, option):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(render(runs), "utf-8")
    if any(overall(each.results) == "fail" for each in runs):
        return 1
    others = [check.case.dialect for check in checks if check.case.dialect not in WIRES]
    for each in runs:
        _insist_on_support(each, dict.fromkeys(args.dialect + others))
    return 0


def _insist_on_support(run: Run, dialects: Iterable[str]) -> None:
    """Passing must not stand in for what was asked for and never checked."""
    groups = {"the checks": run.results, "the added cases": run.by_rule().get("CASES", [])}
    for dialect in dialects:
        groups[f"the {dialect} checks"] = [
            r for r in run.results if r.check.case.dialect == dialect
        ]
    for what, results in groups.items():
        if results and overall(results) == "unsupported":
            raise ValueError(f"{run.subject} supports none of {what}: {results[0].reason}")


def _run_all(checks: list[Check], subject: Subject, verbose: bool) -> Run:
    version = subject.capabilities.impl_version
    terminal.say(one_line(f"{subject.name} {version}".strip() + f": {len(checks)} checks"))
    results: list[Result] = []
    for check in checks:
        results.append(run(check, subject))
        terminal.show_progress(results, len(checks))
    done = Run(subject.name, version, results)
    terminal.show_failures(done, verbose)
    terminal.show_rules(done)
    terminal.show_totals(done)
    return done


def _check_trace(file: str) -> int:
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    events = []
    for number, line in enumerate(data.splitlines(), 1):
        try:
            events += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{file}, line {number}: not one JSON event: {error}") from None
    violations = check_trace(events)
    for violation in violations:
        terminal.say(one_line(str(violation)))
    terminal.say(f"{len(events)} events, {len(violations)} violations")
    return int(bool(violations))
