"""A tool loop through a gateway that keeps nothing, for every pair of wires.

The upstream's stream is written for a client, the vendor's SDK answers the calls, and its request
is read and prepared. The upstream must get its answer back just as it would with no gateway.
"""

import json
from functools import cache

import pytest
from msgspec.structs import replace

import lmwire as lw
from lmwire import ContinuationState as State
from lmwire import Message, TextPart, ThinkingPart, ToolCallPart
from tests.core.server.write_answer.sdks import TARGETS, next_request_with_sdk
from tests.support import RECORDINGS, exchanges, needs_exchanges, run, run_case


def answers(upstream):
    """Model-labelled answers, with each kind of state that the upstream needs back."""
    first, second = ToolCallPart("id_a", "f", {"x": 1}), ToolCallPart("id_b", "g", {})
    if upstream in ("anthropic", "bedrock"):
        signed = State(upstream, "thinking_signature", {"signature": "a+/b=="})
        redacted = State(upstream, "redacted_thinking", {"data": "c2VjcmV0"})
        yield [ThinkingPart("Hm… \U0001f914", (signed,)), TextPart("Looking."), first, second], ()
        yield [ThinkingPart("", (redacted,)), first, ThinkingPart("More.", (signed,)), second], ()
    elif upstream == "gemini":
        signed = State("gemini", "thought_signature", {"value": "c2lnbg=="})
        yield [ThinkingPart("Hm."), ToolCallPart("id_a", "f", {"x": 1}, (signed,)), second], ()
        yield [TextPart("Looking.", (signed,)), first], ()
    elif upstream == "openai_responses":
        item = State("openai", "reasoning_item", {"id": "rs_1", "encrypted_content": "gAAA"})
        named = State("openai", "message_id", {"id": "msg_1"})
        phase = State("openai", "message_phase", {"phase": "commentary"})
        said = TextPart("Looking.", (named, phase))
        yield [ThinkingPart("Hm.", (item,)), first, second], ()
        yield [ThinkingPart("Hm.", (item,)), said, ThinkingPart("", (item,)), first, second], ()
    else:
        details = [{"type": "reasoning.text", "text": "Hm.", "signature": "c2ln", "index": 0}]
        kept = State("openai_chat", "reasoning_details", {"details": details})
        extra = State("openai_chat", "extra_content", {"google": {"thought_signature": "c2ln"}})
        yield [ThinkingPart("Hm."), first, second], (kept,)
        yield [ToolCallPart("id_a", "f", {"x": 1}, (extra,)), second], ()


def sent_upstream(upstream, answer):
    """The body of the next request. Ids that a provider did not give are the writer's to choose."""
    calls = answer.parts_of(ToolCallPart)
    ids = {call.id: f"call_{number}" for number, call in enumerate(calls)}
    parts = [replace(p, id=ids[p.id]) if isinstance(p, ToolCallPart) else p for p in answer.parts]
    results = Message.tool(dict.fromkeys(ids.values(), "ok"))
    messages = [Message.user("hi"), replace(answer, parts=tuple(parts)), results]
    request = lw.Request("m", messages, tools=[lw.FunctionTool("f")])
    return json.loads(lw.prepare(upstream, request).body)


def check_loop(upstream, target, events, answer):
    writer = lw.stream_writer(target, source=upstream, carry_state=True, nonce="n")
    stream = b"".join(map(writer.write, events))
    # A client of the upstream's own dialect gets the state in its usual fields. So does a Chat
    # client for provider-run tools, whose state may follow the last call's id.
    runs_tools = any(state.kind == "server_block" for state in answer.continuation)
    keeps_extras = upstream == target or runs_tools
    path, body = next_request_with_sdk(target, stream, keeps_extras=keeps_extras)
    _, returned, *results = lw.read_request(target, body, path=path).request.messages
    assert sent_upstream(upstream, returned) == sent_upstream(upstream, answer)
    ids = [call.id for call in returned.parts_of(ToolCallPart)]
    assert [result.id for message in results for result in message.parts] == ids
    assert not any("lmwire" in id for id in ids)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("upstream", [*TARGETS, "bedrock"])
def test_every_pair_of_wires(upstream, target):
    for parts, state in answers(upstream):
        answer = Message("assistant", tuple(parts), state)
        events = lw.response_to_events(lw.Response("r", "m", answer, "tool_call"))
        check_loop(upstream, target, events, answer)
        if upstream == target:
            break  # nothing is packed, and the client may send the same state in other parts


@pytest.mark.parametrize("target", TARGETS)
def test_a_signature_in_chat_content_comes_back(target):
    summary = {"type": "summary_text", "text": "Hm.", "signature": "c2ln"}
    call = {"index": 0, "id": "id_a", "function": {"name": "f", "arguments": "{}"}}
    deltas = [
        {"content": [{"type": "reasoning", "summary": [summary]}]},
        {"content": "Looking."},
        {"tool_calls": [call]},
    ]
    choices = [{"delta": delta} for delta in deltas] + [{"finish_reason": "tool_calls"}]
    stream = "".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in choices)
    machine, outputs = run("openai_chat", f"{stream}data: [DONE]\n\n".encode())
    assert "c2ln" in json.dumps(sent_upstream("openai_chat", machine.response.message))
    check_loop("openai_chat", target, outputs, machine.response.message)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("upstream", TARGETS)
def test_what_a_guard_removed_is_not_packed(upstream, target):
    parts, state = next(answers(upstream))
    response = lw.Response("r", "m", Message("assistant", tuple(parts), state), "tool_call")
    stream = b"".join(map(lw.stream_writer(upstream).write, lw.response_to_events(response)))
    machine, outputs = run(upstream, stream, requirements=[lw.Redact("Hm", "##")])
    answer = machine.response.message
    assert "Hm" not in repr(answer)
    assert "##" in machine.response.thinking
    if (upstream, target) == ("anthropic", "openai_chat"):
        # The guard dropped the signature, and unsigned thinking is not worth a longer call id.
        answer = Message.assistant(answer.parts[1:])
    if upstream != target:
        check_loop(upstream, target, outputs, answer)


@cache
def real_turns():
    """One real answer with calls and state for each arrangement of parts that was recorded."""
    turns = {}
    for case in [*RECORDINGS, *exchanges()]:
        if case["status"] != 200 or case["dialect"] == "ollama":
            continue
        machine, outputs = run_case(case)
        if machine.response and machine.response.finish_reason == "tool_call":
            answer = machine.response.message
            holders = (answer, *answer.parts)
            shape = [(type(each), *(s.kind for s in each.continuation)) for each in holders]
            if machine.response.tool_calls and any(each.continuation for each in holders):
                turns[case["dialect"], *shape] = case, outputs, answer
    return list(turns.values())


@needs_exchanges
@pytest.mark.parametrize("target", TARGETS)
def test_real_answers(target):
    assert len(real_turns()) > 20
    for case, outputs, answer in real_turns():
        if case["dialect"] == target:
            continue
        try:
            check_loop(case["dialect"], target, outputs, answer)
        except BaseException as error:
            error.add_note(f"in {case['file']}")
            raise
