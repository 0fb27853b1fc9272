"""A relay's reply as the body of an httpx response."""

from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

from lmwire_adapters.server.route import Relayed


class _Body:
    """`begin` sends the request and reads ahead to the first bytes, which decide the status."""

    def __init__(self, relayed: Relayed) -> None:
        self._relayed, self.relay = relayed, relayed.relay
        self._first = b""


class SyncBody(_Body):
    """For a `Client`."""

    def begin(self) -> None:
        self._stream = self._relayed.sync_stream().__enter__()
        self._events = self._stream.events()
        self._first = self._read()

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        while data := self._read():
            yield data

    def close(self) -> None:
        self._stream.__exit__()

    def _read(self) -> bytes:
        data = b""
        while not (data or self.relay.reply_ended):
            data = self._relayed.write(next(self._events))
        if self.relay.reply_ended:
            self.close()
        return data


class AsyncBody(_Body):
    """For an `AsyncClient`."""

    async def begin(self) -> None:
        self._stream = await self._relayed.async_stream().__aenter__()
        self._events = self._stream.events()
        self._first = await self._read()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        data, self._first = self._first or await self._read(), b""
        if not data:
            raise StopAsyncIteration
        return data

    async def aclose(self) -> None:
        await self._stream.__aexit__()

    async def _read(self) -> bytes:
        data = b""
        while not (data or self.relay.reply_ended):
            data = self._relayed.write(await anext(self._events))
        if self.relay.reply_ended:
            await self.aclose()
        return data


@cache
def with_base(kind: type, stream_class: type) -> Any:
    """Each library insists that a body is an instance of its own stream class."""
    return type(kind.__name__, (kind, stream_class), {})
