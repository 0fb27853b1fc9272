"""Requests that providers have been reported to reject, and what is sent in their place."""

import json

import pytest

from lmwire import (
    BuiltinTool,
    DocumentPart,
    FunctionTool,
    Message,
    UnsupportedFeatureError,
)
from tests.core.dialects.write_request.test_fitting import JSON, STRING, as_format, body, record
from tests.core.dialects.write_request.test_prepare import at
from tests.core.dialects.write_request.test_what_providers_take import HI, ask

CLAUDE, GPT, NOVA = "anthropic claude-opus-4-8", "openai gpt-5", "bedrock amazon.nova-2-lite-v1:0"
NUMBER = {"type": "number"}
PAIR = {"type": "array", "prefixItems": [STRING, NUMBER], "items": False}
SEARCH = {"tools": [BuiltinTool("web_search")]}
CITED = {"messages": [Message.user([DocumentPart(data="QUJD", citations=True), "Read."])]}
FOR_GPT, FOR_CLAUDE = "text.format.schema", "output_config.format.schema"


def tool(schema, **more):
    return {"tools": [FunctionTool("f", None, schema, **more)]}


def strictly(**properties):
    return as_format(record(**properties), strict=True)


# The target, what is asked, a place in the body, and its value.
# fmt: off
ADAPTED = [
    ("mistral", {"temperature": 0, "top_p": 0.9}, "top_p", None),
    ("mistral", {"temperature": 2}, "temperature", 1.5),
    ("xai grok-4.6", {"presence_penalty": 1}, "presence_penalty", None),
    ("xai grok-code-fast-1", {"reasoning": "high"}, "reasoning_effort", None),
    (GPT, {"reasoning": "minimal", **SEARCH}, "reasoning.effort", "low"),
    (NOVA, {"reasoning": "high", "max_tokens": 9, "top_p": 0.5}, "inferenceConfig", None),
    (NOVA, tool(record(), strict=True), "toolConfig.tools.0.toolSpec.strict", None),
    ("bedrock_anthropic claude-fable-5", tool(record(), strict=True), "tools.0.strict", None),
    ("bedrock qwen.qwen3-32b-v1:0", {"stop": "x"}, "inferenceConfig", None),
    ("gemini gemma-3-27b-it", {"system": "Be brief."}, "contents.0.parts.0.text",
     "[developer]\nBe brief.\n"),
    ("bedrock mistral.mixtral-8x7b-instruct-v0:1", {"system": "Be brief."}, "system", None),
    ("vertex gemini-3-flash", {"tool_choice": "f", "response_format": JSON},
     "generationConfig", None),
    ("lmstudio", {"response_format": JSON}, "response_format.type", "json_schema"),
    ("llama_cpp", {"messages": [HI, Message.assistant("So")], "reasoning": "low"},
     "messages.-1.role", "user"),
    ("groq", {"service_tier": "priority"}, "service_tier", None),
    ("groq", tool({"type": "object", "required": []}),
     "tools.0.function.parameters", record()),
    ("groq", {"tools": [], **strictly(a=STRING)},
     "response_format.json_schema.schema.additionalProperties", False),
    ("openrouter google/gemini-2.5-pro", tool(record(a={"type": "array"})),
     "tools.0.function.parameters.properties.a", {"type": "array", "items": {}}),
    (CLAUDE, {**CITED, **strictly(a=STRING)}, "messages.0.content.0.citations", None),
    (CLAUDE, strictly(a=PAIR), f"{FOR_CLAUDE}.properties.a.items", {"anyOf": [STRING, NUMBER]}),
    (CLAUDE, strictly(a={"type": ["string", "null"], "enum": ["x", None]}),
     f"{FOR_CLAUDE}.properties.a.anyOf.0", {"type": "string", "enum": ["x"]}),
    (CLAUDE, tool(record(a={"description": "Any."}), strict=True), "tools.0.strict", None),
    (CLAUDE, tool(record(a={"$ref": "#"}), strict=True), "tools.0.strict", None),
    (GPT, strictly(a=PAIR), f"{FOR_GPT}.properties.a.items", {"anyOf": [STRING, NUMBER]}),
    (GPT, strictly(a={"const": "x"}), f"{FOR_GPT}.properties.a.type", "string"),
    (GPT, as_format(record(a=STRING) | {"required": ["a", "b"]}, strict=True),
     f"{FOR_GPT}.required", ["a"]),
    (GPT, as_format(record(), name="Page[Item]"), "text.format.name", "Page_Item__4e447596"),
    (GPT, tool(record(a=STRING) | {"not": {"required": ["b"]}}), "tools.0.parameters.not", None),
    (GPT, tool(record(a={"pattern": "^(?!_)"})), "tools.0.parameters.properties.a.pattern", None),
    (GPT, tool(record(a={"pattern": r"\p{L}"})), "tools.0.parameters.properties.a.pattern", None),
]
REFUSED = [
    ("groq", {"response_format": JSON}, "config.response_format"),
    ("gemini gemini-2.5-flash", {"response_format": JSON, **SEARCH}, "config.response_format"),
    ("azure_chat gpt-5", {"tools": [FunctionTool(f"f{n}") for n in range(129)]}, "tools"),
    (CLAUDE, tool(record(**{"filter[a]": STRING})), "tools[f].parameters"),
]
OLD_FORMS = [
    {"type": "array", "items": [STRING, NUMBER], "additionalItems": False},
    {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
    {"type": "integer", "maximum": 0, "exclusiveMaximum": False},
    {"type": "object", "properties": {"b": STRING}, "required": None},
    {"type": "object", "properties": {"b": STRING | {"required": True}}},
    {"type": "object", "properties": []},
]
# fmt: on


@pytest.mark.parametrize("target, asked, place, value", ADAPTED)
def test_it_is_adapted_on_the_record(target, asked, place, value):
    prepared = ask(target, **asked)
    assert at(json.loads(prepared.body), place) == value
    assert [each for each in prepared.adaptations if each.field != "config.max_tokens"]


@pytest.mark.parametrize("target, asked, feature", REFUSED)
def test_it_is_refused_by_name(target, asked, feature):
    with pytest.raises(UnsupportedFeatureError) as refusal:
        ask(target, **asked)
    assert refusal.value.feature == feature


@pytest.mark.parametrize("form", OLD_FORMS)
@pytest.mark.parametrize(
    "target, place",
    [
        (CLAUDE, "tools.0.input_schema"),
        (GPT, "tools.0.parameters"),
        (NOVA, "toolConfig.tools.0.toolSpec.inputSchema.json"),
        ("deepseek", "tools.0.function.parameters"),
        ("gemini_interactions", "tools.0.parameters"),
    ],
)
def test_an_older_draft_goes_as_2020_12(target, place, form):
    jsonschema = pytest.importorskip("jsonschema")
    with pytest.raises(jsonschema.SchemaError):
        jsonschema.Draft202012Validator.check_schema(form)
    jsonschema.Draft202012Validator.check_schema(at(body(target, **tool(record(a=form))), place))
