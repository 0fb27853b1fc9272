"""A small notation for the fields of a frame, and the check of a frame against it.

    {"index": Needed(int), "id": Expected(str), "text": str, "parts": [PART]}

A plain field may be absent or null. Fields that a shape does not name are let be, since every
wire grows. The published schemas are not used here because they cannot say which of their
required fields a client really needs, and the vendors' own servers leave some of them out.
"""

from typing import Any

from msgspec import Struct

from lmwire_conformance.servers.findings import Findings, quoted

Json = dict[str, Any]
Shape = Any  # a type, a dict of fields, a list of one shape, a set of words, or a ByType

_NAMES = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "a boolean",
    dict: "an object",
    list: "an array",
}


class Needed(Struct):
    """A field without which a client trips."""

    shape: Shape


class Expected(Struct):
    """A field that the schema requires, and that the known clients can do without."""

    shape: Shape


class ByType(Struct):
    """An object whose `type` says which fields it has. A type that is not listed has any."""

    shapes: dict[str, Any]  # the fields of each type


def check(value: Any, shape: Shape, findings: Findings, path: str = "") -> Any:
    """Report what does not fit, and return `value` without it, or None if nothing fits.

    So the checks that follow can trust the type of every field that is left. Nulls go too.
    """
    kind, given = _kind_of(shape), type(value)
    if given is not kind and (given, kind) != (int, float):
        actual = _NAMES.get(given, "null")
        findings.add("wrong-type", f"{path or 'the frame'} is {actual}, not {_NAMES[kind]}")
        return None
    if isinstance(shape, set) and value not in shape:
        allowed = " or ".join(sorted(shape))
        findings.add("wrong-value", f"{path} is {quoted(value)}, not {allowed}")
    elif isinstance(shape, list):
        items = (check(item, shape[0], findings, f"{path}[]") for item in value)
        return [item for item in items if item is not None]
    elif isinstance(shape, ByType):
        fields = shape.shapes.get(str(value.get("type")), {})
        return _check_fields(value, {"type": Needed(str), **fields}, findings, path)
    elif isinstance(shape, dict):
        return _check_fields(value, shape, findings, path)
    return value


def _kind_of(shape: Shape) -> type:
    if isinstance(shape, type):
        return shape
    if isinstance(shape, set):
        return str
    return list if isinstance(shape, list) else dict


def _check_fields(value: Json, fields: Json, findings: Findings, path: str) -> Json:
    sound = dict(value)
    for name, field in fields.items():
        place = f"{path}.{name}" if path else name
        shape = field.shape if isinstance(field, Needed | Expected) else field
        member = sound.pop(name, None)
        if member is not None:
            if (member := check(member, shape, findings, place)) is not None:
                sound[name] = member
        elif isinstance(field, Needed | Expected):
            rule = "missing-field" if isinstance(field, Needed) else "optional-field"
            findings.add(rule, f"{place} is {'null' if name in value else 'missing'}")
    return sound
