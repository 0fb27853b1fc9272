"""Refits and fallbacks, as the supervisor's table makes them."""

import json

import pytest
from msgspec.structs import replace

from lmwire import (
    AudioPart,
    Config,
    Message,
    RefitMemory,
    Request,
    RetryEvent,
    SendRequest,
    SetTimer,
    StreamSupervisor,
    Upstream,
)
from tests.support import ROOT

ANSWER = 200, (ROOT / "docs/examples/answer.sse").read_bytes()
REQUEST = Request("new-model", [Message.user("hi")], config=Config(temperature=0.3, top_p=0.5))


def error(status, message):
    return status, json.dumps({"error": {"message": message}}).encode()


def picky(*rejected):
    """A server that turns down the first of these fields that it is sent."""

    def answer(body):
        for field in rejected:
            if field in body:
                return error(400, f"Unsupported parameter: '{field}' is not supported.")
        return ANSWER

    return answer


def play(server, upstream="openai_chat", request=REQUEST, **options):
    supervisor = StreamSupervisor(upstream, request, **options)
    outputs, bodies, kinds = supervisor.start(), [], []
    for output in outputs:  # grows as it goes
        if isinstance(output, SendRequest):
            bodies.append(json.loads(output.prepared.body))
            status, data = server(bodies[-1])
            outputs += supervisor.receive_head(status)
            outputs += supervisor.receive(data) + supervisor.receive_eof()
        elif isinstance(output, SetTimer) and output.name == "backoff":
            outputs += supervisor.timer_fired("backoff")
        elif isinstance(output, RetryEvent):
            kinds.append(output.kind)
    assert supervisor.finished
    return supervisor, bodies, kinds


def test_each_setting_is_refitted_on_the_record_with_no_retries():
    supervisor, _, kinds = play(picky("temperature", "top_p"), retries=0)
    assert kinds == ["refit", "refit"]
    changed = {(each.field, each.action) for each in supervisor.response.adaptations}
    assert changed == {("config.temperature", "dropped"), ("config.top_p", "dropped")}


def test_a_refit_neither_spends_nor_renews_the_retries():
    busy = error(503, "busy")
    replies = iter([busy, picky("top_p")({"top_p": 1}), busy, busy, ANSWER])
    supervisor, _, kinds = play(lambda _: next(replies), retries=2)
    assert kinds == ["retry", "refit", "retry"]
    assert supervisor.error.code == "server"


def test_a_setting_is_refitted_only_once():
    supervisor, bodies, _ = play(lambda _: picky("top_p")({"top_p": 1}))
    assert len(bodies) == 2
    assert supervisor.error.status == 400


def test_an_upstream_can_decline_refits():
    supervisor, bodies, _ = play(picky("top_p"), Upstream("openai_chat", refittable=False))
    assert (len(bodies), supervisor.error.status) == (1, 400)


def test_a_refit_that_worked_is_remembered_for_its_model_alone():
    upstream = Upstream("openai_chat", refits=RefitMemory())
    assert play(picky("top_p"), upstream)[2] == ["refit"]
    again, _, kinds = play(picky("top_p"), upstream)
    assert kinds == []
    assert [each.field for each in again.response.adaptations] == ["config.top_p"]
    assert "top_p" in play(picky(), upstream, replace(REQUEST, model="other"))[1][0]


def test_a_refit_that_did_not_help_is_not_remembered():
    upstream = Upstream("openai_chat", refits=RefitMemory())
    play(lambda _: picky("top_p")({"top_p": 1}), upstream)
    assert "top_p" in play(picky(), upstream)[1][0]


def test_a_fallback_lays_its_config_over_the_requests_and_gets_no_earlier_refit():
    def server(body):
        if body["model"] == "spare":
            return ANSWER
        return picky("top_p")(body) if "top_p" in body else error(503, "busy")

    spare = Upstream("openai_chat", "spare", config=Config(temperature=1.0))
    _, bodies, kinds = play(server, fallbacks=[spare], retries=0)
    assert kinds == ["refit", "fallback"]
    assert (bodies[-1]["temperature"], bodies[-1]["top_p"]) == (1.0, 0.5)


@pytest.mark.parametrize(
    "request_",
    [
        Request("m", [Message.user([AudioPart("audio/wav", data="AAAA")])]),
        replace(REQUEST, config=Config(extensions={"previous_response_id": "r"})),
    ],
)
def test_a_fallback_that_cannot_be_asked_does_not_hide_the_outage(request_):
    options = {"fallbacks": [Upstream("ollama", "spare")], "retries": 0}
    supervisor, _, _ = play(lambda _: error(503, "busy"), request=request_, **options)
    assert (supervisor.error.code, supervisor.error.retryable) == ("server", True)
    last = supervisor.attempts[-1]
    assert (last.model, last.failure.code) == ("spare", "unsupported_feature")
