"""Reads Anthropic's Messages API. A block's index is its slot.

    message_start         {"message": {"id": "msg_1", "usage": {"input_tokens": 9}}}
    content_block_start   {"index": 0, "content_block": {"type": "text", "text": ""}}
    content_block_delta   {"index": 0, "delta": {"type": "text_delta", "text": "Hello"}}
    content_block_stop    {"index": 0}
    message_delta         {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}}
    message_stop          {}

A whole body is the message, with its blocks in `content`. `BlockReader` keeps track of the blocks.
"""

from operator import attrgetter
from typing import Any

import msgspec

from lmwire.dialects.anthropic import wire
from lmwire.dialects.read_answer.blocks import BlockReader, BlockState
from lmwire.dialects.read_answer.failures import is_error
from lmwire.dialects.read_answer.reader import without
from lmwire.dialects.read_answer.usage import usage_with_cache
from lmwire.vocabulary.errors import ProviderError
from lmwire.vocabulary.events import StreamDeltaEvent, TextDelta
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.response import Usage

# The blocks that become parts. Any other is kept whole, to go back on the next turn (LW-19).
_PARTS = {"text", "thinking", "redacted_thinking", "tool_use"}
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# The counters that stand until they are replaced. An earlier total is out of date.
_LASTING = (*_INPUTS, "output_tokens", "output_tokens_details", "iterations")
_inputs = attrgetter(*_INPUTS)
_DELTAS = {
    "text_delta",
    "thinking_delta",
    "signature_delta",
    "input_json_delta",
    "citations_delta",
    None,
}
# How the types of known provider-run blocks end. Any other is also listed as unmapped (LW-16).
_PROVIDER_RUN = ("_tool_use", "_tool_result", "_tool_listing", "compaction", "container_upload")


class AnthropicReader(BlockReader[wire.Event]):
    """Maps each event to a step in the life of a block, or of the message."""

    frame_type = wire.Event
    body_type = wire.Message
    label = "anthropic"
    carries_frames = True

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._message: wire.Message | None = None
        self._container: dict[str, Any] | None = None

    def read(self, event: wire.Event) -> None:
        kind, delta = event.type, event.delta
        if kind == "content_block_delta" and delta is not None:
            block = self.blocks.get(event.index) or self._open_unannounced(event.index, delta)
            # The fast path: nearly every delta is more text for the last slot, and nothing else.
            if (
                delta.text
                and block.slot == self._slot
                and delta.type == "text_delta"
                and not (delta.thinking or delta.partial_json or delta.signature or delta.citation)
                and block.server_block is None
            ):
                self.events.append(StreamDeltaEvent(TextDelta(delta.text, block.slot)))
            elif block.server_block is not None:
                self._read_server_delta(block, block.server_block, delta)
            else:
                self._read_delta(block, delta)
        elif kind == "content_block_start":
            self._start_block(event.index, event.content_block or {})
        elif kind == "content_block_stop":
            if event.incomplete:
                self.cut_block(event.index)
            self.close_block(event.index)
        elif kind == "message_start":
            self._start_message(event.message or wire.Message())
        elif kind == "message_delta":
            self._merge_counts(event.usage)
            if delta is not None:
                self._read_ending(delta)
        elif kind == "message_stop":
            self.stop_stream()
        elif kind == "error" or is_error(event.error):
            raise self.error({"error": event.error, "request_id": event.request_id})
        elif kind == "content_block_delta":
            raise ProviderError("a content_block_delta has no delta", rule="LW-10")

    def read_body(self, body: wire.Message) -> None:
        self.raise_if(body.error)
        if body.content is None and not body.stop_reason:
            return  # JSON of some other kind, which is no empty answer (LW-3)
        self.start(body.id, body.model)
        self._read_message(body)
        # Blocks that were cut are listed apart, under types such as "incomplete_tool_use".
        for index, raw in enumerate(body.incomplete_content or (), len(self.blocks)):
            kind = str(raw.get("type")).removeprefix("incomplete_")
            self._start_block(index, {**raw, "type": kind})
            self.cut_block(index)
        self.stop_sequence = body.stop_sequence
        self.stop_body(body.stop_reason)

    def knows(self, frame: dict[str, Any]) -> bool:
        return str(frame.get("type")).startswith(("content_block_", "message", "error"))

    def extras(self, frame: dict[str, Any]) -> dict[str, Any]:
        kind = frame.get("type")
        if kind in ("message_delta", "message_stop"):
            return without(frame, "type", "delta") | without(frame.get("delta"))
        is_body = kind in ("message", None)
        return without(frame if is_body else frame.get("message"), "content", "incomplete_content")

    def usage(self) -> Usage:
        counts: wire.Counts = self.counts
        usage = _read_counts(counts)
        if not counts.iterations:
            return usage
        # The top level leaves out compaction, advisors and models that declined. The iterations
        # list every step, but do not say how much of it was thinking.
        spent = sum(map(_read_counts, counts.iterations), Usage())
        return msgspec.structs.replace(spent, reasoning_tokens=usage.reasoning_tokens)

    def close(self) -> None:
        super().close()
        # Code execution ran in this container, and the next turn must name it to go on there.
        container = self._container
        if container and container.get("id"):
            keys = [key for key in ("id", "expires_at") if container.get(key)]
            self.keep("container", {key: str(container[key]) for key in keys})

    def _start_message(self, message: wire.Message) -> None:
        if self._message is not None:  # a repeat adds nothing, but a retry is spliced in (MAP-4)
            if self.blocks and message.id != self._message.id:
                raise self.spliced()
            self.tolerate("repeated-start", "message_start is sent again")
            self.restarted = bool(self.blocks)
            return
        self._message = message
        if not self.blocks:
            usage = _read_counts(message.usage) if message.usage else None
            self.start(message.id, message.model, usage)
        self._read_message(message)  # programmatic tool calling puts the whole turn here
        if message.stop_reason and message.content:
            self.close_blocks()
            self.stop(message.stop_reason)

    def _read_message(self, message: wire.Message) -> None:
        self._merge_counts(message.usage)
        self._container = message.container
        for index, block in enumerate(message.content or ()):
            self.close_block(index - 1)
            self._start_block(index, block)

    def _read_ending(self, delta: wire.Delta) -> None:
        if delta.container:
            self._container = delta.container
        if delta.stop_reason:
            self.stop_sequence = delta.stop_sequence
            self.stop(delta.stop_reason)

    def _merge_counts(self, counts: wire.Counts | None) -> None:
        """`message_delta` may have only the output, so usage merges field by field (LW-12)."""
        if counts is None:
            return
        if self.counts is not None:
            inputs = _inputs(counts)
            if 0 in inputs and not any(inputs):
                counts = self._without_zeros(counts)
            for name in _LASTING:
                if getattr(counts, name) is None:
                    setattr(counts, name, getattr(self.counts, name))
        self.count(counts)

    def _without_zeros(self, counts: wire.Counts) -> wire.Counts:
        """No request is free, so input counts that are all 0 are a gateway's blanks."""
        known = [name for name in _INPUTS if getattr(self.counts, name)]
        if any(getattr(counts, name) == 0 for name in known):
            self.tolerate("lost-usage", "a later usage sets the input tokens back to 0")
        return msgspec.structs.replace(counts, **dict.fromkeys(known))

    def _start_block(self, index: int, raw: dict[str, Any]) -> None:
        kind = str(raw.get("type"))
        if kind == "fallback":
            self._fall_back(index, raw)
        elif kind == "tool_use":
            self._start_call(index, msgspec.convert(raw, wire.ContentBlock))
        elif kind in _PARTS:
            self._start_words(index, kind, msgspec.convert(raw, wire.ContentBlock))
        else:
            self.open_block(index).server_block = dict(raw)
            if not kind.endswith(_PROVIDER_RUN):
                self.skip(f"content[{index}]", kind)

    def _start_call(self, index: int, content: wire.ContentBlock) -> None:
        block = self.open_call(index, content.id, content.name, content.input)
        # In programmatic tool calling the model's code makes the call, and awaits its result.
        if content.caller and content.caller.get("type") != "direct":
            self.keep("caller", content.caller, block.slot)
        if content.toolset_name:
            self.keep("toolset", {"toolset_name": content.toolset_name}, block.slot)

    def _start_words(self, index: int, kind: str, content: wire.ContentBlock) -> None:
        """Text or thinking. In a stream it opens empty, and in a whole body it is all here."""
        block = self.open_block(index)
        if kind == "redacted_thinking":
            self.thinking(block.slot, "")  # hidden reasoning is an empty part (MAP-7)
            block.redacted = content.data
        elif kind == "thinking":
            if content.thinking:
                self.thinking(block.slot, content.thinking)
            block.opening_signature = content.signature
        elif content.text:
            self.text(block.slot, content.text)
        for citation in content.citations or ():
            self._cite(block, citation)

    def _open_unannounced(self, index: int, delta: wire.Delta) -> BlockState:
        """Text can do without its start event. A call cannot, since its name was there."""
        self.tolerate("order", "a delta comes for a block that was not started")
        block = self.open_block(index)
        if delta.type == "input_json_delta":
            self.call(block.slot, "")
        return block

    def _fall_back(self, index: int, raw: dict[str, Any]) -> None:
        """Another model takes over. It goes on from the text, but not from calls or thinking."""
        self.withdraw_blocks()
        self.open_block(index).server_block = dict(raw)
        target = msgspec.convert(raw, wire.Fallback).to or wire.Model()
        self.final_model = target.model or self.final_model

    def _read_delta(self, block: BlockState, delta: wire.Delta) -> None:
        """Every field is read, whatever the delta's type, so that nothing which came is lost."""
        if delta.thinking:
            self.thinking(block.slot, delta.thinking)
        if delta.text and delta.type in _DELTAS:
            self.text(block.slot, delta.text)
        if delta.partial_json:
            self.read_input(block, delta.partial_json)
        if delta.signature:
            block.signature.append(delta.signature)
        if delta.citation:
            self._cite(block, delta.citation)
        if delta.type not in _DELTAS:
            self.skip(f"content[{block.slot}]", delta.type)

    def _read_server_delta(self, block: BlockState, raw: dict[str, Any], delta: wire.Delta) -> None:
        """A provider-run block streams `input_json_delta` too, and it is no call (MAP-1)."""
        if delta.partial_json:
            self.read_input(block, delta.partial_json)
        # A compaction's, sent whole.
        if delta.content is not None:
            raw["content"] = delta.content
        if delta.encrypted_content is not None:
            raw["encrypted_content"] = delta.encrypted_content

    def _cite(self, block: BlockState, raw: dict[str, Any]) -> None:
        """A web result has `url` and `title`, and a document or a search result has the others."""
        try:
            source = msgspec.convert(raw, wire.Citation)
        except msgspec.ValidationError:  # the text stands without it (LW-16)
            self.skip("delta.citation", "unreadable")
            return
        self.reserve(len(block.citations) + 1)
        block.citations.append(raw)
        title = source.title or source.document_title
        self.cite(block.slot, source.cited_text, source.url or source.source, title)


def _read_counts(counts: wire.Counts) -> Usage:
    """Anthropic's `input_tokens` leaves out the cached tokens, and the vocabulary's does not."""
    read, written = counts.cache_read_input_tokens, counts.cache_creation_input_tokens
    details = counts.output_tokens_details
    thinking = details.thinking_tokens if details else None
    return usage_with_cache(
        counts.input_tokens, counts.output_tokens, counts.total_tokens, read, written, thinking
    )
