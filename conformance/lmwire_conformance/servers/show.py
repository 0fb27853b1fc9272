"""Findings on a terminal, where a server's text is shown and never obeyed."""

from collections.abc import Iterable

from lmwire_conformance.reports.results import one_line
from lmwire_conformance.reports.terminal import say
from lmwire_conformance.servers.findings import Finding

_MOST_OF_A_RULE = 10  # findings: the rest mostly have the same cause


def show_findings(findings: list[Finding], indent: str = "", verbose: bool = False) -> None:
    """Each finding, with what it breaks and, for an error, its frame."""
    by_rule: dict[str, list[Finding]] = {}
    for finding in findings:
        by_rule.setdefault(finding.rule, []).append(finding)
    for rule, group in by_rule.items():
        shown = group if verbose else group[:_MOST_OF_A_RULE]
        lines = [f"{each.severity} {rule}, {_place(each)}: {each.what}" for each in shown]
        if more := len(group) - len(shown):
            lines.append(f"... and {more} more of {rule}, which --verbose shows")
        lines.append(f"    breaks: {group[0].breaks}")
        if group[0].excerpt and (verbose or group[0].severity == "error"):
            lines.append(f"    frame {group[0].frame}: {group[0].excerpt}")
        for line in lines:
            say(indent + one_line(line))


def tally(findings: Iterable[Finding]) -> str:
    """Such as "1 error, 2 warnings"."""
    severities = [finding.severity for finding in findings]
    errors, warnings = severities.count("error"), severities.count("warning")
    return f"{counted(errors, 'error')}, {counted(warnings, 'warning')}"


def counted(number: int, noun: str) -> str:
    """A number with its noun."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _place(finding: Finding) -> str:
    if finding.frame is None:
        return "whole response" if finding.line is None else f"line {finding.line}"
    place = f"frame {finding.frame}"
    if finding.line is not None:
        place += f" (line {finding.line})"
    return f"{place} and {finding.count - 1} more" if finding.count > 1 else place
