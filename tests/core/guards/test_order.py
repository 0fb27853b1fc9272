"""Any mix of deltas through the guards: nothing is lost, reordered or let out too soon."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from lmwire import (
    ChunkCheck,
    CitationDelta,
    ContinuationDelta,
    Forbid,
    Redact,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from tests.core.guards.helpers import scored, steps, through
from tests.support import deltas, text_of

KEY = Forbid("sk-1")


def spelled(given):
    """Deltas a character at a time, so that it does not matter how they were joined."""
    return [
        (delta.type, delta.part_index, getattr(delta, "refusal", False), piece)
        for delta in given
        for piece in (delta.text if delta.type in ("text", "thinking") else [delta])
    ]


TEXTS, SLOTS = st.text("sk- .", max_size=4), st.integers(0, 1)
DELTAS = st.one_of(
    st.builds(TextDelta, TEXTS),
    st.builds(TextDelta, TEXTS, SLOTS, logprobs_complete=st.booleans(), refusal=st.booleans()),
    st.builds(scored, TEXTS, SLOTS),
    st.builds(ThinkingDelta, TEXTS, SLOTS),
    st.sampled_from(
        [CitationDelta("c"), ContinuationDelta("p", "k"), ToolCallDelta("{}", 0, "c", "f")]
    ),
)


@settings(max_examples=settings().max_examples * 3)
@given(
    st.lists(DELTAS, min_size=1, max_size=10),
    st.sampled_from([[], [KEY], [bool], [KEY, Forbid(r"\. 1"), bool]]),
    st.sampled_from([None, "word", "sentence"]),
    st.booleans(),
)
def test_clean_deltas_all_leave_in_wire_order(given, requirements, chunking, hold):
    # More text than this goes ahead of thinking that is held.
    assume(sum(len(delta.text) for delta in given if delta.type == "text") <= 32)
    given = [
        replace(delta, part_index=2 + at) if delta.type == "tool_call" else delta
        for at, delta in enumerate(given)
    ]
    machine, outputs = through(*given, requirements=requirements, chunking=chunking, hold=hold)
    released = [output.delta for output in outputs if output.type == "delta"]
    assert machine.response == through(*given)[0].response
    assert spelled(released) == spelled(given)
    assert tuple(p for d in deltas(outputs) for p in d.logprobs) == (
        machine.response.logprobs or ()
    )
    if text_of(outputs):
        assert (
            all(d.logprobs_complete for d in deltas(outputs)) == machine.response.logprobs_complete
        )


THOUGHTS = st.builds(ThinkingDelta, st.sampled_from(["s", "k-", "1", "sk-", "1 a. ", "Go. "]))
OTHERS = st.sampled_from(
    [
        TextDelta("a s", 1),
        TextDelta("Enough text to go ahead of the thinking. ", 1),
        CitationDelta("c", part_index=1),
        ContinuationDelta("p", "k", {}, 0),
        ToolCallDelta("{}", 2, "c", "f"),
    ]
)


@given(
    st.lists(THOUGHTS | OTHERS, min_size=1, max_size=10, unique_by=id),
    st.sampled_from([[], [ChunkCheck(bool, chunking="sentence", on={"text", "thinking"})]]),
    st.sampled_from([None, "word"]),
)
def test_whatever_interrupts_thinking_no_character_of_a_match_leaves(given, checks, chunking):
    thinking = "".join(delta.text for delta in given if delta.type == "thinking")
    machine, outputs = through(*given, requirements=[KEY, *checks], chunking=chunking)
    if "sk-1" in thinking:
        assert machine.error.code == "rejected"
        assert thinking.partition("sk-1")[0].startswith(text_of(outputs, "thinking"))
    else:
        assert machine.response == through(*given)[0].response
    machine, _ = through(*given, requirements=[Redact("sk-1", "#"), *checks], chunking=chunking)
    assert machine.response.thinking == thinking.replace("sk-1", "#")


def test_a_chunk_is_one_delta_for_each_kind_of_text():
    given = [TextDelta("a"), TextDelta("b", logprobs_complete=False), TextDelta("c"), scored("d")]
    _, outputs = through(*given, TextDelta("e"), TextDelta("f", refusal=True), chunking="word")
    assert deltas(outputs) == [
        TextDelta("abcd", 0, scored("d").logprobs, logprobs_complete=False),
        TextDelta("e"),
        TextDelta("f", refusal=True),
    ]


def test_logprobs_leave_with_their_text_until_one_is_out_of_step():
    early = TextDelta("b", 0, scored("bc").logprobs)
    _, outputs = through(scored("a"), early, scored("d"), requirements=[KEY], hold=True)
    tokens = [(d.text, [p.token for p in d.logprobs]) for d in deltas(outputs)]
    assert tokens == [("a", ["a"]), ("b", []), ("d", []), ("", ["bc"]), ("", ["d"])]


def test_thinking_is_held_like_text():
    given = [ThinkingDelta("one "), ThinkingDelta("two s"), ContinuationDelta("p", "k")]
    machine, outputs = steps(
        *given, ThinkingDelta("k-", 1), ThinkingDelta("1", 1), requirements=[KEY]
    )
    assert [text_of(step, "thinking") for step in outputs] == ["one ", "two ", "", "", "", ""]
    assert machine.error.code == "rejected"


def test_thinking_that_ends_in_a_match_is_rejected():
    assert through(ThinkingDelta("a key"), requirements=[Forbid(r"key\b")])[0].state == "failed"


def test_a_match_that_only_the_assembled_answer_has_does_not_leave():
    for shuffled in (
        [TextDelta("sk-", 0), TextDelta(" hi ", 1), TextDelta("1", 0)],
        [TextDelta("sk-"), TextDelta(" no ", refusal=True), TextDelta("1")],
        [ThinkingDelta("1", 1), ThinkingDelta("sk-", 0), ThinkingDelta(" ", 1)],
    ):
        machine, outputs = through(*shuffled, requirements=[KEY], record_content=True)
        assert machine.error.code == "rejected"
        assert "sk-1" not in repr(outputs) + machine.snapshot().thinking


def test_an_empty_delta_holds_nothing_up():
    _, outputs = steps(TextDelta("a", 1), TextDelta(""), CitationDelta("c"), requirements=[KEY])
    assert deltas(outputs[2], "citation")
    _, outputs = through(TextDelta("a"), TextDelta(""), requirements=[KEY])
    assert [o.full_text for o in outputs if o.type == "streaming_done"] == ["a"]


def test_space_after_a_whole_call_holds_nothing_up():
    given = [ToolCallDelta("{}", 0, "c", "f"), ToolCallDelta("\n"), TextDelta("a", 1)]
    assert text_of(steps(*given, requirements=[KEY])[1][2]) == "a"


@given(
    st.lists(DELTAS | st.just(TextDelta("This text is long enough to go ahead. ")), min_size=1),
    st.sampled_from([[KEY], [Redact("sk-1"), bool]]),
    st.sampled_from([None, "word"]),
)
def test_text_that_goes_ahead_of_thinking_changes_the_order_of_neither(
    given, requirements, chunking
):
    given = [delta for delta in given if delta.type != "tool_call"] or [TextDelta("a")]
    machine, outputs = through(*given, requirements=requirements, chunking=chunking)
    assert machine.response == through(*given)[0].response
    for kind in ("text", "thinking"):
        assert spelled(deltas(outputs, kind)) == spelled(d for d in given if d.type == kind)
