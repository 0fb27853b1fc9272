"""Held events, which leave in wire order as the offsets before them pass."""

from collections import deque
from collections.abc import Container

from lmwire.outputs import ChunkEvent, Output
from lmwire.pipeline.stop import token_bytes
from lmwire.vocabulary.events import StreamDeltaEvent, StreamEvent, TextDelta, ThinkingDelta
from lmwire.vocabulary.response import TokenLogprob


class HeldEvents:
    """Text leaves a chunk at a time, as one delta where its part allows, with a ChunkEvent."""

    def __init__(self) -> None:
        self.events: deque[StreamDeltaEvent] = deque()
        self.run: list[str] = []  # plain text after those events, which becomes one more
        self.run_slot: int | None = None
        self.chunk_ends: deque[int] = deque()
        self.text_released = 0
        self._thinking_released = 0
        self._used = 0  # characters of the first event that have left
        self._chunk: list[str] = []
        self._chunks = 0
        self._late_logprobs: list[StreamEvent] = []

    def add(self, event: StreamDeltaEvent, may_run: bool) -> None:
        self._seal_run()
        self.events.append(event)
        delta = event.delta
        plain = may_run and type(delta) is TextDelta and not delta.refusal
        self.run_slot = delta.part_index if plain else None

    def release(self, text: int, thinking: float, open_calls: Container[int]) -> list[Output]:
        """Let out everything up to these offsets."""
        out: list[Output] = []
        if self.run and self.text_released < text:
            self._seal_run()
        while self.events:
            delta = self.events[0].delta
            if type(delta) is TextDelta:
                if delta.text and self.text_released >= text:
                    break
                self._release_text(delta, text, out)
            elif type(delta) is ThinkingDelta:
                if not self._release_thinking(delta, thinking, out):
                    break
            elif delta.type == "tool_call" and delta.part_index in open_calls:
                break
            else:
                out.append(self.events.popleft())
        return out

    def close_chunk(self) -> list[Output]:
        """Announce the text that has left since the last chunk."""
        text, self._chunk = "".join(self._chunk), []
        if not text:
            return []
        self._chunks += 1
        return [ChunkEvent(text, self._chunks - 1)]

    def release_logprobs(self) -> list[StreamEvent]:
        late, self._late_logprobs = self._late_logprobs, []
        return late

    def _seal_run(self) -> None:
        if text := "".join(self.run):
            self.events.append(StreamDeltaEvent(TextDelta(text, self.run_slot or 0)))
        self.run.clear()

    def _release_text(self, first: TextDelta, limit: int, out: list[Output]) -> None:
        """Let out one delta: up to the end of the chunk, the limit or the part."""
        ends, events = self.chunk_ends, self.events
        room = (ends[0] if ends and ends[0] < limit else limit) - self.text_released
        text, delta, complete = "", first, True
        logprobs: tuple[TokenLogprob, ...] = ()
        while True:
            end = self._used + room - len(text)
            text += delta.text[self._used : end]
            if end < len(delta.text):
                self._used = end
                break
            events.popleft()
            self._used, complete = 0, complete and delta.logprobs_complete
            if delta.logprobs:
                logprobs = self._safe_logprobs(delta)
                break
            following = events[0].delta if events and len(text) < room else None
            if type(following) is not TextDelta or following.part_index != first.part_index:
                break
            if following.refusal != first.refusal:
                break
            delta = following
        joined = TextDelta(text, first.part_index, logprobs, complete, first.refusal)
        out.append(StreamDeltaEvent(joined))
        self.text_released += len(text)
        self._chunk.append(text)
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
