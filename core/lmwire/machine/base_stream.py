"""What `StreamMachine` and `StreamSupervisor` share: a table to fire, and how a stream ends."""

from typing import Any, ClassVar

from lmwire.dialects.provider import Provider
from lmwire.machine import spans
from lmwire.machine.outputs import CleanupWarningEvent, CompletedEvent, ErrorEvent, Output
from lmwire.machine.table import Table
from lmwire.vocabulary.errors import Failure, MisuseError
from lmwire.vocabulary.events import StreamEndEvent, StreamErrorEvent
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response


class BaseStream:
    _chart: ClassVar[Table]

    def __init__(self, provider: Provider, request: Request, record_content: bool) -> None:
        self.request = request
        self.response: Response | None = None
        self.end: StreamEndEvent | None = None
        self.error: Failure | None = None
        self.cause: BaseException | None = None  # the exception behind `error`, if there is one
        self.warning: str | None = None  # what went wrong after the answer's end
        self.path: list[tuple[Any, str]] = []  # each transition taken: its source and trigger
        self.phase: Any
        self._provider = provider
        self._record_content = record_content
        self._out: list[Output] = []

    def snapshot(self) -> Response:
        raise NotImplementedError

    def _take(self, name: str, *args: Any) -> list[Output]:
        """Look an input up in the table, and return the outputs that it caused."""
        if not self._chart.triggers[name](self, *args):
            raise self._out_of_order(name)
        return self._outputs()

    def _move(self, trigger: str) -> None:
        self.path.append((self.phase, trigger))
        if not self._chart.triggers[trigger](self):
            raise self._out_of_order(trigger)

    def _try_move(self, trigger: str) -> bool:
        self.path.append((self.phase, trigger))
        if self._chart.triggers[trigger](self):
            return True
        self.path.pop()
        return False

    def _outputs(self) -> list[Output]:
        outputs, self._out = self._out, []
        return outputs

    def _out_of_order(self, trigger: str) -> MisuseError:
        return MisuseError(f"{trigger}() is out of order: the phase is {self.phase}")

    # The actions that begin and end a stream

    def _start_stream_span(self) -> None:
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
        if self.error.code != "aborted":
            self._out.append(ErrorEvent(self.error))

    def _end_stream_span(self) -> None:
        content = self.snapshot() if self._record_content else None
        self._out.append(spans.stream_end(content, self.error))

    def _emit_completed(self) -> None:
        text = (self.response or self.snapshot()).message.text
        self._out.append(CompletedEvent(spans.outcome_of(self.error), text))
