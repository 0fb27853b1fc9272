"""Gemini."""

from lmwire_conformance.cases.case import Json
from lmwire_conformance.cases.wires.turn import ID, MODEL, Frame, TurnPart, Wire, given, sse


def chunk(parts: list[Json], finish: str | None = None, usage: Json | None = None) -> Json:
    candidate = given(content={"role": "model", "parts": parts}, finishReason=finish, index=0)
    return given(candidates=[candidate], usageMetadata=usage, modelVersion=MODEL, responseId=ID)


def _parts(block: TurnPart, pieces: tuple[str, ...]) -> list[Json]:
    parts: list[Json]
    if block.kind == "call":
        parts = [{"functionCall": given(id=block.id, name=block.name, args=block.input)}]
    elif block.kind == "search":
        parts = [{"executableCode": {"language": "PYTHON", "code": f"search({block.whole})"}}]
    else:
        thought = block.kind == "thinking" or None
        parts = [given(text=piece, thought=thought) for piece in pieces]
    parts[-1] |= given(thoughtSignature=block.signature)
    return parts


def _frames(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> list[Frame]:
    frames = [chunk([part]) for block in blocks for part in _parts(block, block.pieces)]
    return [*frames, chunk([], finish, usage)]


def _body(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> Json:
    return chunk([part for b in blocks for part in _parts(b, (b.whole,))], finish, usage)


WIRE = Wire(
    {"stop": "STOP", "tool_call": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"},
    {"promptTokenCount": 12, "candidatesTokenCount": 7, "totalTokenCount": 19},
    _frames,
    _body,
    sse,
    closing=1,
)
