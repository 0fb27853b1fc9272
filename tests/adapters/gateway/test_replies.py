"""What a client finds in a reply besides the answer: ids, echoed settings and names of errors."""

import json

import pytest

from lmwire import ClientRequest, InvalidRequestError, Redact, ToolCallPart, UnsupportedFeatureError
from lmwire_adapters import Gateway
from tests.adapters.gateway.parties import WIRES, Upstream, answer, call, frames, question
from tests.support import exchanges

RESPONSES = "openai_responses"
streamed_or_not = pytest.mark.parametrize("streamed", [False, True])


def response_in(data, streamed):
    if not streamed:
        return json.loads(data)
    return json.loads(data.rpartition(b"data: ")[2])["response"]


@streamed_or_not
@pytest.mark.parametrize("requirements", [[], [Redact("noon")]])
def test_a_responses_client_gets_the_ids_that_its_upstream_stored(streamed, requirements):
    said = answer("It is noon.", ToolCallPart("c1", "tides", {}), finish="tool_call")
    sent = b"".join(frames(RESPONSES, said, streamed)).replace(b'"msg_', b'"msg_stored')
    gateway = Gateway(Upstream(RESPONSES, (200, {}, [sent])), requirements=requirements)
    got = response_in(call(gateway, *question(RESPONSES, streamed)).content, streamed)
    assert [item["type"] for item in got["output"]] == ["message", "function_call"]
    assert got["output"][0]["id"] == response_in(sent, streamed)["output"][0]["id"]
    assert got["output"][0]["id"].startswith("msg_stored")


@streamed_or_not
def test_a_translated_responses_body_repeats_the_request(streamed):
    tool = {"type": "function", "name": "tides", "parameters": {"type": "object"}}
    settings = {
        "instructions": "Be brief.",
        "metadata": {"ticket": "7"},
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "text": {"format": {"type": "json_object"}},
    }
    asked = question(RESPONSES, streamed, tools=[tool], store=True, **settings)
    got = response_in(call(Gateway(Upstream("openai_chat")), *asked).content, streamed)
    assert {name: got[name] for name in settings} == settings
    assert got["tools"] == [tool | {"description": None, "strict": None}]
    assert got["store"] is False


@pytest.mark.parametrize("wire", WIRES)
def test_a_message_that_no_server_takes_is_refused_even_in_the_upstreams_dialect(wire):
    field = {"gemini": "contents", RESPONSES: "input"}.get(wire, "messages")
    content = "parts" if wire == "gemini" else "content"
    upstream = Upstream(wire)
    for message in (3, {"role": "user", content: 3}):
        reply = call(Gateway(upstream), *question(wire, **{field: [message]}))
        assert reply.status_code == 400
        assert reply.json()["error"]["message"].startswith(f"{field}[0]")
    assert upstream.requests == []
    novel = {"role": "user", content: [{"type": "hologram"}]}
    assert call(Gateway(upstream), *question(wire, **{field: [novel]})).status_code == 200


@pytest.mark.parametrize("wire", WIRES)
def test_no_request_that_a_server_accepted_is_called_malformed(wire):
    accepted = [case for case in exchanges(wire) if case["status"] == 200]
    if not accepted:
        pytest.skip("there are no real exchanges beside this clone")
    refused = []
    for case in accepted:
        client = ClientRequest(wire, json.dumps(case["request"]).encode(), path=case["path"])
        try:
            client.request_for(wire)
        except UnsupportedFeatureError:
            continue
        except InvalidRequestError as error:
            refused.append((case["file"], error.message))
    assert refused == []


@pytest.mark.parametrize(
    ("status", "anthropic", "gemini"),
    [
        (401, "authentication_error", "UNAUTHENTICATED"),
        (403, "permission_error", "PERMISSION_DENIED"),
        (404, "not_found_error", "NOT_FOUND"),
        (413, "request_too_large", "INVALID_ARGUMENT"),
    ],
)
def test_an_errors_name_agrees_with_its_status(status, anthropic, gemini):
    gateway = Gateway(Upstream("openai_chat", (status, {}, [b"{}"])))
    assert call(gateway, *question("anthropic")).json()["error"]["type"] == anthropic
    assert call(gateway, *question("gemini")).json()["error"]["status"] == gemini
