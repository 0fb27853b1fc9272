"""A source that plays a file."""

import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import cycle

from lmwire import PreparedRequest, Request, get_provider
from lmwire_adapters.recording.format import Exchange, load
from lmwire_adapters.sources.protocol import Head


class _Played(PreparedRequest, frozen=True, kw_only=True):
    exchange: Exchange


class Replay:
    """Plays a recording or a raw body, given as a path or as bytes. Nothing is sent.

    Each stream gets the recording's next exchange, round and round. With `pace`, reads come
    as far apart as they were recorded.
    """

    retryable = False

    def __init__(
        self,
        file: str | os.PathLike[str] | bytes,
        dialect: str | None = None,
        *,
        pace: bool = False,
    ) -> None:
        self.exchanges = load(file, dialect and get_provider(dialect).dialect)
        self.provider = dialect or self.exchanges[0].dialect
        self.blocking = pace
        self._pace = pace
        self._turns = cycle(self.exchanges)

    def prepare(self, request: Request, stream: bool) -> PreparedRequest:
        exchange = next(self._turns)
        adaptations = exchange.request.adaptations if exchange.request else ()
        return _Played("POST", "", {}, b"", adaptations, exchange=exchange)

    @contextmanager
    def open(self, prepared: PreparedRequest) -> Iterator[tuple[Head, Iterator[bytes]]]:
        exchange, began = self._exchange(prepared), time.monotonic()

        def reads() -> Iterator[bytes]:
            for at, data in _script(exchange):
                if self._pace:
                    time.sleep(_until(began + at))
                yield data
            _end(exchange)

        if self._pace:
            time.sleep(exchange.head_at)
        yield _head(exchange), reads()

    @asynccontextmanager
    async def aopen(
        self, prepared: PreparedRequest
    ) -> AsyncIterator[tuple[Head, AsyncIterator[bytes]]]:
        import anyio

        exchange, began = self._exchange(prepared), time.monotonic()

        async def reads() -> AsyncIterator[bytes]:
            for at, data in _script(exchange):
                if self._pace:
                    await anyio.sleep(_until(began + at))
                yield data
            _end(exchange)

        await anyio.sleep(exchange.head_at if self._pace else 0)
        yield _head(exchange), reads()

    def _exchange(self, prepared: PreparedRequest) -> Exchange:
        return prepared.exchange if isinstance(prepared, _Played) else next(self._turns)


def _script(exchange: Exchange) -> list[tuple[float, bytes]]:
    """The reads, and an empty one that waits for the ending."""
    return [*exchange.reads, (exchange.end_at, b"")]


def _until(moment: float) -> float:
    return max(0.0, moment - time.monotonic())


def _head(exchange: Exchange) -> Head:
    if exchange.head is None:
        _end(exchange)
    return exchange.head or Head(200, {})


def _end(exchange: Exchange) -> None:
    if exchange.failure is not None:
        raise exchange.failure.exception()
