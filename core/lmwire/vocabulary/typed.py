"""Reads JSON as the caller's own type: a dataclass, a Struct, a TypedDict or a pydantic model.

msgspec does the work unless the type needs pydantic, which `constraints.py` decides. pydantic is
no dependency: it is imported only for such a type. An error says what is wrong and where, and does
not quote the JSON, which may be an answer that a guard is holding back.
"""

import re
from functools import lru_cache
from typing import Any

import msgspec

from lmwire.vocabulary.constraints import TypeHint, is_pydantic

# The places where the two libraries' messages quote their input.
_QUOTED_BY_MSGSPEC = re.compile(r"(?s)(?<= unknown field) `.*|(?<= value) (?:'.*'|\".*\"|-?\d+)")
_QUOTED_BY_PYDANTIC = re.compile(r"(?s)(?<=^Input tag) '.*'(?= found using)")
_MAX_PROBLEMS = 5


def decode_json(text: str | bytes, type: TypeHint = Any) -> Any:
    """JSON text as `type`. Raises ValueError if it does not fit, TypeError for a bad `type`."""
    if is_pydantic(type):
        return _decode_with_pydantic(text, type)
    try:
        return msgspec.json.decode(text, type=type, dec_hook=_decode_field)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(_QUOTED_BY_MSGSPEC.sub("", str(error))) from None


def convert(data: object, type: TypeHint) -> Any:
    """Plain data, such as a tool call's input, as `type`. It raises as `decode_json` does."""
    # By way of JSON, since a strict pydantic model takes a date from a string only there.
    return decode_json(msgspec.json.encode(data), type)


def check_type(type: TypeHint) -> None:
    """Raises TypeError if no JSON can be read as `type`."""
    if is_pydantic(type):
        pydantic_adapter(type)
        return
    described = msgspec.inspect.type_info(type)
    if isinstance(described, msgspec.inspect.CustomType) and type is not object:
        raise TypeError(f"{type!r} is not a dataclass, Struct, TypedDict or pydantic model")


def is_path(type: TypeHint) -> bool:
    """Whether `type` is a class such as `Path`, whose JSON form is a string."""
    return hasattr(type, "__fspath__")


@lru_cache(maxsize=256)
def pydantic_adapter(type: TypeHint) -> Any:
    """pydantic's `TypeAdapter` for a type that `is_pydantic`. It is slow to build."""
    try:
        from pydantic import PydanticUserError, TypeAdapter
    except ImportError:  # annotated-types can be installed without it
        raise TypeError(f"only pydantic enforces the constraints of {type!r}: install it") from None
    try:
        return TypeAdapter(type)
    except PydanticUserError as error:
        raise TypeError(f"{type!r} needs pydantic, which cannot read it: {error}") from None


def _decode_field(type: TypeHint, data: Any) -> Any:
    """msgspec calls this for a class that it does not know, such as a model in a dataclass."""
    if is_path(type) and isinstance(data, str):
        return type(data)
    if is_pydantic(type):
        return convert(data, type)
    return data  # msgspec refuses it, unless it is of that class already


def _decode_with_pydantic(text: str | bytes, type: TypeHint) -> Any:
    from pydantic import ValidationError

    adapter = pydantic_adapter(type)
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)[:_MAX_PROBLEMS]
    schema = repr(adapter.core_schema)
    raise ValueError("; ".join(_describe(problem, schema) for problem in problems))


def _describe(problem: Any, schema: str) -> str:
    """One of pydantic's errors in msgspec's form. A key that `schema` lacks is the input's."""
    path = "$"
    for step in problem["loc"]:
        if isinstance(step, int):
            path += f"[{step}]"
        elif repr(step) in schema:
            path += f".{step}"
        else:
            path += "[...]"
    message = _QUOTED_BY_PYDANTIC.sub("", problem["msg"])
    return message if path == "$" else f"{message} - at `{path}`"
