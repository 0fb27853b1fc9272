"""Checks of a source: that it sends, streams, reports errors and lets go of its connection.

Each check is written once, as a coroutine. A sync source goes through `stream_sync` inside it.
"""

import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
from anyio.to_thread import run_sync

from lmwire import Failure, LMWireError, Message, Request
from lmwire_adapters import stream, stream_sync
from lmwire_adapters.sources.protocol import prepare_for
from lmwire_conformance.cases.catalogue.errors import envelope
from lmwire_conformance.cases.catalogue.making import CHAT, PLAIN, TEXT
from lmwire_conformance.cases.frames import gzipped, slices, split_frames
from lmwire_conformance.cases.wires import WIRES
from lmwire_conformance.cases.wires.turn import Turn, TurnPart, dumps
from lmwire_conformance.harness import PATIENCE, Script, ScriptServer

# From a base URL, a source for the dialect openai_chat. Whether it is one is what gets checked.
MakeSource = Callable[[str], Any]

_REQUEST = Request("m", [Message.user("Marée basse à Brest ?")])
_FRAMES = tuple(split_frames(WIRES[CHAT].stream(PLAIN)))
_STALLS = Script(_FRAMES[:2], "wait")


class _Trial:
    """One source in front of one server."""

    def __init__(self, source: Any, server: ScriptServer, is_async: bool) -> None:
        self.source, self.server, self._is_async = source, server, is_async
        # Held, so that a connection that only the garbage collector would close stays open.
        self._handles: list[object] = []

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Callable[[], Awaitable[str | None]]]:
        """Yields a function that gives the next text, or None at the end."""
        if self._is_async:
            async with stream(_REQUEST, self.source, retries=0) as handle:
                self._handles.append(later := aiter(handle))
                yield partial(anext, later, None)
        else:
            with stream_sync(_REQUEST, self.source, retries=0) as sync_handle:
                self._handles.append(texts := iter(sync_handle))

                async def next_text() -> str | None:
                    return next(texts, None)

                yield next_text

    async def read(self) -> tuple[str, Failure | None]:
        text = ""
        try:
            async with self.opened() as next_text:
                while (piece := await next_text()) is not None:
                    text += piece
        except LMWireError as error:
            return text, error.failure
        return text, None

    async def expect_closed(self, when: str) -> None:
        closed = await run_sync(self.server.client_left.wait, PATIENCE)
        _expect(f"the connection closed {when}", True, closed)


def _expect(what: str, expected: object, actual: object) -> None:
    if expected != actual:
        raise AssertionError(f"{what}\n  expected: {expected!r}\n  actual:   {actual!r}")


async def _sends_the_request(trial: _Trial) -> None:
    await trial.read()
    prepared, received = prepare_for(trial.source, _REQUEST, True), trial.server.received
    _expect(
        "the requests",
        [("/v1" + prepared.path, json.loads(prepared.body))],
        [(r.path, r.json) for r in received],
    )
    _expect(
        "their headers",
        prepared.headers,
        {name: received[0].headers.get(name) for name in prepared.headers},
    )


async def _can_be_reused(trial: _Trial) -> None:
    _expect("two answers", [(TEXT.whole, None)] * 2, [await trial.read(), await trial.read()])


async def _reads_the_answer(trial: _Trial, whole: str = TEXT.whole) -> None:
    text, failure = await trial.read()
    _expect("the text and the failure", (whole, None), (text, failure and failure.message))


async def _streams(trial: _Trial) -> None:
    try:
        async with trial.opened() as next_text:
            first = await next_text()
            in_time = not trial.server.gave_up.is_set()
    except LMWireError as error:
        first, in_time = f"a failure: {error}", False
    _expect("the first text", TEXT.pieces[0], first)
    _expect("it came while the body was still open", True, in_time)


async def _passes_on_an_error_status(trial: _Trial) -> None:
    _, failure = await trial.read()
    facts = failure and (failure.code, failure.status, failure.retry_after, failure.message)
    _expect("code, status, retry_after and message", ("rate_limit", 429, 7, "Slow down."), facts)


async def _reports_a_dropped_line(text: str, trial: _Trial) -> None:
    seen, failure = await trial.read()
    _expect("text and error code", (text, "transport"), (seen, failure and failure.code))


async def _closes_on_early_exit(trial: _Trial) -> None:
    async with trial.opened() as next_text:
        await next_text()
    await trial.expect_closed("on leaving the block")


async def _closes_on_an_exception(trial: _Trial) -> None:
    with suppress(KeyError):
        async with trial.opened() as next_text:
            await next_text()
            raise KeyError("the caller's own")
        raise AssertionError("the caller's exception was swallowed")
    await trial.expect_closed("after an exception in the block")


async def _closes_on_a_bad_frame(trial: _Trial) -> None:
    _, failure = await trial.read()
    _expect("the rule of the failure", "LW-10", failure and failure.rule)
    await trial.expect_closed("after the stream failed")


async def _closes_on_cancellation(trial: _Trial) -> None:
    finished = []

    async def read() -> None:
        finished.append(await trial.read())

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(read)
        await run_sync(trial.server.waiting.wait, PATIENCE)
        await anyio.sleep(0.05)  # for the reader to reach the read that blocks
        tasks.cancel_scope.cancel()
    _expect("what a cancelled read returns", [], finished)
    await trial.expect_closed("on cancellation")


# Each byte comes alone. Decoding a read, or splitting it into lines, would change this text.
_FRAGILE = TurnPart("text", ("é🌊\u2028\x85.",))
_BYTES = tuple(slices(WIRES[CHAT].stream(Turn((_FRAGILE,))), [1]))
_GZIP = {"content-encoding": "gzip"}
_LENGTH = {"content-length": str(sum(map(len, _FRAMES)))}
_Scenario = tuple[Script, Callable[[_Trial], Awaitable[None]]]
_LIMITED = (dumps(envelope(CHAT, "rate_limit_exceeded", "Slow down.")),)
_SCENARIOS: dict[str, _Scenario] = {
    "sends-the-request": (Script(_FRAMES), _sends_the_request),
    "can-be-reused": (Script(_FRAMES), _can_be_reused),
    "streams": (_STALLS, _streams),
    "streams-without-chunking": (Script(_FRAMES[:2], "wait", chunked=False), _streams),
    "streams-with-a-length": (Script(_FRAMES[:2], "wait", 200, _LENGTH, chunked=False), _streams),
    "reads-without-chunking": (Script(_FRAMES, chunked=False), _reads_the_answer),
    "keeps-the-bytes": (Script(_BYTES), partial(_reads_the_answer, whole=_FRAGILE.whole)),
    "decompresses": (Script(gzipped(_FRAMES), headers=_GZIP), _reads_the_answer),
    "streams-compressed": (Script(gzipped(_FRAMES)[:2], "wait", headers=_GZIP), _streams),
    "error-status": (
        Script(_LIMITED, "end", 429, {"Retry-After": "7"}),
        _passes_on_an_error_status,
    ),
    "dropped-before-the-head": (Script((), "drop", None), partial(_reports_a_dropped_line, "")),
    "dropped-in-the-body": (
        Script(_FRAMES[:2], "drop"),
        partial(_reports_a_dropped_line, TEXT.pieces[0]),
    ),
    "closes-on-early-exit": (_STALLS, _closes_on_early_exit),
    "closes-on-an-exception": (_STALLS, _closes_on_an_exception),
    "closes-on-a-bad-frame": (
        Script((*_FRAMES[:2], b"data: {]\n\n"), "wait"),
        _closes_on_a_bad_frame,
    ),
}
_ASYNC_SCENARIOS: dict[str, _Scenario] = {
    "cancelled-before-the-head": (Script((), "wait", None), _closes_on_cancellation),
    "cancelled-in-the-body": (_STALLS, _closes_on_cancellation),
}


def source_checks(make: MakeSource) -> dict[str, Callable[[], None]]:
    """The checks, by id, for each way in which the source opens. They raise AssertionError."""

    async def ways() -> list[str]:
        with ScriptServer(Script(())) as server:
            async with _made(make, server.url) as source:
                return [way for way in ("open", "aopen") if hasattr(source, way)]

    if not (found := anyio.run(ways)):
        raise ValueError("a source needs `open` or `aopen`")
    checks: dict[str, Callable[[], None]] = {}
    for way in found:
        is_async = way == "aopen"
        scenarios = _SCENARIOS | _ASYNC_SCENARIOS if is_async else _SCENARIOS
        for name, scenario in scenarios.items():
            checks[f"SOURCE/{way}/{name}"] = partial(anyio.run, _run, make, scenario, is_async)
    return checks


async def _run(make: MakeSource, scenario: _Scenario, is_async: bool) -> None:
    script, check = scenario
    with ScriptServer(script) as server:
        async with _made(make, server.url) as source:
            try:
                await check(_Trial(source, server, is_async))
            except LMWireError as error:
                _expect("the stream's failure", None, str(error))


@asynccontextmanager
async def _made(make: MakeSource, url: str) -> AsyncIterator[Any]:
    """Made inside the event loop, since some clients insist on that, and closed if it can be."""
    source = make(url)
    try:
        yield source
    finally:
        close = getattr(source, "aclose", None) or getattr(source, "close", None)
        if close and inspect.isawaitable(closing := close()):
            await closing
