"""What a driver must do (docs/writing-a-driver.md), and the replies that its checks share.

No check needs anything to happen quickly. The server and the guards wait for what they
depend on, so a slow machine can at worst let a fault slip, and never fails a sound driver.
"""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lmwire import Retry
from lmwire_conformance.cases.catalogue.errors import envelope
from lmwire_conformance.cases.catalogue.making import CHAT, PLAIN, TEXT
from lmwire_conformance.cases.frames import split_frames
from lmwire_conformance.cases.wires import WIRES
from lmwire_conformance.cases.wires.turn import dumps
from lmwire_conformance.drivers.rig import Rig
from lmwire_conformance.drivers.watch import SOON
from lmwire_conformance.harness import Script
from lmwire_conformance.reports.results import Rule

RULES = {
    "ORDER": Rule(
        "Outputs are handled in order",
        "Call start(), and handle every output in order. Those that this causes go to the back of "
        "the queue. Pass each event to the caller. Call the supervisor from one thread at a time.",
    ),
    "SEND": Rule(
        "Each request is sent as it was prepared",
        "For each SendRequest, send its own `prepared`, once, to the upstream that it names.",
    ),
    "READ": Rule(
        "The response is reported as it comes",
        "Give the head to receive_head, whatever its status, and the body to receive while "
        "wants_data is true. Then call receive_eof at its proper end, or abort(error) if it fails.",
    ),
    "CLOSE": Rule(
        "Each source is closed, and then silent",
        "On CloseSource, close that connection without draining it. Report nothing more from it.",
    ),
    "TIMERS": Rule(
        "A timer fires when it runs out",
        "Call timer_fired when a timer runs out, whatever the driver is waiting for, and never "
        "sooner. A timer that was cancelled must not fire for a later one of the same name.",
    ),
    "CHECKS": Rule(
        "Each check gets its own verdict",
        "Call run_check, await the result if it is awaitable, and give the result or the exception "
        "to verdict. Run one plain check of a guard at a time, unless it is `threaded`.",
    ),
    "GUARD": Rule(
        "The request is checked before it is sent",
        "The outputs of start() may ask for checks and no request. Send nothing until SendRequest, "
        "and then send what it has, which a mask may have changed.",
    ),
    "CANCEL": Rule(
        "A caller can give up at any point",
        "When the caller gives up or is cancelled, call abort() and obey its outputs.",
    ),
    "FAILURE": Rule(
        "A failure reaches the caller",
        "A cut or rejected answer must never pass for a finished one.",
    ),
    "SPANS": Rule(
        "Each span is ended once",
        "A driver that traces applies every span action once, in order, however the stream ends.",
    ),
}


Show = Callable[[Rig], None]


class Duty(NamedTuple):
    """One check. Its id begins with its rule."""

    id: str
    show: Show
    cancels: bool = False  # it needs `Trial.cancel`

    @property
    def rule(self) -> str:
        return self.id.partition("/")[0]

    @property
    def dialect(self) -> str:
        return CHAT


class Duties(list[Duty]):
    def add(self, id: str, cancels: bool = False) -> Callable[[Show], Show]:
        """A decorator."""

        def register(show: Show) -> Show:
            self.append(Duty(id, show, cancels))
            return show

        return register


# Replies

FRAMES = tuple(split_frames(WIRES[CHAT].stream(PLAIN)))
OPENING, REST = FRAMES[:2], FRAMES[2:]  # the opening ends with the first text
FIRST, SECOND, _ = TEXT.pieces
JSON = {"content-type": "application/json"}
OVERLOADED = envelope(CHAT, "server_error", "Try again.")

ANSWERS = Script(FRAMES)
SILENT = Script((), "wait", None)
STALLS = Script(OPENING, "wait")
FAILS = Script((dumps(OVERLOADED),), status=500, headers=JSON)
QUICK_RETRY = Retry(1, backoff=0.001)


def paced(*steps: tuple[bytes, ...] | Callable[[], object]) -> Iterator[bytes]:
    """A body that calls each function when it gets there, and waits for it to return."""
    for step in steps:
        if isinstance(step, tuple):
            yield from step
        else:
            step()


def a_while() -> None:
    """Time for a faulty driver to do what it should not."""
    time.sleep(SOON)
