"""Sends a relay's reply to an ASGI client, with keep-alives, and gives up on one that stalls."""

import anyio

from lmwire import ChunkEvent, Failure, StreamDeltaEvent
from lmwire_adapters.server.asgi import HttpCall
from lmwire_adapters.server.route import Relayed

# Outputs that ask nothing of a driver, unless it has hooks to tell.
_ONLY_CONTENT = frozenset({StreamDeltaEvent, ChunkEvent})
_LOOKS = 4  # at a waiting send, within the time that a client has to read
_DEADLINE_LOOK_SECONDS = 0.25


class ReplySender:
    """`send_reply` and each of the timers run on a task of their own, so no frame sets a timer."""

    def __init__(self, relayed: Relayed, call: HttpCall) -> None:
        self._relayed, self._relay, self._call = relayed, relayed.relay, call
        self._is_quiet = True  # nothing has been sent since the last look
        # 0 between sends and 1 as one begins. It goes up for as long as the client does not read.
        self._send_age = 0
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
        self._send_age = 1
        await self._call.send_last()

    async def keep_alive(self, seconds: float) -> None:
        """Never leave the client for longer than `seconds` without bytes. Runs until cancelled."""
        await anyio.sleep(seconds)  # all of it, since an early error can still have its status
        while True:
            if self._is_quiet and not self._send_age and (filler := self._relay.keep_alive()):
                self._filler_sent = anyio.Event()
                await self._write(filler)
                self._filler_sent.set()
                self._filler_sent = None
            self._is_quiet = True
            await anyio.sleep(seconds / 2)

    async def drop_stalled_client(self, seconds: float) -> None:
        """End the request once one send has waited for `seconds`. It holds an upstream open."""
        while self._send_age <= _LOOKS + 1:
            await anyio.sleep(seconds / _LOOKS)
            if self._send_age:
                self._send_age += 1
        self._call.interrupt(Failure.of("timeout", f"the client read nothing for {seconds:g} s"))

    async def keep_deadline(self, seconds: float) -> None:
        """The driver keeps the deadline too, but it does not run while a send is waiting."""
        await anyio.sleep(seconds)
        while not self._send_age:
            await anyio.sleep(_DEADLINE_LOOK_SECONDS)
        self._call.interrupt(Failure.of("timeout", f"the deadline of {seconds:g} s has passed"))

    async def _forward_content(self) -> None:
        """Fast path for mid-stream, which skips the handle for as long as only content comes."""
        driver, relay, send = self._relayed.driver, self._relay, self._call.send
        queue, jobs = driver.outbox.queue, driver.outbox.jobs
        receive = relay.receive
        while driver.reads is not None and not (queue or jobs or relay.reply_ended):
            try:
                read = await driver.reads.__anext__()
            except StopAsyncIteration:
                driver.received(None)
                return
            except Exception as error:
                driver.failed(error)
                return
            outputs = receive(read)
            for output in outputs:
                if type(output) not in _ONLY_CONTENT:
                    driver.obey(outputs)
                    return
            data = relay.write_all(outputs)
            if data and self._filler_sent is not None:
                await self._send(data)
            elif data:
                self._send_age = 1
                await send({"type": "http.response.body", "body": data, "more_body": True})
                self._send_age, self._is_quiet = 0, False

    async def _send(self, data: bytes) -> None:
        """A keep-alive must not overtake these bytes, nor they it: Responses numbers its frames."""
        self._send_age = 1
        if self._filler_sent is not None:
            await self._filler_sent.wait()
        await self._write(data)
        self._send_age, self._is_quiet = 0, False

    async def _write(self, data: bytes) -> None:
        call = self._call
        if not call.status:
            await call.send_head(self._relay.reply_status, self._relay.reply_headers)
        await call.send_more(data)
