"""A conversation as the items of a request's `input`."""

from collections.abc import Mapping, Sequence
from typing import Any

from lmwire.dialects.models import Model
from lmwire.dialects.openai_responses.write_earlier import write_answer
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.openai import (
    CACHE_MARK,
    FOREIGN_FILE_ID,
    file_fields,
    media_url,
    result_output,
)
from lmwire.dialects.write_request.turns import ANY_SOURCE, Accepts, Result, Turn, state
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import ContinuationState, DataPart, TextPart

_FILES = dict.fromkeys(("image", "document", "binary"), ANY_SOURCE)
_MEDIA: dict[str, Mapping[str, Sequence[str]]] = {
    "developer": _FILES,
    "tool": {**_FILES, "audio": ("data", "file_id")},
    "user": {**_FILES, "audio": ("data", "file_id"), "video": ("file_id",)},
}
# Calls whose answer is not "<type>_output" with a "call_id": its type, and its key for the id.
_OUTPUTS = {
    "tool_search_call": ("tool_search_output", "call_id"),
    "mcp_approval_request": ("mcp_approval_response", "approval_request_id"),
}


def accepts(draft: Draft, model: Model) -> Accepts:
    """What this wire takes in a conversation with `model`."""
    extensions = draft.request.config.extensions or {}
    return Accepts(
        "openai",
        _MEDIA,
        ".{1,64}",
        detail=True,
        file_names=True,
        foreign_file_id=FOREIGN_FILE_ID,
        unsigned_thinking=model.open_weights or draft.quirks.thinking_field == "content",
        stored_calls="previous_response_id" in extensions or "conversation" in extensions,
        trusts=_may_be_openais if model.family == "gpt" else None,
        family=model.family,
    )


def _may_be_openais(kept: ContinuationState) -> bool:
    """Only open models show their reasoning as `content`, and OpenAI rejects an item with any."""
    return kept.kind != "reasoning_item" or "content" not in kept.data


def write_items(draft: Draft, turns: list[Turn], marked: Turn | None) -> list[Json]:
    """The request's `input`, with a cache mark at the end of the turn `marked`."""
    items: list[Json] = []
    for turn in turns:
        if turn.role == "assistant":
            items += write_answer(draft, turn)
        elif turn.role == "tool":
            for result in turn.parts:
                items.append(_output(draft, result))
        else:
            content = [_block(part) for part in turn.parts]
            if turn is marked:
                content[-1] |= CACHE_MARK
            items.append({"type": "message", "role": turn.role, "content": content})
    return items


def _block(part: Any) -> Json:
    if type(part) is TextPart:
        return {"type": "input_text", "text": part.text}
    if part.type == "image":
        return {"type": "input_image", **_image(part), "detail": part.detail or "auto"}
    if part.type == "audio":
        source = {"file_id": part.file_id} if part.file_id else {"audio_url": media_url(part)}
        return {"type": "input_audio", **source}
    if part.type == "video":
        return {"type": "input_video_reference", "execution": "server", "file_id": part.file_id}
    return {"type": "input_file", **file_fields(part)}


def _image(part: Any) -> Json:
    return {"file_id": part.file_id} if part.file_id else {"image_url": media_url(part)}


def _output(draft: Draft, result: Result) -> Json:
    envelope = result.call and result.call.continuation and state(result.call, "call_item")
    if not envelope:
        output = result_output(result, _block)
        return {"type": "function_call_output", "call_id": result.id, "output": output}
    kind = envelope.get("type", "function_call")
    answer, id_key = _OUTPUTS.get(kind) or (f"{kind}_output", "call_id")
    item: Json = {"type": answer, id_key: result.id}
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
