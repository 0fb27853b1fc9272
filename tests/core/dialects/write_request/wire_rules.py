"""Each wire's judges of a request body: the vendor's schema, and its rules on order and pairing.

A schema cannot say that a result must follow its call, so those rules are written out here, from
the errors that the providers give.
"""

import json
import re
from functools import cache
from itertools import pairwise

import pytest

from tests.core.server.write_answer.schemas import _check as check_published

NAME = re.compile("[a-zA-Z0-9_-]{1,64}")


def assert_valid(row, model, body):
    globals()[f"_{row.dialect}"](row, model, body)


def _conforms(value, kind):
    """Validates against a type of a vendor's SDK, whose iterables pydantic would check lazily."""
    _sdk_validator(kind).validate(value)


@cache
def _sdk_validator(kind):
    schema = pytest.importorskip("pydantic").TypeAdapter(kind).json_schema()
    for definition in [schema, *schema.get("$defs", {}).values()]:
        if "properties" in definition:
            definition.setdefault("additionalProperties", False)
    return pytest.importorskip("jsonschema").Draft202012Validator(schema)


def _anthropic(row, model, body):
    if row.name == "anthropic":
        assert not check_published("anthropic", "CreateMessageParams", body)
    messages, open_calls = body["messages"], []
    for before, message, after in zip(
        [None, *messages], messages, [*messages[1:], None], strict=False
    ):
        blocks = message["content"]
        kinds = [block["type"] for block in blocks]
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        assert sorted(answered) == sorted(open_calls)
        open_calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        assert blocks and kinds[-1] not in ("thinking", "redacted_thinking")
        texts = [block["text"] for block in blocks if block["type"] == "text"]
        assert all(texts) and (not texts or "".join(texts).strip())
        assert all(block["signature"] for block in blocks if block["type"] == "thinking")
        assert all(block["content"] for block in blocks if block.get("is_error"))
        if message["role"] == "system":
            assert before["role"] == "user" and (after is None or after["role"] == "assistant")
    assert not open_calls
    assert body.get("thinking", {}).get("budget_tokens", 0) < body["max_tokens"] <= 128_000
    assert json.dumps(body).count('"cache_control"') <= 4


def _bedrock(row, model, body):
    validate = pytest.importorskip("botocore.validate")
    validate.validate_parameters({"modelId": model, **body}, _converse_shape())
    messages, open_calls = body["messages"], []
    assert messages[0]["role"] == "user"
    assert all(a["role"] != b["role"] for a, b in pairwise(messages))
    for message in messages:
        blocks = message["content"]
        kinds = [next(iter(block)) for block in blocks]
        results = [block["toolResult"] for block in blocks if "toolResult" in block]
        assert sorted(result["toolUseId"] for result in results) == sorted(open_calls)
        calls = [block["toolUse"] for block in blocks if "toolUse" in block]
        open_calls = [call["toolUseId"] for call in calls]
        assert all(NAME.fullmatch(call["name"]) and "toolConfig" in body for call in calls)
        inner = [block for result in results for block in result["content"]]
        assert blocks and all(block.get("text", "x").strip() for block in blocks + inner)
        assert "document" not in kinds or "text" in kinds
        assert ("document", "cachePoint") not in pairwise(kinds)
        assert "llama" not in model or not results or set(kinds) == {"toolResult"}
        assert "claude" in model or '"signature"' not in json.dumps(blocks)
    assert not open_calls
    names = re.findall(r'"name": "([^"]*)"', json.dumps(_all(messages, "document")))
    assert len(set(names)) == len(names)


@cache
def _converse_shape():
    session = pytest.importorskip("botocore.session").get_session()
    return session.get_service_model("bedrock-runtime").operation_model("Converse").input_shape


def _all(messages, kind):
    return [block[kind] for message in messages for block in message["content"] if kind in block]


def _gemini(row, model, body):
    types = pytest.importorskip("google.genai.types")
    for tool in body.get("tools", ()):
        types.Tool.model_validate_json(json.dumps(tool))
    types.ToolConfig.model_validate(body.get("toolConfig", {}))
    types.GenerationConfig.model_validate_json(json.dumps(body.get("generationConfig", {})))
    open_calls, role_before = [], None
    for content in body["contents"]:
        types.Content.model_validate_json(json.dumps(content))
        parts = content["parts"]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        assert [(result["name"], result.get("id")) for result in results] == open_calls
        assert not results or len(results) == len(parts)
        calls = [part for part in parts if "functionCall" in part]
        open_calls = [(c["functionCall"]["name"], c["functionCall"].get("id")) for c in calls]
        assert not calls or role_before == "user"
        assert not calls or "gemini-3" not in model or "thoughtSignature" in calls[0]
        assert parts and all(part.get("text", "x") or "thoughtSignature" in part for part in parts)
        role_before = content["role"]
    assert not open_calls


def _openai_chat(row, model, body):
    if row.name == "openai_chat":
        types = pytest.importorskip("openai.types.chat.completion_create_params")
        _conforms(body, types.CompletionCreateParamsStreaming)
    open_calls = []
    for at, message in enumerate(body["messages"]):
        if message["role"] == "tool":
            open_calls.remove(message["tool_call_id"])
            continue
        assert not open_calls
        open_calls = [call["id"] for call in message.get("tool_calls", ())]
        assert all(NAME.fullmatch(c["function"]["name"]) for c in message.get("tool_calls", ()))
        if message["role"] == "assistant":
            assert message["content"] or open_calls or message.get("thinking")
        assert message["role"] != "system" or at == 0 or not re.search("qwen3.6|mistral", model)
    assert not open_calls


def _ollama(row, model, body):
    pytest.importorskip("ollama._types").ChatRequest.model_validate(body)
    _openai_chat(row, model, body)


def _openai_responses(row, model, body):
    types = pytest.importorskip("openai.types.responses.response_create_params")
    # The SDK's type wants an id on reasoning, which the published schema and the service do not.
    named = [{"id": "rs"} | i if i.get("type") == "reasoning" else i for i in body["input"]]
    _conforms(body | {"input": named}, types.ResponseCreateParamsStreaming)
    for item in body["input"]:
        assert not check_published("openresponses", "ItemParam", item), item
    open_calls = []
    for before, item in pairwise([{}, *body["input"], {"role": "user"}]):
        after_stored_reasoning = before.get("type") == "reasoning" and "id" in before
        if after_stored_reasoning:
            assert "id" in item
        elif item.get("type") != "reasoning":
            assert "id" not in item
        if item.get("type") == "reasoning" and body.get("store") is False:
            assert item.get("encrypted_content")
        if item.get("type") == "function_call":
            open_calls.append(item["call_id"])
        elif item.get("type") == "function_call_output":
            open_calls.remove(item["call_id"])
        elif item.get("role") in ("user", "developer"):
            assert not open_calls
