"""What OpenAI's two wires share."""

from collections.abc import Callable

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.fit_tools import Rules
from lmwire.dialects.write_request.limits import OPENAI_ID, fit_id
from lmwire.dialects.write_request.media import extension, file_name
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.settings import take_service_tier
from lmwire.dialects.write_request.system import split_system, system_text
from lmwire.dialects.write_request.turns import Content, Media, Result, Turn
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import BinaryPart, DocumentPart, MediaPart, TextPart

CACHE_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
SYSTEM = -1  # the index of the turn that holds the system prompt
_ASK_FOR_JSON = "Answer in JSON."
FOREIGN_FILE_ID = "file_01|files/"  # Anthropic's and Gemini's


def put_caching(draft: Draft, model: Model, turns: list[Turn]) -> Turn | None:
    """Write the cache settings (MAP-6). Returns the turn to mark, which may be the system's."""
    mode = draft.take("cache.mode")
    if mode is None:
        return None
    if draft.has_openai_limits:
        fit_id(draft, "cache.key", OPENAI_ID)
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
            return system_turn_to_mark(draft, turns)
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


def system_turn_to_mark(draft: Draft, turns: list[Turn]) -> Turn:
    """The first turn, which is the system's. Any end of it that changes becomes a second turn."""
    pieces = split_system(draft, turns[0].texts()[0])
    if len(pieces) > 1:
        turns[:1] = [Turn(SYSTEM, "developer", [TextPart(text)]) for text in pieces]
    return turns[0]


def with_system_turn(draft: Draft, turns: list[Turn]) -> list[Turn]:
    """`turns`, after one for the system prompt if there is one."""
    system = system_text(draft, blank=draft.model.family != "claude")
    if needs_json_word(draft) and "json" not in system.lower() and not says_json(turns):
        reason = "JSON mode is rejected unless a message names JSON"
        draft.adapt("system", "defaulted", reason, None, _ASK_FOR_JSON)
        system = f"{system}\n{_ASK_FOR_JSON}".lstrip()
    return [Turn(SYSTEM, "developer", [TextPart(system)]), *turns] if system else turns


def needs_json_word(draft: Draft) -> bool:
    """Whether the server will look for the word "JSON" in the messages."""
    format = draft.request.config.response_format
    if format is None or format["type"] != "json_object":
        return False
    return draft.has_openai_limits or draft.quirks.needs_json_word


def says_json(turns: list[Turn]) -> bool:
    """Whether the text of any turn has that word."""
    return any("json" in text.lower() for turn in turns for text in turn.texts())


def schema_rules(draft: Draft) -> Rules:
    """Whose rules hold for schemas. A router passes them on to the model's maker."""
    if draft.has_openai_limits:
        return "openai"
    if draft.model.family == "claude":
        return "claude"
    if draft.model.family == "gemini":  # which a router asks in Gemini's older form of schema
        return "plain_arrays"
    return "plain_root" if draft.model.family == "grok" or draft.quirks.plain_roots else None


def fit_account_settings(draft: Draft) -> None:
    """Respell the tier and the user's id where they would be rejected. They stay to be taken."""
    if "user_id" in draft.untaken:
        fit_id(draft, "user_id", OPENAI_ID if draft.has_openai_limits else draft.quirks.user_id)
    tier = draft.untaken.get("service_tier")
    if tier in ("standard", "standard_only") and draft.has_openai_limits:
        draft.untaken["service_tier"] = "default"
    elif tier in draft.quirks.tiers and (own := take_service_tier(draft, draft.quirks.tiers)):
        draft.untaken["service_tier"] = own


def named_schema(format: Json) -> Json:
    """The fields of a `json_schema` response format."""
    given: Json = {key: format[key] for key in ("strict", "description") if key in format}
    return {"name": format.get("name") or "response", "schema": format["schema"], **given}


def result_output(result: Result, block: Callable[[Content], Json]) -> str | list[Json]:
    """A result's content: one string, or blocks if it has media."""
    content = result.content
    if len(content) == 1 and type(content[0]) is TextPart and not result.is_error:  # as most are
        return content[0].text
    if result.media():
        return list(map(block, result.marked()))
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
