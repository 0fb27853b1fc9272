"""The state machine: inputs in, a list of outputs out, and no IO."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from lmwire import spans
from lmwire.dialects.providers import get_provider
from lmwire.dialects.registry import get_dialect
from lmwire.errors import Failure, MisuseError
from lmwire.kit.dialect import Dialect
from lmwire.kit.provider import Provider
from lmwire.kit.reading.failures import http_failure, with_head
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
from lmwire.pipeline.guards.gate import Gate
from lmwire.pipeline.pipeline import Passage
from lmwire.statechart import FINAL, State, fire
from lmwire.vocabulary.events import StreamEndEvent, StreamErrorEvent, StreamEvent
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation, Response, Usage

if TYPE_CHECKING:
    from lmwire.pipeline.guards.chunking import Chunking
    from lmwire.pipeline.guards.requirements import RequirementLike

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
        gated = chunking is not None or requirements or hold
        self._gate = Gate(chunking, requirements, hold, limits) if gated else None
        self._passage = Passage(dialect, request, adaptations, self._gate, limits, stream)
        self._intake, self._out = self._passage.intake, self._passage.out
        self._stream, self._record_content, self._secrets = stream, record_content, secrets
        self._status: int | None = None
        self._headers: dict[str, str] = {}
        self._error_body: bytearray | None = None
        self._has_bytes = self._announced = False
        self._flowing = False  # content has begun, nothing has failed, and there is no cutter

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
        judged = self.error is not None and self.error.code in ("rejected", "check_error")
        return self.response or self._passage.snapshot(judged)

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
        if self._flowing and type(data) is bytes:
            events = self._intake.feed(data)
            if self._gate is not None or self._intake.fault is not None:
                return self._flow(events)
            self._passage.read.fold(events)  # the hottest path of all saves itself the call
            return events  # type: ignore[return-value]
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
        if not self._flowing and not self._accepts("a frame"):
            return []
        if not isinstance(frame, kind := self._intake.reader.frame_type):
            raise MisuseError(f"a frame of this dialect is a {kind.__module__}.{kind.__name__}")
        self._has_bytes = True
        events = self._intake.feed_frame(frame)
        return self._flow(events) if self._flowing else self._advance(events)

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
            message = self._redact(Failure.from_exception(error).message)
            return [CleanupWarningEvent(message), *self.receive_eof()]
        elif self._error_body is not None:
            return self.receive_eof()  # the status says more than the lost connection
        else:
            self._passage.break_off(Failure.from_exception(error))
            self._settle(wait=False)
        return self._outputs()

    # From what the passage has found to the next state

    def _accepts(self, what: str) -> bool:
        if self.state is State.IDLE:
            raise MisuseError(f"{what} came before start()")
        return self.state in _READING and (self._gate is None or self._passage.failure is None)

    def _flow(self, events: list[StreamEvent]) -> list[Output]:
        """`_advance` for the middle of a stream, where there is next to nothing to decide."""
        if self._intake.fault is not None:
            return self._advance(events)
        self._passage.read.fold(events)
        if self._gate is None:
            return events  # type: ignore[return-value]
        if not self._gate.feed(events):
            return []
        self._settle()
        return self._outputs()

    def _advance(self, events: list[StreamEvent], ended: bool = False) -> list[Output]:
        passage = self._passage
        if self.state is State.STARTED and self._intake.reader.frames:
            self._fire("first_frame")
        if not (events or ended or self._intake.fault):
            return []
        passage.advance(events, ended)
        self._flowing = passage.has_content and passage.cutter is None
        if passage.answer is not None:
            self._fire("end_of_input")
        self._settle()
        return self._outputs()

    def _settle(self, wait: bool = True) -> None:
        """Release what has passed, and finish if nothing is left to wait for."""
        passage, gate = self._passage, self._gate
        passage.release()
        if failure := passage.failure:
            self._flowing = False
        if wait and gate is not None and gate.may_release_more:
            return
        if failure is not None:
            self._fail(failure)
        elif passage.answer is not None:
            self._validate(passage.answer)

    def _validate(self, answer: Response) -> None:
        gate, text = self._gate, answer.text
        if not self._announced:
            self._announced = True
            self._out.append(StreamingDoneEvent("" if gate and gate.holding else text))
            if gate is not None:
                gate.check_finally(answer)
                self._settle()
                return
        self.response = answer
        self._fire("all_passed")
        self._out.append(CompletedEvent("done", text))

    def _fail(self, failure: Failure) -> None:
        code = failure.provider_code and self._redact(failure.provider_code)
        self.error = replace(failure, message=self._redact(failure.message), provider_code=code)
        # These rules say that what arrived cannot be trusted even in part.
        void = failure.rule == "MAP-20" or (failure.rule, failure.code) == ("MAP-9", "provider")
        partial = None if void or self._error_body is not None else self.snapshot()
        self.error = with_head(replace(self.error, partial=partial), self._headers)
        rejected = failure.code == "rejected" and self.state not in (State.IDLE, State.STARTED)
        self._fire("rejection" if rejected else "abort" if failure.code == "aborted" else "error")
        self._out.append(CompletedEvent(spans.outcome_of(failure), self.snapshot().text))

    def _redact(self, message: str) -> str:
        message = self._mask(message)  # first: a match inside a key would hide the rest from it
        return self._gate.redact(message) if self._gate else message

    def _mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    def _fire(self, trigger: str) -> None:
        self.triggers.append(trigger)
        fire(trigger, self)

    def _outputs(self) -> list[Output]:
        outputs = self._out.copy()
        self._out.clear()
        return outputs

    # The statechart's actions

    def _start_spans(self) -> None:
        self._out += spans.starts(self._provider, self.request, self._stream, self._record_content)

    def _close_source(self) -> None:
        self._flowing = False
        self._out.append(_CLOSE)

    def _end_generation_span(self) -> None:
        seen = self._passage.answer or (self.snapshot() if self._intake.started else None)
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
