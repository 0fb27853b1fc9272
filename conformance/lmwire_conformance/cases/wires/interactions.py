"""Google's Interactions API."""

from lmwire_conformance.cases.case import Json
from lmwire_conformance.cases.wires.turn import ID, MODEL, Frame, TurnPart, Wire, given, sse

_HEAD = {"id": ID, "object": "interaction", "model": MODEL}


def _encode(frame: Frame) -> bytes:
    return b"event: %s\n%s" % (frame.get("event_type", "message").encode(), sse(frame))


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _opening(block: TurnPart) -> Json:
    if block.kind == "call":
        return given(type="function_call", id=block.id, name=block.name, arguments={})
    if block.kind == "search":
        return {"type": "google_search_call", "id": block.id, "arguments": {}}
    return {"type": "thought" if block.kind == "thinking" else "model_output"}


def _deltas(block: TurnPart) -> list[Json]:
    if block.kind == "call":
        return [{"type": "arguments_delta", "arguments": piece} for piece in block.pieces]
    if block.kind == "search":
        return [{"type": "google_search_call", "arguments": block.input}]
    if block.kind != "thinking":
        return [_text(piece) for piece in block.pieces]
    deltas: list[Json] = [{"type": "thought_summary", "content": _text(p)} for p in block.pieces]
    if block.signature:
        deltas.append({"type": "thought_signature", "signature": block.signature})
    return deltas


def _frames(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> list[Frame]:
    begun = {**_HEAD, "status": "in_progress"}
    frames: list[Frame] = [{"event_type": "interaction.created", "interaction": begun}]
    for index, block in enumerate(blocks):
        frames.append({"event_type": "step.start", "index": index, "step": _opening(block)})
        frames += [{"event_type": "step.delta", "index": index, "delta": d} for d in _deltas(block)]
        frames.append({"event_type": "step.stop", "index": index})
    ended = given(**_HEAD, status=finish, usage=usage)
    return [*frames, {"event_type": "interaction.completed", "interaction": ended}]


def _step(block: TurnPart) -> Json:
    if block.kind in ("call", "search"):
        return {**_opening(block), "arguments": block.input}
    if block.kind != "thinking":
        return {"type": "model_output", "content": [_text(block.whole)]}
    summary = [_text(block.whole)] if block.pieces else None
    return given(type="thought", summary=summary, signature=block.signature)


def _body(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> Json:
    return given(**_HEAD, status=finish, steps=[_step(block) for block in blocks], usage=usage)


WIRE = Wire(
    {"stop": "completed", "tool_call": "requires_action", "length": "incomplete"},
    {"total_input_tokens": 12, "total_output_tokens": 7, "total_tokens": 19},
    _frames,
    _body,
    _encode,
    closing=1,
)
