"""The second state machine, which puts several attempts behind one stream. It does no IO either.

Each attempt is a `StreamMachine`, and inputs go to the current one. The supervisor watches what
comes out: it holds the start event back until there is content, and when an attempt ends, its
table says whether another follows. A driver only has to obey the actions among the outputs.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal, Unpack
from zlib import crc32

from msgspec.structs import replace

from lmwire.dialects.prepare import PreparedRequest, prepare
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import get_provider
from lmwire.machine.attempt import Attempt, AttemptMachine
from lmwire.machine.base_stream import BaseStream
from lmwire.machine.machine import ABORTED, Headers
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
    CloseSource,
    Output,
    RetryEvent,
    SendRequest,
    SetTimer,
    TimerName,
)
from lmwire.machine.repair import with_feedback
from lmwire.machine.supervisor_chart import (
    ATTEMPTING,
    BACKING_OFF,
    CHART,
    COMMITTED,
    DONE,
    FAILED,
    IDLE,
    RECOVERIES,
    SupervisorPhase,
)
from lmwire.pipeline.reports import FIRST_CHUNK, RunCheck, Validation
from lmwire.vocabulary.errors import Failure, LMWireError, MisuseError, NotConfiguredError
from lmwire.vocabulary.events import StreamDeltaEvent, StreamStartEvent, is_content
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Response, Usage

# In these phases the outcome is known, and only the body's end is awaited, for so many seconds.
# After a terminator, that lets the connection be reused. An error's body says what went wrong.
_DRAIN_SECONDS = {Phase.DRAINING: 0.25, Phase.READING_ERROR_BODY: 5.0}
_GRACE_SECONDS = 0.05
_CALLERS_OWN = ("rejected", "check_error", "aborted")  # another provider would not mend these
_READING, _ATTEMPT_DONE, _ATTEMPT_FAILED = Phase.READING, Phase.DONE, Phase.FAILED


class StreamSupervisor(BaseStream):
    """One stream, over as many attempts as retries, fallbacks and repair call for.

    It takes the inputs of `StreamMachine`, and `timer_fired`. Beside that machine's outputs it
    asks its driver to `SendRequest`, `SetTimer` and `CancelTimer`. Another attempt is made only
    while nothing has been released, so the consumer sees one answer.

    `seed` varies the waits between retries. `traced=False` leaves out the spans' starts and ends.
    """

    _chart = CHART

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
        **options: Unpack[MachineOptions],
    ) -> None:
        refuse_unknown_options("StreamSupervisor", options, MachineOptions)
        require_amount("repair", repair)
        require_amount("first_token_timeout", first_token_timeout or 0)
        require_amount("deadline", deadline or 0)
        self._upstreams = [_as_upstream(given) for given in (provider, *fallbacks)]
        row = get_provider(self._upstreams[0].provider)
        super().__init__(row, request, options.get("record_content", False))
        self.phase: SupervisorPhase = IDLE
        # Every attempt needs the requirements, and an iterator would leave the second unguarded.
        options["requirements"] = tuple(options.get("requirements") or ())
        if repair:
            options["hold"] = True
        self._options = options
        self._stream, self._seed, self._traced = stream, seed, traced
        self._retry = retries if isinstance(retries, Retry) else Retry(retries)
        self._repairs_left = repair
        self._first_token_timeout, self._deadline = first_token_timeout, deadline
        self._timers: list[TimerName] = []  # those that are set
        self._waited = 0.0  # the least time that can have passed, going by the timers
        self._held: list[Output] = []  # this attempt's events from before its first content
        self.machines: list[AttemptMachine] = []  # one for each attempt so far
        self._upstream = 0  # the index of the one being asked
        self._prepare(self._request_for_upstream())  # a refusal raises here, before anything starts
        self.machine = self._new_machine()  # the latest attempt's

    @property
    def state(self) -> State:
        """The current attempt's state. It is `done` or `failed` only once the stream is."""
        if self.phase is BACKING_OFF:
            return State.STARTED
        return State.FAILED if self.phase is FAILED else self.machine.state

    @property
    def finished(self) -> bool:
        """Whether the stream is over, with either a `response` or an `error`."""
        return self.phase is DONE or self.phase is FAILED

    @property
    def wants_data(self) -> bool:
        """Whether to read on from the source that is open."""
        return self.machine.wants_data

    @property
    def attempts(self) -> list[Attempt]:
        """Each request so far, in order, the one under way included."""
        return [machine.summary() for machine in self.machines]

    @property
    def usage(self) -> Usage:
        """The tokens that all attempts have used. `response.usage` is the last attempt's alone."""
        return sum((attempt.usage for attempt in self.attempts), Usage())

    @property
    def streaming_failures(self) -> list[Validation]:
        """The verdicts that rejected a chunk or a tool call of the last attempt."""
        return self.machine.streaming_failures

    @property
    def final_validations(self) -> list[Validation]:
        """The verdicts of the last attempt's final checks."""
        return self.machine.final_validations

    def snapshot(self) -> Response:
        """What has been released so far, with the last attempt's usage so far."""
        return self.machine.snapshot()

    def awaits(self, check: RunCheck) -> bool:
        """Whether the verdict on `check` is still needed. If not, the check can be cancelled."""
        return self.machine.awaits(check)

    def run_check(self, check: RunCheck) -> Any:
        """Call the check's function, if it is still needed. The result may need awaiting."""
        machine = self.machine
        return machine.run_check(check) if machine.awaits(check) else None

    # Inputs

    def start(self) -> list[Output]:
        """Call this first. Its outputs ask for the first request."""
        if self.phase is not IDLE:
            raise MisuseError(f"start() was called in the state {self.state}")
        self._move("start")
        return self._outputs()

    def receive_head(self, status: int, headers: Headers = ()) -> list[Output]:
        """The head of the response to the latest request."""
        outputs = self.machine.receive_head(status, headers)
        return self._follow(outputs) if self.machine.phase in _DRAIN_SECONDS else outputs

    def receive(self, data: bytes) -> list[Output]:
        """The next bytes of its body, sliced anyhow."""
        outputs = self.machine.receive(data)
        # The fast path: in the middle of the last attempt there is nothing to hold or decide.
        if self.phase is COMMITTED and self.machine.phase is _READING:
            return outputs
        return self._follow(outputs)

    def receive_frame(self, frame: object) -> list[Output]:
        """In place of bytes: a frame that is already decoded."""
        outputs = self.machine.receive_frame(frame)
        if self.phase is COMMITTED and self.machine.phase is _READING:  # as in `receive`
            return outputs
        return self._follow(outputs)

    def receive_eof(self) -> list[Output]:
        """Its body has ended."""
        return self._follow(self.machine.receive_eof())

    def verdict(self, check: RunCheck, result: object) -> list[Output]:
        """Answer a check. A verdict that is no longer needed is ignored."""
        return self._follow(self.machine.verdict(check, result)) if self.awaits(check) else []

    def abort(self, error: BaseException | None = None) -> list[Output]:
        """The transport failed with `error`, which ends one attempt. With none, the stream ends."""
        if self.phase is IDLE or (self.phase is BACKING_OFF and error is None):
            return self._stop("abort", ABORTED if error is None else Failure.from_exception(error))
        return self._follow(self.machine.abort(error), "abort" if error is None else None)

    def timer_fired(self, name: TimerName) -> list[Output]:
        """A timer has run out. The source that is open, if any, is then always closed."""
        if name not in self._timers:
            return []
        self._timers.remove(name)
        if name == "backoff":
            self._move("backoff_over")
            return self._outputs()
        if name == "deadline":
            return self._pass_deadline()
        if name == "first_token":
            self._waited += self._first_token_timeout or 0.0
        if self.machine.phase in _DRAIN_SECONDS:
            return self.receive_eof()  # the status or the answer says more than a timeout would
        message = f"no content arrived within {self._first_token_timeout:g} s"
        return self._follow(self.machine.time_out(message))

    # From an attempt's outputs to the next transition

    def _follow(self, outputs: list[Output], failing_trigger: str | None = None) -> list[Output]:
        """`failing_trigger` ends the whole stream if the attempt has failed."""
        if self.phase is not ATTEMPTING and self.phase is not COMMITTED:
            return outputs  # there are none, since the attempt is over
        for output in outputs:
            kind = type(output)
            if self.phase is ATTEMPTING and (kind is StreamDeltaEvent or kind is StreamStartEvent):
                self._held.append(output)
                if is_content(output):
                    self._move("release")
                continue
            self._out.append(output)
            if self._timers and (output is FIRST_CHUNK or kind is CloseSource):
                self._cancel("first_token")
        self._judge_attempt(failing_trigger)
        return self._outputs()

    def _judge_attempt(self, failing_trigger: str | None = None) -> None:
        machine = self.machine
        if machine.phase not in _DRAIN_SECONDS:
            self._cancel("drain")
        elif "drain" not in self._timers:
            self._set(SetTimer("drain", _DRAIN_SECONDS[machine.phase], _GRACE_SECONDS))
        if machine.phase is _ATTEMPT_DONE:
            self.response, self.end, self.warning = machine.response, machine.end, machine.warning
            self._move("succeed")
        elif machine.phase is _ATTEMPT_FAILED:
            recovered = failing_trigger is None and any(map(self._try_move, RECOVERIES))
            if not recovered:
                self.error, self.cause = machine.error, machine.cause
                self._move(failing_trigger or "give_up")

    def _pass_deadline(self) -> list[Output]:
        message = f"the deadline of {self._deadline:g} s has passed"
        if self.phase is BACKING_OFF:
            message += f", while waiting to retry after: {self._failure().message}"
            return self._stop("deadline", Failure.of("timeout", message))
        machine = self.machine
        # After its terminator the answer is whole, and only the body's end was being waited for.
        outputs = machine.receive_eof() if machine.phase is Phase.DRAINING else []
        return self._follow(outputs + machine.time_out(message), "deadline")

    def _stop(self, trigger: str, failure: Failure) -> list[Output]:
        """End the stream while no attempt is under way."""
        self.error = replace(failure, partial=self.snapshot())
        self._move(trigger)
        return self._outputs()

    # The table's conditions

    def _may_retry(self) -> bool:
        if isinstance(self._prepared, LMWireError) or not self._upstreams[self._upstream].retryable:
            return False
        delay = self._delay()
        if delay is None:
            return False
        too_late = self._deadline is not None and self._waited + delay >= self._deadline
        return not (too_late and self._may_fall_back())

    def _may_repair(self) -> bool:
        return self._repairs_left > 0 and self._failure().code == "rejected"

    def _may_fall_back(self) -> bool:
        has_another = self._upstream + 1 < len(self._upstreams)
        return has_another and self._failure().code not in _CALLERS_OWN

    # The table's actions. Those that end the stream are BaseStream's.

    def _start_stream_span(self) -> None:
        if self._traced:
            super()._start_stream_span()

    def _end_stream_span(self) -> None:
        if self._traced:
            super()._end_stream_span()

    def _set_deadline(self) -> None:
        if self._deadline is not None:
            self._set(SetTimer("deadline", self._deadline))

    def _back_off(self) -> None:
        delay = self._delay() or 0.0
        self._waited += delay
        self._announce("retry", delay)
        self._set(SetTimer("backoff", delay))

    def _add_feedback(self) -> None:
        self._announce("repair")
        self._repairs_left -= 1
        verdicts = self.streaming_failures + self.final_validations
        self._prepare_later(with_feedback(self._asking, self.machine.draft, verdicts))

    def _next_upstream(self) -> None:
        self._announce("fallback")
        self._upstream += 1
        self._prepare_later(self._request_for_upstream())

    def _send_request(self) -> None:
        if self.machines:
            self.machine = self._new_machine()
        self.machines.append(self.machine)
        if isinstance(self._prepared, LMWireError):
            self.machine.abort(self._prepared)  # nothing was opened, so it has no output to obey
            self._judge_attempt()
            return
        self._sends += 1
        self._out += self.machine.start()
        if self._first_token_timeout is not None:
            self._set(SetTimer("first_token", self._first_token_timeout, _GRACE_SECONDS))
        self._out.append(SendRequest(self._upstream, self._prepared))

    def _emit_held(self) -> None:
        self._out += self._held
        self._held.clear()

    def _cancel_timers(self) -> None:
        self._out += map(CancelTimer, self._timers)
        self._timers.clear()

    # Helpers

    def _failure(self) -> Failure:
        assert self.machine.error is not None
        return self.machine.error

    def _delay(self) -> float | None:
        jitter = crc32(f"{len(self.machines)} {self._seed}".encode()) / 2**32
        return self._retry.delay(self._sends, self._failure(), jitter)

    def _announce(self, kind: Literal["retry", "fallback", "repair"], delay: float = 0.0) -> None:
        self._held.clear()  # the consumer never learns of that attempt
        self._out.append(RetryEvent(len(self.machines), delay, self._failure(), kind))

    def _request_for_upstream(self) -> Request:
        model = self._upstreams[self._upstream].model
        return self.request if model is None else replace(self.request, model=model)

    def _prepare(self, request: Request) -> None:
        """Make `request` the one that the next attempts send."""
        upstream = self._upstreams[self._upstream]
        self._asking, self._sends = request, 0
        self._prepared: PreparedRequest | LMWireError
        if upstream.prepare is None:
            self._prepared = prepare(upstream.provider, request, stream=self._stream)
        else:
            self._prepared = upstream.prepare(request, self._stream)

    def _prepare_later(self, request: Request) -> None:
        """Once the stream has started, a refusal is the failure of an attempt."""
        try:
            self._prepare(request)
        except LMWireError as refusal:
            self._prepared = refusal
        except Exception as error:  # such as a file that cannot be read
            why = f"{type(error).__name__}: {error}"
            self._prepared = NotConfiguredError(f"the request could not be prepared: {why}")
            self._prepared.__cause__ = error

    def _new_machine(self) -> AttemptMachine:
        return AttemptMachine(
            self._upstreams[self._upstream],
            self._asking,
            self._traced,
            adaptations=getattr(self._prepared, "adaptations", ()),
            stream=self._stream,
            **self._options,
        )

    def _set(self, timer: SetTimer) -> None:
        self._timers.append(timer.name)
        self._out.append(timer)

    def _cancel(self, name: TimerName) -> None:
        if name in self._timers:
            self._timers.remove(name)
            self._out.append(CancelTimer(name))


def _as_upstream(given: str | Provider | Upstream) -> Upstream:
    upstream = given if isinstance(given, Upstream) else Upstream(given)
    get_provider(upstream.provider)  # an unknown name raises now, not when the fallback is needed
    if isinstance(upstream.secrets, Iterator):  # it would mask only the first message
        return replace(upstream, secrets=tuple(upstream.secrets))
    return upstream
