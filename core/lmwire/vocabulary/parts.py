"""The parts that a message is made of."""

import base64
from typing import Any, ClassVar, Literal

from msgspec import Struct
from msgspec.structs import force_setattr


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
    type: ClassVar[Literal["text"]] = "text"
    text: str
    continuation: tuple[ContinuationState, ...] = ()


class ThinkingPart(Struct, frozen=True, tag="thinking"):
    """Reasoning. Hidden reasoning has empty text and its state in `continuation`."""

    type: ClassVar[Literal["thinking"]] = "thinking"
    text: str
    continuation: tuple[ContinuationState, ...] = ()


class RefusalPart(Struct, frozen=True, tag="refusal"):
    type: ClassVar[Literal["refusal"]] = "refusal"
    text: str
    continuation: tuple[ContinuationState, ...] = ()


class CitationPart(Struct, frozen=True, tag="citation"):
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
    type: ClassVar[Literal["image"]] = "image"
    media_type: str = "image/png"
    detail: Literal["low", "high", "auto"] | None = None


class AudioPart(MediaPart, frozen=True, tag="audio"):
    type: ClassVar[Literal["audio"]] = "audio"
    media_type: str = "audio/wav"


class VideoPart(MediaPart, frozen=True, tag="video"):
    type: ClassVar[Literal["video"]] = "video"
    media_type: str = "video/mp4"


class DocumentPart(MediaPart, frozen=True, tag="document"):
    type: ClassVar[Literal["document"]] = "document"
    media_type: str = "application/pdf"


class BinaryPart(MediaPart, frozen=True, tag="binary"):
    type: ClassVar[Literal["binary"]] = "binary"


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


PromptPart = TextPart | ImagePart | AudioPart | VideoPart | DocumentPart | BinaryPart | DataPart


class ToolResultPart(Struct, frozen=True, tag="tool_result"):
    type: ClassVar[Literal["tool_result"]] = "tool_result"
    id: str
    content: tuple[PromptPart | CitationPart, ...]
    name: str | None = None
    is_error: bool = False
    continuation: tuple[ContinuationState, ...] = ()

    def __post_init__(self) -> None:
        force_setattr(self, "content", as_parts(self.content))


Part = PromptPart | ThinkingPart | RefusalPart | CitationPart | ToolCallPart | ToolResultPart


def as_parts(content: Any) -> tuple[Any, ...]:
    """A string, a part, or a sequence of either, as a tuple of parts."""
    items = content if isinstance(content, list | tuple) else (content,)
    parts = tuple([TextPart(item) if isinstance(item, str) else item for item in items])
    for part in parts:
        if not isinstance(part, Part):
            raise TypeError(f"content is made of strings and parts, not {type(part).__name__}")
    return parts
