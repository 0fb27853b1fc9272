"""Works out the whole reply from a recording before any of it is sent."""

import re
import time
from bisect import bisect_left
from itertools import accumulate
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from lmwire import (
    ErrorCode,
    ErrorDetail,
    Failure,
    Loss,
    Output,
    StreamMachine,
    StreamWriter,
    error_reply,
    stream_writer,
)
from lmwire.dialects.framing.choose import BOM
from lmwire.server.relay.replies import JsonArray
from lmwire_adapters.recording.format import Exchange

Form = Literal["sse", "json", "array"]  # the last is Gemini's stream without `alt=sse`
Timed = list[tuple[float, bytes]]

_FRAME_END = re.compile(rb"(?>\r\n|\r|\n){2}")
_PASSED_ON = ("retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id")


class Fault(Struct, frozen=True):
    """Goes wrong after `frame` frames, or before the last if there are not that many."""

    how: Literal["cut", "truncate", "stall", "fail"]
    frame: int = 0
    code: ErrorCode = "server"  # the canonical code that "fail" reports

    def __post_init__(self) -> None:
        if self.how not in ("cut", "truncate", "stall", "fail") or self.frame < 0:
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
    ending: str = "end"  # or "cut" or "stall"
    headers: dict[str, str] = {}
    losses: list[Loss] = []


def _error(dialect: str, error: ErrorDetail, status: int | None = None) -> Reply:
    reply = error_reply(dialect, replace(Failure.from_detail(error), status=status))
    return Reply(status or reply.status, "json", [(0.0, reply.body)])


def reply_to(
    wanted: Wanted, exchange: Exchange, fault: Fault | None, rewrite: bool = False
) -> Reply:
    """The recorded answer in the client's dialect and form, with the `fault` if there is one."""
    own = wanted.dialect == exchange.dialect and not rewrite
    reply = _reply(wanted, exchange, own, intact=fault is None)
    recorded = exchange.head.headers if exchange.head else {}
    reply.headers = {k.lower(): v for k, v in recorded.items() if k.lower() in _PASSED_ON}
    if fault is not None and reply.status == 200:
        reply = _with_fault(reply, wanted, fault)
    if wanted.form == "array" and reply.form == "sse":
        return _as_array(reply)
    return reply


def _reply(wanted: Wanted, exchange: Exchange, own: bool, intact: bool) -> Reply:
    """With `own`, the recorded bytes themselves, if they have the form that the client wants."""
    status = exchange.head.status if exchange.head else None
    form = _form_of(exchange.body)
    writer = stream_writer(wanted.dialect, created=int(time.time()), source=exchange.dialect)
    written = [(at, b"".join(map(writer.write, out))) for at, out in _read(exchange, wanted.model)]
    refused = status is not None and not 200 <= status < 300
    if writer.error and (refused or (not writer.started and (status is None or form == "json"))):
        # A raw error body has no status on record, so its code supplies one.
        reply = _error(wanted.dialect, writer.error, status if refused else None)
        if own and status:
            reply.frames = _whole(exchange, exchange.body)
        return reply
    if own and form == wanted.form and (intact or form != "array"):
        frames = _frames(exchange.reads) if form == "sse" else _whole(exchange, exchange.body)
        return Reply(200, form, frames, "cut" if exchange.failure else "end")
    return _rewritten(wanted, exchange, writer, written)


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
