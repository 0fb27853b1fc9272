"""Short ways to write cases for clients."""

from collections.abc import Iterable

from lmwire_conformance.case import Case, Json
from lmwire_conformance.catalogue.making import RESPONSES, Cases, said, streamed
from lmwire_conformance.wires import WIRES, responses
from lmwire_conformance.wires.turn import Frame, Turn, call

OTHER_CALL = call("call-b", "wind", '{"port": ', '"Cork", "gust": null}')


def frames_of(dialect: str, turn: Turn) -> list[Frame]:
    """The turn's frames, with everything that the dialect's own vendor sends."""
    frames = WIRES[dialect].frames(turn)
    return responses.in_full(frames) if dialect == RESPONSES else frames


def meaning(turn: Turn) -> Json:
    """What a client must make of a turn that has the wires' usual counts."""
    return {**said(turn), "usage": {"input_tokens": 12, "output_tokens": 7}}


def answers(rule: str, name: str, dialects: Iterable[str], turn: Turn) -> Cases:
    """A sound turn on each wire, streamed and whole."""
    for dialect in dialects:
        yield streamed(rule, f"{name}.stream", dialect, frames_of(dialect, turn), meaning(turn))
        body = WIRES[dialect].body(turn)
        yield Case(rule, dialect, f"{name}.complete", "complete", meaning(turn), body)
