"""Bedrock's Converse API on the wire."""

from typing import Any

from msgspec import Struct


class Wire(Struct, rename="camel", gc=False):
    pass


class ReasoningText(Wire):
    text: str | None = None
    signature: str | None = None


class Reasoning(ReasoningText):
    reasoning_text: ReasoningText | None = None
    redacted_content: str | None = None


class Text(Wire):
    text: str | None = None


class WebLocation(Wire):
    url: str | None = None


class Location(Wire):
    web: WebLocation | None = None


class Citation(Wire):
    title: str | None = None
    source: str | None = None
    source_content: list[Text] | None = None
    location: Location | None = None


class ToolUse(Wire):
    tool_use_id: str | None = None
    name: str | None = None
    type: str | None = None
    input: Any = None


class ImageSource(Wire):
    bytes: str | None = None


class Image(Wire):
    format: str | None = None
    source: ImageSource | None = None
    error: Any = None


class CitedText(Wire):
    content: list[Text] | None = None
    citations: list[Citation] | None = None


class Content(Wire):
    """A whole block, a block's start or its delta: they share their keys."""

    text: str | None = None
    tool_use: ToolUse | None = None
    tool_result: dict[str, Any] | list[Any] | None = None  # a start, or a delta
    reasoning_content: Reasoning | None = None
    citation: Citation | None = None
    citations_content: CitedText | None = None
    image: Image | None = None


class BlockEvent(Wire):
    content_block_index: int = 0
    delta: dict[str, Any] | None = None
    start: dict[str, Any] | None = None


class Counts(Wire):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


class Ending(Wire):
    stop_reason: str | None = None
    usage: Counts | None = None
    additional_model_response_fields: Any = None


class Event(Wire):
    """One member of ConverseStream's output union is set."""

    content_block_delta: BlockEvent | None = None
    content_block_start: BlockEvent | None = None
    content_block_stop: BlockEvent | None = None
    message_start: dict[str, Any] | None = None
    message_stop: Ending | None = None
    metadata: Ending | None = None


class Message(Wire):
    content: list[dict[str, Any]] | None = None


class Output(Wire):
    message: Message | None = None


class Body(Ending):
    output: Output | None = None
