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
    """A source that plays a recording, a HAR file or a saved response. Nothing is sent.

    `file` is a path, the file's bytes, or one of another Replay's `exchanges`. Each stream gets the
    next exchange, and after the last comes the first again. With `pace`, reads come as far apart as
    they were recorded. Raises ValueError if the file cannot be read, naming the cause.
    """

    retryable = False

    def __init__(
        self,
        file: str | os.PathLike[str] | bytes | Exchange,
        dialect: str | None = None,
        *,
        pace: bool = False,
    ) -> None:
        if isinstance(file, Exchange):
            self.exchanges = [file]
        else:
            self.exchanges = load(file, dialect and get_provider(dialect).dialect)
        if len(found := {exchange.dialect for exchange in self.exchanges}) > 1:
            raise ValueError(
                f"the file has several dialects; name one of {', '.join(sorted(found))}"
            )
        self.provider = dialect or self.exchanges[0].dialect
        self.blocking = pace
        self._pace = pace
        self._turns = cycle(self.exchanges)

    def prepare(self, request: Request, stream: bool) -> PreparedRequest:
        """Take the next exchange, whatever the request is."""
        exchange = next(self._turns)
        adaptations = exchange.request.adaptations if exchange.request else ()
        return _Played("POST", "", {}, b"", adaptations, exchange=exchange)

    @contextmanager
    def open(self, prepared: PreparedRequest) -> Iterator[tuple[Head, Iterator[bytes]]]:
        """Play the exchange that `prepare` took."""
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
        """Play the exchange that `prepare` took."""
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
