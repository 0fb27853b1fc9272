"""The state machine: inputs in, a list of outputs out, and no IO."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from lmwire import spans
from lmwire.assembly.accumulator import Accumulator
from lmwire.assembly.coalescer import Coalescer
from lmwire.assembly.stop import StopCutter
from lmwire.dialects import Dialect, get_dialect
from lmwire.errors import Failure, MisuseError
from lmwire.gate.gate import Gate
from lmwire.limits import DEFAULT_LIMITS, Limits
from lmwire.outputs import (
    CleanupWarningEvent,
    CloseSource,
    CompletedEvent,
    ErrorEvent,
    Output,
    RunCheck,
    StreamingDoneEvent,
    Validation,
)
from lmwire.providers import Provider, get_provider
from lmwire.reading.failures import http_failure, with_head
from lmwire.reading.intake import Intake
from lmwire.statechart import FINAL, State, fire
from lmwire.vocabulary.events import StreamEndEvent, StreamErrorEvent, StreamEvent
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation, Response, Usage

if TYPE_CHECKING:
    from lmwire.gate.chunking import Chunking
    from lmwire.gate.requirements import RequirementLike

_READING = (State.STARTED, State.STREAMING)
_ERROR_BODY_BYTES = 1 << 20
_CLOSE = CloseSource()
_NO_USAGE = Usage()


class StreamMachine:
    """One response, from its first byte to `done` or `failed`.

    Each input returns the outputs that it caused, in order. A provider's fault is an output.
    Only a call out of order raises (MisuseError), and it changes nothing.
    """

    def __init__(
        self,
        provider: str | Provider | Dialect,
        request: Request,
        *,
        chunking: Chunking | None = None,
        requirements: Sequence[RequirementLike] = (),
        hold: bool = False,
        limits: Limits = DEFAULT_LIMITS,
        adaptations: Sequence[Adaptation] = (),
        stream: bool = True,
        record_content: bool = False,
        secrets: Sequence[str] = (),
    ) -> None:
        if isinstance(provider, Dialect):
            dialect, self._provider = provider, Provider(provider.name, provider.name)
        else:
            self._provider = get_provider(provider)
            dialect = get_dialect(self._provider.dialect)
        self.request = request
        self.state = State.IDLE
        self.triggers: list[str] = []  # the statechart's, as they fired
        self.response: Response | None = None
        self.error: Failure | None = None
        self._stream, self._record_content = stream, record_content
        self._secrets = secrets
        self._coalescer = Coalescer(request.model, tuple(adaptations))
        self._intake = Intake(dialect, self._coalescer, limits, quote=not (requirements or hold))
        self._cutter = _cutter(request, dialect, adaptations) if request.config.stop else None
        # What has been released, and what has been read. Without a gate they are the same.
        self._released = self._read = Accumulator(request.model, limits)
        self._gate: Gate | None = None
        if chunking is not None or requirements or hold:
            self._gate = Gate(chunking, requirements, hold, limits)
            self._read = Accumulator(request.model, limits)
        self._status: int | None = None
        self._headers: dict[str, str] = {}
        self._error_body: bytearray | None = None
        self._has_bytes = self._has_content = self._announced = False
        self._direct = False  # events go straight from the reader to the caller
        self._gate_only: Gate | None = None  # or through this and nothing else
        self._answer: Response | None = None  # assembled, and not yet validated
        self._fault: Failure | None = None  # waiting for the checks on the text before it
        self._out: list[Output] = []

    @property
    def wants_data(self) -> bool:
        """Whether to read on. False while checks are outstanding."""
        return self.state in _READING and not (self._gate and self._gate.outstanding)

    @property
    def streaming_failures(self) -> list[Validation]:
        return list(self._gate.streaming_failures) if self._gate else []

    @property
    def final_validations(self) -> list[Validation]:
        return list(self._gate.final_validations) if self._gate else []

    def snapshot(self) -> Response:
        """What has been released so far, with the usage seen so far. Works in any state."""
        reader = self._intake.reader
        judged = self.error is not None and self.error.code in ("rejected", "check_error")
        reason = None if judged or (self._gate and self._gate.holding) else reader.finish_reason
        end = StreamEndEvent(reason, self._intake.usage(), None, tuple(reader.unmapped))
        return self.response or self._released.snapshot(end)

    # Inputs

    def start(self) -> list[Output]:
        if self.state is not State.IDLE:
            raise MisuseError(f"start() was called in the state {self.state}")
        self._fire("start")
        return self._outputs()

    def receive_head(
        self, status: int, headers: Mapping[str, str] | Iterable[tuple[str, str]] = ()
    ) -> list[Output]:
        """Optional, and before any bytes. After a status other than 2xx, they are the error."""
        if self.state is not State.STARTED or self._status is not None or self._has_bytes:
            raise MisuseError("the head comes once, after start() and before any bytes")
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        self._headers = {name.lower(): value for name, value in pairs}
        self._status = status
        if not 200 <= status < 300:
            self._error_body = bytearray()
        return []

    def receive(self, data: bytes) -> list[Output]:
        """The body's next bytes, sliced anyhow."""
        if self._direct and type(data) is bytes:
            events = self._intake.feed(data)
            if self._intake.fault is None:
                self._released.fold(events)
                return events  # type: ignore[return-value]
            return self._advance(events)
        if self._gate_only is not None and type(data) is bytes:
            events = self._intake.feed(data)
            if self._intake.fault is not None:
                return self._advance(events)
            self._read.fold(events)
            if not self._gate_only.feed(events):
                return []
            self._settle()
            return self._outputs()
        if not self._accepts("bytes"):
            return []
        data = data if type(data) is bytes else bytes(memoryview(data))
        self._has_bytes = self._has_bytes or bool(data)
        if self._error_body is None:
            return self._advance(self._intake.feed(data))
        self._error_body += data[: _ERROR_BODY_BYTES - len(self._error_body)]
        return self.receive_eof() if len(self._error_body) == _ERROR_BODY_BYTES else []

    def receive_frame(self, frame: object) -> list[Output]:
        """A frame that is already decoded into its dialect's `frame_type`."""
        if not self._direct and not self._accepts("a frame"):
            return []
        if not isinstance(frame, kind := self._intake.reader.frame_type):
            raise MisuseError(f"a frame of this dialect is a {kind.__module__}.{kind.__name__}")
        self._has_bytes = True
        events = self._intake.feed_frame(frame)
        if self._direct and self._intake.fault is None:
            self._released.fold(events)
            return events  # type: ignore[return-value]
        return self._advance(events)

    def receive_eof(self) -> list[Output]:
        """The body has ended. Safe to repeat."""
        if not self._accepts("the end of input"):
            return []
        if self._error_body is not None:
            body = self._mask(self._error_body.decode(errors="replace"))
            self._fail(http_failure(self._status or 0, self._headers, body))
            return self._outputs()
        return self._advance(self._intake.finish(), ended=True)

    def run_check(self, check: RunCheck) -> Any:
        """For drivers: call the check's function. What it returns may need awaiting."""
        if self._gate is None:
            raise MisuseError("this machine did not ask for that check")
        return self._gate.run(check)

    def verdict(self, check: RunCheck, result: object) -> list[Output]:
        """Answer a check: with True, False, None, a Verdict, or the exception that it raised."""
        if self.state in FINAL:
            return []
        if self._gate is None:
            raise MisuseError("this machine did not ask for that check")
        self._gate.verdict(check, result)
        self._settle()
        return self._outputs()

    def abort(self, error: BaseException | None = None) -> list[Output]:
        """The transport failed with `error`; or, with none, the caller gave up."""
        if self.state in FINAL:
            return []
        if error is None:
            self._fail(Failure("aborted", "the stream was closed before it was finished"))
        elif self.state is State.VALIDATING or self._intake.reader.terminated:
            self._out.append(
                CleanupWarningEvent(self._redact(Failure.from_exception(error).message))
            )
            self._out = self.receive_eof() or self._out
        elif self._error_body is not None:
            return self.receive_eof()  # the status says more than the lost connection
        else:
            self._pass_on(self._cutter.flush() if self._cutter else [])
            self._fault = self._fault or Failure.from_exception(error)
            self._settle(wait=False)
        return self._outputs()

    # The way through

    def _accepts(self, what: str) -> bool:
        if self.state is State.IDLE:
            raise MisuseError(f"{what} came before start()")
        return self.state in _READING and not (self._gate and (self._fault or self._gate.failure))

    def _advance(self, events: list[StreamEvent], ended: bool = False) -> list[Output]:
        intake, cutter = self._intake, self._cutter
        if self.state is State.STARTED and intake.reader.frames:
            self._fire("first_frame")
        fault = intake.fault
        if not (events or ended or fault):
            return []
        if not self._has_content:
            events = self._mark_first_chunk(events)
        if cutter is not None:
            events = cutter.feed(events) + (cutter.flush() if ended or fault else [])
        self._pass_on(events)
        if cutter is not None and cutter.hit and not cutter.keep_rest:
            # How much was read beyond the sequence is chance, so none of it counts (MAP-13).
            self._end_input(StreamEndEvent("stop", intake.usage() if intake.whole_body else None))
        elif fault is not None:
            self._fault = replace(fault.failure, frame=intake.reader.frames or None)
        elif ended:
            self._end_input(self._ending())
        self._settle()
        return self._outputs()

    def _mark_first_chunk(self, events: list[StreamEvent]) -> list[StreamEvent]:
        """Pass on what precedes the first content, mark the place, and return the rest."""
        for at, event in enumerate(events):
            if _is_content(event):
                self._pass_on(events[:at])
                if self._gate is not None:
                    self._release(self._gate)
                self._out.append(spans.FIRST_CHUNK)
                self._has_content = True
                if self._cutter is None:
                    self._direct, self._gate_only = self._gate is None, self._gate
                return events[at:]
        return events

    def _pass_on(self, events: list[StreamEvent]) -> None:
        self._read.fold(events)
        if self._gate is None:
            self._out += events
        else:
            self._gate.feed(events)

    def _ending(self) -> StreamEndEvent:
        """The provider's last frame is left out where it may hold text that must not leave."""
        end = self._intake.ending()
        if self._cutter is not None and self._cutter.hit:
            reason = "stop" if end.finish_reason == "length" else end.finish_reason
            return replace(end, finish_reason=reason, provider_data=None)
        return replace(end, provider_data=None) if self._gate and end.unmapped else end

    def _end_input(self, end: StreamEndEvent) -> None:
        answer = self._read.assemble(end)
        if isinstance(answer, Failure):
            nameless = answer.rule == "MAP-9" and (self._intake.whole_body or not self._stream)
            self._fault = replace(answer, code="provider") if nameless else answer
            return
        self._answer = answer
        if self._gate is not None:
            self._release(self._gate)
            self._gate.close()
        self._fire("end_of_input")

    def _settle(self, wait: bool = True) -> None:
        """Release what has passed, and finish if nothing is left to wait for."""
        gate = self._gate
        if gate is not None:
            if self._fault is not None:
                gate.interrupt()
            self._release(gate)
            if self._fault is not None or gate.failure is not None:
                self._gate_only = None
            if wait and gate.outstanding and gate.may_release_more:
                return
        if failure := (gate and gate.failure) or self._fault:
            self._fail(failure)
        elif self._answer is not None:
            self._validate(self._answer)

    def _validate(self, answer: Response) -> None:
        gate = self._gate
        if not self._announced:
            self._announced = True
            self._out.append(StreamingDoneEvent("" if gate and gate.holding else answer.text))
            if gate is not None:
                gate.check_finally(answer)
                return self._settle()
        self.response = answer
        self._fire("all_passed")
        return self._out.append(CompletedEvent("done", answer.text))

    def _release(self, gate: Gate) -> None:
        if outputs := gate.drain():
            self._released.fold(outputs)
            self._out += outputs

    def _fail(self, failure: Failure) -> None:
        self.error = replace(failure, message=self._redact(failure.message))
        # These rules say that what arrived cannot be trusted even in part.
        void = failure.rule == "MAP-20" or (failure.rule, failure.code) == ("MAP-9", "provider")
        partial = None if void or self._error_body is not None else self.snapshot()
        self.error = with_head(replace(self.error, partial=partial), self._headers)
        rejected = failure.code == "rejected" and self.state not in (State.IDLE, State.STARTED)
        self._fire("rejection" if rejected else "abort" if failure.code == "aborted" else "error")
        self._out.append(CompletedEvent(spans.outcome_of(failure), self.snapshot().text))

    def _redact(self, message: str) -> str:
        return self._mask(self._gate.redact(message) if self._gate else message)

    def _mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    def _fire(self, trigger: str) -> None:
        self.triggers.append(trigger)
        fire(trigger, self)

    def _outputs(self) -> list[Output]:
        outputs, self._out = self._out, []
        return outputs

    # The statechart's actions

    def _start_spans(self) -> None:
        self._out += spans.starts(self._provider, self.request, self._stream, self._record_content)

    def _close_source(self) -> None:
        self._direct, self._gate_only = False, None
        self._out.append(_CLOSE)

    def _end_generation_span(self) -> None:
        seen = self._answer or (self.snapshot() if self._coalescer.started else None)
        self._out.append(spans.generation_end(seen, self.error))

    def _emit_end(self) -> None:
        answer = self.response
        assert answer is not None
        usage = None if answer.usage == _NO_USAGE else answer.usage
        end = StreamEndEvent(answer.finish_reason, usage, answer.provider_data, answer.unmapped)
        self._out.append(end)

    def _emit_error(self) -> None:
        assert self.error is not None
        self._out.append(StreamErrorEvent(self.error.detail()))
        if self.error.code != "aborted":
            self._out.append(ErrorEvent(self.error))

    def _end_stream_span(self) -> None:
        content = self.snapshot() if self._record_content else None
        self._out.append(spans.stream_end(content, self.error))


def _cutter(request: Request, dialect: Dialect, adaptations: Sequence[Adaptation]) -> StopCutter:
    """A server that was told to stop ends the stream itself, and its usage is worth the wait."""
    on_client = any((a.field, a.action) == ("config.stop", "client_side") for a in adaptations)
    return StopCutter(request.config.stop, keep_rest=dialect.takes_stop and not on_client)


def _is_content(event: StreamEvent) -> bool:
    if event.type != "delta" or event.delta.type == "continuation":
        return False
    return getattr(event.delta, "text", None) != ""
