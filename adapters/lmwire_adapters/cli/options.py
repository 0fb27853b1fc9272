"""The options that `replay` and `ask` share."""

import argparse
from collections.abc import Callable

from lmwire import Forbid
from lmwire_adapters import StreamOptions, SyncStream
from lmwire_adapters.cli.show import show_events, show_json, show_text


def add_stream_options(parser: argparse.ArgumentParser) -> "argparse._MutuallyExclusiveGroup":
    """Returns the group of output forms."""
    parser.add_argument(
        "--chunking", choices=("sentence", "word", "paragraph"), help="release text in these chunks"
    )
    parser.add_argument(
        "--forbid",
        action="append",
        default=[],
        metavar="PATTERN",
        help="fail, and print none of the match, if this regular expression matches",
    )
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print the Response as JSON")
    forms.add_argument("--events", action="store_true", help="print one canonical event a line")
    return forms


def stream_options(args: argparse.Namespace) -> StreamOptions:
    return {"chunking": args.chunking, "requirements": [Forbid(p) for p in args.forbid]}


def output_form(args: argparse.Namespace) -> Callable[[SyncStream], None]:
    return show_json if args.json else show_events if args.events else show_text
