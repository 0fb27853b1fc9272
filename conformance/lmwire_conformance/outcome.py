"""A case as a message of the vet protocol, and the reply as the facts that cases expect."""

import json
from base64 import b64encode
from typing import Any

import msgspec
from msgspec import Struct

from lmwire import Response, from_dict
from lmwire_conformance.case import Case, Json

_OPS = {
    "stream": "replay_stream",
    "complete": "parse_response",
    "error": "normalize_error",
    "request": "build_request",
    "incoming": "read_request",
}
_GEMINI_PATH = "/v1beta/models/m:generateContent"


class SubjectFault(Exception):
    """The subject crashed, hung, or broke the protocol."""


class Unsupported(Exception):
    """The subject lacks something that the check needs."""


class _Fields(Struct):
    """What a result or an error may hold."""

    canonical_response: Json | None = None
    canonical_request: Json | None = None
    partial_response: Json | None = None
    events: list[Json] | None = None
    unmapped: list[Any] | None = None
    type: str | None = None
    code: str | None = None
    message: str | None = None
    provider_code: str | None = None
    retry_after: float | None = None
    feature: str | None = None
    url: str | None = None
    headers: Json | None = None
    body: Any = None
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
        path = {"path": _GEMINI_PATH} if case.dialect == "gemini" else {}
        return message | {"body": json.loads(case.body)} | path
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
