"""Keeps a tool call's fragments aside until the call is whole, so that it is judged as one."""

from typing import Any

from lmwire.vocabulary.errors import LimitError
from lmwire.vocabulary.events import ContinuationDelta, StreamDeltaEvent, ToolCallDelta
from lmwire.vocabulary.jsontext.arguments import ArgumentBuffer
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.parts import ToolCallPart


class HeldCall:
    """One call, and the events that will deliver it."""

    def __init__(self, slot: int, limits: Limits) -> None:
        self.slot = slot
        self.id: str | None = None
        self.name: str | None = None
        self.arguments = ArgumentBuffer()
        self.events: list[StreamDeltaEvent] = []  # its fragments, and its slot's state
        self.whole = False
        self.released = False  # its arguments have left, and only a new id or name is held
        self._limits = limits

    def add(self, delta: ToolCallDelta) -> None:
        self.id = delta.id or self.id
        self.name = delta.name or self.name
        self.arguments.pieces.append(delta.input)
        if not self.whole and self.name and (delta.name or "}" in delta.input):
            self.whole = self.arguments.is_whole() and self._parses()

    def input(self) -> dict[str, Any]:
        """The arguments of a call that is whole, or that belongs to a whole answer."""
        return self.arguments.parse(self._limits, may_be_cut=False)

    def part(self) -> ToolCallPart:
        """The call as the Response will have it."""
        return ToolCallPart(self.id or f"tool_call_{self.slot}", self.name or "", self.input())

    def rewrite(self, arguments: str) -> bool:
        """Deliver these arguments, with the present id and name. False if they are no object."""
        self.arguments = ArgumentBuffer()
        self.arguments.pieces.append(arguments)
        delta = ToolCallDelta("" if self.released else arguments, self.slot, self.id, self.name)
        state = [event for event in self.events if type(event.delta) is not ToolCallDelta]
        self.events = [StreamDeltaEvent(delta), *state]
        return self._parses()

    def _parses(self) -> bool:
        try:
            self.input()
        except (ValueError, LimitError):
            return False  # it will never be whole, and the answer will fail to assemble
        return True


class CallBuffer:
    """Calls come out in the order in which they began. Text does not wait for them."""

    def __init__(self, limits: Limits) -> None:
        self.held: dict[int, HeldCall] = {}
        self._calls: dict[int, HeldCall] = {}
        self._limits = limits

    def take(self, event: StreamDeltaEvent) -> bool:
        """Keep the event if it belongs to a call, and say whether it does."""
        delta = event.delta
        if type(delta) is ContinuationDelta and delta.part_index in self.held:
            self.held[delta.part_index].events.append(event)
            return True
        if type(delta) is not ToolCallDelta:
            return False
        slot = delta.part_index
        call = self._calls.get(slot)
        if call is None:
            call = self._calls[slot] = HeldCall(slot, self._limits)
        if call.whole:
            # More arguments can only be white space, or make the answer fail. But a new name
            # makes it another call, which must be judged again.
            if delta.id in (None, call.id) and delta.name in (None, call.name):
                return True
            delta = ToolCallDelta("", slot, delta.id, delta.name)
            event = StreamDeltaEvent(delta)
        call.add(delta)
        call.events.append(event)
        self.held[slot] = call
        return True

    def extend(self, event: StreamDeltaEvent, delta: ToolCallDelta) -> bool:
        """The fast path of `take`. True if it was only one more fragment, which ends no call."""
        call = self.held.get(delta.part_index)
        if call is None or call.whole or delta.id or delta.name or "}" in delta.input:
            return False
        call.arguments.pieces.append(delta.input)
        call.events.append(event)
        return True

    def first(self, answer_is_whole: bool) -> HeldCall | None:
        """The next call to judge, if it is ready. A call without arguments has to wait."""
        for call in self.held.values():
            return call if call.whole or answer_is_whole else None
        return None

    def pop(self, call: HeldCall) -> list[StreamDeltaEvent]:
        """The events of a call that has passed."""
        del self.held[call.slot]
        events, call.events = call.events, []
        call.released = True
        return events
