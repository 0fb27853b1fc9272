"""Checks a request's JSON against typed structs, and accounts for what they do not declare.

A dialect declares the fields that it reads, and nothing else. A body with only those converts in
one call to msgspec. Otherwise the parts that do not fit are taken apart here, so that an unknown
key is listed as a loss and a wrong value is named. No dialect can drop a field by forgetting it.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct, inspect

from lmwire.kit.incoming.problems import Losses, invalid

Json = dict[str, Any]
T = TypeVar("T")

_MISSING = re.compile(r"Object missing required field `(\w+)`")
_QUOTED_VALUE = re.compile(r"(?s)(?<=enum value) .*")


class Shape(Struct, forbid_unknown_fields=True, gc=False):
    """An object in a request. A field that is null counts as absent."""

    tag_is_optional: ClassVar[bool] = False  # in a union, an object without a tag is this one


class Other(Shape, tag="other"):
    """Put this in a union to receive the objects whose `type` is that of no other member."""

    kind: str
    raw: Json


def parse(value: Any, kind: type[T], field: str, losses: Losses) -> T:
    """`value` as the Shape `kind`. `field` is its place in the body, or "" for the body itself."""
    parsed: T = _fit(value, _type_info(kind), field, losses)
    return parsed if isinstance(parsed, kind) else check(parsed, kind, field)


def check(value: Any, kind: Any, field: str) -> Any:
    """`value` as `kind`, or an InvalidRequestError that names the field at fault."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at `$")
    field += place.rstrip("`")
    if missing := _MISSING.fullmatch(reason):
        field, reason = f"{field}.{missing[1]}", "it is required"
    raise invalid(field.removeprefix("."), _QUOTED_VALUE.sub("", reason[0].lower() + reason[1:]))


_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)


def _fit(value: Any, info: inspect.Type, field: str, losses: Losses) -> Any:
    """Converts the Shapes within `value`. Whoever holds the result checks the rest."""
    members = info.types if isinstance(info, inspect.UnionType) else (info,)
    if isinstance(value, list):
        for member in members:
            if isinstance(member, inspect.ListType):
                return [
                    _fit(item, member.item_type, f"{field}[{index}]", losses)
                    for index, item in enumerate(value)
                ]
    elif isinstance(value, dict):
        shapes = [member for member in members if isinstance(member, inspect.StructType)]
        if shapes:
            return _fit_object(value, shapes, field, losses)
    return value


def _fit_object(
    value: Json, shapes: Sequence[inspect.StructType], field: str, losses: Losses
) -> Any:
    shape = _choose(value, shapes, field)
    if shape.cls is Other:
        return Other(value["type"], value)
    try:
        return msgspec.convert(value, shape.cls)
    except msgspec.ValidationError:
        pass
    declared, kept = _fields(shape.cls), {}
    for key, item in value.items():
        place = f"{field}.{key}".removeprefix(".")
        if item is None or key == shape.tag_field:
            continue
        if key in declared:
            kept[declared[key].encode_name] = _fit(item, declared[key].type, place, losses)
        elif item not in ("", [], {}):
            losses.add(place)
    return check(kept, shape.cls, field)


def _choose(value: Json, shapes: Sequence[inspect.StructType], field: str) -> inspect.StructType:
    key = shapes[0].tag_field
    if key is None:
        return shapes[0]
    tag = value.get(key)
    for shape in shapes:
        if shape.tag == tag or (tag is None and _is_default(shape.cls)):
            return shape
    for shape in shapes:
        if shape.cls is Other and isinstance(tag, str):
            return shape
    known = ", ".join(str(shape.tag) for shape in shapes if shape.cls is not Other)
    raise invalid(f"{field}.{key}", f"expected one of {known}")


def _is_default(kind: type) -> bool:
    return issubclass(kind, Shape) and kind.tag_is_optional


@cache
def _fields(kind: type) -> dict[str, inspect.Field]:
    """By both spellings, since Google's wire takes snake_case as well as camelCase."""
    info = _type_info(kind)
    assert isinstance(info, inspect.StructType)
    return {name: field for field in info.fields for name in (field.name, field.encode_name)}
