"""Sends a relay's reply to an ASGI client, with keep-alives."""

import anyio

from lmwire_adapters.server.asgi import HttpCall
from lmwire_adapters.server.route import Relayed


class ReplySender:
    """`send_reply` and `keep_alive` run on two tasks, so that a frame never pays for a timer."""

    def __init__(self, relayed: Relayed, call: HttpCall) -> None:
        self._relayed, self._call = relayed, call
        self._is_quiet = True  # nothing has been sent since the last look
        self._is_sending = False
        self._filler_sent: anyio.Event | None = None  # while a keep-alive is on its way

    async def send_reply(self) -> None:
        """Run the stream to its end, or until this task is cancelled, and close the upstream."""
        relay, write, call = self._relayed.relay, self._relayed.write, self._call
        async with self._relayed.async_stream() as stream:
            async for event in stream.events():
                if not (data := write(event)):
                    continue
                self._is_sending = True
                if self._filler_sent is not None:
                    await self._filler_sent.wait()
                if not call.status:
                    await call.send_head(relay.reply_status, relay.reply_headers)
                if relay.reply_ended:
                    break
                await call.send({"type": "http.response.body", "body": data, "more_body": True})
                self._is_sending = self._is_quiet = False
        await call.send({"type": "http.response.body", "body": data})

    async def keep_alive(self, seconds: float) -> None:
        """Never leave the client for longer than `seconds` without bytes. Runs until cancelled."""
        await anyio.sleep(seconds)  # all of it, since an early error can still have its status
        while True:
            if (self._is_quiet or not self._call.status) and not self._is_sending:
                await self._send_filler()
            self._is_quiet = True
            await anyio.sleep(seconds / 2)

    async def _send_filler(self) -> None:
        relay, call = self._relayed.relay, self._call
        if not (data := relay.keep_alive()):
            return
        sent = self._filler_sent = anyio.Event()
        try:
            if not call.status:
                await call.send_head(relay.reply_status, relay.reply_headers)
            await call.send({"type": "http.response.body", "body": data, "more_body": True})
        finally:
            self._filler_sent = None
            sent.set()
