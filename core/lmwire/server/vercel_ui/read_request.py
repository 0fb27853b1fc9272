"""Reads the request that `useChat` sends: the page's messages, each a list of parts."""

from typing import Any, Literal

from lmwire import DataPart, PromptPart, TextPart, ThinkingPart, ToolCallPart, ToolResultPart, kit

Json = dict[str, Any]

_ONLY_FOR_SHOW = ("source-url", "source-document")  # no provider takes a citation back
_DENIED = "The user did not allow this call."


class UiMessage(kit.Shape):
    role: Literal["system", "user", "assistant"]
    parts: list[Json]
    id: Any = None
    metadata: Any = None


class Body(kit.Shape, rename="camel"):
    messages: list[UiMessage]
    id: Any = None
    trigger: Any = None  # the page has already cut `messages` to suit it
    message_id: Any = None


class Text(kit.Shape, rename="camel"):
    """A text or a reasoning part."""

    type: str
    text: str
    id: Any = None
    state: Any = None
    citations: Any = None
    provider_metadata: Json | None = None


class File(kit.Shape, rename="camel"):
    type: str
    url: str
    media_type: str | None = None
    filename: str | None = None
    provider_metadata: Json | None = None


class Approval(kit.Shape):
    id: Any = None
    approved: bool | None = None
    reason: str | None = None


class Tool(kit.Shape, rename="camel"):
    """A call, with its result once there is one."""

    type: str
    tool_call_id: str
    state: str
    tool_name: str | None = None  # of a dynamic tool. Any other's is in its type.
    input: Any = None
    output: Any = None
    preliminary: bool = False  # the output is only progress, and the tool never finished
    error_text: str = ""
    approval: Approval | None = None
    title: Any = None
    raw_input: Any = None
    call_provider_metadata: Json | None = None


class VercelRequestReader(kit.BrowserRequestReader):
    """An assistant's message holds a whole tool loop, with `step-start` before each model turn."""

    label = "vercel_ui"

    def read(self, body: Json) -> None:
        for index, message in enumerate(kit.parse(body, Body, "", self.losses).messages):
            field = f"messages[{index}]"
            self.lose_others(message.metadata, f"{field}.metadata", "finishReason", "usage")
            if message.role == "system":
                texts = [part.get("text") for part in message.parts if part.get("type") == "text"]
                text = "".join(kit.check(texts, list[str], f"{field}.parts"))
                self.add_instructions(text, "messages[system]")
            elif message.role == "user":
                self._read_user(message.parts, field)
            else:
                for at, part in enumerate(message.parts):
                    self._read_answer_part(part, f"{field}.parts[{at}]")
                self.end_answer()

    def _read_user(self, parts: list[Json], field: str) -> None:
        content: list[PromptPart] = []
        for at, part in enumerate(parts):
            place = f"{field}.parts[{at}]"
            kind = kit.check(part.get("type"), str, f"{place}.type")
            if kind == "text":
                text = kit.parse(part, Text, place, self.losses)
                self.lose_others(text.provider_metadata, f"{place}.providerMetadata")
                content.append(TextPart(text.text))
            elif kind == "file":
                file = kit.parse(part, File, place, self.losses)
                self.lose_others(file.provider_metadata, f"{place}.providerMetadata")
                content.append(self.file(file.url, file.media_type, f"{place}.url", file.filename))
            else:
                self.losses.add(f"{field}.parts[{kind}]")
        self.add_user(content)

    def _read_answer_part(self, part: Json, field: str) -> None:
        kind = kit.check(part.get("type"), str, f"{field}.type")
        if kind == "step-start":
            self.end_answer()
        elif kind in ("text", "reasoning"):
            self._read_text(kit.parse(part, Text, field, self.losses), field)
        elif kind == "file":
            self._read_answer_file(kit.parse(part, File, field, self.losses), field)
        elif kind == "dynamic-tool" or kind.startswith("tool-"):
            self._read_tool(kit.parse(part, Tool, field, self.losses), field)
        elif kind == "steering-message":  # what the user said between two steps
            self._read_user(kit.check(part.get("parts"), list[Json], f"{field}.parts"), field)
        elif kind not in _ONLY_FOR_SHOW:
            self.losses.add(f"messages[*].parts[{kind}]")

    def _read_text(self, text: Text, field: str) -> None:
        if text.text and text.type == "text":
            self.conversation.add("assistant", [TextPart(text.text)])
        elif text.text:
            self.conversation.add("assistant", [ThinkingPart(text.text)])
        self._read_state(text.provider_metadata, f"{field}.providerMetadata")

    def _read_answer_file(self, file: File, field: str) -> None:
        if self.may_fetch(file.url):
            part = self.file(file.url, file.media_type, f"{field}.url", file.filename)
            self.conversation.add("assistant", [part])
        else:  # to refuse it would end a conversation in which the user did nothing wrong
            self.losses.add(f"{field}.url", "the server does not trust a browser's urls")
        self._read_state(file.provider_metadata, f"{field}.providerMetadata")

    def _read_tool(self, tool: Tool, field: str) -> None:
        if tool.state == "input-streaming" or not isinstance(tool.input, dict):
            self.losses.add(field, "the call's arguments were never whole")
            return
        name = tool.type.removeprefix("tool-")
        if tool.type == "dynamic-tool":
            name = kit.check(tool.tool_name, str, f"{field}.toolName")
        self.conversation.add("assistant", [ToolCallPart(tool.tool_call_id, name, tool.input)])
        self._read_state(tool.call_provider_metadata, f"{field}.callProviderMetadata")
        if result := _result(tool):
            self.add_result(result)

    def _read_state(self, metadata: Json | None, field: str) -> None:
        self.lose_others(metadata, field, "lmwire")
        if metadata and (own := metadata.get("lmwire")):
            self.add_packed_state(kit.check(own, dict[str, str], field).get("state", ""))


def _result(tool: Tool) -> ToolResultPart | None:
    id, approval = tool.tool_call_id, tool.approval or Approval()
    if tool.state == "output-available" and not tool.preliminary:
        if isinstance(tool.output, str):
            return ToolResultPart(id, (TextPart(tool.output),))
        return ToolResultPart(id, (DataPart(tool.output),))
    if tool.state == "output-error":
        return ToolResultPart(id, (TextPart(tool.error_text),), is_error=True)
    if tool.state == "output-denied" or approval.approved is False:
        return ToolResultPart(id, (TextPart(approval.reason or _DENIED),), is_error=True)
    return None
