"""What all six detectors cost: on a stream, and on a coding agent's long request."""

import argparse
import inspect
import json
from functools import partial
from importlib.util import find_spec

from lmwire import Redact, detectors, prepare, read_request
from tests import inputs
from tests.benchmarks import detection
from tests.benchmarks.guards import EMAIL, KEY
from tests.benchmarks.measure import Row
from tests.benchmarks.reading import LONG, read
from tests.benchmarks.translating import agent_request


def scan(find, text):
    return [find(kind, text) for kind in detection.KINDS]


def costs():
    reads = inputs.STREAMS["openai_chat"](inputs.tokens(LONG, seed=4))

    def redacting(*patterns):
        return partial(read, "openai_chat", reads, requirements=[*map(Redact, patterns)])

    six = redacting(*(getattr(detectors, kind) for kind in detection.KINDS))
    peers = {"one `Redact` of keys": redacting(KEY), "one of addresses": redacting(EMAIL)}
    yield Row("a frame of a stream under six `Redact`s", len(reads), six, peers, False)

    body = agent_request("anthropic", 50)
    request = "\n".join(detection.strings_in(json.loads(body)))
    code = (inspect.getsource(argparse) + inspect.getsource(inspect) * 2)[: len(body)]
    texts = {"an agent's request": request, "Python code": code}
    for name, text in texts.items():
        peers = {"translating the request": partial(translate, body)}
        peers["four times the text"] = partial(scan, detection.ours, text * 4)
        if find_spec("presidio_analyzer"):
            peers["Presidio's five recognisers"] = partial(scan, detection.presidio, text)
        ours = partial(scan, detection.ours, text)
        yield Row(f"searching {name}, {len(text) // 1000} KB", 1, ours, peers, False, most_rounds=5)


def translate(body):
    return prepare("openai_chat", read_request("anthropic", body).request).body


TABLES = {"detectors": ("All six detectors, in µs of CPU", costs)}
