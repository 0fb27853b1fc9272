"""What a dialect's own reader has to say of a body: what it tolerated, and why it failed."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from lmwire import Dialect, Failure, Message, Request, StreamMachine
from lmwire.kit import Reader
from lmwire.pipeline.secrets import mask_secrets
from lmwire.vocabulary.response import CUT_SHORT
from lmwire_conformance.servers.findings import Findings, quoted
from lmwire_conformance.servers.rules import ERRORS

_REQUEST = Request("unknown", [Message.user("")])
# From the rules of lmwire's own failures to those of a server.
_RULES = {
    "LW-1": "call-arguments",
    "LW-2": "cut",
    "LW-3": "no-answer",
    "LW-4": "reported-error",
    "MAP-3": "order",
    "MAP-4": "second-response",
    "MAP-9": "call-identity",
    "MAP-20": "contradiction",
}


def read(
    dialect: Dialect, body: bytes, findings: Findings, secrets: Sequence[str]
) -> StreamMachine:
    """Add what the contract has not found already. Returns the machine that read the body."""
    listened = replace(dialect, reader=_listening(dialect, findings, secrets))
    machine = StreamMachine(listened, _REQUEST, secrets=secrets)
    machine.start()
    machine.receive(body)
    machine.receive_eof()
    if machine.error is not None:
        _report_failure(machine.error, findings)
    elif machine.response is not None:
        findings.frame = None
        usage = machine.response.usage
        if usage.total_tokens is not None and None in (usage.input_tokens, usage.output_tokens):
            findings.add("usage", "the token counts do not add up")
    return machine


def _listening(dialect: Dialect, findings: Findings, secrets: Sequence[str]) -> type[Reader[Any]]:
    class Listening(dialect.reader):  # type: ignore[name-defined,misc]
        def tolerate(self, rule: str, what: str) -> None:
            findings.frame = self.frames or None
            if not findings.has([rule]):
                findings.add(rule, what)

        def skip(self, path: str, type: object) -> None:
            super().skip(path, type)
            if type not in ("choice", "candidate"):  # lmwire reads one answer, but a wire has many
                findings.frame = self.frames or None
                content = quoted(mask_secrets(str(type), secrets))
                findings.add("unmapped", f"lmwire has no place for {content} at {path}")

    return Listening


def _report_failure(failure: Failure, findings: Findings) -> None:
    if failure.code in ("limit", "dialect_error"):
        raise ValueError(f"the body cannot be judged: {failure.message}")
    rule = _RULES.get(failure.rule or "", "unreadable")
    if failure.provider_code is not None or (failure.rule is None and failure.code != "provider"):
        rule = "reported-error"
    elif (
        rule == "call-arguments" and failure.partial and failure.partial.finish_reason in CUT_SHORT
    ):
        rule = "cut-call"
    findings.frame = failure.frame
    # The contract names a frame's fault more exactly than the reader does.
    if rule == "call-arguments" and any(found.rule == rule for found in findings.in_order()):
        return
    if not findings.has(ERRORS if rule == "unreadable" else [rule]):
        findings.add(rule, failure.message)
