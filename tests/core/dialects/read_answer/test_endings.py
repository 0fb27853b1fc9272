"""A stream that is not whole never passes for a finished answer, in any dialect."""

import json

import pytest

from lmwire import Message, Request, StreamEvent, ToolCallTracker, materialize_response, prepare
from tests.core.dialects.read_answer.test_readers import (
    anthropic,
    calls_of,
    candidate,
    entry,
    event,
)
from tests.inputs import aws_event
from tests.support import chunk, of_type, run, sse

DONE = b"[DONE]"
START = {"type": "message_start", "message": {"id": "m1", "model": "first"}}
STOP = {"type": "message_stop"}
TEXT = {"type": "text", "text": "Hi"}
USE = {"type": "tool_use", "id": "c", "name": "delete", "input": {}}
FUNCTION = {"type": "function_call", "call_id": "c", "name": "delete", "arguments": ""}
AWS_TEXT = "contentBlockDelta", {"delta": {"text": "Hi"}}
AWS_USE = "contentBlockStart", {"start": {"toolUse": {"toolUseId": "c", "name": "delete"}}}
PAY = {"name": "pay", "args": {"usd": 5}}


def opened(block):
    return {"type": "content_block_start", "index": 0, "content_block": block}


def stopped(word):
    return {"type": "message_delta", "delta": {"stop_reason": word}}


def bedrock(*events):
    return [aws_event("messageStart", {}), *(aws_event(*each) for each in events)]


def lines(*frames):
    return b"".join(json.dumps(frame).encode() + b"\n" for frame in frames)


def text_ended_by(word):
    """A whole text in each dialect, with `word` as its finish reason."""
    message = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
    return {
        "openai_chat": sse(chunk(content="Hi"), chunk(word), DONE),
        "openai_responses": sse(event("done", response={"status": word, "output": [message]})),
        "anthropic": anthropic([TEXT], stop=word) + sse(STOP),
        "gemini": json.dumps(candidate({"text": "Hi"}, finishReason=word)).encode(),
        "bedrock": bedrock(
            AWS_TEXT, ("contentBlockStop", {}), ("messageStop", {"stopReason": word})
        ),
        "ollama": lines({"message": {"content": "Hi"}, "done": True, "done_reason": word}),
    }.items()


@pytest.mark.parametrize(
    ("dialect", "body"),
    [
        ("anthropic", sse(START, opened(TEXT), STOP)),
        ("anthropic", sse(START, opened(USE), STOP)),
        ("anthropic", sse(START, opened(USE), stopped("tool_use"), STOP)),
        ("bedrock", bedrock(AWS_TEXT, ("messageStop", {}))),
        ("bedrock", bedrock(AWS_USE, ("messageStop", {"stopReason": "tool_use"}))),
        ("openai_chat", sse(entry("", "delete", "c"), DONE)),
        ("openai_chat", sse(entry("{}", "delete", "c"), DONE)),
        ("openai_chat", sse(chunk(tool_calls=[{"custom": {"name": "sh", "input": "rm"}}]), DONE)),
        ("openai_responses", sse(event("output_item.added", item=FUNCTION), event("completed"))),
    ],
)
def test_a_terminator_inside_a_block_or_call_is_a_cut(dialect, body):
    error = run(dialect, body)[0].error
    assert (error.code, error.retryable, error.partial.tool_calls) == ("stream_assembly", True, [])


@pytest.mark.parametrize("word", ["in_progress", "queued", "PENDING", "incomplete_input"])
def test_a_last_word_that_means_unfinished_fails(word):
    for dialect, body in text_ended_by(word):
        assert run(dialect, body)[0].state == "failed", dialect


def test_a_word_that_means_unfinished_may_stand_before_the_end():
    body = sse(chunk("in_progress", content="a"), chunk("stop", content="b"), DONE)
    response = run("openai_chat", body)[0].response
    assert (response.text, response.finish_reason, response.unmapped) == ("ab", "stop", ())


def test_an_unknown_word_is_no_stop():
    for dialect, body in text_ended_by("budget_exceeded"):
        response = run(dialect, body)[0].response
        assert (response.text, response.finish_reason) == ("Hi", "unknown"), dialect
        assert [entry.type for entry in response.unmapped] == ["budget_exceeded"]


@pytest.mark.parametrize("first", ["length", "content_filter"])
@pytest.mark.parametrize("later", ["stop", "tool_calls", "tired"])
def test_a_later_word_does_not_undo_a_cut(first, later):
    response = run("openai_chat", sse(chunk(first, content="a"), chunk(later)))[0].response
    assert response.finish_reason == first


def test_a_call_whose_start_is_missing_fails():
    delta = {"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta"}}
    aws = "contentBlockDelta", {"contentBlockIndex": 1, "delta": {"toolUse": {"input": ""}}}
    for dialect, body in [
        ("anthropic", sse(START, opened(TEXT), delta, stopped("end_turn"))),
        ("bedrock", bedrock(AWS_TEXT, aws, ("messageStop", {"stopReason": "end_turn"}))),
    ]:
        assert "no name" in run(dialect, body)[0].error.message


@pytest.mark.parametrize(
    ("dialect", "body"),
    [
        ("gemini", sse(candidate({"functionCall": PAY}, finishReason="STOP")) * 3),
        (
            "gemini",
            sse(candidate({"functionCall": PAY, "thoughtSignature": "s"})) * 2
            + sse(candidate(finishReason="STOP")),
        ),
        (
            "openai_chat",
            sse(chunk("stop", tool_calls=[{"function": {"name": "pay", "arguments": {"usd": 5}}}]))
            * 2,
        ),
        (
            "ollama",
            lines(
                {
                    "message": {
                        "content": "",
                        "tool_calls": [
                            {"id": "c", "function": {"name": "pay", "arguments": {"usd": 5}}}
                        ],
                    }
                }
            )
            * 2
            + lines({"done": True, "done_reason": "stop"}),
        ),
    ],
)
def test_a_repeated_frame_does_not_double_a_call(dialect, body):
    assert [call[1:] for call in calls_of(run(dialect, body)[0])] == [("pay", {"usd": 5})]


def test_a_block_that_is_sent_again_does_not_double_a_call():
    block = opened({**USE, "input": {"a": 1}}), {"type": "content_block_stop", "index": 0}
    assert run("anthropic", sse(START, *block, *block, stopped("tool_use")))[0].state == "failed"


@pytest.mark.parametrize(
    ("dialect", "frame"),
    [
        ("openai_chat", lambda text, word: chunk(word, content=text)),
        ("gemini", lambda text, word: candidate({"text": text}, finishReason=word)),
    ],
)
def test_a_repeated_final_text_comes_once_and_a_repeated_token_twice(dialect, frame):
    body = sse(frame("a", None), frame("b", "stop"), frame("b", "stop"))
    assert run(dialect, body)[0].response.text == "ab"
    finish_on_every_frame = sse(*(frame(text, "stop") for text in "aabcc"))
    assert run(dialect, finish_on_every_frame)[0].response.text == "aabcc"


@pytest.mark.parametrize(
    ("number", "reason"),
    [(1, "stop"), (2, "length"), (3, "content_filter"), (9, None), (99, "unknown")],
)
def test_vertex_enums_as_numbers(number, reason):
    details = [{"modality": 4, "tokenCount": 3}]
    usage = {"usageMetadata": {"promptTokenCount": 5, "promptTokensDetails": details}}
    frames = candidate({"text": "a"}, finishReason=0), candidate(finishReason=number) | usage
    machine, _ = run("gemini", sse(*frames))
    assert (machine.response and machine.response.finish_reason) == reason
    assert machine.snapshot().usage.input_audio_tokens == 3


def test_a_blocked_prompt_as_a_number():
    error = run("gemini", sse({"promptFeedback": {"blockReason": 4}}))[0].error
    assert (error.code, error.provider_code) == ("invalid_request", "PROHIBITED_CONTENT")


def test_no_finish_reason_is_no_stop():
    for dialect, body in text_ended_by(None):
        response = run(dialect, body)[0].response
        assert (response.text, response.finish_reason) == ("Hi", "unknown"), dialect
    whole_call = run("openai_chat", sse(entry({"a": 1}, "f", "c"), DONE))[0]
    assert whole_call.response.finish_reason == "tool_call"


def test_closing_usage_ends_an_answer_only_on_a_server_that_has_no_finish_reasons():
    usage = {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}
    for choice, reason in [({}, "stop"), ({"finish_reason": None}, "unknown")]:
        body = sse({"choices": [{"delta": {"content": "Hi"}, **choice}]}, usage, DONE)
        assert run("openai_chat", body)[0].response.finish_reason == reason


def test_an_unknown_word_may_have_cut_a_call():
    body = sse(entry("", "delete", "c"), chunk("budget_exceeded"), DONE)
    assert run("openai_chat", body)[0].error.rule == "LW-1"


def test_a_tool_call_finish_with_no_call_fails():
    for dialect, body in text_ended_by("tool_use"):
        error = run(dialect, body)[0].error
        assert (error.code, error.partial.text) == ("stream_assembly", "Hi"), dialect


def test_after_a_fallback_the_model_and_the_calls_are_the_second_models():
    fallback = {"type": "fallback", "from": {"model": "first"}, "to": {"model": "second"}}
    body = anthropic(
        [{"type": "thinking", "thinking": "Hm", "signature": "declined"}],
        [TEXT],
        [{**USE, "id": "old"}, {"partial_json": '{"all": true}'}],
        [fallback],
        [{**USE, "id": "new"}, {"partial_json": '{"a": 1}'}],
        stop="tool_use",
    )
    machine, outputs = run("anthropic", body)
    response = machine.response
    assert calls_of(machine) == [("new", "delete", {"a": 1})]
    assert (response.model, response.text, response.unmapped) == ("second", "Hi", ())
    assert materialize_response(of_type(outputs, StreamEvent), machine.request) == response
    tracker = ToolCallTracker()
    for output in outputs:
        tracker.push(output)
    assert [call.id for call in tracker.calls.values()] == ["new"]

    history = [Message.user("hi"), response.message, Message.tool("new", "ok")]
    sent = json.loads(prepare("anthropic", Request("claude-opus-5", history)).body)
    blocks = sent["messages"][1]["content"]
    assert [block["type"] for block in blocks[-3:]] == ["text", "fallback", "tool_use"]
    assert "declined" not in str(blocks) and "old" not in str(blocks)


def test_stop_on_every_frame_needs_the_terminator_to_mean_anything():
    body = sse(chunk("stop", content="a"), chunk("stop", content="b"))
    assert run("openai_chat", body)[0].response.finish_reason == "unknown"
    assert run("openai_chat", body + sse(DONE))[0].response.finish_reason == "stop"
