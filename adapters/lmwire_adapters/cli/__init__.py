"""The `lmwire` command.

A command is a function `add_command(subparsers)` whose parser has `run` as a default. Other
packages add theirs under the entry point group `lmwire.commands`.
"""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from lmwire import LMWireError
from lmwire_adapters.cli.options import Commands
from lmwire_adapters.cli.show import complain

_BUILT_IN = {
    "replay": "lmwire_adapters.cli.replay",
    "ask": "lmwire_adapters.cli.ask",
    "providers": "lmwire_adapters.cli.providers",
    "examples": "lmwire_adapters.cli.examples",
    "gateway": "lmwire_adapters.cli.gateway",
    "serve": "lmwire_adapters.cli.serve",
}


class _ShowVersion(argparse.Action):
    """argparse's own action needs the version beforehand, and looking it up slows every start."""

    def __call__(self, parser: argparse.ArgumentParser, *args: Any, **kwargs: Any) -> None:
        from importlib.metadata import version

        print(f"lmwire {version('lmwire')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. An error that a user can mend is one line."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="lmwire", description="Read, check and serve LLM streams."
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for add_command in _commands(argv[0] if argv else ""):
        add_command(subparsers)
    args = parser.parse_args(argv)
    try:
        return int(args.run(args) or 0)
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain of it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, ValueError, LMWireError) as error:
        complain(f"lmwire: {error}")
        return 1


def _commands(wanted: str) -> list[Callable[[Commands], None]]:
    """Only the command that was asked for, if it is one, so that start-up stays quick."""
    if wanted in _BUILT_IN:
        return [import_module(_BUILT_IN[wanted]).add_command]
    from importlib.metadata import entry_points

    points = entry_points(group="lmwire.commands")
    if wanted in points.names:
        return [points[wanted].load()]
    built_in = [import_module(module).add_command for module in _BUILT_IN.values()]
    return built_in + [point.load() for point in points]
