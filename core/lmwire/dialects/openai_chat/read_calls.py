"""Tells which call a Chat fragment belongs to, when index, id and name are all unreliable."""

from typing import Any

from lmwire.dialects.openai_chat import wire
from lmwire.dialects.read_answer.endings import call_cut
from lmwire.dialects.read_answer.fragments import Fragments
from lmwire.dialects.read_answer.reader import Reader
from lmwire.vocabulary.events import StreamDeltaEvent, ToolCallDelta
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.response import MAYBE_CUT


class CallState(Fragments):
    """What has arrived of one call."""

    def __init__(self, slot: int, id: str | None, name: str | None) -> None:
        super().__init__()
        self.slot, self.id, self.name = slot, id, name


class CallTracker:
    """The calls of one answer. It passes each new fragment on to the reader, once."""

    def __init__(self, reader: Reader[Any]) -> None:
        self._reader = reader
        self._by_index: dict[int | None, CallState] = {}
        self._by_id: dict[str, CallState] = {}
        self._all: list[CallState] = []
        self._unnumbered: CallState | None = None  # the latest call, if it opened with no index
        self._custom: dict[int | None, tuple[int, list[str]]] = {}  # the slot and the text
        self._slots = 0

    def is_empty(self) -> bool:
        return not self._all and not self._custom

    def are_whole(self) -> bool:
        """Whether every call has closed its arguments. Free text never shows that it has."""
        return not self._custom and all(call.is_whole() for call in self._all)

    def next_slot(self) -> int:
        self._slots += 1
        return self._slots - 1

    def extend(self, entries: list[wire.ToolCall]) -> bool:
        """The fast path, for one entry that only adds to a call's arguments. False for others."""
        entry = entries[0]
        call, function = self._by_index.get(entry.index), entry.function
        if len(entries) > 1 or call is None or function is None or not call.pieces:
            return False
        if entry.id or function.name or entry.custom or entry.extra_content:
            return False
        text = function.arguments
        if type(text) is not str or not text or text[0] == "{":  # a brace may begin a resend
            return False
        call.pieces.append(text)
        self._reader.events.append(StreamDeltaEvent(ToolCallDelta(text, call.slot)))
        return True

    def read(self, index: int | None, id: str | None, name: str | None, input: Any) -> int | None:
        """Read one streamed entry. Returns its call's slot."""
        text = input if type(input) is str else _as_text(input)
        call = self._by_index.get(index)
        if call is None or id or name:
            call = self._find(index, id)
            if call is None and not (id or name or text):
                return None
            if call is None or (name and self._opens_another(call, id, name, text)):
                return self.open(index, id, name, text)
            self._by_index[index] = call
            self._learn(call, id, name)
        if text and (text := call.add(text, self._reader.tolerate)):
            self._reader.call(call.slot, text)
        return call.slot

    def open(self, index: int | None, id: str | None, name: str | None, input: Any) -> int:
        """Begin a call. Returns its slot."""
        text = _as_text(input)
        call = CallState(self.next_slot(), id, name)
        self._all.append(call)
        self._by_index[index] = self._by_index[None] = call
        self._unnumbered = call if index is None else None
        # Results are matched by id, so one that a server reuses is replaced (MAP-9).
        shown = None if id in self._by_id else id
        if id != shown:
            self._reader.tolerate("call-identity", "two calls have the same id")
        if id:
            self._by_id[id] = call
        self._reader.call(call.slot, text and call.add(text, self._reader.tolerate), shown, name)
        return call.slot

    def read_custom(
        self, index: int | None, id: str | None, custom: wire.Custom, is_whole: bool
    ) -> int:
        """A custom tool takes free text, which becomes `{"input": text}` once it is whole."""
        if is_whole or index not in self._custom:
            slot = self.next_slot()
            index = -1 - slot if is_whole else index
            self._custom[index] = slot, []
            self._reader.call(slot, "", id, custom.name)
            self._reader.keep("call_item", {"type": "custom"}, slot)
        slot, pieces = self._custom[index]
        pieces.append(custom.input or "")
        return slot

    def close(self) -> None:
        """Pass on the arguments that were waiting for the end."""
        for call in self._all:
            if call.placeholder:
                self._reader.call(call.slot, "{}")
        for slot, pieces in self._custom.values():
            if self._reader.finish_reason in MAYBE_CUT:
                raise call_cut(slot, retryable=False)
            self._reader.call(slot, {"input": "".join(pieces)})

    def _find(self, index: int | None, id: str | None) -> CallState | None:
        at_index = self._by_index.get(index)
        if at_index is not None and at_index.id == id:
            return at_index
        known = self._by_id.get(id or "")
        if known is not None and (at_index is not None or not known.is_whole()):
            return known
        unnumbered = self._unnumbered
        if at_index is None and unnumbered is not None and not unnumbered.is_whole():
            return unnumbered
        return at_index

    def _opens_another(self, call: CallState, id: str | None, name: str, text: str) -> bool:
        if call.name is None:
            return False
        whole = call.is_whole() or call.placeholder
        if id and call.id and id != call.id:
            return whole or not call.pieces or name != call.name
        if call.id is None and not call.pieces and name != call.name:
            return True
        if not whole:
            return False
        if name != call.name:
            return True
        if call.id is None:  # with no ids to go by, only a copy of several fragments is a resend
            return bool(text) and not (len(call.pieces) > 1 and call.restated_by(text))
        return text[:1] == "{" and call.is_whole() and not call.restated_by(text)

    def _learn(self, call: CallState, id: str | None, name: str | None) -> None:
        """Take an id or a name that comes late, or a name that comes in pieces."""
        new_id = id if call.id is None else None
        new_name = None
        if name and name != call.name and not (call.name and call.pieces):
            known = call.name or ""
            new_name = name if name.startswith(known) else known + name
        if new_id or new_name:
            self._reader.tolerate("call-identity", "a call's id or name comes after its opening")
            call.id, call.name = call.id or new_id, new_name or call.name
            if new_id:
                self._by_id[new_id] = call
            self._reader.call(call.slot, "", new_id, new_name)


def _as_text(input: Any) -> str:
    if input is None:
        return ""
    return input if isinstance(input, str) else json_text(input)
