"""Finds the frame at which a saved response fails, by reading it again a line at a time."""

from collections.abc import Iterator
from io import BytesIO

from lmwire import StreamMachine
from lmwire_adapters.recording.format import Exchange
from lmwire_adapters.recording.saved import is_binary

_PRELUDE, _CHECKSUM = 12, 4  # bytes before and after the content of a binary message


def locate_failure(exchange: Exchange) -> tuple[str, str] | None:
    """Where the offending frame is, and its text. None if no one frame is to blame."""
    if exchange.head is None or exchange.head.status >= 300:
        return None
    body = exchange.body
    machine = StreamMachine(exchange.dialect, exchange.reading_request())
    machine.start()
    machine.receive_head(*exchange.head)
    end, started = 0, False
    for piece in _messages(body) if is_binary(body) else BytesIO(body):
        end += len(piece)
        started |= any(output.type == "start" for output in machine.receive(piece))
        if machine.error is not None:
            return _frame_before(exchange, body[:end])
    if started and exchange.failure is None:
        machine.receive_eof()
        if machine.error is not None:
            place, text = _frame_before(exchange, body)
            return f"the last frame, at {place}", text
    return None


def _frame_before(exchange: Exchange, body: bytes) -> tuple[str, str]:
    """The last frame of `body`: a binary message, an event's lines, or one line of JSON."""
    if is_binary(body):
        *_, message = _messages(body)
        content = message[_PRELUDE + int.from_bytes(message[4:8]) : -_CHECKSUM]
        return f"byte {len(body) - len(message)} of the body", content.decode(errors="replace")
    lines = body.rstrip().split(b"\n")
    first = last = len(lines) - 1
    if not body.lstrip().startswith((b"{", b"[")):
        while first > 0 and lines[first - 1].strip():
            first -= 1
    text = b"\n".join(lines[first:]).decode(errors="replace")
    if not exchange.lines:  # a HAR file holds the body in one string
        return f"line {last + 1} of the body", text
    return f"line {exchange.lines[min(last, len(exchange.lines) - 1)]}", text


def _messages(body: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(body):
        size = max(int.from_bytes(body[at : at + 4]), _PRELUDE)
        yield body[at : at + size]
        at += size
