import json

import pytest

import lmwire as lm
from lmwire import from_dict, to_dict
from tests.support import HARD_CASES, RECORDINGS, each_case, run_case

STATE = (lm.ContinuationState("anthropic", "thinking_signature", {}),)
REQUEST = lm.Request(
    "m",
    [
        lm.Message.user(["look", lm.ImagePart(url="https://a/b", detail="low"), lm.DataPart(None)]),
        lm.Message.assistant([lm.ThinkingPart("", STATE), lm.ToolCallPart("c", "f", {})]),
        lm.Message.tool("c", "broke", is_error=True),
    ],
    system=[lm.TextPart("Be brief.")],
    tools=[lm.FunctionTool("f"), lm.BuiltinTool("web_search")],
    config=lm.Config(
        temperature=0,
        store=False,
        stop="END",
        tool_choice=lm.ToolChoice("required", ["f"], parallel=False),
        reasoning=lm.Reasoning(thinking_budget=3000),
        cache=lm.CacheConfig(),
        extensions={"kept": {"empty": []}},
    ),
)


def test_a_request_survives_its_json_form():
    data = json.loads(json.dumps(to_dict(REQUEST)))
    assert data == to_dict(REQUEST)
    assert from_dict(data) == from_dict(data, lm.Request) == REQUEST
    assert from_dict(data["config"]) == REQUEST.config


@pytest.mark.parametrize(
    "value",
    [
        lm.ToolResultPart("c", ()),
        lm.ToolCallPart("", "", {}),
        lm.Response(None, "", lm.Message.assistant("hi"), "stop", unmapped=(lm.Unmapped("", "x"),)),
    ],
)
def test_a_field_with_no_default_is_written_even_when_empty(value):
    assert from_dict(json.loads(json.dumps(to_dict(value)))) == value


def test_a_requests_json_form_is_lm15s():
    serde = pytest.importorskip("lm15.serde")
    assert serde.request_to_dict(serde.request_from_dict(to_dict(REQUEST))) == to_dict(REQUEST)


@each_case([c for c in HARD_CASES + RECORDINGS[::5] if c["expect"].get("outcome") == "done"])
def test_an_answers_json_form_is_lm15s(case):
    serde = pytest.importorskip("lm15.serde")
    machine, outputs = run_case(case)
    response = machine.response
    if (
        response.unmapped
        or response.finish_reason in ("pause", "unknown")
        or response.message.first(lm.RefusalPart)
    ):
        pytest.skip("it uses lmwire's additions to the vocabulary")
    assert serde.response_to_dict(serde.response_from_dict(to_dict(response))) == to_dict(response)
    for event in (output for output in outputs if isinstance(output, lm.StreamEvent)):
        data = to_dict(event)
        assert from_dict(data) == event
        if event.type == "start":
            data.pop("usage", None)  # another of lmwire's additions
        assert serde.stream_event_to_dict(serde.stream_event_from_dict(data)) == data


@pytest.mark.parametrize(
    "data", [{"type": "hologram"}, {"role": "user", "parts": []}, {"x": 1}, {}]
)
def test_what_is_not_canonical_is_refused(data):
    with pytest.raises(ValueError):
        from_dict(data)


@pytest.mark.parametrize(
    "make",
    [
        lambda: lm.Request("m", []),
        lambda: lm.Request("m", ["hi"]),
        lambda: lm.Message.user(lm.ToolCallPart("c", "f", {})),
        lambda: lm.Message("robot", [lm.TextPart("")]),
        lambda: lm.ImagePart(url="u", data="AA=="),
        lambda: lm.Config(temperature=3),
        lambda: lm.Config(stop=[""]),
        lambda: lm.Reasoning("off", 100),
    ],
)
def test_nonsense_is_refused_when_it_is_made(make):
    with pytest.raises((ValueError, TypeError)):
        make()


def test_a_subclass_of_a_part_goes_where_its_base_does():
    class Note(lm.TextPart):
        pass

    class Outcome(lm.ToolResultPart):
        pass

    assert lm.Message.user(Note("hi")).text == "hi"
    assert lm.Message.tool(Outcome("a", "done")).parts[0].id == "a"
    with pytest.raises(ValueError, match="cannot hold a Outcome"):
        lm.Message.assistant(Outcome("a", "done"))
    with pytest.raises(ValueError, match="cannot hold a Note"):
        lm.Message("tool", (Note("hi"),))


def test_accessors():
    parts = [lm.ThinkingPart("hm"), lm.TextPart('{"a":'), lm.CitationPart("u"), lm.TextPart("1}")]
    response = lm.Response(None, "m", lm.Message.assistant(parts), "stop")
    assert (response.text, response.thinking, response.json) == ('{"a":1}', "hm", {"a": 1})
    assert response.citations == [response.message.first(lm.CitationPart)]
    with pytest.raises(ValueError, match="Expected `array`"):
        response.parse_json(list)


def test_the_defaults_of_a_subclass_of_config_are_expanded():
    class HouseStyle(lm.Config, frozen=True):
        stop: object = "END"

    assert HouseStyle().stop == ("END",)


@pytest.mark.parametrize("kind", [lm.Message, lm.TextPart, lm.ToolCallPart])
def test_a_value_can_be_subclassed_with_a_mixin(kind):
    class Mixin:
        pass

    assert issubclass(type(kind)("Mixed", (kind, Mixin), {}), kind)
