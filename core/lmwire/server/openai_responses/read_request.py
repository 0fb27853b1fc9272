"""Reads requests for OpenAI's Responses API."""

from lmwire.server.openai_responses import wire
from lmwire.server.openai_responses.edit_request import ResponsesEditor
from lmwire.server.openai_responses.read_items import Items
from lmwire.server.openai_responses.read_tools import ToolReader, builtin_name
from lmwire.server.read_request.openai import read_settings, schema_format
from lmwire.server.read_request.problems import (
    HELD_BY_ORIGIN,
    UNCHECKED,
    invalid,
    refusal,
    refuse_fields,
)
from lmwire.server.read_request.reader import RequestOutline, RequestReader
from lmwire.server.read_request.shapes import check, parse
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import TextPart

_REFUSED = {
    **dict.fromkeys(("previous_response_id", "conversation", "prompt"), HELD_BY_ORIGIN),
    "background": "only the provider that ran it could be asked for the answer later",
    "moderation": UNCHECKED,
}
_LOGPROBS = "message.output_text.logprobs"
_STATE = "reasoning.encrypted_content"  # which an answer carries without being asked


class ResponsesRequestReader(RequestReader):
    """Reads the body of `POST /responses`."""

    label = "openai"
    editor = ResponsesEditor
    messages_field = "input"

    @classmethod
    def outline(cls, body: Json, path: str) -> RequestOutline:
        stream = check(body.get("stream"), bool | None, "stream")
        return RequestOutline(check(body.get("model"), str | None, "model"), bool(stream))

    def read(self, body: Json) -> None:
        refuse_fields(body, _REFUSED)
        parsed = parse(body, wire.Body, "", self.losses)
        tool_reader = ToolReader(self)
        tool_reader.add(parsed.tools or [], "tools")
        if parsed.instructions:
            self.conversation.add("developer", [TextPart(parsed.instructions)])
        items = Items(self, tool_reader)
        if isinstance(parsed.input, str):
            self.conversation.add("user", [TextPart(parsed.input)])
        else:
            items.read(parsed.input or [])
        if items.asks_for_summary:
            self.set_tool_choice("input", "required", [], parallel=False)
            parsed.text = None  # which is the format of the turn's answer
        else:
            self._read_tool_choice(parsed, tool_reader)
        self._read_settings(parsed)

    def _read_tool_choice(self, body: wire.Body, tool_reader: ToolReader) -> None:
        choice = body.tool_choice
        named: list[wire.NamedTool]
        if not isinstance(choice, wire.Choice):
            mode, named = choice, []
        elif choice.type == "allowed_tools":
            mode, named = choice.mode, choice.tools or []
        else:
            mode, named = "required", [choice]
        names = []
        for tool in named:
            if tool.name:
                name = tool_reader.name(tool.namespace, tool.name)
            else:
                name = builtin_name(tool.type)
            if tool.name is None and tool.type != "function" and name not in self.tools.by_name:
                raise refusal(f"tool_choice[{tool.type}]", "that tool cannot be offered")
            names.append(name)
        self.set_tool_choice("tool_choice", mode, names, body.parallel_tool_calls)

    def _read_settings(self, body: wire.Body) -> None:
        read_settings(self, body)
        self.set("max_tokens", body.max_output_tokens, "max_output_tokens")
        if reasoning := body.reasoning:
            summary = reasoning.summary or reasoning.generate_summary
            if summary == "none":
                summary = None
            field = "reasoning.effort" if reasoning.effort else "reasoning.summary"
            self.set_reasoning(field, reasoning.effort, summary=summary)
        if body.text and body.text.format:
            self.set("response_format", _format(body.text.format))
        included = body.include or []
        if _LOGPROBS in included or body.top_logprobs:
            self.set("logprobs", body.top_logprobs or 0, "top_logprobs")
        for name in included:
            if name not in (_LOGPROBS, _STATE):
                self.losses.add(f"include[{name}]")
        if body.truncation not in (None, "disabled"):
            self.losses.add("truncation", "a conversation that is too long fails instead")


def _format(format: wire.Format) -> Json | None:
    if format.type != "json_schema":
        return None if format.type == "text" else {"type": "json_object"}
    if format.schema is None:
        raise invalid("text.format.schema", "it is required")
    return schema_format(format.schema, format.name, format.description, format.strict)
