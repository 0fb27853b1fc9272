"""Reads Google's Interactions API. A step takes a slot for each run of one kind of content."""

from typing import Any

import msgspec

from lmwire import AudioDelta, ImageDelta, Limits, LMWireError, ProviderError, Usage, kit
from lmwire.dialects.gemini_interactions import wire
from lmwire.dialects.gemini_interactions.wire import Json

_MAPPED = ("model_output", "thought", "function_call")
_ECHOED = ("user_input", "system_input", "function_result")  # the caller's own steps
_GOOGLES_TOOLS = ("_call", "_result")
_OUT_OF_ROOM = ("incomplete", "budget_exceeded", "requires_continuation")
_FINISH_WORDS = {"requires_action": "tool_call", **dict.fromkeys(_OUT_OF_ROOM, "length")}
_FAILED = ("failed", "cancelled")
_PREVIEW_EVENTS = ("interaction.start", "content.start", "content.delta", "interaction.complete")
# An error inside a stream has only a code. These are the statuses that they come with outside one.
_STATUSES = {
    "invalid_request": 400,
    "authentication": 401,
    "quota_exceeded": 429,
    "service_unavailable": 503,
    "gateway_timeout": 504,
}


class _Step:
    """What has arrived of one step."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.slot = -1  # the latest
        self.holds = ""  # what can continue that slot: "text", "thought", "audio" or "call"
        self.signature: str | None = None  # of that slot
        self.texts: list[str] = []  # of that slot
        self.annotations: list[wire.Annotation] = []  # that wait for the end of their text
        self.call_id: str | None = None
        self.opening_arguments: Any = None  # a call's, unless fragments follow
        self.awaits_arguments = False
        self.pieces: list[Json] = []  # of a step that Google ran: its start, then its deltas


class InteractionsReader(kit.Reader[wire.Event]):
    frame_type = wire.Event
    body_type = wire.Interaction
    label = wire.LABEL

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._steps: dict[int, _Step] = {}
        self._open: dict[int, _Step] = {}
        self._last_slot = -1
        self._text_slot, self._spans = 0, kit.Spans([], "bytes")  # of the last text that ended
        # A closed call with no arguments, which a token limit could yet explain.
        self._bare_call: _Step | None = None

    def read(self, event: wire.Event) -> None:
        kind, delta = event.event_type, event.delta
        if event.metadata is not None or event.usage is not None:
            self._count_so_far(event)
        if kind == "step.delta" and delta is not None:
            step = self._open.get(event.index) or self._open_unannounced(event.index, delta)
            # The fast path: nearly every delta is more text for its step's slot, and nothing else.
            text = delta.get("text")
            is_plain = len(delta) == 2 and type(text) is str and delta.get("type") == "text"
            if is_plain and text and step.holds == "text":
                step.texts.append(text)
                self.text(step.slot, text)
            else:
                self._read_delta(step, delta)
        elif kind == "step.start":
            self._start_step(event.index, event.step or {})
        elif kind == "step.stop":
            self._stop_step(event.index)
        elif kind == "interaction.created":
            self._begin(event.interaction or wire.Interaction())
        elif kind == "interaction.completed":
            self._end(event.interaction or wire.Interaction())
        elif kind in _PREVIEW_EVENTS:
            raise _from_the_preview(kind)
        elif kind == "error":
            raise self.error({"error": event.error})
        elif kind == "step.delta":
            raise ProviderError("a step.delta has no delta", rule="LW-10")
        elif event.status in _FAILED:  # any other status is only news until the last event has it
            self.finish(event.status)
        else:
            self.raise_if(event.error)

    def read_body(self, body: wire.Interaction) -> None:
        if body.steps is not None or body.outputs or body.object == "interaction":
            self._end(body)

    def knows(self, frame: dict[str, Any]) -> bool:
        kind = frame.get("event_type") or frame.get("type")
        return "steps" in frame or str(kind).startswith(("step.", "interaction."))

    def is_settled(self) -> bool:
        return False

    def provider_data(self, frame: dict[str, Any]) -> Any:
        return frame.get("interaction", frame)

    def error(self, body: Any) -> LMWireError:
        error = body.get("error", body) if isinstance(body, dict) else None
        if isinstance(error, dict) and (status := _STATUSES.get(str(error.get("code")))):
            body = {**body, "status_code": status}
        return super().error(body)

    def usage(self) -> Usage:
        counts: wire.Counts = self.counts
        thoughts = counts.total_thought_tokens or 0
        input = (counts.total_input_tokens or 0) + (counts.total_tool_use_tokens or 0)
        output = (counts.total_output_tokens or 0) + thoughts
        # Google's total may also count "other internal tokens", so a larger one is no fault.
        total = counts.total_tokens and min(counts.total_tokens, input + output)
        return kit.checked_usage(
            input,
            output,
            total,
            cache_read=counts.total_cached_tokens or 0,
            reasoning=thoughts,
            input_audio=_audio(counts.input_tokens_by_modality, counts.tool_use_tokens_by_modality),
            output_audio=_audio(counts.output_tokens_by_modality),
        )

    # The interaction

    def _begin(self, interaction: wire.Interaction) -> None:
        if self._steps:
            raise self.spliced()
        if self.started:
            self.tolerate("repeated-start", "interaction.created is sent again")
        self.start(interaction.id, interaction.model)

    def _count_so_far(self, event: wire.Event) -> None:
        self._count(event.metadata.total_usage if event.metadata else event.usage)

    def _count(self, counts: wire.Counts | None) -> None:
        if counts is not None and counts != wire.Counts():
            self.count(counts)

    def _end(self, interaction: wire.Interaction) -> None:
        self.raise_if(interaction.error)
        self.start(interaction.id, interaction.model)
        if interaction.outputs and not interaction.steps:
            raise _from_the_preview("outputs")
        if not self._steps:  # else they only repeat what was streamed
            for index, raw in enumerate(interaction.steps or ()):
                self._start_step(index, raw)
                self._stop_step(index)
        for index in list(self._open):
            self._stop_step(index)
        self._count(interaction.usage)
        self._read_status(interaction.status, interaction.errors or [])

    def _read_status(self, status: str | None, errors: list[Any]) -> None:
        if errors and status not in ("completed", "requires_action"):
            raise self.error({"error": errors[0]})
        if errors:
            self.skip("errors", "diagnostics")
        if not status:
            raise ProviderError("the interaction ends with no status", rule="LW-10")
        self.finish(_FINISH_WORDS.get(status, status))
        if status not in _OUT_OF_ROOM:
            self._confirm_call()
        self.terminate()

    # Steps

    def _open_step(self, index: int, kind: str) -> _Step:
        self._confirm_call()
        self.reserve(len(self._steps) + 1 - len(self.slots))
        step = self._steps[index] = self._open[index] = _Step(kind)
        return step

    def _open_unannounced(self, index: int, delta: Json) -> _Step:
        """Text and thoughts can do without their start. A call fails, since its name was there."""
        self.tolerate("order", "a delta comes for a step that is not open")
        kind = str(delta.get("type"))
        if not kind.endswith(_GOOGLES_TOOLS):
            return self._open_step(index, "model_output")
        step = self._open_step(index, kind)
        step.pieces.append({"type": kind})
        return step

    def _start_step(self, index: int, raw: Json) -> None:
        if earlier := self._steps.get(index):
            if earlier.call_id and earlier.call_id == raw.get("id"):
                raise self.spliced()  # the call is being sent again, and would run twice
            self.tolerate("index", "a step takes the index of an earlier one")
            self._stop_step(index)
        step = self._open_step(index, str(raw.get("type")))
        if step.kind not in _MAPPED:
            step.pieces.append(raw)
            return
        opening = msgspec.convert(raw, wire.Step)
        if step.kind == "function_call":
            step.call_id, step.opening_arguments = opening.id, opening.arguments
            step.awaits_arguments = True
            self.call(self._slot_for(step, "call"), "", opening.id, opening.name)
        for item in opening.summary or ():
            self._read_summary(step, item)
        for item in opening.content or ():
            self._end_slot(step)  # the offsets of an item's citations count from its own start
            self._read_delta(step, item)
        self._sign(step, opening.signature)
        self.raise_if(opening.error)

    def _stop_step(self, index: int) -> None:
        if (step := self._open.pop(index, None)) is None:
            return
        self._end_slot(step)
        if step.pieces:
            self._keep_step(step)
        elif step.awaits_arguments:
            self._confirm_call()
            self._bare_call = step
            if step.opening_arguments:
                self._confirm_call()

    def _confirm_call(self) -> None:
        """The model went on after a call that had no fragments, so its arguments are whole."""
        step, self._bare_call = self._bare_call, None
        if step is not None:
            self.call(step.slot, step.opening_arguments or {})

    def _keep_step(self, step: _Step) -> None:
        if step.kind in _ECHOED or not step.kind.endswith(_GOOGLES_TOOLS):
            self.skip("steps", step.kind)
        if step.kind in _ECHOED:
            return
        try:
            self.keep_block(_joined_step(*step.pieces))
        except ValueError:
            self.skip("steps", "unfinished provider-run call")

    # Content

    def _slot_for(self, step: _Step, kind: str) -> int:
        """The step's slot if content of that kind can continue it, or else the next one."""
        if kind != step.holds or kind == "image":
            if step.holds:
                self._end_slot(step)
            self._last_slot += 1
            step.slot, step.holds, step.signature = self._last_slot, kind, None
        return step.slot

    def _end_slot(self, step: _Step) -> None:
        if step.holds == "text":
            self._text_slot, self._spans = step.slot, kit.Spans(step.texts, "bytes")
        self._cite(step.annotations)
        step.holds, step.texts, step.annotations = "", [], []

    def _read_delta(self, step: _Step, raw: Json) -> None:
        kind = raw.get("type")
        if step.pieces:
            step.pieces.append(raw)
        elif kind in ("text", "text_annotation_delta"):
            self._read_text(step, msgspec.convert(raw, wire.Content))
        elif kind == "thought_summary":
            self._read_summary(step, msgspec.convert(raw, wire.Content).content or {})
        elif kind == "thought_signature":
            self._sign(step, msgspec.convert(raw, wire.Content).signature)
        elif kind == "arguments_delta" or step.kind == "function_call":
            self._read_arguments(step, raw)
        elif kind in ("image", "audio"):
            self._read_media(step, msgspec.convert(raw, wire.Content))
        else:
            self.skip("steps[].content", kind)
            if kind in ("video", "document"):  # no event can carry them, but the next turn can
                self._end_slot(step)
                self.keep_block({"type": "model_output", "content": [raw]})

    def _read_arguments(self, step: _Step, raw: Json) -> None:
        # Google's guides also show `partial_arguments`, under the type "arguments".
        if arguments := raw.get("arguments") or raw.get("partial_arguments"):
            step.awaits_arguments = False
            self.call(self._slot_for(step, "call"), arguments)
        elif raw.keys() - {"type", "arguments", "partial_arguments", "id", "name"}:
            # To pass over it could leave a call that runs without its arguments.
            raise ProviderError("a function call has a delta of an unknown shape", rule="LW-10")

    def _read_text(self, step: _Step, content: wire.Content) -> None:
        if content.text and step.kind == "thought":
            self.thinking(self._slot_for(step, "thought"), content.text)
        elif content.text:
            self.text(self._slot_for(step, "text"), content.text)
            step.texts.append(content.text)
        try:
            step.annotations += msgspec.convert(content.annotations or [], list[wire.Annotation])
        except msgspec.ValidationError:
            self.skip("steps[].content[].annotations", "unreadable")
        self.reserve(len(step.annotations))

    def _read_summary(self, step: _Step, raw: Json) -> None:
        content = msgspec.convert(raw, wire.Content)
        if content.text:
            self.thinking(self._slot_for(step, "thought"), content.text)
        elif raw and content.type != "text":  # an image model's drafts
            self.skip("steps[].summary", content.type)
            self.thinking(self._slot_for(step, "thought"), "")
            self.keep("summary_item", raw, step.slot)

    def _sign(self, step: _Step, signature: str | None) -> None:
        if not signature or signature == step.signature:
            return
        if step.signature and step.holds == "thought":  # a slot has room for one signature
            self._end_slot(step)
        if not step.holds:
            self.thinking(self._slot_for(step, "thought"), "")
        step.signature = signature
        self.keep("thought_signature", {"value": signature}, step.slot)

    def _read_media(self, step: _Step, media: wire.Content) -> None:
        if not (media.data or media.uri):
            return
        slot = self._slot_for(step, media.type)
        if media.type == "image":
            self.media(ImageDelta(media.data, media.uri, None, slot, media.mime_type))
        else:
            self.media(AudioDelta(media.data, media.uri, None, slot, _audio_type(media)))

    def _cite(self, annotations: list[wire.Annotation]) -> None:
        for each in dict.fromkeys(annotations):  # Google names a source again for each query
            if not each.type.endswith("_citation"):
                self.skip("steps[].content[].annotations", each.type)
                continue
            passage = self._spans.passage(each.start_index, each.end_index) or each.source
            title = each.title or each.file_name or each.name
            self.cite(self._text_slot, passage, each.url or each.document_uri, title)


def _from_the_preview(sign: str) -> ProviderError:
    message = f"the answer has `{sign}`: it is in the Interactions preview's format, with no steps"
    return ProviderError(message, rule="LW-10")


def _joined_step(start: Json, *deltas: Json) -> Json:
    """A step that Google ran, as a whole body would have it. Raises ValueError if it is cut."""
    streamed: dict[str, list[Any]] = {}
    for delta in deltas:
        for key, value in delta.items():
            if key != "type" and value is not None:
                streamed.setdefault(key, []).append(value)
    step = start | {key: _joined_field(key, values) for key, values in streamed.items()}
    if isinstance(step.get("arguments"), str):
        step["arguments"] = msgspec.json.decode(step["arguments"])
    return step


def _joined_field(key: str, values: list[Any]) -> Any:
    kinds = set(map(type, values))
    if kinds == {list}:
        return [item for value in values for item in value]
    if kinds == {str} and key in ("result", "arguments"):
        return "".join(values)
    return next(filter(None, reversed(values)), values[-1])


def _audio_type(audio: wire.Content) -> str | None:
    """Raw samples cannot be played without their rate, so the media type has it."""
    if audio.mime_type is None:
        return None
    given = {"rate": audio.sample_rate, "channels": audio.channels}
    parameters = [f";{name}={value}" for name, value in given.items() if value]
    return audio.mime_type + "".join(parameters)


def _audio(*breakdowns: list[wire.Modality] | None) -> int | None:
    entries = [entry for breakdown in breakdowns for entry in breakdown or ()]
    counts = [entry.tokens or 0 for entry in entries if entry.modality == "audio"]
    return sum(counts) if counts else None
