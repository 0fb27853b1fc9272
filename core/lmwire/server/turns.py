"""One reply made of several model turns, for a server that runs tools itself."""

from collections.abc import Mapping
from functools import partial
from typing import Unpack

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.provider import Provider
from lmwire.server.loss import Loss
from lmwire.server.wires import WriterOptions, stream_writer
from lmwire.server.write_answer.blocks import Block
from lmwire.server.write_answer.browser import BrowserFormat
from lmwire.vocabulary.errors import MisuseError
from lmwire.vocabulary.events import ErrorDetail, StreamErrorEvent, StreamEvent
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import ToolResultPart

_UNFINISHED = ErrorDetail("aborted", "the server stopped before the reply was finished")


class ReplyWriter:
    """Writes the streams of a tool loop as one reply. The arguments are `stream_writer`'s.

    Give `write` the events of each stream in turn, and `write_results` what the tools returned.
    An end event ends only its turn: `finish` ends the reply, and `close` fails it.
    """

    def __init__(
        self,
        target: str | Dialect,
        *,
        source: str | Provider | Dialect | None = None,
        **options: Unpack[WriterOptions],
    ) -> None:
        self._new_writer = partial(stream_writer, target, source=source, **options)
        self._is_whole = False
        self._begin_turn()

    @property
    def headers(self) -> Mapping[str, str]:
        """The HTTP headers of the reply."""
        return self._writer.headers

    @property
    def error(self) -> ErrorDetail | None:
        """The failure, if the reply ended in an error frame."""
        return self._writer.error

    @property
    def finished(self) -> bool:
        """Whether the reply is over."""
        return self._is_whole or self.error is not None

    @property
    def losses(self) -> list[Loss]:
        """What the target could not express so far."""
        return [*dict.fromkeys(loss for turn in self._format.turns for loss in turn.losses)]

    def write(self, event: object) -> bytes:
        """The frames that an event adds. One that follows an end event begins the next turn."""
        if self._writer.finished and not self.error and isinstance(event, StreamEvent):
            self._require_whole_turn("an event")
            last = self._format
            self._begin_turn()
            self._format.follow(last)
        return self._writer.write(event)

    def write_results(self, results: Message) -> bytes:
        """The frames for a `Message.tool` that answers some or all of the last turn's calls."""
        if self.error:
            return b""
        self._require_whole_turn("write_results()")
        if results.role != "tool":
            raise MisuseError("write_results() takes what Message.tool() returns")
        parts = results.parts_of(ToolResultPart)
        return b"".join([self._format.result(self._take_call(part.id), part) for part in parts])

    def finish(self) -> bytes:
        """End the reply. If its last turn is not whole, this fails it as `close` does."""
        if self.finished or not self._writer.finished:
            return self.close()
        self._is_whole = True
        return self._format.end_reply()

    def close(self, error: ErrorDetail = _UNFINISHED) -> bytes:
        """Nothing more will come. Unless the reply is over, this fails it."""
        return b"" if self.finished else self.write(StreamErrorEvent(error))

    def keep_alive(self) -> bytes:
        """Bytes to send while there is nothing to write, such as while a tool runs."""
        return b"" if self.finished else self._format.keep_alive()

    def _begin_turn(self) -> None:
        self._writer = self._new_writer()
        format = self._writer.format
        if not isinstance(format, BrowserFormat):
            raise ValueError("only a chat page's dialect, such as vercel_ui or ag_ui, has turns")
        format.ends_reply = False
        self._format: BrowserFormat = format
        self._answered: set[Block] = set()

    def _require_whole_turn(self, what: str) -> None:
        if self._is_whole:
            raise MisuseError(f"{what} came after finish()")
        if not self._writer.finished:
            raise MisuseError(f"{what} came before the turn's end event")

    def _take_call(self, id: str) -> Block:
        """By its id in the Response, which is not always the one that was written."""
        for block in self._format.blocks:
            call = block.call.part if block.kind == "call" else None
            if call and call.id == id and block not in self._answered:
                self._answered.add(block)
                return block
        raise MisuseError(f"no call of the last turn awaits a result with the id {id!r}")
