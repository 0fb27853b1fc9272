"""`lmwire gateway` as it runs by default, for Chat clients of an Anthropic or a Chat upstream.

Each gateway is a process of its own, whose CPU time is read from /proc. The peer is llm-rosetta's
gateway, if LMWIRE_TEST_ROSETTA names the virtual environment where it is installed.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import aiohttp

from tests import inputs
from tests.benchmarks.measure import Row
from tests.benchmarks.server import chunked, read_request, send_at_pace, serving

STREAMS, FRAMES, GAP = 50, 200, 0.02
MESSAGES = [{"role": "user", "content": "hi"}]
UPSTREAMS = {"anthropic": "Anthropic to Chat", "openai_chat": "Chat to Chat"}
GUARDS = {"": [], ", with `--forbid`": ["--forbid", r"sk-[\w-]{20,}"]}


@cache
def reply(dialect, count):
    return chunked(getattr(inputs, dialect)(inputs.tokens(count)))


async def answer_at_pace(reader, writer):
    """A request gets as many frames as its `max_tokens`, one every GAP."""
    while True:
        path, body = await read_request(reader)
        dialect = "anthropic" if path.endswith("/messages") else "openai_chat"
        fields = json.loads(body)
        count = fields.get("max_tokens") or fields["max_completion_tokens"]
        await send_at_pace(writer, reply(dialect, count), GAP)


@contextmanager
def running(command, port):
    """Yields the process once it listens."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*command, "--port", str(port)], stdout=quiet, stderr=quiet) as process:
        try:
            while not is_listening(port):
                assert process.poll() is None, f"{command[0]} has stopped"
                time.sleep(0.1)
            yield process
        finally:
            process.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def lmwire_command(dialect, upstream):
    return [sys.executable, "-m", "lmwire_adapters", "gateway", dialect, "--base-url", upstream]


def rosetta_command(dialect, upstream, folder):
    config = {
        "providers": {"up": {"type": dialect, "api_key": "unused", "base_url": upstream}},
        "models": {"m": "up"},
        "server": {"host": "127.0.0.1", "open_on_no_keys": True},
    }
    (path := Path(folder, f"{dialect}.json")).write_text(json.dumps(config))
    return [Path(os.environ["LMWIRE_TEST_ROSETTA"], "bin", "llm-rosetta-gateway"), "-c", path]


def cpu_seconds(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


async def ask(session, port, frames):
    """The answer's text."""
    body = {"model": "m", "messages": MESSAGES, "stream": True, "max_tokens": frames}
    async with session.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=body) as response:
        lines = (await response.read()).splitlines()
    chunks = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    return "".join(choice["delta"].get("content") or "" for choice in choices)


async def ask_together(port, streams, frames):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        asks = (ask(session, port, frames) for _ in range(streams))
        return set(await asyncio.gather(*asks))


def through_gateways(streams=STREAMS, frames=FRAMES):
    if sys.platform != "linux":
        return
    with serving(answer_at_pace) as upstream, TemporaryDirectory() as folder, ExitStack() as stack:
        processes = []

        def job(command):
            port = free_port()
            processes.append(stack.enter_context(running(command, port)))
            return lambda: asyncio.run(ask_together(port, streams, frames))

        for dialect, hop in UPSTREAMS.items():
            peers = {}
            if "LMWIRE_TEST_ROSETTA" in os.environ:
                peers["llm-rosetta"] = job(rosetta_command(dialect, upstream, folder))
            for guard, options in GUARDS.items():
                yield Row(
                    hop + guard,
                    units=streams * (len(reply(dialect, frames)) - 1),
                    ours=job(lmwire_command(dialect, upstream) + options),
                    peers=peers,
                    clock=lambda: sum(map(cpu_seconds, processes)),  # the others are idle
                    most_rounds=3,
                    pick=median,
                )


TABLES = {
    "gateway": (
        "50 streams, each at 50 frames a second: a gateway's CPU (µs a frame)",
        through_gateways,
    ),
}
