"""A driver on `selectors`, with h11 for HTTP (docs/writing-a-driver.md).

python selectors_driver.py http://127.0.0.1:8080/v1 MODEL PROMPT
"""

import selectors
import socket
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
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
                    self._outputs += self.supervisor.verdict(output, self._run(output))
                case _:
                    self._on_output(output)

    def ready(self) -> None:
        """The selector says that the socket can be used."""
        assert self._connection is not None
        connection, supervisor = self._connection, self.supervisor
        try:
            if connection.unsent:
                self._send(connection)
            else:
                connection.http.receive_data(connection.socket.recv(1 << 16))
        except BlockingIOError:
            return
        except OSError as error:
            self.obey(supervisor.abort(error))
        # Checks here are answered at once, so the supervisor wants data until it closes the source.
        while self._connection is connection and (outputs := self._next(connection)) is not None:
            self.obey(outputs)

    def fire_timers(self) -> None:
        for name, due in list(self.timers.items()):
            if due <= time.monotonic() and self.timers.get(name) == due:
                del self.timers[name]
                self.obey(self.supervisor.timer_fired(name))

    def _connect(self, connection: Connection) -> None:
        self._connection = connection
        self._selector.register(connection.socket, selectors.EVENT_WRITE, self)
        try:
            connection.socket.connect(connection.address)
        except BlockingIOError:
            pass  # the first send tells how it went
        except OSError as error:
            self._outputs += self.supervisor.abort(error)

    def _send(self, connection: Connection) -> None:
        connection.unsent = connection.unsent[connection.socket.send(connection.unsent) :]
        if not connection.unsent:
            self._selector.modify(connection.socket, selectors.EVENT_READ, self)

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

    def _run(self, check: RunCheck) -> object:
        try:
            return self.supervisor.run_check(check)
        except Exception as error:
            return error

    def _close(self) -> None:
        if self._connection is not None:
            self._selector.unregister(self._connection.socket)
            self._connection.socket.close()
            self._connection = None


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
