"""The second state machine, which puts several attempts behind one stream. It does no IO either.

Each attempt is an ordinary `StreamMachine`, used through its public interface alone, and inputs go
to the current one. The supervisor watches what comes out. It holds the start event back until
there is content, and it leaves out the events that end a stream, since this one may go on. When an
attempt is over, the table in `supervisor_chart.py` says whether another follows.

It holds a piece for each of its other jobs: `NextAttempt` for what to send, `Recovery` for what can
be tried after a failure, `Timers`, and `RequestGuard`.

A driver only has to obey the actions among the outputs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from msgspec.structs import replace

from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import get_provider
from lmwire.guards.requirements import guards_request
from lmwire.machine.attempt import Attempt, NextAttempt
from lmwire.machine.base_stream import BaseStream
from lmwire.machine.headers import Headers
from lmwire.machine.machine import ABORTED, StreamMachine
from lmwire.machine.machine_chart import Phase, State
from lmwire.machine.options import MachineOptions, Retry, Upstream, refuse_unknown_options
from lmwire.machine.outputs import (
    CleanupWarningEvent,
    CloseSource,
    CompletedEvent,
    ErrorEvent,
    Output,
    RetryEvent,
    RetryKind,
    SendRequest,
    SpanEnd,
    SpanStart,
    TimerName,
)
from lmwire.machine.recovery import Recovery
from lmwire.machine.supervisor_chart import (
    ATTEMPTING,
    BACKING_OFF,
    CHECKING,
    COMMITTED,
    DONE,
    FAILED,
    IDLE,
    INPUTS,
    TABLE,
    SupervisorPhase,
)
from lmwire.machine.table import load_table
from lmwire.machine.timers import DRAIN_SECONDS, Timers
from lmwire.pipeline.reports import FIRST_CHUNK, MatchEvent, RunCheck, Validation
from lmwire.vocabulary.errors import Failure, LMWireError, MisuseError
from lmwire.vocabulary.events import (
    StreamDeltaEvent,
    StreamEndEvent,
    StreamErrorEvent,
    StreamStartEvent,
    is_content,
)
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response, Usage

if TYPE_CHECKING:
    from lmwire.guards.request.guard import RequestGuard

# With these a machine ends its stream. The supervisor makes its own, after the last attempt.
_ENDINGS = frozenset(
    {StreamEndEvent, StreamErrorEvent, ErrorEvent, CleanupWarningEvent, CompletedEvent}
)
_READING, _ATTEMPT_DONE, _ATTEMPT_FAILED = Phase.READING, Phase.DONE, Phase.FAILED


class StreamSupervisor(BaseStream):
    """One stream, over as many attempts as retries, fallbacks and repair call for.

    It takes the inputs of `StreamMachine`, and `timer_fired`. Beside that machine's outputs it
    asks its driver to `SendRequest`, `SetTimer` and `CancelTimer`. Another attempt is made only
    while nothing has been released, so the consumer sees one answer.

    `seed` varies the waits between retries. `traced=False` leaves out the spans' starts and ends.
    `rewrite` is for a caller whose upstreams send something other than `request`, as a relay's do:
    guards call it to have a function applied to each text of that, and get the new request back.
    """

    def __init__(
        self,
        provider: str | Provider | Upstream,
        request: Request,
        *,
        fallbacks: Iterable[str | Provider | Upstream] = (),
        retries: int | Retry = 2,
        repair: int = 0,
        first_token_timeout: float | None = None,
        deadline: float | None = None,
        stream: bool = True,
        seed: str = "",
        traced: bool = True,
        rewrite: Callable[[Callable[[str], str]], Request] | None = None,
        **options: Unpack[MachineOptions],
    ) -> None:
        refuse_unknown_options("StreamSupervisor", options, MachineOptions)
        self._timers = Timers(first_token_timeout, deadline)
        # Every attempt needs the guards, and an iterator would leave the second unguarded.
        requirements = options["requirements"] = tuple(options.get("requirements") or ())
        self._guard: RequestGuard | None = None
        if requirements and guards_request(requirements):
            from lmwire.guards.request import guard  # which most programs never load

            self._guard = guard.RequestGuard(request, requirements, rewrite)
            request, options["requirements"] = self._guard.request, self._guard.for_the_answer()
        is_unguarded = self._guard is not None and not self._guard.is_rewritten
        self._next = NextAttempt((provider, *fallbacks), request, stream, is_unguarded)
        row = get_provider(self._next.upstream.provider)
        super().__init__(row, request, traced, options.get("record_content", False))
        self.phase: SupervisorPhase = IDLE
        if repair:  # an answer can be asked for again only if none of it has left
            options["hold"] = True
        self._options = options
        self._held: list[Output] = []  # this attempt's events from before its first content
        self.machines: list[StreamMachine] = []  # one for each attempt so far
        self._recovery = Recovery(self._next, self.machines, retries, repair, seed)
        self.machine = self._next.new_machine(options, traced)  # the latest attempt's

    @property
    def state(self) -> State:
        """The current attempt's state. It is `done` or `failed` only once the stream is."""
        if self.phase is BACKING_OFF or self.phase is CHECKING:
            return State.STARTED
        if self.phase is FAILED:  # perhaps between two attempts
            return State.FAILED
        return self.machine.state

    @property
    def finished(self) -> bool:
        """Whether the stream is over, with either a `response` or an `error`."""
        return self.phase is DONE or self.phase is FAILED

    @property
    def wants_data(self) -> bool:
        """Whether to read on from the source that is open."""
        return self.machine.wants_data and self.phase is not CHECKING

    @property
    def attempts(self) -> list[Attempt]:
        """Each request so far, in order, the one under way included."""
        return [
            Attempt(each.provider.name, each.request.model, each.error, each.snapshot().usage)
            for each in self.machines
        ]

    @property
    def usage(self) -> Usage:
        """The tokens that all attempts have used. `response.usage` is the last attempt's alone."""
        return sum((attempt.usage for attempt in self.attempts), Usage())

    @property
    def streaming_failures(self) -> list[Validation]:
        """The verdicts that rejected the request, or a chunk or a call of the last attempt."""
        if self._guard is not None and not self.machines:
            return self._guard.log.streaming_failures
        return self.machine.streaming_failures

    @property
    def final_validations(self) -> list[Validation]:
        """The verdicts of the last attempt's final checks."""
        return self.machine.final_validations

    @property
    def matches(self) -> Mapping[MatchEvent, int]:
        """How often each `MatchEvent` has come, for the request and for all attempts."""
        matches = Counter(self._guard.log.matches if self._guard else ())
        for machine in self.machines:
            matches.update(machine.matches)
        return matches

    def snapshot(self) -> Response:
        """What has been released so far, with the last attempt's usage so far."""
        return self.machine.snapshot()

    def awaits(self, check: RunCheck) -> bool:
        """Whether the verdict on `check` is still needed. If not, the check can be cancelled."""
        return self._asker().awaits(check)

    def run_check(self, check: RunCheck) -> Any:
        """Call the check's function, if it is still needed. The result may need awaiting."""
        asker = self._asker()
        return asker.run_check(check) if asker.awaits(check) else None

    # Inputs

    def start(self) -> list[Output]:
        """Call this first. Its outputs ask for the first request, or for the checks of it."""
        if self.phase is not IDLE:
            raise MisuseError(f"start() was called in the state {self.state}")
        self._report("started")
        return self._outputs()

    def receive_head(self, status: int, headers: Headers = ()) -> list[Output]:
        """The head of the response to the latest request."""
        self._follow(self.machine.receive_head(status, headers))
        return self._outputs()

    def receive(self, data: bytes) -> list[Output]:
        """The next bytes of its body, sliced anyhow."""
        outputs = self.machine.receive(data)
        # The fast path: in the middle of the last attempt there is nothing to hold or decide.
        if self.phase is COMMITTED and self.machine.phase is _READING:
            return outputs
        self._follow(outputs)
        return self._outputs()

    def receive_frame(self, frame: object) -> list[Output]:
        """In place of bytes: a frame that is already decoded."""
        outputs = self.machine.receive_frame(frame)
        if self.phase is COMMITTED and self.machine.phase is _READING:  # as in `receive`
            return outputs
        self._follow(outputs)
        return self._outputs()

    def receive_eof(self) -> list[Output]:
        """Its body has ended."""
        self._end_body()
        return self._outputs()

    def verdict(self, check: RunCheck, result: object) -> list[Output]:
        """Answer a check. A verdict that is no longer needed is ignored."""
        if not self.awaits(check):
            return []
        if self._guard is not None and self.phase is CHECKING:
            self._guard.verdict(check, result)
            self._check_request()
        else:
            self._follow(self.machine.verdict(check, result))
        return self._outputs()

    def abort(self, error: BaseException | None = None) -> list[Output]:
        """The transport failed with `error`, which ends one attempt. With none, the stream ends."""
        if error is None:
            return self._take("cancel")
        return self._take("transport_error", error)

    def timer_fired(self, name: TimerName) -> list[Output]:
        """A timer has run out. The source that is open, if any, is then always closed."""
        if name not in self._timers.running:  # it was cancelled just before the driver fired it
            return []
        self._timers.running.remove(name)
        return self._take(f"{name}_timer")

    # From an attempt's outputs to the facts that the table goes by

    def _follow(self, outputs: list[Output]) -> None:
        if self.phase is not ATTEMPTING and self.phase is not COMMITTED:
            return  # a late input, which the finished attempt has ignored
        if outputs:
            self._pass_on(outputs)
        machine = self.machine
        if self._timers.running or machine.phase in DRAIN_SECONDS:
            self._out += self._timers.follow_drain(machine)
        if machine.phase is _ATTEMPT_DONE:
            self.response, self.end, self.warning = machine.response, machine.end, machine.warning
            self._move("succeed")
        elif machine.phase is _ATTEMPT_FAILED:
            assert machine.error is not None
            self._fail(machine.error, machine.cause)

    def _pass_on(self, outputs: list[Output]) -> None:
        for output in outputs:
            kind = type(output)
            if self.phase is ATTEMPTING and (kind is StreamDeltaEvent or kind is StreamStartEvent):
                self._held.append(output)
                if is_content(output):
                    self._move("release")
            elif kind not in _ENDINGS and not (self._traced and _is_stream_span(output)):
                self._out.append(output)
                if self._timers.running and (output is FIRST_CHUNK or kind is CloseSource):
                    self._out += self._timers.cancel("first_token")

    def _fail(self, failure: Failure, cause: BaseException | None = None) -> None:
        """The stream ends with this, unless a row finds another way: see `_announce`."""
        self.error, self.cause = failure, cause
        self._report("failure")

    # The actions of `INPUTS`, and its one condition

    def _is_draining(self) -> bool:
        return self.machine.phase in DRAIN_SECONDS

    def _end_body(self) -> None:
        self._follow(self.machine.receive_eof())

    def _end_backoff(self) -> None:
        self._move("backoff_over")

    def _count_wait(self) -> None:
        self._timers.count_first_token_wait()

    def _miss_first_token(self) -> None:
        message = f"no content arrived within {self._timers.first_token_timeout:g} s"
        self._follow(self.machine.time_out(message))

    def _note_deadline(self) -> None:
        self._timers.is_overdue = True

    def _miss_deadline(self) -> None:
        # After its terminator the answer is whole, and only the body's end was being waited for.
        if self.machine.phase is Phase.DRAINING:
            self._pass_on(self.machine.receive_eof())
        self._follow(self.machine.time_out(self._timers.deadline_message))

    def _miss_retry(self) -> None:
        why = self._recovery.failure.message
        message = f"{self._timers.deadline_message}, while waiting to retry after: {why}"
        self._fail(Failure.of("timeout", message, partial=self.snapshot()))

    def _miss_checks(self) -> None:
        message = f"{self._timers.deadline_message}, while checking the request"
        self._fail(Failure.of("timeout", message))

    def _abort_attempt(self, error: BaseException | None = None) -> None:
        self._follow(self.machine.abort(error))

    def _stop_unsent(self, error: BaseException | None = None) -> None:
        failure = ABORTED if error is None else Failure.from_exception(error)
        self._fail(replace(failure, partial=self.snapshot()))

    # The conditions of `TABLE`

    def _request_is_guarded(self) -> bool:
        return self._guard is not None

    def _request_passed(self) -> bool:
        return self._guard is not None and self._guard.has_passed

    def _request_refused(self) -> bool:
        return self._guard is not None and self._guard.fault is not None

    def _caller_gave_up(self) -> bool:
        return self.error is not None and self.error.code == "aborted"

    def _time_is_up(self) -> bool:
        return self._timers.is_overdue

    def _may_retry(self) -> bool:
        delay = self._recovery.retry_delay()
        if delay is None:
            return False
        # A fallback can start at once, so it is better than a wait that outlasts the deadline.
        return not (self._timers.outlasts_deadline(delay) and self._may_fall_back())

    def _may_refit(self) -> bool:
        return self._recovery.may_refit()

    def _may_repair(self) -> bool:
        return self._recovery.may_repair()

    def _may_fall_back(self) -> bool:
        return self._recovery.may_fall_back()

    # The actions of `TABLE`. Those that begin and end the stream are BaseStream's.

    def _set_deadline(self) -> None:
        self._out += self._timers.start_deadline()

    def _check_request(self) -> None:
        assert self._guard is not None
        self._out += self._guard.advance()
        self._report("checked")

    def _use_guarded(self) -> None:
        assert self._guard is not None
        self.request = self._guard.request
        self._next.begin_with(self.request)

    def _take_refusal(self) -> None:
        assert self._guard is not None and self._guard.fault is not None
        self.error, self.cause = self._guard.fault.failure, self._guard.fault.cause

    def _back_off(self) -> None:
        delay = self._recovery.retry_delay() or 0.0
        self._announce("retry", delay)
        self._out += self._timers.start_backoff(delay)

    def _adapt_setting(self) -> None:
        self._announce("refit")
        self._recovery.refit()

    def _remember_refits(self) -> None:
        self._next.remember_refits()

    def _choose_error(self) -> None:
        if machine := self._recovery.last_asked():
            self.error, self.cause = machine.error, machine.cause

    def _add_feedback(self) -> None:
        self._announce("repair")
        self._recovery.repair()

    def _next_upstream(self) -> None:
        self._announce("fallback")
        self._next.fall_back()

    def _send_request(self) -> None:
        # The first was made with the supervisor, so that bad options raise there.
        if self.machines or self._guard is not None:
            self.machine = self._next.new_machine(self._options, self._traced)
        self.machines.append(self.machine)
        prepared = self._next.prepared
        if isinstance(prepared, LMWireError):
            self.machine.abort(prepared)  # nothing was opened, so it has no output to obey
            self._follow([])
            return
        self._next.sends += 1
        self._pass_on(self.machine.start())
        self._out += self._timers.start_first_token()
        self._out.append(SendRequest(self._next.index, prepared))

    def _emit_held(self) -> None:
        self._out += self._held
        self._held.clear()

    def _cancel_timers(self) -> None:
        self._out += self._timers.cancel_all()

    # Helpers

    def _asker(self) -> RequestGuard | StreamMachine:
        """Whose checks are being run."""
        if self._guard is not None and self.phase is CHECKING:
            return self._guard
        return self.machine

    def _recordable(self) -> Response:
        return self._guard.hide(self.snapshot()) if self._guard else self.snapshot()

    def _announce(self, kind: RetryKind, delay: float = 0.0) -> None:
        """Another attempt follows, so only hooks learn of the one that failed."""
        self._held.clear()
        self.error = self.cause = None
        self._out.append(RetryEvent(len(self.machines), delay, self._recovery.failure, kind))


StreamSupervisor._triggers = load_table(StreamSupervisor, SupervisorPhase, TABLE + INPUTS)


def _is_stream_span(output: Output) -> bool:
    """Whether it starts or ends the span of a whole stream, which is the supervisor's to do."""
    return (type(output) is SpanStart or type(output) is SpanEnd) and output.span == "stream"
