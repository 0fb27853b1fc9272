"""All of lmwire's IO. Its sources are in `lmwire_adapters.httpx`, `.aiohttp` and `.urllib3`."""

from typing import TYPE_CHECKING

from lmwire import Retry
from lmwire.vocabulary.lazy import lazy_names
from lmwire_adapters.driver.calls import (
    Fallback,
    StreamOptions,
    complete,
    complete_sync,
    stream,
    stream_sync,
)
from lmwire_adapters.driver.handles import AsyncStream, SyncStream
from lmwire_adapters.driver.materialize import (
    AsyncResponseStream,
    acoalesce_stream,
    amaterialize_response,
)
from lmwire_adapters.driver.outbox import Hook
from lmwire_adapters.driver.tracing import Tracing
from lmwire_adapters.recording.format import Exchange
from lmwire_adapters.recording.record import Record
from lmwire_adapters.recording.replay import Replay
from lmwire_adapters.sources.protocol import AsyncSource, Head, Opening, SyncSource

# These would bring in anyio or httpx, so each is imported when it is first used.
_LAZY = {
    "lmwire_adapters.httpx": ("GuardedTransport",),
    "lmwire_adapters.serve": ("Access", "Gateway", "Route"),
}

if TYPE_CHECKING:
    from lmwire_adapters.httpx import GuardedTransport
    from lmwire_adapters.serve import Access, Gateway, Route
else:  # a type checker that saw `__getattr__` would accept any name
    __getattr__, __dir__ = lazy_names(globals(), _LAZY)

__all__ = [
    "Access",
    "AsyncResponseStream",
    "AsyncSource",
    "AsyncStream",
    "Exchange",
    "Fallback",
    "Gateway",
    "GuardedTransport",
    "Head",
    "Hook",
    "Opening",
    "Record",
    "Replay",
    "Retry",
    "Route",
    "StreamOptions",
    "SyncSource",
    "SyncStream",
    "Tracing",
    "acoalesce_stream",
    "amaterialize_response",
    "complete",
    "complete_sync",
    "stream",
    "stream_sync",
]
