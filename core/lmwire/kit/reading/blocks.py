"""Numbered content blocks, as Anthropic's wire and Bedrock's both have them."""

from typing import Any, TypeVar

import msgspec

from lmwire.errors import StreamAssemblyError
from lmwire.jsontext.text import json_text
from lmwire.kit.reading.fragments import Fragments
from lmwire.kit.reading.reader import Reader
from lmwire.limits import Limits
from lmwire.vocabulary.response import CUT_SHORT

F = TypeVar("F")


class Block:
    def __init__(self, slot: int) -> None:
        self.slot = slot
        self.kept: dict[str, Any] | None = None  # provider-run, so it yields no part
        self.kept_input: list[str] = []
        self.call_id: str | None = None
        self.arguments: Fragments | None = None  # of a call
        self.opening_input: Any = None  # the call's input, unless fragments follow
        self.signature: list[str] = []
        self.opening_signature: str | None = None  # likewise
        self.redacted: str | None = None
        self.image_format = "png"


class BlockReader(Reader[F]):
    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self.blocks: dict[int, Block] = {}
        self.restarted = False  # the start was repeated, so a reused index is a second answer
        self._open: dict[int, Block] = {}
        self._opened = 0
        self._top = -1
        self._bare: Block | None = None  # a closed call with no input, which a cut could explain
        self._cut: Block | None = None

    def open_block(self, index: int) -> Block:
        if index in self.blocks:
            if self.restarted:
                raise self.spliced()
            self.close_block(index)  # some gateways number every block 0
        self.confirm_call()
        self._opened += 1
        self.reserve(self._opened - len(self.slots))
        self._top = max(index, self._top + 1)
        block = self.blocks[index] = self._open[index] = Block(self._top)
        return block

    def open_call(self, index: int, id: str | None, name: str | None, input: Any) -> Block:
        block = self._open.get(index)
        if block is None or self.restarted or not id or id != block.call_id:  # else said again
            block = self.open_block(index)
            block.call_id, block.arguments = id, Fragments()
            self.call(block.slot, "", id, name)
        block.opening_input = input or block.opening_input
        return block

    def read_input(self, block: Block, fragment: Any) -> None:
        """The next fragment of JSON text, or from some gateways the object itself."""
        if type(fragment) is not str:
            fragment = json_text(fragment)
        if block.kept is not None:
            block.kept_input.append(fragment)
        elif fragment and (block.arguments is None or (fragment := block.arguments.add(fragment))):
            self.call(block.slot, fragment)

    def close_block(self, index: int) -> None:
        if (block := self._open.pop(index, None)) is None:
            return
        if block.kept is not None:
            self._keep(block, block.kept)
        elif block.redacted:
            self.keep("redacted_thinking", {"data": block.redacted}, block.slot)
        elif signature := "".join(block.signature) or block.opening_signature:
            if block.slot not in self.slots:
                self.thinking(block.slot, "")  # MAP-7.11: hidden thinking is an empty part
            self.keep("thinking_signature", {"signature": signature}, block.slot)
        elif block.arguments and not block.arguments.pieces:
            self._bare = block
            if block.opening_input or block.arguments.placeholder:
                self.confirm_call()

    def cut_block(self, index: int) -> None:
        """The wire says that a block is not whole. Its text stands, and a call cannot."""
        if (block := self._open.pop(index, None)) is None:
            return
        if block.arguments:
            self._cut = block
        elif block.kept is not None:
            self.skip(f"content[{block.slot}]", "unfinished provider-run call")

    def close_blocks(self) -> None:
        for index in list(self._open):
            self.close_block(index)

    def confirm_call(self) -> None:
        """The model went on after a call that had no fragments, so its input is whole."""
        block, self._bare = self._bare, None
        if block and block.arguments and not block.arguments.pieces:
            self.call(block.slot, block.opening_input or {})

    def stop(self, word: str) -> None:
        """The wire's stop reason, which closes every block."""
        self.close_blocks()
        self.finish(word)
        if self.finish_reason not in CUT_SHORT:
            self.confirm_call()

    def stop_body(self, word: str | None) -> None:
        """The end of a non-streamed body, where a call that was cut is still valid JSON."""
        last = self.blocks.get(index := len(self.blocks) - 1)
        if word:
            self.finish(word)
        if last and last.arguments and self.finish_reason == "length":
            self.cut_block(index)
        self.close_blocks()
        self.confirm_call()
        self.terminate()

    def is_settled(self) -> bool:
        return bool(self.blocks) and not self._open

    def close(self) -> None:
        self.close_blocks()
        if cut := self._cut:  # only now, so that the partial has the usage and the finish reason
            message = f"the arguments of the tool call at part {cut.slot} are cut off"
            raise StreamAssemblyError(message, rule="LW-1", part_index=cut.slot)

    def input_holder(self, kept: dict[str, Any]) -> dict[str, Any]:
        """The object in a provider-run block that has the `input` key."""
        return kept

    def _keep(self, block: Block, kept: dict[str, Any]) -> None:
        if text := "".join(block.kept_input):
            try:
                self.input_holder(kept)["input"] = msgspec.json.decode(text)
            except msgspec.DecodeError:
                return self.skip(f"content[{block.slot}]", "unfinished provider-run call")
        return self.keep_block(kept)
