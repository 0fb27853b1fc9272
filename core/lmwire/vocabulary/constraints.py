"""Finds the constraints in a type, so that none is dropped in silence.

msgspec enforces only its own `Meta`. pydantic enforces its own constraints, and those of
annotated-types. Each passes over the other's without a word. So a type is searched to the bottom,
and goes to the library that enforces all that it holds. If neither does, it is refused.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec

# A class, or a form such as `list[int]` or `Annotated[...]`. Python has no type for these.
TypeHint = Any

# The attributes by which a marker of any library shows that it constrains a value.
_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "tz")
_OTHER_BOUNDS = ("min", "max", "regex", "choices", "validator")
# Libraries whose markers are checks, and have no such attribute.
_VALIDATORS = {"beartype", "marshmallow", "voluptuous", "attr", "attrs"}


def is_pydantic(hint: TypeHint) -> bool:
    """Whether pydantic must read this type. Raises TypeError if a constraint would be lost."""
    try:
        hash(hint)
    except TypeError:  # `Annotated` may hold anything
        return _needs_pydantic(hint)
    return _cached_needs_pydantic(hint)


def is_annotated(hint: object) -> bool:
    """Whether it is of the form `Annotated[type, ...]`."""
    return get_origin(hint) is Annotated


def is_field_info(value: object) -> bool:
    """Whether this is pydantic's `Field(...)`, or a subclass such as FastAPI's `Query(...)`."""
    return "pydantic" in _libraries(value) and hasattr(value, "is_required")


def field_hints(cls: type) -> dict[str, TypeHint]:
    """The annotation of each field of a class, with any constraints that stand beside it."""
    if hasattr(cls, "__pydantic_fields__"):
        fields = cls.__pydantic_fields__.items()
        return {name: _annotate(field.annotation, field.metadata) for name, field in fields}
    hints = {}
    with suppress(NameError):  # the library that reads the class says which name is unknown
        hints = get_type_hints(cls, include_extras=True)
    if dataclasses.is_dataclass(cls):
        defaults = {field.name: field.default for field in dataclasses.fields(cls)}
    else:
        defaults = {name: getattr(cls, name, None) for name in hints}
    for name, default in defaults.items():
        if name in hints and is_field_info(default):  # as in `size: int = Field(gt=0)`
            hints[name] = Annotated[hints[name], default]
    return hints


def types_in(hint: TypeHint, *, enter_models: bool = True) -> Iterator[TypeHint]:
    """`hint`, and every type that it is made of: its arguments, its fields, and theirs."""
    found = [hint]
    seen = {id(hint)}
    for each in found:  # grows as it goes
        yield each
        if _is_model(each) and not enter_models:
            continue
        for inner in _inner_types(each):
            if id(inner) not in seen:  # a type may contain itself
                seen.add(id(inner))
                found.append(inner)


def _inner_types(hint: TypeHint) -> list[TypeHint]:
    origin: object = get_origin(hint)
    if origin is Literal:
        return []
    if is_annotated(hint):
        return [hint.__origin__]
    if origin is not None:  # the origin may be a generic class, with fields of its own
        return [origin, *get_args(hint)]
    if hasattr(hint, "__supertype__"):  # a NewType
        return [hint.__supertype__]
    if type(hint).__name__ == "TypeAliasType":  # typing's, or its backport
        return [hint.__value__]
    if isinstance(hint, type):
        return list(field_hints(hint).values())
    return []


def _needs_pydantic(hint: TypeHint) -> bool:
    # A model in a field does not count: msgspec hands it to pydantic when it gets there.
    outside_models = _markers(hint, enter_models=False)
    needed = _holds_model(hint) or any(map(_is_for_pydantic, outside_models))
    for marker in _markers(hint, enter_models=True):
        _check_enforced(marker, by_pydantic=needed)
    if needed:
        _refuse_structs(hint)
    return needed


_cached_needs_pydantic = lru_cache(maxsize=256)(_needs_pydantic)


def _markers(hint: TypeHint, *, enter_models: bool) -> Iterator[object]:
    """All that `Annotated` adds to a type, at any depth."""
    for each in types_in(hint, enter_models=enter_models):
        if is_annotated(each):
            yield from each.__metadata__


def _check_enforced(marker: object, *, by_pydantic: bool) -> None:
    if isinstance(marker, msgspec.Meta):
        if by_pydantic and _has_any(marker, _BOUNDS):
            raise TypeError(f"pydantic reads this type, and would ignore {marker!r}: use its Field")
        return
    if _is_for_pydantic(marker):
        is_ignored = type(marker).__name__ == "Timezone"  # of annotated-types; pydantic has none
    else:
        is_validator = not _VALIDATORS.isdisjoint(_libraries(marker))
        is_ignored = is_validator or _has_any(marker, _BOUNDS + _OTHER_BOUNDS)
    if is_ignored:
        raise TypeError(f"{marker!r} would not be enforced: use msgspec's Meta or pydantic's Field")


def _refuse_structs(hint: TypeHint) -> None:
    for each in types_in(hint, enter_models=False):
        if isinstance(each, type) and issubclass(each, msgspec.Struct) and not _is_model(each):
            raise TypeError(
                f"this type has a constraint or a model that needs pydantic, which cannot read the "
                f"Struct {each.__name__}: use msgspec's Meta, or a dataclass"
            )


def _is_for_pydantic(marker: object) -> bool:
    if _is_model(marker):  # a validator, which tells pydantic how to run it
        return True
    return not _libraries(marker).isdisjoint(("pydantic", "annotated_types"))


def _is_model(hint: object) -> bool:
    return hasattr(hint, "__get_pydantic_core_schema__") or hasattr(hint, "__pydantic_validator__")


def _holds_model(hint: TypeHint) -> bool:
    """Whether it is a model, or is made of one as `list[Model]` is."""
    return _is_model(hint) or any(map(_holds_model, get_args(hint)))


def _libraries(value: object) -> set[str]:
    """The packages that define a value's class and its bases. Asking so imports none of them."""
    return {cls.__module__.partition(".")[0] for cls in type(value).__mro__}


def _has_any(marker: object, attributes: tuple[str, ...]) -> bool:
    return any(getattr(marker, name, None) is not None for name in attributes)


def _annotate(hint: TypeHint, markers: list[object]) -> TypeHint:
    if not markers:
        return hint
    return Annotated[hint, *markers]
