"""Cancelling at every await point leaves nothing open and logs nothing."""

import asyncio
import gc
import logging
import signal
import threading
from contextlib import suppress
from itertools import count

import anyio
import pytest

from lmwire import FinalCheck
from lmwire_adapters import Head, Retry, stream, stream_sync
from tests.adapters.fakes import Scripted
from tests.support import REQUEST, chat_reads

pytestmark = pytest.mark.filterwarnings("error")


async def check(_):
    await anyio.sleep(0)
    return True


class Job:
    def __init__(self, otel):
        self.source = Scripted([Head(503, {}), b""], chat_reads("One. T", "wo."))
        self.heard, self.otel, self.finished = [], otel, False

    async def hook(self, stream_id, event):
        self.heard.append(event.type)
        await anyio.sleep(0)

    async def run(self):
        async with stream(
            REQUEST,
            self.source,
            chunking="sentence",
            requirements=[check, check, FinalCheck(check)],
            hooks=[self.hook],
            tracer=self.otel.tracer,
            retries=Retry(backoff=0),
        ) as handle:
            async for _ in handle:
                await anyio.sleep(0)
        self.finished = True

    def assert_clean(self):
        assert self.source.opened == self.source.closed
        assert len(self.otel.started) == len(self.otel.ended())
        assert self.heard.count("completed") == bool(self.heard) and "failure" not in self.heard
        assert self.heard[-1:] in ([], ["completed"])
        assert all(span.status.is_unset for span in self.otel.ended() if "stream" in span.name)


def at_every_point(cancel_after, otel, caplog, backend):
    with caplog.at_level(logging.INFO):
        for turns in count():
            job = Job(otel)
            anyio.run(cancel_after, turns, job, backend=backend)
            job.assert_clean()
            if job.finished:
                break
        gc.collect()
    assert turns > 10 and not caplog.records


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_cancel_scopes(backend, otel, caplog):
    async def cancel_after(turns, job):
        async with anyio.create_task_group() as group:
            group.start_soon(job.run)
            for _ in range(turns):
                await anyio.sleep(0)
            group.cancel_scope.cancel()

    at_every_point(cancel_after, otel, caplog, backend)


@pytest.mark.parametrize("times", [1, 50], ids=["once", "during the cleanup too"])
def test_task_cancel(times, otel, caplog):
    async def cancel_after(turns, job):
        task = asyncio.create_task(job.run())
        for _ in range(turns):
            await asyncio.sleep(0)
        for _ in range(times):
            task.cancel()
            await asyncio.sleep(0)
        with suppress(asyncio.CancelledError):
            await task
        assert len(asyncio.all_tasks()) == 1

    at_every_point(cancel_after, otel, caplog, "asyncio")


def test_each_read_may_run_on_a_task_of_its_own(otel, caplog):
    async def main():
        async with stream(REQUEST, Scripted(chat_reads("a", "b")), tracer=otel.tracer) as handle:
            texts = aiter(handle)
            return [await asyncio.ensure_future(anext(texts, None)) for _ in range(3)]

    assert asyncio.run(main()) == ["a", "b", None]
    assert len(otel.ended()) == 2 and not caplog.records


def test_an_interrupt_while_a_worker_starts_leaves_no_thread_and_no_request(monkeypatch):
    start, started = threading.Thread.start, []

    def interrupted_start(thread):
        start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted_start)
    source = Scripted(chat_reads("One."))
    with pytest.raises(KeyboardInterrupt), stream_sync(REQUEST, source, deadline=30):
        pass
    started[0].join(10)
    assert not started[0].is_alive() and source.opened == 0


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs SIGALRM")
def test_a_signal_handler_that_raises_cancels_an_async_check_of_a_sync_stream(caplog):
    ended = []

    async def slow(_):
        try:
            await asyncio.sleep(0)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            await asyncio.sleep(30)
        except BaseException as error:
            ended.append(type(error))
            raise

    handle = stream_sync(REQUEST, Scripted(chat_reads("One.")), requirements=[FinalCheck(slow)])
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), handle:
            handle.finish()
    finally:
        signal.signal(signal.SIGALRM, usual)
    assert ended == [asyncio.CancelledError] and not caplog.records
