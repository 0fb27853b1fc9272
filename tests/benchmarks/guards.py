"""The machine with guards, beside lm15 reading the same stream with none."""

import base64
import random
from functools import partial

from lmwire import Forbid, Redact
from lmwire.guards.patterns.automaton import automaton_for
from tests import inputs
from tests.benchmarks.measure import Row
from tests.benchmarks.reading import LONG, read, usual_peer

KEY = r"\bsk-\w{20,}"
EMAIL = r"[\w.+-]+@[\w-]+\.[\w.]+"


def guarded():
    rules = inputs.scanner_rules(200)
    policies = {
        "one `Forbid`": {"requirements": [Forbid(KEY)]},
        "one `Redact`": {"requirements": [Redact(KEY)]},
        "a `Redact` that holds every word": {"requirements": [Redact(EMAIL)]},
        "a `Redact` that matches every 30th word": {"requirements": [Redact(r"\bharbour\b")]},
        "sentences and a `Forbid`": {"requirements": [Forbid(KEY)], "chunking": "sentence"},
        "200 `Forbid`s": {"requirements": [Forbid(rule) for rule in rules]},
        "200 `Redact`s": {"requirements": [Redact(rule) for rule in rules]},
    }
    for dialect in ("openai_chat", "anthropic"):
        reads = inputs.STREAMS[dialect](inputs.tokens(LONG, seed=4))
        for name, options in policies.items():
            ours = partial(read, dialect, reads, **options)
            yield Row(f"{dialect}, {name}", len(reads), ours, usual_peer(dialect, reads), False)
    yield from first_streams([Forbid(rule) for rule in rules])


def first_streams(requirements):
    """With a new automaton each time, so that building it and its states is counted."""
    blob = base64.b64encode(random.Random(0).randbytes(3 * LONG)).decode()
    texts = {
        "prose": inputs.tokens(LONG, seed=4),
        "base64": [blob[at : at + 4] for at in range(0, len(blob), 4)],
    }

    def read_cold(reads):
        automaton_for.cache_clear()
        return read("openai_chat", reads, requirements=requirements)

    for name, pieces in texts.items():
        reads = inputs.STREAMS["openai_chat"](pieces)
        ours, peer = partial(read_cold, reads), usual_peer("openai_chat", reads)
        yield Row(
            f"openai_chat, 200 `Forbid`s, first stream, {name}", len(reads), ours, peer, False
        )


TABLES = {"guards": ("With guards, beside lm15 with none: µs of CPU a frame", guarded)}
