"""Turns deltas, which may interleave, into blocks that follow one another.

    in:    text(0)  call(1) '{"a"'  call(2) '{}'  call(1) ':1}'  signature(2)
    out:   [text 0]  [call 1: '{"a"', ':1}']  [call 2: '{}', with its signature]

Every wire can carry an answer in that form, so a format never sees two open blocks. Deltas pass
through a `CallQueue`, which holds back whatever follows an unfinished call. Whatever cannot be
written is reported with `format.lose`, and is never dropped in silence.
"""

from lmwire.server.write_answer.blocks import Block, CallQueue, Kind
from lmwire.server.write_answer.format import StreamFormat
from lmwire.server.write_answer.packer import StatePacker
from lmwire.vocabulary.events import (
    AudioDelta,
    ContinuationDelta,
    Delta,
    ImageDelta,
    TextDelta,
    ThinkingDelta,
    ToolCallDelta,
)

_LONGEST_LATE = 500  # characters: more than the word or the sentence that a guard holds back


class BlockSequencer:
    """Writes blocks in a format, and collects the frames in `output`.

    A block begins with its first content. It closes only when the next one opens, because state
    such as a signature arrives after the content that it belongs to.
    """

    def __init__(self, format: StreamFormat, packer: StatePacker | None, guarded: bool) -> None:
        self.queue = CallQueue()
        self.output: list[bytes] = []
        self.streaming: Block | None = None  # the open block, if its fragments can go straight out
        self.has_refused = False
        self._format = format
        self._packer = packer
        self._open: Block | None = None
        self._slots: set[int] = set()  # that have had a block
        self._call_ids: set[str] = set()
        self._ended = False
        self._must_end_on_text = guarded and format.state_carrier == "thinking"
        self._late: list[ThinkingDelta] = []  # it is written only if more content follows

    def add(self, delta: Delta) -> None:
        """Take a delta, and write what is ready. A call must be in `queue` already."""
        self.streaming = None
        if delta.type == "continuation":
            self._add_state(delta)
        elif delta.type != "tool_call":
            self.queue.waiting.append(delta)
        self._write_ready()

    def extend(self, delta: Delta) -> bytes | None:
        """The fast path: the frame of a delta that only continues the open block, or else None."""
        block = self.streaming
        if block is None or delta.part_index != block.slot:
            return None
        if type(delta) is TextDelta:
            if delta.logprobs or delta.refusal:
                return None
        elif type(delta) is ToolCallDelta and _only_continues(block, delta):
            return self._format.fragment(block, block.add_arguments(delta.input))
        elif type(delta) is not ThinkingDelta:
            return None
        if delta.type != block.kind:
            return None
        block.fragments.append(delta.text)
        return self._format.fragment(block, delta.text) if delta.text else b""

    def withdraw(self, slot: int) -> bool:
        """Drop a part that the provider took back. False for a call that the client has seen."""
        self.streaming = None
        call = self.queue.calls.get(slot)
        if call:
            if call.index is not None:
                self._open = None  # it must not be seen to close
                self.queue.waiting.clear()
                return False
            del self.queue.calls[slot]
            if call in self.queue.waiting:
                self.queue.waiting.remove(call)
            if call is self._open:
                self._open = None
        if self._packer:
            self._packer.withdraw(slot)
        return True

    def flush(self) -> None:
        """No more deltas will come: write all that is whole, but leave the last block open."""
        self._ended = True
        self._write_ready()

    def finish(self, *, will_continue: bool) -> None:
        """Close the last block. `will_continue` says that the model's turn is not over."""
        if will_continue:
            self._write_late()
        elif self._late:  # Claude Code takes an answer's last block for its text
            why = "the turn is over, and it would have to follow the text"
            self._format.lose("the end of the thinking", why, slot=self._late[0].part_index)
        self._close_block()
        if self._packer is None:
            return
        if self._format.state_carrier != "thinking":
            self._format.packed_state = self._packer.pack()
        elif will_continue:
            self._write_packed_state(self._packer.pack())
        else:  # some agents take an answer's last block for its text
            for state, slot in self._packer.unpacked():
                why = "the turn is over, and it would have to follow the text"
                self._format.lose(f"{state.provider} {state.kind}", why, slot=slot)

    def fail(self) -> None:
        """Write what was whole and only being held back, and leave the rest open."""
        self.flush()
        self._write_late()
        block, self.streaming = self._open, None
        if block and (block.kind == "call" or block.index is None):
            self._close_block()
        if any(item is not block for item in self.queue.waiting):
            what = "an unfinished tool call, or what waited behind one"
            self._format.lose(what, "the stream failed")

    def _write_ready(self) -> None:
        format = self._format
        # With nothing else to tell this response from the last, a call's id needs the final usage.
        can_make_ids = bool(format.id) or self._ended or not format.needs_call_ids
        for item in self.queue.release(can_make_ids=can_make_ids):
            if self._must_end_on_text and self._is_put_off(item):
                continue
            if isinstance(item, Block):
                self._write_call(item)
            elif item.type == "text" or item.type == "thinking":
                self._write_text(item)
            elif item.type == "citation":
                self._block_for("text", item.part_index).citations.append(item)
            elif item.type == "continuation":
                self._write_state(item)
            elif item.type == "image" or item.type == "audio":
                self._write_media(item)
        # The fast path must not overtake anything that is waiting.
        if self.queue.waiting and self.queue.waiting[0] is not self.streaming:
            self.streaming = None

    def _is_put_off(self, item: Block | Delta) -> bool:
        """Keep back a short end of thinking that comes after text, until other content follows."""
        follows_text = self._open is not None and self._open.kind == "text"
        if isinstance(item, ThinkingDelta) and follows_text and item.part_index in self._slots:
            if sum(len(each.text) for each in (*self._late, item)) <= _LONGEST_LATE:
                self._late.append(item)
                return True
        elif isinstance(item, ContinuationDelta) and not self._has_field_for(item):
            return False
        self._write_late()
        return False

    def _write_late(self) -> None:
        late, self._late = self._late, []
        for delta in late:
            self._write_text(delta)

    # Opening and closing blocks

    def _block_for(self, kind: Kind, slot: int | None) -> Block:
        """The open block if it is this one, or else a new one in its place."""
        block = self._open
        if block is None or block.kind != kind or block.slot != slot:
            block = Block(kind, slot)
            self._switch_to(block)
        return block

    def _switch_to(self, block: Block) -> None:
        if block is self._open:
            return
        if self._packer:
            self._packer.add_block(block)
        self._close_block()
        self._open = block
        if block.slot is not None:
            self._slots.add(block.slot)

    def _close_block(self) -> None:
        block, self._open, self.streaming = self._open, None, None
        if block is None or (block.kind == "call" and block.call.part is None):
            return  # an unfinished call must not be seen to close
        block.closed = True
        # A block that was waiting begins now. One that has nothing at all is never written.
        if block.fragments or block.state or block.citations or block.kind == "image":
            self._send(block)
        if block.index is None:
            return
        if self._packer:
            self._packer.close_block(block)
            if self._format.state_carrier in (block.kind, "part"):
                block.packed_state = self._packer.pack()
        self.output.append(self._format.end(block))

    def _send(self, block: Block) -> None:
        """Begin the block if need be, and write the fragments that have been waiting."""
        if block.index is None:
            if block.kind == "call":
                self._prepare_call(block)
            self._begin(block)
        elif block.kind != "call":
            return  # text that has begun goes out as it comes, so none of it is waiting
        text = "".join(block.fragments[block.fragments_sent :])
        if text:
            self.output.append(self._format.fragment(block, text))
        block.fragments_sent = len(block.fragments)

    def _begin(self, block: Block) -> None:
        block.index = len(self._format.blocks)
        self._format.blocks.append(block)
        self.output.append(self._format.begin(block))

    # Content

    def _write_call(self, block: Block) -> None:
        """Write what has come of a call. A whole one may wait for state, such as a signature."""
        format = self._format
        self._switch_to(block)
        item = format.call_items.get(block.call.name or "")
        if item:  # the client declared this tool as something other than a function
            block.state.setdefault("call_item", item)
        is_whole = block.call.part is not None
        has_begun = block.index is not None
        awaits_foreign_state = is_whole and self._packer is not None
        # A carrier of any kind takes its state as it ends, so it can begin without.
        state_comes_first = awaits_foreign_state and format.state_carrier != "part"
        if has_begun or not (state_comes_first or format.must_wait(block)):
            self._send(block)
            if not is_whole:
                self.streaming = block
        # With no state to come, closing it now lets the client run it sooner.
        if is_whole and not (format.expects_state or awaits_foreign_state):
            self._close_block()

    def _prepare_call(self, block: Block) -> None:
        """Fix a call's name and id, and send on the state that must not come after it."""
        format = self._format
        block.name, block.id = block.call.name or "", block.upstream_id or ""
        # Clients match results by id, and Gemini's and Ollama's calls often have none.
        if not block.id or block.id in self._call_ids:
            block.id = "call_" + format.make_id(block.slot, block.name, block.text, format.usage)
        self._call_ids.add(block.id)
        if self._packer and format.state_carrier == "thinking":
            self._write_packed_state(self._packer.pack())
        elif self._packer and format.state_carrier == "call_id":
            block.packed_state = self._packer.pack()

    def _write_text(self, delta: TextDelta | ThinkingDelta) -> None:
        format = self._format
        kind: Kind = delta.type
        logprobs = delta.logprobs if delta.type == "text" else ()
        if delta.type == "text" and delta.refusal:
            self.has_refused = True
            if format.has_refusals:
                kind = "refusal"
            else:
                format.lose("a refusal", "written as plain text", slot=delta.part_index)
        block = self._block_for(kind, delta.part_index)
        if not delta.text and not logprobs:
            return
        if not format.must_wait(block):
            self._send(block)
            if logprobs:
                self.output.append(format.fragment_with_logprobs(block, delta.text, logprobs))
            else:
                self.output.append(format.fragment(block, delta.text))
            self.streaming = block
        block.fragments.append(delta.text)
        block.logprobs += logprobs

    def _write_media(self, delta: ImageDelta | AudioDelta) -> None:
        if not (delta.data or delta.url or delta.file_id):
            return
        if not self._format.accepts_media(delta):
            why = "the target cannot carry it in this form"
            self._format.lose(delta.type, why, slot=delta.part_index)
        elif delta.type == "image":
            self._block_for("image", delta.part_index).image = delta  # it replaces any preview
        else:
            block = self._block_for("audio", delta.part_index)
            self._send(block)
            block.audio.append(delta)
            self.output.append(self._format.audio(delta))

    # Continuation state

    def _add_state(self, state: ContinuationDelta) -> None:
        """A call takes its state at once, since that may decide how the call begins."""
        if state.kind == "origin":  # the decoder's note on the model, which no wire carried
            return
        if state.kind == "citations" and not self._has_field_for(state):
            self._lose_state(state, "it is long, and no next turn fails without it")
            return
        call = None if state.part_index is None else self.queue.calls.get(state.part_index)
        if self._has_field_for(state):
            if call is not None and "call" in self._format.part_state.get(state.kind, ()):
                self._attach(call, state)
            else:
                self.queue.waiting.append(state)
        elif self._packer is None:
            self._lose_state(state, "the dialect has no field for it")
        elif call is not None:
            self._packer.add_state(state, call)
        else:
            self.queue.waiting.append(state)

    def _has_field_for(self, state: ContinuationDelta) -> bool:
        return state.provider == self._format.label and state.kind not in self._format.packed_kinds

    def _write_state(self, state: ContinuationDelta) -> None:
        if self._packer and not self._has_field_for(state):
            self._packer.add_state(state)
        elif state.part_index is None:
            self._write_message_state(state)
        else:
            self._write_part_state(state)

    def _write_message_state(self, state: ContinuationDelta) -> None:
        """A provider-run block is written in its place. Other state waits for the last frames."""
        format = self._format
        if state.kind not in format.message_state or state.kind in format.state:
            self._lose_state(state, "the message has no place for it")
        elif state.kind == "server_block":
            if state.data.get("before", len(self._slots)) < len(self._slots):
                self._lose_state(state, "written, but after parts that it preceded")
            self._block_for("server", None).state = {"block": state.data["block"]}
            self._close_block()
        else:
            format.state[state.kind] = state.data

    def _write_part_state(self, state: ContinuationDelta) -> None:
        """State goes on its own block if that is still open, or else on an empty one."""
        slot, block = state.part_index, self._open
        kinds = self._format.part_state.get(state.kind, ())
        if block is not None and block.slot == slot and block.kind in kinds:
            self._attach(block, state)
        elif kinds and kinds[0] != "call":  # an empty call cannot be made up
            if slot in self._slots:
                self._lose_state(state, "it came late, so it is written on an empty part")
            self._attach(self._block_for(kinds[0], slot), state)
        else:
            self._lose_state(state, "no open part can carry it")

    def _write_packed_state(self, packed: str) -> None:
        """Write a thinking block that has no text, only to carry state."""
        if packed:
            block = Block("thinking", None)
            block.packed_state, block.closed = packed, True
            self._begin(block)
            self.output.append(self._format.end(block))

    def _attach(self, block: Block, state: ContinuationDelta) -> None:
        # A block has room for one state of each kind. The same one again does no harm.
        is_taken = block.state.get(state.kind, state.data) != state.data
        if block.closed or is_taken or not self._format.accepts_state(block, state):
            self._lose_state(state, "its part was already written")
        else:
            block.state[state.kind] = state.data

    def _lose_state(self, state: ContinuationDelta, why: str) -> None:
        self._format.lose(f"{state.provider} {state.kind}", why, slot=state.part_index)


def _only_continues(block: Block, delta: ToolCallDelta) -> bool:
    """Whether a fragment can neither end the open call nor change its name or id."""
    if block.kind != "call" or not delta.input.strip() or "}" in delta.input:
        return False
    return delta.name in (None, block.call.name) and delta.id in (None, block.call.id)
