"""Writes requests for Bedrock's Converse API, whose rules differ between families of models."""

import re
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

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
from lmwire.dialects.write_request.limits import fit_max_tokens, fit_stop
from lmwire.dialects.write_request.media import extension, file_name, file_text, is_text_file
from lmwire.dialects.write_request.models import Model
from lmwire.dialects.write_request.settings import (
    drop_settings,
    path_segment,
    take_cache_marks,
    take_model_effort,
    take_schema_format,
    take_service_tier,
    take_temperature_up_to_one,
)
from lmwire.dialects.write_request.system import split_system, system_text
from lmwire.dialects.write_request.tools import (
    builtin_options,
    builtin_type,
    declare_with_strict,
    object_schema,
    offer_tools,
)
from lmwire.dialects.write_request.turn_order import AFTER_RESULTS
from lmwire.dialects.write_request.turns import (
    Accepts,
    Media,
    Result,
    Turn,
    TurnPart,
    server_block,
    state,
)
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.parts import (
    ContinuationState,
    MediaPart,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)
from lmwire.vocabulary.request import FunctionTool, Tool

_PLACES = {
    "top_p": "inferenceConfig.topP",
    "stop": "inferenceConfig.stopSequences",
}
_TIERS = {"standard": "default", "standard_only": "default", "auto": None, "scale": None}
_OWN = "additionalModelRequestFields."  # what Converse hands to the model untouched
_NOVA_TOOLS = {"web_search": "nova_grounding", "code_execution": "nova_code_interpreter"}
_NO_STOP_FAMILIES = ("gpt", "grok", "glm", "kimi")
_FULL_FAMILIES = ("claude", "nova")  # only these take a result's status, and text beside a result
_DOCUMENT_FORMATS = ("pdf", "csv", "doc", "docx", "xls", "xlsx", "html", "txt", "md")
_AFTER_DOCUMENT = "See the attached document."
_OPENAI_REASONING = "cnNuX"  # how "rsn_" starts in base64


def write_request(draft: Draft) -> None:
    """Fill in `draft` for Converse."""
    model = draft.model
    method = "converse-stream" if draft.stream else "converse"
    draft.path = f"/model/{path_segment(draft, draft.request.model)}/{method}"
    fit_tools(draft, _rules(draft))
    turns = _read_conversation(draft, model)
    _put_model_fields(draft, model, turns)
    if draft.untaken:
        _put_settings(draft)
    _put_tools(draft, model)
    if "toolConfig" not in draft.body:
        turns = _with_calls_as_text(draft, turns)
    _Messages(draft, model).put(turns)
    own = draft.body.get(_OWN[:-1], {})
    if allow_stale_thinking(draft, own, turns):
        draft.body[_OWN[:-1]] = own | {"anthropic_beta": [BINDING_BETA]}


def _rules(draft: Draft) -> Rules:
    """Converse holds strict schemas to much the same subset as Claude, whichever model it is."""
    return "openai" if draft.model.family == "gpt" else "claude"


def _put_settings(draft: Draft) -> None:
    _fit_settings(draft)
    draft.copy(_PLACES)
    draft.put("serviceTier.type", take_service_tier(draft, _TIERS))
    draft.put("inferenceConfig.maxTokens", draft.take("max_tokens"))
    draft.put("inferenceConfig.temperature", take_temperature_up_to_one(draft))
    if format := take_schema_format(draft):
        _put_format(draft, format)


def _fit_settings(draft: Draft) -> None:
    """What Converse rejects for a family that takes it elsewhere is from pydantic-ai's profiles."""
    model = draft.model
    if model.known and model.family in ("gpt", "grok"):
        drop_settings(draft, "the model's sampling is fixed here", "temperature", "top_p")
    if model.family in _NO_STOP_FAMILIES:
        draft.model = replace(model, takes_stop=False)
    fit_stop(draft, blank=False)
    fit_max_tokens(draft)


def _put_model_fields(draft: Draft, model: Model, turns: list[Turn]) -> None:
    reasoning = draft.request.config.reasoning
    # An ARN hides its model. Reasoning goes as Claude's, and is refitted if that is rejected.
    is_hidden = model.family is None and draft.request.model.startswith("arn:")
    if model.family == "claude" or (is_hidden and reasoning and reasoning.effort != "off"):
        # With no limit, Bedrock would stop Claude at 4,096 tokens.
        draft.put("inferenceConfig.maxTokens", put_thinking(draft, model, turns, _OWN))
        draft.put(_OWN + "top_k", draft.take("top_k"))
    elif model.family in ("gpt", "grok"):
        effort = take_model_effort(draft, model)
        draft.put(_OWN + "reasoning.effort", "none" if effort == "off" else effort)
    elif model.family == "gpt-oss":
        draft.put(_OWN + "reasoning_effort", take_model_effort(draft, model))
    elif model.family == "nova":
        if (effort := take_model_effort(draft, model)) not in (None, "off"):
            draft.put(_OWN + "reasoningConfig", {"type": "enabled", "maxReasoningEffort": effort})
        if effort == "high" and model.known:
            reason = "the model rejects it at its highest effort"
            drop_settings(draft, reason, "max_tokens", "temperature", "top_p", "top_k")
        draft.put(_OWN + "inferenceConfig.topK", draft.take("top_k"))


def _put_format(draft: Draft, format: Json) -> None:
    if format.get("strict") or draft.model.family == "claude":
        format = fit_format(draft, _rules(draft), format)
    schema = json_text(format["schema"])
    named = {"name": format.get("name") or "response", "schema": schema}
    draft.put("outputConfig.textFormat.type", "json_schema")
    draft.put("outputConfig.textFormat.structure.jsonSchema", named)


def _put_tools(draft: Draft, model: Model) -> None:
    choice = draft.request.config.tool_choice
    forbidden = choice is not None and choice.mode == "none"  # which Converse cannot say
    offer = offer_tools(draft, "nothing" if forbidden else "one", strict=True)
    if not offer.tools:
        return
    draft.body["toolConfig"] = {"tools": [_tool(draft, model, tool) for tool in offer.tools]}
    if offer.forced:
        draft.put("toolConfig.toolChoice.tool.name", offer.forced.name)
    elif offer.mode == "required":
        draft.put("toolConfig.toolChoice.any", {})


def _tool(draft: Draft, model: Model, tool: Tool) -> Json:
    if not isinstance(tool, FunctionTool):
        types = _NOVA_TOOLS if model.family in ("nova", None) else {}
        name = builtin_type(draft, tool, types, r"nova_\w+")
        return {"systemTool": {"name": name, **builtin_options(draft, tool, {})}}
    schema = {"json": object_schema(tool)}
    return {"toolSpec": declare_with_strict(tool, "inputSchema", schema)}


def _read_conversation(draft: Draft, model: Model) -> list[Turn]:
    """The request's messages, in an order that Converse takes."""
    turns = read_turns(draft, _accepts(model))
    if model.late_system:
        turns = place_before_answers(draft, turns)
    trim_prefill(draft, turns)
    if turns[0].role == "assistant":  # Converse wants the user to speak first
        turns.insert(0, Turn(0, "user", [stand_in_for_blank(draft)]))
    return turns


def _with_calls_as_text(draft: Draft, turns: list[Turn]) -> list[Turn]:
    """Converse rejects calls and results when no tool is offered, as in a request to summarise."""
    if "tool" not in [turn.role for turn in turns]:
        return turns
    reason = "no tool is offered, so earlier calls and their results go as text"
    draft.adapt("messages[*].tool_result.form", "substituted", reason, None, "text")
    written = []
    for turn in turns:
        parts: list[TurnPart] = []
        for part in turn.parts:
            if type(part) is ToolCallPart:
                parts.append(TextPart(f"[call {part.id}] {part.name} {json_text(part.input)}"))
            elif type(part) is Result:
                parts += [TextPart(f"[result of {part.id}]"), *part.marked()]
            else:
                parts.append(part)
        written.append(Turn(turn.index, "user" if turn.role == "tool" else turn.role, parts))
    return written


@cache
def _accepts(model: Model) -> Accepts:
    sources = ("data",) if model.family == "claude" else ("data", "url")  # Claude reads no S3
    in_results = dict.fromkeys(("image", "document", "video"), sources)
    in_prompts = {**in_results, "audio": sources}
    if model.family is not None and not model.result_media:
        in_results = {}
    return Accepts(
        "bedrock",
        {"user": in_prompts, "developer": in_prompts, "tool": in_results},
        "[a-zA-Z0-9_-]{1,64}",
        developer=bool(model.late_system),
        file_names=True,
        citations=True,
        blank_text=False,
        unsigned_thinking=False,
        last_thinking=False,
        trusts=lambda kept: _can_read(model.family, kept),
    )


def _can_read(family: str | None, kept: ContinuationState) -> bool:
    """A response names no model here, so the form of its reasoning must tell who wrote it."""
    if family is None or kept.kind not in ("thinking_signature", "redacted_thinking"):
        return True
    if str(kept.data.get("data")).startswith(_OPENAI_REASONING):
        return family != "claude"
    return family == "claude" or kept.kind == "redacted_thinking"


class _Messages:
    """Writes the `system` and `messages` of one request."""

    def __init__(self, draft: Draft, model: Model) -> None:
        self._draft, self._model = draft, model
        self._full = model.family in _FULL_FAMILIES
        self._messages: list[Json] = []
        self._names: set[str] = set()  # of the documents so far

    def put(self, turns: list[Turn]) -> None:
        """Put the system prompt and `turns` in the body."""
        draft, lifetime = self._draft, None
        marked: list[Turn] = []
        if self._full:
            lifetime, marked = take_cache_marks(draft, turns, self._model.long_cache)
        mark = [] if lifetime is None else [{"cachePoint": {"type": "default", **lifetime}}]
        system = system_text(draft)
        if system and lifetime is None:
            draft.body["system"] = [{"text": system}]
        elif system:
            fixed, *changing = [{"text": text} for text in split_system(draft, system)]
            draft.body["system"] = [fixed, *mark, *changing]
        for turn in turns:
            blocks = self._blocks(turn.parts)
            is_marked = bool(marked) and any(turn is each for each in marked)
            if self._names and _lacks_text(blocks, is_marked):
                blocks.append(self._filler(_AFTER_DOCUMENT, "a document needs text after it here"))
            self._add(turn.role, blocks + mark if is_marked else blocks)
        draft.body["messages"] = self._messages

    def _add(self, role: str, blocks: list[Json]) -> None:
        """Roles must alternate, so turns of one role share a message."""
        messages = self._messages
        wants_answer = role == "user" and not self._full
        if wants_answer and messages and "toolResult" in messages[-1]["content"][0]:
            reason = "the model takes no text beside results, so an answer is put between them"
            filler = self._filler(AFTER_RESULTS, reason)
            messages.append({"role": "assistant", "content": [filler]})
        if messages and messages[-1]["role"] == ROLES[role]:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": ROLES[role], "content": blocks})

    def _filler(self, text: str, reason: str) -> Json:
        self._draft.adapt("messages[*].content", "defaulted", reason, None, text)
        return {"text": text}

    def _blocks(self, parts: Sequence[TurnPart]) -> list[Json]:
        blocks: list[Json] = []
        for part in parts:
            if type(part) is not TextPart or (part.text and not part.text.isspace()):
                blocks.append(self._block(part))
            elif blocks and "text" in blocks[-1]:  # a blank block is an error
                blocks[-1]["text"] += part.text
        return blocks or [{"text": stand_in_for_blank(self._draft).text}]

    def _block(self, part: TurnPart) -> Json:
        if type(part) is TextPart or type(part) is RefusalPart:
            return {"text": part.text}
        if type(part) is ToolCallPart:
            return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.input}}
        if type(part) is Result:
            return {"toolResult": self._result(part)}
        if type(part) is ThinkingPart:
            return {"reasoningContent": _reasoning(part)}
        if isinstance(part, MediaPart):
            return self._media(part)
        return server_block(part)

    def _result(self, result: Result) -> Json:
        if not self._full:  # it takes no status, so the text tells of an error
            return {"toolUseId": result.id, "content": self._blocks(result.marked())}
        written: Json = {"toolUseId": result.id, "content": self._blocks(result.content)}
        if result.is_error:
            written["status"] = "error"
        return written

    def _media(self, part: Media) -> Json:
        if part.url is not None and not part.url.startswith("s3://"):
            self._draft.refuse(f"messages[*].parts[{part.type}]", "give it as data or an s3:// url")
        source = {"s3Location": {"uri": part.url}} if part.url else {"bytes": part.data}
        media: Json = {"format": extension(part).replace("3gpp", "three_gp"), "source": source}
        if part.type != "document":
            return {part.type: media}
        media["name"] = self._document_name(part)
        if part.citations:
            media["citations"] = {"enabled": True}
        if is_text_file(part) and part.citations:  # text can be cited only when it is sent as text
            media.update(format="txt", source={"text": file_text(self._draft, part)})
        elif is_text_file(part) and media["format"] not in _DOCUMENT_FORMATS:
            media["format"] = "txt"
        return {"document": media}

    def _document_name(self, part: MediaPart) -> str:
        """Each document needs a name of its own, of letters, digits, brackets and single spaces."""
        name = " ".join(re.findall(r"[a-zA-Z0-9()\[\]-]+", file_name(part) or ""))[:180].strip()
        number = len(self._names) + 1
        name = name or f"Document {number}"
        while name in self._names:
            name += f" ({number})"
        self._names.add(name)
        return name


def _lacks_text(blocks: list[Json], marked: bool) -> bool:
    """A document is rejected with no text beside it, or with a cache point straight after."""
    if not any("document" in block for block in blocks):
        return False
    if marked and "document" in blocks[-1]:
        return True
    return not any("text" in block for block in blocks)


def _reasoning(part: ThinkingPart) -> Json:
    if redacted := state(part, "redacted_thinking"):
        return {"redactedContent": redacted["data"]}
    return {"reasoningText": {"text": part.text, **(state(part, "thinking_signature") or {})}}
