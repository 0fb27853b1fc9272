"""Anthropic's Messages."""

from lmwire_conformance.cases.case import Json
from lmwire_conformance.cases.wires.turn import ID, MODEL, Frame, TurnPart, Wire, given, named_sse

_ARGUMENTS = ("input_json_delta", "partial_json")
_FRAGMENTS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "call": _ARGUMENTS,
    "search": _ARGUMENTS,
}


def _content(block: TurnPart, done: bool = True) -> Json:
    said = block.whole if done else ""
    if block.kind == "text":
        return {"type": "text", "text": said}
    if block.kind == "thinking" and not block.pieces:
        return {"type": "redacted_thinking", "data": block.signature}
    if block.kind == "thinking":
        signature = block.signature if done else None
        return {"type": "thinking", "thinking": said, "signature": signature or ""}
    kind = "tool_use" if block.kind == "call" else "server_tool_use"
    return given(type=kind, id=block.id, name=block.name, input=block.input if done else {})


def _frames(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> list[Frame]:
    early = usage and {**usage, "output_tokens": 1}
    frames: list[Frame] = [{"type": "message_start", "message": _body((), None, early)}]
    for index, block in enumerate(blocks):
        kind, key = _FRAGMENTS[block.kind]
        deltas = [{"type": kind, key: piece} for piece in block.pieces]
        if block.signature and block.pieces:
            deltas.append({"type": "signature_delta", "signature": block.signature})
        opening = _content(block, done=False)
        frames.append({"type": "content_block_start", "index": index, "content_block": opening})
        frames += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        frames.append({"type": "content_block_stop", "index": index})
    ending = given(type="message_delta", delta=_stopped(finish), usage=usage)
    return [*frames, ending, {"type": "message_stop"}]


def _stopped(finish: str | None) -> Json:
    return {"stop_reason": finish, "stop_sequence": None}


def _body(blocks: tuple[TurnPart, ...], finish: str | None, usage: Json | None) -> Json:
    head = {"id": ID, "type": "message", "role": "assistant", "model": MODEL}
    content = [_content(block) for block in blocks]
    return {**head, "content": content, **_stopped(finish), **given(usage=usage)}


WORDS = {"stop": "end_turn", "tool_call": "tool_use", "length": "max_tokens"}
WIRE = Wire(
    {**WORDS, "content_filter": "refusal", "pause": "pause_turn"},
    {
        "input_tokens": 12,
        "output_tokens": 7,
        "cache_read_input_tokens": 0,
        "cache_creation_input_tokens": 0,
    },
    _frames,
    _body,
    named_sse,
    closing=2,
)
