"""Stop sequences on the client (MAP-13, MAP-22). All text parts count as one text."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from lmwire.pipeline.stage import Fault, Flow, Stage, Step
from lmwire.vocabulary.events import StreamDeltaEvent, StreamEndEvent, TextDelta
from lmwire.vocabulary.parts import Part, RefusalPart, TextPart
from lmwire.vocabulary.response import Response, TokenLogprob, Usage


class StopStage(Stage):
    """Holds back a delta that may end in the start of a sequence, and whatever follows it.

    A server that was told of the sequences (`on_server`) ends the stream itself, and its usage is
    worth the wait, so only text is discarded after a hit. Otherwise a hit ends the answer.
    """

    def __init__(
        self, stop: Sequence[str], on_server: bool, final_usage: Callable[[], Usage | None]
    ) -> None:
        self._stop = stop
        self._on_server = on_server
        self._final_usage = final_usage
        self._hit: str | None = None  # the sequence that was found
        self._held: list[Flow] = []
        self._text = ""  # of the held events

    def feed(self, events: list[Flow]) -> Step:
        return self._cut(events), self._own_ending()

    def finish(self, end: StreamEndEvent) -> Step:
        events = self._release(len(self._text))
        if self._hit:
            # The provider's last frame may repeat the text that was cut off.
            reason = end.finish_reason
            if reason in ("length", "unknown", None):  # the text ended at the sequence
                reason = "stop"
            end = replace(end, finish_reason=reason, provider_data=None, stop_sequence=self._hit)
        return events, self._own_ending() or end

    def interrupt(self, fault: Fault) -> Step:
        return self._release(len(self._text)), self._own_ending() or fault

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
                passed += self._release(_open_from(self._text, self._stop))
        return passed

    def _release(self, settled: int) -> list[Flow]:
        """Pass on what lies before `settled`, from where a sequence may still begin."""
        found = _first_hit(self._text, self._stop)
        # A longer sequence that began earlier could still complete, and would cut earlier.
        if found is not None and found <= settled:
            self._hit = next(s for s in self._stop if self._text.startswith(s, found))
        room = found if self._hit and found is not None else settled
        count = 0
        for event in self._held:
            if (delta := _text_delta(event)) is not None:
                if len(delta.text) > room:
                    break
                room -= len(delta.text)
                self._text = self._text[len(delta.text) :]
            count += 1
        passed, self._held = self._held[:count], self._held[count:]
        if self._hit and self._held:
            cut, *rest = self._held
            self._held, self._text = [], ""
            if room and (delta := _text_delta(cut)):
                passed.append(StreamDeltaEvent(_cut_delta(delta, room)))
            passed += self._cut(rest)
        return passed


def apply_client_side_stop(response: Response, stop: Sequence[str]) -> Response:
    """Cut the text before the first stop sequence, and remove every later part."""
    sequences = [stop] if isinstance(stop, str) else stop
    text = response.text
    if (found := _first_hit(text, [s for s in sequences if s])) is None:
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


def _first_hit(text: str, stop: Sequence[str]) -> int | None:
    return min([at for sequence in stop if (at := text.find(sequence)) >= 0], default=None)


def _open_from(text: str, stop: Sequence[str]) -> int:
    """Where the longest ending of `text` begins that could grow into a sequence."""
    earliest = len(text)
    for sequence in stop:
        at = text.find(sequence[0], max(0, len(text) - len(sequence) + 1), earliest)
        while at >= 0 and not sequence.startswith(text[at:]):
            at = text.find(sequence[0], at + 1, earliest)
        earliest = earliest if at < 0 else at
    return earliest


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
