"""Checks of what a driver does while it waits: timers, verdicts, cancellation, and the spans."""

import re
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from lmwire import ChunkCheck, FinalCheck, Forbid, Mask, Output, RequestCheck, Response, Retry
from lmwire_conformance.cases.catalogue.making import CHAT, TEXT
from lmwire_conformance.cases.wires import WIRES
from lmwire_conformance.cases.wires.turn import Turn, thinking
from lmwire_conformance.drivers import exchanges
from lmwire_conformance.drivers.duties import (
    ANSWERS,
    FAILS,
    FIRST,
    FRAMES,
    QUICK_RETRY,
    SECOND,
    SILENT,
    STALLS,
    Duties,
    Duty,
    Show,
    a_while,
    paced,
)
from lmwire_conformance.drivers.rig import Rig
from lmwire_conformance.drivers.watch import NEVER, SOON
from lmwire_conformance.harness import Script, Unsupported

DUTIES = Duties()


def _has_asked(rig: Rig) -> bool:
    return rig.supervisor.has_said(lambda output: output.type == "run_check")


def _has_judged(rig: Rig, chunk: str) -> bool:
    return any(check.chunk == chunk for check in rig.supervisor.judged)


def _slow_check(rig: Rig) -> Callable[[object], bool]:
    """One that is still running when the stream ends."""

    def slow(subject: object) -> bool:
        rig.block_until(lambda: rig.supervisor.finished)
        return True

    return slow


# TIMERS


def _times_out(rig: Rig, reply: Script) -> None:
    rig.serve(reply)
    rig.run(hurry="deadline", deadline=NEVER, first_token_timeout=NEVER)
    rig.expect_failure("timeout")


@DUTIES.add("TIMERS/before-the-head")
def _timer_before_the_head(rig: Rig) -> None:
    _times_out(rig, SILENT)


@DUTIES.add("TIMERS/in-the-body")
def _timer_in_the_body(rig: Rig) -> None:
    _times_out(rig, STALLS)


@DUTIES.add("TIMERS/while-bytes-keep-coming")
def _timer_while_bytes_keep_coming(rig: Rig) -> None:
    def trickle() -> Iterator[bytes]:
        while not rig.until(lambda: rig.supervisor.finished, SOON / 10) and not rig.is_over:
            yield b": ping\n\n"

    _times_out(rig, Script(trickle(), "wait"))


@DUTIES.add("TIMERS/during-a-check")
def _timer_during_a_check(rig: Rig) -> None:
    rig.serve(STALLS)
    rig.run(hurry="deadline", deadline=NEVER, requirements=[_slow_check(rig)])
    rig.expect_failure("timeout", "")


@DUTIES.add("TIMERS/backoff")
def _backoff(rig: Rig) -> None:
    rig.serve(FAILS, ANSWERS)
    rig.run(hurry="backoff", retries=1, deadline=NEVER)
    rig.expect_answer(TEXT.whole)


@DUTIES.add("TIMERS/during-a-backoff")
def _timer_during_a_backoff(rig: Rig) -> None:
    rig.serve(FAILS)
    rig.run(hurry="deadline", deadline=NEVER, retries=Retry(1, NEVER, NEVER))
    rig.expect_failure("timeout")


@DUTIES.add("TIMERS/first-token")
def _first_token(rig: Rig) -> None:
    rig.serve(SILENT, fallback=ANSWERS)
    rig.run(hurry="first_token", first_token_timeout=NEVER)
    rig.expect_answer(TEXT.whole)


@DUTIES.add("TIMERS/drain")
def _drain(rig: Rig) -> None:
    rig.serve(Script(FRAMES, "wait"))
    rig.run(hurry="drain")
    rig.expect_answer(TEXT.whole)


@DUTIES.add("TIMERS/cancelled")
def _cancelled_timer(rig: Rig) -> None:
    """The first attempt's timer would run out while the second waits on one of the same name."""
    rig.serve(FAILS, fallback=Script(paced(a_while, a_while, FRAMES)))
    rig.run(hurry="first_token", first_token_timeout=NEVER)
    rig.expect_answer(TEXT.whole)


# CHECKS


@DUTIES.add("CHECKS/plain")
def _plain_check(rig: Rig) -> None:
    rig.serve(ANSWERS)
    rig.run(requirements=[lambda chunk: chunk != SECOND])
    rig.expect_failure("rejected", FIRST)


@DUTIES.add("CHECKS/async")
def _async_check(rig: Rig) -> None:
    async def judge(chunk: str) -> bool:  # it never suspends, so it suits any loop
        return chunk != SECOND

    rig.serve(ANSWERS)
    rig.run(requirements=[judge])
    rig.expect_failure("rejected", FIRST)


@DUTIES.add("CHECKS/raises")
def _check_raises(rig: Rig) -> None:
    def judge(chunk: str) -> bool:
        raise LookupError("the check's own")

    rig.serve(STALLS)
    rig.run(requirements=[judge])
    rig.expect_failure("check_error", "")


@DUTIES.add("CHECKS/after-the-source-is-closed")
def _final_check(rig: Rig) -> None:
    def judge(response: Response) -> bool:
        a_while()
        return False

    rig.serve(ANSWERS)
    rig.run(requirements=[FinalCheck(judge)])
    rig.expect_failure("rejected")


@DUTIES.add("CHECKS/verdicts-out-of-order")
def _verdicts_out_of_order(rig: Rig) -> None:
    def judge(chunk: str) -> bool:
        if chunk == FIRST:  # not for ever, since a driver may run them one by one
            rig.until(partial(_has_judged, rig, SECOND), 2 * SOON)
        return chunk != SECOND

    rig.serve(Script((b"".join(FRAMES),)))
    rig.run(requirements=[ChunkCheck(judge, concurrency=2)])
    rig.expect_failure("rejected")
    rig.expect("the rejected chunk was given out", False, SECOND in rig.text)
    rig.expect("the chunk that got the no", [SECOND], [v.chunk for v in rig.supervisor.refused])


@DUTIES.add("CHECKS/late-verdict")
def _late_verdict(rig: Rig) -> None:
    """A check of the first attempt ends, with a no, while the second attempt is being checked."""
    is_running, is_done = threading.Event(), threading.Event()

    def judge(chunk: str) -> bool:
        if chunk == "early":
            rig.until(is_running.is_set, SOON)
        elif chunk == "late":
            is_running.set()
            rig.until(lambda: len(rig.supervisor.judged) and len(rig.server.received) > 1, 2 * SOON)
            is_done.set()
        elif is_running.is_set():
            rig.until(is_done.is_set)
        return chunk in TEXT.pieces

    first = WIRES[CHAT].stream(Turn((replace(TEXT, pieces=("early", "late")),)))
    rig.serve(Script((first,)), ANSWERS)
    rig.run(repair=1, requirements=[ChunkCheck(judge, concurrency=2)])
    rig.expect_answer(TEXT.whole)


@DUTIES.add("CHECKS/one-of-a-requirement-at-a-time")
def _one_of_a_requirement_at_a_time(rig: Rig) -> None:
    running: list[str] = []
    overlaps: list[list[str]] = []

    def judge(chunk: str) -> bool:
        running.append(chunk)
        if rig.until(lambda: len(running) > 1, SOON / 2):
            overlaps.append(list(running))
        running.remove(chunk)
        return True

    turn = Turn((thinking("Hm."), replace(TEXT, pieces=(FIRST,))))
    rig.serve(Script((WIRES[CHAT].stream(turn),)))
    rig.run(deadline=NEVER, requirements=[ChunkCheck(judge, on={"text", "thinking"})])
    rig.expect_answer(FIRST)
    rig.expect("chunks that were judged at once", [], overlaps)


# GUARD


@DUTIES.add("GUARD/passed")
def _request_passed(rig: Rig) -> None:
    def judge(request: object) -> bool:
        a_while()
        rig.expect("requests before the verdict", 0, len(rig.server.received))
        return True

    rig.serve(ANSWERS)
    rig.run(requirements=[RequestCheck(judge)])
    rig.expect_answer(TEXT.whole)
    rig.expect_requests()


def _stops_unsent(rig: Rig, code: str, **options: Any) -> None:
    rig.serve(ANSWERS)
    rig.run(**options)
    rig.expect_failure(code, "")
    rig.expect_requests()


@DUTIES.add("GUARD/rejected")
def _request_rejected(rig: Rig) -> None:
    async def judge(request: object) -> bool:
        return False

    _stops_unsent(rig, "rejected", requirements=[RequestCheck(judge)])


@DUTIES.add("GUARD/over-at-the-start")
def _over_at_the_start(rig: Rig) -> None:
    _stops_unsent(rig, "rejected", requirements=[Forbid("Brest", on="request")])
    rig.expect("the caller was told, by an exception", True, rig.raised is not None)


@DUTIES.add("GUARD/masked")
def _request_masked(rig: Rig) -> None:
    """This check's result is a list of places, and no yes or no."""

    def find_port(text: str) -> list[tuple[int, int, str]]:
        return [(*found.span(), "PORT") for found in re.finditer("Brest", text)]

    rig.serve(ANSWERS)
    rig.run(requirements=[Mask(find_port, key="a key for this check alone, 32 b")])
    rig.expect_answer(TEXT.whole)
    rig.expect_requests()
    leaked = any(b"Brest" in request.body for request in rig.server.received)
    rig.expect("the masked value was sent", False, leaked)


@DUTIES.add("GUARD/timed-out")
def _request_check_timed_out(rig: Rig) -> None:
    slow = RequestCheck(_slow_check(rig))
    _stops_unsent(rig, "timeout", hurry="deadline", deadline=NEVER, requirements=[slow])


# CANCEL


@DUTIES.add("CANCEL/during-a-request-check", cancels=True)
def _cancel_during_a_request_check(rig: Rig) -> None:
    slow = RequestCheck(_slow_check(rig))
    _cancelled(rig, STALLS, partial(_has_asked, rig), deadline=NEVER, requirements=[slow])


def _cancelled(rig: Rig, reply: Script, when: Callable[[], object], **options: Any) -> None:
    rig.serve(reply)
    rig.run(cancel_when=when, **options)
    rig.expect_failure("aborted")
    rig.expect_requests()


@DUTIES.add("CANCEL/before-the-head", cancels=True)
def _cancel_before_the_head(rig: Rig) -> None:
    _cancelled(rig, SILENT, rig.server.waiting.is_set)


@DUTIES.add("CANCEL/before-the-head-under-a-timer", cancels=True)
def _cancel_before_the_head_under_a_timer(rig: Rig) -> None:
    _cancelled(rig, SILENT, rig.server.waiting.is_set, deadline=NEVER)


@DUTIES.add("CANCEL/in-the-body-under-a-timer", cancels=True)
def _cancel_in_the_body_under_a_timer(rig: Rig) -> None:
    _cancelled(rig, STALLS, lambda: rig.text, deadline=NEVER)


@DUTIES.add("CANCEL/in-the-body", cancels=True)
def _cancel_in_the_body(rig: Rig) -> None:
    _cancelled(rig, STALLS, lambda: rig.text)


@DUTIES.add("CANCEL/in-an-error-body", cancels=True)
def _cancel_in_an_error_body(rig: Rig) -> None:
    rig.serve(Script((b"{",), "wait", 500))
    rig.run(cancel_when=lambda: rig.supervisor.calls["receive"], retries=QUICK_RETRY)
    rig.expect("requests", 1, len(rig.server.received))


@DUTIES.add("CANCEL/during-a-backoff", cancels=True)
def _cancel_during_a_backoff(rig: Rig) -> None:
    def is_backing_off() -> bool:
        return rig.supervisor.has_said(lambda output: output.type == "retry")

    _cancelled(rig, FAILS, is_backing_off, retries=Retry(1, NEVER, NEVER))


@DUTIES.add("CANCEL/during-a-check", cancels=True)
def _cancel_during_a_check(rig: Rig) -> None:
    _cancelled(
        rig, STALLS, partial(_has_asked, rig), deadline=NEVER, requirements=[_slow_check(rig)]
    )


@DUTIES.add("CANCEL/during-a-final-check", cancels=True)
def _cancel_during_a_final_check(rig: Rig) -> None:
    slow = FinalCheck(_slow_check(rig))
    _cancelled(rig, ANSWERS, partial(_has_asked, rig), deadline=NEVER, requirements=[slow])


@DUTIES.add("CANCEL/the-caller-raises")
def _the_caller_raises(rig: Rig) -> None:
    rig.serve(STALLS)
    rig.run(leave_at="delta")
    rig.expect_failure("aborted")


# SPANS


def _spans_in(show: Show, rig: Rig) -> None:
    show(rig)
    if not rig.findings and not _span_actions(rig.given):
        raise Unsupported("the driver gives on_output no span actions, which it may ignore")
    rig.expect("the spans", _span_actions(rig.supervisor.said), _span_actions(rig.given))


def _span_actions(outputs: list[Output]) -> list[str]:
    return [
        f"{output.type.removeprefix('span_')} {output.span}"
        for output in outputs
        if output.type == "span_start" or output.type == "span_end"
    ]


DUTIES += [
    Duty("SPANS/retried", partial(_spans_in, exchanges.retry)),
    Duty("SPANS/repaired", partial(_spans_in, exchanges.actions_among_checks)),
    Duty("SPANS/rejected", partial(_spans_in, exchanges.after_a_rejection)),
    Duty("SPANS/never-sent", partial(_spans_in, _over_at_the_start)),
    Duty("SPANS/timed-out", partial(_spans_in, _timer_in_the_body)),
    Duty("SPANS/the-caller-raises", partial(_spans_in, _the_caller_raises)),
    Duty("SPANS/cancelled", partial(_spans_in, _cancel_in_the_body), cancels=True),
]
