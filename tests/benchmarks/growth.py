"""python -m tests.benchmarks.growth: cost is linear below the limits, and ends quickly at them."""

import asyncio
import json
import resource
import time
from functools import partial
from itertools import count, repeat

from lmwire import Forbid, Redact, StreamMachine
from tests import inputs
from tests.benchmarks.driving import Listed, read_async
from tests.benchmarks.guards import EMAIL, one_string, records
from tests.benchmarks.others import rewrite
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


def claude_prose(n):
    return inputs.anthropic(inputs.tokens(n))


def reader(dialect, **options):
    def read(reads):
        _, error = cpu(dialect, reads, **options)
        assert error is None, error

    return read


def checked_in_stream(reads):
    asyncio.run(read_async(Listed(reads), chunking="sentence", requirements=[bool]))


def seconds_of(job, reads):
    began = time.process_time()
    job(reads)
    return time.process_time() - began


PLAIN = reader("openai_chat")
GUARDED = reader("openai_chat", chunking="sentence", requirements=[Forbid(r"sk-\w{20,}"), bool])
REDACTED = reader("openai_chat", requirements=[Redact(EMAIL)])
VERBATIM = reader("openai_chat", verbatim=True)
GROWING = {
    "text": (prose, PLAIN),
    "arguments in 8-byte fragments": (inputs.chat_tool_call, PLAIN),
    **{
        f"one 20 MB line, {d}": (one_line(d), reader(d)) for d in ("anthropic", "bedrock", "ollama")
    },
    "guarded text": (prose, GUARDED),
    "guarded text with no boundary": (unbroken, GUARDED),
    "guarded text in one delta": (one_delta, GUARDED),
    "guarded arguments": (inputs.chat_tool_call, GUARDED),
    "text, `verbatim=True`": (prose, VERBATIM),
    "arguments, `verbatim=True`": (inputs.chat_tool_call, VERBATIM),
    "JSON records under a `Redact`": (records, REDACTED),
    "one JSON string under a `Redact`": (one_string, REDACTED),
    "sentences and a function, in `stream`": (prose, checked_in_stream),
    **{
        f"{kind}, written as `{target}`": (make, partial(rewrite, target=target))
        for target in ("vercel_ui", "ag_ui")
        for kind, make in (("text", claude_prose), ("arguments", inputs.anthropic_tool_call))
    },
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
    for name, (make, job) in GROWING.items():
        sizes = [make(20_000), make(200_000)]
        small, large = (min(seconds_of(job, reads) for _ in range(3)) for reads in sizes)
        print(f"| {name} | {large:.3f} | {large / small:.1f}x |", flush=True)
    del sizes
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    print("\n| Input, under a 2 GB cap | Seconds | Failure |\n|---|--:|---|")
    for name, reads, options in endless():
        seconds, error = cpu("openai_chat", reads, **options)
        print(f"| {name} | {seconds:.2f} | {error.message} |", flush=True)


if __name__ == "__main__":
    main()
