"""Reads AG-UI's `RunAgentInput`."""

import re
from typing import Any, Literal

import msgspec

from lmwire import PromptPart, TextPart, ThinkingPart, ToolCallPart, ToolResultPart, kit

Json = dict[str, Any]

_TURN = re.compile("turn_[0-9a-f]{24}")  # how the ids that AgUiFormat gives begin


class Source(kit.Shape, rename="camel"):
    type: Literal["data", "url", "file"]
    value: str
    mime_type: str | None = None


class Content(kit.Shape, rename="camel"):
    type: Literal["text", "image", "audio", "video", "document", "binary"]
    id: Any = None
    text: str | None = None
    source: Source | None = None
    # Clients before 1.0 send each file as "binary", with these.
    mime_type: str | None = None
    data: str | None = None
    url: str | None = None
    filename: str | None = None


class Function(kit.Shape):
    name: str
    arguments: str = ""


class Call(kit.Shape, rename="camel"):
    id: str
    function: Function
    type: Any = None
    encrypted_value: str = ""


class AnyMessage(kit.Shape, tag_field="role", rename="camel", kw_only=True):
    id: str = ""
    metadata: Json | None = None


class System(AnyMessage, tag="system"):
    content: str


class Developer(System, tag="developer"):
    pass


class User(AnyMessage, tag="user"):
    content: str | list[Content]


class Assistant(AnyMessage, tag="assistant"):
    content: str = ""
    tool_calls: list[Call] = []  # noqa: RUF012
    encrypted_value: str = ""


class Reasoning(AnyMessage, tag="reasoning"):
    content: str = ""
    encrypted_value: str = ""


class Result(AnyMessage, tag="tool"):
    tool_call_id: str
    content: str | list[Content] = ""
    error: str | None = None


class Activity(AnyMessage, tag="activity"):
    """Progress that a page shows. Its fields are listed as losses."""


class Tool(kit.Shape):
    name: str
    description: str | None = None
    parameters: Json | None = None


class Context(kit.Shape):
    description: str
    value: str


class Body(kit.Shape, rename="camel"):
    messages: list[System | Developer | User | Assistant | Reasoning | Result | Activity]
    tools: list[Tool] = []  # noqa: RUF012
    context: list[Context] = []  # noqa: RUF012
    thread_id: str = ""
    run_id: str = ""
    parent_run_id: Any = None
    protocol_version: Any = None


class AgUiRequestReader(kit.BrowserRequestReader):
    """The page's tools are offered as plain functions, since it is the page that runs them."""

    label = "ag_ui"

    def __init__(self) -> None:
        super().__init__()
        self._turn: str | None = None
        self._cut_calls: set[str] = set()

    def read(self, body: Json) -> None:
        parsed = kit.parse(body, Body, "", self.losses)
        for at, tool in enumerate(parsed.tools):
            self.tools.add_function(f"tools[{at}]", tool.name, tool.description, tool.parameters)
        for each in parsed.context:
            self.add_instructions(f"{each.description}:\n{each.value}", "context")
        for at, message in enumerate(parsed.messages):
            field = f"messages[{at}]"
            self.lose_others(message.metadata, f"{field}.metadata", "citations", "isError")
            if isinstance(message, System):
                role = "developer" if isinstance(message, Developer) else "system"
                self.add_instructions(message.content, f"messages[{role}]")
            elif isinstance(message, User):
                self.add_user(self._content(message.content, field))
            elif isinstance(message, Result):
                self._read_result(message, field)
            elif isinstance(message, Assistant | Reasoning):
                self._read_answer(message, field)
        self.end_answer()

    def _read_answer(self, message: Assistant | Reasoning, field: str) -> None:
        # The client puts each result straight after its call, which may be in mid-turn.
        found = _TURN.match(message.id)
        turn = found[0] if found else None
        if turn is None or turn != self._turn:
            self.end_answer()
        self._turn = turn
        if message.content and isinstance(message, Reasoning):
            self.conversation.add("assistant", [ThinkingPart(message.content)])
        elif message.content:
            self.conversation.add("assistant", [TextPart(message.content)])
        self._read_state(message.encrypted_value)
        if isinstance(message, Assistant):
            for at, call in enumerate(message.tool_calls):
                self._read_call(call, f"{field}.toolCalls[{at}]")

    def _read_call(self, call: Call, field: str) -> None:
        try:
            input = msgspec.json.decode(call.function.arguments or "{}", type=Json)
        except msgspec.DecodeError:  # the client keeps a call that was cut, and sends it ever after
            self.losses.add(field, "the call's arguments were never whole")
            self._cut_calls.add(call.id)
            return
        self._cut_calls.discard(call.id)
        self.conversation.add("assistant", [ToolCallPart(call.id, call.function.name, input)])
        self._read_state(call.encrypted_value)

    def _read_state(self, value: str) -> None:
        for packed in value.split():
            self.add_packed_state(packed)

    def _read_result(self, result: Result, field: str) -> None:
        if result.tool_call_id in self._cut_calls:
            self.losses.add(field, "its call is left out")
            return
        content = self._content(result.content, field)
        if result.error and not result.content:
            content = [TextPart(result.error)]
        elif result.error and result.error != result.content:
            content.append(TextPart(result.error))
        is_error = bool(result.error or (result.metadata or {}).get("isError"))
        self.add_result(ToolResultPart(result.tool_call_id, tuple(content), is_error=is_error))

    def _content(self, content: str | list[Content], field: str) -> list[PromptPart]:
        if isinstance(content, str):
            return [TextPart(content)]
        return [self._part(each, f"{field}.content[{at}]") for at, each in enumerate(content)]

    def _part(self, content: Content, field: str) -> PromptPart:
        if content.type == "text":
            return TextPart(kit.check(content.text, str, f"{field}.text"))
        source = content.source or _source_before_1_0(content, field)
        if source.type == "file":
            raise kit.refusal(f"{field}.source", "a browser may not name a provider's stored file")
        url = source.value
        if source.type == "data" and not url.startswith("data:"):  # as FileReader gives it
            url = f"data:;base64,{source.value}"
        family = "application" if content.type == "document" else content.type
        return self.file(url, source.mime_type or family, f"{field}.source", content.filename)


def _source_before_1_0(content: Content, field: str) -> Source:
    if content.data:
        return Source("data", content.data, content.mime_type)
    if content.url:
        return Source("url", content.url, content.mime_type)
    raise kit.invalid(f"{field}.source", "it is required")
