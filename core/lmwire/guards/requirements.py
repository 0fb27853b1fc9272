"""The base class of every guard, and the checks: guards that call a function for a verdict.

A guard is anything given in `requirements=`. The core asks for verdicts, and drivers get them.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from copy import copy
from functools import partial
from inspect import iscoroutinefunction
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, Literal, Self, TypeVar, get_args

import msgspec
from msgspec.structs import force_setattr

from lmwire.guards.chunking import Chunking, resolve
from lmwire.vocabulary.parts import ToolCallPart
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response, check_answer
from lmwire.vocabulary.typed import check_type

T = TypeVar("T")
Content = Literal["text", "thinking", "tool_calls"]
Where = Literal["request", "text", "thinking", "tool_calls"]
Method = Literal["check", "check_call", "check_final"]
EVERYTHING: frozenset[Content] = frozenset(get_args(Content))


class Verdict(msgspec.Struct, frozen=True):
    """Pass (True), fail (False) or unknown (None), with a reason. A bare bool or None will do.

    A check of a chunk may give a `replacement`, which is then released in the chunk's place.
    """

    passed: bool | None
    reason: str = ""
    replacement: str | None = None

    def __post_init__(self) -> None:
        # A 0 or NumPy's False must fail as False does.
        force_setattr(self, "passed", None if self.passed is None else bool(self.passed))
        force_setattr(self, "reason", str(self.reason or ""))
        if not isinstance(self.replacement, str | None):
            raise TypeError(f"a replacement is a string, not {type(self.replacement).__name__}")


Result = Verdict | bool | None | Awaitable[Verdict | bool | None]


class Requirement:
    """The base class of guards. A subclass writes any of `check`, `check_call` and `check_final`.

    They may be async. Each stream has its own `fresh()` copy, so attributes can hold its state.
    """

    chunking: Chunking | None = None  # by default the stream's, and failing that each delta
    on: Content | Iterable[Content] = "text"  # what `check` is shown
    concurrency: int = 1  # how many chunks `check` may be judging at once
    rewrites: bool = True  # False promises no replacement, so later checks may start beside it
    enforce = True
    """False for a pattern or a mask that only reports its matches."""
    guards_request = False
    """Whether it applies to the request, which only a supervisor can see to."""

    @property
    def withholds(self) -> bool:
        """Whether it covers the answer, and may keep a part of that from the caller."""
        return True

    @property
    def name(self) -> str:
        """What errors, hooks and spans call it."""
        return str(self.__dict__.get("name", type(self).__name__))

    @name.setter
    def name(self, name: str) -> None:
        self.__dict__["name"] = name

    def check(self, chunk: str) -> Result:
        """Judge a chunk before it is released. Unknown releases it."""
        return None

    def check_call(self, call: ToolCallPart) -> Result:
        """Judge a whole tool call before it is released. Only a pass passes."""
        return True

    def check_final(self, response: Response) -> Result:
        """Judge the whole answer. Only a pass passes."""
        return True

    def fresh(self) -> Self:
        """A copy with its own lists, dicts and sets. Other objects, such as clients, are shared."""
        return _own_copy(self)

    def has(self, method: Method) -> bool:
        """Whether the subclass has written one of the three methods that check."""
        return getattr(type(self), method) is not getattr(Requirement, method)

    def checks_anything(self) -> bool:
        """A guard that does not is a mistake, and is refused."""
        return self.has("check") or self.has("check_call") or self.has("check_final")

    def may_block(self, method: Method) -> bool:
        """Whether the method is plain code of the caller's, which may take any time to return."""
        function = getattr(type(self), method)
        is_ours = function in (MaxLength.check, DecodesAs.check_final)
        return not (is_ours or iscoroutinefunction(getattr(self, method)))


RequirementLike = Requirement | Callable[[str], Result]
"""A guard, as `requirements=` takes it. A bare function is a check of each chunk."""


def read_on(on: Content | Iterable[Content]) -> frozenset[Content]:
    """The kinds of content that an `on=` names. Raises ValueError for none, or an unknown one."""
    kinds = frozenset([on] if isinstance(on, str) else on)
    if not kinds or not kinds <= EVERYTHING:
        raise ValueError(f"on= takes some of 'text', 'thinking' and 'tool_calls', not {on!r}")
    return kinds


def read_where(on: Where | Iterable[Where]) -> frozenset[Where]:
    """The same for a guard that can also cover the request."""
    places = frozenset([on] if isinstance(on, str) else on)
    if not places or not places <= {"request", *EVERYTHING}:
        raise ValueError(
            f"on= takes some of 'request', 'text', 'thinking' and 'tool_calls', not {on!r}"
        )
    return places


def is_async(function: object) -> bool:
    """Whether calling a function, or an object that stands for one, only makes a coroutine."""
    return iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)


def guards_request(requirements: Iterable[RequirementLike]) -> bool:
    """Whether any of them applies to the request."""
    return any(isinstance(each, Requirement) and each.guards_request for each in requirements)


def enforced(requirements: Iterable[RequirementLike]) -> list[RequirementLike]:
    """Without those that only watch."""
    return [each for each in requirements if not isinstance(each, Requirement) or each.enforce]


def can_withhold(requirements: Iterable[RequirementLike]) -> bool:
    """Whether any of them may keep a part of the answer from the caller."""
    return any(
        not isinstance(each, Requirement) or each.withholds for each in enforced(requirements)
    )


class _FromFunction(Requirement):
    def __init__(self, function: Callable[[Any], Result], name: str | None) -> None:
        if not callable(function):
            raise TypeError(f"{type(self).__name__} takes a function, not {function!r}")
        self.function = function
        self.name = name or str(getattr(function, "__name__", type(function).__name__))

    def fresh(self) -> Self:
        twin = copy(self)
        if not isinstance(self.function, FunctionType | MethodType | BuiltinFunctionType | partial):
            twin.function = _own_copy(self.function)  # a callable object, which may keep state
        return twin

    def may_block(self, method: Method) -> bool:
        return not (is_async(self.function) or iscoroutinefunction(getattr(self, method)))


class ChunkCheck(_FromFunction):
    """A per-chunk check from a function of the chunk. A bare function means the same.

    With a `concurrency` above 1 the stream reads ahead and judges that many chunks at once. They
    are still released in order. `rewrites=False` promises that it gives no replacement, and lets
    later checks start before its verdict is in.
    """

    def __init__(
        self,
        function: Callable[[str], Result],
        *,
        chunking: Chunking | None = None,
        on: Content | Iterable[Content] = "text",
        concurrency: int = 1,
        rewrites: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(function, name)
        self.chunking = None if chunking is None else resolve(chunking)
        self.on = read_on(on)
        self.concurrency = concurrency
        self.rewrites = rewrites
        _check_concurrency(self)

    def check(self, chunk: str) -> Result:
        return self.function(chunk)


class ToolCheck(_FromFunction):
    """A check from a function of each whole ToolCallPart. Only the call waits for it."""

    def __init__(
        self, function: Callable[[ToolCallPart], Result], *, name: str | None = None
    ) -> None:
        super().__init__(function, name)

    def check_call(self, call: ToolCallPart) -> Result:
        return self.function(call)


class FinalCheck(_FromFunction):
    """A final check from a function of the Response. Tool calls wait for it.

    As for a `ChunkCheck`, `rewrites=False` lets later checks start before its verdict is in.
    """

    def __init__(
        self,
        function: Callable[[Response], Result],
        *,
        rewrites: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(function, name)
        self.rewrites = rewrites

    def check_final(self, response: Response) -> Result:
        return self.function(response)


class RequestCheck(_FromFunction):
    """A check from a function of the Request, as it will be sent. Only a pass lets it be sent."""

    guards_request = True
    withholds = False

    def __init__(self, function: Callable[[Request], Result], *, name: str | None = None) -> None:
        super().__init__(function, name)

    def checks_anything(self) -> bool:
        """Its function is the check."""
        return True


class MaxLength(Requirement):
    """The text, or all that `on` names together, may have this many characters."""

    def __init__(
        self,
        characters: int,
        *,
        on: Content | Iterable[Content] = "text",
        name: str | None = None,
    ) -> None:
        self.characters = characters
        self.on = read_on(on)
        self.name = name or type(self).__name__
        self._seen = 0

    def check(self, chunk: str) -> Result:
        self._seen += len(chunk)
        return self._seen <= self.characters or self.too_long()

    def too_long(self) -> Verdict:
        """The verdict on an answer that has passed the limit."""
        kinds = sorted(read_on(self.on))
        what = kinds[0] if kinds in (["text"], ["thinking"]) else "output"
        return Verdict(False, f"the {what} is longer than {self.characters} characters")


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
            check_answer(response, self.type)
        except ValueError as error:
            return Verdict(False, f"the answer does not decode: {error}")
        return True


def as_requirement(given: RequirementLike) -> Requirement:
    """One stream's own copy of a guard, which may be given as a bare function."""
    if isinstance(given, Requirement):
        if not given.checks_anything():
            raise TypeError(f"{given.name} has no check(), check_call() or check_final()")
        _check_concurrency(given)
        return given.fresh()
    if not callable(given) or hasattr(given, "check_final"):
        raise TypeError(f"a guard is a Requirement instance or a function, not {given!r}")
    return ChunkCheck(given).fresh()


def _check_concurrency(requirement: Requirement) -> None:
    if not isinstance(requirement.concurrency, int) or requirement.concurrency < 1:
        raise ValueError(
            f"concurrency is a whole number from 1 up, not {requirement.concurrency!r}"
        )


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
