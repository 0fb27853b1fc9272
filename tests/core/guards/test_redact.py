"""`Redact` is `regex.sub` on the whole text, and the rewritten text is the only text."""

import json

import pytest
import regex
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from lmwire import (
    ChunkEvent,
    CitationDelta,
    ContinuationDelta,
    Forbid,
    ImageDelta,
    Message,
    Redact,
    RunCheck,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
    prepare,
)
from tests.core.guards.helpers import PATTERNS, call_frames, scored, steps, through
from tests.inputs import STREAMS, chat_thinking, tokens
from tests.support import (
    RECORDINGS,
    REQUEST,
    chat_reads,
    chunk,
    cut_at,
    deltas,
    needs_recordings,
    of_type,
    run,
    run_case,
    sliced,
    sse,
    text_of,
)

EMAIL = Redact(r"[\w.]+@\w+\.com", "[email]")
SSN = Redact(r"\b\d{3}-\d{2}\b", "#")


def redacted(requirements, *texts, **options):
    return run("openai_chat", chat_reads(*texts), requirements=requirements, **options)[0]


@settings(max_examples=settings().max_examples * 3)
@given(
    PATTERNS,
    st.sampled_from([0, regex.M, regex.I | regex.S]),
    st.sampled_from(["", "ab", r"<\g<0>>"]),
    st.text("aab1 .\nA", min_size=1, max_size=14),
    st.none() | st.lists(st.integers(0, 14)),
    st.sampled_from([None, "word"]),
    st.sampled_from(list(STREAMS)),
)
def test_it_equals_sub_under_any_slicing(pattern, flags, template, text, points, chunking, dialect):
    try:
        redact = Redact(pattern, template, flags)
    except ValueError:
        assume(False)
    assume(all(match[0] for match in regex.finditer(pattern, text, flags)))
    pieces = [*filter(None, text if points is None else cut_at(text, points))]
    reads = STREAMS[dialect](pieces)
    machine, outputs = run(dialect, reads, requirements=[redact], chunking=chunking)
    expected = regex.sub(pattern, template, text, flags=flags)
    assert machine.response.text == text_of(outputs) == expected
    assert "".join(event.text for event in of_type(outputs, ChunkEvent)) == expected


@pytest.mark.parametrize(
    "pattern",
    [r"(?:(\w)){1,3}", r"(?:\w+?)+", r"\w{1,40} ", r"the.{0,40}?moon", r"(?s)tide.{300}", r"\w+$"],
)
@pytest.mark.parametrize("kind", ["text", "thinking"])
def test_and_so_it_does_on_long_prose(pattern, kind):
    pieces = tokens(400)
    reads = chat_thinking(pieces) if kind == "thinking" else STREAMS["openai_chat"](pieces)
    for slicing in (reads, b"".join(reads)):
        response = run("openai_chat", slicing, requirements=[Redact(pattern, "#")])[0].response
        assert getattr(response, kind) == regex.sub(pattern, "#", "".join(pieces))


@needs_recordings
def test_and_on_real_answers():
    for case in RECORDINGS[::4]:
        if plain := run_case(case)[0].response:
            response = run_case(case, requirements=[Redact("the[a-z]*", "#")])[0].response
            assert response.text == regex.sub("the[a-z]*", "#", plain.text), case["file"]


def test_text_flows_and_a_match_waits_only_until_it_is_decided():
    given = [TextDelta(text) for text in ("Mail ", "bob@", "x.com", ", ok")]
    outputs = steps(*given, requirements=[EMAIL])[1]
    assert [text_of(step) for step in outputs] == ["Mail ", "", "[email]", ", ", "ok"]


@pytest.mark.parametrize("dialect", STREAMS)
@pytest.mark.parametrize("whole", [True, False])
def test_no_output_has_the_original(dialect, whole):
    reads = STREAMS[dialect](["Ask QQ", "Q@x.com or ", "ZZZ@x", ".com"])
    if not whole:  # up to the first frame that holds the second address, even in base64
        others = STREAMS[dialect](["Ask QQ", "Q@x.com or ", "YYY@x", ".com"])
        reads = reads[: next(n for n, r in enumerate(reads) if r != others[n]) + 1]
    machine, outputs = run(dialect, reads, requirements=[EMAIL, bool], record_content=True)
    assert machine.snapshot().text == "Ask [email] or " + "[email]" * whole
    assert not regex.search("QQ|ZZ", repr([outputs, machine.error, machine.response]))


def test_a_replacement_may_be_a_function_and_one_that_raises_fails_the_stream():
    assert (
        redacted([Redact(r"\d+", lambda m: "*" * len(m[0]))], "a 1", "23.").response.text
        == "a ***."
    )
    error = redacted([Redact(r"\d+", lambda m: {}[m[0]], name="pin")], "a 4711.").error
    assert (error.code, error.requirement, "4711" in repr(error)) == ("check_error", "pin", False)


@pytest.mark.parametrize("arguments", [("(?=a)",), ("a", r"\2"), ("a", r"\g<x>"), ("a", 2)])
def test_what_cannot_work_is_refused_at_once(arguments):
    with pytest.raises((ValueError, TypeError), match=r"empty|replacement"):
        Redact(*arguments)


def test_overlapping_matches_are_all_removed_whatever_the_order():
    digits = Redact(r"\d+", "0")
    for requirements in ([EMAIL, digits], [digits, EMAIL]):
        assert redacted(requirements, *"bob12@x.com 34").response.text == "[email] 0"
    assert redacted([Redact("abc", "1"), Redact("cde", "2")], *"abcdef").response.text == "1f"


@pytest.mark.parametrize(
    ("requirements", "text", "state"),
    [
        ([EMAIL, Forbid("@x")], "bob@x.com", "done"),
        ([Forbid("@x"), EMAIL], "bob@x.com", "failed"),
        ([Redact(r"\d+"), Forbid(r"sk-\w{6}")], "sk-a1b2c3", "failed"),
        ([Redact("~", ""), Forbid("secret")], "sec~ret", "failed"),
    ],
)
def test_only_an_earlier_redaction_of_all_of_it_excuses_a_forbidden_match(
    requirements, text, state
):
    assert redacted(requirements, *text).state == redacted(requirements, text).state == state


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"a": "no:\n123-45", "b": "x"}, {"a": "no:\n#", "b": "x"}),
        (["to\nbob@x.com\n", "é😀 é@x.com"], ['to\n"e"\n', 'é😀 "e"']),
        ("\t123-45", "\t#"),
    ],
)
def test_a_json_answer_is_searched_as_a_program_reads_it_and_stays_json(value, expected):
    requirements = [SSN, Redact(r"\w+@x\.com", '"e"'), Redact("de00")]
    for pieces in (json.dumps(value), [json.dumps(value)]):
        assert redacted(requirements, *pieces).response.json == expected


def test_each_part_is_searched_by_itself_and_all_of_them_joined():
    given = [TextDelta("a"), TextDelta("123-45", 1), TextDelta("b bo", 2), TextDelta("b@x.com", 3)]
    assert through(*given, requirements=[SSN, EMAIL])[0].response.text == "a#b [email]"


def test_so_is_text_that_the_wire_sends_out_of_order():
    given = [TextDelta("@x.com ", 1), TextDelta("to QQ", 0)]
    machine, outputs = through(*given, requirements=[EMAIL])
    assert machine.response.text == "to [email]@x.com " and "QQ" not in repr(outputs)


def input_after(requirements, *fragments):
    reads = [*call_frames(*fragments), sse(chunk("tool_calls"))]
    machine, outputs = run("openai_chat", reads, requirements=requirements)
    (call,) = machine.response.tool_calls
    assert json.loads("".join(delta.input for delta in deltas(outputs, "tool_call"))) == call.input
    assert "QQ" not in repr(outputs)
    return call.input


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"to": ["a\\nQQ@x.com"], "n": 1.50}', {"to": ["a\n[email]"], "n": 1.5}),
        ('{"to": "\\u0051Q@x.com"}', {"to": "[email]"}),
        ('{"to": "QQ@x.com", "to": "b"}', {"to": "b"}),
        ('{"QQ@x.com": 1, "QQQ@x.com": 2}', {"[email]": 1, "[email] 2": 2}),
        ('{"to": "\\ud800 QQ@x.com"}', {"to": "\ud800 [email]"}),
        ('{"card": 4111111111111111}', {"card": '"card"'}),
        ('{"password": "QQ", "user": "u"}', {"password": "[redacted]", "user": "u"}),
        (json.dumps(json.dumps({"a": "x\n123-45"})), {"a": "x\n#"}),
        (json.dumps({"a": json.dumps(["x\n123-45"])}), {"a": '["x\\n#"]'}),
    ],
)
def test_in_a_call_it_rewrites_values_and_leaves_json(text, expected):
    requirements = [EMAIL, SSN, Redact(r"\d{16}", '"card"'), Redact(r'"password": "\w+"')]
    assert input_after(requirements, *text) == expected


def test_a_match_that_runs_across_strings_by_accident_changes_nothing():
    assert input_after([Redact(r"\S{12,}")], '{"a":"b","c":"d"}') == {"a": "b", "c": "d"}


def test_on_spares_what_it_does_not_name():
    given = [ThinkingDelta("a@x.com"), TextDelta("b@x.com", 1)]
    given += [ToolCallDelta('{"to": "c@x.com"}', 2, "c", "send_mail")]
    for on in ("text", "thinking", "tool_calls"):
        response = through(*given, requirements=[Redact(r"\w@x\.com", "#", on=on)])[0].response
        got = [response.text, response.thinking, response.tool_calls[0].input["to"]]
        assert [each == "#" for each in got] == [
            on == k for k in ("text", "thinking", "tool_calls")
        ]
    assert through(given[2], requirements=[Forbid("@", on={"text", "thinking"})])[0].state == "done"
    assert "a tool call matches" in through(given[2], requirements=[Forbid("@")])[0].error.message


@pytest.mark.parametrize("on", [(), "txt", {"text", "calls"}])
def test_an_unknown_kind_of_content_is_refused(on):
    with pytest.raises(ValueError, match="tool_calls"):
        Redact("a", on=on)


def test_citations_and_addresses_are_rewritten():
    given = [CitationDelta("by b@x.com", "https://a/?m=b%40x.com"), ImageDelta(url="/b@x.com")]
    _, outputs = through(*given, requirements=[EMAIL])
    assert [output.delta for output in outputs if output.type == "delta"] == [
        CitationDelta("by [email]", "https://a/?m=[email]"),
        ImageDelta(url="/[email]"),
    ]


def test_only_the_logprobs_of_changed_text_are_dropped():
    given = [scored(text) for text in ("Ask ", "b@", "x.com", " now")]
    response = through(*given, requirements=[EMAIL])[0].response
    assert [token.token for token in response.logprobs] == ["Ask ", " now"]
    assert not response.logprobs_complete


def test_a_signature_goes_back_only_with_the_text_that_it_signed():
    def signed(text, slot):
        state = ContinuationDelta(
            "anthropic", "thinking_signature", {"signature": f"S{slot}"}, slot
        )
        return ThinkingDelta(text, slot), state

    given = [*signed("mail b@x.com", 0), *signed(" then stop", 1), TextDelta("Hi", 2)]
    message = through(*given, requirements=[EMAIL])[0].response.message
    request = replace(REQUEST, messages=(*REQUEST.messages, message, Message.user("Go on")))
    blocks = json.loads(prepare("anthropic", request).body)["messages"][1]["content"]
    assert [block for block in blocks if block["type"] == "thinking"] == [
        {"type": "thinking", "thinking": " then stop", "signature": "S1"}
    ]


def test_a_copy_of_rewritten_thinking_is_dropped_and_encrypted_reasoning_is_kept():
    hidden = {"type": "reasoning.encrypted", "data": "AAAA", "index": 2}
    details = [
        {"type": "reasoning.text", "text": "mail QQ", "signature": "S", "index": 0},
        {"type": "reasoning.text", "text": "@x.com", "signature": "T", "index": 1},
    ]
    body = sse(chunk("stop", reasoning_details=[*details, hidden]))
    response = run("openai_chat", body, requirements=[EMAIL])[0].response
    assert response.thinking == "mail [email]"
    assert [state.data for state in response.message.continuation] == [{"details": [hidden]}]


def test_checks_see_the_rewritten_text():
    reads = chat_reads("Ask b@x", ".com. Bye")
    _, outputs = run("openai_chat", reads, requirements=[bool, EMAIL], chunking="sentence")
    assert [check.chunk for check in of_type(outputs, RunCheck)] == ["Ask [email]. ", "Bye"]


def test_a_subclass_keeps_no_state_between_streams():
    class Counting(Forbid):
        def __init__(self):
            super().__init__("secret")
            self.seen = []

        def check(self, chunk):
            self.seen.append(chunk)
            return len(self.seen) == 1

    shared = Counting()
    assert [redacted([shared], "a").state for _ in range(2)] == ["done", "done"]
    assert redacted([shared], "secret").error.requirement == "Counting"


@given(
    st.lists(st.text('ab "\n', max_size=6), min_size=1, max_size=5),
    st.sampled_from([r"^a", r"b$", r"\Aab\Z"]),
    st.integers(1, 7),
)
def test_each_json_string_is_searched_whatever_strings_came_before(strings, pattern, size):
    given = map(TextDelta, sliced(json.dumps(strings), size))
    response = through(*given, requirements=[Redact(pattern, "X")])[0].response
    assert response.json == [regex.sub(pattern, "X", string) for string in strings]


@pytest.mark.parametrize("pattern", ["key-1", "(?i)KEY-1", "ke(?i:Y)-1", "keys?-1", "no|key-1"])
@pytest.mark.parametrize("spelling", ["key-1", r"k\u0065y\u002d1"])
def test_a_whole_value_is_searched_however_it_and_the_pattern_are_spelled(pattern, spelling):
    call = ToolCallDelta(f'{{"a": "{spelling}"}}', 0, "c", "f")
    response = through(call, requirements=[Redact(pattern, "X")])[0].response
    assert response.tool_calls[0].input == {"a": "X"}
