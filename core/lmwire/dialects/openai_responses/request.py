"""Writes requests for OpenAI's Responses API."""

from lmwire.dialects.openai import SYSTEM, named_schema, put_caching
from lmwire.dialects.openai_responses.input_items import ACCEPTS, write_items
from lmwire.kit.requests.draft import Draft, Json
from lmwire.kit.requests.history import Turn, read_turns, system_text
from lmwire.kit.requests.settings import take_effort
from lmwire.kit.requests.tools import declare, offer_tools
from lmwire.vocabulary.parts import TextPart
from lmwire.vocabulary.request import FunctionTool, Tool

_PLACES = {
    "max_tokens": "max_output_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "store": "store",
    "service_tier": "service_tier",
    "user_id": "safety_identifier",
    "logprobs": "top_logprobs",
    "reasoning.summary": "reasoning.summary",
    "tool_choice.parallel": "parallel_tool_calls",
}
_BUILTIN_TOOLS = {"code_execution": "code_interpreter", "computer_use": "computer_use_preview"}


def write_request(draft: Draft) -> None:
    draft.path = "/responses"
    draft.body.update(model=draft.request.model, stream=draft.stream)
    turns = read_turns(draft, ACCEPTS)
    marked = put_caching(draft, turns)
    _put_tools(draft)
    draft.copy(_PLACES)
    effort = take_effort(draft)
    draft.put("reasoning.effort", "none" if effort == "off" else effort)
    if "top_logprobs" in draft.body:
        draft.put("include", ["message.output_text.logprobs"])
    if format := draft.take("response_format"):
        schema = named_schema(format) if format["type"] == "json_schema" else {}
        draft.put("text.format", {"type": format["type"], **schema})
    system = system_text(draft)
    if marked == SYSTEM:  # `instructions` is a bare string, with no room for a mark
        turns.insert(0, Turn(SYSTEM, "developer", [TextPart(system)]))
    else:
        draft.put("instructions", system or None)
    draft.put("input", write_items(draft, turns, marked))


def _put_tools(draft: Draft) -> None:
    offer = offer_tools(draft, "subset")
    draft.put("tools", [_tool(draft, tool) for tool in offer.tools] or None)
    written = [_tool(draft, tool) for tool in offer.allowed]
    named = [
        {k: tool[k] for k in ("type", "name", "server_label") if k in tool} for tool in written
    ]
    if named and not offer.forced:
        draft.put("tool_choice", {"type": "allowed_tools", "mode": offer.mode, "tools": named})
    else:
        draft.put("tool_choice", named[0] if named else offer.mode)


def _tool(draft: Draft, tool: Tool) -> Json:
    if isinstance(tool, FunctionTool):
        return {"type": "function", **declare(tool, "parameters")}
    kind = {**_BUILTIN_TOOLS, **draft.quirks.builtin_tools}.get(tool.name, tool.name)
    required = {"container": {"type": "auto"}} if kind == "code_interpreter" else {}
    return {"type": kind, **required, **(tool.config or {})}
