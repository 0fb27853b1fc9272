"""Guards on the request, through each driver, the gateway and the transport."""

import json
import logging

import anyio
import httpx
import pytest

from lmwire import (
    DocumentPart,
    Forbid,
    Mask,
    Rejected,
    RequestCheck,
    ToolCallPart,
    prepare,
)
from lmwire.detectors import EMAIL
from lmwire_adapters import Fallback, Gateway, Record, Replay, complete, complete_sync
from lmwire_adapters.cli.gateway_settings import read_config
from lmwire_adapters.cli.options import guards
from lmwire_adapters.httpx import GuardedTransport
from tests.adapters.fakes import BACKENDS, consume
from tests.adapters.gateway.parties import WIRES, Upstream, answer, call, frames, question, read
from tests.core.guards.helpers import ANN, MASK, Trip, ask, placeholder_for

PLACEHOLDER = placeholder_for(ANN)
REPLY = answer(f"To {PLACEHOLDER}.", ToolCallPart("c", "f", {"to": PLACEHOLDER}))


def find(text):
    return [(text.index(ANN), text.index(ANN) + len(ANN), "EMAIL")] if ANN in text else []


async def find_later(text):
    await anyio.sleep(0)
    return find(text)


async def is_masked(request):
    return PLACEHOLDER in request.messages[0].text


MASKS = [MASK, Mask(find, key="k"), Mask(find_later, key="k")]


def about_ann(wire, streamed=True, **fields):
    path, body = question(wire, streamed, **fields)
    return path, json.loads(json.dumps(body).replace("high tide", ANN))


def assert_restored(response):
    assert (response.text, response.tool_calls[0].input) == (f"To {ANN}.", {"to": ANN})


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_each_driver_masks_and_restores(backend, mask):
    source = Upstream("anthropic", REPLY)
    options = {"requirements": [mask, RequestCheck(is_masked)], "deadline": 30}
    handle, items = consume(backend, source, request=ask(ANN), **options)
    assert "".join(items) == f"To {ANN}." and ANN.encode() not in source.requests[0].body
    assert_restored(handle.response)


def test_complete_masks_a_file_that_is_given_by_its_path(tmp_path):
    (tmp_path / "notes.txt").write_text(ANN)
    request = ask(DocumentPart(path=str(tmp_path / "notes.txt")))
    source = Upstream("anthropic", REPLY)
    assert_restored(complete_sync(request, source, requirements=[MASK]))
    assert_restored(anyio.run(lambda: complete(request, source, requirements=[MASK])))
    assert all(PLACEHOLDER.encode() in each.body for each in source.requests)


def test_a_rejected_request_raises_and_opens_nothing():
    source = Upstream("openai_chat")
    with pytest.raises(Rejected):
        complete_sync(ask(ANN), source, requirements=[Forbid(EMAIL, on="request")])
    assert source.requests == []


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_deadline_ends_a_slow_check(backend):
    async def slow(request):
        await anyio.sleep(60)

    source = Upstream("openai_chat")
    _, (error,) = consume(backend, source, requirements=[RequestCheck(slow)], deadline=0.05)
    assert (error.code, source.requests) == ("timeout", [])


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("provider", WIRES)
@pytest.mark.parametrize("wire", WIRES)
def test_the_gateway_masks_between_any_two_wires(wire, provider, streamed):
    upstream = Upstream(provider, REPLY)
    reply = call(Gateway(upstream, requirements=[MASK]), *about_ann(wire, streamed))
    assert ANN.encode() not in upstream.requests[0].body
    assert PLACEHOLDER.encode() not in reply.content
    assert_restored(read(wire, reply).response)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("wire", WIRES)
def test_on_a_hop_in_one_dialect_only_the_values_change(wire, mask):
    first, second = Upstream("ollama", OSError()), Upstream(wire, REPLY)
    path, body = about_ann(wire, x_unknown={"note": [ANN, 7]})
    call(Gateway(second, requirements=[mask]), path, body)
    call(Gateway(first, requirements=[mask], fallbacks=[Fallback(second)]), path, body)
    for sent in second.requests:
        assert json.loads(sent.body) == json.loads(json.dumps(body).replace(ANN, PLACEHOLDER))
    assert all(ANN.encode() not in sent.body for sent in first.requests)


def test_a_body_that_cannot_be_read_is_masked_but_not_judged():
    path, body = question("openai_chat")
    body["messages"].append({"role": "oracle", "content": [{"type": "omen", "says": ANN}]})
    upstream = Upstream("openai_chat", REPLY)
    assert call(Gateway(upstream, requirements=[RequestCheck(bool)]), path, body).status_code == 400
    assert call(Gateway(upstream, requirements=[MASK]), path, body).status_code == 200
    assert [ANN.encode() in each.body for each in upstream.requests] == [False]


@pytest.mark.parametrize("mask", MASKS)
def test_a_count_of_tokens_is_guarded(mask, caplog):
    caplog.set_level(logging.INFO, "lmwire.gateway")
    upstream = Upstream("anthropic", (200, {}, [b'{"input_tokens": 3}']))
    body = {"model": "m", "messages": [{"role": "user", "content": ANN}]}
    for guard, status in (mask, 200), (Forbid(EMAIL, on="request"), 400):
        reply = call(Gateway(upstream, requirements=[guard]), "/v1/messages/count_tokens", body)
        assert (reply.status_code == 200) == (status == 200)
    assert [json.loads(each.body)["messages"][0]["content"] for each in upstream.requests] == [
        PLACEHOLDER
    ]
    assert ":request:masked:1" in caplog.text and "Forbid:request:rejected:1" in caplog.text


def test_the_log_counts_matches_and_has_none(caplog):
    caplog.set_level(logging.INFO, "lmwire.gateway")
    rules = guards({"mask": ["EMAIL"], "watch": ["noon"]})
    call(Gateway(Upstream("anthropic"), requirements=rules), *about_ann("openai_chat"))
    assert " matches=Mask(EMAIL):request:masked:1,Forbid:text:seen:1 " in caplog.text
    assert ANN not in caplog.text


def test_the_transport_masks_answers_and_refuses_other_calls_with_text():
    sent = []

    def server(request):
        sent.append(request.content)
        return httpx.Response(200, content=frames("openai_chat", REPLY, streamed=False)[0])

    transport = GuardedTransport(transport=httpx.MockTransport(server), requirements=[MASK])
    with transport.client(httpx.Client, base_url="http://127.0.0.1/v1") as client:
        for path in ("/embeddings", "/moderations", "/files", "/messages/count_tokens", "/new"):
            assert "cannot be guarded" in client.post(path, json={"input": ANN}).text
        body = prepare("openai_chat", ask(ANN), stream=False).body
        assert_restored(
            read("openai_chat", client.post("/chat/completions", content=body)).response
        )
        assert client.get("/models").status_code == 200
    assert sent == [body.replace(ANN.encode(), PLACEHOLDER.encode()), b""]


def test_the_command_takes_its_key_from_the_variable(monkeypatch, tmp_path):
    (tmp_path / "g.toml").write_text('[guards]\nmask = ["EMAIL"]\n')
    monkeypatch.delenv("LMWIRE_MASK_KEY", raising=False)
    own = {Trip(ask(ANN), *guards({"mask": ["EMAIL"]})).said for _ in range(2)}
    assert len(own) == 1 and own.isdisjoint([ANN, PLACEHOLDER])
    monkeypatch.setenv("LMWIRE_MASK_KEY", "k")
    assert Trip(ask(ANN), *read_config(str(tmp_path / "g.toml"))[0].guards).said == PLACEHOLDER


@pytest.mark.parametrize("name", ["email", "EMIAL", "EMAIL,CARD", "SSN"])
def test_a_misspelt_detector_is_not_taken_for_a_pattern(name):
    with pytest.raises(ValueError, match="did you mean"):
        guards({"mask": [name]})


def test_a_recording_has_no_value_and_replays_under_the_same_key(tmp_path):
    file, options = tmp_path / "r.jsonl", {"request": ask(ANN), "requirements": [MASK]}
    consume("sync", Record(Upstream("anthropic", REPLY), file), **options)
    assert ANN not in file.read_text() and PLACEHOLDER in file.read_text()
    assert_restored(consume("sync", Replay(file), **options)[0].response)


@pytest.mark.parametrize("wire", WIRES)
def test_an_error_that_quotes_the_request_keeps_its_placeholders(wire):
    refusal = json.dumps({"error": {"message": f"bad text: {PLACEHOLDER}"}}).encode()
    upstream = Upstream("anthropic", (400, {}, [refusal]))
    reply = call(Gateway(upstream, requirements=[MASK]), *about_ann(wire))
    assert PLACEHOLDER in reply.text and ANN not in reply.text
