"""The timers of a supervised stream: which are set, and what they say of the time that has passed.

The core reads no clock. It asks its driver to set a timer, and is told when one has run out. So
each method here returns the actions that bring the driver's timers in line with these.
"""

from lmwire.machine.machine import StreamMachine
from lmwire.machine.machine_chart import Phase
from lmwire.machine.options import require_amount
from lmwire.machine.outputs import CancelTimer, Output, SetTimer, TimerName

# In these phases the outcome is known, and only the body's end is awaited, for so many seconds.
# After a terminator, that lets the connection be reused. An error's body says what went wrong.
DRAIN_SECONDS = {Phase.DRAINING: 0.25, Phase.READING_ERROR_BODY: 5.0}
_CHECKSUM_SECONDS = 5.0  # a compressed body's end has the checksum, so it is worth a longer wait
_GRACE_SECONDS = 0.05


class Timers:
    """Both limits are in seconds, and None is no limit."""

    def __init__(self, first_token_timeout: float | None, deadline: float | None) -> None:
        if first_token_timeout:
            require_amount("first_token_timeout", first_token_timeout)
        if deadline:
            require_amount("deadline", deadline)
        self.first_token_timeout, self.deadline = first_token_timeout, deadline
        self.running: list[TimerName] = []
        self.is_overdue = False  # the deadline has passed
        self._waited = 0.0  # the least time that can have passed, going by the timers

    @property
    def deadline_message(self) -> str:
        return f"the deadline of {self.deadline:g} s has passed"

    def outlasts_deadline(self, seconds: float) -> bool:
        """Whether the deadline is sure to pass during a wait that begins now."""
        return self.deadline is not None and self._waited + seconds >= self.deadline

    def start_deadline(self) -> list[Output]:
        if self.deadline is None:
            return []
        return self._set(SetTimer("deadline", self.deadline))

    def start_first_token(self) -> list[Output]:
        if self.first_token_timeout is None:
            return []
        return self._set(SetTimer("first_token", self.first_token_timeout, _GRACE_SECONDS))

    def start_backoff(self, seconds: float) -> list[Output]:
        self._waited += seconds
        return self._set(SetTimer("backoff", seconds))

    def follow_drain(self, machine: StreamMachine) -> list[Output]:
        """Keep the drain timer set for just as long as the attempt is draining."""
        seconds = DRAIN_SECONDS.get(machine.phase)
        if seconds is None:
            return self.cancel("drain")
        if "drain" in self.running:
            return []
        if machine.is_compressed:
            seconds = _CHECKSUM_SECONDS
        return self._set(SetTimer("drain", seconds, _GRACE_SECONDS))

    def count_first_token_wait(self) -> None:
        self._waited += self.first_token_timeout or 0.0

    def cancel(self, name: TimerName) -> list[Output]:
        if name not in self.running:
            return []
        self.running.remove(name)
        return [CancelTimer(name)]

    def cancel_all(self) -> list[Output]:
        names, self.running = self.running, []
        return [*map(CancelTimer, names)]

    def _set(self, timer: SetTimer) -> list[Output]:
        self.running.append(timer.name)
        return [timer]
