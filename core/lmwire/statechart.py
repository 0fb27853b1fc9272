"""The tables of `StreamMachine`, for those who read or draw them (docs/statechart.md)."""

from lmwire.machine.machine_chart import INPUTS, PHASES, STATE_OF, TABLE, Phase, State

__all__ = ["INPUTS", "PHASES", "STATE_OF", "TABLE", "Phase", "State"]
