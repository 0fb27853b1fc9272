"""What `GuardedTransport` adds to a vendor's SDK, whose own time is the row's peer."""

from functools import partial
from itertools import product

import anthropic
import httpx2
import openai

from lmwire import Forbid, Mask
from lmwire.detectors import EMAIL
from lmwire_adapters import GuardedTransport
from tests import inputs
from tests.benchmarks.measure import Row, repeat
from tests.benchmarks.pace import answer_at_pace
from tests.benchmarks.peers import MESSAGES
from tests.benchmarks.server import serving

POLICIES = {
    "no guard": [],
    "a `Forbid`": [Forbid(r"\bsk-\w{20,}")],
    "`Mask(EMAIL)`": [Mask(EMAIL, key="a key for the benchmark")],
}


def history(turns):
    """A conversation of about 500 bytes a message."""
    texts = ["".join(inputs.tokens(100, seed=n)) for n in range(2 * turns)]
    roles = ["user", "assistant"] * turns
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]


def ask_openai(client, messages):
    chunks = client.chat.completions.create(model="m", messages=messages, stream=True)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def ask_anthropic(client, messages):
    events = client.messages.create(model="m", max_tokens=9, messages=messages, stream=True)
    return "".join(event.delta.text for event in events if event.type == "content_block_delta")


VENDORS = {"openai": (openai.OpenAI, ask_openai), "anthropic": (anthropic.Anthropic, ask_anthropic)}
LOADS = {  # the tokens of the answer, the turns before the question, and the calls in a round
    "a short call": (16, 0, 10),
    "an answer of 2,000 frames": (2000, 0, 1),
    "a request of 200 KB": (16, 200, 1),
}


def rows(root, vendor, load):
    (sdk, ask), (tokens, turns, times) = VENDORS[vendor], LOADS[load]
    messages = [*history(turns), *MESSAGES]

    def job(client):
        client = sdk(api_key="unused", base_url=f"{root}/{tokens}/burst", http_client=client)
        return repeat(times, partial(ask, client, messages))

    with httpx2.Client() as plain:
        for policy, requirements in POLICIES.items():
            with GuardedTransport(requirements=requirements).client(httpx2.Client) as guarded:
                name = f"{vendor}, {load}, {policy}"
                yield Row(name, times, job(guarded), {"the SDK alone": job(plain)})


def under_an_sdk():
    with serving(answer_at_pace) as root:
        for vendor, load in product(VENDORS, LOADS):
            yield from rows(root, vendor, load)


TABLES = {
    "sdk": ("A vendor's SDK over `GuardedTransport`: the client's CPU (µs a call)", under_an_sdk)
}
