"""One HTML page that needs nothing else: the broken rules, their failures, and then the rest."""

import json
from collections.abc import Iterator
from html import escape

from lmwire_conformance.cases.case import Case
from lmwire_conformance.cases.frames import split_frames, wire_text
from lmwire_conformance.reports.results import (
    Result,
    Run,
    evidence,
    one_line,
    overall,
    reasons,
    summary,
)

_FRAMES_SHOWN = 60
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Conformance report</title>
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
.grid { overflow-x: auto; overflow-wrap: normal }
table { border-collapse: collapse; width: 100% }
th, td { padding: .3rem .6rem; text-align: left; border: 1px solid #8884 }
tbody th { white-space: nowrap }
thead small { display: block; font-weight: normal }
.pass { background: #2a42 }
.fail { background: #e334 }
.unsupported { background: #8882 }
a { color: inherit }
h3 { margin: 1.6rem 0 .4rem }
h4 { margin: 1rem 0 .2rem; font: bold 13px ui-monospace, monospace }
pre { margin: .2rem 0; padding: .5rem; background: #8881; white-space: pre-wrap; font-size: 13px }
summary { cursor: pointer }
</style>
<h1>Conformance report</h1>"""


def as_html(runs: list[Run]) -> str:
    columns = [run.by_rule() for run in runs]
    broken = [rule for rule in columns[0] if any(overall(c[rule]) == "fail" for c in columns)]
    others = [rule for rule in columns[0] if rule not in broken]
    lines = [_HEAD]
    if broken:
        lines += _grid(runs, broken)
        for at, run in enumerate(runs):
            lines += _failures(at, run)
    if others:
        lines += ["<h2>Rules with no failure</h2>", *_grid(runs, others)]
    for run in runs:
        lines += _warnings(run)
        lines += _unchecked(run)
    return "\n".join([*lines, "</html>\n"])


def _text(text: str) -> str:
    return escape(one_line(text))


def _grid(runs: list[Run], rules: list[str]) -> Iterator[str]:
    yield '<div class="grid"><table><thead><tr><th colspan="2">Rule</th>'
    for run in runs:
        totals = ": ".join(filter(None, (run.version, summary(run.on_rules))))
        yield f'<th scope="col">{_text(run.subject)}<small>{_text(totals)}</small></th>'
    yield "</tr></thead><tbody>"
    columns = [run.by_rule() for run in runs]
    for rule in rules:
        yield f'<tr><th scope="row">{rule}</th><td>{_text(runs[0].rules[rule].title)}</td>'
        for at, column in enumerate(columns):
            verdict, counts = overall(column[rule]), summary(column[rule])
            if verdict == "fail":
                counts = f'<a href="#s{at}-{rule}">{counts}</a>'
            yield f'<td class="{verdict}">{counts}</td>'
        yield "</tr>"
    yield "</tbody></table></div>"


def _failures(at: int, run: Run) -> Iterator[str]:
    if overall(run.results) == "fail":
        yield f"<h2>Failures of {_text(run.subject)}</h2>"
    for rule, results in run.by_rule().items():
        if failures := [result for result in results if result.failed]:
            yield f'<h3 id="s{at}-{rule}">{rule}: {_text(run.rules[rule].title)}</h3>'
            if text := run.rules[rule].text:
                yield f"<p>{_text(text)}</p>"
            yield from map(_result, failures)


def _warnings(run: Run) -> Iterator[str]:
    if warned := [result for result in run.results if result.findings and not result.failed]:
        yield f"<h2>Warnings on {_text(run.subject)}</h2>"
        yield from map(_result, warned)


def _result(result: Result) -> str:
    heading = _text(f"{result.verdict.upper()} {result.id}")
    shown = f"<h4>{heading}</h4><pre>{escape(evidence(result))}</pre>"
    frame = result.findings[0].frame if result.findings else None
    if result.sent and (lines := _sent(result.sent, frame)):
        sent = "\n".join(map(_text, lines))
        shown += f"<details><summary>What was sent</summary><pre>{sent}</pre></details>"
    return shown


def _sent(case: Case, faulty_frame: int | None) -> list[str]:
    if case.kind == "request":
        return [json.dumps(case.request, ensure_ascii=False)]
    if case.kind == "incoming":
        return [wire_text(case.body, 4000)]
    if case.kind != "stream":
        return [f"HTTP {case.status}", wire_text(case.body, 4000)]
    frames = split_frames(case.body)
    # Of a long stream, show the stretch that leads up to the fault.
    end = min(max(faulty_frame or 0, _FRAMES_SHOWN), len(frames))
    start = max(end - _FRAMES_SHOWN, 0)
    lines = [f"{at + 1:3} {wire_text(frames[at], 600)}" for at in range(start, end)]
    if end < len(frames):
        lines.append(f"and {len(frames) - end} more")
    return lines


def _unchecked(run: Run) -> Iterator[str]:
    if notes := run.notes + reasons(run.results):
        yield f"<h2>Not checked on {_text(run.subject)}</h2>"
        yield from (f"<p>{_text(note)}</p>" for note in notes)
