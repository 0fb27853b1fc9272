"""Reads requests for Anthropic's Messages API: first the body as a whole, then its messages."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from lmwire.dialects.write_request.tools import PORTABLE_NAMES
from lmwire.server.anthropic import wire
from lmwire.server.anthropic.edit_request import AnthropicEditor
from lmwire.server.read_request.conversation import SYSTEM
from lmwire.server.read_request.media import text_source, url_source
from lmwire.server.read_request.problems import HELD_BY_ORIGIN, invalid, refusal, refuse_fields
from lmwire.server.read_request.reader import RequestOutline, RequestReader
from lmwire.server.read_request.shapes import Other, check, parse, unreadable
from lmwire.server.read_request.tools import ALL_OFFERED, NOT_PORTABLE
from lmwire.vocabulary.config import ReasoningSummary
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.message import Role
from lmwire.vocabulary.parts import (
    CitationPart,
    ContinuationState,
    DocumentPart,
    ImagePart,
    Part,
    PromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
)

_Block = wire.Markable | Other

_REFUSED = {"container": HELD_BY_ORIGIN, "mcp_servers": "only Anthropic would call these servers"}
_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "developer"}
_VERSION = re.compile(r"_\d{8}$")
_VERTEX_PATH = re.compile(r"/models/([^/:?]+):")


class AnthropicRequestReader(RequestReader):
    """Reads the body of `POST /v1/messages`, or of Vertex's `rawPredict`."""

    label = "anthropic"
    editor = AnthropicEditor

    @classmethod
    def outline(cls, body: Json, path: str) -> RequestOutline:
        model = check(body.get("model"), str | None, "model")
        if not model and (found := _VERTEX_PATH.search(path)):
            model = unquote(found[1])
        stop = check(body.get("stop_sequences"), list[str] | None, "stop_sequences") or []
        stream = check(body.get("stream"), bool | None, "stream")
        return RequestOutline(model, bool(stream), tuple(filter(None, stop)))

    def read(self, body: Json) -> None:
        refuse_fields(body, _REFUSED)
        parsed = parse(body, wire.Body, "", self.losses)
        messages = Messages(self)
        for index, tool in enumerate(parsed.tools or ()):
            self.read_tool(tool, f"tools[{index}]")
            messages.mark(tool)
        if parsed.system:
            messages.read_system(self._system(parsed.system))
            if self.conversation.marked_parts.get(SYSTEM) == 0:
                self.losses.add("tools[*].cache_control", "the mark goes after the system prompt")
        if not parsed.messages:
            raise invalid("messages", "it needs at least one message")
        messages.read(parsed.messages)
        if parsed.cache_control:  # automatic caching: Anthropic moves the mark to the last block
            self.cache["prefix"] = "history"
            if self.is_long(parsed.cache_control.ttl):
                self.cache["retention"] = "long"
        if parsed.tool_choice:
            self._read_tool_choice(parsed.tool_choice)
        self._read_settings(parsed)

    def _system(self, system: str | list[wire.Text]) -> list[wire.Text]:
        blocks = [wire.Text(system)] if isinstance(system, str) else system
        for block in blocks:
            if (text := wire.without_billing_line(block.text)) != block.text:
                block.text = text
                why = "Claude Code's billing line differs each time, and would defeat any cache"
                self.losses.add("system[x-anthropic-billing-header]", why)
        return blocks

    def read_tool(self, tool: wire.Tool | Other, field: str) -> None:
        """Add one tool, whose place in the body is `field`."""
        if isinstance(tool, wire.Tool):
            description = tool.description or None
            if tool.input_examples:
                examples = [f"Example input: {json_text(each)}" for each in tool.input_examples]
                description = "\n".join(filter(None, [description, *examples]))
            self.tools.add_function(field, tool.name, description, tool.input_schema, tool.strict)
            return
        name = _VERSION.sub("", tool.kind)
        if name.startswith("tool_search_tool"):
            self.losses.add(f"tools[{tool.kind}]", ALL_OFFERED)
        elif name == "advisor":  # Claude Code offers it on every turn, and works without it
            self.losses.add(f"tools[{tool.kind}]", NOT_PORTABLE)
        elif name in PORTABLE_NAMES:
            envelope = ("type", "name", "cache_control")
            options = {key: value for key, value in tool.raw.items() if key not in envelope}
            self.tools.add_builtin(field, name, options)
        else:
            raise refusal(f"tools[{tool.kind}]", NOT_PORTABLE)

    def _read_tool_choice(self, choice: wire.Choice) -> None:
        names = []
        if choice.type == "tool":
            if choice.name is None:
                raise invalid("tool_choice.name", "it is required")
            names = [choice.name]
        mode = "required" if choice.type in ("any", "tool") else choice.type
        parallel = False if choice.disable_parallel_tool_use else None
        self.set_tool_choice("tool_choice", mode, names, parallel)

    def _read_settings(self, body: wire.Body) -> None:
        # The limit covers the thinking budget here. It is kept whole all the same: clients set
        # the budget just below it, and most other wires' limits cover reasoning too.
        self.copy(body, "max_tokens", "temperature", "top_p", "top_k", "service_tier")
        if body.metadata:
            self.set("user_id", body.metadata.user_id)
        output = body.output_config or wire.Output()
        if format := output.format or body.output_format:
            self.set("response_format", {"type": "json_schema", "schema": format.schema})
        self._read_thinking(body.thinking, output.effort)

    def _read_thinking(self, thinking: wire.ThinkingSetting | None, effort: str | None) -> None:
        if thinking is None:
            self.set_reasoning("output_config.effort", effort)
        elif thinking.type == "between_tools":
            self.losses.add("thinking", "a Request cannot say at which points a model thinks")
            self.set_reasoning("output_config.effort", effort)
        elif thinking.type == "disabled":
            self.set_reasoning("thinking", "off")
            if effort:
                self.losses.add("output_config.effort", "reasoning that is off takes no effort")
        else:
            if thinking.display not in (None, "summarized"):
                self.losses.add("thinking.display")
            summary: ReasoningSummary | None = "auto" if thinking.display == "summarized" else None
            if not effort and not thinking.budget_tokens:
                effort = "high"  # Anthropic's default
            field = "output_config.effort" if effort else "thinking.budget_tokens"
            self.set_reasoning(field, effort, thinking.budget_tokens, summary)


class Messages:
    """Adds the system prompt and each message to a reader's conversation."""

    def __init__(self, reader: AnthropicRequestReader) -> None:
        self._reader = reader
        self._losses, self._conversation = reader.losses, reader.conversation

    def read_system(self, blocks: list[wire.Text]) -> None:
        """Add the system prompt."""
        self._read_prompt("developer", blocks, SYSTEM)

    def read(self, messages: list[wire.Message]) -> None:
        """Add the body's messages."""
        for index, message in enumerate(messages):
            content = message.content
            if not isinstance(content, list):
                self._conversation.add(_ROLES[message.role], [TextPart(content)])
            elif message.role == "assistant":
                self._read_answer(content, index)
            elif len(content) == 1 and type(content[0]) is wire.Result:  # as in most tool loops
                self._read_result(content[0], index, 0)
            else:
                self._read_prompt(_ROLES[message.role], content, index)

    def mark(self, block: wire.Markable | Other, but: int = 0) -> None:
        """Take note of any cache mark on a block or a tool. `but` counts the parts after it."""
        if type(block) is Other:
            marked = {"cache_control": block.raw.get("cache_control")}
            block = parse(marked, wire.Markable, block.kind, self._losses)
        if block.cache_control:
            self._conversation.mark(self._reader.is_long(block.cache_control.ttl), but)

    def _read_prompt(self, role: Role, blocks: Sequence[wire.ContentBlock], message: int) -> None:
        """Results get a message of their own, ahead of whatever else the user says."""
        parts: list[PromptPart] = []
        marked: list[tuple[wire.ContentBlock, int]] = []  # each with the count of parts so far
        is_prompt = not blocks
        for index, block in enumerate(blocks):
            if type(block) is wire.Result:
                self._read_result(block, message, index)
                continue
            is_prompt = True
            if type(block) is wire.Text and not block.citations:
                parts.append(TextPart(block.text))
            else:
                parts += self._prompt_parts(block, _field(message, index))
            if type(block) is Other or block.cache_control:
                marked.append((block, len(parts)))
        if is_prompt:
            self._conversation.add(role, parts)
        for block, count in marked:
            self.mark(block, but=len(parts) - count)

    def _read_result(self, block: wire.Result, message: int, index: int) -> None:
        given = block.content
        content: tuple[PromptPart, ...]
        if isinstance(given, str):
            content = (TextPart(given),)
        else:
            content = tuple(self._nested_parts(given, f"{_field(message, index)}.content"))
        result = ToolResultPart(block.tool_use_id, content, None, block.is_error or False)
        self._conversation.add_result(result)
        if type(given) is list:
            for each in given:
                self.mark(each)
        if block.cache_control:
            self.mark(block)

    def _nested_parts(self, blocks: Sequence[_Block], field: str) -> list[PromptPart]:
        parts = []
        for index, block in enumerate(blocks):
            parts += self._prompt_parts(block, f"{field}[{index}]")
        return parts

    def _prompt_parts(self, block: _Block, field: str) -> list[PromptPart]:
        match block:
            case wire.Text():
                if block.citations:
                    self._losses.add(f"{field}.citations")
                return [TextPart(block.text)]
            case wire.Image():
                return [ImagePart(**_source(block.source, f"{field}.source"))]
            case wire.Document():
                return self._document(block, field)
            case wire.SearchResult():
                self._losses.add(f"{field}[search_result]", "it goes on as plain text")
                heading = TextPart(f"{block.title} ({block.source})")
                return [heading, *self._nested_parts(block.content, f"{field}.content")]
            case wire.ToolReference():
                self._losses.add(f"{field}[tool_reference]", "it goes on as plain text")
                return [TextPart(f"The tool {block.tool_name} is available.")]
            case Other(kind="cache_edits"):  # Claude Code's hint about what Anthropic may forget
                self._losses.add(f"{field}[cache_edits]")
                return []
            case Other(kind="tool_addition" | "tool_removal"):
                return [self._tool_change(block, f"{field}[{block.kind}]")]
        raise unreadable(block, field)

    def _tool_change(self, block: Other, field: str) -> TextPart:
        """Claude Code sends these when an MCP server connects or leaves in mid-conversation."""
        self._losses.add(field, "it goes on as plain text, and the tool is offered throughout")
        tool = check(block.raw.get("tool"), Json, f"{field}.tool")
        if tool.get("definition"):
            tool = check(tool["definition"], Json, f"{field}.tool.definition")
            if "input_schema" not in tool:
                raise refusal(field, NOT_PORTABLE)
            defined = parse(tool, wire.Tool, f"{field}.tool.definition", self._losses)
            self._reader.tools.by_name.pop(defined.name, None)  # the latest definition stands
            self._reader.read_tool(defined, field)
        state = "available" if block.kind == "tool_addition" else "no longer available"
        return TextPart(f"The tool {tool.get('name') or tool.get('tool_name')} is {state}.")

    def _document(self, block: wire.Document, field: str) -> list[PromptPart]:
        source = block.source
        parts: list[PromptPart] = []
        if block.context:
            self._losses.add(f"{field}.context", "it goes on as text before the document")
            parts.append(TextPart(block.context))
        if not isinstance(source, wire.ContentSource):
            cites = bool(block.citations and block.citations.enabled)
            fields = _source(source, f"{field}.source")
            return [*parts, DocumentPart(**fields, title=block.title, citations=cites)]
        self._losses.add(
            f"{field}.source[content]", "it goes on as plain content, with no citations"
        )
        if block.title:
            parts.append(TextPart(block.title))
        return parts + self._nested_parts(_as_blocks(source.content), f"{field}.source.content")

    def _read_answer(self, blocks: Sequence[wire.ContentBlock], message: int) -> None:
        parts = self._conversation.answer()
        for index, block in enumerate(blocks):
            if type(block) is wire.ToolUse:
                states = self._call_state(block) if block.caller or block.toolset_name else ()
                parts.append(ToolCallPart(block.id, block.name, block.input, states))
            elif type(block) is wire.Text and not block.citations:
                parts.append(TextPart(block.text))
            elif type(block) is Other:
                self._read_server_block(block, _field(message, index))
            else:
                parts += self._answer_parts(block, _field(message, index))
            if type(block) is Other or block.cache_control:
                self.mark(block)

    def _answer_parts(self, block: _Block, field: str) -> Sequence[Part]:
        state = self._conversation.state
        match block:
            case wire.Text():
                self._losses.add(f"{field}.citations", "only each source and its passage are kept")
                cited = [_citation(each, f"{field}.citations") for each in block.citations or ()]
                return [TextPart(block.text), *cited]
            case wire.Thinking() if block.signature:
                signed = state("thinking_signature", {"signature": block.signature})
                return [ThinkingPart(block.thinking, signed)]
            case wire.Thinking():
                return [ThinkingPart(block.thinking)]
            case wire.Redacted():
                return [ThinkingPart("", state("redacted_thinking", {"data": block.data}))]
            case wire.Result():
                raise invalid(f"{field}.type", "only the user's messages hold a tool_result")
        return self._prompt_parts(block, field)

    def _call_state(self, call: wire.ToolUse) -> tuple[ContinuationState, ...]:
        states: tuple[ContinuationState, ...] = ()
        if call.caller and call.caller != {"type": "direct"}:
            states += self._conversation.state("caller", call.caller)
        if call.toolset_name:
            states += self._conversation.state("toolset", {"toolset_name": call.toolset_name})
        return states

    def _read_server_block(self, block: Other, field: str) -> None:
        if block.kind != "compaction":
            kept = {key: value for key, value in block.raw.items() if key != "cache_control"}
            self._conversation.keep_block(kept)
        elif isinstance(summary := block.raw.get("content"), str):
            # It stands for the messages before it, which the client is free to leave out.
            self._losses.add(f"{field}[compaction]", "its summary goes on as plain text")
            self._conversation.add("assistant", [TextPart(summary)])
        elif block.raw.get("encrypted_content"):
            raise refusal(f"{field}[compaction]", HELD_BY_ORIGIN)
        else:
            self._losses.add(f"{field}[compaction]", "it failed, and so stands for nothing")


def _field(message: int, block: int) -> str:
    """A block's place in the body. Only a loss or an error names it, and few blocks have one."""
    return f"system[{block}]" if message == SYSTEM else f"messages[{message}].content[{block}]"


def _as_blocks(content: str | Sequence[_Block]) -> Sequence[_Block]:
    if isinstance(content, str):
        return [wire.Text(content)]
    return content


def _source(source: wire.Source, field: str) -> Json:
    match source:
        case wire.Base64Source():
            return {"media_type": source.media_type, "data": source.data}
        case wire.TextSource():
            return text_source(source.data)
        case wire.UrlSource():
            return url_source(source.url, f"{field}.url")
    return {"file_id": source.file_id}


def _citation(source: Json, field: str) -> CitationPart:
    url = source.get("url") or source.get("source")
    title = source.get("title") or source.get("document_title")
    return CitationPart(*check([url, title, source.get("cited_text")], list[str | None], field))
