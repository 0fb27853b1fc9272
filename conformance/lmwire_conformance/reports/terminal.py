"""Progress, then each broken rule with its failures, then a line for each rule, then totals."""

from textwrap import fill, indent

from lmwire_adapters.cli.show import emit
from lmwire_conformance.cases.case import RULE_TEXTS, RULES, TOLERANCE
from lmwire_conformance.checks import Result
from lmwire_conformance.reports.results import Run, evidence, one_line, overall, reasons, summary

_MARKS = {"pass": "ok", "fail": "FAIL", "unsupported": "-"}
_SHOWN = 5  # failures of one rule: the rest mostly have the same cause
_WIDTH = max(map(len, RULES.values()))


def say(text: str = "") -> None:
    emit(text.encode() + b"\n")


def show_progress(results: list[Result], total: int) -> None:
    """A mark for every 50 checks, or at once for a failure."""
    if results[-1].failed:
        emit(b"F")
    elif len(results) % 50 == 0:
        emit(b".")
    if len(results) == total:
        say()


def show(run: Run, verbose: bool) -> None:
    """The whole report of a run. With `verbose`, no failure is left out."""
    for rule, results in run.by_rule().items():
        if failures := [result for result in results if result.failed]:
            _show_failures(rule, failures, verbose)
    _show_rules(run)
    _show_totals(run)


def _paragraph(text: str) -> None:
    say(fill(text, 100, break_on_hyphens=False))


def _show_failures(rule: str, failures: list[Result], verbose: bool) -> None:
    say(f"\n{rule}: {RULES[rule]}")
    _paragraph(RULE_TEXTS[rule])
    shown = failures if verbose else failures[:_SHOWN]
    for result in shown:
        say(f"\n  {result.verdict.upper()} {one_line(result.check.id)}")
        say(indent(evidence(result), "    "))
    if more := len(failures) - len(shown):
        say(f"\n  ... and {more} more of {rule}, which --verbose shows")


def _show_rules(run: Run) -> None:
    say()
    for rule, results in run.by_rule().items():
        if rule != TOLERANCE:
            say(f"{_MARKS[overall(results)]:5}{rule:11}{RULES[rule]:{_WIDTH}}  {summary(results)}")


def _show_totals(run: Run) -> None:
    say()
    for note in run.notes:
        _paragraph(one_line(note))
    for reason, count in reasons(run.results):
        say(f"{count} unsupported: {one_line(reason)}")
    if overall(run.results) == "fail":
        say("To run one check again and keep its bytes, add --case ID --save FILE.")
    if run.on_rules:
        say(f"{one_line(run.subject)}: {summary(run.on_rules)}")
    if run.on_tolerance:
        say(f"{one_line(run.subject)}, on broken servers: {summary(run.on_tolerance)}")
