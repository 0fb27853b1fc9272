"""Gathers a request's system prompt, messages and cache marks."""

from collections.abc import Sequence

from msgspec.structs import replace

from lmwire.server.read_request.problems import invalid
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.message import Message, Role
from lmwire.vocabulary.parts import ContinuationState, Part, PromptPart, TextPart, ToolResultPart

SYSTEM = -1  # the place of a cache mark that comes before every message
_EMPTY = (TextPart(""),)


def unanswered_result(name: str | None, content: Sequence[PromptPart]) -> list[PromptPart]:
    """A result that answers no call, as parts of a user's message. Every wire would reject it."""
    return [TextPart(f"[result of {name or 'a tool'}]"), *content]


class Conversation:
    """Wires cut a conversation into different pieces, and this joins them into Messages.

    Instructions that come before any message are the system prompt. Tool results that follow one
    another share a message, and so do the pieces of one answer.
    """

    def __init__(self, label: str) -> None:
        self._label = label
        self._system: list[TextPart] = []
        self._messages: list[Message] = []  # those before the one that is being gathered
        self._role: Role | None = None  # of that one, once there is one
        self._parts: list[Part] = []
        self._states: dict[int, list[ContinuationState]] = {}  # by message
        self.marks: dict[int, bool] = {}  # by message: whether the mark asks for a long lifetime
        self.message_marks: list[tuple[int, int]] = []  # each with how many parts it covers
        self.marked_parts: dict[int, int] = {}  # by message: how many parts its last mark covers

    def add(self, role: Role, parts: Sequence[Part], *, join: bool = True) -> None:
        """Add parts. With `join=False` they always begin a message."""
        if role == "developer" and not self._role and all(type(p) is TextPart for p in parts):
            self._system += parts  # type: ignore[arg-type]
        elif join and self._role == role and role in ("assistant", "tool"):
            self._parts += parts
        else:
            self._begin(role, [*parts])

    def add_result(self, result: ToolResultPart) -> None:
        """Add a tool's result, to the message of any that came just before it."""
        if self._role == "tool":
            self._parts.append(result)
        else:
            self._begin("tool", [result])

    def answer(self, join: bool = True) -> list[Part]:
        """The parts of the answer that is being gathered, or of a new one, for adding to."""
        if self._role != "assistant" or not join:
            self._begin("assistant", [])
        return self._parts

    def _begin(self, role: Role | None, parts: list[Part]) -> None:
        if self._role:
            self._messages.append(Message(self._role, tuple(self._parts) or _EMPTY))
        self._role, self._parts = role, parts

    def state(self, kind: str, data: Json) -> tuple[ContinuationState, ...]:
        """A part's `continuation`, as the dialect's reader would have kept it."""
        return (ContinuationState(self._label, kind, data),)

    def keep(self, kind: str, data: Json) -> None:
        """Keep state on the answer that is being gathered."""
        self.answer()
        self._states.setdefault(len(self._messages), []).extend(self.state(kind, data))

    def keep_block(self, block: Json) -> None:
        """Keep what a provider's own tool did, in its place in the answer (MAP-1)."""
        self.keep("server_block", {"before": len(self.answer()), "block": block})

    def mark(self, long: bool = False, but: int = 0) -> None:
        """The client asks for all that has been added so far to be cached, `but` the last parts."""
        place = len(self._messages) if self._role else SYSTEM
        if place == SYSTEM:  # `finish` leaves out the parts that are empty
            covered = self._system[: len(self._system) - but]
            self.marked_parts[place] = sum(1 for part in covered if part.text)
        else:
            self.marked_parts[place] = len(self._parts) - but
            self.message_marks.append((place, self.marked_parts[place]))
        self.marks[place] = long or self.marks.get(place, False)

    def fixed_system_parts(self) -> int:
        """How many parts of the system prompt its mark covers, if more follow. Otherwise 0."""
        count = self.marked_parts.get(SYSTEM, 0)
        return count if count < sum(1 for part in self._system if part.text) else 0

    def finish(self, field: str) -> tuple[str | Sequence[TextPart] | None, list[Message]]:
        """The system prompt and the messages. `field` is where the wire keeps the messages."""
        system = [part for part in self._system if part.text]
        self._begin(None, [])
        messages = self._messages
        for index, states in self._states.items():
            messages[index] = replace(messages[index], continuation=tuple(states))
        if not messages:
            if not system:
                raise invalid(field, "it needs at least one message")
            # OpenAI answers instructions alone, and a Request needs a message.
            return None, [Message("developer", tuple(system))]
        if len(system) == 1:
            return system[0].text, messages
        return tuple(system) or None, messages
