"""The fields of a generateContent request that are read. Any other is listed as a loss.

Google's servers take snake_case names too, and one object where a list of them belongs.
"""

from typing import Any, TypeVar

from lmwire.server.read_request.shapes import Shape
from lmwire.vocabulary.jsontext.text import Json

T = TypeVar("T")


class Camel(Shape, rename="camel"):
    """Reading takes the snake_case names as well."""


class Blob(Camel):
    mime_type: str
    data: str
    display_name: str | None = None


class FileData(Camel):
    file_uri: str
    mime_type: str | None = None
    display_name: str | None = None


class Media(Camel):
    inline_data: Blob | None = None
    file_data: FileData | None = None


class FunctionCall(Camel):
    name: str
    args: Json | None = None
    id: str | None = None


class Result(Camel):
    name: str
    response: Json | None = None
    id: str | None = None
    parts: list[Media] | None = None


class Part(Media):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: FunctionCall | None = None
    function_response: Result | None = None
    executable_code: Json | None = None
    code_execution_result: Json | None = None
    tool_call: Json | None = None
    tool_response: Json | None = None


class Content(Camel):
    parts: list[Part] | Part | None = None
    role: str | None = None


class Function(Camel):
    name: str
    description: str | None = None
    parameters: Json | None = None
    parameters_json_schema: Json | None = None


class Tool(Camel):
    function_declarations: list[Function] | Function | None = None
    google_search: Json | None = None
    google_search_retrieval: Json | None = None
    url_context: Json | None = None
    code_execution: Json | None = None
    # Only Google has these.
    file_search: Json | None = None
    google_maps: Json | None = None
    computer_use: Json | None = None
    retrieval: Json | None = None
    enterprise_web_search: Json | None = None
    mcp_servers: Any = None


class Calling(Camel):
    mode: str | None = None
    allowed_function_names: list[str] | None = None


class ToolConfig(Camel):
    function_calling_config: Calling | None = None
    include_server_side_tool_invocations: bool | None = None  # `prepare` sets it where it must


class Thinking(Camel):
    thinking_budget: int | None = None
    thinking_level: str | None = None
    include_thoughts: bool | None = None


class Generation(Camel):
    stop_sequences: Any = None  # these two belong to the outline
    candidate_count: Any = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: float | None = None  # Google's SDK writes 40.0
    seed: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    response_logprobs: bool | None = None
    logprobs: int | None = None
    response_mime_type: str | None = None
    response_schema: Json | None = None
    response_json_schema: Json | None = None
    response_modalities: list[str] | None = None
    thinking_config: Thinking | None = None


class Body(Camel):
    contents: list[Content] | Content
    model: Any = None  # which belongs to the outline
    system_instruction: Content | str | None = None
    tools: list[Tool] | Tool | None = None
    tool_config: ToolConfig | None = None
    generation_config: Generation | None = None
    cached_content: str | None = None
    model_armor_config: Json | None = None
    service_tier: str | None = None
    store: bool | None = None


def as_list(value: list[T] | T | None) -> list[T]:
    """A field that may hold a list, one item or nothing, as a list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
