"""What `lmwire lint` does."""

import argparse
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path
from typing import get_args

import msgspec

from lmwire import get_provider
from lmwire_adapters import Head
from lmwire_adapters.cli.show import complain, emit_escaped
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.recording.format import Exchange, load
from lmwire_conformance.reports.results import one_line
from lmwire_conformance.reports.terminal import say
from lmwire_conformance.servers.findings import finding, has_error
from lmwire_conformance.servers.lint import Reply, Report, error_dialect, lint
from lmwire_conformance.servers.probes import Prober, Result, Server, Verdict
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


# What `lmwire conform --server` does.

_TIMEOUT = 120.0  # seconds for one reply
_OTHER_OPTIONS = (
    *("subject", "client", "trace", "cases", "rule", "case", "skip"),
    *("junit", "html", "list"),
)
_HINTS = {
    None: "Check the URL, or allow more time with --timeout.",
    401: "Name the variable that holds its key with --key-from.",
    403: "Name the variable that holds its key with --key-from.",
    404: "Check the model, and the URL: OpenAI's dialects take it with /v1, and the rest without.",
}


def probe_server(args: argparse.Namespace) -> int:
    """Returns the exit status. Raises ValueError if nothing can be checked."""
    _check_options(args)
    timeout, runs = args.timeout or _TIMEOUT, {}
    for dialect in args.dialect:
        options = {"connect_timeout": min(timeout, 10), "idle_timeout": timeout}
        with HttpxSource(dialect, base_url=args.server, api_key=_key(args), **options) as source:
            server = Server(source, args.model, timeout)
            runs[dialect] = _run(server, dialect, args)
    if args.json:
        _write_json(Path(args.json), args.model, runs)
    return int(any(result.verdict == "fail" for results in runs.values() for result in results))


def _check_options(args: argparse.Namespace) -> None:
    if not (args.dialect and args.model):
        raise ValueError("--server needs --dialect and --model")
    for option in _OTHER_OPTIONS:
        if getattr(args, option):
            raise ValueError(f"--{option} does not go with --server")


def _key(args: argparse.Namespace) -> str | None:
    if args.key_from and not os.environ.get(args.key_from):
        raise ValueError("the variable that --key-from names is not set")
    return os.environ[args.key_from] if args.key_from else None


def _run(server: Server, dialect: str, args: argparse.Namespace) -> list[Result]:
    results: list[Result] = []
    for streamed in (True, False):
        for result in Prober(server, streamed).run():
            if not results:
                _insist_on_contact(result)
            _show(result, results, args.verbose)
            results.append(result)
            if args.save:
                _save(Path(args.save) / dialect, result, server)
    verdicts = Counter(result.verdict for result in results)
    totals = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in get_args(Verdict))
    findings = [finding for result in results for finding in result.findings]
    say(f"\n{dialect}: {totals} ({tally(findings)})")
    return results


def _insist_on_contact(first: Result) -> None:
    """A wrong address, key or model is the user's to mend, and says nothing of the server."""
    if not first.answers:
        raise ValueError(first.not_shown)
    status = first.answers[-1].status
    if status is None or 300 <= status < 500:
        raise ValueError(f"{first.not_shown.rstrip('.')}. {_HINTS.get(status, '')}")


def _show(result: Result, earlier: list[Result], verbose: bool) -> None:
    """A fault of the wire is in every reply, so only its first showing is in full."""
    verdict = "FAIL" if result.verdict == "fail" else result.verdict
    reason = f": {result.not_shown}" if result.verdict == "not shown" else ""
    say(one_line(f"{verdict:10}{result.id}{reason}"))
    shown = {(each.rule, each.what) for before in earlier for each in before.findings}
    new = [each for each in result.findings if verbose or (each.rule, each.what) not in shown]
    show_findings(new, " " * 4, verbose)
    if again := [each for each in result.findings if each not in new]:
        say(f"    as above: {tally(again)}")


def _save(folder: Path, result: Result, server: Server) -> None:
    """Each reply as `curl -i` prints one, which `lmwire lint` and `lmwire replay` read."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, answer in enumerate(result.answers, 1):
        if (reply := answer.reply) is None or reply.head is None:
            continue
        masker = server.masker
        masker.in_error = reply.head.status >= 300
        content_type = reply.head.headers.get("content-type", "")
        head = f"HTTP/1.1 {reply.head.status}\r\ncontent-type: {content_type}\r\n\r\n"
        body = masker.feed(reply.body) + masker.flush()
        (folder / f"{result.id}.{number}.http").write_bytes(head.encode() + body)


def _write_json(path: Path, model: str, runs: dict[str, list[Result]]) -> None:
    """The URL is left out, since it may hold a key."""
    probes = [
        {
            "dialect": dialect,
            "id": result.id,
            "verdict": result.verdict,
            "not_shown": result.not_shown,
            "findings": msgspec.to_builtins(result.findings),
        }
        for dialect, results in runs.items()
        for result in results
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"model": model, "probes": probes}, indent=1) + "\n")
