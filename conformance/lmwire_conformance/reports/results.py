"""What the reports have in common."""

from collections import Counter
from collections.abc import Iterable
from typing import get_args

from msgspec import Struct

from lmwire_adapters.cli.show import printable
from lmwire_conformance.cases.case import RULE_TEXTS, RULES, TOLERANCE
from lmwire_conformance.checks import Result, Verdict

SUBJECT_VERDICTS: tuple[Verdict, ...] = ("pass", "fail", "unsupported")
CLIENT_VERDICTS: tuple[Verdict, ...] = ("right", "loud failure", "silently wrong", "unsupported")


class Run(Struct):
    """One subject's or one client's results."""

    subject: str
    version: str
    results: list[Result]
    notes: list[str] = []  # what the run did not check
    verdicts: tuple[Verdict, ...] = SUBJECT_VERDICTS

    @property
    def on_rules(self) -> list[Result]:
        """The results that decide whether the run passes."""
        return [result for result in self.results if result.check.rule != TOLERANCE]

    @property
    def on_tolerance(self) -> list[Result]:
        return [result for result in self.results if result.check.rule == TOLERANCE]

    def by_rule(self) -> dict[str, list[Result]]:
        """Failures come first, among the rules and within each. Tolerance stays last."""
        grouped: dict[str, list[Result]] = {rule: [] for rule in RULES}
        for result in sorted(self.results, key=_harm):
            grouped[result.check.rule].append(result)
        rules = [rule for rule in grouped if grouped[rule]]
        rules.sort(key=lambda rule: (rule == TOLERANCE, _harm(grouped[rule][0])))
        return {rule: grouped[rule] for rule in rules}

    def tally(self, results: Iterable[Result]) -> dict[Verdict, int]:
        counts = Counter(result.verdict for result in results)
        return {verdict: counts[verdict] for verdict in self.verdicts}


def _harm(result: Result) -> tuple[bool, bool]:
    return result.verdict != "silently wrong", not result.failed


def summary(results: Iterable[Result]) -> str:
    counts = Counter(result.verdict for result in results)
    return ", ".join(f"{counts[each]} {each}" for each in get_args(Verdict) if counts[each])


def overall(results: list[Result]) -> Verdict:
    """`fail` if any failed, `unsupported` if none ran, and otherwise `pass`."""
    if any(result.failed for result in results):
        return "fail"
    if all(result.verdict == "unsupported" for result in results):
        return "unsupported"
    return "pass"


def reasons(results: Iterable[Result]) -> list[tuple[str, int]]:
    """Why checks were unsupported, and how often, without the names of single cases."""
    return Counter(r.reason.partition(": ")[0] for r in results if r.reason).most_common()


def one_line(text: str) -> str:
    """Safe for a terminal, and for XML and HTML once their own escaping is added."""
    for character in "\r\n\u2028\u2029\ufffe\uffff":
        text = text.replace(character, ascii(character)[1:-1])
    return printable(text).encode(errors="backslashreplace").decode()


def evidence(result: Result) -> str:
    """Expected against actual, and where."""
    lines = []
    if result.check.case.why:
        lines.append(result.check.case.why)
    for finding in result.findings:
        lines += [finding.what, f"  expected: {finding.expected}", f"  actual:   {finding.actual}"]
        if finding.frame is not None:
            lines.append(f"  frame {finding.frame}:  {finding.wire}")
    return "\n".join(map(one_line, lines))


def explain(result: Result) -> str:
    """Why a check failed, for a reader who sees this failure alone."""
    rule = result.check.rule
    return f"{evidence(result)}\n\n{rule}: {RULES[rule]}\n{RULE_TEXTS[rule]}"
