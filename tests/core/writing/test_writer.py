import pytest

import lmwire as lw
from lmwire import ErrorDetail, MisuseError, StreamEndEvent, StreamErrorEvent, Usage
from lmwire import TextDelta as Text
from lmwire import ToolCallDelta as Call
from lmwire.dialects.writers import stream_writer
from tests.core.writing.sdks import TARGETS, read_with_sdk, sdk_error
from tests.support import run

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
    assert machine.response.citations == [lw.CitationPart(cited.url, cited.title)]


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
