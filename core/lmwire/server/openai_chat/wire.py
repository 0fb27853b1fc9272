"""The fields of a Chat Completions request that are read. Any other is listed as a loss."""

from typing import Any, Literal

from lmwire.server.read_request.openai import CacheMark, Detail, File, Markable, Settings
from lmwire.server.read_request.shapes import Other, Shape
from lmwire.vocabulary.jsontext.text import Json


class Text(Markable, tag="text"):
    text: str


class Refusal(Shape, tag="refusal"):
    refusal: str


class Thinking(Shape, tag="thinking"):
    """Mistral's."""

    thinking: str | list[Text]


class Address(Shape):
    url: str
    detail: Detail | None = None


class Image(Markable, tag="image_url"):
    image_url: Address | str


class Video(Markable, tag="video_url"):
    video_url: Address | str


class Document(Markable, tag="document_url"):
    """Mistral's."""

    document_url: str
    document_name: str | None = None


class Sound(Shape):
    data: str
    format: str


class Audio(Markable, tag="input_audio"):
    input_audio: Sound | str


class Attachment(Markable, tag="file"):
    file: File


class ReasoningText(Shape, tag="reasoning"):
    """LangChain's and the Vercel AI SDK's."""

    text: str = ""


# Cursor writes Anthropic's blocks on this wire, and its tools and its choice as other wires do.


class ToolUse(Markable, tag="tool_use"):
    id: str
    name: str
    input: Json


class ToolResult(Markable, tag="tool_result"):
    tool_use_id: str
    content: str | list[Text | Image | Other] = ""
    is_error: bool = False


PromptPart = Text | Image | Video | Document | Audio | Attachment | ToolResult
ContentPart = PromptPart | Refusal | Thinking | ReasoningText | ToolUse | Other
Content = str | list[ContentPart]


class Called(Shape):
    name: str
    arguments: str | Json = ""
    parsed_arguments: Any = None  # the SDK's copy of `arguments`


class FunctionCall(Shape, tag="function"):
    tag_is_optional = True
    function: Called
    id: str | None = None
    index: Any = None  # left over from a stream
    extra_content: Json | None = None


class CalledWithText(Shape):
    name: str
    input: str


class CustomCall(Shape, tag="custom"):
    id: str
    custom: CalledWithText
    index: Any = None


class Source(Shape):
    url: str
    title: str | None = None
    start_index: int = 0
    end_index: int = 0


class Citation(Shape, tag="url_citation"):
    url_citation: Source


class System(Markable, tag_field="role", tag="system"):
    content: Content


class Developer(System, tag="developer"):
    pass


class User(Markable, tag_field="role", tag="user"):
    content: Content


class Assistant(Markable, tag_field="role", tag="assistant"):
    content: Content | None = None
    refusal: str | None = None
    tool_calls: list[FunctionCall | CustomCall] | None = None
    function_call: Called | None = None
    annotations: list[Citation | Other] | None = None
    audio: Json | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    extra_content: Json | None = None
    parsed: Any = None  # the SDK's copy of `content`


class Result(Markable, tag_field="role", tag="tool"):
    content: Content = ""
    tool_call_id: str | None = None
    name: str | None = None


class FunctionResult(Markable, tag_field="role", tag="function"):
    name: str
    content: Content = ""


Message = System | Developer | User | Assistant | Result | FunctionResult


class Function(Shape):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class FunctionTool(Shape, tag="function"):
    tag_is_optional = True
    function: Function | None = None
    name: str | None = None  # Cursor gives the function's fields here
    description: str | None = None
    parameters: Json | None = None
    input_schema: Json | None = None
    strict: bool | None = None


class TextFormat(Shape):
    type: str
    grammar: Json | None = None


class Custom(Shape):
    name: str
    description: str | None = None
    format: TextFormat | None = None


class CustomTool(Shape, tag="custom"):
    custom: Custom


class Name(Shape):
    name: str


class NamedTool(Shape):
    type: str | None = None
    function: Name | None = None
    custom: Name | None = None
    name: str | None = None  # Cursor's


class AllowedTools(Shape):
    mode: str
    tools: list[NamedTool]


class Choice(NamedTool):
    allowed_tools: AllowedTools | None = None


class Schema(Shape):
    schema: Json
    name: str | None = None
    description: str | None = None
    strict: bool | None = None


class Format(Shape):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Schema | None = None
    schema: Json | None = None  # llama.cpp's place for it


class Reasoning(Shape):
    """OpenRouter's."""

    effort: str | None = None
    max_tokens: int | None = None
    enabled: bool | None = None


class Switch(Shape):
    """DeepSeek's and Z.ai's."""

    type: str
    budget_tokens: int | None = None


class Template(Shape):
    """vLLM's and llama.cpp's."""

    enable_thinking: bool | None = None
    reasoning_effort: str | None = None


class Body(Settings):
    messages: list[Message]
    stop: Any = None  # these two belong to the outline
    n: Any = None
    tools: list[FunctionTool | CustomTool | Other] | None = None
    tool_choice: str | Choice | None = None
    functions: list[Function] | None = None
    function_call: str | Name | None = None
    web_search_options: Json | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    top_k: int | None = None
    seed: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    logprobs: bool | None = None
    modalities: list[str] | None = None
    response_format: Format | None = None
    cache_control: CacheMark | None = None
    reasoning_effort: str | None = None
    reasoning: Reasoning | None = None
    thinking: Switch | None = None
    enable_thinking: bool | None = None
    chat_template_kwargs: Template | None = None
