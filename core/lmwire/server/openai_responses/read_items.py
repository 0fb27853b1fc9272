"""Reads the items of a Responses request's `input`."""

from collections.abc import Sequence

from lmwire.dialects.openai_responses.read_items import is_providers_id
from lmwire.dialects.write_request.turns import States
from lmwire.server.openai_responses import wire
from lmwire.server.openai_responses.read_tools import ToolReader
from lmwire.server.read_request.conversation import unanswered_result
from lmwire.server.read_request.media import url_source
from lmwire.server.read_request.openai import read_file, read_marks
from lmwire.server.read_request.problems import HELD_BY_ORIGIN, invalid, refusal
from lmwire.server.read_request.reader import RequestReader
from lmwire.server.read_request.shapes import Other, check, read_content, unreadable
from lmwire.server.read_request.tools import COMPACT, NOT_PORTABLE, one_parameter
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import (
    CitationPart,
    DataPart,
    ImagePart,
    PromptPart,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
)

# What the provider's own tools did in an earlier turn. The answer that followed stands without it.
_PROVIDER_RUN = ("_search_call", "code_interpreter_call", "mcp_call", "mcp_list_tools")
# Calls that the client ran, which stay in its history, and the key that holds the input of each.
_CLIENT_RUN = {
    "local_shell_call": "action",
    "shell_call": "action",
    "apply_patch_call": "operation",
}
_BOOKKEEPING = ("configuration_update", "ghost_snapshot")  # Codex's, which say nothing to a model
_SUMMARY = {"type": "string", "description": "The summary, in plain prose. Do not encrypt it."}
_ASK_FOR_SUMMARY = (
    f"The conversation above is about to be replaced by a summary. Call {COMPACT} once, with all "
    "that is needed to go on: the goal, the constraints, what was done and found, and what is left."
)
_SEALED = "gAAAA"  # how everything that OpenAI has encrypted starts


class Items:
    """Adds each item to a reader's conversation."""

    def __init__(self, reader: RequestReader, tool_reader: ToolReader) -> None:
        self._reader, self._conversation = reader, reader.conversation
        self._tool_reader = tool_reader
        self._follows_reasoning = False
        self.asks_for_summary = False

    def read(self, items: list[wire.InputItem]) -> None:
        """Add the items of `input`."""
        for index, item in enumerate(items):
            if type(item) is wire.Message:
                self._read_message(item, index)
            elif type(item) is wire.FunctionCall:
                self._add_call(item, self._reader.tools.read_arguments(item.arguments, "input[*]"))
            elif type(item) is wire.Output or type(item) is wire.CustomOutput:
                self._read_output(item, index)
            elif type(item) is wire.Reasoning:
                self._read_reasoning(item)
                self._follows_reasoning = True
                continue
            elif type(item) is wire.CustomCall:
                self._add_call(item, {"input": item.input})
            elif type(item) is wire.AgentMessage:
                self._read_agent_message(item, f"input[{index}]")
            elif type(item) is wire.AddedTools or type(item) is wire.FoundTools:
                self._read_tools(item, f"input[{index}]")
            elif type(item) is Other and item.kind == "item_reference":
                following = _next_item(items, index)
                self._read_reference(str(item.raw.get("id")), following, f"input[{index}]")
            elif type(item) is Other:
                self._read_other(item, f"input[{index}]")
            self._follows_reasoning = False

    def _read_reference(self, id: str, following: wire.InputItem | None, field: str) -> None:
        """The Vercel AI SDK sends these by default. A tool loop can go on without two kinds."""
        field += "[item_reference]"
        before_call = id.startswith("msg_") and isinstance(following, wire.CallItem)
        if not id.startswith("rs_") and not before_call:
            advice = "send the item itself, as clients do with store set to false"
            raise refusal(field, f"{HELD_BY_ORIGIN}; {advice}")
        why = "earlier reasoning, or a remark before a tool call, was sent only as its id"
        self._reader.losses.add(field, why)

    def _read_output(self, item: wire.Output, index: int) -> None:
        if item.call_id and type(item.output) is str:  # as most are
            self._conversation.add_result(ToolResultPart(item.call_id, (TextPart(item.output),)))
            return
        field = f"input[{index}]"
        content = read_content(item.output, f"{field}.output", _agent_part)
        if item.call_id:
            self._add_result(item.call_id, content)
        else:
            why = "an output that answers no call goes on as the user's text"
            self._reader.losses.add(f"{field}[function_call_output]", why)
            self._conversation.add("user", unanswered_result(item.name, content))
        if isinstance(item.output, list):
            read_marks(self._reader, item.output)

    def _read_agent_message(self, item: wire.AgentMessage, field: str) -> None:
        self._reader.losses.add(f"{field}[agent_message]", "it goes on as the user's text")
        content = read_content(item.content, f"{field}.content", _agent_part)
        sender, recipient = item.author or "another agent", item.recipient or "you"
        heading = TextPart(f"[message from {sender} to {recipient}]")
        self._conversation.add("user", [heading, *content])

    def _read_message(self, item: wire.Message, index: int) -> None:
        content = item.content
        if item.role != "assistant":
            parts = read_content(content, f"input[{index}].content", _prompt_part)
            self._conversation.add("user" if item.role == "user" else "developer", parts)
        else:
            state = self._answer_state(item) if item.phase or self._follows_reasoning else ()
            if isinstance(content, str):
                self._conversation.answer().append(TextPart(content, state))
            else:
                self._read_answer(content, state, f"input[{index}].content")
        if type(content) is list:
            read_marks(self._reader, content)

    def _answer_state(self, item: wire.Message) -> States:
        state: States = ()
        if item.phase:
            state += self._conversation.state("message_phase", {"phase": item.phase})
        if self._follows_reasoning and is_providers_id(item.id):  # the two go back as a pair
            state += self._conversation.state("message_id", {"id": item.id})
        return state

    def _read_answer(self, blocks: list[wire.Block], state: States, field: str) -> None:
        parts = self._conversation.answer()
        for index, block in enumerate(blocks):
            if isinstance(block, wire.Text):
                parts.append(TextPart(block.text, state))
            elif isinstance(block, wire.Refusal):
                parts.append(RefusalPart(block.refusal, state))
            else:
                parts.append(_prompt_part(block, f"{field}[{index}]"))
            if type(block) is wire.OutputText and block.annotations:
                place = f"{field}[{index}].annotations"
                self._reader.losses.add(place, "only each source's address and title are kept")
                parts += [_citation(note, place) for note in block.annotations]

    def _read_reasoning(self, item: wire.Reasoning) -> None:
        summary = "\n".join([each.text for each in item.summary or ()])
        text = "".join([each.text for each in item.content or ()])
        keys = {"id": item.id, "encrypted_content": item.encrypted_content}
        kept: Json = {key: value for key, value in keys.items() if value}
        if kept and text:
            kept["content"] = []  # marks that the text goes back as content, not as a summary
        if text and summary not in ("", text):
            self._reader.losses.add("input[*].summary", "the reasoning itself takes its place")
        state = self._conversation.state("reasoning_item", kept) if kept else ()
        self._conversation.add("assistant", [ThinkingPart(text or summary, state)])

    def _add_call(self, item: wire.CallItem, input: Json) -> None:
        name = self._tool_reader.name(item.namespace, item.name)
        state: States = ()
        if self._follows_reasoning and is_providers_id(item.id) and type(item) is wire.FunctionCall:
            paired = {"type": "function_call", "id": item.id}  # as for a message's id
            state = self._conversation.state("call_item", paired)
        self._conversation.answer().append(ToolCallPart(item.call_id, name, input, state))

    def _add_result(self, id: str, content: list[PromptPart]) -> None:
        self._conversation.add_result(ToolResultPart(id, tuple(content)))

    def _read_tools(self, item: wire.AddedTools | wire.FoundTools, field: str) -> None:
        self._reader.losses.add(f"{field}.tools", "they are offered from the first message on")
        self._tool_reader.add_later(item.tools, f"{field}.tools")
        if isinstance(item, wire.FoundTools) and item.execution == "client" and item.call_id:
            names = ", ".join(self._offered_names(item.tools)) or "none"
            self._add_result(item.call_id, [TextPart(f"Tools found: {names}")])

    def _offered_names(self, tools: Sequence[wire.Tool], namespace: str | None = None) -> list[str]:
        names = []
        for tool in tools:
            if isinstance(tool, wire.Namespace):
                names += self._offered_names(tool.tools, tool.name)
            elif not isinstance(tool, Other):
                names.append(self._tool_reader.name(namespace, tool.name))
        return names

    def _read_other(self, item: Other, field: str) -> None:
        kind, raw = item.kind, item.raw
        if kind in _CLIENT_RUN:
            self._add_client_call(item, _CLIENT_RUN[kind], field)
        elif kind in ("shell_call_output", "apply_patch_call_output"):
            outcome = {key: raw[key] for key in ("status", "output") if key in raw}
            self._add_result(_call_id(raw, field), [DataPart(outcome)])
        elif kind == "compaction_trigger":
            self._ask_for_summary(field)
        elif kind in wire.COMPACTIONS:
            self._read_compaction(raw, f"{field}[{kind}]")
        elif kind in _BOOKKEEPING:
            self._reader.losses.add(f"{field}[{kind}]")
        elif kind == "tool_search_call" and raw.get("execution") == "client":
            self._add_client_call(item, "arguments", field)
        elif kind == "local_shell_call_output":
            output = check(raw.get("output"), str, f"{field}.output")
            self._add_result(_call_id(raw, field), [TextPart(output)])
        elif kind == "image_generation_call" and isinstance(raw.get("result"), str):
            image = ImagePart(f"image/{raw.get('output_format') or 'png'}", raw["result"])
            self._conversation.add("assistant", [image])
        elif kind.endswith(_PROVIDER_RUN) or kind == "image_generation_call":  # one that failed
            self._conversation.keep_block(raw)
        else:
            reason = HELD_BY_ORIGIN if "encrypted_content" in raw else NOT_PORTABLE
            raise refusal(f"{field}[{kind}]", reason)

    def _ask_for_summary(self, field: str) -> None:
        """Codex needs one `compaction` item in reply, which a call's input can be written as."""
        tools = self._reader.tools
        tools.by_name.clear()
        schema = one_parameter("encrypted_content", _SUMMARY)
        tools.add_function(field, COMPACT, "Stores a summary of the conversation.", schema)
        tools.call_items[COMPACT] = {"type": "compaction"}
        self._conversation.add("user", [TextPart(_ASK_FOR_SUMMARY)])
        self._reader.losses.add(f"{field}[compaction_trigger]", "the model writes a plain summary")
        self.asks_for_summary = True

    def _read_compaction(self, raw: Json, field: str) -> None:
        if not (summary := wire.plain_summary(raw)):
            raise refusal(field, f"{HELD_BY_ORIGIN}; go back to it, or begin a new conversation")
        self._reader.losses.add(field, "its summary goes on as the user's text")
        self._conversation.add("user", [TextPart(summary)])

    def _add_client_call(self, item: Other, key: str, field: str) -> None:
        name, input = item.kind.removesuffix("_call"), {key: item.raw.get(key)}
        self._conversation.add("assistant", [ToolCallPart(_call_id(item.raw, field), name, input)])


def _call_id(raw: Json, field: str) -> str:
    id: str = check(raw.get("call_id") or raw.get("id"), str, f"{field}.call_id")
    return id


def _citation(note: Json, field: str) -> CitationPart:
    title = note.get("title") or note.get("filename") or note.get("file_id")
    return CitationPart(*check([note.get("url"), title], list[str | None], field))


def _agent_part(block: wire.Block, field: str) -> PromptPart:
    """Codex labels an agent's words as encrypted even when the model that wrote them cannot."""
    if isinstance(block, Other) and isinstance(text := block.raw.get("encrypted_content"), str):
        if text.startswith(_SEALED):
            raise refusal(f"{field}[encrypted_content]", HELD_BY_ORIGIN)
        return TextPart(text)
    return _prompt_part(block, field)


def _prompt_part(block: wire.Block, field: str) -> PromptPart:
    match block:
        case wire.Text():
            return TextPart(block.text)
        case wire.Image() if block.image_url:
            source = url_source(block.image_url, f"{field}.image_url")
            return ImagePart(**source, detail=block.detail)
        case wire.Image() if block.file_id:
            return ImagePart(file_id=block.file_id, detail=block.detail)
        case wire.Image():
            raise invalid(field, "an image needs image_url or file_id")
        case wire.Attachment():
            return read_file(block, field)
    raise unreadable(block, field)


def _next_item(items: list[wire.InputItem], index: int) -> wire.InputItem | None:
    """The item after this one, passing over a reference to reasoning. None if there is none."""
    for item in items[index + 1 : index + 3]:
        if type(item) is not Other or not str(item.raw.get("id")).startswith("rs_"):
            return item
    return None
