"""Reads the contents of a generateContent request."""

from typing import Any

import msgspec
from msgspec.structs import replace

from lmwire.server.gemini import wire
from lmwire.server.read_request.calls import CallIds
from lmwire.server.read_request.media import part_class, url_source
from lmwire.server.read_request.problems import HELD_BY_ORIGIN, invalid, refusal
from lmwire.server.read_request.reader import RequestReader
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.message import Role
from lmwire.vocabulary.parts import DataPart, TextPart, ThinkingPart, ToolCallPart, ToolResultPart

_ROLES: dict[str, Role] = {
    "": "user",
    "user": "user",
    "function": "user",
    "tool": "user",
    "model": "assistant",
    "assistant": "assistant",
    "system": "developer",
}
_STORED = ("gs://", "files/", "https://generativelanguage.googleapis.com/")
_STANDARD_BASE64 = str.maketrans("-_", "+/")


class Contents:
    """Adds each content to a reader's conversation."""

    def __init__(self, reader: RequestReader) -> None:
        self._losses, self._conversation = reader.losses, reader.conversation
        self._ids = CallIds()

    def read(self, content: wire.Content, field: str, role: Role | None = None) -> None:
        """Add one content, whose place in the body is `field`. `role` overrides its own."""
        role = role or _ROLES.get((content.role or "").lower())
        if role is None:
            raise invalid(f"{field}.role", "expected user or model")
        given, parts = wire.as_list(content.parts), []
        for index, part in enumerate(given):
            place = f"{field}.parts[{index}]"
            if part.function_response:
                self._conversation.add("tool", [self._result(part.function_response, place)])
            if role == "assistant":
                self._read_answer(part, place)
            else:
                parts += self._prompt(part, place)
        if parts or not given:
            self._conversation.add(role, parts)

    def _prompt(self, part: wire.Part, field: str) -> list[Any]:
        if part.function_call or _server_block(part):
            raise invalid(field, "only the model's contents hold calls")
        text = [] if part.text is None else [TextPart(part.text)]
        parts = text + self._media(part, field)
        if not parts and not part.function_response:
            raise invalid(field, "a part needs text, inlineData, fileData or functionResponse")
        return parts

    def _read_answer(self, part: wire.Part, field: str) -> None:
        parts: list[Any] = []
        if part.text:
            parts.append(ThinkingPart(part.text) if part.thought else TextPart(part.text))
        parts += self._media(part, field)
        if call := part.function_call:
            parts.append(
                ToolCallPart(self._ids.call(call.name, call.id), call.name, call.args or {})
            )
        block = _server_block(part)
        if part.thought_signature and not block:
            state = self._conversation.state("thought_signature", {"value": part.thought_signature})
            if not parts:
                parts.append(ThinkingPart("") if part.thought else TextPart(""))
            parts[-1] = replace(parts[-1], continuation=state)
        if parts:
            self._conversation.add("assistant", parts)
        if block:
            self._conversation.keep_block(block)

    def _result(self, result: wire.Result, field: str) -> ToolResultPart:
        field += ".functionResponse"
        waiting = self._ids.answer(result.name, result.id)
        id = waiting or result.id
        if id is None:
            raise invalid(
                f"{field}.name", "no earlier functionCall of that name waits for a response"
            )
        content, is_error = _response(result.response or {})
        for index, media in enumerate(result.parts or ()):
            content += self._media(media, f"{field}.parts[{index}]")
        return ToolResultPart(id, tuple(content), result.name, is_error)

    def _media(self, part: wire.Media, field: str) -> list[Any]:
        parts = []
        if blob := part.inline_data:  # Google's SDK writes the URL-safe alphabet
            source = {"media_type": blob.mime_type, "data": blob.data.translate(_STANDARD_BASE64)}
            parts.append(self._named(source, blob.display_name, f"{field}.inlineData"))
        if file := part.file_data:
            if file.file_uri.startswith(_STORED):
                raise refusal(f"{field}.fileData.fileUri", HELD_BY_ORIGIN)
            source = url_source(file.file_uri, f"{field}.fileData.fileUri")
            if file.mime_type:
                source["media_type"] = file.mime_type
            parts.append(self._named(source, file.display_name, f"{field}.fileData"))
        return parts

    def _named(self, source: Json, name: str | None, field: str) -> Any:
        kind = part_class(source.get("media_type", ""))
        if "filename" in kind.__struct_fields__:
            source["filename"] = name
        elif name:
            self._losses.add(f"{field}.displayName")
        return kind(**source)


def _server_block(part: wire.Part) -> Json | None:
    """What one of Google's own tools did, as it was sent."""
    if part.executable_code or part.code_execution_result or part.tool_call or part.tool_response:
        return {key: value for key, value in msgspec.to_builtins(part).items() if value}
    return None


def _response(response: Json) -> tuple[list[Any], bool]:
    """A result's content, and whether it is an error. A lone text is freed from its wrapper."""
    keys = list(response)
    if keys in (["result"], ["output"], ["error"]) and isinstance(response[keys[0]], str):
        return [TextPart(response[keys[0]])], keys == ["error"]
    if not response:
        return [], False
    return [DataPart(response)], keys == ["error"] and bool(response["error"])
