"""Requirements: what an answer must pass. The core asks for checks; drivers run them."""

from collections import deque
from collections.abc import Awaitable, Callable
from copy import copy
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, Self, TypeVar

import msgspec
from msgspec.structs import force_setattr

from lmwire.pipeline.guards.chunking import Chunking, resolve
from lmwire.vocabulary.response import Response
from lmwire.vocabulary.typed import check_type, decode_json

T = TypeVar("T")


class Verdict(msgspec.Struct, frozen=True):
    """Pass (True), fail (False) or unknown (None), with a reason. A bare bool or None will do."""

    passed: bool | None
    reason: str = ""

    def __post_init__(self) -> None:
        # A 0 or NumPy's False must fail as False does.
        force_setattr(self, "passed", None if self.passed is None else bool(self.passed))
        force_setattr(self, "reason", str(self.reason or ""))


Result = Verdict | bool | None | Awaitable[Verdict | bool | None]


class Requirement:
    """Subclass it and write `check`, `check_final` or both, plain or async.

    Each stream checks with its own `fresh()` copy, so attributes can hold a stream's state.
    """

    chunking: Chunking | None = None  # by default the stream's, and failing that each delta

    @property
    def name(self) -> str:
        return str(self.__dict__.get("name", type(self).__name__))

    @name.setter
    def name(self, name: str) -> None:
        self.__dict__["name"] = name

    def check(self, chunk: str) -> Result:
        """Judge a chunk before it is released. Unknown releases it."""
        return None

    def check_final(self, response: Response) -> Result:
        """Judge the whole answer. Only a pass passes."""
        return True

    def fresh(self) -> Self:
        """A copy with its own lists, dicts and sets. Other objects, such as clients, are shared."""
        return _own_copy(self)

    def has(self, method: str) -> bool:
        """Whether `check` or `check_final` was written."""
        return getattr(type(self), method) is not getattr(Requirement, method)

    def checks_anything(self) -> bool:
        return self.has("check") or self.has("check_final")


RequirementLike = Requirement | Callable[[str], Result]


class _FromFunction(Requirement):
    def __init__(self, function: Callable[[Any], Result], name: str | None) -> None:
        self.function = function
        self.name = name or str(getattr(function, "__name__", type(function).__name__))

    def fresh(self) -> Self:
        twin = copy(self)
        if not isinstance(self.function, FunctionType | MethodType | BuiltinFunctionType | partial):
            twin.function = _own_copy(self.function)  # a callable object, which may keep state
        return twin


class ChunkCheck(_FromFunction):
    """A per-chunk check from a function of the chunk. A bare function means the same."""

    def __init__(
        self,
        function: Callable[[str], Result],
        *,
        chunking: Chunking | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(function, name)
        self.chunking = None if chunking is None else resolve(chunking)

    def check(self, chunk: str) -> Result:
        return self.function(chunk)


class FinalCheck(_FromFunction):
    """A final check from a function of the Response."""

    def __init__(self, function: Callable[[Response], Result], *, name: str | None = None) -> None:
        super().__init__(function, name)

    def check_final(self, response: Response) -> Result:
        return self.function(response)


class MaxLength(Requirement):
    """The text may have this many characters."""

    def __init__(self, characters: int) -> None:
        self.characters = characters
        self._seen = 0

    def check(self, chunk: str) -> Result:
        self._seen += len(chunk)
        if self._seen <= self.characters:
            return True
        return Verdict(False, f"the text is longer than {self.characters} characters")


class DecodesAs(Requirement):
    """The text must be JSON for this dataclass, Struct, TypedDict or pydantic model.

    A turn that only calls tools passes, since the answer is still to come.
    """

    def __init__(self, type: Any) -> None:
        check_type(type)
        self.type = type

    def check_final(self, response: Response) -> Result:
        if response.tool_calls and not response.text.strip():
            return True
        try:
            decode_json(response.text, self.type)
        except ValueError as error:
            return Verdict(False, f"the answer does not decode: {error}")
        return True


def as_requirement(given: RequirementLike) -> Requirement:
    """One stream's own copy of a requirement or a function."""
    if isinstance(given, Requirement):
        if not given.checks_anything():
            raise TypeError(f"{given.name} has neither check() nor check_final()")
        return given.fresh()
    if not callable(given) or hasattr(given, "check_final"):
        raise TypeError(f"a requirement is a Requirement instance or a function, not {given!r}")
    return ChunkCheck(given).fresh()


def _own_copy(original: T) -> T:
    twin = copy(original)
    slots = [name for kind in type(twin).__mro__ for name in getattr(kind, "__slots__", ())]
    for name in (*getattr(twin, "__dict__", ()), *slots):
        value = getattr(twin, name, None)
        if not name.startswith("__") and isinstance(value, _CONTAINERS):
            object.__setattr__(twin, name, _own_container(value))
    return twin


_CONTAINERS = (list, dict, set, deque, bytearray)


def _own_container(value: Any) -> Any:
    twin = copy(value)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, _CONTAINERS):
                twin[key] = _own_container(item)
    return twin
