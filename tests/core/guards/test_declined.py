"""A match that its replacement leaves unchanged is no match. What one keeps is still searched."""

import json
from itertools import count, permutations

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from lmwire import (
    CitationDelta,
    ContinuationDelta,
    Forbid,
    Redact,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from tests.core.guards.helpers import scored, through
from tests.support import chunk, run, sliced, sse

DECLINES = Redact(r"[\w -]{4,}", lambda match: match[0])
SSN = Redact(r"\d{3}-\d{2}", "#")


@given(
    st.text("ab1- .", min_size=1, max_size=20),
    st.sampled_from([r"\w+", r"[ab1-]{2,5}", r"a.*1", r".", r"1 ?\b"]),
    st.lists(st.sampled_from([SSN, Redact("b+1", "#"), Redact(r"\ba"), Forbid("1-")]), unique=True),
    st.integers(0, 4),
    st.integers(1, 5),
)
def test_a_rule_that_declines_everything_changes_nothing(text, pattern, others, place, size):
    def outcome(requirements):
        machine, _ = through(*map(TextDelta, sliced(text, size)), requirements=requirements)
        return machine.error.code if machine.error else machine.response.text

    declines = Redact(pattern, lambda match: match[0])
    assert outcome([*others[:place], declines, *others[place:]]) == outcome(others)


@pytest.mark.parametrize(
    "first",
    [
        DECLINES,
        Redact(r"[\w -]{4,}", r"\g<0>"),
        Redact(r"no (.*) x", r"no \1 y"),
        Redact(r"no .* x", lambda match: f"<{match[0]}>"),
    ],
)
def test_what_one_rule_keeps_is_not_hidden_from_another_anywhere(first):
    text = "no 123-45 x"
    arguments = json.dumps({"a": f"\n{text}"})
    for delta in (
        *(TextDelta(text), TextDelta(arguments), ThinkingDelta(text), CitationDelta(text)),
        ToolCallDelta(arguments, 0, "c", "f"),
    ):
        for requirements in permutations([first, SSN]):
            machine, outputs = through(delta, requirements=requirements)
            assert machine.state == "done" and "123" not in repr(outputs) and "#" in repr(outputs)
        machine, outputs = through(delta, requirements=[first, Forbid("123-45")])
        assert machine.error.code == "rejected" and "123" not in repr(outputs)
    for other in (SSN, Forbid("123-45")):
        body = sse(chunk(content="."), {"error": {"message": text}})
        error = run("openai_chat", body, requirements=[first, other])[0].error
        assert "no " in error.message and "123" not in repr(error)


def test_what_a_replacement_adds_is_not_replaced_again():
    requirements = [Redact("Ann", lambda match: "[person 1]"), Redact(r"\d", "#")]
    assert through(TextDelta("Ann 2"), requirements=requirements)[0].response.text == "[person 1] #"


def test_declined_thinking_keeps_its_signature():
    signature = ContinuationDelta("anthropic", "thinking_signature", {"signature": "SIGNED"}, 0)
    given = [ThinkingDelta("let me see"), signature, TextDelta("Hello", 1)]
    plain = through(*given)[0].response
    assert through(*given, requirements=[DECLINES])[0].response == plain


def test_a_declined_match_costs_no_logprobs_id_or_value():
    given = [scored("some"), scored(" words"), ToolCallDelta('{"key": "v"}', 1, "call_1", "send")]
    across = Redact(r'"key": "\w"', lambda match: match[0])
    plain = through(*given)[0].response
    assert through(*given, requirements=[DECLINES, across])[0].response == plain


def test_a_function_is_asked_once_for_each_match_that_it_hides_and_in_order():
    def numbering():
        numbers = count(1)
        return lambda match: match[0] if match[0] == "b@x" else f"<{next(numbers)}>"

    text = json.dumps(["a@x\n", "b@x c@x", "a@x"])
    requirements = [Redact(r"\w@x", numbering()), SSN]
    response = through(*map(TextDelta, text), requirements=requirements)[0].response
    assert response.text == regex.sub(r"\w@x", numbering(), text)
