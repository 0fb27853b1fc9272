"""The protocol that transport authors write.

Beside `provider` and one way to open, a source may have:

- `prepare(request, stream)`, to stand in for `lmwire.prepare`;
- `secrets`, the strings to mask in error messages and recordings;
- `explain(error)`, to turn its client's exception into an LMWireError;
- `address`, a (host, port) for spans;
- `retryable = False`, if it always returns the same bytes, as a file does;
- `refits`, a `RefitMemory`, so that only one request pays for each refit;
- `open_within(prepared, seconds)`, an `open` that hangs up if the head takes longer than that;
- `blocking = False`, if its sync reads never wait, so that the driver needs no thread to time them.
"""

import base64
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from lmwire import PreparedRequest, Provider, Request, UnsupportedFeatureError, prepare
from lmwire.dialects.write_request.media import with_named_type
from lmwire.vocabulary.json_form import LoadedPath, replace_paths
from lmwire.vocabulary.parts import MediaPart


class Head(NamedTuple):
    """The status and the headers of a response."""

    status: int
    headers: Mapping[str, str]


Opening = AbstractContextManager[tuple[Head, Iterator[bytes]]]
"""What a sync source's `open` returns. Entering it gives the head, and the body in pieces."""

AsyncOpening = AbstractAsyncContextManager[tuple[Head, AsyncIterator[bytes]]]


class _Source(Protocol):
    @property
    def provider(self) -> str | Provider:
        """The provider that the source speaks to, which decides the dialect."""


class SyncSource(_Source, Protocol):
    """What `stream_sync` reads from."""

    def open(self, prepared: PreparedRequest, /) -> Opening:
        """Send the request on entry, and let go of the connection on exit."""


class AsyncSource(_Source, Protocol):
    """What `stream` reads from."""

    def aopen(
        self, prepared: PreparedRequest, /
    ) -> AbstractAsyncContextManager[tuple[Head, AsyncIterator[bytes]]]:
        """Send the request on entry, and let go of the connection on exit."""


def prepare_for(
    source: SyncSource | AsyncSource, request: Request, stream: bool
) -> PreparedRequest:
    """The HTTP request for this source, with any media that is given by path read in."""
    if own := getattr(source, "prepare", None):
        prepared: PreparedRequest = own(request, stream)
        return prepared
    provider = getattr(source, "resolved_provider", source.provider)
    return prepare_with_files(provider, request, stream)


def prepare_with_files(provider: str | Provider, request: Request, stream: bool) -> PreparedRequest:
    """`lmwire.prepare`, with any media that is given by path read in."""
    try:
        return prepare(provider, request, stream=stream)
    except UnsupportedFeatureError:
        # The core refuses media given by path, since it reads no files.
        if (inlined := with_files(request)) is request:
            raise
    return prepare(provider, inlined, stream=stream)


def with_files(request: Request) -> Request:
    """The request with any media that is given by path read in. If it has none, it is returned."""
    inlined: Request = replace_paths(request, _read_file)
    return inlined


def open_within(source: SyncSource, prepared: PreparedRequest, seconds: float | None) -> Opening:
    """The source's `open`, with a time limit if it can take one.

    Until a sync source has been entered, nobody else can close its connection.
    """
    if seconds is not None and (own := getattr(source, "open_within", None)):
        opening: Opening = own(prepared, seconds)
        return opening
    return source.open(prepared)


def needing_no_shield(opening: AsyncOpening) -> AsyncOpening:
    """Marks an opening whose exit lets go of everything before it first waits.

    No cancellation can break that off, so the driver spares it a cancel scope and a timer.
    """
    vars(opening)["needs_shield"] = False
    return opening


def explained(source: object, error: Exception) -> Exception:
    """The source's own account of an exception that it raised, if it has one."""
    explain: Callable[[Exception], Exception] | None = getattr(source, "explain", None)
    if explain is None:
        return error
    return explain(error)


def _read_file(part: MediaPart, path: str) -> MediaPart:
    if isinstance(path, LoadedPath):
        raise UnsupportedFeatureError(
            f"the request names the local file {path!r}, and was loaded with from_dict. "
            "If you trust its author with your files, load it with read_files=True"
        ) from None
    with open(path, "rb") as file:
        data = base64.b64encode(file.read()).decode()
    return replace(with_named_type(part, str(path)), path=None, data=data)
