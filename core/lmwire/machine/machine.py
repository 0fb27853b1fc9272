"""The state machine for one response: inputs in, a list of outputs out, and no IO.

This class decides nothing by itself: the tables in `machine_chart.py` do. An input is looked up in
`INPUTS`, whose action usually hands it to the pipeline. What comes back is passed on by `_follow`,
which tells `TABLE` of each milestone, of the ending, and that a step has been taken.

The class is laid out as the tables read it: inputs, then the actions of `INPUTS`, then the
conditions and the actions of `TABLE`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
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
from lmwire.machine.headers import Headers, copied, decoded, says_compressed
from lmwire.machine.machine_chart import FINAL, INPUTS, STATE_OF, TABLE, WANTS_DATA, Phase, State
from lmwire.machine.outputs import CloseSource, Output, StreamingDoneEvent
from lmwire.machine.table import load_table
from lmwire.pipeline.pipeline import Pipeline, Progress
from lmwire.pipeline.reports import MatchEvent, RunCheck, Validation
from lmwire.pipeline.secrets import shows_secrets
from lmwire.pipeline.stage import Fault, Milestone
from lmwire.pipeline.think_tags import ThinkTags
from lmwire.vocabulary.errors import TOKEN_LIMIT, Failure, MisuseError
from lmwire.vocabulary.events import StreamEndEvent
from lmwire.vocabulary.limits import DEFAULT_LIMITS, Limits
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation, Response

ABORTED = Failure("aborted", "the stream was closed before it was finished")
# The `provider_code` of a TransportError which says that bytes already read were damaged, as a
# failed checksum does. Unlike a broken connection, it fails the answer after its terminator too.
DAMAGED = "damaged_body"
_ERROR_BODY_BYTES = 1 << 20  # what follows adds nothing to a message, and may never end
# Reading a member off its enum class is slow, so those that every stream needs are read once.
_IDLE, _AWAITING_HEAD = Phase.IDLE, Phase.AWAITING_HEAD
_READING, _SETTLING = Phase.READING, Phase.SETTLING
_CLOSE = CloseSource()


class StreamMachine(BaseStream):
    """One response, from its first byte to `done` or `failed`.

    Each input returns the outputs that it caused, in order. A provider's fault is an output.
    Only a call out of order raises (MisuseError), and it changes nothing.

    `adaptations` are those of the prepared request, and `secrets` are masked in error messages.
    `address` is the server's host and port, for spans, and `traced=False` leaves out the spans'
    starts and ends. `verbatim` adds the provider's own frames to the events, and gives the
    Response its `extras`.
    """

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
        address: tuple[str, int] | None = None,
        traced: bool = True,
        verbatim: bool = False,
    ) -> None:
        row, dialect = _row_and_dialect(provider)
        super().__init__(row, request, traced, record_content)
        self.phase: Phase = _IDLE
        self.draft: Response | None = None
        """A rejected answer that `hold` kept back, to show to the model when asking again."""
        guards = None
        if chunking is not None or requirements or hold:
            # Imported here to keep `import lmwire` quick for programs that use no guard.
            from lmwire.guards.stage import GuardStage

            guards = GuardStage(request, chunking, requirements, hold, limits, stream)
        self._guards = guards
        if isinstance(secrets, str):
            secrets = [secrets]
        self._pipeline = Pipeline(
            dialect, request, guards, adaptations, limits, stream, secrets, think_tags, verbatim
        )
        self._secrets = secrets
        self._address = address
        self._frame_type = dialect.reader.frame_type
        self._stream = stream
        self._adaptations = adaptations
        self._status = 200
        self._headers: Headers = ()  # decoded only when needed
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
    def provider(self) -> Provider:
        """The row of the provider whose response this is."""
        return self._provider

    @property
    def headers(self) -> dict[str, str]:
        """The response's headers, with their names in lower case."""
        return decoded(self._headers)

    @property
    def is_compressed(self) -> bool:
        """Whether the head says that the body was sent with gzip or deflate."""
        return says_compressed(self._headers)

    @property
    def triggers(self) -> list[str]:
        """The triggers that have changed `state`, in order. `path` has those of `phase` too."""
        states = [STATE_OF[Phase(source)] for source, _ in self.path] + [self.state]
        steps = zip(self.path, pairwise(states), strict=True)
        return [trigger for (_, trigger), (before, after) in steps if before != after]

    @property
    def streaming_failures(self) -> list[Validation]:
        """The verdicts that rejected a chunk or a tool call."""
        return list(self._guards.streaming_failures) if self._guards else []

    @property
    def final_validations(self) -> list[Validation]:
        """The verdicts of the final checks."""
        return list(self._guards.final_validations) if self._guards else []

    @property
    def matches(self) -> Mapping[MatchEvent, int]:
        """How often each `MatchEvent` has come."""
        return {} if self._guards is None else self._guards.matches

    def snapshot(self) -> Response:
        """What has been released so far, with the usage seen so far. Works in any state."""
        refused = self.error is not None and self.error.code in ("rejected", "check_error")
        return self.response or self._pipeline.snapshot(refused)

    def awaits(self, check: RunCheck) -> bool:
        """Whether this machine asked for `check`, and still needs its verdict."""
        return STATE_OF[self.phase] not in FINAL and self._pipeline.awaits(check)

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
        return self._take("receive_head", (status, headers))

    def receive(self, data: bytes) -> list[Output]:
        """The body's next bytes, sliced anyhow."""
        # The fast path does what the table's row for this phase does, without looking it up.
        if self.phase is _READING and type(data) is bytes:
            outputs, eventful = self._pipeline.receive(data)
            if not eventful:
                return outputs  # type: ignore[return-value]  # so it has no milestone or ending
            self._follow((outputs, eventful))
            return self._outputs()
        if type(data) is not bytes:  # a caller may reuse its buffer, so it is copied
            data = bytes(memoryview(data))
        return self._take("receive", data)

    def receive_frame(self, frame: object) -> list[Output]:
        """A frame that is already decoded into its dialect's `frame_type`."""
        kind = self._frame_type
        if not isinstance(frame, kind):
            raise MisuseError(f"a frame of this dialect is a {kind.__module__}.{kind.__name__}")
        if self.phase is _READING:  # the same fast path as in `receive`
            outputs, eventful = self._pipeline.receive_frame(frame)
            if not eventful:
                return outputs  # type: ignore[return-value]  # so it has no milestone or ending
            self._follow((outputs, eventful))
            return self._outputs()
        return self._take("receive_frame", frame)

    def receive_eof(self) -> list[Output]:
        """The body has ended. Safe to repeat."""
        return self._take("receive_eof")

    def verdict(self, check: RunCheck, result: object) -> list[Output]:
        """Answer a check: with True, False, None, a Verdict, or the exception that it raised."""
        return self._take("verdict", (check, result))

    def abort(self, error: BaseException | None = None) -> list[Output]:
        """The transport failed with `error`; or, with none, the caller gave up."""
        if error is None:
            return self._take("give_up", Fault(ABORTED))
        failure = Failure.from_exception(error)
        trusted = failure.provider_code != DAMAGED
        return self._take("transport_error", Fault(failure, error, keeps_partial=trusted))

    def time_out(self, message: str = "the stream took too long") -> list[Output]:
        """The caller's time is up. The stream fails as `timeout` at once, even amid checks."""
        return self._take("time_out", Fault(Failure.of("timeout", message)))

    # The actions of `INPUTS`, and its one condition

    def _read_head(self, head: tuple[int, Headers]) -> None:
        self._status, headers = head
        self._headers = copied(headers)
        self._report("head")

    def _skip_head(self, content: object) -> None:
        """A caller may leave the head out, which counts as a 200."""
        if content != b"":
            self._report("head")

    def _read_bytes(self, data: bytes) -> None:
        self._follow(self._pipeline.receive(data))

    def _read_frame(self, frame: object) -> None:
        self._follow(self._pipeline.receive_frame(frame))

    def _end_body(self, _: Fault | None = None) -> None:
        if self.phase is _AWAITING_HEAD:  # neither a head nor a byte came
            self._report("head")
        self._follow(self._pipeline.finish())

    def _read_error_body(self, data: bytes) -> None:
        self._error_body += data[: _ERROR_BODY_BYTES - len(self._error_body)]
        if len(self._error_body) == _ERROR_BODY_BYTES:
            self._report_status()

    def _report_status(self, _: Fault | None = None) -> None:
        body = self._error_body.decode(errors="replace")
        failure = http_failure(self._status, self.headers, body, self._pipeline.clean)
        failure = replace(failure, body=self._pipeline.error_body(body))
        self._fail(Fault(failure, keeps_partial=False))

    def _take_verdict(self, answer: tuple[RunCheck, object]) -> None:
        check, result = answer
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
        self.draft = fault.draft
        failure = fault.failure
        if self._pipeline.is_cut_by_limit(failure):
            message = f"the token limit ended the answer: {failure.message}"
            failure = replace(failure, message=message, provider_code=TOKEN_LIMIT)
        self.error = self._cleaned(failure)  # first, since a snapshot depends on it
        if fault.keeps_partial:
            self.error = replace(self.error, partial=self.snapshot())
        # A traceback would print the key. The message still has the cause's type and masked text.
        if not shows_secrets(fault.cause, self._secrets):
            self.cause = fault.cause
        self._report("failure")

    # The conditions of `TABLE`

    def _status_is_2xx(self) -> bool:
        return 200 <= self._status < 300

    def _fault_is_waiting(self) -> bool:
        return self._guards is not None and self._guards.pending is not None

    def _checks_are_behind(self) -> bool:
        return self._guards is not None and not self._guards.wants_data

    def _checks_caught_up(self) -> bool:
        return self._guards is None or self._guards.wants_data

    def _only_eof_is_left(self) -> bool:
        return self._pipeline.is_terminated and self._checks_caught_up()

    def _was_rejected(self) -> bool:
        return self.error is not None and self.error.code == "rejected"

    def _caller_gave_up(self) -> bool:
        return self.error is not None and self.error.code == "aborted"

    # The actions of `TABLE`. Those that begin and end the stream are BaseStream's.

    def _start_generation_span(self) -> None:
        if not self._traced:
            return
        start = spans.generation_start(
            self._provider, self.request, self._stream, self._record_content, self._adaptations
        )
        if self._address:
            start.attributes.update(spans.server(*self._address))
        self._out.append(start)

    def _close_source(self) -> None:
        self._out.append(_CLOSE)

    def _end_generation_span(self) -> None:
        if not self._traced:
            return
        failure = self.error
        if failure is None and self.phase is _SETTLING:  # the stream has yet to fail with it
            assert self._guards is not None and self._guards.pending is not None
            failure = self._cleaned(self._guards.pending.failure)
        self._out.append(spans.generation_end(self._pipeline.generation(), failure))

    def _emit_text_done(self) -> None:
        self._out.append(StreamingDoneEvent(self._pipeline.released_text()))

    # Helpers

    def _follow(self, progress: Progress) -> None:
        """Pass the pipeline's outputs on, and tell the table of each milestone in its place."""
        outputs, eventful = progress
        for output in outputs:
            if type(output) is Milestone:
                self._move(output._value_)  # `value` is a property, and slow
            elif type(output) is StreamEndEvent:
                self.response, self.end = self._pipeline.response, output
                self._move("all_passed")
                return
            elif type(output) is Fault:
                self._fail(output)
                return
            else:
                self._out.append(output)
        if eventful:
            self._report("step")

    def _require(self, check: RunCheck) -> None:
        if not self._pipeline.awaits(check):
            raise MisuseError("that check is not outstanding on this machine")

    def _cleaned(self, failure: Failure) -> Failure:
        """With what the head says of it, and without keys or text that a guard withholds."""
        clean = self._pipeline.clean
        failure = with_head(failure, self.headers)
        return replace(
            failure,
            message=clean(failure.message),
            provider_code=failure.provider_code and clean(failure.provider_code),
            request_id=failure.request_id and clean(failure.request_id),
        )


StreamMachine._triggers = load_table(StreamMachine, Phase, TABLE + INPUTS)


def _row_and_dialect(provider: str | Provider | Dialect) -> tuple[Provider, Dialect]:
    """A dialect that is given as itself need not be registered, so it gets a row of its own."""
    if isinstance(provider, Dialect):
        return Provider(provider.name, provider.name), provider
    row = get_provider(provider)
    return row, get_dialect(row.dialect)
