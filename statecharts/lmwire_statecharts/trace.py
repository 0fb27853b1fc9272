"""Plays a file through the supervisor and its machines, and notes the transitions that fire."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from lmwire import Failure, LMWireError, PreparedRequest, Requirement, Retry
from lmwire.machine.base_stream import BaseStream
from lmwire.machine.machine_chart import STATE_OF, Phase
from lmwire_adapters import Replay, stream_sync
from lmwire_adapters.recording.format import Exchange
from lmwire_statecharts.charts import MACHINE, SUPERVISOR, Chart
from lmwire_statecharts.marks import Step, Trace

__all__ = ["trace"]


def trace(
    file: str | os.PathLike[str] | bytes,
    dialect: str | None = None,
    requirements: Sequence[Requirement] = (),
) -> Trace:
    """The path of each of the file's exchanges in turn, with the attempts that were retried."""
    result = Trace()
    for exchange in Replay(file, dialect).exchanges:
        retries = _AtOnce(len(exchange.retried))
        request, source = exchange.reading_request(), _Attempts(exchange)
        handle = stream_sync(request, source, requirements=requirements, retries=retries)
        with handle, suppress(LMWireError):
            handle.finish()
        _note(result, SUPERVISOR, handle.supervisor)
        result.has_deltas |= any(trigger == "release" for _, trigger in handle.supervisor.path)
        for machine in handle.supervisor.machines:
            for step in _note(result, MACHINE, machine):
                source_state, dest_state = STATE_OF[Phase(step.source)], STATE_OF[Phase(step.dest)]
                if source_state is not dest_state:
                    result.append(step._replace(source=source_state, dest=dest_state))
    return result


def _note(result: Trace, chart: Chart, stream: BaseStream) -> list[Step]:
    """Add one stream's steps and its failure to the trace, and return the steps."""
    dests = {(source, row.trigger): str(row.dest) for row in chart.rows for source in row.sources}
    steps = [Step(chart.name, *taken, dests[taken]) for taken in stream.path]
    result.steps += steps
    if stream.error is not None:
        result.causes.setdefault(chart.name, []).append(stream.error)
    return steps


class _AtOnce(Retry, frozen=True):
    """Retries what the recording shows was retried, and does not wait as the server asked."""

    def delay(self, attempt: int, failure: Failure, jitter: float = 0.0) -> float | None:
        return 0.0 if attempt <= self.retries and failure.code != "rejected" else None


class _Attempts:
    """A source that plays the attempts which an exchange was a retry of, and then the exchange."""

    blocking = False

    def __init__(self, exchange: Exchange) -> None:
        self.provider = exchange.dialect
        self._replays = [Replay(each) for each in (*exchange.retried, exchange)]
        self._request = exchange.reading_request()
        self.prepare = self._replays[-1].prepare

    def open(self, prepared: PreparedRequest) -> AbstractContextManager[Any]:
        replay = self._replays.pop(0)
        return replay.open(replay.prepare(self._request, True))
