"""Writes OpenAI's Responses API. Each event's name begins with `response.`, but for `error`.

    opening    created, in_progress
    begin      output_item.added, content_part.added
    fragment   output_text.delta
    end        output_text.done, content_part.done, output_item.done
    closing    completed or incomplete, with every item again
    failure    error, failed

That is for text. `_FRAGMENTS` has the names for the other kinds. Every event has a sequence number.
"""

import re
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from lmwire.server.openai_responses.write_echo import echoed_settings
from lmwire.server.write_answer.blocks import Block
from lmwire.server.write_answer.errors import names_of, openai_error
from lmwire.server.write_answer.format import MENDED, FinishWords, PartState, StreamFormat
from lmwire.server.write_answer.frames import (
    PLACEHOLDER,
    encode,
    named_event,
    openai_counts,
    openai_logprobs,
    template,
    type_of,
)
from lmwire.vocabulary.events import (
    AudioDelta,
    CitationDelta,
    ContinuationDelta,
    ErrorDetail,
    FrameDelta,
    ImageDelta,
)
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.response import TokenLogprob

# By kind of block: the stem of its fragments' events, the field that has them joined, and its part.
_FRAGMENTS = {
    "text": ("response.output_text", "text", "response.content_part"),
    "refusal": ("response.refusal", "refusal", "response.content_part"),
    "thinking": ("response.reasoning_summary_text", "text", "response.reasoning_summary_part"),
    "call": ("response.function_call_arguments", "arguments", None),
}
_SEQUENCE_NUMBER = re.compile(r'"sequence_number": ?(\d{1,18})')
_OF_A_PART = re.compile(r"_(part|text)\.|\.refusal\.")  # in the type of an event
_GAPS = {0: "0", 1: "0"}
_OVERFLOW = "Your input exceeds the context window of this model"
_PREFIXES = {"thinking": "rs", "call": "fc", "image": "ig"}


class _Item(msgspec.Struct):
    id: str | None = None
    call_id: str | None = None


class _AboutItem(msgspec.Struct):
    type: str
    item_id: str | None = None
    item: _Item | None = None


class ResponsesFormat(StreamFormat):
    """Each block is an output item."""

    label = "openai"
    id_prefix = "resp_"
    state_carrier = "thinking"
    has_refusals = True
    names_events = True
    takes_done = True
    time_field = "created_at"
    message_state = frozenset({"server_block"})
    part_state: ClassVar[PartState] = {
        "reasoning_item": ("thinking",),
        "message_phase": ("text", "refusal"),
        "message_id": ("text", "refusal"),
        "call_item": ("call",),
    }
    finish_words: ClassVar[FinishWords] = {
        "stop": "completed",
        "tool_call": "completed",
        "length": "max_output_tokens",
        "content_filter": "content_filter",
        "unknown": "unknown",  # an incomplete response may give any reason
    }

    def __init__(self) -> None:
        super().__init__()
        self._sequence = -1
        self._item_id = ""  # of the open block
        self._done: list[Json] = []  # the closed items, which the last event repeats
        self._indices: dict[str | None, int] = {}  # of carried items that came with none, by id
        self._unplaced_items = 0

    def opening(self) -> bytes:
        response = self._response("in_progress")
        kinds = ("response.created", "response.in_progress")
        return b"".join(self._event(kind, response=response) for kind in kinds)

    def keep_alive(self) -> bytes:
        if not self.started:
            return super().keep_alive()
        # Only an event resets the Codex CLI's idle timer: a comment does not.
        response = self._response("in_progress", output=[])
        return self._event("response.in_progress", response=response)

    def carried(self, frame: FrameDelta) -> bytes:
        """Frames are numbered anew once a keep-alive or a guard has changed how many there are."""
        if '"output_index"' not in frame.data and '"item' in frame.data:
            frame = self._with_place(frame)
        number = _SEQUENCE_NUMBER.search(frame.data)
        if number is None:
            return super().carried(frame)
        if self._sequence < 0:  # a resumed stream does not begin at 0
            self._sequence = int(number[1]) - 1
        self._sequence += 1
        if int(number[1]) != self._sequence:
            start, end = number.span(1)
            frame = replace(frame, data=f"{frame.data[:start]}{self._sequence}{frame.data[end:]}")
        return super().carried(frame)

    def _with_place(self, frame: FrameDelta) -> FrameDelta:
        """llama.cpp names an item only by its id, and OpenAI's SDKs look it up by its index."""
        try:  # a form has gaps, which are no JSON
            event = msgspec.json.decode(frame.data.translate(_GAPS), type=_AboutItem)
        except msgspec.DecodeError:
            return frame
        id = (event.item.id or event.item.call_id) if event.item else event.item_id
        if id is None:
            return frame
        if event.type == "response.output_item.added":
            self._indices[id] = self._indices[None] = self._unplaced_items
            self._unplaced_items += 1
        if (index := self._indices.get(id, self._indices.get(None))) is None:
            return frame
        place = f'"output_index":{index},'
        part = "summary_index" if "summary" in event.type else "content_index"
        if _OF_A_PART.search(event.type) and f'"{part}"' not in frame.data:
            place += f'"{part}":0,'
        self.lose("an event with no output_index", MENDED)
        return replace(frame, data=frame.data.replace("{", "{" + place, 1))

    def form(self, frame: FrameDelta) -> list[bytes]:
        data = _SEQUENCE_NUMBER.sub('"sequence_number":\1', frame.data)  # no JSON has that byte
        if not frame.name:
            frame = replace(frame, name=type_of(frame.data.replace("\0", "0")))
        return super().form(replace(frame, data=data))

    def fill(self, form: list[bytes], text: str) -> bytes:
        self._sequence += 1
        return encode(text).join(form).replace(b"\1", b"%d" % self._sequence)

    def must_wait(self, block: Block) -> bool:
        if block.kind == "call" and not is_streamed(block):
            return True  # its item is made from its whole input
        after_reasoning = bool(self._done) and self._done[-1].get("type") == "reasoning"
        if block.kind == "call" and after_reasoning and not (block.state or block.call.fragments):
            return True  # its own id, which must go back with the reasoning's, follows its name
        # A reasoning item's own id comes after its text, and an item may not change its id.
        return (self.expects_state and block.kind == "thinking") or super().must_wait(block)

    def accepts_state(self, block: Block, state: ContinuationDelta) -> bool:
        # These two can still go in the item's final copy. Other state decides how it opens.
        late = state.kind == "message_phase" or state.data.get("type") == "function_call"
        return block.index is None or late

    def accepts_media(self, media: ImageDelta | AudioDelta) -> bool:
        return media.type == "image" and bool(media.data)

    def begin(self, block: Block) -> bytes:
        self._item_id = self._choose_id(block)
        item = _opening_item(block, self._item_id)
        frames = self._event("response.output_item.added", output_index=block.index, item=item)
        if not is_streamed(block):
            return frames
        stem, _, part = _FRAGMENTS[block.kind]
        place = self._place(block)
        more: dict[str, Any] = {"logprobs": []} if block.kind == "text" else {}
        frame = named_event(
            f"{stem}.delta", sequence_number=PLACEHOLDER, **place, delta=PLACEHOLDER, **more
        )
        block.template = template(frame)
        if part is not None:
            frames += self._event(
                f"{part}.added", **place, part=content_part(Block(block.kind, None))
            )
        return frames

    def fragment(self, block: Block, text: str) -> bytes:
        if not block.template:
            return b""
        self._sequence += 1
        # The template has two gaps: for the sequence number, and for the fragment.
        head, middle, tail = block.template
        return b"%b%d%b%b%b" % (head, self._sequence, middle, encode(text), tail)

    def fragment_with_logprobs(
        self, block: Block, text: str, logprobs: tuple[TokenLogprob, ...]
    ) -> bytes:
        if block.kind != "text":
            return super().fragment_with_logprobs(block, text, logprobs)
        fields = {**self._place(block), "delta": text, "logprobs": openai_logprobs(logprobs, ())}
        return self._event("response.output_text.delta", **fields)

    def end(self, block: Block) -> bytes:
        frames = self._end_fragments(block) if block.template else []
        # The finish word is known only as the last block closes, so no earlier one is marked.
        cut = block.kind in ("text", "refusal") and self.finish_word not in (None, "completed")
        item = _final_item(block, self._item_id, "incomplete" if cut else "completed")
        self._done.append(item)
        frames.append(self._event("response.output_item.done", output_index=block.index, item=item))
        return b"".join(frames)

    def closing(self) -> bytes:
        response = self.whole()
        return self._event(f"response.{response['status']}", response=response)

    def failure(self, error: ErrorDetail) -> bytes:
        # The documented fields are flat, but OpenAI's SDK raises only for the nested ones.
        detail = openai_error(error, _OVERFLOW, self.is_own_source)
        flat = {"code": detail["code"], "message": detail["message"]}
        frames = self._event("error", **flat, param=None, error=detail)
        # The Codex CLI reads only this event, and retries unless it knows the code to be final.
        is_final = names_of(error).status in (400, 404) and error.code != "context_length"
        if is_final and flat["code"] != error.provider_code:
            flat["code"] = "invalid_prompt"
        response = self._response("failed", error=flat)
        return frames + self._event("response.failed", response=response)

    def whole(self) -> dict[str, Any]:
        if self.finish_word == "completed":
            return self._response("completed", usage=self._counts())
        why = {"reason": self.finish_word}
        return self._response("incomplete", usage=self._counts(), incomplete_details=why)

    def error_body(self, error: ErrorDetail) -> dict[str, Any]:
        return {"error": openai_error(error, _OVERFLOW, self.is_own_source)}

    def _counts(self) -> dict[str, Any] | None:
        counts = openai_counts(self.usage, "input_tokens", "output_tokens")
        if not counts:
            return None
        self.lose_unknown_counts()
        # Strict clients cannot parse the response without these two.
        counts.setdefault("input_tokens_details", {}).setdefault("cached_tokens", 0)
        counts.setdefault("output_tokens_details", {}).setdefault("reasoning_tokens", 0)
        return counts

    def _event(self, type: str, **fields: object) -> bytes:
        self._sequence += 1
        return named_event(type, sequence_number=self._sequence, **fields)

    def _response(self, status: str, **fields: object) -> dict[str, Any]:
        return {
            "id": self.id,
            "object": "response",
            "created_at": self.created,
            "status": status,
            "model": self.model,
            "output": self._done,
            **dict.fromkeys(("completed_at", "error", "incomplete_details", "usage")),
            **echoed_settings(self.config, self.request_body),
            **fields,
            **self.extras_except("id", "model", "status", "incomplete_details"),
        }

    def _choose_id(self, block: Block) -> str:
        """The upstream's own id, which must go back to it, or else one that is made up."""
        kinds = ("reasoning_item", "message_id", "call_item")
        own = next((block.state[kind].get("id") for kind in kinds if kind in block.state), None)
        return own or f"{_PREFIXES.get(block.kind, 'msg')}_{self.make_id(block.index, block.id)}"

    def _place(self, block: Block) -> dict[str, Any]:
        """The fields by which an event says where it belongs. An item has only one part."""
        place = {"item_id": self._item_id, "output_index": block.index}
        if block.kind != "call":
            place["summary_index" if block.kind == "thinking" else "content_index"] = 0
        return place

    def _end_fragments(self, block: Block) -> list[bytes]:
        (stem, field, part), place = _FRAGMENTS[block.kind], self._place(block)
        if part is None:
            return [self._event(f"{stem}.done", **place, **{field: block.text})]
        content, frames = content_part(block), []
        for at, note in enumerate(content.get("annotations", ())):
            kind = "response.output_text.annotation.added"
            frames.append(self._event(kind, **place, annotation_index=at, annotation=note))
        if any(source.text and source.text not in content[field] for source in block.citations):
            self.lose("a citation's quoted text", slot=block.slot)
        joined = {key: content[key] for key in (field, "logprobs") if key in content}
        frames.append(self._event(f"{stem}.done", **place, **joined))
        frames.append(self._event(f"{part}.done", **place, part=content))
        return frames


# A block as an item of a written response's `output`.


def _opening_item(block: Block, id: str) -> Json:
    """The item as `output_item.added` has it: without any content that is still to come."""
    return _empty_item(block, {"id": id, "status": "in_progress"})


def _final_item(block: Block, id: str, status: str) -> Json:
    """The item with all of its content."""
    item = _empty_item(block, {"id": id, "status": status})
    if block.kind == "thinking":
        if block.template:
            item["summary"] = [content_part(block)]
        if "content" in item:  # the upstream gave its reasoning itself, and wants that back
            item["content"] = [{"type": "reasoning_text", "text": block.text}]
    elif block.kind == "image":
        item["result"] = block.image.data
    elif block.kind in ("text", "refusal"):
        item["content"] = [content_part(block)]
    elif block.kind == "call" and is_streamed(block):
        item["arguments"] = block.text
    return item


def _empty_item(block: Block, head: Json) -> Json:
    if block.kind == "server":
        return block.state["block"]
    if block.kind == "thinking":
        return _reasoning(block, head["id"])
    if block.kind == "image":
        format = (block.image.media_type or "image/png").removeprefix("image/")
        return {**head, "type": "image_generation_call", "result": None, "output_format": format}
    if block.kind != "call":
        message = {"type": "message", "role": "assistant", "content": []}
        return {**head, **message, **block.state.get("message_phase", {})}
    if not is_streamed(block):
        return _special_call(block, head)
    call = {"call_id": block.id, "name": block.name, "arguments": ""}
    return {"type": "function_call", **call, **block.state.get("call_item", {}), **head}


def is_streamed(block: Block) -> bool:
    """Whether an item's content goes out in fragments."""
    if block.kind == "call":
        return block.state.get("call_item", {}).get("type") in (None, "function_call")
    if block.kind == "thinking":
        return bool(block.fragments) or not block.closed  # hidden reasoning has no summary
    return block.kind in ("text", "refusal")


def content_part(block: Block) -> Json:
    """The one part of an item whose content is streamed."""
    text = block.text
    if block.kind == "thinking":
        return {"type": "summary_text", "text": text}
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": text}
    notes = [_annotation(*cited) for cited in block.cited_spans()]
    logprobs = openai_logprobs(block.logprobs, ())
    return {"type": "output_text", "text": text, "annotations": notes, "logprobs": logprobs}


def _reasoning(block: Block, id: str) -> Json:
    item: Json = {"id": id, "type": "reasoning", "summary": []}
    item |= block.state.get("reasoning_item", {})
    if block.packed_state:
        item["encrypted_content"] = block.packed_state
    return item


def _special_call(block: Block, head: Json) -> Json:
    """A call that is not to a function. Its input is the item's own fields."""
    envelope, fields = block.state["call_item"], block.input
    if envelope["type"] == "custom_tool_call":
        fields = {"input": block.free_text}
    if envelope.keys() & {"id", "call_id"}:  # the upstream's own item
        return {**fields, **envelope}
    return {**fields, **head, "call_id": block.id, **envelope}


def _annotation(source: CitationDelta, start: int, end: int) -> Json:
    cited = {"url": source.url or "", "title": source.title or ""}
    return {"type": "url_citation", **cited, "start_index": start, "end_index": end}
