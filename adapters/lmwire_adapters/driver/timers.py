"""The timers that the supervisor has set, on the monotonic clock."""

import time

from lmwire import SetTimer
from lmwire.machine.outputs import TimerName


class Timers:
    def __init__(self) -> None:
        self.due: dict[TimerName, float] = {}
        self._grace: dict[TimerName, float] = {}

    def set(self, timer: SetTimer) -> None:
        self.due[timer.name] = time.monotonic() + timer.seconds
        self._grace[timer.name] = timer.grace

    def cancel(self, name: TimerName) -> None:
        self.due.pop(name, None)

    def seconds_left(self) -> float | None:
        """Until the next timer runs out: 0 if it has, and None if no timer is set."""
        if not self.due:
            return None
        name, now = self._next(), time.monotonic()
        if self.due[name] <= now and self._grace[name]:
            self.due[name], self._grace[name] = now + self._grace[name], 0.0
            return self.seconds_left()
        return max(0.0, self.due[name] - now)

    def pop(self) -> TimerName:
        """Take out the timer that runs out next."""
        name = self._next()
        del self.due[name]
        return name

    def _next(self) -> TimerName:
        return min(self.due, key=self.due.__getitem__)
