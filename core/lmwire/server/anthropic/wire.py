"""The fields of a Messages request that are read. Any other is listed as a loss."""

import re
from typing import Any, Literal

from lmwire.server.read_request.shapes import Other, Shape
from lmwire.vocabulary.jsontext.text import Json

_BILLING_LINE = re.compile(r"x-anthropic-billing-header:.*\s*")


class CacheMark(Shape):
    type: str | None = None
    ttl: str | None = None


class Markable(Shape, kw_only=True):
    """Something after which the prompt may be cached."""

    cache_control: CacheMark | None = None


class Text(Markable, tag="text"):
    text: str
    citations: list[Json] | None = None
    parsed_output: Any = None  # the SDK's copy of `text`


class Base64Source(Shape, tag="base64"):
    media_type: str
    data: str


class TextSource(Shape, tag="text"):
    data: str
    media_type: str | None = None


class UrlSource(Shape, tag="url"):
    url: str


class FileSource(Shape, tag="file"):
    file_id: str


Source = Base64Source | TextSource | UrlSource | FileSource


class Image(Markable, tag="image"):
    source: Base64Source | UrlSource | FileSource


class ContentSource(Shape, tag="content"):
    content: str | list[Text | Image]


class Citing(Shape):
    enabled: bool = False


class Document(Markable, tag="document"):
    source: Source | ContentSource
    title: str | None = None
    context: str | None = None
    citations: Citing | None = None


class SearchResult(Markable, tag="search_result"):
    source: str
    title: str
    content: list[Text]


class ToolReference(Markable, tag="tool_reference"):
    tool_name: str


class Result(Markable, tag="tool_result"):
    tool_use_id: str
    content: str | list[Text | Image | Document | SearchResult | ToolReference | Other] = ""
    is_error: bool | None = None
    toolset_name: Any = None  # which its call has too


class ToolUse(Markable, tag="tool_use"):
    id: str
    name: str
    input: Json
    caller: Json | None = None
    toolset_name: str | None = None


class Thinking(Markable, tag="thinking"):
    thinking: str
    signature: str | None = None


class Redacted(Markable, tag="redacted_thinking"):
    data: str


ContentBlock = (
    Text | Image | Document | SearchResult | Result | ToolUse | Thinking | Redacted | Other
)


class Message(Shape):
    role: Literal["user", "assistant", "system"]
    content: str | list[ContentBlock]


class Tool(Markable, tag="custom"):
    tag_is_optional = True
    name: str
    input_schema: Json
    description: str | None = None
    strict: bool | None = None
    input_examples: list[Any] | None = None


class Choice(Shape):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class ThinkingSetting(Shape):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: int | None = None
    display: str | None = None


class Format(Shape):
    type: Literal["json_schema"]
    schema: Json


class Output(Shape):
    effort: str | None = None
    format: Format | None = None


class Metadata(Shape):
    user_id: str | None = None


class Body(Markable):
    messages: list[Message]
    model: Any = None  # these three belong to the outline
    stream: Any = None
    stop_sequences: Any = None
    anthropic_version: Any = None  # what Vertex and Bedrock take in place of a header
    system: str | list[Text] | None = None
    tools: list[Tool | Other] | None = None
    tool_choice: Choice | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    service_tier: str | None = None
    metadata: Metadata | None = None
    thinking: ThinkingSetting | None = None
    output_config: Output | None = None
    output_format: Format | None = None


def without_billing_line(system: str) -> str:
    """Claude Code opens its system prompt with a line that only Anthropic's server takes off."""
    if found := _BILLING_LINE.match(system):
        return system[found.end() :]
    return system
