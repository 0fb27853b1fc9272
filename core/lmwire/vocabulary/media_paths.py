"""Media that is given by `path`: finding it in a value, and remembering who named the file.

The drivers read such files and send them. That is what a program means when it writes the path
itself. JSON may come from anyone, so `from_dict` marks the paths in it, and the mark stays with
the path wherever the part is put.
"""

from collections.abc import Callable
from operator import is_
from typing import Any

from msgspec.structs import replace

from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import MediaPart, ToolResultPart
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response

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
