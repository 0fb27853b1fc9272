"""Writes requests for generateContent, on Gemini and Vertex."""

from typing import Any

from lmwire.dialects.models import gemini_checks_signatures, gemini_efforts, gemini_has_levels
from lmwire.kit.requests.draft import Draft, Json
from lmwire.kit.requests.history import (
    ANY_SOURCE,
    Accepts,
    Result,
    Turn,
    join_results,
    read_turns,
    state,
    system_text,
)
from lmwire.kit.requests.settings import path_segment, put_logprobs, take_effort, take_summary
from lmwire.kit.requests.tools import declare, offer_tools
from lmwire.vocabulary.parts import MediaPart, TextPart, ThinkingPart, ToolCallPart
from lmwire.vocabulary.request import THINKING_BUDGETS, BuiltinTool, FunctionTool

_MEDIA = dict.fromkeys(("image", "audio", "video", "document", "binary"), ANY_SOURCE)
_ACCEPTS = Accepts(
    "gemini",
    {"user": _MEDIA, "assistant": _MEDIA, "tool": {"image": ANY_SOURCE, "document": ANY_SOURCE}},
    developer=False,
)
_PLACES = {
    "max_tokens": "generationConfig.maxOutputTokens",
    "temperature": "generationConfig.temperature",
    "top_p": "generationConfig.topP",
    "top_k": "generationConfig.topK",
    "stop": "generationConfig.stopSequences",
    "seed": "generationConfig.seed",
    "frequency_penalty": "generationConfig.frequencyPenalty",
    "presence_penalty": "generationConfig.presencePenalty",
    "store": "store",
    "service_tier": "serviceTier",
}
_BUILTIN_TOOLS = {"web_search": "googleSearch", "code_execution": "codeExecution"}
_MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}
_UNSIGNED = "skip_thought_signature_validator"  # Google's stand-in, for calls made elsewhere
# fmt: off
_OPENAPI_KEYS = {
    "type", "format", "title", "description", "nullable", "enum", "minItems", "maxItems",
    "properties", "required", "minProperties", "maxProperties", "minLength", "maxLength",
    "pattern", "example", "anyOf", "propertyOrdering", "default", "items", "minimum", "maximum",
}
# fmt: on


def write_request(draft: Draft) -> None:
    method = "streamGenerateContent?alt=sse" if draft.stream else "generateContent"
    draft.path = f"{_model_path(draft)}:{method}"
    draft.copy(_PLACES)
    put_logprobs(draft, "generationConfig.responseLogprobs", "generationConfig.logprobs")
    _put_thinking(draft)
    if format := draft.take("response_format"):
        draft.put("generationConfig.responseMimeType", "application/json")
        schema = format.get("schema")
        field = "responseSchema" if _is_openapi(schema) else "responseJsonSchema"
        draft.put(f"generationConfig.{field}", schema)
    turns = read_turns(draft, _ACCEPTS)
    if resource := draft.take("cache.resource"):
        turns = _use_cache(draft, resource, turns)
    else:
        if system := system_text(draft):
            draft.put("systemInstruction.parts", [{"text": system}])
        _put_tools(draft)
    draft.put("contents", _Contents(draft).write(turns))


def _model_path(draft: Draft) -> str:
    """A name with a slash is a resource, such as "tunedModels/x" or "endpoints/1"."""
    name, publisher = draft.request.model.removeprefix("models/"), draft.quirks.publisher
    if "/" not in name:
        name = f"publishers/{publisher}/models/{name}" if publisher else f"models/{name}"
    path = "".join([f"/{path_segment(draft, segment)}" for segment in name.split("/")])
    return path if publisher else f"/v1beta{path}"


def _put_thinking(draft: Draft) -> None:
    model = draft.request.model
    place = "generationConfig.thinkingConfig."
    if budget := draft.take("reasoning.thinking_budget"):
        draft.take("reasoning.effort")
        draft.put(place + "thinkingBudget", budget)
    elif effort := take_effort(draft, gemini_efforts(model)):
        if gemini_has_levels(model):
            draft.put(place + "thinkingLevel", effort)
        else:
            draft.put(place + "thinkingBudget", THINKING_BUDGETS.get(effort, 0))
    draft.put(place + "includeThoughts", take_summary(draft) or None)


def _use_cache(draft: Draft, resource: str, turns: list[Turn]) -> list[Turn]:
    """A stored cache holds the system prompt, the tools and the first turns. Returns the rest."""
    draft.put("cachedContent", resource if "/" in resource else f"cachedContents/{resource}")
    for field in ("system", "tools"):
        if getattr(draft.request, field):
            draft.adapt(field, "dropped", "the stored cache's own is used")
    until = draft.take("cache.prefix_until_index")
    rest = [turn for turn in turns if until is None or turn.index > until]
    if not rest:
        draft.refuse("config.cache.prefix_until_index", "no message follows the stored ones")
    return rest


def _put_tools(draft: Draft) -> None:
    offer = offer_tools(draft, "nothing" if _chooses_builtins(draft) else "subset")
    functions = [_function(tool) for tool in offer.tools if isinstance(tool, FunctionTool)]
    names = {**_BUILTIN_TOOLS, **draft.quirks.builtin_tools}
    builtins = [
        {names.get(tool.name, tool.name): tool.config or {}}
        for tool in offer.tools
        if isinstance(tool, BuiltinTool)
    ]
    declared: list[Json] = [{"functionDeclarations": functions}] if functions else []
    draft.put("tools", declared + builtins or None)
    if functions and builtins and not draft.quirks.publisher:
        needed = gemini_has_levels(draft.request.model)  # or the mix is rejected
        draft.put("toolConfig.includeServerSideToolInvocations", needed or None)
    if offer.mode:
        allowed = [tool.name for tool in offer.allowed]
        mode = "VALIDATED" if allowed and offer.mode == "auto" else _MODES[offer.mode]
        draft.put("toolConfig.functionCallingConfig.mode", mode)
        draft.put("toolConfig.functionCallingConfig.allowedFunctionNames", allowed or None)


def _chooses_builtins(draft: Draft) -> bool:
    """Whether the choice bears on builtin tools, which the wire's own choice cannot reach."""
    choice, tools = draft.request.config.tool_choice, draft.request.tools
    builtins = {tool.name for tool in tools if isinstance(tool, BuiltinTool)}
    if not choice or not builtins:
        return False
    if choice.mode == "required":
        return len(builtins) == len(tools) or not builtins.isdisjoint(choice.allowed)
    return len(builtins) == len(tools) or choice.mode == "none" or bool(choice.allowed)


def _function(tool: FunctionTool) -> Json:
    return declare(tool, "parameters" if _is_openapi(tool.parameters) else "parametersJsonSchema")


def _is_openapi(node: Any) -> bool:
    """Whether a schema keeps to the subset that Gemini's older fields take (MAP-16)."""
    if not isinstance(node, dict) or not node.keys() <= _OPENAPI_KEYS:
        return False
    if isinstance(node.get("type"), list) or any(type(v) is not str for v in node.get("enum", ())):
        return False
    items = [node["items"]] if "items" in node else []
    return all(
        map(_is_openapi, [*node.get("properties", {}).values(), *node.get("anyOf", ()), *items])
    )


class _Contents:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._ids = not draft.quirks.publisher  # Vertex rejects call ids
        self._signs = gemini_checks_signatures(draft.request.model)

    def write(self, turns: list[Turn]) -> list[Json]:
        contents = []
        for turn in join_results(turns, in_call_order=not self._ids):
            parts = [self._part(part) for part in turn.parts]
            if self._signs and turn.role == "assistant":
                self._sign_first_call(parts)
            contents.append(
                {"role": "model" if turn.role == "assistant" else "user", "parts": parts}
            )
        return contents

    def _sign_first_call(self, parts: list[Json]) -> None:
        for part in parts:
            if "functionCall" in part:
                if "thoughtSignature" not in part:
                    part["thoughtSignature"] = _UNSIGNED
                    field, reason = "messages[*].parts[tool_call]", "the model needs calls signed"
                    self._draft.adapt(field, "defaulted", reason, None, _UNSIGNED)
                return

    def _part(self, part: Any) -> Json:
        kind = type(part)
        written: Json
        if kind is Result:
            return {"functionResponse": self._result(part)}
        if kind is dict:
            return dict(part)
        if kind is ToolCallPart:
            written = {"functionCall": {"name": part.name, "args": part.input}}
            if self._ids:
                written["functionCall"]["id"] = part.id
        elif kind is TextPart or not isinstance(part, MediaPart):
            written = {"text": part.text}
        elif part.data is not None:
            written = {"inlineData": {"mimeType": part.media_type, "data": part.data}}
        else:
            written = {
                "fileData": {"mimeType": part.media_type, "fileUri": part.url or part.file_id}
            }
        if part.continuation and (signature := state(part, "thought_signature")):
            written["thoughtSignature"] = signature["value"]
            if kind is ThinkingPart:
                written["thought"] = True
        return written

    def _result(self, result: Result) -> Json:
        if not result.name:
            reason = f"no earlier call has the id {result.id!r}, so the result needs a name"
            self._draft.refuse(f"messages[*].tool_result[{result.id}].name", reason)
        text, media = result.text(), result.media()
        response = (
            {"error": text} if result.is_error else {"result": text} if text or not media else {}
        )
        written: Json = {"name": result.name, "response": response}
        if self._ids:
            written["id"] = result.id
        if media:
            written["parts"] = [self._part(part) for part in media]
        return written
