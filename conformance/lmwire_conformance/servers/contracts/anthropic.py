"""Anthropic's Messages API."""

from lmwire_conformance.servers.contracts.base import ByType, Contract, Expected, Json, Needed
from lmwire_conformance.servers.findings import Findings, quoted

_STOP_REASONS = {
    *("end_turn", "max_tokens", "stop_sequence", "tool_use", "pause_turn", "refusal"),
    *("model_context_window_exceeded", "compaction", "schema_enforcement_failed", "server_timeout"),
}
_CUT_SHORT = ("max_tokens", "refusal", "model_context_window_exceeded")
_ENDING = {"stop_reason": str, "stop_sequence": str}
_CACHE = {"cache_read_input_tokens": int, "cache_creation_input_tokens": int}
_CALL = {"id": Needed(str), "name": Needed(str)}
_OPENING_BLOCKS = {
    "text": {"text": Needed(str)},
    "thinking": {"thinking": Needed(str), "signature": str},
    "redacted_thinking": {"data": Needed(str)},
    "tool_use": {**_CALL, "input": Expected(dict)},
}
_WHOLE_BLOCKS = {
    **_OPENING_BLOCKS,
    "thinking": {"thinking": Needed(str), "signature": Needed(str)},
    "tool_use": {**_CALL, "input": Needed(dict)},
}
_MESSAGE = {
    **_ENDING,
    "id": Expected(str),
    "type": Expected({"message"}),
    "role": Needed({"assistant"}),
    "model": Expected(str),
    "content": Needed([ByType(_WHOLE_BLOCKS)]),
    "usage": Needed({"input_tokens": Needed(int), "output_tokens": Expected(int), **_CACHE}),
}
_DELTAS = {
    "text_delta": {"text": Needed(str)},
    "thinking_delta": {"thinking": Needed(str)},
    "signature_delta": {"signature": Needed(str)},
    "input_json_delta": {"partial_json": Needed(str)},
    "citations_delta": {"citation": Needed(dict)},
    "compaction_delta": {},
}
# How the type of the block that each delta belongs in ends.
_BLOCK_OF = {
    "text_delta": "text",
    "citations_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "thinking",
    "input_json_delta": "tool_use",
}
_EVENTS = {
    "message_start": {"message": Needed(_MESSAGE)},
    "content_block_start": {"index": Needed(int), "content_block": Needed(ByType(_OPENING_BLOCKS))},
    "content_block_delta": {"index": Needed(int), "delta": Needed(ByType(_DELTAS))},
    "content_block_stop": {"index": Needed(int)},
    "message_delta": {
        "delta": Needed(_ENDING),
        "usage": Needed({"input_tokens": int, "output_tokens": Needed(int), **_CACHE}),
    },
    "message_stop": {},
}
_BODY = {
    **_MESSAGE,
    "type": Needed({"message"}),
    "stop_reason": Needed(str),
    "usage": Needed({"input_tokens": Needed(int), "output_tokens": Needed(int), **_CACHE}),
}
_ERROR = {
    "type": Needed({"error"}),
    "error": Needed({"type": Needed(str), "message": Needed(str)}),
}


class AnthropicContract(Contract):
    frame_shape = ByType(_EVENTS)
    body_shape = _BODY
    error_shape = _ERROR
    event_name_rule = "event-name"
    done_rule = "odd-framing"

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings)
        self._started = self._stopped = False
        self._stop_reason: str | None = None
        self._blocks: dict[int, Json] = {}  # as each began
        self._open: set[int] = set()
        self._signatures: dict[int, str] = {}
        self._inputs: dict[int, list[str]] = {}  # the fragments of each call

    def is_error(self, frame: Json) -> bool:
        return frame.get("type") == "error" or ("type" not in frame and super().is_error(frame))

    def read_frame(self, event: Json) -> None:
        kind = event.get("type")
        if kind not in _EVENTS:
            if kind not in ("ping", None):
                self.add("unknown-content", f"the event type {quoted(kind)} is not known")
            return
        if self._stopped:
            self.add("odd-order" if kind == "message_stop" else "order", f"{kind} follows the end")
        elif not self._started and kind != "message_start":
            self.add("order", f"{kind} comes before message_start")
        if kind == "message_start" and not self._blocks:
            message = event.get("message", {})
            self._blocks = dict(enumerate(message.get("content", ())))
            self._stop_reason = message.get("stop_reason")
        elif kind == "message_delta":
            self._read_reason(event.get("delta", {}).get("stop_reason"))
        elif kind == "message_stop":
            self._stopped = True
        elif kind.startswith("content_block_") and "index" in event:
            self._read_block_event(kind, event["index"], event)
        self._started = True

    def read_body(self, body: Json) -> None:
        self._blocks = dict(enumerate(body.get("content", ())))
        self._read_reason(body.get("stop_reason"))
        self._check_calls()

    def end(self) -> None:
        if self._stop_reason is None:
            self.add("cut", "the stream ends, and no message_delta has had a stop_reason")
        elif not self._stopped:
            self.add("cut", "the stream ends without message_stop")
        elif self._open:
            rule = "odd-order" if self._stop_reason in _CUT_SHORT else "order"
            self.add(rule, f"block {min(self._open)} has no content_block_stop")
        if self._stop_reason not in (None, *_CUT_SHORT):
            for fragments in self._inputs.values():
                self.check_arguments("".join(fragments))
        self._check_calls()

    def _read_reason(self, reason: str | None) -> None:
        if reason is None and self._stop_reason is not None:
            self.add("order", "a later message_delta sets stop_reason back to null")
        elif reason is not None and reason not in _STOP_REASONS:
            self.add("wrong-value", f"stop_reason is {quoted(reason)}, which is not this wire's")
        self._stop_reason = reason or self._stop_reason

    def _read_block_event(self, kind: str, index: int, event: Json) -> None:
        if kind == "content_block_start":
            if index != len(self._blocks):
                self.add("index", f"block {index} begins where {len(self._blocks)} is next")
            if self._open:
                self.add("odd-order", "a block begins before the last one has stopped")
            self._blocks[index] = event.get("content_block", {})
            self._open.add(index)
        elif index not in self._blocks:
            self.add("order", f"{kind} comes for block {index}, which was not started")
        elif index not in self._open:
            self.add("order", f"{kind} comes for block {index}, which has stopped")
        elif kind == "content_block_delta":
            self._read_delta(index, event.get("delta", {}))
        else:
            self._stop_block(index)

    def _read_delta(self, index: int, delta: Json) -> None:
        kind, block_type = delta.get("type"), self._blocks[index].get("type")
        if kind is None or block_type is None:
            return
        if kind not in _DELTAS:
            self.add("wrong-value", f"a delta's type is {quoted(kind)}, which is not this wire's")
        elif not block_type.endswith(_BLOCK_OF.get(kind, "")):
            self.add("order", f"a {kind} comes for a block of the type {quoted(block_type)}")
        elif kind == "input_json_delta" and delta.get("partial_json"):
            self._inputs.setdefault(index, []).append(delta["partial_json"])
        elif kind == "signature_delta":
            signature = delta.get("signature", "")
            if self._signatures.get(index, "") not in ("", signature):
                self.add("order", "a second signature_delta replaces the first in the SDK")
            self._signatures[index] = signature

    def _stop_block(self, index: int) -> None:
        self._open.remove(index)
        block = self._blocks[index]
        if block.get("type") == "tool_use" and not ("input" in block or index in self._inputs):
            self.add("call-arguments", "a call has no input, at its start or in a delta")

    def _check_calls(self) -> None:
        calls = [block for block in self._blocks.values() if block.get("type") == "tool_use"]
        self.check_call_ids(call.get("id") for call in calls)
        self.check_finish(self._stop_reason, bool(calls), "end_turn")
