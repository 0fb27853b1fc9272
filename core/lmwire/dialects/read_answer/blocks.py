"""Numbered content blocks, as Anthropic's wire and Bedrock's both have them.

A block opens, grows and closes. Text is passed on as it comes. Signatures and provider-run blocks
are of use only when whole, so they wait for the close.

The hard case is a call that closes with no input. A tool with no parameters streams just that, and
so does a call that the token limit cut at its very start. It is held until the next block or the
stop reason shows which it was (LW-1).
"""

from typing import Any, TypeVar

import msgspec

from lmwire.dialects.read_answer.endings import call_cut, stream_cut
from lmwire.dialects.read_answer.fragments import Fragments
from lmwire.dialects.read_answer.reader import Reader
from lmwire.vocabulary.events import WITHDRAWN
from lmwire.vocabulary.jsontext.text import json_text
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.response import CUT_SHORT, MAYBE_CUT

F = TypeVar("F")


class BlockState(msgspec.Struct, eq=False):
    """What has arrived of one block."""

    slot: int
    server_block: dict[str, Any] | None = None  # provider-run, so no part
    server_input: list[str] = []
    call_id: str | None = None
    arguments: Fragments | None = None  # of a call
    opening_input: object = None  # the call's input, unless fragments follow
    signature: list[str] = []
    opening_signature: str | None = None  # likewise
    redacted: str | None = None
    citations: list[dict[str, Any]] = []  # that go back on the next turn
    image_format: str = "png"

    def is_call_without_input(self) -> bool:
        if self.arguments is None:
            return False
        return not (self.arguments.pieces or self.arguments.placeholder or self.opening_input)


class BlockReader(Reader[F]):
    """A reader for a wire that opens each block, sends its deltas, and closes it."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self.blocks: dict[int, BlockState] = {}  # by the wire's index
        self.restarted = False  # the start was repeated, so a reused index is a second answer
        self._open: dict[int, BlockState] = {}
        self._opened = 0
        self._last_slot = -1
        # A closed call with no input, which a token limit could yet explain.
        self._inputless: BlockState | None = None
        self._not_withdrawn: list[BlockState] = []
        self._cut: BlockState | None = None  # a call that is known not to be whole

    def open_block(self, index: int) -> BlockState:
        """Begin a block, in the next free slot."""
        if index in self.blocks:
            if self.restarted:
                raise self.spliced()
            self.tolerate("index", "a block takes the index of an earlier one")
            self.close_block(index)
        self.confirm_call()
        self._opened += 1
        # A block with no content takes no slot, but it is held, so it counts against the limit.
        self.reserve(self._opened - len(self.slots))
        self._last_slot = max(index, self._last_slot + 1)  # some gateways number every block 0
        block = self.blocks[index] = self._open[index] = BlockState(self._last_slot)
        self._not_withdrawn.append(block)
        return block

    def open_call(self, index: int, id: str | None, name: str | None, input: object) -> BlockState:
        """Begin a tool call, unless this only repeats the opening of the one at `index`."""
        earlier = self.blocks.get(index)
        if id and earlier and earlier.call_id == id and index not in self._open:
            raise self.spliced()  # the whole block is being sent again, and would run twice
        block = self._open.get(index)
        if block is not None and id and id == block.call_id and not self.restarted:
            self.tolerate("order", "a call's block is started twice")
        else:
            block = self.open_block(index)
            block.call_id, block.arguments = id, Fragments()
            self.call(block.slot, "", id, name)
        block.opening_input = input or block.opening_input
        return block

    def read_input(self, block: BlockState, fragment: object) -> None:
        """The next fragment of JSON text, or from some gateways the object itself."""
        if type(fragment) is not str:
            self.tolerate("wrong-type", "a fragment of a call's input is not a string")
            fragment = json_text(fragment)
        if block.server_block is not None:
            block.server_input.append(fragment)
        elif block.arguments is None:
            self.call(block.slot, fragment)  # its start is missing, so it fails for want of a name
        elif fragment:
            fresh = block.arguments.add(fragment, self.tolerate)
            if fresh:
                self.call(block.slot, fresh)

    def close_block(self, index: int) -> None:
        """End a block, and pass on what had to wait until it was whole."""
        block = self._open.pop(index, None)
        if block is None:
            return
        signature = "".join(block.signature) or block.opening_signature
        if block.citations and block.slot in self.slots:
            self.keep("citations", {"citations": block.citations}, block.slot)
        if block.server_block is not None:
            self._keep(block, block.server_block)
        elif block.redacted:
            self.keep("redacted_thinking", {"data": block.redacted}, block.slot)
        elif signature:
            if block.slot not in self.slots:
                self.thinking(block.slot, "")  # MAP-7.11: hidden thinking is an empty part
            self.keep("thinking_signature", {"signature": signature}, block.slot)
        elif block.arguments and not block.arguments.pieces:
            self._inputless = block
            if block.opening_input or block.arguments.placeholder:
                self.confirm_call()

    def cut_block(self, index: int) -> None:
        """The wire says that a block is not whole. Its text stands, and a call cannot."""
        block = self._open.pop(index, None)
        if block is None:
            return
        if block.arguments:
            self._cut = block
        elif block.server_block is not None:
            self.skip(f"content[{block.slot}]", "unfinished provider-run call")

    def close_blocks(self) -> None:
        for index in list(self._open):
            self.close_block(index)

    def withdraw_blocks(self) -> None:
        """The calls so far must not be run, and the signed thinking must not be sent back."""
        self.close_blocks()
        self._inputless = self._cut = None
        for block in self._not_withdrawn:
            if block.arguments or block.signature or block.opening_signature or block.redacted:
                self.keep(WITHDRAWN, {}, block.slot)
        self._not_withdrawn.clear()

    def confirm_call(self) -> None:
        """The model went on after a call that had no fragments, so its input is whole."""
        block, self._inputless = self._inputless, None
        if block and block.arguments and not block.arguments.pieces:
            self.call(block.slot, block.opening_input or {})

    def stop(self, word: str | None) -> None:
        """The end of the message. Its stop reason closes every block, if it has one."""
        if word:
            self.finish(word)
        if self.finish_reason is None:
            return
        for index, block in list(self._open.items()):
            if block.is_call_without_input():
                self.cut_block(index)  # a call with no arguments would have been closed
        self.close_blocks()
        if self.finish_reason not in MAYBE_CUT:
            self.confirm_call()

    def stop_stream(self) -> None:
        """The wire's terminator. Without a stop reason, it cannot close a block."""
        if self.finish_reason is None and self._open:
            raise stream_cut("the stream ended inside a block, with no stop reason")
        self.close_blocks()
        self.terminate()

    def stop_body(self, word: str | None) -> None:
        """The end of a non-streamed body, where a call that was cut is still valid JSON."""
        index = len(self.blocks) - 1
        last = self.blocks.get(index)
        if word:
            self.finish(word)
        if last and last.arguments and self.finish_reason in CUT_SHORT:
            self.cut_block(index)
        self.close_blocks()
        self.confirm_call()
        self.terminate()

    def is_settled(self) -> bool:
        return bool(self.blocks) and not self._open

    def close(self) -> None:
        self.close_blocks()
        if self._cut:  # only now, so that the partial has the usage and the finish reason
            raise call_cut(self._cut.slot, retryable=self.finish_reason in ("stop", "tool_call"))

    def input_holder(self, server_block: dict[str, Any]) -> dict[str, Any]:
        """The object in a provider-run block that has the `input` key."""
        return server_block

    def _keep(self, block: BlockState, server_block: dict[str, Any]) -> None:
        """Put a provider-run block together as a whole body would have it (LW-19)."""
        text = "".join(block.server_input)
        if text:
            try:
                self.input_holder(server_block)["input"] = msgspec.json.decode(text)
            except msgspec.DecodeError:
                self.skip(f"content[{block.slot}]", "unfinished provider-run call")
                return
        self.keep_block(server_block)
