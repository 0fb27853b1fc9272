"""What `StreamMachine` and `StreamSupervisor` share: a table to fire, and how a stream ends.

Both work in the same way. An input method looks itself up in the table, the row's actions append
to `_out`, and the method returns what has gathered there.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import ClassVar

from lmwire.dialects.provider import Provider
from lmwire.machine import spans
from lmwire.machine.outputs import CleanupWarningEvent, CompletedEvent, ErrorEvent, Output
from lmwire.machine.table import Step, Triggers
from lmwire.pipeline.reports import MatchEvent
from lmwire.vocabulary.errors import Failure, MisuseError
from lmwire.vocabulary.events import StreamEndEvent, StreamErrorEvent
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response


class BaseStream:
    _triggers: ClassVar[Triggers]

    def __init__(
        self, provider: Provider, request: Request, traced: bool, record_content: bool
    ) -> None:
        self.request = request
        self.response: Response | None = None
        self.end: StreamEndEvent | None = None
        self.error: Failure | None = None
        self.cause: BaseException | None = None  # the exception behind `error`, if there is one
        self.warning: str | None = None  # what went wrong after the answer's end
        self.path: list[Step] = []  # each transition taken: its source and trigger
        self.phase: StrEnum
        self._provider = provider
        self._traced = traced
        self._record_content = record_content
        self._out: list[Output] = []

    def snapshot(self) -> Response:
        raise NotImplementedError

    @property
    def matches(self) -> Mapping[MatchEvent, int]:
        """How often each `MatchEvent` has come."""
        raise NotImplementedError

    def _recordable(self) -> Response:
        """What has been released, as a span may have it."""
        return self.snapshot()

    def _take(self, name: str, given: object = None) -> list[Output]:
        """Look an input up in the table, and return the outputs that it caused."""
        if not self._triggers[name](self, given):
            raise self._out_of_order(name)
        outputs, self._out = self._out, []
        return outputs

    def _move(self, trigger: str) -> None:
        """Take the row for something that has happened, which leaves no choice."""
        if not self._triggers[trigger](self):
            raise self._out_of_order(trigger)

    def _report(self, fact: str) -> None:
        """Let the table choose: take the first row for `fact` whose condition holds, if any."""
        self._triggers[fact](self)

    def _outputs(self) -> list[Output]:
        outputs, self._out = self._out, []
        return outputs

    def _out_of_order(self, trigger: str) -> MisuseError:
        return MisuseError(f"{trigger}() is out of order: the phase is {self.phase}")

    # The actions that begin and end a stream

    def _start_stream_span(self) -> None:
        if self._traced:
            self._out.append(spans.stream_start(self._provider, self.request))

    def _emit_warning(self) -> None:
        if self.warning is not None:
            self._out.append(CleanupWarningEvent(self.warning))

    def _emit_end(self) -> None:
        assert self.end is not None
        self._out.append(self.end)

    def _emit_error(self) -> None:
        assert self.error is not None
        self._out.append(StreamErrorEvent(self.error.detail()))
        if self.error.code != "aborted":  # a caller who gives up is no error for hooks to log
            self._out.append(ErrorEvent(self.error))

    def _end_stream_span(self) -> None:
        if not self._traced:
            return
        content = self._recordable() if self._record_content else None
        self._out.append(spans.stream_end(content, self.error, self.matches))

    def _emit_completed(self) -> None:
        text = (self.response or self.snapshot()).message.text
        self._out.append(CompletedEvent(spans.outcome_of(self.error), text))
