"""A check before a mask makes the patterns run twice. The caller must not be able to tell."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmwire import ChunkCheck, Forbid, MatchEvent, Redact, ToolCallPart
from tests.core.guards.helpers import ANN, MASK, Trip, ask, placeholder_for
from tests.support import of_type

PLACEHOLDER = placeholder_for(ANN)
WORDS = st.sampled_from([PLACEHOLDER, "Paris", "key", "12", "2024", "to", "Go."])
PATTERNS = st.sampled_from(
    [
        Redact("Paris", "[Paris]"),
        Redact("key", r"<\g<0>>"),
        Redact(r"\d+", "#1"),
        Redact(r"[A-Z]{5}", "SHOUT"),
        Redact(r"example\.com", "x.org"),
        Forbid(r"L_"),
        Forbid(r"\d[a-f]|[a-f]\d"),
    ]
)


@given(st.lists(WORDS, min_size=1, max_size=6), st.lists(PATTERNS, max_size=3, unique=True))
def test_a_check_that_passes_everything_changes_nothing(words, patterns):
    def outcome(*checks):
        trip = Trip(ask(ANN), *checks, MASK, *patterns)
        text = " ".join(words)
        response = trip.answer(text, ToolCallPart("c", "f", {"a": text}))
        matches = sorted(map(repr, of_type(trip.outputs, MatchEvent)))
        return response.text, response.tool_calls[0].input, matches

    assert outcome(ChunkCheck(bool, chunking="sentence")) == outcome()


def test_the_check_sees_neither_a_value_nor_a_match():
    seen = []
    trip = Trip(ask(ANN), seen.append, MASK, Redact(r"\d+", "#"))
    assert trip.answer(f"{PLACEHOLDER} is 82").text == f"{ANN} is #"
    assert "".join(seen) == f"{PLACEHOLDER} is #"


@pytest.mark.parametrize("part", [PLACEHOLDER, ToolCallPart("c", "f", {"a": PLACEHOLDER})])
def test_a_value_is_redacted_though_a_replacement_has_the_same_words(part):
    trip = Trip(ask(ANN), bool, MASK, Redact("Paris", "example"), Redact("example", "#"))
    response = trip.answer("Paris ", part)
    assert "ann@#.com" in response.text + json.dumps([call.input for call in response.tool_calls])
