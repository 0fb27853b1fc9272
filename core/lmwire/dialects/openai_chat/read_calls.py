"""Tells which call a Chat fragment belongs to, when index, id and name are all unreliable.

OpenAI opens a call with its index, id and name, and then sends only the index and the arguments:

    {"index": 0, "id": "call_1", "function": {"name": "weather", "arguments": ""}}
    {"index": 0, "function": {"arguments": "{\\"city"}}

Other servers send no index (Mistral), give every call the index 0, repeat the id and the name on
each fragment, blank them (Alibaba), or change the id half way. So no one field can be trusted.
What decides is whether the arguments so far are whole JSON: until they are, the call goes on.
"""

from lmwire.dialects.openai_chat import wire
from lmwire.dialects.read_answer.endings import call_cut
from lmwire.dialects.read_answer.fragments import Fragments
from lmwire.dialects.read_answer.reader import Reader
from lmwire.vocabulary.events import StreamDeltaEvent, ToolCallDelta
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.response import MAYBE_CUT


class CallState(Fragments):
    """What has arrived of one call."""

    slot: int
    id: str | None
    name: str | None


class CallTracker:
    """The calls of one answer. It passes each new fragment on to the reader, once."""

    def __init__(self, reader: Reader[wire.Chunk]) -> None:
        self._reader = reader
        self._by_index: dict[int | None, CallState] = {}  # None has the latest call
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
        """Take a slot. Images take theirs here too, so that they keep their place among calls."""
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

    def read(
        self, index: int | None, id: str | None, name: str | None, input: object
    ) -> int | None:
        """Read one streamed entry. Returns its call's slot."""
        text = input if type(input) is str else _as_text(input)
        call = self._by_index.get(index)
        if call is None or id or name:
            call = self._find(index, id)
            if call is None and not (id or name or text):
                return None  # a blank entry, which must not open a call with no name
            if call is None or (name and self._opens_another(call, id, name, text)):
                return self.open(index, id, name, text)
            self._by_index[index] = call
            self._learn(call, id, name)
        if text:
            fresh = call.add(text, self._reader.tolerate)
            if fresh:
                self._reader.call(call.slot, fresh)
        return call.slot

    def open(self, index: int | None, id: str | None, name: str | None, input: object) -> int:
        """Begin a call. Returns its slot."""
        text = _as_text(input)
        call = CallState(self.next_slot(), id, name)
        self._all.append(call)
        self._by_index[index] = self._by_index[None] = call
        self._unnumbered = call if index is None else None
        shown_id = id
        if id in self._by_id:  # results are matched by id, so a reused one is replaced (MAP-9)
            self._reader.tolerate("call-identity", "two calls have the same id")
            shown_id = None
        if id:
            self._by_id[id] = call
        if text:
            text = call.add(text, self._reader.tolerate)
        self._reader.call(call.slot, text, shown_id, name)
        return call.slot

    def read_custom(self, index: int | None, id: str | None, custom: wire.Custom) -> int:
        """A custom tool takes free text, which becomes `{"input": text}` once it is whole."""
        if index not in self._custom:
            slot = self.next_slot()
            self._custom[index] = slot, []
            self._reader.call(slot, "", id, custom.name)
            self._reader.keep("call_item", {"type": "custom"}, slot)
        slot, pieces = self._custom[index]
        pieces.append(custom.input or "")
        return slot

    def open_custom(self, id: str | None, custom: wire.Custom) -> int:
        """A custom call of a whole body, where no entry continues another."""
        unused_index = -1 - self._slots
        return self.read_custom(unused_index, id, custom)

    def close(self) -> None:
        """Pass on the arguments that were waiting for the end."""
        for call in self._all:
            if call.placeholder:
                self._reader.call(call.slot, "{}")
        for slot, pieces in self._custom.values():
            if self._reader.finish_reason in MAYBE_CUT:  # free text cannot show it (LW-1)
                raise call_cut(slot, retryable=False)
            self._reader.call(slot, {"input": "".join(pieces)})

    def _find(self, index: int | None, id: str | None) -> CallState | None:
        """The call that an entry would continue. `_opens_another` says whether it does."""
        at_index = self._by_index.get(index)
        if at_index is not None and at_index.id == id:
            return at_index
        # Where calls share an index, the id tells them apart. But a finished call's id at a new
        # index is that id used again.
        known = self._by_id.get(id or "")
        if known is not None and (at_index is not None or not known.is_whole()):
            return known
        # A call may open with no index, and have one on its later fragments.
        unnumbered = self._unnumbered
        if at_index is None and unnumbered is not None and not unnumbered.is_whole():
            return unnumbered
        return at_index

    def _opens_another(self, call: CallState, id: str | None, name: str, text: str) -> bool:
        """Whether an entry that has a name begins a call, or only restates the name of `call`."""
        if call.name is None:
            return False  # this is its name, come late
        is_whole = call.is_whole() or call.placeholder
        is_renamed = name != call.name
        if id and call.id and id != call.id:
            # A new id is a new call, unless it comes amid the arguments and under the same name.
            return is_whole or is_renamed or not call.pieces
        if call.id is None and not call.pieces and is_renamed:
            return True  # the last call had no arguments
        if not is_whole:
            return False
        if is_renamed:
            return True
        # The same tool again: either a second call to it, or the first one sent once more.
        if call.id is None:  # with no ids to go by, only a copy of several fragments is a resend
            is_resend = len(call.pieces) > 1 and call.restated_by(text)
            return bool(text) and not is_resend
        return text.startswith("{") and call.is_whole() and not call.restated_by(text)

    def _learn(self, call: CallState, id: str | None, name: str | None) -> None:
        """Take an id or a name that comes late. Neither is ever erased (LW-18)."""
        new_id = new_name = None
        if call.id is None:
            new_id = id
        name_is_final = call.name and call.pieces  # the arguments have begun
        if name and name != call.name and not name_is_final:
            new_name = _longer_name(call.name or "", name)
        if not (new_id or new_name):
            return
        self._reader.tolerate("call-identity", "a call's id or name comes after its opening")
        if new_id:
            call.id = new_id
            self._by_id[new_id] = call
        if new_name:
            call.name = new_name
        self._reader.call(call.slot, "", new_id, new_name)


def _longer_name(known: str, piece: str) -> str:
    """Some servers send a call's name in pieces, and others send all of it so far each time."""
    if piece.startswith(known):
        return piece
    return known + piece


def _as_text(input: object) -> str:
    """Arguments are JSON text, but some servers send the object itself."""
    if input is None:
        return ""
    if isinstance(input, str):
        return input
    return json_text(input)
