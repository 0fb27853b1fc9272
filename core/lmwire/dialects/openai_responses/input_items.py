"""A conversation as the items of a request's `input`."""

from typing import Any

from lmwire.dialects.openai import CACHE_MARK, address, file_fields, result_output
from lmwire.jsontext.text import json_text
from lmwire.kit.requests.draft import Draft, Json
from lmwire.kit.requests.history import ANY_SOURCE, Accepts, Result, Turn, state
from lmwire.vocabulary.parts import DataPart, RefusalPart, TextPart, ThinkingPart, ToolCallPart

_MEDIA = dict.fromkeys(("image", "document", "binary"), ANY_SOURCE)
ACCEPTS = Accepts(
    "openai", dict.fromkeys(("user", "developer", "tool"), _MEDIA), ".{1,64}", detail=True
)
_ANSWER = {"type": "message", "role": "assistant"}  # llama.cpp needs the type
# Calls whose answer is not "<type>_output" with a "call_id": its type, and its key for the id.
_OUTPUTS = {
    "tool_search_call": ("tool_search_output", "call_id"),
    "mcp_approval_request": ("mcp_approval_response", "approval_request_id"),
}


def write_items(draft: Draft, turns: list[Turn], marked: int | None) -> list[Json]:
    items: list[Json] = []
    for turn in turns:
        if turn.role == "assistant":
            items += _answer(draft, turn)
        elif turn.role == "tool":
            items += [_output(draft, result) for result in turn.parts]
        else:
            content = [_block(part) for part in turn.parts]
            if turn.index == marked:
                content[-1] |= CACHE_MARK
            items.append({"role": turn.role, "content": content})
    return items


def _block(part: Any) -> Json:
    if type(part) is TextPart:
        return {"type": "input_text", "text": part.text}
    if part.type != "image":
        return {"type": "input_file", **file_fields(part)}
    return {
        "type": "input_image",
        **_image(part),
        **({"detail": part.detail} if part.detail else {}),
    }


def _image(part: Any) -> Json:
    return {"file_id": part.file_id} if part.file_id else {"image_url": address(part)}


def _answer(draft: Draft, turn: Turn) -> list[Json]:
    items: list[Json] = []
    message: Json = {}  # the last one, which the next text may join
    fields: Json = {}  # from its state
    for part in turn.parts:
        kind = type(part)
        if kind is ToolCallPart:
            items.append(_call(part))
        elif kind is dict:
            items.append(part)
        elif kind is ThinkingPart and (kept := state(part, "reasoning_item")):
            items.append(_reasoning(draft, part.text, kept))
        else:
            own = (part.continuation and state(part, "message_phase")) or {}
            if not items or items[-1] is not message or own != fields:
                message, fields = {**_ANSWER, "content": [], **own}, own
                if items and items[-1].get("type") == "reasoning":  # the two ids go as a pair
                    message |= state(part, "message_id") or {}
                items.append(message)
            said = {"type": "output_text", "text": part.text}
            refused = kind is RefusalPart
            message["content"].append(
                {"type": "refusal", "refusal": part.text} if refused else said
            )
    if items[-1].get("type") == "reasoning":  # a turn cut short; some item must follow this one
        items.append({**_ANSWER, "content": [{"type": "output_text", "text": ""}]})
    return items


def _reasoning(draft: Draft, text: str, kept: Json) -> Json:
    """Hosts of open models want the reasoning itself back; OpenAI, only its summary (MAP-7.8)."""
    item = {"type": "reasoning", **kept, "summary": []}
    if text and ("content" in kept or draft.quirks.thinking_field == "content"):
        item["content"] = [{"type": "reasoning_text", "text": text}]
    elif text:
        item["summary"] = [{"type": "summary_text", "text": text}]
    return item


def _call(call: ToolCallPart) -> Json:
    envelope = state(call, "call_item") or {}
    if envelope.get("type", "function_call") != "function_call":
        return envelope | call.input | ({"call_id": call.id} if "call_id" in envelope else {})
    arguments = json_text(call.input)
    return {
        "type": "function_call",
        "call_id": call.id,
        "name": call.name,
        "arguments": arguments,
        **envelope,
    }


def _output(draft: Draft, result: Result) -> Json:
    envelope = (result.call and state(result.call, "call_item")) or {}
    kind = envelope.get("type", "function_call")
    answer, id_key = _OUTPUTS.get(kind) or (f"{kind}_output", "call_id")
    item: Json = {"type": answer, id_key: result.id}
    if envelope:
        item |= {key: envelope[key] for key in ("caller", "execution") if envelope.get(key)}
    if kind in ("function_call", "custom_tool_call"):
        item["output"] = result_output(result, _block)
        return item
    return item | _special_output(draft, kind, result)


def _special_output(draft: Draft, kind: str, result: Result) -> Json:
    """These answers have fields of their own, which one DataPart can always give."""
    given, media = result.given.content, result.media()
    if len(given) == 1 and type(given[0]) is DataPart and isinstance(given[0].value, dict):
        return given[0].value
    if kind == "apply_patch_call" and not media:
        return {"status": "failed" if result.is_error else "completed", "output": result.text()}
    if kind == "local_shell_call" and not media:
        return {"output": result.marked_text()}
    if kind == "computer_call" and [p.type for p in given] == ["image"] and not result.is_error:
        return {"output": {"type": "computer_screenshot", **_image(given[0])}}
    reason = f"answer a {kind} with one DataPart that holds the fields of its output item"
    return draft.refuse(f"messages[*].tool_result[{result.id}]", reason)
