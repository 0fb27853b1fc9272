"""A source that writes down what another one does, as it goes."""

import os
import threading
import time
import warnings
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Literal, Self

import msgspec

from lmwire import Failure, PreparedRequest, Request, get_provider
from lmwire_adapters.recording.file import Appender, RecordingFile
from lmwire_adapters.recording.format import EndLine, HeadLine, Line, ReadLine, RequestLine
from lmwire_adapters.recording.masking import Masker
from lmwire_adapters.sources.protocol import (
    AsyncSource,
    Head,
    Opening,
    SyncSource,
    explained,
    open_within,
    prepare_for,
)

_NOT_PREPARED_HERE = "a source that wraps a Record must use the Record's prepare()"


class _RecordedRequest(PreparedRequest, frozen=True, kw_only=True):
    """Carries what the recording needs from `prepare` to each attempt's `open`."""

    original: PreparedRequest
    request: Request
    attempts: list[int]  # the number of each exchange so far, so that a retry can name the last


class Record:
    """A source that wraps another and writes each of its streams to a file, for `Replay`.

    The first stream replaces an older recording. Any number of threads, processes and Records may
    write to one file at once. If a write fails, the stream goes on unrecorded, a RuntimeWarning
    says so, and `error` holds the OSError.
    """

    def __init__(self, source: SyncSource | AsyncSource, path: str | os.PathLike[str]) -> None:
        self.provider = source.provider
        self.error: OSError | None = None
        self._source: Any = source
        self._file = RecordingFile(path)

    def __getattr__(self, name: str) -> Any:
        """A source's optional attributes are there only if the wrapped source has them."""
        if name in ("secrets", "address", "retryable", "blocking", "explain"):
            return getattr(self._source, name)
        raise AttributeError(name)

    def prepare(self, request: Request, stream: bool) -> PreparedRequest:
        """The wrapped source's request. A path that cannot be written fails here, unsent."""
        inner = prepare_for(self._source, request, stream)
        self._file.check_writable()
        fields = inner.method, inner.path, inner.headers, inner.body, inner.adaptations
        return _RecordedRequest(*fields, original=inner, request=request, attempts=[])

    def open(self, prepared: PreparedRequest) -> Opening:
        """Open the wrapped source, and record what it gives."""
        return self.open_within(prepared, None)

    @contextmanager
    def open_within(
        self, prepared: PreparedRequest, seconds: float | None
    ) -> Iterator[tuple[Head, Iterator[bytes]]]:
        """Like `open`, and passes a time limit on to the wrapped source."""
        assert isinstance(prepared, _RecordedRequest), _NOT_PREPARED_HERE
        with (
            self._recording(prepared) as tee,
            open_within(self._source, prepared.original, seconds) as (head, reads),
        ):
            try:
                tee.begin(head, iter(reads))
                yield head, tee
            finally:
                tee.end("closed")  # first, or a read that closing breaks would count as a failure
                with suppress(ValueError):  # a generator that is blocked on another thread
                    if hasattr(tee.reads, "close"):
                        tee.reads.close()

    @asynccontextmanager
    async def aopen(
        self, prepared: PreparedRequest
    ) -> AsyncIterator[tuple[Head, AsyncIterator[bytes]]]:
        """Open the wrapped source, and record what it gives."""
        assert isinstance(prepared, _RecordedRequest), _NOT_PREPARED_HERE
        with self._recording(prepared) as tee:
            async with self._source.aopen(prepared.original) as (head, reads):
                try:
                    tee.begin(head, aiter(reads))
                    yield head, tee
                finally:
                    tee.end("closed")
                    if hasattr(tee.reads, "aclose"):
                        await tee.reads.aclose()

    @contextmanager
    def _recording(self, prepared: _RecordedRequest) -> Iterator["_Tee"]:
        appender = Appender(self._file)
        tee = _Tee(prepared, self._source, appender)
        try:
            yield tee
        except Exception as error:
            tee.fail(error)
            raise
        finally:
            tee.end("closed")
            appender.close()
            if appender.error is not None:
                self.error = appender.error
                message = f"a stream was not recorded whole in {self._file.path}: {self.error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)


class _Tee:
    """Passes on one exchange's reads, sync or async, and writes its lines.

    The driver may end the exchange on one thread while another is in a read, hence the lock.
    """

    def __init__(
        self, prepared: _RecordedRequest, source: SyncSource | AsyncSource, appender: Appender
    ) -> None:
        self.reads: Any = None
        self._prepared, self._source, self._appender = prepared, source, appender
        # Writers that share a file cannot share a counter, so the number is drawn at random.
        self._number = int.from_bytes(os.urandom(6))
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._masker: Masker | None = None
        self._ended = False
        self._retry_of = prepared.attempts[-1] if prepared.attempts else None
        prepared.attempts.append(self._number)

    def begin(self, head: Head, reads: Any) -> None:
        status, headers = head
        self.reads = reads
        masker = self._start()
        masker.in_error = status >= 300
        self._write(HeadLine(self._number, self._now(), status, masker.headers(headers)))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        try:
            data = next(self.reads)
        except Exception as error:
            self.fail(error)
            raise
        return self._note(data)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            data = await anext(self.reads)
        except Exception as error:
            self.fail(error)
            raise
        return self._note(data)

    def fail(self, error: Exception) -> None:
        if isinstance(error, StopIteration | StopAsyncIteration):
            self.end("eof")
        else:
            failure = Failure.from_exception(explained(self._source, error))
            self.end("error", failure.code, failure.message, failure.provider_code)

    def end(
        self,
        how: Literal["eof", "closed", "error"],
        code: str = "",
        message: str = "",
        provider_code: str | None = None,
    ) -> None:
        """Write the exchange's last line. The first ending counts."""
        with self._lock:
            if not self._ended:
                self._ended = True
                masker = self._start()
                self._write_read(masker.flush())
                message = masker.text(message)
                provider_code = provider_code and masker.text(provider_code)
                self._write(EndLine(self._number, self._now(), how, code, message, provider_code))

    def _note(self, data: bytes) -> bytes:
        with self._lock:
            if not self._ended:
                self._write_read(self._start().feed(data))
        return data

    def _start(self) -> Masker:
        """Write the request's line, once. Not sooner: a key from a function is not known yet."""
        if self._masker is None:
            self._masker = Masker(getattr(self._source, "secrets", ()))
            line = msgspec.json.encode(self._request_line(self._masker))
            self._appender.append(self._masker.content(line) + b"\n")
        return self._masker

    def _request_line(self, masker: Masker) -> RequestLine:
        row, prepared = get_provider(self._source.provider), self._prepared
        return RequestLine(
            self._number,
            row.name,
            row.dialect,
            prepared.request.model,
            prepared.method,
            prepared.path,
            masker.headers(prepared.headers),
            _readable(prepared.body),
            tuple(prepared.request.config.stop),
            prepared.adaptations,
            self._retry_of,
        )

    def _write_read(self, data: bytes) -> None:
        if not data:
            return
        try:
            self._write(ReadLine(self._number, self._now(), text=data.decode()))
        except UnicodeDecodeError:
            self._write(ReadLine(self._number, self._now(), base64=data))

    def _write(self, line: Line) -> None:
        self._appender.append(msgspec.json.encode(line) + b"\n")

    def _now(self) -> float:
        return round(time.monotonic() - self._began, 4)


def _readable(body: bytes) -> object:
    """JSON is recorded as JSON, so that a person can read and edit it."""
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return body.decode(errors="replace")
