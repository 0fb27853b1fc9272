"""Threads for one sync stream, so that a call which blocks can be timed or run beside others."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue

_JOIN_SECONDS = 0.05


class Workers:
    """Like ThreadPoolExecutor, but of daemons: a read that never returns must not block exit."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], object], Future[object]] | None] = SimpleQueue()
        self._idle: SimpleQueue[None] = SimpleQueue()  # one token for each thread that is free
        self._threads: list[threading.Thread] = []

    def submit(self, function: Callable[[], object]) -> Future[object]:
        future: Future[object] = Future()
        if self._idle.empty():
            thread = threading.Thread(target=self._work, name="lmwire", daemon=True)
            thread.start()
            self._threads.append(thread)
        else:
            self._idle.get()
        # Last, because Ctrl-C often lands in `start`, and nobody would clean up after the call.
        self._calls.put((partial(copy_context().run, function), future))
        return future

    def stop(self) -> None:
        """End the threads. One that is still blocked ends when its call returns."""
        self._calls.put(None)
        until = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, until - time.monotonic()))

    def _work(self) -> None:
        while (call := self._calls.get()) is not None:
            function, future = call
            if not future.set_running_or_notify_cancel():
                self._idle.put(None)
                continue
            try:
                report = partial(future.set_result, function())
            except BaseException as error:
                report = partial(future.set_exception, error)
            self._idle.put(None)  # first, so that the call which follows needs no new thread
            report()
        self._calls.put(None)  # for the next thread, even one whose `start` was interrupted
