"""The way through: intake, stop cutter, gate, with the accumulators folding the deltas.

A stage that is not in use is None, and costs nothing. No state changes here: the machine looks
at `answer` and `failure` after each step.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from lmwire.errors import Failure
from lmwire.kit.dialect import Dialect
from lmwire.limits import Limits
from lmwire.outputs import Output
from lmwire.pipeline.accumulator import Accumulator
from lmwire.pipeline.coalescer import Coalescer
from lmwire.pipeline.decoder import Intake
from lmwire.pipeline.guards.gate import Gate
from lmwire.pipeline.stop import StopCutter
from lmwire.spans import FIRST_CHUNK
from lmwire.vocabulary.events import StreamEndEvent, StreamEvent
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation, Response


class Passage:
    def __init__(
        self,
        dialect: Dialect,
        request: Request,
        adaptations: Sequence[Adaptation],
        gate: Gate | None,
        limits: Limits,
        stream: bool,
    ) -> None:
        coalescer = Coalescer(request.model, tuple(adaptations))
        self.intake = Intake(dialect, coalescer, limits, quote=gate is None or not gate.guards)
        self.cutter = _cutter(request, dialect, adaptations) if request.config.stop else None
        self.gate = gate
        # What has been read, and what has been released. Without a gate they are the same.
        self.read = Accumulator(request.model, limits)
        self.released = self.read if gate is None else Accumulator(request.model, limits)
        self.out: list[Output] = []
        self.has_content = False
        self.answer: Response | None = None  # assembled, and not yet validated
        self.fault: Failure | None = None  # the provider's or the transport's
        self._stream = stream

    @property
    def failure(self) -> Failure | None:
        """A rejection comes first, since its text came before the fault."""
        return (self.gate and self.gate.failure) or self.fault

    def snapshot(self, judged: bool = False) -> Response:
        """The provider's finish reason does not describe text that was held back or `judged`."""
        reader = self.intake.reader
        reason = None if judged or (self.gate and self.gate.holding) else reader.finish_reason
        end = StreamEndEvent(reason, self.intake.usage(), None, tuple(reader.unmapped))
        return self.released.snapshot(end)

    def advance(self, events: list[StreamEvent], ended: bool) -> None:
        """Take what the intake has read."""
        intake, cutter, fault = self.intake, self.cutter, self.intake.fault
        if not self.has_content:
            events = self._mark_first_chunk(events)
        if cutter is not None:
            events = cutter.feed(events) + (cutter.flush() if ended or fault else [])
        self._pass_on(events)
        if cutter is not None and cutter.hit and not cutter.keep_rest:
            # How much was read beyond the sequence is chance, so none of it counts (MAP-13).
            self._assemble(StreamEndEvent("stop", intake.usage() if intake.whole_body else None))
        elif fault is not None:
            self.fault = replace(fault.failure, frame=intake.reader.frames or None)
        elif ended:
            self._assemble(self._ending())

    def break_off(self, failure: Failure) -> None:
        self._pass_on(self.cutter.flush() if self.cutter else [])
        self.fault = self.fault or failure

    def release(self) -> None:
        """Let out what has passed the gate."""
        if self.gate is None:
            return
        if self.fault is not None:
            self.gate.interrupt()
        if outputs := self.gate.drain():
            self.released.fold(outputs)
            self.out += outputs

    def _mark_first_chunk(self, events: list[StreamEvent]) -> list[StreamEvent]:
        """Pass on what precedes the first content, mark the place, and return the rest."""
        for at, event in enumerate(events):
            if _is_content(event):
                self._pass_on(events[:at])
                self.release()
                self.out.append(FIRST_CHUNK)
                self.has_content = True
                return events[at:]
        return events

    def _pass_on(self, events: list[StreamEvent]) -> None:
        self.read.fold(events)
        if self.gate is None:
            self.out += events
        else:
            self.gate.feed(events)

    def _ending(self) -> StreamEndEvent:
        """The provider's last frame is left out where it may hold text that must not leave."""
        end = self.intake.ending()
        if self.cutter is not None and self.cutter.hit:
            reason = "stop" if end.finish_reason == "length" else end.finish_reason
            return replace(end, finish_reason=reason, provider_data=None)
        shown = self.gate is None or self.gate.may_show(end)
        return end if shown else replace(end, provider_data=None)

    def _assemble(self, end: StreamEndEvent) -> None:
        answer = self.read.assemble(end)
        if isinstance(answer, Failure):
            nameless = answer.rule == "MAP-9" and (self.intake.whole_body or not self._stream)
            self.fault = replace(answer, code="provider") if nameless else answer
            return
        self.answer = answer
        if self.gate is not None:
            self.release()
            self.gate.close()


def _cutter(request: Request, dialect: Dialect, adaptations: Sequence[Adaptation]) -> StopCutter:
    """A server that was told to stop ends the stream itself, and its usage is worth the wait."""
    on_client = any((a.field, a.action) == ("config.stop", "client_side") for a in adaptations)
    return StopCutter(request.config.stop, keep_rest=dialect.takes_stop and not on_client)


def _is_content(event: StreamEvent) -> bool:
    if event.type != "delta" or event.delta.type == "continuation":
        return False
    return getattr(event.delta, "text", None) != ""
