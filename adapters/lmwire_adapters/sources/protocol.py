"""The protocol that transport authors write.

Beside `provider` and one way to open, a source may have:

- `prepare(request, stream)`, to stand in for `lmwire.prepare`;
- `secrets`, strings to mask in error messages and recordings;
- `explain(error)`, to turn its client's exception into an LMWireError;
- `address`, a (host, port) for spans;
- `retryable = False`, if a second attempt can only go the same way.
"""

import base64
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from lmwire import Message, PreparedRequest, Provider, Request, UnsupportedFeatureError, prepare
from lmwire.vocabulary.parts import MediaPart, ToolResultPart


class Head(NamedTuple):
    status: int
    headers: Mapping[str, str]


class _Source(Protocol):
    @property
    def provider(self) -> str | Provider: ...


class SyncSource(_Source, Protocol):
    def open(
        self, prepared: PreparedRequest, /
    ) -> AbstractContextManager[tuple[Head, Iterator[bytes]]]:
        """Send the request on entry, and let go of the connection on exit."""


class AsyncSource(_Source, Protocol):
    def aopen(
        self, prepared: PreparedRequest, /
    ) -> AbstractAsyncContextManager[tuple[Head, AsyncIterator[bytes]]]:
        """Send the request on entry, and let go of the connection on exit."""


def prepare_for(
    source: SyncSource | AsyncSource, request: Request, stream: bool
) -> PreparedRequest:
    if own := getattr(source, "prepare", None):
        prepared: PreparedRequest = own(request, stream)
        return prepared
    try:
        return prepare(source.provider, request, stream=stream)
    except UnsupportedFeatureError:
        # The core refuses media given by path, since it reads no files.
        if (inlined := _inline(request)) == request:
            raise
    return prepare(source.provider, inlined, stream=stream)


def explained(source: object, error: Exception) -> Exception:
    return source.explain(error) if hasattr(source, "explain") else error


def _inline(value: Any) -> Any:
    if isinstance(value, MediaPart) and value.path is not None:
        with open(value.path, "rb") as file:
            return replace(value, path=None, data=base64.b64encode(file.read()).decode())
    if isinstance(value, Request):
        return replace(value, messages=_inline(value.messages), system=_inline(value.system))
    if isinstance(value, Message):
        return replace(value, parts=_inline(value.parts))
    if isinstance(value, ToolResultPart):
        return replace(value, content=_inline(value.content))
    return tuple(map(_inline, value)) if isinstance(value, tuple) else value
