"""`lmwire replay`: read a recording or a raw body."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import lmwire
from lmwire import Config, Message, PreparedRequest, Request
from lmwire_adapters import Head, Replay, SyncStream, stream_sync
from lmwire_adapters.cli.options import add_stream_options, output_form, stream_options
from lmwire_adapters.cli.show import complain, emit, show
from lmwire_adapters.recognise import recognise_opening
from lmwire_adapters.recording import RequestLine, is_recording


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
    recorded = [e.request for e in source.exchanges] if isinstance(source, Replay) else [None]
    status = 0
    for line in recorded:
        how = partial(_show_as, lmwire.stream_writer(args.to)) if args.to else output_form(args)
        status |= show(stream_sync(_request(line), source, **stream_options(args)), how)
    return status


def _request(line: RequestLine | None) -> Request:
    model, stop = (line.model, line.stop) if line else ("unknown", ())
    return Request(model, [Message.user("")], config=Config(stop=stop))


def _show_as(writer: Any, handle: SyncStream) -> None:
    try:
        for event in handle.events():
            emit(writer.write(event))
    finally:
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
            if opening.strip() and (dialect := args.dialect or recognise_opening(bytes(opening))):
                return _Pipe(dialect, chain([bytes(opening)], reads))
    return Replay(bytes(opening) + b"".join(reads), args.dialect, pace=args.pace)


class _Pipe:
    retryable = False

    def __init__(self, dialect: str, reads: Iterator[bytes]) -> None:
        self.provider, self._reads = dialect, reads

    def prepare(self, request: Request, stream: bool) -> PreparedRequest:
        return PreparedRequest("POST", "", {}, b"")

    @contextmanager
    def open(self, prepared: PreparedRequest) -> Iterator[tuple[Head, Iterator[bytes]]]:
        yield Head(200, {}), self._reads
