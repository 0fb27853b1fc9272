"""Writes Chat Completions.

opening    a chunk with the role
begin      for a call, a chunk with its index, id and name; for text, nothing
fragment   a chunk with `content`, `reasoning_content`, `refusal` or a call's `arguments`
closing    a chunk with any annotations and state, one with the finish reason, and [DONE]
failure    {"error": {...}}, and no [DONE]
"""

import re
from collections.abc import Iterable
from typing import Any, ClassVar

from lmwire.dialects.read_answer.endings import NULL_WORDS
from lmwire.server.openai_chat.write_mended import ChatMender
from lmwire.server.packed_state import pack_call_id
from lmwire.server.write_answer.blocks import Block
from lmwire.server.write_answer.errors import openai_error
from lmwire.server.write_answer.format import MENDED, FinishWords, PartState, StreamFormat
from lmwire.server.write_answer.frames import (
    PLACEHOLDER,
    data_event,
    openai_counts,
    openai_logprobs,
    present,
    template,
)
from lmwire.vocabulary.events import DONE, ContinuationDelta, ErrorDetail, FrameDelta
from lmwire.vocabulary.response import TokenLogprob

_OVERFLOW = "This model's maximum context length is exceeded"
_FIELDS = {"text": "content", "refusal": "refusal", "thinking": "reasoning_content"}
_ODD_CONTENT = re.compile(r'"content": ?[-\d{tf]')  # a number, an object, true or false


class ChatFormat(StreamFormat):
    """Blocks of one kind join into one field of the message, and calls are numbered from 0."""

    label = "openai_chat"
    id_prefix = "chatcmpl-"
    state_carrier = "call_id"  # most clients keep nothing else that is opaque
    has_refusals = True
    takes_done = True
    time_field = "created"
    part_state: ClassVar[PartState] = {"extra_content": ("call",), "call_item": ("call",)}
    message_state = frozenset({"extra_content", "reasoning_details"})
    packed_kinds = frozenset({"thinking_signature", "redacted_thinking"})  # from Databricks
    finish_words: ClassVar[FinishWords] = {
        "stop": "stop",
        "length": "length",
        "tool_call": "tool_calls",
        "content_filter": "content_filter",
    }

    def __init__(self) -> None:
        super().__init__()
        self._calls = 0  # that have begun
        self._mender: ChatMender | None = None  # most answers need none

    def opening(self) -> bytes:
        return self._chunk({"role": "assistant"})

    def accepts_state(self, block: Block, state: ContinuationDelta) -> bool:
        # A signature can follow its call. Whether a call is a custom one is said as it begins.
        return state.kind == "extra_content" or block.index is None

    def takes_one_call(self) -> bool:
        return self._wants_function_call()

    def must_wait(self, block: Block) -> bool:
        # A custom call's free text can be taken out of its JSON only once that is whole.
        return "call_item" in block.state or super().must_wait(block)

    def begin(self, block: Block) -> bytes:
        if block.kind != "call":
            block.template = template(self._chunk({_FIELDS[block.kind]: PLACEHOLDER}))
            return b""
        self._calls += 1
        if "call_item" not in block.state:
            block.template = template(self._call_chunk({"function": {"arguments": PLACEHOLDER}}))
        return self._call_chunk(_call(block, ""))

    def fragment_with_logprobs(
        self, block: Block, text: str, logprobs: tuple[TokenLogprob, ...]
    ) -> bytes:
        field = _FIELDS[block.kind]
        return self._chunk({field: text}, logprobs=_logprobs(**{field: logprobs}))

    def end(self, block: Block) -> bytes:
        extra = block.state.get("extra_content")  # the signature of Gemini's compatible endpoint
        if extra:
            return self._call_chunk({"function": {"arguments": ""}, "extra_content": extra})
        return b""

    def closing(self) -> bytes:
        frames = []
        # These lists go out once: OpenAI's SDK cannot merge entries that have no index.
        extras = self._extras()
        if extras:
            frames.append(self._chunk(extras))
        # Usage rides on a choice, since only clients that ask for it expect a chunk with none.
        last = self._last("chat.completion.chunk", {"index": 0, "delta": {}})
        frames += [data_event(last), b"data: [DONE]\n\n"]
        return b"".join(frames)

    def failure(self, error: ErrorDetail) -> bytes:
        waiting = self._mender.flush() if self._mender else []
        return b"".join(map(super().carried, waiting)) + data_event(self.error_body(error))

    def carried(self, frame: FrameDelta) -> bytes:
        if self._mender is None:
            if not _may_need_mending(frame.data):
                return StreamFormat.carried(self, frame)
            self._mender = ChatMender(self)
        elif self._mender.passes(frame):
            return StreamFormat.carried(self, frame)
        return b"".join(map(super().carried, self._mender.frames(frame)))

    def carried_last(self, frame: FrameDelta) -> bytes:
        last = self.carried(frame)
        if not (word := self._mended_finish()):
            return last
        self.lose("the finish reason", MENDED)
        self.created = self.extras.get("created", self.created)
        choice = {"index": 0, "delta": {}, "finish_reason": word}
        ending = data_event(self._envelope("chat.completion.chunk", choice))
        if frame.data != DONE:
            return last + ending
        done = super().carried(frame)
        return last.removesuffix(done) + ending + done

    def carried_body(self, frame: FrameDelta) -> bytes:
        word = self._mended_finish()
        if word or _may_need_mending(frame.data):
            frame = ChatMender(self).body(frame, word)
        return super().carried_body(frame)

    def form(self, frame: FrameDelta) -> list[bytes]:
        return template(super().carried(frame))  # it is not JSON, so the mender cannot read it

    def whole(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": None, "refusal": None}
        message["annotations"] = []
        for kind, field in _FIELDS.items():
            if text := "".join(block.text for block in self.blocks if block.kind == kind):
                message[field] = text
        calls = [
            _call(block, block.text) | present(extra_content=block.state.get("extra_content"))
            for block in self.blocks
            if block.kind == "call"
        ]
        tokens = [token for block in self.blocks for token in block.logprobs]
        choice = {
            "index": 0,
            "message": message | self._extras() | self._calls_field(calls),
            "logprobs": _logprobs(content=tokens) if tokens else None,
        }
        return self._last("chat.completion", choice)

    def error_body(self, error: ErrorDetail) -> dict[str, Any]:
        return {"error": openai_error(error, _OVERFLOW, self.is_own_source)}

    def _mended_finish(self) -> str | None:
        """The finish reason, if the upstream's frames have none, or call a cut answer whole."""
        if "choices" not in self.extras:
            return None
        said = self._own_choice().get("finish_reason")
        if not said or str(said).lower() in NULL_WORDS:  # as on Snowflake
            return self.finish_word
        is_cut = self.finish_word in ("length", "content_filter")
        return self.finish_word if is_cut and said in ("stop", "tool_calls") else None

    def _own_choice(self) -> dict[str, Any]:
        return next(iter(self.extras.get("choices") or ()), {})

    def _envelope(self, kind: str, choice: dict[str, Any]) -> dict[str, Any]:
        head = {"id": self.id, "object": kind, "created": self.created, "model": self.model}
        return {**head, "choices": [choice]}

    def _last(self, kind: str, choice: dict[str, Any]) -> dict[str, Any]:
        """The object that has the finish reason and the usage."""
        word = self.finish_word
        if word == "tool_calls" and self._wants_function_call():
            word = "function_call"
        choice = choice | {"finish_reason": word} | present(**self._own_choice())
        if self._mended_finish():
            choice["finish_reason"] = word
        counts = present(usage=self._counts())
        return self._envelope(kind, choice) | counts | self.extras_except("id", "model", "choices")

    def _wants_function_call(self) -> bool:
        """A client that offers `functions` looks for its one call in the form from before tools."""
        return bool(self.request_body.get("functions")) and not self.request_body.get("tools")

    def _calls_field(self, calls: list[dict[str, Any]]) -> dict[str, Any]:
        if calls and self._wants_function_call():
            if any(block.packed_state for block in self.blocks):
                self.lose("the reasoning's state", "a function_call has no id to carry it")
            return {"function_call": calls[0]["function"]}
        return present(tool_calls=calls)

    def _chunk(self, delta: dict[str, Any], **more: object) -> bytes:
        choice = {"index": 0, "delta": delta, **more, "finish_reason": None}
        return data_event(self._envelope("chat.completion.chunk", choice))

    def _call_chunk(self, entry: dict[str, Any]) -> bytes:
        return self._chunk(self._calls_field([{"index": self._calls - 1, **entry}]))

    def _extras(self) -> dict[str, Any]:
        """The fields of the message that are written only once it is whole."""
        details = self.state.get("reasoning_details", {}).get("details")
        if self.packed_state:  # in OpenRouter's field for state, since no call's id could take it
            details = [{"type": "reasoning.encrypted", "data": self.packed_state, "index": 0}]
        extra = self.state.get("extra_content")
        return present(
            annotations=self._annotations(), reasoning_details=details, extra_content=extra
        )

    def _annotations(self) -> list[dict[str, Any]]:
        notes = []
        offset = 0  # of the block in `content`, which joins all the text
        for block in self.blocks:
            if block.kind != "text":
                continue
            for source, start, end in block.cited_spans():
                span = {"url": "", "start_index": offset + start, "end_index": offset + end}
                cited = present(url=source.url, title=source.title or "", content=source.text)
                notes.append({"type": "url_citation", "url_citation": span | cited})
            offset += len(block.text)
        return notes

    def _counts(self) -> dict[str, Any]:
        counts = openai_counts(self.usage, "prompt_tokens", "completion_tokens")
        if counts:
            self.lose_unknown_counts()
        return counts


def _may_need_mending(data: str) -> bool:
    if '"function"' in data:
        return True
    return '"content":"' not in data and _ODD_CONTENT.search(data) is not None


def _call(block: Block, arguments: str) -> dict[str, Any]:
    id = pack_call_id(block.id, block.packed_state)
    if "call_item" in block.state:  # a custom tool, which takes free text
        return {
            "id": id,
            "type": "custom",
            "custom": {"name": block.name, "input": block.free_text},
        }
    function = {"name": block.name, "arguments": arguments}
    return {"id": id, "type": "function", "function": function}


def _logprobs(**tokens: Iterable[TokenLogprob]) -> dict[str, Any]:
    """A choice's `logprobs`, from the tokens of its `content` or of its `refusal`."""
    return {name: openai_logprobs(tokens.get(name, ())) or None for name in ("content", "refusal")}
