"""The base of every dialect's reader.

The decoder frames the bytes, decodes each frame as the reader's `frame_type`, and hands it to
`read`. The reader says what it found by calling `text`, `call`, `finish` and the rest, which append
to `events`. What holds on every wire is here, so that no dialect can forget it: one start event
(MAP-4), a finish reason that cannot be undone (LW-18), and the limit on parts (LW-9).
"""

from typing import Any, ClassVar, Generic, TypeVar

from lmwire.dialects.read_answer.endings import (
    NULL_WORDS,
    REASONS,
    UNFINISHED,
    finish_reason,
    stream_cut,
)
from lmwire.dialects.read_answer.failures import is_error, provider_failure
from lmwire.vocabulary.errors import LMWireError, StreamAssemblyError
from lmwire.vocabulary.events import (
    AudioDelta,
    CitationDelta,
    ContinuationDelta,
    ImageDelta,
    StreamDeltaEvent,
    StreamEvent,
    StreamStartEvent,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.response import CUT_SHORT, FinishReason, TokenLogprob, Unmapped, Usage

F = TypeVar("F")


class Reader(Generic[F]):
    """Maps one stream's frames to the vocabulary.

    A subclass names its `frame_type`, writes `read`, and says what it finds through the methods
    below. To fail the stream it raises an LMWireError. Everything else is the machine's work.
    """

    frame_type: ClassVar[type]
    body_type: ClassVar[type | None] = None  # of a non-streamed body, if that is not a frame
    label: ClassVar[str] = ""  # the `provider` of continuation state
    carries_frames: ClassVar[bool] = False  # under `verbatim`; it then needs `extras`

    # CPython reads attributes more slowly once an instance has 30. Those in slots do not count.
    __slots__ = (
        "_extras",
        "_quoted",
        "_slot",
        "_unfinished_word",
        "_usage",
        "counts",
        "events",
        "final_model",
        "final_payload",
        "finish_reason",
        "frames",
        "keeps_item_ids",
        "kept_state",
        "limits",
        "payload",
        "slots",
        "started",
        "stop_sequence",
        "terminated",
        "unmapped",
    )

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.events: list[StreamEvent] = []
        self.frames = 0
        self.payload = b""  # of the frame being read
        self.final_payload = b""  # of the frame that becomes `provider_data` (MAP-3.4)
        self.finish_reason: FinishReason | None = None
        self.stop_sequence: str | None = None  # that ended the answer, if the wire names it
        self.final_model: str | None = None  # if another took over from the one that started
        self.started = False  # the start event has been given, or content has implied it
        self.terminated = False  # the wire has said that nothing follows
        self.counts: Any = None  # the wire's usage, as last given to `count`
        self._usage: Usage | None = None  # of those counts, if the start event needed it
        self.unmapped: dict[Unmapped, None] = {}  # an ordered set
        self.slots: set[int] = set()  # that have had content or state
        self._slot: int | None = None  # the latest, so that a run of deltas is counted once
        self.kept_state = False
        self.keeps_item_ids = False  # even those that the next request could do without
        self._extras = 0  # citations, state and unmapped entries, which count as parts
        self._quoted = 0  # characters, in all citations
        self._unfinished_word: str | None = None

    # What a dialect writes

    def read(self, frame: F) -> None:
        """Read one frame of a stream."""
        raise NotImplementedError

    def read_body(self, body: Any) -> None:
        """Read a non-streamed body."""
        self.read(body)

    def usage(self) -> Usage | None:
        """`self.counts` in canonical terms. Called only once there are counts."""
        raise NotImplementedError

    def knows(self, frame: dict[str, Any]) -> bool:
        """Whether JSON that does not fit `frame_type` is a fault, rather than a new event."""
        return True

    def is_settled(self) -> bool:
        """Whether a `[DONE]` with no finish reason before it can be the end of a whole answer."""
        return True

    def close(self) -> None:
        """The input has ended properly: say what was being kept back."""

    def provider_data(self, frame: dict[str, Any]) -> Any:
        """The part of the final frame that the end event carries."""
        return frame

    def extras(self, frame: dict[str, Any]) -> dict[str, Any]:
        """What a frame says of the whole answer, where a whole body would have it."""
        raise NotImplementedError

    # What a dialect calls

    def start(
        self, id: str | None = None, model: str | None = None, usage: Usage | None = None
    ) -> None:
        """The response has begun. Only the first call counts, and content implies one."""
        if not self.started and not self.events:
            self.events.append(StreamStartEvent(id or None, model or None, (), usage))

    def input_so_far(self) -> Usage | None:
        """The input's counts, if they have come. Agents size their context by the first ones."""
        if self.counts is None:
            return None
        usage = self._usage = self.usage()
        if usage is None or not usage.input_tokens:
            return None
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        return Usage(usage.input_tokens, cache_read_tokens=read, cache_write_tokens=written)

    def usage_so_far(self) -> Usage | None:
        """The usage, if counts have come. Those of a whole body were converted at its start."""
        if self.counts is None:
            return None
        return self._usage or self.usage()

    def text(self, slot: int, text: str, logprobs: tuple[TokenLogprob, ...] = ()) -> None:
        """The next fragment of visible text."""
        if slot != self._slot:
            self._enter(slot)
        self.events.append(StreamDeltaEvent(TextDelta(text, slot, logprobs)))

    def refusal(self, slot: int, text: str) -> None:
        """The next fragment of a refusal."""
        self._enter(slot)
        self.events.append(StreamDeltaEvent(TextDelta(text, slot, refusal=True)))

    def thinking(self, slot: int, text: str) -> None:
        """The next fragment of reasoning."""
        if slot != self._slot:
            self._enter(slot)
        self.events.append(StreamDeltaEvent(ThinkingDelta(text, slot)))

    def call(
        self, slot: int, input: object, id: str | None = None, name: str | None = None
    ) -> None:
        """A call's next fragment of JSON text, or its whole input as an object."""
        if slot != self._slot:
            self._enter(slot)
        if type(input) is not str:
            input = json_text(input)
        self.events.append(StreamDeltaEvent(ToolCallDelta(input, slot, id or None, name or None)))

    def media(self, delta: ImageDelta | AudioDelta) -> None:
        """An image, or a run of audio."""
        self._enter(delta.part_index)
        self.events.append(StreamDeltaEvent(delta))

    def image(self, slot: int, url: str) -> None:
        """An image by its address, which may be a data URL."""
        head, marked, data = url.partition(";base64,")
        if marked and head.startswith("data:"):
            self.media(ImageDelta(data, part_index=slot, media_type=head[5:]))
        else:
            self.media(ImageDelta(url=url, part_index=slot))

    def cite(self, slot: int, text: str | None, url: str | None, title: str | None) -> None:
        """A source for a slot's text."""
        if text or url or title:
            self._add_extra()
            # Two offsets can quote the whole answer, so a small body could fill the memory.
            self._quoted += len(text or "")
            if self._quoted > self.limits.response_bytes:
                raise self.limits.exceeded("response_bytes", "the text that citations quote")
            delta = CitationDelta(text or None, url or None, title or None, slot)
            self.events.append(StreamDeltaEvent(delta))

    def keep(self, kind: str, data: dict[str, Any], slot: int | None = None) -> None:
        """State for the next turn: of a slot's parts, or of the message."""
        if slot is not None:
            self._enter(slot)
        self._add_extra()
        self.kept_state = True
        self.events.append(StreamDeltaEvent(ContinuationDelta(self.label, kind, data, slot)))

    def keep_block(self, block: dict[str, Any]) -> None:
        """Provider-run activity: no part (MAP-1), but it goes back in its place next turn."""
        self.keep("server_block", {"before": len(self.slots), "block": block})

    def skip(self, path: str, type: object) -> None:
        """Content that has no place in the vocabulary."""
        entry = Unmapped(path, str(type)[:80])
        if entry not in self.unmapped:
            self._add_extra()
            self.unmapped[entry] = None

    def tolerate(self, rule: str, what: str) -> None:
        """The server strayed from its wire, and the reader coped. Only `lmwire lint` listens.

        Call it from the branch that copes, so that a sound stream pays nothing.
        """

    def count(self, counts: Any) -> None:
        """The wire's usage so far. `usage` converts it when someone asks."""
        self.counts, self._usage = counts, None
        self.final_payload = self.payload

    def finish(self, word: str, detail: str | None = None) -> None:
        """The wire's finish reason. Raises if it means that the generation failed."""
        reason = REASONS.get(word.lower()) or self._odd_finish(word, detail)
        if reason is None:
            return
        if self.finish_reason is None or _replaces(reason, self.finish_reason):
            self.finish_reason = reason
        elif reason != self.finish_reason and self.finish_reason in CUT_SHORT:
            self.tolerate("hidden-cut", "a later finish reason takes back that the answer was cut")
        # The frame that has the usage is the final one, if there is such a frame (MAP-3).
        if self.counts is None:
            self.final_payload = self.payload

    def terminate(self) -> None:
        """The wire said that nothing follows. Raises if it last called the answer unfinished."""
        if self.finish_reason is None and self._unfinished_word:
            raise stream_cut(f"the stream ended while the answer was {self._unfinished_word!r}")
        self.terminated = True

    def error(self, body: object) -> LMWireError:
        """The exception for an error that the provider sent as JSON."""
        return provider_failure(body).exception()

    def raise_if(self, error: object) -> None:
        """Fail the stream if an `error` member holds one."""
        if is_error(error):
            raise self.error(error)

    def spliced(self) -> LMWireError:
        """The exception for a second response that begins inside this one."""
        return StreamAssemblyError("a second response began inside the first", rule="MAP-4")

    def reserve(self, count: int) -> None:
        """Raise if holding `count` more things would be past the limit on parts."""
        if count + len(self.slots) + self._extras > self.limits.parts:
            raise self.limits.exceeded("parts", "the number of parts")

    def _odd_finish(self, word: str, detail: str | None) -> FinishReason | None:
        """The reason for a word that is not in the table. None if it ends nothing."""
        lowered = word.lower()
        if lowered in NULL_WORDS:
            self.tolerate("odd-value", "a word stands for a finish reason of null")
            return None
        if UNFINISHED.fullmatch(lowered):
            self.tolerate("odd-value", "a finish reason says that the answer is not finished")
            self._unfinished_word = word
            return None
        reason = finish_reason(word, detail)
        if reason == "unknown":
            self.skip("finish_reason", word)
        return reason

    def _enter(self, slot: int) -> None:
        if slot not in self.slots:
            self.reserve(1)
            self.slots.add(slot)
        self._slot = slot

    def _add_extra(self) -> None:
        self.reserve(1)
        self._extras += 1


def without(fields: object, *keys: str) -> dict[str, Any]:
    """A JSON object without these members. Any other value counts as an empty object."""
    if not isinstance(fields, dict):
        return {}
    return {key: value for key, value in fields.items() if key not in keys}


def about_first(frame: dict[str, Any], key: str, *content: str) -> dict[str, Any]:
    """A frame with only the first of the alternatives under `key`, and that without its content."""
    listed = [without(each, *content) for each in frame.get(key) or ()]
    return frame | {key: [each for each in listed if not each.get("index")][:1]}


def _replaces(new: FinishReason, old: FinishReason) -> bool:
    """LW-18: a later finish reason must not make a cut answer look whole."""
    if old in CUT_SHORT:
        return new in CUT_SHORT
    if new == "stop":  # it says less than any other reason, but does end a pause
        return old == "pause"
    return True
