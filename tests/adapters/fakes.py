"""A scripted source, a scripted HTTP server, and one way to consume a stream on every backend."""

import json
import socket
import struct
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio

from lmwire import LMWireError
from lmwire_adapters import Head, stream, stream_sync
from tests.support import REQUEST

BACKENDS = ("sync", "asyncio", "trio")


class Scripted:
    """Each attempt is a list of reads and exceptions, perhaps led by a Head."""

    provider = "openai_chat"

    def __init__(self, *attempts, on_close=None):
        self.attempts, self.on_close = list(attempts), on_close
        self.opened = self.closed = self.reads = 0

    @contextmanager
    def open(self, prepared):
        script = list(self.attempts[min(self.opened, len(self.attempts) - 1)])
        head = script.pop(0) if isinstance(script[0], Head) else Head(200, {})
        self.opened += 1
        try:
            yield head, map(self._read, script)
        finally:
            self.closed += 1
            if self.on_close:
                raise self.on_close

    @asynccontextmanager
    async def aopen(self, prepared):
        async def slowly(reads):
            for data in reads:
                await anyio.sleep(0)
                yield data

        await anyio.sleep(0)
        with self.open(prepared) as (head, reads):
            try:
                yield head, slowly(reads)
            finally:
                await anyio.sleep(0)

    def _read(self, step):
        self.reads += 1
        if isinstance(step, BaseException):
            raise step
        return step


def consume(backend, source, *, request=REQUEST, events=False, take=None, **options):
    """Returns the handle and what it yielded, followed by any LMWireError that it raised."""
    items = []

    async def in_a_loop():
        async with handle:
            async for item in handle.events() if events else handle:
                items.append(item)
                if len(items) == take:
                    break

    handle = (stream_sync if backend == "sync" else stream)(request, source, **options)
    try:
        if backend == "sync":
            with handle:
                for item in handle.events() if events else handle:
                    items.append(item)
                    if len(items) == take:
                        break
        else:
            anyio.run(in_a_loop, backend=backend)
    except LMWireError as error:
        items.append(error)
    return handle, items


def time_limits(server):
    """Longer and longer limits, until the server has had a request within one.

    On a busy machine a short limit can pass before the client has even connected.
    """
    for seconds in (0.2, 1, 5, 25):
        yield seconds
        if server.requests:
            return
    raise AssertionError("no request reached the server")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        self.json = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.requests.append((self.path, self.headers, self.json, self.client_address))
        script = list(server.replies[min(len(server.requests), len(server.replies)) - 1])
        status, headers = script.pop(0) if isinstance(script[0], Head) else (200, {})
        self.send_response(status)
        for name, value in {**headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            if all(map(self._play, script)):
                self.wfile.write(b"0\r\n\r\n")

    def _play(self, step):
        if isinstance(step, bytes):
            return self.wfile.write(b"%x\r\n%s\r\n" % (len(step), step))
        if isinstance(step, float):
            return not self.server.stopping.wait(step)
        self.close_connection = True
        if step == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())
        elif step == "stall":
            self.connection.settimeout(20)
            self.connection.recv(1)
            self.server.client_left.set()
        return False

    def log_message(self, *args):
        pass


@contextmanager
def http_server(*replies):
    """A reply is a list, perhaps led by a Head, of bytes, pauses, "drop", "reset" and "stall"."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.requests = replies, []
        server.stopping, server.client_left = threading.Event(), threading.Event()
        server.handle_error = lambda *args: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
