"""Text does not wait for a held call, nor for thinking that broke off in a possible match."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmwire import (
    ContinuationDelta,
    FinalCheck,
    Forbid,
    Redact,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
    ToolCheck,
    stream_writer,
)
from tests.core.guards.helpers import steps, through
from tests.support import run, text_of

KEY, EMAIL = r"sk-\d{6}", r"[\w.]+@[\w.]+\.com"
LONG = TextDelta("This text is too long to wait for the thinking: ")
CALL = ToolCallDelta("{}", 1, "c", "f")


@pytest.mark.parametrize("between", [[LONG], [CALL], [LONG, LONG, CALL]])
@pytest.mark.parametrize(
    ("pattern", "start", "rest"), [(KEY, "sk-123", "456"), (EMAIL, "a@b.", "com")]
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


@pytest.mark.parametrize(
    "thinking",
    [
        [ThinkingDelta("I will answer.")],
        [ThinkingDelta("Ask a@b.com")],
        [ThinkingDelta("I will answer"), ContinuationDelta("p", "thinking_signature", {}, 0)],
    ],
)
def test_thinking_that_is_over_comes_before_the_text(thinking):
    _, outputs = steps(*thinking, LONG, requirements=[Redact(EMAIL)])
    assert text_of(outputs[-2]) == LONG.text and not text_of(outputs[-1], "thinking")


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
