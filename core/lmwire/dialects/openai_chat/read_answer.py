"""Reads Chat Completions, from OpenAI and from the many servers that copy it loosely.

    data: {"id": "c1", "choices": [{"index": 0, "delta": {"role": "assistant"}}]}
    data: {"id": "c1", "choices": [{"index": 0, "delta": {"content": "Hello"}}]}
    data: {"id": "c1", "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    data: {"id": "c1", "choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    data: [DONE]

A whole body is one such chunk, with `message` in place of `delta`. The wire has no blocks, so
thinking, text and the first call share slot 0, and each later call takes the next (MAP-9).
`read_calls.py` tells calls apart, and `read_fields.py` has the fields that vendors spell apart.
"""

from typing import Any

from lmwire.dialects.openai_chat import wire
from lmwire.dialects.openai_chat.read_calls import CallTracker
from lmwire.dialects.openai_chat.read_citations import Citations
from lmwire.dialects.openai_chat.read_fields import (
    TEXT_PARTS,
    THINKING_PARTS,
    Reasoning,
    audio_type,
    content_parts,
    filled_in,
    has_content,
    has_whole_call,
    read_usage,
)
from lmwire.dialects.read_answer.endings import RepeatFilter, finish_reason
from lmwire.dialects.read_answer.logprobs import read_logprobs
from lmwire.dialects.read_answer.reader import Reader, about_first, without
from lmwire.vocabulary.errors import StreamAssemblyError
from lmwire.vocabulary.events import AudioDelta, StreamDeltaEvent, TextDelta, ThinkingDelta
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.response import CUT_SHORT, TokenLogprob, Usage

_NO_COUNTS = wire.Counts()
_NO_FUNCTION = wire.Function()
_NOT_GROQ = wire.Groq()
_BLANK = (None, "")


class ChatReader(Reader[wire.Chunk]):
    """Takes a chunk apart from the outside in: the frame, its choice, and the delta in that."""

    frame_type = wire.Chunk
    label = "openai_chat"
    carries_frames = True

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._repeats: RepeatFilter[wire.Delta] = RepeatFilter()
        self._id: object = object()  # equal to no id, so the first chunk is identified
        self._began_at: int | None = None  # the frame; -1 once ids have proved unstable
        self._is_whole_body = False
        self._streams_text = False  # a stream has given text, so slot 0 is there
        self._omits_finish_reason = False  # the first chunk did not even have a null for it
        self._usage_came_last = False  # in a frame with no choice, or in a whole body
        self._other_choices: dict[int, bool] = {}  # whether each has finished
        self._message: wire.Delta | None = None  # that stood in for the deltas
        self._said: list[str] = []  # the text, which an annotation points into
        self._streams_thinking = False  # in a plain field, which `reasoning_details` only repeats
        # Most answers need none of these three, so each is made when it is first wanted.
        self._calls: CallTracker | None = None
        self._reasoning: Reasoning | None = None
        self._citations: Citations | None = None

    def read(self, chunk: wire.Chunk) -> None:
        if chunk.usage is not None or chunk.x_groq is not None:
            self._read_usage(chunk)
        if chunk.citations or chunk.search_results or chunk.venice_parameters is not None:
            self._cited().read_sources(chunk)
        for choice in chunk.choices or ():
            # Azure's first chunk has no choices and a blank id, so only a choice starts the answer.
            if chunk.id != self._id and not choice.index:
                self._identify(chunk, choice)
            delta = choice.delta
            # Anything unusual takes the slow path. The tests are written out in place because a
            # call for each frame would cost more than all of them.
            if (
                delta is None
                or self._is_whole_body
                or (choice.index or choice.finish_reason or choice.error)
                or (choice.logprobs is not None or choice.usage is not None)
                or (delta.refusal or delta.reasoning_details or delta.reasoning_text)
                or (delta.annotations or delta.images or delta.extra_content)
                or (delta.function_call is not None or delta.audio is not None)
            ):
                self._read_choice(choice, chunk)
                continue
            # The fast paths: nearly every choice is one more fragment of text, thinking or a call.
            text, thought = delta.content, delta.reasoning_content or delta.reasoning
            if delta.tool_calls:
                calls = self._calls
                if text in _BLANK and not thought and calls and calls.extend(delta.tool_calls):
                    continue
            elif thought:
                if text in _BLANK and self._streams_thinking:
                    self.events.append(StreamDeltaEvent(ThinkingDelta(thought)))
                    continue
            elif text and type(text) is str and self._streams_text:
                self._said.append(text)
                self.events.append(StreamDeltaEvent(TextDelta(text)))
                continue
            self._read_delta(delta, None)
        if chunk.error or chunk.base_resp or not chunk.choices:
            self._read_error(chunk)

    def read_body(self, body: wire.Chunk) -> None:
        self._is_whole_body = bool(body.choices and body.choices[0].message)
        self.read(body)
        if self._is_whole_body:
            self.terminate()

    def usage(self) -> Usage:
        return read_usage(self.counts)

    def extras(self, frame: dict[str, Any]) -> dict[str, Any]:
        fields = without(frame, "object", "obfuscation")
        return about_first(fields, "choices", "delta", "message", "logprobs")

    def is_settled(self) -> bool:
        return self._ended_with_usage() or self._calls is None or self._calls.are_whole()

    def close(self) -> None:
        # Only now is it known whether choice 0 ever finished.
        if self._other_choices and not self._is_whole_body:
            self._check_choices()
        if self.finish_reason is None and self._ended_with_usage():
            self.finish("stop")
        elif self.finish_reason == "stop" and self._any_frame_could_be_last():
            self.finish_reason = "unknown"  # the body may have been cut after any of them
        for kept_back in (self._calls, self._citations, self._reasoning):
            if kept_back is not None:
                kept_back.close()

    # The frame

    def _ended_with_usage(self) -> bool:
        """Snowflake has no finish reasons, not even null. A last frame of usage is its ending."""
        return self._omits_finish_reason and self._usage_came_last

    def _any_frame_could_be_last(self) -> bool:
        """Whether every frame said "stop", and no `[DONE]` showed which of them meant it."""
        return self._repeats.finish_on_every_frame and not self.terminated

    def _identify(self, chunk: wire.Chunk, choice: wire.Choice) -> None:
        """The first chunk, or one whose id is not that of the last."""
        if self._began_at is None:
            if choice.text is not None and choice.delta is None and choice.message is None:
                return  # the older Completions API, which must not read as an empty answer (LW-3)
            self._began_at = self.frames
            self._omits_finish_reason = choice.finish_reason == ""
            self.start(str(chunk.id or ""), chunk.model, self.input_so_far())
            self._id = chunk.id
        elif chunk.id:  # the frames of Azure's content filter have a blank one
            if self._had_steady_id(self._began_at):
                self._refuse_restart(choice)
            self.tolerate("unstable-id", "the id changes from one chunk to the next")
            self._began_at = -1
            self._id = chunk.id

    def _had_steady_id(self, began_at: int) -> bool:
        """Some servers give each chunk an id of its own, and there a new one means nothing."""
        return bool(self._id) and 0 < began_at < self.frames - 1

    def _refuse_restart(self, choice: wire.Choice) -> None:
        """A new id, with the role said anew, is a retry spliced into the body (MAP-4)."""
        delta = choice.delta
        if delta is None or not delta.role or choice.finish_reason or not self.slots:
            return
        if self.finish_reason is None or delta.content:
            raise self.spliced()
        self.terminate()  # the first answer is whole, so only more content would fail it

    def _read_error(self, chunk: wire.Chunk) -> None:
        """An error under HTTP 200 fails the stream, in whatever envelope it comes (LW-4)."""
        self.raise_if(chunk.error)
        if chunk.base_resp and chunk.base_resp.get("status_code"):  # MiniMax
            raise self.error({**chunk.base_resp, "code": chunk.base_resp["status_code"]})
        if chunk.choices or chunk.code == 0:
            return
        # vLLM's and FastAPI's have no envelope. A `message` that is an object is another dialect's.
        if chunk.detail or (chunk.message and isinstance(chunk.message, str)):
            raise self.error({"message": chunk.message, "detail": chunk.detail, "code": chunk.code})

    def _read_usage(self, chunk: wire.Chunk) -> None:
        """Groq may give its usage, and its errors, only under `x_groq`."""
        groq = chunk.x_groq or _NOT_GROQ
        self._count(chunk.usage or groq.usage)
        self._usage_came_last = self._is_whole_body or not chunk.choices
        if groq.error:
            self.raise_if(groq.error)

    def _count(self, counts: wire.Counts | None) -> None:
        """A later usage replaces an earlier one, but its blanks erase nothing (MAP-3)."""
        if counts is None or counts == _NO_COUNTS:
            return
        if self.counts is None or counts.prompt_tokens or counts.input_tokens:
            self.count(counts)
        elif counts.completion_tokens:  # output alone, after the input was counted
            self.tolerate("usage", "a later usage leaves out the input tokens")
            self.count(filled_in(counts, self.counts))

    def _called(self) -> CallTracker:
        self._calls = self._calls or CallTracker(self)
        return self._calls

    def _reasoned(self) -> Reasoning:
        self._reasoning = self._reasoning or Reasoning(self)
        return self._reasoning

    def _cited(self) -> Citations:
        self._citations = self._citations or Citations(self, self._said)
        return self._citations

    # The choice

    def _read_choice(self, choice: wire.Choice, chunk: wire.Chunk) -> None:
        index = choice.index
        if index:  # with `n` above 1 the choices interleave, and the answer is choice 0 alone
            self.skip(f"choices[{index}]", "choice")
            finished = bool(choice.finish_reason) or self._other_choices.get(index, False)
            self._other_choices[index] = finished
            return
        delta = choice.delta
        if delta is None or self._is_whole_body:
            self._read_message(choice)
        elif choice.finish_reason and has_content(delta):
            # A last frame with content may be sent twice, and its content must count once.
            for admitted in self._repeats.admit(delta, has_whole_call(delta), self.tolerate):
                self._read_delta(admitted, choice.logprobs)
        else:
            self._read_delta(delta, choice.logprobs)
        if choice.finish_reason or choice.usage is not None or choice.error:
            self._read_ending(choice, chunk)

    def _read_message(self, choice: wire.Choice) -> None:
        """A whole body's message. In a stream it counts only where there are no deltas.

        Writer, for one, copies every delta into `message`.
        """
        message = choice.message
        if message is None:
            return
        if choice.delta is not None and not has_content(message) and has_content(choice.delta):
            message = choice.delta  # a whole body that has both, and the answer in its delta
        if self._is_whole_body or not self.slots:
            if not self._is_whole_body:
                self.tolerate(
                    "missing-field", "a streamed choice has a message in place of a delta"
                )
            self._message = message
            self._read_delta(message, choice.logprobs)
        elif self._message and message.content not in (None, "", self._message.content):
            raise self.spliced()  # or a fragment, or the answer so far: nothing says which

    def _read_ending(self, choice: wire.Choice, chunk: wire.Chunk) -> None:
        """OpenRouter sends the finish reason twice, and may still send an error after it."""
        if choice.usage is not None and not chunk.usage:
            self.tolerate("usage", "the usage is inside the choice")
            self._count(choice.usage)
        if choice.error or chunk.error:
            self.raise_if(choice.error)
            self.raise_if(chunk.error)
        if choice.message is not None and not self._is_whole_body:
            self._read_last_message(choice.message)
        if choice.finish_reason:
            self.finish(choice.finish_reason)
        if self.finish_reason not in ("stop", "tool_call"):
            return
        # OpenRouter can call a cut or failed answer "stop", and give the upstream's word here.
        native = choice.native_finish_reason
        if isinstance(native, str) and finish_reason(native) in CUT_SHORT:
            self.tolerate("hidden-cut", "only native_finish_reason says that the answer was cut")
            self.finish(native)
            return
        matched = choice.stop_reason or choice.matched_stop
        if isinstance(matched, str):  # a number is the id of a stop token
            self.stop_sequence = matched

    def _read_last_message(self, message: wire.Delta) -> None:
        """A copy of the whole answer may hold text or calls that no delta did."""
        self.tolerate("odd-value", "the last chunk has a copy of the whole message")
        if not self.slots:
            self._read_delta(message, None)
            return
        if not self._streams_text and message.content and isinstance(message.content, str):
            self._read_text(message.content, ())
        if self._called().is_empty():
            for entry in message.tool_calls or ():
                self._read_call(entry)

    def _check_choices(self) -> None:
        """Some servers give each fragment the next `index`, so choice 0 is not the answer."""
        unfinished = [*self._other_choices.values()].count(False)
        if self.finish_reason is None or (self.terminated and unfinished > 1):
            message = "the answer is spread over choices that did not finish"
            raise StreamAssemblyError(message, rule="LW-2")

    # The delta

    def _read_delta(self, delta: wire.Delta, scores: wire.Logprobs | None) -> None:
        # DeepSeek and xAI use the first name, and Groq and OpenRouter the second. A server that
        # fills in several has the same text in each.
        thought = delta.reasoning_content or delta.reasoning or delta.reasoning_text
        if thought:
            self._streams_thinking = True
            self.thinking(0, thought)
        if delta.reasoning_details:
            self._reasoned().read_details(delta.reasoning_details, self._streams_thinking)
        logprobs = read_logprobs(scores.content) if scores else ()
        if delta.content is None or isinstance(delta.content, str):
            if delta.content or logprobs:
                self._read_text(delta.content or "", logprobs)
        else:  # Mistral switches between a string and a list of parts within one answer
            self._read_parts(content_parts(delta.content), logprobs)
        if delta.tool_calls:
            for entry in delta.tool_calls:
                self._read_call(entry)
        elif delta.function_call:  # the form from before `tool_calls`: one call, with no id
            self._called().read(0, None, delta.function_call.name, delta.function_call.arguments)
        if delta.refusal:
            self.refusal(0, delta.refusal)
        if delta.annotations:
            self._cited().read_annotations(delta.annotations)
        if delta.images:
            self._read_parts(list(delta.images), ())
        if delta.audio:
            if delta.audio.transcript and not delta.content:  # a spoken answer's only text
                self._read_text(delta.audio.transcript, ())
            if delta.audio.data:
                self._read_audio(delta.audio.data)
        if delta.extra_content and self.finish_reason is None:
            self._keep_extra(delta.extra_content, None)

    def _read_text(self, text: str, logprobs: tuple[TokenLogprob, ...]) -> None:
        self._streams_text = not self._is_whole_body
        self._said.append(text)
        self.text(0, text, logprobs)

    def _read_parts(
        self, parts: list[wire.ContentPart | str], logprobs: tuple[TokenLogprob, ...]
    ) -> None:
        for part in parts:
            if isinstance(part, str):
                part = wire.ContentPart("text", part)
            if isinstance(part.image_url, wire.ImageUrl):
                self.image(self._called().next_slot(), part.image_url.url)
            elif part.image_url:
                self.image(self._called().next_slot(), part.image_url)
            elif part.type in TEXT_PARTS:
                if part.text or logprobs:
                    self._read_text(part.text or "", logprobs)
                    logprobs = ()
            elif part.type in THINKING_PARTS:
                self._reasoned().read_part(part)
            elif part.type == "refusal" and part.refusal:
                self.refusal(0, part.refusal)
            else:
                self.skip("choices[0].content", part.type)

    def _read_call(self, entry: wire.ToolCall) -> None:
        if self._reasoning is not None:
            self._reasoning.keep_signature()
        calls = self._called()
        id = str(entry.id) if entry.id else None
        function = entry.function or _NO_FUNCTION
        custom = entry.custom
        slot: int | None
        if custom and not function.name and (custom.name or custom.input):
            if self._is_whole_body:
                slot = calls.open_custom(id, custom)
            else:
                slot = calls.read_custom(entry.index, id, custom)
        elif self._is_whole_body:  # each entry is a call of its own, whatever its index says
            slot = calls.open(None, id, function.name, function.arguments)
        else:
            slot = calls.read(entry.index, id, function.name, function.arguments)
        if entry.extra_content and slot is not None:
            self._keep_extra(entry.extra_content, slot)

    def _keep_extra(self, extra: dict[str, Any], slot: int | None) -> None:
        """Gemini's compatible endpoint signs its turns here."""
        if "signature" in json_text(extra):
            self.keep("extra_content", extra, slot)

    def _read_audio(self, data: str) -> None:
        kind = "audio/pcm"  # OpenAI streams no other format
        if self._is_whole_body:
            kind = audio_type(data)
        self.media(AudioDelta(data, media_type=kind))
