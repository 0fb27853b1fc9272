"""A body as numbered frames, and the faults that lie in its framing."""

import re
from collections.abc import Iterator
from io import BytesIO

from msgspec import Struct

from lmwire import Dialect, Limits
from lmwire.dialects.framing.base import Framer
from lmwire.dialects.framing.choose import BOM, SniffingFramer
from lmwire_adapters.recording.saved import is_binary
from lmwire_conformance.servers.contracts.base import Contract
from lmwire_conformance.servers.findings import quoted

_OTHER_THAN_DATA = re.compile(rb":|event:|id:|retry:|data:\S")
_WHOLE_DATA = re.compile(rb"data: ?\{.*\}\s*$")
_OPENS_DATA = re.compile(rb"data: ?(\{|\[DONE\])")


class Frame(Struct):
    """One frame. `line` is the last line of the body that it fills, counted from 0."""

    name: bytes
    payload: bytes
    line: int | None
    is_unended: bool = False  # the body ended before the framing said that the frame had


def split(body: bytes, dialect: Dialect) -> tuple[list[Frame], Framer]:
    """The frames, as the machine numbers them, and the framer that the body turned out to need."""
    framer: Framer = SniffingFramer(dialect.framer, Limits())
    frames: list[Frame] = []
    line = None
    pieces = [body] if is_binary(body) else BytesIO(body)
    for number, piece in enumerate(pieces):
        if piece.strip() and not is_binary(body):
            line = number
        frames += [Frame(name, payload, line) for name, payload in framer.feed(piece)]
        if isinstance(framer, SniffingFramer) and framer.chosen:
            framer = framer.chosen
        if framer.fault is not None:
            return frames, framer
    return frames + [Frame(name, payload, line, True) for name, payload in framer.flush()], framer


def sse_faults(body: bytes, contract: Contract) -> Iterator[tuple[int, str, str]]:
    """The faults that no frame shows, each as its line counted from 0, its rule and what it is."""
    if body.startswith(BOM):
        needed = (b"data:", b"event:") if contract.event_name_rule == "event-name" else b"data:"
        rule = "framing" if body.startswith(needed, len(BOM)) else "odd-framing"
        yield 0, rule, "the stream opens with a byte-order mark, which hides its first line"
    event: list[bytes] = []  # its lines so far
    had_id = False
    for number, line in enumerate(body.removeprefix(BOM).splitlines()):
        had_id |= line.startswith(b"id:")
        if line:
            fault = _line_fault(line, event, contract)
            event.append(line)
        else:
            fault = _event_fault(event, had_id, contract)
            number, event = number - len(event), []
        if fault:
            yield number, *fault


def _line_fault(line: bytes, before: list[bytes], contract: Contract) -> tuple[str, str] | None:
    if line.partition(b":")[0] == b"error":
        return "framing", "an error is sent in an `error:` field, which clients ignore"
    if contract.takes_only_data_lines and (other := _OTHER_THAN_DATA.match(line)):
        opening = quoted(other[0].decode(errors="replace"))
        return "framing", f"a line opens with {opening}; Google's SDK reads only `data: `"
    if _OPENS_DATA.match(line) and any(map(_WHOLE_DATA.match, before[-2:])):
        return "framing", "no blank line stands between two events, so clients read them as one"
    return None


def _event_fault(event: list[bytes], had_id: bool, contract: Contract) -> tuple[str, str] | None:
    fields = {line.partition(b":")[0] for line in event}
    if not fields or b"data" in fields:
        return None
    if b"event" in fields:
        return contract.no_data_rule, "an event has a name but no data"
    # Once it has seen an id, the openai SDK takes even a comment for an event.
    if contract.no_data_rule == "framing" and (had_id or b"retry" in fields):
        return "framing", "an event with no data has `retry:`, or has or follows an `id:`"
    return None
