"""The rule for reading a client's request."""

import json

from lmwire_conformance.cases.case import Case, Json
from lmwire_conformance.cases.catalogue.making import (
    ANTHROPIC,
    CALL_PART,
    CHAT,
    FAILED,
    GEMINI,
    RESPONSES,
    SCHEMA,
    TOOL,
    Cases,
    history,
)
from lmwire_conformance.cases.compare import holding

_ASKED = "When is low tide?"
_QUESTION = {"role": "user", "content": _ASKED}
_ARGUMENTS = json.dumps(CALL_PART["input"])
_PNG = "iVBORw0KGgo="
_DATA_URL = f"data:image/png;base64,{_PNG}"
_SMALLEST: dict[str, Json] = {
    CHAT: {"model": "m", "messages": [_QUESTION]},
    RESPONSES: {"model": "m", "input": [_QUESTION]},
    ANTHROPIC: {"model": "m", "max_tokens": 100, "messages": [_QUESTION]},
    GEMINI: {"contents": [{"role": "user", "parts": [{"text": _ASKED}]}]},
}


def _cases(name: str, expect: Json, fields: dict[str, Json]) -> Cases:
    """`fields` are added to the smallest body of each dialect that they are given for."""
    for dialect, added in fields.items():
        body = json.dumps(_SMALLEST[dialect] | added).encode()
        yield Case("MAP-12", dialect, f"reading-{name}", "incoming", expect, body)


def _reads_as(**request: object) -> Json:
    return {"outcome": "done", "request": request}


def tool_loop() -> Cases:
    call, function = (
        {"name": "tide", "arguments": _ARGUMENTS},
        {"name": "tide", "parameters": SCHEMA},
    )
    chat_call = {"id": "call_a", "type": "function", "function": call}
    chat = [
        {"role": "system", "content": "Be brief."},
        _QUESTION,
        {"role": "assistant", "content": None, "tool_calls": [chat_call]},
        {"role": "tool", "tool_call_id": "call_a", "content": "Six."},
    ]
    responses = [
        _QUESTION,
        {"type": "function_call", "call_id": "call_a", **call},
        {"type": "function_call_output", "call_id": "call_a", "output": "Six."},
    ]
    result = {"type": "tool_result", "tool_use_id": "call_a", "content": "Six."}
    anthropic = [
        _QUESTION,
        {"role": "assistant", "content": [{**CALL_PART, "type": "tool_use"}]},
        {"role": "user", "content": [result]},
    ]
    named = {"id": "call_a", "name": "tide"}
    gemini = [
        *_SMALLEST[GEMINI]["contents"],
        {"role": "model", "parts": [{"functionCall": {**named, "args": CALL_PART["input"]}}]},
        {
            "role": "user",
            "parts": [{"functionResponse": {**named, "response": {"output": "Six."}}}],
        },
    ]
    fields: dict[str, Json] = {
        CHAT: {"messages": chat, "tools": [{"type": "function", "function": function}]},
        RESPONSES: {"instructions": "Be brief.", "input": responses, "tools": [TOOL]},
        ANTHROPIC: {
            "system": "Be brief.",
            "messages": anthropic,
            "tools": [{"name": "tide", "input_schema": SCHEMA}],
        },
        GEMINI: {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "contents": gemini,
            "tools": [{"functionDeclarations": [function]}],
        },
    }
    expect = _reads_as(model="m", system="Be brief.", messages=history([CALL_PART]), tools=[TOOL])
    return _cases("tool-loop", expect, fields)


def image() -> Cases:
    def said(block: Json) -> list[Json]:
        return [{"role": "user", "content": [block]}]

    source = {"type": "base64", "media_type": "image/png", "data": _PNG}
    fields: dict[str, Json] = {
        CHAT: {"messages": said({"type": "image_url", "image_url": {"url": _DATA_URL}})},
        RESPONSES: {"input": said({"type": "input_image", "image_url": _DATA_URL})},
        ANTHROPIC: {"messages": said({"type": "image", "source": source})},
        GEMINI: {
            "contents": [{"parts": [{"inlineData": {"mimeType": "image/png", "data": _PNG}}]}]
        },
    }
    part = {"type": "image", "media_type": "image/png", "data": _PNG}
    return _cases("image", _reads_as(messages=[{"parts": [part]}]), fields)


def settings() -> Cases:
    format, named = {"type": "json_schema", "schema": SCHEMA}, {"name": "port", "schema": SCHEMA}
    fields: dict[str, Json] = {
        CHAT: {
            "max_completion_tokens": 50,
            "reasoning_effort": "low",
            "response_format": {"type": "json_schema", "json_schema": named},
        },
        RESPONSES: {
            "max_output_tokens": 50,
            "reasoning": {"effort": "low"},
            "text": {"format": format | named},
        },
        ANTHROPIC: {
            "max_tokens": 50,
            "thinking": {"type": "adaptive"},
            "output_config": {"effort": "low", "format": format},
        },
        GEMINI: {
            "generationConfig": {
                "maxOutputTokens": 50,
                "thinkingConfig": {"thinkingLevel": "LOW"},
                "responseMimeType": "application/json",
                "responseJsonSchema": SCHEMA,
            }
        },
    }
    config = {"max_tokens": 50, "reasoning": {"effort": "low"}, "response_format": format}
    return _cases("settings", _reads_as(config=config), fields)


def what_has_no_place() -> Cases:
    refused = {**FAILED, "error_code": "unsupported_feature"}
    several: dict[str, Json] = {CHAT: {"n": 2}, GEMINI: {"generationConfig": {"candidateCount": 2}}}
    yield from _cases("several-answers", refused, several)
    held = {RESPONSES: "previous_response_id", ANTHROPIC: "container", GEMINI: "cachedContent"}
    for dialect, field in held.items():
        expect = {**refused, "message": holding(field)}
        yield from _cases("stored-state", expect, {dialect: {field: "kept-1"}})
    unknown = {dialect: {"tidal_bias": 1} for dialect in _SMALLEST}
    yield from _cases("unknown-field", {"accounted_for": holding("tidal_bias")}, unknown)


GROUPS = (tool_loop, image, settings, what_has_no_place)
