"""A detector goes wherever a pattern does, and only its true values count."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmwire import Forbid, Redact, TextDelta
from lmwire.detectors import Detector
from tests.core.guards.helpers import through


def even_numbers(text):
    return [found.span() for found in re.finditer(r"\d+", text) if int(found[0]) % 2 == 0]


EVEN = Detector("EVEN", r"\d+(?:-\d+)*", even_numbers)


@given(st.lists(st.text("12- a", min_size=1, max_size=4), min_size=1, max_size=8))
def test_only_the_true_values_are_redacted_under_any_slicing(pieces):
    machine, _ = through(*map(TextDelta, pieces), requirements=[Redact(EVEN, r"<\g<0>>")])
    assert machine.response.text == re.sub(r"\d*2(?!\d)", r"<\g<0>>", "".join(pieces))


def test_a_match_without_a_true_value_is_not_forbidden():
    machine, _ = through(*map(TextDelta, "a 21-1 b"), requirements=[Forbid(EVEN)])
    assert machine.response.text == "a 21-1 b"
    machine, _ = through(*map(TextDelta, "a 1-12 b"), requirements=[Forbid(EVEN)])
    assert (machine.error.code, machine.snapshot().text) == ("rejected", "a 1-")


def test_a_function_that_raises_fails_the_stream_and_releases_nothing():
    broken = Detector("BROKEN", r"\d+", lambda text: 1 / 0)
    machine, _ = through(TextDelta("12 "), requirements=[Redact(broken)])
    assert "its detector raised ZeroDivisionError" in machine.error.message
    assert machine.snapshot().text == ""


def test_a_label_is_one_word_in_capitals():
    with pytest.raises(ValueError, match="a label is"):
        Detector("my label", "x")
