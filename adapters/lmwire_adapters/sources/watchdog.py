"""A time limit for each of many waits in a row, on asyncio.

Setting a timer before every read and cancelling it afterwards costs more than reading the frame
does. Here a wait only notes when it is due, and a single timer looks at that note when it runs out.
"""

import asyncio
from collections.abc import Callable
from math import inf
from time import monotonic


class Watchdog:
    """Calls `on_timeout` if a wait outlasts its limit. Set `due` to None when the wait is over."""

    def __init__(self, on_timeout: Callable[[], object]) -> None:
        self.due: float | None = None
        self._on_timeout = on_timeout
        self._timer: asyncio.Handle | None = None
        self._next_look = inf

    def start(self, seconds: float) -> None:
        """A wait begins, and may take this long."""
        self.due = monotonic() + seconds
        if self.due < self._next_look:
            self._look_at(self.due)

    def stop(self) -> None:
        """Take the timer off the event loop."""
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._next_look = None, inf

    def _look_at(self, moment: float) -> None:
        self.stop()
        self._next_look = moment
        self._timer = asyncio.get_running_loop().call_later(moment - monotonic(), self._look)

    def _look(self, again: bool = False) -> None:
        self.stop()
        if self.due is None:
            return
        if self.due > monotonic():
            self._look_at(self.due)
        elif not again:  # if the loop was held up, the wait may be ending in this very turn
            self._timer = asyncio.get_running_loop().call_soon(self._look, True)
        else:
            self._on_timeout()
