"""Checks a sequence of canonical events, whoever made it."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from lmwire import (
    ContinuationDelta,
    Delta,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamEvent,
    StreamStartEvent,
    ThinkingDelta,
    ToolCallDelta,
    Usage,
    from_dict,
    to_dict,
)

__all__ = ["Violation", "check_trace"]

_THINKING_STATE = ("thinking_signature", "redacted_thinking", "reasoning_item")
_Trace = list[tuple[int, StreamEvent]]  # events, with their places
_Delta = TypeVar("_Delta", bound=Delta)


class Violation(NamedTuple):
    """A rule that a trace breaks, and the event at which it does."""

    rule: str
    event: int  # counted from 1; one past the last, for something that never came
    message: str

    def __str__(self) -> str:
        return f"{self.rule} at event {self.event}: {self.message}"


def check_trace(events: Iterable[StreamEvent | Mapping[str, Any]]) -> list[Violation]:
    """Every rule that the events break, in order. They may be structs or their JSON form."""
    trace: _Trace = []
    found, at = [], 0
    for at, event in enumerate(events, 1):
        try:
            data = to_dict(event) if isinstance(event, Struct) else event
            trace.append((at, from_dict(data, StreamEvent)))  # type: ignore[call-overload]
        except (ValueError, TypeError) as error:
            found.append(Violation("MAP-9", at, f"not a canonical event: {error}"))
    if not any(event.type in ("end", "error") for _, event in trace):
        found.append(Violation("MAP-3", at + 1, "the trace stops with no end and no error"))
    for check in (_order, _calls, _state, _usage):
        found += check(trace)
    return sorted(found, key=lambda violation: violation.event)


def _order(trace: _Trace) -> Iterator[Violation]:
    seen: set[str] = set()
    for at, event in trace:
        if event.type == "start" and "start" in seen:
            yield Violation("MAP-4", at, "a second start")
        has_begun = bool(seen - {"error"})  # so that a missing start is reported only once
        if event.type in ("delta", "end") and not has_begun:
            yield Violation("MAP-4", at, f"{event.type} before any start")
        if "end" in seen:
            what = "a second end" if event.type == "end" else f"{event.type} after the end"
            yield Violation("MAP-3", at, what)
        elif event.type == "end" and "error" in seen:
            yield Violation("LW-4", at, "an end after an error")
        seen.add(event.type)


def _calls(trace: _Trace) -> Iterator[Violation]:
    """A trace that failed may leave a call unfinished. One that ended may not."""
    if not any(event.type == "end" for _, event in trace):
        return
    slots: dict[int, list[tuple[int, ToolCallDelta]]] = {}
    for at, delta in _deltas(trace, ToolCallDelta):
        slots.setdefault(delta.part_index, []).append((at, delta))
    for slot, deltas in slots.items():
        if not any(delta.name for _, delta in deltas):
            yield Violation("MAP-9", deltas[0][0], f"the call in slot {slot} never gets a name")
        try:
            json.loads("".join(delta.input for _, delta in deltas).strip() or "{}")
        except (ValueError, RecursionError):
            yield Violation("LW-1", deltas[-1][0], f"the arguments in slot {slot} are not JSON")


def _state(trace: _Trace) -> Iterator[Violation]:
    ids = [event.id for _, event in trace if isinstance(event, StreamStartEvent) and event.id]
    thinking = {delta.part_index for _, delta in _deltas(trace, ThinkingDelta)}
    for at, delta in _deltas(trace, ContinuationDelta):
        if delta.part_index is None and any(id in delta.data.values() for id in ids):
            yield Violation("MAP-9", at, "the response's id is kept as state")
        if delta.kind in _THINKING_STATE and delta.part_index not in thinking:
            yield Violation("MAP-7", at, f"{delta.kind} in a slot that has no thinking delta")


def _usage(trace: _Trace) -> Iterator[Violation]:
    for at, event in trace:
        if isinstance(event, StreamEndEvent) and event.usage is not None:
            yield from (Violation("MAP-19", at, fault) for fault in _impossible(event.usage))


def _impossible(usage: Usage) -> Iterator[str]:
    read, written = usage.input_tokens, usage.output_tokens
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    subsets = [
        ("input", read, "cached", cached),
        ("input", read, "audio", usage.input_audio_tokens),
        ("output", written, "reasoning", usage.reasoning_tokens),
        ("output", written, "audio", usage.output_audio_tokens),
    ]
    for side, count, subset, part in subsets:
        if count is not None and (part or 0) > count:
            yield f"{side} is {count} tokens, of which {part} are {subset}"
    if read is not None and written is not None and usage.total_tokens != read + written:
        yield f"the total is {usage.total_tokens} tokens, not {read} + {written}"


def _deltas(trace: _Trace, kind: type[_Delta]) -> Iterator[tuple[int, _Delta]]:
    for at, event in trace:
        if isinstance(event, StreamDeltaEvent) and isinstance(event.delta, kind):
            yield at, event.delta


def assembled(events: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The text, thinking and calls that MAP-9 makes of a sound trace in its JSON form."""
    deltas = [e["delta"] for e in events if e["type"] == "delta"]
    deltas.sort(key=lambda delta: delta.get("part_index") or 0)
    calls: dict[int, dict[str, Any]] = {}
    for delta in deltas:
        if delta["type"] == "tool_call":
            slot = delta.get("part_index", 0)
            call = calls.setdefault(slot, {"id": f"tool_call_{slot}"})
            call.update({key: delta[key] for key in ("id", "name") if delta.get(key)})
    joined = {
        kind: "".join(delta["text"] for delta in deltas if delta["type"] == kind)
        for kind in ("text", "thinking")
    }
    return {**joined, "tool_calls": list(calls.values())}
