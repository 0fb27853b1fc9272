"""CPU time of several contenders, taken in turns so that all meet the same machine."""

import gc
import time
from typing import NamedTuple


class Row(NamedTuple):
    """`ours` and each peer are functions that do the same job; `units` divides their time."""

    name: str
    units: int
    ours: object
    peers: dict
    agree: bool = True  # whether all must return the same result
    clock: object = time.process_time
    most_rounds: int = 1000  # lower for a job that takes seconds
    pick: object = min  # which of the rounds' times counts


def measure(row, rounds):
    """The best µs a unit of each contender, ours first."""
    contenders = {"lmwire": row.ours, **row.peers}
    results = {name: job() for name, job in contenders.items()}  # also warms them up
    for name, result in results.items():
        if row.agree and result is not None and result != results["lmwire"]:
            raise AssertionError(f"{row.name}: {name} and lmwire disagree")
    if rounds:
        gc.freeze()  # so that no contender pays for collecting the others' modules
    times = {name: [] for name in contenders}
    for _ in range(min(rounds, row.most_rounds)):
        for name, job in contenders.items():
            gc.collect()
            began = row.clock()
            job()
            times[name].append(row.clock() - began)
    return {
        name: row.pick(each or [float("inf")]) * 1e6 / row.units for name, each in times.items()
    }


def repeat(times, job):
    def repeated():
        for _ in range(times):
            result = job()
        return result

    return repeated
