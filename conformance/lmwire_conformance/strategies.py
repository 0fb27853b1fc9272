"""Hypothesis strategies for authors of dialects. They need the extra `testing`."""

import json
from functools import partial
from itertools import pairwise

from hypothesis import strategies as st
from msgspec.structs import replace

from lmwire import (
    Delta,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamEvent,
    StreamStartEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
    Usage,
)
from lmwire_conformance.cases.case import Case
from lmwire_conformance.dialects.checks import JudgedCheck
from lmwire_conformance.dialects.judges import harmless

__all__ = ["cuts", "slicings", "traces"]

_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=6,
)


def _edges(length: int) -> st.SearchStrategy[list[tuple[int, int]]]:
    points = st.sets(st.integers(0, length), max_size=12)
    return points.map(lambda chosen: list(pairwise(sorted({0, length, *chosen}))))


def slicings(body: bytes) -> st.SearchStrategy[list[bytes]]:
    """The body as reads."""
    return _edges(len(body)).map(lambda edges: [body[start:end] for start, end in edges])


def cuts(body: bytes) -> st.SearchStrategy[bytes]:
    """The body, ended too soon."""
    return st.integers(0, len(body) - 1).map(lambda end: body[:end])


@st.composite
def traces(draw: st.DrawFn, *, thinking: bool = True, calls: bool = True) -> list[StreamEvent]:
    """A sound answer as canonical events: thinking, text and tool calls, in fragments."""

    def pieces(text: str) -> list[str]:
        return [text[start:end] for start, end in draw(_edges(len(text)))]

    deltas: list[Delta] = [ThinkingDelta(piece, 0) for piece in pieces(draw(st.text()) * thinking)]
    deltas += [TextDelta(piece, 1) for piece in pieces(draw(st.text()))]
    inputs = draw(
        st.lists(st.dictionaries(st.text(max_size=4), _JSON, max_size=3), max_size=3 * calls)
    )
    for slot, input in enumerate(inputs, 2):
        deltas.append(
            ToolCallDelta("", slot, f"call_{slot}", draw(st.sampled_from(["tide", "wind"])))
        )
        deltas += [ToolCallDelta(piece, slot) for piece in pieces(json.dumps(input))]
    usage = Usage(draw(st.integers(1, 10**6)), draw(st.integers(1, 10**6)))
    end = StreamEndEvent("stop", usage)
    if inputs:
        end = StreamEndEvent("tool_call", usage)
    elif draw(st.booleans()):
        end = StreamEndEvent("length", usage)
    return [StreamStartEvent("resp-1", "m"), *map(StreamDeltaEvent, deltas), end]


def checks_on(case: Case) -> st.SearchStrategy[JudgedCheck]:
    """Checks of a stream that is a whole answer: sliced anyhow, or cut anywhere."""

    def sliced(reads: list[bytes]) -> JudgedCheck:
        sizes = [len(read) for read in reads]
        return JudgedCheck(
            "MAP-20", replace(case, extensions={"read_sizes": sizes}), f"reads-of-{sizes}"
        )

    def cut(body: bytes) -> JudgedCheck:
        return JudgedCheck("LW-2", case, f"cut-at-{len(body)}", partial(harmless, body=body))

    return slicings(case.body).map(sliced) | cuts(case.body).map(cut)
