"""Judges one response against the contract of its wire.

Two witnesses read the body. The contract follows every frame, and knows the fields and the order
that strict clients need. The dialect's own reader tells what it had to tolerate, and why it
failed, if it did. A third party's dialect has no contract here, so its reader is the only witness.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lmwire import Dialect, Failure, Message, Request, StreamMachine, get_dialect
from lmwire.dialects.framing.base import BODY, ERROR, STRAY, BodyFramer, Framer
from lmwire.dialects.framing.plain_json import JsonArrayFramer
from lmwire.dialects.framing.sse import SseFramer
from lmwire.dialects.read_answer.lenient import LenientJson
from lmwire.kit import Reader
from lmwire.pipeline.secrets import mask_secrets
from lmwire.vocabulary.response import CUT_SHORT
from lmwire_adapters import Head
from lmwire_adapters.recording.masking import Masker
from lmwire_conformance.cases.compare import clip
from lmwire_conformance.reports.results import Finding
from lmwire_conformance.servers.contracts import CONTRACTS
from lmwire_conformance.servers.contracts.base import Contract, Json, check
from lmwire_conformance.servers.contracts.chat import ChatContract
from lmwire_conformance.servers.contracts.gemini import GeminiContract
from lmwire_conformance.servers.findings import ERRORS, Findings, quoted
from lmwire_conformance.servers.framing import Frame, split, sse_faults

_EXCERPT_BYTES = 1200  # enough for the 300 characters that a report shows, at 4 bytes each


class Reply(Struct):
    """A server's response, and what is known of how it came."""

    dialect: str
    body: bytes
    head: Head | None = None  # None if only the body was saved
    streamed: bool | None = None  # what the request asked for; None for a file
    reframed: bool = False  # only the payloads were saved, and the framing was put back
    lines: Sequence[int] = ()  # for each line of the body, its number in the file
    secrets: Sequence[str] = ()  # that no finding may quote


class Linted(Struct):
    """What `lint` found. `machine` has read the body, unless its status was an error's."""

    findings: list[Finding]
    frames: int = 0
    machine: StreamMachine | None = None


def lint(reply: Reply) -> Linted:
    """Raises ValueError if the body is past one of lmwire's limits, and so cannot be judged."""
    findings, dialect = Findings(), get_dialect(reply.dialect)
    contract = CONTRACTS[dialect.name](findings) if dialect.name in CONTRACTS else None
    masker = Masker(reply.secrets)
    if reply.head is None and contract and error_dialect(reply.body):
        findings.add(
            "reported-error", "the body is an error, and the file does not have its status"
        )
    is_refused = reply.head is not None and not 200 <= reply.head.status < 300
    if reply.head and is_refused and reply.streamed is None:  # a probe judges the status itself
        findings.add("reported-error", f"the status is {reply.head.status}, so there is no answer")
    if is_refused or findings.has(["reported-error"]):
        if contract:
            text = masker.text(reply.body.decode(errors="replace"))
            _check_error_body(text.encode(), contract)
        return Linted(findings.in_order())
    frames, framer = split(reply.body, dialect)
    for frame in frames:  # before anything is cut short, which would hide a key from the search
        frame.payload = masker.content(frame.payload)
    if contract and any(frame.name != STRAY for frame in frames):  # or it is no stream at all
        _Walk(reply, contract).check(frames, framer, dialect.framer)
    machine = read(dialect, reply.body, findings, reply.secrets)
    found = findings.in_order()
    for each in found:
        if each.frame is not None and each.frame <= len(frames):
            _locate(each, frames[each.frame - 1], reply.lines)
        each.what = masker.text(each.what)
        if each.wire:
            each.wire = masker.text(each.wire)
    return Linted(found, len(frames), machine)


def error_dialect(body: bytes) -> str | None:
    """The built-in dialect whose errors look most like this body. None if it is no error."""
    value = _json_or_none(body)
    if isinstance(value, dict) and value.keys() & {"output", "choices", "done", "steps"}:
        return None  # an answer, even if it tells of its own failure
    misfit = {}
    for name, kind in CONTRACTS.items():
        findings = Findings()
        if isinstance(value, dict) and kind(findings).is_error(value):
            check(value, kind.error_shape, findings)
            # Of two shapes that fit, the one that asks for more says more.
            misfit[name] = len(findings.in_order()), -len(kind.error_shape)
    return min(misfit, key=misfit.__getitem__, default=None)


class _Walk:
    """Takes one body's frames through its contract."""

    def __init__(self, reply: Reply, contract: Contract) -> None:
        self._reply, self._contract = reply, contract
        self._findings, self._add = contract.findings, contract.add
        self._has_event_names = False  # whether the framing is one that could carry them
        self._failed = self._done = self._began = False

    def check(self, frames: list[Frame], framer: Framer, usual: type[Framer]) -> None:
        whole = frames[0].name == BODY
        self._check_framing(framer, usual, whole)
        for number, frame in enumerate(frames, 1):
            self._findings.frame = number
            self._check_frame(frame)
        if whole or self._failed or not self._began:
            return
        self._contract.end()
        if isinstance(self._contract, ChatContract) and self._has_event_names and not self._done:
            self._add("no-terminator", "the stream ends without `data: [DONE]`")

    def _check_framing(self, framer: Framer, usual: type[Framer], whole: bool) -> None:
        reply, contract = self._reply, self._contract
        is_array = isinstance(framer, JsonArrayFramer)
        content_type = reply.head.headers.get("content-type", "") if reply.head else ""
        if is_array and isinstance(contract, GeminiContract) and reply.streamed is None:
            return  # as it streams without `alt=sse`
        if reply.reframed and reply.head and reply.lines:  # curl saved the lines as they came
            self._add("framing", f"the body is JSON lines, not {contract.stream_type}")
        elif reply.reframed or (is_array and reply.head is None):
            self._add("not-checked", "the file has only the frames' JSON, and not their framing")
        elif not isinstance(framer, usual | BodyFramer):
            self._add("framing", f"the body is not framed as {contract.stream_type}")
        elif whole and (reply.streamed or contract.stream_type in content_type):
            self._add("framing", "a stream was asked for or announced, but the body is not one")
        elif isinstance(framer, SseFramer):
            self._has_event_names = True
            for line, rule, what in sse_faults(reply.body, contract):
                self._add(rule, what, _line_in_file(line, reply.lines))
            if reply.streamed is False:
                self._add("framing", "the body is a stream, but none was asked for")
        expected = contract.stream_type
        if whole or is_array or "json" in expected:  # JSON lines go under several types
            expected = "json"
        if content_type and expected not in content_type.lower():
            self._add("content-type", f"the content type is {quoted(content_type)}")

    def _check_frame(self, frame: Frame) -> None:
        contract, text = self._contract, frame.payload.strip()
        if text == b"[DONE]":
            self._done = True
            if contract.done_rule and not self._reply.reframed:
                self._add(contract.done_rule, "`data: [DONE]` is not part of this wire")
        elif frame.name == STRAY:
            self._check_stray(text)
        elif frame.name == ERROR and _json_or_none(text) is None:
            self._failed = True
            self._add("not-json", "an error event is not JSON")
        elif text or frame.is_unended or self._has_event_names:  # else a blank line in NDJSON
            value = self._parse(frame)
            if isinstance(value, dict):
                self._check_object(frame, value)

    def _check_stray(self, text: bytes) -> None:
        value = _json_or_none(text)
        if isinstance(self._contract, GeminiContract) and _is_error(self._contract, value):
            self._failed = True  # Google's own servers fail in mid-stream like this
        elif b"{" in text:
            self._add("framing", "JSON stands outside a `data:` field, where clients ignore it")
        else:
            self._add("odd-framing", "a line is no field of server-sent events")

    def _parse(self, frame: Frame) -> object:
        try:
            value = msgspec.json.decode(frame.payload)
        except (ValueError, RecursionError) as error:
            if frame.is_unended and frame.name != BODY:
                self._add("cut", "the stream ends in the middle of a frame")
                self._failed = True
            else:
                self._add("not-json", f"the frame is not strict JSON: {error}")
            return _lenient_json_or_none(frame.payload)
        return check(value, dict, self._findings)

    def _check_object(self, frame: Frame, value: Json) -> None:
        contract = self._contract
        if self._has_event_names:
            self._check_event(frame, value)
        if contract.is_error(value):
            self._check_error(frame, value)
        elif frame.name == BODY:
            contract.read_body(check(value, contract.body_shape, self._findings))
        else:
            self._began = True
            contract.read_frame(check(value, contract.shape_of(value), self._findings))

    def _check_event(self, frame: Frame, value: Json) -> None:
        name, kind = frame.name.decode(errors="replace"), value.get("type")
        if (rule := self._contract.event_name_rule) and isinstance(kind, str) and name != kind:
            what = f"the event is named {quoted(name)}" if name else "the event has no name"
            if kind == "ping":  # a client that drops one loses nothing
                rule = "odd-framing"
            self._add(rule, f"{what}, unlike its type")
        if self._done:
            self._add("order", "a frame follows `data: [DONE]`, where clients stop reading")
        # Saving a file often loses its last line ends, so only a live reply is held to them.
        if frame.is_unended and self._reply.streamed:
            self._add("framing", "no blank line ends the last event, so clients drop it")

    def _check_error(self, frame: Frame, value: Json) -> None:
        self._failed = True
        if frame.name != BODY or "status" in value:  # a Responses body may tell of its failure
            return
        if head := self._reply.head:
            self._add("error-status", f"the body is an error, but the status is {head.status}")
        _check_error_body(frame.payload, self._contract)


def _check_error_body(body: bytes, contract: Contract) -> None:
    """The status alone makes every client raise, so a wrong shape is only ever a warning."""
    value = _json_or_none(body)
    if isinstance(contract, GeminiContract) and isinstance(value, list) and value:
        value = value[0]  # as it fails without `alt=sse`
    if not isinstance(value, dict):
        contract.add("error-shape", "the error's body is not a JSON object")
        return
    faults = Findings()
    check(value, contract.error_shape, faults)
    for fault in faults.in_order():
        contract.add("error-shape", fault.what)


def _is_error(contract: Contract, value: object) -> bool:
    return isinstance(value, dict) and contract.is_error(value)


def _json_or_none(data: bytes) -> object:
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        return None


def _lenient_json_or_none(data: bytes) -> object:
    """So that one NaN does not also hide its frame from the checks of order."""
    try:
        return LenientJson().loads(data, streamed=False)
    except (ValueError, RecursionError):
        return None


def _locate(finding: Finding, frame: Frame, lines: Sequence[int]) -> None:
    text = " ".join(frame.payload[:_EXCERPT_BYTES].decode(errors="replace").split())
    finding.wire = clip(text) or None
    if frame.line is not None and frame.name != BODY:
        finding.line = _line_in_file(frame.line, lines)


def _line_in_file(line: int, lines: Sequence[int]) -> int | None:
    return lines[min(line, len(lines) - 1)] if lines else None


# What a dialect's own reader has to say of a body: what it tolerated, and why it failed.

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
    has_servers_code = failure.rule is None and failure.code != "provider"
    is_cut_short = failure.partial is not None and failure.partial.finish_reason in CUT_SHORT
    if failure.provider_code is not None or has_servers_code:
        rule = "reported-error"
    elif rule == "call-arguments" and is_cut_short:
        rule = "cut-call"
    findings.frame = failure.frame
    # The contract names a frame's fault more exactly than the reader does.
    if rule == "call-arguments" and any(found.rule == rule for found in findings.in_order()):
        return
    if not findings.has(ERRORS if rule == "unreadable" else [rule]):
        findings.add(rule, failure.message)
