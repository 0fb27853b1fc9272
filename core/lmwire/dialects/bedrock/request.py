"""Writes requests for Bedrock's Converse API."""

from typing import Any

from lmwire.dialects.claude import drop_rejected_sampling, put_thinking, take_max_tokens
from lmwire.dialects.models import bedrock_family
from lmwire.jsontext.text import json_text
from lmwire.kit.requests.draft import Draft, Json
from lmwire.kit.requests.history import Accepts, Result, Turn, read_turns, state, system_text
from lmwire.kit.requests.media import extension
from lmwire.kit.requests.settings import (
    path_segment,
    take_cache_marks,
    take_effort,
    take_schema_format,
    take_temperature_up_to_one,
)
from lmwire.kit.requests.tools import declare, offer_tools
from lmwire.vocabulary.parts import MediaPart, TextPart, ThinkingPart, ToolCallPart
from lmwire.vocabulary.request import FunctionTool, Tool

_MEDIA = dict.fromkeys(("image", "document", "video"), ("data", "url"))
_ACCEPTS = Accepts(
    "bedrock",
    {"user": {**_MEDIA, "audio": ("data", "url")}, "tool": _MEDIA},
    "[a-zA-Z0-9_-]{1,64}",
    developer=False,
)
_PLACES = {
    "top_p": "inferenceConfig.topP",
    "stop": "inferenceConfig.stopSequences",
    "service_tier": "serviceTier.type",
}
_OWN = "additionalModelRequestFields."  # what Converse hands to the model untouched
_FULL_FAMILIES = ("claude", "nova", "nova-2")  # only these take cache points and result statuses


def write_request(draft: Draft) -> None:
    model = draft.request.model
    draft.path = f"/model/{path_segment(draft, model)}/converse{'-stream' if draft.stream else ''}"
    family = bedrock_family(model)
    drop_rejected_sampling(draft)
    draft.copy(_PLACES)
    _put_model_fields(draft, family)
    draft.put("inferenceConfig.maxTokens", draft.take("max_tokens"))
    draft.put("inferenceConfig.temperature", take_temperature_up_to_one(draft))
    if format := take_schema_format(draft):
        schema = {"name": format.get("name") or "response", "schema": json_text(format["schema"])}
        draft.put(
            "outputConfig.textFormat", {"type": "json_schema", "structure": {"jsonSchema": schema}}
        )
    turns = read_turns(draft, _ACCEPTS)
    _put_tools(draft, turns)
    _Messages(draft, family in _FULL_FAMILIES).put(turns)


def _put_model_fields(draft: Draft, family: str | None) -> None:
    if family == "claude":
        draft.put(_OWN + "top_k", draft.take("top_k"))
        if budget := put_thinking(draft, _OWN):
            draft.put("inferenceConfig.maxTokens", take_max_tokens(draft, budget))
    elif family == "gpt":
        effort = take_effort(draft, ("off", "low", "medium", "high", "xhigh", "max"))
        draft.put(_OWN + "reasoning.effort", "none" if effort == "off" else effort)
    elif family == "gpt-oss":
        draft.put(_OWN + "reasoning_effort", take_effort(draft, ("low", "medium", "high")))
    elif family is not None:
        draft.put(_OWN + "inferenceConfig.topK", draft.take("top_k"))
    if family == "nova-2":
        effort = take_effort(draft, ("off", "low", "medium", "high"))
        if effort not in (None, "off"):
            draft.put(_OWN + "reasoningConfig", {"type": "enabled", "maxReasoningEffort": effort})


def _put_tools(draft: Draft, turns: list[Turn]) -> None:
    choice = draft.request.config.tool_choice
    forbidden = choice is not None and choice.mode == "none"  # which Converse cannot say
    offer = offer_tools(draft, "nothing" if forbidden else "one")
    if not offer.tools and any(turn.role == "tool" for turn in turns):
        field = "config.tool_choice.mode" if forbidden else "tools"
        draft.refuse(field, "a conversation that has tool results must keep offering its tools")
    draft.put("toolConfig.tools", [_tool(tool) for tool in offer.tools] or None)
    if offer.forced:
        draft.put("toolConfig.toolChoice.tool.name", offer.forced.name)
    elif offer.mode == "required":
        draft.put("toolConfig.toolChoice.any", {})


def _tool(tool: Tool) -> Json:
    if isinstance(tool, FunctionTool):
        return {"toolSpec": declare(tool, "inputSchema", {"json": tool.parameters})}
    names = {"web_search": "nova_grounding", "code_execution": "nova_code_interpreter"}
    return {"systemTool": {"name": names.get(tool.name, tool.name), **(tool.config or {})}}


class _Messages:
    def __init__(self, draft: Draft, full: bool) -> None:
        self._draft, self._full = draft, full
        self._documents = 0

    def put(self, turns: list[Turn]) -> None:
        draft = self._draft
        lifetime, marked = take_cache_marks(draft, turns) if self._full else (None, None)
        mark = [] if lifetime is None else [{"cachePoint": {"type": "default", **lifetime}}]
        if system := system_text(draft):
            draft.put("system", [{"text": system}, *mark])
        messages: list[Json] = []
        for turn in turns:
            role = "assistant" if turn.role == "assistant" else "user"
            if not messages or messages[-1]["role"] != role:  # roles must alternate
                messages.append({"role": role, "content": []})
            content = messages[-1]["content"]
            for part in turn.parts:
                if type(part) is not TextPart or not part.text.isspace():
                    content.append(self._block(part))
                elif content and "text" in content[-1]:  # a blank block is an error
                    content[-1]["text"] += part.text
            if turn.index == marked:
                content += mark
        draft.put("messages", messages)

    def _block(self, part: Any) -> Json:
        kind = type(part)
        if kind is TextPart:
            return {"text": part.text}
        if kind is ToolCallPart:
            return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.input}}
        if kind is Result:
            content = [self._block(p) for p in (part.content if self._full else part.marked())]
            status = {"status": "error"} if part.is_error and self._full else {}
            return {"toolResult": {"toolUseId": part.id, "content": content, **status}}
        if kind is dict:
            return dict(part)
        if isinstance(part, MediaPart):
            return self._media(part)
        if kind is ThinkingPart:
            if redacted := state(part, "redacted_thinking"):
                return {"reasoningContent": {"redactedContent": redacted["data"]}}
            if signed := state(part, "thinking_signature"):
                return {"reasoningContent": {"reasoningText": {"text": part.text, **signed}}}
        return {"text": part.text}

    def _media(self, part: Any) -> Json:
        if part.url is not None and not part.url.startswith("s3://"):
            self._draft.refuse(f"messages[*].parts[{part.type}]", "give it as data or an s3:// url")
        source = {"s3Location": {"uri": part.url}} if part.url else {"bytes": part.data}
        media = {"format": extension(part).replace("3gpp", "three_gp"), "source": source}
        if part.type == "document":  # each needs a name of its own
            self._documents += 1
            media["name"] = f"Document {self._documents}"
        return {part.type: media}
