"""MAP's rules for writing a request."""

from typing import Any

from lmwire_conformance.cases.case import Json
from lmwire_conformance.cases.catalogue.making import (
    ANTHROPIC,
    BEDROCK,
    CALL_PART,
    CHAT,
    FAILED,
    GEMINI,
    INTERACTIONS,
    INVOKE,
    MODELS,
    OLLAMA,
    RESPONSES,
    SCHEMA,
    SIX,
    TOOL,
    Cases,
    at,
    built,
    history,
    sends,
)
from lmwire_conformance.cases.compare import Want, exactly, holding, lacking, one_of

# The rules for asking for reasoning, and for sending it back.


def _thinks(**config: object) -> Any:
    return at("generationConfig.thinkingConfig", config)


def reasoning_off() -> Cases:
    off = {"reasoning": {"effort": "off"}}
    bodies = {
        "groq": {"reasoning_effort": "none"},
        "vllm": {"reasoning_effort": "none"},
        "openrouter": at("reasoning.enabled", False),
        "deepseek": at("thinking.type", "disabled"),
        GEMINI: _thinks(thinkingBudget=0),
        ANTHROPIC: {"thinking": None},
    }
    yield from sends("MAP-5", "off", bodies, config=off)
    own = {RESPONSES: at("reasoning.effort", "none"), CHAT: {"reasoning_effort": "none"}}
    yield from sends("MAP-5", "off", own, model="gpt-5.2", config=off)  # GPT-5 cannot stop
    visible = {"adaptations": holding("config.reasoning")}
    yield built("MAP-5", "no-switch", GEMINI, visible, model="gemini-3-flash-preview", config=off)
    yield built("MAP-5", "no-switch-xai", "xai", visible, model="grok-4", config=off)


def reasoning() -> Cases:
    def asked(name: str, settings: Json, bodies: Json, **fields: object) -> Cases:
        config = {"reasoning": {"effort": "low", **settings}, "max_tokens": 100}
        return sends("MAP-7", name, bodies, config=config, **fields)

    silent = {"reasoning": None, "reasoning_effort": None, "thinking": None}
    yield from sends("MAP-7", "unset", dict.fromkeys((CHAT, RESPONSES, ANTHROPIC), silent))
    levels = {RESPONSES: at("reasoning.effort", "low"), CHAT: {"reasoning_effort": "low"}}
    claude = {"thinking": {"budget_tokens": 2048}, "max_tokens": 2148}
    yield from asked(
        "effort", {}, {**levels, ANTHROPIC: claude, GEMINI: _thinks(thinkingBudget=2048)}
    )
    yield from asked(
        "adaptive", {}, {ANTHROPIC: at("output_config.effort", "low")}, model="claude-opus-4-6"
    )
    yield from asked(
        "level",
        {},
        {GEMINI: _thinks(thinkingLevel=one_of("low", "LOW"))},
        model="gemini-3-flash-preview",
    )
    yield from asked("level", {}, {INTERACTIONS: at("generation_config.thinking_level", "low")})
    budgets = {ANTHROPIC: at("thinking.budget_tokens", 3000), GEMINI: _thinks(thinkingBudget=3000)}
    yield from asked("budget", {"thinking_budget": 3000}, budgets)
    summaries = {RESPONSES: at("reasoning.summary", "auto"), GEMINI: _thinks(includeThoughts=True)}
    yield from asked("summary", {"summary": "auto"}, summaries)
    yield from sends("MAP-7", "ceiling", {ANTHROPIC: {"max_tokens": 64000}})


def replayed_thinking() -> Cases:
    def state(provider: str, kind: str, **data: str) -> Json:
        return {"continuation": [{"provider": provider, "kind": kind, "data": data}]}

    thought = {"type": "thinking", "text": "Hm."}
    signed = thought | state(ANTHROPIC, "thinking_signature", signature="sig==")
    block = {"type": "thinking", "thinking": "Hm.", "signature": "sig=="}
    item = {"id": "rs_1", "encrypted_content": "sig=="}
    hidden = thought | {"text": ""} | state("openai", "reasoning_item", **item)
    call = CALL_PART | state(GEMINI, "thought_signature", value="sig==")
    rows: list[tuple[str, str, list[Json], str, object]] = [
        ("signed", ANTHROPIC, [signed, CALL_PART], "messages", {"content": [block, {}]}),
        (
            "stateless",
            ANTHROPIC,
            [thought, CALL_PART],
            "messages",
            {"content": one_of([{"type": "text"}, {}], [{"type": "tool_use"}])},
        ),
        ("signed", INVOKE, [signed, CALL_PART], "messages", {"content": [block, {}]}),
        ("signed-call", GEMINI, [call], "contents", at("parts.0.thoughtSignature", "sig==")),
    ]
    for name, dialect, answer, key, sent in rows:
        body = {dialect: {key: [{}, sent, {}]}}
        yield from sends("MAP-7", f"replay-{name}", body, messages=history(answer), tools=[TOOL])
    # The call has no item id, and OpenAI takes the reasoning's id only together with that one.
    sent = {"type": "reasoning", **item, "id": one_of("rs_1", None), "summary": []}
    body = {RESPONSES: {"input": [{}, sent, {}, {}]}}
    yield from sends("MAP-7", "replay-item", body, messages=history([hidden, CALL_PART]))


# The other rules for writing a request.

_FORMAT = {"type": "json_schema", "schema": SCHEMA}
_REFUSED = {**FAILED, "error_code": "unsupported_feature"}
_PNG = {"type": "image", "media_type": "image/png", "data": "iVBORw0KGgo="}
_MARK = {"type": "ephemeral"}


def _last(value: object) -> Want:
    wanted = one_of(value)
    return Want(
        f"ending in {wanted.description}",
        lambda items: isinstance(items, list) and any(map(wanted.holds, items[-1:])),
    )


def caching() -> Cases:
    def cached(name: str, cache: Json, bodies: Json, **fields: object) -> Cases:
        return sends("MAP-6", name, bodies, system="Be brief.", config={"cache": cache}, **fields)

    yield from sends("MAP-6", "unset", dict.fromkeys(MODELS, lacking("cache")), system="Be brief.")
    yield from cached("off", {"mode": "off"}, {ANTHROPIC: lacking("cache")})
    system = {ANTHROPIC: at("system.0.cache_control", _MARK)}
    yield from cached("auto", {"mode": "auto"}, {**system, RESPONSES: lacking("cache")})
    yield from cached("stable", {"prefix": "stable"}, system)
    message = {ANTHROPIC: at("messages.0.content.0.cache_control", _MARK)}
    yield from cached("history", {"prefix": "history"}, message)
    yield from cached("until-index", {"prefix_until_index": 0}, message)
    day = dict.fromkeys((CHAT, RESPONSES), at("prompt_cache_retention", "24h"))
    hour = {ANTHROPIC: at("system.0.cache_control.ttl", "1h")}
    yield from cached("long", {"retention": "long"}, day | hour)
    keyed = dict.fromkeys((CHAT, RESPONSES, "openrouter"), at("prompt_cache_key", "k"))
    yield from cached("key", {"key": "k"}, keyed)
    explicit = {RESPONSES: at("prompt_cache_options.mode", "explicit")}
    yield from cached("explicit-off", {"mode": "off"}, explicit, model="gpt-5.6")


def choices_and_formats() -> Cases:
    schema = exactly(SCHEMA)
    formats = {
        RESPONSES: at("text.format", {"type": "json_schema", "name": "response", "schema": schema}),
        CHAT: at("response_format.json_schema.schema", schema),
        GEMINI: at("generationConfig.responseMimeType", "application/json"),
        OLLAMA: {"format": schema},
        INTERACTIONS: {"response_format": {"mime_type": "application/json", "schema": schema}},
    }
    yield from sends("MAP-8", "json-schema", formats, config={"response_format": _FORMAT})
    closed = {**SCHEMA, "additionalProperties": False}  # Claude takes no other (LW-22)
    formats = {ANTHROPIC: at("output_config.format.schema", exactly(closed))}
    config = {"response_format": {**_FORMAT, "schema": closed}}
    yield from sends("MAP-8", "json-schema", formats, config=config)
    loose = {"response_format": {"type": "json_object"}}
    objects = {CHAT: loose, RESPONSES: at("text.format.type", "json_object")}
    yield from sends("MAP-8", "json-object", objects, config=loose)
    yield built("MAP-8", "json-object", ANTHROPIC, _REFUSED, config=loose)
    required = {
        **dict.fromkeys((CHAT, RESPONSES), at("tool_choice", "required")),
        ANTHROPIC: at("tool_choice.type", "any"),
        GEMINI: at("toolConfig.functionCallingConfig.mode", "ANY"),
        BEDROCK: at("toolConfig.toolChoice.any", {}),
        INTERACTIONS: at("generation_config.tool_choice", "any"),
        INVOKE: at("tool_choice.type", "any"),
    }
    choice = {"tool_choice": {"mode": "required"}}
    yield from sends("MAP-8", "required", required, tools=[TOOL], config=choice)
    forced = {"tool_choice": {"mode": "required", "allowed": ["tide"]}, "response_format": _FORMAT}
    yield built("MAP-8", "forced-with-format-xai", "xai", _REFUSED, tools=[TOOL], config=forced)


def content() -> Cases:
    def result(name: str, bodies: Json, **fields: object) -> Cases:
        return sends("MAP-10", name, bodies, messages=history([CALL_PART], **fields), tools=[TOOL])

    def answers(response: object) -> Json:
        return {"contents": _last(at("parts.0.functionResponse", response))}

    image = {"content": [SIX, _PNG]}
    blocks = [{"type": "text"}, {"type": "image"}]
    native: Json = {
        ANTHROPIC: {
            "messages": _last(at("content.0", {"tool_use_id": "call_a", "content": blocks}))
        },
        RESPONSES: {"input": _last({"output": [{"type": "input_text"}, {"type": "input_image"}]})},
    }
    yield from result("result-image", native, **image)
    body = {GEMINI: answers({"parts": holding(_PNG["data"])})}
    yield from sends(
        "MAP-10",
        "result-image",
        body,
        model="gemini-3-flash-preview",
        messages=history([CALL_PART], **image),
    )
    for target in (CHAT, "groq", "deepseek"):
        messages = history([CALL_PART], **image)
        follows = {"messages": _last({"role": "user", "content": holding(_PNG["data"])})}
        either = {"outcome": one_of("failed", "done"), "body": one_of(None, follows)}
        yield built("MAP-10", f"result-image-{target}", target, either, messages=messages)
    errors: Json = {
        ANTHROPIC: {"messages": _last(at("content.0.is_error", True))},
        GEMINI: answers({"name": "tide", "response": {"error": holding("Six.")}}),
        CHAT: {"messages": _last({"tool_call_id": "call_a", "content": "[error] Six."})},
        RESPONSES: {"input": _last({"call_id": "call_a", "output": "[error] Six."})},
        INTERACTIONS: {"input": _last({"call_id": "call_a", "name": "tide", "is_error": True})},
    }
    yield from result("result-error", errors, is_error=True)
    yield built("MAP-10", "result-of-no-call", GEMINI, FAILED, messages=history([SIX]))
    shown: Json = dict.fromkeys(MODELS, holding(_PNG["data"]))
    yield from sends("MAP-10", "user-image", shown, messages=[{"role": "user", "parts": [_PNG]}])
    video = [{"role": "user", "parts": [{**_PNG, "type": "video", "media_type": "video/mp4"}]}]
    for dialect in (CHAT, ANTHROPIC):
        yield built("MAP-10", "user-video", dialect, _REFUSED, messages=video)


def adaptations() -> Cases:
    rows: list[tuple[str, str, str, object, Json]] = [
        ("dropped", ANTHROPIC, "seed", 7, {"seed": None}),
        ("clamped", ANTHROPIC, "temperature", 1.5, {"temperature": 1}),
        ("satisfied", ANTHROPIC, "store", False, {"store": None}),
        ("client_side", RESPONSES, "stop", ["."], {"stop": None}),
    ]
    for action, dialect, setting, value, body in rows:
        expect: Json = {"adaptations": {f"config.{setting}": action}, "body": body}
        yield built("MAP-13", action, dialect, expect, config={setting: value})
    yield built(
        "MAP-13", "defaulted", ANTHROPIC, {"adaptations": {"config.max_tokens": "defaulted"}}
    )
    concise = {"reasoning": {"effort": "low", "summary": "concise"}}
    expect = {"adaptations": {"config.reasoning.summary": "substituted"}}
    yield built("MAP-13", "substituted", GEMINI, expect, config=concise)
    for dialect in MODELS:
        expect = {"adaptations": exactly({}), "body": holding("321")}
        yield built("MAP-13", "respelt", dialect, expect, config={"max_tokens": 321})
    yield from sends("MAP-22", "still-sent", {"tinker": {"stop": [" 7"]}}, config={"stop": [" 7"]})


def schemas() -> Cases:
    def holder(port: object) -> Json:
        return {"type": "object", "properties": {"port": port}}

    for name, schema, is_json_schema in [
        ("plain", SCHEMA, False),
        ("keyword-as-name", {"type": "object", "properties": {"$ref": {"type": "string"}}}, False),
        ("keyword-in-default", holder({"type": "object", "default": {"const": 1}}), False),
        ("other-keyword", {**SCHEMA, "additionalProperties": False}, True),
        ("list-of-types", holder({"type": ["string", "null"]}), True),
        ("number-in-enum", holder({"type": "array", "items": {"enum": [1, 2]}}), True),
        ("boolean-node", holder({"anyOf": [True]}), True),
    ]:
        sent = (None, exactly(schema)) if is_json_schema else (exactly(schema), None)
        body = {
            "generationConfig": dict(
                zip(("responseSchema", "responseJsonSchema"), sent, strict=True)
            ),
            **at(
                "tools.0.functionDeclarations.0",
                dict(zip(("parameters", "parametersJsonSchema"), sent, strict=True)),
            ),
        }
        config = {"response_format": {**_FORMAT, "schema": schema}}
        tools = [{**TOOL, "parameters": schema}]
        model = "gemini-3-flash-preview"  # earlier ones take no functions with a JSON answer
        yield from sends("MAP-16", name, {GEMINI: body}, model=model, config=config, tools=tools)


def descriptions() -> Cases:
    for name, tool, body in [
        ("absent", TOOL, lacking("description")),
        ("empty", {**TOOL, "description": ""}, lacking("description")),
        ("given", {**TOOL, "description": " Tides. "}, holding(" Tides. ")),
    ]:
        yield from sends("MAP-17", name, dict.fromkeys(MODELS, body), tools=[tool])


def _says(role: str, *texts: str) -> Json:
    return {"role": role, "parts": [{"type": "text", "text": text} for text in texts]}


def empty_parts() -> Cases:
    def turns(*sent: object) -> Json:
        keys = {RESPONSES: "input", INTERACTIONS: "input", GEMINI: "contents"}
        return {dialect: {keys.get(dialect, "messages"): [*sent]} for dialect in MODELS}

    asks, answers = _says("user", "Tide?"), _says("assistant", "Six.")
    question, answer = holding("Tide?"), holding("Six.")
    for role in ("user", "developer", "assistant"):
        messages = [asks, answers, _says(role, ""), asks]
        yield from sends("MAP-24", role, turns(question, answer, question), messages=messages)
    system = _says("user", "", "Be brief.")["parts"]
    yield from sends("MAP-24", "system", dict.fromkeys(MODELS, lacking("\\nBe")), system=system)
    state = {"provider": ANTHROPIC, "kind": "thinking_signature", "data": {"signature": ""}}
    unsigned = {"type": "thinking", "text": "", "continuation": [state]}
    messages = [asks, {"role": "assistant", "parts": [unsigned, SIX]}, asks]
    yield from sends("MAP-24", "signature", {ANTHROPIC: lacking("thinking")}, messages=messages)
    messages = history([CALL_PART], content=[{"type": "text", "text": ""}])
    bodies = turns(lacking("call_a"), holding("call_a"), holding("call_a"))
    # There, a step with a signature comes before the call, so the steps cannot be counted.
    bodies[INTERACTIONS] = {"input": _last({"call_id": "call_a"})}
    yield from sends("MAP-24", "result", bodies, messages=messages, tools=[TOOL])


def rejected_as_they_are() -> Cases:
    blank = [_says("user", "Tide?"), _says("assistant", "Six."), _says("user", " ")]
    filled = dict.fromkeys((ANTHROPIC, GEMINI, BEDROCK), holding("(empty)"))
    yield from sends("LW-21", "white-space", filled, messages=blank)
    closed = {ANTHROPIC: at("output_config.format.schema.additionalProperties", False)}
    yield from sends("LW-22", "open-object", closed, config={"response_format": _FORMAT})
    union = {**TOOL, "parameters": {"type": "object", "oneOf": [SCHEMA]}}
    merged = dict.fromkeys((CHAT, RESPONSES, ANTHROPIC, BEDROCK), lacking("oneOf"))
    yield from sends("LW-22", "root-union", merged, tools=[union])


def vital_settings() -> Cases:
    serial = {"tool_choice": {"mode": "auto", "parallel": False}}
    refused = {**_REFUSED, "feature": holding("tool_choice")}
    for dialect in (GEMINI, BEDROCK, OLLAMA, INTERACTIONS):
        yield built("LW-17", "one-call-at-most", dialect, refused, tools=[TOOL], config=serial)
    refused = {**_REFUSED, "feature": holding("response_format")}
    yield built(
        "LW-17", "schema-deepseek", "deepseek", refused, config={"response_format": _FORMAT}
    )


GROUPS = (
    reasoning_off,
    reasoning,
    replayed_thinking,
    caching,
    choices_and_formats,
    content,
    adaptations,
    schemas,
    descriptions,
    empty_parts,
    rejected_as_they_are,
    vital_settings,
)
