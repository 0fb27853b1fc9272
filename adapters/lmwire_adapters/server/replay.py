"""The application behind `lmwire serve`: a gateway whose answers come from recordings."""

import os
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, cycle
from pathlib import Path
from typing import Literal, get_args

import anyio
from msgspec import Struct
from msgspec.structs import replace

from lmwire import (
    ClientRequest,
    ErrorCode,
    ErrorDetail,
    Failure,
    Loss,
    Output,
    StreamMachine,
    StreamWriter,
    UnsupportedFeatureError,
    error_reply,
    get_provider,
    stream_writer,
)
from lmwire.dialects.framing.choose import BOM
from lmwire.server.relay.replies import JsonArray
from lmwire_adapters.recording.format import Exchange, load
from lmwire_adapters.server.asgi import HttpCall
from lmwire_adapters.server.gateway import Gateway
from lmwire_adapters.server.log import RequestLog
from lmwire_adapters.server.route import Route

Form = Literal["sse", "json", "array"]  # the last is Gemini's stream without `alt=sse`
How = Literal["cut", "truncate", "stall", "fail"]
Timed = list[tuple[float, bytes]]  # pieces of a body, each with the seconds since the request

_FRAME_END = re.compile(rb"(?>\r\n|\r|\n){2}")
_PASSED_ON = ("retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id")


class Fault(Struct, frozen=True):
    """Goes wrong after `frame` frames, or before the last if there are not that many."""

    how: How
    frame: int = 0
    code: ErrorCode = "server"  # the canonical code that "fail" reports

    def __post_init__(self) -> None:
        if self.how not in get_args(How) or self.frame < 0:
            raise ValueError("a fault is cut, truncate, stall or fail, after 0 or more frames")
        if Failure(self.code, "").exception().default_code != self.code:
            raise ValueError(f"{self.code!r} is not a canonical code, such as server or rate_limit")


class Wanted(Struct, frozen=True):
    """The reply that a client asks for."""

    dialect: str
    form: Form
    model: str


class Reply(Struct):
    """What to send, with the time of each frame, and how to end."""

    status: int
    form: Form
    frames: Timed
    ending: Literal["end"] | How = "end"
    headers: dict[str, str] = {}
    losses: list[Loss] = []


def _error(dialect: str, error: ErrorDetail, status: int | None = None) -> Reply:
    """An HTTP error. Without a `status`, the error's code supplies one."""
    reply = error_reply(dialect, replace(Failure.from_detail(error), status=status))
    return Reply(status or reply.status, "json", [(0.0, reply.body)])


def reply_to(
    wanted: Wanted, exchange: Exchange, fault: Fault | None, rewrite: bool = False
) -> Reply:
    """The recorded answer in the client's dialect and form, with the `fault` if there is one."""
    writer = stream_writer(wanted.dialect, created=int(time.time()), source=exchange.dialect)
    written = [(at, b"".join(map(writer.write, out))) for at, out in _read(exchange, wanted.model)]
    keeps_bytes = wanted.dialect == exchange.dialect and not rewrite
    # A fault comes between two frames, and the recorded bytes of a JSON array show none.
    needs_frames = fault is not None and wanted.form == "array"
    if writer.error and _is_http_error(exchange, writer):
        reply = _error(wanted.dialect, writer.error, _error_status(exchange))
        if keeps_bytes and exchange.head is not None:
            reply.frames = _whole(exchange, exchange.body)
    elif keeps_bytes and _form_of(exchange.body) == wanted.form and not needs_frames:
        reply = _recorded_bytes(wanted, exchange)
    else:
        reply = _rewritten(wanted, exchange, writer, written)
    recorded = exchange.head.headers if exchange.head else {}
    reply.headers = {k.lower(): v for k, v in recorded.items() if k.lower() in _PASSED_ON}
    if fault is not None and reply.status == 200:
        reply = _with_fault(reply, wanted, fault)
    if wanted.form == "array" and reply.form == "sse":
        return _as_array(reply)
    return reply


def _error_status(exchange: Exchange) -> int | None:
    """The recorded status, if it is an error's. A raw body has none on record."""
    if exchange.head is None or 200 <= exchange.head.status < 300:
        return None
    return exchange.head.status


def _is_http_error(exchange: Exchange, writer: StreamWriter) -> bool:
    """Whether a recorded failure was the whole reply, rather than the end of a stream."""
    if _error_status(exchange) is not None:
        return True
    return not writer.started and (exchange.head is None or _form_of(exchange.body) == "json")


def _recorded_bytes(wanted: Wanted, exchange: Exchange) -> Reply:
    reply = Reply(200, wanted.form, _whole(exchange, exchange.body))
    if wanted.form == "sse":
        reply.frames = _frames(exchange.reads)
    if exchange.failure:  # the connection was lost, and so it is again
        reply.ending = "cut"
    return reply


def _rewritten(wanted: Wanted, exchange: Exchange, writer: StreamWriter, written: Timed) -> Reply:
    if wanted.form == "json":
        return Reply(writer.status, "json", _whole(exchange, writer.body()), losses=writer.losses)
    return Reply(200, "sse", _frames(written), losses=writer.losses)


def _read(exchange: Exchange, model: str) -> list[tuple[float, list[Output]]]:
    """The machine's outputs, with the time of the read that caused them."""
    line, head, failure = exchange.request, exchange.head, exchange.failure
    request = replace(exchange.reading_request(), model=model or "unknown")
    machine = StreamMachine(exchange.dialect, request, adaptations=line.adaptations if line else ())
    machine.start()
    if head is not None:
        machine.receive_head(head.status, head.headers)
    outputs = [(at, machine.receive(data)) for at, data in exchange.reads]
    last = machine.abort(failure.exception()) if failure else machine.receive_eof()
    return [*outputs, (exchange.end_at, last)]


def _form_of(body: bytes) -> Form:
    first = body[:1024].removeprefix(BOM).lstrip()[:1]
    if first == b"{":
        return "json"
    return "array" if first == b"[" else "sse"


def _whole(exchange: Exchange, body: bytes) -> Timed:
    return [(exchange.end_at, body)]


def _frames(reads: Timed) -> Timed:
    """The same bytes cut into events, each at the time of its last byte."""
    body = b"".join(data for _, data in reads)
    read_ends = list(accumulate(len(data) for _, data in reads))
    ends = [found.end() for found in _FRAME_END.finditer(body)]
    spans = zip([0, *ends], [*ends, len(body)], strict=True)
    return [(reads[bisect_left(read_ends, b)][0], body[a:b]) for a, b in spans if a < b]


def _with_fault(reply: Reply, wanted: Wanted, fault: Fault) -> Reply:
    del reply.frames[min(fault.frame, len(reply.frames) - 1) :]
    reply.ending = fault.how
    if fault.how == "fail":
        error = ErrorDetail(fault.code, "lmwire serve was told to fail here")
        if reply.form == "json":
            return _error(wanted.dialect, error)
        reply.frames.append((0.0, stream_writer(wanted.dialect).close(error)))
    return reply


def _as_array(reply: Reply) -> Reply:
    array = JsonArray()
    reply.frames = [(at, array.write(frame)) for at, frame in reply.frames]
    if reply.ending in ("end", "fail"):
        reply.frames.append((0.0, array.close()))
    reply.form = "array"
    return reply


# The application. A whole reply is worked out, as above, before any of it is sent.


class ReplayApp(Gateway):
    """Gives out the recordings in turn. A request whose model is a file's stem gets that file.

    Unlike any other gateway, it may send a recording's own bytes, and go wrong on purpose. It
    holds no key and calls nobody, so it admits every client.
    """

    def __init__(
        self,
        files: Iterable[str | os.PathLike[str]],
        dialect: str | None = None,
        *,
        rewrite: bool = False,
        pace: bool = False,
        delay: float = 0.0,
        fault: Fault | None = None,
        on_loss: Callable[[Loss], object] = lambda loss: None,
    ) -> None:
        dialect = dialect and get_provider(dialect).dialect
        loaded = [(Path(file).stem, _load(file, dialect)) for file in files]
        if not loaded:
            raise ValueError("there is no file to serve")
        self._by_stem = {stem: cycle(exchanges) for stem, exchanges in loaded}
        self._turns = cycle([exchange for _, exchanges in loaded for exchange in exchanges])
        self._pace, self._delay, self._fault = pace, delay, fault
        self._rewrite, self._on_loss = rewrite, on_loss
        super().__init__(_no_upstream, models=self._by_stem, access=None)

    async def _answer(self, call: HttpCall, client: ClientRequest, line: RequestLog) -> None:
        exchange = next(self._by_stem.get(client.model, self._turns))
        wanted = Wanted(client.dialect, _form(client), client.model)
        reply = reply_to(wanted, exchange, self._fault, self._rewrite)
        for loss in reply.losses:
            self._on_loss(loss)
        await call.while_connected(partial(self._send, reply, exchange.head_at, call))

    async def _send(self, reply: Reply, head_at: float, call: HttpCall) -> None:
        began = anyio.current_time()
        kind = "text/event-stream" if reply.form == "sse" else "application/json"
        await anyio.sleep(head_at if self._pace else 0)
        await call.send_head(reply.status, {**reply.headers, "content-type": kind})
        for at, frame in reply.frames:
            if self._pace:
                await anyio.sleep(max(began + at - anyio.current_time(), self._delay))
            elif self._delay:
                await anyio.sleep(self._delay)
            await call.send_more(frame)
        if reply.ending == "stall":
            await anyio.sleep_forever()
        if reply.ending != "cut":  # a server drops the connection of a response left unfinished
            await call.send_last()


def _load(file: str | os.PathLike[str], dialect: str | None) -> list[Exchange]:
    try:
        return load(file, dialect)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _form(client: ClientRequest) -> Form:
    if client.wants_array:
        return "array"
    return "sse" if client.stream else "json"


def _no_upstream(client: ClientRequest) -> Route:
    raise UnsupportedFeatureError("recordings cannot count tokens", feature="count_tokens")
