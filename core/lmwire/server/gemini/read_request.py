"""Reads requests for generateContent, on Gemini and Vertex: the body, then its contents."""

from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from lmwire.server.gemini import wire
from lmwire.server.gemini.edit_request import GeminiEditor
from lmwire.server.gemini.read_schema import json_schema, with_plain_types
from lmwire.server.read_request.media import part_class, url_source
from lmwire.server.read_request.problems import (
    HELD_BY_ORIGIN,
    TEXT_ONLY,
    UNCHECKED,
    invalid,
    refusal,
)
from lmwire.server.read_request.reader import RequestOutline, RequestReader
from lmwire.server.read_request.shapes import check, parse
from lmwire.server.read_request.tools import NOT_PORTABLE, CallIds
from lmwire.vocabulary.config import ReasoningSummary
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.message import Role
from lmwire.vocabulary.parts import (
    DataPart,
    Part,
    PromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
)

_BUILTIN_TOOLS = {
    "googleSearch": "web_search",
    "googleSearchRetrieval": "web_search",
    "urlContext": "web_fetch",
    "codeExecution": "code_execution",
}
_MODES = {"ANY": "required", "VALIDATED": "auto", "MODE_UNSPECIFIED": "auto"}
_GENERATION = "generationConfig"
# Google documents only "user" and "model", but its servers take the others, and clients send them.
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


class GeminiRequestReader(RequestReader):
    """Reads the path and body of `POST /v1beta/models/<model>:generateContent`."""

    label = "gemini"
    editor = GeminiEditor
    messages_field = "contents"
    answers_field = f"{_GENERATION}.candidateCount"
    model_field = "path"

    @classmethod
    def outline(cls, body: Json, path: str) -> RequestOutline:
        resource, _, method = unquote(path.partition("?")[0]).rpartition(":")
        if method not in ("generateContent", "streamGenerateContent"):
            raise invalid(
                "path", "expected /v1beta/models/<model>:generateContent or its streaming form"
            )
        named = check(body.get("model"), str | None, "model") or ""
        given = body.get(_GENERATION) or body.get("generation_config") or {}
        config = check(given, Json, _GENERATION)
        stop = config.get("stopSequences") or config.get("stop_sequences") or []
        answers = config.get("candidateCount") or config.get("candidate_count") or 1
        return RequestOutline(
            model=_model(resource) or named.removeprefix("models/") or None,
            stream=method == "streamGenerateContent",
            stop=tuple(filter(None, check(stop, list[str], f"{_GENERATION}.stopSequences"))),
            answers=check(answers, int, cls.answers_field),
        )

    def read(self, body: Json) -> None:
        parsed = parse(body, wire.Body, "", self.losses)
        if parsed.cached_content:
            raise refusal("cachedContent", HELD_BY_ORIGIN)
        if parsed.model_armor_config:
            raise refusal("modelArmorConfig", UNCHECKED)
        self._read_contents(parsed)
        for index, tool in enumerate(wire.as_list(parsed.tools)):
            self._read_tool(tool, f"tools[{index}]")
        if parsed.tool_config and (calling := parsed.tool_config.function_calling_config):
            self._read_tool_choice(calling)
        self.copy(parsed, "service_tier", "store")
        if config := parsed.generation_config:
            self._read_settings(config)
            self.set("response_format", _format(config))
            if config.thinking_config:
                self._read_thinking(config.thinking_config)

    def _read_contents(self, body: wire.Body) -> None:
        contents, system = Contents(self), body.system_instruction
        if isinstance(system, str):
            self.conversation.add("developer", [TextPart(system)])
        elif system:
            contents.read(system, "systemInstruction", "developer")
        if not body.contents:
            raise invalid("contents", "it needs at least one content")
        for index, content in enumerate(wire.as_list(body.contents)):
            contents.read(content, f"contents[{index}]")

    def _read_tool(self, tool: wire.Tool, field: str) -> None:
        for index, function in enumerate(wire.as_list(tool.function_declarations)):
            schema = with_plain_types(function.parameters_json_schema)
            schema = schema or json_schema(function.parameters)
            place = f"{field}.functionDeclarations[{index}]"
            self.tools.add_function(place, function.name, function.description, schema)
        for name, key in zip(tool.__struct_fields__, tool.__struct_encode_fields__, strict=True):
            options = getattr(tool, name)
            if options is None or key == "functionDeclarations":
                continue
            if key not in _BUILTIN_TOOLS:
                raise refusal(f"tools[{key}]", NOT_PORTABLE)
            for excluded in ("excludeDomains", "exclude_domains"):
                if excluded in options:
                    options["blocked_domains"] = options.pop(excluded)
            self.tools.add_builtin(field, _BUILTIN_TOOLS[key], options)

    def _read_tool_choice(self, calling: wire.Calling) -> None:
        field, allowed = "toolConfig.functionCallingConfig", calling.allowed_function_names or []
        mode = calling.mode and calling.mode.upper()
        if mode == "VALIDATED" and not allowed:  # with names, it is the only way to say "auto"
            self.losses.add(f"{field}.mode", "arguments are not held to the schema")
        if mode:
            mode = _MODES.get(mode, mode.lower())
        self.set_tool_choice(field, mode, allowed)

    def _read_settings(self, config: wire.Generation) -> None:
        if {each.upper() for each in config.response_modalities or ()} - {"TEXT"}:
            raise refusal(f"{_GENERATION}.responseModalities", TEXT_ONLY)
        self.set("max_tokens", config.max_output_tokens, f"{_GENERATION}.maxOutputTokens")
        self.set("temperature", config.temperature, f"{_GENERATION}.temperature")
        self.set("top_p", config.top_p, f"{_GENERATION}.topP")
        if config.top_k is not None:
            self.set("top_k", int(config.top_k), f"{_GENERATION}.topK")
        self.set("seed", config.seed, f"{_GENERATION}.seed")
        self.set("frequency_penalty", config.frequency_penalty, f"{_GENERATION}.frequencyPenalty")
        self.set("presence_penalty", config.presence_penalty, f"{_GENERATION}.presencePenalty")
        if config.response_logprobs or config.logprobs:
            self.set("logprobs", config.logprobs or 0, f"{_GENERATION}.logprobs")

    def _read_thinking(self, thinking: wire.Thinking) -> None:
        level, budget = (thinking.thinking_level or "").lower(), thinking.thinking_budget
        effort = None if level in ("", "thinking_level_unspecified") else level
        if budget == -1:  # the model decides how long to think
            effort, budget = effort or "on", None
        summary: ReasoningSummary | None = "auto" if thinking.include_thoughts else None
        self.set_reasoning(f"{_GENERATION}.thinkingConfig", effort, budget, summary)


def _model(resource: str) -> str:
    """A tuned model or an endpoint keeps its collection's name, which `prepare` looks for."""
    if "/models/" in f"/{resource}":
        return f"/{resource}".partition("/models/")[2]
    for collection in ("tunedModels/", "endpoints/"):
        if collection in resource:
            return collection + resource.partition(collection)[2]
    return ""


def _format(config: wire.Generation) -> Json | None:
    schema = with_plain_types(config.response_json_schema) or json_schema(config.response_schema)
    if config.response_mime_type not in (None, "text/plain", "application/json"):
        raise refusal(f"{_GENERATION}.responseMimeType", "a Request asks for text or JSON")
    if schema:
        return {"type": "json_schema", "schema": schema}
    return {"type": "json_object"} if config.response_mime_type == "application/json" else None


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
        given = wire.as_list(content.parts)
        parts: list[PromptPart] = []
        for index, part in enumerate(given):
            place = f"{field}.parts[{index}]"
            if part.function_response:
                self._conversation.add_result(self._result(part.function_response, place))
            if role == "assistant":
                self._read_answer(part, place)
            else:
                parts += self._prompt(part, place)
        if parts or not given:
            self._conversation.add(role, parts)

    def _prompt(self, part: wire.Part, field: str) -> list[PromptPart]:
        if part.function_call or _server_block(part):
            raise invalid(field, "only the model's contents hold calls")
        parts: list[PromptPart] = [] if part.text is None else [TextPart(part.text)]
        if part.inline_data or part.file_data:
            parts += self._media(part, field)
        if not parts and not part.function_response:
            raise invalid(field, "a part needs text, inlineData, fileData or functionResponse")
        return parts

    def _read_answer(self, part: wire.Part, field: str) -> None:
        parts: list[Part] = []
        if part.text:
            parts.append(ThinkingPart(part.text) if part.thought else TextPart(part.text))
        if part.inline_data or part.file_data:
            parts += self._media(part, field)
        if call := part.function_call:
            parts.append(
                ToolCallPart(self._ids.call(call.name, call.id), call.name, call.args or {})
            )
        block = _server_block(part)
        if part.thought_signature and not block:
            state = self._conversation.state("thought_signature", {"value": part.thought_signature})
            if not parts:  # a stream's last part may be a signature with no text
                parts.append(ThinkingPart("") if part.thought else TextPart(""))
            parts[-1] = replace(parts[-1], continuation=state)
        if parts:
            self._conversation.answer().extend(parts)
        if block:
            self._conversation.keep_block(block)

    def _result(self, result: wire.Result, field: str) -> ToolResultPart:
        # An agent that shortens its history may have cut the call. Then no call has this id.
        id = self._ids.answer(result.name, result.id) or result.id or "call_0"
        content, is_error = _response(result.response or {})
        for index, media in enumerate(result.parts or ()):
            content += self._media(media, f"{field}.functionResponse.parts[{index}]")
        return ToolResultPart(id, tuple(content), result.name, is_error)

    def _media(self, part: wire.Media, field: str) -> list[PromptPart]:
        parts = []
        if blob := part.inline_data:  # Google's SDK writes the URL-safe alphabet
            data = blob.data.replace("-", "+").replace("_", "/")
            source = {"media_type": blob.mime_type, "data": data}
            parts.append(self._named(source, blob.display_name, f"{field}.inlineData"))
        if file := part.file_data:
            if file.file_uri.startswith(_STORED):
                raise refusal(f"{field}.fileData.fileUri", HELD_BY_ORIGIN)
            source = url_source(file.file_uri, f"{field}.fileData.fileUri")
            if file.mime_type:
                source["media_type"] = file.mime_type
            parts.append(self._named(source, file.display_name, f"{field}.fileData"))
        return parts

    def _named(self, source: Json, name: str | None, field: str) -> PromptPart:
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


def _response(response: Json) -> tuple[list[PromptPart], bool]:
    """A result's content, and whether it is an error. A lone text is freed from its wrapper."""
    if len(response) != 1:
        return [DataPart(response)] if response else [], False
    ((key, value),) = response.items()
    if key in ("result", "output", "error") and isinstance(value, str):
        return [TextPart(value)], key == "error"
    return [DataPart(response)], key == "error" and bool(value)
