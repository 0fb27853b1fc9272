"""Names what a provider said of an answer, and the events have no word for."""

import re
from collections.abc import Iterator

from lmwire.vocabulary.jsontext.text import Json

_USAGE = ("usage", "usageMetadata")
# The counters that a `Usage` has, in each wire's spelling.
_COUNTED = re.compile(
    r"(prompt|completion|input|output|total|reasoning|thinking|audio|text|cached|num_cached)_tokens"
    r"|cache_(write|(read|creation)_input)_tokens|prompt_cache_(hit|miss)_tokens"
    r"|(input|output|total|cache(Read|Write)Input)Tokens|\w+Token(Count|sDetails)"
)
# What changes the price, or what a client may act on.
_BEARS_ON_THE_CLIENT = (
    "cost", "service_tier", "serviceTier", "speed", "moderation", "context_management",
    "stop_details", "prompt_filter_results", "promptFeedback", "tool_usage", "trace",
)  # fmt: skip
_USUAL = ("default", "standard", "auto", "on_demand", "not_available", "global")
_OPENAI_TIERS = ("default", "flex", "scale", "priority")


def openai_extras(fields: Json, time_field: str) -> Json:
    """What Chat and Responses both say: the tier, and the time if `time_field` names its place."""
    shared: Json = {}
    if fields.get("service_tier") in _OPENAI_TIERS:
        shared["service_tier"] = fields["service_tier"]
    created = fields.get("created") or fields.get("created_at")
    if time_field and type(created) is int:
        shared[time_field] = created
    return shared


def unwritten_fields(fields: Json | None) -> Iterator[str]:
    """The billing fields and the like that say something, in a last frame or a body."""
    if not isinstance(fields, dict):
        return
    for key in _BEARS_ON_THE_CLIENT:
        if _says_something(fields.get(key)):
            yield key
    for key in _USAGE:
        yield from _uncounted(fields.get(key), key)


def _uncounted(usage: object, path: str) -> Iterator[str]:
    if not isinstance(usage, dict):
        return
    for key, value in usage.items():
        if key.endswith(("tokens_details", "token_details")):
            yield from _uncounted(value, f"{path}.{key}")
        elif not _COUNTED.fullmatch(key) and _says_something(value):
            yield f"{path}.{key}"


def _says_something(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_says_something, value.values()))
    return bool(value) and str(value).lower() not in _USUAL
