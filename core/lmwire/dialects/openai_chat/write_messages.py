"""A conversation as the `messages` of a Chat Completions request."""

from functools import cache
from itertools import takewhile

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.history import drop_thinking, read_turns
from lmwire.dialects.write_request.instructions import keep_first_only
from lmwire.dialects.write_request.media import extension
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.openai import (
    CACHE_MARK,
    FOREIGN_FILE_ID,
    SYSTEM,
    file_fields,
    media_url,
    put_caching,
    result_output,
    system_turn_to_mark,
    upload_name,
    with_system_turn,
)
from lmwire.dialects.write_request.settings import (
    take_cache_marks,
)
from lmwire.dialects.write_request.turns import UNSIGNED, Accepts, Content, Turn, state
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.parts import RefusalPart, TextPart, ThinkingPart, ToolCallPart

_SOURCES = {
    "image": ("data", "url"),
    "audio": ("data",),
    "video": ("data", "url"),
    "document": ("data", "file_id"),
}
_MISTRAL_SOURCES = _SOURCES | {"document": ("data", "url")}
# How OpenRouter's `format` of a reasoning detail starts: the families that may have written it.
_DETAIL_FAMILIES = {
    "anthropic": ("claude",),
    "google": ("gemini",),
    "openai": ("gpt", "gpt-oss", "grok"),
    "azure": ("gpt",),
    "xai": ("grok",),
}


def write_messages(draft: Draft, model: Model) -> list[Json]:
    """The request's `messages`. The cache settings are taken here, since they mark messages."""
    quirks = draft.quirks
    accepts = _accepts(tuple(quirks.media), tuple(quirks.result_media), quirks.style)
    turns = with_system_turn(draft, read_turns(draft, accepts))
    if model.late_system is False:
        turns = keep_first_only(draft, turns)
    marked, mark = _take_caching(draft, model, turns)
    messages = _Messages(draft, model).write(turns, marked, mark)
    if not messages:
        draft.refuse("messages", "they are all empty")
    if quirks.style == "mistral" and messages[-1]["role"] == "assistant":
        messages[-1]["prefix"] = True  # an answer to continue, which is rejected without this
    sign_calls(draft, messages)
    return messages


@cache
def _accepts(in_prompts: tuple[str, ...], in_results: tuple[str, ...], style: str) -> Accepts:
    sources = _MISTRAL_SOURCES if style == "mistral" else _SOURCES
    kinds = {"user": in_prompts, "tool": in_results}
    media = {role: {kind: sources.get(kind, ()) for kind in kinds[role]} for role in kinds}
    return Accepts(
        "openai_chat",
        media,
        detail=True,
        file_names=True,
        text_files=False,
        foreign_file_id=FOREIGN_FILE_ID,
    )


def _take_caching(draft: Draft, model: Model, turns: list[Turn]) -> tuple[list[Turn], Json]:
    """The turns at which a cached prefix ends, and the mark that says so."""
    if not draft.quirks.cache_hints or draft.request.config.cache is None:
        return [], {}
    if model.family != "claude":
        marked = put_caching(draft, model, turns)
        return [marked] if marked else [], CACHE_MARK
    # Claude caches only up to Anthropic's own marks, which routers pass on.
    lifetime, ends = take_cache_marks(draft, turns)
    if lifetime is None:
        return [], {}
    draft.put("prompt_cache_key", draft.take("cache.key"))
    system = system_turn_to_mark(draft, turns) if turns[0].index == SYSTEM else None
    mark = {"cache_control": {"type": "ephemeral", **lifetime}}
    return [turn for turn in (system, *ends) if turn], mark


def _mark_last_text(messages: list[Json], mark: Json) -> None:
    for message in reversed(messages):
        if message["content"] and isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        for block in reversed(message["content"] or ()):
            if block["type"] == "text":
                block.update(mark)
                return


class _Messages:
    def __init__(self, draft: Draft, model: Model) -> None:
        self._draft, self._model, self._quirks = draft, model, draft.quirks

    def write(self, turns: list[Turn], marked: list[Turn], mark: Json) -> list[Json]:
        messages: list[Json] = []
        for turn in turns:
            if turn.role == "tool":
                for result in turn.results:
                    content = result_output(result, self._block)
                    messages.append({"role": "tool", "tool_call_id": result.id, "content": content})
            elif turn.role != "assistant":
                messages.append(self._prompt(turn))
            elif answer := self._answer(turn):
                messages.append(answer)
            if marked and any(turn is each for each in marked):
                _mark_last_text(messages, mark)
        return messages

    def _prompt(self, turn: Turn) -> Json:
        # Many servers know no developer role, and OpenAI takes "system" for it.
        role = "user" if turn.role == "user" else "system"
        parts = turn.parts
        if len(parts) == 1 and type(parts[0]) is TextPart:
            return {"role": role, "content": parts[0].text}
        return {"role": role, "content": list(map(self._block, turn.content))}

    def _answer(self, turn: Turn) -> Json | None:
        text, thoughts, calls = "", [], []
        for part in turn.parts:
            if type(part) is ToolCallPart:
                calls.append(_call(part))
            elif isinstance(part, (TextPart, RefusalPart)):
                text += part.text
            elif type(part) is ThinkingPart:
                thoughts.append(part.text)
        if not text and not calls:  # strict servers reject an answer that says nothing
            drop_thinking(self._draft, "the answer was cut short before it said anything")
            return None
        message: Json = {"role": "assistant", "content": text or None}
        if thoughts and (signed := signed_blocks(turn)):
            message["content"] = signed + text_blocks(text)
        elif turn.continuation and (details := self._readable_details(turn)):
            message["reasoning_details"] = details
        elif thoughts or self._quirks.needs_thinking:
            self._put_thinking(message, "\n".join(thoughts))
        if calls:
            message["tool_calls"] = calls
        if turn.continuation and (extra := state(turn, "extra_content")):  # Gemini's signature
            message["extra_content"] = extra
        return message

    def _readable_details(self, turn: Turn) -> list[Json]:
        """OpenRouter's record of the reasoning, unless another family of models wrote it."""
        details: list[Json] = (state(turn, "reasoning_details") or {}).get("details", [])
        routed = "models" in (self._draft.request.config.extensions or {})  # any of them may answer
        family = None if routed else self._model.family
        if family is None:
            return details
        for detail in details:
            maker = str(detail.get("format")).partition("-")[0]
            if maker in _DETAIL_FAMILIES and family not in _DETAIL_FAMILIES[maker]:
                reason = "it is the state of another family of models"
                self._draft.adapt("messages[*].continuation", "dropped", reason)
                return []
        return details

    def _put_thinking(self, message: Json, thinking: str) -> None:
        field = self._quirks.thinking_field
        if field is None:
            drop_thinking(self._draft, "the server has no field for earlier thinking")
        elif not self._model.can_think:
            drop_thinking(self._draft, "the model does not reason")
        elif field == "content":  # Mistral
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
            message["content"] = [thought, *text_blocks(message["content"])]
        else:
            message[field] = thinking

    def _block(self, part: Content) -> Json:
        mistral = self._quirks.style == "mistral"
        if part.type == "text":
            return {"type": "text", "text": part.text}
        if part.type == "image":
            detail = {"detail": part.detail} if part.detail else {}
            return {"type": "image_url", "image_url": {"url": media_url(part), **detail}}
        if part.type == "video":
            return {"type": "video_url", "video_url": {"url": media_url(part)}}
        if part.type == "audio":
            audio = {"data": part.data, "format": extension(part)}
            return {"type": "input_audio", "input_audio": part.data if mistral else audio}
        if mistral:
            named = {"document_url": media_url(part), "document_name": upload_name(part)}
            return {"type": "document_url", **named}
        return {"type": "file", "file": file_fields(part)}


def text_blocks(text: str | None) -> list[Json]:
    """A message's text as a list of blocks, which is empty if there is none."""
    return [{"type": "text", "text": text}] if text else []


def signed_blocks(turn: Turn) -> list[Json]:
    """Databricks gives Claude's signed thinking as a block of the content, and wants that back."""
    first = turn.parts[0]
    if type(first) is not ThinkingPart or not first.continuation:
        return []
    if signed := state(first, "thinking_signature"):
        summary = {"type": "summary_text", "text": first.text, **signed}
    elif redacted := state(first, "redacted_thinking"):
        summary = {"type": "summary_encrypted_text", **redacted}
    else:
        return []
    return [{"type": "reasoning", "summary": [summary]}]


def _call(call: ToolCallPart) -> Json:
    written: Json
    if call.continuation and state(call, "call_item"):  # a custom tool's, whose input is text
        written = {"id": call.id, "type": "custom", "custom": {"name": call.name, **call.input}}
    else:
        function = {"name": call.name, "arguments": json_text(call.input)}
        written = {"id": call.id, "type": "function", "function": function}
    if call.continuation and (extra := state(call, "extra_content")):
        written["extra_content"] = extra
    return written


def sign_calls(draft: Draft, messages: list[Json]) -> bool:
    """Gemini 3 rejects an unsigned first call in any answer since the user last spoke.

    Google's own Chat endpoint leaves that to its client. Returns whether a stand-in was added.
    """
    if not draft.model.signs_calls or draft.provider.name != "openai_chat":
        return False
    has_signed = False
    for message in takewhile(lambda each: each.get("role") != "user", reversed(messages)):
        calls = message.get("tool_calls")
        if not (calls and isinstance(calls, list) and isinstance(calls[0], dict)):
            continue
        if not calls[0].get("extra_content") and not message.get("reasoning_details"):
            calls[0]["extra_content"] = {"google": {"thought_signature": UNSIGNED}}
            field, reason = "messages[*].parts[tool_call]", "the model needs calls signed"
            draft.adapt(field, "defaulted", reason, None, UNSIGNED)
            has_signed = True
    return has_signed
