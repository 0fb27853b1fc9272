"""What every kind of check comes to: a `Result` with its `Finding`s, in a `Run` of one subject."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from msgspec import Struct, field

from lmwire_adapters.cli.show import printable
from lmwire_conformance.cases.case import RULE_TEXTS, RULES, TOLERANCE, Case

Verdict = Literal[
    "pass", "fail", "right", "loud failure", "silently wrong", "unsupported", "not shown"
]
SUBJECT_VERDICTS: tuple[Verdict, ...] = ("pass", "fail", "unsupported")
# A client is graded more finely, by whether its user would notice.
CLIENT_VERDICTS: tuple[Verdict, ...] = ("right", "loud failure", "silently wrong", "unsupported")
# A model may answer so that a probe's question stays open, which is no fault of the server.
PROBE_VERDICTS: tuple[Verdict, ...] = ("pass", "fail", "not shown")


class Rule(NamedTuple):
    """A heading under which results are filed."""

    title: str
    text: str = ""


MAPPING_RULES = {id: Rule(title, RULE_TEXTS[id]) for id, title in RULES.items()}


class Finding(Struct):
    """One thing that is wrong.

    A check that knows the right answer gives `expected` and `actual`. A check of a contract has
    no one right answer, so it gives the contract's `rule`, and what that `breaks`.
    """

    what: str
    expected: str | None = None
    actual: str | None = None
    frame: int | None = None  # the first by which the fault shows, counted from 1
    wire: str | None = None  # that frame, as it was sent
    line: int | None = None  # in a saved file: of that frame, or of a fault between frames
    count: int = 1  # of the frames that have it
    severity: Literal["error", "warning"] = "error"
    rule: str = ""
    breaks: str = ""
    sent: Case | None = None  # what the subject was given, if that is not the check's own case


class Result(Struct, frozen=True):
    """The verdict on one check, probe, saved response or trace, with what was found wrong."""

    id: str
    rule: str  # one of its run's `rules`
    verdict: Verdict
    findings: Sequence[Finding] = ()
    reason: str = ""  # why it could not be judged
    dialect: str | None = None
    case: Case | None = None  # if the check has one
    frames: int = 0  # in a saved response, or the events in a trace

    @property
    def failed(self) -> bool:
        return self.verdict in ("fail", "loud failure", "silently wrong")

    @property
    def is_open(self) -> bool:
        """Whether it neither passed nor failed."""
        return self.verdict in ("unsupported", "not shown")

    @property
    def sent(self) -> Case | None:
        """The case as the subject got it. A judge may have cut it, or made a request of it."""
        for finding in self.findings:
            if finding.sent is not None:
                return finding.sent
        return self.case


class Run(Struct):
    """One subject's results. It is a column of the HTML page, and a suite in JUnit."""

    subject: str
    version: str = ""  # of a library, or the model that a server was asked for
    rules: Mapping[str, Rule] = field(default_factory=MAPPING_RULES.copy)
    verdicts: tuple[Verdict, ...] = SUBJECT_VERDICTS  # those that its totals list
    planned: int = 0  # how many results are to come, for a layout that shows progress
    results: list[Result] = []
    notes: list[str] = []  # what the run did not check

    @property
    def on_rules(self) -> list[Result]:
        """The results that decide whether the run passes."""
        return [result for result in self.results if result.rule != TOLERANCE]

    @property
    def on_tolerance(self) -> list[Result]:
        return [result for result in self.results if result.rule == TOLERANCE]

    def by_rule(self) -> dict[str, list[Result]]:
        """Failures come first, among the rules and within each. Tolerance stays last."""
        grouped: dict[str, list[Result]] = {rule: [] for rule in self.rules}
        for result in sorted(self.results, key=_worst_first):
            grouped[result.rule].append(result)
        rules = [rule for rule in grouped if grouped[rule]]
        rules.sort(key=lambda rule: (rule == TOLERANCE, _worst_first(grouped[rule][0])))
        return {rule: grouped[rule] for rule in rules}

    def tally(self, results: Iterable[Result]) -> dict[Verdict, int]:
        counts = Counter(result.verdict for result in results)
        return {verdict: counts[verdict] for verdict in self.verdicts}


def _worst_first(result: Result) -> int:
    if result.verdict == "silently wrong":  # it does more harm than a failure that the user sees
        return 0
    return 1 if result.failed else 2


def verdict_on(findings: Iterable[Finding]) -> Verdict:
    """Warnings alone fail nothing."""
    return "fail" if has_error(findings) else "pass"


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def overall(results: list[Result]) -> Verdict:
    """`fail` if any failed, `unsupported` if none was judged, and otherwise `pass`."""
    if any(result.failed for result in results):
        return "fail"
    if all(result.is_open for result in results):
        return "unsupported"
    return "pass"


# Results in words, the same in every form of report.


def one_line(text: str) -> str:
    """Safe for a terminal, and for XML and HTML once their own escaping is added."""
    for character in "\r\n\u2028\u2029\ufffe\uffff":
        text = text.replace(character, ascii(character)[1:-1])
    return printable(text).encode(errors="backslashreplace").decode()


def summary(results: Iterable[Result]) -> str:
    """Such as "3 pass, 1 fail"."""
    counts = Counter(result.verdict for result in results)
    return ", ".join(f"{counts[each]} {each}" for each in get_args(Verdict) if counts[each])


def reasons(results: Iterable[Result]) -> list[str]:
    """Why checks were not judged, the most common cause first."""
    # What follows a colon names a single case, and would make each cause unique.
    causes = Counter(f"{r.verdict}: {r.reason.partition(': ')[0]}" for r in results if r.is_open)
    return [f"{count} {cause}" for cause, count in causes.most_common()]


def headline(finding: Finding) -> str:
    """A finding's first line. That of a contract also has its severity, rule and place."""
    if not finding.rule:
        return finding.what
    return f"{finding.severity} {finding.rule}, {_place(finding)}: {finding.what}"


def _place(finding: Finding) -> str:
    if finding.frame is None:
        return "whole response" if finding.line is None else f"line {finding.line}"
    place = f"frame {finding.frame}"
    if finding.line is not None:
        place += f" (line {finding.line})"
    if finding.count > 1:
        place += f" and {finding.count - 1} more"
    return place


def evidence(result: Result) -> str:
    """All that was found, and where."""
    lines = []
    if result.case and result.case.why:
        lines.append(result.case.why)
    for finding in result.findings:
        lines.append(headline(finding))
        if finding.expected is not None:
            lines += [f"  expected: {finding.expected}", f"  actual:   {finding.actual}"]
        if finding.breaks:
            lines.append(f"  breaks:   {finding.breaks}")
        if finding.wire is not None:
            lines.append(f"  frame {finding.frame}:  {finding.wire}")
    return "\n".join(map(one_line, lines))


def explain(result: Result, rules: Mapping[str, Rule] = MAPPING_RULES) -> str:
    """Why a check failed, for a reader who sees this failure alone."""
    rule = rules[result.rule]
    return f"{evidence(result)}\n\n{result.rule}: {rule.title}\n{rule.text}"
