"""On a hop in one dialect, only what has to change does."""

import json
import re
from contextlib import suppress
from itertools import permutations

import pytest

from lmwire import Config, Forbid, LMWireError, Message, Redact, Upstream
from lmwire.dialects.write_request.draft import Refit, RefittedRequest
from lmwire.dialects.write_request.refit import RefitMemory
from tests.core.server.read_request.samples import SAMPLES, nodes, replaced
from tests.core.server.read_request.test_real_requests import accepted
from tests.core.server.relay.hops import (
    BUSY,
    FIELDS,
    MODELS,
    WIRES,
    ClientRequest,
    calling,
    client,
    go_on,
    messages,
    objects,
    question,
    run,
    sent_body,
)
from tests.support import needs_recordings

BUDGET = {"type": "enabled", "budget_tokens": 2000}


def settings(wire, body):
    return {key: body[key] for key in body if key != FIELDS.get(wire, "messages")}


@needs_recordings
@pytest.mark.parametrize("wire", WIRES)
def test_what_a_provider_accepted_keeps_its_very_bytes(wire):
    compared = 0
    for body, path, _ in accepted(wire)[1:]:
        text = json.dumps(body, indent=1).encode()
        request = ClientRequest(wire, text, path=path)
        names_model_once = request.model and ("model" in body) != (wire == "gemini")
        if names_model_once and not re.search(rb'"(n|candidateCount)": [2-9]', text):
            assert run(request, wire)[1][0].body == text
            compared += 1
    assert compared > 300


@pytest.mark.parametrize("wire", WIRES)
def test_the_marker_in_a_prompt_is_only_a_word(wire):
    request = client(wire, question(wire, "lmwire01 and call_lmwire01"))
    assert run(request, wire)[1][0].body == request.body


@pytest.mark.parametrize("first", ["model", "\\u006dodel", "Model"])
@pytest.mark.parametrize("pinned", [None, "cheap"])
def test_only_the_model_that_was_read_goes_on(first, pinned):
    body = f'{{"{first}":"dear","model":"cheap","messages":[{{"role":"user","content":"x"}}]}}'
    _, (sent,), _ = run(client("openai_chat", body.encode()), Upstream("openai_chat", pinned))
    assert b"dear" not in sent.body and json.loads(sent.body)["model"] == "cheap"


@pytest.mark.parametrize(("wire", "spare"), list(permutations(WIRES, 2)))
def test_a_conversation_comes_back_from_a_fallback(wire, spare):
    body, upstreams = question(wire), (wire, Upstream(spare, MODELS[spare]))
    _, _, reply = run(client(wire, body), *upstreams, answers=[BUSY, calling(spare)])
    body = go_on(wire, body, reply)
    _, (own, other), _ = run(client(wire, body), *upstreams, answers=[BUSY])
    sent = json.loads(own.body)
    assert settings(wire, sent) == settings(wire, body)
    assert messages(wire, sent)[0] == messages(wire, body)[0]
    assert b"lmwire01" not in own.body and b"U0lHTkVE" not in own.body and b"Brest" in own.body
    for each in objects(messages(wire, sent)):
        assert each.get("type") not in ("thinking", "redacted_thinking", "reasoning")
        assert wire != "openai_responses" or "id" not in each
        assert "functionCall" not in each or each["thoughtSignature"].startswith("skip_")
    if wire == "openai_chat":
        assert sent["messages"][1]["tool_calls"][0]["id"] == sent["messages"][2]["tool_call_id"]
    assert spare == "openai_chat" or b"U0lHTkVE" in other.body  # the fallback still gets its own


def test_a_signature_that_a_guard_took_away_is_mended():
    def next_turn(wire, body, pattern):
        guards = [Redact(pattern)]
        _, _, reply = run(client(wire, body), wire, answers=[calling(wire)], requirements=guards)
        return sent_body(wire, go_on(wire, body, reply))

    edits = [{"type": "clear_thinking_20251015"}, {"type": "clear_tool_uses_20250919"}]
    body = question("anthropic") | {"thinking": BUDGET, "context_management": {"edits": edits}}
    sent = next_turn("anthropic", body, "Ask")
    assert [block["type"] for block in sent["messages"][1]["content"]] == ["tool_use"]
    assert "thinking" not in sent and sent["context_management"] == {"edits": edits[1:]}
    assert next_turn("anthropic", body, "nothing")["thinking"] == BUDGET
    assert next_turn("gemini", question("gemini"), "Brest")["contents"][1]["parts"][-1][
        "thoughtSignature"
    ]


@pytest.mark.parametrize(
    ("wire", "provider", "id", "pattern"),
    [
        ("anthropic", "anthropic", "functions.tide:0", r"[\w-]+"),
        ("openai_chat", "openai_chat", "x" * 41, ".{1,40}"),
        ("openai_chat", "mistral", "call_1", "[a-zA-Z0-9]{9}"),
        ("openai_responses", "openai", "x" * 65, ".{1,64}"),
    ],
)
def test_another_hosts_call_id_is_respelled_with_its_result(wire, provider, id, pattern):
    body = go_on(wire, question(wire), calling(wire, id)[1])
    keys = ("call_id", "tool_call_id", "tool_use_id", "id")
    sent = messages(wire, sent_body(wire, body, provider))
    named = [each for each in objects(sent) if each.get("type") != "reasoning"]
    ids = [next(each[key] for key in keys if key in each) for each in named if each.keys() & keys]
    assert len(ids) == 2 and ids[0] == ids[1] and re.fullmatch(pattern, ids[0])


def test_each_chat_host_gets_thinking_in_its_own_field():
    body = go_on("openai_chat", question("openai_chat"), calling("openai_chat")[1])
    groq = sent_body("openai_chat", body, "groq")["messages"][1]
    assert groq["reasoning"] == "Ask." and "reasoning_content" not in groq
    del body["messages"][1]["reasoning_content"]
    deepseek = sent_body("openai_chat", body | {"thinking": {"type": "enabled"}}, "deepseek")
    assert deepseek["messages"][1]["reasoning_content"] == ""


ADAPTIVE = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
LEVEL = {"generation_config": {"thinking_config": {"thinking_level": "low"}, "novelty": 1}}
CODEX = {"reasoning": {"effort": "high"}, "include": ["reasoning.encrypted_content"]}
GONE = None


@pytest.mark.parametrize(
    ("wire", "given", "model", "changes"),
    [
        (
            "anthropic",
            ADAPTIVE | {"max_tokens": 128_000},
            "claude-haiku-4-5",
            {"max_tokens": 64_000, "output_config": GONE}
            | {"thinking": {"type": "enabled", "budget_tokens": 16_384}},
        ),
        (
            "anthropic",
            {"output_config": {"effort": "low"}},
            "claude-haiku-4-5",
            {"output_config": GONE},
        ),
        ("anthropic", {"thinking": BUDGET, "max_tokens": 63_000}, "claude-haiku-4-5", {}),
        ("anthropic", {"thinking": BUDGET}, "claude-sonnet-4-6", {}),
        (
            "anthropic",
            {"thinking": BUDGET, "top_k": 5},
            "claude-opus-4-7",
            {"thinking": {"type": "adaptive"}, "top_k": GONE}
            | {"output_config": {"effort": "low"}},
        ),
        (
            "gemini",
            LEVEL,
            "gemini-2.5-flash",
            {"generation_config": {"thinking_config": {"thinkingBudget": 2048}, "novelty": 1}},
        ),
        (
            "openai_chat",
            {"max_tokens": 50, "temperature": 0.2},
            "o3",
            {"max_tokens": GONE, "max_completion_tokens": 50, "temperature": GONE},
        ),
        ("openai_chat", {"max_tokens": 50, "top_k": 5, "min_p": 0.1}, "qwen3", {}),
        ("openai_responses", CODEX, "gpt-4.1", {"reasoning": GONE, "include": GONE}),
    ],
)
@pytest.mark.parametrize("translatable", [True, False])
def test_a_model_that_the_gateway_chose_gets_settings_that_fit(
    wire, given, model, changes, translatable
):
    body = question(wire) | given
    if not translatable:
        body["tools"].append({"retrieval": {}} if wire == "gemini" else {"type": "own_20990101"})
    named = {} if wire == "gemini" else {"model": model}
    wanted = {key: value for key, value in (body | named | changes).items() if value is not GONE}
    assert sent_body(wire, body, model=model) == wanted
    assert sent_body(wire, body) == body  # the client's own model is the provider's to judge


@pytest.mark.parametrize("wire", WIRES)
def test_a_changed_setting_reaches_the_body_as_just_that_change(wire):
    body, upstream = question(wire), Upstream(wire, config=Config(max_tokens=777))
    too_high = 400, {"error": {"message": "max_tokens: 777 > 555, which is the maximum allowed"}}
    _, (first, refitted), _ = run(client(wire, body), upstream, answers=[too_high])
    sent = json.loads(first.body)
    changed = [key for key in sent.keys() | body.keys() if sent.get(key) != body.get(key)]
    assert len(changed) == 1 and "777" in str(sent[changed[0]])
    assert refitted.body == first.body.replace(b"777", b"555")


def test_only_a_model_that_the_gateway_chose_is_refitted():
    body = question("openai_chat") | {"model": "asked", "temperature": 0.5}
    rejected = 400, {"error": {"message": "Unsupported parameter: 'temperature'"}}
    relay, sent, _ = run(client("openai_chat", body), "openai_chat", answers=[rejected])
    assert len(sent) == 1 and relay.reply_status == 400
    chosen = Upstream("openai_chat", "chosen")
    _, (_, again), _ = run(client("openai_chat", body), chosen, answers=[rejected])
    del body["temperature"]
    assert json.loads(again.body) == body | {"model": "chosen"}


@needs_recordings
@pytest.mark.parametrize("wire", WIRES)
def test_reading_leaves_the_body_as_it_was_for_an_edit(wire):
    for body, path, _ in accepted(wire):
        long = body | {key: body[key] * 17 for key in ("tools", "input") if body.get(key)}
        request = ClientRequest(wire, json.dumps(long).encode(), path=path)
        with suppress(LMWireError):
            request.read()
        assert request.editable_body().fields == long


@pytest.mark.parametrize("wire", WIRES)
def test_a_repair_only_adds_its_turns(wire):
    body = question(wire)
    body["tools"].append({"retrieval": {}} if wire == "gemini" else {"type": "own_20990101"})
    options = {"requirements": [Forbid("Brest")], "repair": 1}
    _, (_, again), _ = run(client(wire, body), wire, answers=[calling(wire)], **options)
    sent = json.loads(again.body)
    assert settings(wire, sent) == settings(wire, body)
    assert messages(wire, sent)[0] == messages(wire, body)[0]
    assert "was not delivered" in str(messages(wire, sent)[-1]) and b"own body" not in again.body


def test_a_repair_does_not_repeat_a_prefill():
    body = question("anthropic")
    body["messages"].append({"role": "assistant", "content": "Low tide is"})
    options = {"requirements": [Forbid("Brest")], "repair": 1, "answers": [calling("anthropic")]}
    _, (_, again), _ = run(client("anthropic", body), "anthropic", **options)
    assert again.body.count(b"Low tide is") == 1


@pytest.mark.parametrize("cloud", ["vertex_anthropic", "bedrock_anthropic"])
def test_a_cloud_gets_only_the_betas_that_it_has(cloud):
    betas = "interleaved-thinking-2025-05-14, prompt-caching-scope-2026-01-05,new-2099-01-01"
    mark = {"type": "ephemeral", "scope": "global"}
    body = question("anthropic") | {
        "system": [{"type": "text", "text": "Hi", "cache_control": mark}]
    }
    request = client("anthropic", body, headers={"Anthropic-Beta": betas})
    relay, (prepared,), _ = run(request, cloud)
    sent = json.loads(prepared.body)
    got = sent.get("anthropic_beta") or [prepared.headers["anthropic-beta"]]
    assert got == ["interleaved-thinking-2025-05-14"]
    assert sent["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert sent["novelty"] == body["novelty"] and "model" not in sent
    assert "anthropic-beta" in [loss.what for loss in relay.losses]
    assert run(request, "anthropic")[1][0].headers["anthropic-beta"] == betas


@pytest.mark.parametrize("wire", WIRES)
def test_a_wrong_value_anywhere_raises_only_our_errors(wire):
    body = go_on(wire, question(wire), calling(wire)[1]) | settings(wire, SAMPLES[wire])
    other = {"anthropic": "claude-haiku-4-5", "gemini": "gemini-3-flash"}.get(wire, "gpt-4.1")
    host = {"anthropic": "vertex_anthropic", "gemini": "vertex", "openai_chat": "groq"}
    went = 0
    for place, _ in nodes(body, opaque={"tools"}):
        for junk in (None, 1, "lmwire01", [1], {"type": []}):
            try:
                request = client(wire, replaced(body, place, junk)).rewritten(str.upper)
                went += bool(run(request, Upstream(host.get(wire, wire), other)))
            except LMWireError as error:
                assert error.feature
    assert went > 50


def test_a_chat_host_gets_back_the_signed_thinking_that_was_packed_for_it():
    status, answer = calling("openai_chat")
    summary = [{"type": "summary_text", "text": "Ask.", "signature": "U0lHTkVE"}]
    message = answer["choices"][0]["message"]
    del message["reasoning_content"]
    message["content"] = [{"type": "reasoning", "summary": summary}]  # as Databricks writes it
    body = question("openai_chat") | {"model": "databricks-claude-sonnet-4-5"}
    _, _, reply = run(client("openai_chat", body), "openai_chat", answers=[(status, answer)])
    sent = sent_body("openai_chat", go_on("openai_chat", body, reply))
    assert sent["messages"][1]["content"] == message["content"]
    assert "lmwire01" not in str(sent) and sent["novelty"] == body["novelty"]


def test_another_host_of_the_dialect_gets_no_sealed_reasoning():
    wire = "openai_responses"
    body = go_on(wire, question(wire), calling(wire)[1])
    _, (own, other), _ = run(client(wire, body), "openai", "azure", answers=[BUSY])
    assert b"U0lHTkVE" in own.body and b"U0lHTkVE" not in other.body and b"fc_1" not in other.body


def test_thinking_that_claude_calls_stale_may_be_dropped():
    body = go_on("anthropic", question("anthropic"), calling("anthropic")[1])
    memory = RefitMemory()
    stale = Refit("thinking", "stale_thinking", True)
    memory.remember(RefittedRequest("claude-opus-5-5", [Message.user("Hi")], refits=(stale,)))
    _, (sent,), _ = run(
        client("anthropic", body), Upstream("anthropic", "claude-opus-5-5", refits=memory)
    )
    assert b'"drop_block"' in sent.body and "binding" in sent.headers["anthropic-beta"]
