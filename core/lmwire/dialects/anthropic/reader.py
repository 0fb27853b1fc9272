"""Reads Anthropic's Messages API. A block's index is its slot."""

from typing import Any

import msgspec

from lmwire.dialects.anthropic import wire
from lmwire.errors import ProviderError
from lmwire.kit.reading.blocks import Block, BlockReader
from lmwire.kit.reading.failures import is_error
from lmwire.kit.reading.usage import usage_with_cache
from lmwire.limits import Limits
from lmwire.vocabulary.response import Usage

_PARTS = {"text", "thinking", "redacted_thinking", "tool_use"}
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_DELTAS = {"text_delta", "thinking_delta", "signature_delta", "input_json_delta"}
_PROVIDER_RUN = ("_tool_use", "_tool_result", "_tool_listing", "compaction", "container_upload")


class AnthropicReader(BlockReader[wire.Event]):
    frame_type = wire.Event
    body_type = wire.Message
    label = "anthropic"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._message: wire.Message | None = None
        self._container: dict[str, Any] | None = None

    def read(self, event: wire.Event) -> None:
        kind, delta = event.type, event.delta
        if kind == "content_block_delta" and delta is not None:
            block = self.blocks.get(event.index) or self.open_block(event.index)
            if delta.text and block.kept is None and delta.type == "text_delta":
                self.text(block.slot, delta.text)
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
            self._container = (delta and delta.container) or self._container
            if delta and delta.stop_reason:
                self.stop(delta.stop_reason)
        elif kind == "message_stop":
            self.close_blocks()
            self.terminate()
        elif kind == "error" or is_error(event.error):
            raise self.error({"error": event.error, "request_id": event.request_id})
        elif kind == "content_block_delta":
            raise ProviderError("a content_block_delta has no delta", rule="LW-10")

    def read_body(self, body: wire.Message) -> None:
        self.raise_if(body.error)
        if body.content is not None or body.stop_reason:
            self.start(body.id, body.model)
            self._read_message(body)
            for index, raw in enumerate(body.incomplete_content or (), len(self.blocks)):
                self._start_block(index, {**raw, "type": raw["type"].removeprefix("incomplete_")})
                self.cut_block(index)
            self.stop_body(body.stop_reason)

    def knows(self, frame: dict[str, Any]) -> bool:
        return str(frame.get("type")).startswith(("content_block_", "message", "error"))

    def usage(self) -> Usage:
        counts: wire.Counts = self.counts
        read, written = counts.cache_read_input_tokens, counts.cache_creation_input_tokens
        details = counts.output_tokens_details
        thinking = details.thinking_tokens if details else None
        return usage_with_cache(
            counts.input_tokens, counts.output_tokens, counts.total_tokens, read, written, thinking
        )

    def close(self) -> None:
        super().close()
        if self._container and self._container.get("id"):
            self.keep("container", {"id": self._container["id"]})

    def _start_message(self, message: wire.Message) -> None:
        if self._message is not None:
            if self.blocks and message.id != self._message.id:
                raise self.spliced()
            self.restarted = bool(self.blocks)
            return
        self._message = message
        if not self.blocks:
            self.start(message.id, message.model)
        self._read_message(message)  # programmatic tool calling puts the whole turn here
        if message.stop_reason and message.content:
            self.stop(message.stop_reason)

    def _read_message(self, message: wire.Message) -> None:
        self._merge_counts(message.usage)
        self._container = message.container
        for index, block in enumerate(message.content or ()):
            self.close_block(index - 1)
            self._start_block(index, block)

    def _merge_counts(self, counts: wire.Counts | None) -> None:
        if counts is None:
            return
        if self.counts is not None:
            if not any(getattr(counts, name) for name in _INPUTS):
                # No request is free, so these zeros are a gateway's blanks.
                known = {name: None for name in _INPUTS if getattr(self.counts, name)}
                counts = msgspec.structs.replace(counts, **known)
            for name in counts.__struct_fields__[:-1]:  # an earlier total is out of date
                if getattr(counts, name) is None:
                    setattr(counts, name, getattr(self.counts, name))
        self.count(counts)

    def _start_block(self, index: int, raw: dict[str, Any]) -> None:
        kind = str(raw.get("type"))
        if kind not in _PARTS:
            self.open_block(index).kept = dict(raw)
            if not kind.endswith(_PROVIDER_RUN):
                self.skip(f"content[{index}]", kind)
            return
        content = msgspec.convert(raw, wire.Block)
        if kind == "tool_use":
            block = self.open_call(index, content.id, content.name, content.input)
            if content.caller and content.caller.get("type") != "direct":
                self.keep("caller", content.caller, block.slot)
            if content.toolset_name:
                self.keep("toolset", {"toolset_name": content.toolset_name}, block.slot)
            return
        block = self.open_block(index)
        if kind == "redacted_thinking":
            self.thinking(block.slot, "")
            block.redacted = content.data
        elif kind == "thinking":
            if content.thinking:
                self.thinking(block.slot, content.thinking)
            block.opening_signature = content.signature
        elif content.text:
            self.text(block.slot, content.text)
        for citation in content.citations or ():
            self._cite(block, citation)

    def _read_delta(self, block: Block, delta: wire.Delta) -> None:
        if delta.partial_json:
            self.read_input(block, delta.partial_json)
        elif block.kept is not None:
            for key in ("content", "encrypted_content"):  # a compaction's, sent whole
                if getattr(delta, key) is not None:
                    block.kept[key] = getattr(delta, key)
        elif delta.thinking or delta.signature:
            if delta.thinking:
                self.thinking(block.slot, delta.thinking)
            if delta.signature:
                block.signature.append(delta.signature)
        elif delta.citation is not None:
            self._cite(block, delta.citation)
        elif delta.text and delta.type is None:
            self.text(block.slot, delta.text)
        elif delta.type not in _DELTAS and delta.partial_json is None:
            self.skip(f"content[{block.slot}]", delta.type)

    def _cite(self, block: Block, source: wire.Citation) -> None:
        title = source.title or source.document_title
        self.cite(block.slot, source.cited_text, source.url or source.source, title)
