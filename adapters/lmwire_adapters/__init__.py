"""All of lmwire's IO. The HTTP sources are in `lmwire_adapters.httpx` and `.aiohttp`."""

from lmwire import Retry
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
from lmwire_adapters.driver.tracing import Tracing
from lmwire_adapters.recording.record import Record
from lmwire_adapters.recording.replay import Replay
from lmwire_adapters.sources.protocol import AsyncSource, Head, SyncSource

__all__ = [
    "AsyncResponseStream",
    "AsyncSource",
    "AsyncStream",
    "Fallback",
    "Head",
    "Record",
    "Replay",
    "Retry",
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
