"""What is particular to reading each wire's requests."""

from dataclasses import dataclass

import pytest

from lmwire import (
    BuiltinTool,
    Config,
    ContinuationState,
    DataPart,
    DocumentPart,
    FunctionTool,
    ImagePart,
    InvalidRequestError,
    Message,
    Reasoning,
    Request,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolChoice,
    UnsupportedFeatureError,
    read_request,
    request_from_openai_chat,
)
from tests.core.server.read_request import samples
from tests.core.server.read_request.samples import PDF, PNG, QUESTION, SCHEMA, SMALLEST, lost, read


def results(message):
    return [(part.id, part.content, part.is_error) for part in message.parts]


def test_chat():
    incoming = read("openai_chat", samples.CHAT)
    question, answer, tool = incoming.request.messages
    assert question.parts[1:] == (
        ImagePart(data=PNG, detail="low"),
        DocumentPart(data=PDF, filename="tides.pdf"),
    )
    assert answer.parts == (
        ThinkingPart("A table."),
        TextPart("Looking."),
        ToolCallPart("a", "tide", {"port": "Brest"}),
        ToolCallPart("b", "note", {"input": "ask again"}),
    )
    assert [part.id for part in tool.parts] == ["a", "b"]
    assert incoming.request.tools[0] == FunctionTool("tide", "Tides", SCHEMA, strict=True)
    assert (incoming.call_items, lost(incoming)) == ({"note": {"type": "custom"}}, ["tools[note]"])


def test_chats_older_function_calling():
    messages = [
        QUESTION,
        {"role": "assistant", "function_call": {"name": "tide", "arguments": ""}},
        {"role": "function", "name": "tide", "content": "Six."},
    ]
    fields = {"functions": [{"name": "tide"}], "function_call": {"name": "tide"}}
    request = read("openai_chat", messages=messages, **fields).request
    assert request.messages[1].parts[0].id == request.messages[2].parts[0].id
    assert request.config.tool_choice == ToolChoice("required", ["tide"])


def test_chat_results_without_ids_answer_calls_in_order():
    calls = [{"function": {"name": name}} for name in ("tide", "moon")]
    outputs = [{"role": "tool", "content": text} for text in ("Six.", "Full.")]
    messages = [QUESTION, {"role": "assistant", "tool_calls": calls}, *outputs]
    _, answer, tool = read("openai_chat", messages=messages).request.messages
    assert [p.id for p in answer.parts] == [p.id for p in tool.parts] == ["call_1", "call_2"]


def test_thinking_between_tools_is_a_loss():
    assert lost(read("anthropic", thinking={"type": "between_tools"})) == ["thinking"]


def test_instructions_are_the_system_prompt_only_before_the_first_message():
    first, second = ({"role": "system", "content": text} for text in ("One.", "Two."))
    request = read("openai_chat", messages=[first, second, QUESTION, second]).request
    assert request.system == (TextPart("One."), TextPart("Two."))
    assert request.messages[1] == Message.developer("Two.")
    assert read("openai_chat", messages=[first]).request == Request(
        "m", [Message.developer("One.")]
    )


def test_codexs_tools_become_functions_and_its_calls_match_them():
    incoming = read("openai_responses", samples.RESPONSES)
    tools = {tool.name: tool for tool in incoming.request.tools}
    _, answer, tool = incoming.request.messages
    assert incoming.call_items == {
        "apply_patch": {"type": "custom_tool_call", "name": "apply_patch"},
        "local_shell": {"type": "local_shell_call"},
        "tool_search": {"type": "tool_search_call", "execution": "client"},
        "harbour__tide": {"type": "function_call", "name": "tide", "namespace": "harbour"},
        "berth": {"type": "function_call", "name": "berth", "namespace": "harbour"},
    }
    assert set(tools) == {"tide", "moon", *incoming.call_items}
    assert "start: PATCH" in tools["apply_patch"].parameters["properties"]["input"]["description"]
    calls = answer.parts_of(ToolCallPart)
    assert [call.name for call in calls] == [
        "harbour__tide",
        "apply_patch",
        "local_shell",
        "tool_search",
    ]
    assert all(set(call.input) == set(tools[call.name].parameters["properties"]) for call in calls)
    assert [part.id for part in tool.parts] == [call.id for call in calls]
    kept = {"id": "rs_1", "encrypted_content": "sealed"}
    assert answer.parts[0].continuation == (ContinuationState("openai", "reasoning_item", kept),)
    assert {"tools[web_search]", "text.verbosity", "client_metadata"} <= set(lost(incoming))


def test_a_reference_is_a_loss_only_where_a_tool_loop_can_do_without_it():
    reasoning, remark = ({"type": "item_reference", "id": id} for id in ("rs_1", "msg_1"))
    call = {"type": "function_call", "call_id": "a", "name": "tide", "arguments": "{}"}
    incoming = read("openai_responses", input=[QUESTION, reasoning, remark, call])
    assert lost(incoming) == ["input[*][item_reference]"]
    with pytest.raises(UnsupportedFeatureError, match="store set to false"):
        read("openai_responses", input=[QUESTION, remark, QUESTION])


def test_a_search_keeps_its_limits_from_every_wire():
    allowed, blocked = ({key: ["example.com"]} for key in ("allowed_domains", "blocked_domains"))
    cases = [
        ("openai_responses", {"type": "web_search", "filters": allowed}, allowed),
        ("anthropic", {"type": "web_search_20250305", "name": "web_search", **blocked}, blocked),
        ("gemini", {"googleSearch": {"excludeDomains": ["example.com"]}}, blocked),
    ]
    for wire, tool, config in cases:
        assert read(wire, tools=[tool]).request.tools == (BuiltinTool("web_search", config),)


def test_anthropic():
    request = read("anthropic", samples.ANTHROPIC).request
    question, answer, tool, follow_up = request.messages
    assert question.parts[2] == DocumentPart(data=PDF, title="Tides", citations=True)
    kinds = [state.kind for part in answer.parts for state in part.continuation]
    assert kinds == ["thinking_signature", "redacted_thinking"]
    assert answer.continuation[0].data["before"] == 2
    assert results(tool)[1] == ("b", (TextPart("No such port."),), True)
    assert follow_up == Message.user("Go on.")
    config = request.config
    assert (config.cache.prefix_until_index, config.cache.retention) == (3, "long")
    assert (config.max_tokens, config.reasoning) == (32000, Reasoning(thinking_budget=31999))


def test_geminis_results_find_their_calls_by_name_and_order():
    question, answer, tool = read("gemini", samples.GEMINI).request.messages
    brest, moon, cork = answer.parts_of(ToolCallPart)
    assert results(tool) == [
        (moon.id, (DataPart({"phase": "full"}),), False),
        (brest.id, (TextPart("Six."),), False),
        (cork.id, (TextPart("No such port."),), True),
    ]
    assert len({brest.id, moon.id, cork.id}) == 3
    assert brest.continuation[0].data == {"value": "signed"}
    assert question.parts[1].data == "+/+/"


def test_geminis_schemas_become_json_schema():
    properties = {
        "max_items": {
            "type": "ARRAY",
            "max_items": "3",
            "items": {"type": "STRING", "nullable": True},
        },
        "type": {"type": "INTEGER", "format": "enum", "enum": ["1", "2"], "nullable": True},
    }
    schema = {"type": "OBJECT", "properties": properties, "propertyOrdering": ["type"]}
    config = read("gemini", generationConfig={"responseSchema": schema}).request.config
    assert list(config.response_format["schema"]["properties"].items()) == [
        ("type", {"anyOf": [{"type": "integer", "enum": [1, 2]}, {"type": "null"}]}),
        ("max_items", {"type": "array", "maxItems": 3, "items": {"type": ["string", "null"]}}),
    ]


def test_gemini_needs_its_path():
    body = SMALLEST["gemini"]
    for path in (None, "/v1beta/models/m:countTokens", "/:generateContent"):
        with pytest.raises(InvalidRequestError, match="path is invalid"):
            read_request("gemini", body, path=path)
    tuned = read_request("gemini", body, path="/v1beta/tunedModels/mine%3AgenerateContent?key=k")
    assert tuned.request.model == "tunedModels/mine"


def test_message_dicts_sdk_objects_and_messages_mix():
    types = pytest.importorskip("openai.types.chat")
    call = {"id": "a", "type": "function", "function": {"name": "tide", "arguments": "{}"}}
    own = Message.assistant([ThinkingPart("Hm."), "At six."])
    messages = [
        {"role": "system", "content": "Be brief."},
        QUESTION,
        types.ChatCompletionMessage(role="assistant", content=None, tool_calls=[call]),
        {"role": "tool", "tool_call_id": "a", "content": "Six."},
        own,
        {"role": "user", "content": "Thanks."},
    ]
    request = request_from_openai_chat(model="m", messages=messages, temperature=0.5)
    assert request.messages == (
        Message.user("When is low tide?"),
        Message.assistant(ToolCallPart("a", "tide", {})),
        Message.tool("a", "Six."),
        own,
        Message.user("Thanks."),
    )
    assert (request.system, request.config.temperature) == ("Be brief.", 0.5)


def test_the_short_way_warns_of_losses():
    with pytest.warns(UserWarning, match="logit_bias") as caught:
        request_from_openai_chat(SMALLEST["openai_chat"], logit_bias={"7": 1})
    assert caught[0].filename == __file__


def test_the_short_way_takes_the_sdks_own_arguments():
    @dataclass
    class Tide:
        hour: int

    body = SMALLEST["openai_chat"]
    request = request_from_openai_chat(body, response_format=Tide, extra_body={"top_k": 3})
    assert request.config == Config(response_format=Tide, top_k=3)


def test_openai_style_messages_may_be_any_iterable():
    messages = iter([{"role": "user", "content": "hi"}, Message.assistant("Hello.")])
    request = request_from_openai_chat(model="m", messages=messages)
    assert request.messages == (Message.user("hi"), Message.assistant("Hello."))


def test_a_data_url_is_read_in_any_case():
    image = {"type": "image_url", "image_url": {"url": "DATA:image/png;BASE64,AAAA"}}
    request = request_from_openai_chat(model="m", messages=[{"role": "user", "content": [image]}])
    assert request.messages[0].parts[0].data == "AAAA"


def test_geminis_validation_of_arguments_is_a_loss():
    body = SMALLEST["gemini"] | {"toolConfig": {"functionCallingConfig": {"mode": "VALIDATED"}}}
    (loss,) = read_request("gemini", body, path="/models/m:generateContent").losses
    assert loss.what == "toolConfig.functionCallingConfig.mode"
