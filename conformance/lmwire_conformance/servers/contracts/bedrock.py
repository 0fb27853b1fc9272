"""Bedrock's two APIs. The fields that Converse needs are those that its service model requires."""

from lmwire_conformance.servers.contracts.anthropic import AnthropicContract
from lmwire_conformance.servers.contracts.base import Contract, Expected, Json, Needed
from lmwire_conformance.servers.findings import Findings

_USAGE = dict.fromkeys(("inputTokens", "outputTokens", "totalTokens"), Needed(int))
_CALL = {"toolUseId": Needed(str), "name": Needed(str)}
_INDEX = {"contentBlockIndex": Needed(int)}
_DELTA = {"text": str, "toolUse": {"input": Needed(str)}, "reasoningContent": dict}
_EVENTS = {
    "messageStart": {"role": Needed({"assistant"})},
    "contentBlockStart": {**_INDEX, "start": Needed({"toolUse": _CALL})},
    "contentBlockDelta": {**_INDEX, "delta": Needed(_DELTA)},
    "contentBlockStop": _INDEX,
    "messageStop": {"stopReason": Needed(str)},
    "metadata": {"usage": Needed(_USAGE), "metrics": Expected(dict)},
}
_BLOCK = {"text": str, "toolUse": {**_CALL, "input": Needed(dict)}}
_MESSAGE = {"role": Needed({"assistant"}), "content": Needed([_BLOCK])}
_BODY = {
    "output": Needed({"message": Needed(_MESSAGE)}),
    "stopReason": Needed(str),
    "usage": Needed(_USAGE),
    "metrics": Expected(dict),
}
_ERROR = {"message": Needed(str)}


class BedrockContract(Contract):
    frame_shape = _EVENTS
    body_shape = _BODY
    error_shape = _ERROR
    stream_type = "application/vnd.amazon.eventstream"

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings)
        self._started = self._has_metadata = False
        self._stop_reason: str | None = None
        self._call_ids: list[str | None] = []
        self._open_calls: set[int | None] = set()

    def is_error(self, frame: Json) -> bool:
        return super().is_error(frame) or isinstance(frame.get("message"), str)

    def read_frame(self, event: Json) -> None:
        for kind in event.keys() & _EVENTS.keys():
            if not self._started and kind != "messageStart":
                self.add("odd-order", f"{kind} comes before messageStart")
            self._started = True
            self._read_event(kind, event[kind])

    def read_body(self, body: Json) -> None:
        blocks = body.get("output", {}).get("message", {}).get("content", ())
        self.check_call_ids(block.get("toolUse", {}).get("toolUseId") for block in blocks)

    def end(self) -> None:
        if self._stop_reason is None:
            self.add("cut", "the stream ends without messageStop")
        elif not self._has_metadata:
            self.add("usage", "the stream ends without metadata")
        if self._open_calls and self._stop_reason == "tool_use":
            self.add("odd-order", "a call has no contentBlockStop")
        self.check_call_ids(self._call_ids)

    def _read_event(self, kind: str, event: Json) -> None:
        if kind == "contentBlockStart" and "toolUse" in event.get("start", {}):
            self._call_ids.append(event["start"]["toolUse"].get("toolUseId"))
            self._open_calls.add(event.get("contentBlockIndex"))
        elif kind == "contentBlockStop":
            self._open_calls.discard(event.get("contentBlockIndex"))
        elif kind == "messageStop":
            self._stop_reason = event.get("stopReason", "")
        elif kind == "metadata":
            self._has_metadata = True


class InvokeContract(AnthropicContract):
    """Claude through InvokeModel: Anthropic's events and bodies, with AWS's framing and errors."""

    error_shape = _ERROR
    stream_type = BedrockContract.stream_type

    def is_error(self, frame: Json) -> bool:
        return super().is_error(frame) or isinstance(frame.get("message"), str)
