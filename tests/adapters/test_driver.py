import asyncio

import anyio
import pytest

import lmwire
from lmwire import (
    ChunkCheck,
    ChunkEvent,
    CompletedEvent,
    FinalCheck,
    Forbid,
    MisuseError,
    RetryEvent,
)
from lmwire_adapters import Head, Retry, complete, complete_sync, stream, stream_sync
from tests.adapters.fakes import Scripted, consume
from tests.support import REQUEST, chat_reads, chunk, of_type, sse

STORY = chat_reads("One. T", "wo. A sec", "ret. ", "Four.")
BUSY = [Head(503, {}), b"busy"]
AT_ONCE = Retry(backoff=0)


class Heard(list):
    def __call__(self, stream_id, event):
        self.append(event)

    @property
    def kinds(self):
        return [event.type for event in self]


def test_text(backend):
    handle, items = consume(backend, source := Scripted(chat_reads("a", "b")))
    assert (items, handle.response.text, handle.full_text) == (["a", "b"], "ab", "ab")
    assert (source.opened, source.closed, handle.failure_reason) == (1, 1, None)


def test_events(backend):
    _, items = consume(backend, Scripted(chat_reads("a")), events=True, hooks=[Heard()])
    assert [event.type for event in items] == ["start", "delta", "end"]


def test_a_failure_raises_after_what_arrived(backend):
    cause = ConnectionResetError("gone")
    handle, (*events, error) = consume(backend, Scripted([STORY[0], cause]), events=True)
    assert [event.type for event in events] == ["start", "delta", "error"]
    assert (type(error), error.partial.text, error.__cause__) == (
        lmwire.TransportError,
        "One. T",
        cause,
    )
    with pytest.raises(lmwire.TransportError):
        _ = handle.response


def test_hooks_hear_everything_in_order(backend):
    heard, ids = Heard(), set()

    async def note_id(stream_id, event):
        await anyio.sleep(0)
        ids.add(stream_id)

    options = {
        "chunking": "word",
        "requirements": [bool, FinalCheck(bool)],
        "hooks": [heard, note_id],
    }
    handle, items = consume(backend, Scripted(chat_reads("a ", "b")), **options)
    assert (items, ids) == (["a ", "b"], {handle.id})
    assert heard.kinds == [
        *["quick_check", "chunk"] * 2,
        "streaming_done",
        "full_validation",
        "completed",
    ]
    assert heard[-1].success and handle.final_validations[0].passed


def test_with_no_guard_each_delta_is_a_chunk(backend):
    _, items = consume(
        backend, Scripted([b"".join(chat_reads("a", "b"))]), hooks=[heard := Heard()]
    )
    assert (items, heard[:2]) == (["a", "b"], [ChunkEvent("a", 0), ChunkEvent("b", 1)])


def test_a_hook_that_raises_is_logged(backend, caplog):
    handle, _ = consume(backend, Scripted(STORY), hooks=[lambda *args: 1 / 0, heard := Heard()])
    assert handle.state == "done" and len(caplog.records) == len(heard) > 0


@pytest.mark.parametrize("on_reject", ["raise", "stop"])
def test_a_rejection(backend, on_reject):
    source, heard = Scripted(STORY), Heard()
    options = {"chunking": "sentence", "requirements": [Forbid("secret")], "on_reject": on_reject}
    handle, items = consume(backend, source, hooks=[heard], **options)
    assert items[:2] == ["One. ", "Two. "]
    assert [type(item) for item in items[2:]] == [lmwire.Rejected] * (on_reject == "raise")
    assert (handle.failed_early, handle.full_text, source.reads) == (True, "One. Two. ", 3)
    assert "Forbid" in handle.failure_reason and heard.kinds[-2:] == ["failure", "completed"]
    with pytest.raises(lmwire.Rejected):
        _ = handle.response


def test_a_rejection_closes_the_source_before_the_consumers_turn():
    source = Scripted([b"".join(STORY)])
    with stream_sync(REQUEST, source, requirements=[Forbid("secret")]) as handle:
        assert (next(iter(handle)), source.closed) == ("One. T", 1)


@pytest.mark.parametrize("options", [{}, {"chunking": "sentence"}])
def test_break(backend, options):
    source, heard = Scripted([b"".join(STORY)]), Heard()
    handle, items = consume(backend, source, take=1, hooks=[heard], **options)
    assert (source.closed, handle.full_text, handle.error.code) == (1, items[0], "aborted")
    assert heard == [ChunkEvent(items[0], 0), CompletedEvent("cancelled", items[0])]


def test_entering_starts_the_work_and_leaving_unread_ends_it():
    source, heard = Scripted(STORY), Heard()
    handle = stream_sync(REQUEST, source, hooks=[heard])
    assert source.opened == 0
    with pytest.raises(KeyError), handle:
        assert (source.opened, source.reads) == (1, 0)
        with pytest.raises(MisuseError, match="not finished"):
            _ = handle.response
        raise KeyError
    assert (source.closed, heard.kinds) == (1, ["completed"])


def test_misuse():
    handle = stream_sync(REQUEST, Scripted(STORY))
    with pytest.raises(MisuseError, match="enter"):
        iter(handle)
    with handle:
        next(iter(handle))
        for second in (handle.__iter__, handle.events, handle.__enter__):
            with pytest.raises(MisuseError):
                second()
        assert handle.finish().text.endswith("Four.")
    with pytest.raises(TypeError, match="chunk_by"):
        stream_sync(REQUEST, Scripted(STORY), chunk_by="word")


def test_two_tasks_cannot_share_an_iterator():
    async def main():
        async with stream(REQUEST, Scripted(STORY)) as handle:
            texts = aiter(handle)
            return await asyncio.gather(anext(texts), anext(texts), return_exceptions=True)

    first, second = asyncio.run(main())
    assert (first, type(second)) == ("One. T", MisuseError)


def test_nothing_runs_in_the_background_and_a_slow_consumer_slows_the_reading():
    async def main():
        source, taken = Scripted(STORY), 0
        async with stream(REQUEST, source) as handle:
            async for _ in handle:
                await asyncio.sleep(0.001)
                taken += 1
                assert (source.reads, len(asyncio.all_tasks())) == (taken, 1)
        return taken

    assert asyncio.run(main()) == 4


def test_async_checks_of_one_chunk_run_together_if_asked_to(backend):
    inside = []

    async def meet(text):
        inside.append(text)
        with anyio.fail_after(5):
            while len(inside) % 2:
                await anyio.sleep(0)
        return True

    checks = [ChunkCheck(meet, rewrites=False), meet]
    assert consume(backend, Scripted(chat_reads("a")), requirements=checks)[1] == ["a"]


def test_a_failed_check_cancels_a_slow_one(backend):
    async def fails(text):
        return False

    async def never(text):
        await anyio.sleep_forever()

    slow = ChunkCheck(never, rewrites=False)
    for checks in ([slow, fails], [slow, lambda text: False]):
        _, items = consume(backend, Scripted(STORY), requirements=checks)
        assert type(items[0]) is lmwire.Rejected


def test_a_check_that_raises(backend):
    async def broken(text):
        raise KeyError

    (error,) = consume(backend, Scripted(STORY), requirements=[broken])[1]
    assert (type(error), type(error.__cause__)) == (lmwire.CheckError, KeyError)


def test_failing_after_the_answers_end_is_a_warning(backend):
    for source in (Scripted([*STORY, OSError()]), Scripted(STORY, on_close=OSError())):
        with pytest.warns(lmwire.StreamCleanupWarning, match="OSError"):
            assert consume(backend, source)[0].state == "done"


def test_a_retry_is_unseen_but_for_its_event(backend):
    early = [sse({**chunk(role="assistant"), "id": "first"}), OSError()]
    source, heard = Scripted(BUSY, early, chat_reads("a")), Heard()
    _, items = consume(backend, source, events=True, hooks=[heard], retries=AT_ONCE)
    assert ([event.type for event in items], items[0].id) == (["start", "delta", "end"], "c1")
    assert heard.kinds == ["retry", "retry", "chunk", "streaming_done", "completed"]
    assert [(e.attempt, e.error.code) for e in of_type(heard, RetryEvent)] == [
        (1, "server"),
        (2, "transport"),
    ]
    assert source.closed == 3


@pytest.mark.parametrize(
    ("attempt", "retries", "opened"),
    [
        (BUSY, AT_ONCE, 3),
        (BUSY, 0, 1),
        ([Head(401, {}), b""], AT_ONCE, 1),
        ([Head(429, {"retry-after": "3600"}), b""], AT_ONCE, 1),
        ([STORY[0], OSError()], AT_ONCE, 1),
        ([STORY[0] + sse({"error": {"code": 503}})], AT_ONCE, 1),
    ],
)
def test_when_retrying_stops(backend, attempt, retries, opened):
    _, items = consume(backend, source := Scripted(attempt), retries=retries)
    assert isinstance(items[-1], lmwire.LMWireError) and source.opened == source.closed == opened


def test_how_long_a_retry_waits():
    busy = lmwire.Failure.of("server", "")
    assert 0.375 <= Retry().delay(1, busy) <= 0.5 < Retry().delay(2, busy) <= 1
    assert Retry().delay(1, lmwire.Failure.of("rate_limit", "", retry_after=7)) == 7


def test_a_call_that_is_not_streamed():
    source = Scripted([b'{"choices": [{"message": {"content": "Hi"}}]}'])
    assert complete_sync(REQUEST, source).text == anyio.run(complete, REQUEST, source).text == "Hi"


def test_requirements_given_as_an_iterator_guard_a_retry_too():
    source = Scripted([Head(503, {}), b""], chat_reads("secret"))
    options = {"requirements": map(Forbid, ["secret"]), "retries": Retry(backoff=0)}
    assert [error.code for error in consume("sync", source, **options)[1]] == ["rejected"]


def test_reading_on_after_text_was_dropped_raises():
    with stream_sync(REQUEST, Scripted(chat_reads("a b")), chunking="word", hold=True) as handle:
        texts = iter(handle)
        assert next(texts) == "a "
    with pytest.raises(lmwire.Aborted):
        next(texts)
