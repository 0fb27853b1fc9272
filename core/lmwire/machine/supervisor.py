"""The second state machine, which puts several attempts behind one stream. It does no IO either.

Each attempt is an ordinary `StreamMachine`, used through its public interface alone, and inputs go
to the current one. The supervisor watches what comes out. It holds the start event back until
there is content, and it leaves out the events that end a stream, since this one may go on. When an
attempt is over, the table in `supervisor_chart.py` says whether another follows.

A driver only has to obey the actions among the outputs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack
from zlib import crc32

from msgspec.structs import replace

from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import get_provider
from lmwire.guards.requirements import guards_request
from lmwire.machine.attempt import Attempt, NextAttempt
from lmwire.machine.base_stream import BaseStream
from lmwire.machine.machine import ABORTED, Headers, StreamMachine
from lmwire.machine.machine_chart import Phase, State
from lmwire.machine.options import (
    MachineOptions,
    Retry,
    Upstream,
    refuse_unknown_options,
    require_amount,
)
from lmwire.machine.outputs import (
    CancelTimer,
    CleanupWarningEvent,
    CloseSource,
    CompletedEvent,
    ErrorEvent,
    Output,
    RetryEvent,
    RetryKind,
    SendRequest,
    SetTimer,
    SpanEnd,
    SpanStart,
    TimerName,
)
from lmwire.machine.repair import with_feedback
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

# In these phases the outcome is known, and only the body's end is awaited, for so many seconds.
# After a terminator, that lets the connection be reused. An error's body says what went wrong.
_DRAIN_SECONDS = {Phase.DRAINING: 0.25, Phase.READING_ERROR_BODY: 5.0}
_CHECKSUM_SECONDS = 5.0  # a compressed body's end has the checksum, so it is worth a longer wait
_GRACE_SECONDS = 0.05
_NEVER_SENT = ("unsupported_feature", "not_configured")
_CALLERS_OWN = ("rejected", "check_error", "aborted")  # another provider would not mend these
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
        require_amount("repair", repair)
        require_amount("first_token_timeout", first_token_timeout or 0)
        require_amount("deadline", deadline or 0)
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
        self._stream, self._seed = stream, seed
        self._retry = retries if isinstance(retries, Retry) else Retry(retries)
        self._repairs_left = repair
        self._first_token_timeout, self._deadline = first_token_timeout, deadline
        self._timers: list[TimerName] = []  # those that are set
        self._waited = 0.0  # the least time that can have passed, going by the timers
        self._held: list[Output] = []  # this attempt's events from before its first content
        self._is_overdue = False
        self.machines: list[StreamMachine] = []  # one for each attempt so far
        self.machine = self._new_machine()  # the latest attempt's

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
        if name not in self._timers:  # it was cancelled while the driver was about to fire it
            return []
        self._timers.remove(name)
        return self._take(f"{name}_timer")

    # From an attempt's outputs to the facts that the table goes by

    def _follow(self, outputs: list[Output]) -> None:
        if self.phase is not ATTEMPTING and self.phase is not COMMITTED:
            return  # a late input, which the finished attempt has ignored
        self._pass_on(outputs)
        machine = self.machine
        self._time_the_drain(machine.phase)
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
                if self._timers and (output is FIRST_CHUNK or kind is CloseSource):
                    self._cancel("first_token")

    def _time_the_drain(self, phase: Phase) -> None:
        """Keep the drain timer set for just as long as the attempt is draining."""
        if phase not in _DRAIN_SECONDS:
            self._cancel("drain")
        elif "drain" not in self._timers:
            seconds = _DRAIN_SECONDS[phase]
            encoding = self.machine.headers.get("content-encoding", "").lower()
            if "gzip" in encoding or "deflate" in encoding:
                seconds = _CHECKSUM_SECONDS
            self._set(SetTimer("drain", seconds, _GRACE_SECONDS))

    def _fail(self, failure: Failure, cause: BaseException | None = None) -> None:
        """The stream ends with this, unless a row finds another way: see `_announce`."""
        self.error, self.cause = failure, cause
        self._report("failure")

    # The actions of `INPUTS`, and its one condition

    def _is_draining(self) -> bool:
        return self.machine.phase in _DRAIN_SECONDS

    def _end_body(self) -> None:
        self._follow(self.machine.receive_eof())

    def _end_backoff(self) -> None:
        self._move("backoff_over")

    def _count_wait(self) -> None:
        self._waited += self._first_token_timeout or 0.0

    def _miss_first_token(self) -> None:
        message = f"no content arrived within {self._first_token_timeout:g} s"
        self._follow(self.machine.time_out(message))

    def _note_deadline(self) -> None:
        self._is_overdue = True

    def _miss_deadline(self) -> None:
        # After its terminator the answer is whole, and only the body's end was being waited for.
        if self.machine.phase is Phase.DRAINING:
            self._pass_on(self.machine.receive_eof())
        self._follow(self.machine.time_out(f"the deadline of {self._deadline:g} s has passed"))

    def _miss_retry(self) -> None:
        message = (
            f"the deadline of {self._deadline:g} s has passed, "
            f"while waiting to retry after: {self._failure().message}"
        )
        self._fail(Failure.of("timeout", message, partial=self.snapshot()))

    def _miss_checks(self) -> None:
        message = f"the deadline of {self._deadline:g} s has passed, while checking the request"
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
        return self._is_overdue

    def _may_retry(self) -> bool:
        was_refused = isinstance(self._next.prepared, LMWireError)
        if was_refused or not self._next.upstream.retryable:
            return False
        delay = self._delay()
        if delay is None:
            return False
        # A fallback can start at once, so it is better than a wait that outlasts the deadline.
        too_late = self._deadline is not None and self._waited + delay >= self._deadline
        return not (too_late and self._may_fall_back())

    def _may_refit(self) -> bool:
        return self._next.refit_for(self._failure()) is not None

    def _may_repair(self) -> bool:
        return self._repairs_left > 0 and self._failure().code == "rejected"

    def _may_fall_back(self) -> bool:
        return self._next.has_fallback and self._failure().code not in _CALLERS_OWN

    # The actions of `TABLE`. Those that begin and end the stream are BaseStream's.

    def _set_deadline(self) -> None:
        if self._deadline is not None:
            self._set(SetTimer("deadline", self._deadline))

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
        delay = self._delay() or 0.0
        self._waited += delay
        self._announce("retry", delay)
        self._set(SetTimer("backoff", delay))

    def _adapt_setting(self) -> None:
        refit = self._next.refit_for(self._failure())
        assert refit is not None
        self._announce("refit")
        self._next.refit(refit)

    def _remember_refits(self) -> None:
        self._next.remember_refits()

    def _choose_error(self) -> None:
        """A fallback that could not be asked must not hide why the one before it failed."""
        for machine in reversed(self.machines):
            if machine.error is not None and machine.error.code not in _NEVER_SENT:
                self.error, self.cause = machine.error, machine.cause
                return

    def _add_feedback(self) -> None:
        self._announce("repair")
        self._repairs_left -= 1
        verdicts = self.streaming_failures + self.final_validations
        self._next.ask(with_feedback(self._next.request, self.machine.draft, verdicts))

    def _next_upstream(self) -> None:
        self._announce("fallback")
        self._next.fall_back()

    def _send_request(self) -> None:
        # The first was made with the supervisor, so that bad options raise there.
        if self.machines or self._guard is not None:
            self.machine = self._new_machine()
        self.machines.append(self.machine)
        prepared = self._next.prepared
        if isinstance(prepared, LMWireError):
            self.machine.abort(prepared)  # nothing was opened, so it has no output to obey
            self._follow([])
            return
        self._next.sends += 1
        self._pass_on(self.machine.start())
        if self._first_token_timeout is not None:
            self._set(SetTimer("first_token", self._first_token_timeout, _GRACE_SECONDS))
        self._out.append(SendRequest(self._next.index, prepared))

    def _emit_held(self) -> None:
        self._out += self._held
        self._held.clear()

    def _cancel_timers(self) -> None:
        self._out += map(CancelTimer, self._timers)
        self._timers.clear()

    # Helpers

    def _asker(self) -> RequestGuard | StreamMachine:
        """Whose checks are being run."""
        if self._guard is not None and self.phase is CHECKING:
            return self._guard
        return self.machine

    def _recordable(self) -> Response:
        return self._guard.hide(self.snapshot()) if self._guard else self.snapshot()

    def _failure(self) -> Failure:
        assert self.machine.error is not None
        return self.machine.error

    def _delay(self) -> float | None:
        # The core has no randomness, so a hash of the seed stands in for it.
        jitter = crc32(f"{len(self.machines)} {self._seed}".encode()) / 2**32
        return self._retry.delay(self._next.sends, self._failure(), jitter)

    def _announce(self, kind: RetryKind, delay: float = 0.0) -> None:
        """Another attempt follows, so only hooks learn of the one that failed."""
        self._held.clear()
        self.error = self.cause = None
        self._out.append(RetryEvent(len(self.machines), delay, self._failure(), kind))

    def _new_machine(self) -> StreamMachine:
        upstream, prepared = self._next.upstream, self._next.prepared
        options = self._options.copy()
        if upstream.verbatim:
            options["verbatim"] = True
        return StreamMachine(
            upstream.provider,
            self._next.request,
            adaptations=() if isinstance(prepared, LMWireError) else prepared.adaptations,
            stream=self._stream,
            secrets=upstream.secrets,
            address=upstream.address,
            traced=self._traced,
            **options,
        )

    def _set(self, timer: SetTimer) -> None:
        self._timers.append(timer.name)
        self._out.append(timer)

    def _cancel(self, name: TimerName) -> None:
        if name in self._timers:
            self._timers.remove(name)
            self._out.append(CancelTimer(name))


StreamSupervisor._triggers = load_table(StreamSupervisor, SupervisorPhase, TABLE + INPUTS)


def _is_stream_span(output: Output) -> bool:
    """Whether it starts or ends the span of a whole stream, which is the supervisor's to do."""
    return isinstance(output, SpanStart | SpanEnd) and output.span == "stream"
