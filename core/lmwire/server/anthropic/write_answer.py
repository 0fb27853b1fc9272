"""Writes Anthropic's Messages API.

opening    message_start, with an empty message and the usage so far
begin      content_block_start
fragment   content_block_delta
end        a content_block_delta for each citation and for the signature, content_block_stop
closing    message_delta, with the stop reason and the usage, and message_stop
failure    error
"""

from collections import defaultdict
from typing import Any, ClassVar

from msgspec.structs import replace

from lmwire.pipeline.carry.frames import parse_frame
from lmwire.server.write_answer.blocks import Block, ControlEscaper
from lmwire.server.write_answer.errors import error_message, name_for_status
from lmwire.server.write_answer.format import MENDED, FinishWords, PartState, StreamFormat
from lmwire.server.write_answer.frames import PLACEHOLDER, encode, named_event, present, template
from lmwire.vocabulary.events import ContinuationDelta, ErrorDetail, FrameDelta

_DELTAS = {
    "text": {"type": "text_delta", "text": PLACEHOLDER},
    "thinking": {"type": "thinking_delta", "thinking": PLACEHOLDER},
    "call": {"type": "input_json_delta", "partial_json": PLACEHOLDER},
}
# The schema requires these of a message's usage, and allows null.
_UNKNOWN_IN_USAGE = dict.fromkeys(("cache_creation", "inference_geo", "service_tier"))
_OF_THE_ENDING = ("stop_reason", "stop_sequence", "stop_details", "container")


class AnthropicFormat(StreamFormat):
    """Each block is a content block."""

    label = "anthropic"
    id_prefix = "msg_"
    state_carrier = "thinking"
    names_events = True
    part_state: ClassVar[PartState] = {
        "thinking_signature": ("thinking",),
        "redacted_thinking": ("thinking",),
        "citations": ("text",),
        "caller": ("call",),
        "toolset": ("call",),
    }
    message_state = frozenset({"container", "server_block"})
    finish_words: ClassVar[FinishWords] = {
        "stop": "end_turn",
        "length": "max_tokens",
        "tool_call": "tool_use",
        "content_filter": "refusal",
        "pause": "pause_turn",
    }
    refusal_word = "refusal"
    missing_counters = ("input_audio_tokens", "output_audio_tokens")

    def __init__(self) -> None:
        super().__init__()
        self._escapers: defaultdict[str, ControlEscaper] = defaultdict(ControlEscaper)  # by index

    def opening(self) -> bytes:
        return named_event("message_start", message=self.whole())

    def keep_alive(self) -> bytes:
        return named_event("ping")

    def accepts_state(self, block: Block, state: ContinuationDelta) -> bool:
        # A signature and citations have deltas of their own. Other state goes in the block's start.
        if state.kind == "redacted_thinking":
            return not block.fragments and not block.state
        return state.kind in ("thinking_signature", "citations") or block.index is None

    def begin(self, block: Block) -> bytes:
        empty = _opening_content(block)
        rest = b""
        if block.kind in _DELTAS and empty["type"] != "redacted_thinking":
            block.template = template(_delta(block, _DELTAS[block.kind]))
        elif "input" in empty:  # clients expect a provider-run call's input in fragments too
            text = encode(empty["input"]).decode()
            empty = {**empty, "input": {}}
            rest = _delta(block, {**_DELTAS["call"], "partial_json": text})
        return named_event("content_block_start", index=block.index, content_block=empty) + rest

    def end(self, block: Block) -> bytes:
        deltas = [{"type": "citations_delta", "citation": each} for each in _citations(block)]
        if block.citations and not deltas:
            why = "Anthropic would refuse one that it did not make, on the next turn"
            self.lose("a citation", why, slot=block.slot)
        signature = _signature(block)
        if block.template and signature:  # redacted thinking has no template, and takes no delta
            deltas.append({"type": "signature_delta", "signature": signature})
        stop = named_event("content_block_stop", index=block.index)
        return b"".join([*(_delta(block, delta) for delta in deltas), stop])

    def closing(self) -> bytes:
        self.lose_unknown_counts()
        ending = named_event("message_delta", delta=self._ending(), usage=self._counts())
        return ending + named_event("message_stop")

    def failure(self, error: ErrorDetail) -> bytes:
        return named_event(**self.error_body(error))

    def carried(self, frame: FrameDelta) -> bytes:
        if '"partial_json"' in frame.data:
            frame = self._with_strict_arguments(frame)
        return StreamFormat.carried(self, frame)

    def _with_strict_arguments(self, frame: FrameDelta) -> FrameDelta:
        """With fine-grained streaming a string may have a raw line break, which the SDKs refuse."""
        fields = parse_frame(frame.data)
        delta = fields.get("delta")
        if not isinstance(delta, dict) or type(sent := delta.get("partial_json")) is not str:
            return frame
        delta["partial_json"] = self._escapers[str(fields.get("index"))].escape(sent)
        if delta["partial_json"] == sent:
            return frame
        self.lose("a call's arguments", MENDED)
        return replace(frame, data=encode(fields).decode())

    def whole(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [_whole_content(block) for block in self.blocks],
            **self._ending(),
            "usage": _UNKNOWN_IN_USAGE | self._counts(),
            **self.extras_except("id", "model", "usage"),
        }

    def error_body(self, error: ErrorDetail) -> dict[str, Any]:
        message = error_message(error, overflow="prompt is too long")
        kind = name_for_status("anthropic", error, self.status)
        if self.is_own_source and (error.provider_code or "").endswith("_error"):
            kind = error.provider_code or kind
        detail = {"type": kind, "message": message}
        request_id = error.http_response.get("request_id")
        return {"type": "error", "error": detail, "request_id": request_id}

    def _ending(self) -> dict[str, Any]:
        reason, sequence = self.finish_word, None
        if reason == "end_turn" and self.stop_sequence is not None:
            reason, sequence = "stop_sequence", self.stop_sequence
        container = self.state.get("container")
        if container:
            container = {"expires_at": "", **container}  # the schema requires it
        return {
            "stop_reason": reason,
            "stop_sequence": sequence,
            "stop_details": None,
            "container": container,
            **present(**{key: self.extras.get(key) for key in _OF_THE_ENDING}),
        }

    def _counts(self) -> dict[str, Any]:
        usage = self.usage
        # This wire's `input_tokens` leaves out the cached tokens, which the vocabulary's includes.
        cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
        return {
            "input_tokens": max((usage.input_tokens or 0) - cached, 0),
            "cache_read_input_tokens": usage.cache_read_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "output_tokens": usage.output_tokens or 0,
            "output_tokens_details": present(thinking_tokens=usage.reasoning_tokens) or None,
            "server_tool_use": None,
            **self.extras.get("usage", {}),
        }


def _delta(block: Block, delta: object) -> bytes:
    return named_event("content_block_delta", index=block.index, delta=delta)


def _opening_content(block: Block) -> dict[str, Any]:
    """A block as a stream opens it: empty, unless it is of a kind that has no deltas."""
    state = block.state
    if block.kind == "server":
        return state["block"]
    if block.kind == "call":
        extras = {"caller": state.get("caller", {"type": "direct"}), **state.get("toolset", {})}
        return {"type": "tool_use", "id": block.id, "name": block.name, "input": {}, **extras}
    if "redacted_thinking" in state:
        return {"type": "redacted_thinking", **state["redacted_thinking"]}
    if block.packed_state and not block.fragments:  # a block that only carries another's state
        return {"type": "redacted_thinking", "data": block.packed_state}
    if block.kind == "thinking":
        return {"type": "thinking", "thinking": "", "signature": ""}
    # The schema requires `citations`, and the Vercel AI SDK does not take null for it.
    return {"type": "text", "text": "", "citations": []}


def _whole_content(block: Block) -> dict[str, Any]:
    """A block as a body has it: its opening, with all that its deltas would add."""
    content = _opening_content(block)
    if block.kind == "server" or content["type"] == "redacted_thinking":
        return content
    if block.kind == "call":
        return content | {"input": block.raw_input}
    if block.kind == "thinking":
        return content | {"thinking": block.text, "signature": _signature(block)}
    return content | {"text": block.text, "citations": _citations(block)}


def _signature(block: Block) -> str:
    own: str = block.state.get("thinking_signature", {}).get("signature", "")
    return block.packed_state or own


def _citations(block: Block) -> list[dict[str, Any]]:
    """Only Anthropic's own: each has a location or an encrypted index, which it checks."""
    own: list[dict[str, Any]] = block.state.get("citations", {}).get("citations", [])
    return own
