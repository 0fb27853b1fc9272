"""Tool calls as they arrive, and the moment at which each is whole."""

from contextlib import suppress
from typing import Any

from lmwire.vocabulary.errors import LimitError
from lmwire.vocabulary.events import WITHDRAWN, StreamDeltaEvent, StreamEndEvent, ToolCallDelta
from lmwire.vocabulary.jsontext.arguments import ArgumentBuffer
from lmwire.vocabulary.jsontext.partial import PartialJson
from lmwire.vocabulary.limits import DEFAULT_LIMITS, Limits
from lmwire.vocabulary.parts import ToolCallPart
from lmwire.vocabulary.response import MAYBE_CUT


class LiveCall:
    """One call so far. `part` is None until the call is whole."""

    def __init__(self, part_index: int, limits: Limits) -> None:
        self.part_index = part_index
        self.id: str | None = None
        self.name: str | None = None
        self.part: ToolCallPart | None = None
        self._arguments = ArgumentBuffer()
        self.fragments = self._arguments.pieces
        self._limits = limits
        self._judged = False
        self._view: PartialJson | None = None
        self._viewed = 0

    @property
    def is_object(self) -> bool | None:
        """Whether the arguments open with a brace. None until their first character has come."""
        return self._arguments.is_object()

    @property
    def json(self) -> PartialJson:
        """The arguments so far. They are parsed only for callers who look."""
        view = self._view = self._view or PartialJson(self._limits)
        fresh, self._viewed = self.fragments[self._viewed :], len(self.fragments)
        with suppress(ValueError):  # the view stands still, and the stream fails at its end
            view.feed("".join(fresh))
        return view

    @property
    def input(self) -> dict[str, Any]:
        """For display only: act on `part`."""
        if self.part is not None:
            return self.part.input
        return (self.is_object and self.json.value) or {}

    def add(self, delta: ToolCallDelta) -> bool:
        """Take a fragment. True if that made the call whole."""
        self.id, self.name = delta.id or self.id, delta.name or self.name
        arguments, text = self._arguments, delta.input
        if text.strip(" \t\r\n") or (text and not arguments.is_closed()):
            arguments.pieces.append(text)
        if arguments.is_whole():
            return self.judge(may_be_cut=True)
        self.part = None  # if the object had closed, there was more after all
        return False

    def judge(self, *, may_be_cut: bool) -> bool:
        """Parse the arguments, once. True if that made the call whole."""
        if self._judged or self.name is None:
            return False
        self._judged = True
        with suppress(ValueError, LimitError):
            input = self._arguments.parse(self._limits, may_be_cut=may_be_cut)
            self.part = ToolCallPart(self.id or f"tool_call_{self.part_index}", self.name, input)
        return self.part is not None


class ToolCallTracker:
    """`push` a stream's events. `calls` has each call so far, by its `part_index`."""

    def __init__(self, limits: Limits = DEFAULT_LIMITS) -> None:
        self.calls: dict[int, LiveCall] = {}
        self._limits = limits
        self._last = 0  # the only slot that a token limit can have cut

    def push(self, event: object) -> list[ToolCallPart]:
        """The calls that this event made whole. Each is returned once, and a broken one never."""
        whole: list[LiveCall] = []
        if isinstance(event, StreamDeltaEvent) and (slot := event.delta.part_index) is not None:
            self._last = max(self._last, slot)
            if isinstance(event.delta, ToolCallDelta):
                if slot not in self.calls:
                    self.calls[slot] = LiveCall(slot, self._limits)
                whole = [self.calls[slot]] if self.calls[slot].add(event.delta) else []
            elif event.delta.type == "continuation" and event.delta.kind == WITHDRAWN:
                self.calls.pop(slot, None)
        elif isinstance(event, StreamEndEvent) and event.finish_reason != "error":
            cut = self._last if event.finish_reason in MAYBE_CUT else None
            whole = [call for at, call in self.calls.items() if call.judge(may_be_cut=at == cut)]
        return [call.part for call in whole if call.part]
