"""A value that only its key gives away is found wherever JSON has the two side by side."""

import json

import pytest

from lmwire import (
    ClientRequest,
    Forbid,
    Mask,
    Message,
    Redact,
    Relay,
    Request,
    SendRequest,
    TextDelta,
    ToolCallDelta,
    ToolCallPart,
    Upstream,
    prepare,
)
from lmwire.detectors import PHONE, SECRET, US_SSN
from tests.core.guards.helpers import WIRES, Trip, through
from tests.support import of_type

each_member = pytest.mark.parametrize(
    ("pattern", "key", "value"),
    [
        (SECRET, "password", "hunter22"),
        (SECRET, "db_password", "correct horse battery"),
        (SECRET, "apiKey", "9f86d081884c7d659a2feaa0c55ad015"),
        (PHONE, "mobile", "71234567"),
        (US_SSN, "ssn", 536904399),
        (r'(?<="pin": ")\w+', "pin", "4x7y"),
    ],
    ids=lambda each: str(each)[:17],
)


def conversation(arguments):
    call = Message.assistant([ToolCallPart("c", "f", arguments)])
    return Request("m", [Message.user("Log in."), call, Message.tool("c", "Done.")])


@each_member
@pytest.mark.parametrize("indent", [None, 2])
def test_in_a_call_and_in_an_answer(pattern, key, value, indent):
    text = json.dumps({"a": {key: value, "zip": "94103"}}, indent=indent)
    hidden = {"a": {key: "#", "zip": "94103"}}
    call = [ToolCallDelta(character, 0, "c", "f") for character in text]
    machine, outputs = through(*call, requirements=[Redact(pattern, "#")])
    assert machine.response.tool_calls[0].input == hidden
    assert [each.type for each in outputs].count("match") == 1
    machine, _ = through(*map(TextDelta, text), requirements=[Redact(pattern, "#")])
    assert json.loads(machine.response.text) == hidden
    for given in (call, map(TextDelta, text)):
        machine, outputs = through(*given, requirements=[Forbid(pattern)])
        assert machine.error.code == "rejected" and str(value)[:3] not in machine.snapshot().text


@each_member
@pytest.mark.parametrize("wire", WIRES)
def test_in_a_request(pattern, key, value, wire):
    request = conversation({key: value, "note": f"It is {value}."})
    trip = Trip(request, Mask(pattern, key="k"), wire=wire)
    assert str(value) not in trip.body
    masked = trip.supervisor.request.messages[1].parts[0].input
    assert trip.answer(masked["note"]).text == f"It is {value}."
    assert Trip(request, Forbid(pattern, on="request"), wire=wire).sent == []

    prepared = prepare(wire, conversation({key: value}))
    client = ClientRequest(wire, prepared.body, path=prepared.path)
    for guard in (Mask(pattern, key="k"), Redact(pattern, on="request")):
        (send,) = of_type(Relay(client, Upstream(wire), requirements=[guard]).start(), SendRequest)
        assert str(value).encode() not in send.prepared.body and key.encode() in send.prepared.body


def test_a_pattern_that_takes_in_the_key_masks_only_the_value():
    trip = Trip(conversation({"pin": "4x7y"}), Mask(r'"pin":"\w+"', key="k"))
    placeholder = trip.supervisor.request.messages[1].parts[0].input["pin"]
    assert "4x7y" not in trip.body and trip.answer(placeholder).text == "4x7y"


@pytest.mark.parametrize("indent", [None, 1])
def test_a_key_speaks_only_for_its_own_value(indent):
    text = json.dumps({"phone": None, "zip": "94103"}, indent=indent)
    assert through(TextDelta(text), requirements=[Redact(PHONE)])[0].response.text == text
