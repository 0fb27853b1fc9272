"""Runs the checks that the machine asks for."""

from collections.abc import Awaitable
from functools import partial

from lmwire import Output, RunCheck, StreamMachine
from lmwire_adapters.driver.worlds import AsyncWorld, discard, together


class Checks:
    def __init__(self, machine: StreamMachine) -> None:
        self.asked: list[RunCheck] = []
        self.outputs: list[Output] = []  # kept here, so that a cancellation cannot lose them
        self.raised: Exception | None = None
        self._machine = machine

    async def run(self, world: AsyncWorld) -> None:
        """Plain checks run in turn, async ones concurrently, until the stream's fate is known."""
        asked, self.asked = self.asked, []
        waiting: list[tuple[RunCheck, Awaitable[object]]] = []
        try:
            for check in asked:
                try:
                    result = self._machine.run_check(check)
                except Exception as error:
                    result = error
                if hasattr(result, "__await__"):
                    waiting.append((check, result))
                elif self._answer(check, result):
                    return
            if waiting:
                await world.wait(together([partial(self._await, *job) for job in waiting]))
        finally:
            discard(*(awaitable for _, awaitable in waiting))

    async def _await(self, check: RunCheck, awaitable: Awaitable[object]) -> bool:
        try:
            result = await awaitable
        except Exception as error:
            result = error
        return self._answer(check, result)

    def _answer(self, check: RunCheck, result: object) -> bool:
        if isinstance(result, Exception):
            self.raised = self.raised or result
        self.outputs += self._machine.verdict(check, result)
        return self._machine.error is not None
