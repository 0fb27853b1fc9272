"""The stage that stops a tool call whose arguments run away.

Every other guard waits for a call to be whole, which such a call never is.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from lmwire.guards.requirements import MaxLength
from lmwire.guards.verdicts import VerdictLog
from lmwire.pipeline.stage import Flow, Stage, Step
from lmwire.vocabulary.events import StreamDeltaEvent, ToolCallDelta


class ArgumentLimitStage(Stage):
    """Counts the arguments of all calls as they arrive, against the least of the limits."""

    def __init__(self, limits: Sequence[MaxLength], log: VerdictLog) -> None:
        self._limit = min(limits, key=lambda limit: limit.characters)
        self._log = log
        self._arguments = 0
        self._text = 0

    def feed(self, events: list[Flow]) -> Step:
        for at, event in enumerate(events):
            if type(event) is not StreamDeltaEvent:
                continue
            if event.delta.type == "text":
                self._text += len(event.delta.text)
            elif type(event.delta) is ToolCallDelta:
                self._arguments += len(event.delta.input)
                if self._arguments > self._limit.characters:
                    name = self._log.name(self._limit)
                    fault = self._log.reject(name, self._limit.too_long(), self._text)
                    return events[:at] + self._log.take_outputs(), replace(
                        fault, text_is_whole=True
                    )
        return events, None
