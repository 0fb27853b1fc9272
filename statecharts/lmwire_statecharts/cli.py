"""`lmwire chart`: draw the statechart."""

import argparse
import sys
from typing import Any

from lmwire import Forbid
from lmwire_adapters.cli.show import emit
from lmwire_statecharts import FORMATS, Trace
from lmwire_statecharts.charts import CHARTS, DETAILS


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("chart", help="draw the statecharts")
    parser.add_argument("--format", choices=FORMATS, default="mermaid", help="default: mermaid")
    parser.add_argument(
        "--detail",
        choices=DETAILS,
        default="states",
        help="the six states (the default); the phases and the supervisor; or the actions too",
    )
    parser.add_argument("--only", choices=CHARTS, help="draw one of the two charts")
    parser.add_argument(
        "--trace",
        metavar="FILE",
        help="mark the path that a recording or a raw body takes; - for standard input",
    )
    parser.add_argument("--dialect", metavar="D", help="of the trace; by default, told from it")
    parser.add_argument(
        "--forbid",
        action="append",
        default=[],
        metavar="PATTERN",
        help="reject the traced answer if this regular expression matches",
    )
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    if args.trace is None and (args.dialect or args.forbid):
        raise ValueError("--dialect and --forbid need --trace FILE")
    trace = None if args.trace is None else _trace(args)
    emit(FORMATS[args.format](trace, args.only, args.detail).encode())


def _trace(args: argparse.Namespace) -> Trace:
    from lmwire_statecharts.trace import trace  # slow to import

    file = sys.stdin.buffer.read() if args.trace == "-" else args.trace
    return trace(file, args.dialect, [Forbid(pattern) for pattern in args.forbid])
