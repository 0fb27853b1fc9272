"""A flag that holds for only a part of a pattern means on a stream what it means to `regex`."""

import pytest
import regex
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lmwire import Forbid, Redact
from tests.support import chat_reads, run, sliced, text_of

CHARACTERS = ["a", "A", "k", "é", " ", "#", ".", "[^a]", r"\w", r"\W", r"\d", r"\w+", r"\n"]
ASSERTIONS = [r"\b", r"\B", r"\m", r"\M", "^", "$"]
SWITCHES = ["(?i)", "(?-i)", "(?a)", "(?u)", "(?s)", "(?m)", "(?x)", "(?-x)", "# [ (\n"]
GROUPS = ["?a:", "?u:", "?i:", "?-i:", "?ai:", "?s:", "?m:", "?x:", "?-x:", "?:", "", "?=", "?<!"]
PATTERNS = st.recursive(
    st.sampled_from(CHARACTERS) | st.sampled_from(ASSERTIONS + SWITCHES),
    lambda inner: (
        st.lists(inner, min_size=2, max_size=4).map("".join)
        | st.builds("({}{})".format, st.sampled_from(GROUPS), inner)
    ),
    max_leaves=6,
)


def assert_agrees_with_regex(pattern, flags, text, size):
    reads = chat_reads(*sliced(text, size))
    _, outputs = run("openai_chat", reads, requirements=[Redact(pattern, "<>", flags)])
    assert text_of(outputs) == regex.sub(pattern, "<>", text, flags=flags)
    machine, outputs = run("openai_chat", reads, requirements=[Forbid(pattern, flags)])
    if match := regex.search(pattern, text, flags):
        assert machine.error.code == "rejected"
        assert text[: match.start()].startswith(text_of(outputs))
    else:
        assert machine.response.text == text


@settings(max_examples=settings().max_examples * 2)
@given(
    st.builds("{}{}".format, PATTERNS, st.sampled_from(CHARACTERS)),
    st.sampled_from([0, 0, regex.I, regex.A, regex.X]),
    st.text("aAk\u212aéÉ密٣1 \n#", min_size=1, max_size=9),
    st.integers(1, 3),
)
def test_any_mixture_of_flags_under_any_slicing(pattern, flags, text, size):
    try:
        Redact(pattern, flags=flags)
    except ValueError:
        assume(False)
    assume(all(match[0] for match in regex.finditer(pattern, text, flags)))
    assert_agrees_with_regex(pattern, flags, text, size)


@pytest.mark.parametrize("size", [1, 2, 4, 99])
@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"(?a:\b)id-\w{4,}", "号是id-abcdefgh ok"),
        (r"pin(?a:\b)\w+", "pin密码一二 ok"),
        (r"(?a:\W)1", "٣1 密1"),
        (r"id-(?i)[a-z]{3,}", "ID-abcd id-ABCD."),
        (r"(?i)id(?-i)-[a-z]+", "ID-abcd id-ABCD."),
        (r"a b(?x) c +", "ab c, a bccc."),
        ("(?x: a # [ \n)b\\b[.]?", "abc ab."),
        (r"(?x) a (?-x:#b\b)", "a#bc a#b."),
        (r"[^a](?<=\m)", "x k1"),
        (r"a(?<=a\B)", "ab a."),
        (r"a(?<!$)", "ab a"),
        (r"a\b?b", "ab a."),
        ("(?i)k", "\u212a"),
    ],
)
def test_flags_as_people_write_them(pattern, text, size):
    assert_agrees_with_regex(pattern, 0, text, size)
