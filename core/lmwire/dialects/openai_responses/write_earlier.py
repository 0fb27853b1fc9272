"""An earlier answer as the items of a request's `input`.

OpenAI ties a reasoning item to the item that followed it. It takes their two ids together or not
at all, and rejects the request if it finds only one.
"""

from itertools import pairwise

from lmwire.dialects.models import model_of
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.history import drop_thinking
from lmwire.dialects.write_request.turns import Turn, state
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.parts import ImagePart, RefusalPart, TextPart, ThinkingPart, ToolCallPart


def write_answer(draft: Draft, turn: Turn) -> list[Json]:
    """The items of one assistant turn."""
    if plain := _plain_items(turn):
        return plain
    items = _items(draft, turn)
    if any(item.get("type") == "reasoning" for item in items):
        items = _pair_reasoning(draft, items, _ids_before_images(draft, turn))
    for previous, item in pairwise([{}, *items]):
        if item.get("type") not in ("message", "function_call"):
            continue
        paired = previous.get("type") == "reasoning" and "id" in previous
        if not paired and "caller" not in item:  # a program's call is tied to the program instead
            item.pop("id", None)
        if item["type"] == "message":
            _finish_message(item)
    return items


def _plain_items(turn: Turn) -> list[Json] | None:
    """Fast path for a text and calls that have no state. None for any other turn."""
    items = []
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
    for part in turn.parts:
        if type(part) is ToolCallPart:
            items.append(_call(part))
        elif type(part) is dict:
            items.append(dict(part))
        elif type(part) is ThinkingPart:
            items.append(_reasoning(draft, part))
        else:
            phase = state(part, "message_phase") or {}
            if not items or items[-1] is not message or phase.get("phase") != message.get("phase"):
                # llama.cpp needs the type.
                message = {"type": "message", "role": "assistant", "content": [], **phase}
                message.update(state(part, "message_id") or {})
                items.append(message)
            message["content"].append(part)
    return items


def _finish_message(message: Json) -> None:
    """Only a message with an id may hold output blocks. Any other holds plain text."""
    parts = message["content"]
    if not all(isinstance(part, TextPart | RefusalPart) for part in parts):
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
    if part.text and (not kept or "content" in kept or draft.quirks.thinking_field == "content"):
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
    needs_pairs = model_of(draft).family in ("gpt", None)  # xAI and others have no such rule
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
