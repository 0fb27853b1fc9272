"""Runs the checks that the supervisor asks for."""

from collections import deque
from functools import partial

from lmwire import Output, RunCheck, StreamSupervisor, Verdict
from lmwire.guards.verdicts import changes_chunk
from lmwire_adapters.driver.backend import Backend, Job, outcome_of


class Checks:
    """Decides where each check runs. The supervisor has decided when.

    An async check runs on the event loop. A plain one goes to a worker thread if it would block a
    loop, if it has a deadline, or if it was given a concurrency. Any other runs here and now.
    """

    def __init__(self, supervisor: StreamSupervisor, backend: Backend) -> None:
        self.asked: deque[RunCheck] = deque()
        self.running: list[tuple[RunCheck, Job]] = []
        self.rewriters: set[str] = set()  # the guards whose checks have changed a chunk
        self._supervisor, self._backend = supervisor, backend

    def take_startable(self) -> RunCheck | None:
        """The first check that need not wait for one that is running.

        A guard may be asked about text, thinking and a call together. It may keep state, so
        its plain code is on one thread at a time unless it was given a concurrency.
        """
        busy = {check.requirement for check, _ in self.running if check.may_block}
        for check in self.asked:
            if check.threaded or not check.may_block or check.requirement not in busy:
                self.asked.remove(check)
                return check
        return None

    async def start(self, check: RunCheck, timed: bool) -> list[Output]:
        """Begin a check. If it is answered at once, return what its verdict caused."""
        supervisor, backend = self._supervisor, self._backend
        call = partial(supervisor.run_check, check)
        # With nothing to do meanwhile, a check needs no task of its own.
        alone = not (self.asked or self.running or timed or supervisor.wants_data)
        if not check.may_block:
            outcome = outcome_of(call)
        elif timed or check.threaded or (backend.shares_thread and not alone):
            self.running.append((check, backend.start_call(call)))
            return []
        else:
            outcome = await backend.call(call)
        if alone and hasattr(outcome, "__await__"):
            outcome = await backend.wait_for(outcome)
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
        if isinstance(outcome, Verdict) and changes_chunk(outcome, check):
            self.rewriters.add(check.requirement)
        return self._supervisor.verdict(check, outcome)

    def cancel_needless(self) -> None:
        """Stop the checks whose verdicts can no longer change anything."""
        running, self.running = self.running, []
        for check, job in running:
            if self._supervisor.awaits(check):
                self.running.append((check, job))
            else:
                job.cancel()
