import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmwire import get_dialect, materialize_response, to_dict
from lmwire.server.wires import stream_writer
from lmwire_conformance.strategies import cuts, slicings, traces
from lmwire_conformance.trace import assembled, check_trace
from tests.support import REQUEST, run

START, END = {"type": "start", "id": "r1"}, {"type": "end"}
ERROR = {"type": "error", "error": {"code": "server"}}


def delta(type, **fields):
    return {"type": "delta", "delta": {"type": type, **fields}}


def counted(**counts):
    return {**END, "usage": {f"{name}_tokens": count for name, count in counts.items()}}


TEXT = delta("text", text="a")
OPEN_CALL = delta("tool_call", input='{"a"', name="f")
SIGNATURE = delta("continuation", provider="p", kind="thinking_signature", part_index=0)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([START, TEXT, END], []),
        ([ERROR], []),
        ([START, OPEN_CALL, ERROR], []),
        ([], [("MAP-3", 1)]),
        ([START, TEXT], [("MAP-3", 3)]),
        ([START, END, TEXT, END], [("MAP-3", 3), ("MAP-3", 4)]),
        ([TEXT, TEXT, END], [("MAP-4", 1)]),
        ([START, TEXT, START, END], [("MAP-4", 3)]),
        ([START, ERROR, END], [("LW-4", 3)]),
        ([START, TEXT, delta("tool_call", input="{}"), END], [("MAP-9", 3)]),
        ([START, OPEN_CALL, TEXT, END], [("LW-1", 2)]),
        ([START, TEXT, SIGNATURE, END], [("MAP-7", 3)]),
        (
            [START, delta("continuation", provider="p", kind="k", data={"id": "r1"}), END],
            [("MAP-9", 2)],
        ),
        ([START, counted(input=1, cache_read=2)], [("MAP-19", 2)]),
        ([START, counted(input=1, output=1, total=3, reasoning=2)], [("MAP-19", 2)] * 2),
        ([START, 7, {"type": "new"}, delta("text"), END], [("MAP-9", n) for n in (2, 3, 4)]),
    ],
)
def test_each_rule_is_named_with_its_place(events, expected):
    assert [(found.rule, found.event) for found in check_trace(events)] == expected


@given(traces())
def test_generated_traces_are_sound_and_assemble_as_lmwire_does(events):
    response = materialize_response(events, REQUEST)
    calls = [{"id": call.id, "name": call.name} for call in response.tool_calls]
    expected = {"text": response.text, "thinking": response.thinking, "tool_calls": calls}
    assert check_trace(events) == []
    assert assembled(map(to_dict, events)) == expected


@settings(max_examples=40)
@given(traces(), st.data())
def test_the_strategies_slice_and_cut_a_written_trace(events, data):
    writer = stream_writer(get_dialect("openai_responses"))
    body = b"".join(map(writer.write, events))
    whole, _ = run("openai_responses", data.draw(slicings(body)))
    cut, _ = run("openai_responses", data.draw(cuts(body.rstrip())))
    assert whole.response.text == materialize_response(events, REQUEST).text
    assert cut.state == "failed"
