"""Collects another dialect's state while a stream is written, for `packed_state.py` to pack.

An upstream needs its signatures back on the next turn, but a client of another dialect has no field
for them. So they are packed into a string that the client does return, such as a call's id. With
them goes an outline of the answer's parts, by which the request reader puts each in its place.
"""

from collections.abc import Iterator

from lmwire.server.packed_state import PartOutline, pack_state
from lmwire.server.write_answer.blocks import Block
from lmwire.server.write_answer.format import StreamFormat
from lmwire.vocabulary.events import ContinuationDelta
from lmwire.vocabulary.parts import ContinuationState

# On Chat, thinking shares its slot with the text after it, and these may come after that text.
_OF_THINKING = ("thinking_signature", "redacted_thinking")


class StatePacker:
    """Follows an answer's blocks. Each `pack` describes those that changed since the last one."""

    def __init__(self, format: StreamFormat) -> None:
        self._format = format
        self._blocks: list[Block] = []
        self._latest: dict[int | None, int] = {}  # by slot, the position of its last block
        self._thinking: dict[int | None, int] = {}  # by slot, the position of its first thinking
        self._changed: set[int] = set()  # positions in `_blocks`
        self._is_due = False  # whether something changed that the upstream needs back

    def add_block(self, block: Block) -> None:
        """Note a block as it opens."""
        position = self._latest.get(block.slot)
        if position is not None and _is_placeholder(self._blocks[position]):
            # Its state came before it did, so it takes over from the block that held that.
            block.foreign_state += self._blocks[position].foreign_state
            self._blocks[position] = block
        else:
            position = self._latest[block.slot] = len(self._blocks)
            self._blocks.append(block)
        if block.kind == "thinking":
            self._thinking.setdefault(block.slot, position)
        self._changed.add(position)
        self._is_due |= bool(block.foreign_state)

    def close_block(self, block: Block) -> None:
        """Note that a block has all of its text."""
        # Some upstreams want unsigned thinking back too. That alone is not worth a longer call id.
        format = self._format
        if block.kind == "thinking" and not format.expects_state:
            self._is_due |= format.state_carrier != "call_id"

    def add_state(self, delta: ContinuationDelta, call: Block | None = None) -> None:
        """Keep state for its part. Give `call` if that is a call, which may not have opened yet."""
        slot = delta.part_index
        if call is None and (slot is None or slot not in self._latest):
            self.add_block(_placeholder(slot))
        positions = self._latest
        if delta.kind in _OF_THINKING and slot in self._thinking:
            positions = self._thinking
        block = call or self._blocks[positions[slot]]
        block.foreign_state.append(ContinuationState(delta.provider, delta.kind, delta.data))
        if slot in positions:
            self._changed.add(positions[slot])
            self._is_due = True

    def withdraw(self, slot: int) -> None:
        """Leave a part out of the next turn, even if it was packed already."""
        position = self._latest.get(slot)
        if position is not None:
            self._blocks[position] = _placeholder(slot)
            self._changed.add(position)
            self._is_due = True

    def pack(self) -> str:
        """What changed, as one string for the client to send back. Empty if nothing is due."""
        if not self._is_due:
            return ""
        outlines = {at: _outline(self._blocks[at]) for at in sorted(self._changed)}
        # A block that is still growing has to be described again.
        self._changed = {at for at in self._changed if _may_grow(self._blocks[at])}
        self._is_due = False
        return pack_state(self._format.make_id()[:8], outlines)

    def unpacked(self) -> Iterator[tuple[ContinuationState, int | None]]:
        """The state that still awaits `pack`, with its slot."""
        if self._is_due:
            for at in sorted(self._changed):
                block = self._blocks[at]
                yield from ((state, block.slot) for state in block.foreign_state)


def _placeholder(slot: int | None) -> Block:
    """A block that is never written. It holds the state of the message, or of an empty slot."""
    block = Block("server" if slot is None else "thinking", slot)
    block.closed = True
    return block


def _is_placeholder(block: Block) -> bool:
    return block.kind == "thinking" and not block.fragments


def _may_grow(block: Block) -> bool:
    return not block.closed and block.kind in ("text", "refusal", "thinking")


def _outline(block: Block) -> PartOutline:
    state = block.foreign_state
    if _is_placeholder(block) and any(each.kind == "message_id" for each in state):
        return PartOutline("text", state, length=0)  # OpenAI ties reasoning to an empty message too
    if block.kind == "thinking":
        return PartOutline("thinking", state, text=block.text)
    if block.kind == "call":
        return PartOutline("call", state, name=block.call.name or "")
    if block.kind in ("text", "refusal"):
        return PartOutline("text", state, length=len(block.text) if block.closed else None)
    if block.kind == "server":
        return PartOutline("message", state)
    return PartOutline("media", state)
