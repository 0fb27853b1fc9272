"""The published schemas as judges: those that llm-comply ships, and Google's SDK's for Gemini."""

import json
from functools import cache
from pathlib import Path

import pytest

# Fields whose value a schema lists. Documents that differ only in other values are judged once.
_LISTED = {"type", "object", "role", "status", "finish_reason", "stop_reason", "finishReason"}
_OPEN_RESPONSES_ITEMS = {"message", "function_call", "reasoning"}
_judged = set()


def frames_of(data):
    """The JSON of each frame of a written stream."""
    return [json.loads(line[6:]) for line in data.split(b"\n") if line.startswith(b"data: {")]


def violations(target, document, streamed):
    """What the schema has against one frame or body, unless one like it was judged before."""
    key = target, streamed, _shape(document)
    if key in _judged:
        return []
    found = globals()[f"_{target}"](document, streamed)
    if not found:
        _judged.add(key)
    return found


def _shape(value, key=None):
    if key in ("input", "args"):
        return type(value)
    if isinstance(value, dict):
        return tuple((name, _shape(item, name)) for name, item in value.items())
    if isinstance(value, list):
        return frozenset(map(_shape, value))
    return value if key in _LISTED else type(value)


def _openai_chat(document, streamed):
    name = "CreateChatCompletionStreamResponse" if streamed else "CreateChatCompletionResponse"
    return _check("openai_chat", "ErrorResponse" if "error" in document else name, document)


def _anthropic(document, streamed):
    if document["type"] == "ping":
        return []
    name = "MessageStreamEvent" if streamed else "Message"
    return _check("anthropic", "ErrorResponse" if "error" in document else name, document)


def _openai_responses(document, streamed):
    """Open Responses has no images, so those items are left to OpenAI's SDK."""
    response = document.get("response", document)
    if "output" in response:
        response["output"] = [i for i in response["output"] if i["type"] in _OPEN_RESPONSES_ITEMS]
    if document.get("item", {}).get("type") == "image_generation_call":
        return []
    if not streamed:
        if "object" not in document:
            return _check("openai_chat", "ErrorResponse", document)
        return _check("openresponses", "ResponseResource", document)
    return _check("openresponses", _event_schemas()[document["type"]], document)


def _gemini(document, streamed):
    types = pytest.importorskip("google.genai.types")
    if "error" in document:
        return [] if set(document["error"]) == {"code", "message", "status"} else [document]
    try:
        types.GenerateContentResponse.model_validate_json(json.dumps(document))
    except ValueError as error:
        return [str(error)[:300]]
    return []


@cache
def _event_schemas():
    schemas = _spec("openresponses")["components"]["schemas"]
    names = [name for name in schemas if name.endswith("StreamingEvent")]
    return {schemas[name]["properties"]["type"]["enum"][0]: name for name in names}


def _check(spec, name, document):
    errors = _validator(spec, name).iter_errors(document)
    return [f"{name}{error.json_path[1:]}: {error.message[:300]}" for error in errors]


@cache
def _validator(spec, name):
    schema = {"$ref": f"#/components/schemas/{name}", "components": _spec(spec)["components"]}
    return pytest.importorskip("jsonschema").Draft202012Validator(schema)


@cache
def _spec(name):
    folder = Path(pytest.importorskip("llm_comply").__file__).parent / "specs"
    return json.loads((folder / f"{name}.json").read_bytes(), object_hook=_with_null)


def _with_null(schema):
    """OpenAPI 3.0's `nullable`, in JSON Schema."""
    if schema.get("nullable") is True:
        return {"anyOf": [{**schema, "nullable": False}, {"type": "null"}]}
    return schema
