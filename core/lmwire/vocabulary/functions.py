"""A Python function as a tool: its schema on the way out, and its arguments on the way back."""

import inspect
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

from lmwire.vocabulary.schema import Schema, describe_types, inline_references
from lmwire.vocabulary.typed import convert

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class _Parameter(msgspec.Struct):
    hint: Any
    required: bool
    default: Any
    field: Any = None  # pydantic's `Field(...)`, when that stands in the default's place


def convert_arguments(given: dict[str, Any], function: Callable[..., Any]) -> dict[str, Any]:
    """`given`, with each value as the type of its parameter. Raises ValueError."""
    parameters = _parameters(function)
    if unknown := given.keys() - parameters.keys():
        raise ValueError(f"there is no parameter `{min(unknown)}`")
    arguments = {}
    for name, parameter in parameters.items():
        if name in given:
            try:
                arguments[name] = convert(given[name], parameter.hint)
            except ValueError as error:
                raise ValueError(f"`{name}`: {error}") from None
        elif parameter.required:
            raise ValueError(f"`{name}` is missing")
        elif parameter.field is not None:
            arguments[name] = parameter.field.get_default(call_default_factory=True)
    return arguments


def _parameters(function: Callable[..., Any]) -> dict[str, _Parameter]:
    """The parameters that a model can fill in, each with its annotation."""
    signature = inspect.signature(function)
    bound: set[str] = set()
    while isinstance(function, partial):  # what a partial has bound is not the model's to choose
        bound.update(function.keywords)
        function = function.func
    annotated = function if inspect.isroutine(function) else type(function).__call__
    hints = get_type_hints(annotated, include_extras=True)
    found = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"a model names its arguments, so {name!r} cannot be positional-only")
        if parameter.kind not in _VARIADIC and name not in bound:
            found[name] = _parameter(hints.get(name, Any), parameter.default)
    return found


def _parameter(hint: Any, default: Any) -> _Parameter:
    if type(default).__name__ == "FieldInfo":
        return _Parameter(Annotated[hint, default], default.is_required(), default.default, default)
    return _Parameter(hint, default is inspect.Parameter.empty, default)


def describe_function(function: Callable[..., Any]) -> tuple[str, str | None, Schema]:
    """A function's name, its description, and the schema of its parameters."""
    import docstring_parser  # slow to import, and most programs never need it

    parameters = _parameters(function)
    while isinstance(function, partial):
        function = function.func
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    documented = {each.arg_name: each.description for each in docstring.params}
    schemas, definitions = describe_types([each.hint for each in parameters.values()])
    properties, required = {}, []
    for (name, parameter), schema in zip(parameters.items(), schemas, strict=True):
        if description := _annotated_description(parameter.hint) or documented.get(name):
            schema["description"] = description
        if parameter.required:
            required.append(name)
        elif isinstance(parameter.default, str | int | float | Enum):
            schema["default"] = msgspec.to_builtins(parameter.default)
        properties[name] = schema
    whole = {"type": "object", "properties": properties, "required": required}
    name = getattr(function, "__name__", type(function).__name__)
    return (
        name,
        (docstring.description or "").strip() or None,
        inline_references(whole, definitions),
    )


def _annotated_description(hint: Any) -> str | None:
    """From `Annotated[str, "The city"]`, or from metadata that has a description."""
    if get_origin(hint) is Annotated:
        for extra in get_args(hint)[1:]:
            description = extra if isinstance(extra, str) else getattr(extra, "description", None)
            if description:
                return str(description)
    return None
