"""`lmwire serve`: the replay application under uvicorn."""

import argparse

from lmwire_adapters.cli.listen import listen
from lmwire_adapters.cli.options import (
    ADDRESS_OPTIONS,
    Commands,
    Option,
    Seconds,
    add_options,
    defaults,
    given,
)
from lmwire_adapters.cli.show import complain
from lmwire_adapters.server.replay import Fault, How, ReplayApp

_OPTIONS = {**ADDRESS_OPTIONS, "delay": Option(Seconds, "SECONDS", "before each frame", 0)}
_FAULTS: dict[How, str] = {
    "cut": "drop the connection",
    "truncate": "end the body as if it were whole",
    "stall": "go silent",
    "fail": "send an error",
}


def add_command(subparsers: Commands) -> None:
    """Add the command to `lmwire`."""
    parser = subparsers.add_parser("serve", help="answer any client from recordings")
    parser.add_argument("files", nargs="+", metavar="FILE", help="a recording or a raw body")
    parser.add_argument("--dialect", metavar="D", help="the files'; by default, told from each")
    add_options(parser, _OPTIONS)
    parser.add_argument("--rewrite", action="store_true", help="even for its own dialect's clients")
    parser.add_argument("--pace", action="store_true", help="keep a recording's timing")
    faults = parser.add_mutually_exclusive_group()
    for how, effect in _FAULTS.items():
        faults.add_argument(f"--{how}", type=int, metavar="N", help=f"after N frames, {effect}")
    parser.add_argument("--error", metavar="CODE", help="the code for --fail; default: server")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    settings = defaults(_OPTIONS) | given(args)
    app = ReplayApp(
        args.files,
        args.dialect,
        rewrite=args.rewrite,
        pace=args.pace,
        delay=settings["delay"],
        fault=_fault(args),
        on_loss=lambda loss: complain(f"lost: {loss}"),
    )
    return listen(app, settings["host"], settings["port"], drain=1)


def _fault(args: argparse.Namespace) -> Fault | None:
    if args.error and args.fail is None:
        raise ValueError("--error goes with --fail")
    for how in _FAULTS:
        if (frame := getattr(args, how)) is not None:
            return Fault(how, frame, args.error or "server")
    return None
