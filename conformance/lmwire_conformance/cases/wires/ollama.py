"""Ollama's native API."""

from lmwire_conformance.cases.case import Json
from lmwire_conformance.cases.wires.turn import MODEL, Frame, TurnPart, Wire, dumps, given

_FIELDS = {"text": "content", "thinking": "thinking"}


def _line(message: Json, finish: str | None = None, usage: Json | None = None) -> Json:
    message = {"role": "assistant", "content": "", **message}
    ending = {"done": finish is not None, **given(done_reason=finish), **(usage or {})}
    return {"model": MODEL, "message": message, **ending}


def _call(block: TurnPart) -> Json:
    return given(id=block.id, function=given(name=block.name, arguments=block.input))


def _frames(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> list[Frame]:
    frames = []
    for block in blocks:
        if block.kind == "call":
            frames.append(_line({"tool_calls": [_call(block)]}))
        else:
            frames += [_line({_FIELDS[block.kind]: piece}) for piece in block.pieces]
    return [*frames, _line({}, finish, usage)]


def _body(blocks: tuple[TurnPart, ...], finish: str, usage: Json | None) -> Json:
    said = {_FIELDS[block.kind]: block.whole for block in blocks if block.kind != "call"}
    calls = [_call(block) for block in blocks if block.kind == "call"]
    return _line(said | given(tool_calls=calls or None), finish, usage)


WIRE = Wire(
    {"tool_call": "stop"},
    {"prompt_eval_count": 12, "eval_count": 7},
    _frames,
    _body,
    lambda frame: dumps(frame) + b"\n",
    closing=1,
)
