"""Which canonical code a provider's error has: MAP-18, context length, MAP-15, code, status."""

import re

_CODES_BY_CLASS = {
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
_VAGUE_CODES_BY_CLASS = {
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
_STATUSES = {
    **dict.fromkeys((400, 404, 409, 413, 422), "invalid_request"),
    **dict.fromkeys(range(500, 600), "server"),
    401: "auth",
    403: "auth",
    402: "billing",
    429: "rate_limit",
    408: "timeout",
    504: "timeout",
}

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


def classify(status: int | None, codes: list[str], message: str) -> str:
    """`codes` are the provider's names for the error, the most exact first."""
    first, words = (codes[0] if codes else None), [code.lower() for code in codes]
    message = message[:4000]
    if status == 401 or "api_key_invalid" in words:
        return "auth"
    if first == "invalid-argument" and message.startswith("Incorrect API key provided"):
        return "auth"
    by_code = next((_CODES[word] for word in words if word in _CODES), None)
    by_status = _STATUSES.get(status or 0)
    lowered = message.lower()
    if re.search(_NO_CREDIT, lowered):
        return "billing"
    # A limit on tokens a minute is worded much like an overflow.
    if "rate_limit" not in (by_code, by_status) and re.search(_OVERFLOW, lowered):
        return "context_length"
    not_found = status == 404 or not _NOT_FOUND.isdisjoint(words)
    if not_found and "model" in lowered and re.search(_MISSING, lowered):
        return "unsupported_model"
    if any(first in known and re.match(form, message, re.S) for known, form in _UNKNOWN_MODEL):
        return "unsupported_model"
    vague = next((_VAGUE_CODES[word] for word in words if word in _VAGUE_CODES), "provider")
    return by_code or by_status or vague
