"""The rules for writing a request."""

from typing import Any

from lmwire_conformance.case import Case, Json, request
from lmwire_conformance.catalogue.making import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    FAILED,
    GEMINI,
    OLLAMA,
    RESPONSES,
    Cases,
)
from lmwire_conformance.compare import Want, exactly, holding, lacking, one_of

_MODELS = {
    CHAT: "gpt-5",
    RESPONSES: "gpt-5",
    ANTHROPIC: "claude-sonnet-4-5",
    GEMINI: "gemini-2.5-flash",
    BEDROCK: "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    OLLAMA: "qwen3",
}
_SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
_TOOL = {"type": "function", "name": "tide", "parameters": _SCHEMA}
_FORMAT = {"type": "json_schema", "schema": _SCHEMA}
_REFUSED = {**FAILED, "error_code": "unsupported_feature"}
_PNG = {"type": "image", "media_type": "image/png", "data": "iVBORw0KGgo="}
_CALL = {"type": "tool_call", "id": "call_a", "name": "tide", "input": {"port": "Brest"}}
_SIX = {"type": "text", "text": "Six."}
_MARK = {"type": "ephemeral"}


def _case(rule: str, name: str, target: str, expect: Json, **fields: Any) -> Case:
    """`target` is a dialect, or a preset of Chat. `fields` are the request's."""
    dialect, provider = (target, None) if target in _MODELS else (CHAT, target)
    asked = request(**{"model": _MODELS.get(target, "m"), **fields})
    return Case(
        rule,
        dialect,
        name,
        "request",
        {"outcome": "done", **expect},
        request=asked,
        provider=provider,
    )


def _sends(rule: str, name: str, bodies: Json, **fields: Any) -> Cases:
    for target, body in bodies.items():
        label = name if target in _MODELS else f"{name}-{target}"
        yield _case(rule, label, target, {"body": body}, **fields)


def _at(path: str, value: Any) -> Any:
    """What a body holds at a dotted path, where 0 is a list's only item."""
    for key in reversed(path.split(".")):
        value = [value] if key == "0" else {key: value}
    return value


def _last(value: Any) -> Want:
    wanted = one_of(value)
    return Want(
        f"ending in {wanted.description}",
        lambda items: isinstance(items, list) and any(map(wanted.holds, items[-1:])),
    )


def _history(answer: list[Json], **result: Any) -> list[Json]:
    """A question, an answer that ends in a call, and that call's result."""
    outcome = {"type": "tool_result", "id": "call_a", "content": [_SIX], **result}
    later = [{"role": "assistant", "parts": answer}, {"role": "tool", "parts": [outcome]}]
    return [*request()["messages"], *later]


def _thinks(**config: Any) -> Any:
    return _at("generationConfig.thinkingConfig", config)


def reasoning_off() -> Cases:
    off = {"reasoning": {"effort": "off"}}
    bodies = {
        RESPONSES: _at("reasoning.effort", "none"),
        CHAT: {"reasoning_effort": "none"},
        "groq": {"reasoning_effort": "none"},
        "vllm": {"reasoning_effort": "none"},
        "openrouter": _at("reasoning.enabled", False),
        "deepseek": _at("thinking.type", "disabled"),
        GEMINI: _thinks(thinkingBudget=0),
        ANTHROPIC: {"thinking": None},
    }
    yield from _sends("MAP-5", "off", bodies, config=off)
    visible = {"adaptations": holding("config.reasoning")}
    yield _case("MAP-5", "no-switch", GEMINI, visible, model="gemini-3-flash-preview", config=off)
    yield _case("MAP-5", "no-switch-xai", "xai", visible, model="grok-4", config=off)


def caching() -> Cases:
    def cached(name: str, cache: Json, bodies: Json, **fields: Any) -> Cases:
        return _sends("MAP-6", name, bodies, system="Be brief.", config={"cache": cache}, **fields)

    yield from _sends(
        "MAP-6", "unset", dict.fromkeys(_MODELS, lacking("cache")), system="Be brief."
    )
    yield from cached("off", {"mode": "off"}, {ANTHROPIC: lacking("cache")})
    system = {ANTHROPIC: _at("system.0.cache_control", _MARK)}
    yield from cached("auto", {"mode": "auto"}, {**system, RESPONSES: lacking("cache")})
    yield from cached("stable", {"prefix": "stable"}, system)
    message = {ANTHROPIC: _at("messages.0.content.0.cache_control", _MARK)}
    yield from cached("history", {"prefix": "history"}, message)
    yield from cached("until-index", {"prefix_until_index": 0}, message)
    day = dict.fromkeys((CHAT, RESPONSES), _at("prompt_cache_retention", "24h"))
    hour = {ANTHROPIC: _at("system.0.cache_control.ttl", "1h")}
    yield from cached("long", {"retention": "long"}, day | hour)
    keyed = dict.fromkeys((CHAT, RESPONSES, "openrouter"), _at("prompt_cache_key", "k"))
    yield from cached("key", {"key": "k"}, keyed)
    explicit = {RESPONSES: _at("prompt_cache_options.mode", "explicit")}
    yield from cached("explicit-off", {"mode": "off"}, explicit, model="gpt-5.6")


def reasoning() -> Cases:
    def asked(name: str, settings: Json, bodies: Json, **fields: Any) -> Cases:
        config = {"reasoning": {"effort": "low", **settings}, "max_tokens": 100}
        return _sends("MAP-7", name, bodies, config=config, **fields)

    silent = {"reasoning": None, "reasoning_effort": None, "thinking": None}
    yield from _sends("MAP-7", "unset", dict.fromkeys((CHAT, RESPONSES, ANTHROPIC), silent))
    levels = {RESPONSES: _at("reasoning.effort", "low"), CHAT: {"reasoning_effort": "low"}}
    claude = {"thinking": {"budget_tokens": 2048}, "max_tokens": 2148}
    yield from asked(
        "effort", {}, {**levels, ANTHROPIC: claude, GEMINI: _thinks(thinkingBudget=2048)}
    )
    yield from asked(
        "adaptive", {}, {ANTHROPIC: _at("output_config.effort", "low")}, model="claude-opus-4-6"
    )
    yield from asked(
        "level",
        {},
        {GEMINI: _thinks(thinkingLevel=one_of("low", "LOW"))},
        model="gemini-3-flash-preview",
    )
    budgets = {ANTHROPIC: _at("thinking.budget_tokens", 3000), GEMINI: _thinks(thinkingBudget=3000)}
    yield from asked("budget", {"thinking_budget": 3000}, budgets)
    summaries = {RESPONSES: _at("reasoning.summary", "auto"), GEMINI: _thinks(includeThoughts=True)}
    yield from asked("summary", {"summary": "auto"}, summaries)
    yield from _sends("MAP-7", "ceiling", {ANTHROPIC: {"max_tokens": 64000}})


def replayed_thinking() -> Cases:
    def state(provider: str, kind: str, **data: str) -> Json:
        return {"continuation": [{"provider": provider, "kind": kind, "data": data}]}

    thought = {"type": "thinking", "text": "Hm."}
    signed = thought | state(ANTHROPIC, "thinking_signature", signature="sig==")
    block = {"type": "thinking", "thinking": "Hm.", "signature": "sig=="}
    item = {"id": "rs_1", "encrypted_content": "sig=="}
    hidden = thought | {"text": ""} | state("openai", "reasoning_item", **item)
    call = _CALL | state(GEMINI, "thought_signature", value="sig==")
    rows: list[tuple[str, str, list[Json], str, Any]] = [
        ("signed", ANTHROPIC, [signed, _CALL], "messages", {"content": [block, {}]}),
        ("stateless", ANTHROPIC, [thought, _CALL], "messages", {"content": [{"type": "text"}, {}]}),
        ("signed-call", GEMINI, [call], "contents", _at("parts.0.thoughtSignature", "sig==")),
    ]
    for name, dialect, answer, key, sent in rows:
        body = {dialect: {key: [{}, sent, {}]}}
        yield from _sends("MAP-7", f"replay-{name}", body, messages=_history(answer), tools=[_TOOL])
    body = {RESPONSES: {"input": [{}, {"type": "reasoning", **item, "summary": []}, {}, {}]}}
    yield from _sends("MAP-7", "replay-item", body, messages=_history([hidden, _CALL]))


def choices_and_formats() -> Cases:
    schema = exactly(_SCHEMA)
    formats = {
        RESPONSES: _at(
            "text.format", {"type": "json_schema", "name": "response", "schema": schema}
        ),
        CHAT: _at("response_format.json_schema.schema", schema),
        ANTHROPIC: _at("output_config.format.schema", schema),
        GEMINI: _at("generationConfig.responseMimeType", "application/json"),
        OLLAMA: {"format": schema},
    }
    yield from _sends("MAP-8", "json-schema", formats, config={"response_format": _FORMAT})
    loose = {"response_format": {"type": "json_object"}}
    objects = {CHAT: loose, RESPONSES: _at("text.format.type", "json_object")}
    yield from _sends("MAP-8", "json-object", objects, config=loose)
    yield _case("MAP-8", "json-object", ANTHROPIC, _REFUSED, config=loose)
    required = {
        **dict.fromkeys((CHAT, RESPONSES), _at("tool_choice", "required")),
        ANTHROPIC: _at("tool_choice.type", "any"),
        GEMINI: _at("toolConfig.functionCallingConfig.mode", "ANY"),
        BEDROCK: _at("toolConfig.toolChoice.any", {}),
    }
    choice = {"tool_choice": {"mode": "required"}}
    yield from _sends("MAP-8", "required", required, tools=[_TOOL], config=choice)
    forced = {"tool_choice": {"mode": "required", "allowed": ["tide"]}, "response_format": _FORMAT}
    yield _case("MAP-8", "forced-with-format-xai", "xai", _REFUSED, tools=[_TOOL], config=forced)


def content() -> Cases:
    def result(name: str, bodies: Json, **fields: Any) -> Cases:
        return _sends("MAP-10", name, bodies, messages=_history([_CALL], **fields), tools=[_TOOL])

    def answers(response: Any) -> Json:
        return {"contents": _last(_at("parts.0.functionResponse", response))}

    image = {"content": [_SIX, _PNG]}
    blocks = [{"type": "text"}, {"type": "image"}]
    native = {
        ANTHROPIC: {
            "messages": _last(_at("content.0", {"tool_use_id": "call_a", "content": blocks}))
        },
        RESPONSES: {"input": _last({"output": [{"type": "input_text"}, {"type": "input_image"}]})},
    }
    yield from result("result-image", native, **image)
    body = {GEMINI: answers({"parts": holding(_PNG["data"])})}
    yield from _sends(
        "MAP-10",
        "result-image",
        body,
        model="gemini-3-flash-preview",
        messages=_history([_CALL], **image),
    )
    for target in (CHAT, "groq", "deepseek"):
        messages = _history([_CALL], **image)
        yield _case("MAP-10", f"result-image-refused-{target}", target, _REFUSED, messages=messages)
    errors = {
        ANTHROPIC: {"messages": _last(_at("content.0.is_error", True))},
        GEMINI: answers({"name": "tide", "response": {"error": holding("Six.")}}),
        CHAT: {"messages": _last({"tool_call_id": "call_a", "content": "[error] Six."})},
        RESPONSES: {"input": _last({"call_id": "call_a", "output": "[error] Six."})},
    }
    yield from result("result-error", errors, is_error=True)
    yield _case("MAP-10", "result-of-no-call", GEMINI, FAILED, messages=_history([_SIX]))
    shown = dict.fromkeys(_MODELS, holding(_PNG["data"]))
    yield from _sends("MAP-10", "user-image", shown, messages=[{"role": "user", "parts": [_PNG]}])
    video = [{"role": "user", "parts": [{**_PNG, "type": "video", "media_type": "video/mp4"}]}]
    for dialect in (CHAT, ANTHROPIC):
        yield _case("MAP-10", "user-video", dialect, _REFUSED, messages=video)


def adaptations() -> Cases:
    rows: list[tuple[str, str, str, Any, Json]] = [
        ("dropped", ANTHROPIC, "seed", 7, {"seed": None}),
        ("clamped", ANTHROPIC, "temperature", 1.5, {"temperature": 1}),
        ("satisfied", ANTHROPIC, "store", False, {"store": None}),
        ("client_side", RESPONSES, "stop", ["."], {"stop": None}),
    ]
    for action, dialect, setting, value, body in rows:
        expect = {"adaptations": {f"config.{setting}": action}, "body": body}
        yield _case("MAP-13", action, dialect, expect, config={setting: value})
    yield _case(
        "MAP-13", "defaulted", ANTHROPIC, {"adaptations": {"config.max_tokens": "defaulted"}}
    )
    concise = {"reasoning": {"effort": "low", "summary": "concise"}}
    expect = {"adaptations": {"config.reasoning.summary": "substituted"}}
    yield _case("MAP-13", "substituted", GEMINI, expect, config=concise)
    for dialect in _MODELS:
        expect = {"adaptations": exactly({}), "body": holding("321")}
        yield _case("MAP-13", "respelt", dialect, expect, config={"max_tokens": 321})
    yield from _sends("MAP-22", "still-sent", {"tinker": {"stop": [" 7"]}}, config={"stop": [" 7"]})


def schemas() -> Cases:
    def holder(port: Any) -> Json:
        return {"type": "object", "properties": {"port": port}}

    for name, schema, is_json_schema in [
        ("plain", _SCHEMA, False),
        ("keyword-as-name", {"type": "object", "properties": {"$ref": {"type": "string"}}}, False),
        ("keyword-in-default", holder({"type": "object", "default": {"const": 1}}), False),
        ("other-keyword", {**_SCHEMA, "additionalProperties": False}, True),
        ("list-of-types", holder({"type": ["string", "null"]}), True),
        ("number-in-enum", holder({"type": "array", "items": {"enum": [1, 2]}}), True),
        ("boolean-node", holder({"anyOf": [True]}), True),
    ]:
        sent = (None, exactly(schema)) if is_json_schema else (exactly(schema), None)
        body = {
            "generationConfig": dict(
                zip(("responseSchema", "responseJsonSchema"), sent, strict=True)
            ),
            **_at(
                "tools.0.functionDeclarations.0",
                dict(zip(("parameters", "parametersJsonSchema"), sent, strict=True)),
            ),
        }
        config = {"response_format": {**_FORMAT, "schema": schema}}
        tools = [{**_TOOL, "parameters": schema}]
        yield from _sends("MAP-16", name, {GEMINI: body}, config=config, tools=tools)


def descriptions() -> Cases:
    for name, tool, body in [
        ("absent", _TOOL, lacking("description")),
        ("empty", {**_TOOL, "description": ""}, lacking("description")),
        ("given", {**_TOOL, "description": " Tides. "}, holding(" Tides. ")),
    ]:
        yield from _sends("MAP-17", name, dict.fromkeys(_MODELS, body), tools=[tool])


def vital_settings() -> Cases:
    serial = {"tool_choice": {"mode": "auto", "parallel": False}}
    refused = {**_REFUSED, "feature": holding("tool_choice")}
    for dialect in (GEMINI, BEDROCK, OLLAMA):
        yield _case("LW-17", "one-call-at-most", dialect, refused, tools=[_TOOL], config=serial)
    refused = {**_REFUSED, "feature": holding("response_format")}
    yield _case(
        "LW-17", "schema-deepseek", "deepseek", refused, config={"response_format": _FORMAT}
    )


GROUPS = (
    reasoning_off,
    caching,
    reasoning,
    replayed_thinking,
    choices_and_formats,
    content,
    adaptations,
    schemas,
    descriptions,
    vital_settings,
)
