"""Progress, then expected against actual for each failure, then a line for each rule."""

from textwrap import indent

from lmwire_adapters.cli.show import emit
from lmwire_conformance.checks import Result
from lmwire_conformance.reports.runs import Run, explain, one_line, overall, reasons, summary
from lmwire_conformance.rules import RULES

_MARKS = {"pass": "ok", "fail": "FAIL", "unsupported": "-"}
_SHOWN = 5  # failures of one rule: the rest mostly have the same cause
_WIDTH = max(map(len, RULES.values()))


def say(text: str = "") -> None:
    emit(text.encode() + b"\n")


def show_rules(run: Run) -> None:
    say()
    for rule, results in run.by_rule().items():
        say(f"{_MARKS[overall(results)]:5}{rule:11}{RULES[rule]:{_WIDTH}}  {summary(results)}")


def show_failures(run: Run, verbose: bool) -> None:
    for rule, results in run.by_rule().items():
        failures = [result for result in results if result.verdict == "fail"]
        shown = failures if verbose else failures[:_SHOWN]
        for result in shown:
            say(f"\nFAIL {one_line(result.check.id)}\n{indent(explain(result), '  ')}")
        if more := len(failures) - len(shown):
            say(f"\n... and {more} more of {rule}, which --verbose shows")


def show_totals(run: Run) -> None:
    say()
    for reason, count in reasons(run.results):
        say(f"{count} unsupported: {one_line(reason)}")
    say(f"{one_line(run.subject)}: {summary(run.results)}")


def show_progress(results: list[Result], total: int) -> None:
    """A mark for every 50 checks, or at once for a failure."""
    if results[-1].verdict == "fail":
        emit(b"F")
    elif len(results) % 50 == 0:
        emit(b".")
    if len(results) == total:
        say()
