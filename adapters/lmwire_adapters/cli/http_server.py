"""What lmwire adds to uvicorn: limits on a request's head, and a drain that ends in errors."""

import asyncio
import logging
import os
import signal
import socket
from importlib.util import find_spec
from math import ceil
from typing import Any

import uvicorn

from lmwire import Failure, error_reply
from lmwire_adapters.server.gateway import LAST_WORDS_SECONDS, Gateway
from lmwire_adapters.server.limits import HEAD_TOO_LARGE, MAX_HEAD
from lmwire_adapters.server.log import RequestLog

_IDLE_SECONDS = 75  # longer than clients keep a connection, so they close it first


class DrainingServer(uvicorn.Server):
    """After a signal it takes no more connections, and gives open requests `drain` seconds."""

    def __init__(self, app: Gateway, drain: float) -> None:
        config = uvicorn.Config(
            app,
            http=_limited_protocol() if find_spec("httptools") else "h11",
            h11_max_incomplete_event_size=MAX_HEAD,
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            timeout_keep_alive=_IDLE_SECONDS,
            # uvicorn then cancels what is left, which would tell the clients nothing.
            timeout_graceful_shutdown=ceil(drain + 2 * LAST_WORDS_SECONDS),
        )
        config.load()
        super().__init__(config)
        self._app, self._drain = app, drain
        self._first_process = os.getpid()
        # A reply is left unfinished only on purpose, as for a client that has stopped reading.
        logging.getLogger("uvicorn.error").addFilter(lambda log: "completing" not in str(log.msg))

    def serve_until_signalled(self, listener: socket.socket) -> None:
        """Run this process's event loop."""
        # uvicorn raises a signal again once it has stopped, which would make a clean stop a kill.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self.handle_exit)
        self.run([listener])

    async def on_tick(self, counter: int) -> bool:
        """Whether to stop. A worker also stops when the process that started it has gone."""
        is_orphan = self._first_process not in (os.getpid(), os.getppid())
        return await super().on_tick(counter) or is_orphan

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Wait for the open requests, and end those that outlast the drain."""
        asyncio.get_running_loop().call_later(self._drain, self._app.end_requests)
        await super().shutdown(sockets)


def _limited_protocol() -> type[asyncio.Protocol]:
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

    class LimitedProtocol(HttpToolsProtocol):
        """uvicorn's own takes a head of any size, at any pace, before it calls the application."""

        _head_size = 0  # bytes since the last head or piece of a body, so trailers count too
        _head_timer: asyncio.TimerHandle

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._head_timer = self.loop.call_later(_IDLE_SECONDS, self._close_if_idle)

        def connection_lost(self, exc: Exception | None) -> None:
            self._head_timer.cancel()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            self._head_size += len(data)
            super().data_received(data)
            if self._head_size > MAX_HEAD and not self.transport.is_closing():
                self._refuse_head()

        def on_headers_complete(self) -> None:
            self._head_size = 0
            super().on_headers_complete()

        def on_body(self, body: bytes) -> None:
            self._head_size = 0
            super().on_body(body)

        def on_response_complete(self) -> None:
            # uvicorn has a timer for this too, but any one byte stops it for good.
            self._head_timer.cancel()
            self._head_timer = self.loop.call_later(_IDLE_SECONDS, self._close_if_idle)
            super().on_response_complete()

        def _is_idle(self) -> bool:
            return self.cycle is None or self.cycle.response_complete

        def _close_if_idle(self) -> None:
            if self._is_idle():
                self.transport.close()

        def _refuse_head(self) -> None:
            if self._is_idle():  # or else a request is under way, and it has a line and a reply
                line = RequestLog("-", "-")
                line.failure = Failure("invalid_request", HEAD_TOO_LARGE, status=431)
                line.write(431)
                self.transport.write(_whole_refusal(line.failure))
            self.transport.close()

    return LimitedProtocol


def _whole_refusal(failure: Failure) -> bytes:
    """With no path to tell the wire by, it has OpenAI's form, whose message every SDK shows."""
    reply = error_reply("openai_chat", failure)
    lines = ["HTTP/1.1 431 Request Header Fields Too Large", "connection: close"]
    lines += [f"{name}: {value}" for name, value in reply.headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + reply.body
