"""Writes Chat Completions."""

from typing import Any, ClassVar

from lmwire.kit.writing.blocks import Block
from lmwire.kit.writing.errors import openai_error
from lmwire.kit.writing.frames import HOLE, data, known, openai_details, openai_logprobs
from lmwire.kit.writing.spelling import FinishWords, PartState
from lmwire.kit.writing.writer import StreamWriter
from lmwire.vocabulary.events import ContinuationDelta, ErrorDetail
from lmwire.vocabulary.response import TokenLogprob

_FIELDS = {"text": "content", "refusal": "refusal", "thinking": "reasoning_content"}


class ChatWriter(StreamWriter):
    label = "openai_chat"
    has_refusals = True
    part_state: ClassVar[PartState] = {"extra_content": ("call",), "call_item": ("call",)}
    message_state = frozenset({"extra_content", "reasoning_details"})
    finish_words: ClassVar[FinishWords] = {
        "stop": "stop",
        "length": "length",
        "tool_call": "tool_calls",
        "content_filter": "content_filter",
    }
    _calls = 0  # that have begun

    def opening(self) -> bytes:
        return self._chunk({"role": "assistant"})

    def takes(self, block: Block, state: ContinuationDelta) -> bool:
        return state.kind == "extra_content" or block.index is None

    def holds(self, block: Block) -> bool:
        return "call_item" in block.state or super().holds(block)

    def begin(self, block: Block) -> bytes:
        if block.kind != "call":
            block.around = self._chunk({_FIELDS[block.kind]: HOLE}).split(b"\0")
            return b""
        self._calls += 1
        if "call_item" not in block.state:
            block.around = self._call_chunk({"function": {"arguments": HOLE}}).split(b"\0")
        return self._call_chunk(_call(block, ""))

    def scored(self, block: Block, text: str, logprobs: tuple[TokenLogprob, ...]) -> bytes:
        field = _FIELDS[block.kind]
        return self._chunk({field: text}, logprobs={field: openai_logprobs(logprobs)})

    def end(self, block: Block) -> bytes:
        if extra := block.state.get("extra_content"):
            return self._call_chunk({"function": {"arguments": ""}, "extra_content": extra})
        return b""

    def closing(self) -> bytes:
        # These lists go out once: OpenAI's SDK cannot merge entries that have no index.
        extras = self._extras()
        # Usage rides on a choice, since only clients that ask for it expect a chunk with none.
        choice = {"index": 0, "delta": {}, "finish_reason": self.finish_word}
        last = data(self._envelope("chat.completion.chunk", choice) | known(usage=self._counts()))
        return (self._chunk(extras) if extras else b"") + last + b"data: [DONE]\n\n"

    def failure(self, error: ErrorDetail) -> bytes:
        return data(self.error_body(error))

    def whole(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": None, **self._extras()}
        for kind, field in _FIELDS.items():
            if text := "".join(block.text for block in self.blocks if block.kind == kind):
                message[field] = text
        calls = [
            _call(block, block.text) | known(extra_content=block.state.get("extra_content"))
            for block in self.blocks
            if block.kind == "call"
        ]
        scores = openai_logprobs(token for block in self.blocks for token in block.logprobs)
        choice = {
            "index": 0,
            "message": message | known(tool_calls=calls),
            "logprobs": known(content=scores) or None,
            "finish_reason": self.finish_word,
        }
        return self._envelope("chat.completion", choice) | known(usage=self._counts())

    def error_body(self, error: ErrorDetail) -> dict[str, Any]:
        return {"error": openai_error(error)}

    def _envelope(self, kind: str, choice: dict[str, Any]) -> dict[str, Any]:
        head = {"id": self.id, "object": kind, "created": self.created, "model": self.model}
        return {**head, "choices": [choice]}

    def _chunk(self, delta: dict[str, Any], **more: Any) -> bytes:
        choice = {"index": 0, "delta": delta, **more, "finish_reason": None}
        return data(self._envelope("chat.completion.chunk", choice))

    def _call_chunk(self, entry: dict[str, Any]) -> bytes:
        return self._chunk({"tool_calls": [{"index": self._calls - 1, **entry}]})

    def _extras(self) -> dict[str, Any]:
        notes, start = [], 0
        for block in self.blocks:
            end = start + (len(block.text) if block.kind == "text" else 0)
            for source in block.citations:
                cited = known(url=source.url, title=source.title or "", content=source.text)
                span = {"url": "", "start_index": start, "end_index": end}
                notes.append({"type": "url_citation", "url_citation": span | cited})
            start = end
        details = self.state.get("reasoning_details", {}).get("details")
        extra = self.state.get("extra_content")
        return known(annotations=notes, reasoning_details=details, extra_content=extra)

    def _counts(self) -> dict[str, Any]:
        usage = self.usage
        read, written = openai_details(usage)
        return known(
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            total_tokens=usage.total_tokens,
            prompt_tokens_details=read,
            completion_tokens_details=written,
        )


def _call(block: Block, arguments: str) -> dict[str, Any]:
    if "call_item" in block.state:  # a custom tool, which takes free text
        custom = {"name": block.name, "input": block.input.get("input")}
        return {"id": block.id, "type": "custom", "custom": custom}
    function = {"name": block.name, "arguments": arguments}
    return {"id": block.id, "type": "function", "function": function}
