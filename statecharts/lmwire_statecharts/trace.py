"""Plays a file through the machine and notes the transitions that fire."""

import os
from collections.abc import Sequence
from contextlib import suppress

from lmwire import LMWireError, Requirement, State
from lmwire_adapters import Replay, stream_sync
from lmwire_statecharts.outline import TABLE, Transition

_ROWS = {(row.source, row.trigger): row for row in TABLE}


def trace(
    file: str | os.PathLike[str] | bytes,
    dialect: str | None = None,
    requirements: Sequence[Requirement] = (),
) -> list[Transition]:
    """The rows fired by each of the file's exchanges in turn."""
    source = Replay(file, dialect)
    fired: list[Transition] = []
    for exchange in source.exchanges:
        handle = stream_sync(exchange.reading_request(), source, requirements=requirements)
        with handle, suppress(LMWireError):
            handle.finish()
        state = State.IDLE
        for trigger in handle.triggers:
            fired.append(_ROWS[state, trigger])
            state = fired[-1].dest
    return fired
