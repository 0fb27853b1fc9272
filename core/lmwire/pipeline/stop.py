"""Stop sequences on the client (MAP-13, MAP-22). All text parts count as one text."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from lmwire.pipeline.stage import Fault, Flow, Stage, Step
from lmwire.vocabulary.events import StreamDeltaEvent, StreamEndEvent, TextDelta
from lmwire.vocabulary.parts import Part, RefusalPart, TextPart
from lmwire.vocabulary.response import Response, TokenLogprob, Usage


class _Sequences:
    """Finds stop sequences at a cost that does not grow with their number.

    They are kept in order, and none begins with another, since the shorter would always come
    first. So at any place in a text, only the two that sort next to what follows can matter.
    """

    def __init__(self, stop: Iterable[str]) -> None:
        self._sorted: list[str] = []
        for sequence in sorted(stop):
            if not (self._sorted and sequence.startswith(self._sorted[-1])):
                self._sorted.append(sequence)
        self._longest = max(map(len, self._sorted))
        initials = "".join(dict.fromkeys(sequence[0] for sequence in self._sorted))
        self._initial = re.compile(f"[{re.escape(initials)}]")

    def candidates(self, text: str, start: int) -> Iterator[tuple[int, str | None]]:
        """Each place where a sequence begins, with it; or with None, if more text must tell."""
        for initial in self._initial.finditer(text, start):
            at = initial.start()
            ahead = text[at : at + self._longest]
            after = bisect_right(self._sorted, ahead)
            if after and ahead.startswith(self._sorted[after - 1]):
                yield at, self._sorted[after - 1]
            elif after < len(self._sorted) and self._sorted[after].startswith(ahead):
                yield at, None

    def first_hit(self, text: str) -> tuple[int, str | None]:
        """The first sequence in a text that has ended, and its place; or else the text's end."""
        hits = ((at, sequence) for at, sequence in self.candidates(text, 0) if sequence)
        return next(hits, (len(text), None))


class StopStage(Stage):
    """Holds back a delta that may end in the start of a sequence, and whatever follows it.

    A server that was told of the sequences (`on_server`) ends the stream itself, and its usage is
    worth the wait, so only text is discarded after a hit. Otherwise a hit ends the answer.
    """

    def __init__(
        self, stop: Sequence[str], on_server: bool, final_usage: Callable[[], Usage | None]
    ) -> None:
        self._sequences = _Sequences(stop)
        self._on_server = on_server
        self._final_usage = final_usage
        self._hit: str | None = None  # the sequence that was found
        self._held: deque[Flow] = deque()
        self._text = ""  # of the held events
        self._settled = 0  # no sequence begins in that text before this place

    def feed(self, events: list[Flow]) -> Step:
        return self._cut(events), self._own_ending()

    def finish(self, end: StreamEndEvent) -> Step:
        events = self._release(*self._sequences.first_hit(self._text))
        if self._hit:
            # The provider's last frame may repeat the text that was cut off.
            reason = end.finish_reason
            if reason in ("length", "unknown", None):  # the text ended at the sequence
                reason = "stop"
            end = replace(end, finish_reason=reason, provider_data=None, stop_sequence=self._hit)
        return events, self._own_ending() or end

    def interrupt(self, fault: Fault) -> Step:
        return self._release(*self._sequences.first_hit(self._text)), self._own_ending() or fault

    def _own_ending(self) -> StreamEndEvent | None:
        if not self._hit or self._on_server:
            return None
        # How much was read beyond the sequence is chance, so none of it counts (MAP-13).
        return StreamEndEvent("stop", self._final_usage(), stop_sequence=self._hit)

    def _cut(self, events: Iterable[Flow]) -> list[Flow]:
        passed: list[Flow] = []
        for event in events:
            delta = _text_delta(event)
            if self._hit:
                if self._on_server and delta is None:
                    passed.append(event)
            elif delta is None or not delta.text:
                (self._held if self._held else passed).append(event)
            else:
                self._held.append(event)
                self._text += delta.text
                # Only the first counts: one that may still complete would cut before a later hit.
                candidates = self._sequences.candidates(self._text, self._settled)
                passed += self._release(*next(candidates, (len(self._text), None)))
        return passed

    def _release(self, settled: int, hit: str | None) -> list[Flow]:
        """Pass on what lies before `settled`. There, `hit` begins, or a sequence still may."""
        self._hit = self._hit or hit
        passed: list[Flow] = []
        room = settled
        while self._held:
            if (delta := _text_delta(self._held[0])) is not None:
                if len(delta.text) > room:
                    break
                room -= len(delta.text)
            passed.append(self._held.popleft())
        self._text, self._settled = self._text[settled - room :], room
        if hit:
            cut, *rest = self._held
            self._held.clear()
            self._text = ""
            if room and (delta := _text_delta(cut)):
                passed.append(StreamDeltaEvent(_cut_delta(delta, room)))
            passed += self._cut(rest)
        return passed


def apply_client_side_stop(response: Response, stop: Sequence[str]) -> Response:
    """Cut the text before the first stop sequence, and remove every later part."""
    sequences = [stop] if isinstance(stop, str) else stop
    if not any(sequences):
        return response
    text = response.text
    found, hit = _Sequences(filter(None, sequences)).first_hit(text)
    if hit is None:
        return response
    parts: list[Part] = []
    room = found
    for part in response.message.parts:
        if isinstance(part, TextPart | RefusalPart):
            if len(part.text) > room:
                parts += [replace(part, text=part.text[:room])] if room else []
                break
            room -= len(part.text)
        parts.append(part)
    logprobs, complete = _logprobs_before(response.logprobs or (), text, found)
    return replace(
        response,
        message=replace(response.message, parts=tuple(parts) or (TextPart(""),)),
        finish_reason="tool_call" if any(p.type == "tool_call" for p in parts) else "stop",
        logprobs=logprobs or None,
        logprobs_complete=response.logprobs_complete and complete,
    )


def _text_delta(event: Flow) -> TextDelta | None:
    if type(event) is StreamDeltaEvent and type(event.delta) is TextDelta:
        return event.delta
    return None


def _cut_delta(delta: TextDelta, at: int) -> TextDelta:
    logprobs, complete = _logprobs_before(delta.logprobs, delta.text, at)
    complete &= delta.logprobs_complete
    return replace(delta, text=delta.text[:at], logprobs=logprobs, logprobs_complete=complete)


def _logprobs_before(
    logprobs: tuple[TokenLogprob, ...], text: str, at: int
) -> tuple[tuple[TokenLogprob, ...], bool]:
    """The tokens that lie wholly before `at`, and whether they cover all the text there."""
    if not logprobs or not at:
        return (), True
    # Bytes, because a token can be part of a character.
    rest, count = text[:at].encode(), 0
    offset = 0
    for entry in logprobs:
        spelling = token_bytes(entry)
        if offset == len(rest) or not rest.startswith(spelling, offset):
            break
        offset, count = offset + len(spelling), count + 1
    return logprobs[:count], offset == len(rest)


def token_bytes(entry: TokenLogprob) -> bytes:
    return bytes([b & 255 for b in entry.bytes]) if entry.bytes else entry.token.encode()
