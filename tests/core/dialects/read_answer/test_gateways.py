"""What gateways and compatible servers send, and the vendors' own servers do not."""

import json

import pytest

from lmwire import Unmapped, Usage
from tests.core.dialects.read_answer.test_readers import (
    anthropic,
    calls_of,
    candidate,
    entry,
    event,
)
from tests.inputs import STREAMS, aws_event
from tests.support import chunk, run, sse, text_of

DONE = b"[DONE]"
USE = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
CALL = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"a":1}'}
MESSAGE = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
ONE_CALL = [("c", "f", {"a": 1})]


def answer(dialect, body):
    machine, outputs = run(
        dialect, body if isinstance(body, bytes | list) else json.dumps(body).encode()
    )
    assert machine.state == "done", machine.error
    assert text_of(outputs) == machine.response.text
    return machine.response


def ending(**fields):
    return {"id": "c1", "choices": [{"delta": {}, "finish_reason": "stop", **fields}]}


def fragmented(dialect, fragments, reopen=False):
    """One call. With `reopen`, its opening comes again before each fragment."""
    if dialect == "openai_chat":
        opening, pieces = entry("", "f", "c"), [entry(text) for text in fragments]
        end = chunk("tool_calls")
    elif dialect == "anthropic":
        opening = {"type": "content_block_start", "content_block": USE}
        pieces = [{"type": "content_block_delta", "delta": {"partial_json": t}} for t in fragments]
        end = {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}
    else:
        opening = "contentBlockStart", {"start": {"toolUse": {"toolUseId": "c", "name": "f"}}}
        pieces = [("contentBlockDelta", {"delta": {"toolUse": {"input": t}}}) for t in fragments]
        end = "messageStop", {"stopReason": "tool_use"}
    frames = [opening, *(f for piece in pieces for f in [opening] * reopen + [piece]), end]
    if dialect == "bedrock":
        return [aws_event("messageStart", {}), *(aws_event(*frame) for frame in frames)]
    return sse(*frames)


@pytest.mark.parametrize("dialect", ["openai_chat", "anthropic", "bedrock"])
@pytest.mark.parametrize("reopen", [False, True])
@pytest.mark.parametrize(
    ("fragments", "input"),
    [
        (['{"a"', ":1}", '{"a": 1}'], {"a": 1}),
        (["{}", '{"a"', ":1}"], {"a": 1}),
        (['{"a', '{"a":', '{"a":1', '{"a":1}', '{"a":1}'], {"a": 1}),
        (['{"a":', '{"a":', "1}}"], {"a": {"a": 1}}),
        ([{"a": 1}], {"a": 1}),
        (["{}"], {}),
    ],
)
def test_arguments_come_once(dialect, reopen, fragments, input):
    assert calls_of(run(dialect, fragmented(dialect, fragments, reopen))[0]) == [("c", "f", input)]


def test_an_empty_fragment_does_not_erase_the_opening_input():
    body = anthropic([{**USE, "input": {"a": 1}}, {"partial_json": "{}"}], stop="tool_use")
    assert calls_of(run("anthropic", body)[0]) == ONE_CALL


@pytest.mark.parametrize("dialect", ["openai_responses", "anthropic", "gemini"])
def test_done_does_not_finish_a_stream_that_broke_upstream(dialect):
    frames = STREAMS[dialect](list("abcdef"))
    error = run(dialect, [*frames[:5], sse(DONE)])[0].error
    assert (error.rule, error.partial.text[0]) == ("LW-2", "a")
    assert answer(dialect, [*frames, sse(DONE)]).text == "abcdef"


def test_done_does_not_finish_a_choice_when_only_another_has_finished():
    body = sse(chunk(content="a"), ending(index=1, delta={"content": "b"}), DONE)
    assert run("openai_chat", body)[0].error.rule == "LW-2"


@pytest.mark.parametrize("end", [[], [ending(index=0)], [ending(index=3)]])
def test_fragments_numbered_as_choices_do_not_pass_for_a_short_answer(end):
    frames = [{"choices": [{"index": n, "delta": {"content": "a"}}]} for n in range(3)]
    assert run("openai_chat", sse(*frames, *end, DONE))[0].error.rule == "LW-2"


@pytest.mark.parametrize("word", ["null", "None", "unspecified"])
def test_a_word_for_null_is_no_finish_reason(word):
    assert run("openai_chat", sse(chunk(word, content="a")))[0].error.rule == "LW-2"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"finish_reason": "repetition"}, "length"),
        ({"finish_reason": "blacklist"}, "content_filter"),
        ({"finish_reason": "deadline_exceeded"}, None),
        ({"native_finish_reason": "MAX_TOKENS"}, "length"),
        ({"native_finish_reason": "MALFORMED_FUNCTION_CALL"}, None),
        ({"native_finish_reason": "something new"}, "stop"),
    ],
)
def test_endings_that_are_not_a_plain_stop(fields, reason):
    response = run("openai_chat", sse(chunk(content="a"), ending(**fields)))[0].response
    assert (response and response.finish_reason) == reason


@pytest.mark.parametrize(("why", "reason"), [("max_messages", "length"), ("unspecified", None)])
def test_why_a_response_is_incomplete(why, reason):
    end = event("incomplete", response={"incomplete_details": {"reason": why}})
    response = run("openai_responses", sse(end))[0].response
    assert (response and response.finish_reason) == reason


@pytest.mark.parametrize(
    ("dialect", "frame"),
    [
        ("openai_chat", {"detail": "no GPU"}),
        ("openai_chat", {"base_resp": {"status_code": 1013, "status_msg": "no GPU"}}),
        ("openai_chat", [{"error": {"message": "no GPU"}}]),
        ("gemini", [{"error": {"message": "no GPU"}}]),
        ("anthropic", {"type": "error", "message": "no GPU"}),
        ("bedrock", {"message": "no GPU"}),
    ],
)
def test_errors_in_other_envelopes(dialect, frame):
    *frames, last = STREAMS[dialect](["a"])
    bad = aws_event("internalServerException", frame) if dialect == "bedrock" else sse(frame)
    error = run(dialect, [*frames, bad, last] if frames else [last, bad])[0].error
    assert (error.rule, error.message) == ("LW-4", "no GPU")


@pytest.mark.parametrize(
    ("dialect", "body"),
    [
        ("openai_chat", {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}),
        ("openai_responses", {"output": [MESSAGE]}),
        ("anthropic", {"content": [{"type": "text", "text": "Hi"}]}),
        ("gemini", candidate({"text": "Hi"})),
        ("ollama", {"message": {"content": "Hi"}, "done": True}),
    ],
)
def test_a_blank_error_is_none(dialect, body):
    assert answer(dialect, {**body, "error": {"message": "", "code": None}}).text == "Hi"


@pytest.mark.parametrize(
    "frame", [b"ping", b": OPENROUTER PROCESSING", {"code": 0, "message": "Success"}]
)
def test_frames_that_only_say_all_is_well(frame):
    assert answer("openai_chat", sse(chunk(content="Hi"), frame, chunk("stop"))).text == "Hi"


def test_metadata_of_a_strange_shape_do_not_cost_the_answer():
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "prompt_tokens_details": []}
    body = {"choices": [{"message": {"content": "Hi"}, "logprobs": [0.5]}], "usage": usage}
    response = answer("openai_chat", body)
    assert (response.text, response.usage, response.provider_data) == ("Hi", Usage(1, 2), body)
    assert Unmapped("choices[0].logprobs", "unreadable") in response.unmapped


def test_digits_sent_as_numbers():
    body = sse(chunk(content="In "), chunk(content=20), chunk(content=0), chunk("stop"))
    assert answer("openai_chat", body).text == "In 200"


def test_chat_content_that_is_only_in_a_message():
    call = {"id": "c", "function": {"name": "f", "arguments": '{"a":1}'}}
    last = ending(message={"content": "Hi", "tool_calls": [call]})
    for first in (chunk(role="assistant"), chunk(content="Hi")):
        machine, _ = run("openai_chat", sse(first, last))
        assert (machine.response.text, calls_of(machine)) == ("Hi", ONE_CALL)
    pieces = [{"id": "c1", "choices": [{"message": {"content": text}}]} for text in "ab"]
    assert run("openai_chat", sse(*pieces, DONE))[0].error.code == "stream_assembly"


def test_anthropic_frames_with_every_field_written():
    blanks = {"text": "", "partial_json": "", "type": "thinking_delta"}
    body = anthropic([{"type": "thinking"}, {**blanks, "thinking": "Hm", "signature": "s"}])
    [part] = answer("anthropic", body).message.parts
    assert (part.text, part.continuation[0].data) == ("Hm", {"signature": "s"})
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 9}}}
    end = {"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 2}}
    assert answer("anthropic", sse(start, end, {"type": "message_stop"})).usage == Usage(9, 2)


def test_gemini_as_translators_write_it():
    part = {"text": "Hi", "functionCall": {"id": "c", "name": "f", "args": {"a": 1}}}
    feedback = {"promptFeedback": {"blockReason": "BLOCK_REASON_UNSPECIFIED"}}
    machine, _ = run("gemini", sse(candidate(part, finishReason="STOP") | feedback))
    assert (machine.response.text, calls_of(machine)) == ("Hi", ONE_CALL)


def item(step, index, raw):
    return event(f"output_item.{step}", output_index=index, item=raw)


def completed(*output):
    return event("completed", response={"output": output})


THOUGHT = {"type": "reasoning", "summary": []}
HI = event("output_text.delta", output_index=0, delta="Hi")


@pytest.mark.parametrize(
    "frames",
    [
        [item("done", 0, THOUGHT), item("done", 1, MESSAGE), completed(MESSAGE, CALL)],
        [item("added", 0, THOUGHT), HI, completed(THOUGHT, MESSAGE, CALL)],
        [item("done", 0, THOUGHT), HI, item("done", 0, MESSAGE), completed(THOUGHT, MESSAGE, CALL)],
        [HI, item("done", 1, MESSAGE), item("done", 2, CALL), completed(MESSAGE, CALL)],
        [item("done", 0, {"type": "message", "content": []}), completed(MESSAGE, CALL)],
        [event("output_text.done", output_index=0, text="Hi"), item("done", 1, CALL), completed()],
    ],
)
def test_responses_items_come_once_however_they_are_numbered(frames):
    machine, _ = run("openai_responses", sse(*frames))
    assert (calls_of(machine), machine.response.text) == (ONE_CALL, "Hi")


def test_interleaved_calls_that_share_an_index_go_by_id():
    calls = [{**CALL, "id": id, "call_id": id, "arguments": ""} for id in "xy"]
    delta = event("function_call_arguments.delta", output_index=0, item_id="x", delta='{"a":1}')
    done = event("function_call_arguments.done", output_index=0, item_id="y", arguments="")
    body = sse(*(item("added", 0, call) for call in calls), delta, done, completed())
    assert calls_of(run("openai_responses", body)[0]) == [("x", "f", {"a": 1}), ("y", "f", {})]


def test_a_call_is_not_run_bare_when_the_closing_event_has_its_arguments():
    body = sse(item("done", 0, {**CALL, "arguments": "{}"}), completed(CALL))
    error = run("openai_responses", body)[0].error
    assert (error.rule, error.partial) == ("MAP-20", None)


def test_a_custom_call_that_the_limit_may_have_cut():
    call = {"type": "custom_tool_call", "name": "sh", "input": "rm -r /t", "status": "in_progress"}
    body = json.dumps({"status": "incomplete", "output": [call]}).encode()
    assert run("openai_responses", body)[0].error.rule == "LW-1"
