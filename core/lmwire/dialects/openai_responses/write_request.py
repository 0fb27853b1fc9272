"""Writes requests for OpenAI's Responses API."""

from lmwire.dialects.openai_responses.write_input import accepts, write_items
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.fit_tools import fit_format, fit_tools
from lmwire.dialects.write_request.history import read_turns
from lmwire.dialects.write_request.limits import fit_max_tokens, fit_sampling
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.openai import (
    SYSTEM,
    fit_account_settings,
    named_schema,
    needs_json_word,
    put_caching,
    says_json,
    schema_rules,
    with_system_turn,
)
from lmwire.dialects.write_request.settings import EFFORTS, take_model_effort
from lmwire.dialects.write_request.tools import builtin_options, builtin_type, declare, offer_tools
from lmwire.dialects.write_request.turns import Turn
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import VideoPart
from lmwire.vocabulary.request import FunctionTool, Tool

_PLACES = {
    "max_tokens": "max_output_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "store": "store",
    "service_tier": "service_tier",
    "user_id": "safety_identifier",
    "logprobs": "top_logprobs",
    "tool_choice.parallel": "parallel_tool_calls",
}
_BUILTIN_TOOLS = {
    "web_search": "web_search",
    "code_execution": "code_interpreter",
    "computer_use": "computer_use_preview",
}
_LEAST_TOKENS = 16
_NEED_EFFORT = ("web_search", "file_search", "code_interpreter", "image_generation")
_OWN_TOOL = r"(?!.*_\d{8}|google_|url_context|nova_)[a-z0-9_:]+"  # any but another wire's
_SEARCH_OPTIONS = {"allowed_domains": "filters.allowed_domains", "user_location": "user_location"}


def write_request(draft: Draft) -> None:
    """Fill in `draft` for the Responses API."""
    model, body = draft.model, draft.body
    draft.path = "/responses"
    body["model"], body["stream"] = draft.request.model, draft.stream
    fit_tools(draft, schema_rules(draft))
    turns = with_system_turn(draft, read_turns(draft, accepts(draft, model)))
    marked = put_caching(draft, model, turns)
    _put_tools(draft)
    if VideoPart in [type(part) for turn in turns if turn.role == "user" for part in turn.parts]:
        _put_video_tool(draft)
    if draft.untaken:
        _put_settings(draft, model)
    if _has_instructions(draft, turns, marked):
        body["instructions"] = turns.pop(0).texts()[0]
    body["input"] = write_items(draft, turns, marked)


def _put_settings(draft: Draft, model: Model) -> None:
    effort = _put_reasoning(draft, model) if draft.request.config.reasoning else None
    fit_sampling(draft, effort)
    fit_account_settings(draft)
    fit_max_tokens(draft, _LEAST_TOKENS if draft.has_openai_limits else 1)
    draft.copy(_PLACES)
    _put_include(draft, model)
    if format := draft.take("response_format"):
        format = fit_format(draft, schema_rules(draft), format)
        schema = named_schema(format) if format["type"] == "json_schema" else {}
        draft.put("text.format", {"type": format["type"], **schema})


def _has_instructions(draft: Draft, turns: list[Turn], marked: Turn | None) -> bool:
    """Whether the system prompt goes in `instructions`, rather than as the first item."""
    if turns[0].index != SYSTEM or turns[0] is marked:  # that field has no room for a mark
        return False
    return not needs_json_word(draft) or says_json(turns[1:])  # OpenAI looks only in `input`


def _put_reasoning(draft: Draft, model: Model) -> str | None:
    """Returns the effort that is sent."""
    effort = take_model_effort(draft, model, _efforts(draft, model))
    draft.put("reasoning.effort", "none" if effort == "off" else effort)
    if model.can_think:
        draft.put("reasoning.summary", draft.take("reasoning.summary"))
    return effort


def _efforts(draft: Draft, model: Model) -> tuple[str, ...]:
    """GPT-5 rejects the effort "minimal" together with the tools that OpenAI runs."""
    if model.family != "gpt" or "minimal" not in (model.efforts or ()):
        return EFFORTS
    if any(tool["type"].startswith(_NEED_EFFORT) for tool in draft.body.get("tools", ())):
        return EFFORTS[2:]
    return EFFORTS


def _put_include(draft: Draft, model: Model) -> None:
    include = []
    if "top_logprobs" in draft.body:
        include.append("message.output_text.logprobs")
    if draft.request.config.store is False and model.family == "gpt" and model.can_think:
        include.append("reasoning.encrypted_content")  # or the next turn could not have it back
    draft.put("include", include or None)


def _put_video_tool(draft: Draft) -> None:
    """The model sees a video only through this tool."""
    tools = draft.body.setdefault("tools", [])
    if any(tool["type"] == "function" for tool in tools):
        draft.refuse("messages[*].parts[video]", "it reads no video while functions are offered")
    if not any(tool["type"] == "video_read" for tool in tools):
        tools.append({"type": "video_read", "execution": "server"})


def _put_tools(draft: Draft) -> None:
    offer = offer_tools(draft, "subset", strict=True)
    if not offer.tools:
        return
    draft.body["tools"] = [_tool(draft, tool) for tool in offer.tools]
    if offer.forced:
        draft.put("tool_choice", _reference(draft, offer.forced))
    elif offer.allowed:
        named = [_reference(draft, tool) for tool in offer.allowed]
        draft.put("tool_choice", {"type": "allowed_tools", "mode": offer.mode, "tools": named})
    else:
        draft.put("tool_choice", offer.mode)


def _reference(draft: Draft, tool: Tool) -> Json:
    """The fields by which a tool choice names a tool."""
    written = _tool(draft, tool)
    return {key: written[key] for key in ("type", "name", "server_label") if key in written}


def _tool(draft: Draft, tool: Tool) -> Json:
    if isinstance(tool, FunctionTool):
        # Unless it is told otherwise, this wire is strict and makes every parameter required.
        return {"type": "function", **declare(tool, "parameters"), "strict": bool(tool.strict)}
    kind = builtin_type(draft, tool, _BUILTIN_TOOLS, _OWN_TOOL)
    required = {"container": {"type": "auto"}} if kind == "code_interpreter" else {}
    return {"type": kind, **required, **builtin_options(draft, tool, _SEARCH_OPTIONS)}
