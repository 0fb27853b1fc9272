"""An answer, appended to the conversation, makes a right next request on every wire."""

import json
import re

import pytest

from lmwire import Message, Request, to_dict
from lmwire.dialects.prepare import prepare
from lmwire.dialects.provider import Provider, Quirks
from lmwire.dialects.registry import BUILT_IN, get_dialect
from lmwire.vocabulary.errors import UnsupportedFeatureError
from lmwire.vocabulary.parts import (
    AudioPart,
    CitationPart,
    ContinuationState,
    DataPart,
    ImagePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from lmwire.vocabulary.request import FunctionTool
from tests.support import HARD_CASES, RECORDINGS, each_case, run, run_case

HI = Message.user("hi")
ANSWERS = [case for case in HARD_CASES + RECORDINGS if case["expect"].get("outcome") == "done"]


def body_of(provider, *messages, model="m"):
    request = Request(model, [HI, *messages], tools=[FunctionTool("f")])
    return json.loads(prepare(provider, request).body)


def leaves(value):
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [leaf for each in inner for leaf in leaves(each)]
    return [value]


def opaque(states):
    """The strings in some state that are too long to be anything but the provider's own."""
    found = leaves([state.data for state in states])
    return [leaf for leaf in found if isinstance(leaf, str) and len(leaf) > 90 and " " not in leaf]


def in_order(wanted, found):
    rest = iter(found)
    return all(each in rest for each in dict.fromkeys(wanted))


@each_case(ANSWERS)
def test_state_goes_back_in_order_and_to_its_own_dialect_only(case):
    message = run_case(case)[0].response.message
    before = to_dict(message)
    results = {call.id: DataPart({"done": True}) for call in message.parts_of(ToolCallPart)}
    reply = Message.tool(results) if results else HI
    of_parts = opaque([state for part in message.parts for state in part.continuation])
    of_message = opaque(message.continuation)
    for dialect in BUILT_IN:
        try:
            sent = leaves(body_of(dialect, message, reply))
        except UnsupportedFeatureError:
            assert message.first(AudioPart) and not message.text and dialect != "gemini"
            continue
        if get_dialect(dialect).speaks == case["dialect"]:
            assert in_order(of_parts, sent) and in_order(of_message, sent)
        else:
            shown = leaves([to_dict(part) | {"continuation": None} for part in message.parts])
            assert not {*of_parts, *of_message}.difference(shown).intersection(sent)
    assert to_dict(message) == before


def whole(dialect):
    return [c for c in ANSWERS if (c["dialect"], c.get("kind")) == (dialect, "complete")]


@each_case(whole("anthropic"))
def test_anthropic_blocks_go_back_as_they_came(case):
    def essence(blocks):
        idle = {"citations": None, "caller": None}
        kept = [block | idle for block in blocks if block.get("text", "x").strip()]
        return [block for block in kept if block.get("signature") != ""]

    came = json.loads(case["path"].read_bytes())["content"]
    messages = body_of("anthropic", run_case(case)[0].response.message, HI)["messages"]
    if all(block.get("signature", "x") for block in came):
        assert essence(messages[1]["content"] if messages[2:] else []) == essence(came)


def test_a_paused_turn_is_continued():
    case = next(case for case in HARD_CASES if case["file"].endswith("pause-turn.sse"))
    last = body_of("anthropic", run_case(case)[0].response.message)["messages"][-1]
    assert last["role"] == "assistant"
    assert "server_tool_use" in [block["type"] for block in last["content"]]


def test_provider_run_blocks_keep_their_places_among_citations_and_empty_text():
    def block(before):
        data = {"before": before, "block": {"type": f"ran{before}"}}
        return ContinuationState("anthropic", "server_block", data)

    parts = TextPart("a"), CitationPart("u"), TextPart(""), TextPart("b")
    container = ContinuationState("anthropic", "container", {"id": "c"})
    message = Message("assistant", parts, (block(0), block(2), block(3), container))
    body = body_of("anthropic", message)
    kinds = [each.get("text", each["type"]) for each in body["messages"][1]["content"]]
    assert (kinds, body["container"]) == (["ran0", "a", "ran2", "b", "ran3"], "c")


@pytest.mark.parametrize(
    ("provider", "pattern"),
    [
        ("anthropic", r"[\w-]+"),
        ("bedrock", r"[\w-]{1,64}"),
        ("mistral", "[a-zA-Z0-9]{9}"),
        ("openai_chat", ".{1,40}"),
        ("openai", ".{1,64}"),
    ],
)
def test_call_ids_fit_the_wire_are_unique_and_stay_put(provider, pattern):
    def ids(messages):
        text = json.dumps(body_of(provider, *messages))
        return re.findall(r'"(?:id|\w+_id|toolUseId)": "(.*?)"', text)

    messages = []
    for id in ("tool_call_0", "tool_call_0", "functions.f:0", "x" * 99, "tool_call_0"):
        messages += [Message.assistant(ToolCallPart(id, "f", {})), Message.tool(id, "ok")]
    sent = ids(messages)
    assert sent[::2] == sent[1::2] and len(set(sent)) == 5
    assert all(re.fullmatch(pattern, id) for id in sent)
    assert ids(messages[:6]) == sent[:6]


def test_results_in_separate_messages_are_gathered():
    calls = Message.assistant([ToolCallPart("a", "f", {}), ToolCallPart("b", "f", {})])
    turn = calls, Message.tool("b", "second"), Message.tool("a", "first")
    _, model, results = body_of("vertex", *turn, model="gemini-3-pro")["contents"]
    signatures = [part.get("thoughtSignature") for part in model["parts"]]
    assert signatures == ["skip_thought_signature_validator", None]
    assert leaves(results["parts"]) == ["f", "first", "f", "second"]
    assert [m["content"] for m in body_of("ollama", *turn)["messages"][2:]] == ["first", "second"]
    roles = [
        message["role"] for message in body_of("bedrock", *turn, HI, model="claude")["messages"]
    ]
    assert roles == ["user", "assistant", "user"]


def test_state_of_another_chat_host_is_kept_from_strict_ones():
    details = ContinuationState("openai_chat", "reasoning_details", {"details": [{"data": "x"}]})
    message = Message("assistant", (TextPart("yes"),), (details,))
    assert "reasoning_details" in body_of("openrouter", message)["messages"][1]
    assert body_of("groq", message)["messages"][1] == {"role": "assistant", "content": "yes"}


def test_a_reasoning_item_can_go_back_raw():
    kept = ContinuationState("openai", "reasoning_item", {"id": "rs"})
    message = Message.assistant([ThinkingPart("hm", (kept,)), "yes"])
    row = Provider("open", "openai_responses", quirks=Quirks(thinking_field="content"))
    assert body_of(row, message)["input"][1]["content"][0]["text"] == "hm"


def test_the_ids_of_reasoning_and_its_message_go_back_as_a_pair():
    id, content = "msg_" + "0a" * 24, [{"type": "output_text", "text": "yes"}]
    output = [{"type": "reasoning", "id": "rs"}, {"type": "message", "id": id, "content": content}]
    message = run("openai_responses", json.dumps({"output": output}).encode())[0].response.message
    assert [item.get("id") for item in body_of("openai", message)["input"]] == [None, "rs", id]
    assert "id" not in body_of("openai", Message.assistant(message.parts[1:]))["input"][1]


@pytest.mark.parametrize("provider", ["openai", "openai_chat", "anthropic", "bedrock"])
def test_an_answers_image_is_shown_after_its_results_and_its_speech_goes_as_text(provider):
    media = ImagePart(data="IMAGE"), AudioPart(data="AUDIO")
    answer = Message.assistant(["said", *media, ToolCallPart("1", "f", {})])
    messages = [HI, answer, Message.tool("1", "result"), Message.user("again")]
    prepared = prepare(provider, Request("nova", messages, tools=[FunctionTool("f")]))
    sent = re.findall(r'said|"result"|\[assistant]|IMAGE|AUDIO|again', prepared.body.decode())
    assert sent == ["said", '"result"', "[assistant]", "IMAGE", "again"]
    of_messages = [a for a in prepared.adaptations if a.field.startswith("messages")]
    assert [a.action for a in of_messages] == ["substituted", "dropped"]
    with pytest.raises(UnsupportedFeatureError, match="audio"):
        body_of(provider, Message.assistant(media[1]))


def answer_item(kind, output):
    envelope = ContinuationState("openai", "call_item", {"type": kind, "call_id": "1"})
    call = Message.assistant(ToolCallPart("1", "f", {"action": 2}, (envelope,)))
    _, item, answer = body_of("openai", call, Message.tool("1", output))["input"]
    assert item == {"type": kind, "call_id": "1", "action": 2}
    return leaves(answer)


def test_calls_that_are_no_function_get_their_own_kind_of_answer():
    assert answer_item("custom_tool_call", "x") == ["custom_tool_call_output", "1", "x"]
    assert answer_item("apply_patch_call", "x") == [
        "apply_patch_call_output",
        "1",
        "completed",
        "x",
    ]
    assert answer_item("computer_call", ImagePart(url="u"))[2:] == ["computer_screenshot", "u"]
    approval = answer_item("mcp_approval_request", DataPart({"approve": True}))
    assert approval == ["mcp_approval_response", "1", True]
    with pytest.raises(UnsupportedFeatureError, match="one DataPart"):
        answer_item("shell_call", "x")


def test_a_toolset_is_named_on_its_call_and_on_the_result():
    use = {"type": "tool_use", "id": "1", "name": "zoom", "input": {}, "toolset_name": "computer"}
    message = run("anthropic", json.dumps({"content": [use]}).encode())[0].response.message
    _, call, result = body_of("anthropic", message, Message.tool("1", "done"))["messages"]
    assert (call["content"], result["content"][0]["toolset_name"]) == ([use], "computer")
