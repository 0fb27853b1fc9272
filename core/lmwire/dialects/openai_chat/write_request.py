"""Writes requests for Chat Completions. How each server differs is in its provider's row."""

from lmwire.dialects.openai_chat.write_messages import write_messages
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.fit_tools import fit_format, fit_tools
from lmwire.dialects.write_request.limits import fit_max_tokens, fit_sampling, fit_stop
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.openai import (
    fit_account_settings,
    named_schema,
    schema_rules,
)
from lmwire.dialects.write_request.settings import (
    EFFORTS,
    put_logprobs,
    take_model_effort,
    take_summary,
)
from lmwire.dialects.write_request.tools import (
    Offer,
    builtin_options,
    builtin_type,
    declare_with_strict,
    offer_tools,
)
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import FunctionTool

_SAME = ("max_tokens", "temperature", "top_p", "stop", "seed", "store", "service_tier")
_MOST_TOOLS = 128
_PLACES = {
    **{name: name for name in (*_SAME, "frequency_penalty", "presence_penalty")},
    "user_id": "user",
    "tool_choice.parallel": "parallel_tool_calls",
}


def write_request(draft: Draft) -> None:
    """Fill in `draft` for Chat Completions."""
    model, body = draft.model, draft.body
    draft.path = "/chat/completions"
    body["model"] = draft.request.model
    if draft.stream:
        body["stream"] = True
        if draft.quirks.stream_usage:
            body["stream_options"] = {"include_usage": True}
    fit_tools(draft, schema_rules(draft))
    _put_tools(draft, model)
    effort = _take_effort(draft, model)
    if draft.untaken:
        _put_settings(draft, model, effort)
    if effort is not None:
        _put_reasoning(draft, effort)
    if format := draft.take("response_format"):
        _put_format(draft, format)
    body["messages"] = write_messages(draft, model)


def _put_settings(draft: Draft, model: Model, effort: str | None) -> None:
    fit_sampling(draft, effort)
    fit_account_settings(draft)
    fit_max_tokens(draft)
    fit_stop(draft)
    if model.limit_field:
        draft.put(model.limit_field, draft.take("max_tokens"))
    draft.copy(_PLACES)
    put_logprobs(draft, "logprobs", "top_logprobs")


def _is_routed(draft: Draft) -> bool:
    """OpenRouter reaches OpenAI through Responses, so Chat's rules for tools do not hold."""
    return draft.quirks.reasoning == "object"


def _take_effort(draft: Draft, model: Model) -> str | None:
    efforts = EFFORTS[:-1] if model.family == "gpt" else EFFORTS  # its "max" is for Responses
    effort = take_model_effort(draft, model, efforts)
    if effort != "off" and (reason := _why_not_reason(draft, model, effort)):
        draft.adapt("config.reasoning", "substituted", reason, effort, "off")
        return "off"
    return effort


def _why_not_reason(draft: Draft, model: Model, effort: str | None) -> str | None:
    """Why the model must have reasoning off in this request, if it must."""
    if draft.forces_a_call:
        thinks = effort is not None or model.family != "claude"  # DeepSeek's models think unasked
        if not draft.quirks.thinking_with_forced_tool or (thinks and not model.thinks_when_forced):
            return "the model cannot think when it is made to call a tool"
    if model.effort_with_tools == "any" or (model.effort_with_tools == "unset" and not effort):
        return None
    if "tools" not in draft.body or _is_routed(draft):
        return None
    if "off" not in (model.efforts or EFFORTS):
        return None
    return "on Chat the model takes functions only with reasoning off; Responses takes both"


def _put_reasoning(draft: Draft, effort: str) -> None:
    if effort == "off":
        _turn_reasoning_off(draft)
    else:
        _put_effort(draft, effort)
    if take_summary(draft) and draft.quirks.reasoning == "parsed":  # Groq
        draft.put("reasoning_format", "parsed")


def _turn_reasoning_off(draft: Draft) -> None:
    match draft.quirks.reasoning:
        case "object":  # OpenRouter
            draft.put("reasoning.enabled", False)
        case "switch":  # DeepSeek
            draft.put("thinking.type", "disabled")
        case "template":  # llama.cpp
            draft.put("chat_template_kwargs.enable_thinking", False)
        case _:
            draft.put("reasoning_effort", "none")


def _put_effort(draft: Draft, effort: str) -> None:
    match draft.quirks.reasoning:
        case "object":  # OpenRouter takes a budget or an effort, not both
            if budget := draft.take("reasoning.thinking_budget"):
                draft.put("reasoning.max_tokens", budget)
            else:
                draft.put("reasoning.effort", effort)
        case "switch":  # DeepSeek
            draft.put("thinking.type", "enabled")
            draft.put("reasoning_effort", effort)
        case "template":  # llama.cpp
            draft.put("chat_template_kwargs.enable_thinking", True)
            draft.put("chat_template_kwargs.reasoning_effort", effort)
        case _:
            draft.put("reasoning_effort", effort)


def _put_format(draft: Draft, format: Json) -> None:
    if draft.forces_a_call and not draft.quirks.format_with_forced_tool:  # xAI
        draft.refuse("config.tool_choice.mode", "with a response_format, no tool would be called")
    if _may_call(draft) and not draft.quirks.format_with_tools:  # Groq
        draft.refuse("config.response_format", "functions and a JSON answer do not go together")
    if format["type"] == "json_object" and not draft.quirks.json_object:  # LM Studio
        reason = "it has no free JSON mode, so the schema of any object is sent"
        draft.adapt("config.response_format", "substituted", reason, "json_object", "json_schema")
        format = {"type": "json_schema", "schema": {"type": "object"}}
    draft.put("response_format.type", format["type"])
    if format["type"] == "json_schema":
        if not draft.quirks.json_schema:
            draft.refuse("config.response_format", "it applies no schema; ask for a json_object")
        is_closed = draft.quirks.closed_formats and format.get("strict")
        format = fit_format(draft, "openai" if is_closed else schema_rules(draft), format)
        draft.put("response_format.json_schema", named_schema(format))


def _may_call(draft: Draft) -> bool:
    has_functions = any(tool["type"] == "function" for tool in draft.body.get("tools", ()))
    return has_functions and draft.body.get("tool_choice") != "none"


def _put_tools(draft: Draft, model: Model) -> None:
    offer = offer_tools(draft, "one", strict=True)
    tools = []
    for tool in offer.tools:
        if isinstance(tool, FunctionTool):
            tools.append({"type": "function", "function": declare_with_strict(tool, "parameters")})
        elif tool.name == "web_search" and model.searches:
            draft.put("web_search_options", builtin_options(draft, tool, {}))
        else:
            kind = builtin_type(draft, tool, {}, own="")
            tools.append({"type": kind, **builtin_options(draft, tool, {})})
    if not tools:  # OpenAI rejects `parallel_tool_calls` with no tools
        draft.untaken.pop("tool_choice.parallel", None)
        return
    if len(tools) > _MOST_TOOLS and model.known and model.family == "gpt" and not _is_routed(draft):
        draft.refuse("tools", f"on Chat the model takes {_MOST_TOOLS} tools, not {len(tools)}")
    draft.body["tools"] = tools
    if offer.allowed:
        draft.body["tool_choice"] = _named_choice(draft, offer)
    elif offer.mode:
        draft.body["tool_choice"] = offer.mode


def _named_choice(draft: Draft, offer: Offer) -> Json:
    if not all(isinstance(tool, FunctionTool) for tool in offer.allowed):
        draft.refuse("config.tool_choice.allowed", "only functions can be chosen")
    named = [{"type": "function", "function": {"name": tool.name}} for tool in offer.allowed]
    if offer.forced:
        return named[0]
    return {"type": "allowed_tools", "allowed_tools": {"mode": offer.mode, "tools": named}}
