"""Chat Completions on the wire. A streamed chunk and a whole body share one shape."""

from typing import Any

from msgspec import Struct

from lmwire.dialects.read_answer.logprobs import WireLogprob
from lmwire.dialects.read_answer.usage import TokenDetails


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


class ImageUrl(Struct, gc=False):
    url: str


class ContentPart(Struct):
    type: str | None = None
    text: str | None = None
    refusal: str | None = None
    thinking: "str | list[ContentPart] | None" = None  # Mistral
    summary: "list[ContentPart] | None" = None  # Databricks
    signature: str | None = None
    data: str | None = None  # encrypted reasoning
    image_url: str | ImageUrl | None = None


class Source(Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    snippet: str | None = None
    start_index: int | None = None  # in characters of the message
    end_index: int | None = None


class Annotation(Struct):
    type: str | None = None
    url_citation: Source | None = None


class Audio(Struct):
    id: str | None = None
    data: str | None = None
    transcript: str | None = None


class GraphData(Struct, gc=False):
    sources: None = None


class Delta(Struct, gc=False, forbid_unknown_fields=True):
    """Vendors put content of their own here, so no field is passed over unseen.

    A field that is unknown, or is typed None and is not null, sends the frame down the slow path.
    That lists the field in `unmapped` if it holds any text.
    """

    role: str | None = None
    content: Any = None  # nearly always a string; `read_fields.py` has the other shapes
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
    # Labels that are no content.
    channel: Any = None
    name: Any = None
    index: Any = None
    type: Any = None
    padding: Any = None
    token_id: Any = None
    reasoning_encrypted: Any = None
    # Sent blank on every frame by Writer, and by LiteLLM.
    graph_data: GraphData | None = None
    llm_data: None = None
    image_data: None = None
    translation_data: None = None
    web_search_data: None = None
    provider_specific_fields: None = None


class Counts(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None
    # The same counters under vendors' own names.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None  # Moonshot, Together
    num_cached_tokens: int | None = None  # Mistral
    prompt_token_details: TokenDetails | None = None  # Mistral
    prompt_cache_hit_tokens: int | None = None  # DeepSeek
    cache_read_input_tokens: int | None = None  # Databricks, Venice
    cache_creation_input_tokens: int | None = None
    reasoning_tokens: int | None = None  # SGLang


class Logprobs(Struct, gc=False):
    content: list[WireLogprob] | None = None


class Choice(Struct, gc=False):
    index: int | None = None
    delta: Delta | None = None
    logprobs: Logprobs | None = None
    finish_reason: str | None = ""  # None only if the server wrote null
    native_finish_reason: Any = None  # OpenRouter
    message: Delta | None = None
    usage: Counts | None = None
    error: Any = None
    text: str | None = None  # the older Completions API, which is another dialect
    stop_reason: Any = None  # the stop sequence that matched, from vLLM
    matched_stop: Any = None  # and from SGLang


class Groq(Struct, gc=False):
    usage: Counts | None = None
    error: Any = None


class Venice(Struct, gc=False):
    web_search_citations: list[Source] | None = None


class Chunk(Struct, gc=False):
    id: str | int | None = None
    model: str | None = None
    choices: list[Choice] | None = None
    usage: Counts | None = None
    x_groq: Groq | None = None
    error: Any = None
    citations: list[str | Source] | None = None  # Perplexity
    search_results: list[Source] | None = None
    venice_parameters: Venice | None = None
    # An error with no envelope.
    message: Any = None
    code: Any = None
    detail: Any = None
    base_resp: dict[str, Any] | None = None  # MiniMax
    # Content with no place in the vocabulary, which is listed as in `Delta`.
    related_questions: None = None  # Perplexity
    images: None = None
    videos: None = None
    web_search: None = None  # Z.AI
    search_info: None = None  # Alibaba
