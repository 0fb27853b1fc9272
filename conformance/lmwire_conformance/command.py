"""What `lmwire conform` does."""

import argparse
import json
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from lmwire import LMWireError
from lmwire_adapters.cli.show import complain
from lmwire_conformance.cases.case import CASES
from lmwire_conformance.cases.wires import WIRES
from lmwire_conformance.checks import Check, Result, run, select
from lmwire_conformance.clients import cases as client_cases
from lmwire_conformance.clients.client import Client
from lmwire_conformance.clients.grading import Grader
from lmwire_conformance.dialects.checks import collect, rules_with_no_case
from lmwire_conformance.dialects.subjects import OWN_COMMAND, Program, Subject
from lmwire_conformance.reports import terminal
from lmwire_conformance.reports.data import as_json, as_junit
from lmwire_conformance.reports.page import as_html
from lmwire_conformance.reports.results import CLIENT_VERDICTS, Run, one_line, overall
from lmwire_conformance.servers.command import probe_server
from lmwire_conformance.trace import check_trace

_TIMEOUT = 10.0  # seconds for one reply
_REPORTS = {"json": as_json, "junit": as_junit, "html": as_html}


def conform(args: argparse.Namespace) -> int:
    try:
        if args.server:
            return probe_server(args)
        return _check_trace(args.trace) if args.trace else _check_all(args)
    except BrokenPipeError:
        raise
    except (ValueError, OSError, LMWireError) as error:
        complain(f"lmwire: {error}")
        return 2


def _check_all(args: argparse.Namespace) -> int:
    if args.model or args.key_from:
        raise ValueError("--model and --key-from go with --server")
    if args.client and args.subject:
        raise ValueError("give --client or --subject, not both: they are checked on other cases")
    checks = client_cases.collect(args.cases) if args.client else collect(args.cases)
    checks = select(checks, args.rule, args.dialect, args.case, args.skip)
    if args.list:
        terminal.say("\n".join(one_line(check.id) for check in checks))
        return 0
    if args.save and len(checks) != 1:
        raise ValueError(f"--save needs a --case that selects one check, not {len(checks)}")
    others = [check.case.dialect for check in checks if check.case.dialect not in WIRES]
    dialects = list(dict.fromkeys(args.dialect + others))  # those that the user named or brought
    runs = _run_clients(checks, args) if args.client else _run_subjects(checks, dialects, args)
    _write_files(runs, args)
    if any(overall(each.on_rules) == "fail" for each in runs):
        return 1
    for each in runs:
        _insist_on_support(each, dialects)
    return 0


def _run_subjects(checks: list[Check], dialects: list[str], args: argparse.Namespace) -> list[Run]:
    with ExitStack() as stack:
        subjects = []
        for name in args.subject or ["lmwire"]:
            # lmwire too runs apart, so that a dialect that hangs costs one case.
            program = Program(OWN_COMMAND if name == "lmwire" else name, args.timeout or _TIMEOUT)
            subjects.append(Subject(name, stack.enter_context(program)))
        runs = []
        for subject in subjects:
            version = subject.capabilities.impl_version
            results = _results(f"{subject.name} {version}", checks, partial(run, subject=subject))
            notes = [] if args.rule or args.case else _rules_with_no_case(results, dialects)
            runs.append(Run(subject.name, version, results, notes))
            terminal.show(runs[-1], args.verbose)
        return runs


def _run_clients(checks: list[Check], args: argparse.Namespace) -> list[Run]:
    runs = []
    for name in args.client:
        with Client(name, args.timeout or _TIMEOUT) as client:
            grader = Grader(client)
            results = _results(client.name, checks, grader.run)
        runs.append(Run(client.name, client.version, results, grader.notes(), CLIENT_VERDICTS))
        _insist_on_support(runs[-1], [])  # at once, since the library may just not be installed
        terminal.show(runs[-1], args.verbose)
    return runs


def _results(title: str, checks: list[Check], run_one: Callable[[Check], Result]) -> list[Result]:
    terminal.say(f"{one_line(title.strip())}: {len(checks)} checks")
    results = []
    for check in checks:
        results.append(run_one(check))
        terminal.show_progress(results, len(checks))
    return results


def _rules_with_no_case(results: list[Result], dialects: list[str]) -> list[str]:
    ran = [result.check for result in results if result.verdict != "unsupported"]
    notes = (rules_with_no_case(dialect, ran) for dialect in dialects)
    return [note for note in notes if note]


def _write_files(runs: list[Run], args: argparse.Namespace) -> None:
    for option, render in _REPORTS.items():
        if path := getattr(args, option):
            _write(path, render(runs).encode())
    if args.save:
        results = [each.results[0] for each in runs]
        case = max(results, key=lambda result: result.failed).sent
        is_request = case.kind == "request"
        _write(args.save, json.dumps(case.request, indent=1).encode() if is_request else case.body)


def _write(path: str, data: bytes) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


def _insist_on_support(run: Run, dialects: list[str]) -> None:
    """Passing must not stand in for what was asked for and never checked."""
    groups = {"the checks": run.results, "the added cases": run.by_rule().get(CASES, [])}
    for dialect in dialects:
        groups[f"the {dialect} checks"] = [
            r for r in run.results if r.check.case.dialect == dialect
        ]
    for what, results in groups.items():
        if results and overall(results) == "unsupported":
            raise ValueError(f"{run.subject} supports none of {what}: {results[0].reason}")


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
