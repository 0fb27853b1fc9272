"""Writes AG-UI's events.

begin_reply   RUN_STARTED
begin         TEXT_MESSAGE_START, REASONING_START and REASONING_MESSAGE_START, or TOOL_CALL_START
fragment      TEXT_MESSAGE_CONTENT, REASONING_MESSAGE_CONTENT or TOOL_CALL_ARGS
end           REASONING_MESSAGE_END and REASONING_END, or TOOL_CALL_END
result        TOOL_CALL_RESULT
end_reply     RUN_FINISHED, with the finish reason and the usage
fail_reply    RUN_ERROR

A page shows each message as a bubble, and Anthropic cuts a sentence into blocks at each citation.
So a text message stays open until something other than text follows.
"""

from typing import Any, ClassVar, get_args

from lmwire import FinishReason, ToolResultPart, Usage, kit


class AgUiFormat(kit.BrowserFormat):
    """A reply is one run. The ids of a turn's messages differ only in their last number."""

    label = "ag_ui"
    request_id_field = "runId"
    call_id_fields = ("toolCalls", "id")
    finish_words: ClassVar[dict[FinishReason, str]] = {
        reason: reason for reason in get_args(FinishReason)
    }
    missing_counters = ("input_audio_tokens", "output_audio_tokens")

    def __init__(self) -> None:
        super().__init__()
        self._messages = 0
        self._message_id = ""  # of the latest
        self._last_kind = ""  # of block
        self._citations: list[dict[str, Any]] = []  # of the open text message
        self._holder: dict[str, str] = {}  # the latest message or call
        self._packed: list[str] = []  # for `_holder`, which keeps only one value

    def begin_reply(self) -> bytes:
        return _event("RUN_STARTED", **self._run_ids())

    def begin_turn(self) -> bytes:
        if not self.id:
            self.lose("unique message ids", "give the writer a request_body or a nonce")
        return b""

    def begin(self, block: kit.Block) -> bytes:
        frames = b""
        if block.kind == "call":
            frames = self._leave() + self._begin_call(block)
            delta = _event("TOOL_CALL_ARGS", toolCallId=block.id, delta=kit.PLACEHOLDER)
        elif block.kind == "thinking":
            frames = self._leave() + self._begin_reasoning()
            delta = self._of_message("REASONING_MESSAGE_CONTENT", delta=kit.PLACEHOLDER)
        else:
            if self._last_kind != "text":
                frames = self._leave() + self._begin_text()
            delta = self._of_message("TEXT_MESSAGE_CONTENT", delta=kit.PLACEHOLDER)
        block.template, self._last_kind = kit.template(delta), block.kind
        return frames

    def end(self, block: kit.Block) -> bytes:
        if block.packed_state:
            self._packed.append(block.packed_state)
        if block.kind == "call":
            return _event("TOOL_CALL_END", toolCallId=block.id)
        if block.kind == "thinking":
            return self._end_reasoning()
        for source in block.citations:
            url, title = self.link(source), source.title or source.url
            self._citations.append(kit.present(url=url, title=title, text=source.text))
        return b""

    def end_turn(self) -> bytes:
        frames = b""
        if self.packed_state:
            self._packed.append(self.packed_state)
            if not self._holder:  # the answer has nothing but state
                frames = self._begin_reasoning() + self._end_reasoning()
        return frames + self._leave()

    def result(self, call: kit.Block, result: ToolResultPart) -> bytes:
        fields: dict[str, Any] = {"toolCallId": call.id, "content": self.text_of(result)}
        if result.is_error:  # the event has no such field, but its message keeps the metadata
            fields["metadata"] = {"isError": True}
        return _event("TOOL_CALL_RESULT", messageId=self._new_id(), role="tool", **fields)

    def end_reply(self) -> bytes:
        result = {"finishReason": self.finish_word}
        return _event("RUN_FINISHED", **self._run_ids(), result=result, **self._usage())

    def fail_reply(self, code: str, message: str) -> bytes:
        return self._state() + _event("RUN_ERROR", message=message, code=code, **self._usage())

    def _run_ids(self) -> dict[str, str]:
        ids = {}
        for key in ("threadId", "runId"):
            given = self.request_body.get(key)
            ids[key] = given if isinstance(given, str) else self.turns[0].make_id(key)
        return ids

    def _begin_text(self) -> bytes:
        self._begin_message()
        return self._of_message("TEXT_MESSAGE_START", role="assistant")

    def _begin_reasoning(self) -> bytes:
        self._begin_message()
        opening = self._of_message("REASONING_MESSAGE_START", role="reasoning")
        return self._of_message("REASONING_START") + opening

    def _end_reasoning(self) -> bytes:
        return self._of_message("REASONING_MESSAGE_END") + self._of_message("REASONING_END")

    def _begin_call(self, block: kit.Block) -> bytes:
        self.name_call(block)
        if self._last_kind not in ("text", "call"):  # only an assistant's message holds calls
            self._begin_message()
        self._holder = {"subtype": "tool-call", "entityId": block.id}
        call = {"toolCallId": block.id, "toolCallName": block.name}
        return _event("TOOL_CALL_START", **call, parentMessageId=self._message_id)

    def _begin_message(self) -> None:
        self._message_id = self._new_id()
        self._holder = {"subtype": "message", "entityId": self._message_id}

    def _leave(self) -> bytes:
        """Nothing more will be added to the latest message or call."""
        if self._last_kind != "text":
            return self._state()
        metadata = kit.present(metadata=kit.present(citations=self._citations))
        self._citations = []
        return self._of_message("TEXT_MESSAGE_END", **metadata) + self._state()

    def _state(self) -> bytes:
        value, self._packed = " ".join(self._packed), []
        if not value:
            return b""
        return _event("REASONING_ENCRYPTED_VALUE", **self._holder, encryptedValue=value)

    def _of_message(self, type: str, **fields: object) -> bytes:
        return _event(type, messageId=self._message_id, **fields)

    def _new_id(self) -> str:
        self._messages += 1
        return f"turn_{self.make_id()}_{self._messages}"

    def _usage(self) -> dict[str, Any]:
        """The protocol wants one entry for each model."""
        by_model: dict[str, Usage] = {}
        for turn in self.turns:
            if turn.usage != Usage():
                by_model[turn.model] = by_model.get(turn.model, Usage()) + turn.usage
        return kit.present(usage=[_counts(model, usage) for model, usage in by_model.items()])


def _event(type: str, **fields: object) -> bytes:
    return kit.data_event({"type": type, **fields})


def _counts(model: str, usage: Usage) -> dict[str, Any]:
    return kit.present(
        model=model or None,
        inputTokens=usage.input_tokens,
        outputTokens=usage.output_tokens,
        totalTokens=usage.total_tokens,
        reasoningTokens=usage.reasoning_tokens,
        cachedInputTokens=usage.cache_read_tokens,
        cacheWriteInputTokens=usage.cache_write_tokens,
    )
