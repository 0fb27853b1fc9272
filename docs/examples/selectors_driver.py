"""A driver on `selectors`, with h11 for HTTP (docs/writing-a-driver.md).

python selectors_driver.py http://127.0.0.1:8080/v1 MODEL PROMPT
"""

import asyncio
import inspect
import selectors
import socket
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import h11

from lmwire import (
    CancelTimer,
    CloseSource,
    Forbid,
    Message,
    Output,
    PreparedRequest,
    Request,
    RunCheck,
    SendRequest,
    SetTimer,
    StreamSupervisor,
    TimerName,
)
from lmwire_conformance.drivers import Trial


class Connection:
    """One request over plain HTTP, on a socket that never blocks."""

    def __init__(self, base_url: str, prepared: PreparedRequest) -> None:
        url = urlsplit(base_url)
        self.address = url.hostname, url.port or 80
        self.socket = socket.socket()
        self.socket.setblocking(False)
        self.http = h11.Connection(h11.CLIENT)
        size = str(len(prepared.body))
        headers = [*prepared.headers.items(), ("host", url.netloc), ("content-length", size)]
        target = url.path.rstrip("/") + prepared.path
        head = h11.Request(method=prepared.method, target=target, headers=headers)
        self.unsent = self.http.send(head) + self.http.send(h11.Data(prepared.body))


class Bell:
    """Lets another thread `ring`, after which the loop calls `then`, once."""

    def __init__(self, selector: selectors.BaseSelector, then: Callable[[], object]) -> None:
        self._selector, self._then = selector, then
        self._near, self._far = socket.socketpair()
        selector.register(self._near, selectors.EVENT_READ, self)

    def ring(self) -> None:
        self._far.close()

    def ready(self) -> None:
        if self._near.fileno() >= 0:
            self.close()
            self._then()

    def close(self) -> None:
        if self._near.fileno() >= 0:
            self._selector.unregister(self._near)
            self._near.close()
            self._far.close()


class Stream:
    """Obeys one supervisor. `base_urls` has an address for its provider and for each fallback.

    Whatever is not an action for the driver goes to `on_output`: events, and span actions.
    """

    def __init__(
        self,
        selector: selectors.BaseSelector,
        supervisor: StreamSupervisor,
        base_urls: Sequence[str],
        on_output: Callable[[Output], None],
    ) -> None:
        self.supervisor = supervisor
        self.timers: dict[TimerName, float] = {}  # when each runs out
        self._selector, self._base_urls, self._on_output = selector, base_urls, on_output
        self._connection: Connection | None = None
        self._outputs: deque[Output] = deque()
        self._worker = ThreadPoolExecutor(1)  # for checks, which must not hold the loop up
        self._bells: list[Bell] = []  # one for each check that is running
        self._watched: Connection | None = None
        self.obey(supervisor.start())

    def obey(self, outputs: list[Output]) -> None:
        """Handle each output in order. Those that this causes go behind the others."""
        self._outputs += outputs
        while self._outputs:
            match output := self._outputs.popleft():
                case SendRequest(upstream, prepared):
                    self._connect(Connection(self._base_urls[upstream], prepared))
                case CloseSource():
                    self._close()
                case SetTimer(name, seconds):
                    self.timers[name] = time.monotonic() + seconds
                case CancelTimer(name):
                    self.timers.pop(name, None)
                case RunCheck():
                    self._start(output)
                case _:
                    self._on_output(output)
        if self.supervisor.finished:
            self._worker.shutdown(wait=False, cancel_futures=True)
            while self._bells:
                self._bells.pop().close()

    def ready(self) -> None:
        """The selector says that the socket can be used."""
        if (connection := self._connection) is None:  # a verdict has closed it in this turn
            return
        try:
            if connection.unsent:
                self._send(connection)
            else:
                connection.http.receive_data(connection.socket.recv(1 << 16))
        except BlockingIOError:
            return
        except OSError as error:
            self.obey(self.supervisor.abort(error))
        self._report()

    def fire_timers(self) -> None:
        for name, due in list(self.timers.items()):
            if due <= time.monotonic() and self.timers.get(name) == due:
                del self.timers[name]
                self.obey(self.supervisor.timer_fired(name))

    def _connect(self, connection: Connection) -> None:
        self._connection = connection
        self._watch(connection)
        try:
            connection.socket.connect(connection.address)
        except BlockingIOError:
            pass  # the first send tells how it went
        except OSError as error:
            self._outputs += self.supervisor.abort(error)

    def _send(self, connection: Connection) -> None:
        connection.unsent = connection.unsent[connection.socket.send(connection.unsent) :]

    def _report(self) -> None:
        """Report what has arrived, for as long as it is wanted."""
        while self._connection is not None and self.supervisor.wants_data:
            if (outputs := self._next(self._connection)) is None:
                break
            self.obey(outputs)
        self._watch(self._connection if self.supervisor.wants_data else None)

    def _watch(self, connection: Connection | None) -> None:
        """Wait on this connection, or with None pause."""
        if self._watched is not None:
            self._selector.unregister(self._watched.socket)
        self._watched = connection
        if connection is not None:
            event = selectors.EVENT_WRITE if connection.unsent else selectors.EVENT_READ
            self._selector.register(connection.socket, event, self)

    def _next(self, connection: Connection) -> list[Output] | None:
        """Give the supervisor what h11 has next. None if h11 needs more bytes."""
        try:
            event = connection.http.next_event()
        except h11.RemoteProtocolError as error:
            return self.supervisor.abort(error)
        match event:
            case h11.Response():
                return self.supervisor.receive_head(event.status_code, event.headers)
            case h11.Data():
                return self.supervisor.receive(event.data)
            case h11.EndOfMessage():
                return self.supervisor.receive_eof()
        return None if event is h11.NEED_DATA else []

    def _start(self, check: RunCheck) -> None:
        def answer() -> None:
            self._bells.remove(bell)
            self.obey(self.supervisor.verdict(check, job.result()))
            self._report()

        job = self._worker.submit(self._run, check)
        self._bells.append(bell := Bell(self._selector, answer))
        job.add_done_callback(lambda _: bell.ring())

    def _run(self, check: RunCheck) -> object:
        try:
            result = self.supervisor.run_check(check)
            return asyncio.run(awaited(result)) if inspect.isawaitable(result) else result
        except Exception as error:
            return error

    def _close(self) -> None:
        if self._connection is not None:
            self._watch(None)
            self._connection.socket.close()
            self._connection = None


async def awaited(result: Awaitable[object]) -> object:
    return await result


def run(selector: selectors.BaseSelector, streams: Sequence[Stream]) -> None:
    """Until every stream is over. However this ends, none is left open."""
    try:
        while not all(stream.supervisor.finished for stream in streams):
            soonest = min((due for s in streams for due in s.timers.values()), default=None)
            for key, _ in selector.select(None if soonest is None else soonest - time.monotonic()):
                key.data.ready()
            for stream in streams:
                stream.fire_timers()
    finally:
        for stream in streams:
            stream.obey(stream.supervisor.abort())


def drive(trial: Trial) -> None:
    """For `lmwire conform --driver selectors_driver.py` (docs/checking-drivers.md)."""
    with selectors.DefaultSelector() as selector:
        stream = Stream(selector, trial.supervisor, trial.base_urls, trial.on_output)
        with closing(Bell(selector, lambda: stream.obey(trial.supervisor.abort()))) as bell:
            trial.cancel = bell.ring
            run(selector, [stream])
    if error := trial.supervisor.error:
        raise error.exception()


def main(base_url: str, model: str, prompt: str) -> None:
    def show(output: Output) -> None:
        if output.type == "delta" and output.delta.type == "text":
            print(output.delta.text, end="", flush=True)

    request = Request(model, [Message.user(prompt)])
    supervisor = StreamSupervisor(
        "openai_chat", request, requirements=[Forbid(r"sk-\w{20,}")], deadline=120
    )
    with selectors.DefaultSelector() as selector:
        run(selector, [Stream(selector, supervisor, [base_url], show)])
    print()
    if error := supervisor.error:
        sys.exit(f"{error.code}: {error.message}")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: selectors_driver.py BASE_URL MODEL PROMPT")
    main(*sys.argv[1:])
