"""Lays deltas out as blocks that follow one another, which every wire can carry."""

from lmwire.kit.writing.blocks import Block, CallQueue, Kind
from lmwire.kit.writing.spelling import Spelling
from lmwire.vocabulary.events import (
    AudioDelta,
    ContinuationDelta,
    Delta,
    ImageDelta,
    TextDelta,
    ThinkingDelta,
)


class Layout(Spelling):
    """A block begins with its first content, and closes when the next opens: state comes last."""

    def __init__(self, id: str | None, model: str | None, created: int) -> None:
        super().__init__(id, model, created)
        self.queue = CallQueue()
        self.out: list[bytes] = []
        self.flowing: Block | None = None  # the open block, if its text can go straight out
        self._open: Block | None = None
        self._slots: set[int | None] = set()

    def drain(self) -> bytes:
        data, self.out = b"".join(self.out), []
        return data

    def place(self, delta: Delta) -> None:
        self.flowing = None
        if delta.type == "continuation":
            self._place_state(delta)
        elif delta.type != "tool_call":
            self.queue.waiting.append(delta)
        self.release()

    def release(self) -> None:
        for item in self.queue.release():
            if isinstance(item, Block):
                self._write_call(item)
            elif item.type == "text" or item.type == "thinking":
                self._write_text(item)
            elif item.type == "citation":
                self._block("text", item.part_index).citations.append(item)
            elif item.type == "continuation":
                self._write_state(item)
            elif item.type != "tool_call":
                self._write_media(item)
        if self.queue.waiting:
            self.flowing = None

    def close_block(self) -> None:
        block, self._open, self.flowing = self._open, None, None
        if block is None or (block.kind == "call" and block.call.part is None):
            return  # an unfinished call must not be seen to close
        block.closed = True
        if block.pieces or block.state or block.citations or block.kind == "image":
            self._send(block)
        if block.index is not None:
            self.out.append(self.end(block))

    def abandon(self) -> None:
        """The stream has failed: send what was only being held back, and leave the rest open."""
        block, self.flowing = self._open, None
        if block and (block.kind == "call" or block.index is None):
            self.close_block()
        if any(item is not block for item in self.queue.waiting):
            self.lose("an unfinished tool call, or what waited behind one", "the stream failed")

    def _block(self, kind: Kind, slot: int | None) -> Block:
        block = self._open
        if block is None or block.kind != kind or block.slot != slot:
            block = self._switch(Block(kind, slot))
        return block

    def _switch(self, block: Block) -> Block:
        if block is not self._open:
            self.close_block()
            self._open = block
            self._slots.add(block.slot)
        return block

    def _send(self, block: Block) -> None:
        """Begin the block if need be, and write the pieces that have been waiting."""
        if block.index is None:
            block.index = len(self.blocks)
            self.blocks.append(block)
            if block.kind == "call":
                block.id = block.call.id or f"tool_call_{block.slot}"
                block.name = block.call.name or ""
            self.out.append(self.begin(block))
        elif block.kind != "call":
            return
        if text := "".join(block.pieces[block.sent :]):
            self.out.append(self.fragment(block, text))
        block.sent = len(block.pieces)

    def _write_call(self, block: Block) -> None:
        self._switch(block)
        if block.index is not None or not self.holds(block):
            self._send(block)
        if block.call.part is not None and not self.expects_state:
            self.close_block()

    def _write_text(self, delta: TextDelta | ThinkingDelta) -> None:
        kind: Kind = delta.type
        logprobs = delta.logprobs if delta.type == "text" else ()
        if delta.type == "text" and delta.refusal:
            kind = "refusal" if self.has_refusals else "text"
            if kind == "text":
                self.lose("a refusal", "written as plain text", slot=delta.part_index)
        block = self._block(kind, delta.part_index)
        if not delta.text and not logprobs:
            return
        if not self.holds(block):
            self._send(block)
            if logprobs:
                self.out.append(self.scored(block, delta.text, logprobs))
            else:
                self.out.append(self.fragment(block, delta.text))
            self.flowing = block
        block.pieces.append(delta.text)
        block.logprobs += logprobs

    def _write_media(self, delta: ImageDelta | AudioDelta) -> None:
        if not (delta.data or delta.url or delta.file_id):
            return
        if not self.shows(delta):
            self.lose(delta.type, "the target cannot carry it in this form", slot=delta.part_index)
        elif delta.type == "image":
            self._block("image", delta.part_index).image = delta  # it replaces any preview
        else:
            block = self._block("audio", delta.part_index)
            self._send(block)
            block.audio.append(delta)
            self.out.append(self.audio(delta))

    def _place_state(self, state: ContinuationDelta) -> None:
        """A call takes its state at once, since that may decide how the call begins."""
        call = None if state.part_index is None else self.queue.blocks.get(state.part_index)
        if state.provider != self.label:
            self._lose_state(state, "it belongs to another dialect")
        elif call is not None and "call" in self.part_state.get(state.kind, ()):
            self._attach(call, state)
        else:
            self.queue.waiting.append(state)

    def _write_state(self, state: ContinuationDelta) -> None:
        slot, block = state.part_index, self._open
        carriers = self.part_state.get(state.kind, ()) if slot is not None else ()
        of_message = slot is None and state.kind in self.message_state
        if of_message and state.kind == "server_block":
            self._write_server_block(state)
        elif of_message and state.kind not in self.state:
            self.state[state.kind] = state.data
        elif block is not None and block.slot == slot and block.kind in carriers:
            self._attach(block, state)
        elif carriers and carriers[0] != "call":
            if slot in self._slots:
                self._lose_state(state, "it came late, so it is written on an empty part")
            self._attach(self._block(carriers[0], slot), state)
        else:
            self._lose_state(state, "no open part can carry it")

    def _write_server_block(self, state: ContinuationDelta) -> None:
        if state.data.get("before", len(self._slots)) < len(self._slots) - (None in self._slots):
            self._lose_state(state, "written, but after parts that it preceded")
        self._switch(Block("server", None)).state = {"block": state.data["block"]}
        self.close_block()

    def _attach(self, block: Block, state: ContinuationDelta) -> None:
        taken = block.state.get(state.kind, state.data) != state.data
        if block.closed or taken or not self.takes(block, state):
            self._lose_state(state, "its part was already written")
        else:
            block.state[state.kind] = state.data

    def _lose_state(self, state: ContinuationDelta, why: str) -> None:
        self.lose(f"{state.provider} {state.kind}", why, slot=state.part_index)
