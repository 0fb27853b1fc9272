"""The options that several commands share, in tables that also say what a settings file takes."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cache, partial
from typing import Annotated, Any, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta

from lmwire import Forbid, Mask, Redact, Requirement, ThinkTags
from lmwire.guards.requirements import Where
from lmwire.pipeline.think_tags import tags_of
from lmwire_adapters import StreamOptions, SyncStream
from lmwire_adapters.cli.show import show_events, show_json, show_text

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Values = Mapping[str, Any]  # by the option's name, each of the type that its row gives

Name = Annotated[str, Meta(min_length=1)]
Seconds = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Strings = list[Name]


class Option(NamedTuple):
    """One option, as `--some-name` on a command line and as `some_name` in a file."""

    kind: Any  # a type that msgspec checks. `bool` is a flag, and `Strings` may be repeated.
    metavar: str
    help: str
    default: object = None


class GuardOption(NamedTuple):
    """An option that may be repeated, and that makes a guard of each of its values."""

    make: Callable[[str], Requirement]
    help: str


MASK_KEY = "LMWIRE_MASK_KEY"
_EVERYWHERE: tuple[Where, ...] = ("request", "text", "thinking", "tool_calls")


def _detector_names() -> list[str]:
    from lmwire import detectors

    return [name for name in detectors.__all__ if name.isupper()]


def _pattern(text: str) -> object:
    """The detector of that name, or else the text as a regular expression."""
    from lmwire import detectors

    return getattr(detectors, text) if text in _detector_names() else text


def _guard(kind: Callable[..., Requirement], text: str, **options: object) -> Requirement:
    pattern = _pattern(text)
    name = None if isinstance(pattern, str) else f"{kind.__name__}({text})"
    return kind(pattern, name=name, **options)


def _request_guard(kind: Callable[..., Requirement], text: str, **options: object) -> Requirement:
    """A misspelt name is a valid pattern, and would let every value through in silence."""
    names = _detector_names()
    if text not in names and re.fullmatch(r"[\w,]+", text):
        close = get_close_matches(text.upper().partition(",")[0], names, 1, cutoff=0.65)
        if close:
            raise ValueError(
                f"no detector is called {text!r}; did you mean {close[0]}? "
                f"To search for that very text, write (?:{text})"
            )
    return _guard(kind, text, **options)


def _mask(text: str) -> Requirement:
    return _request_guard(Mask, text, key=os.environ.get(MASK_KEY) or _own_key())


@cache
def _own_key() -> bytes:
    """It is made before any worker is forked, so all of them have it."""
    return os.urandom(32)


# A row here is an option of `ask`, `replay` and `gateway`, and a key of the gateway's `[guards]`.
# Guards apply in this order.
GUARDS = {
    "forbid": GuardOption(
        partial(_guard, Forbid),
        "fail, and show none of the match, if this detector or regular expression matches",
    ),
    "redact": GuardOption(partial(_guard, Redact), "show [redacted] in the place of each match"),
    "forbid_request": GuardOption(
        partial(_request_guard, Forbid, on="request"), "send no request that has a match"
    ),
    "redact_request": GuardOption(
        partial(_request_guard, Redact, on="request"), "send [redacted] in the place of each match"
    ),
    "mask": GuardOption(
        _mask, f"send a placeholder for each match, and give the value back; see {MASK_KEY}"
    ),
    "watch": GuardOption(
        partial(_request_guard, Forbid, on=_EVERYWHERE, enforce=False),
        "only count the matches in requests and answers",
    ),
}
GUARD_OPTIONS = {name: Option(Strings, "NAME_OR_PATTERN", row.help) for name, row in GUARDS.items()}

PROVIDER_OPTIONS = {
    "base_url": Option(Name, "URL", "another host gets no key from the provider's usual variable"),
    "key_from": Option(Name, "VARIABLE", "send this variable as the provider's key"),
}
THINK_TAGS_OPTION = {
    "think_tags": Option(
        str | tuple[str, str],
        "TAGS",
        "read leading tags as thinking: `on` for <think>, `open` if only </think> is sent, "
        "another tag such as '[THINK]', or a pair such as '<a>,</a>'",
    )
}
ADDRESS_OPTIONS = {
    "host": Option(Name, "HOST", "the address to listen on", "127.0.0.1"),
    "port": Option(Annotated[int, Meta(ge=0, le=65535)], "N", "0 takes a free one", 8000),
}


def add_options(parser: argparse.ArgumentParser, options: Mapping[str, Option]) -> None:
    """Add a table's options. One that is left out is None, so that a file can still give it."""
    for name, option in options.items():
        add = partial(parser.add_argument, "--" + name.replace("_", "-"), help=option.help)
        if option.default is not None:
            add = partial(add, help=f"{option.help}; default: {option.default}")
        if option.kind is bool:
            add(action="store_true", default=None)
        elif option.kind is Strings:
            add(action="append", metavar=option.metavar)
        else:
            add(type=partial(_from_text, option.kind), metavar=option.metavar)


def given(args: argparse.Namespace) -> dict[str, Any]:
    """The values that the command line has."""
    return {name: value for name, value in vars(args).items() if value is not None}


def defaults(options: Mapping[str, Option]) -> dict[str, Any]:
    """The value of each option that is given nowhere."""
    return {name: option.default for name, option in options.items()}


def _from_text(kind: Any, text: str) -> object:
    value: object = text
    if isinstance(msgspec.inspect.type_info(kind), msgspec.inspect.FloatType):
        value = _number(text)  # msgspec takes only JSON's spellings, and people type ".5"
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is invalid: {error}") from None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def guards(values: Values) -> list[Requirement]:
    """The guards that the options of `GUARDS` ask for."""
    return [row.make(each) for name, row in GUARDS.items() for each in values.get(name) or ()]


def provider_key(variable: str | None) -> str | None:
    """The value of the variable that `--key-from` names, if it was given."""
    if variable is None:
        return None
    if key := os.environ.get(variable):
        return key
    # Without the name, in case someone has put the key itself there.
    raise ValueError("the variable that --key-from names is not set")


def think_tags(choice: str | tuple[str, str] | None) -> ThinkTags:
    """The setting that `--think-tags` asks for. A comma or a space separates a pair."""
    if choice is None or choice == "on":
        return choice == "on"
    if isinstance(choice, str) and len(tags := choice.split("," if "," in choice else None)) == 2:
        choice = tags[0], tags[1]
    try:
        tags_of(choice)  # now, and not when a gateway gets its first request
    except ValueError:
        raise ValueError(
            f"think_tags: {choice!r} is not on, open, a tag such as '[THINK]' "
            "or a pair such as '<a>,</a>'"
        ) from None
    return choice


# For the commands that print a stream


def add_stream_options(parser: argparse.ArgumentParser) -> "argparse._MutuallyExclusiveGroup":
    """Add the options of a command that prints a stream. Returns the group of output forms."""
    parser.add_argument(
        "--chunking", choices=("sentence", "word", "paragraph"), help="release text in these chunks"
    )
    add_options(parser, GUARD_OPTIONS | THINK_TAGS_OPTION)
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print the Response as JSON")
    forms.add_argument("--events", action="store_true", help="print one canonical event a line")
    return forms


def stream_options(args: argparse.Namespace) -> StreamOptions:
    """What the options of `add_stream_options` ask of the stream."""
    return {
        "chunking": args.chunking,
        "requirements": guards(vars(args)),
        "think_tags": think_tags(args.think_tags),
    }


def output_form(args: argparse.Namespace) -> Callable[[SyncStream], None]:
    """The function that prints a stream in the form that was asked for."""
    if args.json:
        return show_json
    return show_events if args.events else show_text
