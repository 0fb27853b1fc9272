"""Replies whose status is not 2xx."""

from typing import Any

from lmwire_conformance.cases.case import Case, Json
from lmwire_conformance.cases.catalogue.making import ALL, ANTHROPIC, CHAT, GEMINI, RESPONSES, Cases
from lmwire_conformance.cases.wires.turn import dumps, given

_INVALID = "invalid_request_error"
_Form = tuple[str, str, int, str | int | None, str]
# MAP-15's forms: who sends it, in which dialect, its status, its code and its message.
_UNKNOWN_MODEL: list[_Form] = [
    ("by-code", CHAT, 404, "model_not_found", "No such thing."),
    ("by-code", RESPONSES, 400, "model_not_found", "No such thing."),
    ("azure", RESPONSES, 404, "DeploymentNotFound", "No such deployment."),
    ("by-wording", CHAT, 404, None, "The model `x` does not exist."),
    ("by-wording", GEMINI, 404, "NOT_FOUND", "models/x is not found for API version v1beta."),
    ("anthropic", ANTHROPIC, 404, "not_found_error", "model: x"),
    ("deepseek", CHAT, 400, _INVALID, "The supported API model names are a or b."),
    ("zai-1211", CHAT, 400, "1211", "Check the code."),
    ("zai-1214", CHAT, 400, "1214", "modelCode: x"),
    ("openrouter", CHAT, 400, 400, "x is not a valid model ID"),
    ("bedrock", CHAT, 400, "validation_error", "The provided model identifier is invalid."),
    ("parasail", CHAT, 400, _INVALID, "Deployment x doesn't exist or isn't accessible."),
    ("tinker", CHAT, 400, _INVALID, "Sampling is not supported for x."),
]
_NOT_THE_MODEL: list[_Form] = [
    ("plain-400", CHAT, 400, _INVALID, "This model does not exist in audio mode: not supported."),
    ("other-404", ANTHROPIC, 404, "not_found_error", "File not found."),
    ("other-1214", CHAT, 400, "1214", "messages: too few"),
]


def envelope(dialect: str, code: str | int | None, message: str) -> Json:
    """An error as the dialect's own server writes it."""
    if dialect == ANTHROPIC:
        return {"type": "error", "error": {"type": code, "message": message}}
    key = "status" if dialect == GEMINI else "code"
    return {"error": given(**{key: code}, message=message)}


def _error(
    rule: str, name: str, dialect: str, status: int, body: object, expect: Json, **fields: Any
) -> Case:
    return Case(rule, dialect, name, "error", expect, dumps(body), status, **fields)


def models() -> Cases:
    unknown = {"error_code": "unsupported_model"}
    for rows, expect in [
        (_UNKNOWN_MODEL, unknown),
        (_NOT_THE_MODEL, {"error_code": "invalid_request"}),
    ]:
        for name, dialect, status, code, message in rows:
            yield _error("MAP-15", name, dialect, status, envelope(dialect, code, message), expect)
    body = {"code": "invalid-argument", "error": "Model not found: x"}
    yield _error("MAP-15", "xai", CHAT, 400, body, unknown, provider="xai")


def keys() -> Cases:
    auth, invalid = {"error_code": "auth"}, {"error_code": "invalid_request"}
    for dialect in ALL:
        yield _error("MAP-18", "status-401", dialect, 401, envelope(dialect, None, "No."), auth)
    body = envelope(CHAT, "model_not_found", "The model does not exist for this key.")
    yield _error("MAP-18", "401-comes-first", CHAT, 401, body, auth)
    for reason, expect in [("API_KEY_INVALID", auth), ("FIELD_INVALID", invalid)]:
        body = envelope(GEMINI, "INVALID_ARGUMENT", "Not valid.")
        info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason}
        body["error"]["details"] = [info]
        yield _error("MAP-18", reason.lower().replace("_", "-"), GEMINI, 400, body, expect)
    body = {"code": "invalid-argument", "error": "Incorrect API key provided: ab***cd."}
    yield _error("MAP-18", "xai", CHAT, 400, body, auth, provider="xai")


def details() -> Cases:
    entries = [{"loc": ["body", "n"], "msg": "too big"}, {"loc": "x"}, {"loc": "m", "msg": "unset"}]
    rendered = "body -> n: too big; m: unset"
    for dialect in (CHAT, RESPONSES, ANTHROPIC):
        for name, body, message in [
            ("string", {"detail": " Bad input. "}, "Bad input."),
            ("list", {"detail": entries}, rendered),
            ("string-and-errors", {"detail": "Bad", "errors": entries}, f"Bad: {rendered}"),
        ]:
            expect = {"error_code": "invalid_request", "provider_code": None, "message": message}
            yield _error("MAP-21", name, dialect, 422, body, expect)


def rates() -> Cases:
    message = "This request would exceed the rate limit of 30,000 input tokens per minute."
    limited = {"error_code": "rate_limit"}
    codes = {
        CHAT: "rate_limit_exceeded",
        ANTHROPIC: "rate_limit_error",
        GEMINI: "RESOURCE_EXHAUSTED",
    }
    for dialect, code in codes.items():
        body = envelope(dialect, code, message)
        yield _error("LW-15", "tokens-a-minute", dialect, 429, body, limited)
        head = {"headers": {"retry-after": "7"}}
        yield _error("LW-15", "wait", dialect, 429, body, {"retry_after": 7}, extensions=head)


GROUPS = (models, keys, details, rates)
