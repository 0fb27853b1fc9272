"""`prepare`: a Request as the HTTP request that a provider takes.

A dialect writes the request into a `Draft`, and takes from it each setting that it can send. The
settings that it leaves are recorded or refused here, so that rule is the same on every wire.
"""

import msgspec
from msgspec import Struct

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import get_provider
from lmwire.dialects.registry import get_dialect
from lmwire.dialects.write_request.draft import ONE_ANSWER, Draft
from lmwire.dialects.write_request.limits import keep_within_ranges
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation

# What every wire does when it is told nothing.
_DEFAULTS = (
    ("tool_choice.mode", "auto"),
    ("tool_choice.parallel", True),
    ("cache.mode", "auto"),
    ("cache.mode", "off"),
    ("cache.retention", "short"),
    ("probabilities", "off"),
)
# Without these the answer would have another shape, or answer another question (MAP-13).
_VITAL = ("response_format", "tool_choice.", "cache.resource")


class PreparedRequest(Struct, frozen=True):
    """`path` has its query and follows the base URL. No credential is in here."""

    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    adaptations: tuple[Adaptation, ...] = ()


def prepare(provider: str | Provider, request: Request, *, stream: bool = True) -> PreparedRequest:
    """Raises UnsupportedFeatureError for what the provider cannot take and must not lose."""
    row = get_provider(provider)
    return prepare_in(get_dialect(row.dialect), row, request, stream)


def prepare_in(dialect: Dialect, row: Provider, request: Request, stream: bool) -> PreparedRequest:
    """`prepare`, for a dialect that need not be registered."""
    draft = Draft(row, request, stream)
    write_request = dialect.write_request
    if write_request is None:
        draft.refuse("request", f"the {row.dialect} dialect only reads; build the body yourself")
    if extensions := draft.take("extensions"):
        _refuse_several_answers(draft, extensions)
    try:
        keep_within_ranges(draft)
        write_request(draft)
        body = msgspec.json.encode(_extended(draft.body, extensions) if extensions else draft.body)
    except UnicodeEncodeError:
        draft.refuse("request", "its text has a lone surrogate, which UTF-8 cannot carry")
    except RecursionError:
        draft.refuse("request", "a schema or a value in it is nested too deeply")
    for setting, value in draft.untaken.items():
        _settle(draft, setting, value)
    for name, value in row.headers.items():
        name = name.lower()
        if name == "anthropic-beta" and name in draft.headers:  # a list, to which both add
            value = f"{value},{draft.headers[name]}"
        draft.headers[name] = value
    adaptations = tuple(draft.adaptations.values())
    return in_envelope(
        dialect, PreparedRequest("POST", draft.path, draft.headers, body, adaptations)
    )


def in_envelope(dialect: Dialect, prepared: PreparedRequest) -> PreparedRequest:
    """A request in the dialect that `dialect` speaks, as its host takes it. The path stays."""
    if dialect.envelope is None:
        return prepared
    headers, body = dialect.envelope.fit(prepared.headers, prepared.body)
    return msgspec.structs.replace(prepared, headers=headers, body=body)


def _refuse_several_answers(draft: Draft, extensions: Json) -> None:
    counts = [extensions.get("n")]
    for name in ("generationConfig", "generation_config"):  # Gemini takes both spellings
        if isinstance(generation := extensions.get(name), dict):
            counts += [generation.get("candidateCount"), generation.get("candidate_count")]
    if any(count not in (None, 1) for count in counts):
        draft.refuse("config.extensions", ONE_ANSWER)


def _extended(body: Json, extensions: Json) -> Json:
    """Objects are merged, save one that names its `type`: two types' fields would not mix."""
    merged = dict(body)
    for key, value in extensions.items():
        both = isinstance(value, dict) and isinstance(body.get(key), dict)
        if both and "type" not in value:
            value = _extended(body[key], value)
        merged[key] = value
    return merged


def _settle(draft: Draft, setting: str, value: object) -> None:
    """Account for a setting that the dialect did not take."""
    field = f"config.{setting}"
    if (setting, value) in _DEFAULTS:
        return
    if setting.startswith(_VITAL) or (setting, value) == ("probabilities", "required"):
        draft.refuse(field, "it has no such setting, and the answer depends on it")
    if setting == "stop":
        draft.adapt(field, "client_side", "the text is cut here, not by the server", value, value)
    elif setting == "store" and not value:
        draft.adapt(field, "satisfied", "the server keeps no response to fetch later", value)
    elif setting in draft.model.rejects:
        draft.adapt(field, "dropped", "the model rejects it", value)
    else:
        draft.adapt(field, "dropped", f"{draft.provider.name} has no use for it here", value)
