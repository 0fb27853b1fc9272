"""Lets frames out in order, and keeps back those that would make a cut answer look whole."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from lmwire.dialects.read_answer.reader import Reader
from lmwire.pipeline.secrets import mask_secrets
from lmwire.pipeline.stage import Fault, Flow, Stage, Step
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.events import (
    DONE,
    FrameDelta,
    Frames,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamStartEvent,
)
from lmwire.vocabulary.jsontext.text import Json, json_text
from lmwire.vocabulary.response import Extras

_CONTENT = frozenset({"text", "thinking", "tool_call", "image", "audio"})
_ALTERNATIVES = ("choices", "candidates")  # Chat's and Gemini's lists, whose first is the answer
_ENDING_KEYS = ("finish_reason", "native_finish_reason", "finishReason", "finishMessage", "error")
_PLAIN_NAME = re.compile(rb"[\w.:/-]{1,200}")
_SHORTEST_KEY = 16  # a stand-in such as "none" would be found where it is no key
_decode_object = msgspec.json.Decoder(Json).decode


class FrameStage(Stage):
    """Frames leave as they came, so this serves alone only where no stage changes the events.

    With `replays` false no frame leaves, and they are read only for the end event's `extras`.
    """

    def __init__(
        self, dialect: str, reader: Reader[Any], secrets: Iterable[str], replays: bool
    ) -> None:
        self.is_streamed = True
        self._dialect = dialect
        self._reader = reader
        self._secrets = secrets
        self._keys: list[str] | None = None  # those of the secrets that are looked for
        self._replays = replays
        self._has_begun = False
        self._opening: list[FrameDelta] = []  # up to the first that gave a delta
        self._ending: list[FrameDelta] = []  # from the first with a finish reason
        self._ending_has_content = False
        self._latest_silent: list[FrameDelta] = []  # has the usage, if no finish reason comes
        self._has_failed = False  # a frame could not be read to its end

    def take(self, name: bytes, payload: bytes, first_event: int) -> None:
        """The decoder has read a frame, which gave the reader's events from `first_event` on."""
        reader = self._reader
        events: list[Any] = reader.events
        data = payload.decode("utf-8", "replace")
        frame = FrameDelta(self._dialect, data, event_name(name) if name else "")
        # The fast path: a frame in mid-stream that gave one event.
        goes_on = not (reader.finish_reason or reader.terminated or self._has_failed)
        if goes_on and self._has_begun and len(events) == first_event + 1:
            events.append(StreamDeltaEvent(frame))
            return
        is_ending = self.is_over() or data == DONE
        given = events[first_event:]
        is_silent = not any(type(event) is StreamDeltaEvent for event in given)
        events += self.let_out(frame, any(map(is_answer, given)), is_ending, is_silent)

    def fail(self, payload: bytes, first_event: int) -> None:
        """A frame has failed the stream. Any content that it gave before that still counts."""
        self._has_failed = True
        if payload and any(map(is_answer, self._reader.events[first_event:])):
            self.take(b"", payload, first_event)

    def close(self, first_event: int) -> None:
        """The input has ended, and the reader has said what it was keeping back."""

    def is_over(self) -> bool:
        """Whether the wire has said that the answer has ended."""
        reader = self._reader
        return reader.finish_reason is not None or reader.terminated or self._has_failed

    def let_out(
        self, frame: FrameDelta, has_content: bool, is_ending: bool, is_silent: bool = False
    ) -> list[Flow]:
        """The frames that can leave, now that this one is ready."""
        if is_ending or not has_content:
            frame = self._without_keys(frame)
        ready: list[FrameDelta] = []
        if has_content and (is_ending or self._ending_has_content):
            # The answer goes on, as with servers that put a finish reason on every frame.
            ready, self._ending, self._ending_has_content = self._ending, [], False
        if is_ending:
            self._ending.append(frame)
            self._ending_has_content |= has_content
        elif not self._has_begun:
            self._opening.append(frame)
        else:
            ready.append(frame)
            if is_silent:
                self._latest_silent = [frame]
        # Until then an error can still have its own HTTP status.
        if not (self._has_begun or is_silent):
            self._has_begun = True
            ready = self._opening + ready
        return self._events(ready)

    def lets_pass(self, events: list[Flow]) -> bool:
        """The fast path of `feed`, in mid-stream. True if it has taken the events as they are."""
        return True

    def feed(self, events: list[Flow]) -> Step:
        """Tell writers, in the start event, that frames will follow."""
        for at, event in enumerate(events):
            if type(event) is StreamStartEvent and self._replays:
                events[at] = replace(event, frames=Frames(self._dialect, self.is_streamed))
        return events, None

    def finish(self, end: StreamEndEvent) -> Step:
        if end.finish_reason == "stop" and end.stop_sequence != self._reader.stop_sequence:
            self._ending = [_stopped(frame, end.stop_sequence) for frame in self._ending]
        return self._last_frames(), replace(end, extras=self._extras())

    def interrupt(self, fault: Fault) -> Step:
        if is_cut_by_limit(fault.failure, self._reader) and not self._has_failed:
            return self._last_frames(), fault  # the provider's own ending says that it is cut
        if not (self._ending_has_content and self.is_streamed):
            return [], fault
        return self._events(filter(None, map(_unfinished, self._ending))), fault

    def error_body(self, text: str, clean: Callable[[str], str]) -> FrameDelta | None:
        """An HTTP error's body, with `clean` applied to each string. None unless it is JSON."""
        try:
            body = msgspec.json.decode(text)
            cleaned = _cleaned(body, clean)
        except (msgspec.DecodeError, RecursionError):
            return None
        if not body or not isinstance(body, dict | list):
            return None
        return FrameDelta(self._dialect, text if cleaned == body else json_text(cleaned))

    def _events(self, frames: Iterable[FrameDelta]) -> list[Flow]:
        return [StreamDeltaEvent(frame) for frame in frames] if self._replays else []

    def _last_frames(self) -> list[Flow]:
        if not self._ending:
            return []
        ending = _without_copies(self._ending) if self._ending_has_content else self._ending
        *others, last = ending if self._has_begun else self._opening + ending
        return self._events([*others, replace(last, is_last=True)])

    def _without_keys(self, frame: FrameDelta) -> FrameDelta:
        if self._keys is None:  # by the first frame, a source has fetched any key that it uses
            self._keys = [key for key in self._secrets if key and len(key) >= _SHORTEST_KEY]
        data = mask_secrets(frame.data, self._keys)
        if data == frame.data:
            return frame
        return replace(frame, data=data, withheld=(*frame.withheld, "a key"))

    def _extras(self) -> Extras | None:
        """What the first and the last frames say of the answer as a whole."""
        if not self._ending:  # a stop sequence ended the answer before the provider did
            return None
        fields: Json = {}
        frames = self._opening + self._ending
        if self._ending[0].data == DONE:  # as on Snowflake
            frames += self._latest_silent
        for frame in frames:
            if frame.data != DONE:
                _merge(fields, self._reader.extras(parse_frame(frame.data)))
        return Extras(self._dialect, fields)


@lru_cache(maxsize=256)
def event_name(name: bytes) -> str:
    """The name of a server-sent event, if it is plain enough to be written again."""
    return name.decode() if _PLAIN_NAME.fullmatch(name) else ""


def is_cut_by_limit(failure: Failure, reader: Reader[Any]) -> bool:
    """Whether the failure is a tool call that the token limit left unfinished."""
    return failure.rule == "LW-1" and reader.finish_reason == "length"


def is_answer(event: object) -> bool:
    """Whether an event adds to the answer, rather than says something about it."""
    return type(event) is StreamDeltaEvent and event.delta.type in _CONTENT


def parse_frame(data: str) -> Json:
    """A frame that the decoder has read. It may hold a NaN, which msgspec refuses."""
    frame: Json
    try:
        frame = _decode_object(data)
    except msgspec.DecodeError:
        frame = json.loads(data, parse_constant=lambda _: None)
    return frame


def alternatives(frame: Json) -> Iterator[Json]:
    """The choices or the candidates of a frame."""
    for key in _ALTERNATIVES:
        if isinstance(frame.get(key), list):
            yield from (each for each in frame[key] if isinstance(each, dict))


def _cleaned(value: Any, clean: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {clean(key): _cleaned(member, clean) for key, member in value.items()}
    if isinstance(value, list):
        return [_cleaned(member, clean) for member in value]
    if isinstance(value, str):
        return clean(value)
    is_status = type(value) is int and value < 1000
    return value if is_status or clean(str(value)) == str(value) else None


def _merge(into: Json, later: Json) -> None:
    """Later values win, but a blank erases nothing."""
    for key, value in later.items():
        known = into.get(key)
        if isinstance(value, dict) and isinstance(known, dict):
            _merge(known, value)
        elif key in _ALTERNATIVES and known and value:
            _merge(known[0], value[0])
        elif value not in (None, "", []) or key not in into:
            into[key] = value


def _without_copies(ending: list[FrameDelta]) -> list[FrameDelta]:
    """Some servers send their final frame again. The reader took its content only once."""
    first, *others = ending
    kept = [frame for frame in others if frame.data != first.data]
    if len(kept) < len(others):
        first = replace(first, withheld=(*first.withheld, "a copy of the final frame"))
    return [first, *kept]


def _unfinished(frame: FrameDelta) -> FrameDelta | None:
    """A last frame of Chat or Gemini, with its content and without its ending."""
    fields = {} if frame.data == DONE else parse_frame(frame.data)
    holders = list(alternatives(fields))
    if not any(holder.get("delta") or holder.get("content") for holder in holders):
        return None
    for holder in (fields, *holders):
        for key in _ENDING_KEYS:
            holder.pop(key, None)
    return replace(frame, data=json_text(fields))


def _stopped(frame: FrameDelta, sequence: str | None) -> FrameDelta:
    """A last frame, for an answer that ended at a stop sequence which the server passed over."""
    if frame.data == DONE:
        return frame
    fields = parse_frame(frame.data)
    for holder in alternatives(fields):
        if holder.get("finish_reason") and not holder.get("index"):
            holder["finish_reason"] = "stop"
        if holder.get("finishReason") and not holder.get("index"):
            holder["finishReason"] = "STOP"
    for ending in (fields, fields.get("delta")):
        if isinstance(ending, dict) and ending.get("stop_reason"):  # Anthropic
            ending.update(stop_reason="stop_sequence", stop_sequence=sequence)
    return replace(frame, data=json_text(fields))
