"""Writes requests for Google's Interactions API."""

import re
from functools import cache

from lmwire import (
    BuiltinTool,
    FunctionTool,
    ImagePart,
    RefusalPart,
    TextPart,
    ThinkingPart,
    Tool,
    ToolCallPart,
    kit,
)
from lmwire.dialects.gemini_interactions.wire import LABEL, Json

_SOURCES = ("data", "url", "file_id")
_MEDIA = dict.fromkeys(("image", "audio", "video", "document", "binary"), _SOURCES)
_PLACES = {
    "max_tokens": "generation_config.max_output_tokens",
    "temperature": "generation_config.temperature",
    "top_p": "generation_config.top_p",
    "seed": "generation_config.seed",
    "stop": "generation_config.stop_sequences",
    "store": "store",
}
_TIERS = {"default": "standard", "standard_only": "standard", "auto": None, "scale": None}
_LEVELS = ("minimal", "low", "medium", "high", "xhigh")
_BUDGET_LEVELS = ("low", "medium", "high")  # that the API turns into a budget for Gemini 2.5
_GEMMA_LEVELS = ("minimal", "high")
_BUILTIN_TOOLS = {
    "web_search": "google_search",
    "web_fetch": "url_context",
    "code_execution": "code_execution",
}
_OWN_TOOL = r"google_\w+|\w+_search|url_context|computer_use|retrieval|mcp_server"
_TOOL_NAME = "[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}"  # longer names have been rejected
_MOST_STOPS = 5
_MODES = {"required": "any"}
_AUDIO_FIELDS = {"rate": "sample_rate", "channels": "channels"}


def write_request(draft: kit.Draft) -> None:
    """Fill in `draft` for the Interactions API."""
    model, extensions = draft.model, draft.request.config.extensions or {}
    draft.path = "/v1beta/interactions"
    if "agent" not in extensions:  # a request names one or the other
        draft.body["model"] = draft.request.model.removeprefix("models/")
    draft.body["stream"] = draft.stream
    kit.fit_tools(draft, None, _TOOL_NAME)
    if draft.untaken:
        _put_settings(draft)
    draft.put("system_instruction", kit.system_text(draft) or None)
    if draft.request.config.reasoning:
        _put_thinking(draft, model)
    if format := kit.take_format(draft):
        draft.put("response_format", {"type": "text", "mime_type": "application/json"})
        draft.put("response_format.schema", format.get("schema"))
    _put_tools(draft)
    _put_input(draft, model, is_stored=bool(extensions.get("previous_interaction_id")))


def _put_settings(draft: kit.Draft) -> None:
    kit.fit_max_tokens(draft)
    kit.fit_stop(draft, _MOST_STOPS)
    draft.copy(_PLACES)
    draft.put("service_tier", kit.take_service_tier(draft, _TIERS))


def _put_thinking(draft: kit.Draft, model: kit.Model) -> None:
    levels: tuple[str, ...] = _LEVELS
    if model.budget_range:
        levels = _BUDGET_LEVELS
    elif model.family == "gemma":
        levels = _GEMMA_LEVELS
    draft.put("generation_config.thinking_level", kit.take_model_effort(draft, model, levels))
    if model.can_think and kit.take_summary(draft):
        draft.put("generation_config.thinking_summaries", "auto")


# Tools


def _put_tools(draft: kit.Draft) -> None:
    offer = kit.offer_tools(draft, _choice_level(draft), strict=True)
    if not offer.tools:
        return
    draft.body["tools"] = [_tool(draft, tool) for tool in offer.tools]
    functions = [tool for tool in offer.tools if isinstance(tool, FunctionTool)]
    mode = offer.mode and _MODES.get(offer.mode, offer.mode)
    is_mixed = 0 < len(functions) < len(offer.tools)
    if is_mixed and not draft.model.mixes_tools:
        draft.refuse("tools", "before Gemini 3, functions and builtin tools do not go together")
    is_strict = any(tool.strict for tool in functions)
    # Only the validating mode holds arguments to their schemas, or goes with Google's own tools.
    if mode in (None, "auto") and (is_strict or is_mixed or offer.allowed):
        mode = "validated"
    if offer.allowed:
        allowed = {"mode": mode, "tools": [tool.name for tool in offer.allowed]}
        draft.put("generation_config.tool_choice.allowed_tools", allowed)
    else:
        draft.put("generation_config.tool_choice", mode)


def _choice_level(draft: kit.Draft) -> kit.ChoiceLevel:
    """The wire's choice reaches only functions, so Google's own tools are chosen by omission."""
    choice, tools = draft.request.config.tool_choice, draft.request.tools
    if choice is None:
        return "subset"
    builtins = {tool.name for tool in tools if isinstance(tool, BuiltinTool)}
    if not builtins:
        return "subset"
    if choice.mode == "none" or builtins.issuperset(choice.allowed or [t.name for t in tools]):
        return "nothing"
    return "mode"


def _tool(draft: kit.Draft, tool: Tool) -> Json:
    if isinstance(tool, FunctionTool):
        return {"type": "function", **kit.declare(tool, "parameters")}
    kind = kit.builtin_type(draft, tool, _BUILTIN_TOOLS, _OWN_TOOL)
    return {"type": kind, **kit.builtin_options(draft, tool, {})}


# Steps


@cache
def _accepts(has_result_media: bool, is_stored: bool) -> kit.Accepts:
    return kit.Accepts(
        LABEL,
        {"user": _MEDIA, "assistant": _MEDIA, "tool": _MEDIA if has_result_media else {}},
        developer=False,
        detail=True,
        text_files=False,
        foreign_file_id="file[-_]",
        blank_text=False,
        unsigned_thinking=False,
        stored_calls=is_stored,
    )


def _put_input(draft: kit.Draft, model: kit.Model, is_stored: bool) -> None:
    turns = kit.read_turns(draft, _accepts(model.result_media is not False, is_stored))
    if turns[0].role == "assistant" and not is_stored:  # a call may only follow a user's turn
        turns.insert(0, kit.Turn(0, "user", [kit.stand_in_for_blank(draft)]))
    steps = draft.body["input"] = []
    for turn in turns:
        if turn.role == "tool":
            steps += [_result(draft, result) for result in turn.results]
        elif turn.role == "user":
            steps.append({"type": "user_input", "content": list(map(_content, turn.content))})
        else:
            answer = _answer(turn)
            if model.can_think:
                _sign_calls(draft, answer)
            steps += answer


def _answer(turn: kit.Turn) -> list[Json]:
    steps: list[Json] = []
    output: Json | None = None  # the latest step that was made here for text and media
    for part in turn.answer:
        if isinstance(part, dict):
            steps.append(part)
        elif isinstance(part, ToolCallPart):
            call = {"id": part.id, "name": part.name, "arguments": part.input}
            steps.append({"type": "function_call", **call, **_signature(part)})
        elif isinstance(part, ThinkingPart):
            steps.append(_thought(part))
        else:
            if signature := _signature(part):  # only a thought's step has a place for it
                steps.append({"type": "thought", **signature})
            if output is None or steps[-1] is not output:
                output = {"type": "model_output", "content": []}
                steps.append(output)
            output["content"].append(_content(part))
    return steps


def _signature(part: kit.Content | ThinkingPart | RefusalPart | ToolCallPart) -> Json:
    for state in part.continuation:
        if state.kind == "thought_signature":
            return {"signature": state.data["value"]}
    return {}


def _thought(part: ThinkingPart) -> Json:
    step = {"type": "thought", **_signature(part)}
    summary = [each.data for each in part.continuation if each.kind == "summary_item"]
    if part.text:
        summary.insert(0, {"type": "text", "text": part.text})
    if summary:
        step["summary"] = summary
    return step


def _sign_calls(draft: kit.Draft, steps: list[Json]) -> None:
    """Google rejects an answer's calls unless a signature comes with the first, or before it."""
    for step in steps:
        if step.get("signature") and step.get("type") in ("thought", "function_call"):
            return
        if step.get("type") == "function_call":
            steps.insert(0, {"type": "thought", "signature": kit.UNSIGNED})
            field, reason = "messages[*].parts[tool_call]", "the model needs calls signed"
            draft.adapt(field, "defaulted", reason, None, kit.UNSIGNED)
            return


def _result(draft: kit.Draft, result: kit.Result) -> Json:
    step: Json = {"type": "function_result", "call_id": result.id}
    if name := result.name or _only_function(draft):
        step["name"] = name
    step["result"] = list(map(_content, result.content)) if result.media() else result.text()
    if result.is_error:
        step["is_error"] = True
    return step


def _only_function(draft: kit.Draft) -> str | None:
    """A result's name is optional in Google's types, but a 400 has been reported without it."""
    names = [tool.name for tool in draft.request.tools if isinstance(tool, FunctionTool)]
    field = "messages[*].parts[tool_result].name"
    if len(names) != 1:
        return None
    draft.adapt(field, "defaulted", "the request has only one function", None, names[0])
    return names[0]


def _content(part: kit.Content | RefusalPart) -> Json:
    if isinstance(part, (TextPart, RefusalPart)):
        return {"type": "text", "text": part.text}
    media_type, _, parameters = part.media_type.partition(";")
    kind: str = part.type
    if kind == "binary":
        family = media_type.partition("/")[0]
        kind = family if family in ("image", "audio", "video") else "document"
    content: Json = {"type": kind, "mime_type": media_type.strip().lower()}
    if part.data is not None:
        content["data"] = part.data
    else:
        content["uri"] = part.url or part.file_id
    if isinstance(part, ImagePart) and part.detail in ("low", "high"):
        content["resolution"] = part.detail
    for name, number in re.findall(r"\b(rate|channels)=(\d{1,9})", parameters):
        content[_AUDIO_FIELDS[name]] = int(number)
    return content
