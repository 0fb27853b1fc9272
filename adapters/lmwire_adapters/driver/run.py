"""One stream, from the request to the last hook: the logic that sync and async share."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from lmwire import (
    Aborted,
    CleanupWarningEvent,
    CloseSource,
    Output,
    Request,
    RetryEvent,
    RunCheck,
    SpanEnd,
    SpanEvent,
    SpanStart,
    State,
    StreamCleanupWarning,
    StreamMachine,
)
from lmwire.spans import FIRST_CHUNK
from lmwire_adapters.driver.checks import Checks
from lmwire_adapters.driver.outbox import Hook, Outbox
from lmwire_adapters.driver.retry import Retry
from lmwire_adapters.driver.worlds import AsyncWorld
from lmwire_adapters.sources.protocol import explained, prepare_for

if TYPE_CHECKING:
    from opentelemetry.metrics import Meter
    from opentelemetry.trace import Tracer

    from lmwire_adapters.driver.tracing import Tracing

_STREAMING = State.STREAMING
_SPAN_ACTIONS = (SpanStart, SpanEvent, SpanEnd)


class Run:
    """A handle takes from the outbox. When that gives nothing, it reads if `reading`, else steps.

    So nothing is read and no check runs until the consumer has taken all that was released: a
    slow consumer slows the reading, and nothing queues.
    """

    def __init__(
        self,
        request: Request,
        world: AsyncWorld,
        *,
        hooks: Sequence[Hook] = (),
        tracer: Tracer | None = None,
        meter: Meter | None = None,
        on_reject: Literal["raise", "stop"] = "raise",
        retries: int | Retry = 2,
        stream_id: str | None = None,
        **options: Any,
    ) -> None:
        if on_reject not in ("raise", "stop"):
            raise ValueError(f"on_reject is 'raise' or 'stop', not {on_reject!r}")
        self.id = stream_id or os.urandom(8).hex()
        self.world = world
        self.reading = self.closed = False
        self.waiting = False  # the consumer is suspended in a read or a step
        self.cause: BaseException | None = None
        # Every attempt needs them, and an iterator would leave the second one unguarded.
        options["requirements"] = tuple(options.get("requirements") or ())
        gated = any(options.get(key) for key in ("chunking", "requirements", "hold"))
        self.outbox = Outbox(self.id, hooks, gated, world)
        self._options, self._on_reject = options, on_reject
        self._retry = Retry(retries) if isinstance(retries, int) else retries
        self._prepared = prepare_for(world.source, request, options.get("stream", True))
        self._new_machine(request)
        self._tracing: Tracing | None = None
        if tracer is not None or meter is not None:
            from lmwire_adapters.driver import tracing

            self._tracing = tracing.Tracing(tracer, meter, self.id, world.source)
        self._attempts = 0
        self._delay: float | None = None  # set while a retry is due
        self._start: list[Output] = []  # the start event waits for content, in case of a retry
        self._released = self._flowing = False
        self._plain = False  # a read's outputs can go straight to the outbox

    def received(self, data: bytes | None) -> None:
        """The result of a read: None at the end of the body."""
        machine = self.machine
        outputs = machine.receive_eof() if data is None else machine.receive(data)
        if not outputs:
            return
        if self._plain and machine.state is _STREAMING and type(outputs[-1]) is not RunCheck:
            self.outbox.queue.extend(outputs)  # there is no action among them
        else:
            self._react(outputs)

    def failed(self, error: Exception) -> None:
        """Opening or reading raised."""
        self.cause = explained(self.world.source, error)
        self._react(self.machine.abort(self.cause))

    async def begin(self) -> None:
        try:
            await self._open()
        except BaseException:
            await self.close()
            raise

    async def step(self) -> bool:
        """Do the next thing other than a read. False when the stream is over."""
        if self.outbox.jobs:
            await self.outbox.jobs.popleft()()
        elif self._delay is not None:
            await self.world.sleep(self._delay)
            self._delay = None
            self._new_machine(self.machine.request)
            await self._open()
        elif self.machine.state in (State.DONE, State.FAILED):
            await self.close()
            return False
        elif self._checks.asked:
            await self._checks.run(self.world)
            self._take_verdicts()
        else:
            self.reading = True
        return True

    def raise_failure(self) -> None:
        """At the end of the iteration."""
        error = self.machine.error
        if error is not None and (error.code != "rejected" or self._on_reject == "raise"):
            raise error.exception() from self.cause
        if error is None and self.outbox.dropped:  # a quiet end would pass for the whole text
            raise Aborted("the stream was closed before all of its text was read")

    async def close(self) -> None:
        """End the spans, then close the source and call the last hooks, whatever interrupts."""
        if self.closed:
            return
        self.closed = True
        self._take_verdicts()
        if self._delay is not None:  # between attempts: only the stream's own span is open
            self._delay = None
            self._new_machine(self.machine.request)
            self.machine.start()
        self._react(self.machine.abort())
        interruption: BaseException | None = None
        while self.outbox.jobs or self.outbox.queue:
            try:
                if self.outbox.jobs:
                    with self.world.shield():
                        await self.outbox.jobs.popleft()()
                else:
                    self.outbox.abandon()
            except BaseException as error:
                interruption = error
        self.world.leave()
        if interruption is not None:
            raise interruption

    def _new_machine(self, request: Request) -> None:
        source = self.world.source
        self.machine = StreamMachine(
            source.provider,
            request,
            adaptations=self._prepared.adaptations,
            secrets=getattr(source, "secrets", ()),
            **self._options,
        )
        self._checks = Checks(self.machine)

    async def _open(self) -> None:
        self._attempts += 1
        self.cause, self._start, self._flowing = None, [], False
        self._react(self.machine.start())
        try:
            head = await self.world.open(self._prepared)
            self.machine.receive_head(*head)
        except Exception as error:
            self.failed(error)

    def _take_verdicts(self) -> None:
        outputs, self._checks.outputs = self._checks.outputs, []
        self.cause = self._checks.raised or self.cause
        self._react(outputs)

    def _react(self, outputs: list[Output]) -> None:
        """Actions take effect at once. Events wait for the consumer."""
        self.reading = False
        if not self._released:
            outputs = self._before_release(outputs)
        for output in outputs:
            if isinstance(output, _SPAN_ACTIONS):
                self._flowing |= output is FIRST_CHUNK
                if self._tracing is not None:
                    self._tracing.apply(output)
            elif type(output) is RunCheck:
                self._checks.asked.append(output)
            elif type(output) is CloseSource:
                if self.world.is_open:
                    self.outbox.jobs.appendleft(self._close_source)
            else:
                self.outbox.put(output)
                if type(output) is CleanupWarningEvent:
                    self._warn(output.message)
        self._plain = self._released and self._flowing and not self.outbox.has_hooks

    def _before_release(self, outputs: list[Output]) -> list[Output]:
        """Until content has been released, the attempt can be made again unseen."""
        kept: list[Output] = []
        for output in outputs:
            if output.type == "start":
                self._start = [output]
                continue
            if output.type == "error" and not self._released and (retry := self._plan_retry()):
                return [*kept, retry]  # the attempt's own span has ended; the stream's stays open
            if output.type in ("delta", "end", "error") and not self._released:
                self._released = True
                kept += self._start
            kept.append(output)
        return kept

    def _plan_retry(self) -> RetryEvent | None:
        failure = self.machine.error
        if failure is None or self.closed or not getattr(self.world.source, "retryable", True):
            return None
        self._delay = self._retry.delay(self._attempts, failure)
        return None if self._delay is None else RetryEvent(self._attempts, self._delay, failure)

    async def _close_source(self) -> None:
        try:
            await self.world.close()
        except Exception as error:
            if self.machine.error is None:
                self._warn(f"closing the source raised {type(error).__name__}")

    def _warn(self, message: str) -> None:
        async def warn() -> None:
            warnings.warn(f"after the answer's end: {message}", StreamCleanupWarning, stacklevel=1)

        self.outbox.jobs.append(warn)
