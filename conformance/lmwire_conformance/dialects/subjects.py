"""Subjects: whatever answers the vet protocol. They are asked cases, and give back facts."""

import json
import sys
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Self

import msgspec
from msgspec import Struct

from lmwire import Dialect, Response, from_dict
from lmwire_conformance import vet
from lmwire_conformance.cases.case import Case, Json
from lmwire_conformance.cases.compare import shallow
from lmwire_conformance.harness import START_SECONDS, Process, SubjectFault, Unsupported

# A case as a message of the vet protocol, and the reply as the facts that cases expect.

_OPS = {
    "stream": "replay_stream",
    "complete": "parse_response",
    "error": "normalize_error",
    "request": "build_request",
    "incoming": "read_request",
}
_GEMINI_PATH = "/v1beta/models/m:generateContent"


class _Fields(Struct):
    """What a result or an error may hold."""

    canonical_response: Json | None = None
    canonical_request: Json | None = None
    partial_response: Json | None = None
    events: list[Json] | None = None
    unmapped: list[object] | None = None
    type: str | None = None
    code: str | None = None
    message: str | None = None
    provider_code: str | None = None
    retry_after: float | None = None
    feature: str | None = None
    url: str | None = None
    headers: Json | None = None
    body: object = None
    adaptations: list[Json] | None = None
    body_b64: bytes | None = None
    losses: list[str] = []


def address(case: Case) -> Json:
    """The protocol calls the Responses dialect `openai`."""
    name = case.provider or {"openai_responses": "openai"}.get(case.dialect, case.dialect)
    return {"provider": name, "canonical_request": case.request}


def op_for(case: Case) -> str:
    """The protocol has an op of its own for reading a Chat request. The rest is lmwire's."""
    if case.kind == "incoming" and case.dialect == "openai_chat":
        return "ingest_openai_chat"
    return _OPS[case.kind]


def message_for(case: Case) -> Json:
    message = {"op": op_for(case), **address(case)}
    if case.kind == "incoming":
        message["body"] = json.loads(case.body)
        if case.dialect == "gemini":  # it names the model in the path, and not in the body
            message["path"] = _GEMINI_PATH
        return message
    if case.kind == "request":
        return message | {"api_key": "no-key", "stream": True}
    if case.kind == "error":
        message["body_text"] = case.body.decode(errors="replace")
    else:
        message["body_b64"] = b64encode(case.body).decode()
    return message | {"status": case.status, "headers": case.headers} | case.extensions


def read_reply(reply: Json) -> tuple[bool, _Fields]:
    """Whether the subject succeeded, and what it said. Raises unless it kept to the protocol."""
    try:
        ok = msgspec.convert(reply.get("ok"), bool)
        fields = msgspec.convert(reply.get("result" if ok else "error"), _Fields)
        for response in filter(None, (fields.canonical_response, fields.partial_response)):
            if _message(response).get("parts") != []:  # that fault is MAP-2's to name
                from_dict(response, Response)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise SubjectFault(f"the reply is not in the protocol's form: {error}") from None
    if not ok and fields.code is None:
        said = fields.message or ""
        if said.lower().startswith(("unknown provider", "unknown op")):
            raise Unsupported(said.partition(";")[0])
        raise SubjectFault(f"an exception with no canonical code: {fields.type}: {said}")
    if fields.code == "dialect_error":  # a bug must not pass for the failure that a case expects
        raise SubjectFault(f"the dialect's own code raised: {fields.message}")
    return ok, fields


def facts_of(case: Case, reply: Json) -> Json:
    """Everything that a case can expect, by the key that it uses."""
    ok, fields = read_reply(reply)
    if ok and case.kind in ("stream", "complete") and not fields.canonical_response:
        raise SubjectFault("the result has no canonical_response")
    if ok and case.kind == "stream" and fields.events is None:
        raise SubjectFault("the result has no events")
    ends = [event for event in fields.events or () if event.get("type") == "end"]
    return {
        "outcome": "done" if ok and case.kind != "error" else "failed",
        **_response_facts(fields.canonical_response or {}),
        "events": fields.events,
        "end": ends[-1] if ends else None,
        "unmapped": fields.unmapped or [],
        "error_code": fields.code,
        "message": fields.message,
        "provider_code": fields.provider_code,
        "retry_after": fields.retry_after,
        "feature": fields.feature,
        "partial": _response_facts(fields.partial_response) if fields.partial_response else None,
        "url": fields.url,
        "headers": fields.headers,
        "body": fields.body,
        "request": fields.canonical_request,
        # Where a field of a client's request may end up: forwarded, listed, or refused by name.
        "accounted_for": [fields.canonical_request, *fields.losses, fields.message],
        "adaptations": {str(a.get("field")): a.get("action") for a in fields.adaptations or ()},
    }


def _message(response: Json) -> Json:
    message = response.get("message")
    return message if isinstance(message, dict) else {}


def _response_facts(response: Json) -> Json:
    parts = _message(response).get("parts", [])

    def joined(*kinds: str) -> str:
        return "".join(part["text"] for part in parts if part["type"] in kinds)

    return {
        "response": response,
        "id": response.get("id"),
        "model": response.get("model"),
        "parts": parts,
        "text": joined("text", "refusal"),
        "thinking": joined("thinking"),
        "tool_calls": [part for part in parts if part["type"] == "tool_call"],
        "finish_reason": response.get("finish_reason"),
        "usage": response.get("usage") or {},
    }


# The subjects themselves: in this process, or in a child.

OWN_COMMAND = [sys.executable, "-P", "-m", "lmwire_conformance.vet"]


class Capabilities(Struct):
    ops: list[str]
    impl_version: str = ""
    dialects: list[str] = msgspec.field(
        default_factory=lambda: ["openai_chat", "openai_responses", "anthropic", "gemini"]
    )
    extensions: list[str] = []


class Subject:
    """`answer` takes a message and returns the reply. Raises ValueError if it cannot begin."""

    def __init__(self, name: str, answer: Callable[[Json], Json]) -> None:
        self.name, self._answer = name, answer
        try:
            result = answer({"op": "capabilities"}).get("result")
            self.capabilities = msgspec.convert(result, Capabilities)
        except (SubjectFault, msgspec.ValidationError) as error:
            raise ValueError(f"the subject {name!r} gives no capabilities: {error}") from None
        # Several checks look at one reply, and a hang is worth waiting for only once.
        self._attempt = lru_cache(maxsize=64)(self._try)

    @classmethod
    def of(cls, *dialects: Dialect) -> Self:
        """lmwire in this process, with these dialects beside the registered ones."""
        return cls("lmwire", partial(vet.answer, dialects={d.name: d for d in dialects}))

    def read(self, case: Case) -> Json:
        """The facts of the subject's answer. Raises SubjectFault or Unsupported."""
        self.need(case.dialect, op_for(case), *case.extensions)
        if isinstance(facts := self._attempt(case), SubjectFault):
            raise facts
        return facts

    def write(self, case: Case, events: list[Json]) -> tuple[bytes, list[str]]:
        """The events as a stream of the case's dialect, and what that lost."""
        self.need(case.dialect, "write_stream")
        reply = self._answer({"op": "write_stream", **address(case), "events": events})
        ok, fields = read_reply(reply)
        if ok:
            return fields.body_b64 or b"", fields.losses
        if fields.code == "unsupported_feature":
            raise Unsupported(fields.message)
        raise SubjectFault(fields.message)

    def _try(self, case: Case) -> Json | SubjectFault:
        try:
            return facts_of(case, shallow(self._answer(message_for(case))))
        except SubjectFault as fault:
            return fault

    def need(self, dialect: str, op: str, *extensions: str) -> None:
        """Raises Unsupported unless the subject has all of these."""
        has = self.capabilities
        needs = [("dialect", dialect, has.dialects), ("op", op, has.ops)]
        needs += [("extension", name, has.extensions) for name in extensions]
        for kind, name, known in needs:
            if name not in known:
                raise Unsupported(f"the subject lacks the {kind} {name!r}")


class Program(Process):
    """A subject's `answer`, through a child process."""

    def __init__(self, command: str | list[str], timeout: float = 10.0) -> None:
        super().__init__(command)
        self._timeout = timeout
        self._sent = 0

    def __call__(self, message: Json) -> Json:
        if not self.is_started:
            self._exchange({"op": "capabilities"}, max(self._timeout, START_SECONDS))
        return self._exchange(message, self._timeout)

    def _exchange(self, message: Json, timeout: float) -> Json:
        self._sent += 1
        id = str(self._sent)
        self.send({"id": id, **message})
        line = self.reply(timeout)
        with suppress(ValueError, RecursionError):
            if isinstance(reply := json.loads(line), dict) and reply.get("id") == id:
                return reply
        why = f"the output is not the reply to message {id}: {line[:100]!r}"
        raise SubjectFault(why + self.stop())
