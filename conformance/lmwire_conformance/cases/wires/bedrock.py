"""Bedrock's Converse, where a frame is `{event type: payload}`, and its InvokeModel for Claude."""

import struct
from base64 import b64encode
from zlib import crc32

from msgspec.structs import replace

from lmwire_conformance.cases.case import Json
from lmwire_conformance.cases.wires import anthropic
from lmwire_conformance.cases.wires.turn import Frame, TurnPart, Wire, dumps, given


def _encode(frame: Frame) -> bytes:
    ((name, payload),) = frame.items()
    kind = "exception" if name.endswith("Exception") else "event"
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    data = dumps(payload)
    return _checked(
        _checked(struct.pack(">II", 16 + len(headers + data), len(headers))) + headers + data
    )


def _checked(data: bytes) -> bytes:
    return data + struct.pack(">I", crc32(data))


def _use(block: TurnPart) -> Json:
    kind = "server_tool_use" if block.kind == "search" else None
    return given(toolUseId=block.id, name=block.name, type=kind)


def _deltas(block: TurnPart) -> list[Json]:
    if block.kind == "text":
        return [{"text": piece} for piece in block.pieces]
    if block.kind != "thinking":
        return [{"toolUse": {"input": piece}} for piece in block.pieces]
    state = given(**{"signature" if block.pieces else "redactedContent": block.signature})
    thoughts = [*({"text": piece} for piece in block.pieces), state]
    return [{"reasoningContent": thought} for thought in thoughts if thought]


def _frames(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> list[Frame]:
    frames: list[Frame] = [{"messageStart": {"role": "assistant"}}]
    for index, block in enumerate(blocks):
        place = {"contentBlockIndex": index}
        if block.kind in ("call", "search"):
            frames.append({"contentBlockStart": {**place, "start": {"toolUse": _use(block)}}})
        frames += [{"contentBlockDelta": {**place, "delta": delta}} for delta in _deltas(block)]
        frames.append({"contentBlockStop": place})
    return [*frames, {"messageStop": {"stopReason": finish}}, {"metadata": given(usage=usage)}]


def _content(block: TurnPart) -> Json:
    if block.kind == "text":
        return {"text": block.whole}
    if block.kind != "thinking":
        return {"toolUse": {**_use(block), "input": block.input}}
    if not block.pieces:
        return {"reasoningContent": {"redactedContent": block.signature}}
    said = given(text=block.whole, signature=block.signature)
    return {"reasoningContent": {"reasoningText": said}}


def _body(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> Json:
    message = {"role": "assistant", "content": [_content(block) for block in blocks]}
    return given(output={"message": message}, stopReason=finish, usage=usage)


WIRE = Wire(
    {**anthropic.WORDS, "content_filter": "content_filtered"},
    {"inputTokens": 12, "outputTokens": 7, "totalTokens": 19},
    _frames,
    _body,
    _encode,
    closing=2,
)


def _encode_chunk(frame: Frame) -> bytes:
    """Each of Anthropic's events has a type. Any other frame is one of AWS's own."""
    if "type" not in frame:
        return _encode(frame)
    return _encode({"chunk": {"bytes": b64encode(dumps(frame)).decode()}})


INVOKE_WIRE = replace(anthropic.WIRE, encode=_encode_chunk)
