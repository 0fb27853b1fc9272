"""What OpenAI's two wires share."""

from collections.abc import Callable
from typing import Any

from lmwire.dialects.models import gpt_has_cache_marks
from lmwire.kit.requests.draft import Draft, Json
from lmwire.kit.requests.history import Result, Turn
from lmwire.kit.requests.media import extension
from lmwire.vocabulary.parts import MediaPart, TextPart

CACHE_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
SYSTEM = -1  # the index of the system prompt, among the messages that can be marked


def put_caching(draft: Draft, turns: list[Turn]) -> int | None:
    """Write the cache settings (MAP-6). Returns the index of the message to mark."""
    mode = draft.take("cache.mode")
    if mode is None:
        return None
    draft.put("prompt_cache_key", draft.take("cache.key"))
    if draft.take("cache.retention") == "long":
        draft.put("prompt_cache_retention", "24h")
    if draft.untaken.get("cache.prefix") == "history":
        draft.take("cache.prefix")  # which is what these servers cache unasked
    if not gpt_has_cache_marks(draft.request.model):
        return None
    marked = None if mode == "off" else _message_to_mark(draft, turns)
    if mode == "off" or marked is not None:
        draft.put("prompt_cache_options.mode", "explicit")
    return marked


def _message_to_mark(draft: Draft, turns: list[Turn]) -> int | None:
    until = draft.untaken.get("cache.prefix_until_index")
    if until is None:
        return SYSTEM if draft.request.system and draft.take("cache.prefix") else None
    until = min(until, turns[-1].index)
    for turn in reversed(turns):
        if turn.index <= until and turn.role != "assistant" and type(turn.parts[-1]) is TextPart:
            asked = draft.take("cache.prefix_until_index")
            if turn.index != until:
                field, reason = "config.cache.prefix_until_index", "only a prompt's text is marked"
                draft.adapt(field, "substituted", reason, asked, turn.index)
            return turn.index
    return None


def named_schema(format: Json) -> Json:
    strict = {"strict": format["strict"]} if "strict" in format else {}
    return {"name": format.get("name") or "response", "schema": format["schema"], **strict}


def result_output(result: Result, block: Callable[[Any], Json]) -> str | list[Json]:
    if result.media():
        return [block(part) for part in result.marked()]
    return result.marked_text()


def address(part: MediaPart) -> str:
    return part.url or f"data:{part.media_type};base64,{part.data}"


def file_fields(part: MediaPart) -> Json:
    if part.data is None:
        return {"file_url": part.url} if part.url else {"file_id": part.file_id}
    return {"filename": f"file.{extension(part)}", "file_data": address(part)}
