"""Each kind of fault in the hard cases, in the other dialects and shapes where it can occur."""

import json
from typing import get_args

import pytest

from lmwire import (
    AudioPart,
    CitationPart,
    ImagePart,
    RefusalPart,
    StreamStartEvent,
    TextPart,
    Unmapped,
    Usage,
    kit,
)
from tests.inputs import STREAMS, aws_event
from tests.support import chunk, of_type, run, sse, text_of

ARGUMENTS = '{"amount":12500}'


def calls_of(machine):
    assert machine.state == "done", machine.error
    return [(call.id, call.name, call.input) for call in machine.response.tool_calls]


def entry(arguments=None, name=None, id=None, index=0):
    call = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return chunk(tool_calls=[call])


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def anthropic(*blocks, stop="end_turn"):
    frames = [{"type": "message_start", "message": {"id": "m1"}}]
    for index, (block, *changes) in enumerate(blocks):
        frames.append({"type": "content_block_start", "index": index, "content_block": block})
        frames += [{"type": "content_block_delta", "index": index, "delta": d} for d in changes]
        frames.append({"type": "content_block_stop", "index": index})
    return sse(*frames, {"type": "message_delta", "delta": {"stop_reason": stop}})


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"parts": parts}, **fields}]}


def call_stream(dialect, arguments, cut):
    """Some text, then a call, ended by the token limit if `cut`."""
    if dialect == "openai_chat":
        end = chunk("length" if cut else "tool_calls")
        return sse(chunk(content="On it."), entry(arguments, "pay", "c"), end, b"[DONE]")
    if dialect == "anthropic":
        use = {"type": "tool_use", "id": "c", "name": "pay", "input": {}}
        blocks = [{"type": "text", "text": "On it."}], [use, {"partial_json": arguments}]
        return anthropic(*blocks, stop="max_tokens" if cut else "tool_use")
    if dialect == "openai_responses":
        item = {"type": "function_call", "call_id": "c", "name": "pay"}
        why = {"incomplete_details": {"reason": "max_output_tokens"}}
        return sse(
            event("output_text.delta", output_index=0, delta="On it."),
            event("output_item.added", output_index=1, item=item),
            event("function_call_arguments.delta", output_index=1, delta=arguments),
            event("function_call_arguments.done", output_index=1, arguments=arguments),
            event("incomplete", response=why) if cut else event("completed"),
        )
    start = {"toolUse": {"toolUseId": "c", "name": "pay"}}
    fragment = {"toolUse": {"input": arguments}}
    return [
        aws_event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "On it."}}),
        aws_event("contentBlockStart", {"contentBlockIndex": 1, "start": start}),
        aws_event("contentBlockDelta", {"contentBlockIndex": 1, "delta": fragment}),
        aws_event("contentBlockStop", {"contentBlockIndex": 1}),
        aws_event("messageStop", {"stopReason": "max_tokens" if cut else "tool_use"}),
    ]


FRAGMENTED = pytest.mark.parametrize(
    "dialect", ["openai_chat", "openai_responses", "anthropic", "bedrock"]
)


@FRAGMENTED
@pytest.mark.parametrize(
    "arguments", ["", "12", ARGUMENTS[:12], '{"a":NaN}', '{"a":1e999}', ARGUMENTS * 2]
)
def test_arguments_that_may_be_cut_are_never_repaired(dialect, arguments):
    error = run(dialect, call_stream(dialect, arguments, cut=True))[0].error
    assert (error.code, error.rule) == ("stream_assembly", "LW-1")
    assert error.partial.message.parts == (TextPart("On it."),)
    assert error.partial.finish_reason == "length"


@FRAGMENTED
@pytest.mark.parametrize(
    ("arguments", "cut", "input"),
    [
        ("", False, {}),
        ("null", False, {}),
        ("{}", True, {}),
        (json.dumps('{"to": "Ada"}'), False, {"to": "Ada"}),
        ('{"note": "one\ntwo\t"}', False, {"note": "one\ntwo\t"}),
    ],
)
def test_arguments_that_are_whole(dialect, arguments, cut, input):
    assert calls_of(run(dialect, call_stream(dialect, arguments, cut))[0]) == [("c", "pay", input)]


@FRAGMENTED
@pytest.mark.parametrize("arguments", ["[1]", "12", "true", '"Ada"', '"[1]"', '"{"', '{"a": 1} x'])
def test_arguments_that_are_not_an_object_fail(dialect, arguments):
    error = run(dialect, call_stream(dialect, arguments, False))[0].error
    assert (error.code, error.rule, error.partial.tool_calls) == ("stream_assembly", "LW-1", [])


def test_a_call_cut_in_a_whole_body_fails_though_it_parses():
    use = {"type": "tool_use", "id": "c", "name": "pay", "input": {"amount": 12}}
    body = json.dumps({"content": [use], "stop_reason": "max_tokens"}).encode()
    error = run("anthropic", body)[0].error
    assert (error.rule, error.partial.tool_calls) == ("LW-1", [])


def test_partial_args_cut_by_the_limit():
    piece = {"jsonPath": "$.amount", "numberValue": 12}
    call = {"functionCall": {"name": "pay", "partialArgs": [piece], "willContinue": True}}
    error = run("gemini", sse(candidate(call, finishReason="MAX_TOKENS")))[0].error
    assert (error.rule, error.partial.tool_calls) == ("LW-1", [])


A, B = {"a": 1}, {"a": 2}


@pytest.mark.parametrize(
    ("entries", "calls"),
    [
        pytest.param(
            [
                entry('{"a"', "f", "x"),
                entry('{"a"', "f", "y", 1),
                entry(":1}"),
                entry(":2}", index=1),
            ],
            [("x", "f", A), ("y", "f", B)],
            id="interleaved",
        ),
        pytest.param(
            [entry(A, "f"), entry(A, "f"), entry(B, "g")],
            [("tool_call_0", "f", A), ("tool_call_1", "f", A), ("tool_call_2", "g", B)],
            id="no ids and one index",
        ),
        pytest.param(
            [entry(A, "f", "x"), entry(B, "f", "x", 1)],
            [("x", "f", A), ("tool_call_1", "f", B)],
            id="one id for two calls",
        ),
        pytest.param(
            [entry('{"a"', "f", "x"), entry(":1}", "f", "y")],
            [("x", "f", A)],
            id="fresh id each time",
        ),
        pytest.param(
            [entry('{"a"', "f", "x"), entry(":1}", None, "x", 1)],
            [("x", "f", A)],
            id="index drifts",
        ),
        pytest.param(
            [entry('{"a"', "f", "x", None), entry(":1}")], [("x", "f", A)], id="index comes late"
        ),
        pytest.param(
            [entry('{"a"'), entry(":1}", "f", "x")], [("x", "f", A)], id="name comes late"
        ),
        pytest.param(
            [entry(None, "get_", "x"), entry(A, "tide")],
            [("x", "get_tide", A)],
            id="name in pieces",
        ),
        pytest.param(
            [entry("{}", "f", "x"), entry('{"a"'), entry(":1}")], [("x", "f", A)], id="placeholder"
        ),
        pytest.param(
            [entry("{}", "f", "x"), entry("{}", "f", "y")],
            [("x", "f", {}), ("y", "f", {})],
            id="two bare calls",
        ),
        pytest.param(
            [entry('{"a":', "f", "x"), entry("{}"), entry("}")],
            [("x", "f", {"a": {}})],
            id="nested empty object",
        ),
        pytest.param(
            [chunk(function_call={"name": "f"}), chunk(function_call={"arguments": '{"a":1}'})],
            [("tool_call_0", "f", A)],
            id="legacy",
        ),
        pytest.param(
            [chunk(tool_calls=[{"index": 0, "id": "x", "custom": {"name": "sh", "input": "ls"}}])],
            [("x", "sh", {"input": "ls"})],
            id="custom",
        ),
    ],
)
def test_which_call_a_chat_fragment_belongs_to(entries, calls):
    assert calls_of(run("openai_chat", sse(*entries, chunk("stop")))[0]) == calls


def test_a_nameless_call():
    error = run("openai_chat", sse(chunk(content="Hi"), entry("{}"), chunk("stop")))[0].error
    assert (error.code, error.part_index, error.partial.text) == ("stream_assembly", 0, "Hi")
    body = {"choices": [{"message": {"tool_calls": [{"function": {"arguments": "{}"}}]}}]}
    error = run("openai_chat", json.dumps(body).encode())[0].error
    assert (error.code, error.partial) == ("provider", None)


def test_gateways_that_number_everything_zero():
    items = [
        {"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"} for id in "xy"
    ]
    frames = [
        event(f"output_item.{step}", output_index=0, item=item)
        for item in items
        for step in ("added", "done")
    ]
    both = [("x", "f", {}), ("y", "f", {})]
    assert calls_of(run("openai_responses", sse(*frames, event("completed")))[0]) == both
    assert calls_of(run("openai_responses", sse(*frames[1::2], event("completed")))[0]) == both
    blocks = [[{"type": "tool_use", "id": id, "name": "f"}] for id in "xy"]
    body = anthropic(*blocks, stop="tool_use").replace(b'"index": 1', b'"index": 0')
    assert calls_of(run("anthropic", body)[0]) == both


@pytest.mark.parametrize(
    ("item", "name", "input"),
    [
        ({"type": "custom_tool_call", "name": "sql", "input": "q"}, "sql", {"input": "q"}),
        ({"type": "shell_call", "action": A}, "shell", {"action": A}),
        ({"type": "computer_call", "action": A}, "computer", {"action": A}),
    ],
)
def test_items_for_the_caller_are_calls(item, name, input):
    done = event("output_item.done", output_index=0, item={**item, "call_id": "c"})
    machine, _ = run("openai_responses", sse(done, event("completed")))
    assert calls_of(machine) == [("c", name, input)]
    assert machine.response.finish_reason == "tool_call"


def test_items_that_come_only_in_the_closing_event():
    message = {"type": "message", "content": [{"type": "output_text", "text": "Low tide."}]}
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    delta = event("output_text.delta", output_index=0, delta="Low")
    machine, _ = run(
        "openai_responses", sse(delta, event("completed", response={"output": [message, call]}))
    )
    assert (machine.response.text, calls_of(machine)) == ("Low tide.", [("c", "f", {})])


@pytest.mark.parametrize("dialect", STREAMS)
def test_a_second_answer_after_the_end_fails(dialect):
    first, second = STREAMS[dialect](["One"]), STREAMS[dialect](["Two"])
    second = [frame.replace(b"5lpea", b"other") for frame in second]
    machine, outputs = run(dialect, first + second)
    assert (machine.error.code, text_of(outputs)) == ("stream_assembly", "One")


@pytest.mark.parametrize(
    "dialect", ["openai_chat", "openai_responses", "anthropic", "gemini", "bedrock"]
)
def test_a_retry_spliced_in_fails(dialect):
    frames = STREAMS[dialect](["a", "b", "c", "d", "e"])
    again = [
        f.replace(b"_1", b"_2").replace(b"5lp", b"new").replace(b"B9M", b"new") for f in frames
    ]
    assert run(dialect, frames[:4] + again)[0].error.rule == "MAP-4"


@pytest.mark.parametrize(
    "dialect", ["openai_chat", "openai_responses", "anthropic", "gemini", "ollama"]
)
def test_what_is_not_quite_json(dialect):
    body = b"".join(STREAMS[dialect](["a<1", "2>b", "<T>", "2>"]))
    for mark, raw in ((b"<1", rb"\ud83c"), (b"2>", rb"\udf0a"), (b"<T>", b"\t")):
        body = body.replace(mark, raw)
    machine, outputs = run(dialect, body)
    assert machine.response.text == text_of(outputs) == "a🌊b\t\ufffd"


@pytest.mark.parametrize(
    "bad", [b'{"choices": [', b'{"choices": 5}', b'{"model": "\xff"}', b"oops"]
)
def test_a_malformed_frame_fails_and_keeps_what_came_before(bad):
    machine, outputs = run("openai_chat", sse(chunk(content="a"), bad, chunk("stop")))
    assert (machine.error.rule, machine.error.frame, text_of(outputs)) == ("LW-10", 2, "a")


def test_new_events_are_skipped_and_new_content_is_listed():
    novel = sse({"type": "telemetry", "delta": 5, "index": "x"})
    body = novel + anthropic([{"type": "hologram"}], [{"type": "text", "text": "Hi"}]) + novel
    response = run("anthropic", body)[0].response
    assert (response.text, response.unmapped) == ("Hi", (Unmapped("content[0]", "hologram"),))


@pytest.mark.parametrize("text_first", [False, True])
def test_only_a_readers_first_start_counts(text_first):
    class Restarting(kit.Reader[dict]):
        frame_type = dict

        def read(self, frame):
            if text_first:
                self.text(0, "a")
            self.start(frame["id"])
            self.finish("stop")

    frames = [sse({"id": id}) for id in "xyz"]
    machine, outputs = run(kit.Dialect("restarting", Restarting), frames)
    assert len(of_type(outputs, StreamStartEvent)) == 1
    assert machine.response.id == (None if text_first else "x")


def test_an_event_named_only_in_its_sse_field():
    frames = STREAMS["anthropic"](["Hi"])
    body = b"".join(frames).replace(b'"type":"content_block_delta",', b"")
    assert run("anthropic", body)[0].response.text == "Hi"


def test_endings():
    safety = run("gemini", sse(candidate({"text": "Hi"}), candidate(finishReason="SAFETY")))[0]
    assert (safety.response.text, safety.response.finish_reason) == ("Hi", "content_filter")
    twice = run("openai_chat", sse(chunk("length", content="Hi"), chunk("stop")))[0]
    assert twice.response.finish_reason == "length"
    novel = run("openai_chat", sse(chunk("tired", content="Hi")))[0]
    assert novel.response.unmapped == (Unmapped("finish_reason", "tired"),)
    usage_only = sse(chunk(content="Hi"), {"choices": [], "usage": {"prompt_tokens": 1}})
    assert run("openai_chat", usage_only)[0].error.rule == "LW-2"


def test_a_refusal_is_text_in_the_stream_and_a_refusal_part_on_both_paths():
    machine, outputs = run("openai_chat", sse(chunk(refusal="No"), chunk("stop", refusal=".")))
    whole, _ = run("openai_chat", b'{"choices": [{"message": {"refusal": "No."}}]}')
    assert text_of(outputs) == "No."
    assert machine.response.message.parts == whole.response.message.parts == (RefusalPart("No."),)


def test_media_citations_and_logprobs():
    image = {"type": "image_url", "image_url": {"url": "data:image/webp;base64,AAAA"}}
    note = {"type": "url_citation", "url_citation": {"url": "u", "title": "t"}}
    scored = chunk(content="Hi", annotations=[note])
    scored["choices"][0]["logprobs"] = {"content": [{"token": "Hi", "logprob": float("-inf")}]}
    sounds = [chunk(audio={"data": data}) for data in ("AQ==", "Ag==")]
    response = run("openai_chat", sse(scored, *sounds, chunk("stop", images=[image])))[0].response
    assert response.message.first(AudioPart).bytes == b"\1\2"
    assert response.message.first(ImagePart) == ImagePart("image/webp", "AAAA")
    assert response.citations == [CitationPart("u", "t")]
    assert [(entry.token, entry.logprob) for entry in response.logprobs] == [("Hi", -9999)]


def test_usage_in_two_frames_and_an_empty_one():
    counts = [{"prompt_tokens": 5, "completion_tokens": 0}, {"completion_tokens": "2"}, {}]
    body = sse(chunk("stop"), *({"choices": [], "usage": usage} for usage in counts))
    assert run("openai_chat", body)[0].response.usage == Usage(5, 2, 7)


def vendors_finish_words():
    from anthropic.types.beta import BetaStopReason
    from botocore.session import get_session
    from google.genai.types import FinishReason

    bedrock = get_session().get_service_model("bedrock-runtime").shape_for("StopReason")
    return [*get_args(BetaStopReason), *(word.value for word in FinishReason), *bedrock.enum]


def test_no_finish_reason_that_a_vendor_lists_is_taken_for_a_plain_stop():
    for peer in ("anthropic", "botocore", "google.genai"):
        pytest.importorskip(peer)
    plain = set()
    for word in vendors_finish_words():
        response = run("gemini", sse(candidate({"text": "a"}, finishReason=word)))[0].response
        plain |= {word} if response and response.finish_reason == "stop" else set()
    assert plain == {"STOP", "end_turn", "stop_sequence"}


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("call", [False, True])
def test_a_block_that_anthropic_marks_as_incomplete(whole, call):
    text = {"type": "text", "text": "Hi"}
    last = {"type": "tool_use", "id": "c", "name": "f", "input": {}} if call else text
    marked = {**last, "type": f"incomplete_{last['type']}"}
    message = {"content": [text], "incomplete_content": [marked], "stop_reason": "pause_turn"}
    stop = b'"content_block_stop", "index": 1'
    frames = anthropic([text], [last], stop="pause_turn")
    body = frames.replace(stop, stop + b', "incomplete": true')
    machine, _ = run("anthropic", json.dumps(message).encode() if whole else body)
    seen = machine.snapshot()
    assert (seen.text, seen.tool_calls) == ("Hi" if call else "HiHi", [])
    assert (seen.finish_reason, machine.error and machine.error.rule) == (
        "pause",
        "LW-1" if call else None,
    )
