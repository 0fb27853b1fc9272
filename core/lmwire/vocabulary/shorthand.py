"""Fields that take a shorthand, such as `reasoning="high"`, and checks on what callers pass."""

from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

from msgspec import Struct

Stored = TypeVar("Stored")
Short = TypeVar("Short")

if TYPE_CHECKING:

    class Or(Generic[Stored, Short]):
        """`Or[Stored, Short]`: the constructor takes either type, and the field holds `Stored`."""

        def __get__(self, instance: object, owner: object) -> Stored: ...
        def __set__(self, instance: object, value: Stored | Short) -> None: ...

    OrOther = Annotated[Stored, "or another word, if it was read from JSON"]

else:
    from typing import Annotated as Or  # msgspec then sees only the stored type

    class OrOther:
        """`OrOther[Words]`: a type checker sees the Literal, and msgspec reads any string."""

        def __class_getitem__(cls, words):
            return Annotated[str, words]


__all__ = ["NONE", "Or", "OrOther", "check_choice", "check_range", "check_types"]

NONE: Any = None  # the default of an `Or` field, which a type checker would refuse as plain None


def check_choice(name: str, value: object, *choices: object) -> None:
    """Raise ValueError unless `value` is one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} is one of {', '.join(map(repr, choices))}, not {value!r}")


def check_range(name: str, value: float | None, low: float, high: float = float("inf")) -> None:
    """Raise ValueError unless `value` is None or lies between `low` and `high`."""
    if value is not None and not low <= value <= high:
        raise ValueError(f"{name} must lie between {low} and {high}, not at {value}")


def check_types(struct: Struct, **types: type) -> None:
    """Raise TypeError, naming the field, unless each field is None or has its type."""
    for name, expected in types.items():
        value = getattr(struct, name)
        if value is None or type(value) is expected:
            continue
        allowed = (int, float) if expected is float else expected
        if isinstance(value, bool) or not isinstance(value, allowed):
            field = f"{type(struct).__name__}.{name}"
            raise TypeError(f"{field} takes {expected.__name__}, not {type(value).__name__}")
