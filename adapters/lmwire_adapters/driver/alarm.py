"""Interrupts a blocking read from another thread, if it takes too long."""

import threading
import time
from collections.abc import Callable


class Alarm:
    """Run `watch` on a thread of its own, and `set` and `clear` the alarm around each read.

    The watcher sleeps until the alarm is due, so a read that is in time never has to wake it.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._ring: Callable[[], None] | None = None  # while the alarm is set
        self._due = 0.0
        self._looks_at: float | None = None  # when the watcher will next wake by itself
        self._stopped = False

    def set(self, seconds: float, ring: Callable[[], None]) -> None:
        with self._changed:
            self._ring, self._due = ring, time.monotonic() + seconds
            if self._looks_at is None or self._due < self._looks_at - 0.001:
                self._changed.notify()

    def clear(self) -> bool:
        """Whether the alarm has rung. It cannot ring after this."""
        with self._changed:
            ring, self._ring = self._ring, None
        return ring is None

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def watch(self) -> None:
        with self._changed:
            while not self._stopped:
                left = self._due - time.monotonic()
                if left > 0:
                    self._looks_at = self._due
                    self._changed.wait(min(left, threading.TIMEOUT_MAX))
                    continue
                if self._ring is not None:
                    self._ring()
                self._ring = self._looks_at = None
                self._changed.wait()
