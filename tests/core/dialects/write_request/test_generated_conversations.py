"""Untidy conversations, whose answers come from every provider, sent to every provider."""

import json
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmwire import (
    CacheConfig,
    Config,
    ContinuationState,
    DataPart,
    DocumentPart,
    FunctionTool,
    ImagePart,
    Message,
    RefusalPart,
    Request,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
    UnsupportedFeatureError,
    get_provider,
    prepare,
)
from lmwire.dialects.openai_responses import write_input
from lmwire.dialects.write_request import history
from tests.core.dialects.write_request.wire_rules import assert_valid

TARGETS = [
    "anthropic claude-haiku-4-5",
    "anthropic claude-opus-5",
    "vertex_anthropic claude-sonnet-4-5@20250929",
    "bedrock us.anthropic.claude-opus-4-8",
    "bedrock us.amazon.nova-2-lite-v1:0",
    "bedrock us.meta.llama4-maverick-17b-instruct-v1:0",
    "gemini gemini-3-flash",
    "vertex gemini-2.5-flash",
    "openai gpt-5.6",
    "openai_chat gpt-5",
    "mistral mistral-small-latest",
    "openrouter anthropic/claude-sonnet-4.6",
    "vllm qwen3.6-27b",
    "ollama qwen3",
]
THOUGHT = "a private thought"
one = st.sampled_from


def kept(provider, kind, **data):
    return (ContinuationState(provider, kind, data),)


MEDIA = one(
    [
        ImagePart(data="AAAA"),
        ImagePart(url="data:image/jpeg;base64,AAAA"),
        DocumentPart(data="AAAA", filename="report 1.pdf", citations=True),
        DocumentPart("text/plain", "aGk=", title="Notes"),
    ]
)
TEXT = one(["said", "more ", "", " \n"])
CONTENT = st.lists(TEXT | TEXT | MEDIA | st.just(DataPart({"k": [1]})), min_size=1, max_size=3)
THINKING = st.builds(
    ThinkingPart,
    st.just(THOUGHT),
    one(
        [
            (),
            kept("anthropic", "thinking_signature", signature="EqQB"),
            kept("bedrock", "thinking_signature", signature="EqQB"),
            kept("gemini", "thought_signature", value="CiQB"),
            kept("openai", "reasoning_item", id="rs_1"),
            kept("openai", "reasoning_item", id="rs_2", encrypted_content="gAAA"),
        ]
    ),
)
SAID = st.builds(TextPart, TEXT) | one(
    [RefusalPart("No."), TextPart("said", kept("openai", "message_id", id="msg_1"))]
)
CALL = st.builds(
    ToolCallPart,
    one(["call_a", "call_b", "tool_call_0", "functions.f:0", "x" * 70]),
    one(["f", "made.up<|name|>"]),
    st.just({"x": 1}),
    one([(), kept("openai", "call_item", type="function_call", id="fc_1")]),
)
SCHEMA = {"type": "object", "properties": {"x": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}}
CONFIGS = st.builds(
    Config,
    max_tokens=one([None, 50, 64_000]),
    temperature=one([None, 0.2]),
    stop=one([(), "END"]),
    reasoning=one([None, "off", "minimal", "high", "max", 100_000]),
    cache=one([None, True, "history", CacheConfig(retention="long", prefix_until_index=2)]),
    tool_choice=one([None, "required", "f"]),
    store=one([None, False]),
)


@st.composite
def conversations(draw):
    """Results may be missing, late, out of order, or spread over several messages."""
    messages, waiting = [], []
    for role in draw(st.lists(one("uuaaattd"), min_size=1, max_size=7)):
        if role == "a":
            parts = draw(st.lists(THINKING | SAID | CALL, min_size=1, max_size=4))
            messages.append(Message.assistant(parts))
            ids = [part.id for part in parts if isinstance(part, ToolCallPart)]
            waiting = draw(st.permutations([id for id in waiting if id not in ids] + ids))
        elif role == "t" and waiting:
            count = draw(st.integers(1, len(waiting)))
            results = [
                ToolResultPart(id, tuple(draw(CONTENT)), is_error=draw(st.booleans()))
                for id in waiting[:count]
            ]
            messages.append(Message.tool(results))
            waiting = waiting[count:]
        elif role == "d":
            messages.append(Message.developer(draw(TEXT)))
        else:
            messages.append(Message.user(draw(CONTENT)))
    if messages[-1].role != "tool" or waiting:
        messages.append(Message.user("go on"))
    return messages


def spoken(value, key=None):
    """The strings of a body that the model takes for things that were said."""
    if isinstance(value, list):
        return [text for each in value for text in spoken(each, key)]
    if not isinstance(value, dict):
        return [value] if key in ("text", "content") and isinstance(value, str) else []
    if value.get("thought") or value.get("type") in ("thinking", "reasoning"):
        return []
    return [text for k, v in value.items() if k != "reasoningContent" for text in spoken(v, k)]


@pytest.mark.parametrize("target", TARGETS)
@settings(max_examples=25)
@given(conversations(), one([None, "Be brief."]), CONFIGS, st.booleans())
def test_the_wire_takes_it(target, messages, system, config, strict):
    provider, model = target.split()
    tools = [FunctionTool("f", None, SCHEMA, strict)]
    try:
        prepared = prepare(provider, Request(model, messages, system, tools, config))
    except UnsupportedFeatureError as error:
        assert error.feature.endswith("[document]") or provider == "ollama"
        assert provider in ("ollama", "vllm")  # which take no PDF
        return
    body = json.loads(prepared.body)
    assert_valid(get_provider(provider), model, body)
    assert not any(THOUGHT in text for text in spoken(body))
    if any(message.first(ThinkingPart) for message in messages) and THOUGHT not in str(body):
        assert "messages[*].parts[thinking]" in [each.field for each in prepared.adaptations]


def prepared_or_refused(provider, request):
    try:
        return prepare(provider, request)
    except UnsupportedFeatureError as error:
        return str(error)


def assert_fast_paths_only_skip_work(target, messages):
    provider, model = target.split()
    request = Request(model, messages, tools=[FunctionTool("f")], config=Config(cache="history"))
    fast = prepared_or_refused(provider, request)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "_is_plain_text", lambda part: False)
        patch.setattr(write_input, "_plain_items", lambda turn: None)
        assert prepared_or_refused(provider, request) == fast


@given(one(TARGETS), conversations())
def test_the_fast_paths_only_skip_work(target, messages):
    assert_fast_paths_only_skip_work(target, messages)


def rounds():
    """A tidy round of an agent's, and then one that is tidy or nearly so in each way."""

    def call(id="b", name="f", state=()):
        return ToolCallPart(id, name, {}, state)

    def result(id="b", content="done", is_error=False):
        return ToolResultPart(id, content, is_error=is_error)

    answer, reply = Message.assistant, Message.tool
    signed = kept("gemini", "thought_signature", value="CiQB")
    openings = [
        [answer(call("a")), reply([result("a")])],
        [answer(call("a"))],
        [answer(call("a")), Message.user("stop")],
    ]
    calls = [call(), call("a"), call("b.0"), call(name="made up"), call(state=signed)]
    before = ["said", " ", ThinkingPart(THOUGHT), call("c")]
    answers = [
        *(answer(each) for each in calls),
        *(answer([each, call()]) for each in before),
        answer(["said", call("c"), call()]),
        Message("assistant", (call(),), signed),
    ]
    contents = [" ", ["one", "two"], ImagePart(data="AAAA")]
    replies = [
        *([result(id)] for id in ("a", "b", "b.0")),
        *([result(content=each)] for each in contents),
        [result(is_error=True)],
        [result(), result("c")],
    ]
    endings = [[], [reply([result()])], [answer([call("d"), call()]), Message.user("stop")]]
    for opening, second, results, ending in product(openings, answers, replies, endings):
        yield [Message.user("go"), *opening, second, reply(results), *ending]


@pytest.mark.parametrize("target", [TARGETS[0], "gemini gemini-3-flash", "openai gpt-5.6"])
def test_the_fast_path_for_a_round_only_skips_work(target):
    for messages in rounds():
        assert_fast_paths_only_skip_work(target, messages)
