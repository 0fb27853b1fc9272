"""`Mask`: no value goes out, and what comes back is the caller's own text."""

import base64
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmwire import (
    ChunkCheck,
    CitationPart,
    Config,
    ContinuationState,
    DataPart,
    DecodesAs,
    DocumentPart,
    FinalCheck,
    Forbid,
    FunctionTool,
    ImagePart,
    Mask,
    MatchEvent,
    Message,
    Redact,
    Request,
    StreamDeltaEvent,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolCheck,
    UnsupportedFeatureError,
    Verdict,
    detectors,
)
from lmwire.detectors import CARD, EMAIL
from lmwire.guards.request.search import Literals
from tests.core.guards.helpers import ANN, MASK, WIRES, Trip, ask, call_frames, placeholder_for
from tests.support import chat_reads, of_type, text_of

PLACEHOLDER = placeholder_for(ANN)
AWKWARD = ['Bo "B" O\'Neil', "José Ñ", "line\nbreak", "back\\slash", "李雷"]


def find_names(text):
    pattern = "|".join(map(re.escape, AWKWARD))
    return [(*found.span(), "person") for found in re.finditer(pattern, text)]


NAMES = Mask(find_names, key="k")
PIECES = st.sampled_from([ANN, "jo" + ANN, " b@c.org", PLACEHOLDER, PLACEHOLDER[:9], *AWKWARD])
PROSE = st.lists(PIECES | st.text(' \n"\\{}[]:,nuE_é', max_size=4), max_size=8).map("".join)
TEXTS = st.recursive(
    PROSE,
    lambda inner: st.builds(json.dumps, st.lists(inner, max_size=3), ensure_ascii=st.booleans()),
    max_leaves=4,
)


@settings(max_examples=150)
@given(TEXTS.filter(str.strip), st.sampled_from(WIRES), st.integers(1, 30))
def test_an_echo_gives_the_original_and_no_value_was_sent(text, wire, size):
    trip = Trip(ask(text), MASK, NAMES, wire=wire)
    for value in (ANN, "b@c.org", *AWKWARD):
        assert value not in trip.said
    call = ToolCallPart("c", "f", {"text": trip.said})
    response = trip.answer(trip.said, call, size=size)
    assert response.text == text_of(trip.outputs) == text
    assert response.tool_calls[0].input == {"text": text}

    # The next turn gives the provider what its model wrote.
    result = Message.tool("c", "ok")
    following = Trip(Request("m", [Message.user(text), response.message, result]), MASK, NAMES)
    written = following.supervisor.request.messages[1]
    assert (written.text, written.first(ToolCallPart).input) == (trip.said, call.input)


@given(st.sets(st.text("ab", min_size=1, max_size=20), max_size=60), st.text("ab", max_size=60))
def test_many_values_are_found_as_one_would_be(strings, text):
    every = [(at, s) for s in strings for at in range(len(text)) if text.startswith(s, at)]
    assert sorted(Literals(strings).find(text)) == sorted(every)
    assert sorted(Literals(strings, text).find(text)) == sorted(every)


def test_a_placeholder_depends_on_the_key_the_label_and_the_value():
    assert re.fullmatch(r"EMAIL_[0-9a-f]{10}", PLACEHOLDER)
    assert Trip(ask(f"b@c.org, {ANN}"), Mask(EMAIL, key=b"k")).said.endswith(PLACEHOLDER)
    others = Mask(EMAIL, key="other"), Mask(EMAIL, key="k", label="to")
    assert all(PLACEHOLDER[-10:] not in Trip(ask(ANN), mask).said for mask in others)


@pytest.mark.parametrize("wire", WIRES)
def test_every_kind_of_text_in_a_request_is_masked(wire):
    document = base64.b64encode(f"From: {ANN}".encode()).decode()
    schema = {"type": "object", "properties": {"to": {"type": "string", "enum": [ANN]}}}
    earlier = [
        ThinkingPart(ANN),
        ANN,
        CitationPart(title=ANN),
        ToolCallPart("c", "f", {ANN: [ANN]}),
    ]
    request = Request(
        "m",
        [
            Message.user([ANN, DocumentPart("text/plain", document, title=ANN)]),
            Message.assistant(earlier),
            Message.tool("c", [TextPart(ANN), DataPart({"to": (ANN,)})]),
        ],
        system=ANN,
        tools=[FunctionTool("f", f"Mails {ANN}", schema)],
        config=Config(stop=[ANN], user_id=ANN, extensions={"metadata": {"user": ANN}}),
    )
    trip = Trip(request, MASK, wire=wire)
    assert ANN not in trip.body + repr(trip.supervisor.request) and document not in trip.body
    assert trip.supervisor.request.messages[0].parts[1].bytes == f"From: {PLACEHOLDER}".encode()
    assert schema["properties"]["to"]["enum"] == [ANN]


def test_a_url_is_text_and_a_file_that_cannot_be_read_is_refused():
    assert ANN not in Trip(ask(ImagePart(url=f"https://x.org/?to={ANN}")), MASK).body
    with pytest.raises(UnsupportedFeatureError, match="by its path"):
        Trip(ask(DocumentPart(path="notes.txt")), MASK)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_value_in_json_in_a_string_has_its_usual_placeholder(depth):
    text, expected = f"to:\n{ANN}", f"to:\n{PLACEHOLDER}"
    for _ in range(depth):
        text, expected = json.dumps({"note": text}), json.dumps({"note": expected})
    assert Trip(ask(text), Mask(r"[\w.]+@[\w.]+", label="EMAIL", key="k")).said == expected


def test_an_escaped_value_comes_back_as_each_place_needs_it():
    trip = Trip(ask(json.dumps({"name": "José Ñ"})), NAMES)
    name = json.loads(trip.said)["name"]
    response = trip.answer(f"Hi {name}", ToolCallPart("c", "f", {"to": name, "old": trip.said}))
    assert response.text == "Hi José Ñ"
    assert response.tool_calls[0].input == {"to": "José Ñ", "old": json.dumps({"name": "José Ñ"})}


@pytest.mark.parametrize("format", [None, {"type": "json_object"}])
@pytest.mark.parametrize("value", AWKWARD)
def test_an_answer_that_is_json_stays_json(value, format):
    trip = Trip(ask(value, response_format=format), NAMES)
    assert trip.answer(json.dumps({trip.said: [trip.said]})).json == {value: [value]}


def test_a_value_that_is_found_once_is_replaced_everywhere():
    after_cue = Mask(r"(?<=pin )\d{4}", key="k")
    assert (
        "4711"
        not in Trip(
            Request("m", [Message.user("x4711x"), Message.user("pin 4711")]), after_cue
        ).body
    )


def test_values_that_overlap_leave_nothing():
    trip = Trip(ask("abcdef"), Mask("abcd", key="k"), Mask("cdef", key="k"), Mask("bc", key="k"))
    assert re.fullmatch(r"VALUE_\w{10}", trip.said)
    assert trip.answer(trip.said).text == "abcdef"


def test_a_number_in_arguments_is_masked():
    call = Message.assistant(ToolCallPart("c", "f", {"card": 4111111111111111}))
    request = Request("m", [Message.user("hi"), call, Message.tool("c", "ok")])
    assert "4111" not in Trip(request, Mask(CARD, key="k")).body


@pytest.mark.parametrize("text", [placeholder_for("b@c.org"), PLACEHOLDER[:-1], "E"])
def test_another_requests_placeholder_and_a_cut_one_stay_as_they_are(text):
    assert Trip(ask(ANN), MASK).answer(f"{PLACEHOLDER} {text}").text == f"{ANN} {text}"


def test_values_stream_and_little_is_held():
    supervisor = Trip(ask(ANN), MASK).supervisor
    reads = chat_reads("To EM", PLACEHOLDER[2:])[:2]
    reads += call_frames('{"to": "EMAIL_', PLACEHOLDER[6:] + " a")
    steps = [of_type(supervisor.receive(read), StreamDeltaEvent) for read in reads]
    released = [getattr(step[0].delta, "text", None) or step[0].delta.input for step in steps]
    assert released == ["To ", ANN, '{"to": "', f"{ANN} a"]


def test_on_narrows_what_comes_back():
    trip = Trip(ask(ANN), Mask(EMAIL, key="k", on="tool_calls"))
    response = trip.answer(PLACEHOLDER, ToolCallPart("c", "f", {"to": PLACEHOLDER}))
    assert (response.text, response.tool_calls[0].input) == (PLACEHOLDER, {"to": ANN})


def test_thinking_keeps_its_placeholders_and_signatures_hold():
    def signed(kind, key):
        return (
            ContinuationState("anthropic" if key == "signature" else "gemini", kind, {key: "c2ln"}),
        )

    thinking = ThinkingPart(f"{PLACEHOLDER}, b@c.org", signed("thinking_signature", "signature"))
    response = Trip(ask(ANN), MASK, wire="anthropic").answer(thinking, PLACEHOLDER)
    assert response.message.parts[0] == thinking
    again = Request("m", [Message.user(ANN), response.message, Message.user("go on")])
    assert Trip(again, MASK).supervisor.request.messages[1].parts[0] == thinking

    state = signed("thought_signature", "value")
    written = [
        TextPart(f"x{PLACEHOLDER}.Then", state),
        ToolCallPart("c", "f", {"to": PLACEHOLDER}, state),
    ]
    response = Trip(ask(ANN), MASK, wire="gemini").answer(*written)
    again = Request("m", [Message.user(ANN), response.message, Message.tool("c", "ok")])
    assert list(Trip(again, MASK).supervisor.request.messages[1].parts) == written


def test_checks_see_placeholders_before_a_mask_and_values_after_it():
    seen = {}

    def checks(place):
        def note(kind, text):
            seen[place, kind] = seen.get((place, kind), "") + text
            return True

        return [
            ChunkCheck(lambda chunk: note("chunk", chunk), chunking="word"),
            ToolCheck(lambda call: note("call", call.input["to"])),
            FinalCheck(lambda response: note("final", response.text)),
        ]

    trip = Trip(ask(f"{ANN} 李雷"), *checks(0), MASK, *checks(1), NAMES, *checks(2))
    response = trip.answer(trip.said, ToolCallPart("c", "f", {"to": trip.said}))
    views = [trip.said, trip.said.replace(PLACEHOLDER, ANN), f"{ANN} 李雷"]
    assert seen == {(at, kind): views[at] for at in range(3) for kind in ("chunk", "call", "final")}
    assert response.text == "".join(o.text for o in trip.outputs if o.type == "chunk") == views[2]


@pytest.mark.parametrize("before", [[], [lambda chunk: True]])
def test_patterns_see_what_the_caller_will_see(before):
    trip = Trip(ask(ANN), Redact("example"), *before, MASK)
    assert trip.answer(PLACEHOLDER).text == "ann@[redacted].com"
    trip = Trip(ask(ANN), Forbid(EMAIL), *before, MASK, lambda chunk: True)
    trip.answer(f"To {PLACEHOLDER} and more")
    assert (trip.supervisor.error.code, text_of(trip.outputs)) == ("rejected", "To ")


def test_lmwires_own_checks_judge_the_values():
    trip = Trip(ask("42"), DecodesAs(list[int]), Mask(r"\d+", key="k"))
    assert trip.answer(f"[{trip.said}]").json == [42]


@pytest.mark.parametrize(
    "check",
    [
        FinalCheck(lambda response: Verdict(False, f"not {response.text}")),
        ChunkCheck(lambda chunk: Verdict(False, f"not {chunk}"), chunking="sentence"),
        Forbid("example"),
    ],
)
def test_a_repair_a_fallback_and_the_spans_have_no_value(check):
    trip = Trip(ask(ANN), MASK, check, repair=1, record_content=True, fallbacks=["anthropic"])
    trip.answer(f"To {PLACEHOLDER}.")
    assert f"To {PLACEHOLDER}." in trip.body
    trip.outputs += trip.supervisor.abort(ValueError("refused"))
    while not trip.supervisor.finished:
        trip.outputs += trip.supervisor.timer_fired("backoff") + trip.supervisor.abort(OSError())
    assert [each.provider for each in trip.supervisor.attempts][-1] == "anthropic"
    assert "ann@" not in repr([each for each in trip.outputs if each.type != "run_check"])


def test_a_span_has_the_answer_with_placeholders_and_the_counts():
    trip = Trip(ask(f"{ANN} {ANN}"), MASK, record_content=True)
    trip.answer(PLACEHOLDER, ToolCallPart("c", "f", {"to": PLACEHOLDER}))
    spans = [each for each in trip.outputs if each.type.startswith("span")]
    assert (
        ANN not in repr(spans)
        and spans[-1].attributes["gen_ai.output.messages"].count(PLACEHOLDER) == 2
    )
    assert spans[-1].attributes["lmwire.matches"] == ("Mask(EMAIL):request:masked:2",)
    assert spans[-1].attributes["lmwire.matches.masked"] == 2
    assert of_type(trip.outputs, MatchEvent) == [MatchEvent("Mask(EMAIL)", "request", "masked")] * 2


def test_a_failure_has_the_callers_text_but_does_not_show_it():
    trip = Trip(ask(ANN), MASK, Forbid("stop"))
    trip.answer(f"{PLACEHOLDER} stop")
    error = trip.supervisor.error
    assert error.partial.text == f"{ANN} "
    assert ANN not in repr(error) + repr(error.exception())


@pytest.mark.parametrize("function", [int, lambda text: None, lambda text: [(0, 99, "X")], str])
def test_a_function_that_fails_lets_nothing_be_sent(function):
    trip = Trip(ask(ANN), Mask(function, key="k"))
    assert (trip.sent, trip.supervisor.error.code) == ([], "check_error")
    assert ANN not in repr((trip.outputs, trip.supervisor.cause))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": ""}, "empty"),
        ({"key": None}, "string or bytes"),
        ({"key": "k", "on": "thinking"}, "never"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Mask(EMAIL, **options)


AROUND_A_MASK = st.lists(
    st.sampled_from(
        [
            NAMES,
            Forbid("stop"),
            Redact("example"),
            ChunkCheck(lambda chunk: "bad" not in chunk, chunking="word", concurrency=3),
            ChunkCheck(lambda chunk: Verdict(True, replacement=chunk.replace("a ", "the "))),
            FinalCheck(lambda response: True),
        ]
    ),
    max_size=3,
)


@given(
    AROUND_A_MASK,
    AROUND_A_MASK,
    st.lists(st.sampled_from(["a ", "stop ", "bad ", f"{PLACEHOLDER} "]), min_size=1, max_size=6),
    st.randoms(use_true_random=False),
)
def test_the_order_of_reads_and_verdicts_changes_no_outcome(before, after, words, random):
    def outcome(shuffled):
        supervisor = Trip(ask(f"{ANN} 李雷"), *before, MASK, *after).supervisor
        reads, asked = [*chat_reads(*words), None], []
        while not supervisor.finished:
            if asked and not (
                shuffled and reads and supervisor.wants_data and random.random() < 0.6
            ):
                check = asked.pop(random.randrange(len(asked)) if shuffled else 0)
                outputs = supervisor.verdict(check, supervisor.run_check(check))
            else:
                read = reads.pop(0)
                outputs = supervisor.receive(read) if read else supervisor.receive_eof()
            asked += [each for each in outputs if each.type == "run_check"]
        assert not re.search("EMAIL_", supervisor.snapshot().text)
        return supervisor.response.text if supervisor.response else supervisor.error.code

    assert outcome(shuffled=True) == outcome(shuffled=False)


@pytest.mark.parametrize("name", [name for name in detectors.__all__ if name.isupper()])
def test_a_detectors_name_is_not_taken_for_a_pattern(name):
    with pytest.raises(ValueError, match=f"lmwire.detectors.{name}"):
        Mask(name, key="k")
