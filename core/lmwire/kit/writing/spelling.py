"""The half of a stream writer that a dialect fills in."""

from typing import Any, ClassVar

from msgspec import Struct

from lmwire.kit.writing.blocks import Block, Kind
from lmwire.kit.writing.frames import encode
from lmwire.vocabulary.events import AudioDelta, ContinuationDelta, ErrorDetail, ImageDelta
from lmwire.vocabulary.response import FinishReason, TokenLogprob, Usage

PartState = dict[str, tuple[Kind, ...]]  # the blocks that can carry each kind of state
FinishWords = dict[FinishReason, str]

_NO_PLACE = "the target has no place for it"


class Loss(Struct, frozen=True):
    """Something that the written stream lacks, or says less exactly than the events did."""

    what: str
    why: str
    part_index: int | None = None

    def __str__(self) -> str:
        where = "" if self.part_index is None else f" (part {self.part_index})"
        return f"{self.what}{where}: {self.why}"


class Spelling:
    """How a dialect spells each step. The steps come in order, with one block open at a time."""

    label: ClassVar[str] = ""  # the `provider` of its continuation state
    has_refusals: ClassVar[bool] = False
    part_state: ClassVar[PartState] = {}
    message_state: ClassVar[frozenset[str]] = frozenset()
    finish_words: ClassVar[FinishWords]
    missing_counters: ClassVar[tuple[str, ...]] = ()

    def __init__(self, id: str | None, model: str | None, created: int) -> None:
        self.id, self.model, self.created = id or "", model or "", created
        self.blocks: list[Block] = []  # that have begun
        self.state: dict[str, dict[str, Any]] = {}  # the message's, by kind
        self.started = False
        self.finish_word: str | None = None
        self.usage = Usage()
        self.status = 200  # what an HTTP response with `body()` should have
        self.expects_state = True
        self._losses: dict[Loss, None] = {}

    @property
    def losses(self) -> list[Loss]:
        """What the target could not express so far."""
        return list(self._losses)

    def lose(self, what: str, why: str = _NO_PLACE, *, slot: int | None = None) -> None:
        self._losses[Loss(what, why, slot)] = None

    def lose_unknown_counts(self) -> None:
        """For wires on which a count cannot be left unsaid."""
        for counter in ("input_tokens", "output_tokens"):
            if getattr(self.usage, counter) is None:
                self.lose(f"usage.{counter}", "it is unknown, but may read as 0")

    def opening(self) -> bytes:
        return b""

    def holds(self, block: Block) -> bool:
        """Whether a block must wait until it closes, since state could change how it begins."""
        return self.expects_state and block.kind == "call" and block.call.part is not None

    def begin(self, block: Block) -> bytes:
        """Open a block, and set its `around` if fragments are to follow."""
        return b""

    def fragment(self, block: Block, text: str) -> bytes:
        return encode(text).join(block.around) if block.around else b""

    def scored(self, block: Block, text: str, logprobs: tuple[TokenLogprob, ...]) -> bytes:
        """A fragment of text that has log probabilities."""
        self.lose("log probabilities", slot=block.slot)
        return self.fragment(block, text)

    def shows(self, media: ImageDelta | AudioDelta) -> bool:
        return False

    def audio(self, delta: AudioDelta) -> bytes:
        raise NotImplementedError

    def takes(self, block: Block, state: ContinuationDelta) -> bool:
        """Whether an open block can still carry this state."""
        return True

    def end(self, block: Block) -> bytes:
        return b""

    def closing(self) -> bytes:
        raise NotImplementedError

    def failure(self, error: ErrorDetail) -> bytes:
        raise NotImplementedError

    def whole(self) -> dict[str, Any]:
        """The finished answer, as a call without streaming returns it."""
        raise NotImplementedError

    def error_body(self, error: ErrorDetail) -> dict[str, Any]:
        raise NotImplementedError
