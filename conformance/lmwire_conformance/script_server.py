"""A server on loopback that misbehaves to order, and notices when its client leaves."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self

from msgspec import Struct

PATIENCE = 5.0  # seconds to wait for something that should take no time


class Script(Struct, frozen=True):
    """Send `reads` one by one. Then end the body, drop the line, or wait on the client."""

    reads: tuple[bytes, ...]
    then: Literal["end", "drop", "wait"] = "end"
    status: int | None = 200  # None: not even a head
    headers: dict[str, str] = {}
    chunked: bool = True  # otherwise a content-length, or else the connection's end, ends the body


class Received(Struct, frozen=True):
    path: str
    headers: dict[str, str]
    body: bytes


class ScriptServer(ThreadingHTTPServer):
    """Answers every POST with `script`, and keeps the requests in `received`."""

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.received: list[Received] = []
        self.waiting, self.client_left, self.gave_up = (threading.Event() for _ in range(3))

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = PATIENCE
    disable_nagle_algorithm = True  # so that each read leaves by itself
    server: ScriptServer

    def do_POST(self) -> None:
        server, script = self.server, self.server.script
        headers = {name.lower(): value for name, value in self.headers.items()}
        server.received.append(Received(self.path, headers, self._read_body()))
        self.close_connection = True
        with suppress(ConnectionError):
            self._send(script)
        if script.then == "wait":
            server.waiting.set()
            (server.client_left if self._sees_close() else server.gave_up).set()

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _send(self, script: Script) -> None:
        if script.status is None:
            return
        self.send_response(script.status)
        usual = {"content-type": "text/event-stream"}
        if script.then != "drop":  # Node's fetch takes any close that was announced for the end
            usual["connection"] = "close"
        if script.chunked:
            usual["transfer-encoding"] = "chunked"
        for name, value in (usual | script.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for data in filter(None, script.reads):  # an empty chunk would end the body
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) if script.chunked else data)
        if script.chunked and script.then == "end":
            self.wfile.write(b"0\r\n\r\n")

    def _sees_close(self) -> bool:
        try:
            return not self.connection.recv(1)
        except OSError as error:
            return isinstance(error, ConnectionError)

    def log_message(self, format: str, *args: Any) -> None:
        pass
