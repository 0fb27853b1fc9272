"""A wire format: how it is framed, read and written."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from lmwire.dialects.framing.base import Framer
from lmwire.dialects.framing.sse import SseFramer
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.write_request.draft import Draft
from lmwire.server.write_answer.format import StreamFormat


class Dialect(Struct, frozen=True):
    """A wire format. Register one under the entry point group `lmwire.dialects`."""

    name: str
    reader: type[Reader[Any]]
    framer: type[Framer] = SseFramer
    write_request: Callable[[Draft], None] | None = None
    writer: type[StreamFormat] | None = None
    takes_stop: bool = True  # whether its requests can carry stop sequences
    # The RequestReader for `read_request`, or "module:Class" to import it only when it is needed.
    request_reader: type[Any] | str | None = None
