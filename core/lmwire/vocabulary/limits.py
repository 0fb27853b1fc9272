"""How much a stream may make the machine hold."""

from msgspec import Struct

from lmwire.vocabulary.errors import LimitError


class Limits(Struct, frozen=True, kw_only=True):
    """Past any of these a stream fails with the code `limit`."""

    frame_bytes: int = 64 << 20
    response_bytes: int = 256 << 20
    parts: int = 10_000
    nesting: int = 256  # of a tool call's arguments
    held_chars: int = 1 << 16  # that a pattern holds back as a possible match

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if getattr(self, name) < 1:
                raise ValueError(f"Limits.{name} must be positive")

    def exceeded(self, name: str, what: str) -> LimitError:
        """The error for `what` going past the limit called `name`."""
        return LimitError(f"{what} is past Limits.{name} ({getattr(self, name):,})", rule="LW-9")


DEFAULT_LIMITS = Limits()
