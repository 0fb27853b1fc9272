"""Folds canonical events into a Response (MAP-2, MAP-9)."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from lmwire.errors import Failure, LimitError
from lmwire.jsontext.arguments import parse_arguments
from lmwire.limits import DEFAULT_LIMITS, Limits
from lmwire.pipeline.coalescer import merge_ends
from lmwire.pipeline.slot import Slot
from lmwire.vocabulary.events import (
    Delta,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamStartEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import ContinuationState, Part, TextPart, ToolCallPart
from lmwire.vocabulary.response import CUT_SHORT, FinishReason, Response, TokenLogprob, Usage

_NO_START = StreamStartEvent()
_NO_END = StreamEndEvent("error")
_NO_USAGE = Usage()


class Accumulator:
    def __init__(self, model: str, limits: Limits = DEFAULT_LIMITS) -> None:
        self._model = model
        self._limits = limits
        self._start = _NO_START
        self.end = _NO_END
        self._slots: dict[int, Slot] = {}
        self._state: list[ContinuationState] = []
        self._logprobs: list[TokenLogprob] = []
        self._logprobs_complete = True
        self._index: int | None = None  # of the slot last written, which `_slot` is
        self._slot: Slot

    def fold(self, events: Iterable[Any]) -> None:
        """Outputs that are not canonical events are passed over, and so are error events."""
        for event in events:
            if type(event) is StreamDeltaEvent:
                delta = event.delta
                if delta.part_index == self._index and self._index is not None:
                    if type(delta) is TextDelta:
                        if not (delta.logprobs or delta.refusal) and delta.logprobs_complete:
                            self._slot.text.append(delta.text)
                            continue
                    elif type(delta) is ThinkingDelta:
                        self._slot.thinking.append(delta.text)
                        continue
                    elif type(delta) is ToolCallDelta and not (delta.id or delta.name):
                        self._slot.arguments.append(delta.input)
                        continue
                self._add(delta)
            elif type(event) is StreamStartEvent:
                old = self._start
                adaptations = event.adaptations or old.adaptations
                self._start = StreamStartEvent(
                    event.id or old.id, event.model or old.model, adaptations
                )
            elif type(event) is StreamEndEvent:
                self.end = event if self.end is _NO_END else merge_ends(self.end, event)

    def assemble(self, end: StreamEndEvent) -> Response | Failure:
        """The Response, were `end` the end event."""
        parts, failure = self._parts(cut_short=end.finish_reason in CUT_SHORT)
        if failure is not None:
            return replace(failure, partial=self.snapshot(end))
        reason = end.finish_reason or "stop"
        if reason == "stop" and any(type(part) is ToolCallPart for part in parts):
            reason = "tool_call"
        return self._build(parts, reason, end, end.provider_data)

    def snapshot(self, end: StreamEndEvent | None = None) -> Response:
        """The response so far. It has whole calls only, and never claims to have stopped."""
        end = end or self.end
        reason: FinishReason = end.finish_reason or "error"
        parts, _ = self._parts(cut_short=reason not in ("stop", "tool_call"), any_call=True)
        return self._build(parts, "error" if reason == "stop" else reason, end, None)

    def _add(self, delta: Delta) -> None:
        index = delta.part_index
        if index is None:
            if delta.type == "continuation":
                self._state.append(ContinuationState(delta.provider, delta.kind, delta.data))
            return
        if index != self._index:
            if index not in self._slots:
                self._slots[index] = Slot()
            self._index, self._slot = index, self._slots[index]
        self._slot.add(delta)
        if delta.type == "text":
            self._logprobs += delta.logprobs
            self._logprobs_complete &= delta.logprobs_complete

    def _parts(self, cut_short: bool, any_call: bool = False) -> tuple[list[Part], Failure | None]:
        """The parts that can be made, and the first failure among the others."""
        parts: list[Part] = []
        failures: list[Failure] = []
        order = sorted(self._slots)
        for index in order:
            slot = self._slots[index]
            try:
                parts += slot.parts()
            except ValueError:
                failures.append(_failure("the audio is not base64", "MAP-9", index))
                parts += slot.parts(audio=False)
            if slot.arguments:
                call = self._call(index, slot, cut_short and (any_call or index == order[-1]))
                failures.append(call) if isinstance(call, Failure) else parts.append(call)
        return parts, failures[0] if failures else None

    def _call(self, index: int, slot: Slot, may_be_cut: bool) -> ToolCallPart | Failure:
        if slot.call_name is None:
            return _failure(f"the tool call at part {index} has no name", "MAP-9", index)
        try:
            input = parse_arguments("".join(slot.arguments), self._limits, may_be_cut=may_be_cut)
        except ValueError as error:
            message = f"the arguments of the tool call at part {index} are cut off or not JSON"
            return _failure(f"{message}: {error}", "LW-1", index)
        except LimitError as error:
            return replace(error.failure, part_index=index)
        return ToolCallPart(slot.call_id or f"tool_call_{index}", slot.call_name, input, slot.state)

    def _build(
        self, parts: list[Part], reason: FinishReason, end: StreamEndEvent, data: Any
    ) -> Response:
        return Response(
            self._start.id,
            self._start.model or self._model,
            Message("assistant", tuple(parts) or (TextPart(""),), tuple(self._state)),
            reason,
            end.usage or _NO_USAGE,
            tuple(self._logprobs) or None,
            data,
            self._start.adaptations,
            self._logprobs_complete,
            end.unmapped,
        )


def _failure(message: str, rule: str, index: int) -> Failure:
    return Failure("stream_assembly", message, rule=rule, part_index=index)
