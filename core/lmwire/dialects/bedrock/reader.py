"""Reads Bedrock's Converse API. A block's index is its slot."""

from typing import Any

import msgspec

from lmwire.dialects.bedrock import wire
from lmwire.kit.reading.blocks import Block, BlockReader
from lmwire.kit.reading.usage import usage_with_cache
from lmwire.vocabulary.events import ImageDelta
from lmwire.vocabulary.response import Usage

_KEYS = set(wire.Content.__struct_encode_fields__)


class BedrockReader(BlockReader[wire.Event]):
    frame_type = wire.Event
    body_type = wire.Body
    label = "bedrock"

    def read(self, event: wire.Event) -> None:
        if (change := event.content_block_delta) is not None:
            index, delta = change.content_block_index, change.delta or {}
            block = self.blocks.get(index) or self.open_block(index)  # text has no start event
            if type(text := delta.get("text")) is str and text:
                self.text(block.slot, text)
            else:
                self._read_content(block, delta)
        elif (change := event.content_block_start) is not None:
            self._start_block(change.content_block_index, change.start or {})
        elif (change := event.content_block_stop) is not None:
            self.close_block(change.content_block_index)
        elif event.message_start is not None:
            if self.blocks:
                raise self.spliced()
            self.start()
        elif event.message_stop is not None:
            self.stop(event.message_stop.stop_reason or "end_turn")
        elif event.metadata is not None and event.metadata.usage is not None:
            self.count(event.metadata.usage)
            if self.finish_reason is not None:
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
        self.stop_body(body.stop_reason)

    def usage(self) -> Usage:
        counts: wire.Counts = self.counts
        read, written = counts.cache_read_input_tokens, counts.cache_write_input_tokens
        return usage_with_cache(
            counts.input_tokens, counts.output_tokens, counts.total_tokens, read, written
        )

    def input_holder(self, kept: dict[str, Any]) -> dict[str, Any]:
        holder: dict[str, Any] = kept["toolUse"]
        return holder

    def _start_block(self, index: int, raw: dict[str, Any]) -> None:
        use = raw.get("toolUse")
        if "toolResult" in raw or (use and use.get("type") == "server_tool_use"):
            self.open_block(index).kept = {key: dict(value) for key, value in raw.items()}
        elif use is not None:
            id, name = msgspec.convert((use.get("toolUseId"), use.get("name")), list[str | None])
            self.open_call(index, id, name, use.get("input"))
        else:
            self._read_content(self.open_block(index), raw)

    def _read_content(self, block: Block, raw: dict[str, Any]) -> None:
        content = msgspec.convert(raw, wire.Content)
        if content.text:
            self.text(block.slot, content.text)
        elif content.tool_use is not None:
            self.read_input(block, content.tool_use.get("input") or "")
        elif content.reasoning_content is not None:
            self._read_reasoning(block, content.reasoning_content)
        elif content.tool_result is not None and block.kept is not None:
            block.kept["toolResult"].setdefault("content", []).extend(content.tool_result)
        elif content.citation is not None:
            self._cite(block, content.citation)
        elif cited := content.citations_content:
            self.text(block.slot, "".join(piece.text or "" for piece in cited.content or ()))
            for citation in cited.citations or ():
                self._cite(block, citation)
        elif content.image is not None:
            self._read_image(block, content.image)
        for key in raw.keys() - _KEYS:
            self.skip(f"content[{block.slot}]", key)

    def _read_reasoning(self, block: Block, reasoning: wire.Reasoning) -> None:
        said = reasoning.reasoning_text or reasoning
        if said.text:
            self.thinking(block.slot, said.text)
        if said.signature:
            block.signature.append(said.signature)
        if reasoning.redacted_content:
            self.thinking(block.slot, "")
            self.keep("redacted_thinking", {"data": reasoning.redacted_content}, block.slot)

    def _read_image(self, block: Block, image: dict[str, Any]) -> None:
        block.image_format = image.get("format") or block.image_format
        if image.get("error"):
            raise self.error(image["error"])
        if data := (image.get("source") or {}).get("bytes"):
            kind = f"image/{block.image_format}"
            self.media(ImageDelta(str(data), part_index=block.slot, media_type=kind))
        elif "source" in image:
            self.skip(f"content[{block.slot}]", "image")

    def _cite(self, block: Block, citation: wire.Citation) -> None:
        quoted = "".join(piece.text or "" for piece in citation.source_content or ())
        url = ((citation.location or {}).get("web") or {}).get("url")
        self.cite(block.slot, quoted, str(url or citation.source or ""), citation.title)
