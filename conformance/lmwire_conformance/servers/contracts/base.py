"""What the contracts have in common: a notation for fields, and the class that they extend."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, TypeAlias

from msgspec import Struct

from lmwire_conformance.servers.findings import Findings, quoted

# A small notation for the fields of a frame, and the check of a frame against it.
#
#     {"index": Needed(int), "id": Expected(str), "text": str, "parts": [PART]}
#
# A plain field may be absent or null. Fields that a shape does not name are let be, since every
# wire grows. The published schemas are not used here because they cannot say which of their
# required fields a client really needs, and the vendors' own servers leave some of them out.

Json = dict[str, Any]
# A type, an object's fields, a list of one shape, a set of words, or a ByType. A field is a shape,
# a Needed or an Expected; mypy takes a dict of those for a dict of objects.
Shape: TypeAlias = "type | Mapping[str, object] | list[Any] | set[str] | ByType"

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


class Contract:
    """Follows one response. Its methods get frames that have been through their shape's check."""

    frame_shape: ClassVar[Shape]
    body_shape: ClassVar[Shape]  # of a response that is not streamed
    error_shape: ClassVar[Mapping[str, object]]  # of the body under an error status
    stream_type: ClassVar[str] = "text/event-stream"
    # The rule that an SSE event breaks if its name is not its `type`. None if names are not used.
    event_name_rule: ClassVar[str | None] = None
    # The rules that `data: [DONE]`, and an event with no data, break on this wire.
    done_rule: ClassVar[str | None] = None
    no_data_rule: ClassVar[str] = "odd-framing"
    takes_only_data_lines: ClassVar[bool] = False  # its SDK does not know the rest of SSE

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.add = findings.add

    def is_error(self, frame: Json) -> bool:
        """Whether a raw frame or body reports a failure, in a way that clients notice."""
        return bool(frame.get("error"))

    def shape_of(self, frame: Json) -> Shape:
        """The shape that a raw frame should have."""
        return self.frame_shape

    def read_frame(self, frame: Json) -> None:
        """The next frame of a stream."""

    def read_body(self, body: Json) -> None:
        """A response that is not streamed."""

    def end(self) -> None:
        """The stream is over, and reported no failure."""

    def check_call_ids(self, ids: Iterable[str | None]) -> None:
        """The ids of one answer's calls. Those that are missing have been reported already."""
        seen = set()
        for id in ids:
            if id == "":
                self.add("call-identity", "a call's id is empty")
            elif id is not None and id in seen:
                self.add("call-identity", f"two calls have the id {quoted(id)}")
            seen.add(id)

    def check_arguments(self, text: str) -> None:
        """A call's whole arguments. lmwire's readers forgive more than the SDKs do."""
        try:
            json.loads(text)
        except (ValueError, RecursionError):
            self.add("call-arguments", f"a call's arguments are {quoted(text)}, which is not JSON")

    def check_finish(self, reason: str | None, has_calls: bool, plain: str) -> None:
        """`plain` is the wire's finish reason for an answer that needs nothing more."""
        if has_calls and reason == plain:
            self.add("finish-reason", f"the answer has a tool call, but ends with {plain}")
