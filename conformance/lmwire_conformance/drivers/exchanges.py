"""Checks of how a driver sends, reads and closes, and of what it tells its caller."""

import threading
from functools import partial

from msgspec.structs import replace

from lmwire import ChunkCheck, Config, FinalCheck, Retry
from lmwire_conformance.cases.catalogue.errors import envelope
from lmwire_conformance.cases.catalogue.making import CHAT, PLAIN, TEXT
from lmwire_conformance.cases.frames import gzipped, slices
from lmwire_conformance.cases.wires import WIRES
from lmwire_conformance.cases.wires.turn import Turn, dumps, sse, thinking
from lmwire_conformance.drivers.duties import (
    ANSWERS,
    FAILS,
    FIRST,
    FRAMES,
    JSON,
    OPENING,
    OVERLOADED,
    QUICK_RETRY,
    REST,
    STALLS,
    Duties,
    a_while,
    paced,
)
from lmwire_conformance.drivers.rig import REQUEST, Rig
from lmwire_conformance.drivers.watch import SOON
from lmwire_conformance.harness import Received, Script

DUTIES = Duties()


# ORDER


@DUTIES.add("ORDER/plain-answer")
def plain_answer(rig: Rig) -> None:
    rig.serve(ANSWERS)
    rig.run()
    rig.expect_answer(TEXT.whole)


@DUTIES.add("ORDER/events-among-checks")
def _events_among_checks(rig: Rig) -> None:
    rig.serve(Script((WIRES[CHAT].stream(Turn((thinking("Hm", "m."), TEXT))),)))
    rig.run(requirements=[ChunkCheck(bool, concurrency=2), FinalCheck(bool)])
    rig.expect_answer(TEXT.whole)
    rig.expect_events()


@DUTIES.add("ORDER/actions-among-checks")
def actions_among_checks(rig: Rig) -> None:
    """A check comes in one list with the end of its attempt, and its verdict begins the next."""
    verdicts = iter([False, True])
    rig.serve(Script((WIRES[CHAT].body(PLAIN),), headers=JSON))
    rig.run(stream=False, repair=1, requirements=[lambda chunk: next(verdicts)])
    rig.expect_answer(TEXT.whole)
    rig.expect_events()


@DUTIES.add("ORDER/one-thread-at-a-time")
def _one_thread_at_a_time(rig: Rig) -> None:
    started: list[str] = []

    def together(chunk: str) -> bool:
        started.append(chunk)
        rig.until(lambda: len(started) > 1, SOON)
        return True

    rig.serve(Script((b"".join(FRAMES),)))
    rig.run(linger=SOON / 4, requirements=[ChunkCheck(together, concurrency=2)])
    rig.expect_answer(TEXT.whole)


# SEND


def _sends(rig: Rig, *replies: Script, fallback: Script | None = None, retries: int = 0) -> None:
    rig.serve(*replies, fallback=fallback)
    request = replace(REQUEST, config=Config(temperature=0.5))
    rig.run(request, retries=Retry(retries, backoff=0.001))
    rig.expect_answer(TEXT.whole)
    rig.expect_requests()


@DUTIES.add("SEND/request")
def _request(rig: Rig) -> None:
    _sends(rig, ANSWERS)


@DUTIES.add("SEND/retry")
def retry(rig: Rig) -> None:
    _sends(rig, FAILS, Script((), "drop", None), ANSWERS, retries=2)


@DUTIES.add("SEND/fallback")
def _fallback(rig: Rig) -> None:
    _sends(rig, FAILS, fallback=ANSWERS)


@DUTIES.add("SEND/refit")
def _refit(rig: Rig) -> None:
    words = "Unsupported parameter: 'temperature' is not supported with this model."
    refusal = dumps(envelope(CHAT, "unsupported_parameter", words))
    _sends(rig, Script((refusal,), status=400, headers=JSON), ANSWERS)


@DUTIES.add("SEND/repair")
def _repair(rig: Rig) -> None:
    verdicts = iter([False, True])
    rig.serve(ANSWERS)
    rig.run(repair=1, requirements=[FinalCheck(lambda answer: next(verdicts))])
    rig.expect_answer(TEXT.whole)
    rig.expect_requests()


@DUTIES.add("SEND/no-retry-of-its-own")
def _no_retry_of_its_own(rig: Rig) -> None:
    rig.serve(FAILS, ANSWERS)
    rig.run()
    rig.expect_failure("server")
    rig.expect_requests()


# READ


@DUTIES.add("READ/as-it-comes")
def _as_it_comes(rig: Rig) -> None:
    rig.serve(Script(paced(OPENING, partial(rig.until, lambda: rig.text), REST)))
    rig.run()
    rig.expect_answer(TEXT.whole)


@DUTIES.add("READ/any-slicing")
def _any_slicing(rig: Rig) -> None:
    body = b"".join(FRAMES)
    inside = body.index("🌊".encode()) + 2
    rig.serve(Script(paced((body[:inside],), a_while, tuple(slices(body[inside:], [7])))))
    rig.run()
    rig.expect_answer(TEXT.whole)


@DUTIES.add("READ/compression")
def _compression(rig: Rig) -> None:
    def compressed_if_asked(request: Received) -> Script:
        if "gzip" in request.headers.get("accept-encoding", ""):
            return Script(gzipped(FRAMES), headers={"content-encoding": "gzip"})
        return ANSWERS

    rig.serve(compressed_if_asked)
    rig.run()
    rig.expect_answer(TEXT.whole)


@DUTIES.add("READ/error-status")
def _error_status(rig: Rig) -> None:
    body = dumps(envelope(CHAT, "rate_limit_exceeded", "Slow down."))
    rig.serve(Script((body,), status=429, headers={**JSON, "Retry-After": "7"}))
    rig.run()
    error = rig.supervisor.error
    facts = error and (error.status, error.retry_after, error.message)
    rig.expect("status, retry_after and message", (429, 7, "Slow down."), facts)


@DUTIES.add("READ/ends-with-the-connection")
def _ends_with_the_connection(rig: Rig) -> None:
    rig.serve(Script((WIRES[CHAT].body(PLAIN),), headers=JSON, chunked=False))
    rig.run(stream=False)
    rig.expect_answer(TEXT.whole)


@DUTIES.add("READ/dropped-before-the-head")
def _dropped_before_the_head(rig: Rig) -> None:
    rig.serve(Script((), "drop", None))
    rig.run()
    rig.expect_failure("transport", "")


@DUTIES.add("READ/dropped-in-the-body")
def _dropped_in_the_body(rig: Rig) -> None:
    rig.serve(Script(paced(OPENING, partial(rig.until, lambda: rig.text)), "drop"))
    rig.run()
    rig.expect_failure("transport", FIRST)


@DUTIES.add("READ/pauses-for-a-check")
def _pauses_for_a_check(rig: Rig) -> None:
    """Nothing follows the chunk until it is being checked, so no read can be half reported."""
    is_checking, is_sent = threading.Event(), threading.Event()

    def slow_at_first(chunk: str) -> bool:
        if chunk == FIRST:
            is_checking.set()
            rig.until(is_sent.is_set)
            a_while()
            rig.expect("reads while wants_data was false", 0, rig.supervisor.reads_while_paused)
        return True

    wait = partial(rig.until, is_checking.is_set)
    rig.serve(Script(paced(OPENING, wait, REST, is_sent.set)))
    rig.run(requirements=[slow_at_first])
    rig.expect_answer(TEXT.whole)


# CLOSE. Every check sees to it that the connections which the server left open get closed.


@DUTIES.add("CLOSE/after-a-bad-frame")
def _after_a_bad_frame(rig: Rig) -> None:
    rig.serve(Script((*OPENING, b"data: {]\n\n", *REST), "wait"))
    rig.run()
    rig.expect_failure("provider", FIRST)


@DUTIES.add("CLOSE/after-a-rejection")
def after_a_rejection(rig: Rig) -> None:
    rig.serve(STALLS)
    rig.run(requirements=[lambda chunk: False])
    rig.expect_failure("rejected", "")


@DUTIES.add("CLOSE/between-attempts")
def _between_attempts(rig: Rig) -> None:
    """The second answer waits for the first connection's end, and must outlive it."""
    wait = partial(rig.until, lambda: rig.server.closed)
    rig.serve(Script((sse(OVERLOADED),), "wait"), Script(paced(wait, FRAMES)))
    rig.run(retries=QUICK_RETRY)
    rig.expect_answer(TEXT.whole)


@DUTIES.add("CLOSE/no-bytes-from-a-closed-source")
def _no_bytes_from_a_closed_source(rig: Rig) -> None:
    """The rest of the first body comes in the same packet as its error, in chunks of its own."""
    chunks = [b"%x\r\n%s\r\n" % (len(data), data) for data in (sse(OVERLOADED), *FRAMES, b"")]
    first = Script((b"".join(chunks),), headers={"transfer-encoding": "chunked"}, chunked=False)
    rig.serve(first, fallback=ANSWERS)
    rig.run()
    rig.expect_answer(TEXT.whole)


# FAILURE


def _expect_to_raise(rig: Rig, code: str) -> None:
    rig.expect_failure(code)
    rig.expect("the caller was told, by an exception", True, rig.raised is not None)


@DUTIES.add("FAILURE/cut")
def _cut(rig: Rig) -> None:
    rig.serve(Script(OPENING))
    rig.run()
    _expect_to_raise(rig, "stream_assembly")


@DUTIES.add("FAILURE/rejected")
def _rejected(rig: Rig) -> None:
    rig.serve(ANSWERS)
    rig.run(requirements=[FinalCheck(lambda answer: False)])
    _expect_to_raise(rig, "rejected")
