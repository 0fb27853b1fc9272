"""Writes OpenAI's Responses API. Each block is an output item."""

from typing import Any, ClassVar

from lmwire.kit.writing.blocks import Block
from lmwire.kit.writing.errors import openai_error
from lmwire.kit.writing.frames import HOLE, encode, known, named, openai_details, openai_logprobs
from lmwire.kit.writing.spelling import FinishWords, PartState
from lmwire.kit.writing.writer import StreamWriter
from lmwire.vocabulary.events import (
    AudioDelta,
    CitationDelta,
    ContinuationDelta,
    ErrorDetail,
    ImageDelta,
)
from lmwire.vocabulary.response import TokenLogprob

# By kind of block: the stem of its fragments' events, the field that has them joined, and its part.
_FRAGMENTS = {
    "text": ("response.output_text", "text", "response.content_part"),
    "refusal": ("response.refusal", "refusal", "response.content_part"),
    "thinking": ("response.reasoning_summary_text", "text", "response.reasoning_summary_part"),
    "call": ("response.function_call_arguments", "arguments", None),
}
_PREFIXES = {"thinking": "rs", "call": "fc", "image": "ig"}


class ResponsesWriter(StreamWriter):
    label = "openai"
    has_refusals = True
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
    }
    _sequence = -1

    def opening(self) -> bytes:
        self._done: list[dict[str, Any]] = []
        response = self._response("in_progress")
        kinds = ("response.created", "response.in_progress")
        return b"".join(self._event(kind, response=response) for kind in kinds)

    def holds(self, block: Block) -> bool:
        # A reasoning item's own id comes after its text, and an item may not change its id.
        return (self.expects_state and block.kind == "thinking") or super().holds(block)

    def takes(self, block: Block, state: ContinuationDelta) -> bool:
        late = state.kind == "message_phase" or state.data.get("type") == "function_call"
        return block.index is None or late

    def shows(self, media: ImageDelta | AudioDelta) -> bool:
        return media.type == "image" and bool(media.data)

    def begin(self, block: Block) -> bytes:
        item = self._item(block, "in_progress")
        frames = self._event("response.output_item.added", output_index=block.index, item=item)
        if not _streams(block):
            return frames
        stem, _, part = _FRAGMENTS[block.kind]
        place = self._place(block)
        more: dict[str, Any] = {"logprobs": []} if block.kind == "text" else {}
        frame = named(f"{stem}.delta", sequence_number=HOLE, **place, delta=HOLE, **more)
        block.around = frame.split(b"\0")
        if part is not None:
            frames += self._event(f"{part}.added", **place, part=_part(Block(block.kind, None)))
        return frames

    def fragment(self, block: Block, text: str) -> bytes:
        if not block.around:
            return b""
        self._sequence += 1
        head, middle, tail = block.around
        return b"%b%d%b%b%b" % (head, self._sequence, middle, encode(text), tail)

    def scored(self, block: Block, text: str, logprobs: tuple[TokenLogprob, ...]) -> bytes:
        if block.kind != "text":
            return super().scored(block, text, logprobs)
        fields = {**self._place(block), "delta": text, "logprobs": openai_logprobs(logprobs)}
        return self._event("response.output_text.delta", **fields)

    def end(self, block: Block) -> bytes:
        frames = self._end_fragments(block) if block.around else []
        cut = _is_text(block) and self.finish_word not in (None, "completed")
        item = self._item(block, "incomplete" if cut else "completed")
        self._done.append(item)
        frames.append(self._event("response.output_item.done", output_index=block.index, item=item))
        return b"".join(frames)

    def closing(self) -> bytes:
        response = self.whole()
        return self._event(f"response.{response['status']}", response=response)

    def failure(self, error: ErrorDetail) -> bytes:
        # The documented fields are flat, but OpenAI's SDK raises only for the nested ones.
        detail = openai_error(error)
        flat = {"code": detail["code"], "message": error.message}
        frames = self._event("error", **flat, param=None, error=detail)
        if self.started:
            frames += self._event("response.failed", response=self._response("failed", error=flat))
        return frames

    def whole(self) -> dict[str, Any]:
        usage = self.usage
        counts = known(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            total_tokens=usage.total_tokens,
        )
        read, written = openai_details(usage)
        if counts or read or written:
            counts |= {"input_tokens_details": read, "output_tokens_details": written}
        if self.finish_word == "completed":
            return self._response("completed", usage=counts or None)
        why = {"reason": self.finish_word}
        return self._response("incomplete", usage=counts or None, incomplete_details=why)

    def error_body(self, error: ErrorDetail) -> dict[str, Any]:
        return {"error": openai_error(error)}

    def _event(self, type: str, **fields: Any) -> bytes:
        self._sequence += 1
        return named(type, sequence_number=self._sequence, **fields)

    def _response(self, status: str, **fields: Any) -> dict[str, Any]:
        return {
            "id": self.id,
            "object": "response",
            "created_at": self.created,
            "status": status,
            "model": self.model,
            "output": self._done,
            **dict.fromkeys(("error", "incomplete_details", "usage")),
            # Required echoes of the request, which a writer never sees.
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            **fields,
        }

    def _id(self, block: Block) -> str:
        own = (block.state.get("reasoning_item") or block.state.get("message_id", {})).get("id")
        stem = self.id.removeprefix("resp_")[-48:]  # the API takes back 64 characters at most
        return own or f"{_PREFIXES.get(block.kind, 'msg')}_{stem}_{block.index}"

    def _place(self, block: Block) -> dict[str, Any]:
        place = {"item_id": self._id(block), "output_index": block.index}
        if block.kind != "call":
            place["summary_index" if block.kind == "thinking" else "content_index"] = 0
        return place

    def _end_fragments(self, block: Block) -> list[bytes]:
        (stem, field, part), place = _FRAGMENTS[block.kind], self._place(block)
        content, frames = _part(block), []
        for at, note in enumerate(content.get("annotations", ())):
            kind = "response.output_text.annotation.added"
            frames.append(self._event(kind, **place, annotation_index=at, annotation=note))
        if any(source.text for source in block.citations):
            self.lose("a citation's quoted text", slot=block.slot)
        joined = {key: content[key] for key in (field, "logprobs") if key in content}
        frames.append(self._event(f"{stem}.done", **place, **joined))
        if part is not None:
            frames.append(self._event(f"{part}.done", **place, part=content))
        return frames

    def _item(self, block: Block, status: str) -> dict[str, Any]:
        state, done = block.state, status != "in_progress"
        head = {"id": self._id(block), "status": status}
        parts = [_part(block)] if done and block.around else []
        if block.kind == "server":
            return state["block"]
        if block.kind == "thinking":
            own = state.get("reasoning_item", {})
            if "content" in own and done:
                own = {**own, "content": [{"type": "reasoning_text", "text": block.text}]}
            return {"id": head["id"], "type": "reasoning", "summary": parts, **own}
        if block.kind == "image":
            format = (block.image.media_type or "image/png").removeprefix("image/")
            image = {"result": block.image.data if done else None, "output_format": format}
            return {**head, "type": "image_generation_call", **image}
        if block.kind != "call":
            message = {"type": "message", "role": "assistant", "content": parts}
            return {**head, **message, **state.get("message_phase", {})}
        if not _streams(block):  # a call of another type, whose input is the item's own fields
            return {**block.input, **state["call_item"]}
        call = {"call_id": block.id, "name": block.name, "arguments": block.text if done else ""}
        return {**head, "type": "function_call", **call, **state.get("call_item", {})}


def _is_text(block: Block) -> bool:
    return block.kind in ("text", "refusal")


def _streams(block: Block) -> bool:
    """Whether an item's content goes out in fragments."""
    if block.kind == "call":
        return block.state.get("call_item", {}).get("type") in (None, "function_call")
    return _is_text(block) or (block.kind == "thinking" and not (block.closed and not block.pieces))


def _part(block: Block) -> dict[str, Any]:
    text = block.text
    if block.kind == "text":
        notes = [_annotation(source, len(text)) for source in block.citations]
        scores = openai_logprobs(block.logprobs)
        return {"type": "output_text", "text": text, "annotations": notes, "logprobs": scores}
    kind = "summary_text" if block.kind == "thinking" else block.kind
    return {"type": kind, _FRAGMENTS[block.kind][1]: text}


def _annotation(source: CitationDelta, end: int) -> dict[str, Any]:
    cited = {"url": source.url or "", "title": source.title or ""}
    return {"type": "url_citation", **cited, "start_index": 0, "end_index": end}
