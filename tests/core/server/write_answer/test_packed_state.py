"""Packed state as a client may send it back: edited, cut short or forged."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lmwire as lw
from lmwire import ContinuationState as State
from lmwire import Message, TextPart, ThinkingPart, ToolCallPart
from lmwire.server.packed_state import (
    PartOutline,
    has_packed_state,
    pack_call_id,
    pack_state,
    unpack_state,
)
from tests.core.server.write_answer.sdks import TARGETS
from tests.support import run

SIGNED = State("anthropic", "thinking_signature", {"signature": "c2ln"})
THINKING = PartOutline("thinking", [SIGNED], text="Hm.")
CALL = PartOutline("call", name="f")


def packed_id(*outlines, response="r"):
    return pack_call_id("c", pack_state(response, dict(enumerate(outlines))))


def unpacked(*parts):
    """The answer as it is restored, and the losses. Its results must still match its calls."""
    results = {part.id: "ok" for part in parts if isinstance(part, ToolCallPart)}
    (answer, tool), losses = unpack_state([Message.assistant(parts), Message.tool(results)])
    assert {part.id for part in tool.parts} == {call.id for call in answer.parts_of(ToolCallPart)}
    return answer, losses


@pytest.mark.parametrize("said", ["Look", "Looking.", "Looking. And more."])
def test_the_clients_own_text_and_arguments_are_kept(said):
    id = packed_id(THINKING, PartOutline("text", length=8), CALL)
    answer, losses = unpacked(ThinkingPart("H"), TextPart(said), ToolCallPart(id, "f", {"x": 2}))
    first, *texts, last = answer.parts
    assert (first, last) == (ThinkingPart("Hm.", (SIGNED,)), ToolCallPart("c", "f", {"x": 2}))
    assert ("".join(part.text for part in texts), losses) == (said, [])


def test_state_does_not_move_to_a_call_of_another_name():
    caller = State("anthropic", "caller", {"type": "code_execution_20250825"})
    id = packed_id(PartOutline("call", [caller], name="dropped"))
    assert unpacked(ToolCallPart(id, "f", {}))[0].parts == (ToolCallPart("c", "f", {}),)


def test_two_answers_that_a_client_joined_both_keep_their_state():
    calls = [ToolCallPart(packed_id(THINKING, CALL, response=name), "f", {}) for name in "ab"]
    answer, _ = unpacked(*calls)
    assert [part.type for part in answer.parts] == ["thinking", "tool_call"] * 2


def test_an_id_that_was_cut_short_is_a_loss():
    answer, losses = unpacked(ToolCallPart(packed_id(THINKING, CALL)[:40], "f", {}))
    assert answer.parts == (ToolCallPart("c", "f", {}),)
    assert [loss.what for loss in losses] == ["reasoning state"]


def test_state_cannot_add_fields_to_the_upstreams_request():
    forged = State("anthropic", "thinking_signature", {"signature": "s", "type": "document"})
    answer, _ = unpacked(ToolCallPart(packed_id(PartOutline("thinking", [forged])), "f", {}))
    assert answer.parts[0].continuation[0].data == {"signature": "s"}


KINDS = """thinking_signature redacted_thinking server_block caller toolset container call_item
thought_signature reasoning_item message_id message_phase reasoning_details extra_content""".split()  # noqa: SIM905
KEYS = ["signature", "data", "block", "before", "id", "value", "type", "details", "phase", "name"]
values = st.sampled_from([None, -1, "s", [], [1], {}, {"type": []}, [{}]])
states = st.builds(
    State,
    st.sampled_from(["anthropic", "bedrock", "gemini", "openai", "openai_chat", "ollama"]),
    st.sampled_from(KINDS),
    st.dictionaries(st.sampled_from(KEYS), values, max_size=3),
)
outlines = st.builds(
    PartOutline,
    st.sampled_from(["thinking", "text", "call", "media", "message"]),
    st.lists(states, max_size=1),
    length=st.none() | st.integers(-1, 9),
    name=st.just("f"),
)


@given(forged=st.lists(outlines, max_size=3))
def test_forged_state_loses_nothing_and_crashes_no_request_writer(forged):
    answer, _ = unpacked(TextPart("Looking."), ToolCallPart(packed_id(*forged), "f", {}))
    assert (answer.text, len(answer.parts_of(ToolCallPart))) == ("Looking.", 1)
    request = lw.Request("m", [Message.user("hi"), answer, Message.tool("c", "ok")])
    for dialect in (*TARGETS, "bedrock", "ollama"):
        with suppress(lw.UnsupportedFeatureError):
            lw.prepare(dialect, request)


def write(target, *parts, requirements=(), **options):
    """These parts as an Anthropic stream, through guards, to a target."""
    response = lw.Response("r", "m", Message.assistant(parts), "stop")
    upstream = b"".join(map(lw.stream_writer("anthropic").write, lw.response_to_events(response)))
    _, outputs = run("anthropic", upstream, requirements=requirements)
    writer = lw.stream_writer(target, source="anthropic", **options)
    return b"".join(map(writer.write, outputs)), writer


@pytest.mark.parametrize("target", TARGETS)
def test_nothing_is_packed_unless_it_is_asked_for_and_needed(target):
    call = ToolCallPart("c", "f", {})
    assert not has_packed_state(write(target, ThinkingPart("Hm.", (SIGNED,)), call)[0])
    assert not has_packed_state(write(target, TextPart("Hi."), call, carry_state=True)[0])
    data, _ = write(target, ThinkingPart("Hm.", (SIGNED,)), call, carry_state=True)
    assert has_packed_state(data) == (target != "anthropic")


def test_a_final_answer_ends_with_its_text():
    signed = State("gemini", "thought_signature", {"value": "c2ln"})
    response = lw.Response("r", "m", Message.assistant(TextPart("Hi.", (signed,))), "stop")
    writer = lw.stream_writer("anthropic", source="gemini", carry_state=True)
    list(map(writer.write, lw.response_to_events(response)))
    assert [block["type"] for block in json.loads(writer.body())["content"]] == ["text"]
    assert writer.losses[0].what == "gemini thought_signature"


def test_each_part_is_packed_once_however_many_calls_follow():
    hidden = State("anthropic", "redacted_thinking", {"data": "c2VjcmV0"})
    writer = lw.stream_writer("openai_chat", source="anthropic", carry_state=True, nonce="n")
    for slot in range(10, 90, 2):
        state = lw.ContinuationDelta(hidden.provider, hidden.kind, hidden.data, slot)
        writer.write(lw.StreamDeltaEvent(state))
        writer.write(lw.StreamDeltaEvent(lw.ToolCallDelta("{}", slot + 1, f"c{slot}", "f")))
    writer.write(lw.StreamEndEvent())
    calls = json.loads(writer.body())["choices"][0]["message"]["tool_calls"]
    assert len(calls[-1]["id"]) < 2 * len(calls[0]["id"])
    answer, _ = unpacked(*[ToolCallPart(call["id"], "f", {}) for call in calls])
    assert answer.parts[::2] == (ThinkingPart("", (hidden,)),) * 40
