"""Writes requests for Anthropic's Messages API."""

import re
from collections.abc import Sequence
from functools import cache

from lmwire.dialects.write_request.claude import (
    BINDING_BETA,
    ROLES,
    allow_stale_thinking,
    put_thinking,
    trim_prefill,
)
from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.fit_tools import Rules, fit_format, fit_tools
from lmwire.dialects.write_request.history import read_turns, stand_in_for_blank
from lmwire.dialects.write_request.instructions import place_before_answers
from lmwire.dialects.write_request.limits import ANTHROPIC_ID, fit_id, fit_stop
from lmwire.dialects.write_request.media import file_name, file_text, is_text_file
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.settings import (
    path_segment,
    take_cache_marks,
    take_schema_format,
    take_service_tier,
    take_temperature_up_to_one,
)
from lmwire.dialects.write_request.system import split_system, system_text
from lmwire.dialects.write_request.tools import (
    Offer,
    builtin_type,
    declare_with_strict,
    offer_tools,
)
from lmwire.dialects.write_request.turns import (
    ANY_SOURCE,
    Accepts,
    Media,
    Result,
    Turn,
    TurnPart,
    server_block,
    state,
)
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import (
    ContinuationState,
    MediaPart,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from lmwire.vocabulary.request import BuiltinTool, FunctionTool, Tool

_MEDIA = {"image": ANY_SOURCE, "document": ANY_SOURCE}
_PLACES = {
    "top_p": "top_p",
    "top_k": "top_k",
    "stop": "stop_sequences",
    "user_id": "metadata.user_id",
}
_TIERS = {
    **dict.fromkeys(("default", "standard"), "standard_only"),
    **dict.fromkeys(("flex", "scale"), None),
    "priority": "auto",  # which uses priority capacity if there is any
}
_BUILTIN_TOOLS = {
    "web_search": "web_search_20250305",
    "web_fetch": "web_fetch_20250910",
    "code_execution": "code_execution_20250825",
}
_TOOL_NAME = "[a-zA-Z0-9_-]{1,128}"
_OWN_TOOL = r"(.+)_\d{8}"  # a name and a date
_TOOL_NAMES = {"text_editor": "str_replace_based_edit_tool"}  # where the type does not give it
_OLD_EDITORS = ("text_editor_20241022", "text_editor_20250124")
# Other hosts of this wire sign with a digest or a UUID. Claude's signatures are base64.
_DIGEST = re.compile("[0-9a-f-]{16,}")


def write_request(draft: Draft) -> None:
    """Fill in `draft` for the Messages API."""
    model = draft.model
    rules: Rules = "claude" if model.family in ("claude", None) else "plain_root"
    _put_address(draft)
    fit_tools(draft, rules, _TOOL_NAME)
    turns = read_turns(draft, _accepts(model))
    draft.body["max_tokens"] = put_thinking(draft, model, turns)
    if draft.untaken:
        _put_settings(draft, rules)
    _put_tools(draft)
    if model.late_system:
        turns = place_before_answers(draft, turns)
    trim_prefill(draft, turns)
    _Messages(draft).put(turns)
    _put_container(draft, turns)
    if allow_stale_thinking(draft, draft.body, turns):
        draft.headers["anthropic-beta"] = BINDING_BETA


def _put_settings(draft: Draft, rules: Rules) -> None:
    draft.put("temperature", take_temperature_up_to_one(draft))
    fit_stop(draft, blank=False)
    fit_id(draft, "user_id", draft.quirks.user_id or ANTHROPIC_ID)
    draft.copy(_PLACES)
    draft.put("service_tier", take_service_tier(draft, _TIERS))
    if format := take_schema_format(draft):
        schema = fit_format(draft, rules, format)["schema"]
        draft.put("output_config.format", {"type": "json_schema", "schema": schema})


def _put_address(draft: Draft) -> None:
    """Vertex takes the model in the path and the version in the body."""
    draft.headers["anthropic-version"] = "2023-06-01"
    if publisher := draft.quirks.publisher:
        name = "@".join([path_segment(draft, each) for each in draft.request.model.split("@")])
        method = "streamRawPredict" if draft.stream else "rawPredict"
        draft.path = f"/publishers/{publisher}/models/{name}:{method}"
        draft.body["anthropic_version"] = "vertex-2023-10-16"
    else:
        draft.path = "/v1/messages"
        draft.body["model"] = draft.request.model
    draft.body["stream"] = draft.stream


@cache
def _accepts(model: Model) -> Accepts:
    return Accepts(
        "anthropic",
        dict.fromkeys(("user", "developer", "tool"), _MEDIA),
        "[a-zA-Z0-9_-]+",
        developer=bool(model.late_system),
        file_names=True,
        citations=True,
        foreign_file_id="file-|files/",
        blank_text=False,
        unsigned_thinking=model.open_weights,
        last_thinking=False,
        trusts=_may_be_claudes if model.family == "claude" else None,
        family=model.family,
    )


def _may_be_claudes(kept: ContinuationState) -> bool:
    return not _DIGEST.fullmatch(str(kept.data.get("signature")))


def _put_tools(draft: Draft) -> None:
    offer = offer_tools(draft, "one", strict=True)
    written = {tool.name: _tool(draft, tool) for tool in offer.tools}
    if written:
        draft.body["tools"] = list(written.values())
    if draft.request.config.tool_choice:
        _put_tool_choice(draft, offer, written)


def _put_tool_choice(draft: Draft, offer: Offer, written: dict[str, Json]) -> None:
    if forced := offer.forced:
        name = written[forced.name].get("name", forced.name)
        draft.put("tool_choice", {"type": "tool", "name": name})
    elif offer.mode == "required":
        draft.put("tool_choice.type", "any")
    else:
        draft.put("tool_choice.type", offer.mode)
    if draft.take("tool_choice.parallel") is False:
        draft.put("tool_choice.disable_parallel_tool_use", True)


def _tool(draft: Draft, tool: Tool) -> Json:
    if not isinstance(tool, FunctionTool):
        return _builtin(draft, tool)
    return declare_with_strict(tool, "input_schema")


def _builtin(draft: Draft, tool: BuiltinTool) -> Json:
    written = {"type": builtin_type(draft, tool, _BUILTIN_TOOLS, _OWN_TOOL), **(tool.config or {})}
    if "toolset" not in str(written["type"]):  # the tools in a set have names, and the set has none
        written.setdefault("name", _builtin_name(tool))
    return written


def _builtin_name(tool: BuiltinTool) -> str:
    """Each type of tool must have one particular name."""
    if tool.name in _OLD_EDITORS:
        return "str_replace_editor"
    dated = re.fullmatch(_OWN_TOOL, tool.name)
    return _TOOL_NAMES.get(dated[1], dated[1]) if dated else tool.name


def _put_container(draft: Draft, turns: list[Turn]) -> None:
    """Code that is paused, or waits for a tool's result, lives in the latest container."""
    for turn in reversed(turns):
        if turn.continuation and (container := state(turn, "container")):
            draft.put("container", container["id"])
            return


class _Messages:
    """Writes the `system` and `messages` of one request."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._documents: list[Json] = []

    def put(self, turns: list[Turn]) -> None:
        draft = self._draft
        lifetime, marked = take_cache_marks(draft, turns)
        mark = {"cache_control": {"type": "ephemeral", **(lifetime or {})}}
        system = system_text(draft)
        if system and lifetime is None:
            draft.body["system"] = system
        elif system:
            fixed, *changing = [{"type": "text", "text": t} for t in split_system(draft, system)]
            draft.put("system", [fixed | mark, *changing])
        messages = draft.body["messages"] = []
        for turn in turns:
            blocks = self._blocks(turn.parts)
            if turn.continuation:
                blocks = _without_abandoned_calls(blocks)
            if marked and any(turn is each for each in marked):
                blocks[-1].update(mark)
            messages.append({"role": ROLES[turn.role], "content": blocks})
        if self._documents:
            self._cite_all_or_none()

    def _cite_all_or_none(self) -> None:
        """Anthropic rejects a request in which only some documents ask to be cited."""
        uncited = [block for block in self._documents if "citations" not in block]
        if uncited and len(uncited) < len(self._documents):
            for block in uncited:
                block["citations"] = {"enabled": True}
            field, reason = "messages[*].parts[document].citations", "it cites all or none"
            self._draft.adapt(field, "substituted", reason, False, True)

    def _blocks(self, parts: Sequence[TurnPart]) -> list[Json]:
        blocks = []
        block: Json
        for part in parts:
            if type(part) is TextPart or type(part) is RefusalPart:
                block = {"type": "text", "text": part.text}
                if part.continuation and (citations := self._citations(part)):
                    block["citations"] = citations
            elif type(part) is ToolCallPart:
                block = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.input}
                if part.continuation:
                    block |= _call_state(part)
            elif type(part) is Result:
                block = self._result(part)
            elif type(part) is ThinkingPart:
                block = _thinking(part)
            elif isinstance(part, MediaPart):
                block = self._media(part)
            else:
                block = server_block(part)
            blocks.append(block)
        return blocks

    def _citations(self, part: TextPart | RefusalPart) -> list[Json]:
        """Those whose source is still in the request. Anthropic checks where each one points."""
        cited = []
        for citation in (state(part, "citations") or {}).get("citations", ()):
            index = citation.get("document_index")
            has_document = type(index) is int and index < len(self._documents)
            if has_document or citation.get("encrypted_index"):
                # An answer's citations have a `file_id`, and a request's may not.
                cited.append({key: citation[key] for key in citation if key != "file_id"})
        return cited

    def _result(self, result: Result) -> Json:
        parts = result.content
        content: str | list[Json]
        if len(parts) == 1 and type(parts[0]) is TextPart:
            content = parts[0].text
        else:
            content = self._blocks(parts)
        block: Json = {"type": "tool_result", "tool_use_id": result.id, "content": content}
        if result.is_error:
            block["is_error"] = True
            # Anthropic rejects an error with no content.
            block["content"] = content or stand_in_for_blank(self._draft).text
        if result.call and result.call.continuation:  # a toolset is named on the result too
            block.update(state(result.call, "toolset") or {})
        return block

    def _media(self, part: Media) -> Json:
        block: Json = {"type": part.type, "source": self._source(part)}
        if part.type == "document":
            self._documents.append(block)
            if title := file_name(part):
                block["title"] = title
            if part.citations:
                block["citations"] = {"enabled": True}
        return block

    def _source(self, part: MediaPart) -> Json:
        if part.url is not None:
            return {"type": "url", "url": part.url}
        if part.file_id is not None:
            return {"type": "file", "file_id": part.file_id}
        if is_text_file(part):  # base64 is for images and PDFs only
            text = file_text(self._draft, part)
            return {"type": "text", "media_type": "text/plain", "data": text}
        return {"type": "base64", "media_type": part.media_type, "data": part.data}


def _without_abandoned_calls(blocks: list[Json]) -> list[Json]:
    """A model that handed over to a fallback may have left a provider-run call with no result."""
    handovers = [at for at, block in enumerate(blocks) if block.get("type") == "fallback"]
    if not handovers:
        return blocks
    answered = [block.get("tool_use_id") for block in blocks]
    before, after = blocks[: handovers[-1]], blocks[handovers[-1] :]
    kept = [b for b in before if b.get("type") != "server_tool_use" or b.get("id") in answered]
    return kept + after


def _call_state(call: ToolCallPart) -> Json:
    fields = state(call, "toolset") or {}
    if caller := state(call, "caller"):
        return fields | {"caller": caller}
    return fields


def _thinking(part: ThinkingPart) -> Json:
    if redacted := state(part, "redacted_thinking"):
        return {"type": "redacted_thinking", **redacted}
    signed = state(part, "thinking_signature") or {"signature": ""}
    return {"type": "thinking", "thinking": part.text, **signed}
