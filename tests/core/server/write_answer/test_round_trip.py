"""Response, writer, any slicing, reader: the Response again."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from lmwire import (
    ContinuationState,
    Message,
    RefusalPart,
    Response,
    StreamDeltaEvent,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    Usage,
    response_to_events,
)
from lmwire.server.wires import stream_writer
from tests.core.server.write_answer.sdks import TARGETS
from tests.support import cut_at, run

texts = st.text(min_size=1, max_size=12)
scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
values = st.recursive(scalars, lambda v: st.lists(v, max_size=2), max_leaves=3)
inputs = st.dictionaries(st.text(max_size=4), values, max_size=3)
STATE = {
    "anthropic": ("anthropic", "thinking_signature", "signature"),
    "openai_responses": ("openai", "reasoning_item", "id"),
    "gemini": ("gemini", "thought_signature", "value"),
}


@st.composite
def responses(draw, target):
    """Those that the target can express in full."""
    kinds = ["thinking", "text", "refusal"] if "openai" in target else ["thinking", "text"]
    if target == "openai_chat":  # which has one of each, in this order
        kinds = [kind for kind in kinds if draw(st.booleans())]
        kinds += ["call"] * draw(st.integers(not kinds, 3))
    else:
        kinds = draw(st.lists(st.sampled_from([*kinds, "call"]), min_size=1, max_size=5))
    parts = []
    for at, kind in enumerate(kinds):
        if kind == "call":
            parts.append(ToolCallPart(f"id{at}", draw(texts), draw(inputs)))
        elif target == "gemini" and at and kinds[at - 1] == kind:
            continue  # neighbours of one kind are one part there
        elif kind == "thinking" and target in STATE:
            label, name, key = STATE[target]
            state = ContinuationState(label, name, {key: draw(texts)})
            parts.append(ThinkingPart(draw(texts | st.just("")), (state,)))
        else:
            make = {"thinking": ThinkingPart, "text": TextPart, "refusal": RefusalPart}[kind]
            parts.append(make(draw(texts)))
    reasons = ["tool_call" if "call" in kinds else "stop", "length", "content_filter"]
    reason = draw(st.sampled_from(reasons + ["pause"] * (target == "anthropic")))
    fresh, cached, said, thought = draw(st.tuples(*[st.integers(0, 999)] * 4))
    usage = Usage(fresh + cached, said + thought, None, cached, None, thought)
    return Response(draw(texts), draw(texts), Message("assistant", tuple(parts)), reason, usage)


def in_fragments(events, size):
    for event in events:
        field = event.type == "delta" and {"tool_call": "input"}.get(event.delta.type, "text")
        whole = getattr(event.delta, field, "") if field else ""
        for at in range(0, len(whole), size):
            yield StreamDeltaEvent(replace(event.delta, **{field: whole[at : at + size]}))
        if not whole:
            yield event


@pytest.mark.parametrize("target", TARGETS)
@given(data=st.data(), size=st.integers(1, 30), cuts=st.lists(st.integers(0), max_size=8))
def test_the_response_comes_back(target, data, size, cuts):
    response = data.draw(responses(target))
    writer = stream_writer(target)
    written = b"".join(map(writer.write, in_fragments(response_to_events(response), size)))
    machine, _ = run(target, cut_at(written, cuts))
    assert machine.error is None
    assert replace(machine.response, provider_data=None) == response
    assert writer.losses == []
