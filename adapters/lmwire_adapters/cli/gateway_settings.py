"""What `lmwire gateway` can be told, and the reading of its `--config` file."""

import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from lmwire import LMWireError, Requirement
from lmwire_adapters.cli.options import (
    ADDRESS_OPTIONS,
    GUARD_OPTIONS,
    GUARDS,
    PROVIDER_OPTIONS,
    THINK_TAGS_OPTION,
    Name,
    Option,
    Seconds,
    Strings,
)
from lmwire_adapters.server.gateway import KEEP_ALIVE
from lmwire_adapters.server.limits import CLIENT_TIMEOUT, MAX_BODY

_Count = Annotated[int, Meta(ge=1)]
_Interval = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
_Table = dict[str, Any]

# Where an upstream is. A model of the file has its own, and takes none from the top of the file.
UPSTREAM_OPTIONS = {
    **PROVIDER_OPTIONS,
    "model": Option(Name, "M", "use this model, whichever a client names"),
}
# How an upstream is asked. A model of the file may have its own.
ASKING_OPTIONS = {
    "retries": Option(Annotated[int, Meta(ge=0)], "N", "besides the clients' own retries", 0),
    "first_token_timeout": Option(Seconds, "SECONDS", "for each attempt"),
    "deadline": Option(Seconds, "SECONDS", "for each request"),
    **THINK_TAGS_OPTION,
}
OPTIONS = {
    **UPSTREAM_OPTIONS,
    **GUARD_OPTIONS,
    "fallback": Option(Strings, "PROVIDER[:MODEL]", "ask it if those before fail"),
    **ASKING_OPTIONS,
    "dialect": Option(Strings, "NAME", "serve only the clients of this dialect, such as vercel_ui"),
    "browser_model": Option(Name, "NAME", "the model of the --config file that chat pages get"),
    "trust": Option(Strings, "WHAT", "what to take from chat pages: system, urls or state"),
    "trace": Option(bool, "", "send spans to OpenTelemetry's global tracer"),
    "keep_alive": Option(_Interval, "SECONDS", "the longest silence in a stream", KEEP_ALIVE),
    "client_timeout": Option(_Interval, "SECONDS", "the longest wait for a client", CLIENT_TIMEOUT),
    "max_body": Option(_Count, "BYTES", "the largest request", MAX_BODY),
    **ADDRESS_OPTIONS,
    "workers": Option(_Count, "N", "how many processes serve", 1),
    "drain": Option(Seconds, "SECONDS", "how long open requests get after SIGTERM", 25),
}


def _kinds(options: Mapping[str, Option]) -> dict[str, Any]:
    return {name: option.kind for name, option in options.items()}


# The keys that each table of the file takes, with their types.
_FILE_KEYS = _kinds(OPTIONS) | {"provider": Name, "guards": _Table, "models": _Table}
_MODEL_KEYS = _kinds(UPSTREAM_OPTIONS | ASKING_OPTIONS | GUARD_OPTIONS) | {
    "provider": Name,
    "fallbacks": Strings,
    "guards": _Table,
}
_GUARDS_KEYS = _kinds(GUARD_OPTIONS)


class Section(NamedTuple):
    """The top of the file, or one of its models. `values` has only what is given there."""

    values: dict[str, Any]
    guards: list[Requirement]
    place: str  # what comes before a key in a message, such as "gateway.toml: models.smart."


def read_config(file: str) -> tuple[Section, dict[str, Section]]:
    """The top of a file, and its models by name. Raises ValueError, naming the key at fault."""
    try:
        document = tomllib.loads(Path(file).read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8, which TOML has to be") from None
    except RecursionError:
        raise ValueError(f"{file} is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        hint = "; put a pattern in single quotes" if "\\" in str(error) else ""
        raise ValueError(f"{file} is not valid TOML: {error}{hint}") from None
    top = _section(document, _FILE_KEYS, f"{file}: ")
    models = {}
    for name, table in top.values.pop("models", {}).items():
        place = f"{file}: models.{_as_key(name)}"
        with blaming(place):
            msgspec.convert(table, _Table)
        models[name] = _section(table, _MODEL_KEYS, f"{place}.")
    for name, model in models.items():
        _check_model(name, model, list(models))
    return top, models


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Put the setting that is at fault before the message of an error."""
    try:
        yield
    except (ValueError, LMWireError) as error:
        raise ValueError(f"{key}: {error}") from None


def _section(table: _Table, keys: Mapping[str, Any], place: str) -> Section:
    values = _checked(table, keys, place)
    listed = _checked(values.pop("guards", {}), _GUARDS_KEYS, f"{place}guards.")
    guards = _take_guards(values, place) + _take_guards(listed, f"{place}guards.")
    return Section(values, guards, place)


def _checked(table: _Table, keys: Mapping[str, Any], place: str) -> dict[str, Any]:
    """A table's values. As on the command line, a key may have hyphens for its underscores."""
    values = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        with blaming(place + _as_key(key)):
            if name not in keys:
                raise ValueError(f"unknown key; {_advice(name, value, keys)}")
            if name in values:
                raise ValueError("it is given twice")
            values[name] = msgspec.convert(value, keys[name])
    return values


def _advice(name: str, value: object, keys: Mapping[str, Any]) -> str:
    if name.endswith(("key", "token", "secret")):
        return "keys stay out of this file, and key_from names the variable that holds one"
    if close := get_close_matches(name, keys, 1, cutoff=0.75):
        return f"did you mean {close[0]}?"
    if keys is _MODEL_KEYS and isinstance(value, dict):
        return 'a name with a dot needs quotes, as in [models."gpt-4.1"]'
    if keys is not _FILE_KEYS and name in _FILE_KEYS:
        return "it belongs at the top of the file, before the first table"
    return f"the keys here are {', '.join(keys)}"


def _take_guards(values: dict[str, Any], place: str) -> list[Requirement]:
    guards = []
    for name, row in GUARDS.items():
        for index, text in enumerate(values.pop(name, ())):
            with blaming(f"{place}{name}[{index}]"):
                # Such a pattern is valid, and would let everything through in silence.
                if "\b" in text:
                    raise ValueError("in double quotes, \\b is a backspace: use single quotes")
                guards.append(row.make(text))
    return guards


def _check_model(name: str, model: Section, names: list[str]) -> None:
    if "provider" not in model.values:
        raise ValueError(f"{model.place}provider: it is required")
    for fallback in model.values.get("fallbacks", ()):
        if fallback == name or fallback not in names:
            raise ValueError(f"{model.place}fallbacks: no other model is called {fallback!r}")


def _as_key(name: str) -> str:
    """A name as TOML would have it in a dotted key."""
    is_bare = name.replace("-", "").replace("_", "").isalnum()
    return name if is_bare else f'"{name}"'
