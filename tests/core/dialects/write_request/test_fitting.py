"""Requests that a provider would reject as they are: limits, names, schemas and empty parts."""

import json
import re

import pytest
from msgspec.structs import replace

from lmwire import (
    BuiltinTool,
    CacheConfig,
    Config,
    ContinuationState,
    DocumentPart,
    FunctionTool,
    Message,
    Request,
    StreamMachine,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolChoice,
    UnsupportedFeatureError,
    get_provider,
    prepare,
)
from lmwire.dialects.write_request.models import get_model
from lmwire.vocabulary.schema import walk
from tests.core.dialects.write_request.test_prepare import at
from tests.core.dialects.write_request.test_what_providers_take import (
    CALL,
    CLAUDE,
    DONE,
    HI,
    NOVA,
    SAID,
    ask,
)
from tests.support import exchanges, needs_exchanges, sse

SIX = list("ABCDEF")
JSON = {"type": "json_object"}
STRING = {"type": "string"}
ARN = "bedrock arn:aws:bedrock:eu-west-1:1:application-inference-profile/x"
EVERY_WIRE = [
    "openai gpt-5.4",
    "openai_chat gpt-4.1",
    "anthropic claude-haiku-4-5",
    "gemini gemini-2.5-flash",
    CLAUDE,
    "ollama qwen3",
]


def body(target, *args, **asked):
    return json.loads(ask(target, *args, **asked).body)


def fields(prepared):
    return {each.field: each.action for each in prepared.adaptations}


def record(**properties):
    return {"type": "object", "properties": properties, "required": [*properties]}


def as_format(schema, **more):
    return {"response_format": {"type": "json_schema", "schema": schema, **more}}


def strict(schema, count=1):
    return {"tools": [FunctionTool(f"t{n}", None, schema, True) for n in range(count)]}


OPTIONAL = record(a=STRING) | {"required": []}
MAP = record(a={"type": "object", "additionalProperties": STRING})
TREE = record(root={"$ref": "#/$defs/N"}) | {"$defs": {"N": record(next={"$ref": "#/$defs/N"})}}

# The target, what is asked, a place in the body, its value, and the field of an adaptation.
# fmt: off
SENT = [
    # A version that the table does not know gets what was asked
    ("anthropic claude-opus-9", {"temperature": 0.2}, "temperature", 0.2, None),
    ("anthropic claude-opus-9", {"max_tokens": 500_000}, "max_tokens", 500_000, None),
    ("anthropic claude-opus-9", {"reasoning": "xhigh"}, "output_config.effort", "xhigh", None),
    ("anthropic claude-opus-9", {"reasoning": 3000}, "thinking.budget_tokens", 3000, None),
    ("anthropic claude-opus-9", {"reasoning": "off"}, "thinking.type", "disabled", None),
    ("openai gpt-6.2-luna", {"reasoning": "minimal"}, "reasoning.effort", "minimal", None),
    ("openai_chat gpt-9", {"stop": "x"}, "stop", ["x"], None),
    ("gemini gemini-9-pro", {"reasoning": "minimal"},
     "generationConfig.thinkingConfig.thinkingLevel", "minimal", None),
    ("xai grok-9", {"reasoning": "off"}, "reasoning_effort", "none", None),
    (ARN, {"reasoning": "low"}, "additionalModelRequestFields.thinking.type", "enabled", None),
    # One that it knows gets what it takes
    ("xai grok-4.5", {"reasoning": "off"}, "reasoning_effort", "low", "config.reasoning.effort"),
    ("openai gpt-6-astra", {"reasoning": "off"}, "reasoning.effort", "low",
     "config.reasoning.effort"),
    ("anthropic claude-sonnet-5-5", {"reasoning": "off"}, "thinking.type", "between_tools", None),
    ("gemini gemma-4-31b-it", {"reasoning": 9000},
     "generationConfig.thinkingConfig", {"thinkingLevel": "high"}, "config.reasoning.effort"),
    ("anthropic claude-sonnet-5", {"messages": [HI, Message.developer("x")]},
     "messages.1.role", "user", "messages[*].role"),
    # Limits
    ("openai gpt-4o", {"max_tokens": 10**6}, "max_output_tokens", 16_384, "config.max_tokens"),
    ("azure prod", {"max_tokens": 1}, "max_output_tokens", 16, "config.max_tokens"),
    ("openai_chat gpt-4o", {"max_tokens": 1}, "max_completion_tokens", 1, None),
    ("vertex gemini-2.5-pro", {"max_tokens": 10**6}, "generationConfig.maxOutputTokens", 65_536,
     "config.max_tokens"),
    (NOVA, {"max_tokens": 10**6}, "inferenceConfig.maxTokens", 64_000, "config.max_tokens"),
    ("groq openai/gpt-oss-20b", {"max_tokens": 10**6}, "max_tokens", 65_536, "config.max_tokens"),
    ("groq", {"stop": SIX}, "stop", SIX[:4], "config.stop"),
    ("openrouter openai/gpt-4o", {"stop": SIX}, "stop", SIX[:4], "config.stop"),
    ("gemini", {"stop": SIX}, "generationConfig.stopSequences", SIX[:5], "config.stop"),
    ("vllm", {"stop": SIX}, "stop", SIX, None),
    (NOVA, {"stop": ["\n", "x"]}, "inferenceConfig.stopSequences", ["x"], "config.stop"),
    ("openrouter anthropic/claude-haiku-4.5", {"stop": " "}, "stop", None, "config.stop"),
    ("bedrock openai.gpt-5.5", {"stop": "x", "top_p": 0.5}, "inferenceConfig", None, "config.stop"),
    # Settings that do not go together
    ("azure_chat gpt-5.4", {"reasoning": "low"}, "reasoning_effort", "none", "config.reasoning"),
    ("openai_chat gpt-5.4", {}, "reasoning_effort", None, None),
    ("openai_chat gpt-5.6", {}, "reasoning_effort", "none", "config.reasoning"),
    ("openai_chat gpt-5.6", {"reasoning": "low", "tools": []}, "reasoning_effort", "low", None),
    ("openrouter openai/gpt-5.6", {"reasoning": "low"}, "reasoning.effort", "low", None),
    ("openrouter anthropic/claude-haiku-4.5", {"temperature": 0, "top_p": 0.5}, "top_p", None,
     "config.top_p"),
    ("openai gpt-5", {"logprobs": 2}, "top_logprobs", None, "config.logprobs"),
    ("gemini gemini-2.5-flash", {"presence_penalty": 1}, "generationConfig", None,
     "config.presence_penalty"),
    ("openai", {"response_format": JSON, "system": "In JSON."}, "input.0.role", "developer", None),
    ("deepseek", {"response_format": JSON}, "messages.0.content", "Answer in JSON.", "system"),
    ("vllm", {"response_format": JSON}, "messages.0.content", "hi", None),
    # An answer to continue
    (CLAUDE, {"messages": [HI, SAID]}, "messages.2.role", "user", "messages[-1]"),
    ("gemini gemini-3.6-flash", {"messages": [HI, SAID]}, "contents.2.role", "user",
     "messages[-1]"),
    ("openrouter anthropic/claude-opus-4.6", {"messages": [HI, SAID]}, "messages.2.role", "user",
     "messages[-1]"),
    # Schemas
    ("openai", strict({"type": "object"}), "tools.0.parameters.additionalProperties", False,
     "tools[t0].parameters"),
    ("openai", strict(OPTIONAL), "tools.0.strict", False, "tools[t0].strict"),
    ("openai", strict(MAP), "tools.0.parameters", MAP, "tools[t0].strict"),
    ("openai", strict(record(a={"type": "array"})), "tools.0.parameters.properties.a",
     {"type": "array", "items": {}}, "tools[t0].strict"),
    ("openai", strict(record(a=STRING | {"format": "uri"})), "tools.0.parameters.properties.a",
     STRING | {"description": '{"format":"uri"}'}, "tools[t0].parameters"),
    ("openai", as_format(OPTIONAL, strict=True), "text.format.schema.required", ["a"],
     "config.response_format"),
    ("openai", as_format(MAP), "text.format.schema", MAP, None),
    ("llama_cpp", strict(OPTIONAL), "tools.0.function.parameters", OPTIONAL, None),
    ("anthropic", strict(TREE), "tools.0.strict", None, "tools[t0].strict"),
]
REFUSED = [
    ("bedrock anthropic.claude-opus-5-5", {"tool_choice": "f"}, "config.tool_choice.mode"),
    ("openrouter anthropic/claude-fable-5.1", {"tool_choice": "required"},
     "config.tool_choice.mode"),
    ("anthropic claude-haiku-4-5", as_format(MAP), "config.response_format"),
    (CLAUDE, as_format(TREE), "config.response_format"),
    ("openai", as_format(MAP, strict=True), "config.response_format"),
    ("openai_chat", as_format({"type": "array", "items": STRING}), "config.response_format"),
    ("gemini gemini-2.5-flash", {"response_format": JSON}, "config.response_format"),
    ("vertex gemini-2.5-pro", {"tools": [FunctionTool("f"), BuiltinTool("web_search")]}, "tools"),
]
# fmt: on


@pytest.mark.parametrize("target, asked, place, value, adapted", SENT)
def test_sent(target, asked, place, value, adapted):
    prepared = ask(target, **asked)
    assert at(json.loads(prepared.body), place) == value
    changes = {field for field, action in fields(prepared).items() if action != "defaulted"}
    assert adapted in fields(prepared) if adapted else not changes


@pytest.mark.parametrize("target, asked, feature", REFUSED)
def test_refused(target, asked, feature):
    with pytest.raises(UnsupportedFeatureError) as raised:
        ask(target, **asked)
    assert raised.value.feature == feature


@pytest.mark.parametrize(
    "name",
    ["o1", "o3-mini", "openai/o4-mini", "gpt-4o", "gpt-6.1-terra", "claude-3-5-haiku-latest"],
)
def test_released_models_are_known(name):
    assert get_model(name).known and get_model(name).output_limit


def test_a_deployment_is_treated_as_the_model_that_its_row_names():
    row = replace(get_provider("azure"), models={"prod": "gpt-5", "typo": "gtp-5"})
    request = Request("prod", [HI], config=Config(temperature=0.2))
    sent = json.loads(prepare(row, request).body)
    assert sent["model"] == "prod" and "temperature" not in sent
    with pytest.raises(UnsupportedFeatureError, match="gtp-5"):
        prepare(row, replace(request, model="typo"))


@pytest.mark.parametrize(
    "target, place, given",
    [
        ("deepseek", "user_id", '{"device": 1}'),
        ("azure prod", "safety_identifier", "u" * 65),
        ("openrouter", "user", "u" * 129),
        ("anthropic", "metadata.user_id", "ann@example.com"),
        ("anthropic", "metadata.user_id", "u" * 257),
    ],
)
def test_an_id_that_would_be_rejected_goes_as_its_digest(target, place, given):
    assert re.fullmatch("[0-9a-f]{64}", at(body(target, user_id=given), place))
    assert at(body(target, user_id="user-1"), place) == "user-1"


def test_a_long_cache_key_goes_as_its_digest():
    assert len(body("openai", cache=CacheConfig(key="k" * 65))["prompt_cache_key"]) == 64


@pytest.mark.parametrize("target", EVERY_WIRE[:-1])
@pytest.mark.parametrize("name", ["files/read", "lire un fichier", "1é", "mcp__" + "x" * 130])
def test_a_tool_has_one_valid_name_everywhere_in_a_request(target, name):
    tools = [FunctionTool(name), FunctionTool(name + "/")]
    messages = [HI, Message.assistant(ToolCallPart("1", name, {})), DONE]
    prepared = ask(target, messages, tools, tool_choice=name)
    sent = [each.applied for each in prepared.adaptations if each.field.endswith("].name")]
    assert len(set(sent)) == 2 and all(re.fullmatch(r"[a-zA-Z_][\w-]{0,63}", n, re.A) for n in sent)
    assert prepared.body.count(f'"{sent[0]}"'.encode()) >= 3  # declared, called and chosen
    assert f'"{name}"'.encode() not in prepared.body


@pytest.mark.parametrize("streamed", [True, False])
def test_a_call_comes_back_under_the_callers_own_name(streamed):
    request = Request("gpt-4.1", [HI], tools=[FunctionTool("files.read"), FunctionTool("ls")])
    prepared = prepare("openai_chat", request)
    calls = [
        {"index": n, "id": f"c{n}", "function": {"name": tool["function"]["name"], "arguments": ""}}
        for n, tool in enumerate(json.loads(prepared.body)["tools"])
    ]
    choice = {"delta" if streamed else "message": {"tool_calls": calls}, "finish_reason": "stop"}
    answer = {"choices": [choice]}
    machine = StreamMachine("openai_chat", request, adaptations=prepared.adaptations)
    machine.start()
    machine.receive_head(200, {} if streamed else {"content-type": "application/json"})
    machine.receive(sse(answer, "[DONE]") if streamed else json.dumps(answer).encode())
    machine.receive_eof()
    assert [call.name for call in machine.response.tool_calls] == ["files.read", "ls"]


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf", "allOf"])
@pytest.mark.parametrize(
    "target, place",
    [
        ("anthropic", "tools.0.input_schema"),
        (NOVA, "toolConfig.tools.0.toolSpec.inputSchema.json"),
        ("openai", "tools.0.parameters"),
        ("xai grok-4.3", "tools.0.function.parameters"),
    ],
)
def test_a_union_at_the_root_becomes_one_object(target, place, keyword):
    jsonschema = pytest.importorskip("jsonschema")
    members = [record(id=STRING, isbn=STRING), {"$ref": "#/$defs/ByTitle"}]
    schema = {keyword: members, "$defs": {"ByTitle": record(id=STRING, title=STRING)}}
    before = json.dumps(schema)
    sent = at(body(target, tools=[FunctionTool("f", None, schema)]), place)
    assert keyword not in sent and [*sent["properties"]] == ["id", "isbn", "title"]
    assert sent["required"] == (["id", "isbn", "title"] if keyword == "allOf" else ["id"])
    jsonschema.validate({"id": "1", "isbn": "2", "title": "3"}, sent)
    assert json.dumps(schema) == before


def test_every_array_gets_items_however_deep():
    bare = {"type": ["array", "null"]}
    schema = record(items={"anyOf": [bare]}, b={"type": "array", "items": record(c=bare)})
    sent = at(body("openai", tools=[FunctionTool("f", None, schema)]), "tools.0.parameters")
    arrays = [node for node in walk(sent) if "array" in node.get("type", "")]
    assert len(arrays) == 3 and all("items" in node for node in arrays)


@pytest.mark.parametrize(
    "schema, most",
    [
        (record(), 20),
        (record(a=STRING, b=STRING) | {"required": []}, 12),
        (record(a={"type": ["string", "null"]}), 16),
    ],
)
@pytest.mark.parametrize("target", ["anthropic claude-sonnet-4-6", CLAUDE])
def test_claude_gets_as_many_strict_tools_as_it_takes(target, schema, most):
    prepared = ask(target, **strict(schema, 25))
    assert prepared.body.count(b'"strict":true') == most
    assert sum(field.endswith("strict") for field in fields(prepared)) == 25 - most


@pytest.mark.parametrize("odd", [None, 1, "x", [], [1], {}, {"a": 1}, True])
@pytest.mark.parametrize("key", ["type", "properties", "required", "anyOf", "$ref", "$defs"])
@pytest.mark.parametrize("target", ["openai", "anthropic claude-haiku-4-5"])
def test_a_malformed_schema_is_left_for_the_provider_to_name(target, key, odd):
    assert ask(target, **strict(record(a={key: odd}) | {key: odd})).body


@pytest.mark.parametrize("asked", [{"tools": []}, {"tool_choice": "none"}])
def test_bedrock_gets_calls_as_text_when_no_tool_is_offered(asked):
    sent = body(CLAUDE, [HI, CALL, DONE, HI], **asked)
    assert [message["role"] for message in sent["messages"]] == ["user", "assistant", "user"]
    assert "done" in str(sent) and not re.search("toolUse|toolResult|toolConfig", str(sent))


def signed(signature, text=""):
    kept = ContinuationState("anthropic", "thinking_signature", {"signature": signature})
    return ThinkingPart(text, (kept,))


def test_claude_may_drop_thinking_only_if_prepare_changed_what_it_is_bound_to():
    target, tools = "anthropic claude-opus-5-6", [FunctionTool("a"), FunctionTool("b")]
    talk = [Message.user(DocumentPart(data="QQ==")), Message.assistant([signed("U2ln"), "ok"])]
    cited = Message.user(DocumentPart(data="QQ==", citations=True))
    narrowed = {"tool_choice": ToolChoice(allowed="a")}
    for changed in ask(target, [*talk, HI], tools, **narrowed), ask(target, [*talk, cited], tools):
        assert b"drop_block" in changed.body and "binding" in changed.headers["anthropic-beta"]
    assert b"drop_block" not in ask(target, [*talk, HI], tools).body
    assert b"drop_block" not in ask(target, [HI], tools, **narrowed).body
    assert b"drop_block" not in ask("anthropic claude-opus-5", [*talk, HI], tools, **narrowed).body


def test_the_turn_that_asked_claude_to_go_on_stays_before_its_signature():
    first = body("anthropic claude-opus-5-6", [HI, SAID])["messages"]
    later = [HI, SAID, Message.assistant([signed("U2ln"), "more"]), HI]
    assert body("anthropic claude-opus-5-6", later)["messages"][:3] == first


def test_a_paused_answer_is_resumed_with_no_new_turn():
    block = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    kept = ContinuationState("anthropic", "server_block", {"before": 1, "block": block})
    paused = Message("assistant", (TextPart("Looking."),), (kept,))
    assert body("anthropic claude-opus-4-6", [HI, paused])["messages"][-1]["role"] == "assistant"


@pytest.mark.parametrize("target", EVERY_WIRE)
def test_a_request_is_built_as_it_would_be_without_its_empty_parts(target):
    padded = [
        Message.user(["", "hi"]),
        Message.developer(""),
        Message.assistant([ThinkingPart(""), signed(""), "", "said"]),
        Message.user(""),
        Message.assistant(""),
        HI,
    ]
    plain = ask(target, [HI, SAID, HI], system="s")
    assert ask(target, padded, system=[TextPart(""), TextPart("s")]) == plain


@needs_exchanges
@pytest.mark.parametrize("dialect", ["anthropic", "openai_chat", "openai_responses"])
def test_no_tool_that_its_maker_accepted_is_changed(dialect):
    seen = {}
    for case in exchanges(dialect):
        if case["status"] == 200 and re.search("anthropic|openai", case["server"]):
            for tool in (case.get("request") or {}).get("tools") or ():
                seen[json.dumps(tool)] = case["model"], tool.get("function", tool)
    assert len(seen) > 20
    for model, tool in seen.values():
        if schema := tool.get("parameters") or tool.get("input_schema"):
            given = FunctionTool(tool["name"], None, schema, tool.get("strict"))
            changed = [f for f in fields(ask(f"{dialect} {model}", tools=[given])) if "tools" in f]
            assert not changed, tool
