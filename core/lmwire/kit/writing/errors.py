"""What each wire calls a canonical error code."""

from typing import Any, NamedTuple

from lmwire.vocabulary.events import ErrorDetail


class Names(NamedTuple):
    status: int
    openai: str | None  # None: the canonical code
    anthropic: str
    gemini: str


_INVALID = "invalid_request_error"
_NAMES = {
    "auth": Names(401, "invalid_api_key", "authentication_error", "UNAUTHENTICATED"),
    "billing": Names(402, "insufficient_quota", "billing_error", "FAILED_PRECONDITION"),
    "rate_limit": Names(429, "rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED"),
    "invalid_request": Names(400, _INVALID, _INVALID, "INVALID_ARGUMENT"),
    "context_length": Names(400, "context_length_exceeded", _INVALID, "INVALID_ARGUMENT"),
    "unsupported_model": Names(404, "model_not_found", "not_found_error", "NOT_FOUND"),
    "unsupported_feature": Names(400, None, _INVALID, "INVALID_ARGUMENT"),
    "rejected": Names(400, None, _INVALID, "INVALID_ARGUMENT"),  # a 5xx would be retried
    "timeout": Names(504, "timeout_error", "timeout_error", "DEADLINE_EXCEEDED"),
    "server": Names(500, "server_error", "api_error", "INTERNAL"),
}
_OTHER = Names(502, None, "api_error", "INTERNAL")


def names_of(error: ErrorDetail) -> Names:
    return _NAMES.get(error.code, _OTHER)


def openai_error(error: ErrorDetail) -> dict[str, Any]:
    names = names_of(error)
    kind = _INVALID if names.status < 500 else "server_error"
    code = names.openai or error.code
    return {"message": error.message, "type": kind, "param": None, "code": code}
