"""Gives a call the caller's own name for its tool, where `prepare` had to respell that."""

from collections.abc import Iterable

from msgspec.structs import replace

from lmwire.pipeline.stage import Flow, Stage, Step
from lmwire.vocabulary.events import StreamDeltaEvent, ToolCallDelta
from lmwire.vocabulary.response import Adaptation


def own_names(adaptations: Iterable[Adaptation]) -> dict[str, str]:
    """The caller's name for each name that was sent in its place, going by the record."""
    return {
        each.applied: each.asked
        for each in adaptations
        if each.action == "substituted" and each.field == f"tools[{each.asked}].name"
    }


class ToolNameStage(Stage):
    """Comes before the guards, so that they too see the names that the caller knows."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names

    def feed(self, events: list[Flow]) -> Step:
        return [self._renamed(event) for event in events], None

    def _renamed(self, event: Flow) -> Flow:
        if type(event) is not StreamDeltaEvent or type(event.delta) is not ToolCallDelta:
            return event
        if event.delta.name not in self._names:
            return event
        return replace(event, delta=replace(event.delta, name=self._names[event.delta.name]))
