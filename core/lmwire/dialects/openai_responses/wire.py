"""OpenAI's Responses API on the wire."""

from typing import Any

from msgspec import Struct

from lmwire.dialects.read_answer.logprobs import WireLogprob
from lmwire.dialects.read_answer.usage import TokenDetails


class Annotation(Struct, gc=False):
    url: str | None = None
    title: str | None = None
    filename: str | None = None
    file_id: str | None = None
    start_index: int | None = None
    end_index: int | None = None


class Content(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    annotations: list[Annotation] | None = None
    logprobs: list[WireLogprob] | None = None


class Item(Struct, gc=False):
    """An item that maps to a part. Others stay plain JSON, since they go back as they came."""

    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    status: str | None = None
    phase: str | None = None
    content: list[Content] | None = None
    summary: list[Content] | None = None
    encrypted_content: str | None = None
    result: str | None = None
    revised_prompt: str | None = None
    output_format: str | None = None


class Counts(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_details: TokenDetails | None = None
    output_tokens_details: TokenDetails | None = None


class Incomplete(Struct, gc=False):
    reason: str | None = None


class Body(Struct, gc=False):
    """A non-streamed body, and what the lifecycle events carry."""

    id: str | None = None
    status: str | None = None
    error: Any = None
    incomplete_details: Incomplete | None = None
    model: str | None = None
    output: list[dict[str, Any]] | None = None
    usage: Counts | None = None
    reasoning: Any = None  # the request's settings, but mistral.rs puts the reasoning here


class Event(Struct, gc=False):
    type: str
    item_id: str | None = None
    output_index: int | None = None
    delta: str | None = None
    logprobs: list[WireLogprob] | None = None
    summary_index: int | None = None
    item: dict[str, Any] | None = None
    response: Body | None = None
    annotation: Annotation | None = None
    content_index: Any = None  # only an annotation needs it, so no other event fails by it
    arguments: Any = None
    text: str | None = None
    partial_image_b64: str | None = None
    output_format: str | None = None
    error: Any = None
    code: Any = None
    message: Any = None
