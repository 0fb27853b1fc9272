"""What OpenAI's two wires share."""

from collections.abc import Callable

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.history import system_text
from lmwire.dialects.write_request.media import extension, file_name
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.settings import drop_settings
from lmwire.dialects.write_request.turns import Content, Media, Result, Turn
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import BinaryPart, DocumentPart, MediaPart, TextPart

CACHE_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
SYSTEM = -1  # the index of the turn that holds the system prompt
_LONGEST_USER_ID = 64
FOREIGN_FILE_ID = "file_01|files/"  # Anthropic's and Gemini's


def put_caching(draft: Draft, model: Model, turns: list[Turn]) -> Turn | None:
    """Write the cache settings (MAP-6). Returns the turn to mark, which may be the system's."""
    mode = draft.take("cache.mode")
    if mode is None:
        return None
    draft.put("prompt_cache_key", draft.take("cache.key"))
    if draft.take("cache.retention") == "long":
        draft.put("prompt_cache_retention", "24h")
    if draft.untaken.get("cache.prefix") == "history":
        draft.take("cache.prefix")  # which is what these servers cache unasked
    if model.family != "gpt" or not model.cache_marks:
        return None
    if mode == "off":  # only what is marked is cached, and nothing is
        draft.put("prompt_cache_options.mode", "explicit")
        return None
    marked = _turn_to_mark(draft, turns)
    if marked is not None:
        draft.put("prompt_cache_options.mode", "explicit")
    return marked


def _turn_to_mark(draft: Draft, turns: list[Turn]) -> Turn | None:
    until = draft.untaken.get("cache.prefix_until_index")
    if until is None:
        if turns[0].index == SYSTEM and draft.take("cache.prefix"):
            return turns[0]
        return None
    until = min(until, turns[-1].index)
    for turn in reversed(turns):
        is_prompt = turn.role != "assistant" and turn.index != SYSTEM
        if turn.index <= until and is_prompt and type(turn.parts[-1]) is TextPart:
            asked = draft.take("cache.prefix_until_index")
            if turn.index != until:
                field, reason = "config.cache.prefix_until_index", "only a prompt's text is marked"
                draft.adapt(field, "substituted", reason, asked, turn.index)
            return turn
    return None


def with_system_turn(draft: Draft, turns: list[Turn]) -> list[Turn]:
    """`turns`, after one for the system prompt if there is one."""
    system = system_text(draft)
    return [Turn(SYSTEM, "developer", [TextPart(system)]), *turns] if system else turns


def drop_rejected_sampling(draft: Draft, model: Model, effort: str | None) -> None:
    """OpenAI's reasoning models reject these settings, some of them only while they reason."""
    thinks = model.thinks(effort)
    if model.sampling == "free" or (model.sampling == "unless_thinking" and not thinks):
        return
    reason = "the model's sampling is fixed while it reasons"
    drop_settings(draft, reason, "top_p", "frequency_penalty", "presence_penalty")
    if draft.request.config.temperature != 1:
        drop_settings(draft, reason, "temperature")


def fit_account_settings(draft: Draft, model: Model) -> None:
    """Respell the tier and the user's id where OpenAI would reject them. They stay to be taken."""
    if model.family != "gpt":
        return
    if draft.untaken.get("service_tier") in ("standard", "standard_only"):
        draft.untaken["service_tier"] = "default"
    if len(user := draft.untaken.get("user_id", "")) > _LONGEST_USER_ID:
        from hashlib import sha256  # loading OpenSSL would slow down `import lmwire`

        digest = draft.untaken["user_id"] = sha256(user.encode()).hexdigest()
        reason = f"an id has {_LONGEST_USER_ID} characters at most, so its digest is sent"
        draft.adapt("config.user_id", "substituted", reason, None, digest)


def named_schema(format: Json) -> Json:
    """The fields of a `json_schema` response format."""
    given: Json = {key: format[key] for key in ("strict", "description") if key in format}
    return {"name": format.get("name") or "response", "schema": format["schema"], **given}


def result_output(result: Result, block: Callable[[Content], Json]) -> str | list[Json]:
    """A result's content: one string, or blocks if it has media."""
    for part in result.content:
        if type(part) is not TextPart:
            return [block(part) for part in result.marked()]
    return result.marked_text()


def media_url(part: MediaPart) -> str:
    """The part's URL, or its data as one."""
    return part.url or f"data:{part.media_type};base64,{part.data}"


def file_fields(part: Media) -> Json:
    """The fields of a file block."""
    if part.data is None:
        return {"file_url": part.url} if part.url else {"file_id": part.file_id}
    return {"filename": upload_name(part), "file_data": media_url(part)}


def upload_name(part: Media) -> str:
    """A file name that ends with an extension, from which the server tells the file's kind."""
    if isinstance(part, DocumentPart | BinaryPart) and part.filename:
        return part.filename
    return f"{file_name(part) or 'file'}.{extension(part)}"
