"""Reads Chat Completions. Thinking, text and the first call share slot 0 (MAP-9)."""

from typing import Any

import msgspec

from lmwire.dialects.openai_chat import wire
from lmwire.dialects.openai_chat.calls import Calls
from lmwire.errors import StreamAssemblyError
from lmwire.jsontext.text import json_text
from lmwire.kit.reading.endings import finish_reason
from lmwire.kit.reading.logprobs import read_logprobs
from lmwire.kit.reading.reader import Reader
from lmwire.kit.reading.usage import NO_DETAILS, checked_usage
from lmwire.limits import Limits
from lmwire.vocabulary.events import AudioDelta
from lmwire.vocabulary.response import CUT_SHORT, TokenLogprob, Usage


class ChatReader(Reader[wire.Chunk]):
    frame_type = wire.Chunk
    label = "openai_chat"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._calls = Calls(self)
        self._id: object = object()
        self._began_at: int | None = None  # the frame; -1 once ids have proved unstable
        self._whole = self._thinks_plainly = False
        self._others: dict[int, bool] = {}  # the other choices, and whether each has finished
        self._message: wire.Delta | None = None  # that stood in for the deltas
        self._details: list[tuple[dict[str, Any], list[str]]] = []
        self._sources: list[Any] = []
        self._custom: dict[int | None, tuple[int, list[str]]] = {}

    def read(self, chunk: wire.Chunk) -> None:
        if chunk.usage is not None or chunk.x_groq is not None or chunk.citations:
            self._read_extras(chunk)
        for choice in chunk.choices or ():
            if choice.index:
                self._pass_over(choice.index, bool(choice.finish_reason))
                continue
            if chunk.id != self._id:
                self._identify(chunk, choice)
            delta = choice.delta
            # Nearly every chunk is text and nothing else.
            if (
                delta is not None
                and type(text := delta.content) is str
                and choice.logprobs is None
                and not (delta.reasoning_content or delta.reasoning or delta.tool_calls)
                and not (delta.refusal or delta.reasoning_details or delta.reasoning_text)
                and not (delta.function_call or delta.annotations or delta.audio or delta.images)
                and not delta.extra_content
            ):
                if text:
                    self.text(0, text)
            else:
                self._read_choice(choice)
            if choice.finish_reason or choice.usage is not None or choice.error:
                self._read_ending(choice, chunk)
        if chunk.error or chunk.base_resp or not chunk.choices:
            self._read_error(chunk)

    def read_body(self, body: wire.Chunk) -> None:
        self._whole = bool(body.choices and body.choices[0].message)
        self.read(body)
        if self._whole:
            self.terminate()

    def usage(self) -> Usage:
        counts: wire.Counts = self.counts
        read = counts.prompt_tokens_details or NO_DETAILS
        written = counts.completion_tokens_details or NO_DETAILS
        prompt, output, total = counts.prompt_tokens, counts.completion_tokens, counts.total_tokens
        if output is not None and total == (prompt or 0) + output + (written.reasoning_tokens or 0):
            output += written.reasoning_tokens or 0  # xAI counts reasoning beside the completion
        return checked_usage(
            prompt,
            output,
            total,
            cache_read=counts.cached_tokens if read.cached_tokens is None else read.cached_tokens,
            cache_write=read.cache_write_tokens,
            reasoning=written.reasoning_tokens,
            input_audio=read.audio_tokens,
            output_audio=written.audio_tokens,
        )

    def close(self) -> None:
        if self._others and not self._whole:
            self._check_choices()
        self._calls.close()
        for slot, pieces in self._custom.values():
            if self.finish_reason not in CUT_SHORT:
                self.call(slot, {"input": "".join(pieces)})
        for url in self._sources:
            self.cite(0, None, url if isinstance(url, str) else None, None)
        if any(entry.get("signature") or entry.get("data") for entry, _ in self._details):
            details = [{**e, _text_key(e): "".join(t)} if t else e for e, t in self._details]
            self.keep("reasoning_details", {"details": details})

    def _pass_over(self, index: int, finished: bool) -> None:
        self.skip(f"choices[{index}]", "choice")
        self._others[index] = finished or self._others.get(index, False)

    def _check_choices(self) -> None:
        """Some servers give each fragment the next `index`, so choice 0 is not the answer."""
        unfinished = [*self._others.values()].count(False)
        if self.finish_reason is None or (self.terminated and unfinished > 1):
            message = "the answer is spread over choices that did not finish"
            raise StreamAssemblyError(message, rule="LW-2")

    def _identify(self, chunk: wire.Chunk, choice: wire.Choice) -> None:
        if self._began_at is None:
            if choice.text is not None and choice.delta is None and choice.message is None:
                return
            self._began_at = self.frames
            self.start(str(chunk.id or ""), chunk.model)
        elif not chunk.id:
            return
        else:
            # Some servers give each chunk an id of its own. A steady id that changes, with the
            # role said anew, is a retry spliced into the body.
            steady = self._id and 0 < self._began_at < self.frames - 1
            restarts = choice.delta and choice.delta.role and not choice.finish_reason
            if steady and restarts and self.slots:
                if self.finish_reason is None or (choice.delta and choice.delta.content):
                    raise self.spliced()
                self.terminate()  # so that any more content fails
            self._began_at = -1
        self._id = chunk.id

    def _read_error(self, chunk: wire.Chunk) -> None:
        self.raise_if(chunk.error)
        if chunk.base_resp and chunk.base_resp.get("status_code"):  # MiniMax
            raise self.error({**chunk.base_resp, "code": chunk.base_resp["status_code"]})
        # vLLM's and FastAPI's have no envelope. A `message` that is an object is another dialect's.
        bare = chunk.detail or (chunk.message and isinstance(chunk.message, str))
        if bare and not chunk.choices and chunk.code != 0:
            raise self.error({"message": chunk.message, "detail": chunk.detail, "code": chunk.code})

    def _read_extras(self, chunk: wire.Chunk) -> None:
        self._count(chunk.usage or (chunk.x_groq.usage if chunk.x_groq else None))
        self._sources = chunk.citations or self._sources  # Perplexity restates them every time
        self.raise_if(chunk.x_groq and chunk.x_groq.error)

    def _count(self, counts: wire.Counts | None) -> None:
        if counts is None or counts == _NO_COUNTS:
            return
        if self.counts is None or counts.prompt_tokens:
            self.count(counts)
        elif counts.completion_tokens:  # output alone, after the input was counted
            self.count(msgspec.structs.replace(counts, prompt_tokens=self.counts.prompt_tokens))

    def _read_ending(self, choice: wire.Choice, chunk: wire.Chunk) -> None:
        self._count(None if chunk.usage else choice.usage)
        self.raise_if(choice.error)
        self.raise_if(chunk.error)
        if choice.message is not None and not self._whole:
            self._read_last_message(choice.message)
        if choice.finish_reason:
            self.finish(choice.finish_reason)
        # OpenRouter can call a cut or failed answer "stop", and give the upstream's word here.
        native = (
            choice.native_finish_reason if self.finish_reason in ("stop", "tool_call") else None
        )
        if isinstance(native, str) and finish_reason(native) in CUT_SHORT:
            self.finish(native)

    def _read_last_message(self, message: wire.Delta) -> None:
        """A copy of the whole answer may hold calls that no delta did."""
        if not self.slots:
            self._read_choice(wire.Choice(message=message))
        elif not self._calls.all and not self._custom:
            for entry in message.tool_calls or ():
                self._read_call(entry)

    def _read_choice(self, choice: wire.Choice) -> None:
        # In a stream, `message` repeats the deltas; it counts only where there are none.
        delta = choice.delta
        if self._whole or (delta is None and not self.slots):
            delta = self._message = choice.message
        if delta is None:
            first, again = self._message, choice.message
            if first and again and again.content not in (None, "", first.content):
                raise self.spliced()  # or a fragment, or the answer so far: nothing says which
            return
        thought = delta.reasoning_content or delta.reasoning or delta.reasoning_text
        if thought:
            self._thinks_plainly = True
            self.thinking(0, thought)
        if delta.reasoning_details:
            self._read_details(delta.reasoning_details)
        if isinstance(delta.content, int):
            self.text(0, str(delta.content))
        elif delta.content or choice.logprobs:
            logprobs = read_logprobs(choice.logprobs.content if choice.logprobs else None)
            self._read_content(delta.content or "", logprobs)
        if delta.tool_calls:
            for entry in delta.tool_calls:
                self._read_call(entry)
        if delta.refusal or delta.function_call or delta.annotations or delta.audio or delta.images:
            self._read_rarities(delta)
        if delta.extra_content and self.finish_reason is None:
            self._keep_extra(delta.extra_content, None)

    def _read_content(
        self, content: str | list[wire.ContentPart | str], logprobs: tuple[TokenLogprob, ...]
    ) -> None:
        for part in [content] if isinstance(content, str) else content:
            if isinstance(part, str) or part.type in ("text", "output_text"):
                text = part if isinstance(part, str) else part.text
                if text or logprobs:
                    self.text(0, text or "", logprobs)
                    logprobs = ()
            elif part.type in ("thinking", "reasoning"):
                inner = part.thinking or part.text or ""
                text = inner if isinstance(inner, str) else "".join(p.text or "" for p in inner)
                if text:
                    self.thinking(0, text)
            elif part.type == "refusal" and part.refusal:
                self.refusal(0, part.refusal)
            elif part.image_url:
                url = part.image_url
                self.image(
                    self._calls.next_slot(), url if isinstance(url, str) else url["url"] + ""
                )
            else:
                self.skip("choices[0].content", part.type)

    def _read_call(self, entry: wire.ToolCall) -> None:
        id = str(entry.id) if entry.id else None
        function = entry.function or wire.Function()
        slot: int | None
        if entry.custom and not function.name and (entry.custom.name or entry.custom.input):
            slot = self._read_custom(entry.index, id, entry.custom)
        elif self._whole:
            input = "" if function.arguments is None else function.arguments
            slot = self._calls.open(None, id, function.name, _as_text(input))
        else:
            slot = self._calls.read(entry.index, id, function.name, function.arguments)
        if entry.extra_content and slot is not None:
            self._keep_extra(entry.extra_content, slot)

    def _read_custom(self, index: int | None, id: str | None, custom: wire.Custom) -> int:
        """A custom tool takes free text, which becomes `{"input": text}` once it is whole."""
        if self._whole or index not in self._custom:
            slot = self._calls.next_slot()
            index = -1 - slot if self._whole else index
            self._custom[index] = slot, []
            self.call(slot, "", id, custom.name)
            self.keep("call_item", {"type": "custom"}, slot)
        slot, pieces = self._custom[index]
        pieces.append(custom.input or "")
        return slot

    def _keep_extra(self, extra: dict[str, Any], slot: int | None) -> None:
        """Gemini's compatible endpoint signs its turns here."""
        if "signature" in json_text(extra):
            self.keep("extra_content", extra, slot)

    def _read_rarities(self, delta: wire.Delta) -> None:
        if delta.refusal:
            self.refusal(0, delta.refusal)
        if (legacy := delta.function_call) and not delta.tool_calls:
            self._calls.read(0, None, legacy.name, legacy.arguments)
        for note in delta.annotations or ():
            if source := note.url_citation:
                self.cite(0, source.content, source.url, source.title)
            elif note.type != "file":  # OpenRouter's parse of a file that the caller sent
                self.skip("choices[0].annotations", note.type)
        if delta.images:
            self._read_content(list(delta.images), ())
        if audio := delta.audio:
            if audio.transcript and not delta.content:
                self.text(0, audio.transcript)
            if audio.data:
                self.media(AudioDelta(audio.data, media_type=_audio_type(audio.data, self._whole)))

    def _read_details(self, entries: list[dict[str, Any]]) -> None:
        """OpenRouter repeats its reasoning here, with signatures. Snowflake has it only here."""
        for entry in entries:
            text = entry.get(_text_key(entry))
            last = self._details[-1][0] if self._details else {}
            same = all(last.get(key) == entry.get(key) for key in ("type", "index"))
            if not last or not same or last.get("signature") or last.get("data"):
                self.reserve(len(self._details) + 1)
                self._details.append(({}, []))
            self._details[-1][0].update({k: v for k, v in entry.items() if v not in (None, "")})
            if text and isinstance(text, str):
                self._details[-1][1].append(text)
                if not self._thinks_plainly:
                    self.thinking(0, text)


_NO_COUNTS = wire.Counts()


def _text_key(detail: dict[str, Any]) -> str:
    return "summary" if detail.get("type") == "reasoning.summary" else "text"


def _as_text(input: Any) -> str:
    return input if isinstance(input, str) else json_text(input)


def _audio_type(data: str, whole: bool) -> str:
    """The wire does not say. Streams are always PCM; files open with their format's mark."""
    marks = {"UklG": "wav", "SUQz": "mpeg", "//": "mpeg", "T2dn": "ogg", "ZkxhQ": "flac"}
    found = (kind for mark, kind in marks.items() if whole and data.startswith(mark))
    return f"audio/{next(found, 'pcm')}"
