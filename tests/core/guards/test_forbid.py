import json
import re

import pytest
import regex
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lmwire import ChunkEvent, Forbid, Limits, QuickCheckEvent, StreamMachine, TextDelta
from tests.core.guards.helpers import PATTERNS, call_frames
from tests.inputs import STREAMS
from tests.support import REQUEST, chat_reads, chunk, cut_at, deltas, of_type, run, sse, text_of

KEY = Forbid(r"sk-\w{6,}")


@settings(max_examples=settings().max_examples * 3)
@given(
    PATTERNS,
    st.sampled_from([0, regex.M, regex.I | regex.S]),
    st.text("aab1 .\nA", max_size=14),
    st.none() | st.lists(st.integers(0, 14)),
    st.sampled_from([None, "word", "sentence", "paragraph"]),
)
def test_the_verdict_is_the_whole_texts_and_no_match_leaves(pattern, flags, text, points, chunking):
    try:
        forbid = Forbid(pattern, flags)
    except ValueError:
        assume(False)
    match = regex.search(pattern, text, flags)
    pieces = text if points is None else cut_at(text, points)
    machine, outputs = run(
        "openai_chat", chat_reads(*pieces), requirements=[forbid], chunking=chunking
    )
    released = text_of(outputs)
    assert (
        released == "".join(c.text for c in of_type(outputs, ChunkEvent)) == machine.snapshot().text
    )
    if match is None:
        assert machine.response.text == released == text
    else:
        assert machine.error.code == "rejected"
        assert text[: match.start()].startswith(released)


@pytest.mark.parametrize("dialect", STREAMS)
@pytest.mark.parametrize("hold", [False, True])
def test_no_output_has_the_secret(dialect, hold):
    reads = STREAMS[dialect](["Use s", "k-QQQ", "ZZZZ now"])
    machine, outputs = run(dialect, reads, requirements=[KEY], hold=hold, record_content=True)
    assert not re.search("sk-|QQ|ZZ", repr([outputs, machine.error, machine.snapshot()]))
    assert machine.error.partial.text == ("" if hold else "Use ")
    assert machine.triggers[-1] == "rejection"


def released_after_each(forbid, *frames, dialect="openai_chat", kind="text"):
    machine = StreamMachine(dialect, REQUEST, requirements=[forbid])
    machine.start()
    frames = [chunk(content=frame) if isinstance(frame, str) else frame for frame in frames]
    return [text_of(machine.receive(sse(frame)), kind) for frame in frames], machine


def test_only_what_may_become_a_match_is_held():
    assert released_after_each(KEY, "a des", "k-", "top", " is")[0] == ["a de", "", "", "sk-top i"]
    ssn = Forbid(r"\b\d{3}-\d{2}\b")
    assert released_after_each(ssn, "x1 12", "3-45", "6 ok")[0] == ["x1 ", "", "123-456 ok"]


def test_a_match_that_is_still_growing_is_rejected_at_once():
    assert released_after_each(KEY, "sk-123456", "7")[1].error.code == "rejected"


@pytest.mark.parametrize("pattern", [r"\w{40,}", r"\w{40,}(?!\.)", r"(?:\w{2,}){20,}"])
def test_a_huge_match_in_one_delta_is_not_searched_from_every_start(pattern):
    released, machine = released_after_each(Forbid(pattern), f"See: {'a' * 200_000} ok")
    assert (released, machine.error.code) == (["See: "], "rejected")


@pytest.mark.parametrize("pattern", [r"\w+\d{3}", r"(?i)[\w.]{2,}@\w+"])
@pytest.mark.parametrize("unit", ["a", "word "])
def test_nor_is_a_huge_word_or_a_huge_delta_that_is_clean(pattern, unit):
    text = unit * 60_000 + " end."
    assert run("openai_chat", chat_reads(text), requirements=[Forbid(pattern)])[0].state == "done"


@pytest.mark.parametrize("pattern", ["a(?!bcd)", "a(?:bcd)?+b", "a(?>bcd|)b", "a(?(?=bcd)x|b)"])
def test_a_match_that_later_text_undoes_is_no_match(pattern):
    assert released_after_each(Forbid(pattern), "abc", "d.")[0] == ["", "abcd."]


@pytest.mark.parametrize("pattern", [r"key\b", r"#?key\b"])
def test_a_match_that_needs_the_end_counts_only_if_the_text_is_whole(pattern):
    reads = chat_reads("a key")
    assert run("openai_chat", reads[:1], requirements=[Forbid(pattern)])[0].error.code != "rejected"
    machine, outputs = run("openai_chat", reads, requirements=[Forbid(pattern)])
    assert machine.streaming_failures[0].passed is False
    assert "streaming_done" not in [output.type for output in outputs]
    assert released_after_each(Forbid(pattern), "a key", "s")[0] == ["a ", "keys"]


def test_a_match_is_found_after_the_text_before_it_was_dropped():
    released, machine = released_after_each(KEY, "x" * 200, "x" * 100 + "sk-", "QQQZZZ ")
    assert ("".join(released), machine.state) == ("x" * 300, "failed")


@pytest.mark.parametrize(
    ("pattern", "text"),
    [('{"password": "', '{"password": "'), ("{name}", "{name}"), (r"{x\b}", "{x}")],
)
def test_plain_braces_are_not_fuzzy_matching(pattern, text):
    assert released_after_each(Forbid(pattern), *text, " ")[1].state == "failed"


def test_each_of_several_patterns_holds_its_own_and_is_named():
    checks = [Forbid("cat", name="pets"), Forbid("oak", name="trees")]
    machine, outputs = run("openai_chat", chat_reads("An o", "ak."), requirements=checks)
    assert machine.streaming_failures[0].requirement == "trees"
    assert (machine.error.requirement, text_of(outputs)) == ("trees", "An ")
    assert [(e.requirement, e.passed, e.offset) for e in of_type(outputs, QuickCheckEvent)] == [
        ("trees", False, 7)
    ]


def test_patterns_with_no_name_are_told_apart_by_number():
    error = run("openai_chat", chat_reads("oak"), requirements=[Forbid("cat"), Forbid("oak")])[
        0
    ].error
    assert error.message == "rejected by Forbid #2: the answer matches a forbidden pattern"


def test_holding_past_the_limit_fails():
    reads = chat_reads("ok BEGIN", *["x" * 10] * 200)
    limits = Limits(held_chars=1000)
    error = run("openai_chat", reads, requirements=[Forbid("BEGIN.*END")], limits=limits)[0].error
    assert (error.code, error.partial.text) == ("limit", "ok ")


def test_a_long_hold_is_let_go_whole():
    texts = ["BEGIN", *["x" * 10] * 200, "\n", *["y" * 10] * 50]
    released, _ = released_after_each(Forbid("BEGIN.*END"), *texts)
    assert "".join(released) == "".join(texts)


def test_a_lookbehind_reaches_text_released_long_before():
    for dashes in range(0, 400, 7):
        texts = ["x" * 500, "pin", *"-" * dashes, "7", " "]
        forbid = Forbid(rf"(?<=pin-{{{dashes}}})\d+")
        released, machine = released_after_each(forbid, *texts)
        assert ("".join(released), machine.state) == ("".join(texts[:-2]), "failed")


@pytest.mark.parametrize(("ending", "code"), [("END ", "rejected"), ("\nok", "stream_assembly")])
def test_a_long_hold_is_searched_when_the_stream_breaks(ending, code):
    reads = chat_reads("BEGIN" + "x" * 900, ending)[:2]
    error = run("openai_chat", reads, requirements=[Forbid("BEGIN.*END")])[0].error
    assert (error.code, error.partial.text.endswith("ok")) == (code, code != "rejected")


@pytest.mark.parametrize(("ending", "code"), [("END", "rejected"), ("\n", None), ("x", "limit")])
def test_the_limit_counts_only_what_may_still_match(ending, code):
    reads = chat_reads("BEGIN".ljust(1000, "x"), ending + "y")
    options = {"requirements": [Forbid("BEGIN.*END")], "limits": Limits(held_chars=1000)}
    machine, _ = run("openai_chat", reads, **options)
    assert (machine.error and machine.error.code) == code


def test_thinking_is_covered_across_text_in_between():
    frames = [
        chunk(reasoning="my sk-QQ"),
        chunk(content="Hi"),
        chunk(reasoning="QZZZZ."),
        chunk("stop"),
    ]
    machine, outputs = run("openai_chat", sse(*frames), requirements=[KEY])
    assert (machine.error.code, text_of(outputs, "thinking"), text_of(outputs)) == (
        "rejected",
        "my ",
        "",
    )


def test_signed_thinking_does_not_hold_up_the_text():
    parts = [{"text": "yes", "thought": True, "thoughtSignature": "c2ln"}, {"text": "Hello"}]
    frames = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    assert released_after_each(KEY, *frames, dialect="gemini")[0] == ["", "Hello"]


def test_nor_does_unsigned_thinking_for_long():
    texts = ["Hello, ", "and welcome to a long day. ", "Go."]
    released, _ = released_after_each(KEY, chunk(reasoning="Say yes"), *texts)
    assert released == ["", "", texts[0] + texts[1], "Go."]


@pytest.mark.parametrize("tail", ['k-QQQZZZ"}', r'\u006b-QQQZZZ"}', r'\u006b-QQQZZZ", "a": 1}'])
def test_a_call_is_judged_as_the_tool_would_see_it(tail):
    machine, outputs = run("openai_chat", call_frames('{"a": "s', tail), requirements=[KEY])
    assert (machine.error.code, deltas(outputs, "tool_call")) == ("rejected", [])


@pytest.mark.parametrize(
    "fragments", [['"sk-QQQZZZ"'], ["[{}", ',"sk-QQQZZZ"]'], ['{"a": "\n\\u0073k-QQQZZZ"}']]
)
def test_arguments_that_are_no_plain_object_are_searched_too(fragments):
    reads = [*call_frames(*fragments), sse(chunk("tool_calls"))]
    machine, outputs = run("openai_chat", reads, requirements=[KEY])
    assert machine.state == "failed" and "QQ" not in repr(outputs)


def test_a_call_is_judged_by_its_name_too():
    machine, outputs = run("openai_chat", call_frames("", "{}"), requirements=[Forbid("send")])
    assert machine.error.code == "rejected" and not deltas(outputs, "tool_call")


def test_a_clean_call_leaves_once_it_is_whole():
    machine = StreamMachine("openai_chat", REQUEST, requirements=[KEY])
    machine.start()
    counts = [
        len(deltas(machine.receive(d), "tool_call")) for d in call_frames("", '{"a": "}"', "}")
    ]
    assert counts == [0, 0, 3]


def test_citations_and_provider_messages_are_covered():
    note = {"url_citation": {"url": "u", "content": "sk-QQQZZZ"}}
    for frame in (chunk(annotations=[note]), {"error": {"message": "got sk-QQQZZZ"}}, b"sk-QQQZZZ"):
        machine, outputs = run("openai_chat", sse(chunk(content="a"), frame), requirements=[KEY])
        assert machine.state == "failed"
        assert "QQ" not in repr(outputs)


def scored(text, *tokens):
    frame = chunk(content=text)
    frame["choices"][0]["logprobs"] = {"content": [{"token": t, "logprob": -1} for t in tokens]}
    return frame


@pytest.mark.parametrize("early", [scored("a sk-QQ", "a", " sk-QQ"), scored("a ", "a ", "sk-QQ")])
def test_logprobs_wait_for_their_text(early):
    rest = "sk-QQQZZZ ".removeprefix(early["choices"][0]["delta"]["content"][2:])
    _, outputs = run("openai_chat", sse(early, chunk(content=rest)), requirements=[KEY])
    assert "QQ" not in repr(outputs)
    machine, outputs = run("openai_chat", sse(early, chunk("stop")), requirements=[KEY])
    assert tuple(p for d in deltas(outputs) for p in d.logprobs) == machine.response.logprobs


def test_a_whole_body_is_gated_too():
    body = json.dumps({"choices": [{"message": {"content": "Use sk-QQQZZZ"}}]}).encode()
    _, outputs = run("openai_chat", body, requirements=[KEY])
    assert deltas(outputs) == [TextDelta("Use ")]
    assert "QQ" not in repr(outputs)


def test_a_cut_stream_keeps_what_is_clean_and_not_what_might_match():
    reads = chat_reads("One. Two sk-QQ")[:1]
    error = run("openai_chat", reads, requirements=[KEY], chunking="sentence")[0].error
    assert (error.code, error.partial.text) == ("stream_assembly", "One. Two ")


@pytest.mark.parametrize(
    "pattern",
    [
        *("", "a*", r"\b", "(?r)ab", r"a\Kb", "a(?R)?", "(", r"a(?w:\b)", "(?if:ss)"),
        *("(?:abc){e<=1}", "(?:abc){1<=s<=2,i<=1}", "(?:abc){2i+1d<3:[a-z]}", "(?<=a{9999})b"),
        *(r"(?<=a+)b", "(?<=(a)b+)c", "(?<=(?(?=a)a|b)c+)d"),
    ],
)
def test_a_pattern_that_cannot_be_honoured_is_refused(pattern):
    with pytest.raises(ValueError, match="Forbid"):
        Forbid(pattern)


@pytest.mark.parametrize(
    "pattern",
    [
        *(re.compile("key", re.I | re.A), regex.compile("key", regex.I)),
        *(r"(?xi) k e y \b # not \K", "(?i)[ke]+y"),
    ],
)
def test_flags_are_kept(pattern):
    assert released_after_each(Forbid(pattern), "a K", "EY b", " ")[1].state == "failed"


@pytest.mark.parametrize(("prompt", "shown"), [("Be brief", True), ("Use\nsk-1", False)])
def test_provider_data_leaves_only_if_it_is_clean(prompt, shown):
    body = json.dumps({"instructions": prompt, "output": []}).encode()
    machine, outputs = run("openai_responses", body, requirements=[Forbid(r"\bsk-\d")])
    assert (machine.response.provider_data is not None, "sk-" in repr(outputs)) == (shown, False)
