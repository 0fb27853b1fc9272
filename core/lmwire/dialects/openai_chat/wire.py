"""Chat Completions on the wire. A streamed chunk and a whole body share one shape."""

from typing import Any

from msgspec import Struct

from lmwire.kit.reading.logprobs import WireLogprob
from lmwire.kit.reading.usage import TokenDetails


class Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None  # JSON text, or from some servers the object itself


class Custom(Struct, gc=False):
    name: str | None = None
    input: str | None = None


class ToolCall(Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    function: Function | None = None
    custom: Custom | None = None
    extra_content: dict[str, Any] | None = None


class ContentPart(Struct):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    thinking: "str | list[ContentPart] | None" = None
    image_url: str | dict[str, Any] | None = None


class Source(Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class Annotation(Struct):
    type: str | None = None
    url_citation: Source | None = None


class Audio(Struct):
    id: str | None = None
    data: str | None = None
    transcript: str | None = None


class Delta(Struct, gc=False):
    role: str | None = None
    content: str | int | list[ContentPart | str] | None = None  # Workers AI sends digits bare
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[ToolCall] | None = None
    refusal: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    reasoning_text: str | None = None
    function_call: Function | None = None
    annotations: list[Annotation] | None = None
    audio: Audio | None = None
    images: list[ContentPart] | None = None
    extra_content: dict[str, Any] | None = None


class Counts(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    cached_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None


class Logprobs(Struct, gc=False):
    content: list[WireLogprob] | None = None


class Choice(Struct, gc=False):
    index: int | None = None
    delta: Delta | None = None
    logprobs: Logprobs | None = None
    finish_reason: str | None = None
    native_finish_reason: Any = None
    message: Delta | None = None
    usage: Counts | None = None
    error: Any = None
    text: str | None = None  # the older Completions API, which is another dialect


class Groq(Struct, gc=False):
    usage: Counts | None = None
    error: Any = None


class Chunk(Struct, gc=False):
    id: str | int | None = None
    model: str | None = None
    choices: list[Choice] | None = None
    usage: Counts | None = None
    x_groq: Groq | None = None
    error: Any = None
    citations: list[Any] | None = None
    message: Any = None
    code: Any = None
    detail: Any = None
    base_resp: dict[str, Any] | None = None
