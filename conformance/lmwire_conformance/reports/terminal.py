"""Results as text. Each `show_` function is one layout."""

from collections.abc import Iterable, Iterator
from textwrap import fill, indent

from lmwire_adapters.cli.show import emit
from lmwire_conformance.cases.case import TOLERANCE
from lmwire_conformance.reports.results import (
    Finding,
    Result,
    Run,
    evidence,
    headline,
    one_line,
    overall,
    reasons,
    summary,
)

_MARKS = {"pass": "ok", "fail": "FAIL", "unsupported": "-"}
# How many of one rule are shown without --verbose. The rest mostly have the same cause.
_MOST_FAILURES, _MOST_FINDINGS = 5, 10
_CHECKS_PER_DOT = 50


def say(text: str = "") -> None:
    emit(text.encode() + b"\n")


def show_by_rule(run: Run, coming: Iterator[Result], verbose: bool) -> None:
    """Progress, then each broken rule with its failures, then a line a rule, then totals."""
    title = f"{run.subject} {run.version}".strip()
    say(f"{one_line(title)}: {run.planned} checks")
    for number, result in enumerate(coming, 1):
        if result.failed:
            emit(b"F")
        elif number % _CHECKS_PER_DOT == 0:
            emit(b".")
        if number == run.planned:
            say()
    for rule, results in run.by_rule().items():
        if failures := [result for result in results if result.failed]:
            say(f"\n{rule}: {run.rules[rule].title}")
            _say_paragraph(run.rules[rule].text)
            _say_failures(rule, failures, verbose)
    _say_rules(run)
    _say_totals(run)


def _say_paragraph(text: str) -> None:
    say(fill(text, 100, break_on_hyphens=False))


def _say_failures(rule: str, failures: list[Result], verbose: bool) -> None:
    shown = failures if verbose else failures[:_MOST_FAILURES]
    for result in shown:
        say(f"\n  {result.verdict.upper()} {one_line(result.id)}")
        say(indent(evidence(result), "    "))
    if more := len(failures) - len(shown):
        say(f"\n  ... and {more} more of {rule}, which --verbose shows")


def _say_rules(run: Run) -> None:
    say()
    width = max(len(rule.title) for rule in run.rules.values())
    for rule, results in run.by_rule().items():
        if rule != TOLERANCE:
            mark = _MARKS[overall(results)]
            say(f"{mark:5}{rule:11}{run.rules[rule].title:{width}}  {summary(results)}")


def _say_totals(run: Run) -> None:
    say()
    for note in run.notes:
        _say_paragraph(one_line(note))
    for reason in reasons(run.results):
        say(one_line(reason))
    if any(result.failed and result.case for result in run.results):
        say("To run one check again and keep its bytes, add --case ID --save FILE.")
    if run.on_rules:
        say(f"{one_line(run.subject)}: {summary(run.on_rules)}")
    if run.on_tolerance:
        say(f"{one_line(run.subject)}, on broken servers: {summary(run.on_tolerance)}")


def show_probes(run: Run, coming: Iterator[Result], verbose: bool) -> None:
    """Each probe as soon as it ends, since a model may be slow. Then the totals."""
    shown: set[tuple[str, str]] = set()
    for result in coming:
        verdict = "FAIL" if result.failed else result.verdict
        reason = f": {result.reason}" if result.is_open else ""
        say(one_line(f"{verdict:10}{result.id}{reason}"))
        # A fault of the wire is in every reply, so only its first showing is in full.
        again = [each for each in result.findings if (each.rule, each.what) in shown]
        _say_findings([each for each in result.findings if each not in again], verbose, "    ")
        if again:
            say(f"    as above: {_severities(again)}")
        if not verbose:
            shown.update((each.rule, each.what) for each in result.findings)
    totals = ", ".join(f"{count} {verdict}" for verdict, count in run.tally(run.results).items())
    findings = [finding for result in run.results for finding in result.findings]
    say(f"\n{run.subject}: {totals} ({_severities(findings)})")


def show_responses(run: Run, coming: Iterator[Result], verbose: bool) -> None:
    """As a linter prints: the findings of each saved response, and a line that sums it up."""
    for result in coming:
        _say_findings(result.findings, verbose)
        dialect = result.dialect or "no dialect"
        size = _counted(result.frames, "frame") if result.frames else "no frames"
        say(one_line(f"{result.id}: {dialect}, {size}: {_severities(result.findings)}"))


def show_trace(run: Run, coming: Iterator[Result], verbose: bool) -> None:
    """A line for each violation, and then their number."""
    for result in coming:
        for finding in result.findings:
            say(one_line(headline(finding)))
        say(f"{result.frames} events, {len(result.findings)} violations")


def _say_findings(findings: Iterable[Finding], verbose: bool, margin: str = "") -> None:
    """Those of one rule stand together, with what it breaks and, for an error, its first frame."""
    by_rule: dict[str, list[Finding]] = {}
    for finding in findings:
        by_rule.setdefault(finding.rule, []).append(finding)
    for rule, group in by_rule.items():
        shown = group if verbose else group[:_MOST_FINDINGS]
        lines = [headline(each) for each in shown]
        if more := len(group) - len(shown):
            lines.append(f"... and {more} more of {rule}, which --verbose shows")
        first = group[0]
        lines.append(f"    breaks: {first.breaks}")
        if first.wire and (verbose or first.severity == "error"):
            lines.append(f"    frame {first.frame}: {first.wire}")
        for line in lines:
            say(margin + one_line(line))


def _severities(findings: Iterable[Finding]) -> str:
    """Such as "1 error, 2 warnings"."""
    severities = [finding.severity for finding in findings]
    errors, warnings = severities.count("error"), severities.count("warning")
    return f"{_counted(errors, 'error')}, {_counted(warnings, 'warning')}"


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
