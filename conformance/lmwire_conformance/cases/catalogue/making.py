"""Short ways to write cases."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from lmwire_conformance.cases.case import Case, Json, Kind, request
from lmwire_conformance.cases.compare import exactly
from lmwire_conformance.cases.wires import WIRES, responses
from lmwire_conformance.cases.wires.turn import Frame, Turn, TurnPart, call, given, text

Cases = Iterator[Case]
CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK, OLLAMA, INTERACTIONS, INVOKE = ALL = tuple(WIRES)
# The others send a call's input whole.
FRAGMENTING = (CHAT, RESPONSES, ANTHROPIC, BEDROCK, INTERACTIONS, INVOKE)
# The others have no finish reason for a filter.
FILTERING = (CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK, INVOKE)

TEXT = text("Low ", "tide at 6 — é🌊", " in Brest.")
CALL = call("call-a", "tide", '{"port": "Br', 'est", "days"', ": [1, 2]}")
PLAIN = Turn((TEXT,))
FAILED = {"outcome": "failed"}
UNASSEMBLED = {**FAILED, "error_code": "stream_assembly"}


def said(turn: Turn) -> Json:
    """What a reader must make of a sound turn."""

    def joined(*kinds: str) -> str:
        return "".join(block.whole for block in turn.blocks if block.kind in kinds)

    calls = [block for block in turn.blocks if block.kind == "call"]
    return {
        "outcome": "done",
        "text": joined("text", "refusal"),
        "thinking": joined("thinking"),
        "tool_calls": [given(id=c.id, name=c.name, input=exactly(c.input)) for c in calls],
        "finish_reason": turn.finish,
    }


def turns(
    rule: str,
    name: str,
    dialects: Iterable[str],
    turn: Turn,
    expect: Json | None = None,
    kinds: tuple[Kind, ...] = ("stream", "complete"),
    **fields: Any,
) -> Cases:
    """The turn on each wire and path. Unless it must fail, `expect` adds to what it says."""
    expect = expect or {}
    if expect.get("outcome") != "failed":
        expect = said(turn) | expect
    for dialect in dialects:
        if "stream" in kinds:
            body, shapes = WIRES[dialect].stream(turn), _shapes(dialect, turn, expect)
            yield Case(rule, dialect, f"{name}.stream", "stream", expect, body, **shapes, **fields)
        if "complete" in kinds:
            body = WIRES[dialect].body(turn)
            yield Case(rule, dialect, f"{name}.complete", "complete", expect, body, **fields)


def streamed(
    rule: str, name: str, dialect: str, frames: list[Frame], expect: Json, **fields: Any
) -> Case:
    return Case(rule, dialect, name, "stream", expect, WIRES[dialect].join(frames), **fields)


def halves(dialect: str, turn: Turn = PLAIN) -> tuple[list[Frame], list[Frame]]:
    """A turn's frames: those before the one with the finish reason, and the rest."""
    wire = WIRES[dialect]
    frames = wire.frames(turn)
    return frames[: -wire.closing], frames[-wire.closing :]


def _shapes(dialect: str, turn: Turn, expect: Json) -> Json:
    """Other streams of the same turn, for MAP-20: a character a fragment, one fragment a part."""
    wire = WIRES[dialect]

    def with_pieces(blocks: Iterable[TurnPart]) -> bytes:
        return wire.stream(replace(turn, blocks=tuple(blocks)))

    bodies = {
        "split": with_pieces(replace(b, pieces=tuple(b.whole)) for b in turn.blocks),
        "merge": with_pieces(replace(b, pieces=(b.whole,) * bool(b.pieces)) for b in turn.blocks),
    }
    contradicted = None
    if dialect == RESPONSES and expect["outcome"] == "done":
        frames = wire.frames(turn)
        bodies |= {name: wire.join(each) for name, each in responses.reshapings(frames).items()}
        contradicted = wire.join(responses.contradicted(frames) or []) or None
    seen = {wire.stream(turn)}  # a shape that changes no byte would only repeat a check
    reshaped = {}
    for name, body in bodies.items():
        if body not in seen:
            seen.add(body)
            reshaped[name] = body
    return {"reshaped": reshaped, "contradicted": contradicted}


# Short ways to write cases about requests.

MODELS = {
    CHAT: "gpt-5",
    RESPONSES: "gpt-5",
    ANTHROPIC: "claude-sonnet-4-5",
    GEMINI: "gemini-2.5-flash",
    BEDROCK: "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    OLLAMA: "qwen3",
    INTERACTIONS: "gemini-3-flash-preview",
    INVOKE: "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
}
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TOOL = {"type": "function", "name": "tide", "parameters": SCHEMA}
CALL_PART = {"type": "tool_call", "id": "call_a", "name": "tide", "input": {"port": "Brest"}}
SIX = {"type": "text", "text": "Six."}


def built(rule: str, name: str, target: str, expect: Json, **fields: object) -> Case:
    """`target` is a dialect, or a preset of Chat. `fields` are the request's."""
    dialect, provider = target, None
    if target not in MODELS:
        dialect, provider = CHAT, target
    asked = request(MODELS.get(target, "m")) | fields
    return Case(
        rule,
        dialect,
        name,
        "request",
        {"outcome": "done", **expect},
        request=asked,
        provider=provider,
    )


def sends(rule: str, name: str, bodies: Json, **fields: object) -> Cases:
    for target, body in bodies.items():
        label = name if target in MODELS else f"{name}-{target}"
        yield built(rule, label, target, {"body": body}, **fields)


def at(path: str, value: object) -> Any:
    """What a body holds at a dotted path, where 0 is a list's only item."""
    for key in reversed(path.split(".")):
        value = [value] if key == "0" else {key: value}
    return value


def history(answer: list[Json], **result: object) -> list[Json]:
    """A question, an answer that ends in a call, and that call's result."""
    outcome = {"type": "tool_result", "id": "call_a", "content": [SIX], **result}
    later = [{"role": "assistant", "parts": answer}, {"role": "tool", "parts": [outcome]}]
    return [*request()["messages"], *later]
