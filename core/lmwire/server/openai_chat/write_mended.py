"""Mends the Chat frames that a hop passes on, where a client would read another answer from them.

OpenAI's SDKs find a call by its index, and join every string that comes for it. So they fail on a
call with no index, and take a name that comes twice for a longer one. The reader's own tracker says
what each entry means, and an entry that says just that is left as it is.
"""

import json
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from lmwire.dialects.openai_chat import wire
from lmwire.dialects.openai_chat.read_answer import ChatReader
from lmwire.dialects.openai_chat.read_calls import CallTracker
from lmwire.pipeline.carry.frames import alternatives, parse_frame
from lmwire.server.write_answer.blocks import ControlEscaper
from lmwire.server.write_answer.format import MENDED, StreamFormat
from lmwire.server.write_answer.frames import encode
from lmwire.vocabulary.events import DONE, FrameDelta, StreamDeltaEvent, ToolCallDelta
from lmwire.vocabulary.jsontext.text import Json, json_text


class _Delta(msgspec.Struct, gc=False):
    tool_calls: list[wire.ToolCall]


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta
    index: int = 0


class _CallChunk(msgspec.Struct, gc=False):
    choices: tuple[_Choice]


_decode_call_chunk = msgspec.json.Decoder(_CallChunk).decode


class _Call:
    """What the client has been told of one call."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.id = self.name = ""
        self.has_arguments = False
        self.placeholder: Json | None = None  # the `function` that had "{}", and may be taken back
        self.escaper = ControlEscaper()
        self._quoted: list[str] = []  # of arguments that are encoded twice

    @property
    def is_plain(self) -> bool:
        """Whether its arguments have begun, and go on as they come."""
        return self.has_arguments and not self._quoted

    def strict(self, fragment: str) -> str:
        """The next fragment as plain JSON. Arguments that are encoded twice wait for their end."""
        if not self.has_arguments and fragment.lstrip().startswith('"'):
            self._quoted.append("")
        self.has_arguments |= bool(fragment.strip())
        fragment = self.escaper.escape(fragment)
        if not (self._quoted and fragment.strip()):
            return fragment
        self._quoted.append(fragment)
        tail = "".join(self._quoted[-2:]).rstrip()
        if tail.endswith('"') and not tail.endswith('\\"'):
            with suppress(ValueError):
                return ControlEscaper().escape(json.loads("".join(self._quoted)))
        return ""


class ChatMender:
    """Follows the frames of one answer, and tells `format` of each change."""

    def __init__(self, format: StreamFormat) -> None:
        self._format = format
        self._reader = ChatReader(format.limits)  # only collects what the tracker says
        self._tracker = CallTracker(self._reader)
        self._calls: dict[int, _Call] = {}  # by slot
        self._ids: set[str] = set()
        self._streaming: _Call | None = None  # to which the last entry added, under its own index
        self._changes = 0
        self._has_placeholder = False  # of the frame in hand
        self._taken_back = False  # a placeholder, by the frame in hand
        self.waiting: tuple[FrameDelta, Json] | None = None

    def passes(self, frame: FrameDelta) -> bool:
        """The fast path. True if the frame only adds to the latest call, and has been noted."""
        call = self._streaming
        if call is None or self.waiting:
            return False
        try:
            [choice] = _decode_call_chunk(frame.data).choices
        except msgspec.DecodeError:
            return False
        entries = choice.delta.tool_calls
        if choice.index or not entries or entries[0].index != call.index:
            return False
        text = entries[0].function and entries[0].function.arguments
        if type(text) is not str or not text.isprintable() or not self._tracker.extend(entries):
            return False
        self._reader.events.clear()
        call.escaper.escape(text)
        return True

    def frames(self, frame: FrameDelta) -> list[FrameDelta]:
        """The frames that can leave. One with "{}" waits, since the real arguments may follow."""
        fields = {} if frame.data in ("", DONE) else parse_frame(frame.data)
        self._changes, self._has_placeholder, self._taken_back = 0, False, False
        for delta in _first(fields, "delta"):
            self._mend_content(delta)
            for entry in _entries(delta):
                self._mend_entry(entry)
        ready = self.flush()
        if self._changes:
            frame = _with_fields(frame, fields)
        if self._has_placeholder and not frame.is_last:
            self.waiting = frame, fields
            return ready
        return [*ready, frame]

    def flush(self) -> list[FrameDelta]:
        """The frame that was waiting, if any."""
        if self.waiting is None:
            return []
        (frame, fields), self.waiting = self.waiting, None
        return [_with_fields(frame, fields) if self._taken_back else frame]

    def body(self, frame: FrameDelta, finish_word: str | None) -> FrameDelta:
        """A whole body. `finish_word` takes the place of its own."""
        fields = parse_frame(frame.data)
        self._changes = 0
        self._ids.clear()
        for message in _first(fields, "message"):
            self._mend_content(message)
            for at, entry in enumerate(_entries(message)):
                call = _Call(at)
                self._put(entry, "id", self._own_id(entry.get("id"), call), "a call's id")
                if isinstance(function := entry.get("function"), dict):
                    arguments = call.strict(_as_text(function.get("arguments")))
                    self._put(function, "arguments", arguments, "a call's arguments")
        if finish_word:
            for choice in alternatives(fields):
                self._put(choice, "finish_reason", finish_word, "the finish reason")
                break
        return _with_fields(frame, fields) if self._changes else frame

    def _mend_content(self, message: Json) -> None:
        """Workers AI sends the token `12` as a number, and a JSON answer as an object."""
        content = message.get("content")
        is_part = isinstance(content, dict) and "type" in content
        if not (content is None or isinstance(content, str | list) or is_part):
            self._put(message, "content", json_text(content), "text that is no string")

    def _mend_entry(self, entry: Json) -> None:
        function = entry["function"] if isinstance(entry.get("function"), dict) else {}
        arguments = _as_text(function.get("arguments"))
        self._streaming = None
        slot, said = self._read(entry, function.get("name"), arguments)
        if slot is None:  # a blank entry
            return
        changes_before = self._changes
        is_new = slot not in self._calls
        if is_new:
            self._calls[slot] = _Call(len(self._calls))
        call = self._calls[slot]
        self._put(entry, "index", call.index, "a call's index")
        self._put(entry, "id", self._own_id(entry.get("id"), call), "a call's id")
        if not function:
            return
        name = next((delta.name for delta in said if delta.name), call.name)
        self._put(function, "name", name.removeprefix(call.name), "a call's name")
        call.name = name
        fresh = call.strict("".join(delta.input for delta in said))
        if arguments == "{}" and not (call.has_arguments or call.placeholder):
            fresh, call.placeholder, self._has_placeholder = arguments, function, True
        elif call.has_arguments and call.placeholder:
            self._take_back(call.placeholder)
            call.placeholder = None
        self._put(function, "arguments", fresh, "a call's arguments")
        is_mended = self._changes > changes_before
        if is_new and is_mended:
            entry.setdefault("type", "function")
        if call.is_plain and not is_mended:
            self._streaming = call

    def _read(
        self, entry: Json, name: object, arguments: str
    ) -> tuple[int | None, list[ToolCallDelta]]:
        """The slot of an entry's call, and what is new in it."""
        index = entry["index"] if type(entry.get("index")) is int else None
        id = str(entry.get("id") or "")
        self._reader.events = []
        slot: int | None
        if entry.get("custom") and not name:
            slot = self._tracker.read_custom(index, id, wire.Custom())
        else:
            slot = self._tracker.read(index, id or None, str(name or "") or None, arguments)
        deltas = [each.delta for each in self._reader.events if type(each) is StreamDeltaEvent]
        return slot, [delta for delta in deltas if type(delta) is ToolCallDelta]

    def _own_id(self, given: object, call: _Call) -> str:
        """An id that no other call has, since results are matched by it. It is said only once."""
        if call.id:
            return ""
        call.id = str(given or "")
        if not call.id or call.id in self._ids:
            call.id = "call_" + self._format.make_id(call.index)
        self._ids.add(call.id)
        return call.id

    def _take_back(self, function: Json) -> None:
        self._taken_back = True
        self._put(function, "arguments", "", "a call's arguments")

    def _put(self, holder: Json, key: str, value: str | int, what: str) -> None:
        """A field that is absent or null will do for an empty string."""
        old = holder.get(key)
        if old == value or (old is None and value == ""):
            return
        self._changes += 1
        self._format.lose(what, MENDED)
        holder[key] = value
        if value == "" and key != "arguments":
            del holder[key]


def _first(fields: Json, key: str) -> list[Json]:
    """The delta or the message of the choice that is the answer."""
    choices = [choice for choice in alternatives(fields) if not choice.get("index")]
    return [choice[key] for choice in choices if isinstance(choice.get(key), dict)]


def _entries(message: Json) -> list[Json]:
    entries = message.get("tool_calls")
    if not isinstance(entries, list):
        return []
    return [entry for entry in entries if isinstance(entry, dict)]


def _as_text(arguments: Any) -> str:
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json_text(arguments)


def _with_fields(frame: FrameDelta, fields: Json) -> FrameDelta:
    return replace(frame, data=encode(fields).decode())
