"""A translated request keeps its wire's defaults, and an agent's conversation can always go on."""

import json
from itertools import permutations

import pytest

from lmwire import UnsupportedFeatureError, Upstream, read_request
from tests.core.server.relay.hops import (
    MODELS,
    WIRES,
    calling,
    client,
    go_on,
    messages,
    objects,
    question,
    run,
    sent_body,
)

MARK = {"cache_control": {"type": "ephemeral"}}
OTHERS = {wire: [each for each in WIRES if each != wire] for wire in WIRES}


def tool_loop(wire):
    return go_on(wire, question(wire), calling(wire)[1])


def translated(wire, body, target, model=None):
    """The upstream's body as text, and what is listed as lost."""
    relay, (sent,), _ = run(client(wire, body), Upstream(target, model or MODELS[target]))
    return sent.body.decode(), [loss.what for loss in relay.losses]


@pytest.mark.parametrize("wire", OTHERS["openai_responses"])
def test_responses_stores_only_what_the_client_asked_to_store(wire):
    assert sent_body(wire, question(wire), "openai", "gpt-5")["store"] is False
    if wire != "anthropic":
        assert sent_body(wire, question(wire) | {"store": True}, "openai", "gpt-5")["store"]


@pytest.mark.parametrize("wire", OTHERS["anthropic"])
@pytest.mark.parametrize("host", ["anthropic", "bedrock", "openrouter"])
def test_claude_caches_a_loop_for_a_client_that_relies_on_automatic_caching(wire, host):
    if (wire, host) != ("openai_chat", "openrouter"):  # which is no translation
        last = str(sent_body(wire, tool_loop(wire), host, "claude-sonnet-4-5")["messages"][-1])
        assert "cache_control" in last or "cachePoint" in last
    assert "cache" not in translated(wire, question(wire), host, "claude-sonnet-4-5")[0]


def test_a_client_that_chose_not_to_cache_is_not_charged_for_it():
    assert (
        "cache"
        not in translated("anthropic", tool_loop("anthropic"), "bedrock", "claude-sonnet-4-5")[0]
    )
    off = tool_loop("openai_chat") | {"prompt_cache_options": {"mode": "explicit"}}
    assert "cache" not in translated("openai_chat", off, "anthropic")[0]


@pytest.mark.parametrize("target", ["openai_chat", "openai_responses"])
def test_a_mark_on_a_result_leaves_openais_own_caching_on(target):
    body = tool_loop("anthropic")
    body["messages"][-1]["content"][0] |= MARK
    assert "explicit" not in translated("anthropic", body, target, "gpt-5.6")[0]


@pytest.mark.parametrize("role", ["system", "user"])
@pytest.mark.parametrize(
    ("wire", "host", "model"),
    [
        ("openai_chat", "anthropic", "claude-sonnet-4-5"),
        ("openai_chat", "openai", "gpt-5.6"),
        ("anthropic", "bedrock", "claude-sonnet-4-5"),
        ("anthropic", "openrouter", "anthropic/claude-sonnet-4.5"),
        ("anthropic", "openai_chat", "gpt-5.6"),
    ],
)
def test_a_mark_stays_before_the_text_that_changes(role, wire, host, model):
    blocks = [{"type": "text", "text": "FIXED", **MARK}, {"type": "text", "text": "CHANGING"}]
    body = question(wire)
    if (wire, role) == ("anthropic", "system"):
        body["system"] = blocks
    else:
        body["messages"].insert(0, {"role": role, "content": blocks})
    sent, _ = translated(wire, body, host, model)
    between = sent.partition("FIXED")[2].partition("CHANGING")
    assert between[1] and "cache" in between[0]


@pytest.mark.parametrize("as_blocks", [True, False])
@pytest.mark.parametrize("target", OTHERS["anthropic"])
def test_claude_codes_billing_line_does_not_open_the_prompt(as_blocks, target):
    lines = ["x-anthropic-billing-header: cch=1a2b3;", "Be brief."]
    system = [{"type": "text", "text": line} for line in lines] if as_blocks else "\n".join(lines)
    body = question("anthropic") | {"system": system}
    sent, lost = translated("anthropic", body, target)
    assert '"Be brief."' in sent and "cch" not in sent
    assert "system[x-anthropic-billing-header]" in lost
    assert sent_body("anthropic", body) == body


def test_a_marks_lifetime_is_kept_or_listed():
    part = {"type": "text", "text": "Hi", "prompt_cache_breakpoint": {"ttl": "12h"}}
    found = read_request(
        "openai_chat", {"model": "m", "messages": [{"role": "user", "content": [part]}]}
    )
    assert found.request.config.cache.retention == "long" and found.losses


@pytest.mark.parametrize("wire", ["anthropic", "gemini"])
@pytest.mark.parametrize("target", ["openai_chat", "openai_responses"])
@pytest.mark.parametrize("required", [["port"], []])
def test_an_enforced_format_stays_enforced_or_is_listed(wire, target, required):
    schema = {"type": "object", "properties": {"port": {"type": "string"}}, "required": required}
    asked = {
        "anthropic": {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
        "gemini": {"generationConfig": {"responseJsonSchema": schema}},
    }
    sent, lost = translated(wire, question(wire) | asked[wire], target)
    (format,) = [each for each in objects(json.loads(sent)) if "schema" in each]
    assert format.get("strict", False) == bool(required)
    assert required or "config.response_format" in lost


@pytest.mark.parametrize(
    ("host", "spelled"), [("gemini", "googleSearch"), ("openrouter", "web_search")]
)
def test_a_forced_search_is_offered_alone_where_it_cannot_be_forced(host, spelled):
    body = question("anthropic") | {"tool_choice": {"type": "tool", "name": "web_search"}}
    body["tools"].append({"type": "web_search_20250305", "name": "web_search"})
    sent, lost = translated("anthropic", body, host, "gemini-2.5-flash")
    assert spelled in sent and '"tide"' not in sent and "tool_choice" in lost


@pytest.mark.parametrize("broken", ['{"port": "Bre', '["Bre"]', '"Bre"'])
@pytest.mark.parametrize("wire", ["openai_chat", "openai_responses"])
def test_a_call_that_was_not_json_does_not_end_the_conversation(wire, broken):
    body = tool_loop(wire)
    next(each for each in objects(body) if "arguments" in each)["arguments"] = broken
    for target in OTHERS[wire]:
        sent, lost = translated(wire, body, target)
        assert "Bre" in sent and any(what.endswith(".arguments") for what in lost)


@pytest.mark.parametrize(("wire", "target"), list(permutations(WIRES, 2)))
@pytest.mark.parametrize("fault", ["call cut", "result repeated"])
def test_a_result_that_no_call_waits_for_goes_on_as_text(wire, target, fault):
    body = tool_loop(wire)
    turns = messages(wire, body)
    if wire == "gemini":  # as the Gemini CLI sends it
        turns[-1]["parts"][0]["functionResponse"]["id"] = "tide-1"
    if fault == "call cut":
        del turns[1:-1]
    else:
        turns.append(turns[-1])
    sent, lost = translated(wire, body, target)
    assert "[result of" in sent and "messages[*].tool_result" in lost


@pytest.mark.parametrize("target", OTHERS["openai_responses"])
@pytest.mark.parametrize(
    "item",
    [
        {"type": "function_call_output", "name": "automation_update", "output": "WORDS"},
        {"type": "agent_message", "content": [{"type": "input_text", "text": "WORDS"}]},
        {
            "type": "agent_message",
            "content": [{"type": "encrypted_content", "encrypted_content": "WORDS"}],
        },
    ],
)
def test_what_codex_adds_to_a_thread_reaches_the_model(target, item):
    body = tool_loop("openai_responses")
    body["input"].append(item)
    body["tools"].append({"type": "image_generation"})
    sent, lost = translated("openai_responses", body, target)
    assert "WORDS" in sent and "tools[image_generation]" in lost


def test_what_the_answer_depends_on_is_still_refused():
    sealed = [{"type": "encrypted_content", "encrypted_content": "gAAAAABx"}]
    for fields in (
        {"input": [{"type": "agent_message", "content": sealed}]},
        {"tools": [{"type": "image_generation"}]},
    ):
        with pytest.raises(UnsupportedFeatureError):
            translated("openai_responses", question("openai_responses") | fields, "anthropic")


@pytest.mark.parametrize("target", OTHERS["anthropic"])
def test_what_claude_code_adds_to_a_session_does_not_end_it(target):
    body = question("anthropic")
    body["tools"].append({"type": "advisor_20260301", "name": "advisor", "model": "m"})
    defined = {"type": "tool_definition", "definition": {"name": "moon", "input_schema": {}}}
    changes = [
        {"type": "tool_addition", "tool": defined},
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "tide"}},
    ]
    body["messages"].append({"role": "system", "content": changes})
    sent, lost = translated("anthropic", body, target)
    assert '"moon"' in sent and "tide is no longer" in sent and "tools[advisor_20260301]" in lost


def test_calls_of_tools_that_are_no_longer_offered_stay_in_the_history():
    body = question("openai_responses")
    body["input"] += [
        {"type": "apply_patch_call", "call_id": "a", "operation": {"path": "PATH"}},
        {"type": "apply_patch_call_output", "call_id": "a", "status": "completed"},
        {"type": "shell_call", "call_id": "b", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "b", "output": [{"stdout": "LISTED"}]},
        {"type": "configuration_update", "reasoning": {"effort": "high"}},
    ]
    sent, lost = translated("openai_responses", body, "anthropic")
    assert "PATH" in sent and "LISTED" in sent and "input[*][configuration_update]" in lost


def test_a_search_is_left_out_only_if_the_client_has_other_tools():
    body = question("openai_responses")
    body["tools"].append({"type": "web_search"})
    assert "tools[web_search]" in translated("openai_responses", body, "vllm", "qwen3")[1]
    del body["tools"][0]
    with pytest.raises(UnsupportedFeatureError):
        translated("openai_responses", body, "vllm", "qwen3")


def test_the_model_is_told_of_a_result_that_it_cannot_be_shown():
    body = tool_loop("anthropic")
    pdf = {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}
    body["messages"][-1]["content"][0]["content"] = [{"type": "document", "source": pdf}]
    sent, lost = translated("anthropic", body, "vllm", "qwen3")
    assert "cannot be shown" in sent and "messages[*].tool_result.content[document]" in lost
