"""One request for each wire that uses most of what the wire has, and ways to walk through JSON."""
# ruff: noqa: E501

import json

from lmwire import read_request

WIRES = ("openai_chat", "openai_responses", "anthropic", "gemini")
GEMINI_PATH = "/v1beta/models/gemini-2.5-flash:generateContent"
PNG = "iVBORw0KGgo="
PDF = "JVBERi0xLjQ="
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
MARK = {"cache_control": {"type": "ephemeral"}}
QUESTION = {"role": "user", "content": "When is low tide?"}
SMALLEST = {
    "openai_chat": {"model": "m", "messages": [QUESTION]},
    "openai_responses": {"model": "m", "input": [QUESTION]},
    "anthropic": {"model": "m", "max_tokens": 100, "messages": [QUESTION]},
    "gemini": {"contents": [{"role": "user", "parts": [{"text": "When is low tide?"}]}]},
}

CHAT = {
    "model": "m",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [
            {"type": "text", "text": "When is low tide?", **MARK},
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}", "detail": "low"}},
            {"type": "file", "file": {"filename": "tides.pdf", "file_data": PDF}},
        ]},
        {"role": "assistant", "content": "Looking.", "reasoning_content": "A table.", "tool_calls": [
            {"id": "a", "type": "function", "function": {"name": "tide", "arguments": '{"port":"Brest"}'}},
            {"id": "b", "type": "custom", "custom": {"name": "note", "input": "ask again"}},
        ]},
        {"role": "tool", "tool_call_id": "a", "content": "Six."},
        {"role": "tool", "tool_call_id": "b", "content": [{"type": "text", "text": "Noted."}]},
    ],
    "tools": [
        {"type": "function", "function": {"name": "tide", "description": "Tides", "parameters": SCHEMA, "strict": True}},
        {"type": "custom", "custom": {"name": "note", "format": {"type": "grammar", "grammar": {"syntax": "regex", "definition": "[a-z ]+"}}}},
    ],
    "tool_choice": {"type": "function", "function": {"name": "tide"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "port", "schema": SCHEMA, "strict": True}},
    "max_completion_tokens": 100, "temperature": 0.5, "stop": ["END"], "seed": 7, "user": "ann",
    "reasoning_effort": "low", "logprobs": True, "top_logprobs": 2, "n": 1,
    "stream": True, "stream_options": {"include_usage": True},
}  # fmt: skip

# In the manner of the Codex CLI.
RESPONSES = {
    "model": "m",
    "instructions": "Be brief.",
    "input": [
        {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Stay in the folder."}]},
        {"role": "user", "content": [
            {"type": "input_text", "text": "When is low tide?"},
            {"type": "input_image", "image_url": "https://example.com/chart.jpg", "detail": "high"},
            {"type": "input_file", "filename": "tides.pdf", "file_data": f"data:application/pdf;base64,{PDF}"},
        ]},
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "A table."}], "encrypted_content": "sealed"},
        {"type": "message", "role": "assistant", "phase": "commentary", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "call_id": "a", "name": "tide", "namespace": "harbour", "arguments": '{"port":"Brest"}'},
        {"type": "custom_tool_call", "call_id": "b", "name": "apply_patch", "input": "*** Begin Patch"},
        {"type": "local_shell_call", "call_id": "c", "action": {"type": "exec", "command": ["ls"]}},
        {"type": "tool_search_call", "call_id": "d", "execution": "client", "arguments": {"query": "moon"}},
        {"type": "function_call_output", "call_id": "a", "output": "Six."},
        {"type": "custom_tool_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "Patched."}]},
        {"type": "local_shell_call_output", "id": "c", "output": "tides.txt"},
        {"type": "tool_search_output", "call_id": "d", "execution": "client", "tools": [{"type": "function", "name": "moon"}]},
    ],
    "tools": [
        {"type": "namespace", "name": "harbour", "description": "Harbour data.", "tools": [
            {"type": "function", "name": "tide", "description": "In harbour", "parameters": SCHEMA},
            {"type": "function", "name": "berth", "parameters": SCHEMA},
        ]},
        {"type": "function", "name": "tide", "description": "At sea", "parameters": SCHEMA, "strict": False},
        {"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}},
        {"type": "local_shell"},
        {"type": "tool_search", "execution": "client", "description": "Finds tools.", "parameters": SCHEMA},
        {"type": "web_search", "external_web_access": False},
    ],
    "tool_choice": "auto", "parallel_tool_calls": True, "store": False, "stream": True,
    "reasoning": {"effort": "medium", "summary": "auto"}, "include": ["reasoning.encrypted_content"],
    "prompt_cache_key": "thread-1", "text": {"verbosity": "low"}, "client_metadata": {"window": "1"},
}  # fmt: skip

# In the manner of Claude Code.
ANTHROPIC = {
    "model": "m",
    "system": [{"type": "text", "text": "Be brief.", **MARK}, {"type": "text", "text": "Use tools.", **MARK}],
    "messages": [
        {"role": "user", "content": [
            {"type": "text", "text": "When is low tide?"},
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
            {"type": "document", "title": "Tides", "citations": {"enabled": True}, "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
            {"type": "document", "context": "From the office.", "source": {"type": "content", "content": [{"type": "text", "text": "Closed today."}]}},
            {"type": "search_result", "source": "https://example.com/", "title": "Brest", "content": [{"type": "text", "text": "A port."}]},
        ]},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "A table.", "signature": "signed"},
            {"type": "redacted_thinking", "data": "sealed"},
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
            {"type": "text", "text": "Looking."},
            {"type": "tool_use", "id": "a", "name": "tide", "input": {"port": "Brest"}},
            {"type": "tool_use", "id": "b", "name": "tide", "input": {"port": "Cork"}},
        ]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "Six."}, {"type": "tool_reference", "tool_name": "moon"}]},
            {"type": "tool_result", "tool_use_id": "b", "content": "No such port.", "is_error": True},
            {"type": "text", "text": "Go on.", "cache_control": {"type": "ephemeral", "ttl": "1h"}},
        ]},
    ],
    "tools": [{"name": "tide", "description": "Tides", "input_schema": SCHEMA, "input_examples": [{"port": "Oban"}]}],
    "tool_choice": {"type": "auto"}, "max_tokens": 32000, "stop_sequences": ["END"], "stream": True,
    "thinking": {"type": "enabled", "budget_tokens": 31999}, "metadata": {"user_id": "ann"},
    "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
}  # fmt: skip

GEMINI = {
    "system_instruction": {"parts": {"text": "Be brief."}},
    "contents": [
        {"parts": [
            {"text": "When is low tide?"},
            {"inline_data": {"mime_type": "image/png", "data": "-_-_"}},
            {"fileData": {"mimeType": "image/jpeg", "fileUri": "https://example.com/chart"}},
        ]},
        {"role": "model", "parts": [
            {"text": "A table.", "thought": True},
            {"executableCode": {"language": "PYTHON", "code": "print(6)"}},
            {"functionCall": {"name": "tide", "args": {"port": "Brest"}}, "thoughtSignature": "signed"},
        ]},
        {"role": "model", "parts": [{"functionCall": {"name": "moon"}}, {"functionCall": {"name": "tide", "args": {"port": "Cork"}}}]},
        {"role": "user", "parts": [
            {"functionResponse": {"name": "moon", "response": {"phase": "full"}}},
            {"functionResponse": {"name": "tide", "response": {"output": "Six."}}},
            {"functionResponse": {"name": "tide", "response": {"error": "No such port."}}},
        ]},
    ],
    "tools": [{"functionDeclarations": [
        {"name": "tide", "description": "Tides", "parameters": {"type": "OBJECT", "properties": {"port": {"type": "STRING"}}, "required": ["port"]}},
        {"name": "moon"},
    ]}],
    "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["tide"]}},
    "generationConfig": {
        "maxOutputTokens": 4000, "topK": 40.0, "stopSequences": ["END"], "responseMimeType": "application/json",
        "responseJsonSchema": SCHEMA, "thinkingConfig": {"thinking_budget": 2048, "include_thoughts": True},
    },
}  # fmt: skip

SAMPLES = dict(zip(WIRES, (CHAT, RESPONSES, ANTHROPIC, GEMINI), strict=True))


def read(wire, body=None, **fields):
    """Read `body`, or else the smallest request, with `fields` added."""
    text = json.dumps((SMALLEST[wire] if body is None else body) | fields).encode()
    return read_request(wire, text, path=GEMINI_PATH if wire == "gemini" else None)


def lost(incoming):
    return [loss.what for loss in incoming.losses]


def nodes(value, path=(), opaque=()):
    """Every value inside some JSON with its path, without entering the keys in `opaque`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), item
            if key not in opaque:
                yield from nodes(item, (*path, key), opaque)


def replaced(value, path, new):
    """A copy with `new` at `path`."""
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy
