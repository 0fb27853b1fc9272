"""Patterns and checks on the request, rules that only watch, and the events that count matches."""

import json
from collections import Counter

import pytest

from lmwire import (
    Forbid,
    Mask,
    MatchEvent,
    Redact,
    RequestCheck,
    RunCheck,
    SendRequest,
    StreamMachine,
    StreamSupervisor,
    ThinkingPart,
    ToolCallPart,
    Verdict,
)
from lmwire.detectors import EMAIL
from tests.core.guards.helpers import ANN, MASK, Trip, ask, placeholder_for
from tests.support import REQUEST, chat_reads, of_type, run

KEY = r"\bsk-\w{4}"


def matches(trip):
    events = Counter(of_type(trip.outputs, MatchEvent))
    assert events == trip.supervisor.matches
    return {(each.requirement, each.where, each.action): count for each, count in events.items()}


@pytest.mark.parametrize(
    "text", ["a sk-1234", json.dumps(json.dumps(["a\nsk-1234"])), r"\u0073k-1234"]
)
def test_a_forbidden_request_is_never_sent(text):
    trip = Trip(ask(text), Forbid(KEY, on="request"), fallbacks=["anthropic"], repair=1)
    supervisor = trip.supervisor
    assert (trip.sent, supervisor.attempts, supervisor.state) == ([], [], "failed")
    assert (supervisor.error.code, supervisor.error.requirement) == ("rejected", "Forbid")
    assert supervisor.path == [("idle", "check"), ("checking", "refuse")]
    assert matches(trip) == {("Forbid", "request", "rejected"): 1}
    assert "1234" not in repr(trip.outputs)
    assert [each.type for each in trip.outputs[-2:]] == ["span_end", "completed"]


def test_a_pattern_covers_the_request_only_when_told_to():
    assert "sk-1234" in Trip(ask("sk-1234"), Redact(KEY)).body
    trip = Trip(ask("sk-1234"), Redact(KEY, on="request"))
    assert (trip.said, trip.answer("sk-5678").text) == ("[redacted]", "sk-5678")
    assert "".join(each.text for each in trip.outputs if each.type == "chunk") == "sk-5678"


def test_one_pattern_has_one_name_in_both_directions():
    trip = Trip(ask("sk-1234"), Redact("x", on="request"), Redact(KEY, on={"request", "text"}))
    assert trip.answer("sk-5678").text == "[redacted]"
    assert set(matches(trip)) == {("Redact #2", where, "redacted") for where in ("request", "text")}


def test_a_forbid_overlooks_only_what_an_earlier_guard_removes():
    forbid = Forbid(EMAIL, on="request")
    for guard in (MASK, Redact(EMAIL, on="request")):
        assert Trip(ask(ANN), guard, forbid).sent
        assert not Trip(ask(ANN), forbid, guard).sent
    assert not Trip(ask(ANN), Mask("ann", key="k"), forbid).sent
    assert not Trip(ask("ann!@example.com"), Redact("!", "", on="request"), forbid).sent


def test_a_check_runs_once_on_the_request_as_it_will_be_sent():
    seen = []
    check = RequestCheck(lambda request: not seen.append(request.messages[0].text))
    trip = Trip(ask(ANN), check, MASK, fallbacks=["anthropic"], retries=0)
    trip.outputs += trip.supervisor.abort(OSError())
    assert seen == [placeholder_for(ANN)] and len(trip.sent) == 2 and seen[0] in trip.body


@pytest.mark.parametrize(
    ("result", "code"),
    [
        (False, "rejected"),
        (None, "rejected"),
        (Verdict(False, "no"), "rejected"),
        (1, "check_error"),
    ],
)
def test_only_a_pass_lets_the_request_go(result, code):
    later = RequestCheck(lambda request: pytest.fail("it was asked"))
    trip = Trip(REQUEST, RequestCheck(lambda request: result, name="judge"), later)
    assert (trip.sent, trip.supervisor.error.code) == ([], code)
    assert trip.supervisor.error.requirement == "judge"


@pytest.mark.parametrize("guard", [RequestCheck(bool), Mask(lambda text: [], key="k")])
@pytest.mark.parametrize("code", ["timeout", "aborted", "transport"])
def test_the_deadline_and_abort_cover_the_checks(guard, code):
    supervisor = StreamSupervisor("openai_chat", REQUEST, requirements=[guard], deadline=1)
    outputs = supervisor.start()
    (check,) = of_type(outputs, RunCheck)
    assert (supervisor.phase, supervisor.state, supervisor.wants_data) == (
        "checking",
        "started",
        False,
    )
    if code == "timeout":
        outputs += supervisor.timer_fired("deadline")
    else:
        outputs += supervisor.abort(OSError() if code == "transport" else None)
    assert (supervisor.error.code, supervisor.verdict(check, True)) == (code, [])
    assert not of_type(outputs, SendRequest) and outputs[-2].type == "span_end"


@pytest.mark.parametrize("guard", [MASK, RequestCheck(bool), Forbid("x", on={"request", "text"})])
def test_a_machine_refuses_a_guard_on_the_request(guard):
    with pytest.raises(ValueError, match="guards the request"):
        StreamMachine("openai_chat", REQUEST, requirements=[guard])


def test_a_pattern_that_backtracks_without_end_fails_the_request():
    trip = Trip(ask("a" * 60 + "c"), Forbid(r"(a|aa)+\1[bd]", on="request"))
    assert (trip.sent, trip.supervisor.error.code) == ([], "limit")


ANSWER = (
    ThinkingPart("sk-1111"),
    'sk-2222 ["a\\nsk-3333"] sk-4444',
    ToolCallPart("c", "f", {"a": "\nsk-5555"}),
)
COUNTS = {"request": 1, "thinking": 1, "text": 3, "tool_calls": 1}


@pytest.mark.parametrize("size", [1, 5, 100])
@pytest.mark.parametrize(("enforce", "action"), [(True, "redacted"), (False, "seen")])
def test_each_match_is_one_event(size, enforce, action):
    trip = Trip(ask("sk-0000"), Redact(KEY, on=COUNTS, enforce=enforce), lambda chunk: True)
    trip.answer(*ANSWER, size=size)
    assert matches(trip) == {("Redact", where, action): count for where, count in COUNTS.items()}


def test_a_rule_that_watches_holds_and_changes_nothing():
    def events(*requirements):
        trip = Trip(ask(f"sk-0000 {ANN}"), *requirements)
        trip.answer(*ANSWER, size=2)
        return trip.body, [each for each in trip.outputs if each.type in ("start", "delta", "end")]

    watchers = Forbid(KEY, on=COUNTS, enforce=False), Mask(EMAIL, key="k", enforce=False)
    assert events(*watchers) == events()


def test_a_machine_counts_a_rejection_on_its_span():
    _, outputs = run("openai_chat", chat_reads("a sk-1", "234"), requirements=[Forbid(KEY)])
    assert of_type(outputs, MatchEvent) == [MatchEvent("Forbid", "text", "rejected")]
    assert outputs[-2].attributes["lmwire.matches.rejected"] == 1
