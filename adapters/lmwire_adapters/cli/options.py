"""The options that `replay` and `ask` share."""

import argparse
from collections.abc import Callable

from lmwire import Forbid, Redact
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
    parser.add_argument(
        "--redact",
        action="append",
        default=[],
        metavar="PATTERN",
        help="print [redacted] in the place of each match of this regular expression",
    )
    parser.add_argument(
        "--think-tags",
        choices=("on", "open"),
        help="read a leading <think>...</think> as thinking; open: only the closing tag is sent",
    )
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print the Response as JSON")
    forms.add_argument("--events", action="store_true", help="print one canonical event a line")
    return forms


def stream_options(args: argparse.Namespace) -> StreamOptions:
    requirements = [*map(Forbid, args.forbid), *map(Redact, args.redact)]
    options: StreamOptions = {"chunking": args.chunking, "requirements": requirements}
    if args.think_tags:
        options["think_tags"] = "open" if args.think_tags == "open" else True
    return options


def output_form(args: argparse.Namespace) -> Callable[[SyncStream], None]:
    return show_json if args.json else show_events if args.events else show_text
