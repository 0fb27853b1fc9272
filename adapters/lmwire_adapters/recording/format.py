"""The recording format, one JSON object a line, and reading it back (docs/recording.md)."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from lmwire import Adaptation, Config, Failure, Message, Request, StreamMachine
from lmwire.kit.framing.choose import BOM
from lmwire_adapters.recording.raw_body import split_head
from lmwire_adapters.recording.recognise import recognise
from lmwire_adapters.sources.protocol import Head

VERSION = 1
MARK = "lmwire_recording"
FIRST_LINE = b'{"%s":%d}\n' % (MARK.encode(), VERSION)


class Line(Struct, tag_field="type", omit_defaults=True):
    n: int  # which exchange, since streams may share a source


class RequestLine(Line, tag="request"):
    provider: str
    dialect: str
    model: str
    method: str
    path: str
    headers: dict[str, str]
    body: Any
    stop: tuple[str, ...] = ()
    adaptations: tuple[Adaptation, ...] = ()
    retry_of: int | None = None


class HeadLine(Line, tag="head"):
    at: float
    status: int
    headers: dict[str, str]


class ReadLine(Line, tag="read"):
    at: float
    text: str = ""
    base64: bytes = b""


class EndLine(Line, tag="end"):
    at: float
    how: str  # "eof", "closed" or "error"
    code: str = ""
    message: str = ""


class Exchange(Struct):
    """One request's answer. Times are seconds since the request."""

    dialect: str
    request: RequestLine | None = None  # None for a raw body
    head: Head | None = None  # None if the connection failed first
    head_at: float = 0.0
    reads: list[tuple[float, bytes]] = []
    end_at: float = 0.0
    failure: Failure | None = None  # what ends it, if not the end of the body

    @property
    def body(self) -> bytes:
        return b"".join(data for _, data in self.reads)

    def reading_request(self) -> Request:
        """As much of the request as reading the answer depends on."""
        model, stop = (self.request.model, self.request.stop) if self.request else ("unknown", ())
        return Request(model, [Message.user("")], config=Config(stop=stop))


_UNFINISHED = Failure("transport", "the recording stops before the response did")
_READ_SIZE = 16 << 10
_decode = msgspec.json.Decoder(RequestLine | HeadLine | ReadLine | EndLine).decode


def is_recording(data: bytes) -> bool:
    opening = data[:1024].removeprefix(BOM).lstrip()
    return opening[:1] == b"{" and opening[1:].lstrip().startswith(b'"%s"' % MARK.encode())


def load(file: str | os.PathLike[str] | bytes, dialect: str | None = None) -> list[Exchange]:
    """A recording's exchanges, less the attempts that were retried; or a raw body as one.

    Raises ValueError for a damaged recording, or a body whose dialect cannot be told.
    """
    data = file if isinstance(file, bytes) else Path(file).read_bytes()
    if not is_recording(data):
        return [_raw_exchange(data, dialect)]
    exchanges: dict[int, Exchange] = {}
    for number, line in _lines(data):
        if isinstance(line, RequestLine):
            exchanges.pop(-1 if line.retry_of is None else line.retry_of, None)
            exchanges[line.n] = Exchange(dialect or line.dialect, line, failure=_UNFINISHED)
        elif line.n in exchanges:
            _apply(exchanges[line.n], line)
        else:
            raise ValueError(f"line {number} of the recording belongs to no request")
    if not exchanges:
        raise ValueError("the recording holds no request")
    return list(exchanges.values())


def _raw_exchange(data: bytes, dialect: str | None) -> Exchange:
    head, body = split_head(data)
    if head.status >= 300:  # an error, whatever its body is, and every dialect reads it alike
        dialect = dialect or "openai_chat"
    reads = [(0.0, body[at : at + _READ_SIZE]) for at in range(0, len(body), _READ_SIZE)]
    return Exchange(dialect or recognise(body), head=head, reads=reads)


def _lines(data: bytes) -> list[tuple[int, Any]]:
    numbered = enumerate(data.removeprefix(BOM).splitlines(), 1)
    (number, first), *rest = [(number, text) for number, text in numbered if text.strip()]
    lines = []
    try:
        if (version := msgspec.json.decode(first)[MARK]) != VERSION:
            raise ValueError(f"the recording has format {version!r}; this lmwire reads {VERSION}")
        for number, text in rest:
            lines.append((number, _decode(text)))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        # A crash can tear the last line. Its exchange then counts as unfinished.
        if not lines or number != rest[-1][0] or isinstance(error, msgspec.ValidationError):
            raise ValueError(f"line {number} of the recording is damaged: {error}") from None
    return lines


def _apply(exchange: Exchange, line: HeadLine | ReadLine | EndLine) -> None:
    exchange.end_at = line.at
    if isinstance(line, HeadLine):
        exchange.head, exchange.head_at = Head(line.status, line.headers), line.at
    elif isinstance(line, ReadLine):
        exchange.reads.append((line.at, line.base64 or line.text.encode()))
    elif line.how == "error":
        exchange.failure = Failure.of(line.code, line.message)
    elif line.how == "eof" or _has_terminator(exchange):
        exchange.failure = None


def _has_terminator(exchange: Exchange) -> bool:
    """Whether the answer was whole when it was closed: only then does it survive a failure."""
    machine = StreamMachine(exchange.dialect, exchange.reading_request())
    machine.start()
    machine.receive_head(*exchange.head or (200, {}))
    machine.receive(exchange.body)
    machine.abort(_UNFINISHED.exception())
    return machine.state == "done"
