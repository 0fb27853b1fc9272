"""What `lmwire conform` does: it chooses the kind of subject, and fills one report."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from lmwire import LMWireError
from lmwire_adapters.cli.show import complain
from lmwire_conformance.cases.case import CASES
from lmwire_conformance.cases.wires import WIRES
from lmwire_conformance.checks import AnyCheck, Check, Selectable, select
from lmwire_conformance.clients import cases as client_cases
from lmwire_conformance.clients.client import Client
from lmwire_conformance.clients.grading import Grader
from lmwire_conformance.dialects import checks as dialect_checks
from lmwire_conformance.dialects.checks import JudgedCheck, rules_with_no_case
from lmwire_conformance.dialects.subjects import OWN_COMMAND, Program, Subject
from lmwire_conformance.drivers import duties
from lmwire_conformance.drivers.driver import DUTIES, Driver, load
from lmwire_conformance.reports import BY_EVENT, BY_PROBE, BY_RULE, Layout, Report, write_file
from lmwire_conformance.reports.results import (
    CLIENT_VERDICTS,
    Finding,
    Result,
    Rule,
    Run,
    one_line,
    overall,
    verdict_on,
)
from lmwire_conformance.reports.terminal import say
from lmwire_conformance.servers.command import probe_server
from lmwire_conformance.trace import check_trace

_TIMEOUT = 10.0  # seconds for one reply
_TRACE = "TRACE"
_TRACE_RULES = {_TRACE: Rule("The events keep the rules that show in events alone")}


def conform(args: argparse.Namespace) -> int:
    """Returns the exit status."""
    try:
        return _conform(args)
    except BrokenPipeError:
        raise  # as under `| head`, which the command line ends quietly
    except (ValueError, OSError, LMWireError) as error:
        complain(f"lmwire: {error}")
        return 2


def _conform(args: argparse.Namespace) -> int:
    layout, check = _kind_of_subject(args)
    report = Report(layout, args.verbose)
    try:
        check(args, report)
    except _Unchecked:
        report.write(json=args.json, junit=args.junit, html=args.html)  # it shows what was skipped
        raise
    if report.runs:  # --list makes none
        report.write(json=args.json, junit=args.junit, html=args.html)
    return report.exit_status


def _kind_of_subject(
    args: argparse.Namespace,
) -> tuple[Layout, Callable[[argparse.Namespace, Report], None]]:
    """A kind is a layout, and a function that adds its runs to the report."""
    if args.driver:
        return BY_RULE, _check_drivers
    if args.server:
        return BY_PROBE, probe_server
    if args.trace:
        return BY_EVENT, _check_trace
    if args.client:
        return BY_RULE, _check_clients
    return BY_RULE, _check_subjects


# Dialects, and libraries that speak the vet protocol


def _check_subjects(args: argparse.Namespace, report: Report) -> None:
    checks = _selected(dialect_checks.collect, args)
    if args.list:
        _list(checks)
        return
    dialects = _dialects_asked_for(checks, args)
    # A choice of rules or cases leaves rules out on purpose, which needs no note.
    noted = [] if args.rule or args.case else dialects
    with ExitStack() as stack:
        subjects = []  # all are started first, so that a wrong command is told at once
        for name in args.subject or ["lmwire"]:
            # lmwire too runs apart, so that a dialect that hangs costs one case.
            command = OWN_COMMAND if name == "lmwire" else name
            program = stack.enter_context(Program(command, args.timeout or _TIMEOUT))
            subjects.append(Subject(name, program))
        for subject in subjects:
            run = Run(subject.name, subject.capabilities.impl_version, planned=len(checks))
            report.add(run, _judge(subject, checks, run, noted))
    _finish(report, dialects, args)


def _judge(
    subject: Subject, checks: list[JudgedCheck], run: Run, noted: list[str]
) -> Iterator[Result]:
    for check in checks:
        yield dialect_checks.run(check, subject)
    for dialect in noted:
        tested = [r.rule for r in run.results if r.dialect == dialect and not r.is_open]
        if note := rules_with_no_case(dialect, tested):
            run.notes.append(note)


# Clients


def _check_clients(args: argparse.Namespace, report: Report) -> None:
    if args.subject:
        raise ValueError("give --client or --subject, not both: they are checked on other cases")
    checks = _selected(client_cases.collect, args)
    if args.list:
        _list(checks)
        return
    for name in args.client:
        with Client(name, args.timeout or _TIMEOUT) as client:
            run = Run(client.name, verdicts=CLIENT_VERDICTS, planned=len(checks))
            report.add(run, _grade(client, checks, run))
    _finish(report, _dialects_asked_for(checks, args), args)


def _grade(client: Client, checks: list[Check], run: Run) -> Iterator[Result]:
    grader = Grader(client)
    yield from map(grader.run, checks)
    run.version, run.notes = client.version, grader.notes()  # known only from its replies
    if why := _unchecked(run, []):  # told at once, since the library may just not be installed
        raise ValueError(why)


# Drivers


def _check_drivers(args: argparse.Namespace, report: Report) -> None:
    for option in ("subject", "client", "server", "trace", "cases", "save", "model", "key_from"):
        if getattr(args, option):
            raise ValueError(f"--{option.replace('_', '-')} does not go with --driver")
    checks = select(DUTIES, args.rule, args.dialect, args.case, args.skip, duties.RULES)
    if args.list:
        _list(checks)
        return
    drivers = {name: Driver(load(name), args.timeout or _TIMEOUT) for name in args.driver}
    for name, driver in drivers.items():
        report.add(Run(name, rules=duties.RULES, planned=len(checks)), map(driver.check, checks))
    _finish(report, [], args)


# What those three share


class _Unchecked(ValueError):
    """The runs are whole and nothing failed, but something that was asked for had no verdict."""


def _selected(
    collect: Callable[[list[str]], list[AnyCheck]], args: argparse.Namespace
) -> list[AnyCheck]:
    if args.model or args.key_from:
        raise ValueError("--model and --key-from go with --server")
    checks = select(collect(args.cases), args.rule, args.dialect, args.case, args.skip)
    if args.save and not args.list and len(checks) != 1:
        raise ValueError(f"--save needs a --case that selects one check, not {len(checks)}")
    return checks


def _list(checks: Sequence[Selectable]) -> None:
    say("\n".join(one_line(check.id) for check in checks))


def _dialects_asked_for(checks: Sequence[Check], args: argparse.Namespace) -> list[str]:
    """Those that the user named, or brought cases of."""
    brought = [check.case.dialect for check in checks if check.case.dialect not in WIRES]
    return list(dict.fromkeys(args.dialect + brought))


def _finish(report: Report, dialects: list[str], args: argparse.Namespace) -> None:
    if args.save:
        _save_what_was_sent(args.save, report)
    if report.exit_status == 0:
        for run in report.runs:
            if why := _unchecked(run, dialects):
                raise _Unchecked(why)


def _save_what_was_sent(path: str, report: Report) -> None:
    """Each run has one result. Where they differ, the bytes of a failure are the ones wanted."""
    results = [run.results[0] for run in report.runs]
    case = max(results, key=lambda result: result.failed).sent
    assert case is not None
    if case.kind == "request":
        write_file(path, json.dumps(case.request, indent=1).encode())
    else:
        write_file(path, case.body)


def _unchecked(run: Run, dialects: list[str]) -> str:
    """What was asked for and never checked, for which passing must not stand in. Or ""."""
    groups = {"the checks": run.results, "the added cases": run.by_rule().get(CASES, [])}
    for dialect in dialects:
        groups[f"the {dialect} checks"] = [r for r in run.results if r.dialect == dialect]
    for what, results in groups.items():
        if results and overall(results) == "unsupported":
            return f"{run.subject} supports none of {what}: {results[0].reason}"
    return ""


# Traces


def _check_trace(args: argparse.Namespace, report: Report) -> None:
    file = args.trace
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    events = []
    for number, line in enumerate(data.splitlines(), 1):
        if not line.strip():
            continue
        try:
            events.append(json.loads(line))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{file}, line {number}: not one JSON event: {error}") from None
    findings = [Finding(str(violation)) for violation in check_trace(events)]
    result = Result(file, _TRACE, verdict_on(findings), findings, frames=len(events))
    report.add(Run(file, rules=_TRACE_RULES), [result])
