"""The machine with guards, beside lm15 reading the same stream with none."""

from functools import partial

from lmwire import Forbid, Redact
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


TABLES = {"guards": ("With guards, beside lm15 with none: µs of CPU a frame", guarded)}
