"""Writes requests for Chat Completions. How each server differs is in its provider's row."""

from typing import Any

from lmwire.dialects.openai import (
    CACHE_MARK,
    SYSTEM,
    address,
    file_fields,
    named_schema,
    put_caching,
    result_output,
)
from lmwire.jsontext.text import json_text
from lmwire.kit.provider import Quirks
from lmwire.kit.requests.draft import Draft, Json
from lmwire.kit.requests.history import Accepts, Turn, read_turns, state, system_text
from lmwire.kit.requests.media import extension
from lmwire.kit.requests.settings import put_logprobs, take_effort, take_summary
from lmwire.kit.requests.tools import declare, offer_tools
from lmwire.vocabulary.parts import TextPart, ThinkingPart, ToolCallPart
from lmwire.vocabulary.request import FunctionTool, Tool

_SOURCES = {"image": ("data", "url"), "audio": ("data",), "document": ("data", "file_id")}
_SAME = ("max_tokens", "temperature", "top_p", "stop", "seed", "store", "service_tier")
_PLACES = {
    **{name: name for name in (*_SAME, "frequency_penalty", "presence_penalty")},
    "user_id": "user",
    "tool_choice.parallel": "parallel_tool_calls",
}


def write_request(draft: Draft) -> None:
    quirks = draft.quirks
    draft.path = "/chat/completions"
    draft.body["model"] = draft.request.model
    draft.put("stream", draft.stream or None)
    draft.put("stream_options.include_usage", (draft.stream and quirks.stream_usage) or None)
    turns = read_turns(draft, _accepts(quirks))
    marked = put_caching(draft, turns) if quirks.cache_hints else None
    _put_tools(draft)
    draft.copy(_PLACES)
    put_logprobs(draft, "logprobs", "top_logprobs")
    _put_reasoning(draft)
    _put_format(draft)
    if system := system_text(draft):
        turns.insert(0, Turn(SYSTEM, "system", [TextPart(system)]))
    draft.put("messages", _messages(turns, quirks, marked))


def _accepts(quirks: Quirks) -> Accepts:
    kinds = {"user": quirks.media, "tool": quirks.result_media}
    media = {role: {kind: _SOURCES.get(kind, ()) for kind in kinds[role]} for role in kinds}
    return Accepts("openai_chat", media, detail=True)


def _put_reasoning(draft: Draft) -> None:
    style, effort = draft.quirks.reasoning, take_effort(draft)
    if effort is None:
        return
    on = effort != "off"
    if style == "object":
        draft.put("reasoning", {"effort": effort} if on else {"enabled": False})
    elif style == "switch":
        draft.put("thinking.type", "enabled" if on else "disabled")
        draft.put("reasoning_effort", effort if on else None)
    elif style == "template":
        draft.put("chat_template_kwargs.enable_thinking", on)
        draft.put("chat_template_kwargs.reasoning_effort", effort if on else None)
    else:
        draft.put("reasoning_effort", effort if on else "none")
    if take_summary(draft) and style == "parsed":
        draft.put("reasoning_format", "parsed")


def _put_format(draft: Draft) -> None:
    if not (format := draft.take("response_format")):
        return
    choice = draft.request.config.tool_choice
    if choice and choice.mode == "required" and not draft.quirks.format_with_forced_tool:
        draft.refuse("config.tool_choice.mode", "with a response_format, no tool would be called")
    draft.put("response_format.type", format["type"])
    if format["type"] == "json_schema":
        if not draft.quirks.json_schema:
            draft.refuse("config.response_format", "it applies no schema; ask for a json_object")
        draft.put("response_format.json_schema", named_schema(format))


def _put_tools(draft: Draft) -> None:
    offer = offer_tools(draft, "one")
    draft.put("tools", [_tool(draft, tool) for tool in offer.tools] or None)
    if not all(isinstance(tool, FunctionTool) for tool in offer.allowed):
        draft.refuse("config.tool_choice.allowed", "only functions can be chosen")
    named = [{"type": "function", "function": {"name": tool.name}} for tool in offer.allowed]
    if named and not offer.forced:
        subset = {"mode": offer.mode, "tools": named}
        draft.put("tool_choice", {"type": "allowed_tools", "allowed_tools": subset})
    else:
        draft.put("tool_choice", named[0] if named else offer.mode)


def _tool(draft: Draft, tool: Tool) -> Json:
    if isinstance(tool, FunctionTool):
        return {"type": "function", "function": declare(tool, "parameters")}
    written = {"type": draft.quirks.builtin_tools.get(tool.name), **(tool.config or {})}
    if written["type"] is None:
        draft.refuse(f"tools[{tool.name}]", "it has no such builtin tool")
    return written


def _messages(turns: list[Turn], quirks: Quirks, marked: int | None) -> list[Json]:
    messages = []
    for turn in turns:
        role, parts = turn.role, turn.parts
        if role == "assistant":
            messages.append(_answer(turn, quirks))
        elif role == "tool":
            for result in parts:
                output = result_output(result, _block)
                messages.append({"role": role, "tool_call_id": result.id, "content": output})
        else:
            plain = len(parts) == 1 and type(parts[0]) is TextPart and turn.index != marked
            content = parts[0].text if plain else [_block(part) for part in parts]
            if turn.index == marked:
                content[-1] |= CACHE_MARK
            # Many servers know no developer role, and OpenAI takes "system" for it.
            messages.append({"role": role if role == "user" else "system", "content": content})
    return messages


def _answer(turn: Turn, quirks: Quirks) -> Json:
    texts, thoughts, calls = [], [], []
    for part in turn.parts:
        if type(part) is ToolCallPart:
            calls.append(_call(part))
        elif type(part) is ThinkingPart:
            thoughts.append(part.text)
        else:
            texts.append(part.text)
    text, thinking = "".join(texts), "\n".join(thoughts)
    message: Json = {"role": "assistant"}
    if details := state(turn, "reasoning_details"):
        message["reasoning_details"] = details["details"]
    elif quirks.thinking_field and (thinking or quirks.needs_thinking):
        message[quirks.thinking_field] = thinking
    elif thinking:
        text = f"{thinking}\n{text}" if text else thinking
    message["content"] = text or (None if calls else "")
    if calls:
        message["tool_calls"] = calls
    if extra := state(turn, "extra_content"):
        message["extra_content"] = extra
    return message


def _call(call: ToolCallPart) -> Json:
    written: Json
    if call.continuation and state(call, "call_item"):
        written = {"id": call.id, "type": "custom", "custom": {"name": call.name, **call.input}}
    else:
        function = {"name": call.name, "arguments": json_text(call.input)}
        written = {"id": call.id, "type": "function", "function": function}
    if call.continuation and (extra := state(call, "extra_content")):
        written["extra_content"] = extra
    return written


def _block(part: Any) -> Json:
    if part.type == "text":
        return {"type": "text", "text": part.text}
    if part.type == "image":
        detail = {"detail": part.detail} if part.detail else {}
        return {"type": "image_url", "image_url": {"url": address(part), **detail}}
    if part.type == "audio":
        return {
            "type": "input_audio",
            "input_audio": {"data": part.data, "format": extension(part)},
        }
    return {"type": "file", "file": file_fields(part)}
