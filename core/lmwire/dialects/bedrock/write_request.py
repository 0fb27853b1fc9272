"""Writes requests for Bedrock's Converse API."""

from lmwire.dialects.bedrock.write_messages import Messages, read_conversation
from lmwire.dialects.models import Model, model_of
from lmwire.dialects.write_request.builtins import builtin_options, builtin_type
from lmwire.dialects.write_request.claude import format_schema, put_thinking, tool_schema
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.effort import take_model_effort
from lmwire.dialects.write_request.settings import (
    path_segment,
    take_schema_format,
    take_service_tier,
    take_temperature_up_to_one,
)
from lmwire.dialects.write_request.tools import declare_with_strict, offer_tools
from lmwire.dialects.write_request.turns import Turn
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.request import FunctionTool, Tool

_PLACES = {
    "top_p": "inferenceConfig.topP",
    "stop": "inferenceConfig.stopSequences",
}
_TIERS = {"standard": "default", "standard_only": "default", "auto": None, "scale": None}
_OWN = "additionalModelRequestFields."  # what Converse hands to the model untouched
_NOVA_TOOLS = {"web_search": "nova_grounding", "code_execution": "nova_code_interpreter"}


def write_request(draft: Draft) -> None:
    """Fill in `draft` for Converse."""
    model = model_of(draft)
    method = "converse-stream" if draft.stream else "converse"
    draft.path = f"/model/{path_segment(draft, draft.request.model)}/{method}"
    turns = read_conversation(draft, model)
    _put_model_fields(draft, model, turns)
    draft.copy(_PLACES)
    draft.put("serviceTier.type", take_service_tier(draft, _TIERS))
    draft.put("inferenceConfig.maxTokens", draft.take("max_tokens"))
    draft.put("inferenceConfig.temperature", take_temperature_up_to_one(draft))
    if format := take_schema_format(draft):
        _put_format(draft, format)
    _put_tools(draft, model, turns)
    Messages(draft, model).put(turns)


def _put_model_fields(draft: Draft, model: Model, turns: list[Turn]) -> None:
    if model.family == "claude":  # with no limit, Bedrock would stop it at 4,096 tokens
        draft.put("inferenceConfig.maxTokens", put_thinking(draft, model, turns, _OWN))
        draft.put(_OWN + "top_k", draft.take("top_k"))
    elif model.family == "gpt":
        effort = take_model_effort(draft, model)
        draft.put(_OWN + "reasoning.effort", "none" if effort == "off" else effort)
    elif model.family == "gpt-oss":
        draft.put(_OWN + "reasoning_effort", take_model_effort(draft, model))
    elif model.family == "nova":
        draft.put(_OWN + "inferenceConfig.topK", draft.take("top_k"))
        if (effort := take_model_effort(draft, model)) not in (None, "off"):
            draft.put(_OWN + "reasoningConfig", {"type": "enabled", "maxReasoningEffort": effort})


def _put_format(draft: Draft, format: Json) -> None:
    schema = json_text(format_schema(draft, format))
    named = {"name": format.get("name") or "response", "schema": schema}
    draft.put("outputConfig.textFormat.type", "json_schema")
    draft.put("outputConfig.textFormat.structure.jsonSchema", named)


def _put_tools(draft: Draft, model: Model, turns: list[Turn]) -> None:
    choice = draft.request.config.tool_choice
    forbidden = choice is not None and choice.mode == "none"  # which Converse cannot say
    offer = offer_tools(draft, "nothing" if forbidden else "one", strict=True)
    if not offer.tools and any(turn.role == "tool" for turn in turns):
        field = "config.tool_choice.mode" if forbidden else "tools"
        draft.refuse(field, "a conversation that has tool results must keep offering its tools")
    draft.put("toolConfig.tools", [_tool(draft, model, tool) for tool in offer.tools] or None)
    if offer.forced:
        draft.put("toolConfig.toolChoice.tool.name", offer.forced.name)
    elif offer.mode == "required":
        draft.put("toolConfig.toolChoice.any", {})


def _tool(draft: Draft, model: Model, tool: Tool) -> Json:
    if not isinstance(tool, FunctionTool):
        types = _NOVA_TOOLS if model.family in ("nova", None) else {}
        name = builtin_type(draft, tool, types, r"nova_\w+")
        return {"systemTool": {"name": name, **builtin_options(draft, tool, {})}}
    schema = {"json": tool_schema(draft, tool)}
    return {"toolSpec": declare_with_strict(tool, "inputSchema", schema)}
