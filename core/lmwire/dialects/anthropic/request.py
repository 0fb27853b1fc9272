"""Writes requests for Anthropic's Messages API."""

from typing import Any

from lmwire.dialects.claude import drop_rejected_sampling, put_thinking, take_max_tokens
from lmwire.kit.requests.draft import Draft, Json
from lmwire.kit.requests.history import (
    ANY_SOURCE,
    Accepts,
    Result,
    Turn,
    read_turns,
    state,
    system_text,
)
from lmwire.kit.requests.settings import (
    take_cache_marks,
    take_schema_format,
    take_temperature_up_to_one,
)
from lmwire.kit.requests.tools import declare, offer_tools
from lmwire.vocabulary.parts import MediaPart, TextPart, ThinkingPart, ToolCallPart
from lmwire.vocabulary.request import FunctionTool, Tool

_MEDIA = {"image": ANY_SOURCE, "document": ANY_SOURCE}
_ACCEPTS = Accepts("anthropic", {"user": _MEDIA, "tool": _MEDIA}, "[a-zA-Z0-9_-]+", developer=False)
_PLACES = {
    "top_p": "top_p",
    "top_k": "top_k",
    "stop": "stop_sequences",
    "service_tier": "service_tier",
    "user_id": "metadata.user_id",
}
_BUILTIN_TOOLS = {
    "web_search": "web_search_20250305",
    "web_fetch": "web_fetch_20250910",
    "code_execution": "code_execution_20250825",
}


def write_request(draft: Draft) -> None:
    draft.path = "/v1/messages"
    draft.headers["anthropic-version"] = "2023-06-01"
    draft.body.update(model=draft.request.model, stream=draft.stream)
    drop_rejected_sampling(draft)
    draft.copy(_PLACES)
    draft.put("max_tokens", take_max_tokens(draft, put_thinking(draft)))
    draft.put("temperature", take_temperature_up_to_one(draft))
    if format := take_schema_format(draft):
        draft.put("output_config.format", {"type": "json_schema", "schema": format["schema"]})
    _put_tools(draft)
    _put_messages(draft, read_turns(draft, _ACCEPTS))


def _put_tools(draft: Draft) -> None:
    offer = offer_tools(draft, "one")
    draft.put("tools", [_tool(draft, tool) for tool in offer.tools] or None)
    if offer.forced:
        draft.put("tool_choice", {"type": "tool", "name": offer.forced.name})
    else:
        draft.put("tool_choice.type", "any" if offer.mode == "required" else offer.mode)
    if draft.take("tool_choice.parallel") is False:
        draft.put("tool_choice.disable_parallel_tool_use", True)


def _tool(draft: Draft, tool: Tool) -> Json:
    if isinstance(tool, FunctionTool):
        return declare(tool, "input_schema")
    kind = {**_BUILTIN_TOOLS, **draft.quirks.builtin_tools}.get(tool.name, tool.name)
    return {"type": kind, "name": tool.name, **(tool.config or {})}


def _put_messages(draft: Draft, turns: list[Turn]) -> None:
    lifetime, marked = take_cache_marks(draft, turns)
    mark = {"cache_control": {"type": "ephemeral", **(lifetime or {})}}
    if system := system_text(draft):
        draft.put("system", system if lifetime is None else [_block(TextPart(system)) | mark])
    messages = draft.body["messages"] = []
    for turn in turns:
        blocks = [_block(part) for part in turn.parts]
        if turn.index == marked:
            _mark_last(draft, blocks, mark)
        role = "assistant" if turn.role == "assistant" else "user"
        messages.append({"role": role, "content": blocks})
    _put_container(draft, turns)


def _mark_last(draft: Draft, blocks: list[Json], mark: Json) -> None:
    for at in reversed(range(len(blocks))):
        if blocks[at].get("type") not in ("thinking", "redacted_thinking"):
            blocks[at] = blocks[at] | mark
            return
    draft.adapt("config.cache", "dropped", "a message of nothing but thinking cannot be marked")


def _put_container(draft: Draft, turns: list[Turn]) -> None:
    """Code that is paused, or waits for a tool's result, lives in the latest container."""
    for turn in reversed(turns):
        if turn.continuation and (container := state(turn, "container")):
            draft.put("container", container["id"])
            return


def _block(part: Any) -> Json:
    kind = type(part)
    if kind is TextPart:
        return {"type": "text", "text": part.text}
    if kind is ToolCallPart:
        block = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.input}
        if not part.continuation:
            return block
        caller = state(part, "caller")
        return block | ({"caller": caller} if caller else {}) | _toolset(part)
    if kind is Result:
        return _result(part)
    if kind is dict:
        return dict(part)
    if isinstance(part, MediaPart):
        return _media(part)
    if kind is ThinkingPart:
        if redacted := state(part, "redacted_thinking"):
            return {"type": "redacted_thinking", **redacted}
        if signed := state(part, "thinking_signature"):
            return {"type": "thinking", "thinking": part.text, **signed}
    return {"type": "text", "text": part.text}


def _result(result: Result) -> Json:
    parts = result.content
    plain = len(parts) == 1 and type(parts[0]) is TextPart
    content = parts[0].text if plain else [_block(part) for part in parts]
    block = {"type": "tool_result", "tool_use_id": result.id, "content": content}
    block |= _toolset(result.call)
    return block | {"is_error": True} if result.is_error else block


def _toolset(call: ToolCallPart | None) -> Json:
    """A call to a member of a toolset names the set, and so must its result."""
    return (call and call.continuation and state(call, "toolset")) or {}


def _media(part: Any) -> Json:
    if part.url is not None:
        source = {"type": "url", "url": part.url}
    elif part.file_id is not None:
        source = {"type": "file", "file_id": part.file_id}
    elif part.media_type.startswith("text/"):  # base64 is for images and PDFs only
        text = part.bytes.decode(errors="replace")
        source = {"type": "text", "media_type": "text/plain", "data": text}
    else:
        source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    return {"type": part.type, "source": source}
