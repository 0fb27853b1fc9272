"""What the reports have in common."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from lmwire_adapters.cli.show import printable
from lmwire_conformance.checks import Result, Verdict
from lmwire_conformance.rules import RULES

VERDICTS: tuple[Verdict, ...] = ("pass", "fail", "unsupported")


class Run(Struct):
    subject: str
    version: str
    results: list[Result]

    def by_rule(self) -> dict[str, list[Result]]:
        grouped: dict[str, list[Result]] = {rule: [] for rule in RULES}
        for result in self.results:
            grouped[result.check.rule].append(result)
        return {rule: results for rule, results in grouped.items() if results}


def tally(results: Iterable[Result]) -> dict[Verdict, int]:
    counts = Counter(result.verdict for result in results)
    return {verdict: counts[verdict] for verdict in VERDICTS}


def summary(results: Iterable[Result]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in tally(results).items() if count)


def overall(results: Iterable[Result]) -> Verdict:
    counts = tally(results)
    return "fail" if counts["fail"] else "pass" if counts["pass"] else "unsupported"


def reasons(results: Iterable[Result]) -> list[tuple[str, int]]:
    """Why checks were unsupported, and how often, without the names of single cases."""
    return Counter(r.reason.partition(": ")[0] for r in results if r.reason).most_common()


def one_line(text: str) -> str:
    """Safe for a terminal, and for XML and HTML once their own escaping is added."""
    for character in "\r\n\u2028\u2029\ufffe\uffff":
        text = text.replace(character, ascii(character)[1:-1])
    return printable(text).encode(errors="backslashreplace").decode()


def explain(result: Result) -> str:
    """Why a check failed: expected against actual, and where."""
    check = result.check
    lines = [f"{check.rule}: {RULES[check.rule]}", *filter(None, [check.case.why])]
    for finding in result.findings:
        lines += [finding.what, f"  expected: {finding.expected}", f"  actual:   {finding.actual}"]
        if finding.frame is not None:
            lines.append(f"  frame {finding.frame}:  {finding.wire}")
    return "\n".join(map(one_line, lines))
