"""What agents send, and what other hosts leave in their history, never ends a conversation."""

import json
from itertools import product

import pytest

from lmwire import Redact, UnsupportedFeatureError, Upstream
from tests.core.server.relay.hops import (
    BUSY,
    MODELS,
    SCHEMA,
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

TARGETS = {
    **MODELS,
    "bedrock": "us.anthropic.claude-sonnet-4-5",
    "bedrock_anthropic": "us.anthropic.claude-sonnet-4-5",
    "gemini_interactions": "gemini-3-pro-preview",
}
MARK = {"cache_control": {"type": "ephemeral"}}
PDF = {
    "type": "document",
    "source": {"type": "base64", "media_type": "application/pdf", "data": "UERG"},
}


def others(wire):
    return [target for target in TARGETS if wire not in target or "interactions" in target]


def translated(wire, body, target, model=None, **options):
    """The upstream's body as text, and what is listed as lost."""
    upstream = Upstream(target, model or TARGETS[target])
    relay, sent, _ = run(client(wire, body), upstream, **options)
    if not sent:
        raise relay.error.exception()
    return sent[0].body.decode(), [loss.what for loss in relay.losses]


def tool_loop(wire):
    return go_on(wire, question(wire), calling(wire)[1])


def error(message):
    return 400, {"error": {"type": "invalid_request_error", "message": message}}


@pytest.mark.parametrize("wire", WIRES)
def test_googles_interactions_store_nothing_unasked(wire):
    body = {key: value for key, value in question(wire).items() if key != "store"}
    assert json.loads(translated(wire, body, "gemini_interactions")[0])["store"] is False


@pytest.mark.parametrize(
    ("wire", "message"),
    [
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block"),
        ("gemini", "Invalid thought signature."),
        ("openai_responses", "The encrypted content for item rs_1 could not be verified."),
    ],
)
def test_a_signature_that_the_clients_own_provider_rejects_is_left_out(wire, message):
    answers = [error(message), calling(wire)]
    relay, (first, second), _ = run(client(wire, tool_loop(wire)), wire, answers=answers)
    assert (b"U0lHTkVE" in first.body, b"U0lHTkVE" in second.body) == (True, False)
    assert (b"skip_thought_signature_validator" in second.body) == (wire == "gemini")
    assert (relay.reply_status, b"novelty" in second.body) == (200, True)
    assert relay.losses


def test_a_setting_that_the_clients_own_provider_rejects_is_the_clients_to_mend():
    body, answers = question("openai_chat") | {"top_p": 0.5}, [error("Unknown parameter: top_p")]
    relay, sent, _ = run(client("openai_chat", body), "openai_chat", answers=answers)
    assert (relay.reply_status, len(sent)) == (400, 1)


@pytest.mark.parametrize("wire", WIRES)
def test_a_bare_relay_passes_on_no_header_that_shows_a_key(wire):
    relay, _, _ = run(client(wire, question(wire)), Upstream(wire, secrets=iter(["sk-own"])))
    outputs = relay.receive_head(400, {"x-request-id": "sk-own", "x-ratelimit-limit": "5"})
    for output in outputs + relay.receive(b"{}") + relay.receive_eof():
        relay.write(output)
    assert relay.reply_headers["x-ratelimit-limit"] == "5"
    assert "sk-own" not in str(relay.reply_headers)


@pytest.mark.parametrize(("wire", "target"), list(product(WIRES, TARGETS)))
def test_half_an_emoji_is_replaced(wire, target):
    sent, _ = translated(wire, question(wire, "\\ud83d 🌊 \ud83d"), target)
    assert "\\\\ud83d 🌊 \ufffd" in json.dumps(json.loads(sent), ensure_ascii=False)


@pytest.mark.parametrize("target", others("anthropic"))
def test_the_first_of_two_tools_with_one_name_is_offered(target):
    body = question("anthropic")
    body["tools"].append({"name": "tide", "description": "Second.", "input_schema": SCHEMA})
    sent, lost = translated("anthropic", body, target)
    assert (sent.count('"tide"'), "Second" in sent, "tools[tide]" in lost) == (1, False, True)


@pytest.mark.parametrize("target", others("openai_chat"))
def test_cursors_mixture_of_wires_is_read(target):
    plain, mixed = tool_loop("openai_chat"), tool_loop("anthropic")
    del plain["messages"][1]["reasoning_content"], mixed["messages"][1]["content"][0]
    del mixed["max_tokens"]
    plain["tool_choice"], mixed["tool_choice"] = "required", {"type": "any"}
    sent, _ = translated("openai_chat", mixed, target)
    assert sent == translated("openai_chat", plain, target)[0]


@pytest.mark.parametrize("target", others("gemini"))
def test_a_gemini_result_whose_call_was_cut_goes_as_text(target):
    body = tool_loop("gemini")
    del body["contents"][1]
    assert "[result of tide]" in translated("gemini", body, target)[0]


@pytest.mark.parametrize("target", others("gemini"))
def test_googles_names_of_types_are_respelled_in_json_schema(target):
    word = {"type": "STRING", "enum": ["LOW"]}
    schema = {"type": "OBJECT", "properties": {"type": word}, "required": ["type"]}
    config = {"responseMimeType": "application/json", "responseJsonSchema": schema}
    sent, _ = translated("gemini", question("gemini") | {"generationConfig": config}, target)
    assert ("OBJECT" in sent, "STRING" in sent, "LOW" in sent) == (False, False, True)


def test_other_words_for_a_level_or_for_no_limit():
    body = question("openai_responses") | {"reasoning": {"effort": "ultra"}}
    sent = sent_body("openai_responses", body, "anthropic", "claude-opus-4-7")
    assert sent["output_config"] == {"effort": "max"}
    body = question("openai_chat") | {"max_tokens": -1}
    assert "max_output_tokens" not in sent_body("openai_chat", body, "openai")


@pytest.mark.parametrize("target", ["anthropic", "bedrock", "bedrock_anthropic"])
def test_claude_is_asked_in_words_for_a_json_object(target):
    body = question("openai_chat") | {"response_format": {"type": "json_object"}}
    body["messages"].insert(0, {"role": "system", "content": "Be brief."})
    sent, lost = translated("openai_chat", body, target)
    assert sent.index("Be brief.") < sent.index("one JSON object")
    assert "config.response_format" in lost


def test_a_file_that_the_model_cannot_read_is_refused_only_as_the_question():
    asked = question("anthropic", [PDF])
    with pytest.raises(UnsupportedFeatureError):
        translated("anthropic", asked, "deepseek", "deepseek-chat")
    later = [{"role": "assistant", "content": "A table."}, {"role": "user", "content": "Thanks."}]
    after_result = tool_loop("anthropic")
    after_result["messages"][-1]["content"].append(PDF)
    for body in (asked | {"messages": asked["messages"] + later}, after_result):
        sent, lost = translated("anthropic", body, "deepseek", "deepseek-chat")
        assert ("cannot be shown" in sent, "messages[*].parts[document]" in lost) == (True, True)


def test_an_image_that_cannot_be_fetched_takes_no_other_with_it():
    by_url = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    source = {"type": "base64", "media_type": "image/png", "data": "UE5H"}
    body = tool_loop("anthropic")
    body["messages"][0]["content"] = [by_url, {"type": "image", "source": source}]
    sent, _ = translated("anthropic", body, "bedrock")
    assert (sent.count("cannot be shown"), "UE5H" in sent) == (1, True)


@pytest.mark.parametrize("kind", ["web_search_20250305", "web_fetch_20250910"])
@pytest.mark.parametrize("target", [("gemini", "gemini-2.5-pro"), ("deepseek", "deepseek-chat")])
def test_a_web_tool_that_cannot_stand_beside_the_clients_own_is_withheld(kind, target):
    body, name = question("anthropic"), kind.rpartition("_")[0]
    body["tools"].append({"type": kind, "name": name})
    sent, lost = translated("anthropic", body, *target)
    assert ("tide" in sent, f"tools[{name}]" in lost) == (True, True)


def test_an_older_claude_gets_a_late_system_message_from_the_user():
    body = question("anthropic") | {"model": "claude-opus-4-8"}
    body["messages"].append({"role": "system", "content": "Use metres."})
    spare = Upstream("anthropic", "claude-haiku-4-5")
    _, sent, _ = run(client("anthropic", body), "anthropic", spare, answers=[BUSY])
    assert [json.loads(each.body)["messages"][1]["role"] for each in sent] == ["system", "user"]


@pytest.mark.parametrize("target", ["anthropic", "bedrock", "bedrock_anthropic"])
@pytest.mark.parametrize("in_one_message", [False, True])
def test_a_shared_opening_keeps_its_cache_mark(target, in_one_message):
    book, asked = ({"type": "text", "text": text, **MARK} for text in ("THE BOOK", "THE QUESTION"))
    contents = [[book, asked]] if in_one_message else [[book], [asked]]
    body = {"model": "m", "messages": [{"role": "user", "content": each} for each in contents]}
    sent, lost = translated("openai_chat", body, target)
    word = "cachePoint" if target == "bedrock" else "cache_control"
    assert [piece.count(word) for piece in sent.split("THE ")] == [0, 1, 1]
    assert not lost


def compacted(summary):
    body = question("openai_responses")
    body["input"].insert(0, {"type": "compaction", "encrypted_content": summary})
    return body


def test_codex_gets_a_compaction_from_another_provider():
    body = tool_loop("openai_responses")
    body["input"].append({"type": "compaction_trigger"})
    status, answer = calling("anthropic")
    answer["content"][-1] |= {"name": "compact_conversation", "input": {"encrypted_content": "A b"}}
    upstream = Upstream("anthropic", MODELS["anthropic"])
    _, (sent,), reply = run(client("openai_responses", body), upstream, answers=[(status, answer)])
    assert [tool["name"] for tool in json.loads(sent.body)["tools"]] == ["compact_conversation"]
    made = [item["encrypted_content"] for item in reply["output"] if item["type"] == "compaction"]
    assert made == ["A b"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_plain_compaction_goes_as_text_and_is_guarded(target):
    guards = [Redact("Brest", on="request")]
    sent, _ = translated("openai_responses", compacted("Low at Brest"), target, requirements=guards)
    assert "Low at [redacted]" in sent
    assert all(each.get("type") != "compaction" for each in objects(json.loads(sent)))


def test_an_encrypted_compaction_goes_only_to_its_own_provider():
    body = compacted("gAAAAabc")
    assert messages("openai_responses", sent_body("openai_responses", body)) == body["input"]
    with pytest.raises(UnsupportedFeatureError, match="go back to it"):
        translated("openai_responses", body, "anthropic")


@pytest.mark.parametrize("wire", WIRES)
def test_gemini_on_the_chat_wire_gets_a_stand_in_for_a_missing_signature(wire):
    sent, _ = translated(wire, tool_loop(wire), "openai_chat", "gemini-3-pro-preview")
    (call,) = json.loads(sent)["messages"][1]["tool_calls"]
    assert call["extra_content"]["google"]["thought_signature"]
    assert "extra_content" not in translated(wire, tool_loop(wire), "openai_chat")[0]


def test_a_cache_mark_on_a_whole_chat_message_is_read():
    body = question("openai_chat")
    body["messages"][0] |= MARK
    assert "cache_control" in translated("openai_chat", body, "anthropic")[0]


def test_a_mark_on_the_tools_alone_is_not_moved_in_silence():
    body = question("anthropic") | {"system": "It is noon."}
    body["tools"][0] |= MARK
    assert "tools[*].cache_control" in translated("anthropic", body, "bedrock")[1]


@pytest.mark.parametrize("target", others("anthropic"))
def test_betas_reach_claude_on_converse_and_are_listed_elsewhere(target):
    headers = {"anthropic-beta": "context-1m-2025-08-07"}
    asking = client("anthropic", question("anthropic"), headers=headers)
    relay, (sent,), _ = run(asking, Upstream(target, TARGETS[target]))
    is_listed = "anthropic-beta" in [loss.what for loss in relay.losses]
    assert (b"context-1m" in sent.body) == (target == "bedrock") == (not is_listed)
