"""The state machine for one response: inputs in, a list of outputs out, and no IO.

This class decides nothing by itself. An input is looked up in `statechart.INPUTS`, whose action
usually hands it to the pipeline. The pipeline's outputs carry milestones and in the end an ending,
and each of those fires a row of `statechart.TABLE`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import get_provider
from lmwire.dialects.read_answer.failures import http_failure, with_head
from lmwire.dialects.registry import get_dialect
from lmwire.guards.chunking import Chunking
from lmwire.guards.requirements import RequirementLike
from lmwire.machine import spans
from lmwire.machine.base_stream import BaseStream
from lmwire.machine.machine_chart import CHART, FINAL, STATE_OF, WANTS_DATA, Phase, State
from lmwire.machine.outputs import CloseSource, Output, StreamingDoneEvent
from lmwire.pipeline.pipeline import Pipeline, Progress
from lmwire.pipeline.reports import RunCheck, Validation
from lmwire.pipeline.stage import Fault, Milestone
from lmwire.pipeline.think_tags import ThinkTags
from lmwire.vocabulary.errors import Failure, MisuseError
from lmwire.vocabulary.events import StreamEndEvent
from lmwire.vocabulary.limits import DEFAULT_LIMITS, Limits
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation, Response

Headers = Mapping[str, str] | Mapping[bytes, bytes] | Iterable[tuple[str | bytes, str | bytes]]

ABORTED = Failure("aborted", "the stream was closed before it was finished")
# The `provider_code` of a TransportError which says that bytes already read were damaged, as a
# failed checksum does. Unlike a broken connection, it fails the answer after its terminator too.
DAMAGED = "damaged_body"
_ERROR_BODY_BYTES = 1 << 20
_FAILING_TRIGGERS = {"rejected": "rejection", "aborted": "abort"}
# Reading a member off its enum class is slow, so those that every stream needs are read once.
_IDLE, _AWAITING_HEAD = Phase.IDLE, Phase.AWAITING_HEAD
_READING, _SETTLING = Phase.READING, Phase.SETTLING
_CLOSE = CloseSource()


class StreamMachine(BaseStream):
    """One response, from its first byte to `done` or `failed`.

    Each input returns the outputs that it caused, in order. A provider's fault is an output.
    Only a call out of order raises (MisuseError), and it changes nothing.
    """

    _chart = CHART

    def __init__(
        self,
        provider: str | Provider | Dialect,
        request: Request,
        *,
        chunking: Chunking | None = None,
        requirements: Sequence[RequirementLike] = (),
        hold: bool = False,
        think_tags: ThinkTags = False,
        limits: Limits = DEFAULT_LIMITS,
        adaptations: Sequence[Adaptation] = (),
        stream: bool = True,
        record_content: bool = False,
        secrets: Iterable[str] = (),
    ) -> None:
        if type(provider) is str or not isinstance(provider, Dialect):
            row = get_provider(provider)
            dialect = get_dialect(row.dialect)
        else:
            dialect, row = provider, Provider(provider.name, provider.name)
        super().__init__(row, request, record_content)
        self.phase: Phase = _IDLE
        guards = None
        if chunking is not None or requirements or hold:
            # Imported here to keep `import lmwire` quick for programs that use no guard.
            from lmwire.guards.stage import GuardStage

            guards = GuardStage(request, chunking, requirements, hold, limits)
        if isinstance(secrets, str):
            secrets = [secrets]
        self._pipeline = Pipeline(
            dialect, request, guards, adaptations, limits, stream, secrets, think_tags
        )
        self._frame_type = dialect.reader.frame_type
        self._stream = stream
        self._adaptations = adaptations
        self._status = 200
        self._headers: Headers = ()
        self._error_body = bytearray()

    @property
    def state(self) -> State:
        """Where the response stands. `phase` is the nested state inside it."""
        return STATE_OF[self.phase]

    @property
    def wants_data(self) -> bool:
        """Whether to read on. False while the checks need to catch up."""
        return self.phase in WANTS_DATA

    @property
    def triggers(self) -> list[str]:
        """The triggers that have changed `state`, in order. `path` has those of `phase` too."""
        states = [*(STATE_OF[source] for source, _ in self.path), self.state]
        return [step[1] for at, step in enumerate(self.path) if states[at] != states[at + 1]]

    @property
    def streaming_failures(self) -> list[Validation]:
        """The verdicts that rejected a chunk or a tool call."""
        return self._pipeline.streaming_failures

    @property
    def final_validations(self) -> list[Validation]:
        """The verdicts of the final checks."""
        return self._pipeline.final_validations

    def snapshot(self) -> Response:
        """What has been released so far, with the usage seen so far. Works in any state."""
        refused = self.error is not None and self.error.code in ("rejected", "check_error")
        return self.response or self._pipeline.snapshot(refused)

    def awaits(self, check: RunCheck) -> bool:
        """Whether this machine asked for `check`, and still needs its verdict."""
        return self.state not in FINAL and self._pipeline.awaits(check)

    def run_check(self, check: RunCheck) -> Any:
        """For drivers: call the check's function. What it returns may need awaiting."""
        self._require(check)
        return self._pipeline.run_check(check)

    # Inputs

    def start(self) -> list[Output]:
        """Call this first, before connecting."""
        if self.phase is not _IDLE:
            raise MisuseError(f"start() was called in the state {self.state}")
        self._move("start")
        return self._outputs()

    def receive_head(self, status: int, headers: Headers = ()) -> list[Output]:
        """Optional, and before any bytes. After a status other than 2xx, they are the error."""
        return self._take("receive_head", status, headers)

    def receive(self, data: bytes) -> list[Output]:
        """The body's next bytes, sliced anyhow."""
        # The fast path does what the table's row for this phase does, without looking it up.
        if self.phase is _READING and type(data) is bytes:
            outputs, eventful = self._pipeline.receive(data)
            if not eventful:
                return outputs
            self._follow((outputs, eventful))
            return self._outputs()
        return self._take("receive", data if type(data) is bytes else bytes(memoryview(data)))

    def receive_frame(self, frame: object) -> list[Output]:
        """A frame that is already decoded into its dialect's `frame_type`."""
        kind = self._frame_type
        if not isinstance(frame, kind):
            raise MisuseError(f"a frame of this dialect is a {kind.__module__}.{kind.__name__}")
        if self.phase is _READING:  # the same fast path as in `receive`
            outputs, eventful = self._pipeline.receive_frame(frame)
            if not eventful:
                return outputs
            self._follow((outputs, eventful))
            return self._outputs()
        return self._take("receive_frame", frame)

    def receive_eof(self) -> list[Output]:
        """The body has ended. Safe to repeat."""
        return self._take("receive_eof")

    def verdict(self, check: RunCheck, result: object) -> list[Output]:
        """Answer a check: with True, False, None, a Verdict, or the exception that it raised."""
        return self._take("verdict", check, result)

    def abort(self, error: BaseException | None = None) -> list[Output]:
        """The transport failed with `error`; or, with none, the caller gave up."""
        if error is None:
            return self._take("give_up", Fault(ABORTED))
        return self._take("transport_error", Fault(Failure.from_exception(error), error))

    def time_out(self, message: str = "the stream took too long") -> list[Output]:
        """The caller's time is up. The stream fails as `timeout` at once, even amid checks."""
        return self._take("time_out", Fault(Failure.of("timeout", message)))

    # The actions of `statechart.INPUTS`

    def _read_head(self, status: int, headers: Headers) -> None:
        self._status = status
        self._headers = list(headers.items() if hasattr(headers, "items") else headers)
        self._move("body_begins" if 200 <= status < 300 else "error_status")

    def _skip_head(self, content: object) -> None:
        if content != b"":
            self._move("body_begins")

    def _read_bytes(self, data: bytes) -> None:
        self._follow(self._pipeline.receive(data))

    def _read_frame(self, frame: object) -> None:
        self._follow(self._pipeline.receive_frame(frame))

    def _end_body(self, *_: Fault) -> None:
        if self.phase is _AWAITING_HEAD:
            self._move("body_begins")
        self._follow(self._pipeline.finish())

    def _read_error_body(self, data: bytes) -> None:
        self._error_body += data[: _ERROR_BODY_BYTES - len(self._error_body)]
        if len(self._error_body) == _ERROR_BODY_BYTES:
            self._report_status()

    def _report_status(self, *_: Fault) -> None:
        body = self._error_body.decode(errors="replace")
        failure = http_failure(
            self._status, headers_by_name(self._headers), body, self._pipeline.clean
        )
        self._fail(Fault(failure, keeps_partial=False))

    def _take_verdict(self, check: RunCheck, result: object) -> None:
        self._require(check)
        self._follow(self._pipeline.verdict(check, result))

    def _has_terminator(self, fault: Fault) -> bool:
        return self._pipeline.is_terminated and fault.failure.provider_code != DAMAGED

    def _note_error(self, fault: Fault) -> None:
        """The answer had ended, so this is only worth a warning, and only if the answer stands."""
        self.warning = self.warning or self._pipeline.clean(fault.failure.message)

    def _interrupt(self, fault: Fault) -> None:
        self._follow(self._pipeline.interrupt(fault))

    def _abandon(self, fault: Fault) -> None:
        self._follow(self._pipeline.abandon(fault))

    def _fail(self, fault: Fault) -> None:
        self.error = self._cleaned(fault.failure)  # first, since a snapshot depends on it
        if fault.keeps_partial:
            self.error = replace(self.error, partial=self.snapshot())
        self.cause = fault.cause
        self._move(_FAILING_TRIGGERS.get(self.error.code, "error"))

    # The actions of `statechart.TABLE`. Those that begin and end the stream are BaseStream's.

    def _start_generation_span(self) -> None:
        provider, request = self._provider, self.request
        start = spans.generation_start(
            provider, request, self._stream, self._record_content, self._adaptations
        )
        self._out.append(start)

    def _close_source(self) -> None:
        self._out.append(_CLOSE)

    def _end_generation_span(self) -> None:
        failure = self.error
        if failure is None and self.phase is _SETTLING:
            assert self._pipeline.pending_failure is not None
            failure = self._cleaned(self._pipeline.pending_failure)
        self._out.append(spans.generation_end(self._pipeline.generation(), failure))

    def _emit_text_done(self) -> None:
        self._out.append(StreamingDoneEvent(self._pipeline.released_text()))

    # Helpers

    def _follow(self, progress: Progress) -> None:
        """Pass the pipeline's outputs on, and make a transition at each milestone and ending."""
        outputs, eventful = progress
        if not eventful:
            self._out += outputs
            return
        for output in outputs:
            kind = type(output)
            if kind is Milestone:
                self._move(output._value_)
            elif kind is Fault:
                self._fail(output)
            elif kind is StreamEndEvent:
                self.response, self.end = self._pipeline.response, output
                self._move("all_passed")
            else:
                self._out.append(output)

    def _require(self, check: RunCheck) -> None:
        if not self._pipeline.awaits(check):
            raise MisuseError("that check is not outstanding on this machine")

    def _cleaned(self, failure: Failure) -> Failure:
        """With what the head says of it, and without keys or text that a guard withholds."""
        clean, failure = self._pipeline.clean, with_head(failure, headers_by_name(self._headers))
        return replace(
            failure,
            message=clean(failure.message),
            provider_code=failure.provider_code and clean(failure.provider_code),
            request_id=failure.request_id and clean(failure.request_id),
        )


def headers_by_name(headers: Iterable[Any]) -> dict[str, str]:
    """Header pairs as text, with names in lower case. h11 and ASGI give them as bytes."""

    def text(value: str | bytes) -> str:
        return value.decode("latin-1") if isinstance(value, bytes | bytearray) else str(value)

    return {text(name).lower(): text(value) for name, value in headers}
