"""The model list and the token count, as the vendors' SDKs ask for them."""

import base64
import json
from contextlib import contextmanager

import pytest

from lmwire import Forbid
from lmwire_adapters import Gateway
from tests.adapters.gateway.parties import Upstream, call
from tests.core.server.write_answer.sdks import MESSAGES, client_for, sdk_error
from tests.servers import serving

LISTS = {
    "openai_chat": {"object": "list", "data": [{"id": "a/b"}, {"id": "c"}]},
    "together": [{"id": "a/b"}, {"id": "c"}],
    "gemini": {"models": [{"name": "models/a/b"}, {"name": "models/c"}]},
    "ollama": {"models": [{"name": "a/b"}, {"name": "c"}]},
}


def replying(provider, body, status=200):
    return Upstream(provider, (status, {}, [json.dumps(body).encode()]))


@contextmanager
def sdk(wire, upstream, **options):
    with serving(Gateway(upstream, **options)) as url, client_for(wire, url) as client:
        yield client


@pytest.mark.parametrize("wire", ["openai_chat", "anthropic", "gemini"])
def test_the_sdks_list_the_upstreams_models(wire):
    with sdk(wire, replying("gemini", LISTS["gemini"])) as client:
        if wire == "gemini":
            assert [model.name for model in client.models.list()] == ["models/a/b", "models/c"]
            assert client.models.get(model="c").name == "models/c"
        else:
            assert [model.id for model in client.models.list()] == ["a/b", "c"]
            assert client.models.retrieve("a/b").id == "a/b"


def test_where_the_names_come_from():
    def names(*args, **options):
        return [
            model["id"] for model in call(Gateway(*args, **options), "/v1/models").json()["data"]
        ]

    for provider, body in LISTS.items():
        assert names(replying(provider, body)) == ["a/b", "c"]
    assert names(Upstream("bedrock")) == []
    assert names(Upstream("anthropic"), model="m") == ["m"]
    assert names(lambda client: None, models=["x", "y"]) == ["x", "y"]
    assert call(Gateway(Upstream("anthropic"), models=["x"]), "/v1/models/y").status_code == 404


def test_an_upstreams_refusal_keeps_its_status_and_loses_its_key():
    upstream = replying("anthropic", {"error": {"message": "bad key sk-0123456789"}}, 401)
    upstream.secrets = ["sk-0123456789"]
    reply = call(Gateway(upstream), "/v1/models")
    assert (reply.status_code, "bad key" in reply.text, "0123" in reply.text) == (401, True, False)
    assert call(Gateway(Upstream("anthropic", OSError())), "/v1/models").status_code == 502
    assert call(Gateway(replying("anthropic", "a page")), "/v1/models").status_code == 502


def test_a_count_is_passed_on_within_a_dialect():
    upstream = replying("anthropic", {"input_tokens": 12})
    with sdk("anthropic", upstream, model="chosen") as client:
        assert client.messages.count_tokens(model="m", messages=MESSAGES).input_tokens == 12
    assert upstream.requests[0].path == "/v1/messages/count_tokens"
    assert upstream.body == {"model": "chosen", "messages": MESSAGES}

    upstream = replying("gemini", {"totalTokens": 12})
    with sdk("gemini", upstream) as client:
        assert client.models.count_tokens(model="m", contents="hi").total_tokens == 12
    assert upstream.requests[0].path == "/v1beta/models/m:countTokens"

    upstream = replying("openai_responses", {"input_tokens": 12})
    with sdk("openai_responses", upstream) as client:
        assert client.responses.input_tokens.count(model="m", input="hi").input_tokens == 12
    assert upstream.requests[0].path == "/responses/input_tokens"


def test_a_claude_clients_count_goes_to_bedrock_in_its_envelope():
    upstream = replying("bedrock_anthropic", {"inputTokens": 12})
    with sdk("anthropic", upstream, model="us.anthropic.claude-haiku-4-5") as client:
        assert client.messages.count_tokens(model="m", messages=MESSAGES).input_tokens == 12
    assert upstream.requests[0].path == "/model/anthropic.claude-haiku-4-5/count-tokens"
    inner = json.loads(base64.b64decode(upstream.body["input"]["invokeModel"]["body"]))
    assert (inner["messages"], inner["max_tokens"]) == (MESSAGES, 1)


def test_a_count_is_refused_across_dialects():
    with (
        sdk("anthropic", Upstream("openai_chat")) as client,
        pytest.raises(sdk_error("anthropic"), match="cannot count tokens"),
    ):
        client.messages.count_tokens(model="m", messages=MESSAGES)


def test_a_compaction_is_passed_on_only_to_responses_and_only_unguarded():
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAA"}
    compacted = {"id": "r", "object": "response.compaction", "created_at": 1, "output": [item]}
    with sdk("openai_responses", replying("openai", compacted)) as client:
        assert client.responses.compact(model="gpt-5", input="Hi").output[0].id == "cmp_1"
    for provider, guards in (("anthropic", []), ("openai", [Forbid("x")])):
        with (
            sdk("openai_responses", replying(provider, compacted), requirements=guards) as client,
            pytest.raises(sdk_error("openai_responses"), match="compact"),
        ):
            client.responses.compact(model="gpt-5", input="Hi")
