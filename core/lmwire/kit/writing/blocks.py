"""Blocks: the runs of one kind of content that a writer sends, one after another."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Raw

from lmwire.jsontext.tracker import LiveCall
from lmwire.kit.writing.frames import encode
from lmwire.vocabulary.events import AudioDelta, CitationDelta, Delta, ImageDelta
from lmwire.vocabulary.response import TokenLogprob

# A "server" block is provider-run activity, which goes out as it came in.
Kind = Literal["text", "refusal", "thinking", "call", "image", "audio", "server"]


class Block:
    def __init__(self, kind: Kind, slot: int | None) -> None:
        self.kind, self.slot = kind, slot
        self.index: int | None = None  # among the blocks written; None until it has begun
        self.closed = False
        self.pieces: list[str] = []
        self.sent = 0  # pieces, as counted while the block is held back
        self.around: list[bytes] = []  # a fragment's frame, cut where the fragment goes
        self.state: dict[str, dict[str, Any]] = {}  # by kind
        self.citations: list[CitationDelta] = []
        self.logprobs: list[TokenLogprob] = []
        self.image = ImageDelta()
        self.audio: list[AudioDelta] = []
        self.id = self.name = ""  # a call's, as written
        self.call: LiveCall

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def input(self) -> dict[str, Any]:
        assert self.call.part is not None
        return self.call.part.input

    @property
    def raw_input(self) -> Raw:
        """A call's arguments on one line. Parsing and encoding them could round a number."""
        text = self.text.replace("\n", " ").replace("\r", " ")
        return Raw(text.encode(errors="backslashreplace"))


class CallQueue:
    """Keeps each call in one piece: whatever follows a call waits until that is whole."""

    def __init__(self) -> None:
        self.waiting: deque[Block | Delta] = deque()
        self.blocks: dict[int, Block] = {}

    def add_call(self, call: LiveCall) -> None:
        if call.part_index not in self.blocks:
            block = self.blocks[call.part_index] = Block("call", call.part_index)
            block.call, block.pieces = call, call.fragments
            self.waiting.append(block)

    def release(self) -> Iterator[Block | Delta]:
        """What can be written now. An unfinished call comes again as it grows."""
        while self.waiting:
            head = self.waiting[0]
            if isinstance(head, Block):
                call = head.call
                if call.part is None:
                    # Until its arguments begin, a call's name may still be growing.
                    if call.id and call.name and call.is_object:
                        yield head
                    return
                if not call.is_object:
                    head.pieces = [encode(call.part.input).decode()]
            yield self.waiting.popleft()
