"""A source that plays a file."""

import os
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from lmwire import PreparedRequest, Provider, Request, get_provider
from lmwire.dialects.registry import get_dialect
from lmwire_adapters.recording.format import Exchange, load
from lmwire_adapters.recording.recognise import UNKNOWN_REQUEST
from lmwire_adapters.sources.protocol import Head, prepare_with_files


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
        self._turn = 0  # the place of the next exchange
        self._turn_lock = threading.Lock()

    def prepare(self, request: Request, stream: bool) -> PreparedRequest:
        """Build the request as a live source would, and take the next exchange for it.

        A request that the wire cannot carry is refused, and takes no exchange.
        """
        built = self._build(request, stream)
        exchange = self._take_turn()
        adaptations = built.adaptations
        if exchange.request is not None:  # the answer was given under these, so they describe it
            adaptations = exchange.request.adaptations
        fields = built.method, built.path, built.headers, built.body, adaptations
        return _Played(*fields, exchange=exchange)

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

    def _build(self, request: Request, stream: bool) -> PreparedRequest:
        provider = self._provider_of(self.exchanges[self._turn])
        only_reads = get_dialect(provider.dialect).write_request is None
        # `lmwire replay` has no request, and passes a stand-in.
        if only_reads or request.messages is UNKNOWN_REQUEST.messages:
            return PreparedRequest("POST", "", {}, b"")
        return prepare_with_files(provider, request, stream)

    def _provider_of(self, exchange: Exchange) -> Provider:
        """The recorded provider, for its quirks, unless it is unknown here or another was named."""
        if exchange.request is not None:
            with suppress(ValueError):
                recorded = get_provider(exchange.request.provider)
                if self.provider == recorded.dialect:
                    return recorded
        return get_provider(self.provider)

    def _take_turn(self) -> Exchange:
        with self._turn_lock:
            exchange = self.exchanges[self._turn]
            self._turn = (self._turn + 1) % len(self.exchanges)
        return exchange

    def _exchange(self, prepared: PreparedRequest) -> Exchange:
        if isinstance(prepared, _Played):
            return prepared.exchange
        return self._take_turn()  # a wrapping source has built the request itself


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
