"""`lmwire serve`: the replay application under uvicorn."""

import argparse
import logging
from typing import Any

from lmwire_adapters.cli.listen import add_address_options, listen, seconds
from lmwire_adapters.cli.show import complain
from lmwire_adapters.server.replay import Fault, ReplayApp

_FAULTS: dict[Any, str] = {
    "cut": "drop the connection",
    "truncate": "end the body as if it were whole",
    "stall": "go silent",
    "fail": "send an error",
}


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("serve", help="answer any client from recordings")
    parser.add_argument("files", nargs="+", metavar="FILE", help="a recording or a raw body")
    parser.add_argument("--dialect", metavar="D", help="the files'; by default, told from each")
    add_address_options(parser)
    parser.add_argument("--rewrite", action="store_true", help="even for its own dialect's clients")
    parser.add_argument("--pace", action="store_true", help="keep a recording's timing")
    parser.add_argument("--delay", type=seconds, default=0.0, help="seconds before each frame")
    faults = parser.add_mutually_exclusive_group()
    for how, effect in _FAULTS.items():
        faults.add_argument(f"--{how}", type=int, metavar="N", help=f"after N frames, {effect}")
    parser.add_argument("--error", metavar="CODE", help="the code for --fail; default: server")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    app = ReplayApp(
        args.files,
        args.dialect,
        rewrite=args.rewrite,
        pace=args.pace,
        delay=args.delay,
        fault=_fault(args),
        on_loss=lambda loss: complain(f"lost: {loss}"),
    )
    # A cut is meant, so uvicorn's complaint about it is noise.
    logging.getLogger("uvicorn.error").addFilter(lambda log: "completing" not in str(log.msg))
    return listen(app, args, grace=1)


def _fault(args: argparse.Namespace) -> Fault | None:
    if args.error and args.fail is None:
        raise ValueError("--error goes with --fail")
    for how in _FAULTS:
        if (frame := getattr(args, how)) is not None:
            return Fault(how, frame, args.error or "server")
    return None
