"""Reads Gemini's generateContent. Each chunk is a whole response that holds the next parts.

    data: {"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": true}]}}]}
    data: {"candidates": [{"content": {"parts": [{"text": "Hel"}]}}]}
    data: {"candidates": [{"content": {"parts": [{"text": "lo"}]}, "finishReason": "STOP"}],
           "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 1}}

There is no terminator, and parts have no index. So slots are counted across the stream: a chunk's
first part continues the last slot if it is of the same kind, and any other opens one (MAP-20).
"""

from itertools import zip_longest
from typing import Any

import msgspec

from lmwire.dialects.gemini import wire
from lmwire.dialects.gemini.read_arguments import PartialArgs
from lmwire.dialects.gemini.read_citations import Citations
from lmwire.dialects.read_answer.endings import RepeatFilter, call_cut
from lmwire.dialects.read_answer.logprobs import finite
from lmwire.dialects.read_answer.reader import Reader, about_first
from lmwire.dialects.read_answer.usage import checked_usage
from lmwire.vocabulary.errors import InvalidRequestError
from lmwire.vocabulary.events import (
    AudioDelta,
    ImageDelta,
    StreamDeltaEvent,
    TextDelta,
    ThinkingDelta,
)
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.response import TokenLogprob, TopLogprob, Usage

_NO_COUNTS = wire.Counts()
_EMPTY_TEXT = wire.Part("")


class GeminiReader(Reader[wire.Chunk]):
    """Keeps track of the last slot, which is the only one that a chunk can continue."""

    frame_type = wire.Chunk
    label = "gemini"
    carries_frames = True

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._id: object = object()  # equal to no id, so the first chunk is identified
        self._began = False
        self._repeats: RepeatFilter[list[wire.Part]] = RepeatFilter()
        self._identified_calls: dict[str, wire.Part] = {}  # by id, or else by signature
        self._last_slot = -1
        self._last_kind = ""  # what can continue the last slot: "text", "thought" or "audio"
        self._last_signed = -1  # the last slot that was given a signature
        self._last_text = 0  # the slot that citations go to
        self._logprobs: tuple[TokenLogprob, ...] = ()  # waiting for their text
        self._streaming: PartialArgs | None = None  # the call whose arguments are arriving
        self._said: list[str] = []  # the text, which citations point into
        self._citations: Citations | None = None

    def read(self, chunk: wire.Chunk) -> None:
        counts = chunk.usage_metadata
        # Vertex's early chunks have usage with no counts. Counts can fall too, so the last stands.
        if counts is not None and (counts.total_token_count or counts != _NO_COUNTS):
            self.count(counts)
        if chunk.error or chunk.prompt_feedback is not None:
            self._read_error(chunk)
        for candidate in chunk.candidates or ():
            if candidate.index:  # the answer is candidate 0 alone
                self.skip(f"candidates[{candidate.index}]", "candidate")
                continue
            if chunk.response_id != self._id:
                self._identify(chunk)
            if candidate.logprobs_result is not None:
                self._logprobs += _read_logprobs(candidate.logprobs_result)
            parts = candidate.content.parts if candidate.content is not None else None
            if parts and candidate.finish_reason:
                self._read_final_parts(parts)
            elif parts:
                # The fast paths: nearly every chunk has one part, which continues the last.
                part = parts[0]
                if (
                    len(parts) > 1
                    or not part.text
                    or (part.thought_signature or part.function_call)
                    or (part.inline_data or part.file_data or self._logprobs)
                ):
                    self._read_parts(parts)
                elif not part.thought and self._last_kind == "text":
                    self._said.append(part.text)
                    self.events.append(StreamDeltaEvent(TextDelta(part.text, self._last_slot)))
                elif part.thought and self._last_kind == "thought":
                    self.events.append(StreamDeltaEvent(ThinkingDelta(part.text, self._last_slot)))
                else:
                    self._read_parts(parts)
            if candidate.grounding_metadata or candidate.citation_metadata:
                self._read_citations(candidate)
            if candidate.finish_reason:
                word = _enum_name(candidate.finish_reason, wire.FINISH_REASONS)
                self.finish(word, candidate.finish_message)

    def read_body(self, body: wire.Chunk) -> None:
        self.read(body)
        if self.slots:  # whole JSON was not cut, though it may lack a finish reason
            self.terminate()

    def extras(self, frame: dict[str, Any]) -> dict[str, Any]:
        return about_first(frame, "candidates", "content", "logprobsResult")

    def is_settled(self) -> bool:
        return False  # only a finish reason shows that the answer is whole (LW-2)

    def usage(self) -> Usage:
        counts: wire.Counts = self.counts
        # Gemini counts thoughts and the prompts of its tools apart, and omits a 0 (MAP-19).
        return checked_usage(
            (counts.prompt_token_count or 0) + (counts.tool_use_prompt_token_count or 0),
            (counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0),
            counts.total_token_count,
            cache_read=counts.cached_content_token_count or 0,
            reasoning=counts.thoughts_token_count or 0,
            input_audio=_audio(counts.prompt_tokens_details, counts.tool_use_prompt_tokens_details),
            output_audio=_audio(counts.candidates_tokens_details),
        )

    def close(self) -> None:
        if self._citations is not None:
            self._citations.close(self._last_text)
        if self._streaming is None:
            return
        if self.finish_reason != "stop":
            raise call_cut(self._streaming.slot, retryable=self.finish_reason is None)
        # Vertex sometimes leaves out the empty call that closes streamed arguments.
        self.tolerate("order", "a streamed function call has no closing frame")
        self._close_call()

    def _identify(self, chunk: wire.Chunk) -> None:
        """The first chunk starts the answer. Another id after content is a second one (MAP-4)."""
        if not self._began:
            self._began = True
            self.start(chunk.response_id, chunk.model_version, self.input_so_far())
        elif not chunk.response_id:
            return
        elif self._id and self.slots:
            raise self.spliced()
        self._id = chunk.response_id

    def _read_error(self, chunk: wire.Chunk) -> None:
        """A blocked prompt comes as HTTP 200, with feedback and no candidates (LW-4)."""
        self.raise_if(chunk.error)
        feedback = chunk.prompt_feedback or wire.Feedback()
        reason = _enum_name(feedback.block_reason or "", wire.BLOCK_REASONS)
        if reason and not reason.endswith("_UNSPECIFIED"):
            message = f"the prompt was blocked ({reason})"
            if feedback.block_reason_message:
                message += f": {feedback.block_reason_message}"
            raise InvalidRequestError(message, provider_code=reason, rule="LW-4", reported=True)

    def _read_final_parts(self, parts: list[wire.Part]) -> None:
        """Parts that come with a finish reason. Such a chunk may be sent twice."""
        if parts.count(_EMPTY_TEXT) == len(parts):
            return
        has_call = False
        for part in parts:
            if part.function_call and part.function_call.name:
                has_call = True
        for admitted in self._repeats.admit(parts, has_call, self.tolerate):
            self._read_parts(admitted)

    def _read_parts(self, parts: list[wire.Part]) -> None:
        first = True  # no part of this chunk has taken a slot yet
        for part in parts:
            if part.function_call is not None and self._repeats_call(part):
                self.tolerate("repeated-content", "a function call is sent again")
                continue
            text = part.text
            if text:
                kind = "thought" if part.thought else "text"
                if not first or kind != self._last_kind or part.thought_signature:
                    self._slot_for(kind, first, part)
                if part.thought:
                    self.thinking(self._last_slot, text)
                else:
                    self._said.append(text)
                    self.text(self._last_slot, text, self._logprobs)
                    self._logprobs = ()
                # Google sends one thing in a part, but translators add more beside the text.
                if part.function_call or part.inline_data or part.file_data:
                    self.tolerate("odd-value", "one part holds text and something else")
                    self._read_other(part, False)
            elif not self._read_other(part, first):
                continue
            if part.thought_signature:
                self._last_signed = self._last_slot
                self.keep("thought_signature", {"value": part.thought_signature}, self._last_slot)
            first = False

    def _repeats_call(self, part: wire.Part) -> bool:
        """Whether this very call has come before. Only an id or a signature can show that."""
        call = part.function_call
        if call is None or not call.name:
            return False
        key = call.id or part.thought_signature
        if not key:
            return False
        earlier = self._identified_calls.setdefault(key, part)
        return earlier is not part and earlier == part

    def _slot_for(self, kind: str, first: bool, part: wire.Part) -> int:
        """The slot for a part. A `kind` of "" is one that nothing continues, such as a call."""
        continues = first and kind and kind == self._last_kind
        # A slot has room for one signature, and each must go back on its own part.
        is_signed_twice = part.thought_signature and self._last_signed == self._last_slot
        if not continues or is_signed_twice:
            self._last_slot, self._last_kind = self._last_slot + 1, kind
        if kind == "text":
            self._last_text = self._last_slot
        return self._last_slot

    def _read_other(self, part: wire.Part, first: bool) -> bool:
        """Read a part that has no text. True if it took a slot."""
        if part.function_call is not None:
            return self._read_call(part.function_call, part)
        media = part.inline_data or part.file_data
        if media:
            return self._read_media(media, part, first)
        if (
            part.executable_code
            or part.code_execution_result
            or part.tool_call
            or part.tool_response
        ):
            # The provider ran these itself, unlike a `functionCall` (MAP-1).
            self.keep_block(msgspec.to_builtins(part))
            self._last_kind = ""
        elif part.thought_signature:  # it may come last, on a part whose text is empty
            slot = self._slot_for("thought" if part.thought else "text", first, part)
            if part.thought and slot not in self.slots:
                self.thinking(slot, "")
            return True
        elif part.text is None and not part.thought:
            self.skip("candidates[0].content.parts", "unknown part")
        return False

    def _read_media(self, media: wire.Media, part: wire.Part, first: bool) -> bool:
        kind = media.mime_type or "image/png"
        # An image in the thinking is only a draft, and no delta carries a video or a document.
        if part.thought or not kind.startswith(("audio/", "image/")):
            self.skip("candidates[0].content.parts", f"draft {kind}" if part.thought else kind)
            self.keep_block(msgspec.to_builtins(part))
            return False
        if kind.startswith("audio/"):
            slot = self._slot_for("audio", first, part)
            self.media(AudioDelta(media.data, media.file_uri, None, slot, kind))
        else:
            slot = self._slot_for("", first, part)
            self.media(ImageDelta(media.data, media.file_uri, None, slot, kind))
        return True

    def _read_call(self, call: wire.FunctionCall, part: wire.Part) -> bool:
        """A call comes whole, or on Vertex as a name and then nameless pieces of arguments."""
        # Arguments that continue nothing open a call too, which then fails for want of a name.
        is_orphan = self._streaming is None and (call.args or call.partial_args)
        if call.name or is_orphan:
            self._close_call()
            slot = self._slot_for("", False, part)
            if not call.will_continue and not call.partial_args:
                self.call(slot, {} if call.args in (None, "") else call.args, call.id, call.name)
                return True
            self.call(slot, "", call.id, call.name)
            self._streaming = PartialArgs(slot, call.args)
        if self._streaming is None:
            return False
        for piece in call.partial_args or ():
            self._streaming.add(piece)
        if not call.will_continue:
            self._close_call()
        return True

    def _close_call(self) -> None:
        streaming, self._streaming = self._streaming, None
        if streaming is not None:
            self.call(streaming.slot, streaming.whole())

    def _read_citations(self, candidate: wire.Candidate) -> None:
        if self._citations is None:
            self._citations = Citations(self, self._said)
        self._citations.read(candidate, self._last_text)


def _enum_name(value: str | int, names: dict[int, str]) -> str:
    if isinstance(value, str):
        return value
    return names.get(value, str(value))


def _audio(*breakdowns: list[wire.Modality] | None) -> int | None:
    total = None
    for breakdown in breakdowns:
        for entry in breakdown or ():
            if entry.modality in wire.AUDIO:
                total = (total or 0) + (entry.token_count or 0)
    return total


def _read_logprobs(result: wire.Logprobs) -> tuple[TokenLogprob, ...]:
    def fields(token: wire.Token) -> tuple[str, float, None, int | None]:
        return token.token, finite(token.log_probability), None, token.token_id

    chosen = result.chosen_candidates or []
    tops = [
        tuple(TopLogprob(*fields(token)) for token in step.candidates or ())
        for step in (result.top_candidates or [])[: len(chosen)]
    ]
    return tuple(
        TokenLogprob(*fields(token), top=top or ()) for token, top in zip_longest(chosen, tops)
    )
