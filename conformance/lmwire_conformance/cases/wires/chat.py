"""Chat Completions."""

from lmwire_conformance.cases.case import Json
from lmwire_conformance.cases.wires.turn import (
    CREATED,
    ID,
    MODEL,
    Frame,
    TurnPart,
    Wire,
    given,
    sse,
)

DONE = b"data: [DONE]\n\n"
_FIELDS = {"text": "content", "refusal": "refusal", "thinking": "reasoning_content"}


def chunk(finish: str | None = None, **delta: object) -> Json:
    return _envelope([{"index": 0, "delta": delta, "finish_reason": finish}])


def call_chunk(index: int, arguments: str, id: str | None = None, name: str | None = None) -> Json:
    return chunk(tool_calls=[{"index": index, **_call(id, name, arguments)}])


def _envelope(choices: list[Json], kind: str = "chat.completion.chunk", **more: object) -> Json:
    head = {"id": ID, "object": kind, "created": CREATED, "model": MODEL}
    return {**head, "choices": choices, **given(**more)}


def _call(id: str | None, name: str | None, arguments: str) -> Json:
    kind = "function" if name else None
    return given(id=id, type=kind, function=given(name=name, arguments=arguments))


def _frames(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> list[Frame]:
    frames, calls = [chunk(role="assistant")], 0
    for block in blocks:
        if block.kind == "call":
            frames.append(call_chunk(calls, "", block.id, block.name))
            frames += [call_chunk(calls, piece) for piece in block.pieces]
            calls += 1
        else:
            frames += [chunk(**{_FIELDS[block.kind]: piece}) for piece in block.pieces]
    return [*frames, chunk(finish), _envelope([], usage=usage), DONE]


def _body(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> Json:
    message: Json = {"role": "assistant", "content": None}
    message |= {_FIELDS[block.kind]: block.whole for block in blocks if block.kind != "call"}
    if calls := [_call(b.id, b.name, b.whole) for b in blocks if b.kind == "call"]:
        message["tool_calls"] = calls
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return _envelope([choice], "chat.completion", usage=usage)


WIRE = Wire(
    {"tool_call": "tool_calls"},
    {"prompt_tokens": 12, "completion_tokens": 7, "total_tokens": 19},
    _frames,
    _body,
    sse,
    closing=3,
)
