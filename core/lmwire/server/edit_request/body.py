"""A client's JSON body, which remembers where it was changed so that the rest keeps its bytes."""

import re
from functools import cache
from typing import Any

import msgspec

from lmwire.server.packed_state import has_packed_state
from lmwire.vocabulary.jsontext.text import Json

_CAPITAL = re.compile("[A-Z]")


class _Key:
    """A key that equals no other, so that a dict keeps each repetition of it."""

    def __init__(self, _: type, name: str) -> None:
        self.name = name


_decode_fields = msgspec.json.Decoder(dict[_Key, msgspec.Raw], dec_hook=_Key).decode


class Body:
    """`fields` is the decoded body. Whoever changes it other than by `put` calls `touch`.

    A place is a dotted path, such as "thinking.type". One in camel case also finds its snake-case
    twin, since Google takes both.
    """

    def __init__(self, text: bytes, decoded: Json | None = None) -> None:
        self._text = text
        self.fields: Json = decoded or msgspec.json.decode(text)
        self._touched: set[str] = set()

    @property
    def may_hold_packed_state(self) -> bool:
        """False if no message needs to be searched for it."""
        return has_packed_state(self._text)

    def get(self, place: str) -> Any:
        """The value at a place, or None."""
        return value_at(self.fields, place)

    def put(self, place: str, value: object) -> None:
        """Set a place. None removes it, along with any object that it leaves empty."""
        if self.get(place) != value:
            path = place.split(".")
            self.touch(spelling(self.fields, path[0]))
            _put(self.fields, path, value)

    def touch(self, field: str) -> None:
        """Note that something within a top-level field has changed."""
        self._touched.add(field)

    def encode(self) -> bytes:
        """The body to send. If nothing has changed, that is the very bytes that came."""
        given = _decode_fields(self._text)
        raw = {key.name: value for key, value in given.items()}
        # Parsers disagree on which of two equal keys counts. Only the one that lmwire read goes on.
        if not self._touched and len(raw) == len(given):
            return self._text
        kept = {name: raw[name] for name in raw.keys() - self._touched}
        return msgspec.json.encode(self.fields | kept)


def value_at(holder: object, place: str) -> Any:
    """The value at a dotted path within some JSON, or None."""
    for name in place.split("."):
        if not isinstance(holder, dict):
            return None
        holder = holder.get(spelling(holder, name))
    return holder


def spelling(holder: Json, name: str) -> str:
    """`name`, or its snake-case twin if that is the one which `holder` has."""
    if name not in holder and (twin := _snake_case(name)) in holder:
        return twin
    return name


def objects(value: object) -> list[Json]:
    """The objects in a list. Anything else is for the upstream to judge, and is passed over."""
    if type(value) is list:
        return [each for each in value if type(each) is dict]
    return []


@cache
def _snake_case(name: str) -> str:
    return _CAPITAL.sub(lambda capital: f"_{capital[0].lower()}", name)


def _put(holder: Json, path: list[str], value: object) -> None:
    name = spelling(holder, path[0])
    if len(path) > 1:
        inner = holder.get(name)
        if not isinstance(inner, dict):
            inner = {}
        _put(inner, path[1:], value)
        value = inner or None
    if value is None:
        holder.pop(name, None)
    else:
        holder[name] = value
