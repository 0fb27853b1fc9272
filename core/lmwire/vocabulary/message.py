"""One turn of a conversation."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar, get_args

from msgspec import UNSET, Struct
from msgspec.structs import force_setattr, replace

from lmwire.vocabulary.parts import (
    ContinuationState,
    Part,
    PromptPart,
    ToolResultPart,
    as_parts,
    freeze,
    result_parts,
)

Role = Literal["user", "assistant", "tool", "developer"]
"""Who a message is from. A "developer" message gives instructions in mid-conversation."""

Content = str | Part | Sequence[str | Part]
P = TypeVar("P")

_ALLOWED: dict[str, frozenset[type]] = {
    "user": frozenset(get_args(PromptPart)),
    "developer": frozenset(get_args(PromptPart)),
    "assistant": frozenset(get_args(Part)) - {ToolResultPart},
    "tool": frozenset({ToolResultPart}),
}


class Message(Struct, frozen=True):
    """One turn. Make it with `user`, `assistant`, `developer` or `tool`."""

    role: Role
    parts: tuple[Part, ...]
    continuation: tuple[ContinuationState, ...] = ()

    def __post_init__(self) -> None:
        kinds, parts = _ALLOWED.get(self.role), self.parts
        if kinds is None:
            raise ValueError(f"role is one of {', '.join(_ALLOWED)}, not {self.role!r}")
        if type(parts) is not tuple:
            parts = as_parts(parts)
            force_setattr(self, "parts", parts)
        if self.continuation != ():
            freeze(self, "continuation")
        if not parts:
            raise ValueError("a message needs at least one part")
        for part in parts:
            # Only a subclass needs `isinstance`, which costs more than the rest of a message.
            if type(part) not in kinds and not isinstance(part, tuple(kinds)):
                raise ValueError(f"role {self.role!r} cannot hold a {type(part).__name__}")

    @classmethod
    def user(cls, content: Content) -> "Message":
        """What the user says: a string, a part, or a list of them."""
        return cls("user", as_parts(content))

    @classmethod
    def assistant(cls, content: Content) -> "Message":
        """An earlier answer written by hand. For a real one, append `response.message`."""
        return cls("assistant", as_parts(content))

    @classmethod
    def developer(cls, content: Content) -> "Message":
        """A system message in the middle of a conversation."""
        return cls("developer", as_parts(content))

    @classmethod
    def tool(
        cls,
        results: str | ToolResultPart | Sequence[ToolResultPart] | Mapping[str, object],
        output: object = UNSET,
        *,
        is_error: bool = False,
    ) -> "Message":
        """Tool results: `tool(call_id, output)`, `tool({call_id: output})`, or ready parts.

        An output is text, parts, or any value that JSON can hold, such as a list or a dataclass.
        """
        if isinstance(results, str):
            if output is UNSET:
                raise TypeError("Message.tool(call_id, output) needs the output")
            results = {results: output}
        elif output is not UNSET and output is not None:
            raise TypeError("Message.tool takes an output only after a call's id, such as call.id")
        if isinstance(results, Mapping):
            results = [
                ToolResultPart(call_id, result_parts(content))
                for call_id, content in results.items()
            ]
        parts = as_parts(results)
        if is_error:
            parts = tuple([replace(part, is_error=True) for part in parts])
        return cls("tool", parts)

    def parts_of(self, kind: type[P]) -> list[P]:
        """The parts of one class, in order."""
        return [part for part in self.parts if isinstance(part, kind)]

    def first(self, kind: type[P]) -> P | None:
        """The first part of one class, or None."""
        return next((part for part in self.parts if isinstance(part, kind)), None)

    @property
    def text(self) -> str:
        """All visible text, refusals included, joined as it streamed: with no separator."""
        text = ""
        for part in self.parts:
            if part.type == "text" or part.type == "refusal":
                text += part.text
        return text
