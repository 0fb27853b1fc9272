"""The benchmarks still run, and their contenders agree. Nothing here is timed."""

import asyncio
import inspect
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lmwire import Forbid
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from tests import inputs
from tests.benchmarks.measure import measure
from tests.benchmarks.server import serving
from tests.support import run


def test_every_table(monkeypatch):
    for peer in ("lm15", "openai", "anthropic", "botocore", "ollama", "linguafranca"):
        pytest.importorskip(peer)
    from tests.benchmarks.__main__ import TABLES

    # Every row runs, but on short answers and only once.
    tokens = inputs.tokens
    monkeypatch.setattr(inputs, "tokens", lambda count, seed=0: tokens(min(count, 200), seed))
    for _, rows in TABLES.values():
        module = inspect.getmodule(getattr(rows, "func", rows))
        monkeypatch.setattr(module, "repeat", lambda times, job: job, raising=False)

    for key, (_, rows) in TABLES.items():
        for row in rows(streams=3, frames=2) if key in ("pace", "rust", "gateway") else rows():
            assert len(measure(row, rounds=0)) > 1 or key == "gateway"  # whose peer is optional


@pytest.mark.parametrize("make", [AiohttpSource, HttpxSource])
def test_many_streams_at_once(make):
    pytest.importorskip("resource")
    from tests.benchmarks.load import answer_together, at_once

    with serving(answer_together) as url:
        outcomes = asyncio.run(at_once(make, url, 150))
    assert outcomes == {"done": 135, "aborted": 5, "transport": 5, "rejected": 5}


def test_machines_on_separate_threads_do_not_disturb_each_other():
    shared, dialects = [Forbid("moon's pull"), bool], list(inputs.STREAMS)

    def outputs(n):
        dialect = dialects[n % len(dialects)]
        reads = inputs.STREAMS[dialect](inputs.tokens(60, n))
        return run(dialect, reads, chunking="sentence", requirements=shared)[1]

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(outputs, range(96)))
    finally:
        sys.setswitchinterval(usual)
    assert together == [outputs(n) for n in range(96)]
