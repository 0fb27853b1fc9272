"""Obeys a supervisor's actions, for sync and async alike. It has no policy of its own.

The consumer's own task or thread runs it, between one item and the next:

    handle → `step`, or a read → the supervisor → `obey` → the outbox → handle

`obey` never waits. It only notes what an action asks for: a request to send, a check to start, a
timer. A later `step` does the waiting, through the backend. So the supervisor is never entered
twice at once, and a cancellation can only land between two of its inputs.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Generic, cast

from lmwire import (
    CancelTimer,
    CleanupWarningEvent,
    CloseSource,
    Output,
    RunCheck,
    SendRequest,
    SetTimer,
    SpanEnd,
    SpanEvent,
    SpanStart,
    StreamCleanupWarning,
    StreamSupervisor,
)
from lmwire.machine.outputs import TimerName
from lmwire.machine.supervisor_chart import ATTEMPTING, CHECKING
from lmwire_adapters.driver.backend import Backend, Overdue, Reads, Source, TimedOut
from lmwire_adapters.driver.checks import Checks
from lmwire_adapters.driver.outbox import Outbox
from lmwire_adapters.sources.protocol import explained

if TYPE_CHECKING:
    from lmwire_adapters.driver.tracing import Tracing

_SPAN_ACTIONS = (SpanStart, SpanEvent, SpanEnd)
_ACTIONS = frozenset(
    {*_SPAN_ACTIONS, SendRequest, CloseSource, RunCheck, SetTimer, CancelTimer, CleanupWarningEvent}
)


class Driver(Generic[Reads]):
    """A handle takes from the outbox. When that gives nothing, it uses `reads`, or steps.

    So nothing is read and no check starts until the consumer has taken all that was released: a
    slow consumer slows the reading, and nothing queues.
    """

    def __init__(
        self,
        supervisor: StreamSupervisor,
        sources: Sequence[Source],
        backend: Backend[Reads],
        outbox: Outbox,
        tracing: Tracing | None,
    ) -> None:
        self.supervisor, self.backend, self.outbox = supervisor, backend, outbox
        self.source = sources[0]  # of the latest attempt
        # The source's reads, while all that there is to do is to read. The handle then does it,
        # which saves each frame a trip through `step`.
        self.reads: Reads | None = None
        # Runs each input that may have another attempt prepared, if that would stall a loop.
        self.aside: Callable[[Callable[[], None]], Awaitable[None]] | None = None
        self._sources, self._tracing = sources, tracing
        self._checks = Checks(supervisor, backend)
        self.rewriters = self._checks.rewriters  # for a gateway's log
        self._timers = Timers()
        self._unsent: SendRequest | None = None
        self._closed = False

    def received(self, data: bytes | None) -> None:
        """The result of a read: None at the end of the body."""
        supervisor = self.supervisor
        self.obey(supervisor.receive_eof() if data is None else supervisor.receive(data))

    def failed(self, error: Exception) -> None:
        """Opening or reading raised."""
        self.reads = None
        if isinstance(error, TimedOut):
            self._fire_timer()
        elif not isinstance(error, Overdue):  # which the next step sees to
            self.obey(self.supervisor.abort(explained(self.source, error)))

    async def begin(self) -> None:
        """Start the stream, and send the first request if its guards pass it."""
        try:
            self.obey(self.supervisor.start())
            while self.supervisor.phase is CHECKING:
                await self.step()
            await self.step()
        except BaseException:
            await self.close()
            raise

    async def step(self) -> bool:
        """Do the next thing. False when the stream is over."""
        if self._checks.running:
            self._checks.cancel_needless()
        if self.outbox.jobs:
            await self.outbox.jobs.popleft()()
        elif self.supervisor.finished:
            await self.close()
            return False
        else:
            try:
                await self._work(self._timers.seconds_left())
            except TimedOut:
                await self._give(self._fire_timer)
        return True

    async def close(self) -> None:
        """End the spans, then close the source and call the last hooks, whatever interrupts."""
        if self._closed:
            return
        self._closed = True
        interruption: BaseException | None = None
        try:
            self.obey(self.supervisor.abort())
        except BaseException as error:
            interruption = error
        # Ctrl-C, now or earlier, may have lost the actions that would have done these two.
        if self._tracing is not None:
            self._tracing.close()
        if self.backend.reads is not None:
            self.outbox.jobs.appendleft(self._close_source)
        if self._checks.running:
            self._checks.cancel_needless()
        # A job may be interrupted too, and the others must still have their turn.
        while self.outbox.jobs or self.outbox.queue:
            try:
                if self.outbox.jobs:
                    with self.backend.shield():
                        await self.outbox.jobs.popleft()()
                else:
                    self.outbox.abandon()
            except BaseException as error:
                interruption = error
        await self.backend.shut_down()
        if interruption is not None:
            raise interruption

    def obey(self, outputs: list[Output]) -> None:
        """Actions take effect at once, or at the next step. Events wait for the consumer."""
        for output in outputs:
            if type(output) in _ACTIONS:
                self.reads = None  # there may now be more to do than to read
                self._act(output)
            else:
                self.outbox.put(output)

    def _act(self, action: Output) -> None:
        if type(action) is SendRequest:
            self._unsent = action
        elif type(action) is CloseSource:
            self._unsent = None
            if self.backend.reads is not None:  # ahead of the hooks, which may be slow
                self.outbox.jobs.appendleft(self._close_source)
        elif type(action) is SetTimer:
            self._timers.set(action)
        elif type(action) is CancelTimer:
            self._timers.cancel(action.name)
        elif type(action) is RunCheck:
            self._checks.asked.append(action)
        elif type(action) is CleanupWarningEvent:
            self.outbox.put(action)
            self._warn(action.message)
        elif self._tracing is not None and isinstance(action, _SPAN_ACTIONS):
            self._tracing.apply(action)

    async def _work(self, timeout: float | None) -> None:
        """Take in what has finished, start what is due, or else wait. Raises TimedOut."""
        backend, checks = self.backend, self._checks
        if timeout == 0:
            raise TimedOut
        if self._unsent is not None:
            await self._send(self._unsent, timeout)
        elif checks.asked and (check := checks.take_startable()):
            self.obey(await checks.start(check, timed=timeout is not None))
        elif checks.running and (outputs := checks.take_finished()) is not None:
            self.obey(outputs)
        elif backend.read_job is not None and backend.read_job.done():
            outcome, backend.read_job = backend.read_job.result(), None
            if isinstance(outcome, Exception):
                await self._give(partial(self.failed, outcome))
            else:
                await self._give(partial(self.received, cast("bytes | None", outcome)))
        elif backend.read_job is not None or not self.supervisor.wants_data:
            await backend.wait(timeout)
        elif checks.running or (self.aside and self._may_ask_again()):
            # A verdict must not wait for the next frame, and a handle's read could not go aside.
            backend.start_read()
        elif timeout is None:
            self.reads = backend.reads
        else:
            self.reads = backend.reads_within(timeout)

    async def _send(self, request: SendRequest, timeout: float | None) -> None:
        self._unsent, self.source = None, self._sources[request.upstream]
        try:
            head = await self.backend.open(self.source, request.prepared, timeout)
            self.obey(self.supervisor.receive_head(*head))
        except Exception as error:
            await self._give(partial(self.failed, error))

    def _may_ask_again(self) -> bool:
        return self.supervisor.phase is ATTEMPTING

    async def _give(self, input: Callable[[], None]) -> None:
        """Give the supervisor an input that may end an attempt, and so prepare another."""
        if self.aside and self._may_ask_again():
            await self.aside(input)
        else:
            input()

    def _fire_timer(self) -> None:
        if self._timers.due:  # or else another task has closed the stream meanwhile
            self.obey(self.supervisor.timer_fired(self._timers.pop()))

    async def _close_source(self) -> None:
        if self.backend.reads is None:
            return
        try:
            await self.backend.close()
        except Exception as error:
            if self.supervisor.response is not None:  # or the stream's own failure says more
                self._warn(f"closing the source raised {type(error).__name__}")

    def _warn(self, message: str) -> None:
        """It goes through the jobs, since a filter can turn a warning into an exception."""

        async def warn() -> None:
            warnings.warn(f"after the answer's end: {message}", StreamCleanupWarning, stacklevel=1)

        self.outbox.jobs.append(warn)


class Timers:
    """The timers that the supervisor has set, on the monotonic clock."""

    def __init__(self) -> None:
        self.due: dict[TimerName, float] = {}
        self._grace: dict[TimerName, float] = {}

    def set(self, timer: SetTimer) -> None:
        self.due[timer.name] = time.monotonic() + timer.seconds
        self._grace[timer.name] = timer.grace

    def cancel(self, name: TimerName) -> None:
        self.due.pop(name, None)

    def seconds_left(self) -> float | None:
        """Until the next timer runs out: 0 if it has, and None if no timer is set."""
        if not self.due:
            return None
        name, now = self._next(), time.monotonic()
        if self.due[name] <= now and self._grace[name]:
            # The consumer may be what is late, so data that has arrived gets a moment to be read.
            self.due[name], self._grace[name] = now + self._grace[name], 0.0
            return self.seconds_left()
        return max(0.0, self.due[name] - now)

    def pop(self) -> TimerName:
        """Take out the timer that runs out next."""
        name = self._next()
        del self.due[name]
        return name

    def _next(self) -> TimerName:
        return min(self.due, key=self.due.__getitem__)
