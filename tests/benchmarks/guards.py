"""The machine with guards, beside lm15 reading the same stream with none."""

import base64
import json
import random
from functools import partial

from lmwire import Forbid, Redact, detectors
from lmwire.guards.patterns.automaton import automaton_for
from tests import inputs
from tests.benchmarks.measure import Row, repeat
from tests.benchmarks.reading import LONG, read, usual_peer

KEY = r"\bsk-\w{20,}"
EMAIL = r"[\w.+-]+@[\w-]+\.[\w.]+"


def in_fragments(value):
    text = json.dumps(value)
    return inputs.openai_chat([text[at : at + 4] for at in range(0, len(text), 4)])


def records(n):
    notes = ["".join(inputs.tokens(8, seed)) for seed in range(n // 20)]
    return in_fragments([{"n": 1, "to": "ann@example.com", "note": note} for note in notes])


def one_string(n):
    return in_fragments({"text": "".join(inputs.tokens(n))})


def guarded():
    rules = inputs.scanner_rules(200)
    policies = {
        "one `Forbid`": {"requirements": [Forbid(KEY)]},
        "one `Redact`": {"requirements": [Redact(KEY)]},
        "a `Redact` that holds every word": {"requirements": [Redact(EMAIL)]},
        "a `Redact` that matches every 30th word": {"requirements": [Redact(r"\bharbour\b")]},
        "words": {"chunking": "word"},
        "sentences and a `Forbid`": {"requirements": [Forbid(KEY)], "chunking": "sentence"},
        "200 `Forbid`s": {"requirements": [Forbid(rule) for rule in rules]},
        "200 `Redact`s": {"requirements": [Redact(rule) for rule in rules]},
    }
    for dialect in ("openai_chat", "anthropic"):
        reads = inputs.STREAMS[dialect](inputs.tokens(LONG, seed=4))
        for name, options in policies.items():
            ours = partial(read, dialect, reads, **options)
            yield Row(f"{dialect}, {name}", len(reads), ours, usual_peer(dialect, reads), False)
    yield from other_content()
    yield from short_streams(rules)
    yield from first_streams([Forbid(rule) for rule in rules])


def other_content():
    """Under a `Redact` that holds every word. Each record has an address, which it replaces."""
    streams = {
        "JSON records": records(LONG),
        "one JSON string": one_string(LONG),
        "a call's arguments": inputs.chat_tool_call(LONG),
    }
    for name, reads in streams.items():
        ours = partial(read, "openai_chat", reads, requirements=[Redact(EMAIL)])
        peer = usual_peer("openai_chat", reads)
        yield Row(f"openai_chat, a `Redact`, {name}", len(reads), ours, peer, False)


def short_streams(rules):
    """Here it shows what guards cost to set up, and to search the provider's last frame."""
    reads = inputs.openai_chat(inputs.tokens(16, seed=4))
    six = "EMAIL", "PHONE", "CARD", "IBAN", "US_SSN", "SECRET"
    policies = {
        "one `Forbid`": [Forbid(KEY)],
        "six detectors": [Redact(getattr(detectors, name)) for name in six],
        "200 `Forbid`s": [Forbid(rule) for rule in rules],
    }
    peers = {name: repeat(20, job) for name, job in usual_peer("openai_chat", reads).items()}
    for name, requirements in policies.items():
        ours = repeat(20, partial(read, "openai_chat", reads, requirements=requirements))
        yield Row(f"openai_chat, 20 frames, {name}", 20 * len(reads), ours, peers, False)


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
