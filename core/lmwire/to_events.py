"""A Response as the events that assemble to it."""

from collections.abc import Iterator

from msgspec.structs import replace

from lmwire.vocabulary.events import (
    AudioDelta,
    CitationDelta,
    ContinuationDelta,
    Delta,
    ImageDelta,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamEvent,
    StreamStartEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.parts import Part
from lmwire.vocabulary.response import Response


def response_to_events(response: Response) -> Iterator[StreamEvent]:
    """Lossless. Raises TypeError, before any event, for what no delta can carry."""
    deltas: list[Delta] = []
    unplaced = bool(response.logprobs) or not response.logprobs_complete
    for index, part in enumerate(response.message.parts):
        delta = _delta(part, index)
        if unplaced and delta.type == "text":
            logprobs, complete = response.logprobs or (), response.logprobs_complete
            delta, unplaced = replace(delta, logprobs=logprobs, logprobs_complete=complete), False
        deltas.append(delta)
        deltas += [ContinuationDelta(s.provider, s.kind, s.data, index) for s in part.continuation]
    if unplaced:
        raise TypeError("logprobs need a text part to carry them")
    deltas += [ContinuationDelta(s.provider, s.kind, s.data) for s in response.message.continuation]
    yield StreamStartEvent(response.id, response.model, response.adaptations)
    yield from map(StreamDeltaEvent, deltas)
    yield StreamEndEvent(
        response.finish_reason, response.usage, response.provider_data, response.unmapped
    )


def _delta(part: Part, index: int) -> Delta:
    if part.type == "text" or part.type == "refusal":
        return TextDelta(part.text, index, refusal=part.type == "refusal")
    if part.type == "thinking":
        return ThinkingDelta(part.text, index)
    if part.type == "tool_call":
        return ToolCallDelta(json_text(part.input), index, part.id, part.name)
    if part.type == "citation":
        return CitationDelta(part.text, part.url, part.title, index)
    if part.type == "image" and part.path is None and part.detail is None:
        return ImageDelta(part.data, part.url, part.file_id, index, part.media_type)
    if part.type == "audio" and part.path is None:
        return AudioDelta(part.data, part.url, part.file_id, index, part.media_type)
    raise TypeError(f"no delta can carry all of part {index}, a {type(part).__name__}")
