"""Held events, which leave in wire order as the offsets before them pass."""

from collections import deque
from collections.abc import Container

from lmwire.assembly.stop import token_bytes
from lmwire.outputs import ChunkEvent, Output
from lmwire.vocabulary.events import StreamDeltaEvent, StreamEvent, TextDelta, ThinkingDelta
from lmwire.vocabulary.response import TokenLogprob


class HeldEvents:
    """Text leaves a chunk at a time, as one delta where its part allows, with a ChunkEvent."""

    def __init__(self) -> None:
        self.events: deque[StreamEvent] = deque()
        self.chunk_ends: deque[int] = deque()
        self.text_released = 0
        self._thinking_released = 0
        self._used = 0  # characters of the first event that have left
        self._chunk: list[str] = []
        self._chunks = 0
        self._late_logprobs: list[StreamEvent] = []

    def release(self, text: int, thinking: float, open_calls: Container[int]) -> list[Output]:
        """Let out everything up to these offsets. `text` is the end of a chunk."""
        out: list[Output] = []
        while self.events:
            event = self.events[0]
            delta = event.delta if type(event) is StreamDeltaEvent else None
            if type(delta) is TextDelta:
                if delta.text and self.text_released >= text:
                    break
                self._release_text(delta, text, out)
            elif type(delta) is ThinkingDelta:
                if not self._release_thinking(delta, thinking, out):
                    break
            elif delta is not None and delta.type == "tool_call" and delta.part_index in open_calls:
                break
            else:
                out.append(self.events.popleft())
        return out

    def close_chunk(self) -> list[Output]:
        """Announce the text that has left since the last chunk."""
        if not self._chunk:
            return []
        event = ChunkEvent("".join(self._chunk), self._chunks)
        self._chunk, self._chunks = [], self._chunks + 1
        return [event]

    def release_logprobs(self) -> list[StreamEvent]:
        late, self._late_logprobs = self._late_logprobs, []
        return late

    def _release_text(self, first: TextDelta, limit: int, out: list[Output]) -> None:
        ends, events = self.chunk_ends, self.events
        end = min(ends[0], limit) if ends else limit
        room = max(0, end - self.text_released)
        pieces: list[str] = []
        logprobs: list[TokenLogprob] = []
        complete, delta = True, first
        while True:
            pieces.append(piece := delta.text[self._used : self._used + room])
            room -= len(piece)
            self._used += len(piece)
            if self._used < len(delta.text):
                break
            events.popleft()
            self._used, complete = 0, complete and delta.logprobs_complete
            if delta.logprobs:
                logprobs += self._safe_logprobs(delta)
            following = getattr(events[0], "delta", None) if events and room else None
            if type(following) is not TextDelta or following.part_index != first.part_index:
                break
            if following.refusal != first.refusal:
                break
            delta = following
        text = "".join(pieces)
        joined = TextDelta(text, first.part_index, tuple(logprobs), complete, first.refusal)
        out.append(StreamDeltaEvent(joined))
        self.text_released += len(text)
        self._chunk += [text] if text else []
        if ends and ends[0] <= self.text_released:
            ends.popleft()
            out += self.close_chunk()

    def _safe_logprobs(self, delta: TextDelta) -> tuple[TokenLogprob, ...]:
        """Tokens that do not spell their own delta may spell text yet to be checked."""
        if not self._late_logprobs and b"".join(map(token_bytes, delta.logprobs)) == (
            delta.text.encode()
        ):
            return delta.logprobs
        late = TextDelta("", delta.part_index, delta.logprobs, refusal=delta.refusal)
        self._late_logprobs.append(StreamDeltaEvent(late))
        return ()

    def _release_thinking(self, delta: ThinkingDelta, limit: float, out: list[Output]) -> bool:
        """True if all of it has left."""
        room = int(min(limit - self._thinking_released, len(delta.text)))
        piece = delta.text[self._used : self._used + room]
        if piece or not delta.text:
            out.append(StreamDeltaEvent(ThinkingDelta(piece, delta.part_index)))
        self._thinking_released += len(piece)
        self._used += len(piece)
        if self._used < len(delta.text):
            return False
        self.events.popleft()
        self._used = 0
        return True
