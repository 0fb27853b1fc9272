"""What `lmwire lint` and `lmwire conform --server` do."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from lmwire import get_provider
from lmwire_adapters import Head
from lmwire_adapters.cli.show import complain, emit_escaped
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.recording.format import Exchange, load
from lmwire_conformance.reports import BY_RESPONSE, Report, write_file
from lmwire_conformance.reports.results import PROBE_VERDICTS, Result, Rule, Run, verdict_on
from lmwire_conformance.servers.findings import finding
from lmwire_conformance.servers.lint import Linted, Reply, error_dialect, lint
from lmwire_conformance.servers.probes import PROBES, Answer, Prober, Server

_CONTRACT = "CONTRACT"
_LINT_RULES = {_CONTRACT: Rule("The response keeps the contract of its wire")}
_NO_HEAD = Head(200, {})  # what a file that has only a body is loaded with
# What gives a wire away in a body that is too broken for any reader. The first match counts.
_SIGNS = {
    "gemini_interactions": rb'"(object|event_type)": ?"(interaction[."]|step\.)',
    "bedrock_anthropic": rb":event-type\x07\x00\x05chunk",
    "openai_responses": rb'"(object|type)": ?"response[."]',
    "openai_chat": rb'"choices"|"chat\.completion',
    "anthropic": rb'"type": ?"(message|content_block)',
    "gemini": rb'"(candidates|usageMetadata)"',
    "bedrock": rb'"stopReason"|:event-type',
    "ollama": rb'"done": ?(true|false)',
}


def lint_file(args: argparse.Namespace) -> int:
    """Returns the exit status."""
    report = Report(BY_RESPONSE, args.verbose, quiet=args.json)
    try:
        data = sys.stdin.buffer.read() if args.file == "-" else Path(args.file).read_bytes()
        dialect = args.dialect and get_provider(args.dialect).dialect
        results = _lint_results(args.file, _lint_all(data, dialect))
        report.add(Run(args.file, rules=_LINT_RULES), results)
        if args.json:
            emit_escaped(report.as_json())
        report.write(junit=args.junit, html=args.html)
    except BrokenPipeError:
        raise  # as under `| head`, which the command line ends quietly
    except (ValueError, OSError) as error:
        complain(f"lmwire: {error}")
        return 2
    return report.exit_status


def _lint_results(file: str, responses: list[tuple[str | None, Linted]]) -> Iterator[Result]:
    for number, (dialect, linted) in enumerate(responses, 1):
        id = file if len(responses) == 1 else f"{file}, response {number}"
        verdict = verdict_on(linted.findings)
        yield Result(id, _CONTRACT, verdict, linted.findings, dialect=dialect, frames=linted.frames)


def _lint_all(data: bytes, dialect: str | None) -> list[tuple[str | None, Linted]]:
    try:
        exchanges = load(data, dialect)
    except ValueError as error:
        dialect = dialect or _dialect_by_signs(data)
        exchanges = load(data, dialect or "openai_chat")  # raises again if the file is damaged
        if dialect is None:
            return [(None, Linted([finding("no-answer", str(error))]))]
    attempts = [each for last in exchanges for each in (*last.retried, last) if each.head]
    if not attempts:
        raise ValueError("the recording holds no response, since every connection failed")
    replies = [_reply(exchange, is_named=bool(dialect)) for exchange in attempts]
    return [
        (reply.dialect, _with_ending(lint(reply), exchange))
        for reply, exchange in zip(replies, attempts, strict=True)
    ]


def _dialect_by_signs(data: bytes) -> str | None:
    for dialect, sign in _SIGNS.items():
        if re.search(sign, data):
            return dialect
    return None


def _reply(exchange: Exchange, is_named: bool) -> Reply:
    body, dialect = exchange.body, exchange.dialect
    if not is_named and exchange.request is None:
        # Readers take each other's errors, so only an error's shape can tell its dialect.
        dialect = error_dialect(body) or dialect
    head = None if exchange.head == _NO_HEAD else exchange.head
    return Reply(dialect, body, head, reframed=exchange.reframed, lines=exchange.lines)


def _with_ending(linted: Linted, exchange: Exchange) -> Linted:
    """A recording that was closed early says nothing of how the server would have ended."""
    if exchange.failure is None or not any(f.rule == "cut" for f in linted.findings):
        return linted
    linted.findings = [each for each in linted.findings if each.rule != "cut"]
    linted.findings.append(finding("not-checked", f"the ending: {exchange.failure.message}"))
    return linted


# Probing a live server.

_TIMEOUT = 120.0  # seconds for one reply
_OTHER_OPTIONS = ("subject", "client", "trace", "cases", "rule", "case", "skip", "list")
_HINTS = {
    None: "Check the URL, or allow more time with --timeout.",
    401: "Name the variable that holds its key with --key-from.",
    403: "Name the variable that holds its key with --key-from.",
    404: "Check the model, and the URL: OpenAI's dialects take it with /v1, and the rest without.",
}


def probe_server(args: argparse.Namespace, report: Report) -> None:
    """Adds a run for each dialect. Raises ValueError if nothing can be checked."""
    _check_options(args)
    timeout = args.timeout or _TIMEOUT
    for dialect in dict.fromkeys(args.dialect):
        folder = Path(args.save, dialect) if args.save else None
        source = HttpxSource(
            dialect,
            base_url=args.server,
            api_key=_key(args),
            connect_timeout=min(timeout, 10),
            idle_timeout=timeout,
        )
        with source:
            # No report has the URL, since it may hold a key.
            run = Run(dialect, args.model, PROBES, PROBE_VERDICTS)
            report.add(run, _probe(Server(source, args.model, timeout), folder))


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


def _probe(server: Server, folder: Path | None) -> Iterator[Result]:
    probes = chain(Prober(server, streamed=True).run(), Prober(server, streamed=False).run())
    for number, (result, answers) in enumerate(probes):
        if number == 0:
            _insist_on_contact(result, answers)
        yield result
        if folder:
            _save(folder, result.id, answers, server)


def _insist_on_contact(first: Result, answers: list[Answer]) -> None:
    """A wrong address, key or model is the user's to mend, and says nothing of the server."""
    if not answers:
        raise ValueError(first.reason)
    status = answers[-1].status
    if status is None or 300 <= status < 500:
        raise ValueError(f"{first.reason.rstrip('.')}. {_HINTS.get(status, '')}")


def _save(folder: Path, id: str, answers: list[Answer], server: Server) -> None:
    """Each reply as `curl -i` prints one, which `lmwire lint` and `lmwire replay` read."""
    for number, answer in enumerate(answers, 1):
        reply = answer.reply
        if reply is None or reply.head is None:
            continue
        masker = server.masker
        masker.in_error = reply.head.status >= 300
        content_type = reply.head.headers.get("content-type", "")
        head = f"HTTP/1.1 {reply.head.status}\r\ncontent-type: {content_type}\r\n\r\n"
        body = masker.feed(reply.body) + masker.flush()
        write_file(folder / f"{id}.{number}.http", head.encode() + body)
