"""`lmwire serve`: the replay application under uvicorn."""

import argparse
import logging
import socket
from typing import Any

from lmwire import NotConfiguredError
from lmwire_adapters.cli.show import complain
from lmwire_adapters.server.app import ReplayApp
from lmwire_adapters.server.reply import Fault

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
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=port, default=8000, help="default: 8000; 0 takes a free one")
    parser.add_argument("--rewrite", action="store_true", help="even for its own dialect's clients")
    parser.add_argument("--pace", action="store_true", help="keep a recording's timing")
    parser.add_argument("--delay", type=seconds, default=0.0, help="seconds before each frame")
    faults = parser.add_mutually_exclusive_group()
    for how, effect in _FAULTS.items():
        faults.add_argument(f"--{how}", type=int, metavar="N", help=f"after N frames, {effect}")
    parser.add_argument("--error", metavar="CODE", help="the code for --fail; default: server")
    parser.set_defaults(run=_run)


# argparse names these two in its messages.
def port(text: str) -> int:
    return range(1 << 16).index(int(text))


def seconds(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def _run(args: argparse.Namespace) -> int:
    try:
        import uvicorn
    except ImportError:
        raise NotConfiguredError("serving needs uvicorn: pip install 'lmwire[serve]'") from None
    app = ReplayApp(
        args.files,
        args.dialect,
        rewrite=args.rewrite,
        pace=args.pace,
        delay=args.delay,
        fault=_fault(args),
        on_loss=lambda loss: complain(f"lost: {loss}"),
    )
    config = uvicorn.Config(app, lifespan="off", log_level="warning", timeout_graceful_shutdown=1)
    # A cut is meant, so uvicorn's complaint about it is noise.
    logging.getLogger("uvicorn.error").addFilter(lambda log: "completing" not in str(log.msg))
    family, host = socket.AF_INET, args.host
    if ":" in host:
        family, host = socket.AF_INET6, f"[{host}]"
    with socket.create_server((args.host, args.port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # frames are small
        print(f"serving on http://{host}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run([listener])
    return 0


def _fault(args: argparse.Namespace) -> Fault | None:
    if args.error and args.fail is None:
        raise ValueError("--error goes with --fail")
    chosen = [how for how in _FAULTS if getattr(args, how) is not None]
    return Fault(chosen[0], getattr(args, chosen[0]), args.error or "server") if chosen else None
