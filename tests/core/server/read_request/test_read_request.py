"""What `read_request` does on every wire."""

import json
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from lmwire import (
    CacheConfig,
    Config,
    FunctionTool,
    ImagePart,
    InvalidRequestError,
    Message,
    Reasoning,
    Request,
    RequestOutline,
    TextPart,
    ToolCallPart,
    ToolChoice,
    UnsupportedFeatureError,
    get_dialect,
    peek_request,
    prepare,
    read_request,
)
from tests.core.server.read_request.samples import (
    GEMINI_PATH,
    PNG,
    QUESTION,
    SAMPLES,
    SCHEMA,
    SMALLEST,
    WIRES,
    lost,
    read,
)

CHAT, RESPONSES, ANTHROPIC, GEMINI = WIRES


def user(*content):
    return [{"role": "user", "content": list(content)}]


def gemini_user(*parts):
    return {"contents": [{"parts": list(parts)}]}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("wire", WIRES)
def test_reading_is_the_inverse_of_prepare(wire, stream):
    call = ToolCallPart("a", "tide", {"port": "Brest"})
    messages = [
        Message.user(["When is low tide?", ImagePart(data=PNG)]),
        Message.assistant(["Looking.", call]),
        Message.tool("a", "Six."),
    ]
    closed = SCHEMA | {"additionalProperties": False}
    config = Config(
        max_tokens=100,
        temperature=0.5,
        tool_choice=ToolChoice("required", ["tide"]),
        response_format={"type": "json_schema", "schema": closed},
    )
    request = Request("m", messages, "Be brief.", [FunctionTool("tide", "Tides", SCHEMA)], config)
    sent = prepare(wire, request, stream=stream)
    incoming = read_request(wire, sent.body, path=sent.path)
    assert (incoming.stream, incoming.losses) == (stream, ())
    assert prepare(wire, incoming.request, stream=stream) == sent
    assert (incoming.request.system, incoming.request.config) == ("Be brief.", config)
    assert [message.role for message in incoming.request.messages] == ["user", "assistant", "tool"]
    assert incoming.request.messages[1] == messages[1]


@pytest.mark.parametrize("wire", WIRES)
def test_an_agents_request_goes_to_every_wire(wire):
    request = msgspec.structs.replace(read(wire, SAMPLES[wire]).request, model="m")
    for target in WIRES:
        body = prepare(target, request).body.decode()
        assert all(text in body for text in ("Be brief.", "low tide", "Brest", "Six."))


@pytest.mark.parametrize(
    ("wire", "fields", "field"),
    [
        (CHAT, {"model": None}, "model"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": "hi"}, "messages"),
        (CHAT, {"messages": [{"role": "robot", "content": "hi"}]}, "messages[0].role"),
        (CHAT, {"messages": [{"role": "user"}]}, "messages[0].content"),
        (CHAT, {"messages": [QUESTION] * 20 + [7]}, "messages[20]"),
        (CHAT, {"messages": user({"type": "text", "text": 7})}, "messages[0].content[0].text"),
        (CHAT, {"messages": [{"role": "tool", "content": "6"}]}, "messages[0].tool_call_id"),
        (CHAT, {"temperature": 3}, "temperature"),
        (CHAT, {"max_completion_tokens": 0}, "max_completion_tokens"),
        (CHAT, {"stream": "yes"}, "stream"),
        (CHAT, {"reasoning_effort": "huge"}, "reasoning_effort"),
        (CHAT, {"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
        (CHAT, {"tool_choice": {"type": "function", "function": {"name": "x"}}}, "tool_choice"),
        (RESPONSES, {"input": None}, "input"),
        (RESPONSES, {"input": [{"type": "function_call", "name": "x"}]}, "input[0].call_id"),
        (
            RESPONSES,
            {"input": [{"type": "function_call", "call_id": "a", "name": "x", "arguments": 5}]},
            "input[0].arguments",
        ),
        (RESPONSES, {"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
        (ANTHROPIC, {"max_tokens": "many"}, "max_tokens"),
        (ANTHROPIC, {"messages": user({"type": "image"})}, "messages[0].content[0].source"),
        (ANTHROPIC, {"tools": [{"name": "x"}]}, "tools[0].input_schema"),
        (GEMINI, {"contents": None}, "contents"),
        (GEMINI, gemini_user({}), "contents[0].parts[0]"),
        (GEMINI, {"generationConfig": {"topP": 7}}, "generationConfig.topP"),
    ],
)
def test_a_malformed_field_is_named(wire, fields, field):
    with pytest.raises(InvalidRequestError) as caught:
        read(wire, **fields)
    assert caught.value.feature == field
    assert str(caught.value).startswith(f"{field} is invalid: ")


@pytest.mark.parametrize("reader", [read_request, peek_request])
def test_what_is_no_json_object_is_invalid(reader):
    deep = b'{"messages":' + b"[" * 100_000
    for body in (b"", b"[]", b"{", b'{"model":"\xff"}', '{"model":"\ud800"}', deep, None, Path()):
        with pytest.raises(InvalidRequestError, match="the body is invalid"):
            reader(CHAT, body)


def test_a_schema_of_any_depth_raises_nothing_else():
    for depth in range(100, 1100, 100):
        schema = '{"items":' * depth + "{}" + "}" * depth
        body = '{"contents":[{"parts":[{"text":"hi"}]}],"generationConfig":{"responseSchema":%s}}'
        try:
            assert read_request(
                GEMINI, body % schema, path=GEMINI_PATH
            ).request.config.response_format
        except InvalidRequestError as error:
            assert depth > 100 and error.feature == "body"


def test_a_saved_file_with_a_byte_order_mark_reads_the_same():
    saved = json.dumps(SMALLEST[CHAT], indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    assert read_request(CHAT, saved) == read(CHAT)


@pytest.mark.parametrize(
    ("wire", "fields", "field"),
    [
        (CHAT, {"n": 2}, "n"),
        (CHAT, {"modalities": ["text", "audio"]}, "modalities"),
        (CHAT, {"guided_regex": "a+"}, "guided_regex"),
        (CHAT, {"messages": user({"type": "smell"})}, "messages[0].content[0][smell]"),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"conversation": "conv_1"}, "conversation"),
        (RESPONSES, {"prompt": {"id": "pmpt_1"}}, "prompt"),
        (RESPONSES, {"background": True}, "background"),
        (RESPONSES, {"input": [{"type": "compaction"}]}, "input[0][compaction]"),
        (RESPONSES, {"tools": [{"type": "mcp", "authorization": "secret"}]}, "tools[mcp]"),
        (ANTHROPIC, {"container": "c"}, "container"),
        (ANTHROPIC, {"mcp_servers": [{"url": "https://example.com/"}]}, "mcp_servers"),
        (ANTHROPIC, {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "tools[bash_20250124]"),
        (GEMINI, {"cached_content": "cachedContents/1"}, "cachedContent"),
        (GEMINI, {"generationConfig": {"candidateCount": 2}}, "generationConfig.candidateCount"),
        (GEMINI, {"tools": [{"fileSearch": {}}]}, "tools[fileSearch]"),
    ],
)
def test_what_the_answer_depends_on_is_refused_by_name_and_can_still_be_relayed(
    wire, fields, field
):
    with pytest.raises(UnsupportedFeatureError) as caught:
        read(wire, **fields)
    assert caught.value.feature == field
    assert peek_request(wire, SMALLEST[wire] | fields, path=GEMINI_PATH).model


def test_the_outline_has_the_model_the_stream_flag_and_the_stop_sequences():
    path = "/v1/projects/p/locations/l/publishers/google/models/m:streamGenerateContent?alt=sse"
    outlines = {wire: peek_request(wire, SAMPLES[wire], path=path) for wire in WIRES}
    expected = dict.fromkeys(WIRES, RequestOutline("m", True, ("END",)))
    assert outlines == expected | {RESPONSES: RequestOutline("m", True)}
    assert peek_request(CHAT, {"stop": "END", "n": 3}) == RequestOutline(
        None, False, ("END",), False, 3
    )


@pytest.mark.parametrize("url", ["file:///tides.png", "/tides.png", "tides.png", " FILE:tides"])
def test_no_request_names_a_local_file(url):
    source = {"type": "url", "url": url}
    requests = [
        (CHAT, {"messages": user({"type": "image_url", "image_url": {"url": url}})}),
        (RESPONSES, {"input": user({"type": "input_image", "image_url": url})}),
        (RESPONSES, {"input": user({"type": "input_file", "file_url": url})}),
        (ANTHROPIC, {"messages": user({"type": "document", "source": source})}),
        (GEMINI, gemini_user({"fileData": {"fileUri": url}})),
    ]
    for wire, fields in requests:
        with pytest.raises(UnsupportedFeatureError, match="only http, https and data"):
            read(wire, **fields)
    image = {"type": "input_image", "file_id": "file-1", "path": url}
    incoming = read(RESPONSES, input=user(image))
    assert incoming.request.messages[0].parts[0].path is None
    assert lost(incoming) == ["input[*].content[*].path"]


def test_losses_are_few_printable_and_free_of_content():
    messages = [QUESTION | {"name": "secret"}] * 50
    incoming = read(CHAT, messages=messages, **{"a\n\x1b[2J": "secret", "empty": None, "none": []})
    assert lost(incoming) == ["messages[*].name", "a??[2J"]
    assert "secret" not in repr(incoming.losses)
    assert len(read(CHAT, **{f"key{n}": 1 for n in range(1000)}).losses) == 101


@pytest.mark.parametrize(
    ("wire", "fields", "reasoning"),
    [
        (CHAT, {"reasoning_effort": "none"}, Reasoning("off")),
        (CHAT, {"reasoning": {"max_tokens": 3000}}, Reasoning("low", 3000)),
        (CHAT, {"thinking": {"type": "enabled"}, "reasoning_effort": "high"}, Reasoning("high")),
        (CHAT, {"chat_template_kwargs": {"enable_thinking": False}}, Reasoning("off")),
        (
            RESPONSES,
            {"reasoning": {"effort": "low", "summary": "auto"}},
            Reasoning("low", None, "auto"),
        ),
        (ANTHROPIC, {"thinking": {"type": "adaptive"}}, Reasoning("high")),
        (ANTHROPIC, {"thinking": {"type": "disabled"}}, Reasoning("off")),
        (GEMINI, {"generationConfig": {"thinkingConfig": {"thinkingBudget": 0}}}, Reasoning("off")),
        (
            GEMINI,
            {"generationConfig": {"thinkingConfig": {"thinkingLevel": "LOW"}}},
            Reasoning("low"),
        ),
    ],
)
def test_each_spelling_of_reasoning(wire, fields, reasoning):
    incoming = read(wire, **fields)
    assert (incoming.request.config.reasoning, incoming.losses) == (reasoning, ())


def test_cache_marks():
    marked = {"type": "text", "text": "Long.", "cache_control": {"type": "ephemeral"}}
    point = {"type": "input_text", "text": "Long.", "prompt_cache_breakpoint": {"mode": "explicit"}}
    cases = [
        (ANTHROPIC, {"system": [marked]}, CacheConfig(prefix="stable")),
        (
            ANTHROPIC,
            {"cache_control": {"ttl": "1h"}},
            CacheConfig(retention="long", prefix="history"),
        ),
        (
            CHAT,
            {"messages": [QUESTION, *user(marked), QUESTION]},
            CacheConfig(prefix_until_index=1),
        ),
        (RESPONSES, {"input": user(point)}, CacheConfig(prefix_until_index=0)),
        (RESPONSES, {"prompt_cache_options": {"mode": "explicit"}}, CacheConfig("off")),
        (RESPONSES, {"prompt_cache_key": "k"}, CacheConfig(key="k")),
        (CHAT, {}, None),
    ]
    for wire, fields, cache in cases:
        assert read(wire, **fields).request.config.cache == cache
    twice = read(ANTHROPIC, messages=user(marked) * 2)
    assert twice.request.config.cache == CacheConfig(prefix_until_index=1)
    assert lost(twice) == ["messages[*] cache marks"]


def test_a_third_partys_dialect_can_read_requests():
    from lmwire.server.read_request import reader, shapes

    class Body(shapes.Shape):
        engine: str
        ask: str

    class ToyReader(reader.RequestReader):
        label = "toy"

        @classmethod
        def outline(cls, body, path):
            return RequestOutline(body.get("engine"), False)

        def read(self, body):
            self.conversation.add("user", [TextPart(shapes.parse(body, Body, "", self.losses).ask)])

    toy = replace(get_dialect("ollama"), name="toy", request_reader=ToyReader)
    incoming = read_request(toy, {"engine": "m", "ask": "hi", "mood": "calm"})
    assert (incoming.request, lost(incoming)) == (Request("m", [Message.user("hi")]), ["mood"])
    with pytest.raises(ValueError, match="ollama requests cannot be read"):
        read_request("ollama", b"{}")
