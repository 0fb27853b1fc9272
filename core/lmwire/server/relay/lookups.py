"""What clients ask besides answers: the list of models, a count of tokens, and a compaction."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lmwire.dialects.prepare import PreparedRequest, prepare
from lmwire.dialects.provider import Provider
from lmwire.server.edit_request.settings import STAND_IN
from lmwire.server.relay.client import ClientRequest
from lmwire.server.relay.own_dialect import Hop
from lmwire.server.relay.replies import WholeReply, json_reply
from lmwire.vocabulary.errors import ProviderError, UnsupportedFeatureError, UnsupportedModelError
from lmwire.vocabulary.request import Request

T = TypeVar("T")

_MODEL_PATHS = {
    "openai_chat": "/models",
    "openai_responses": "/models",
    "anthropic": "/v1/models?limit=1000",
    "gemini": "/v1beta/models?pageSize=1000",
    "ollama": "/api/tags",
}
_COUNT_PATHS = {"anthropic": "/count_tokens", "openai_responses": "/input_tokens"}


class _Model(Struct):
    id: str = ""
    name: str = ""


class _Models(Struct):
    data: list[_Model] | None = None  # OpenAI and Anthropic, with an `id` each
    models: list[_Model] | None = None  # Gemini and Ollama, with a `name` each


class _Compacted(Struct):
    output: list[msgspec.Raw]


class _Count(Struct):
    input_tokens: int | None = None
    inputTokens: int | None = None  # Bedrock
    totalTokens: int | None = None  # Gemini


def models_request(provider: Provider) -> PreparedRequest | None:
    """The request for a provider's models, or None if it has no list at its base URL."""
    if provider.dialect not in _MODEL_PATHS or provider.quirks.publisher:
        return None
    headers = {name.lower(): value for name, value in provider.headers.items()}
    if provider.dialect == "anthropic":
        headers.setdefault("anthropic-version", "2023-06-01")
    return PreparedRequest("GET", _MODEL_PATHS[provider.dialect], headers, b"")


def read_models(body: bytes) -> list[str]:
    """The names in any provider's list of models."""
    either = cast(type[_Models | list[_Model]], _Models | list[_Model])  # Together's is a bare list
    listed = _decode(body, either, "a list of models")
    if isinstance(listed, _Models):
        listed = listed.data or listed.models or []
    return [model.id or model.name.removeprefix("models/") for model in listed]


def models_reply(dialect: str, names: Iterable[str], wanted: str = "") -> WholeReply:
    """The list in a client's dialect, or only the model that is `wanted`."""
    entries = {name: _model_entry(dialect, name) for name in names}
    if wanted and wanted not in entries:
        raise UnsupportedModelError(f"there is no model {wanted!r}")
    models = list(entries.values())
    if wanted:
        body = entries[wanted]
    elif dialect == "gemini":
        body = {"models": models}
    elif dialect == "anthropic":
        first, last = next(iter(entries), None), next(reversed(entries), None)
        body = {"data": models, "has_more": False, "first_id": first, "last_id": last}
    else:
        body = {"object": "list", "data": models}
    return json_reply(msgspec.json.encode(body))


def count_request(client: ClientRequest, provider: Provider, model: str) -> PreparedRequest:
    """The client's request for a count. Only a provider of its own dialect can answer it."""
    if provider.dialect == "bedrock_anthropic" and client.dialect == "anthropic":
        return _count_on_bedrock(_mended(client, provider, model))
    on_vertex = provider.dialect == "anthropic" and provider.quirks.publisher
    if on_vertex or provider.dialect != client.dialect:
        message = f"{provider.name} cannot count tokens for this client, and lmwire does not guess"
        raise UnsupportedFeatureError(message, feature="count_tokens")
    prepared = _mended(client, provider, model)
    if provider.dialect == "gemini":
        return replace(prepared, path=prepared.path.rpartition(":")[0] + ":countTokens")
    return replace(prepared, path=prepared.path + _COUNT_PATHS[provider.dialect])


def compact_request(client: ClientRequest, provider: Provider, model: str) -> PreparedRequest:
    """The client's request for a compacted conversation, which only Responses has."""
    if provider.dialect != client.dialect:
        message = f"{provider.name} cannot compact a conversation for this client"
        raise UnsupportedFeatureError(message, feature="compact")
    prepared = _mended(client, provider, model)
    return replace(prepared, path=f"{prepared.path}/compact")


def compact_reply(body: bytes) -> WholeReply:
    """The upstream's compacted conversation, as it came."""
    _decode(body, _Compacted, "a compacted conversation")
    return json_reply(body)


def count_reply(dialect: str, body: bytes) -> WholeReply:
    """The upstream's count for the client. Only the number is passed on."""
    count = _decode(body, _Count, "a count of tokens")
    name = "totalTokens" if dialect == "gemini" else "input_tokens"
    fields = {name: getattr(count, name)}
    if count.inputTokens is not None:
        fields[name] = count.inputTokens
    if fields[name] is None:
        raise ProviderError("the upstream's reply is not a count of tokens")
    if dialect == "openai_responses":
        fields["object"] = "response.input_tokens"
    return json_reply(msgspec.json.encode(fields))


def _count_on_bedrock(invoke: PreparedRequest) -> PreparedRequest:
    """CountTokens takes a whole request, with its `max_tokens`, and no inference profile."""
    body = msgspec.json.decode(invoke.body)
    thinking = body.get("thinking")
    budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
    body.setdefault("max_tokens", budget + 1 if isinstance(budget, int) else 1)
    wrapped = {"input": {"invokeModel": {"body": msgspec.json.encode(body)}}}  # bytes go as base64
    path = re.sub(r"^/model/[a-z-]+\.(?=anthropic\.)", "/model/", invoke.path)
    path = path.removesuffix("/invoke") + "/count-tokens"
    return replace(invoke, path=path, body=msgspec.json.encode(wrapped))


def _mended(client: ClientRequest, provider: Provider, model: str) -> PreparedRequest:
    """The client's body for `model`, less what the provider would reject in its conversation."""
    write = partial(prepare, provider, stream=False)
    request = Request(model, (STAND_IN,))
    hop = Hop(client.dialect, client.editable_body(), client.headers, provider, write)
    return hop.prepare(request, request, is_fallback=False)


def _model_entry(dialect: str, name: str) -> dict[str, Any]:
    """The wires require a date, which the providers' lists do not all have."""
    if dialect == "gemini":
        methods = ["generateContent", "streamGenerateContent"]
        return {
            "name": f"models/{name}",
            "displayName": name,
            "supportedGenerationMethods": methods,
        }
    if dialect == "anthropic":
        created = "1970-01-01T00:00:00Z"
        return {"id": name, "type": "model", "display_name": name, "created_at": created}
    return {"id": name, "object": "model", "created": 0, "owned_by": "lmwire"}


def _decode(body: bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError):
        raise ProviderError(f"the upstream's reply is not {what}") from None
