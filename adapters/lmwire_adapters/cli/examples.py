"""`lmwire examples`: put the manual's files where its samples expect them."""

import argparse
import shutil
from importlib.resources import as_file, files
from pathlib import Path

from lmwire_adapters.cli.options import Commands

_FOLDER = Path("docs", "examples")


def add_command(subparsers: Commands) -> None:
    """Add the command to `lmwire`."""
    parser = subparsers.add_parser("examples", help=f"copy the manual's examples to {_FOLDER}")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    if _FOLDER.exists():
        raise FileExistsError(f"{_FOLDER} is here already, and nothing in it was changed")
    # The build puts the project's own docs/examples into the distribution under this name.
    with as_file(files("lmwire_examples") / "answer.sse") as sample:
        shutil.copytree(sample.parent, _FOLDER, ignore=shutil.ignore_patterns("__pycache__"))
    print(f"The examples are in {_FOLDER}.")
