"""What all six masks cost: on a stream, and on a coding agent's long request."""

import argparse
import inspect
import json
from functools import partial
from importlib.util import find_spec

from msgspec.structs import replace

from lmwire import (
    ClientRequest,
    Mask,
    Message,
    Redact,
    Relay,
    Request,
    SendRequest,
    StreamSupervisor,
    Upstream,
    detectors,
    read_request,
)
from lmwire.guards.request.guard import RequestGuard
from tests import inputs
from tests.benchmarks import detection
from tests.benchmarks.detectors import scan, translate
from tests.benchmarks.guards import KEY
from tests.benchmarks.measure import Row
from tests.benchmarks.reading import LONG
from tests.benchmarks.translating import agent_request

MASKS = [Mask(getattr(detectors, kind), key="k") for kind in detection.KINDS]
VALUES = (
    "ann@example.com, +44 20 7946 0958, 4111 1111 1111 1111, DE89370400440532013000, "
    "219-09-9999, sk-a1B2c3D4e5F6g7H8i9J0k1L2"
)


def started(request, requirements):
    supervisor = StreamSupervisor("openai_chat", request, requirements=requirements, traced=False)
    (send,) = [output for output in supervisor.start() if isinstance(output, SendRequest)]
    return supervisor, send.prepared.body


def streamed(request, reads, requirements):
    supervisor, _ = started(request, requirements)
    for data in reads:
        supervisor.receive(data)
    supervisor.receive_eof()
    return supervisor.response.text


def streams():
    request = Request("m", [Message.user(VALUES)])
    placeholders = started(request, MASKS)[0].request.messages[0].text.split(", ")
    assert len(set(placeholders) - set(VALUES.split(", "))) == 6
    tokens = inputs.tokens(LONG, seed=4)
    for at, placeholder in zip(range(0, LONG, 200), placeholders * LONG, strict=False):
        tokens[at : at + 3] = " " + placeholder[:3], placeholder[3:9], placeholder[9:]
    reads = inputs.STREAMS["openai_chat"](tokens)
    read = partial(streamed, request, reads)
    peers = {"one `Redact`": partial(read, [Redact(KEY)]), "no guard": partial(read, [])}
    yield Row("a frame of a stream", len(reads), partial(read, MASKS), peers, False)


def with_results(body, change):
    """The body, with `change(number, text)` as each tool's result, and the values in its task."""
    fields = json.loads(body)
    fields["messages"][0]["content"] += " " + VALUES
    for number, message in enumerate(fields["messages"][2::2]):
        result = message["content"][0]
        result["content"] = change(number, result["content"])
    return json.dumps(fields).encode()


def requests():
    code = inspect.getsource(argparse) + inspect.getsource(inspect) * 2
    body = agent_request("anthropic", 50)
    changes = {
        "prose": lambda number, text: text,
        "an address in each result": lambda number, text: f"{text} user{number}@example.com",
        "Python code": lambda number, text: code[number * len(text) :][: len(text)],
    }
    for name, change in changes.items():
        given = with_results(body, change)
        request = read_request("anthropic", given).request
        longer = replace(request, messages=tuple(four_times(given)))
        peers = {
            "translating it": partial(translate, given),
            "four times the conversation": partial(RequestGuard, longer, MASKS),
        }
        if find_spec("presidio_analyzer"):
            text = "\n".join(detection.strings_in(json.loads(given)))
            peers["Presidio's five recognisers"] = partial(scan, detection.presidio, text)
        ours = partial(RequestGuard, request, MASKS)
        title = f"masking a request of {len(given) // 1000} KB: {name}"
        yield Row(title, 1, ours, peers, False, most_rounds=10)

    given = with_results(body, changes["Python code"])
    for provider in ("anthropic", "openai_chat"):
        peers = {"with no mask": partial(relayed, given, provider, [])}
        ours = partial(relayed, given, provider, MASKS)
        yield Row(f"relaying the last from anthropic to {provider}", 1, ours, peers, False)


def relayed(body, provider, requirements):
    client = ClientRequest("anthropic", body)
    return Relay(client, Upstream(provider), requirements=requirements, traced=False).start()


def four_times(body):
    """No two texts are the same, since equal ones are searched only once."""
    for copy in range(4):
        numbered = body.replace(b'"content": "', b'"content": "%d ' % copy)
        yield from read_request("anthropic", numbered).request.messages


def costs():
    yield from streams()
    yield from requests()


TABLES = {"masking": ("Under all six masks, in µs of CPU", costs)}
