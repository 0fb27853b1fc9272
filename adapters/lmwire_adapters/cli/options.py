"""The options that several commands share."""

import argparse
import os
from collections.abc import Callable

from lmwire import Forbid, Redact, Requirement, ThinkTags
from lmwire_adapters import StreamOptions, SyncStream
from lmwire_adapters.cli.show import show_events, show_json, show_text


def add_provider_options(parser: argparse.ArgumentParser) -> None:
    """Add the provider to call, `--base-url` and `--key-from`."""
    add = parser.add_argument
    add("provider", metavar="PROVIDER", help="its key comes from its usual variable")
    add("--base-url", metavar="URL", help="another host gets no key from there")
    add("--key-from", metavar="VARIABLE", help="send this variable as the provider's key")


def provider_key(args: argparse.Namespace) -> str | None:
    """The value of the variable that `--key-from` names, if it was given."""
    if not args.key_from:
        return None
    if key := os.environ.get(args.key_from):
        return key
    raise ValueError("the variable that --key-from names is not set")


def add_pattern_options(parser: argparse.ArgumentParser) -> None:
    """Add `--forbid` and `--redact`, which may be repeated."""
    effects = {
        "--forbid": "fail, and show none of the match, if this regular expression matches",
        "--redact": "show [redacted] in the place of each match of this regular expression",
    }
    for option, effect in effects.items():
        parser.add_argument(option, action="append", default=[], metavar="PATTERN", help=effect)


def pattern_guards(args: argparse.Namespace) -> list[Requirement]:
    """The guards that `--forbid` and `--redact` ask for."""
    return [*map(Forbid, args.forbid), *map(Redact, args.redact)]


def add_think_tags_option(parser: argparse.ArgumentParser) -> None:
    """Add `--think-tags`."""
    parser.add_argument(
        "--think-tags",
        choices=("on", "open"),
        help="read a leading <think>...</think> as thinking; open: only the closing tag is sent",
    )


def think_tags(args: argparse.Namespace) -> ThinkTags:
    """The setting that `--think-tags` asks for."""
    return "open" if args.think_tags == "open" else bool(args.think_tags)


def add_stream_options(parser: argparse.ArgumentParser) -> "argparse._MutuallyExclusiveGroup":
    """Add the options of a command that prints a stream. Returns the group of output forms."""
    parser.add_argument(
        "--chunking", choices=("sentence", "word", "paragraph"), help="release text in these chunks"
    )
    add_pattern_options(parser)
    add_think_tags_option(parser)
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print the Response as JSON")
    forms.add_argument("--events", action="store_true", help="print one canonical event a line")
    return forms


def stream_options(args: argparse.Namespace) -> StreamOptions:
    """What the options of `add_stream_options` ask of the stream."""
    return {
        "chunking": args.chunking,
        "requirements": pattern_guards(args),
        "think_tags": think_tags(args),
    }


def output_form(args: argparse.Namespace) -> Callable[[SyncStream], None]:
    """The function that prints a stream in the form that was asked for."""
    if args.json:
        return show_json
    return show_events if args.events else show_text
