"""A body as numbered frames, and the faults that lie in its framing."""

import re
from io import BytesIO

from msgspec import Struct

from lmwire import Dialect, Limits
from lmwire.kit.framing.base import Framer
from lmwire.kit.framing.choose import BOM, SniffingFramer
from lmwire_adapters.recording.saved import is_binary
from lmwire_conformance.servers.contracts.base import Contract
from lmwire_conformance.servers.findings import quoted

_OTHER_THAN_DATA = re.compile(rb":|event:|id:|retry:|data:\S")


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


def check_sse_lines(body: bytes, contract: Contract) -> None:
    """What the standard allows or ignores, so that no frame shows it, and clients trip on."""
    contract.findings.frame = None
    if body.startswith(BOM):
        contract.add("odd-framing", "the stream opens with a byte-order mark")
    fields: set[bytes] = set()
    for line in body.splitlines():
        field = line.partition(b":")[0]
        if not line:
            if b"event" in fields and b"data" not in fields:
                contract.add(contract.no_data_rule, "an event has a name but no data")
            fields.clear()
        elif field == b"error":
            contract.add("framing", "an error is sent in an `error:` field, which clients ignore")
        elif contract.takes_only_data_lines and (other := _OTHER_THAN_DATA.match(line)):
            opening = quoted(other[0].decode(errors="replace"))
            contract.add(
                "framing", f"a line opens with {opening}; Google's SDK reads only `data: `"
            )
        fields.add(field)
