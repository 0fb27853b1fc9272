"""The recording format, one JSON object a line, and reading it back (docs/recording.md)."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lmwire import Adaptation, Config, ErrorCode, Failure, Request, StreamMachine, dialect_names
from lmwire_adapters.recording.har import is_har, read_har
from lmwire_adapters.recording.recognise import UNKNOWN_REQUEST, recognise
from lmwire_adapters.recording.saved import Saved, as_utf8, read_saved, without_fence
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
    provider_code: str | None = None  # it tells a failed checksum from a broken connection


class Exchange(Struct):
    """One request's answer. Times are seconds since the request."""

    dialect: str
    request: RequestLine | None = None  # None for a raw body
    head: Head | None = None  # None if the connection failed first
    head_at: float = 0.0
    reads: list[tuple[float, bytes]] = []
    end_at: float = 0.0
    failure: Failure | None = None  # what ends it, if not the end of the body
    lines: Sequence[int] = ()  # for each line of the body, where it is in the file
    retried: "list[Exchange]" = []  # the attempts that this one was a retry of, in order
    reframed: bool = False  # as in `Saved`

    @property
    def body(self) -> bytes:
        """The response's body, whole."""
        return b"".join(data for _, data in self.reads)

    def reading_request(self) -> Request:
        """As much of the request as reading the answer depends on."""
        if self.request is None:
            return UNKNOWN_REQUEST
        config = Config(stop=self.request.stop)
        return replace(UNKNOWN_REQUEST, model=self.request.model, config=config)


_Numbered = tuple[int, Line]  # a line, and its number in the file
_UNFINISHED = Failure("transport", "the recording stops before the response did")
_READ_SIZE = 16 << 10
_decode = msgspec.json.Decoder(RequestLine | HeadLine | ReadLine | EndLine).decode


def is_recording(data: bytes) -> bool:
    """Whether these are the first bytes of a recording."""
    opening = data[:1024].lstrip()
    return opening[:1] == b"{" and opening[1:].lstrip().startswith(b'"%s"' % MARK.encode())


def load(file: str | os.PathLike[str] | bytes, dialect: str | None = None) -> list[Exchange]:
    """The exchanges of a recording, of a HAR file, or of one saved response.

    Raises ValueError for a damaged file, or a body whose dialect cannot be told.
    """
    data = without_fence(as_utf8(file if isinstance(file, bytes) else Path(file).read_bytes()))
    if is_recording(data):
        exchanges = _recorded_exchanges(data)
    elif is_har(data):
        exchanges = _saved_exchanges(read_har(data))
    else:
        exchanges = _saved_exchanges([read_saved(data)], dialect)
    if dialect is None:
        return exchanges
    # A name picks out its own exchanges. If there are none, it overrules what the file says.
    named = [exchange for exchange in exchanges if exchange.dialect == dialect]
    return named or [replace(exchange, dialect=dialect) for exchange in exchanges]


def _saved_exchanges(responses: list[Saved], dialect: str | None = None) -> list[Exchange]:
    exchanges = []
    for saved in responses:
        body = saved.body
        reads = [(0.0, body[at : at + _READ_SIZE]) for at in range(0, len(body), _READ_SIZE)]
        name = ""  # an error's is settled below
        if saved.head.status < 300:
            name = dialect or recognise(body)
        exchanges.append(
            Exchange(name, head=saved.head, reads=reads, lines=saved.lines, reframed=saved.reframed)
        )
    # Every dialect reads an error alike, so an error takes the dialect of the answers beside it.
    usual = next((exchange.dialect for exchange in exchanges if exchange.dialect), "openai_chat")
    return [replace(exchange, dialect=exchange.dialect or usual) for exchange in exchanges]


def _recorded_exchanges(data: bytes) -> list[Exchange]:
    """In the order of their requests. An attempt that was retried is inside its retry."""
    groups: list[list[_Numbered]] = []  # each is one exchange's lines
    latest: dict[int, int] = {}  # the group of each `n`, which comes again where files were joined
    retry_of: dict[int, int] = {}  # from group to group
    for number, line in _lines(data):
        if isinstance(line, RequestLine):
            if line.retry_of in latest:
                retry_of[len(groups)] = latest.pop(line.retry_of)
            latest[line.n] = len(groups)
            groups.append([])
        elif line.n not in latest:
            raise ValueError(f"line {number} of the recording belongs to no request")
        groups[latest[line.n]].append((number, line))
    if not groups:
        raise ValueError("the recording holds no request")
    exchanges = dict(enumerate(map(_recorded_exchange, groups)))
    for later, earlier in retry_of.items():
        attempt = exchanges.pop(earlier)
        exchanges[later].retried, attempt.retried = attempt.retried, []
        exchanges[later].retried.append(attempt)
    return list(exchanges.values())


def _recorded_exchange(lines: list[_Numbered]) -> Exchange:
    (number, request), *rest = lines
    assert isinstance(request, RequestLine)
    exchange = Exchange(request.dialect, request, failure=_UNFINISHED)
    body_lines: list[int] = []
    last_read, ended = number, False
    for number, line in rest:
        if ended or (isinstance(line, HeadLine) and exchange.head is not None):
            raise ValueError(f"line {number} of the recording mixes two streams that share an `n`")
        _apply(exchange, line)
        ended = isinstance(line, EndLine)
        if isinstance(line, ReadLine):
            body_lines += [number] * exchange.reads[-1][1].count(b"\n")
            last_read = number
    exchange.lines = [*body_lines, last_read]
    return exchange


def _lines(data: bytes) -> list[_Numbered]:
    numbered = [(number, text) for number, text in enumerate(data.splitlines(), 1) if text.strip()]
    lines = []
    for number, text in numbered:
        try:
            if not is_recording(text):
                lines.append((number, _decode(text)))
            elif (version := msgspec.json.decode(text)[MARK]) != VERSION:
                message = f"the recording has format {version!r}; this lmwire reads {VERSION}"
                raise ValueError(message)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            # A crash can tear the last line. Its exchange then counts as unfinished.
            if not lines or number != numbered[-1][0] or isinstance(error, msgspec.ValidationError):
                raise ValueError(f"line {number} of the recording is damaged: {error}") from None
    return lines


def _apply(exchange: Exchange, line: Line) -> None:
    assert isinstance(line, HeadLine | ReadLine | EndLine)
    exchange.end_at = line.at
    if isinstance(line, HeadLine):
        exchange.head, exchange.head_at = Head(line.status, line.headers), line.at
    elif isinstance(line, ReadLine):
        exchange.reads.append((line.at, line.base64 or line.text.encode()))
    elif line.how == "error":
        code = cast(ErrorCode, line.code)
        exchange.failure = Failure.of(code, line.message, provider_code=line.provider_code)
    elif line.how == "eof" or _has_terminator(exchange):
        exchange.failure = None


def _has_terminator(exchange: Exchange) -> bool:
    """Whether the answer was whole when it was closed: only then does it survive a failure."""
    if exchange.dialect not in dialect_names():
        return False
    machine = StreamMachine(exchange.dialect, exchange.reading_request())
    machine.start()
    machine.receive_head(*exchange.head or (200, {}))
    machine.receive(exchange.body)
    machine.abort(_UNFINISHED.exception())
    return machine.state == "done"
