"""Carries one dialect's continuation state through a client that speaks another.

A reasoning model needs its signatures back on the next turn, but a gateway's client may have no
field for them, and a gateway that stored them could not scale by adding workers. So a writer packs
them into an opaque string, and puts that where the client's wire has a string that clients echo: a
signature, encrypted reasoning, or a call's id. `unpack_state` finds it in the next request.

The string is a marker and then JSON in base64. It holds an outline of the answer's parts, because
clients join, split and drop parts, and a provider wants them back as it sent them. It is neither
secret nor signed: it holds only what the guards released, and it is checked like any client input.
"""

from base64 import b64encode
from binascii import a2b_base64
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from lmwire.server.loss import Loss
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.parts import (
    ContinuationState,
    MediaPart,
    Part,
    RefusalPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
)

# Eight base64 digits that both alphabets have, since Google's SDKs decode a signature and encode
# it again. The number is the version of the format.
_MARKER = "lmwire01"
_ID_MARKER = "_" + _MARKER
_TEXTS = (TextPart, RefusalPart)
_ALL = 2**62  # characters
_DAMAGED = Loss("reasoning state", "the client did not send it back as it was written")


class PartOutline(Struct, omit_defaults=True, gc=False):
    """One part of an answer, with just enough to find it again in what a client sends back."""

    kind: Literal["thinking", "text", "call", "media", "message"]  # the last is no part, only state
    state: list[ContinuationState] = []
    text: str = ""  # of thinking, in full, since many clients do not send it back
    length: Annotated[int, Meta(ge=0)] | None = None  # of a text, if that had ended
    name: str = ""  # of a call


class _Packed(Struct, gc=False):
    response: str  # tells apart two answers that a client has joined
    outlines: dict[int, PartOutline]  # by position in the answer


def pack_state(response: str, outlines: dict[int, PartOutline]) -> str:
    """Outlines as one base64 string. A later string's outline replaces one at the same position."""
    text = json_text(msgspec.to_builtins(_Packed(response, outlines), str_keys=True))
    return _MARKER + b64encode(text.encode(errors="backslashreplace")).decode()


def pack_call_id(id: str, packed: str) -> str:
    """A call's id with a string from `pack_state` in it, in characters that ids may have."""
    if not packed:
        return id
    return f"{id}_{packed.rstrip('=').replace('+', '-').replace('/', '_')}"


def has_packed_state(body: bytes) -> bool:
    """False if a request surely holds no packed state. A prompt may quote the marker too."""
    return body.rfind(_MARKER.encode()) >= 0  # on a long body, `in` takes up to twice as long


def is_packed(value: object) -> bool:
    """Whether a signature, or another opaque string of a wire, is one from `pack_state`."""
    return isinstance(value, str) and value.startswith(_MARKER)


def split_call_id(id: str) -> tuple[str, str]:
    """The two strings that `pack_call_id` joined. The second is empty for any other id."""
    own, marker, rest = id.partition(_ID_MARKER)
    return own, marker and _MARKER + rest


def packed_thinking(strings: Sequence[str], label: str) -> list[ThinkingPart]:
    """The thinking in one answer's packed strings that has state of the dialect `label`."""
    outlines = _outlines(strings, set())
    return [
        ThinkingPart(outline.text, tuple(outline.state))
        for outline in outlines
        if outline.kind == "thinking" and any(each.provider == label for each in outline.state)
    ]


def unpack_state(messages: Sequence[Message]) -> tuple[list[Message], list[Loss]]:
    """A client's messages, with the upstream's own parts, state and call ids restored.

    The messages must have been read as if all state were that of the client's dialect. Neighbouring
    assistant messages that hold packed state are joined. State that is damaged is a loss.
    """
    restored: list[Message] = []
    losses: set[Loss] = set()
    for role, run in groupby(messages, attrgetter("role")):
        if role == "assistant":
            restored += _restore_answer(list(run), losses)
        elif role == "tool":
            restored += map(_with_own_ids, run)
        else:
            restored += run
    return restored, list(losses)


# Finding the strings


def _restore_answer(run: list[Message], losses: set[Loss]) -> list[Message]:
    strings: list[str] = []
    sent: list[Part] = []
    for message in run:
        sent += _without_strings(message.parts, strings)
    message_state: list[ContinuationState] = []
    for message in run:
        if message.continuation:
            message_state += _unpacked_only(message.continuation, strings)
    if not strings:
        return run
    parts, unpacked = _rebuild(_outlines(strings, losses), sent)
    if not parts:
        return []
    return [Message("assistant", tuple(parts), (*message_state, *unpacked))]


def _outlines(strings: Sequence[str], losses: set[Loss]) -> list[PartOutline]:
    outlines: dict[tuple[str, int], PartOutline] = {}
    for string in strings:
        if packed := _decode(string):
            for at, outline in packed.outlines.items():
                outlines[packed.response, at] = outline
        else:
            losses.add(_DAMAGED)
    return list(outlines.values())


def _without_strings(parts: Sequence[Part], strings: list[str]) -> list[Part]:
    """Move the packed state of `parts` to `strings`. Those that had nothing else are left out."""
    left = []
    for part in parts:
        if part.type == "tool_call" and _ID_MARKER in part.id:
            id, packed = split_call_id(part.id)
            strings.append(packed)
            part = replace(part, id=id)
        if part.continuation:
            part = replace(part, continuation=_unpacked_only(part.continuation, strings))
        if part.continuation or (part.type != "text" and part.type != "thinking") or part.text:
            left.append(part)
    return left


def _unpacked_only(
    states: Sequence[ContinuationState], strings: list[str]
) -> tuple[ContinuationState, ...]:
    """The states that hold no packed string. Those of the others are added to `strings`."""
    kept = []
    for state in states:
        if found := _strings_in(state):
            strings += found
        else:
            kept.append(state)
    return tuple(kept)


def _strings_in(state: ContinuationState) -> list[str]:
    values = list(state.data.values())
    details = state.data.get("details")  # Chat's `reasoning_details`
    if isinstance(details, list):
        values = [detail.get("data") for detail in details if isinstance(detail, dict)]
    return list(filter(is_packed, values))


def _with_own_ids(message: Message) -> Message:
    for part in message.parts:
        if part.type == "tool_result" and _ID_MARKER in part.id:
            results = message.parts_of(ToolResultPart)
            own = [replace(each, id=split_call_id(each.id)[0]) for each in results]
            return replace(message, parts=tuple(own))
    return message


def _decode(string: str) -> _Packed | None:
    """None if the string is damaged, or holds state that no reader would have made."""
    digits = string.removeprefix(_MARKER).rstrip("=").replace("-", "+").replace("_", "/")
    try:
        text = a2b_base64(digits + "=" * (-len(digits) % 4), strict_mode=True)
        packed = msgspec.json.decode(text, type=_Packed)
        for outline in packed.outlines.values():
            if outline.state:
                outline.state = list(map(checked_state, outline.state))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    return packed


# Putting the answer together again


def _rebuild(
    outlines: list[PartOutline], sent: list[Part]
) -> tuple[list[Part], list[ContinuationState]]:
    """The parts in the upstream's order, and the message's state.

    Thinking comes from the outlines. All else comes from the client, who may have edited it.
    """
    if "thinking" in [outline.kind for outline in outlines]:
        sent = [part for part in sent if part.type != "thinking" or part.continuation]
    waiting = _SentParts(sent)
    parts: list[Part] = []
    message_state: list[ContinuationState] = []
    for outline in outlines:
        state = tuple(outline.state)
        if outline.kind == "message":
            message_state += [_placed(each, len(parts)) for each in state]
        elif outline.kind == "thinking":
            if outline.text or state:
                parts.append(ThinkingPart(outline.text, state))
        elif outline.kind == "text":
            text = waiting.take_text(outline.length)
            if text or (state and outline.length == 0):
                parts.append(TextPart(text, state))
        elif outline.kind == "media":
            parts += waiting.take_media(state)
        else:
            parts += waiting.take_through_call(outline.name, state)
    return [*parts, *waiting.take_rest()], message_state


def _placed(state: ContinuationState, position: int) -> ContinuationState:
    if state.kind == "server_block":
        return replace(state, data={**state.data, "before": position})
    return state


class _SentParts:
    """The parts that a client sent back, taken from the front."""

    def __init__(self, parts: list[Part]) -> None:
        self._parts = deque(parts)
        self._offset = 0  # how much of the first part's text is taken

    def take_text(self, length: int | None) -> str:
        """`length` characters of the text that comes next, or all of it."""
        pieces: list[str] = []
        wanted = _ALL if length is None else length
        while wanted and self._parts and isinstance(part := self._parts[0], _TEXTS):
            piece = part.text[self._offset : self._offset + wanted]
            pieces.append(piece)
            wanted -= len(piece)
            self._offset += len(piece)
            if self._offset == len(part.text):
                self._take()
        return "".join(pieces)

    def take_media(self, state: tuple[ContinuationState, ...]) -> Iterator[Part]:
        """The next part with this state, if it is media."""
        if self._parts and isinstance(self._parts[0], MediaPart):
            yield replace(self._take(), continuation=state)

    def take_through_call(self, name: str, state: tuple[ContinuationState, ...]) -> Iterator[Part]:
        """The parts up to the next call, and that call. It gets the state if it has this name."""
        while self._parts:
            part = self._take()
            if isinstance(part, ToolCallPart):
                if state and part.name == name:
                    part = replace(part, continuation=(*state, *part.continuation))
                yield part
                return
            yield part

    def take_rest(self) -> Iterator[Part]:
        while self._parts:
            yield self._take()

    def _take(self) -> Part:
        part, offset, self._offset = self._parts.popleft(), self._offset, 0
        if offset and isinstance(part, _TEXTS):
            return TextPart(part.text[offset:])
        return part


# The fields of each kind of continuation state, to check state that a client sends back.


def _shape(required: dict[str, Any], **optional: Any) -> Any:
    fields = required | {name: NotRequired[type] for name, type in optional.items()}
    return TypedDict("State", fields)  # type: ignore[operator]


_SERVER_BLOCK = _shape({"block": Json})
_CLAUDE = {
    "thinking_signature": _shape({"signature": str}),
    "redacted_thinking": _shape({"data": str}),
}
# What the built-in request writers rely on, by provider and kind. Other fields are removed.
_SHAPES: Mapping[str, Mapping[str, Any]] = {
    "anthropic": {
        **_CLAUDE,
        "server_block": _SERVER_BLOCK,
        "caller": Json,
        "toolset": _shape({"toolset_name": str}),
        "container": _shape({"id": str}, expires_at=str),
    },
    "bedrock": {**_CLAUDE, "server_block": _SERVER_BLOCK},
    "gemini": {"thought_signature": _shape({"value": str}), "server_block": _SERVER_BLOCK},
    "gemini_interactions": {
        "thought_signature": _shape({"value": str}),
        "summary_item": Json,
        "server_block": _SERVER_BLOCK,
    },
    "ollama": {},
    "openai": {
        "reasoning_item": _shape({}, id=str, encrypted_content=str, content=list[None]),
        "message_id": _shape({"id": str}),
        "message_phase": _shape({"phase": str}),
        "call_item": _shape(
            {"type": str},
            caller=Json | None,
            **dict.fromkeys(("id", "call_id", "name", "namespace", "status", "execution"), Any),
        ),
        "server_block": _SERVER_BLOCK,
    },
    "openai_chat": {
        **_CLAUDE,
        "reasoning_details": _shape({"details": list[Json]}),
        "extra_content": Json,
        "call_item": _shape({"type": str}),
    },
}


def checked_state(state: ContinuationState) -> ContinuationState:
    """State with only the fields of its kind. Raises ValueError if no reader would have made it."""
    shapes = _SHAPES.get(state.provider)
    if shapes is None:  # a third party's dialect, whose request writer must check its own state
        return state
    if state.kind not in shapes:
        raise ValueError(f"{state.provider} has no state of the kind {state.kind!r}")
    return replace(state, data=msgspec.convert(state.data, shapes[state.kind]))
