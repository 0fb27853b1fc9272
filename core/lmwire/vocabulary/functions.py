"""A Python function as a tool: its schema on the way out, and its arguments on the way back."""

import inspect
import re
from collections.abc import Callable
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import msgspec

from lmwire.vocabulary.constraints import TypeHint, is_field_info
from lmwire.vocabulary.schema import (
    Schema,
    annotated_description,
    describe_types,
    inline_references,
)
from lmwire.vocabulary.typed import convert

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
# The list of parameters in a docstring, in Google, NumPy and Sphinx style.
_PARAMETER_LIST = (
    r"(?m)^(?:Args|Arguments|Parameters|Params):[ ]*\n(?:[ ].*\n|\n)*"
    r"|^Parameters\n-+\n(?:(?!.+\n-+\n)(?:[ ].*|[*\w, ]+(?::.*)?|)\n)*"
    r"|^:(?:param|parameter|arg|argument|type) .*\n(?:[ ].*\n)*"
)


class _Parameter(msgspec.Struct):
    hint: TypeHint
    required: bool
    default: object
    field: Any = None  # pydantic's `Field(...)`, when that stands in the default's place


def convert_arguments(given: dict[str, Any], function: Callable[..., Any]) -> dict[str, Any]:
    """`given`, with each value as the type of its parameter. Raises ValueError."""
    parameters = _parameters(function)
    if unknown := given.keys() - parameters.keys():
        raise ValueError(f"there is no parameter `{min(unknown)}`")
    arguments: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if name in given and given[name] is None and parameter.default is None:
            arguments[name] = None  # as in `limit: int = None`
        elif name in given:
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
    found = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"a model names its arguments, so {name!r} cannot be positional-only")
        if parameter.kind not in _VARIADIC and name not in bound:
            found[name] = _parameter(_hint(function, parameter), parameter.default)
    return found


def _hint(function: Callable[..., Any], parameter: inspect.Parameter) -> TypeHint:
    """One annotation at a time, since others may name what only a type checker imports."""
    if parameter.annotation is parameter.empty:
        return Any
    function = inspect.unwrap(function)
    module = inspect.getmodule(function)
    names = getattr(function, "__globals__", None) or getattr(module, "__dict__", {})
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        return get_type_hints(holder, names, include_extras=True)["hint"]
    except NameError as error:
        raise TypeError(f"the type of {parameter.name!r} is unknown at run time: {error}") from None


def _parameter(hint: TypeHint, default: Any) -> _Parameter:
    if is_field_info(default):
        return _Parameter(Annotated[hint, default], default.is_required(), default.default, default)
    return _Parameter(hint, default is inspect.Parameter.empty, default)


def describe_function(function: Callable[..., Any]) -> tuple[str, str | None, Schema]:
    """A function's name, its description, and the schema of its parameters."""
    import docstring_parser  # slow to import, and most programs never need it

    parameters = _parameters(function)
    while isinstance(function, partial):
        function = function.func
    docstring = _docstring(function)
    parsed = docstring_parser.parse(docstring)
    documented = {each.arg_name: each.description for each in parsed.params}
    if documented:  # they go in the schema, and all else that the docstring says is kept
        docstring = re.sub(_PARAMETER_LIST, "", docstring + "\n")
    schemas, definitions = describe_types([each.hint for each in parameters.values()])
    properties, required = {}, []
    for (name, parameter), schema in zip(parameters.items(), schemas, strict=True):
        if description := annotated_description(parameter.hint) or documented.get(name):
            schema["description"] = description
        if parameter.required:
            required.append(name)
        elif isinstance(parameter.default, str | int | float | Enum):
            schema["default"] = msgspec.to_builtins(parameter.default)
        properties[name] = schema
    whole = {"type": "object", "properties": properties, "required": required}
    name = getattr(function, "__name__", type(function).__name__)
    return name, docstring.strip() or None, inline_references(whole, definitions)


def _docstring(function: Callable[..., Any]) -> str:
    """An object that can be called may have its docstring on `__call__` or on its class."""
    call = type(function).__call__
    if inspect.isfunction(call) and call.__doc__ and not hasattr(function, "__name__"):
        function = call
    return inspect.getdoc(function) or ""
