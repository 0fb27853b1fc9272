"""Gemini's generateContent on the wire. A streamed chunk and a whole body share one shape."""

from typing import Any

from msgspec import UNSET, Struct

# Vertex sends an enum as its number when the URL has `enum-encoding=int`, as its own clients' do.
FINISH_REASONS = dict(
    enumerate(
        [
            "FINISH_REASON_UNSPECIFIED",
            "STOP",
            "MAX_TOKENS",
            "SAFETY",
            "RECITATION",
            "OTHER",
            "BLOCKLIST",
            "PROHIBITED_CONTENT",
            "SPII",
            "MALFORMED_FUNCTION_CALL",
            "MODEL_ARMOR",
            "IMAGE_SAFETY",
            "IMAGE_PROHIBITED_CONTENT",
            "IMAGE_RECITATION",
            "IMAGE_OTHER",
            "UNEXPECTED_TOOL_CALL",
            "NO_IMAGE",
        ]
    )
)
BLOCK_REASONS = {1: "SAFETY", 2: "OTHER", 3: "BLOCKLIST", 4: "PROHIBITED_CONTENT", 5: "MODEL_ARMOR"}
AUDIO = ("AUDIO", 4)


class Wire(Struct, rename="camel", gc=False, omit_defaults=True):
    pass


class PartialArg(Wire):
    json_path: str = ""
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None
    null_value: Any = UNSET
    will_continue: bool | None = None


class FunctionCall(Wire):
    name: str | None = None
    args: Any = None
    id: str | None = None
    partial_args: list[PartialArg] | None = None
    will_continue: bool | None = None


class Media(Wire):
    mime_type: str | None = None
    data: str | None = None
    file_uri: str | None = None


class Part(Wire):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: FunctionCall | None = None
    inline_data: Media | None = None
    file_data: Media | None = None
    executable_code: Any = None
    code_execution_result: Any = None
    tool_call: Any = None
    tool_response: Any = None


class Content(Wire):
    parts: list[Part] | None = None


class Source(Wire):
    uri: str | None = None
    title: str | None = None
    text: str | None = None
    start_index: int | None = None  # of a recited passage, in bytes of the whole answer
    end_index: int | None = None


class GroundingChunk(Wire):
    web: Source | None = None
    retrieved_context: Source | None = None
    maps: Source | None = None


class Segment(Wire):
    text: str | None = None
    part_index: int | None = None
    start_index: int | None = None  # in bytes of that part
    end_index: int | None = None


class Support(Wire):
    segment: Segment | None = None
    grounding_chunk_indices: list[int] | None = None


class Grounding(Wire):
    grounding_chunks: list[GroundingChunk] | None = None
    grounding_supports: list[Support] | None = None
    web_search_queries: Any = None
    search_entry_point: Any = None


class Citations(Wire):
    citations: list[Source] | None = None
    citation_sources: list[Source] | None = None


class Token(Wire):
    token: str = ""
    log_probability: float | None = 0.0
    token_id: int | None = None


class Alternatives(Wire):
    candidates: list[Token] | None = None


class Logprobs(Wire):
    chosen_candidates: list[Token] | None = None
    top_candidates: list[Alternatives] | None = None


class Candidate(Wire):
    content: Content | None = None
    index: int | None = None
    finish_reason: str | int | None = None
    finish_message: str | None = None
    grounding_metadata: Grounding | None = None
    citation_metadata: Citations | None = None
    logprobs_result: Logprobs | None = None


class Modality(Wire):
    modality: str | int | None = None
    token_count: int | None = None


class Counts(Wire):
    prompt_token_count: int | None = None
    candidates_token_count: int | None = None
    total_token_count: int | None = None
    prompt_tokens_details: list[Modality] | None = None
    thoughts_token_count: int | None = None
    cached_content_token_count: int | None = None
    tool_use_prompt_token_count: int | None = None
    tool_use_prompt_tokens_details: list[Modality] | None = None
    candidates_tokens_details: list[Modality] | None = None


class Feedback(Wire):
    block_reason: str | int | None = None
    block_reason_message: str | None = None


class Chunk(Wire):
    candidates: list[Candidate] | None = None
    usage_metadata: Counts | None = None
    model_version: str | None = None
    response_id: str | None = None
    prompt_feedback: Feedback | None = None
    error: Any = None
