"""Reading a chat page's request, which anyone may have written.

A page supplies the conversation and nothing else. Packed state is not signed, and some kinds of it
go into a provider's request as they are. So only those kinds are kept that cannot be forged into a
system message, a tool's definition or an address to fetch.
"""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from lmwire.dialects.write_request.media import is_data_url
from lmwire.server.read_request.media import part_class, url_source
from lmwire.server.read_request.problems import refusal
from lmwire.server.read_request.reader import IncomingRequest, RequestOutline, RequestReader
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import (
    BinaryPart,
    ContinuationState,
    DocumentPart,
    Part,
    PromptPart,
    TextPart,
    ToolResultPart,
)

_PACKED = "packed"
_HARMLESS_KINDS = frozenset(
    {"thinking_signature", "redacted_thinking", "thought_signature", "reasoning_item"}
    | {"reasoning_details", "extra_content", "message_id", "message_phase"}
    | {"caller", "toolset", "container"}
)
# The types of block that only record what a provider's own tool did.
_RECORD_TYPE = re.compile(
    r"(server|mcp)_tool_use|\w+_tool_result"  # Anthropic
    r"|(web_search|file_search|code_interpreter|mcp)_call"  # OpenAI
    # Google's Interactions, where these steps are signed
    r"|(google_search|google_maps|file_search|url_context|code_execution)_(call|result)"
    r"|(processing|retrieval)_(call|result)"
)
# Gemini's have no type.
_RECORD_KEYS = frozenset(
    {"executableCode", "codeExecutionResult", "toolCall", "toolResponse", "thoughtSignature"}
)


class BrowserRequestReader(RequestReader):
    """Reads a request that is not to be trusted. It names no model, and always wants a stream.

    Write `read`, and give these methods whatever only a server may decide.
    """

    no_model = "a browser does not choose it, so the server has to name one"

    def __init__(self) -> None:
        super().__init__()
        self._results: list[ToolResultPart] = []

    @classmethod
    def outline(cls, body: Json, path: str) -> RequestOutline:
        return RequestOutline(None, stream=True)

    def add_instructions(self, text: str, field: str) -> None:
        """Add a system message if the server trusts the page with those, or else list it."""
        if "system" in self.trust:
            self.end_answer()
            self.conversation.add("developer", [TextPart(text)])
        else:
            self.losses.add(field, "a browser's instructions are left out")

    def add_user(self, parts: Sequence[PromptPart]) -> None:
        """Add a user's message, unless nothing is left of it."""
        self.end_answer()
        if parts:
            self.conversation.add("user", parts)

    def add_packed_state(self, packed: str) -> None:
        """Keep, for the answer that is being gathered, a string that a `BrowserFormat` wrote."""
        self.conversation.keep(_PACKED, {"value": packed})

    def add_result(self, result: ToolResultPart) -> None:
        """Pages keep a result beside its call, so it waits here for `end_answer`."""
        self._results.append(result)

    def end_answer(self) -> None:
        """One model turn is over. Call this at the end of `read` too."""
        if self._results:
            self.conversation.add("tool", self._results)
            self._results = []

    def file(
        self, url: str, media_type: str | None, field: str, filename: str | None = None
    ) -> PromptPart:
        """The part for a file. Refuses a web address unless the server trusts the page with it."""
        if not self.may_fetch(url):
            # vLLM and llama.cpp fetch it themselves, from inside the server's network.
            reason = "a browser must send a file as a data URL, unless the server trusts its urls"
            raise refusal(field, reason)
        source = url_source(url, field)
        if media_type and "/" in media_type and "*" not in media_type:
            source["media_type"] = media_type
        kind = part_class(source.get("media_type") or media_type or "")
        if kind is DocumentPart or kind is BinaryPart:
            source["filename"] = filename
        return kind(**source)

    def may_fetch(self, url: str) -> bool:
        """Whether `file` takes this address."""
        return is_data_url(url) or "urls" in self.trust

    def lose_others(self, values: object, field: str, *own: str) -> None:
        """List some metadata, unless it has only the keys that this dialect's writer put there."""
        if values and not (isinstance(values, Mapping) and set(values).issubset(own)):
            self.losses.add(field)

    def translate(self, body: Json, path: str, model: str | None, packed: bool) -> IncomingRequest:
        incoming = super().translate(body, path, model, packed)
        messages = [self._without_forgeable_state(each) for each in incoming.request.messages]
        request = replace(incoming.request, messages=tuple(messages))
        return replace(incoming, request=request, losses=self.losses.all())

    def _without_forgeable_state(self, message: Message) -> Message:
        if message.role != "assistant":
            return message
        parts = tuple([self._part_without_forgeable_state(part) for part in message.parts])
        return Message("assistant", parts, self._safe(message.continuation))

    def _part_without_forgeable_state(self, part: Part) -> Part:
        if not part.continuation:
            return part
        return replace(part, continuation=self._safe(part.continuation))

    def _safe(self, states: Sequence[ContinuationState]) -> tuple[ContinuationState, ...]:
        kept = []
        for state in states:
            if state.provider == self.label:  # it is still packed
                self.losses.add("reasoning state", "lmwire did not write it")
            elif "state" in self.trust or _is_harmless(state):
                kept.append(state)
            else:
                self.losses.add(f"{state.provider} {state.kind}", "a browser could have forged it")
        return tuple(kept)


def _is_harmless(state: ContinuationState) -> bool:
    if state.kind == "server_block":
        block = state.data.get("block")
        return isinstance(block, dict) and _is_record(block) and not _names_a_file(block)
    if state.kind == "call_item":  # the input of any other call is laid over its whole item
        return state.provider == "openai" and state.data["type"] == "function_call"
    return state.kind in _HARMLESS_KINDS


def _is_record(block: Json) -> bool:
    if "type" not in block:
        return _RECORD_KEYS.issuperset(block)
    return _RECORD_TYPE.fullmatch(str(block["type"])) is not None and "role" not in block


def _names_a_file(value: object) -> bool:
    """Whether a block holds media that the provider would fetch, or take from the account."""
    if isinstance(value, list):
        return any(map(_names_a_file, value))
    if not isinstance(value, dict):
        return False
    source = value.get("source")
    if isinstance(source, dict) and source.get("type") not in ("text", "base64"):
        return True
    return any(map(_names_a_file, value.values()))
