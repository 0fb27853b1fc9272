"""A wire format: how it is framed, read and written."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from lmwire.dialects.envelope import Envelope
from lmwire.dialects.framing.base import Framer
from lmwire.dialects.framing.sse import SseFramer
from lmwire.dialects.read_answer.reader import Reader
from lmwire.dialects.write_request.draft import Draft


class _NoReader(Reader[Any]):
    def __init__(self, limits: object) -> None:
        raise ValueError("this dialect is only served to clients: it has no reader of answers")


class Dialect(Struct, frozen=True):
    """A wire format. Register one under the entry point group `lmwire.dialects`.

    `writer` is a `StreamFormat` class and `request_reader` a `RequestReader` class. Only a server
    needs them, so each may be given as "module:Class", which is imported on first use.
    A dialect that only clients speak, such as a chat page's, has no `reader`.
    """

    name: str
    reader: type[Reader[Any]] = _NoReader
    framer: type[Framer] = SseFramer
    write_request: Callable[[Draft], None] | None = None
    writer: type[Any] | str | None = None
    takes_stop: bool = True  # whether its requests can carry stop sequences
    request_reader: type[Any] | str | None = None
    envelope: Envelope | None = None  # if it only carries another dialect

    @property
    def has_reader(self) -> bool:
        """Whether answers can be read in it."""
        return self.reader is not _NoReader

    @property
    def speaks(self) -> str:
        """The dialect of its bodies and events: its own name, or the one inside its envelope."""
        return self.envelope.around if self.envelope else self.name
