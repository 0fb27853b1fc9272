"""What `lmwire lint` does."""

import argparse
import json
import re
import sys
from pathlib import Path

import msgspec

from lmwire import get_provider
from lmwire_adapters import Head
from lmwire_adapters.cli.show import complain, emit_escaped
from lmwire_adapters.recording.format import Exchange, load
from lmwire_conformance.reports.runs import one_line
from lmwire_conformance.reports.terminal import say
from lmwire_conformance.servers.findings import finding, has_error
from lmwire_conformance.servers.lint import Reply, Report, error_dialect, lint
from lmwire_conformance.servers.show import counted, show_findings, tally

_NO_HEAD = Head(200, {})  # what a file that has only a body is loaded with
# What gives a wire away in a body that is too broken for any reader. The first match counts.
_SIGNS = {
    "openai_responses": rb'"(object|type)": ?"response[."]',
    "openai_chat": rb'"choices"|"chat\.completion',
    "anthropic": rb'"type": ?"(message|content_block)',
    "gemini": rb'"(candidates|usageMetadata)"',
    "bedrock": rb'"stopReason"|:event-type',
    "ollama": rb'"done": ?(true|false)',
}


def lint_file(args: argparse.Namespace) -> int:
    """Returns the exit status."""
    try:
        data = sys.stdin.buffer.read() if args.file == "-" else Path(args.file).read_bytes()
        reports = _lint_all(data, args.dialect and get_provider(args.dialect).dialect)
    except (ValueError, OSError) as error:
        complain(f"lmwire: {error}")
        return 2
    for number, (dialect, report) in enumerate(reports, 1):
        if args.json:
            entry = {"dialect": dialect, "frames": report.frames, "findings": report.findings}
            emit_escaped(json.dumps(msgspec.to_builtins(entry), ensure_ascii=False) + "\n")
            continue
        show_findings(report.findings, verbose=args.verbose)
        name = args.file if len(reports) == 1 else f"{args.file}, response {number}"
        size = counted(report.frames, "frame") if report.frames else "no frames"
        say(one_line(f"{name}: {dialect or 'no dialect'}, {size}: {tally(report.findings)}"))
    return int(any(has_error(report.findings) for _, report in reports))


def _lint_all(data: bytes, dialect: str | None) -> list[tuple[str | None, Report]]:
    try:
        exchanges = load(data, dialect)
    except ValueError as error:
        dialect = dialect or next((name for name in _SIGNS if re.search(_SIGNS[name], data)), None)
        exchanges = load(data, dialect or "openai_chat")  # raises again if the file is damaged
        if dialect is None:
            return [(None, Report([finding("no-answer", str(error))]))]
    attempts = [each for last in exchanges for each in (*last.retried, last) if each.head]
    if not attempts:
        raise ValueError("the recording holds no response, since every connection failed")
    replies = [_reply(exchange, is_named=bool(dialect)) for exchange in attempts]
    return [
        (reply.dialect, _with_ending(lint(reply), exchange))
        for reply, exchange in zip(replies, attempts, strict=True)
    ]


def _reply(exchange: Exchange, is_named: bool) -> Reply:
    body, dialect = exchange.body, exchange.dialect
    if not is_named and exchange.request is None:
        # Readers take each other's errors, so only an error's shape can tell its dialect.
        dialect = error_dialect(body) or dialect
    head = None if exchange.head == _NO_HEAD else exchange.head
    return Reply(dialect, body, head, reframed=exchange.reframed, lines=exchange.lines)


def _with_ending(report: Report, exchange: Exchange) -> Report:
    """A recording that was closed early says nothing of how the server would have ended."""
    if exchange.failure is None or not any(f.rule == "cut" for f in report.findings):
        return report
    report.findings = [each for each in report.findings if each.rule != "cut"]
    report.findings.append(finding("not-checked", f"the ending: {exchange.failure.message}"))
    return report
