"""Anthropic's Messages API on the wire."""

from typing import Any

from msgspec import Struct


class OutputDetails(Struct, gc=False):
    thinking_tokens: int | None = None


class Counts(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens_details: OutputDetails | None = None
    iterations: "list[Counts] | None" = None
    total_tokens: int | None = None


class Citation(Struct, gc=False):
    cited_text: str | None = None
    url: str | None = None
    source: str | None = None
    title: str | None = None
    document_title: str | None = None


class ContentBlock(Struct):
    """A block that maps to a part. Others stay plain JSON, since they go back as they came."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    caller: dict[str, Any] | None = None
    toolset_name: str | None = None
    citations: list[dict[str, Any]] | None = None


class Model(Struct, gc=False):
    model: str | None = None


class Fallback(Struct, gc=False):
    """The block that marks where another model takes over."""

    to: Model | None = None


class Delta(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    partial_json: Any = None
    signature: str | None = None
    citation: dict[str, Any] | None = None  # it goes back as it came
    content: Any = None
    encrypted_content: str | None = None
    stop_reason: str | None = None
    stop_sequence: str | None = None
    stop_details: None = None  # why the model refused, which goes to `unmapped`
    container: dict[str, Any] | None = None


class Message(Struct):
    """A non-streamed body, and what `message_start` carries."""

    id: str | None = None
    model: str | None = None
    content: list[dict[str, Any]] | None = None
    stop_reason: str | None = None
    stop_sequence: str | None = None
    stop_details: None = None  # why the model refused, which goes to `unmapped`
    usage: Counts | None = None
    container: dict[str, Any] | None = None
    incomplete_content: list[dict[str, Any]] | None = None
    error: Any = None


class Event(Struct, gc=False):
    type: str
    index: int = 0
    delta: Delta | None = None
    content_block: dict[str, Any] | None = None
    message: Message | None = None
    usage: Counts | None = None
    incomplete: bool | None = None
    error: Any = None
    request_id: str | None = None
