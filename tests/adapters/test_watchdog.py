"""Timed reads on asyncio, which share one timer and interrupt the consumer's own task."""

import asyncio

import pytest

from lmwire_adapters import stream
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.sources.event_loop import Watchdog
from tests.adapters.fakes import http_server, time_limits
from tests.support import REQUEST, chat_reads

FIRST = chat_reads("Low")[0]


def test_only_the_wait_that_is_under_way_can_time_out():
    async def main():
        fired = asyncio.Event()
        watchdog = Watchdog(fired.set)
        for later in (None, 60):
            watchdog.start(0.01)
            watchdog.due = None
            if later:
                watchdog.start(later)
            await asyncio.sleep(0.05)
        assert not fired.is_set()
        watchdog.start(0.01)  # sooner than the timer that is set
        await asyncio.wait_for(fired.wait(), 5)

    asyncio.run(main())


@pytest.mark.parametrize("make", [HttpxSource, AiohttpSource])
def test_a_deadline_leaves_the_task_uncancelled_and_the_connection_closed(make):
    async def main(server):
        async with make("vllm", base_url=server.url) as source:
            for seconds in time_limits(server):
                with pytest.raises(TimeoutError):
                    async with stream(REQUEST, source, deadline=seconds) as handle:
                        await handle.finish()
            assert asyncio.current_task().cancelling() == 0
            assert await asyncio.to_thread(server.client_left.wait, 5)

    with http_server([FIRST, "stall"]) as server:
        asyncio.run(main(server))


def test_a_cancellation_that_comes_with_the_deadline_is_not_swallowed(monkeypatch):
    async def read(server):
        async with stream(REQUEST, AiohttpSource("vllm", base_url=server.url), deadline=0.3) as s:
            await s.finish()

    async def main(server):
        def cancelling_too(watchdog, on_timeout):
            original(watchdog, lambda: (on_timeout(), task.cancel()))

        original = Watchdog.__init__
        monkeypatch.setattr(Watchdog, "__init__", cancelling_too)
        task = asyncio.create_task(read(server))
        await asyncio.wait([task])
        return task.cancelled()

    with http_server([FIRST, "stall"]) as server:
        assert asyncio.run(main(server))
