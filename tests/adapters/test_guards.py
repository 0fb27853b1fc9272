"""Guards through the shipped drivers and the command line. Nothing here is timed."""

import asyncio
import contextvars
import threading
import time

import anyio
import pytest

from lmwire import (
    Aborted,
    ChunkCheck,
    DecodesAs,
    FinalCheck,
    Forbid,
    MaxLength,
    Redact,
    Rejected,
    Requirement,
    ToolCheck,
    Verdict,
)
from lmwire_adapters import Gateway, stream
from lmwire_adapters.cli import main
from tests.adapters.fakes import BACKENDS, Scripted, consume
from tests.adapters.gateway import parties
from tests.support import REQUEST, chat_reads, chunk, run, sse

SENTENCES = [f"Number {word}. " for word in ["one", "two", "three", "four", "five", "six"]]


class Recording(Scripted):
    """Keeps the body of each request."""

    bodies = ()

    def open(self, prepared):
        self.bodies += (prepared.body.decode(),)
        return super().open(prepared)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_async_judge_has_several_chunks_at_once_and_they_leave_in_order(backend):
    arrived = []

    async def judge(text):
        arrived.append(text)
        with anyio.fail_after(10):
            while len(arrived) < 3:
                await anyio.sleep(0.001)
        return Verdict(True, replacement=text.upper())

    check = ChunkCheck(judge, chunking="sentence", concurrency=3)
    _, items = consume(backend, Scripted(chat_reads(*SENTENCES)), requirements=[check])
    assert items == [sentence.upper() for sentence in SENTENCES]


@pytest.mark.parametrize("backend", BACKENDS)
def test_so_has_a_plain_one_on_threads(backend):
    together = threading.Barrier(3, timeout=10)
    check = ChunkCheck(lambda _: together.wait() >= 0, chunking="sentence", concurrency=3)
    assert consume(backend, Scripted(chat_reads(*SENTENCES)), requirements=[check])[1] == SENTENCES


CALL = {"id": "c", "function": {"name": "f", "arguments": "{}"}}
ALL_KINDS = sse(
    chunk(reasoning="Hm"), chunk(content="1"), chunk("tool_calls", tool_calls=[CALL]), b"[DONE]"
)
LOOPS = ["asyncio", "trio"]
SCHEMA = {"type": "object", "properties": {"note": {"type": "string"}}}
GENERATION = {"responseMimeType": "application/json", "responseJsonSchema": SCHEMA}
SPEC = {"name": "ticket", "schema": SCHEMA}


@pytest.mark.parametrize("backend", LOOPS)
@pytest.mark.parametrize("kind", [ChunkCheck, ToolCheck, FinalCheck])
def test_a_plain_check_is_off_the_loop_and_an_async_one_on_it(backend, kind):
    user, seen = contextvars.ContextVar("user"), []
    user.set("ann")

    def plain(_):
        seen.append((threading.current_thread() is threading.main_thread(), user.get()))
        return True

    async def not_plain(subject):
        return plain(subject)

    checks = [kind(plain), kind(not_plain), kind(lambda subject: not_plain(subject))]
    assert consume(backend, Scripted([ALL_KINDS]), requirements=checks)[1] == ["1"]
    assert seen == [(False, "ann"), (True, "ann"), (True, "ann")]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", [ChunkCheck, ToolCheck, FinalCheck])
def test_the_deadline_covers_a_plain_check(backend, kind):
    go = threading.Event()
    options = {"requirements": [kind(lambda _: go.wait(30))], "deadline": 0.05}
    handle, _ = consume(backend, Scripted([ALL_KINDS]), **options)
    go.set()
    assert handle.error.code == "timeout"


@pytest.mark.parametrize("backend", LOOPS)
def test_cancellation_does_not_wait_for_a_plain_check(backend):
    go, returned, source = threading.Event(), [], Scripted([ALL_KINDS])

    async def main():
        with anyio.CancelScope() as scope:

            def check(_):
                anyio.from_thread.run_sync(scope.cancel)
                returned.append(go.wait(30))

            async with stream(REQUEST, source, requirements=[check]) as s:
                await s.finish()
        assert scope.cancelled_caught and not returned and source.closed

    anyio.run(main, backend=backend)
    go.set()


def test_lmwires_own_checks_need_no_thread(monkeypatch):
    monkeypatch.delattr(anyio.to_thread, "run_sync")
    checks = [MaxLength(9, on={"text", "tool_calls"}), DecodesAs(int)]
    assert consume("asyncio", Scripted([ALL_KINDS]), requirements=checks)[1] == ["1"]


@pytest.mark.parametrize("backend", LOOPS)
def test_a_requirement_with_state_is_on_one_thread_at_a_time(backend):
    class Alone(Requirement):
        on = ("text", "thinking", "tool_calls")
        lock = threading.Lock()

        def check(self, chunk):
            if not self.lock.acquire(blocking=False):
                return False
            time.sleep(0.01)
            self.lock.release()
            return True

    assert consume(backend, Scripted([ALL_KINDS]), requirements=[Alone()])[1] == ["1"]


@pytest.mark.parametrize("upstream", ["anthropic", "openai_chat"])
@pytest.mark.parametrize(
    ("wire", "fields"),
    [
        ("openai_chat", {"response_format": {"type": "json_schema", "json_schema": SPEC}}),
        ("openai_responses", {"text": {"format": {"type": "json_schema", **SPEC}}}),
        ("anthropic", {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}),
        ("gemini", {"generationConfig": GENERATION}),
    ],
)
def test_the_gateway_guards_the_json_that_a_client_asks_for(upstream, wire, fields):
    source = parties.Upstream(upstream, parties.answer('{"note": "a\\nb"}'))
    check = ChunkCheck(lambda text: Verdict(True, replacement=text.upper()), chunking="sentence")
    reply = parties.call(Gateway(source, requirements=[check]), *parties.question(wire, **fields))
    assert run(wire, reply.content)[0].response.json == {"note": "A\nB"}


def test_a_rejection_leaves_no_task_behind():
    async def judge(text):
        await asyncio.sleep({"Number one. ": 0, "Number two. ": 0.01}.get(text, 60))
        return "two" not in text

    async def main():
        check = ChunkCheck(judge, chunking="sentence", concurrency=8)
        with pytest.raises(Rejected):
            async with stream(REQUEST, Scripted(chat_reads(*SENTENCES)), requirements=[check]) as s:
                await s.finish()
        return s.full_text, len(asyncio.all_tasks())

    assert asyncio.run(main()) == (SENTENCES[0], 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_hooks_get_only_the_rewritten_text(backend):
    seen = []
    options = {"requirements": [Redact("QQ+")], "hooks": [lambda _, event: seen.append(event)]}
    handle, items = consume(backend, Scripted(chat_reads("Use Q", "QQ now")), **options)
    assert "".join(items) == handle.response.text == "Use [redacted] now"
    assert seen and "QQ" not in repr(seen)


@pytest.mark.parametrize(
    ("first", "shown"),
    [
        (chunk("stop", content="Hi QQ. So bad. "), "Hi [redacted]. So bad. "),
        (chunk("stop", content="Hi QQ. Use ZZ"), "Hi [redacted]. Use "),
        (
            chunk("stop", tool_calls=[{"function": {"name": "rm", "arguments": '{"a":"QQ"}'}}]),
            '"rm"',
        ),
    ],
)
def test_a_draft_for_repair_is_redacted_and_has_no_forbidden_match(first, shown):
    source = Recording([sse(first)], chat_reads("Fine."))
    checks = [ChunkCheck(lambda text: "bad" not in text), ToolCheck(lambda call: False)]
    requirements = [Redact("QQ"), Forbid("ZZ"), *checks]
    assert consume("sync", source, requirements=requirements, repair=1)[1] == ["Fine."]
    assert shown in source.bodies[1]
    assert "QQ" not in source.bodies[1] and "ZZ" not in source.bodies[1]


def test_the_command_line_redacts_and_reads_think_tags(tmp_path, capsys):
    saved = tmp_path / "answer.sse"
    saved.write_bytes(b"".join(chat_reads("<think>Hm</think>PIN 12", "34.")))
    assert main(["replay", str(saved), "--redact", r"\d+", "--think-tags", "on"]) == 0
    assert capsys.readouterr().out == "PIN [redacted].\n"


@pytest.mark.parametrize("backend", LOOPS)
def test_leaving_the_stream_ends_another_tasks_wait_for_a_plain_check(backend):
    began, go, returned = threading.Event(), threading.Event(), []

    def check(_):
        began.set()
        returned.append(go.wait(30))

    async def read(handle):
        with pytest.raises(Aborted):
            await handle.finish()

    async def main():
        opened = stream(REQUEST, Scripted([ALL_KINDS]), requirements=[check])
        async with anyio.create_task_group() as readers, opened as handle:
            readers.start_soon(read, handle)
            await anyio.to_thread.run_sync(began.wait)
        assert not returned

    anyio.run(main, backend=backend)
    go.set()


@pytest.mark.parametrize("backend", LOOPS)
@pytest.mark.parametrize("wrap", [lambda judge: judge, lambda judge: lambda text: judge(text)])
def test_leaving_the_stream_cancels_another_tasks_async_check(backend, wrap):
    async def main():
        began, returned = anyio.Event(), []

        async def judge(_):
            began.set()
            returned.append(await anyio.sleep(30))

        async def read(handle):
            with pytest.raises(Aborted):
                await handle.finish()

        opened = stream(REQUEST, Scripted([ALL_KINDS]), requirements=[wrap(judge)])
        async with anyio.create_task_group() as readers, opened as handle:
            readers.start_soon(read, handle)
            await began.wait()
        assert not returned

    anyio.run(main, backend=backend)


@pytest.mark.parametrize("backend", LOOPS)
def test_a_plain_check_that_is_cancelled_does_not_cancel_the_reader(backend):
    def check(_):
        raise asyncio.CancelledError

    handle, _ = consume(backend, Scripted([ALL_KINDS]), requirements=[check])
    assert handle.error.code == "check_error"
