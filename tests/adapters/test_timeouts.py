"""Timeouts interrupt whatever the driver is waiting for, in sync code too."""

import asyncio
import threading
import time
from contextlib import asynccontextmanager, contextmanager

import anyio
import pytest

import lmwire
from lmwire import FinalCheck, ToolCheck
from lmwire_adapters import Fallback, Head, complete_sync, stream, stream_sync
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.urllib3 import Urllib3Source
from tests.adapters.fakes import BACKENDS, Scripted, consume, http_server, time_limits
from tests.support import REQUEST, chat_reads, chunk, sse

GOOD = chat_reads("Good ", "day.")


class Stuck:
    """Blocks while opening, or after its reads, until the test lets it go."""

    provider = "openai_chat"

    def __init__(self, reads):
        self.reads, self.go, self.closed = reads, threading.Event(), threading.Event()

    @contextmanager
    def open(self, prepared):
        def reads():
            yield from self.reads or ()
            self.go.wait(30)

        if self.reads is None:
            self.go.wait(30)
        try:
            yield Head(200, {}), reads()
        finally:
            self.closed.set()

    @asynccontextmanager
    async def aopen(self, prepared):
        async def reads():
            for data in self.reads:
                yield data
            await anyio.sleep_forever()

        try:
            if self.reads is None:
                await anyio.sleep_forever()
            yield Head(200, {}), reads()
        finally:
            self.closed.set()


@pytest.mark.parametrize("reads", [None, []], ids=["opening", "reading"])
def test_a_source_that_is_stuck_gives_way_to_the_fallback(backend, reads):
    stuck, fallbacks = Stuck(reads), [Fallback(Scripted(GOOD), model="other")]
    options = {"first_token_timeout": 0.3, "retries": 0, "fallbacks": fallbacks}
    handle, items = consume(backend, stuck, **options)
    assert items == ["Good ", "day."] and not stuck.go.is_set()
    assert [(a.model, a.failure and a.failure.code) for a in handle.attempts] == [
        ("m", "timeout"),
        ("other", None),
    ]
    stuck.go.set()
    assert stuck.closed.wait(30)


def test_silence_after_the_terminator_does_not_hold_the_answer_back(backend):
    stuck = Stuck(GOOD)
    handle, items = consume(backend, stuck, chunking="sentence")
    assert (items, handle.state, stuck.closed.is_set()) == (["Good day."], "done", True)
    stuck.go.set()


def test_the_deadline_covers_an_async_check(backend, otel):
    never = FinalCheck(lambda response: anyio.sleep_forever())
    options = {"requirements": [never], "deadline": 0.1, "tracer": otel.tracer}
    assert type(consume(backend, Scripted(GOOD), **options)[1][-1]) is lmwire.TimeoutError
    assert otel.ended()[-1].attributes["error.type"] == "timeout"


def test_the_deadline_covers_a_check_that_blocks_in_sync_code():
    go = threading.Event()
    with pytest.raises(lmwire.TimeoutError, match="deadline"):
        complete_sync(REQUEST, Scripted(GOOD), requirements=[lambda _: go.wait(30)], deadline=0.1)
    go.set()


def test_the_deadline_covers_a_back_off(backend):
    source = Scripted([Head(429, {"retry-after": "50"}), b""])
    assert consume(backend, source, deadline=0.1)[0].error.code == "timeout"


def test_a_consumer_that_comes_late_is_not_told_that_the_first_token_did():
    with stream_sync(REQUEST, Scripted(GOOD), first_token_timeout=0.2, retries=0) as handle:
        time.sleep(0.3)
        assert handle.finish().text == "Good day."


@pytest.mark.parametrize(
    ("backend", "make"), [*((name, HttpxSource) for name in BACKENDS), ("sync", Urllib3Source)]
)
def test_a_timeout_hangs_up_and_leaves_no_thread(backend, make):
    with http_server([GOOD[0], "stall"]) as server:
        before = set(threading.enumerate())
        with make("openai_chat", base_url=server.url) as source:
            for seconds in time_limits(server):
                assert consume(backend, source, deadline=seconds)[0].error.code == "timeout"
            assert server.client_left.wait(10)
        for thread in set(threading.enumerate()) - before:
            if thread.name == "lmwire":
                thread.join(10)
                assert not thread.is_alive()


def test_an_unknown_option_is_refused_in_the_name_of_the_function():
    with pytest.raises(TypeError, match=r"^complete_sync\(\) .* 'timeout'"):
        complete_sync(REQUEST, Scripted(GOOD), timeout=1)


@pytest.mark.parametrize("options", [{}, {"first_token_timeout": 30}])
def test_only_a_deadline_moves_a_plain_check_off_the_callers_thread(options):
    threads = []

    def check(_):
        threads.append(threading.current_thread())
        return True

    call = {"id": "c", "function": {"name": "f", "arguments": "{}"}}
    source = Scripted([sse(chunk("tool_calls", tool_calls=[call]), b"[DONE]")])
    complete_sync(REQUEST, source, requirements=[ToolCheck(check)], **options)
    assert threads == [threading.current_thread()]


def test_leaving_the_stream_ends_another_tasks_back_off():
    async def main():
        source = Scripted([Head(429, {"retry-after": "30"}), b""])
        async with stream(REQUEST, source) as handle:
            reader = asyncio.create_task(handle.finish())
            while not source.closed:
                await asyncio.sleep(0.01)
        with pytest.raises(lmwire.Aborted):
            await asyncio.wait_for(reader, 10)

    asyncio.run(main())


@pytest.mark.parametrize("options", [{}, {"deadline": 60}])
@pytest.mark.parametrize("make", [HttpxSource, Urllib3Source])
def test_a_timed_read_that_is_in_time_leaves_the_connection_for_the_next_stream(make, options):
    with http_server(GOOD) as server, make("openai_chat", base_url=server.url) as source:
        texts = [complete_sync(REQUEST, source, **options).text for _ in range(3)]
    assert texts == ["Good day."] * 3
    assert len({address for *_, address in server.requests}) < 3


@pytest.mark.parametrize("make", [HttpxSource, Urllib3Source])
def test_the_wait_after_the_terminator_is_short_under_a_long_deadline(make):
    with http_server([GOOD[0], 0.05, *GOOD[1:], "stall"]) as server:
        with make("openai_chat", base_url=server.url) as source:
            assert complete_sync(REQUEST, source, deadline=600).text == "Good day."
            assert server.client_left.wait(10)
