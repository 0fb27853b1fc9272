"""Checks a request's JSON against typed structs, and accounts for what they do not declare.

A dialect declares the fields that it reads, and nothing else. Whatever has only those converts in
one call to msgspec. What does not fit is taken apart here, so that an unknown key is listed as a
loss and a wrong value is named. No dialect can drop a field by forgetting it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from types import UnionType
from typing import Any, ClassVar, TypeVar, Union, final, get_args, get_origin

import msgspec
from msgspec import Struct

from lmwire.server.read_request.problems import Losses, invalid, refusal
from lmwire.vocabulary.errors import LMWireError
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import PromptPart, TextPart

S = TypeVar("S", bound="Shape")
B = TypeVar("B", bound="Shape")  # a block of content

_SHORT_LIST = 16  # a longer one is tried whole before it is taken apart
_MISSING = re.compile(r"Object missing required field `(\w+)`")
_QUOTED_VALUE = re.compile(r"(?s)(?<=enum value) .*")


class Shape(Struct, forbid_unknown_fields=True, gc=False):
    """An object in a request. A field that is null counts as absent."""

    tag_is_optional: ClassVar[bool] = False  # in a union, an object without a tag is this one


@final
class Other(Shape, tag="other"):
    """Put this in a union to receive the objects whose `type` is that of no other member."""

    kind: str
    raw: Json


def parse(value: Json, kind: type[S], field: str, losses: Losses) -> S:
    """`value` as a `kind`. `field` is its place in the body, or "" for the body itself."""
    if field:  # a whole body seldom fits, and finding that out late would waste most of the work
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError:
            pass
    declared, kept = _fields(kind), {}
    prefix = f"{field}." if field else ""
    tag_field = kind.__struct_config__.tag_field
    for key, item in value.items():
        if item is None or key == tag_field:
            continue
        if key in declared:
            name, field_type = declared[key]
            if type(item) is dict or type(item) is list:
                item = field_type.fit(item, prefix + key, losses)
            kept[name] = item
        elif item not in ("", [], {}):
            losses.add(prefix + key)
    parsed: S = check(kept, kind, field)
    return parsed


def check(value: object, kind: object, field: str) -> Any:
    """`value` as `kind`, or an InvalidRequestError that names the field at fault."""
    try:
        return _convert(value, kind)
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at `$[0]")
    field += place.rstrip("`")
    if missing := _MISSING.fullmatch(reason):
        field, reason = f"{field}.{missing[1]}", "it is required"
    reason = _QUOTED_VALUE.sub("", reason)  # the client's values stay out of logs
    raise invalid(field.removeprefix("."), reason[0].lower() + reason[1:])


def _convert(value: object, kind: object) -> Any:
    return msgspec.convert((value,), _holder(kind)).value


@lru_cache(maxsize=256)
def _holder(kind: Any) -> Any:
    """msgspec studies an annotation anew on each call, unless it is that of a struct's field."""
    return msgspec.defstruct("Holder", [("value", kind)], array_like=True, gc=False)


class _FieldType:
    """The Shapes and the list that an annotation allows, worked out once."""

    def __init__(self, annotation: object) -> None:
        self.annotation = annotation
        self.items: _FieldType | None = None
        self.shapes: dict[object, type[Shape]] = {}  # by tag; under None, the one that needs none
        self.tag_field: str | None = None
        members = (annotation,)
        if get_origin(annotation) in (Union, UnionType):
            members = get_args(annotation)
        for member in members:
            if get_origin(member) is list:
                self.items = _FieldType(get_args(member)[0])
            elif isinstance(member, type) and issubclass(member, Shape):
                self.tag_field = member.__struct_config__.tag_field
                self.shapes[member.__struct_config__.tag] = member
                if member.tag_is_optional:
                    self.shapes[None] = member

    def fit(self, value: object, field: str, losses: Losses) -> object:
        """Convert the Shapes within `value`. Whoever holds the result checks the rest."""
        if type(value) is dict and self.shapes:
            kind = self._choose(value, field)
            if kind is Other:
                return Other(value["type"], value)
            return parse(value, kind, field, losses)
        if type(value) is not list or self.items is None:
            return value
        if len(value) > _SHORT_LIST:
            with suppress(msgspec.ValidationError):
                return _convert(value, self.annotation)
            if self.items.tag_field and None in self.items.shapes:
                with suppress(msgspec.ValidationError):
                    return _convert(self.items._with_tags(value), self.annotation)
        fit = self.items.fit
        return [fit(item, f"{field}[{index}]", losses) for index, item in enumerate(value)]

    def _with_tags(self, values: list[object]) -> list[object]:
        """msgspec needs a tag on every member of a union, even where the wire does not."""
        field, tagged = self.tag_field, list(values)
        tag = self.shapes[None].__struct_config__.tag
        for index, value in enumerate(values):
            if type(value) is dict and field not in value:
                tagged[index] = {field: tag, **value}  # a copy, since a relay may send the body on
        return tagged

    def _choose(self, value: Json, field: str) -> type[Shape]:
        tag = value.get(self.tag_field) if self.tag_field else None
        if isinstance(tag, str) and (kind := self.shapes.get(tag) or self.shapes.get("other")):
            return kind
        if tag is None and None in self.shapes:
            return self.shapes[None]
        known = ", ".join(tag for tag in map(str, self.shapes) if tag not in ("None", "other"))
        raise invalid(f"{field}.{self.tag_field}", f"expected one of {known}")


@cache
def _fields(kind: type[Shape]) -> dict[str, tuple[str, _FieldType]]:
    """Each field's name on the wire and its type, by that name and by its snake_case one."""
    return {
        name: (field.encode_name, _FieldType(field.type))
        for field in msgspec.structs.fields(kind)
        for name in (field.name, field.encode_name)
    }


# A message's content, on wires where it is a string or a list of typed blocks.


def read_content(
    content: str | list[B], field: str, read_block: Callable[[B, str], PromptPart]
) -> list[PromptPart]:
    """The parts of some content. `read_block` takes a block and its field, and gives a part."""
    if isinstance(content, str):
        return [TextPart(content)]
    return [read_block(block, f"{field}[{index}]") for index, block in enumerate(content)]


def unreadable(block: Shape, field: str) -> LMWireError:
    """The error for a block that can be no part of a prompt or of a tool's result."""
    if isinstance(block, Other):
        return refusal(f"{field}[{block.kind}]", "no part holds this type of content")
    return invalid(f"{field}.type", "only the assistant's messages hold this type of content")
