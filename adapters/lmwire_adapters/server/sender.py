"""Sends a relay's reply to an ASGI client, with keep-alives."""

import anyio

from lmwire import ChunkEvent, StreamDeltaEvent
from lmwire_adapters.server.asgi import HttpCall
from lmwire_adapters.server.route import Relayed

# Outputs that ask nothing of a driver, unless it has hooks to tell.
_ONLY_CONTENT = frozenset({StreamDeltaEvent, ChunkEvent})


class ReplySender:
    """`send_reply` and `keep_alive` run on two tasks, so that a frame never pays for a timer."""

    def __init__(self, relayed: Relayed, call: HttpCall) -> None:
        self._relayed, self._relay, self._call = relayed, relayed.relay, call
        self._is_quiet = True  # nothing has been sent since the last look
        self._is_sending = False
        self._filler_sent: anyio.Event | None = None  # while a keep-alive is on its way

    async def send_reply(self) -> None:
        """Run the stream to its end, or until this task is cancelled, and close the upstream."""
        async with self._relayed.async_stream() as stream:
            events = stream.events()
            while not self._relay.reply_ended:
                if data := self._relayed.write(await anext(events)):
                    await self._send(data)
                if self._call.status and not self._relayed.has_hooks:
                    await self._forward_content()
        await self._call.send({"type": "http.response.body"})

    async def keep_alive(self, seconds: float) -> None:
        """Never leave the client for longer than `seconds` without bytes. Runs until cancelled."""
        await anyio.sleep(seconds)  # all of it, since an early error can still have its status
        while True:
            if self._is_quiet and not self._is_sending and (filler := self._relay.keep_alive()):
                self._filler_sent = anyio.Event()
                await self._write(filler)
                self._filler_sent.set()
                self._filler_sent = None
            self._is_quiet = True
            await anyio.sleep(seconds / 2)

    async def _forward_content(self) -> None:
        """Fast path for mid-stream, which skips the handle for as long as only content comes."""
        driver, relay, send = self._relayed.driver, self._relay, self._call.send
        queue, jobs = driver.outbox.queue, driver.outbox.jobs
        while driver.reads is not None and not (queue or jobs or relay.reply_ended):
            try:
                read = await driver.reads.__anext__()
            except StopAsyncIteration:
                read = None
            except Exception as error:
                driver.failed(error)
                return
            driver.received(read)
            if not _ONLY_CONTENT.issuperset(map(type, queue)):
                return
            data = b"".join(map(relay.write, queue))
            queue.clear()
            if data and self._filler_sent is not None:
                await self._send(data)
            elif data:
                self._is_sending = True
                await send({"type": "http.response.body", "body": data, "more_body": True})
                self._is_sending = self._is_quiet = False

    async def _send(self, data: bytes) -> None:
        """A keep-alive must not overtake these bytes, nor they it: Responses numbers its frames."""
        self._is_sending = True
        if self._filler_sent is not None:
            await self._filler_sent.wait()
        await self._write(data)
        self._is_sending = self._is_quiet = False

    async def _write(self, data: bytes) -> None:
        call = self._call
        if not call.status:
            await call.send_head(self._relay.reply_status, self._relay.reply_headers)
        await call.send({"type": "http.response.body", "body": data, "more_body": True})
