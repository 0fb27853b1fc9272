"""`ClientRequest.rewritten` reaches every piece of text in a body, and nothing else."""

import json
from base64 import b64encode

import pytest

from lmwire import ClientRequest, LMWireError, ThinkingPart, ToolCallPart
from tests.core.server.read_request.test_real_requests import accepted
from tests.core.server.relay.hops import WIRES, client
from tests.support import needs_recordings


def mask(text):
    return text.replace("ann@x.io", "EMAIL_1").replace("4111111111111111", "CARD_1")


def bodies(value, card):
    """A body for each wire, with `value` wherever it must be rewritten."""
    kept = "ann@x.io"
    file = b64encode(f"Dear {value}".encode()).decode()
    picture = b64encode(f"Dear {kept}".encode()).decode()
    data = {"id": value, "type": [value], value: {"signature": value}, "card": card}
    unknown = {"type": "contact", "name": value, "customer_id": value, "data": [{"url": value}]}
    schema = {"const": value, "enum": [value], "pattern": kept}
    png = {"media_type": "image/png", "data": picture}
    url = f"data:text/plain;base64,{file}"
    return {
        "anthropic": {
            "model": kept,
            "system": [{"type": "text", "text": value}],
            "tools": [{"name": kept, "description": value, "input_schema": schema}],
            "mcp_servers": [{"authorization_token": kept}],
            "messages": [
                {"role": "user", "content": [
                    {"type": "document", "title": value, "source": {"type": "text", "data": value}},
                    {"type": "image", "source": {"type": "base64", **png}},
                    {"type": "image", "source": {"type": "url", "url": f"https://x.io/{value}"}},
                    unknown,
                ]},
                {"role": "assistant", "content": [
                    {"type": "thinking", "thinking": kept, "signature": kept},
                    {"type": "thinking", "thinking": value, "signature": ""},
                    {"type": "redacted_thinking", "data": kept},
                    {"type": "tool_use", "id": kept, "name": kept, "input": data},
                ]},
                {"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": kept, "content": value},
                ]},
            ],
        },
        "gemini": {
            "system_instruction": {"parts": [{"text": value}]},
            "contents": [
                {"parts": [
                    {"inline_data": {"mime_type": "text/csv", "data": file}},
                    {"inlineData": {"mimeType": "image/png", "data": picture}},
                    {"fileData": {"fileUri": f"gs://{value}"}},
                    {"novelty": unknown},
                ]},
                {"role": "model", "parts": [
                    {"text": kept, "thought": True, "thoughtSignature": kept},
                    {"functionCall": {"name": kept, "args": data}, "thoughtSignature": kept},
                ]},
                {"parts": [{"functionResponse": {"name": kept, "id": kept, "response": data}}]},
            ],
        },
        "openai_chat": {
            "model": kept,
            "documents": [{"text": value}],
            "prediction": {"type": "content", "content": value},
            "messages": [
                {"role": "user", "name": value, "content": [
                    {"type": "file", "file": {"file_data": url}},
                    {"type": "file", "file": {"filename": "a.txt", "file_data": file}},
                    {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}},
                    {"type": "input_audio", "input_audio": {"data": picture, "format": "wav"}},
                    unknown,
                ]},
                {"role": "assistant", "reasoning_content": value,
                 "reasoning_details": [{"type": "reasoning.text", "text": kept, "signature": kept}],
                 "tool_calls": [
                    {"id": kept, "function": {"name": kept, "arguments": compact(data)}},
                    {"id": kept, "function": {"name": kept, "arguments": f'{{"to": "{value}'}},
                    {"id": kept, "type": "custom", "custom": {"name": kept, "input": value}},
                ]},
                {"role": "tool", "tool_call_id": kept, "name": kept, "content": value},
            ],
        },
        "openai_responses": {
            "model": kept,
            "instructions": value,
            "previous_response_id": kept,
            "prompt": {"id": kept, "variables": {"to": value, "role": value, "id": value}},
            "input": [
                {"role": "user", "content": [{"type": "input_file", "file_data": url}]},
                {"type": "reasoning", "encrypted_content": kept, "summary": [{"text": kept}]},
                {"type": "function_call", "name": kept, "arguments": compact(data)},
                {"type": "function_call_output", "call_id": kept, "output": value},
                {"type": "shell_call", "call_id": kept, "action": {"commands": [value]}},
                {"type": "local_shell_call", "action": {"env": {"role": value}}},
                unknown,
            ],
        },
    }  # fmt: skip


def compact(value):
    return json.dumps(value, separators=(",", ":"))


@pytest.mark.parametrize("wire", WIRES)
def test_text_is_rewritten_and_nothing_else(wire):
    given = client(wire, bodies("ann@x.io", 4111111111111111)[wire], headers={"a": "b"})
    rewritten = given.rewritten(mask)
    assert json.loads(rewritten.body) == bodies("EMAIL_1", "CARD_1")[wire]
    assert (rewritten.path, rewritten.headers) == (given.path, given.headers)
    assert given.rewritten(str) is given


@pytest.mark.parametrize(
    "message",
    [
        r'{"role":"user","content":"ann\u0040x.io"}',
        r'{"role":"user","content":"ann@x.io","content":"Hi"}',
        r'{"role":"user","content":"ann@x.io","content":"\u003a"}',
        r'{"tool_calls":[{"function":{"arguments":"{\"to\":\"ann\\u0040x.io\"}"}}]}',
        r'{"tool_calls":[{"function":{"arguments":"{\"to\":\"ann@x.io\",\"to\":1}"}}]}',
        r'{"content":[{"file":{"file_data":"data:text/plain,ann%40x.io"}}]}',
    ],
)
def test_neither_an_escape_nor_a_repeated_key_hides_text(message):
    body = f'{{"model":"m","messages":[{message}]}}'.encode()
    assert b"ann" not in client("openai_chat", body).rewritten(mask).body


@needs_recordings
@pytest.mark.parametrize("wire", WIRES)
def test_real_requests_read_the_same_but_for_their_text(wire):
    def parts(request):
        return [part for message in request.read().request.messages for part in message.parts]

    compared = 0
    for body, path, _ in accepted(wire)[1:]:
        try:
            given = ClientRequest(wire, json.dumps(body).encode(), path=path)
            before = parts(given)
        except LMWireError:
            continue
        rewritten = given.rewritten(lambda text: text.replace("e", "é"))
        assert settings(rewritten) == settings(given)
        for old, new in zip(before, parts(rewritten), strict=True):
            if isinstance(old, ToolCallPart):
                assert (old.id, old.name, old.continuation) == (new.id, new.name, new.continuation)
            elif old.type == "text":
                assert new.text == old.text.replace("e", "é") or "Tools found" in old.text
            elif old.type in ("image", "audio", "video"):
                assert (new.data, new.file_id) == (old.data, old.file_id)
                assert (new.url or "").replace("é", "e") == (old.url or "")
            elif isinstance(old, ThinkingPart) and wire == "anthropic" and old.continuation:
                assert new == old
        compared += 1
    assert compared > 300


def settings(request):
    """A request's settings, with the descriptions in them as they were."""
    return repr(request.read().request.config).replace("é", "e")
