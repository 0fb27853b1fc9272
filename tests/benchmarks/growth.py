"""python -m tests.benchmarks.growth: cost is linear below the limits, and ends quickly at them."""

import json
import resource
import time
from itertools import count, repeat

from lmwire import Forbid, StreamMachine
from tests import inputs
from tests.support import REQUEST, answer_checks, chunk, sliced, sse


def cpu(dialect, reads, **options):
    began = time.process_time()
    machine = StreamMachine(dialect, REQUEST, **options)
    machine.start()
    for data in reads:
        answer_checks(machine, machine.receive(data))
        if machine.error:
            break
    answer_checks(machine, machine.receive_eof())
    return time.process_time() - began, machine.error


def one_line(dialect):
    return lambda n: sliced(b"".join(inputs.STREAMS[dialect](["x" * 100 * n])), 16 << 10)


def prose(n):
    return inputs.openai_chat(inputs.tokens(n))


def unbroken(n):
    return inputs.openai_chat(["abcd"] * n)


def one_delta(n):
    return inputs.openai_chat(["".join(inputs.tokens(n))])


GUARDED = {"chunking": "sentence", "requirements": [Forbid(r"sk-\w{20,}"), bool]}
GROWING = {
    "text": ("openai_chat", prose, {}),
    "arguments in 8-byte fragments": ("openai_chat", inputs.chat_tool_call, {}),
    **{f"one 20 MB line, {d}": (d, one_line(d), {}) for d in ("anthropic", "bedrock", "ollama")},
    "guarded text": ("openai_chat", prose, GUARDED),
    "guarded text with no boundary": ("openai_chat", unbroken, GUARDED),
    "guarded text in one delta": ("openai_chat", one_delta, GUARDED),
    "guarded arguments": ("openai_chat", inputs.chat_tool_call, GUARDED),
}


def new_call(n):
    return sse(chunk(tool_calls=[{"index": n, "id": f"c{n}", "function": {"name": "f"}}]))


def endless():
    deep = "[" * 100_000 + "]" * 100_000
    call = {"id": "c", "function": {"name": "f", "arguments": deep}}
    yield "an endless line", repeat(b"data: " + b"x" * 16_000), {}
    yield "endless data lines", repeat(b"data: xy\n" * 2000), {}
    yield "endless text", repeat(sse(chunk(content="ab")) * 200), {}
    yield "endless parts", map(new_call, count()), {}
    yield "a frame nested 100,000 deep", [sse(b'{"x":%s}' % deep.encode())], {}
    yield (
        "arguments nested 100,000 deep",
        [sse(json.dumps(chunk("stop", tool_calls=[call])).encode())],
        {},
    )
    yield (
        "an endless possible match",
        repeat(sse(chunk(content="aaaa"))),
        {"requirements": [Forbid(r"a\w*!")]},
    )


def main():
    print("| Input | Seconds | Over a tenth as much |\n|---|--:|--:|")
    for name, (dialect, make, options) in GROWING.items():
        sizes = [make(20_000), make(200_000)]
        small, large = (min(cpu(dialect, reads, **options) for _ in range(3)) for reads in sizes)
        assert large[1] is None, large[1]
        print(f"| {name} | {large[0]:.3f} | {large[0] / small[0]:.1f}x |", flush=True)
    del sizes
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    print("\n| Input, under a 2 GB cap | Seconds | Failure |\n|---|--:|---|")
    for name, reads, options in endless():
        seconds, error = cpu("openai_chat", reads, **options)
        print(f"| {name} | {seconds:.2f} | {error.message} |", flush=True)


if __name__ == "__main__":
    main()
