"""The parts that a message is made of."""

import base64
import builtins
from collections.abc import Callable
from typing import Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import force_setattr

from lmwire.vocabulary.functions import convert_arguments
from lmwire.vocabulary.typed import convert

T = TypeVar("T")

ImageDetail = Literal["low", "high", "auto", "original"]
"""How closely the model looks at an image."""


def freeze(struct: Struct, *fields: str) -> None:
    """Store the lists that callers pass as tuples, so that equal values compare equal."""
    for field in fields:
        value = getattr(struct, field)
        if isinstance(value, list):
            force_setattr(struct, field, tuple(value))


class ContinuationState(Struct, frozen=True):
    """Opaque state that a dialect needs back, unaltered, on the next turn."""

    provider: str
    kind: str
    data: dict[str, Any] = {}


class TextPart(Struct, frozen=True, tag="text"):
    """Visible text."""

    type: ClassVar[Literal["text"]] = "text"
    text: str
    continuation: tuple[ContinuationState, ...] = ()


class ThinkingPart(Struct, frozen=True, tag="thinking"):
    """Reasoning. Hidden reasoning has empty text and its state in `continuation`."""

    type: ClassVar[Literal["thinking"]] = "thinking"
    text: str
    continuation: tuple[ContinuationState, ...] = ()


class RefusalPart(Struct, frozen=True, tag="refusal"):
    """Text in which the model declines to answer."""

    type: ClassVar[Literal["refusal"]] = "refusal"
    text: str
    continuation: tuple[ContinuationState, ...] = ()


class CitationPart(Struct, frozen=True, tag="citation"):
    """A source for the text before it. `text` is the passage that is cited."""

    type: ClassVar[Literal["citation"]] = "citation"
    url: str | None = None
    title: str | None = None
    text: str | None = None
    continuation: tuple[ContinuationState, ...] = ()


class MediaPart(Struct, frozen=True):
    """Media, given as exactly one of `data` (base64), `url`, `file_id` and `path`."""

    media_type: str = "application/octet-stream"
    data: str | None = None
    url: str | None = None
    file_id: str | None = None
    path: str | None = None
    continuation: tuple[ContinuationState, ...] = ()

    def __post_init__(self) -> None:
        if (self.data, self.url, self.file_id, self.path).count(None) != 3:
            raise ValueError(f"{type(self).__name__} takes exactly one of data, url, file_id, path")
        if not isinstance(self.data, str | None):
            raise TypeError("data is base64 text: pass base64.b64encode(content).decode()")

    @property
    def bytes(self) -> bytes:
        """The inline data, decoded."""
        if self.data is None:
            raise ValueError(f"this {type(self).__name__} has no inline data")
        return base64.b64decode(self.data)


class ImagePart(MediaPart, frozen=True, tag="image"):
    """An image. `detail` sets how closely the model looks, on OpenAI's wires."""

    type: ClassVar[Literal["image"]] = "image"
    media_type: str = "image/png"
    detail: ImageDetail | None = None


class AudioPart(MediaPart, frozen=True, tag="audio"):
    """A sound recording."""

    type: ClassVar[Literal["audio"]] = "audio"
    media_type: str = "audio/wav"


class VideoPart(MediaPart, frozen=True, tag="video"):
    """A video."""

    type: ClassVar[Literal["video"]] = "video"
    media_type: str = "video/mp4"


class DocumentPart(MediaPart, frozen=True, tag="document"):
    """A PDF or other document. With `citations`, the answer cites the passages that it uses."""

    type: ClassVar[Literal["document"]] = "document"
    media_type: str = "application/pdf"
    filename: str | None = None
    title: str | None = None
    citations: bool = False


class BinaryPart(MediaPart, frozen=True, tag="binary"):
    """A file of any other kind."""

    type: ClassVar[Literal["binary"]] = "binary"
    filename: str | None = None


class DataPart(Struct, frozen=True, tag="data"):
    """A JSON value as content."""

    type: ClassVar[Literal["data"]] = "data"
    value: Any
    probabilities: dict[str, dict[str, float]] | None = None
    method: str | None = None
    continuation: tuple[ContinuationState, ...] = ()


class ToolCallPart(Struct, frozen=True, tag="tool_call"):
    """A call that the caller must run. Tools that the provider ran itself never appear as one."""

    type: ClassVar[Literal["tool_call"]] = "tool_call"
    id: str
    name: str
    input: dict[str, Any]
    continuation: tuple[ContinuationState, ...] = ()

    def parse_input(self, type: builtins.type[T]) -> T:
        """The input as a dataclass, Struct, TypedDict or pydantic model. Raises ValueError."""
        try:
            parsed: T = convert(self.input, type)
        except ValueError as error:
            raise ValueError(f"the arguments of {self.name} do not fit: {error}") from None
        return parsed

    def arguments_for(self, function: Callable[..., Any]) -> dict[str, Any]:
        """The input as keyword arguments, each of its annotated type. Raises ValueError."""
        try:
            return convert_arguments(self.input, function)
        except ValueError as error:
            raise ValueError(f"the arguments of {self.name} do not fit: {error}") from None


PromptPart = TextPart | ImagePart | AudioPart | VideoPart | DocumentPart | BinaryPart | DataPart
"""A part that a user's message or a tool's result can hold."""


class ToolResultPart(Struct, frozen=True, tag="tool_result"):
    """What a tool gave back for the call with this `id`. `Message.tool` makes these."""

    type: ClassVar[Literal["tool_result"]] = "tool_result"
    id: str
    content: tuple[PromptPart | CitationPart, ...]
    name: str | None = None
    is_error: bool = False
    continuation: tuple[ContinuationState, ...] = ()

    def __post_init__(self) -> None:
        content: Any = self.content
        if type(content) is tuple and len(content) == 1 and type(content[0]) is TextPart:
            return  # as nearly all results are
        if isinstance(content, list | tuple):
            force_setattr(self, "content", as_parts(content))
        else:
            force_setattr(self, "content", result_parts(content))


Part = PromptPart | ThinkingPart | RefusalPart | CitationPart | ToolCallPart | ToolResultPart
"""Anything that a message can hold. Its `type` tells which kind."""


def as_parts(content: object) -> tuple[Any, ...]:
    """A string, a part, or a sequence of either, as a tuple of parts."""
    items = content if isinstance(content, list | tuple) else (content,)
    parts = tuple([TextPart(item) if isinstance(item, str) else item for item in items])
    for part in parts:
        if type(part) is not TextPart and not isinstance(part, Part):
            raise TypeError(f"content is made of strings and parts, not {type(part).__name__}")
    return parts


def result_parts(output: object) -> tuple[Any, ...]:
    """A tool's output as parts. What is not a string and has no part becomes one DataPart."""
    items = output if isinstance(output, list | tuple) else (output,)
    if isinstance(output, str) or any(isinstance(item, Part) for item in items):
        return as_parts(output)
    if isinstance(output, bytes | bytearray):
        raise TypeError("a tool's output cannot be bare bytes: put them in a media part")
    if _holds_media(output):  # as JSON, the model would get its base64 as text
        raise TypeError("media cannot be nested in a tool's output: give a list of text and parts")
    # By way of JSON, so that the part holds plain data that the caller cannot change later.
    return (DataPart(msgspec.json.decode(msgspec.json.encode(output, enc_hook=_plain_value))),)


def _holds_media(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_media, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_holds_media, value))
    return isinstance(value, MediaPart)


def _plain_value(value: object) -> object:
    if hasattr(value, "__fspath__"):
        return value.__fspath__()
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a tool's output is text, parts or JSON, not {type(value).__name__}")
    return value.model_dump(mode="json")
