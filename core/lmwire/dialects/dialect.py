"""A wire format: how it is framed, read and written."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from lmwire.dialects.envelope import Envelope
from lmwire.dialects.framing.base import Framer
from lmwire.dialects.framing.sse import SseFramer
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.write_request.draft import Draft


class Dialect(Struct, frozen=True):
    """A wire format. Register one under the entry point group `lmwire.dialects`.

    `writer` is a `StreamFormat` class and `request_reader` a `RequestReader` class. Only a server
    needs them, so each may be given as "module:Class", which is imported on first use.
    """

    name: str
    reader: type[Reader[Any]]
    framer: type[Framer] = SseFramer
    write_request: Callable[[Draft], None] | None = None
    writer: type[Any] | str | None = None
    takes_stop: bool = True  # whether its requests can carry stop sequences
    request_reader: type[Any] | str | None = None
    envelope: Envelope | None = None  # if it only carries another dialect

    @property
    def speaks(self) -> str:
        """The dialect of its bodies and events: its own name, or the one inside its envelope."""
        return self.envelope.around if self.envelope else self.name
