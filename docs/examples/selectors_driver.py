"""The bare machine, driven from `selectors`, with h11 for HTTP (docs/writing-a-driver.md).

python selectors_driver.py http://127.0.0.1:8080/v1 MODEL PROMPT
"""

import selectors
import socket
import sys
from collections import deque
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

import h11

from lmwire import (
    CloseSource,
    Forbid,
    Message,
    Output,
    Request,
    Requirement,
    RunCheck,
    StreamMachine,
    prepare,
)


class Stream:
    """One request to a Chat Completions server, over plain HTTP. Many can share a selector."""

    def __init__(
        self,
        selector: selectors.BaseSelector,
        base_url: str,
        request: Request,
        on_text: Callable[[str], None],
        requirements: Sequence[Requirement] = (),
    ) -> None:
        url, prepared = urlsplit(base_url), prepare("openai_chat", request)
        self.machine = StreamMachine(
            "openai_chat", request, requirements=requirements, adaptations=prepared.adaptations
        )
        self._selector, self._on_text = selector, on_text
        self._address = url.hostname, url.port or 80
        self._http = h11.Connection(h11.CLIENT)
        headers = {
            **prepared.headers,
            "host": url.netloc,
            "content-length": str(len(prepared.body)),
        }
        target = url.path.rstrip("/") + prepared.path
        head = h11.Request(method=prepared.method, target=target, headers=list(headers.items()))
        self._unsent = self._http.send(head) + self._http.send(h11.Data(prepared.body))
        self._socket = socket.socket()
        self._socket.setblocking(False)
        selector.register(self._socket, selectors.EVENT_WRITE, self)
        self._handle(self.machine.start())
        try:
            self._socket.connect(self._address)
        except BlockingIOError:
            pass  # the first send tells how it went
        except OSError as error:
            self.abort(error)

    def ready(self) -> None:
        """The selector says that the socket can be used."""
        try:
            if self._unsent:
                self._send()
            else:
                self._http.receive_data(self._socket.recv(1 << 16))
        except BlockingIOError:
            return
        except OSError as error:
            self.abort(error)
        # Checks here are answered at once, so this only turns false when the stream is over.
        while self.machine.wants_data and (event := self._next_event()) is not h11.NEED_DATA:
            self._handle(self._feed(event))

    def abort(self, error: Exception | None = None) -> None:
        self._handle(self.machine.abort(error))

    def _send(self) -> None:
        self._unsent = self._unsent[self._socket.send(self._unsent) :]
        if not self._unsent:
            self._selector.modify(self._socket, selectors.EVENT_READ, self)

    def _next_event(self) -> object:
        try:
            return self._http.next_event()
        except h11.RemoteProtocolError as error:
            return error

    def _feed(self, event: object) -> list[Output]:
        match event:
            case h11.Response(status_code=status, headers=headers):
                decoded = [(name.decode(), value.decode("latin-1")) for name, value in headers]
                return self.machine.receive_head(status, decoded)
            case h11.Data(data=data):
                return self.machine.receive(bytes(data))
            case h11.EndOfMessage():
                return self.machine.receive_eof()
            case h11.RemoteProtocolError():
                return self.machine.abort(event)
        return []

    def _handle(self, outputs: list[Output]) -> None:
        queue = deque(outputs)
        try:
            while queue:
                output = queue.popleft()
                if isinstance(output, RunCheck):
                    queue += self._check(output)  # behind the outputs that came before
                elif isinstance(output, CloseSource):
                    self._close()
                elif output.type == "delta" and output.delta.type == "text":
                    self._on_text(output.delta.text)
        finally:
            if CloseSource() in queue:  # `on_text` raised, and the machine asks only once
                self._close()

    def _check(self, check: RunCheck) -> list[Output]:
        if self.machine.error is not None:
            return []
        try:
            result = self.machine.run_check(check)
        except Exception as error:
            result = error
        return self.machine.verdict(check, result)

    def _close(self) -> None:
        self._selector.unregister(self._socket)
        self._socket.close()


def run(selector: selectors.BaseSelector, timeout: float = 60) -> None:
    """Until every stream is over, or all have been silent for `timeout` seconds."""
    silence = None
    try:
        while selector.get_map() and (ready := selector.select(timeout)):
            for key, _ in ready:
                key.data.ready()
        silence = TimeoutError("the server went silent")
    finally:
        for key in list(selector.get_map().values()):
            key.data.abort(silence)


def main(base_url: str, model: str, prompt: str) -> None:
    def show(text: str) -> None:
        print(text, end="", flush=True)

    with selectors.DefaultSelector() as selector:
        request = Request(model, [Message.user(prompt)])
        stream = Stream(selector, base_url, request, show, [Forbid(r"sk-\w{20,}")])
        run(selector)
    print()
    if error := stream.machine.error:
        sys.exit(f"{error.code}: {error.message}")


if __name__ == "__main__":
    main(*sys.argv[1:])
