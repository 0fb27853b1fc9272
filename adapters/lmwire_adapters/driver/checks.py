"""Runs the checks that the supervisor asks for."""

from collections import deque
from functools import partial

from lmwire import Output, RunCheck, StreamSupervisor
from lmwire_adapters.driver.backend import Backend, Job, awaited_outcome_of, outcome_of


class Checks:
    """Plain checks run in turn. Async and threaded ones run side by side, in the background."""

    def __init__(self, supervisor: StreamSupervisor, backend: Backend) -> None:
        self.asked: deque[RunCheck] = deque()
        self.running: list[tuple[RunCheck, Job]] = []
        self._supervisor, self._backend = supervisor, backend

    async def start_next(self, timed: bool) -> list[Output]:
        """Begin the next check. If it is answered at once, return what its verdict caused."""
        check, supervisor, backend = self.asked.popleft(), self._supervisor, self._backend
        call = partial(supervisor.run_check, check)
        if check.threaded or (timed and backend.can_time_calls):
            self.running.append((check, backend.start_call(call)))
            return []
        outcome = outcome_of(call)
        alone = not (self.asked or self.running or timed or supervisor.wants_data)
        if alone and hasattr(outcome, "__await__"):
            # There is nothing to do meanwhile, so it needs no task of its own.
            outcome = await backend.run(awaited_outcome_of(outcome))
        return self._answer(check, outcome)

    def take_finished(self) -> list[Output] | None:
        """What the verdict of a finished check caused, or None if no check has finished."""
        for at, (check, job) in enumerate(self.running):
            if job.done():
                del self.running[at]
                return self._answer(check, job.result())
        return None

    def _answer(self, check: RunCheck, outcome: object) -> list[Output]:
        if hasattr(outcome, "__await__"):
            self.running.append((check, self._backend.start_await(outcome)))
            return []
        return self._supervisor.verdict(check, outcome)

    def cancel_needless(self) -> None:
        """Stop the checks whose verdicts can no longer change anything."""
        running, self.running = self.running, []
        for check, job in running:
            if self._supervisor.awaits(check):
                self.running.append((check, job))
            else:
                job.cancel()
