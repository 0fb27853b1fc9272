"""Writes Gemini's streamGenerateContent, as server-sent events."""

import re
from typing import Any, ClassVar

from lmwire.kit.reading.logprobs import finite
from lmwire.kit.writing.blocks import Block
from lmwire.kit.writing.errors import names_of
from lmwire.kit.writing.frames import HOLE, data, known
from lmwire.kit.writing.spelling import FinishWords, PartState
from lmwire.kit.writing.writer import StreamWriter
from lmwire.vocabulary.events import AudioDelta, ErrorDetail, ImageDelta, MediaDelta
from lmwire.vocabulary.response import TokenLogprob, TopLogprob, Usage

_BASE64 = re.compile(r"[A-Za-z0-9+/_-]*+={0,2}")


class GeminiWriter(StreamWriter):
    label = "gemini"
    message_state = frozenset({"server_block"})
    part_state: ClassVar[PartState] = {"thought_signature": ("text", "thinking", "call", "image")}
    finish_words: ClassVar[FinishWords] = {
        "stop": "STOP",
        "tool_call": "STOP",
        "length": "MAX_TOKENS",
        "content_filter": "SAFETY",
    }
    missing_counters = ("cache_write_tokens",)

    def begin(self, block: Block) -> bytes:
        if block.kind in ("text", "thinking"):
            block.around = data(self._chunk([_text(block, HOLE)])).split(b"\0")
        return b""

    def scored(self, block: Block, text: str, logprobs: tuple[TokenLogprob, ...]) -> bytes:
        return data(self._chunk([{"text": text}], logprobsResult=_logprobs([*logprobs])))

    def shows(self, media: ImageDelta | AudioDelta) -> bool:
        if not media.data:
            return bool(media.url)
        # Google's SDK gives up on the whole stream for one part that is not base64.
        return len(media.data) % 4 == 0 and bool(_BASE64.fullmatch(media.data))

    def audio(self, delta: AudioDelta) -> bytes:
        return data(self._chunk([_media(delta, "audio/wav")]))

    def end(self, block: Block) -> bytes:
        """Calls and images go out whole. Text that has gone out is signed by an empty part."""
        if block.kind == "audio" or (block.around and not block.state):
            return b""
        return data(self._chunk(_parts(block, "")))

    def closing(self) -> bytes:
        if self.usage != Usage():
            self.lose_unknown_counts()
        return data(self._last([{"text": ""}]))

    def failure(self, error: ErrorDetail) -> bytes:
        return data(self.error_body(error))

    def whole(self) -> dict[str, Any]:
        parts = [part for block in self.blocks for part in _parts(block, block.text)]
        scores = _logprobs([token for block in self.blocks for token in block.logprobs])
        return self._last(parts or [{"text": ""}], logprobsResult=scores)

    def error_body(self, error: ErrorDetail) -> dict[str, Any]:
        word = names_of(error).gemini
        return {"error": {"code": self.status, "message": error.message, "status": word}}

    def _chunk(self, parts: list[dict[str, Any]], **more: Any) -> dict[str, Any]:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **known(**more)}
        names = known(modelVersion=self.model or None, responseId=self.id or None)
        return {"candidates": [candidate], **names}

    def _last(self, parts: list[dict[str, Any]], **more: Any) -> dict[str, Any]:
        more |= {"finishReason": self.finish_word, "groundingMetadata": self._grounding()}
        return self._chunk(parts, **more) | known(usageMetadata=_counts(self.usage))

    def _grounding(self) -> dict[str, Any]:
        sources = [source for block in self.blocks for source in block.citations]
        return known(
            groundingChunks=[{"web": known(uri=s.url, title=s.title)} for s in sources],
            groundingSupports=[
                {"segment": known(text=source.text), "groundingChunkIndices": [at]}
                for at, source in enumerate(sources)
            ],
        )


def _text(block: Block, text: object) -> dict[str, Any]:
    return {"text": text, "thought": True} if block.kind == "thinking" else {"text": text}


def _parts(block: Block, text: str) -> list[dict[str, Any]]:
    if block.kind == "server":
        return [block.state["block"]]
    if block.kind == "audio":
        return [_media(run, "audio/wav") for run in block.audio]
    if block.kind == "call":
        call = {"name": block.name, "args": block.raw_input, **known(id=block.call.id)}
        part = {"functionCall": call}
    else:
        part = _media(block.image, "image/png") if block.kind == "image" else _text(block, text)
    return [part | known(thoughtSignature=block.state.get("thought_signature", {}).get("value"))]


def _media(media: MediaDelta, usual_type: str) -> dict[str, Any]:
    kind = media.media_type or usual_type
    if media.data:
        return {"inlineData": {"mimeType": kind, "data": media.data}}
    return {"fileData": {"mimeType": kind, "fileUri": media.url}}


def _logprobs(tokens: list[TokenLogprob]) -> dict[str, Any]:
    def entry(token: TokenLogprob | TopLogprob) -> dict[str, Any]:
        score = finite(token.logprob)
        return known(token=token.token, logProbability=score, tokenId=token.token_id)

    tops = [{"candidates": [*map(entry, token.top)]} for token in tokens]
    return known(chosenCandidates=[*map(entry, tokens)], topCandidates=tops)


def _counts(usage: Usage) -> dict[str, Any]:
    def audio(count: int | None) -> list[dict[str, Any]]:
        return [] if count is None else [{"modality": "AUDIO", "tokenCount": count}]

    output, thoughts = usage.output_tokens, usage.reasoning_tokens
    return known(
        promptTokenCount=usage.input_tokens,
        candidatesTokenCount=None if output is None else output - (thoughts or 0),
        totalTokenCount=usage.total_tokens,
        thoughtsTokenCount=thoughts,
        cachedContentTokenCount=usage.cache_read_tokens,
        promptTokensDetails=audio(usage.input_audio_tokens),
        candidatesTokensDetails=audio(usage.output_audio_tokens),
    )
