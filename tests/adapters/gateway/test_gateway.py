import json
import logging
import re
from itertools import product

import pytest

from lmwire import (
    AuthError,
    Config,
    ContinuationState,
    Forbid,
    FunctionTool,
    Message,
    Request,
    ThinkingPart,
    ToolCallPart,
    ToolChoice,
    UnsupportedModelError,
    prepare,
)
from lmwire_adapters import Fallback, Gateway, Route
from tests.adapters.gateway.parties import (
    TEXT,
    WIRES,
    Upstream,
    answer,
    call,
    frames,
    question,
    read,
)

each_wire = pytest.mark.parametrize("wire", WIRES)
BUSY = 429, {"retry-after": "7", "x-request-id": "req_1"}, [b'{"error": {"message": "slow down"}}']


@each_wire
def test_any_wire_reaches_any_other(wire):
    for provider, streamed in product(WIRES, (True, False)):
        upstream = Upstream(provider)
        reply = call(Gateway(upstream), *question(wire, streamed))
        response = read(wire, reply).response
        assert (response.text, response.usage.output_tokens) == (TEXT, 5)
        assert ("event-stream" in reply.headers["content-type"]) == streamed
        assert b"When is high tide?" in upstream.requests[0].body
        assert upstream.open_now == 0


def test_it_runs_on_trio():
    reply = call(Gateway(Upstream("anthropic")), *question("gemini"), backend="trio")
    assert read("gemini", reply).response.text == TEXT


def test_gemini_without_sse_gets_an_array():
    path, body = question("gemini")
    reply = call(Gateway(Upstream("anthropic")), path.partition("?")[0], body)
    assert isinstance(reply.json(), list)
    assert read("gemini", reply).response.text == TEXT


@each_wire
def test_a_request_of_the_upstreams_dialect_goes_on_as_it_came(wire):
    upstream = Upstream(wire)
    path, body = question(wire, a_new_field={"x": 1.0}, previous_response_id="resp_0")
    sent = json.dumps(body, indent=1).encode()
    headers = {"anthropic-beta": "b1", "x-api-key": "mine", "authorization": "Bearer mine"}
    reply = call(
        Gateway(upstream),
        f"{path}{'&' if '?' in path else '?'}key=mine",
        content=sent,
        headers=headers,
    )
    (request,) = upstream.requests
    assert reply.status_code == 200
    assert request.body == sent
    assert request.headers["anthropic-beta"] == "b1"
    assert "mine" not in repr(request)


@each_wire
def test_the_gateways_model_replaces_the_clients_and_nothing_else(wire):
    upstream = Upstream(wire)
    call(Gateway(upstream, model="chosen"), *question(wire, extra=1))
    path, body = question(wire, model="chosen", extra=1)
    assert upstream.body == body
    assert path.endswith(upstream.requests[0].path)


def test_a_value_that_lmwire_does_not_know_is_left_to_a_provider_of_the_dialect():
    asked = question("openai_chat", reasoning_effort="heroic")
    assert call(Gateway(Upstream("openai_chat")), *asked).status_code == 200
    assert "reasoning_effort" in call(Gateway(Upstream("anthropic")), *asked).text


@pytest.mark.parametrize(
    ("wire", "provider", "fields"),
    [
        ("openai_responses", "anthropic", {"previous_response_id": "resp_0"}),
        ("openai_responses", "openai_responses", {"background": True}),
        ("openai_chat", "openai_chat", {"n": 2}),
        ("openai_chat", "openai_chat", {"audio": {"voice": "alloy"}}),
        ("openai_chat", "openai_chat", {"messages": "hi"}),
        ("anthropic", "anthropic", {"max_tokens": "ten"}),
        ("anthropic", "gemini", {"messages": [{"role": "wizard", "content": "hi"}]}),
        ("gemini", "anthropic", {"contents": 5}),
        ("openai_chat", "anthropic", {"model": None}),
    ],
)
def test_what_cannot_be_answered_is_refused_by_name(wire, provider, fields):
    upstream = Upstream(provider)
    path, body = question(wire)
    error = read(wire, call(Gateway(upstream), path, body | fields)).error
    assert error.status == 400
    assert error.message.startswith(*fields)
    assert upstream.requests == []


def test_state_that_came_through_a_client_is_unpacked_for_its_own_upstream():
    signed = ContinuationState("anthropic", "thinking_signature", {"signature": "c2lnbmVk"})
    turn = answer(
        ThinkingPart("Hm.", (signed,)), ToolCallPart("toolu_1", "tides", {}), finish="tool_call"
    )
    path, body = question("openai_chat", False)
    message = call(Gateway(Upstream("anthropic", turn)), path, body).json()["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "noon"}
    body["messages"] += [message, result]
    for provider in ("anthropic", "openai_chat"):  # each through a gateway that is new
        upstream = Upstream(provider)
        call(Gateway(upstream), path, body)
        assert b"lmwire01" not in upstream.requests[0].body
        assert (b"c2lnbmVk" in upstream.requests[0].body) == (provider == "anthropic")


@each_wire
def test_an_error_before_the_first_byte_keeps_its_status(wire):
    for streamed in (True, False):
        upstream = Upstream("openai_chat", BUSY)
        error = read(wire, call(Gateway(upstream), *question(wire, streamed))).error
        assert (error.status, error.retry_after, error.request_id) == (429, 7, "req_1")
        assert len(upstream.requests) == 1
    begun = frames("anthropic", answer())[0]
    overloaded = b'event: error\ndata: {"type":"error","error":{"type":"overloaded_error"}}\n\n'
    upstream = Upstream("anthropic", (200, {}, [begun, 0.001, overloaded]))
    assert call(Gateway(upstream), *question(wire)).status_code == 503
    assert call(Gateway(Upstream("anthropic", OSError())), *question(wire)).status_code == 502


@each_wire
def test_a_stream_that_is_cut_ends_in_an_error(wire):
    upstream = Upstream("anthropic", (200, {}, frames("anthropic", answer())[:-1]))
    reply = call(Gateway(upstream), *question(wire))
    assert (reply.status_code, read(wire, reply).error.partial.text) == (200, TEXT)


@each_wire
def test_a_guard_holds_on_every_pair_of_wires(wire):
    for provider, streamed in product(WIRES, (True, False)):
        reply = (
            200,
            {"x-request-id": "hunter2"},
            frames(provider, answer("It is hunter2."), streamed),
        )
        gateway = Gateway(Upstream(provider, reply), requirements=[Forbid("hunter2")])
        reply = call(gateway, *question(wire, streamed))
        assert read(wire, reply).error is not None
        assert "hunter" not in reply.text + str(reply.headers)


def test_only_listed_headers_come_back():
    headers = {"x-request-id": "req_1", "x-ratelimit-remaining-tokens": "9", "set-cookie": "a=b"}
    upstream = Upstream("openai_chat", (200, headers, frames("openai_chat", answer())))
    reply = call(Gateway(upstream), *question("openai_chat"))
    assert set(headers) - set(reply.headers) == {"set-cookie"}


@each_wire
def test_a_fallback_may_speak_another_dialect(wire):
    for provider in WIRES:
        second = Upstream(provider)
        gateway = Gateway(Upstream(wire, BUSY), fallbacks=[Fallback(second, "spare")])
        assert read(wire, call(gateway, *question(wire))).response.text == TEXT
        assert "spare" in repr(second.requests[0])


def test_a_fallback_that_cannot_take_the_request_does_not_hide_the_first_error():
    gateway = Gateway(Upstream("openai_responses", BUSY), fallbacks=[Upstream("anthropic")])
    reply = call(gateway, *question("openai_responses", previous_response_id="resp_0"))
    assert reply.status_code == 429


def test_a_repair_sends_the_draft_and_not_the_body_as_it_came():
    upstream = Upstream("anthropic", answer("Dunno."), answer())
    gateway = Gateway(upstream, requirements=[Forbid("Dunno")], repair=1)
    assert read("anthropic", call(gateway, *question("anthropic"))).response.text == TEXT
    assert len(upstream.requests[1].body) > len(upstream.requests[0].body)


@each_wire
def test_keep_alives_fill_a_silence_before_and_within_the_answer(wire):
    *start, end = frames("anthropic", answer())
    quick = call(Gateway(Upstream("anthropic")), *question(wire))
    for reads in ([0.1, *start, end], [*start, 0.1, end]):
        gateway = Gateway(Upstream("anthropic", (200, {}, reads)), keep_alive=0.01)
        slow = call(gateway, *question(wire))
        assert read(wire, slow).response.text == TEXT
        assert slow.text.count("\n\n") > quick.text.count("\n\n")


def test_a_reply_that_is_not_streamed_waits_and_keeps_its_status():
    upstream = Upstream("openai_chat", (429, {}, [0.05, b"{}"]))
    assert (
        call(Gateway(upstream, keep_alive=0.01), *question("anthropic", False)).status_code == 429
    )


def test_a_function_picks_the_route():
    small, large = Upstream("openai_chat", answer("secret")), Upstream("anthropic")

    async def route(client):
        if client.headers.get("x-team") == "none":
            raise AuthError("no such team")
        if client.model == "large":
            return Route(large, "claude", requirements=[Forbid("noon")])
        if client.read().request.messages[0].text == "When is high tide?" and client.model == "m":
            return Route(small, requirements=[])
        raise UnsupportedModelError("no such model")

    gateway = Gateway(route, requirements=iter([Forbid("secret")]))
    for model in ("m", "m", "large"):  # the gateway's guard and the route's both hold
        assert call(gateway, *question("anthropic", False, model)).status_code == 400
    assert (len(small.requests), large.body["model"]) == (2, "claude")
    assert call(gateway, *question("anthropic", model="other")).status_code == 404
    assert call(gateway, *question("anthropic"), headers={"x-team": "none"}).status_code == 401


def test_a_bug_in_that_function_is_a_500_that_tells_the_client_nothing(caplog):
    def route(client):
        raise FileNotFoundError("private")

    reply = call(Gateway(route), *question("anthropic"))
    assert (reply.status_code, reply.json()["type"]) == (500, "error")
    assert "private" not in reply.text
    assert "FileNotFoundError" in caplog.text


def test_each_request_logs_one_line_with_its_losses_and_no_content(caplog):
    caplog.set_level(logging.INFO, "lmwire.gateway")
    echo = 400, {}, [b'{"error": {"message": "bad: When is high tide?"}}']
    gateway = Gateway(Upstream("anthropic", answer(), echo))
    path, body = question("openai_chat", model="m\n\x1b[2J", seed=1, metadata={"a": "b"})
    for _ in range(2):
        call(gateway, f"{path}?key=mine", body)
    good, bad = (r.getMessage() for r in caplog.records if r.name == "lmwire.gateway")
    assert re.search("status=200 .*output_tokens=5 .*lost=.*metadata.*seed", good)
    assert re.search("status=400 .*error=invalid_request", bad)
    assert (good + bad).isprintable()
    assert not re.search("tide|mine", good + bad)


def test_a_request_is_traced(otel):
    call(Gateway(Upstream("anthropic"), tracer=otel.tracer), *question("openai_chat"))
    assert [span.attributes.get("gen_ai.request.model") for span in otel.ended()] == ["m", "m"]


def test_wrong_arguments_are_refused_at_once():
    with pytest.raises(TypeError, match="async source"):
        Gateway("anthropic")
    with pytest.raises(TypeError, match="forbid"):
        Gateway(Upstream("anthropic"), forbid="x")


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("wire", ["openai_chat", "openai_responses", "anthropic"])
def test_one_call_at_a_time_from_an_upstream_that_has_no_such_setting(wire, streamed):
    calls = [ToolCallPart(id, "f", {"n": id}) for id in "ab"]
    upstream = Upstream("gemini", answer(*calls, finish="tool_call"))
    for parallel, expected in ((False, ["a"]), (True, ["a", "b"])):
        config = Config(tool_choice=ToolChoice(parallel=parallel))
        request = Request("m", [Message.user("hi")], tools=[FunctionTool("f")], config=config)
        body = json.loads(prepare(wire, request, stream=streamed).body)
        reply = call(Gateway(upstream), question(wire)[0], body)
        assert [each.input["n"] for each in read(wire, reply).response.tool_calls] == expected
