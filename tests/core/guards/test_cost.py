"""No pattern can freeze the loop. A quadratic search of these texts would fail as too slow."""

import base64
import random
import tracemalloc
from unittest.mock import Mock, patch

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from lmwire import Forbid, Limits, Redact, TextDelta
from lmwire.guards.patterns import automaton, rules
from tests.core.guards.helpers import steps
from tests.inputs import scanner_rules, tokens
from tests.support import chat_reads, run, sliced, text_of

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


def interrupted(times):
    """A search that is timed out so many times, and then matches."""
    timeouts = []

    def search(text, start, end, timeout, **options):
        timeouts.append(timeout)
        if len(timeouts) <= times:
            raise TimeoutError
        return regex.match("a", text)

    return search


def test_time_in_which_the_process_did_not_run_is_not_charged(monkeypatch):
    monkeypatch.setattr(rules, "_work_done_in", lambda seconds, most: 0)
    assert rules.Rules([Forbid("a")]).run(0, interrupted(times=16), "a", 0)[0] == "a"


@pytest.mark.parametrize("counts", [[100] * 40, [0, 0, 0, 10**6, 0, 0]])
def test_nor_are_tries_that_got_no_further_or_a_lull_in_the_load(monkeypatch, counts):
    monkeypatch.setattr(rules, "_work_done_in", Mock(side_effect=counts))
    assert rules.Rules([Forbid("a")]).run(0, interrupted(len(counts)), "a", 0)[0] == "a"


def test_work_is_charged_across_searches_and_more_text_earns_more(monkeypatch):
    monkeypatch.setattr(rules, "_work_done_in", lambda seconds, most: rules._RESERVE * 0.6)
    budget = rules.Rules([Forbid("a")])
    budget.run(0, interrupted(times=2), "a", 0)
    budget.refill(1_000_000)
    budget.run(0, interrupted(times=2), "a", 0)
    with pytest.raises(rules.TooSlow):
        budget.run(0, interrupted(times=2), "a", 0)


def test_the_yardstick_is_timed_as_a_whole_and_not_search_by_search():
    assert rules._work_done_in(0.001, most=50_000) < 50_000
    assert rules._work_done_in(600, most=10) == 10


def test_patterns_with_countless_states_keep_to_the_automatons_memory(monkeypatch):
    monkeypatch.setattr(automaton, "_MAX_BYTES", 200_000)
    requirements = [Forbid(rf"[{letters}]\w{{11}}!") for letters in ("a-m", "A-M", "h-z", "0-9")]
    reads = chat_reads(BLOB[:5000])
    tracemalloc.start()
    try:
        machine, _ = run("openai_chat", reads, requirements=requirements)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert machine.state == "done" and peak < 1_000_000


@given(
    st.lists(st.text("ab. ", max_size=9) | st.just("a" * 37), min_size=1),
    st.sampled_from([r"[ab]{40}\.", r".{35}b", r"[ab]{14}\.[ab. ]{8}", r"a.{3}b", r"\w+\.\b"]),
)
def test_what_the_automaton_remembers_changes_nothing(pieces, pattern):
    def outputs():
        given = [TextDelta(piece) for piece in [*pieces, "."] if piece]
        return [text_of(step) for step in steps(*given, requirements=[Redact(pattern, "#")])[1]]

    remembering = outputs()
    automaton.automaton_for.cache_clear()
    with patch.object(automaton, "_MAX_BYTES", 0):
        assert outputs() == remembering
    assert "".join(remembering) == regex.sub(pattern, "#", "".join(pieces) + ".")


def test_a_bounded_repeat_holds_no_more_than_its_bound():
    options = {"requirements": [Redact(r"\w{1,64}@\w+", "#")], "limits": Limits(held_chars=200)}
    machine, _ = run("openai_chat", chat_reads(*["a" * 50] * 40, "@b"), **options)
    assert machine.response.text == "a" * (2000 - 64) + "#"


def test_each_of_200_rules_still_finds_its_own(monkeypatch):
    monkeypatch.setattr(automaton, "_MAX_BYTES", 100_000)  # so that its states are forgotten, too
    patterns, words = scanner_rules(200), tokens(300)
    for n in range(0, 200, 7):
        name = regex.search(r"(?:\\b|\?(?!i))([a-z]+)", patterns[n])[1]
        value = "x" * int(regex.findall(r"\{(\d+)\}", patterns[n])[-1])
        words.insert(n, f"; {name}_{value};" if n % 2 else f"; MY_{name.upper()} = '{value}';")
    text = "".join(words)
    requirements = [Redact(rule, "#") for rule in patterns]
    got = run("openai_chat", chat_reads(*sliced(text, 5)), requirements=requirements)[0].response
    for rule in patterns:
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
