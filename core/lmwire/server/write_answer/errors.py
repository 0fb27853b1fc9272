"""A failure in the codes and the words that each wire's clients act on."""

import re
from typing import Any, Literal, NamedTuple

from lmwire.vocabulary.errors import TOKEN_LIMIT
from lmwire.vocabulary.events import ErrorCode, ErrorDetail


class ErrorNames(NamedTuple):
    """What each wire calls one canonical error code."""

    status: int
    openai: str | None  # None: the canonical code
    anthropic: str
    gemini: str


_INVALID = "invalid_request_error"
_NAMES: dict[ErrorCode, ErrorNames] = {
    "auth": ErrorNames(401, "invalid_api_key", "authentication_error", "UNAUTHENTICATED"),
    "billing": ErrorNames(402, "insufficient_quota", "billing_error", "FAILED_PRECONDITION"),
    "rate_limit": ErrorNames(429, "rate_limit_exceeded", "rate_limit_error", "RESOURCE_EXHAUSTED"),
    "invalid_request": ErrorNames(400, _INVALID, _INVALID, "INVALID_ARGUMENT"),
    "context_length": ErrorNames(400, "context_length_exceeded", _INVALID, "INVALID_ARGUMENT"),
    "unsupported_model": ErrorNames(404, "model_not_found", "not_found_error", "NOT_FOUND"),
    "unsupported_feature": ErrorNames(400, None, _INVALID, "INVALID_ARGUMENT"),
    "rejected": ErrorNames(400, None, _INVALID, "INVALID_ARGUMENT"),  # a 5xx would be retried
    "timeout": ErrorNames(504, "timeout_error", "timeout_error", "DEADLINE_EXCEEDED"),
    "server": ErrorNames(500, "server_error", "api_error", "INTERNAL"),
}
_OTHER = ErrorNames(502, None, "api_error", "INTERNAL")
# Agents wait longer, or change model, when a server is only busy.
_OVERLOADED = ErrorNames(503, "server_error", "overloaded_error", "UNAVAILABLE")
# These two wires also have names for some statuses that share a canonical code with another.
_BY_STATUS = {
    403: {"anthropic": "permission_error", "gemini": "PERMISSION_DENIED"},
    404: {"anthropic": "not_found_error", "gemini": "NOT_FOUND"},
    413: {"anthropic": "request_too_large"},
}
_WORD = re.compile("[a-z]+(_[a-z]+)+")  # as OpenAI's codes are
_BUSY = re.compile("overloaded|unavailable", re.IGNORECASE)


def names_of(error: ErrorDetail) -> ErrorNames:
    """The HTTP status of a failure, and its name on each wire."""
    if error.code == "server" and _BUSY.search(error.provider_code or ""):
        return _OVERLOADED
    if error.code == "stream_assembly" and error.provider_code == TOKEN_LIMIT:
        return _NAMES["invalid_request"]  # asking again would only cut the call again
    return _NAMES.get(error.code, _OTHER)


def name_for_status(wire: Literal["anthropic", "gemini"], error: ErrorDetail, status: int) -> str:
    """A failure's name in a body that is sent with that HTTP status."""
    usual: str = getattr(names_of(error), wire)
    if error.code in ("auth", "invalid_request"):
        return _BY_STATUS.get(status, {}).get(wire, usual)
    return usual


def error_message(error: ErrorDetail, overflow: str) -> str:
    """The upstream's message. A context overflow starts with the target's own words for one.

    Agents look for those words to decide that they should shorten the conversation and go on.
    """
    if error.code == "context_length" and overflow not in error.message:
        return f"{overflow}: {error.message}"
    return error.message


def openai_error(error: ErrorDetail, overflow: str, keeps_code: bool = False) -> dict[str, Any]:
    """The `error` object of both OpenAI dialects. An upstream of the same one `keeps_code`."""
    names, message = names_of(error), error_message(error, overflow)
    wait = error.http_response.get("retry_after")
    if error.code == "rate_limit" and wait is not None and "try again in" not in message:
        message += f" Please try again in {wait}s."  # in a stream there is no header to say so
    kind = _INVALID if names.status < 500 else "server_error"
    code = names.openai or error.code
    if keeps_code and error.code != "context_length" and _WORD.fullmatch(error.provider_code or ""):
        code = error.provider_code or code
    return {"message": message, "type": kind, "param": None, "code": code}
