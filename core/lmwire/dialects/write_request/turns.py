"""The form in which a dialect gets a conversation, and how it says what its wire takes."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Protocol

from msgspec import Struct

from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.message import Role
from lmwire.vocabulary.parts import (
    AudioPart,
    BinaryPart,
    ContinuationState,
    DocumentPart,
    ImagePart,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
    VideoPart,
)

Media = ImagePart | AudioPart | VideoPart | DocumentPart | BinaryPart
Content = TextPart | Media
"""What a prompt or a result holds."""
States = tuple[ContinuationState, ...]

UNSIGNED = "skip_thought_signature_validator"
"""Google's stand-in for the signature of a call that another model made."""
ANY_SOURCE = ("data", "url", "file_id")
EMPTY = "(empty)"  # stands in for blank text where a wire rejects that
_ERROR_MARK = "[error] "  # for wires whose results have no error flag


class Accepts(Struct, frozen=True):
    """What a wire takes in its messages. `read_turns` adapts or refuses the rest."""

    label: str  # of its continuation state
    media: Mapping[str, Mapping[str, Sequence[str]]]  # by role, then kind: the sources
    call_id: str = ".+"
    developer: bool = True  # whether it has a role for instructions in mid-conversation
    detail: bool = False  # of images
    file_names: bool = False  # a file's name, or else a document's title
    citations: bool = False  # whether a document can ask to be cited
    text_files: bool = True  # False: a document of plain text goes as text
    foreign_file_id: str | None = None  # a pattern for how other providers' file ids start
    blank_text: bool = True  # False: a message of only white space is an error
    unsigned_thinking: bool = True  # False: it takes thinking only with its own state
    last_thinking: bool = True  # False: an answer may not end with thinking
    stored_calls: bool = False  # the server holds earlier turns, so a result may come alone
    trusts: Callable[[ContinuationState], bool] | None = None  # which of its own state to send
    family: str | None = None  # of the model, whose state no other family can read


class Result(Struct, gc=False):
    """A tool result, matched with its call. `content` is text and media."""

    id: str
    name: str | None
    content: list[Content]
    is_error: bool
    given: ToolResultPart
    call: ToolCallPart | None
    order: int  # of the call

    def media(self) -> list[Media]:
        """The content that is not text."""
        return [part for part in self.content if not isinstance(part, TextPart)]

    def text(self) -> str:
        """The text of the content, one part a line."""
        if len(self.content) == 1 and type(self.content[0]) is TextPart:
            return self.content[0].text
        return "\n".join([part.text for part in self.content if type(part) is TextPart])

    def marked_text(self) -> str:
        """The text, with any error told in it."""
        return _ERROR_MARK + self.text() if self.is_error else self.text()

    def marked(self) -> list[Content]:
        """The content, with any error told in its text."""
        if not self.is_error:
            return self.content
        for at, part in enumerate(self.content):
            if type(part) is TextPart:
                marked = TextPart(_ERROR_MARK + part.text)
                return [*self.content[:at], marked, *self.content[at + 1 :]]
        return [TextPart(_ERROR_MARK.strip()), *self.content]


# A dict is a block that the provider ran itself, in its wire form.
AnswerPart = Content | ThinkingPart | RefusalPart | ToolCallPart | Json
TurnPart = AnswerPart | Result


class Turn(Struct, gc=False):
    """A message as a wire can take it. All state in here is the wire's own.

    Its role says what its parts are: `content`, `answer` and `results` give them as that type.
    """

    index: int  # in the request's messages
    role: Role
    parts: list[TurnPart]
    continuation: States = ()

    @property
    def content(self) -> list[Content]:
        """The parts of a user's or a developer's turn."""
        return self.parts  # type: ignore[return-value]

    @property
    def answer(self) -> list[AnswerPart]:
        """The parts of an assistant's turn."""
        return self.parts  # type: ignore[return-value]

    @property
    def results(self) -> list[Result]:
        """The parts of a tool turn."""
        return self.parts  # type: ignore[return-value]

    def texts(self) -> list[str]:
        """The text of each part that is plain text."""
        return [part.text for part in self.parts if type(part) is TextPart]


class _HasState(Protocol):
    @property
    def continuation(self) -> States: ...


def state(holder: _HasState, kind: str) -> Json | None:
    """The data of one kind of state on a message, a Turn or a part."""
    for each in holder.continuation:
        if each.kind == kind:
            return each.data
    return None


def server_block(part: TurnPart) -> Json:
    """A part that is of no other kind, as a copy that a dialect may add to."""
    assert isinstance(part, dict)
    return dict(part)


def is_blank(text: str) -> bool:
    """Whether `text` is empty or only white space. Unlike `strip`, this copies nothing."""
    return not text or text.isspace()


def in_call_order(turn: Turn) -> list[Result]:
    """A tool turn's results in the order of their calls, for a wire that matches by position."""
    results = turn.results
    return results if len(results) == 1 else sorted(results, key=attrgetter("order"))
