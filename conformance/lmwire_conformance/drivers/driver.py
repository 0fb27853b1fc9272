"""A driver under test, and its result on each duty."""

import inspect
import runpy
import sys
from functools import cached_property
from pathlib import Path

from lmwire_conformance.drivers import exchanges, waits
from lmwire_conformance.drivers.duties import Duty
from lmwire_conformance.drivers.exchanges import plain_answer
from lmwire_conformance.drivers.rig import Drive, Rig
from lmwire_conformance.harness import Unsupported
from lmwire_conformance.reports.results import Result, verdict_on

DUTIES = [*exchanges.DUTIES, *waits.DUTIES]


class Driver:
    """`patience` is how many seconds to wait for something that should take no time."""

    def __init__(self, drive: Drive, patience: float = 10.0) -> None:
        if not callable(drive) or inspect.iscoroutinefunction(drive):
            raise ValueError("a driver is checked through a plain function, which runs its loop")
        self._drive, self._patience = drive, patience

    def check(self, duty: Duty) -> Result:
        try:
            rig = self._control if duty.show is plain_answer else self._show(duty)
        except Unsupported as reason:
            return Result(duty.id, duty.rule, "unsupported", reason=str(reason))
        return Result(duty.id, duty.rule, verdict_on(rig.findings), rig.findings)

    @cached_property
    def _control(self) -> Rig:
        rig = Rig(self._drive, self._patience)
        plain_answer(rig)
        return rig

    def _show(self, duty: Duty) -> Rig:
        control = self._control
        if control.findings:  # every other check would fail too, and perhaps only after a wait
            raise Unsupported(f"the driver fails ORDER/plain-answer: {control.findings[0].what}")
        if duty.cancels and control.trial.cancel is None:
            raise Unsupported("the function does not set trial.cancel")
        rig = Rig(self._drive, self._patience)
        duty.show(rig)
        return rig


def load(target: str) -> Drive:
    """The function that `FILE.py` or `FILE.py:NAME` names. The default name is `drive`."""
    file, name = target, "drive"
    if ".py:" in target:
        file, _, name = target.rpartition(":")
    if not Path(file).is_file():
        raise ValueError(f"--driver takes FILE.py or FILE.py:FUNCTION, and {file} is no file")
    sys.path.insert(0, str(Path(file).resolve().parent))  # as if it were run by itself
    try:
        names = runpy.run_path(file)
    except Exception as error:
        raise ValueError(f"{file} could not be loaded: {type(error).__name__}: {error}") from None
    if name not in names:
        raise ValueError(f"{file} has no function {name!r}")
    drive: Drive = names[name]
    return drive
