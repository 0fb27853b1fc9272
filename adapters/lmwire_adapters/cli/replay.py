"""`lmwire replay`: read a recording or a raw body."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

from lmwire import PreparedRequest, Request, StreamWriter, stream_writer
from lmwire_adapters import Head, Replay, SyncStream, stream_sync
from lmwire_adapters.cli.options import add_stream_options, output_form, stream_options
from lmwire_adapters.cli.show import complain, emit_escaped, show
from lmwire_adapters.recording.format import Exchange, is_recording
from lmwire_adapters.recording.raw_body import split_head
from lmwire_adapters.recording.recognise import recognise_opening


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("replay", help="read a recording or a raw response body")
    parser.add_argument("file", metavar="FILE", help="a path, or - for standard input")
    parser.add_argument("--dialect", metavar="D", help="by default, told from the bytes")
    parser.add_argument("--pace", action="store_true", help="keep a recording's timing")
    forms = add_stream_options(parser)
    forms.add_argument("--to", metavar="DIALECT", help="print the stream in another dialect")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    source = (
        _from_stdin(args) if args.file == "-" else Replay(args.file, args.dialect, pace=args.pace)
    )
    status = 0
    for exchange in source.exchanges:
        how = output_form(args)
        if args.to:
            how = partial(_show_as, stream_writer(args.to, source=source.provider))
        handle = stream_sync(exchange.reading_request(), source, **stream_options(args))
        status |= show(handle, how)
    return status


def _show_as(writer: StreamWriter, handle: SyncStream) -> None:
    try:
        for event in handle.events():
            emit_escaped(writer.write(event).decode())
    finally:
        emit_escaped(writer.close().decode())
        for loss in writer.losses:
            complain(f"lost: {loss}")


def _from_stdin(args: argparse.Namespace) -> "Replay | _Pipe":
    """A raw stream is shown as it arrives. Anything else is read whole first."""
    reads = iter(partial(os.read, sys.stdin.fileno(), 1 << 16), b"")
    opening, tried = bytearray(), 0
    for data in reads:
        opening += data
        if b"\n" not in data and 0 not in data:
            continue
        if is_recording(bytes(opening[:1024])):
            break
        if len(opening) < 1 << 16 or len(opening) > 2 * tried:  # trying costs the whole opening
            tried = len(opening)
            head, body = split_head(bytes(opening))
            begun = not b"HTTP/".startswith(body.lstrip()[:5])  # rather than blank, or a head
            if begun and (dialect := args.dialect or recognise_opening(body)):
                return _Pipe(dialect, head, chain([body], reads))
    return Replay(bytes(opening) + b"".join(reads), args.dialect, pace=args.pace)


class _Pipe:
    retryable = False

    def __init__(self, dialect: str, head: Head, reads: Iterator[bytes]) -> None:
        self.provider, self._head, self._reads = dialect, head, reads
        self.exchanges = [Exchange(dialect)]

    def prepare(self, request: Request, stream: bool) -> PreparedRequest:
        return PreparedRequest("POST", "", {}, b"")

    @contextmanager
    def open(self, prepared: PreparedRequest) -> Iterator[tuple[Head, Iterator[bytes]]]:
        yield self._head, self._reads
