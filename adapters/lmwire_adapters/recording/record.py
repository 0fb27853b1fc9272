"""A source that writes down what another one does, as it goes."""

import os
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from lmwire import Failure, PreparedRequest, Request, get_provider
from lmwire_adapters.recording.format import (
    MARK,
    VERSION,
    EndLine,
    HeadLine,
    Line,
    ReadLine,
    RequestLine,
)
from lmwire_adapters.sources.protocol import AsyncSource, Head, SyncSource, explained, prepare_for

_PRIVATE = re.compile("auth|cookie|key|secret|session|signature|token$|organization|project", re.I)


class _Noted(PreparedRequest, frozen=True, kw_only=True):
    original: PreparedRequest
    request: Request
    attempts: list[int]


class Record:
    """Wraps any source. The file is replaced when the first stream opens, and holds them all."""

    def __init__(self, source: SyncSource | AsyncSource, path: str | os.PathLike[str]) -> None:
        self.provider = source.provider
        self._source: Any = source
        self._path = Path(path)
        self._numbers = count()
        self._lock = threading.Lock()
        self._mode = "wb"

    def __getattr__(self, name: str) -> Any:
        if name in ("secrets", "address", "retryable", "explain"):
            return getattr(self._source, name)
        raise AttributeError(name)

    def prepare(self, request: Request, stream: bool) -> PreparedRequest:
        p = prepare_for(self._source, request, stream)
        self._path.open("ab").close()  # a path that cannot be written fails before anything is sent
        fields = p.method, p.path, p.headers, p.body, p.adaptations
        return _Noted(*fields, original=p, request=request, attempts=[])

    @contextmanager
    def open(self, prepared: Any) -> Iterator[tuple[Head, Iterator[bytes]]]:
        def tee(reads: Iterator[bytes]) -> Any:
            with take.reading():
                for data in reads:
                    yield take.read(data)

        with self._take(prepared) as take, self._source.open(prepared.original) as (head, reads):
            with closing(tee(reads)) as teed:
                yield take.head(head), teed

    @asynccontextmanager
    async def aopen(self, prepared: Any) -> AsyncIterator[tuple[Head, AsyncIterator[bytes]]]:
        async def tee(reads: Any) -> Any:
            try:
                with take.reading():
                    async for data in reads:
                        yield take.read(data)
            finally:
                if hasattr(reads, "aclose"):
                    await reads.aclose()

        with self._take(prepared) as take:
            async with self._source.aopen(prepared.original) as (head, reads):
                async with aclosing(tee(reads)) as teed:
                    yield take.head(head), teed

    @contextmanager
    def _take(self, prepared: _Noted) -> Iterator["_Take"]:
        row, number = get_provider(self.provider), next(self._numbers)
        take = _Take(number, self._write, self._source)
        self._write(
            RequestLine(
                number,
                row.name,
                row.dialect,
                prepared.request.model,
                prepared.method,
                prepared.path,
                _public(prepared.headers),
                _readable(prepared.body),
                tuple(prepared.request.config.stop),
                prepared.adaptations,
                prepared.attempts[-1] if prepared.attempts else None,
            )
        )
        prepared.attempts.append(number)
        try:
            yield take
        except Exception as error:
            take.fail(error)
            raise
        finally:
            take.end("closed")

    def _write(self, line: Line) -> None:
        text = _masked(msgspec.json.encode(line), self._source) + b"\n"
        with self._lock, self._path.open(self._mode) as file:
            opening = b'{"%s":%d}\n' % (MARK.encode(), VERSION) if self._mode == "wb" else b""
            file.write(opening + text)
            self._mode = "ab"


class _Take:
    """One exchange's lines."""

    def __init__(self, number: int, write: Callable[[Line], None], source: object) -> None:
        self._number, self._write, self._source = number, write, source
        self._secrets = _secrets(source)
        self._began = time.monotonic()
        self._held = b""  # may be the start of a key, which a read's end has split
        self._ended = False

    def head(self, head: Head) -> Head:
        status, headers = head
        self._write(HeadLine(self._number, self._now(), status, _public(headers)))
        return head

    def read(self, data: bytes) -> bytes:
        text = _masked(self._held + data, self._source)
        sizes = (n for s in self._secrets for n in range(1, len(s)) if text.endswith(s[:n]))
        cut = len(text) - max(sizes, default=0)
        self._held = text[cut:]
        self._write_read(text[:cut])
        return data

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fail(error)
            raise
        self.end("eof")

    def fail(self, error: Exception) -> None:
        failure = Failure.from_exception(explained(self._source, error))
        self.end("error", failure.code, failure.message)

    def end(self, how: str, code: str = "", message: str = "") -> None:
        if not self._ended:
            self._ended = True
            self._write_read(self._held)
            self._write(EndLine(self._number, self._now(), how, code, message))

    def _write_read(self, data: bytes) -> None:
        if not data:
            return
        try:
            self._write(ReadLine(self._number, self._now(), text=data.decode()))
        except UnicodeDecodeError:
            self._write(ReadLine(self._number, self._now(), base64=data))

    def _now(self) -> float:
        return round(time.monotonic() - self._began, 4)


def _secrets(source: object) -> list[bytes]:
    """Each also as the JSON writers that escape slashes would echo it."""
    plain = [secret.encode() for secret in getattr(source, "secrets", ())]
    return plain + [secret.replace(b"/", b"\\/") for secret in plain if b"/" in secret]


def _masked(data: bytes, source: object) -> bytes:
    for secret in _secrets(source):
        data = data.replace(secret, b"[key]")
    return data


def _public(headers: Any) -> dict[str, str]:
    pairs = ((name.lower(), value) for name, value in headers.items() if not _PRIVATE.search(name))
    return {name: value.encode(errors="replace").decode() for name, value in pairs}


def _readable(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return body.decode(errors="replace")
