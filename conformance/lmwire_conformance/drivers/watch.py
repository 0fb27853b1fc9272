"""A real supervisor that notes what its driver does, and what it does wrong."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from lmwire import (
    CancelTimer,
    CloseSource,
    Output,
    Request,
    RunCheck,
    SendRequest,
    SetTimer,
    StreamSupervisor,
    TimerName,
)
from lmwire.machine.headers import Headers

NEVER = 3600.0  # seconds that no check waits out
SOON = 0.1


class WatchedSupervisor(StreamSupervisor):
    """It decides as any supervisor does, except for how long its timers are.

    The first timer named `hurried` is short, and the drain timer is otherwise long. So a busy
    machine cannot change which timer runs out. Each verdict takes `linger` seconds.
    """

    def __init__(
        self, request: Request, hurried: TimerName | None, linger: float, **options: Any
    ) -> None:
        super().__init__("openai_chat", request, **options)
        self.faults: list[str] = []
        self.said: list[Output] = []
        self.calls: Counter[str] = Counter()  # of each input
        self.judged: list[RunCheck] = []  # those whose verdicts have been given
        self.refused: list[RunCheck] = []  # those of them whose verdict was False
        self.reads_while_paused = 0
        self.home: threading.Thread | None = None  # the one that called `start`
        self._hurried, self._linger = hurried, linger
        self._turn = threading.RLock()
        self._is_open = self._has_head = False
        self._earliest: dict[TimerName, float] = {}  # for each timer that is set

    def start(self) -> list[Output]:
        self.home = threading.current_thread()
        with self._input("start"):
            return self._noted(super().start())

    def receive_head(self, status: int, headers: Headers = ()) -> list[Output]:
        with self._input("receive_head"):
            self._need_a_source("receive_head()")
            self._has_head = True
            return self._noted(super().receive_head(status, headers))

    def receive(self, data: bytes) -> list[Output]:
        with self._input("receive"):
            self._need_a_head("receive()")
            self.reads_while_paused += not self.wants_data
            return self._noted(super().receive(data))

    def receive_eof(self) -> list[Output]:
        with self._input("receive_eof"):
            self._need_a_head("receive_eof()")
            return self._noted(super().receive_eof())

    def verdict(self, check: RunCheck, result: object) -> list[Output]:
        with self._input("verdict"):
            time.sleep(self._linger)
            if hasattr(result, "__await__"):
                self.faults.append("verdict() was given a result that had not been awaited")
            self.judged.append(check)
            if result is False:
                self.refused.append(check)
            return self._noted(super().verdict(check, result))

    def abort(self, error: BaseException | None = None) -> list[Output]:
        with self._input("abort"):
            if error is not None:
                self._need_a_source(f"abort({type(error).__name__})")
            return self._noted(super().abort(error))

    def timer_fired(self, name: TimerName) -> list[Output]:
        with self._input("timer_fired"):
            if time.monotonic() < self._earliest.pop(name, 0.0):
                self.faults.append(f"the timer {name!r} was fired before its time")
            return self._noted(super().timer_fired(name))

    def has_said(self, wanted: Callable[[Output], bool]) -> bool:
        return any(map(wanted, self.said))

    @contextmanager
    def _input(self, name: str) -> Iterator[None]:
        is_free = self._turn.acquire(blocking=False)
        with self._turn:
            if is_free:
                self._turn.release()
            else:
                self.faults.append(f"{name}() was called while another thread was in a call")
            self.calls[name] += 1
            yield

    def _need_a_source(self, call: str) -> None:
        if not self._is_open:
            self.faults.append(f"{call} was called for a source that CloseSource had closed")

    def _need_a_head(self, call: str) -> None:
        self._need_a_source(call)
        if self._is_open and not self._has_head:
            self.faults.append(f"{call} was called before receive_head() for that request")

    def _noted(self, outputs: list[Output]) -> list[Output]:
        for at, output in enumerate(outputs):
            match output:
                case SendRequest():
                    self._is_open, self._has_head = True, False
                case CloseSource():
                    self._is_open = False
                case SetTimer():
                    outputs[at] = self._retimed(output)
                case CancelTimer(name):
                    self._earliest.pop(name, None)
        self.said += outputs
        return outputs

    def _retimed(self, timer: SetTimer) -> SetTimer:
        if timer.name == self._hurried:
            timer, self._hurried = replace(timer, seconds=SOON), None
        elif timer.name == "drain":
            timer = replace(timer, seconds=NEVER)
        # Only half, since a loop's clock may be coarse, or read once in each turn.
        self._earliest[timer.name] = time.monotonic() + timer.seconds / 2
        return timer
