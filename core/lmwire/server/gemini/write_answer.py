"""Writes Gemini's streamGenerateContent, as server-sent events.

    fragment   a chunk with one part of text or thought
    end        a chunk with a whole call or image, or with a signature on an empty text
    closing    a chunk with an empty text, the finish reason, the grounding and the usage
    failure    {"error": {...}}, outside any event

The wire has no opening and no terminator, and no frame that begins a block.
"""

import re
from typing import Any, ClassVar

from lmwire.dialects.read_answer.logprobs import finite
from lmwire.server.write_answer.blocks import Block
from lmwire.server.write_answer.errors import error_message, name_for_status
from lmwire.server.write_answer.format import FinishWords, PartState, StreamFormat
from lmwire.server.write_answer.frames import PLACEHOLDER, data_event, encode, present, template
from lmwire.vocabulary.events import AudioDelta, ErrorDetail, ImageDelta, MediaDelta
from lmwire.vocabulary.response import TokenLogprob, TopLogprob, Usage

_OVERFLOW = "The input token count exceeds the maximum number of tokens allowed"
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]*+={0,2}")


class GeminiFormat(StreamFormat):
    """Each chunk is a whole response object that holds the next part."""

    label = "gemini"
    needs_call_ids = False
    state_carrier = "call"
    message_state = frozenset({"server_block"})
    part_state: ClassVar[PartState] = {"thought_signature": ("text", "thinking", "call", "image")}
    finish_words: ClassVar[FinishWords] = {
        "stop": "STOP",
        "tool_call": "STOP",  # only the call itself shows the difference
        "length": "MAX_TOKENS",
        "content_filter": "SAFETY",
    }
    missing_counters = ("cache_write_tokens",)

    def keep_alive(self) -> bytes:
        return b"\n\n"  # Google's SDKs fail on a comment

    def begin(self, block: Block) -> bytes:
        if block.kind in ("text", "thinking"):
            block.template = template(data_event(self._chunk([_text(block, PLACEHOLDER)])))
        return b""

    def fragment_with_logprobs(
        self, block: Block, text: str, logprobs: tuple[TokenLogprob, ...]
    ) -> bytes:
        return data_event(self._chunk([{"text": text}], logprobsResult=_logprobs([*logprobs])))

    def accepts_media(self, media: ImageDelta | AudioDelta) -> bool:
        if not media.data:
            return bool(media.url)
        # Google's SDK gives up on the whole stream for one part that is not base64.
        return len(media.data) % 4 == 0 and bool(_BASE64.fullmatch(media.data))

    def audio(self, delta: AudioDelta) -> bytes:
        return data_event(self._chunk([_media(delta, "audio/wav")]))

    def end(self, block: Block) -> bytes:
        """Calls and images go out whole. Text that has gone out is signed by an empty part."""
        if block.kind == "audio" or (block.template and not block.state):
            return b""
        return data_event(self._chunk(_parts(block, "")))

    def closing(self) -> bytes:
        if self.usage != Usage():
            self.lose_unknown_counts()
        return data_event(self._last([self._empty_text()]))

    def failure(self, error: ErrorDetail) -> bytes:
        # Bare, as Google sends it. In an event, its JavaScript SDK takes it for an empty chunk.
        return encode(self.error_body(error)) + b"\n"

    def whole(self) -> dict[str, Any]:
        parts = [part for block in self.blocks for part in _parts(block, block.text)]
        scores = _logprobs([token for block in self.blocks for token in block.logprobs])
        if self.packed_state or not parts:
            parts.append(self._empty_text())
        return self._last(parts, logprobsResult=scores)

    def error_body(self, error: ErrorDetail) -> dict[str, Any]:
        word = name_for_status("gemini", error, self.status)
        message = error_message(error, _OVERFLOW)
        return {"error": {"code": self.status, "message": message, "status": word}}

    def _empty_text(self) -> dict[str, Any]:
        """The last part. It carries any packed state that no call did."""
        return present(text="", thoughtSignature=self.packed_state or None)

    def _chunk(self, parts: list[dict[str, Any]], **more: object) -> dict[str, Any]:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **present(**more)}
        names = present(modelVersion=self.model or None, responseId=self.id or None)
        return {"candidates": [candidate], **names}

    def _last(self, parts: list[dict[str, Any]], **more: object) -> dict[str, Any]:
        more |= {"finishReason": self.finish_word, "groundingMetadata": self._grounding()}
        own_candidate: dict[str, Any] = next(iter(self.extras.get("candidates") or ()), {})
        last = self._chunk(parts, **more | present(finishReason=own_candidate.get("finishReason")))
        others = self.extras_except("candidates", "responseId", "modelVersion")
        return last | present(usageMetadata=_counts(self.usage)) | others

    def _grounding(self) -> dict[str, Any]:
        """Each citation becomes one source, and one support that points at it."""
        sources = [source for block in self.blocks for source in block.citations]
        return present(
            groundingChunks=[{"web": present(uri=s.url or "", title=s.title)} for s in sources],
            groundingSupports=[
                {"segment": present(text=source.text), "groundingChunkIndices": [at]}
                for at, source in enumerate(sources)
            ],
        )


def _text(block: Block, text: object) -> dict[str, Any]:
    if block.kind == "thinking":
        return {"text": text, "thought": True}
    return {"text": text}


def _parts(block: Block, text: str) -> list[dict[str, Any]]:
    if block.kind == "server":
        return [block.state["block"]]
    if block.kind == "audio":
        return [_media(run, "audio/wav") for run in block.audio]
    if block.kind == "call":
        id = block.id if block.upstream_id else None  # Gemini needs none made up
        part = {"functionCall": present(name=block.name, args=block.raw_input, id=id)}
    elif block.kind == "image":
        part = _media(block.image, "image/png")
    else:
        part = _text(block, text)
    signature = block.packed_state or block.state.get("thought_signature", {}).get("value")
    return [part | present(thoughtSignature=signature)]


def _media(media: MediaDelta, usual_type: str) -> dict[str, Any]:
    kind = media.media_type or usual_type
    if media.data:
        return {"inlineData": {"mimeType": kind, "data": media.data}}
    return {"fileData": {"mimeType": kind, "fileUri": media.url}}


def _logprobs(tokens: list[TokenLogprob]) -> dict[str, Any]:
    def entry(token: TokenLogprob | TopLogprob) -> dict[str, Any]:
        score = finite(token.logprob)
        return present(token=token.token, logProbability=score, tokenId=token.token_id)

    tops = [{"candidates": [*map(entry, token.top)]} for token in tokens]
    return present(chosenCandidates=[*map(entry, tokens)], topCandidates=tops)


def _counts(usage: Usage) -> dict[str, Any]:
    def audio(count: int | None) -> list[dict[str, Any]]:
        return [] if count is None else [{"modality": "AUDIO", "tokenCount": count}]

    output, thoughts = usage.output_tokens, usage.reasoning_tokens
    if output is not None:
        output -= thoughts or 0  # Gemini counts them apart
    return present(
        promptTokenCount=usage.input_tokens,
        candidatesTokenCount=output,
        totalTokenCount=usage.total_tokens,
        thoughtsTokenCount=thoughts,
        cachedContentTokenCount=usage.cache_read_tokens,
        promptTokensDetails=audio(usage.input_audio_tokens),
        candidatesTokensDetails=audio(usage.output_audio_tokens),
    )
