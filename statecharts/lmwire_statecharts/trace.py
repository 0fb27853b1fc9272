"""Plays a file through the machine and notes the transitions that fire."""

import os
from collections.abc import Sequence
from contextlib import suppress
from unittest.mock import patch

from lmwire import Config, LMWireError, Message, Request, Requirement, StreamMachine
from lmwire.statechart import TABLE, Transition, fire
from lmwire_adapters import Replay, stream_sync

_ROWS = {(row.source, row.trigger): row for row in TABLE}


def trace(
    file: str | os.PathLike[str] | bytes,
    dialect: str | None = None,
    requirements: Sequence[Requirement] = (),
) -> list[Transition]:
    """The rows fired by each of the file's exchanges in turn. Run no other stream meanwhile."""
    source = Replay(file, dialect)
    fired: list[Transition] = []

    def noting(trigger: str, machine: StreamMachine) -> None:
        fired.append(_ROWS[machine.state, trigger])
        fire(trigger, machine)

    # Outputs do not name their trigger, so listen at the call that fires it rather than guess.
    with patch("lmwire.machine.fire", noting):
        for exchange in source.exchanges:
            stop = exchange.request.stop if exchange.request else ()
            request = Request("unknown", [Message.user("")], config=Config(stop=stop))
            with (
                stream_sync(request, source, requirements=requirements) as s,
                suppress(LMWireError),
            ):
                s.finish()
    return fired
