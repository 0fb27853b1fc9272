"""Folds canonical events into a Response (MAP-2, MAP-9)."""

import base64
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from lmwire.pipeline.coalescer import merge_ends
from lmwire.pipeline.stage import Ending, Fault, Flow, Stage, Step
from lmwire.vocabulary.errors import Failure, LimitError
from lmwire.vocabulary.events import (
    FRAME_MARK,
    WITHDRAWN,
    AudioDelta,
    ContinuationDelta,
    Delta,
    ImageDelta,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamStartEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from lmwire.vocabulary.jsontext.arguments import ArgumentBuffer
from lmwire.vocabulary.jsontext.text import joined
from lmwire.vocabulary.limits import DEFAULT_LIMITS, Limits
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import (
    AudioPart,
    CitationPart,
    ContinuationState,
    ImagePart,
    Part,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from lmwire.vocabulary.response import MAYBE_CUT, FinishReason, Response, TokenLogprob, Usage

_NO_START = StreamStartEvent()
_NO_END = StreamEndEvent("error")
_NO_USAGE = Usage()
BATCH = 64  # events are folded this many at a time, which costs less than one by one


class Slot(Struct):
    """What one `part_index` has gathered, and the parts that it makes (MAP-9)."""

    thinking: list[str] = []
    text: list[str] = []
    arguments: ArgumentBuffer | None = None  # if the slot has a tool call
    call_id: str | None = None
    call_name: str | None = None
    state: tuple[ContinuationState, ...] = ()
    _refusal: list[str] = []
    _image: ImageDelta | None = None
    _audio: list[AudioDelta] = []
    _citations: list[tuple[str | None, str | None, str | None]] = []

    def add(self, delta: Delta) -> None:
        if delta.type == "text":
            (self._refusal if delta.refusal else self.text).append(delta.text)
        elif delta.type == "thinking":
            self.thinking.append(delta.text)
        elif delta.type == "tool_call":
            self.arguments = self.arguments or ArgumentBuffer()
            self.arguments.pieces.append(delta.input)
            self.call_id = delta.id or self.call_id
            self.call_name = delta.name or self.call_name
        elif delta.type == "citation":
            self._citations.append((delta.url, delta.title, delta.text))
        elif delta.type == "continuation" and delta.kind == WITHDRAWN:
            self.arguments, self.state = None, ()
            if not self.thinking:
                self.text.append("")  # provider-run blocks find their places by counting parts
        elif delta.type == "continuation":
            self.state += (ContinuationState(delta.provider, delta.kind, delta.data),)
        elif delta.type == "image":
            if delta.data or delta.url or delta.file_id:  # a later preview replaces an earlier
                self._image = delta
        elif delta.type == "audio" and (delta.data or delta.url or delta.file_id):
            self._audio.append(delta)

    def parts(self, audio: bool = True) -> list[Part]:
        """All but the tool call, which can fail. Raises ValueError for audio that is not base64."""
        parts: list[Part] = []
        if self.thinking:
            parts.append(ThinkingPart(joined(self.thinking), self.state))
        if self.text:
            parts.append(TextPart(joined(self.text), self.state))
        if self._refusal:
            parts.append(RefusalPart(joined(self._refusal), self.state))
        if image := self._image:
            parts.append(ImagePart(image.media_type or "image/png", *_source(image), self.state))
        if self._audio and audio:
            parts.append(self._joined_audio())
        if self._citations:  # the provider's own list of them stays on the text alone
            state = tuple(each for each in self.state if each.kind != "citations")
            parts += [CitationPart(*citation, state) for citation in self._citations]
        if self.state and not parts and not self.arguments:  # state needs a part to travel on
            parts.append(TextPart("", self.state))
        return parts

    def _joined_audio(self) -> AudioPart:
        kind = next((run.media_type for run in self._audio if run.media_type), "audio/wav")
        runs = [run.data for run in self._audio if run.data]
        if len(runs) < 2:
            source = (runs[0], None, None, None) if runs else _source(self._audio[-1])
            return AudioPart(kind, *source, self.state)
        if any(len(run) % 4 for run in runs[:-1]):  # one base64 text, sliced
            sound = base64.b64decode("".join(runs))
        else:  # each run may end in padding, so the texts cannot just be joined
            sound = b"".join(map(base64.b64decode, runs))
        return AudioPart(kind, base64.b64encode(sound).decode(), continuation=self.state)


def _source(delta: ImageDelta | AudioDelta) -> tuple[str | None, str | None, str | None, None]:
    """A media part's `data`, `url`, `file_id` and `path`, of which it may have only one."""
    if delta.data:
        return delta.data, None, None, None
    if delta.url:
        return None, delta.url, None, None
    return None, None, delta.file_id, None


class Accumulator(Stage):
    """The stage that builds the Response. Events pass through it unchanged.

    `is_streamed` tells whether the response came as a stream. Without it, it did not.
    """

    def __init__(
        self,
        model: str,
        limits: Limits = DEFAULT_LIMITS,
        is_streamed: Callable[[], bool] | None = lambda: True,
    ) -> None:
        self.response: Response | None = None  # set once the answer is concluded
        self.unfolded: list[object] = []  # events that have only been noted
        self._model = model
        self._limits = limits
        self._is_streamed = is_streamed
        self._start = _NO_START
        self._end = _NO_END
        self._slots: dict[int, Slot] = {}
        self._state: list[ContinuationState] = []
        self._logprobs: list[TokenLogprob] = []
        self._logprobs_complete = True
        self._index: int | None = None  # of the slot last written, which `_slot` is
        self._slot: Slot

    def feed(self, events: list[Flow]) -> Step:
        self.add(events)
        return events, None

    def finish(self, end: StreamEndEvent) -> Step:
        return [], self.conclude(end)

    def add(self, events: Iterable[object]) -> None:
        """Outputs that are not canonical events are passed over, and so are error events.

        Events are only noted here, and folded into their slots a batch at a time. One loop over
        many costs far less than a call for each frame.
        """
        unfolded = self.unfolded
        unfolded += events
        if len(unfolded) > BATCH:
            self.compact()

    def compact(self) -> None:
        """Fold a batch, and join its text: one string takes a tenth of the memory of its tokens."""
        self._fold()
        if self._index is not None:
            joined(self._slot.text)
            joined(self._slot.thinking)

    def conclude(self, end: StreamEndEvent) -> Ending:
        """Set `response`, and return the end event that agrees with it; or else the fault."""
        answer = self.assemble(end)
        if type(answer) is Fault:
            return answer
        self.response = answer
        if end.usage == _NO_USAGE:
            end = replace(end, usage=None)
        if end.finish_reason != answer.finish_reason:
            end = replace(end, finish_reason=answer.finish_reason)
        return end

    def assemble(self, end: StreamEndEvent | None = None) -> Response | Fault:
        """The Response under `end`, or by default under the end event that was fed."""
        self._fold()
        end = end or self._end
        last = None
        if end.finish_reason in MAYBE_CUT:  # a token limit can have cut only the last part
            last = max(self._slots, default=0)
        parts: list[Part] = []
        has_call = False
        for index in sorted(self._slots):
            slot = self._slots[index]
            try:
                parts += slot.parts()
            except ValueError:
                return _fault("the audio is not base64", "MAP-9", index)
            if slot.arguments is not None:
                call = self._call(index, slot, may_be_cut=index == last)
                if type(call) is Fault:
                    return call
                parts.append(call)
                has_call = True
        reason = end.finish_reason or "unknown"
        if has_call and end.finish_reason in ("stop", None):  # as Gemini and Ollama end a call
            reason = "tool_call"
        if reason == "tool_call" and not has_call:
            return _fault("the finish reason announces a tool call, but none came", "LW-1")
        return self._build(parts, reason, end, end.provider_data)

    def snapshot(self, end: StreamEndEvent | None = None) -> Response:
        """The response so far. It has whole calls only, and never claims to have stopped."""
        self._fold()
        end = end or self._end
        reason: FinishReason = end.finish_reason or "error"
        parts: list[Part] = []
        for index in sorted(self._slots):
            slot = self._slots[index]
            try:
                parts += slot.parts()
            except ValueError:
                parts += slot.parts(audio=False)
            if slot.arguments is not None and slot.arguments.is_whole():
                call = self._call(index, slot, may_be_cut=True)
                if not isinstance(call, Fault):
                    parts.append(call)
        if reason == "stop":  # a partial must never pass for a finished answer
            reason = "error"
        return self._build(parts, reason, end, None)

    def _fold(self) -> None:
        events, self.unfolded = self.unfolded, []
        for event in events:
            if type(event) is StreamDeltaEvent:
                delta = event.delta
                # The fast path: one more fragment for the slot last written, and nothing else.
                if type(delta) is TextDelta:
                    if (
                        delta.part_index == self._index
                        and delta.logprobs_complete
                        and not (delta.logprobs or delta.refusal)
                    ):
                        self._slot.text.append(delta.text)
                        continue
                elif type(delta) is ThinkingDelta:
                    if delta.part_index == self._index:
                        self._slot.thinking.append(delta.text)
                        continue
                elif type(delta) is ToolCallDelta and delta.part_index == self._index:
                    arguments = self._slot.arguments
                    if arguments is not None and not (delta.id or delta.name):
                        arguments.pieces.append(delta.input)
                        continue
                self._add_delta(delta)
            elif type(event) is StreamStartEvent:
                old = self._start
                self._start = event if old is _NO_START else _merge_starts(old, event)
            elif type(event) is StreamEndEvent:
                self._end = event if self._end is _NO_END else merge_ends(self._end, event)

    def _add_delta(self, delta: Delta) -> None:
        if type(delta) is ContinuationDelta and delta.kind == FRAME_MARK:
            return
        index = delta.part_index
        if index is None:  # state that belongs to the whole message
            if delta.type == "continuation":
                self._state.append(ContinuationState(delta.provider, delta.kind, delta.data))
            return
        if index != self._index:
            if index not in self._slots:
                self._slots[index] = Slot()
            self._index, self._slot = index, self._slots[index]
        self._slot.add(delta)
        if type(delta) is TextDelta and (delta.logprobs or not delta.logprobs_complete):
            self._logprobs += delta.logprobs
            self._logprobs_complete &= delta.logprobs_complete

    def _call(self, index: int, slot: Slot, may_be_cut: bool) -> ToolCallPart | Fault:
        assert slot.arguments is not None
        if slot.call_name is None:
            fault = _fault(f"the tool call at part {index} has no name", "MAP-9", index)
            if self._is_streamed is not None and self._is_streamed():
                return fault
            # Nothing was lost on the way, so the provider's answer is simply wrong.
            return Fault(replace(fault.failure, code="provider"), keeps_partial=False)
        try:
            input = slot.arguments.parse(self._limits, may_be_cut=may_be_cut)
        except ValueError as error:
            message = f"the arguments of the tool call at part {index} are cut off or not valid"
            return _fault(f"{message}: {error}", "LW-1", index)
        except LimitError as error:
            return Fault(replace(error.failure, part_index=index))
        return ToolCallPart(slot.call_id or f"tool_call_{index}", slot.call_name, input, slot.state)

    def _build(
        self, parts: list[Part], reason: FinishReason, end: StreamEndEvent, data: Any
    ) -> Response:
        return Response(
            self._start.id or None,
            end.model or self._start.model or self._model,
            Message("assistant", tuple(parts) or (TextPart(""),), tuple(self._state)),
            reason,
            end.usage or _NO_USAGE,
            tuple(self._logprobs) or None,
            data,
            self._start.adaptations,
            self._logprobs_complete,
            end.unmapped,
            end.extras,
        )


def _merge_starts(old: StreamStartEvent, new: StreamStartEvent) -> StreamStartEvent:
    adaptations = new.adaptations or old.adaptations
    return StreamStartEvent(new.id or old.id, new.model or old.model, adaptations)


def _fault(message: str, rule: str, index: int | None = None) -> Fault:
    return Fault(Failure("stream_assembly", message, rule=rule, part_index=index))
