"""No pattern can freeze the loop. A quadratic search of these texts would fail as too slow."""

import base64
import random

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from lmwire import Forbid, Limits, Redact
from lmwire.guards.patterns import automaton
from tests.inputs import scanner_rules, tokens
from tests.support import chat_reads, run, sliced

BLOB = base64.urlsafe_b64encode(random.Random(0).randbytes(30_000)).decode()


@pytest.mark.parametrize(
    "pattern",
    [r"\d{3}-\d{2}-\d{4}|[\w.+-]+@[\w-]+\.[\w.]+", r"([\w-]+)@", r"(\w+ ?)+@", r"(?:\w|\w\w)+@"],
)
def test_patterns_that_backtrack_get_through_a_huge_word(pattern):
    text = f"{BLOB}, a@b.c"
    for pieces in ([text], sliced(text, 50)):
        machine, _ = run("openai_chat", chat_reads(*pieces), requirements=[Redact(pattern, "#")])
        assert machine.response.text.startswith(f"{BLOB}, #")


def test_one_that_cannot_fails_the_stream_by_name():
    slow = Forbid(r"(a|aa)+\1b", name="slow")
    error = run("openai_chat", chat_reads("ok ", "a" * 90 + "c"), requirements=[slow])[0].error
    assert (error.code, error.requirement, error.partial.text) == ("limit", "slow", "ok ")
    assert "slow backtracks" in error.message


def test_a_bounded_repeat_holds_no_more_than_its_bound():
    options = {"requirements": [Redact(r"\w{1,64}@\w+", "#")], "limits": Limits(held_chars=200)}
    machine, _ = run("openai_chat", chat_reads(*["a" * 50] * 40, "@b"), **options)
    assert machine.response.text == "a" * (2000 - 64) + "#"


def test_each_of_200_rules_still_finds_its_own(monkeypatch):
    monkeypatch.setattr(automaton, "_MAX_EDGES", 500)  # so that its states are forgotten, too
    rules, words = scanner_rules(200), tokens(300)
    for n in range(0, 200, 7):
        name = regex.search(r"(?:\\b|\?(?!i))([a-z]+)", rules[n])[1]
        value = "x" * int(regex.findall(r"\{(\d+)\}", rules[n])[-1])
        words.insert(n, f"; {name}_{value};" if n % 2 else f"; MY_{name.upper()} = '{value}';")
    text = "".join(words)
    requirements = [Redact(rule, "#") for rule in rules]
    got = run("openai_chat", chat_reads(*sliced(text, 5)), requirements=requirements)[0].response
    for rule in rules:
        text = regex.sub(rule, "#", text)
    assert got.text == text and text.count("#") == 29


@given(
    st.lists(st.text("sk-1 x", max_size=40) | st.just("and so on, and on "), min_size=1),
    st.lists(
        st.sampled_from([r"\bsk-\d", r"(?<!x)sk", r"k\b", r"(?:\b|^)ss-?1", "x?k-"]), min_size=1
    ),
)
def test_skipping_through_a_long_delta_changes_nothing(pieces, patterns):
    options = {"requirements": [Redact(pattern, "#") for pattern in patterns]}
    whole = run("openai_chat", chat_reads(*pieces), **options)[0].response
    assert (
        whole.text
        == run("openai_chat", chat_reads("", *"".join(pieces)), **options)[0].response.text
    )


def test_one_long_delta_gives_the_chunks_that_its_tokens_would():
    options = {"chunking": "sentence", "requirements": [Redact("harbour"), bool]}

    def chunks(*texts):
        _, outputs = run("openai_chat", chat_reads(*texts), **options)
        return [output.text for output in outputs if output.type == "chunk"]

    texts = tokens(5000)
    assert chunks("".join(texts)) == chunks(*texts)
    assert "".join(chunks("".join(texts))) == "".join(texts).replace("harbour", "[redacted]")
