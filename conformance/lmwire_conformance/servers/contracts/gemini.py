"""Google's generateContent. It leaves out every field that has its default, so few are needed."""

from lmwire_conformance.servers.contracts.base import Contract, Expected, Json, Needed
from lmwire_conformance.servers.findings import Findings

_PART = {
    "text": str,
    "thought": bool,
    "thoughtSignature": str,
    "functionCall": {"id": str, "name": str, "args": dict},
    "inlineData": {"mimeType": Needed(str), "data": Needed(str)},
}
_CANDIDATE = {"content": {"role": {"model"}, "parts": [_PART]}, "finishReason": str}
_COUNTS = ("promptTokenCount", "candidatesTokenCount", "thoughtsTokenCount", "totalTokenCount")
_CHUNK = {
    "candidates": [_CANDIDATE],
    "usageMetadata": dict.fromkeys(_COUNTS, int),
    "promptFeedback": dict,
    "responseId": str,
    "modelVersion": str,
}
_ERROR = {"error": Needed({"code": Needed(int), "message": Needed(str), "status": Expected(str)})}


class GeminiContract(Contract):
    frame_shape = body_shape = _CHUNK
    error_shape = _ERROR
    done_rule = "not-json"
    takes_only_data_lines = True

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings)
        self._finished = False

    def read_frame(self, chunk: Json) -> None:
        self._finished |= bool(chunk.get("promptFeedback", {}).get("blockReason"))
        for candidate in chunk.get("candidates", ()):
            self._finished |= bool(candidate.get("finishReason"))
            content = candidate.get("content", {})
            if content.get("parts") and "role" not in content:
                self.add("optional-field", "candidates[].content.role is missing")

    def read_body(self, body: Json) -> None:
        self.read_frame(body)
        if not self._finished:
            self.add("optional-field", "no candidate has a finishReason")

    def end(self) -> None:
        if not self._finished:
            self.add("cut", "the stream ends, and no candidate has had a finishReason")
