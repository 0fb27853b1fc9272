"""Tells a body's dialect by trying each: the right reader is the one that finds an answer."""

from collections.abc import Iterator

from lmwire import Message, Request, StreamMachine, dialect_names, get_dialect
from lmwire.dialects.read_answer.failures import preview
from lmwire.dialects.registry import BUILT_IN

UNKNOWN_REQUEST = Request("unknown", [Message.user("")])  # for a machine that only reads
_STEP = 4096


def recognise(data: bytes) -> str:
    """The dialect of a whole body. Raises ValueError if it has none."""
    if dialect := recognise_opening(data, ended=True):
        return dialect
    what = f"it begins {preview(data[:400].decode(errors='replace'))}" if data else "it is empty"
    raise ValueError(f"cannot tell the body's dialect: {what}. Name the dialect if it has one")


def recognise_opening(data: bytes, ended: bool = False, errors_count: bool = True) -> str | None:
    """None if these bytes do not say, or not yet. With `errors_count`, an error will do."""
    reports_error = None
    for name in _candidates():
        machine = StreamMachine(name, UNKNOWN_REQUEST)
        if _starts(machine, data, ended):
            return name
        if errors_count and machine.error is not None and machine.error.reported:
            reports_error = reports_error or name
    return reports_error  # errors are read alike in every dialect


def _candidates() -> Iterator[str]:
    """Looking for other packages' dialects is slow, so it waits until the built-in ones fail."""
    yield from BUILT_IN
    yield from (name for name in dialect_names()[len(BUILT_IN) :] if get_dialect(name).has_reader)


def _starts(machine: StreamMachine, data: bytes, ended: bool) -> bool:
    machine.start()
    for at in range(0, len(data), _STEP):
        if any(output.type == "start" for output in machine.receive(data[at : at + _STEP])):
            return True
    return ended and any(output.type == "start" for output in machine.receive_eof())
