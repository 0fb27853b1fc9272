"""A model's turn in no dialect, from which each wire is written."""

import json
from collections.abc import Callable
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from lmwire_conformance.cases.case import Json

ID, MODEL, CREATED = "resp-7", "m-served", 1_700_000_000
# JSON data, or bytes that go out as they are. Cases reach into frames of any shape to spoil them.
Frame = Any


class TurnPart(Struct, frozen=True):
    """A `search` is a tool that the provider runs. Thinking with no pieces is hidden."""

    kind: Literal["text", "refusal", "thinking", "call", "search"]
    pieces: tuple[str, ...] = ()
    id: str | None = None
    name: str | None = None
    signature: str | None = None

    @property
    def whole(self) -> str:
        return "".join(self.pieces)

    @property
    def input(self) -> Any:
        return json.loads(self.whole or "{}")


class Turn(Struct, frozen=True):
    blocks: tuple[TurnPart, ...]
    finish: str = "stop"  # a canonical reason, or a word of the wire's own
    usage: Json | UnsetType | None = (
        UNSET  # in the wire's terms; by default, 12 tokens in and 7 out
    )


class Wire(Struct, frozen=True):
    """How one dialect writes a turn, as a stream and as a whole body."""

    words: dict[str, str]  # its finish reasons, by canonical name
    usage: Json
    frames_of: Callable[[tuple[TurnPart, ...], str, Json | None], list[Frame]]
    body_of: Callable[[tuple[TurnPart, ...], str, Json | None], Json]
    encode: Callable[[Frame], bytes]
    closing: int  # how many frames, from the one with the finish reason on

    def frames(self, turn: Turn) -> list[Frame]:
        return self.frames_of(*self._spell(turn))

    def join(self, frames: list[Frame]) -> bytes:
        return b"".join(f if isinstance(f, bytes) else self.encode(f) for f in frames)

    def stream(self, turn: Turn) -> bytes:
        return self.join(self.frames(turn))

    def body(self, turn: Turn) -> bytes:
        return dumps(self.body_of(*self._spell(turn)))

    def _spell(self, turn: Turn) -> tuple[tuple[TurnPart, ...], str, Json | None]:
        """The turn's blocks, with its finish reason and its usage in this wire's terms."""
        usage = self.usage if turn.usage is UNSET else turn.usage
        return turn.blocks, self.words.get(turn.finish, turn.finish), usage


def text(*pieces: str, signature: str | None = None) -> TurnPart:
    return TurnPart("text", pieces, signature=signature)


def thinking(*pieces: str, signature: str | None = None) -> TurnPart:
    return TurnPart("thinking", pieces, signature=signature)


def call(id: str | None, name: str | None, *pieces: str, signature: str | None = None) -> TurnPart:
    return TurnPart("call", pieces, id, name, signature)


def given(**fields: object) -> Json:
    """The fields that are not None."""
    return {key: value for key, value in fields.items() if value is not None}


def dumps(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


def sse(frame: Frame) -> bytes:
    return b"data: %s\n\n" % dumps(frame)


def named_sse(frame: Frame) -> bytes:
    return b"event: %s\n%s" % (frame["type"].encode(), sse(frame))
