"""The fields of a Responses request that are read. Any other is listed as a loss."""

import re
from typing import Any, Literal

from lmwire.server.read_request.openai import Detail, File, Markable, Settings
from lmwire.server.read_request.shapes import Other, Shape
from lmwire.vocabulary.jsontext.text import Json

COMPACTIONS = ("compaction", "compaction_summary", "context_compaction")


class Function(Shape, tag="function"):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class Custom(Shape, tag="custom"):
    name: str
    description: str | None = None
    format: Json | None = None


class Namespace(Shape, tag="namespace"):
    name: str
    tools: list[Function | Custom | Other]
    description: str | None = None


Tool = Function | Custom | Namespace | Other


class Text(Markable, tag="input_text"):
    text: str


class OutputText(Text, tag="output_text"):
    annotations: list[Json] | None = None
    logprobs: Any = None  # which the server ignores
    parsed: Any = None  # the SDK's copy of `text`


class PlainText(Text, tag="text"):
    """Chat's name for it, which routers take here too."""


class Refusal(Shape, tag="refusal"):
    refusal: str


class Image(Markable, tag="input_image"):
    image_url: str | None = None
    file_id: str | None = None
    detail: Detail | None = None


class Attachment(File, tag="input_file"):
    pass


Block = Text | OutputText | PlainText | Refusal | Image | Attachment | Other
Content = str | list[Block]


class Item(Shape, kw_only=True):
    """An item's own id and status say nothing to a model."""

    id: str | None = None
    status: str | None = None


class Message(Item, tag="message"):
    tag_is_optional = True
    role: Literal["user", "assistant", "system", "developer"]
    content: Content
    phase: str | None = None


class CallItem(Item, kw_only=True):
    call_id: str
    name: str
    namespace: str | None = None


class FunctionCall(CallItem, tag="function_call"):
    arguments: str | Json = ""
    parsed_arguments: Any = None  # the SDK's copy of `arguments`


class CustomCall(CallItem, tag="custom_tool_call"):
    input: str


class Output(Item, tag="function_call_output"):
    output: Content = ""
    call_id: str | None = None  # which Codex's scheduled prompts and delegations lack
    name: str | None = None
    namespace: str | None = None


class CustomOutput(Output, tag="custom_tool_call_output"):
    pass


class AgentMessage(Item, tag="agent_message"):
    """What one of Codex's agents says to another."""

    content: Content
    author: str | None = None
    recipient: str | None = None


class Thought(Shape):
    text: str
    type: str | None = None


class Reasoning(Item, tag="reasoning"):
    summary: list[Thought] | None = None
    content: list[Thought] | None = None
    encrypted_content: str | None = None


class AddedTools(Item, tag="additional_tools"):
    tools: list[Tool]
    role: str | None = None


class FoundTools(Item, tag="tool_search_output"):
    tools: list[Tool]
    call_id: str | None = None
    execution: str | None = None


InputItem = (
    Message
    | FunctionCall
    | CustomCall
    | Output
    | CustomOutput
    | AgentMessage
    | Reasoning
    | AddedTools
    | FoundTools
    | Other
)


class NamedTool(Shape):
    type: str
    name: str | None = None
    namespace: str | None = None


class Choice(NamedTool):
    mode: str | None = None
    tools: list[NamedTool] | None = None


class Format(Shape):
    type: Literal["text", "json_object", "json_schema"]
    schema: Json | None = None
    name: str | None = None
    description: str | None = None
    strict: bool | None = None


class TextSettings(Shape):
    format: Format | None = None


Summary = Literal["auto", "concise", "detailed", "none"]


class ReasoningSettings(Shape):
    effort: str | None = None
    summary: Summary | None = None
    generate_summary: Summary | None = None


class Body(Settings):
    input: str | list[InputItem] | None = None
    instructions: str | None = None
    tools: list[Tool] | None = None
    tool_choice: str | Choice | None = None
    max_output_tokens: int | None = None
    text: TextSettings | None = None
    reasoning: ReasoningSettings | None = None
    include: list[str] | None = None
    truncation: str | None = None
    background: bool | None = None


def plain_summary(compaction: Json) -> str | None:
    """The text of a compaction that a model wrote in the clear. What is encrypted has no spaces."""
    summary = compaction.get("encrypted_content")
    if isinstance(summary, str) and re.search(r"\s|[^\x00-\x7f]", summary):
        return f"[summary of the conversation so far]\n{summary}"
    return None
