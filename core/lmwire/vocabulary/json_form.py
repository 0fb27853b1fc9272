"""The vocabulary's JSON form, which is lm15's: a `type` tag, and no field that is empty.

`from_dict` also marks each file path that it reads. The drivers read and send media that is given
by `path`, which is what a program means when it writes the path itself. But JSON may come from
anyone, so a path from there is a `LoadedPath`, and stays one wherever its part is put.
"""

from collections.abc import Callable, Mapping
from functools import cache
from operator import is_
from typing import Any, TypeVar, overload

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lmwire.vocabulary.config import Config
from lmwire.vocabulary.events import Delta, StreamDeltaEvent, StreamEvent, TextDelta, ToolCallDelta
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import CitationPart, ContinuationState, MediaPart, Part, ToolResultPart
from lmwire.vocabulary.request import Request, Tool
from lmwire.vocabulary.response import Adaptation, Response, Usage

T = TypeVar("T")

_EMPTY: tuple[object, ...] = (None, "", (), [], {})
# Payloads belong to someone else, so they are written even when empty. So is a field that has no
# default, or the JSON could not be read back.
_PAYLOADS = {"text", "parameters", "data"}
# These are left out when they have their usual value.
_FLAGS = {
    **dict.fromkeys(("is_error", "refusal", "citations", "is_last"), False),
    "logprobs_complete": True,
}


def to_dict(value: Struct, *, provider_data: bool = False) -> dict[str, Any]:
    """Any canonical value as plain JSON data. A Response has its `provider_data` on request."""
    kind = type(value)
    # Deltas are nearly all that is ever converted, and text is nearly all of those.
    delta = value.delta if type(value) is StreamDeltaEvent else None
    if type(delta) is TextDelta and delta == TextDelta(delta.text, delta.part_index):
        plain = {"type": "text", "text": delta.text, "part_index": delta.part_index}
        return {"type": "delta", "delta": plain}
    tag, fields = _layout(kind)
    result: dict[str, Any] = {"type": tag} if tag else {}
    for name, omitted in fields:
        item = getattr(value, name)
        if isinstance(item, Struct):
            item = to_dict(item)
        if item in omitted:
            continue
        if type(item) is tuple:
            item = [to_dict(each) if isinstance(each, Struct) else each for each in item]
        elif type(item) is LoadedPath:
            item = str(item)
        result[name] = item
    if kind is Response and not provider_data:
        result.pop("provider_data", None)
    return result


@cache
def _layout(kind: type[Struct]) -> tuple[object, list[tuple[str, tuple[object, ...]]]]:
    """A struct's tag, and its fields, each with the values that are left out."""

    required = {field.name for field in msgspec.structs.fields(kind) if field.required}

    def omitted(name: str) -> tuple[object, ...]:
        if name in _FLAGS:
            return (_FLAGS[name],)
        if name == "value":  # a DataPart may hold null
            return ()
        if name in required or (name in _PAYLOADS and kind is not CitationPart):
            return (None,)
        if kind in (Adaptation, ToolCallDelta):
            return (None,)
        return _EMPTY

    return kind.__struct_config__.tag, [(name, omitted(name)) for name in kind.__struct_fields__]


@overload
def from_dict(data: Mapping[str, Any], *, read_files: bool = False) -> Any: ...
@overload
def from_dict(data: Mapping[str, Any], kind: type[T], *, read_files: bool = False) -> T: ...
def from_dict(data: Mapping[str, Any], kind: Any = None, *, read_files: bool = False) -> Any:
    """Read back what `to_dict` wrote. Without `kind`, the keys say what it is.

    Media that is given by `path` keeps its path, but the drivers refuse to read and send that file
    unless `read_files` is true.
    """
    if not isinstance(data, Mapping):
        raise TypeError(f"from_dict takes a mapping first, not {type(data).__name__}")
    kind = kind or _recognise(data)
    if kind is Response:  # its id has no default, and `to_dict` leaves out one that is None
        data = {"id": None, **data}
    try:
        value = msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"not canonical JSON: {error}") from None
    if read_files or kind is StreamDeltaEvent:
        return value
    return replace_paths(value, mark_loaded)


def _recognise(data: Mapping[str, Any]) -> Any:
    if "type" in data:
        if data["type"] == "delta":
            return StreamDeltaEvent  # msgspec caches what it learns of a class, but not of a union
        if data["type"] in ("start", "end", "error"):
            return StreamEvent
        if data["type"] in ("function", "builtin"):
            return Tool
        # Deltas and parts share their tags, such as "text", but only a delta has a slot.
        if "part_index" in data or data["type"] in ("continuation", "frame"):
            return Delta
        return Part
    marks = {
        "messages": Request,
        "message": Response,
        "role": Message,
        "action": Adaptation,
        "kind": ContinuationState,
    }
    for key, kind in marks.items():
        if key in data:
            return kind
    for plain in (Usage, Config):
        if data and set(data) <= set(plain.__struct_fields__):
            return plain
    raise ValueError(f"cannot tell what has the keys {sorted(data)}: pass its type as well")


# Where `replace_paths` looks for media.
_FIELDS_WITH_MEDIA: dict[type, tuple[str, ...]] = {
    Request: ("messages", "system"),
    Response: ("message",),
    Message: ("parts",),
    ToolResultPart: ("content",),
}


class LoadedPath(str):
    """A path that came from JSON. It equals the plain string, but the drivers do not open it."""

    __slots__ = ()


def mark_loaded(part: MediaPart, path: str) -> MediaPart:
    """The same part, with its path marked as having come from JSON."""
    return replace(part, path=LoadedPath(path))


def replace_paths(value: Any, change: Callable[[MediaPart, str], MediaPart]) -> Any:
    """Apply `change` to each part that has a path. If none has, `value` itself is returned."""
    result = value
    if isinstance(value, MediaPart) and value.path is not None:
        result = change(value, value.path)
    elif isinstance(value, tuple | list):
        items = [replace_paths(item, change) for item in value]
        if not all(map(is_, items, value)):
            result = tuple(items)
    for name in _FIELDS_WITH_MEDIA.get(type(value), ()):
        old = getattr(value, name)
        if (new := replace_paths(old, change)) is not old:
            result = replace(result, **{name: new})
    return result
