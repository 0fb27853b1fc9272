"""Holds events until every guard has passed them, and then lets them out in wire order.

Each guard reports an offset: how far into the text, or into the thinking, it has passed. The
releaser takes the minimum. It also applies the guards' edits, and so it is the one place that
drops the logprobs and signatures of text that has changed.
"""

from collections import deque
from typing import Any, Protocol

from msgspec.structs import replace

from lmwire.guards.edits import Edit, apply_edits, overlapping
from lmwire.guards.state import without_signatures
from lmwire.guards.thinking import belongs_to_thinking
from lmwire.pipeline.reports import ChunkEvent
from lmwire.pipeline.stage import Flow
from lmwire.pipeline.stop import token_bytes
from lmwire.vocabulary.events import (
    CitationDelta,
    ContinuationDelta,
    Delta,
    StreamDeltaEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)

_LONGEST_TAIL = 4096  # characters that the fast path may copy for each chunk


class Progress(Protocol):
    """What a guard reports about one channel."""

    passed: int


class Channel:
    """All of an answer's text, or all of its thinking. Offsets count from its first character."""

    def __init__(self) -> None:
        self.length = 0
        self.released = 0
        self.limit = 0  # up to here it may be released now
        self.guards: list[Progress] = []
        self.edits: list[Edit] = []  # to text that has not been released
        self.rewritten = False

    def passed(self, guards: list[Progress] | None = None) -> int:
        """How far these guards, or all, have passed, moved back out of any edit that it is in."""
        passed = self.length
        for guard in guards or self.guards:
            if guard.passed < passed:
                passed = guard.passed
        if self.edits:
            for edit in self.edits[overlapping(self.edits, passed, passed)]:
                return edit.start
        return passed


class Releaser:
    """With `announce`, released text is followed by a ChunkEvent.

    With `in_chunks`, text leaves only up to one of `chunk_ends`, as one delta where it can. With
    `keeps_signatures`, the edits are ones that the next request will undo.
    """

    def __init__(
        self, announce: bool, in_chunks: bool = False, keeps_signatures: bool = False
    ) -> None:
        self.text = Channel()
        self.thinking = Channel()
        self.rewritten_slots: set[int] = set()
        self.chunk_ends: deque[int] = deque()
        self.in_chunks = in_chunks
        self.announces = announce
        self._keeps_signatures = keeps_signatures
        self._events: deque[StreamDeltaEvent] = deque()
        self._used = 0  # characters of the first event that have left
        self._edited = False  # whether any of those were changed
        # Plain text behind those events, which becomes one more only when it has to.
        self._tail: list[str] = []
        self._tail_type: type[TextDelta | ThinkingDelta] = TextDelta
        self._tail_slot = 0
        self._set_aside: list[StreamDeltaEvent] = []  # thinking that the text has gone ahead of
        self._chunk: list[str] = []
        self._chunks = 0
        self._late_logprobs: list[TextDelta] = []

    @property
    def holding(self) -> bool:
        return bool(self._events or any(self._tail) or self._set_aside)

    def add(self, event: StreamDeltaEvent) -> None:
        """Put an event at the back of the queue."""
        delta = event.delta
        if self._set_aside and self._follows_set_aside(delta):
            self.take_thinking_back()
        if type(delta) is TextDelta:
            self.text.length += len(delta.text)
            if self.in_chunks and delta.text and is_plain(delta):
                if delta.part_index != self._tail_slot:
                    self._queue_tail()
                    self._tail_slot = delta.part_index
                self._tail.append(delta.text)
                return
        elif type(delta) is ThinkingDelta:
            self.thinking.length += len(delta.text)
        self._queue_tail()
        self._events.append(event)

    def add_call(self, events: list[StreamDeltaEvent]) -> None:
        """The same for a call's events."""
        if self._set_aside:
            for event in events:
                self.add(event)
        else:
            self._queue_tail()
            self._events += events

    def release(self) -> list[Flow]:
        """Let out all that has passed."""
        if self.thinking.length:
            self.thinking.limit = self.thinking.passed()
        passed = self.text.passed()
        if not self.in_chunks:
            self.text.limit = passed
        else:
            for end in self.chunk_ends:
                if end > passed:
                    break
                self.text.limit = end
            is_short = self.text.length - self.text.released <= _LONGEST_TAIL
            if is_short and not (self._events or self._chunk or self.text.edits):
                return self._release_chunks_of_tail()
        return self._release_to_limits()

    def release_unchecked(self) -> list[Flow]:
        """Let out everything, edited, whether it has passed or not."""
        self.take_thinking_back()
        self.text.limit, self.thinking.limit = self.text.length, self.thinking.length
        return self._release_to_limits()

    def forward(self, event: StreamDeltaEvent, channel: Channel, passed: int) -> list[Flow] | None:
        """The fast path: `add` and `release`, for a plain delta of the same part as the last.

        `passed` is the channel's only guard's. Returns None, having done nothing, if there is
        more to it than that.
        """
        if channel.edits or (self._events and not self._back_to_tail()):
            return None
        delta: Any = event.delta  # text or thinking, and this path is too hot for a cast
        text, tail = delta.text, self._tail
        channel.length += len(text)
        count = passed - channel.released
        if tail or passed != channel.length:  # or else the event leaves as it came
            kind = self._tail_type = type(delta)
            slot = self._tail_slot = delta.part_index
            tail.append(text)
            if not count:
                return []
            text = "".join(tail)
            tail.clear()
            if rest := text[count:]:
                tail.append(rest)
                text = text[:count]
            event = StreamDeltaEvent(kind(text, slot))
        channel.released = passed
        if channel is not self.text or not self.announces:
            return [event]
        self._chunks += 1
        return [event, ChunkEvent(text, self._chunks - 1)]

    @property
    def is_held_by_thinking(self) -> bool:
        """Whether thinking is at the front of the queue. Ask after `release`."""
        return bool(self._events) and type(self._events[0].delta) is ThinkingDelta

    def set_thinking_aside(self) -> None:
        """Take the thinking that waits out of the queue, so that what follows can overtake it."""
        self._queue_tail()
        events, self._events = self._events, deque()
        if self._used and type(first := events[0].delta) is ThinkingDelta:
            events[0] = StreamDeltaEvent(replace(first, text=first.text[self._used :]))
            self._used = 0
        for event in events:
            if self._follows_set_aside(event.delta):
                self._set_aside.append(event)
            else:
                self._events.append(event)

    def take_thinking_back(self) -> None:
        """Put what was set aside at the back of the queue."""
        if self._set_aside:
            self._queue_tail()
            self._events += self._set_aside
            self._set_aside = []

    def late_logprobs(self) -> list[TextDelta]:
        """The logprobs that did not spell their own delta. Ask once all text has been released."""
        late, self._late_logprobs = self._late_logprobs, []
        return without_logprobs(late) if self.text.rewritten else late

    def _follows_set_aside(self, delta: Delta) -> bool:
        if type(delta) is ThinkingDelta:
            return True
        if not self._set_aside:
            return False
        return belongs_to_thinking(delta, self._set_aside[-1].delta.part_index)

    def _queue_tail(self) -> None:
        if self._tail:
            delta = self._tail_type("".join(self._tail), self._tail_slot)
            self._events.append(StreamDeltaEvent(delta))
            self._tail = []

    def _back_to_tail(self) -> bool:
        """If all that waits is the rest of one plain delta, make that the tail."""
        delta = self._events[0].delta
        plain = type(delta) is ThinkingDelta or (type(delta) is TextDelta and is_plain(delta))
        if len(self._events) > 1 or not plain:
            return False
        assert isinstance(delta, TextDelta | ThinkingDelta)
        self._tail = [delta.text[self._used :]]
        self._events.clear()
        self._used = 0
        return True

    def _release_chunks_of_tail(self) -> list[Flow]:
        """The fast path, for when all that waits is plain text that nothing has edited."""
        out: list[Flow] = []
        start, limit = self.text.released, self.text.limit
        if start >= limit:
            return out
        text, at = "".join(self._tail), 0
        while start + at < limit:
            chunk = text[at : self.chunk_ends.popleft() - start]
            at += len(chunk)
            out.append(StreamDeltaEvent(TextDelta(chunk, self._tail_slot)))
            self._announce(chunk, out)
        self._tail = [text[at:]] if at < len(text) else []
        self.text.released = limit
        return out

    def _release_to_limits(self) -> list[Flow]:
        out: list[Flow] = []
        if self.text.released < self.text.limit or self.thinking.released < self.thinking.limit:
            self._queue_tail()
        while self._events:
            delta = self._events[0].delta
            if type(delta) is ToolCallDelta:
                out.append(self._events.popleft())
            elif type(delta) is TextDelta:
                if delta.text and self.text.released >= self.text.limit:
                    break
                self._release_text(delta, out)
            elif type(delta) is ThinkingDelta:
                if delta.text and self.thinking.released >= self.thinking.limit:
                    break
                text = self._take(delta, self.thinking, self.thinking.limit)
                if text or not delta.text:
                    out.append(StreamDeltaEvent(ThinkingDelta(text, delta.part_index)))
            elif type(delta) is ContinuationDelta and self.rewritten_slots:
                self._events.popleft()
                if state := without_signatures(
                    delta, self.rewritten_slots, self.thinking.rewritten
                ):
                    out.append(StreamDeltaEvent(state))
            elif type(delta) is CitationDelta and self.text.rewritten and self.rewritten_slots:
                self._events.popleft()  # it may quote the original, and end inside a match
                out.append(StreamDeltaEvent(replace(delta, text=None)))
            else:
                out.append(self._events.popleft())
        if self._chunk and not self.in_chunks:
            self._end_chunk(out)
        return out

    def _take(self, delta: TextDelta | ThinkingDelta, channel: Channel, limit: int) -> str:
        """The first event's text up to `limit`, edited. An event that is used up is removed."""
        start = channel.released
        if not self._used:
            self._edited = False
        text = delta.text[self._used : self._used + max(0, limit - start)]
        end = channel.released = start + len(text)
        self._used += len(text)
        if self._used == len(delta.text):
            self._events.popleft()
            self._used = 0
        if channel.edits and text and channel.edits[0].start < end:
            edits = channel.edits[overlapping(channel.edits, start, end)]
            done = [edit for edit in edits if edit.end <= end]  # the last may reach further
            del channel.edits[: len(done)]
            self._edited = channel.rewritten = True
            if not self._keeps_signatures:
                self.rewritten_slots.add(delta.part_index)
            return apply_edits(text, start, edits)
        return text

    def _release_text(self, delta: TextDelta, out: list[Flow]) -> None:
        """Let out one piece: up to the end of the delta, the end of the chunk, or the limit."""
        ends, limit = self.chunk_ends, self.text.limit
        is_simple = not (self._used or ends or self.in_chunks or self._chunk or self.text.edits)
        if is_simple and is_plain(delta):
            end = self.text.released + len(delta.text)
            if end <= limit:  # the fast path: all of it leaves as it is
                self.text.released = end
                out.append(self._events.popleft())
                self._announce(delta.text, out)
                return
        text = self._take(delta, self.text, min(ends[0], limit) if ends else limit)
        piece = TextDelta(text, delta.part_index, refusal=delta.refusal)
        if not self._used and not is_plain(delta):
            piece = self._with_logprobs(piece, delta)
        if text or not delta.text or not piece.logprobs_complete:
            self._emit_text(piece, out)
        if ends and ends[0] <= self.text.released:
            ends.popleft()
            self._end_chunk(out)
        elif not self.in_chunks:
            self._end_chunk(out)

    def _with_logprobs(self, piece: TextDelta, delta: TextDelta) -> TextDelta:
        """A delta's logprobs leave with its last piece, when all that they spell has passed."""
        if self._edited and delta.logprobs:
            return replace(piece, logprobs_complete=False)
        piece = replace(piece, logprobs_complete=delta.logprobs_complete)
        if not delta.logprobs:
            return piece
        spelling = b"".join(map(token_bytes, delta.logprobs))
        if not self._late_logprobs and spelling == delta.text.encode(errors="replace"):
            return replace(piece, logprobs=delta.logprobs)
        # These tokens may spell text that is yet to be checked.
        self._late_logprobs.append(replace(delta, text=""))
        return piece

    def _emit_text(self, piece: TextDelta, out: list[Flow]) -> None:
        self._chunk.append(piece.text)
        if self.in_chunks and out and type(event := out[-1]) is StreamDeltaEvent:
            last = event.delta
            if type(last) is TextDelta and _continues(last, piece):
                complete = last.logprobs_complete and piece.logprobs_complete
                piece = replace(piece, text=last.text + piece.text, logprobs_complete=complete)
                out.pop()
        out.append(StreamDeltaEvent(piece))

    def _end_chunk(self, out: list[Flow]) -> None:
        text, self._chunk = "".join(self._chunk), []
        self._announce(text, out)

    def _announce(self, text: str, out: list[Flow]) -> None:
        if text and self.announces:
            out.append(ChunkEvent(text, self._chunks))
            self._chunks += 1


def is_plain(delta: TextDelta) -> bool:
    """Whether the delta is text and nothing else."""
    return not (delta.logprobs or delta.refusal) and delta.logprobs_complete


def without_logprobs(deltas: list[TextDelta]) -> list[TextDelta]:
    """What stands in for deltas that have only logprobs, and must not leave."""
    return [replace(delta, logprobs=(), logprobs_complete=False) for delta in deltas[:1]]


def _continues(last: TextDelta, piece: TextDelta) -> bool:
    if last.logprobs:
        return False
    return (last.part_index, last.refusal) == (piece.part_index, piece.refusal)
