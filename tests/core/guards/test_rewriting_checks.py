"""Checks that rewrite their chunks, judge several at once, or look at thinking."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmwire import (
    ChunkCheck,
    ChunkEvent,
    CitationDelta,
    FinalCheck,
    Forbid,
    MaxLength,
    Redact,
    RunCheck,
    StreamMachine,
    TextDelta,
    ThinkingDelta,
    Verdict,
)
from tests.core.guards.helpers import through
from tests.inputs import STREAMS
from tests.support import REQUEST, answer_checks, chat_reads, of_type, run, text_of

CHUNKINGS = st.sampled_from([None, "word", "sentence", "paragraph"])


def swap(old, new, **options):
    return ChunkCheck(lambda text: Verdict(True, replacement=text.replace(old, new)), **options)


def answer_in_any_order(machine, outputs, random):
    """Run every check as soon as it is asked for, and deliver the verdicts in a random order."""
    outputs, waiting, seen = list(outputs), [], 0
    while machine.state not in ("done", "failed"):
        waiting += [(c, machine.run_check(c)) for c in of_type(outputs[seen:], RunCheck)]
        seen = len(outputs)
        outputs += machine.verdict(*waiting.pop(random.randrange(len(waiting))))
    return outputs


def read_ahead(text, requirements, random, **options):
    machine = StreamMachine("openai_chat", REQUEST, requirements=requirements, **options)
    outputs = machine.start() + machine.receive(b"".join(chat_reads(*text))) + machine.receive_eof()
    return machine, answer_in_any_order(machine, outputs, random)


@pytest.mark.parametrize("dialect", STREAMS)
def test_the_replacement_is_the_only_text(dialect):
    checks = [swap("QQ", "NAME"), FinalCheck(lambda response: "NAME" in response.text)]
    reads = STREAMS[dialect](["Ask Q", "Q today. Bye"])
    options = {"requirements": checks, "chunking": "sentence", "record_content": True}
    machine, outputs = run(dialect, reads, **options)
    assert [event.text for event in of_type(outputs, ChunkEvent)] == ["Ask NAME today. ", "Bye"]
    assert machine.response.text == "Ask NAME today. Bye"
    assert "QQ" not in repr([output for output in outputs if output.type != "run_check"])


@given(
    st.text("abB .\n", min_size=1, max_size=25),
    st.tuples(CHUNKINGS, CHUNKINGS, CHUNKINGS, CHUNKINGS),
    st.integers(1, 4),
    st.randoms(use_true_random=False),
)
def test_no_checks_rewriting_undoes_anothers(text, chunkings, concurrency, random):
    swaps = [("a", "xx"), ("b", ""), ("B", "y")]
    checks = [
        swap(*pair, chunking=chunking, concurrency=concurrency)
        for pair, chunking in zip(swaps, chunkings, strict=False)
    ]
    machine, outputs = read_ahead(text, checks, random, chunking=chunkings[3])
    expected = text.replace("a", "xx").replace("b", "").replace("B", "y")
    assert machine.response.text == expected
    assert "".join(event.text for event in of_type(outputs, ChunkEvent)) == expected


def test_plain_checks_see_what_those_before_them_wrote():
    checks = [swap("a", "b"), lambda text: "a" not in text, swap("b", "c")]
    machine, _ = run("openai_chat", chat_reads("a a"), requirements=checks, chunking="word")
    assert machine.response.text == "c c"


def test_a_citation_does_not_quote_the_original():
    given = [TextDelta("Ask QQ"), CitationDelta("Ask QQ", "https://a")]
    (citation,) = through(*given, requirements=[swap("QQ", "N")])[0].response.citations
    assert (citation.text, citation.url) == (None, "https://a")


def test_a_replacement_is_held_to_the_patterns():
    machine, outputs = through(TextDelta("a"), requirements=[swap("a", "QQ"), Forbid("QQ")])
    assert machine.error.requirement == "Forbid" and "QQ" not in repr(outputs)


@given(st.integers(1, 5), st.sets(st.integers(0, 9)), st.randoms(use_true_random=False))
def test_whichever_verdict_comes_first_the_text_ends_at_the_first_failure(count, bad, random):
    check = ChunkCheck(lambda text: Verdict(int(text) not in bad, text), concurrency=count)
    words = [f"{n} " for n in range(10)]
    machine, outputs = read_ahead(words, [check], random, chunking="word")
    assert text_of(outputs) == "".join(words[: min(bad, default=10)])
    assert machine.error.message.endswith(f"{min(bad)} ") if bad else machine.state == "done"


def test_read_ahead_is_bounded():
    machine = StreamMachine("openai_chat", REQUEST, requirements=[ChunkCheck(bool, concurrency=3)])
    machine.start()
    checks, wanted = [], []
    for data in chat_reads(*"abcd")[:4]:
        checks += of_type(machine.receive(data), RunCheck)
        wanted.append(machine.wants_data)
    assert (wanted, [check.chunk for check in checks]) == ([True, True, False, False], [*"abc"])
    assert all(check.threaded for check in checks)
    assert machine.verdict(checks[1], True) == []
    assert text_of(machine.verdict(checks[0], True)) == "ab" and machine.wants_data


@pytest.mark.parametrize("concurrency", [0, 1.5, None])
def test_a_concurrency_that_is_no_count_is_refused(concurrency):
    with pytest.raises(ValueError, match="concurrency"):
        ChunkCheck(bool, concurrency=concurrency)


def test_thinking_can_be_limited():
    given = [ThinkingDelta("abc"), ThinkingDelta("def"), TextDelta("g", 1)]
    assert through(*given, requirements=[MaxLength(4)])[0].state == "done"
    error = through(*given, requirements=[MaxLength(4, on="thinking")], chunking="sentence")[
        0
    ].error
    assert error.message == "rejected by MaxLength: the thinking is longer than 4 characters"
    assert (error.partial.thinking, error.partial.text) == ("abc", "")


def test_thinking_can_be_rewritten():
    check = swap("Bob", "N", on={"text", "thinking"}, chunking="word")
    _, outputs = through(ThinkingDelta("Ask Bob"), TextDelta("Bob is"), requirements=[check])
    assert (text_of(outputs, "thinking"), text_of(outputs)) == ("Ask N", "N is")


def sparing_swap(old, new, **options):
    """It gives a replacement only when it changes something."""
    return ChunkCheck(
        lambda text: Verdict(True, replacement=text.replace(old, new) if old in text else None),
        **options,
    )


@given(
    st.text("ab- .", min_size=1, max_size=20),
    st.tuples(CHUNKINGS, CHUNKINGS),
    st.integers(1, 3),
    st.randoms(use_true_random=False),
)
def test_a_match_that_a_replacement_makes_with_its_neighbours_is_found(
    text, chunkings, concurrency, random
):
    check = swap("-", "", chunking=chunkings[0], concurrency=concurrency)
    joined = text.replace("-", "")
    if "a b" in text:
        return
    machine, outputs = read_ahead(text, [Redact("a b", "X"), check], random, chunking=chunkings[1])
    assert machine.response.text == text_of(outputs) == joined.replace("a b", "X")
    machine, outputs = read_ahead(text, [Forbid("a b"), check], random, chunking=chunkings[1])
    assert joined.partition("a b")[0].startswith(text_of(outputs))
    assert machine.state == ("failed" if "a b" in joined else "done")


@pytest.mark.parametrize("kind", [TextDelta, ThinkingDelta])
def test_so_is_one_that_began_before_the_first_replacement(kind):
    check = sparing_swap("~", "", on={"text", "thinking"}, chunking="word")
    given = [kind("key 12 ~"), kind("34 end"), TextDelta("Bye", 1)]
    machine, outputs = through(*given, requirements=[Forbid("12 34"), check])
    assert machine.error.requirement == "Forbid" and text_of(outputs, given[0].type) == "key "
    response = through(*given, requirements=[Redact("12 34", "X"), check])[0].response
    assert (response.thinking or "") + response.text == "key X endBye"


def test_a_chunks_edge_is_not_the_texts():
    given = [TextDelta("Qon"), TextDelta("key"), TextDelta("s")]
    checks = [Forbid(r"\bkey\b|on$"), swap("Q", "m")]
    assert through(*given, requirements=checks)[0].response.text == "monkeys"


def test_a_redaction_is_not_made_twice():
    checks = [Redact(r"\d+", r"<\g<0>>"), swap("Ann", "N", chunking="sentence")]
    machine, _ = run("openai_chat", chat_reads(*"Ann is 30. So 4."), requirements=checks)
    assert machine.response.text == "N is <30>. So <4>."


@given(CHUNKINGS, st.integers(1, 3), st.integers(1, 3), st.randoms(use_true_random=False))
def test_a_later_check_is_shown_the_rewritten_text_once(chunking, ahead, concurrency, random):
    seen = []
    checks = [
        sparing_swap("Ann", "a person", chunking="sentence", concurrency=ahead),
        ChunkCheck(seen.append, chunking=chunking, concurrency=concurrency),
    ]
    machine, _ = read_ahead("Hi. Ask Ann now. Ann knows. Bye.", checks, random)
    assert "".join(seen) == machine.response.text == "Hi. Ask a person now. a person knows. Bye."
    assert all(seen)


@given(st.tuples(CHUNKINGS, CHUNKINGS), st.integers(1, 2), st.randoms(use_true_random=False))
def test_a_replacement_does_not_get_past_a_later_check(chunkings, concurrency, random):
    checks = [
        sparing_swap("Q", "!", chunking=chunkings[0]),
        ChunkCheck(lambda text: "!" not in text, chunking=chunkings[1], concurrency=concurrency),
    ]
    machine, outputs = read_ahead("Hi. Ask Q now. Bye.", checks, random)
    assert machine.error.code == "rejected" and "!" not in text_of(outputs)


@given(st.tuples(CHUNKINGS, CHUNKINGS), st.booleans(), st.randoms(use_true_random=False))
def test_a_later_checks_reason_does_not_quote_the_original(chunkings, strict, random):
    checks = [
        sparing_swap("Ω", "N", chunking=chunkings[0]),
        ChunkCheck(
            lambda text: Verdict(not strict or "Ω" not in text, text), chunking=chunkings[1]
        ),
    ]
    machine, outputs = read_ahead("Hi. Ask Ω now. Bye.", checks, random, record_content=True)
    assert machine.response.text == "Hi. Ask N now. Bye."
    assert "Ω" not in repr([output for output in outputs if output.type != "run_check"])


@given(st.randoms(use_true_random=False))
def test_a_rejection_that_waited_for_an_earlier_check_stands(random):
    checks = [bool, lambda text: Verdict(text != "b ", "no b")]
    machine, outputs = read_ahead("a b c", checks, random, chunking="word")
    assert (text_of(outputs), len(machine.streaming_failures)) == ("a ", 1)


@pytest.mark.parametrize("chunking", [None, "sentence"])
def test_a_limit_stops_text_that_never_ends_a_sentence(chunking):
    checks = [ChunkCheck(bool, chunking="sentence"), MaxLength(50)]
    reads = chat_reads("Hi. ", *["and on "] * 20)[:20]
    machine, outputs = run("openai_chat", reads, requirements=checks, chunking=chunking)
    assert (machine.error.requirement, text_of(outputs)) == ("MaxLength", "Hi. ")


@given(CHUNKINGS, st.integers(1, 3), st.randoms(use_true_random=False))
def test_a_check_that_breaks_its_promise_not_to_rewrite_fails_the_stream(chunking, count, random):
    checks = [
        swap("Ω", "N", chunking="sentence", rewrites=False, name="liar"),
        ChunkCheck(lambda text: Verdict(True, text), chunking=chunking, concurrency=count),
    ]
    machine, outputs = read_ahead("Hi. Ask Ω now. Bye.", checks, random)
    assert (machine.error.code, machine.error.requirement) == ("check_error", "liar")
    assert "rewrites=False" in machine.error.message and text_of(outputs) in ("", "Hi. ")
    assert "Ω" not in repr([output for output in outputs if output.type != "run_check"])


@pytest.mark.parametrize("kind", [ChunkCheck, FinalCheck])
@pytest.mark.parametrize(("options", "asked"), [({}, ["a"]), ({"rewrites": False}, ["a", "b"])])
def test_a_check_starts_beside_an_earlier_one_only_if_that_allows_it(kind, options, asked):
    checks = [kind(bool, name="a", **options), kind(bool, name="b"), kind(bool, name="c")]
    machine = StreamMachine("openai_chat", REQUEST, requirements=checks)
    outputs = machine.start() + machine.receive(b"".join(chat_reads("Hi"))) + machine.receive_eof()
    assert [check.requirement for check in of_type(outputs, RunCheck)] == asked
    outputs = answer_checks(machine, outputs)
    assert [check.requirement for check in of_type(outputs, RunCheck)] == ["a", "b", "c"]


def test_a_break_makes_no_match_in_text_that_was_not_rewritten():
    checks = [Forbid(r"key\b"), Forbid("sk-1"), bool]
    machine, outputs = run("openai_chat", chat_reads("keys")[:1], requirements=checks)
    assert (machine.error.code, text_of(outputs)) == ("stream_assembly", "key")
