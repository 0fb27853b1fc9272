"""Reads Bedrock's Converse API. A block's index is its slot.

The framer gives each binary message as an object whose one key is the event's type:

    {"messageStart": {"role": "assistant"}}
    {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Hello"}}}
    {"contentBlockStop": {"contentBlockIndex": 0}}
    {"messageStop": {"stopReason": "end_turn"}}
    {"metadata": {"usage": {"inputTokens": 9, "outputTokens": 1}}}

There is no terminator, and no id or model. A whole body has its blocks in `output.message`.
"""

from typing import Any

import msgspec

from lmwire.dialects.bedrock import wire
from lmwire.dialects.read_answer.blocks import BlockReader, BlockState
from lmwire.dialects.read_answer.usage import usage_with_cache
from lmwire.vocabulary.events import ImageDelta
from lmwire.vocabulary.response import Usage

_KEYS = set(wire.Content.__struct_encode_fields__)


class BedrockReader(BlockReader[wire.Event]):
    """A block has no `type` here: the key that is set says what it is."""

    frame_type = wire.Event
    body_type = wire.Body
    label = "bedrock"

    def read(self, event: wire.Event) -> None:
        change = event.content_block_delta
        if change is not None:
            index, delta = change.content_block_index, change.delta or {}
            block = self.blocks.get(index) or self.open_block(index)  # text has no start event
            text = delta.get("text")
            # The fast path: nearly every delta is text and nothing else.
            if type(text) is str and text and len(delta) == 1:
                self.text(block.slot, text)
            else:
                self._read_content(block, delta)
        elif event.content_block_start is not None:
            opening = event.content_block_start
            self._start_block(opening.content_block_index, opening.start or {})
        elif event.content_block_stop is not None:
            self.close_block(event.content_block_stop.content_block_index)
        elif event.message_start is not None:
            if self.blocks:
                raise self.spliced()
            self.start()
        elif event.message_stop is not None:
            self._read_stop_sequence(event.message_stop)
            self.stop(event.message_stop.stop_reason)
            if self.finish_reason is None:  # there may be no other terminator
                self.stop_stream()
        elif event.metadata is not None and event.metadata.usage is not None:
            self.count(event.metadata.usage)
            if self.finish_reason is not None:  # usage follows `messageStop`, and is last
                self.terminate()

    def read_body(self, body: wire.Body) -> None:
        if body.output is None or body.output.message is None:
            return
        self.start()
        for index, content in enumerate(body.output.message.content or ()):
            self.close_block(index - 1)
            self._start_block(index, content)
        if body.usage is not None:
            self.count(body.usage)
        self._read_stop_sequence(body)
        self.stop_body(body.stop_reason)

    def usage(self) -> Usage:
        counts: wire.Counts = self.counts
        read, written = counts.cache_read_input_tokens, counts.cache_write_input_tokens
        return usage_with_cache(
            counts.input_tokens, counts.output_tokens, counts.total_tokens, read, written
        )

    def input_holder(self, server_block: dict[str, Any]) -> dict[str, Any]:
        holder: dict[str, Any] = server_block.get("toolUse", server_block)
        return holder

    def _read_stop_sequence(self, ending: wire.Ending) -> None:
        """Converse has no field for it, but passes on the model's own."""
        fields = ending.additional_model_response_fields
        if isinstance(fields, dict) and isinstance(fields.get("stop_sequence"), str):
            self.stop_sequence = fields["stop_sequence"]

    def _start_block(self, index: int, raw: dict[str, Any]) -> None:
        if "toolUse" not in raw and "toolResult" not in raw:
            self._read_content(self.open_block(index), raw)
            return
        content = msgspec.convert(raw, wire.Content)
        use = content.tool_use
        if use is not None and use.type != "server_tool_use":
            self.open_call(index, use.tool_use_id, use.name, use.input)
        elif use is not None:  # the provider runs it, and its result follows (MAP-1)
            self.open_block(index).server_block = {"toolUse": dict(raw["toolUse"])}
        elif isinstance(content.tool_result, dict):
            self.open_block(index).server_block = {"toolResult": dict(content.tool_result)}
        else:
            self._read_content(self.open_block(index), raw)

    def _read_content(self, block: BlockState, raw: dict[str, Any]) -> None:
        content = msgspec.convert(raw, wire.Content)
        if content.reasoning_content is not None:
            self._read_reasoning(block, content.reasoning_content)
        if content.text:
            self.text(block.slot, content.text)
        if content.tool_use is not None:
            self.read_input(block, content.tool_use.input or "")
        if content.tool_result is not None:
            self._read_result(block, content.tool_result)
        if content.citation is not None:
            self._cite(block, content.citation)
        cited = content.citations_content  # a whole body's text, together with its citations
        if cited:
            self.text(block.slot, "".join(piece.text or "" for piece in cited.content or ()))
            for citation in cited.citations or ():
                self._cite(block, citation)
        if content.image is not None:
            self._read_image(block, content.image)
        for key in raw:
            if key not in _KEYS:
                self.skip(f"content[{block.slot}]", key)

    def _read_result(self, block: BlockState, pieces: dict[str, Any] | list[Any]) -> None:
        """More of the result of a tool that the provider ran."""
        result = (block.server_block or {}).get("toolResult")
        if result and isinstance(pieces, list) and isinstance(result.get("content", []), list):
            result.setdefault("content", []).extend(pieces)
        else:
            self.skip(f"content[{block.slot}]", "toolResult")

    def _read_reasoning(self, block: BlockState, reasoning: wire.Reasoning) -> None:
        said = reasoning.reasoning_text or reasoning  # nested in a body, and flat in a delta
        if said.text:
            self.thinking(block.slot, said.text)
        if said.signature:
            block.signature.append(said.signature)
        if reasoning.redacted_content:
            self.thinking(block.slot, "")
            self.keep("redacted_thinking", {"data": reasoning.redacted_content}, block.slot)

    def _read_image(self, block: BlockState, image: wire.Image) -> None:
        # In a stream the format comes with the block's start, and the bytes with its delta.
        block.image_format = image.format or block.image_format
        self.raise_if(image.error)
        if image.source is None:
            return
        if image.source.bytes:
            kind = f"image/{block.image_format}"
            self.media(ImageDelta(image.source.bytes, part_index=block.slot, media_type=kind))
        else:
            self.skip(f"content[{block.slot}]", "image")

    def _cite(self, block: BlockState, citation: wire.Citation) -> None:
        quoted = "".join(piece.text or "" for piece in citation.source_content or ())
        url = citation.source
        if citation.location and citation.location.web:
            url = citation.location.web.url or url
        self.cite(block.slot, quoted, url, citation.title)
