"""lmwire's own drivers, on a trial's supervisor in place of the one that `stream` would make."""

import asyncio
from functools import partial
from types import SimpleNamespace

import anyio
import httpx

from lmwire_adapters.driver.calls import async_backend
from lmwire_adapters.driver.driver import Driver
from lmwire_adapters.driver.handles import AsyncStream, SyncStream
from lmwire_adapters.driver.outbox import Outbox
from lmwire_adapters.driver.sync_backend import SyncBackend
from lmwire_adapters.httpx import HttpxSource


def _parts(trial, client, backend):
    connect = partial(HttpxSource, "openai_chat", api_key="no-key", client=client)
    sources = [connect(base_url=url) for url in trial.base_urls]
    tracing = SimpleNamespace(apply=trial.on_output, close=lambda: None)
    outbox = Outbox("id", (), False, backend)
    return Driver(trial.supervisor, sources, backend, outbox, tracing), "id", True


async def _read(trial, cancel_from_a_thread):
    # There is no TLS here, and loading certificates would take longer than a check.
    async with httpx.AsyncClient(verify=False, timeout=None) as client:
        with anyio.CancelScope() as scope:
            trial.cancel = cancel_from_a_thread(scope)
            async with AsyncStream(*_parts(trial, client, async_backend())) as handle:
                async for event in handle.events():
                    trial.on_output(event)


def on_asyncio(trial):
    def cancel_the_task(scope):
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        return partial(loop.call_soon_threadsafe, task.cancel)

    asyncio.run(_read(trial, cancel_the_task))


def on_trio(trial):
    import trio

    def cancel_the_scope(scope):
        return partial(trio.lowlevel.current_trio_token().run_sync_soon, scope.cancel)

    trio.run(_read, trial, cancel_the_scope)


def on_a_thread(trial):
    """Only Ctrl-C cancels it, so it sets no `cancel`: the test that has the main thread does."""
    with httpx.Client(verify=False, timeout=None) as client:
        with SyncStream(*_parts(trial, client, SyncBackend())) as handle:
            for event in handle.events():
                trial.on_output(event)
