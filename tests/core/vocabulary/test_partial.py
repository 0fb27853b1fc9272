import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from lmwire import StreamDeltaEvent, StreamEndEvent, ToolCallDelta, ToolCallPart
from lmwire.vocabulary.jsontext.partial import PartialJson
from lmwire.vocabulary.jsontext.tracker import ToolCallTracker
from tests.support import HARD_CASES, RECORDINGS, cut_at, each_case, run_case

numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
documents = st.recursive(
    st.none() | st.booleans() | numbers | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def fed(*fragments):
    view = PartialJson()
    for fragment in fragments:
        view.feed(fragment)
    return view


def assert_on_the_way(view, seen, final, path=()):
    if view.is_complete(*path):
        assert seen == final
    elif isinstance(final, str):
        assert final.startswith(seen)
    else:
        assert isinstance(final, list | dict)
    if isinstance(seen, list | dict):
        for key in range(len(seen)) if isinstance(seen, list) else seen:
            assert_on_the_way(view, seen[key], final[key], (*path, key))


@given(documents, st.booleans(), st.sampled_from([None, 1]))
def test_every_view_is_on_the_way_to_the_value(document, ascii, indent):
    view = PartialJson()
    for character in json.dumps(document, ensure_ascii=ascii, indent=indent):
        view.feed(character)
        if view.value is not None:
            assert_on_the_way(view, view.value, document)
    assert view.finish() == document


@given(
    st.lists(st.sampled_from([*'{}[]":,\\ \n-.e01u', "true", '"a"', '"a":']), max_size=8),
    st.lists(st.integers(0), max_size=4),
)
def test_it_accepts_what_json_accepts(tokens, cuts):
    text = "".join(tokens)
    try:
        expected = json.loads(text)
    except ValueError:
        with pytest.raises(ValueError, match="JSON"):
            fed(*cut_at(text, cuts)).finish()
    else:
        assert fed(*cut_at(text, cuts)).finish() == expected


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"amount": 12', {}),
        ('{"amount": 12500,"no', {"amount": 12500}),
        ("[tru", []),
        ("[true", [True]),
        ('{"a": ["x\\u00', {"a": ["x"]}),
        ('"x\\ud83d', "x"),
        ("12", None),
    ],
)
def test_what_shows(text, value):
    assert fed(text).value == value


def test_what_is_complete():
    view = fed('{"a": [1, "b"], "c": {"d": "e')
    assert all(view.is_complete(*path) for path in [("a",), ("a", 0), ("a", 1)])
    absent = [("a", 2), ("a", 1, 0), ("a", 0, 0), ("z",), ("a", "b")]
    assert not any(view.is_complete(*path) for path in [(), ("c",), ("c", "d"), *absent])


@pytest.mark.parametrize("rest", [", 12x", ', 12"', ",]", "}", ", " + "[" * 300])
def test_a_fault_stays_and_keeps_the_value(rest):
    view = fed("[1 ")
    for fragment in (rest + " ", "]"):
        with pytest.raises(ValueError, match="not JSON"):
            view.feed(fragment)
    assert view.value[0] == 1
    assert 12 not in view.value


def test_a_call_is_whole_before_the_stream_ends():
    tracker, seen = ToolCallTracker(), []
    for delta in (ToolCallDelta('{"q": "a}', 2, "c", "f"), ToolCallDelta('b"}', 2)):
        whole = tracker.push(StreamDeltaEvent(delta))
        seen.append((copy.deepcopy(tracker.calls[2].input), whole))
    assert seen == [({"q": "a}"}, []), ({"q": "a}b"}, [ToolCallPart("c", "f", {"q": "a}b"})])]
    assert tracker.push(StreamEndEvent("tool_call")) == []


@pytest.mark.parametrize(
    ("arguments", "reason", "inputs"),
    [("", "tool_call", [{}]), ("", "length", []), ("12", "length", []), ("{x}", "stop", [])],
)
def test_the_end_event_settles_the_rest(arguments, reason, inputs):
    tracker = ToolCallTracker()
    assert tracker.push(StreamDeltaEvent(ToolCallDelta(arguments, 0, "c", "f"))) == []
    assert tracker.calls[0].input == {}
    assert [call.input for call in tracker.push(StreamEndEvent(reason))] == inputs


@each_case([case for case in HARD_CASES + RECORDINGS if case["expect"].get("tool_calls")])
def test_the_tracker_agrees_with_the_response(case):
    machine, outputs = run_case(case)
    tracker = ToolCallTracker()
    whole = [call for output in outputs for call in tracker.push(output)]
    expected = [replace(call, continuation=()) for call in machine.response.tool_calls]
    assert sorted(whole, key=repr) == sorted(expected, key=repr)
