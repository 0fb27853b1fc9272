"""Writes Vercel's UI message stream.

begin_reply   start, with no id: the page names the message, or goes on with its last one
begin_turn    start-step, after finish-step for the turn before
begin         text-start, reasoning-start or tool-input-start
fragment      text-delta, reasoning-delta or tool-input-delta
end           text-end and the sources, reasoning-end, tool-input-available or file
result        tool-output-available or tool-output-error
end_reply     finish-step, finish and [DONE]
fail_reply    error and [DONE]
"""

from typing import Any, ClassVar

from lmwire import AudioDelta, CitationDelta, FinishReason, ImageDelta, ToolResultPart, kit

_DONE = b"data: [DONE]\n\n"
_PREFIXES = {"text": "text", "thinking": "reasoning"}


class VercelFormat(kit.BrowserFormat):
    """A reply is one message, a turn is a step, and a block is a part."""

    label = "vercel_ui"
    headers: ClassVar[dict[str, str]] = {"x-vercel-ai-ui-message-stream": "v1"}
    call_id_fields = ("parts", "toolCallId")
    finish_words: ClassVar[dict[FinishReason, str]] = {
        "stop": "stop",
        "length": "length",
        "tool_call": "tool-calls",
        "content_filter": "content-filter",
        "pause": "other",
        "unknown": "other",
    }
    missing_counters = ("input_audio_tokens", "output_audio_tokens")

    def accepts_media(self, media: ImageDelta | AudioDelta) -> bool:
        is_on_the_web = (media.url or "").startswith(("https://", "http://"))
        return media.type == "image" and (bool(media.data) or is_on_the_web)

    def begin_reply(self) -> bytes:
        return _chunk("start")

    def begin_turn(self) -> bytes:
        if len(self.turns) == 1:
            return _chunk("start-step")
        return _chunk("finish-step") + _chunk("start-step")  # a step includes its results

    def begin(self, block: kit.Block) -> bytes:
        if block.kind == "image":
            return b""
        if block.kind == "call":
            self.name_call(block)
            delta = _chunk("tool-input-delta", toolCallId=block.id, inputTextDelta=kit.PLACEHOLDER)
            block.template = kit.template(delta)
            return _chunk("tool-input-start", toolCallId=block.id, toolName=block.name)
        prefix, id = _PREFIXES[block.kind], self._part_id(block.index)
        block.template = kit.template(_chunk(f"{prefix}-delta", id=id, delta=kit.PLACEHOLDER))
        return _chunk(f"{prefix}-start", id=id)

    def end(self, block: kit.Block) -> bytes:
        state = _metadata(state=block.packed_state)
        if block.kind == "call":
            call = {"toolCallId": block.id, "toolName": block.name, "input": block.raw_input}
            return _chunk("tool-input-available", **call, **state)
        if block.kind == "image":
            media_type = block.image.media_type or "image/png"
            url = block.image.url
            if block.image.data:
                url = f"data:{media_type};base64,{block.image.data}"
            return _chunk("file", url=url, mediaType=media_type, **state)
        id = self._part_id(block.index)
        sources = [self._source(each, f"{id}-{at}") for at, each in enumerate(block.citations)]
        return b"".join([_chunk(f"{_PREFIXES[block.kind]}-end", id=id, **state), *sources])

    def end_turn(self) -> bytes:
        """State that no part was left to carry goes on an empty text, which no page shows."""
        if not self.packed_state:
            return b""
        id, state = self._part_id(len(self.blocks)), _metadata(state=self.packed_state)
        return _chunk("text-start", id=id) + _chunk("text-end", id=id, **state)

    def result(self, call: kit.Block, result: ToolResultPart) -> bytes:
        if result.is_error:
            return _chunk("tool-output-error", toolCallId=call.id, errorText=self.text_of(result))
        return _chunk("tool-output-available", toolCallId=call.id, output=self.output_of(result))

    def end_reply(self) -> bytes:
        # `finishReason` reaches only `onFinish`, and the metadata stays with the message.
        metadata = kit.present(finishReason=self.finish_word, usage=self._counts())
        finish = _chunk("finish", finishReason=self.finish_word, messageMetadata=metadata)
        return _chunk("finish-step") + finish + _DONE

    def fail_reply(self, code: str, message: str) -> bytes:
        return _chunk("error", errorText=f"{code}: {message}") + _DONE

    def _part_id(self, index: int | None) -> str:
        return f"{len(self.turns) - 1}-{index}"

    def _source(self, source: CitationDelta, id: str) -> bytes:
        passage = _metadata(citedText=source.text)
        if url := self.link(source):
            page = kit.present(url=url, title=source.title)
            return _chunk("source-url", sourceId=id, **page, **passage)
        document = {"mediaType": "text/plain", "title": source.title or source.url or ""}
        return _chunk("source-document", sourceId=id, **document, **passage)

    def _counts(self) -> dict[str, Any]:
        """As the SDK's `LanguageModelUsage`."""
        usage = self.reply_usage
        return kit.present(
            inputTokens=usage.input_tokens,
            inputTokenDetails=kit.present(
                cacheReadTokens=usage.cache_read_tokens, cacheWriteTokens=usage.cache_write_tokens
            ),
            outputTokens=usage.output_tokens,
            outputTokenDetails=kit.present(reasoningTokens=usage.reasoning_tokens),
            totalTokens=usage.total_tokens,
        )


def _chunk(type: str, **fields: object) -> bytes:
    return kit.data_event({"type": type, **fields})


def _metadata(**fields: str | None) -> dict[str, Any]:
    """The SDK keeps a part's `providerMetadata`, and sends it back."""
    if not any(fields.values()):
        return {}
    return {"providerMetadata": {"lmwire": fields}}
