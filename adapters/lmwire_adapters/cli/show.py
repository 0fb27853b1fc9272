"""A stream on a terminal. Control characters from a provider are shown, never obeyed."""

import json
import re
import sys
from collections.abc import Callable
from contextlib import suppress

from lmwire import Failure, LMWireError, Response, StreamEvent, to_dict
from lmwire_adapters.driver.handles import SyncStream

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def complain(message: str) -> None:
    """One line on standard error."""
    print(printable(" ".join(message.split())), file=sys.stderr)


def emit(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def emit_escaped(text: str) -> None:
    """For text whose control characters all lie inside JSON strings."""
    text = _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    emit(text.encode(errors="backslashreplace"))


def emit_json(value: StreamEvent | Response, indent: int | None = None) -> None:
    emit_escaped(json.dumps(to_dict(value), ensure_ascii=False, indent=indent) + "\n")


def show_text(handle: SyncStream) -> None:
    last = "\n"
    terminal = sys.stdout.isatty()  # where a carriage return could hide what came before it
    try:
        for last in handle:
            emit(printable(last.replace("\r", "") if terminal else last).encode())
    finally:
        if not last.endswith("\n"):
            emit(b"\n")


def show_events(handle: SyncStream) -> None:
    for event in handle.events():
        emit_json(event)


def show_json(handle: SyncStream) -> None:
    try:
        emit_json(handle.finish(), indent=2)
    except LMWireError as error:
        if error.partial is not None:
            emit_json(error.partial, indent=2)


def show(handle: SyncStream, how: Callable[[SyncStream], None]) -> int:
    """Run the stream, then sum it up on standard error. Returns the exit status."""
    with handle, suppress(LMWireError):
        how(handle)
    complain(_failure(handle.error) if handle.error else _summary(handle.response))
    return int(handle.error is not None)


def _failure(error: Failure) -> str:
    notes = {
        "HTTP": error.status,
        "rule": error.rule,
        "frame": error.frame,
        "provider code": error.provider_code,
        "request": error.request_id,
    }
    known = ", ".join(f"{name} {value}" for name, value in notes.items() if value)
    return f"failed: {error.code}: {error.message}" + (f" ({known})" if known else "")


def _summary(response: Response) -> str:
    calls = [f"{c.name}({json.dumps(c.input, ensure_ascii=False)})" for c in response.tool_calls]
    counts = {"in": response.usage.input_tokens, "out": response.usage.output_tokens}
    notes = [
        f"done: {response.finish_reason}",
        *(call if len(call) <= 120 else call[:117] + "..." for call in calls),
        *(f"{count} tokens {way}" for way, count in counts.items() if count is not None),
        f"model {response.model}",
        *(f"{entry.type} at {entry.path} not mapped" for entry in response.unmapped),
    ]
    return ", ".join(notes)
