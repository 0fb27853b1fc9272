"""Settings, tools and media on each wire."""

import json

import pytest

from lmwire import Message, Request
from lmwire.dialects.prepare import prepare
from lmwire.vocabulary.config import CacheConfig, Config, Reasoning, ToolChoice
from lmwire.vocabulary.errors import UnsupportedFeatureError
from lmwire.vocabulary.parts import AudioPart, DocumentPart, ImagePart, ToolCallPart
from lmwire.vocabulary.request import BuiltinTool, FunctionTool

HI = Message.user("hi")
TOOLS = [FunctionTool("a"), FunctionTool("b")]
SEARCH = [*TOOLS, BuiltinTool("web_search")]
SCHEMA = {"type": "json_schema", "schema": {"type": "object", "additionalProperties": False}}
OFF, HIGH = Reasoning("off"), Reasoning("high")
CALL = Message.assistant(ToolCallPart("1", "a", {}))
DONE = Message.tool("1", "done")
IMAGE = ImagePart(data="AAAA")
OWN = "additionalModelRequestFields"
THINKING = "generationConfig.thinkingConfig.thinking"


def ask(target, messages=(HI,), system="be brief", tools=TOOLS, **config):
    provider, _, model = target.partition(" ")
    return prepare(provider, Request(model or "m", messages, system, tools, Config(**config)))


def at(body, place):
    for key in place.split("."):
        body = body[int(key)] if isinstance(body, list) else body.get(key, {})
    return None if body == {} else body


@pytest.mark.parametrize(
    ("provider", "model", "stream", "path"),
    [
        ("openai", "m", True, "/responses"),
        ("groq", "m", True, "/chat/completions"),
        ("anthropic", "m", True, "/v1/messages"),
        ("ollama", "m", False, "/api/chat"),
        ("gemini", "models/m", True, "/v1beta/models/m:streamGenerateContent?alt=sse"),
        ("gemini", "é ?#%41", False, "/v1beta/models/%C3%A9%20%3F%23%2541:generateContent"),
        ("gemini", "tunedModels/x", False, "/v1beta/tunedModels/x:generateContent"),
        ("vertex", "m", False, "/publishers/google/models/m:generateContent"),
        ("vertex", "endpoints/1", False, "/endpoints/1:generateContent"),
        ("bedrock", "arn:aws:x/y", True, "/model/arn%3Aaws%3Ax%2Fy/converse-stream"),
        ("bedrock", "m", False, "/model/m/converse"),
    ],
)
def test_paths(provider, model, stream, path):
    assert prepare(provider, Request(model, [HI]), stream=stream).path == path


# fmt: off
SENT = [
    ("anthropic claude-sonnet-5", {"reasoning": OFF}, "thinking", {"type": "disabled"}, None),
    ("anthropic claude-opus-4-6", {"reasoning": OFF}, "thinking", None, None),
    ("anthropic claude-fable-5", {"reasoning": OFF}, "output_config.effort", "low", "substituted"),
    ("anthropic claude-opus-5-5", {"reasoning": OFF}, "output_config.effort", "low", "substituted"),
    ("anthropic claude-opus-4-6", {"reasoning": Reasoning("xhigh")},
     "output_config.effort", "high", "clamped"),
    ("gemini gemini-3.1-pro", {"reasoning": OFF}, f"{THINKING}Level", "low", "substituted"),
    ("gemini gemini-3.7-flash", {"reasoning": OFF}, f"{THINKING}Level", "low", "substituted"),
    ("gemini gemini-3-flash", {"reasoning": OFF}, f"{THINKING}Level", "minimal", "substituted"),
    ("gemini gemini-2.5-pro", {"reasoning": OFF}, f"{THINKING}Budget", 1024, "substituted"),
    ("gemini gemini-2.5-flash", {"reasoning": Reasoning("max")},
     f"{THINKING}Budget", 24576, "clamped"),
    ("bedrock openai.gpt-oss-20b", {"reasoning": HIGH}, OWN, {"reasoning_effort": "high"}, None),
    ("bedrock us.openai.gpt-5.5", {"reasoning": OFF}, OWN, {"reasoning": {"effort": "none"}}, None),
    ("anthropic claude-opus-4-7", {"temperature": 0}, "temperature", None, "dropped"),
    ("anthropic", {"temperature": 1.5}, "temperature", 1, "clamped"),
    ("anthropic claude-opus-4-7", {"reasoning": Reasoning("low", summary="concise")},
     "thinking.display", "summarized", "substituted"),
    ("anthropic claude-haiku-4-5", {"reasoning": Reasoning(thinking_budget=9), "max_tokens": 6},
     "max_tokens", 1030, "clamped"),
    ("anthropic claude-sonnet-4-20250514", {}, "max_tokens", 64000, None),
    ("anthropic claude-opus-4-1", {}, "max_tokens", 32000, None),
    ("anthropic claude-3-5-haiku-latest", {}, "max_tokens", 8192, None),
    ("anthropic", {"cache": CacheConfig(), "system": None}, "system", None, "dropped"),
    ("anthropic", {"messages": [Message.user(DocumentPart("text/csv", "YSxi"))]},
     "messages.0.content.0.source.data", "a,b", None),
    ("anthropic", {"reasoning": HIGH, "extensions": {"thinking": {"type": "adaptive"}}},
     "thinking", {"type": "adaptive"}, None),
    ("gemini", {"seed": 1, "extensions": {"generationConfig": {"x": 2}}},
     "generationConfig", {"seed": 1, "x": 2}, None),
    ("gemini gemini-3-pro", {"tools": SEARCH},
     "toolConfig.includeServerSideToolInvocations", True, None),
    ("gemini", {"tools": SEARCH, "tool_choice": ToolChoice("none")}, "tools", None, "client_side"),
    ("gemini", {"cache": CacheConfig(resource="x", prefix_until_index=1), "messages": [HI, HI, HI]},
     "contents.0.role", "user", "dropped"),
    ("vertex", {"store": False}, "store", None, "satisfied"),
    ("openai", {"stop": "x"}, "stop", None, "client_side"),
    ("openai", {"tools": [BuiltinTool("code_execution")]}, "tools.0.container.type", "auto", None),
    ("openai gpt-5", {"cache": CacheConfig(prefix="stable")},
     "instructions", "be brief", "dropped"),
    ("openai_chat", {}, "stream_options.include_usage", True, None),
    ("openai_chat", {"messages": [Message.user(AudioPart("audio/mpeg", "AAAA"))]},
     "messages.1.content.0.input_audio.format", "mp3", None),
    ("openai_chat", {"tools": (), "tool_choice": ToolChoice(parallel=False)},
     "parallel_tool_calls", None, None),
    ("mistral", {"seed": 3}, "random_seed", 3, None),
    ("mistral", {}, "stream_options", None, None),
    ("mistral", {"reasoning": Reasoning("minimal")}, "reasoning_effort", "high", "clamped"),
    ("deepseek", {"reasoning": OFF}, "thinking.type", "disabled", None),
    ("deepseek", {"messages": [HI, CALL, DONE]}, "messages.2.reasoning_content", "", None),
    ("openrouter", {"reasoning": OFF}, "reasoning.enabled", False, None),
    ("groq", {"reasoning": Reasoning("low", summary="auto")}, "reasoning_format", "parsed", None),
    ("groq", {"tools": SEARCH}, "tools.2.type", "browser_search", None),
    ("xai", {"tool_choice": ToolChoice(allowed="b")}, "tools.0.function.name", "b", "client_side"),
    ("xai", {"messages": [CALL, Message.tool("1", IMAGE, is_error=True)]},
     "messages.2.content.0.text", "[error]", None),
    ("llama_cpp", {"tool_choice": ToolChoice("required", "b")},
     "tool_choice", "required", "client_side"),
    ("llama_cpp", {"reasoning": OFF}, "chat_template_kwargs.enable_thinking", False, None),
    ("lmstudio", {"reasoning": HIGH}, "reasoning_effort", None, "dropped"),
    ("ollama", {}, "think", None, None),
    ("ollama gpt-oss:20b", {}, "think", None, None),
    ("ollama", {"reasoning": OFF}, "think", False, None),
    ("ollama", {"reasoning": HIGH}, "think", True, "substituted"),
    ("ollama gpt-oss:20b", {"reasoning": HIGH}, "think", "high", None),
    ("ollama", {"max_tokens": 5, "stop": "x"}, "options", {"num_predict": 5, "stop": ["x"]}, None),
    ("ollama", {"response_format": SCHEMA}, "format", SCHEMA["schema"], None),
    ("ollama", {"tool_choice": ToolChoice("none")}, "tools", None, "client_side"),
    ("ollama", {"messages": [Message.user(ImagePart(data="AAAA", detail="low"))]},
     "messages.1.images", ["AAAA"], "dropped"),
    ("bedrock us.anthropic.claude-sonnet-4-5-v1:0", {"reasoning": HIGH, "max_tokens": 16},
     "inferenceConfig.maxTokens", 16400, None),
    ("bedrock us.amazon.nova-2-lite-v1:0", {"reasoning": HIGH},
     f"{OWN}.reasoningConfig.maxReasoningEffort", "high", None),
    ("bedrock amazon.nova-lite-v1:0", {"top_k": 4}, f"{OWN}.inferenceConfig.topK", 4, None),
    ("bedrock amazon.nova-lite-v1:0", {"cache": CacheConfig(prefix="history")},
     "messages.0.content.1.cachePoint.type", "default", None),
    ("bedrock meta.llama3", {"top_k": 4}, OWN, None, "dropped"),
]
REFUSED = [
    ("anthropic", {"response_format": {"type": "json_object"}}, "config.response_format"),
    ("deepseek", {"response_format": SCHEMA}, "config.response_format"),
    ("gemini", {"tool_choice": ToolChoice(parallel=False)}, "config.tool_choice.parallel"),
    ("bedrock", {"tool_choice": ToolChoice(parallel=False)}, "config.tool_choice.parallel"),
    ("ollama", {"tool_choice": ToolChoice("required")}, "config.tool_choice.mode"),
    ("openai", {"tool_choice": ToolChoice("required"), "tools": ()}, "config.tool_choice.mode"),
    ("together openai/gpt-oss-20b", {"tool_choice": ToolChoice("required")},
     "config.tool_choice.mode"),
    ("xai", {"tool_choice": ToolChoice("required"), "response_format": SCHEMA},
     "config.tool_choice.mode"),
    ("gemini", {"tools": SEARCH, "tool_choice": ToolChoice("required", "web_search")},
     "config.tool_choice.mode"),
    ("openai_chat", {"tools": SEARCH}, "tools[web_search]"),
    ("ollama", {"tools": SEARCH}, "tools[web_search]"),
    ("openai", {"cache": CacheConfig(resource="x")}, "config.cache.resource"),
    ("openai", {"probabilities": "required"}, "config.probabilities"),
    ("groq", {"extensions": {"n": 2}}, "config.extensions"),
    ("openai", {"messages": [Message.user(ImagePart(path="a.png"))]}, "messages[*].parts[image]"),
    ("ollama", {"messages": [Message.user(ImagePart(url="http://a"))]}, "messages[*].parts[image]"),
    ("bedrock", {"messages": [Message.user(ImagePart(url="ftp://a"))]}, "messages[*].parts[image]"),
    ("anthropic", {"messages": [Message.user(AudioPart(data="AAAA"))]}, "messages[*].parts[audio]"),
    ("groq", {"messages": [CALL, Message.tool("1", AudioPart(data="AAAA"))]},
     "messages[*].tool_result.content[audio]"),
    ("gemini", {"messages": [Message.tool("9", "x")]}, "messages[*].tool_result[9]"),
    ("gemini", {"system": [IMAGE]}, "system[image]"),
    ("gemini ../files", {}, "model"),
    ("openai", {"messages": [Message.assistant("")]}, "messages"),
    ("openai", {"messages": [Message.user("\ud83d")]}, "request"),
]
# fmt: on


@pytest.mark.parametrize(("target", "asked", "place", "value", "action"), SENT)
def test_sent(target, asked, place, value, action):
    prepared = ask(target, **asked)
    assert at(json.loads(prepared.body), place) == value
    actions = {a.action for a in prepared.adaptations if a.field != "config.max_tokens"}
    assert actions == {action} - {None}


@pytest.mark.parametrize(("target", "asked", "feature"), REFUSED)
def test_refused(target, asked, feature):
    with pytest.raises(UnsupportedFeatureError, match=target.split()[0]) as raised:
        ask(target, **asked)
    assert raised.value.feature == feature
