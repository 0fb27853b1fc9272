"""Sends a relay's reply to an ASGI client, with keep-alives, and gives up on one that stalls."""

from functools import partial

import anyio

from lmwire import ChunkEvent, Failure, StreamDeltaEvent
from lmwire_adapters.server.asgi import HttpCall, Timer
from lmwire_adapters.server.route import Relayed

# Outputs that ask nothing of a driver, unless it has hooks to tell.
_ONLY_CONTENT = frozenset({StreamDeltaEvent, ChunkEvent})
_LOOKS = 4  # at a waiting send, within the time that a client has to read
_DEADLINE_LOOK_SECONDS = 0.25


class ReplySender:
    """`send_reply` and its `timers` run on tasks of their own, so no frame sets a timer."""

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

    def timers(self, keep_alive: float, stalled: float, deadline: float | None) -> list[Timer]:
        """For the longest silence, the longest wait for the client to read, and the whole reply."""
        timers = [
            # It waits all of that time at first, since an early error can still have its status.
            Timer(keep_alive, partial(self._keep_alive, keep_alive)),
            Timer(stalled / _LOOKS, partial(self._drop_stalled_client, stalled)),
        ]
        if deadline is not None:
            timers.append(Timer(deadline, partial(self._keep_deadline, deadline)))
        return timers

    async def _keep_alive(self, seconds: float) -> None:
        """Never leave the client for longer than `seconds` without bytes. Runs until cancelled."""
        while True:
            if self._is_quiet and not self._send_age and (filler := self._relay.keep_alive()):
                self._filler_sent = anyio.Event()
                await self._write(filler)
                self._filler_sent.set()
                self._filler_sent = None
            self._is_quiet = True
            await anyio.sleep(seconds / 2)

    async def _drop_stalled_client(self, seconds: float) -> None:
        """End the request once one send has waited for `seconds`. It holds an upstream open."""
        while self._send_age <= _LOOKS:
            if self._send_age:
                self._send_age += 1
            await anyio.sleep(seconds / _LOOKS)
        self._call.interrupt(Failure.of("timeout", f"the client read nothing for {seconds:g} s"))

    async def _keep_deadline(self, seconds: float) -> None:
        """The driver keeps the deadline too, but it does not run while a send is waiting."""
        while not self._send_age:
            await anyio.sleep(_DEADLINE_LOOK_SECONDS)
        self._call.interrupt(Failure.of("timeout", f"the deadline of {seconds:g} s has passed"))

    async def _forward_content(self) -> None:
        """Fast path for mid-stream, which skips the handle for as long as only content comes."""
        driver, relay, send = self._relayed.driver, self._relay, self._call.send
        if driver.outbox.queue or driver.outbox.jobs:  # these come first, and only `obey` adds any
            return
        receive = relay.receive
        while (reads := driver.reads) is not None and not relay.reply_ended:
            try:
                read = await reads.__anext__()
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
            if not (data := relay.write_all(outputs)):
                continue
            if self._filler_sent is None:
                self._send_age = 1
                await send({"type": "http.response.body", "body": data, "more_body": True})
                self._send_age, self._is_quiet = 0, False
            else:
                await self._send(data)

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
