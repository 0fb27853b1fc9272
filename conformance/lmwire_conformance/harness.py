"""What the checks talk through: a child process, and a scripted server on loopback."""

import json
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal, Self

from msgspec import Struct

from lmwire_conformance.cases.case import Json

START_SECONDS = 60.0  # a runtime may take far longer to start than to answer
_LONGEST_LINE = 1 << 28
_LAST_WORDS = 200  # bytes of output that a report shows


class SubjectFault(Exception):
    """The subject crashed, hung, or broke the protocol."""


class Unsupported(Exception):
    """The subject lacks something that the check needs."""


class Hung(SubjectFault):
    """The process gave no reply in time."""


class Ended(SubjectFault):
    """The process closed its output without a reply."""

    def __init__(self, why: str, status: int) -> None:
        super().__init__(why)
        self.status = status


class Process:
    """Starts when it is first asked, and afresh after a crash or a hang."""

    def __init__(
        self,
        command: str | list[str],
        folder: str | None = None,
        environment: dict[str, str] | None = None,
    ) -> None:
        if isinstance(command, str) and os.name != "nt":  # Windows takes the line as it is
            command = shlex.split(command)
        if not command:
            raise ValueError("a command cannot be empty")
        self._command, self._folder = command, folder
        # A Python program that forgets to flush its reply would seem to hang.
        self._environment = {**os.environ, "PYTHONUNBUFFERED": "1", **(environment or {})}
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def is_started(self) -> bool:
        return self._child is not None

    def send(self, message: Json, is_reply: Callable[[bytes], bool] = bool) -> None:
        """The reply will be the first line of output that `is_reply` accepts."""
        child = self._child or self._start()
        self._stray = b""
        self._reply = self._worker.submit(self._converse, child, message, is_reply)

    def wait(self, timeout: float, is_ready: Callable[[], bool]) -> None:
        """Wait until the process replies or ends, or `is_ready` says so."""
        deadline = time.monotonic() + timeout
        while not (self._reply.done() or is_ready()) and time.monotonic() < deadline:
            wait([self._reply], 0.01)

    def reply(self, timeout: float) -> bytes:
        """The reply to what was last sent. Raises Hung or Ended."""
        child = self._child
        assert child is not None
        try:
            line = self._reply.result(timeout)
        except TimeoutError:
            raise Hung(f"no reply within {timeout:g} s{self.stop()}") from None
        if line:
            return line
        with suppress(subprocess.TimeoutExpired):
            child.wait(1)  # for its own exit status, which ending it would replace
        how = ""
        if child.returncode is not None and child.returncode < 0:
            how = f" on signal {-child.returncode}"
        raise Ended(f"the process ended{how} without a reply{self.stop()}", child.returncode)

    def stop(self) -> str:
        """End the process. Returns clauses that quote what it said in place of a reply, or ""."""
        child, self._child = self._child, None
        if child is None:
            return ""
        with suppress(OSError):
            if os.name == "posix":
                os.killpg(child.pid, signal.SIGKILL)
            else:
                child.kill()
        child.wait()
        # Queued, because a pipe cannot be closed while the worker is blocked on it.
        self._worker.submit(child.__exit__, None, None, None)
        self._worker.shutdown(wait=False)
        with self._errors as errors:
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - _LAST_WORDS))
            last_words = errors.read(_LAST_WORDS).decode(errors="replace").strip()
        stray = self._stray[:_LAST_WORDS].decode(errors="replace")
        said = {"it printed": stray, "its standard error ends": last_words}
        return "".join(f"; {how}: {words}" for how, words in said.items() if words)

    def _start(self) -> subprocess.Popen[bytes]:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        try:
            self._child = subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,  # so that a wrapper script's children can be ended too
            )
        except OSError as error:
            self._errors.close()
            raise SubjectFault(f"it cannot be started: {error}") from None
        self._worker = ThreadPoolExecutor(1)  # writing can block as well as reading
        return self._child

    def _converse(
        self, child: subprocess.Popen[bytes], message: Json, is_reply: Callable[[bytes], bool]
    ) -> bytes:
        assert child.stdin and child.stdout
        with suppress(OSError):  # it may have said why it left
            child.stdin.write(json.dumps(message).encode() + b"\n")
            child.stdin.flush()
        while (line := child.stdout.readline(_LONGEST_LINE)) and not is_reply(line):
            self._stray = line.strip() or self._stray
        return line


# A server on loopback that misbehaves to order, and notices when its client leaves.

PATIENCE = 5.0  # seconds to wait for something that should take no time


class Script(Struct, frozen=True):
    """Send `reads` one by one. Then end the body, drop the line, or wait on the client."""

    reads: Iterable[bytes]
    then: Literal["end", "drop", "wait"] = "end"
    status: int | None = 200  # None: not even a head
    headers: dict[str, str] = {}
    chunked: bool = True  # otherwise a content-length, or else the connection's end, ends the body


class Received(Struct, frozen=True):
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> object:
        """For comparing, since some clients encode the JSON again, in another order or spacing."""
        try:
            return json.loads(self.body)
        except ValueError:
            return self.body


class ScriptServer(ThreadingHTTPServer):
    """Answers every POST with `script`, and keeps the requests in `received`."""

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.patience = script, PATIENCE
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.received: list[Received] = []
        self.waiting, self.client_left, self.gave_up = (threading.Event() for _ in range(3))

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def script_for(self, request: Received) -> Script:
        return self.script

    def note_client_left(self) -> None:
        self.client_left.set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # so that each read leaves by itself
    server: ScriptServer

    def handle(self) -> None:
        self.connection.settimeout(self.server.patience)
        with suppress(ConnectionError):  # a client may leave in the middle of its request
            super().handle()

    def do_POST(self) -> None:
        server = self.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.path, headers, self._read_body())
        server.received.append(request)
        script = server.script_for(request)
        self.close_connection = True
        with suppress(ConnectionError):
            self._send(script)
        if script.then == "wait":
            server.waiting.set()
            if self._sees_close():
                server.note_client_left()
            else:
                server.gave_up.set()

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
            if script.chunked:
                data = b"%x\r\n%s\r\n" % (len(data), data)
            self.wfile.write(data)
        if script.chunked and script.then == "end":
            self.wfile.write(b"0\r\n\r\n")

    def _sees_close(self) -> bool:
        try:
            return not self.connection.recv(1)
        except OSError as error:
            return isinstance(error, ConnectionError)

    def log_message(self, format: str, *args: object) -> None:
        """The default writes each request to standard error, in the middle of the report."""
