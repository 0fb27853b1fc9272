import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lmwire as lw
from lmwire import ErrorDetail, MisuseError, StreamEndEvent, StreamErrorEvent, Usage
from lmwire import TextDelta as Text
from lmwire import ToolCallDelta as Call
from lmwire.server.wires import stream_writer
from tests.core.server.write_answer.schemas import frames_of, violations
from tests.core.server.write_answer.sdks import TARGETS, read_with_sdk, sdk_error
from tests.support import deltas as deltas_of
from tests.support import run, sliced

each_target = pytest.mark.parametrize("target", TARGETS)
END = StreamEndEvent(usage=Usage(1, 2))


def write(target, *deltas, end=END, **options):
    """The writer, and what each event wrote, from the start event on."""
    writer = stream_writer(target, **options)
    events = [lw.StreamStartEvent("r1", "m"), *map(lw.StreamDeltaEvent, deltas), end]
    return writer, [writer.write(event) for event in events]


def read(target, *deltas, **options):
    writer, frames = write(target, *deltas, **options)
    return run(target, frames)[0], [str(loss) for loss in writer.losses]


@each_target
def test_tangled_calls_come_out_one_by_one(target):
    _, frames = write(
        target,
        Call("", 3, None, "get_"),
        Call("", 3, None, "get_time"),
        Call('{"b":', 7, "late_name"),
        Call('{"a":\n', 3),
        Text("hi", 3),
        Call("", 8, "empty", "nothing"),
        Call("2}", 7),
        Call('"}"}', 3, "late_id"),
        Call(" ", 3),
        Call("", 7, None, "second"),
        Call(r'"{\"c\":3}"', 9, None, "encoded_twice"),
    )
    calls = [("get_time", {"a": "}"}), ("second", {"b": 2}), ("nothing", {})]
    calls.append(("encoded_twice", {"c": 3}))
    response = run(target, frames)[0].response
    assert [(call.name, call.input) for call in response.tool_calls] == calls
    assert [call.id for call in response.tool_calls[:3]] == ["late_id", "late_name", "empty"]
    assert read_with_sdk(target, b"".join(frames)) == ("hi", calls)


@each_target
def test_content_leaves_with_its_event(target):
    deltas = lw.ThinkingDelta("one"), Text("two", 1), Text("three", 1)
    deltas += Call('{"four"', 2, "c", "f"), Call(':"five"}', 2)
    _, frames = write(target, *deltas, source="ollama")
    words = [b"one", b"two", b"three", b"" if target == "gemini" else b"four", b"five"]
    assert all(word in frame for word, frame in zip(words, frames[1:-1], strict=True))


@each_target
@pytest.mark.parametrize(
    ("deltas", "reason"),
    [
        ([Call('{"a":', 0, "c", "f")], "tool_call"),
        ([Call("{}", 0, "c", "f"), Call("{}"), Text("more", 1)], "tool_call"),
        ([Call("{}", 0, "c")], "tool_call"),
        ([Call("", 0, "c", "f")], "length"),
        ([Call("{", 0, "c", "f"), Text("x", 1)], "stop"),
        ([Text("a snapshot")], "error"),
    ],
)
def test_an_end_event_cannot_finish_a_broken_answer(target, deltas, reason):
    writer, frames = write(target, *deltas, end=StreamEndEvent(reason))
    assert writer.error.code == "stream_assembly"
    assert writer.error.message in run(target, frames)[0].error.message


def test_a_call_that_changes_after_it_was_sent():
    opening = Call("{", 0, "c", "f")
    assert read("anthropic", opening, Call("}", 0, None, "g"))[0].error
    machine, losses = read("anthropic", opening, Call("}", 0, "other"))
    assert machine.response
    assert losses == ["the call id 'other' (part 0): 'c' was already sent"]


@each_target
@pytest.mark.parametrize("code", ["auth", "billing", "rate_limit", "timeout", "server"])
def test_an_error_after_whole_looking_output(target, code):
    error = StreamErrorEvent(ErrorDetail(code))
    writer, frames = write(target, Text("Done."), Call('{"a":1}', 1, "c", "f"), end=error)
    failure = run(target, frames)[0].error
    assert (failure.code, failure.partial.text) == (code, "Done.")
    assert len(failure.partial.tool_calls) == 1
    assert run(target, writer.body(), head=(writer.status, {}))[0].error.code == code
    with pytest.raises(sdk_error(target)):
        read_with_sdk(target, b"".join(frames))


@each_target
def test_close_fails_only_an_unfinished_stream(target):
    writer, frames = write(target, Text("so far"), end=None)
    with pytest.raises(MisuseError):
        writer.body()
    assert "before the answer" in run(target, [*frames, writer.close()])[0].error.message
    assert writer.close() == writer.write(END) == b""
    writer, _ = write(target, Text("all"))
    assert writer.close() == b""
    with pytest.raises(MisuseError):
        writer.write(lw.StreamDeltaEvent(Text("late")))


@pytest.mark.parametrize("target", ["openai_chat", "openai_responses", "gemini"])
def test_a_pause_does_not_pass_for_a_finished_answer(target):
    machine, losses = read(target, Text("wait"), end=StreamEndEvent("pause"))
    assert (machine.response.finish_reason, machine.response.usage) == ("length", Usage())
    assert [loss.partition(":")[0] for loss in losses] == ["the finish reason 'pause'"]


def test_what_anthropic_cannot_say_is_reported():
    _, losses = read(
        "anthropic",
        Text("no", refusal=True, logprobs=(lw.TokenLogprob("no", -1.0),)),
        lw.ImageDelta("AAAA", part_index=1),
        lw.ContinuationDelta("gemini", "thought_signature", {"value": "s"}, 1),
        end=StreamEndEvent("stop", Usage(5), None, (lw.Unmapped("choices[1]", "choice"),)),
    )
    assert [loss.partition(":")[0] for loss in losses] == [
        "a refusal (part 0)",
        "log probabilities (part 0)",
        "image (part 1)",
        "gemini thought_signature (part 1)",
        "the finish reason 'stop'",
        "choice at choices[1]",
        "usage.output_tokens",
    ]


@pytest.mark.parametrize("target", ["openai_chat", "openai_responses", "gemini"])
def test_logprobs_survive(target):
    scores = (lw.TokenLogprob("a", -1.0, top=(lw.TopLogprob("b", -2.0),)),)
    writer, frames = write(target, Text("a", logprobs=scores), Text("a", logprobs=scores))
    for body in (frames, writer.body()):
        assert run(target, body)[0].response.logprobs == scores * 2


@each_target
def test_citations_survive(target):
    cited = lw.CitationDelta(None, "https://example.com", "Example")
    machine, _ = read(target, cited, Text("a"))
    if target == "anthropic":  # which checks each citation that comes back, so none is made up
        assert not machine.response.citations
        assert write(target, cited, Text("a"))[0].losses[0].what == "a citation"
        return
    passage = "a" if target.startswith("openai") else None  # a span is required, so it is all
    assert machine.response.citations == [lw.CitationPart(cited.url, cited.title, passage)]


def test_gemini_carries_media():
    images = lw.ImageDelta("AAAA"), lw.ImageDelta("BBBB")
    sound = lw.AudioDelta("CCCC", part_index=1), lw.AudioDelta("DDDD", part_index=1)
    machine, losses = read("gemini", *images, *sound)
    assert [part.data for part in machine.response.message.parts] == ["BBBB", "CCCCDDDD"]
    assert losses == []


@each_target
def test_any_text_can_be_written(target):
    machine, _ = read(target, Text("\0%b\n\n"), Text("\ud83d"), Text("\ude00"), model="%s\0")
    assert (machine.response.text, machine.response.model) == ("\0%b\n\n\U0001f600", "%s\0")


def test_a_dialect_without_a_writer_names_those_with_one():
    with pytest.raises(ValueError, match=r"bedrock.*anthropic"):
        stream_writer("bedrock")


@each_target
@given(value=st.text('a"\\\n\t\0 ', max_size=8), size=st.integers(1, 9))
def test_raw_control_characters_in_arguments_are_escaped(target, value, size):
    spelled = value.replace("\\", "\\\\").replace('"', '\\"')
    arguments = f'{{\n\t"a": "{spelled}",\n"b": "{spelled}"\n}}'
    _, frames = write(target, *[Call(text, 0, "c", "f") for text in sliced(arguments, size)])
    machine, outputs = run(target, frames)
    written = "".join(delta.input for delta in deltas_of(outputs, "tool_call"))
    assert json.loads(written) == machine.response.tool_calls[0].input == {"a": value, "b": value}


def call_ids(target, *deltas, id=None, usage=END.usage, **options):
    writer = stream_writer(target, **options)
    end = StreamEndEvent("stop", usage)
    events = [lw.StreamStartEvent(id, "m"), *map(lw.StreamDeltaEvent, deltas), end]
    response = run(target, b"".join(map(writer.write, events)))[0].response
    return [call.id for call in response.tool_calls]


@pytest.mark.parametrize("target", ["openai_chat", "openai_responses", "anthropic"])
def test_the_same_call_has_a_new_id_on_each_turn(target):
    twins = Call("{}", 0, None, "f"), Call("{}", 1, "tool_call_1", "f")
    turns = [{"id": "a"}, {"id": "b"}, {"nonce": "a"}, {"nonce": "b"}, {}, {"usage": Usage(9, 2)}]
    ids = [id for turn in turns for id in call_ids(target, *twins, **turn)]
    assert len(set(ids)) == len(ids) == 12
    assert call_ids(target, *twins, id="a") == ids[:2]


@each_target
def test_an_id_that_the_upstream_repeats_is_replaced(target):
    first, second = call_ids(target, Call("{}", 0, "c", "f"), Call("{}", 1, "c", "g"), id="r")
    assert first == "c" != second


@each_target
def test_a_nonce_gives_a_nameless_response_an_id(target):
    def id_with(nonce):
        writer = stream_writer(target, nonce=nonce)
        data = writer.write(lw.StreamDeltaEvent(Text("a"))) + writer.write(END)
        return run(target, data)[0].response.id

    assert id_with("a") == id_with("a") != id_with("b")


def test_anthropic_gets_early_usage_and_the_stop_sequence():
    writer = stream_writer("anthropic")
    start = lw.StreamStartEvent("r", "m", usage=Usage(90, 1, cache_read_tokens=80))
    usage = frames_of(writer.write(start))[0]["message"]["usage"]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (10, 80)
    streamed = frames_of(writer.write(StreamEndEvent("stop", stop_sequence="END")))[0]["delta"]
    for ending in (streamed, json.loads(writer.body())):
        assert (ending["stop_reason"], ending["stop_sequence"]) == ("stop_sequence", "END")


@each_target
@pytest.mark.parametrize("usage", [None, Usage(5), Usage(None, 5), Usage(reasoning_tokens=1)])
def test_partial_usage_fits_the_schema(target, usage):
    writer, frames = write(target, Text("a"), end=StreamEndEvent("stop", usage))
    for frame in frames_of(b"".join(frames)):
        assert violations(target, frame, streamed=True) == []
    assert usage is None or any(loss.what.startswith("usage.") for loss in writer.losses)


@each_target
def test_an_unknown_ending_does_not_pass_for_a_finished_answer(target):
    machine, _ = read(target, Text("so"), end=StreamEndEvent("unknown", Usage(1, 2)))
    assert machine.response.finish_reason in ("length", "unknown")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("anthropic", "prompt is too long"),
        ("openai_chat", "maximum context length"),
        ("openai_responses", "exceeds the context window"),
        ("gemini", "exceeds the maximum number of tokens"),
    ],
)
def test_an_overflow_is_told_in_the_words_that_agents_look_for(target, words):
    writer = stream_writer(target)
    for data in (writer.close(ErrorDetail("context_length", "9 > 8")), writer.body()):
        assert words in data.decode()
        assert b"9 > 8" in data


@pytest.mark.parametrize(
    ("error", "code", "said"),
    [
        (ErrorDetail("rejected", "no"), "invalid_prompt", "no"),
        (ErrorDetail("server", "oops"), "server_error", "oops"),
        (ErrorDetail("rate_limit", "", None, {"retry_after": 2.5}), "rate_limit_exceeded", "2.5s"),
    ],
)
def test_responses_fails_with_the_event_that_codex_reads(error, code, said):
    last = frames_of(stream_writer("openai_responses").close(error))[-1]
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", code)
    assert said in last["response"]["error"]["message"]


def test_a_busy_upstream_is_told_from_a_broken_one():
    writer = stream_writer("anthropic")
    frame = frames_of(writer.close(ErrorDetail("server", "busy", "UNAVAILABLE")))[0]
    assert (frame["error"]["type"], writer.status) == ("overloaded_error", 503)


@each_target
def test_a_keep_alive_fits_between_any_two_events(target):
    writer, data = stream_writer(target), b""
    deltas = Text("a"), Text("b"), Call('{"x"', 1, "c", "f"), Call(":1}", 1)
    for event in [lw.StreamStartEvent("r", "m"), *map(lw.StreamDeltaEvent, deltas), END]:
        filler = writer.keep_alive()
        assert filler
        data += filler + writer.write(event)
    assert writer.keep_alive() == b""
    assert read_with_sdk(target, data) == ("ab", [("f", {"x": 1})])
    assert run(target, data)[0].response.text == "ab"
    assert not any(violations(target, frame, streamed=True) for frame in frames_of(data))


@pytest.mark.parametrize("target", ["openai_chat", "openai_responses", "gemini"])
def test_a_withdrawn_call_is_never_left_for_the_client_to_run(target):
    withdrawn = lw.ContinuationDelta("anthropic", "withdrawn", {}, 0)
    machine, _ = read(target, Call('{"a":1}', 0, "c", "f"), withdrawn, Text("No.", 1))
    assert (machine.response.text, machine.response.tool_calls) == ("No.", [])
    assert machine.response.finish_reason == "stop"
    machine, _ = read(target, Call("{", 0, "c", "f"), Call("}"), withdrawn, Text("No.", 1))
    assert "withdrew" in machine.error.message


def test_calls_to_a_clients_special_tools_get_their_own_types():
    items = {
        "patch": {"type": "custom_tool_call", "name": "apply_patch"},
        "agents_spawn": {"type": "function_call", "name": "spawn", "namespace": "agents"},
    }
    calls = Call('{"input":', 0, "c", "patch"), Call('"+a"}'), Call("{}", 1, "d", "agents_spawn")
    writer, _ = write("openai_responses", *calls, source="anthropic", call_items=items)
    custom, spawn = json.loads(writer.body())["output"]
    assert custom.items() >= {**items["patch"], "call_id": "c", "input": "+a"}.items()
    assert spawn.items() >= {**items["agents_spawn"], "call_id": "d", "arguments": "{}"}.items()
    items = {"patch": {"type": "custom"}}
    _, frames = write("openai_chat", *calls[:2], source="anthropic", call_items=items)
    call = frames_of(b"".join(frames))[1]["choices"][0]["delta"]["tool_calls"][0]
    assert call["custom"] == {"name": "patch", "input": "+a"}


fragments = st.sampled_from(["", " ", "{", '{"a":', '"', "b\n", "1", "}", '"}'])
slots = st.integers(0, 1)
any_delta = st.one_of(
    st.builds(Call, fragments, slots, st.sampled_from([None, "c"]), st.sampled_from([None, "f"])),
    st.builds(Text, fragments, slots, refusal=st.booleans()),
    st.builds(lw.ThinkingDelta, fragments, slots),
)


@each_target
@given(deltas=st.lists(any_delta, max_size=8))
def test_the_fast_path_only_skips_work(target, deltas):
    events = [
        lw.StreamStartEvent("r"),
        *map(lw.StreamDeltaEvent, [Call("{", 0, "c", "f"), *deltas]),
    ]
    fast, slow = stream_writer(target), stream_writer(target)
    for event in [*events, END]:
        slow._sequencer.streaming = None
        assert fast.write(event) == slow.write(event)


@each_target
@pytest.mark.parametrize(("given", "named"), [(None, "successor"), ("alias", "alias")])
def test_a_body_names_the_model_that_took_over(target, given, named):
    writer, _ = write(target, Text("a"), end=StreamEndEvent(model="successor"), model=given)
    assert run(target, writer.body())[0].response.model == named
