"""Short ways to write cases about requests."""

from typing import Any

from lmwire_conformance.case import Case, Json, request
from lmwire_conformance.catalogue.making import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    GEMINI,
    OLLAMA,
    RESPONSES,
    Cases,
)

MODELS = {
    CHAT: "gpt-5",
    RESPONSES: "gpt-5",
    ANTHROPIC: "claude-sonnet-4-5",
    GEMINI: "gemini-2.5-flash",
    BEDROCK: "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    OLLAMA: "qwen3",
}
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TOOL = {"type": "function", "name": "tide", "parameters": SCHEMA}
CALL_PART = {"type": "tool_call", "id": "call_a", "name": "tide", "input": {"port": "Brest"}}
SIX = {"type": "text", "text": "Six."}


def built(rule: str, name: str, target: str, expect: Json, **fields: Any) -> Case:
    """`target` is a dialect, or a preset of Chat. `fields` are the request's."""
    dialect, provider = (target, None) if target in MODELS else (CHAT, target)
    asked = request(**{"model": MODELS.get(target, "m"), **fields})
    return Case(
        rule,
        dialect,
        name,
        "request",
        {"outcome": "done", **expect},
        request=asked,
        provider=provider,
    )


def sends(rule: str, name: str, bodies: Json, **fields: Any) -> Cases:
    for target, body in bodies.items():
        label = name if target in MODELS else f"{name}-{target}"
        yield built(rule, label, target, {"body": body}, **fields)


def at(path: str, value: Any) -> Any:
    """What a body holds at a dotted path, where 0 is a list's only item."""
    for key in reversed(path.split(".")):
        value = [value] if key == "0" else {key: value}
    return value


def history(answer: list[Json], **result: Any) -> list[Json]:
    """A question, an answer that ends in a call, and that call's result."""
    outcome = {"type": "tool_result", "id": "call_a", "content": [SIX], **result}
    later = [{"role": "assistant", "parts": answer}, {"role": "tool", "parts": [outcome]}]
    return [*request()["messages"], *later]
