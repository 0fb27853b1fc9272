"""The rules for asking for reasoning, and for sending it back."""

from typing import Any

from lmwire_conformance.case import Json
from lmwire_conformance.catalogue.asking import (
    CALL_PART,
    TOOL,
    at,
    built,
    history,
    sends,
)
from lmwire_conformance.catalogue.making import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    RESPONSES,
    Cases,
)
from lmwire_conformance.compare import holding, one_of


def _thinks(**config: Any) -> Any:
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
    def asked(name: str, settings: Json, bodies: Json, **fields: Any) -> Cases:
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
    rows: list[tuple[str, str, list[Json], str, Any]] = [
        ("signed", ANTHROPIC, [signed, CALL_PART], "messages", {"content": [block, {}]}),
        (
            "stateless",
            ANTHROPIC,
            [thought, CALL_PART],
            "messages",
            {"content": one_of([{"type": "text"}, {}], [{"type": "tool_use"}])},
        ),
        ("signed-call", GEMINI, [call], "contents", at("parts.0.thoughtSignature", "sig==")),
    ]
    for name, dialect, answer, key, sent in rows:
        body = {dialect: {key: [{}, sent, {}]}}
        yield from sends("MAP-7", f"replay-{name}", body, messages=history(answer), tools=[TOOL])
    # The call has no item id, and OpenAI takes the reasoning's id only together with that one.
    sent = {"type": "reasoning", **item, "id": one_of("rs_1", None), "summary": []}
    body = {RESPONSES: {"input": [{}, sent, {}, {}]}}
    yield from sends("MAP-7", "replay-item", body, messages=history([hidden, CALL_PART]))


GROUPS = (reasoning_off, reasoning, replayed_thinking)
