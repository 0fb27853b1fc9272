"""One HTML page that needs nothing else: a grid of rules by subjects, linked to the failures."""

import json
from collections.abc import Iterator
from html import escape

from lmwire_conformance.case import Case
from lmwire_conformance.checks import Result
from lmwire_conformance.frames import split_frames
from lmwire_conformance.judges import wire_text
from lmwire_conformance.reports.runs import Run, explain, one_line, overall, reasons, summary
from lmwire_conformance.rules import RULES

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
    details = (line for at, run in enumerate(runs) for line in _details(at, run))
    return "\n".join([_HEAD, *_grid(runs), *details, "</html>\n"])


def _text(text: str) -> str:
    return escape(one_line(text))


def _grid(runs: list[Run]) -> Iterator[str]:
    yield '<div class="grid"><table><thead><tr><th colspan="2">Rule</th>'
    for run in runs:
        totals = ": ".join(filter(None, (run.version, summary(run.results))))
        yield f'<th scope="col">{_text(run.subject)}<small>{_text(totals)}</small></th>'
    yield "</tr></thead><tbody>"
    columns = [run.by_rule() for run in runs]
    for rule in columns[0]:
        yield f'<tr><th scope="row">{rule}</th><td>{_text(RULES[rule])}</td>'
        for at, column in enumerate(columns):
            results = column[rule]
            counts = summary(results)
            if any(result.verdict != "pass" for result in results):
                counts = f'<a href="#s{at}-{rule}">{counts}</a>'
            yield f'<td class="{overall(results)}">{counts}</td>'
        yield "</tr>"
    yield "</tbody></table></div>"


def _details(at: int, run: Run) -> Iterator[str]:
    if any(result.verdict != "pass" for result in run.results):
        yield f"<h2>{_text(run.subject)}</h2>"
    for rule, results in run.by_rule().items():
        if any(result.verdict != "pass" for result in results):
            yield f'<h3 id="s{at}-{rule}">{rule}: {_text(RULES[rule])}</h3>'
        yield from (_failure(result) for result in results if result.verdict == "fail")
        if why := "; ".join(f"{reason} ({count})" for reason, count in reasons(results)):
            yield f"<p>Unsupported: {_text(why)}.</p>"


def _failure(result: Result) -> str:
    findings = escape(explain(result).partition("\n")[2])  # the heading has the rule
    given = "\n".join(map(_text, _input(result.check.case)))
    return (
        f"<h4>{_text(result.check.id)}</h4><pre>{findings}</pre>"
        f"<details><summary>The case</summary><pre>{given}</pre></details>"
    )


def _input(case: Case) -> list[str]:
    if case.kind == "request":
        return [json.dumps(case.request, ensure_ascii=False)]
    if case.kind != "stream":
        return [f"HTTP {case.status}", wire_text(case.body, 4000)]
    frames = split_frames(case.body)
    lines = [f"{n:3} {wire_text(frame, 600)}" for n, frame in enumerate(frames[:_FRAMES_SHOWN], 1)]
    return lines + [f"and {len(frames) - len(lines)} more"] * (len(frames) > len(lines))
