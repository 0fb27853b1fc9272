"""Writes requests for generateContent, on Gemini and Vertex."""

import re
from collections.abc import Sequence
from functools import cache

from lmwire.dialects.gemini.write_schema import is_openapi
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.fit_tools import fit_tools
from lmwire.dialects.write_request.history import read_turns, stand_in_for_blank
from lmwire.dialects.write_request.limits import fit_max_tokens, fit_stop
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.settings import (
    EFFORTS,
    drop_settings,
    path_segment,
    put_logprobs,
    take_format,
    take_model_effort,
    take_service_tier,
    take_summary,
)
from lmwire.dialects.write_request.system import system_text
from lmwire.dialects.write_request.tools import (
    builtin_options,
    builtin_type,
    declare,
    is_strict,
    object_schema,
    offer_tools,
)
from lmwire.dialects.write_request.turns import (
    ANY_SOURCE,
    UNSIGNED,
    Accepts,
    Result,
    Turn,
    TurnPart,
    in_call_order,
    server_block,
    state,
)
from lmwire.vocabulary.config import THINKING_BUDGETS
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import MediaPart, RefusalPart, TextPart, ThinkingPart, ToolCallPart
from lmwire.vocabulary.request import BuiltinTool, FunctionTool

_MEDIA = dict.fromkeys(("image", "audio", "video", "document", "binary"), ANY_SOURCE)
_RESULT_MEDIA = {"image": ANY_SOURCE, "document": ANY_SOURCE}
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
}
_BUILTIN_TOOLS = {
    "web_search": "googleSearch",
    "web_fetch": "urlContext",
    "code_execution": "codeExecution",
}
# The wire's own tools, in either of the spellings that it takes.
_OWN_TOOL = r"[a-z]+[A-Z]\w*|google_\w+|\w+_search|url_context|computer_use|retrieval|mcp_servers"
_TIERS = {"default": "standard", "standard_only": "standard", "auto": None, "scale": None}
_TOOL_NAME = "[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}"  # longer names have been rejected
_MOST_STOPS = 5
_GEMMA_LEVELS = ("minimal", "high")  # other hosts of Gemma have their own
_MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}
_MADE_UP_ID = re.compile(r"tool_call_\d+")  # what a call gets that came with no id (MAP-9)
_LOCATION = re.compile("projects/[^/]+/locations/[^/]+")
_VERTEX_COLLECTIONS = ("publishers", "endpoints")


def write_request(draft: Draft) -> None:
    """Fill in `draft` for generateContent."""
    model = draft.model
    method = "streamGenerateContent?alt=sse" if draft.stream else "generateContent"
    draft.path = f"{_model_path(draft)}:{method}"
    fit_tools(draft, None, _TOOL_NAME)
    if draft.untaken:
        _put_settings(draft, model)
    turns = read_turns(draft, _accepts(model))
    if resource := draft.take("cache.resource"):
        turns = _use_cache(draft, resource, turns)
    else:
        if system := system_text(draft):
            draft.body["systemInstruction"] = {"parts": [{"text": system}]}
        _put_tools(draft, model)
        if turns[0].role == "assistant":  # a call may only follow a user's turn
            turns.insert(0, Turn(0, "user", [stand_in_for_blank(draft)]))
    draft.body["contents"] = _Contents(draft, model).write(turns)


def _put_settings(draft: Draft, model: Model) -> None:
    fit_max_tokens(draft)
    fit_stop(draft, _MOST_STOPS)
    if model.known and model.can_think and not draft.quirks.publisher:  # Vertex takes them
        drop_settings(draft, "the model rejects it", "frequency_penalty", "presence_penalty")
    draft.copy(_PLACES)
    draft.put("serviceTier", take_service_tier(draft, _TIERS))
    put_logprobs(draft, "generationConfig.responseLogprobs", "generationConfig.logprobs")
    _put_thinking(draft, model)
    if draft.forces_a_call and model.known and model.mixes_tools:  # it rejects the pair
        drop_settings(draft, "the model must call a tool, so it writes no text", "response_format")
    if format := take_format(draft):
        draft.put("generationConfig.responseMimeType", "application/json")
        schema = format.get("schema")
        field = "responseSchema" if is_openapi(schema) else "responseJsonSchema"
        draft.put(f"generationConfig.{field}", schema)


@cache
def _accepts(model: Model) -> Accepts:
    in_results = {} if model.result_media is False else _RESULT_MEDIA
    media = {"user": _MEDIA, "assistant": _MEDIA, "tool": in_results}
    return Accepts("gemini", media, developer=False, foreign_file_id="file[-_]", blank_text=False)


def _put_thinking(draft: Draft, model: Model) -> None:
    if draft.request.config.reasoning is None or "reasoning.effort" in model.rejects:
        return
    place = "generationConfig.thinkingConfig."
    takes_budget = model.can_think and not model.budget_as_effort
    if takes_budget and (budget := draft.take("reasoning.thinking_budget")):
        draft.take("reasoning.effort")
        draft.put(place + "thinkingBudget", _within_range(draft, model, budget))
    elif effort := take_model_effort(draft, model, _efforts(model)):
        if effort == "off":  # there is no such level
            draft.put(place + "thinkingBudget", 0)
        elif model.takes_effort or model.budget_as_effort:
            draft.put(place + "thinkingLevel", effort)
        else:
            budget = _within_range(draft, model, THINKING_BUDGETS[effort])
            draft.put(place + "thinkingBudget", budget)
    if model.can_think and take_summary(draft):
        draft.put(place + "includeThoughts", True)


def _efforts(model: Model) -> Sequence[str]:
    if model.family == "gemma" and model.takes_effort:
        return _GEMMA_LEVELS
    return model.efforts or EFFORTS[:-1]  # the wire has no level "max"


def _within_range(draft: Draft, model: Model, asked: int) -> int:
    if model.budget_range is None:
        return asked
    least, most = model.budget_range
    budget = min(max(asked, least), most)
    if budget != asked:
        reason = f"the model's budget lies between {least} and {most}"
        draft.adapt("config.reasoning.thinking_budget", "clamped", reason, asked, budget)
    return budget


def _use_cache(draft: Draft, resource: str, turns: list[Turn]) -> list[Turn]:
    """A stored cache holds the system prompt, the tools and the first turns. Returns the rest."""
    draft.put("cachedContent", _cache_name(draft, resource))
    for field in ("system", "tools"):
        if getattr(draft.request, field):
            draft.adapt(field, "dropped", "the stored cache's own is used")
    until = draft.take("cache.prefix_until_index")
    rest = [turn for turn in turns if until is None or turn.index > until]
    if not rest:
        draft.refuse("config.cache.prefix_until_index", "no message follows the stored ones")
    return rest


def _put_tools(draft: Draft, model: Model) -> None:
    offer = offer_tools(draft, "nothing" if _chooses_builtins(draft) else "subset", strict=True)
    if not offer.tools:
        return
    functions, builtins = [], []
    for tool in offer.tools:
        if isinstance(tool, FunctionTool):
            functions.append(_function(tool))
        else:
            builtins.append(_builtin(draft, tool))
    if offer.mode != "none" and not model.mixes_tools:
        _refuse_mix(draft, functions, builtins)
    declared: list[Json] = [{"functionDeclarations": functions}] if functions else []
    draft.body["tools"] = declared + builtins
    if functions and builtins and model.takes_effort and not draft.quirks.publisher:
        draft.put("toolConfig.includeServerSideToolInvocations", True)  # or the mix is rejected
    # Only the validating mode takes a list of names, or holds arguments to their schemas.
    if offer.mode in (None, "auto") and (offer.allowed or any(map(is_strict, offer.tools))):
        draft.put("toolConfig.functionCallingConfig.mode", "VALIDATED")
    elif offer.mode:
        draft.put("toolConfig.functionCallingConfig.mode", _MODES[offer.mode])
    if offer.allowed:
        allowed = [tool.name for tool in offer.allowed]
        draft.put("toolConfig.functionCallingConfig.allowedFunctionNames", allowed)


def _refuse_mix(draft: Draft, functions: list[Json], builtins: list[Json]) -> None:
    if functions and builtins:
        draft.refuse("tools", "before Gemini 3, functions and builtin tools do not go together")
    if draft.request.config.response_format and (functions or builtins):
        reason = "before Gemini 3, tools and a JSON answer do not go together"
        draft.refuse("config.response_format", reason)


def _chooses_builtins(draft: Draft) -> bool:
    """Whether the choice bears on builtin tools, which the wire's own choice cannot reach."""
    choice, tools = draft.request.config.tool_choice, draft.request.tools
    if choice is None:
        return False
    builtins = {tool.name for tool in tools if isinstance(tool, BuiltinTool)}
    if not builtins:
        return False
    if len(builtins) == len(tools):
        return True
    if choice.mode == "required":
        return not builtins.isdisjoint(choice.allowed)
    return choice.mode == "none" or bool(choice.allowed)


def _function(tool: FunctionTool) -> Json:
    schema = object_schema(tool)
    return declare(tool, "parameters" if is_openapi(schema) else "parametersJsonSchema", schema)


def _builtin(draft: Draft, tool: BuiltinTool) -> Json:
    on_vertex = draft.quirks.publisher and tool.name == "web_search"
    places = {"blocked_domains": "excludeDomains"} if on_vertex else {}
    options = builtin_options(draft, tool, places)
    return {builtin_type(draft, tool, _BUILTIN_TOOLS, _OWN_TOOL): options}


class _Contents:
    """Writes the `contents` of one request."""

    def __init__(self, draft: Draft, model: Model) -> None:
        self._draft = draft
        self._ids: set[str] = set()  # the call ids that are sent
        self._signs = model.signs_calls

    def write(self, turns: list[Turn]) -> list[Json]:
        if not self._draft.quirks.publisher:  # Vertex rejects call ids
            self._find_ids(turns)
        contents: list[Json] = []
        for turn in turns:
            parts = []
            if turn.role == "tool":
                for result in in_call_order(turn):
                    parts.append(self._result(result))
            else:
                for part in turn.parts:
                    parts.append(self._part(part))
            if turn.role != "assistant":
                contents.append({"role": "user", "parts": parts})
                continue
            if self._signs:
                self._sign_first_call(parts)
            if contents and contents[-1]["role"] == "model":  # a call may not follow an answer
                contents[-1]["parts"] += parts
            else:
                contents.append({"role": "model", "parts": parts})
        return contents

    def _find_ids(self, turns: list[Turn]) -> None:
        for turn in turns:
            if turn.role == "tool":
                for result in turn.results:
                    if not _MADE_UP_ID.fullmatch(result.given.id):
                        self._ids.add(result.id)

    def _sign_first_call(self, parts: list[Json]) -> None:
        """Gemini 3 signs the first call of each answer, and rejects it if it is unsigned."""
        for part in parts:
            if "functionCall" in part:
                if "thoughtSignature" not in part:
                    part["thoughtSignature"] = UNSIGNED
                    field, reason = "messages[*].parts[tool_call]", "the model needs calls signed"
                    self._draft.adapt(field, "defaulted", reason, None, UNSIGNED)
                return

    def _part(self, part: TurnPart) -> Json:
        written: Json
        if type(part) is TextPart or type(part) is ThinkingPart or type(part) is RefusalPart:
            written = {"text": part.text}
        elif type(part) is ToolCallPart:
            written = {"functionCall": {"name": part.name, "args": part.input}}
            if part.id in self._ids:
                written["functionCall"]["id"] = part.id
        elif isinstance(part, MediaPart):
            written = _media(part)
        else:
            return server_block(part)
        if part.continuation and (signature := state(part, "thought_signature")):
            written["thoughtSignature"] = signature["value"]
        if type(part) is ThinkingPart:
            written["thought"] = True
        return written

    def _result(self, result: Result) -> Json:
        text, media = result.text(), result.media()
        response = {}
        if result.is_error:
            response["error"] = text
        elif text or not media:
            response["result"] = text
        written: Json = {"name": result.name, "response": response}
        if result.id in self._ids:
            written["id"] = result.id
        if media:
            written["parts"] = list(map(self._part, media))
        return {"functionResponse": written}


def _media(part: MediaPart) -> Json:
    if part.data is not None:
        return {"inlineData": {"mimeType": part.media_type, "data": part.data}}
    return {"fileData": {"mimeType": part.media_type, "fileUri": part.url or part.file_id}}


# The names of models and stored caches, which Gemini and Vertex spell differently.


def _model_path(draft: Draft) -> str:
    """The model's path under the base URL."""
    name = draft.request.model.removeprefix("models/")
    if publisher := draft.quirks.publisher:
        return _path(draft, _vertex_model(draft, name, publisher))
    if "/" in name:  # it names its own collection, as "tunedModels/x" does
        return "/v1beta" + _path(draft, name)
    return f"/v1beta/models/{path_segment(draft, name)}"


def _cache_name(draft: Draft, resource: str) -> str:
    """A stored cache's whole name. On Vertex that starts with the base URL's project."""
    if "/" not in resource:
        resource = f"cachedContents/{resource}"
    if not draft.quirks.publisher or resource.startswith("projects/"):
        return resource
    if (location := _location(draft)) is None:
        draft.refuse("config.cache.resource", "give its whole name, from projects/ on")
    name = f"{location}/{resource}"
    if "{" in location:  # the sources fill these in first, but `prepare` reads no variable
        reason = "fill in its variables as you do the base URL's, or give its whole name"
        draft.adapt("config.cache.resource", "client_side", reason, resource, name)
    return name


def _path(draft: Draft, name: str) -> str:
    return "".join([f"/{path_segment(draft, segment)}" for segment in name.split("/")])


def _vertex_model(draft: Draft, name: str, publisher: str) -> str:
    if given := _LOCATION.match(name):
        name, location = name[given.end() + 1 :], _location(draft)
        if location != given[0]:
            reason = "the project and the location are those of the base URL"
            draft.adapt("model", "substituted", reason, draft.request.model, name)
    first, slash, rest = name.partition("/")
    if not slash:
        return f"publishers/{publisher}/models/{name}"
    return name if first in _VERTEX_COLLECTIONS else f"publishers/{first}/models/{rest}"


def _location(draft: Draft) -> str | None:
    found = _LOCATION.search(draft.provider.base_url or "")
    return found[0] if found else None
