"""Text does not wait for a held call, nor for thinking that may still become a match."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmwire import (
    ChunkCheck,
    CitationDelta,
    ContinuationDelta,
    FinalCheck,
    Forbid,
    Redact,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
    ToolCheck,
    Verdict,
    stream_writer,
)
from tests.core.guards.helpers import steps, through
from tests.support import deltas, run, text_of

KEY, EMAIL = r"sk-\d{6}", r"[\w.]+@[\w.]+\.com"
LONG = TextDelta("This text is too long to wait for the thinking: ")
CALL = ToolCallDelta("{}", 1, "c", "f")
SIGNATURE = ContinuationDelta("anthropic", "thinking_signature", {"signature": "c2ln"}, 0)
HIDE = ChunkCheck(
    lambda text: Verdict(True, replacement=re.sub(EMAIL, "#", text)),
    chunking="sentence",
    on="thinking",
)
BETWEEN = [
    [LONG],
    [TextDelta(LONG.text, 1)],
    [TextDelta("Hi", 1)],
    [CALL],
    [LONG, LONG, CALL],
    [CitationDelta("c", part_index=1)],
    [ContinuationDelta("openai_chat", "extra_content", {}, 0), LONG],
    [SIGNATURE],
]


@pytest.mark.parametrize("between", BETWEEN)
@pytest.mark.parametrize(
    ("pattern", "start", "rest"),
    [(KEY, "sk-123", "456"), (EMAIL, "a@b.", "com"), (EMAIL, "ann.", "lee@b.com")],
)
@pytest.mark.parametrize("checks", [[], [bool]])
def test_thinking_that_resumes_has_released_none_of_a_match(between, pattern, start, rest, checks):
    given = [ThinkingDelta(f"Use {start}"), *between, ThinkingDelta(f"{rest} now")]
    machine, outputs = through(*given, requirements=[Forbid(pattern), *checks])
    assert (machine.error.code, text_of(outputs, "thinking")) == ("rejected", "Use ")
    response = through(*given, requirements=[Redact(pattern, "#"), *checks])[0].response
    assert response.thinking == "Use # now"


def test_the_text_stays_live_and_the_thinking_is_whole_in_the_end():
    _, outputs = steps(ThinkingDelta("Use sk-1"), LONG, LONG, requirements=[Forbid(KEY)])
    assert [text_of(step) for step in outputs] == ["", LONG.text, LONG.text, ""]
    assert [text_of(step, "thinking") for step in outputs] == ["Use ", "", "", "sk-1"]


@pytest.mark.parametrize("between", BETWEEN)
def test_a_chunk_of_thinking_goes_on_where_the_thinking_does(between):
    given = [ThinkingDelta("Hm. Use ann."), *between, ThinkingDelta("lee@b.com now")]
    assert through(*given, requirements=[HIDE])[0].response.thinking == "Hm. Use # now"


@pytest.mark.parametrize("guards", [[Redact(EMAIL)], [HIDE], [Redact(EMAIL), HIDE]])
def test_signed_thinking_comes_whole_before_the_text_and_unsigned_does_not_hold_it(guards):
    thinking = ThinkingDelta("Hm. I will answer.")
    _, outputs = steps(thinking, SIGNATURE, TextDelta("Hi ", 1), requirements=guards)
    assert text_of(outputs[-2]) == "Hi " and not text_of(outputs[-1], "thinking")
    _, outputs = steps(thinking, LONG, LONG, requirements=guards)
    assert [text_of(step) for step in outputs] == ["", LONG.text, LONG.text, ""]
    assert text_of(outputs[-1], "thinking").endswith("answer.")


@pytest.mark.parametrize("guards", [[Redact(EMAIL)], [HIDE], [Redact(EMAIL), HIDE]])
@pytest.mark.parametrize("after", [[SIGNATURE, TextDelta(LONG.text, 2), CALL], [CALL]])
def test_a_writers_client_gets_the_thinking_as_it_would_without_guards(guards, after):
    def written(**options):
        writer = stream_writer("anthropic")
        outputs = through(ThinkingDelta("Hm. I will call."), *after, **options)[1]
        parts = run("anthropic", b"".join(map(writer.write, outputs)))[0].response.message.parts
        return [
            (part.type, part.text, part.continuation) for part in parts if part.type == "thinking"
        ]

    assert written(requirements=guards) == written()


def test_a_copy_of_held_thinking_does_not_go_ahead_of_it():
    details = {"details": [{"type": "reasoning.text", "text": "Use sk-123", "signature": "c2ln"}]}
    copy = ContinuationDelta("openai_chat", "reasoning_details", details)
    for between in ([copy, LONG], [LONG, copy, LONG]):
        given = [ThinkingDelta("Use sk-123"), *between, ThinkingDelta("456")]
        for guard in (Forbid(KEY), Redact(KEY)):
            assert "123" not in repr(
                deltas(through(*given, requirements=[guard])[1], "continuation")
            )


def test_text_that_was_held_itself_goes_ahead_of_thinking_once_it_has_passed():
    given = [TextDelta("<a"), ThinkingDelta("<b"), LONG, TextDelta("\n"), TextDelta("Go")]
    _, outputs = steps(*given, requirements=[Forbid("<.*>")])
    assert text_of(outputs[-2]) == "Go"


@given(
    st.lists(
        st.builds(ThinkingDelta, st.sampled_from(["sk-", "123", " s", "k-123"]))
        | st.sampled_from([LONG, TextDelta("s"), TextDelta("ok")])
    ),
    st.sampled_from([None, "word"]),
)
def test_interleaved_thinking_is_redacted_as_if_it_came_whole(given, chunking):
    options = {"requirements": [Redact(KEY, "#")], "chunking": chunking}
    in_order = sorted(given, key=lambda delta: delta.type, reverse=True)
    assert through(*given, **options)[0].response == through(*in_order, **options)[0].response


@pytest.mark.parametrize("target", ["openai_chat", "openai_responses", "anthropic", "gemini"])
@pytest.mark.parametrize("guard", [FinalCheck(bool), ToolCheck(bool), Forbid(KEY)])
@pytest.mark.parametrize("arguments", ['{"a": 1}', ""])
def test_the_response_and_the_writers_are_right_when_text_overtakes_a_call(
    target, guard, arguments
):
    given = [
        TextDelta("One. "),
        ToolCallDelta(arguments[:3], 1, "c1", "f"),
        TextDelta("Two. ", 2),
        ToolCallDelta(arguments[3:], 1),
        ToolCallDelta('{"b": 2}', 3, "c2", "g"),
        TextDelta("Three.", 4),
    ]
    machine, outputs = through(*given, requirements=[guard])
    assert machine.response == through(*given)[0].response
    writer = stream_writer(target)
    written = b"".join(map(writer.write, outputs))
    for body in (written, writer.body()):
        response = run(target, [body])[0].response
        assert response.text == "One. Two. Three."
        assert response.tool_calls == machine.response.tool_calls
