"""Reads OpenAI's Responses API. An item's `output_index` is its slot.

    response.created             {"response": {"id": "resp_1", "model": "gpt-5"}}
    response.output_item.added   {"output_index": 0, "item": {"type": "message", "id": "msg_1"}}
    response.output_text.delta   {"output_index": 0, "item_id": "msg_1", "delta": "Hello"}
    response.output_item.done    {"output_index": 0, "item": {...all of it...}}
    response.completed           {"response": {"output": [...every item...], "usage": {...}}}

So each item comes up to three times, and any of them may be missing: LM Studio gives a call's
arguments only in the final copy. This module finds the item that an event is about, and
`read_items.py` sets a copy against what was streamed (MAP-20). A whole body is the last `response`.
"""

from collections import defaultdict
from typing import Any

import msgspec

from lmwire.dialects.openai_responses import wire
from lmwire.dialects.openai_responses.read_items import ItemState
from lmwire.dialects.read_answer.failures import is_error
from lmwire.dialects.read_answer.logprobs import read_logprobs
from lmwire.dialects.read_answer.reader import Reader, without
from lmwire.dialects.read_answer.usage import NO_DETAILS, checked_usage
from lmwire.vocabulary.errors import ProviderError
from lmwire.vocabulary.events import AudioDelta, StreamDeltaEvent, TextDelta
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.response import Usage

# A resumed background stream opens with `response.queued`, and never says `created`.
_OPENING = {"response.created", "response.queued", "response.in_progress"}
_ENDINGS = {"completed", "incomplete", "failed", "cancelled"}
_CLOSING = {f"response.{word}" for word in (*_ENDINGS, "done")}


class ResponsesReader(Reader[wire.Event]):
    """Text has a fast path, and every other event has a row in `_HANDLERS`."""

    frame_type = wire.Event
    body_type = wire.Body
    label = "openai"
    carries_frames = True

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._all: dict[int, ItemState] = {}  # by slot
        self._last_slot = -1
        self._items: dict[int | None, ItemState] = {}  # by the wire's index
        self._by_id: dict[str, ItemState] = {}
        self._latest: ItemState | None = None
        self._last_text_item: ItemState | None = None  # the latest to stream text
        self._renumbered = False  # an index was reused, so ids say more
        self._first: wire.Body | None = None  # the response as it opened
        self._restarted = False  # it opened again, so an item that does too is a second answer

    def read(self, event: wire.Event) -> None:
        if event.type == "response.output_text.delta" and (text := event.delta):
            item = self._items.get(event.output_index)
            if item is None or self._renumbered:
                item = self._item(event)
            item.text.append(text)
            self._last_text_item = item
            if item.slot == self._slot and not event.logprobs:  # more of the same, and no more
                self.events.append(StreamDeltaEvent(TextDelta(text, item.slot)))
            else:
                self.text(item.slot, text, read_logprobs(event.logprobs))
        elif handler := _HANDLERS.get(event.type):
            handler(self, event)
        elif event.error:
            self.raise_if(event.error)

    def read_body(self, body: wire.Body) -> None:
        if body.output is not None or is_error(body.error):
            self._finish(body, body.status)

    def knows(self, frame: dict[str, Any]) -> bool:
        kind = frame.get("type")
        return kind == "response.output_text.delta" or (type(kind) is str and kind in _HANDLERS)

    def provider_data(self, frame: dict[str, Any]) -> Any:
        return frame.get("response", frame)

    def extras(self, frame: dict[str, Any]) -> dict[str, Any]:
        is_body = "output" in frame
        return without(frame if is_body else frame.get("response"), "output", "output_text")

    def usage(self) -> Usage:
        counts: wire.Counts = self.counts
        read = counts.input_tokens_details or NO_DETAILS
        written = counts.output_tokens_details or NO_DETAILS
        return checked_usage(
            counts.input_tokens,
            counts.output_tokens,
            counts.total_tokens,
            cache_read=read.cached_tokens,
            cache_write=read.cache_write_tokens,
            reasoning=written.reasoning_tokens,
            input_audio=read.audio_tokens,
            output_audio=written.audio_tokens,
        )

    def is_settled(self) -> bool:
        return bool(self._all) and all(item.closed for item in self._all.values())

    def close(self) -> None:
        self._abandon_open_items()
        # Each item refers back to this reader, so their text would wait for the collector.
        self._all, self._items, self._by_id = {}, {}, {}
        self._latest = self._last_text_item = None

    def _abandon_open_items(self) -> None:
        for item in self._all.values():
            if not item.closed:
                item.abandon()

    def _item(self, event: wire.Event) -> ItemState:
        """The item that an event is about: by its index, else by its id, else the open one.

        The index comes first because GitHub Copilot changes the ids from event to event.
        """
        if self._renumbered and event.item_id in self._by_id:
            return self._by_id[event.item_id]
        if event.output_index is not None:
            return self._items.get(event.output_index) or self._open(event.output_index)
        raw = event.item or {}
        for id in (event.item_id, raw.get("id"), raw.get("call_id")):
            if isinstance(id, str) and id in self._by_id:
                return self._by_id[id]
        if self._latest and not self._latest.closed:
            return self._latest
        return self._open(None)

    def _open(self, index: int | None) -> ItemState:
        """A new item. Some gateways number every item 0, so a taken slot gives way to the next."""
        self.reserve(len(self._all) + 1 - len(self.slots))
        slot = index
        if slot is None or slot in self._all:
            slot = self._last_slot + 1
        if index in self._items:
            self.tolerate("index", "an item takes the output_index of an earlier one")
            self._renumbered = True
        self._last_slot = max(self._last_slot, slot)
        follows_reasoning = self._latest is not None and "reasoning" in self._latest.kinds()
        item = self._latest = self._all[slot] = ItemState(self, slot, follows_reasoning)
        if index is not None:
            self._items[index] = item
        return item

    # The response as a whole

    def _on_opening(self, event: wire.Event) -> None:
        body = event.response or wire.Body()
        if self._first is None:
            self._first = body
            if not self.slots:
                self.start(body.id, body.model)
        elif event.type == "response.created" and self.slots:
            if body.id != self._first.id:
                raise self.spliced()
            self.tolerate("repeated-start", "response.created is sent again")
            self._restarted = True

    def _on_closing(self, event: wire.Event) -> None:
        """The event's name gives the status, unless it only says that the response is over."""
        body, said = event.response or wire.Body(), event.type.removeprefix("response.")
        if said == "done" or (said == "completed" and body.status in _ENDINGS):
            if body.status != said:
                self.tolerate("odd-value", "the closing event is not named after the status")
            self._finish(body, body.status)
        else:
            self._finish(body, said)

    def _finish(self, body: wire.Body, status: str | None) -> None:
        if body.usage is not None:
            self.count(body.usage)
        self.raise_if(body.error)
        if self._first is None and not self.slots:
            self._first = body
            self.start(body.id, body.model)
        self._read_status(body, status)
        if body.reasoning and isinstance(body.reasoning, str):  # mistral.rs
            self.skip("reasoning", "text")
        self._read_output(body.output or [])
        self._abandon_open_items()
        self.terminate()

    def _read_status(self, body: wire.Body, status: str | None) -> None:
        if status in ("queued", "in_progress"):  # a background response, fetched too soon
            message = f"the response is still {status}"
            raise ProviderError(message, provider_code=status, rule="LW-2")
        why = body.incomplete_details.reason if body.incomplete_details else None
        # A reason for being incomplete counts, even beside a status that says otherwise.
        if status == "incomplete" or (why and status in ("completed", None)):
            self.finish(why or "length")
            if self.finish_reason in (None, "stop"):  # whatever the word, the answer is not whole
                self.finish("incomplete", why)
        elif status == "done":
            self.finish("completed")
        elif status:
            self.finish(status)

    def _read_output(self, output: list[dict[str, Any]]) -> None:
        """The closing event's copies stand in for item events that never came."""
        for raw in output:
            _check_type(raw)
        for index, item in enumerate(self._match(output)):
            raw = output[index]
            if item is None:  # it was never streamed, so it goes after all that was
                item = self._open(index if index > self._last_slot else None)
            if _is_copied(raw, item):
                item.recheck(raw)
            else:
                item.close(raw)

    def _match(self, output: list[dict[str, Any]]) -> list[ItemState | None]:
        """The streamed item for each copy: by id, else by its order among those of its type."""
        if not self._all:  # a whole body
            return [None] * len(output)
        named = [self._by_id.get(_id(raw)) for raw in output]
        if named == [*self._all.values()] and all(map(_is_copied, output, named)):
            return named  # a sound stream, where each copy names its item
        # The items that no copy has claimed, by type. They are reversed since `popitem` takes
        # the last, and those of no known type are under None.
        free: defaultdict[str | None, dict[ItemState | None, ItemState]] = defaultdict(dict)
        for item in reversed(self._all.values()):
            for kind in item.kinds() or {None}:
                free[kind][item] = item
        matches = [free[raw.get("type")].pop(named[at], None) for at, raw in enumerate(output)]
        for at, raw in enumerate(output):
            others = free[raw.get("type")] or free[None]
            if matches[at] is None and others:
                matches[at] = others.popitem()[1]
        return matches

    # Items

    def _on_item_added(self, event: wire.Event) -> None:
        raw = _check_type(event.item or {})
        item = self._items.get(event.output_index)
        if item is not None and item.opening:
            if self._restarted:
                raise self.spliced()
            if _id(raw) == _id(item.opening) and not item.closed:
                return  # the same opening again
        # An item whose fragments came before its opening is still the same item.
        if item is None or item.opening or item.closed:
            item = self._open(event.output_index)
        item.opening = raw
        self._register(item, raw)
        if raw.get("type") == "function_call":
            call = msgspec.convert(raw, wire.Item)
            self.call(item.slot, "", call.call_id, call.name)
            item.keep_call_fields(raw)
        elif raw.get("type") == "message":
            item.identify(raw.get("id"))

    def _on_item_done(self, event: wire.Event) -> None:
        raw = _check_type(event.item or {})
        item = self._item(event)
        is_misplaced = item.closed or _id(raw) != _id(item.opening)
        speaker = self._last_text_item
        if speaker is not None:
            # The text went to the wrong item if this copy does not fit the one that has it, or if
            # the one that it does fit has none.
            has_strayed = is_misplaced if speaker is item else not item.text
            if has_strayed and speaker.awaits(raw):
                self._close_strayed_text(speaker, item, raw)
                return
        if is_misplaced:
            if _id(raw) in self._by_id:
                item = self._by_id[_id(raw)]
            elif item.closed:  # its index is used again, for an item that had no opening
                item = self._open(event.output_index)
        if not item.closed:
            self._register(item, raw)
            item.close(raw)

    def _close_strayed_text(
        self, speaker: ItemState, named: ItemState, raw: dict[str, Any]
    ) -> None:
        """The copy closes the item that has its text, or else that text would be given twice."""
        self.tolerate("index", "text was streamed under another item's index or id")
        if named is not speaker and named.kinds() <= {"message"}:
            named.closed = True
        self._register(speaker, raw)
        speaker.close(raw)

    def _register(self, item: ItemState, raw: dict[str, Any]) -> None:
        for key in ("id", "call_id"):
            id = raw.get(key)
            if id and isinstance(id, str):
                self._by_id[id] = item

    # Fragments of an item

    def _on_arguments(self, event: wire.Event) -> None:
        if event.delta:
            item = self._item(event)
            item.arguments.append(event.delta)
            self.call(item.slot, event.delta)

    def _on_arguments_done(self, event: wire.Event) -> None:
        said = event.arguments
        if said is not None and not isinstance(said, str):
            said = json_text(said)
        self._item(event).done_copy = said

    def _on_text_done(self, event: wire.Event) -> None:
        self._item(event).done_copy = event.text

    def _on_refusal(self, event: wire.Event) -> None:
        if event.delta:
            item = self._item(event)
            item.text.append(event.delta)
            self.refusal(item.slot, event.delta)

    def _on_reasoning(self, event: wire.Event) -> None:
        """Open-weight models stream their reasoning itself, and no summary."""
        if event.delta:
            item = self._item(event)
            item.reasoning.append(event.delta)
            self.thinking(item.slot, event.delta)

    def _on_summary(self, event: wire.Event) -> None:
        """Only `summary_index` separates a summary's parts, so a line end is added (MAP-20)."""
        text = event.delta
        if not text:
            return
        item = self._item(event)
        new_parts = (event.summary_index or 0) - item.summary_index
        if new_parts > 0:
            self.reserve(new_parts)  # or a huge index would make a huge text
            item.summary_index += new_parts
            text = "\n" * new_parts + text
        item.summary.append(text)
        self.thinking(item.slot, text)

    def _on_annotation(self, event: wire.Event) -> None:
        self._item(event).annotate(event.annotation or wire.Annotation(), event.content_index)

    def _on_preview(self, event: wire.Event) -> None:
        self._item(event).show(event.partial_image_b64, event.output_format)

    def _on_audio(self, event: wire.Event) -> None:
        self.media(
            AudioDelta(event.delta, part_index=self._item(event).slot, media_type="audio/pcm")
        )

    def _on_transcript(self, event: wire.Event) -> None:
        self.text(self._item(event).slot, event.delta or "")

    def _on_error(self, event: wire.Event) -> None:
        """The documented fields are flat, but OpenAI also nests them under `error`."""
        raise self.error(event.error or {"code": event.code, "message": event.message})


def _check_type(raw: dict[str, Any]) -> dict[str, Any]:
    """An item's type is looked up in sets, so it must not be a list or an object."""
    kind = raw.get("type")
    if kind is not None and not isinstance(kind, str):
        raise ProviderError("an output item's type is not a string", rule="LW-10")
    return raw


def _id(raw: dict[str, Any]) -> str:
    return str(raw.get("id") or raw.get("call_id") or "")


def _is_copied(raw: dict[str, Any], item: ItemState | None) -> bool:
    """Whether an item has had a final copy of this type already."""
    return item is not None and raw.get("type") in item.final_types


_HANDLERS = {
    **dict.fromkeys(_OPENING, ResponsesReader._on_opening),
    **dict.fromkeys(_CLOSING, ResponsesReader._on_closing),
    "response.output_item.added": ResponsesReader._on_item_added,
    "response.output_item.done": ResponsesReader._on_item_done,
    "response.function_call_arguments.delta": ResponsesReader._on_arguments,
    "response.function_call_arguments.done": ResponsesReader._on_arguments_done,
    "response.output_text.done": ResponsesReader._on_text_done,
    "response.refusal.delta": ResponsesReader._on_refusal,
    "response.reasoning.delta": ResponsesReader._on_reasoning,
    "response.reasoning_text.delta": ResponsesReader._on_reasoning,
    "response.reasoning_summary_text.delta": ResponsesReader._on_summary,
    "response.output_text.annotation.added": ResponsesReader._on_annotation,
    "response.image_generation_call.partial_image": ResponsesReader._on_preview,
    "response.audio.delta": ResponsesReader._on_audio,
    "response.output_audio.delta": ResponsesReader._on_audio,
    "response.audio.transcript.delta": ResponsesReader._on_transcript,
    "response.error": ResponsesReader._on_error,
    "error": ResponsesReader._on_error,
}
