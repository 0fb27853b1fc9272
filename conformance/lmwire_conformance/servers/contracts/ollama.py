"""Ollama's native API."""

from lmwire_conformance.servers.contracts.base import Contract, Expected, Json, Needed, Shape
from lmwire_conformance.servers.findings import Findings

_CALL = {"function": Needed({"name": Needed(str), "arguments": Needed(dict)})}
_MESSAGE = {"role": Needed(str), "content": str, "thinking": str, "tool_calls": [_CALL]}
_LINE = {
    "model": Expected(str),
    "created_at": str,
    "done": Expected(bool),
    "done_reason": str,
    "prompt_eval_count": int,
    "eval_count": int,
}
_CHAT = {**_LINE, "message": Needed(_MESSAGE)}
_GENERATE = {**_LINE, "response": Needed(str)}
_ERROR = {"error": Needed(str)}


class OllamaContract(Contract):
    frame_shape = body_shape = _CHAT
    error_shape = _ERROR
    stream_type = "application/x-ndjson"
    done_rule = "not-json"

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings)
        self._done = False

    def shape_of(self, frame: Json) -> Shape:
        return _GENERATE if "response" in frame else _CHAT

    def read_frame(self, line: Json) -> None:
        if self._done:
            self.add("odd-order", "a line follows the one that is done")
        self._done |= line.get("done", False)

    def end(self) -> None:
        if not self._done:
            self.add("cut", "the stream ends, and no line has been done")
