"""What one model, host or wire would reject or misread, and what is sent instead."""

import json

import pytest

from lmwire import (
    AudioPart,
    BuiltinTool,
    CacheConfig,
    Config,
    ContinuationState,
    DocumentPart,
    FunctionTool,
    ImagePart,
    Message,
    Provider,
    Request,
    StreamMachine,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    UnsupportedFeatureError,
    VideoPart,
    prepare,
    read_request,
    response_to_events,
    stream_writer,
)
from lmwire.dialects.write_request.models import Model, get_model
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.sources.protocol import prepare_for
from tests.core.dialects.write_request.test_prepare import at
from tests.support import run, sse

HI, RULE, SAID = Message.user("hi"), Message.developer("Rhyme."), Message.assistant("said")
CALL, DONE = Message.assistant(ToolCallPart("1", "f", {})), Message.tool("1", "done")
THOUGHT = [HI, Message.assistant([ThinkingPart("hm"), "yes"]), HI]
PICTURE = [HI, CALL, Message.tool("1", ImagePart(data="AAAA"))]
PDF = DocumentPart(data="AAAA", filename="q1.pdf", citations=True)
CSV = DocumentPart("text/csv", "YSxi", filename="a.csv")
BOUNDED = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
STRICT = [FunctionTool("f", None, BOUNDED, strict=True)]
ONLY_WIKI = [BuiltinTool("web_search", {"allowed_domains": ["wikipedia.org"]})]
CLAUDE, NOVA = "bedrock us.anthropic.claude-sonnet-4-6", "bedrock us.amazon.nova-2-lite-v1:0"
THINKING_FIELD = "messages[*].parts[thinking]"


def ask(target, messages=(HI,), tools=None, system=None, **config):
    provider, _, model = target.partition(" ")
    tools = [FunctionTool("f")] if tools is None else tools
    return prepare(provider, Request(model or "m", messages, system, tools, Config(**config)))


def user(*parts):
    return {"messages": [Message.user(list(parts))]}


# The target, what is asked, a place in the body, its value, and the field of an adaptation.
# fmt: off
SENT = [
    # Earlier thinking
    ("groq openai/gpt-oss-120b", {"messages": THOUGHT}, "messages.1.reasoning", "hm", None),
    ("groq llama-3.3-70b-versatile", {"messages": THOUGHT},
     "messages.1", {"role": "assistant", "content": "yes"}, THINKING_FIELD),
    ("vllm", {"messages": THOUGHT}, "messages.1.reasoning", "hm", None),
    ("openrouter", {"messages": THOUGHT}, "messages.1.reasoning", "hm", None),
    ("deepseek", {"messages": THOUGHT}, "messages.1.reasoning_content", "hm", None),
    ("ollama", {"messages": THOUGHT}, "messages.1.thinking", "hm", None),
    ("mistral", {"messages": THOUGHT}, "messages.1.content.0.thinking.0.text", "hm", None),
    ("gemini", {"messages": THOUGHT}, "contents.1.parts.0", {"text": "hm", "thought": True}, None),
    ("anthropic qwen3", {"messages": THOUGHT}, "messages.1.content.0.thinking", "hm", None),
    ("openai gpt-oss-20b", {"messages": THOUGHT}, "input.1.content.0.text", "hm", None),
    ("openai_chat", {"messages": THOUGHT}, "messages.1.content", "yes", THINKING_FIELD),
    ("openai", {"messages": THOUGHT}, "input.1.content", "yes", THINKING_FIELD),
    ("anthropic", {"messages": THOUGHT}, "messages.1.content.0.text", "yes", THINKING_FIELD),
    (CLAUDE, {"messages": THOUGHT}, "messages.1.content", [{"text": "yes"}], THINKING_FIELD),
    # Efforts, budgets and sampling
    ("openai gpt-5", {"reasoning": "off"},
     "reasoning.effort", "minimal", "config.reasoning.effort"),
    ("openai o4-mini", {"reasoning": "minimal"},
     "reasoning.effort", "low", "config.reasoning.effort"),
    ("openai gpt-4o", {"reasoning": "high"}, "reasoning", None, "config.reasoning.effort"),
    ("openai gpt-5.6", {"reasoning": "max"}, "reasoning.effort", "max", None),
    ("openai gpt-5", {"temperature": 0}, "temperature", None, "config.temperature"),
    ("openai gpt-5.2", {"temperature": 0}, "temperature", 0, None),
    ("openai_chat gpt-5", {"stop": "."}, "stop", None, "config.stop"),
    ("groq qwen/qwen3-32b", {"reasoning": "high"},
     "reasoning_effort", None, "config.reasoning.effort"),
    ("openrouter", {"reasoning": 3000}, "reasoning", {"max_tokens": 3000}, None),
    ("xai grok-4.3", {"reasoning": "off"}, "reasoning_effort", "none", None),
    ("deepseek", {"tool_choice": "required"}, "thinking.type", "disabled", "config.reasoning"),
    ("gemini gemini-2.5-flash", {"reasoning": 99_000},
     "generationConfig.thinkingConfig.thinkingBudget", 24_576, "config.reasoning.thinking_budget"),
    ("anthropic claude-opus-4-1", {"reasoning": "max"},
     "thinking.budget_tokens", 24_000, "config.reasoning.thinking_budget"),
    ("anthropic claude-haiku-4-5", {"reasoning": "low", "max_tokens": 64_000},
     "max_tokens", 64_000, "config.max_tokens"),
    ("anthropic claude-haiku-4-5", {"reasoning": "low", "temperature": 0},
     "temperature", None, "config.temperature"),
    ("anthropic claude-haiku-4-5", {"top_p": 0.5, "temperature": 0}, "top_p", None, "config.top_p"),
    ("anthropic claude-haiku-4-5", {"reasoning": "low", "tool_choice": "f"},
     "thinking", None, "config.reasoning.effort"),
    ("anthropic claude-haiku-4-5", {"reasoning": "low", "messages": [HI, CALL, DONE]},
     "thinking", None, "config.reasoning.effort"),
    (CLAUDE, {}, "inferenceConfig.maxTokens", 128_000, None),
    ("anthropic", {"service_tier": "default"}, "service_tier", "standard_only", None),
    ("anthropic", {"service_tier": "flex"}, "service_tier", None, "config.service_tier"),
    ("openai gpt-5", {"store": False}, "include", ["reasoning.encrypted_content"], None),
    # Caching
    ("openrouter anthropic/claude-opus-5", {"cache": "history", "messages": [HI, CALL, DONE]},
     "messages.2.content.0.cache_control.type", "ephemeral", None),
    ("anthropic", {"cache": CacheConfig(key="k")},
     "messages.0.content.0.cache_control.type", "ephemeral", "config.cache.key"),
    (NOVA, {"cache": CacheConfig(retention="long"), "system": "s"},
     "system.1.cachePoint", {"type": "default"}, "config.cache.retention"),
    # Tools
    ("openai", {}, "tools.0.strict", False, None),
    ("groq", {"tools": STRICT}, "tools.0.function.strict", True, None),
    ("gemini", {"tools": STRICT}, "toolConfig.functionCallingConfig.mode", "VALIDATED", None),
    ("ollama", {"tools": STRICT}, "tools.0.function.parameters", BOUNDED, "tools[*].strict"),
    ("anthropic", {"tools": STRICT}, "tools.0.input_schema.properties.n",
     {"type": "integer", "description": '{"minimum":1}'}, "tools[f].parameters"),
    ("anthropic", {"tools": [FunctionTool("f", None, {})]},
     "tools.0.input_schema.type", "object", None),
    ("anthropic", {"tools": [BuiltinTool("bash_20250124")]}, "tools.0.name", "bash", None),
    ("gemini", {"tools": [BuiltinTool("web_fetch")]}, "tools", [{"urlContext": {}}], None),
    ("openai", {"tools": ONLY_WIKI}, "tools.0.filters.allowed_domains", ["wikipedia.org"], None),
    ("openai_chat gpt-4o-search-preview", {"tools": [BuiltinTool("web_search", {"x": 1})]},
     "web_search_options.x", 1, None),
    # Order and pairing
    ("openai_chat", {"messages": [HI, CALL, HI]},
     "messages.2.tool_call_id", "1", "messages[*].tool_result"),
    ("openai_chat", {"messages": [HI, CALL, HI, DONE]},
     "messages.2.content", "done", "messages[*].tool_result.position"),
    ("openai", {"messages": [DONE], "extensions": {"previous_response_id": "r"}},
     "input.0.call_id", "1", None),
    ("anthropic claude-opus-4-8", {"messages": [HI, SAID, RULE, HI]},
     "messages.3", {"role": "system", "content": [{"type": "text", "text": "Rhyme."}]}, None),
    ("anthropic claude-opus-4-7", {"messages": [HI, RULE]},
     "messages.1.role", "user", "messages[*].role"),
    ("vllm Qwen/Qwen3.6-27B", {"messages": [RULE, HI], "system": "s"},
     "messages.0.content", "s\n\nRhyme.", None),
    ("anthropic", {"messages": [HI, Message.assistant("So ")]},
     "messages.1.content.0.text", "So", "messages[-1].parts[text]"),
    ("mistral", {"messages": [HI, SAID]}, "messages.1.prefix", True, None),
    # Media
    ("openai_chat", {"messages": PICTURE}, "messages.3.content.1.type", "image_url",
     "messages[*].tool_result.content[image]"),
    ("gemini gemini-2.5-flash", {"messages": PICTURE}, "contents.3.parts.1.inlineData.data", "AAAA",
     "messages[*].tool_result.content[image]"),
    ("anthropic", user(ImagePart(url="data:image/gif;base64,AAAA")), "messages.0.content.0.source",
     {"type": "base64", "media_type": "image/gif", "data": "AAAA"}, None),
    ("anthropic", user(DocumentPart(url="data:text/plain,a%20b")),
     "messages.0.content.0.source.data", "a b", None),
    ("anthropic", user(PDF), "messages.0.content.0.citations.enabled", True, None),
    ("anthropic", user(CSV), "messages.0.content.0.title", "a.csv", None),
    (CLAUDE, user("Compare", PDF, PDF), "messages.0.content.2.document.name", "q1 pdf (2)", None),
    ("openai", user(PDF), "input.0.content.0.filename", "q1.pdf",
     "messages[*].parts[document].citations"),
    ("mistral", user(DocumentPart(url="https://a/b")),
     "messages.0.content.0.document_url", "https://a/b", None),
    ("groq", user(CSV), "messages.0.content", "[document: a.csv]\na,b",
     "messages[*].parts[document]"),
    ("openai", user(AudioPart(data="AAAA")),
     "input.0.content.0.audio_url", "data:audio/wav;base64,AAAA", None),
    ("openai", {**user(VideoPart(file_id="file-1")), "tools": []},
     "tools.0.type", "video_read", None),
]
REFUSED = [
    ("openai", {"messages": [HI, CALL]}, "messages[*].tool_call[1]"),
    ("anthropic", {"messages": [HI, DONE]}, "messages[*].tool_result[1]"),
    ("groq", {"messages": [HI, CALL, DONE, DONE]}, "messages[*].tool_result[1]"),
    ("anthropic", user(ImagePart(file_id="file-abc")), "messages[*].parts[image]"),
    ("anthropic", user(DocumentPart("text/plain", "/w==")), "messages[*].parts[document]"),
    (CLAUDE, user(ImagePart(url="s3://a/b")), "messages[*].parts[image]"),
    ("openai", user(VideoPart(data="AAAA")), "messages[*].parts[video]"),
    ("openai", {"tools": [BuiltinTool("web_fetch")]}, "tools[web_fetch]"),
    ("anthropic", {"tools": [BuiltinTool("googleSearch")]}, "tools[googleSearch]"),
    ("gemini", {"tools": [BuiltinTool("image_generation")]}, "tools[image_generation]"),
    (CLAUDE, {"tools": [BuiltinTool("web_search")]}, "tools[web_search]"),
    ("gemini", {"tools": ONLY_WIKI}, "tools[web_search].allowed_domains"),
]
# fmt: on


@pytest.mark.parametrize(("target", "asked", "place", "value", "adapted"), SENT)
def test_sent(target, asked, place, value, adapted):
    prepared = ask(target, **asked)
    assert at(json.loads(prepared.body), place) == value
    fields = [a.field for a in prepared.adaptations if a.reason != "the wire needs a limit"]
    assert fields == ([adapted] if adapted else [])


@pytest.mark.parametrize(("target", "asked", "feature"), REFUSED)
def test_refused(target, asked, feature):
    with pytest.raises(UnsupportedFeatureError) as raised:
        ask(target, **asked)
    assert raised.value.feature == feature


@pytest.mark.parametrize(
    "port",
    [
        {"anyOf": [{"type": "string"}, {"type": "null"}]},
        {"type": "array"},
        {"type": "string", "format": "uri"},
        {"description": "anything"},
        {"type": "object", "required": ["absent"]},
        {"type": "object", "properties": 3},
        {"type": "string", "enum": 3},
    ],
)
def test_a_schema_that_geminis_older_field_rejects_goes_in_the_newer(port):
    schema = {"type": "object", "properties": {"port": port}}
    body = json.loads(ask("vertex", tools=[FunctionTool("f", None, schema)]).body)
    assert at(body, "tools.0.functionDeclarations.0.parametersJsonSchema") == schema


def test_claude_on_vertex():
    prepared = ask("vertex_anthropic claude-haiku-4-5@20251001")
    body = json.loads(prepared.body)
    assert (
        prepared.path == "/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"
    )
    assert (body["anthropic_version"], "model" in body) == ("vertex-2023-10-16", False)


def test_a_vertex_cache_is_named_under_the_sources_project():
    source = HttpxSource("vertex", base_url="https://v.example/v1/projects/p/locations/eu")
    request = Request("google/m", [HI], config=Config(cache=CacheConfig(resource="7")))
    prepared = prepare_for(source, request, False)
    assert json.loads(prepared.body)["cachedContent"] == "projects/p/locations/eu/cachedContents/7"
    assert prepared.path == "/publishers/google/models/m:generateContent"


def test_a_long_user_id_is_sent_to_openai_as_its_digest():
    sent = json.loads(ask("openai gpt-5", user_id="u" * 150).body)["safety_identifier"]
    assert len(sent) == 64 and "uu" not in sent


def test_a_signature_goes_back_only_to_the_family_that_made_it():
    blocks = [
        {"type": "thinking", "thinking": "hm", "signature": "U2ln"},
        {"type": "text", "text": "4"},
    ]
    machine = StreamMachine(Provider("host", "anthropic"), Request("kimi-k2.5", [HI]), stream=False)
    machine.start()
    machine.receive(json.dumps({"content": blocks, "stop_reason": "end_turn"}).encode())
    machine.receive_eof()
    messages = [HI, machine.response.message, HI]
    assert b"U2ln" in ask("anthropic kimi-k3", messages).body
    assert b"U2ln" not in ask("anthropic claude-opus-5", messages).body


def test_openrouters_details_go_back_only_to_the_family_that_made_them():
    details = {"details": [{"format": "anthropic-claude-v1", "signature": "U2ln"}]}
    kept = ContinuationState("openai_chat", "reasoning_details", details)
    messages = [HI, Message("assistant", SAID.parts, (kept,)), HI]
    assert b"U2ln" in ask("openrouter anthropic/claude-opus-5", messages).body
    assert b"U2ln" not in ask("openrouter google/gemini-3-pro", messages).body


def reasoned_call():
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    call = {"type": "function_call", "id": "fc_1", "call_id": "1", "name": "f", "arguments": "{}"}
    frames = [
        {"type": f"response.output_item.{step}", "output_index": index, "item": item}
        for index, item in enumerate([reasoning, call])
        for step in ("added", "done")
    ]
    return sse(*frames, {"type": "response.completed", "response": {"status": "completed"}})


def item_ids(message, **config):
    items = json.loads(ask("openai gpt-5", [HI, message, DONE], **config).body)["input"]
    return [item["id"] for item in items if "id" in item]


def test_reasoning_and_its_call_go_back_as_a_pair_or_not_at_all():
    message = run("openai", reasoned_call())[0].response.message
    assert item_ids(message) == ["rs_1", "fc_1"]
    assert item_ids(message, store=False) == []
    assert item_ids(Message.assistant(message.parts[1:])) == []
    assert item_ids(Message.assistant([message.parts[0], *CALL.parts])) == []


def test_the_pair_survives_a_gateway():
    response = run("openai", reasoned_call())[0].response
    writer = stream_writer("openai_responses")
    written = b"".join(map(writer.write, response_to_events(response)))
    assert item_ids(run("openai", written)[0].response.message) == ["rs_1", "fc_1"]


def test_the_pair_survives_being_read_from_a_request():
    message = run("openai", reasoned_call())[0].response.message
    body = ask("openai gpt-5", [HI, message, DONE]).body
    assert prepare("openai", read_request("openai_responses", body).request).body == body


def test_a_name_that_is_not_known_claims_nothing():
    for name in ("m", "prod-deployment", "arn:aws:bedrock:eu:1:application-inference-profile/x"):
        assert get_model(name) == Model()
    assert get_model("eu.anthropic.claude-sonnet-4-20250514-v1:0").output_limit == 64_000
    assert get_model("Qwen/Qwen3-32B").late_system is None  # 32 is its size, not its version
    assert not get_model("gpt-35-turbo").can_think


@pytest.mark.parametrize(
    "target", ["openai", "openai_chat", "anthropic", CLAUDE, "gemini", "ollama"]
)
def test_a_formats_description_reaches_the_model(target):
    format = {"type": "json_schema", "description": "Tide times.", "schema": BOUNDED}
    assert b"Tide times." in ask(target, response_format=format).body


@pytest.mark.parametrize("target", ["anthropic claude-sonnet-4-5", CLAUDE])
def test_a_format_for_claude_is_fitted_even_if_it_is_not_strict(target):
    schema = {"type": "array", "items": {"oneOf": [BOUNDED, {"type": "null"}]}}
    format = {"type": "json_schema", "schema": schema}
    body = ask(target, response_format=format).body
    assert b"additionalProperties" in body and b"anyOf" in body and b"oneOf" not in body


@pytest.mark.parametrize(
    "name, same_as",
    [
        ("gpt-41-mini", "gpt-4.1-mini"),
        ("gpt-35-turbo", "gpt-3.5-turbo"),
        ("prod-gpt-52", "gpt-5.2"),
        ("claude-37-sonnet", "claude-3-7-sonnet"),
        ("someone/Qwen3.5-27B-Claude-4.7-Opus-Distilled", "qwen3.5-27b"),
        ("llama-swap/qwen3-14b-gpt-5.2-distill", "qwen3-14b"),
    ],
)
def test_other_spellings_of_a_model(name, same_as):
    assert get_model(name) == get_model(same_as)


def test_a_chat_model_has_one_effort():
    assert b'"medium"' in ask("openai gpt-5.2-chat-latest", reasoning="high").body


@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
def test_claude_continues_a_turn_with_thinking_only_if_it_began_so(provider):
    signature = ContinuationState(provider, "thinking_signature", {"signature": "EqQB"})
    signed, redacted = ThinkingPart("hm", (signature,)), ThinkingPart("[redacted]")
    for ending, thinks in (
        ([Message.assistant([signed, *CALL.parts]), DONE], True),
        ([Message.assistant([redacted, *CALL.parts]), DONE], False),
        ([Message.assistant([redacted, "Looking.", signed, *CALL.parts]), DONE], False),
        ([SAID], False),
    ):
        body = ask(f"{provider} claude-sonnet-4-5", [HI, *ending], reasoning="low").body
        assert (b"budget_tokens" in body) == (b"EqQB" in body) == thinks


def test_variables_left_in_a_caches_name_are_recorded():
    prepared = ask("vertex", tools=[], cache=CacheConfig(resource="123"))
    assert [a.field for a in prepared.adaptations] == ["config.cache.resource"]


def test_a_url_gives_its_media_type_unless_the_part_does():
    url = "https://example.com/a.jpg?size=2"
    assert b"image/jpeg" in ask("gemini", **user(ImagePart(url=url))).body
    assert b"image/webp" in ask("gemini", **user(ImagePart("image/webp", url=url))).body


@pytest.mark.parametrize("outer", ["generationConfig", "generation_config"])
@pytest.mark.parametrize("inner", ["candidateCount", "candidate_count"])
def test_several_answers_are_refused_in_either_spelling(outer, inner):
    request = Request("m", [Message.user("hi")], config=Config(extensions={outer: {inner: 2}}))
    with pytest.raises(UnsupportedFeatureError, match="one answer"):
        prepare("gemini", request)


def test_a_cache_mark_passes_over_a_turn_that_was_trimmed_to_nothing():
    blank = TextPart(" ", (ContinuationState("anthropic", "note"),))
    messages = [Message.user("hi"), Message.assistant(blank)]
    request = Request("claude-sonnet-4-5", messages, config=Config(cache="history"))
    asked, _ = json.loads(prepare("anthropic", request).body)["messages"]
    assert asked["content"][-1]["cache_control"] == {"type": "ephemeral"}
