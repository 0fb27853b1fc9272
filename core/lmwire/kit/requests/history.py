"""A conversation, reduced to what one wire can take back (MAP-7.8, MAP-10)."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from lmwire.jsontext.text import json_text
from lmwire.kit.requests.draft import Draft, Json
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import (
    CitationPart,
    ContinuationState,
    DataPart,
    MediaPart,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
)

ANY_SOURCE = ("data", "url", "file_id")
_ERROR_MARK = "[error] "  # for wires whose results have no error flag


class Accepts(Struct, frozen=True):
    """What a wire takes in its messages."""

    label: str  # of its continuation state
    media: Mapping[str, Mapping[str, Sequence[str]]]  # by role, then kind: the sources
    call_id: str = ".+"
    developer: bool = True  # whether it has a role for instructions in mid-conversation
    detail: bool = False  # of images


class Result(Struct, gc=False):
    """A tool result, matched with its call. `content` is text and media."""

    id: str
    name: str | None
    content: list[Any]
    is_error: bool
    given: ToolResultPart
    call: ToolCallPart | None
    order: int  # of the call

    def media(self) -> list[Any]:
        return [part for part in self.content if type(part) is not TextPart]

    def text(self) -> str:
        return "\n".join([part.text for part in self.content if type(part) is TextPart])

    def marked_text(self) -> str:
        return _ERROR_MARK + self.text() if self.is_error else self.text()

    def marked(self) -> list[Any]:
        """The content, with any error told in its text."""
        if not self.is_error:
            return self.content
        for at, part in enumerate(self.content):
            if type(part) is TextPart:
                marked = TextPart(_ERROR_MARK + part.text)
                return [*self.content[:at], marked, *self.content[at + 1 :]]
        return [TextPart(_ERROR_MARK.strip()), *self.content]


class Turn(Struct, gc=False):
    """A message whose parts are text, media, thinking, refusals, calls, Results, and dicts.

    A dict is a provider-run block in its wire form. All state in here is the wire's own.
    """

    index: int  # in the request's messages
    role: str
    parts: list[Any]
    continuation: tuple[ContinuationState, ...] = ()


def state(holder: Any, kind: str) -> Json | None:
    """The data of one kind of state on a Turn or on one of its parts."""
    states: tuple[ContinuationState, ...] = holder.continuation
    for each in states:
        if each.kind == kind:
            return each.data
    return None


def read_turns(draft: Draft, accepts: Accepts) -> list[Turn]:
    return _History(draft, accepts).turns()


def system_text(draft: Draft) -> str:
    system = draft.request.system or ""
    if isinstance(system, str):
        return system
    for part in system:
        if isinstance(part, MediaPart):
            draft.refuse(f"system[{part.type}]", "a system prompt is text only")
    return "\n".join([_as_text(part).text for part in system])


def join_results(turns: list[Turn], in_call_order: bool) -> Iterator[Turn]:
    """One turn for each run of tool turns. A wire without call ids matches results by position."""
    for role, run in groupby(turns, lambda turn: turn.role):
        if role != "tool":
            yield from run
            continue
        first, *rest = run
        for turn in rest:
            first.parts += turn.parts
        if in_call_order:
            first.parts.sort(key=lambda result: result.order)
        yield first


class _History:
    def __init__(self, draft: Draft, accepts: Accepts) -> None:
        self._draft, self._accepts = draft, accepts
        self._label = accepts.label if draft.quirks.takes_state else None
        self._id_fits = re.compile(draft.quirks.call_id or accepts.call_id).fullmatch
        self._ids: set[str] = set()
        self._calls: dict[str, tuple[ToolCallPart, int]] = {}  # the latest call with each given id
        self._images: list[Any] = []  # of an answer, waiting for a user turn to show them

    def turns(self) -> list[Turn]:
        turns = []
        for index, message in enumerate(self._draft.request.messages):
            role, own = message.role, message.continuation and self._own(message.continuation)
            parts: list[Any] = [*message.parts]
            if self._images and role != "tool":  # results must come straight after their calls
                turns.append(self._show_images(index - 1))
            first = parts[0]
            bare = type(first) is TextPart and len(parts) == 1 and not (own or first.continuation)
            if bare and role != "developer" and first.text and not first.text.isspace():
                pass  # most messages are one plain text
            elif role == "assistant":
                parts = self._answer(message, own)
            elif role == "tool":
                parts = [self._result(part) for part in message.parts]
            elif role == "user" or self._accepts.developer:
                parts = self._content(message.parts, role)
            else:
                role, parts = "user", self._instruction(message)
            if parts:
                turns.append(Turn(index, role, parts, own))
        if self._images:
            turns.append(self._show_images(index))
        if not turns:
            self._draft.refuse("messages", "they are all empty")
        return turns

    def _own(self, states: tuple[ContinuationState, ...]) -> tuple[ContinuationState, ...]:
        own = tuple([each for each in states if each.provider == self._label])
        if len(own) == len(states):
            return states
        self._draft.adapt("messages[*].continuation", "dropped", "it is another provider's state")
        return own

    def _content(self, parts: Sequence[Any], role: str) -> list[Any]:
        """Text and media. Several wires reject an empty text, so it goes only when alone."""
        content = []
        for part in parts:
            if type(part) is not TextPart:
                part = self._media(part, role) if isinstance(part, MediaPart) else _as_text(part)
            elif not part.text:
                continue
            content.append(self._with_own_state(part) if part.continuation else part)
        return content or [TextPart("")]

    def _with_own_state(self, part: Any) -> Any:
        own = self._own(part.continuation)
        return part if own is part.continuation else replace(part, continuation=own)

    def _instruction(self, message: Message) -> list[Any]:
        reason = "there is no developer role, so a user turn is marked [developer]"
        self._draft.adapt("messages[*].role", "substituted", reason, "developer", "user")
        parts = self._content(message.parts, "user")
        texts = [part.text for part in parts if type(part) is TextPart]
        media = [part for part in parts if type(part) is not TextPart]
        return [TextPart("\n".join(["[developer]", *texts])), *media]

    def _answer(self, message: Message, own: tuple[ContinuationState, ...]) -> list[Any]:
        parts: list[Any] = []  # None holds the place of a part that is not sent
        for part in message.parts:
            if part.continuation:
                part = self._with_own_state(part)
            if type(part) is not CitationPart:
                parts.append(self._answer_part(part, message))
                continue
            reason = "the cited text goes back without its sources"
            self._draft.adapt("messages[*].parts[citation]", "dropped", reason)
            last = parts[-1].continuation if parts and parts[-1] else ()
            if part.continuation and part.continuation != last:  # its slot had no text
                parts.append(TextPart("", part.continuation))
        for each in reversed(own):
            if each.kind == "server_block":
                parts.insert(min(each.data["before"], len(message.parts)), each.data["block"])
        return [part for part in parts if part is not None]

    def _answer_part(self, part: Any, message: Message) -> Any:
        kind = type(part)
        if kind is TextPart or kind is ThinkingPart or kind is RefusalPart:
            # An answer with nothing but white space for text is an error to Anthropic.
            blank = not part.text or (part.text.isspace() and not message.text.strip())
            return None if blank and not part.continuation else part
        if kind is ToolCallPart:
            return self._call(part)
        return _as_text(part) if kind is DataPart else self._answer_media(part, message)

    def _answer_media(self, part: Any, message: Message) -> Any:
        """Models make images and speech that most wires do not take back as the assistant's."""
        field = f"messages[*].parts[{part.type}]"
        if part.type not in self._accepts.media.get("assistant", ()):
            if part.type == "image":
                self._images.append(self._media(part, "user"))
                reason = "an answer's images go back in a user turn that is marked [assistant]"
                return self._draft.adapt(field, "substituted", reason, "assistant", "user")
            if part.type == "audio" and message.text.strip():
                return self._draft.adapt(field, "dropped", "a spoken answer goes back as its text")
        return self._media(part, "assistant")

    def _show_images(self, index: int) -> Turn:
        images, self._images = self._images, []
        return Turn(index, "user", [TextPart("[assistant]"), *images])

    def _call(self, call: ToolCallPart) -> ToolCallPart:
        """An id that is repeated, or that the wire would reject, is respelled for this request.

        The new one depends only on what came before, so a cached prefix stays valid.
        """
        given = id = call.id
        while id in self._ids or (id is given and not self._id_fits(id)):
            id = f"c{crc32(f'{id} {len(self._ids)}'.encode()):08x}"
        self._ids.add(id)
        if id is not given:
            call = replace(call, id=id)
        self._calls[given] = call, len(self._ids)
        return call

    def _result(self, part: Any) -> Result:
        call, order = self._calls.get(part.id, (None, 0))
        id, name = (call.id, part.name or call.name) if call else (part.id, part.name)
        return Result(
            id, name, self._content(part.content, "tool"), part.is_error, part, call, order
        )

    def _media(self, part: Any, role: str) -> Any:
        place = "tool_result.content" if role == "tool" else "parts"
        field = f"messages[*].{place}[{part.type}]"
        sources = self._accepts.media.get(role, {}).get(part.type)
        if not sources:
            self._draft.refuse(field, f"its {role} messages hold no {part.type}")
        if part.path is not None:
            self._draft.refuse(field, f"prepare reads no files; give {part.path} as base64 data")
        if all(getattr(part, source) is None for source in sources):
            self._draft.refuse(field, f"give it as {' or '.join(sources)}")
        if getattr(part, "detail", None) not in (None, "auto") and not self._accepts.detail:
            self._draft.adapt(f"{field}.detail", "dropped", "images have no detail", part.detail)
        return part


def _as_text(part: Any) -> TextPart:
    if type(part) is DataPart:
        return TextPart(json_text(part.value))
    if type(part) is CitationPart:
        return TextPart(" — ".join(filter(None, (part.title, part.url, part.text))))
    return TextPart(part.text)
