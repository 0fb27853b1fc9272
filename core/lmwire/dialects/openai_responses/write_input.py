"""A conversation as the items of a request's `input`."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.history import drop_thinking
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.openai import (
    CACHE_MARK,
    FOREIGN_FILE_ID,
    file_fields,
    media_url,
    result_output,
)
from lmwire.dialects.write_request.turns import ANY_SOURCE, Accepts, Content, Result, Turn, state
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.parts import (
    ContinuationState,
    DataPart,
    ImagePart,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)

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
    is_stored = "previous_response_id" in extensions or "conversation" in extensions
    takes_thinking = model.open_weights or draft.quirks.thinking_field == "content"
    return _accepts(model.family, takes_thinking, is_stored)


@cache
def _accepts(family: str | None, takes_thinking: bool, is_stored: bool) -> Accepts:
    return Accepts(
        "openai",
        _MEDIA,
        ".{1,64}",
        detail=True,
        file_names=True,
        foreign_file_id=FOREIGN_FILE_ID,
        unsigned_thinking=takes_thinking,
        stored_calls=is_stored,
        trusts=_may_be_openais if family == "gpt" else None,
        family=family,
    )


def _may_be_openais(kept: ContinuationState) -> bool:
    """Only open models show their reasoning as `content`, and OpenAI rejects an item with any."""
    return kept.kind != "reasoning_item" or "content" not in kept.data


def write_items(draft: Draft, turns: list[Turn], marked: Turn | None) -> list[Json]:
    """The request's `input`, with a cache mark at the end of the turn `marked`."""
    items: list[Json] = []
    for turn in turns:
        if turn.role == "assistant":
            items += _plain_items(turn) or _answer(draft, turn)
        elif turn.role == "tool":
            for result in turn.results:
                items.append(_output(draft, result))
        else:
            content = list(map(_block, turn.content))
            if turn is marked:
                content[-1] |= CACHE_MARK
            items.append({"type": "message", "role": turn.role, "content": content})
    return items


def _block(part: Content) -> Json:
    if part.type == "text":
        return {"type": "input_text", "text": part.text}
    if part.type == "image":
        return {"type": "input_image", **_image(part), "detail": part.detail or "auto"}
    if part.type == "audio":
        source = {"file_id": part.file_id} if part.file_id else {"audio_url": media_url(part)}
        return {"type": "input_audio", **source}
    if part.type == "video":
        return {"type": "input_video_reference", "execution": "server", "file_id": part.file_id}
    return {"type": "input_file", **file_fields(part)}


def _image(part: ImagePart) -> Json:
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
    only = given[0] if len(given) == 1 else None
    if type(only) is DataPart and isinstance(only.value, dict):
        return only.value
    if kind == "apply_patch_call" and not media:
        return {"status": "failed" if result.is_error else "completed", "output": result.text()}
    if kind == "local_shell_call" and not media:
        return {"output": result.marked_text()}
    if kind == "computer_call" and type(only) is ImagePart and not result.is_error:
        return {"output": {"type": "computer_screenshot", **_image(only)}}
    reason = f"answer a {kind} with one DataPart that holds the fields of its output item"
    return draft.refuse(f"messages[*].tool_result[{result.id}]", reason)


def _answer(draft: Draft, turn: Turn) -> list[Json]:
    """The items of one assistant turn.

    OpenAI ties a reasoning item to the item that followed it. It takes their two ids together or
    not at all, and rejects the request if it finds only one.
    """
    items = _items(draft, turn)
    if "reasoning" in [item.get("type") for item in items]:
        items = _pair_reasoning(draft, items, _ids_before_images(draft, turn))
    is_paired = False
    for item in items:
        kind = item.get("type")
        if kind == "message" or kind == "function_call":
            if not is_paired and "caller" not in item:  # a program's call is tied to the program
                item.pop("id", None)
            if kind == "message":
                _finish_message(item)
        is_paired = kind == "reasoning" and "id" in item
    return items


def _plain_items(turn: Turn) -> list[Json] | None:
    """Fast path for a text and calls that have no state. None for any other turn."""
    items: list[Json] = []
    for part in turn.parts:
        if type(part) is ToolCallPart and not part.continuation:
            items.append(_function_call(part))
        elif type(part) is TextPart and not part.continuation and not items:
            items.append({"type": "message", "role": "assistant", "content": part.text})
        else:
            return None
    return items


def _items(draft: Draft, turn: Turn) -> list[Json]:
    items: list[Json] = []
    message: Json = {}  # the last one, which the next text may join
    for part in turn.answer:
        if type(part) is ToolCallPart:
            items.append(_call(part))
        elif isinstance(part, dict):
            items.append(dict(part))
        elif type(part) is ThinkingPart:
            items.append(_reasoning(draft, part))
        else:
            phase = state(part, "message_phase") or {}
            follows_text = bool(items) and items[-1] is message
            if not follows_text or phase.get("phase") != message.get("phase"):
                # llama.cpp needs the type.
                message = {"type": "message", "role": "assistant", "content": [], **phase}
                message.update(state(part, "message_id") or {})
                items.append(message)
            message["content"].append(part)
    return items


def _finish_message(message: Json) -> None:
    """Only a message with an id may hold output blocks. Any other holds plain text."""
    parts = message["content"]
    for part in parts:
        if not isinstance(part, (TextPart, RefusalPart)):
            return  # a provider-run block, which goes back as it came
    if "id" in message:
        message.update(status="completed", content=[_content(part) for part in parts])
    else:
        message["content"] = "".join([part.text for part in parts])


def _content(part: TextPart | RefusalPart) -> Json:
    if type(part) is RefusalPart:
        return {"type": "refusal", "refusal": part.text}
    return {"type": "output_text", "text": part.text, "annotations": []}


def _reasoning(draft: Draft, part: ThinkingPart) -> Json:
    """Hosts of open models want the reasoning itself back; OpenAI, only its summary (MAP-7.8)."""
    kept = state(part, "reasoning_item")
    item = {"type": "reasoning", **(kept or {}), "summary": []}
    is_whole = not kept or "content" in kept or draft.quirks.thinking_field == "content"
    if part.text and is_whole:
        item["content"] = [{"type": "reasoning_text", "text": part.text}]
    elif part.text:
        item["summary"] = [{"type": "summary_text", "text": part.text}]
    return item


def _ids_before_images(draft: Draft, turn: Turn) -> set[str | None]:
    """The ids of reasoning that led to an image, which does not go back as an item."""
    return {
        (state(part, "reasoning_item") or {}).get("id")
        for part, following in pairwise(draft.request.messages[turn.index].parts)
        if type(following) is ImagePart
    }


def _pair_reasoning(draft: Draft, items: list[Json], unpaired: set[str | None]) -> list[Json]:
    """Take the id off each reasoning item that has lost its follower, or that was never stored."""
    stored = draft.request.config.store is not False
    needs_pairs = draft.model.family in ("gpt", None)  # xAI and others have no such rule
    kept: list[Json] = []  # from the last item to the first
    for item in reversed(items):
        if item.get("type") == "reasoning":
            whole = item.get("encrypted_content") or item.get("content")
            followed = bool(kept) and "id" in kept[-1] and item.get("id") not in unpaired
            paired = followed or not needs_pairs
            if not whole and not (paired and stored):
                drop_thinking(draft, "the server could not find this reasoning by its id")
                continue
            if not paired and "content" not in item:  # hosts of open models have no such rule
                item.pop("id", None)
        kept.append(item)
    return kept[::-1]


def _call(call: ToolCallPart) -> Json:
    envelope: Json = {}
    for each in call.continuation:  # the item's opening and its final copy may each have added some
        if each.kind == "call_item":
            envelope |= each.data
    if envelope.get("type", "function_call") == "function_call":
        return _function_call(call) | envelope
    item = envelope | call.input  # any other call's input is the item's own fields
    if "call_id" in envelope:
        item["call_id"] = call.id
    return item


def _function_call(call: ToolCallPart) -> Json:
    arguments = json_text(call.input)
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}
