"""A driver on Twisted, with its `Agent` for HTTP (docs/checking-drivers.md).

lmwire conform --driver twisted_driver.py
"""

# Twisted has types for only some of its functions.
# mypy: allow-untyped-calls

import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import cache
from io import BytesIO
from threading import Thread
from typing import Any

from twisted.internet import reactor as _reactor
from twisted.internet.defer import Deferred, DeferredLock
from twisted.internet.protocol import Protocol, connectionDone
from twisted.internet.threads import blockingCallFromThread, deferToThread
from twisted.python.failure import Failure
from twisted.web.client import Agent, FileBodyProducer, ResponseDone
from twisted.web.http import PotentialDataLoss
from twisted.web.http_headers import Headers

from lmwire import (
    CancelTimer,
    CloseSource,
    Output,
    PreparedRequest,
    Response,
    RunCheck,
    SendRequest,
    SetTimer,
    StreamSupervisor,
    TimerName,
)
from lmwire_conformance.drivers import Trial

reactor: Any = _reactor  # the module puts an object in its own place, which mypy cannot follow


class Source(Protocol):
    """One request. Once it is closed, it reports nothing more."""

    transport: Any

    def __init__(self, stream: "Stream", base_url: str, prepared: PreparedRequest) -> None:
        self._stream, self._supervisor = stream, stream.supervisor
        self._is_open = True
        url = base_url.rstrip("/") + prepared.path
        headers = Headers({name: [value] for name, value in prepared.headers.items()})
        body: Any = FileBodyProducer(BytesIO(prepared.body))
        self._head = Agent(reactor).request(prepared.method.encode(), url.encode(), headers, body)
        # In the next turn, so that even a request which fails at once is the stream's by then.
        reactor.callLater(0, self._head.addCallbacks, self._got_head, self.connectionLost)

    def _got_head(self, response: Any) -> None:
        headers = [(name, values[-1]) for name, values in response.headers.getAllRawHeaders()]
        if self._is_open:
            self._stream.obey(self._supervisor.receive_head(response.code, headers))
        response.deliverBody(self)
        self.pace()  # `deliverBody` resumes the transport, even if it has just been paused

    def connectionMade(self) -> None:
        if not self._is_open:
            self.transport.stopProducing()

    def dataReceived(self, data: bytes) -> None:
        if self._is_open:
            self._stream.obey(self._supervisor.receive(data))

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.transport = None
        if not self._is_open:
            return
        if isinstance(reason.value, ResponseDone | PotentialDataLoss):  # the latter had no length
            self._stream.obey(self._supervisor.receive_eof())
        else:
            self._stream.obey(self._supervisor.abort(reason.value))

    def pace(self) -> None:
        if not (self._is_open and self.transport):
            return
        if self._supervisor.wants_data:
            self.transport.resumeProducing()
        else:
            self.transport.pauseProducing()

    def close(self) -> None:
        self._is_open = False
        self._head.cancel()
        if self.transport:
            self.transport.stopProducing()


class Stream:
    """Obeys one supervisor. `done` gives the response or the failure, and can be cancelled."""

    def __init__(
        self,
        supervisor: StreamSupervisor,
        base_urls: Sequence[str],
        on_output: Callable[[Output], None],
    ) -> None:
        self.supervisor = supervisor
        self.done: Deferred[Response] = Deferred(lambda _: self.obey(supervisor.abort()))
        self._base_urls, self._on_output = base_urls, on_output
        self._source: Source | None = None
        self._timers: dict[TimerName, Any] = {}
        self._locks: dict[str, DeferredLock] = defaultdict(DeferredLock)  # by guard
        self._outputs: deque[Output] = deque()
        self._interruption: Failure | None = None
        self.obey(supervisor.start())

    def obey(self, outputs: list[Output]) -> None:
        """Handle each output in order. Those that this causes go behind the others."""
        is_busy = bool(self._outputs)
        self._outputs += outputs
        if is_busy:
            return
        while self._outputs:
            try:
                self._handle(self._outputs[0])
            except Exception:  # the caller's code has failed, which is to give up
                self._interruption = Failure()
                self._outputs += self.supervisor.abort()
            self._outputs.popleft()
        if self._source:
            self._source.pace()
        if self.supervisor.finished and not self.done.called:
            self._report()

    def _handle(self, output: Output) -> None:
        match output:
            case SendRequest(upstream, prepared):
                self._source = Source(self, self._base_urls[upstream], prepared)
            case CloseSource():
                source, self._source = self._source, None
                if source:
                    source.close()
            case SetTimer(name, seconds):
                self._timers[name] = reactor.callLater(seconds, self._fire, name)
            case CancelTimer(name):
                self._timers.pop(name).cancel()
            case RunCheck():
                Deferred.fromCoroutine(self._check(output))
            case _:
                self._on_output(output)

    def _fire(self, name: TimerName) -> None:
        del self._timers[name]
        self.obey(self.supervisor.timer_fired(name))

    async def _check(self, check: RunCheck) -> None:
        run = self.supervisor.run_check
        try:
            if check.threaded:
                result = await deferToThread(run, check)
            elif check.may_block:
                result = await self._locks[check.requirement].run(deferToThread, run, check)
            else:
                result = run(check)
            if inspect.isawaitable(result):
                result = await result
        except Exception as error:
            result = error
        self.obey(self.supervisor.verdict(check, result))

    def _report(self) -> None:
        if self._interruption:
            self.done.errback(self._interruption)
        elif error := self.supervisor.error:
            self.done.errback(error.exception())
        elif response := self.supervisor.response:
            self.done.callback(response)


# All that the conformance suite needs


@cache  # a reactor cannot be started twice, so one serves every check
def start_reactor() -> None:
    Thread(target=reactor.run, kwargs={"installSignalHandlers": False}, daemon=True).start()


def drive(trial: Trial) -> None:
    def start() -> Deferred[Response]:
        stream = Stream(trial.supervisor, trial.base_urls, trial.on_output)
        trial.cancel = lambda: reactor.callFromThread(stream.done.cancel)
        return stream.done

    start_reactor()
    blockingCallFromThread(reactor, start)  # type: ignore[arg-type]
