"""A provider's error, in any of its envelopes, as a Failure.

    {"error": {"message": "...", "code": "..."}}                    OpenAI, and most others
    {"type": "error", "error": {"type": "...", "message": "..."}}   Anthropic
    {"error": {"code": 429, "status": "...", "details": [...]}}     Gemini
    {"code": "...", "error": "..."}                                 xAI
    {"detail": "..."}                                               Mistral, FastAPI
    {"message": "..."}, and the code in a header                    Bedrock

Gateways pass on each other's errors, so every envelope is read on every dialect. The first half of
this module finds the message, the codes and the wait. The second, `classify`, picks the ErrorCode.
"""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.events import ErrorCode

_REQUEST_IDS = (
    "x-request-id",
    "request-id",
    "x-amzn-requestid",
    "apim-request-id",
    "x-goog-request-id",
    "x-kong-request-id",
)
# As in "try again in 1m30s" or "retry after 250ms". The groups are minutes, amount and unit.
_WAIT = r"(?:try again|retry)(?: in| after) (?:(\d{1,4})m(?!s))?(\d{1,6}(?:\.\d+)?) ?(ms|s)"


def http_failure(
    status: int, headers: Mapping[str, str], body: str, clean: Callable[[str], str] = str
) -> Failure:
    """The failure for a status other than 2xx. `clean` masks the body before it is cut short."""
    parsed = _parsed(body.removeprefix("\ufeff"))
    failure = provider_failure(parsed, status, headers.get("x-amzn-errortype"))
    if not _message(_envelopes(parsed)):  # a proxy's web page, say, whose start must do instead
        code = classify(status, [failure.provider_code or ""], body)
        message = f"HTTP {status}"
        if 300 <= status < 400:
            message += ": a redirect, which is not followed"
        elif body.strip():
            message += f": {preview(clean(body))}"
        failure = Failure.of(
            code, message, provider_code=failure.provider_code, status=status, reported=True
        )
    if status == 409:  # a lock that timed out, which the vendors' SDKs retry
        return replace(failure, retryable=True)
    return failure


def _parsed(body: str) -> object:
    """An error's JSON. Asked for a stream, some servers send it as a server-sent event."""
    event = re.search(r"(?:\A|[\r\n])data:([^\r\n]*)", body)
    try:
        return json.loads(event[1] if event else body)
    except (ValueError, RecursionError):
        return None


def provider_failure(body: object, status: int | None = None, named: str | None = None) -> Failure:
    """The failure for an error as JSON. With no `status`, it came inside a 200 reply."""
    layers = _envelopes(body)
    details = [d for layer in layers for d in _objects(layer.get("details"))]
    codes = _codes(layers, named)
    message = _message(layers) or f"the provider reported an error ({', '.join(codes) or 'bare'})"
    # Gemini answers a bad key with a 400, and only this detail shows it (MAP-18).
    reasons = [d["reason"] for d in details if d.get("reason") == "API_KEY_INVALID"]
    return Failure.of(
        classify(status or _inner_status(layers), codes + reasons, message),
        message,
        provider_code=codes[0] if codes else None,
        request_id=next(iter(_strings(layers, "request_id")), None),
        retry_after=_stated_wait(details, message),
        status=status,
        rule=None if status else "LW-4",
        reported=True,
    )


def is_error(value: object) -> bool:
    """Whether an `error` member holds one. Some gateways put a blank one on every answer."""
    if isinstance(value, dict):
        return any(value.values())
    return bool(value)


def with_head(failure: Failure, headers: Mapping[str, str]) -> Failure:
    """Add what the response's headers say about a failure."""
    request_id = next((headers[name] for name in _REQUEST_IDS if headers.get(name)), None)
    if request_id:
        failure = replace(failure, request_id=request_id)
    wait = _header_wait(headers)
    if wait is not None:
        failure = replace(failure, retry_after=wait)
    # OpenAI's and Anthropic's SDKs obey this header. It is about the status, so it says nothing of
    # an error that came later, inside a 200 reply.
    advice = headers.get("x-should-retry")
    if advice and failure.status:
        failure = replace(failure, retryable=advice == "true")
    return failure


def preview(text: str) -> str:
    """The start of some text, safe to print."""
    return repr(" ".join(text[:400].split())[:120])


def _envelopes(body: object) -> list[dict[str, Any]]:
    """The error's objects, innermost first."""
    if isinstance(body, list) and body:  # Gemini, when its stream is a JSON array
        body = body[0]
    layers: list[dict[str, Any]] = []
    while isinstance(body, dict) and len(layers) < 4:
        layers.insert(0, body)
        body = body.get("error")
    if isinstance(body, str):  # xAI's and Ollama's `error` is only the message
        layers.insert(0, {"message": body})
    return layers


def _objects(value: object) -> list[dict[str, Any]]:
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def _strings(layers: list[dict[str, Any]], *keys: str) -> list[str]:
    values = (layer.get(key) for layer in layers for key in keys)
    # JSON can spell half a surrogate pair, which nothing can print.
    return [str(v).encode(errors="replace").decode() for v in values if v and type(v) in (str, int)]


def _codes(layers: list[dict[str, Any]], named: str | None) -> list[str]:
    """The provider's names for the error, the most exact first. `named` is from a header."""
    # Gemini's name is its `status`, and its `code` is only the HTTP status.
    codes = [word for word in _strings(layers, "status") if not word.isdigit()]
    codes += _strings(layers, "code", "error_code", "type", "__type")
    if named:
        codes.append(named)
    # AWS wraps its names as "namespace#Name" and "Name:address".
    return [code.rpartition("#")[2].partition(":")[0] for code in codes if code != "error"]


def _inner_status(layers: list[dict[str, Any]]) -> int | None:
    """An error inside a 200 reply may say which status it stands for, as OpenRouter's do."""
    numbers = _strings(layers, "status_code", "code", "status")
    return next((int(n) for n in numbers if re.fullmatch("[45][0-9][0-9]", n)), None)


def _message(layers: list[dict[str, Any]]) -> str:
    messages = _strings(layers, "message", "Message", "msg", "status_msg")
    if messages:
        # OpenRouter's own message is a placeholder for the upstream's.
        upstream = _strings(_objects([layer.get("metadata") for layer in layers]), "raw")
        return ": ".join(messages[:1] + upstream[:1])
    for layer in _objects([*layers, *(layer.get("message") for layer in layers)]):  # MAP-21
        detail = "".join(_strings([layer], "detail")).strip()
        entries = _entries(layer.get("errors" if detail else "detail"))
        if detail or entries:
            return ": ".join(filter(None, (detail, entries)))
    return ""


def _entries(value: object) -> str:
    """FastAPI's list of what is wrong with a request, and where (MAP-21)."""
    rendered = []
    for entry in _objects(value):
        if isinstance(entry.get("msg"), str):
            where = entry.get("loc")
            if isinstance(where, list):
                where = " -> ".join(map(str, where))
            rendered.append(f"{where}: {entry['msg']}" if where else entry["msg"])
    return "; ".join(rendered).encode(errors="replace").decode()


def _stated_wait(details: list[dict[str, Any]], message: str) -> float | None:
    """Seconds to wait, from Gemini's `retryDelay` or else from the message's own words."""
    text = "".join(f"retry in {delay} " for delay in _strings(details, "retryDelay")) + message
    found = re.search(_WAIT, text[:4000], re.I)
    if found is None:
        return None
    minutes, amount, unit = found.groups()
    seconds = float(amount)
    if unit == "ms":
        seconds /= 1000
    return int(minutes or 0) * 60 + seconds


def _header_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            wait = float(headers[name]) / unit
            if 0 <= wait < float("inf"):
                return wait
    if "retry-after" in headers and "date" in headers:
        from email.utils import parsedate_to_datetime as parse  # slow to import

        # The core has no clock, so a date is measured against the response's own.
        with suppress(ValueError, TypeError, OverflowError):
            return max(0, (parse(headers["retry-after"]) - parse(headers["date"])).total_seconds())
    return None


# Which canonical code a provider's error has: MAP-18, context length, MAP-15, code, status.

_CODES_BY_CLASS: dict[ErrorCode, str] = {
    "auth": "invalid_api_key authentication_error invalid_authentication_error permission_error "
    "unauthenticated permission_denied accessdeniedexception unrecognizedclientexception "
    "expiredtokenexception invalidsignatureexception",
    "billing": "insufficient_quota exceeded_current_quota_error 1113 billing_error "
    "failed_precondition billing_hard_limit_reached billing_not_active arrearage "
    "insufficient_balance insufficient_credits credit_limit payment_required",
    "rate_limit": "rate_limit_exceeded rate_limit_error no_capacity too_many_requests "
    "resource_exhausted throttlingexception servicequotaexceededexception",
    "context_length": "context_length_exceeded exceed_context_size_error too_many_prompt_tokens",
    "unsupported_model": "model_not_found model_not_available unsupported_model deploymentnotfound "
    "invalid_model unknown_model model_decommissioned",
    "timeout": "timeout_error deadline_exceeded vector_store_timeout modeltimeoutexception",
    "server": "overloaded_error server_is_overloaded internal unavailable internalserverexception "
    "serviceunavailableexception modelstreamerrorexception modelnotreadyexception",
}
# Servers put these on errors of any kind, so an HTTP status says more.
_VAGUE_CODES_BY_CLASS: dict[ErrorCode, str] = {
    "invalid_request": "invalid_request_error invalid_prompt request_too_large not_found_error "
    "resource_not_found_error invalid_argument not_found validationexception invalid_image "
    "invalid_image_format invalid_base64_image invalid_image_url image_too_large image_too_small "
    "image_parse_error image_content_policy_violation invalid_image_mode image_file_too_large "
    "unsupported_image_media_type empty_image_file failed_to_download_image image_file_not_found "
    "resourcenotfoundexception",
    "server": "api_error server_error internal_error internal_server_error",
}
_CODES, _VAGUE_CODES = (
    {word: code for code, words in table.items() for word in words.split()}
    for table in (_CODES_BY_CLASS, _VAGUE_CODES_BY_CLASS)
)
_STATUSES: dict[int, ErrorCode] = {
    **dict.fromkeys((400, 404, 409, 413, 422), "invalid_request"),
    **dict.fromkeys(range(500, 600), "server"),
    401: "auth",
    403: "auth",
    402: "billing",
    429: "rate_limit",
    408: "timeout",
    504: "timeout",
}

# Most servers have no code for a prompt that is too long, so it is known by their words.
_OVERFLOW = (
    r"context[ _](length|window|size|limit|overflow)|maximum context"
    r"|too many (total |input )?tokens"
    r"|(prompt|input|conversation) (is |was )?too long|maximum (prompt|model|input) length"
    r"|input token count.{0,40} exceeds|exceeds the maximum number of tokens|max_model_len"
    r"|reduce the length of the (messages|prompt)|exceeded model token limit"
    r"|`inputs` tokens \+ `max_new_tokens`|range of input length|prompt exceeds max length"
    r"|input tokens exceed|prompt token count.{0,40} exceeds|`inputs` must have less than"
    r"|input length.{0,40} exceeds|maximum allowed input length"
)
# Gemini words a passing rate limit as "exceeded your current quota", so that is not here.
_NO_CREDIT = (
    r"(credit|account) balance is (too low|insufficient)|insufficient (credit|balance|funds)"
    r"|out of credits|(not|n't) have (any|enough) credits|used all available credits"
    r"|reached your specified (workspace )?api usage limits"
)
_NOT_FOUND = {
    "not_found_error",
    "resource_not_found_error",
    "not_found",
    "resourcenotfoundexception",
}
_MISSING = "not found|not exist|not supported|unsupported|not available|unknown|end of its life"
# MAP-15.3: a provider's code (None: it sends none), and how its message goes.
_UNKNOWN_MODEL: list[tuple[set[str | None], str]] = [
    ({"not_found_error"}, r"model: "),
    ({"invalid_request_error"}, r".*The supported API model names are "),
    ({"1211"}, r""),
    ({"1214"}, r"modelCode: "),
    ({"400"}, r".* is not a valid model ID$"),
    ({"invalid-argument"}, r"Model not found: "),
    (
        {"validation_error", "ValidationException", "validationException", None},
        r".*The provided model identifier is invalid",
    ),
    ({"invalid_request_error"}, r"Deployment .* doesn't exist or isn't accessible\.$"),
    ({"invalid_request_error", None}, r"Sampling is not supported for "),
    ({None}, r"Weights not found for model_path |model_path '.*' is not a valid tinker path\."),
]


def classify(status: int | None, codes: list[str], message: str) -> ErrorCode:
    """The canonical code. `codes` are the provider's names for the error, the most exact first.

    A bad key comes first (MAP-18). Then come the errors that only their words give away, since
    their status is a plain 400. Then the provider's code decides, and at last the status.
    """
    first = codes[0] if codes else None
    words = [code.lower() for code in codes]
    message = message[:4000]  # it may quote a whole prompt, and each pattern below reads it
    if status == 401 or "api_key_invalid" in words:
        return "auth"
    if first == "invalid-argument" and message.startswith("Incorrect API key provided"):  # xAI
        return "auth"
    by_code = next((_CODES[word] for word in words if word in _CODES), None)
    by_status = _STATUSES.get(status or 0)
    lowered = message.lower()
    if re.search(_NO_CREDIT, lowered):  # Anthropic calls this an invalid request
        return "billing"
    # A limit on tokens a minute is worded much like an overflow (LW-15).
    if "rate_limit" not in (by_code, by_status) and re.search(_OVERFLOW, lowered):
        return "context_length"
    not_found = status == 404 or not _NOT_FOUND.isdisjoint(words)
    if not_found and "model" in lowered and re.search(_MISSING, lowered):
        return "unsupported_model"
    if any(first in known and re.match(form, message, re.S) for known, form in _UNKNOWN_MODEL):
        return "unsupported_model"
    vague = next((_VAGUE_CODES[word] for word in words if word in _VAGUE_CODES), None)
    return by_code or by_status or vague or "provider"
