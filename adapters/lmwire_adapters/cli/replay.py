"""`lmwire replay`: read a recording or a saved response."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

from lmwire import (
    PreparedRequest,
    ProviderError,
    Request,
    StreamWriter,
    get_provider,
    stream_writer,
)
from lmwire_adapters import Head, Replay, SyncStream, stream_sync
from lmwire_adapters.cli.options import Commands, add_stream_options, output_form, stream_options
from lmwire_adapters.cli.show import complain, emit_escaped, show
from lmwire_adapters.recording.format import Exchange, load
from lmwire_adapters.recording.locate import locate_failure
from lmwire_adapters.recording.recognise import recognise_opening
from lmwire_adapters.recording.saved import is_binary, refuse_hidden_frames, split_head

_EVENT_FIELD = re.compile(rb"\s*(?:data|event|id|retry)?:")
_LONGEST_FRAME = 600  # characters that are shown of an offending frame


def add_command(subparsers: Commands) -> None:
    """Add the command to `lmwire`."""
    parser = subparsers.add_parser(
        "replay", help="read a recording, a HAR file or a saved response"
    )
    parser.add_argument("file", metavar="FILE", help="a path, or - for standard input")
    parser.add_argument("--dialect", metavar="D", help="by default, told from the bytes")
    parser.add_argument("--pace", action="store_true", help="keep a recording's timing")
    forms = add_stream_options(parser)
    forms.add_argument("--to", metavar="DIALECT", help="print the stream in another dialect")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    status = 0
    for source in _sources(args):
        (exchange,) = source.exchanges
        how = output_form(args)
        if args.to:
            how = partial(_show_as, stream_writer(args.to, source=source.provider))
        options = stream_options(args)
        handle = stream_sync(exchange.reading_request(), source, **options)
        status |= show(handle, how)
        if handle.error is not None and handle.error.code != "rejected":
            # The frame may hold the very text that a guard is there to keep off the screen.
            _point_at_failure(exchange, with_text=not options.get("requirements"))
    return status


def _sources(args: argparse.Namespace) -> "list[Replay] | list[_Pipe]":
    """One for each exchange, since they may differ in dialect."""
    file = _from_stdin(args) if args.file == "-" else args.file
    if isinstance(file, _Pipe):
        return [file]
    exchanges = load(file, args.dialect and get_provider(args.dialect).dialect)
    return [Replay(exchange, args.dialect, pace=args.pace) for exchange in exchanges]


def _point_at_failure(exchange: Exchange, with_text: bool) -> None:
    if (found := locate_failure(exchange)) is None:
        return
    place, text = found
    if len(text) > _LONGEST_FRAME:
        text = f"{text[: _LONGEST_FRAME // 2]} ... {text[-_LONGEST_FRAME // 2 :]}"
    complain(f"{place}: {text}" if with_text else f"see {place}")


def _show_as(writer: StreamWriter, handle: SyncStream) -> None:
    try:
        for event in handle.events():
            emit_escaped(writer.write(event).decode())
    finally:
        emit_escaped(writer.close().decode())
        for loss in writer.losses:
            complain(f"lost: {loss}")


def _from_stdin(args: argparse.Namespace) -> "bytes | _Pipe":
    """A raw stream is shown as it arrives. Anything else is read whole first."""
    reads = iter(partial(os.read, sys.stdin.fileno(), 1 << 16), b"")
    opening, tried = bytearray(), 0
    for data in reads:
        opening += data
        if b"\n" not in data and 0 not in data:
            continue
        if len(opening) < 1 << 16 or len(opening) > 2 * tried:  # trying costs the whole opening
            tried = len(opening)
            head, body = split_head(bytes(opening))
            if dialect := _streaming_dialect(body, args.dialect):
                first_line = 1 + opening.count(b"\n", 0, len(opening) - len(body))
                return _Pipe(dialect, head or Head(200, {}), chain([body], reads), first_line)
    return bytes(opening)


def _streaming_dialect(opening: bytes, named: str | None) -> str | None:
    """The dialect, if these bytes begin a stream just as its server sent it."""
    if is_binary(opening) or _EVENT_FIELD.match(opening):
        return named or recognise_opening(opening)
    if opening.lstrip().startswith((b"{", b"[")) and (found := recognise_opening(opening)):
        return named or found
    return None


class _Pipe:
    """A source that reads standard input, and keeps it in case a failure has to be found."""

    retryable = False

    def __init__(self, provider: str, head: Head, reads: Iterator[bytes], first_line: int) -> None:
        self.provider, self._head, self._reads = provider, head, reads
        self._lines = range(first_line, sys.maxsize)
        self.exchanges = [Exchange(get_provider(provider).dialect, head=head, lines=self._lines)]

    def prepare(self, request: Request, stream: bool) -> PreparedRequest:
        return PreparedRequest("POST", "", {}, b"")

    @contextmanager
    def open(self, prepared: PreparedRequest) -> Iterator[tuple[Head, Iterator[bytes]]]:
        yield self._head, self._checked_reads()

    def explain(self, error: Exception) -> Exception:
        return ProviderError(str(error)) if isinstance(error, ValueError) else error

    def _checked_reads(self) -> Iterator[bytes]:
        kept, lines, pending = self.exchanges[0].reads, self._lines, bytearray()
        for data in self._reads:
            kept.append((0.0, data))
            pending += data
            if b"\n" in data and not is_binary(kept[0][1]):
                whole, _, pending = pending.rpartition(b"\n")
                refuse_hidden_frames(bytes(whole), lines)
                lines = lines[whole.count(b"\n") + 1 :]
            yield data
