"""Google's Interactions API on the wire."""

from typing import Any

from msgspec import Struct

LABEL = "gemini_interactions"
Json = dict[str, Any]


class Modality(Struct, gc=False):
    modality: str | None = None
    tokens: int | None = None


class Counts(Struct, gc=False):
    total_input_tokens: int | None = None
    total_tool_use_tokens: int | None = None
    total_cached_tokens: int | None = None
    total_output_tokens: int | None = None
    total_thought_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_by_modality: list[Modality] | None = None
    tool_use_tokens_by_modality: list[Modality] | None = None
    output_tokens_by_modality: list[Modality] | None = None


class Annotation(Struct, frozen=True, gc=False):
    """A citation of a page, a file or a place. The offsets count bytes of UTF-8."""

    type: str = ""
    start_index: int | None = None
    end_index: int | None = None
    url: str | None = None
    title: str | None = None
    document_uri: str | None = None
    file_name: str | None = None
    source: str | None = None  # the passage in a file
    name: str | None = None  # of a place


class Content(Struct):
    """An item of a step's content or summary. A delta has the same fields."""

    type: str = ""
    text: str | None = None
    annotations: Any = None  # read apart, since the answer stands without them
    data: str | None = None
    uri: str | None = None
    mime_type: str | None = None
    sample_rate: int | None = None
    channels: int | None = None
    content: Json | None = None  # of a thought's summary
    signature: str | None = None
    arguments: Any = None


class Step(Struct):
    """A step that maps to parts. Others stay plain JSON, since they go back as they came."""

    content: list[Json] | None = None
    summary: list[Json] | None = None
    signature: str | None = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None
    error: Any = None


class Interaction(Struct):
    """A non-streamed body, and what the first and the last event carry."""

    id: str | None = None
    object: str | None = None
    model: str | None = None
    status: str | None = None
    steps: list[Json] | None = None
    outputs: Any = None  # what the API's preview had in place of steps
    usage: Counts | None = None
    errors: list[Any] | None = None
    error: Any = None


class Metadata(Struct, gc=False):
    total_usage: Counts | None = None


class Event(Struct, gc=False):
    event_type: str
    index: int = 0
    delta: Json | None = None
    step: Json | None = None
    interaction: Interaction | None = None
    status: str | None = None
    usage: Counts | None = None
    metadata: Metadata | None = None
    error: Any = None
