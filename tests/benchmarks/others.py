"""The lm15-style skins, requests, writers, partial JSON and start-up."""

import asyncio
import json
import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec

import lm15
from lm15 import result as lm15_result
from lm15 import serde

import lmwire
import lmwire_adapters
from tests import inputs
from tests.benchmarks import peers
from tests.benchmarks.measure import Row, repeat
from tests.support import REQUEST, ROOT, of_type, run


async def _each(events):
    for event in events:
        yield event


def skins():
    _, outputs = run("openai_chat", inputs.openai_chat(inputs.tokens(2000, seed=6)))
    ours = of_type(outputs, lmwire.StreamEvent)
    theirs = [serde.stream_event_from_dict(lmwire.to_dict(event)) for event in ours]

    def pushed(module, events, request):
        accumulator = module.StreamAccumulator(request)
        for event in events:
            accumulator.push(event)
        return accumulator.response().text

    def awaited(module, events, request):
        module = lmwire_adapters if module is lmwire else module
        return loop.run(module.amaterialize_response(_each(events), request)).text

    jobs = {
        "`StreamAccumulator`": pushed,
        "`materialize_response`": lambda m, e, r: m.materialize_response(iter(e), r).text,
        "`amaterialize_response`": awaited,
        "`ResponseStream`": lambda m, e, r: "".join(m.ResponseStream(iter(e), r)),
        "`coalesce_stream`": lambda m, e, r: len(list(m.coalesce_stream(iter(e)))),
    }
    with asyncio.Runner() as loop:
        for name, job in jobs.items():
            other = {"lm15": partial(job, lm15_result, theirs, peers.LM15_REQUEST)}
            yield Row(name, len(ours), partial(job, lmwire, ours, REQUEST), other)
    data = [lmwire.to_dict(event) for event in ours]
    other = {"lm15": lambda: [serde.stream_event_to_dict(event) for event in theirs]}
    yield Row("`to_dict`", len(ours), lambda: [lmwire.to_dict(event) for event in ours], other)
    other = {"lm15": lambda: len([serde.stream_event_from_dict(each) for each in data])}
    yield Row("`from_dict`", len(ours), lambda: len([lmwire.from_dict(d) for d in data]), other)


def conversation(turns):
    messages = []
    for n in range(turns):
        prose = "".join(inputs.tokens(60, seed=n))
        call = lmwire.ToolCallPart(f"call_{n}", "tide", {"port": "Brest", "day": n})
        messages += [lmwire.Message.user(prose), lmwire.Message.assistant([prose, call])]
        messages += [lmwire.Message.tool(call.id, prose), lmwire.Message.assistant(prose)]
    messages.append(lmwire.Message.user("And now?"))
    return lmwire.Request("m", messages, "Be brief.", [lmwire.FunctionTool("tide", "Tides.")])


def requests():
    for turns, times in ((100, 2), (0, 200)):
        request = conversation(turns)
        theirs = serde.request_from_dict(lmwire.to_dict(request))
        for dialect in peers.LM15_DIALECTS:
            build = partial(peers.lm15_adapter(dialect).build_request, theirs, stream=True)
            ours = repeat(times, partial(lmwire.prepare, dialect, request))
            name = f"{dialect}, {len(request.messages)} message{'s' * bool(turns)}"
            yield Row(name, times, ours, {"lm15": repeat(times, build)}, agree=False)


def rewrite(reads, target):
    machine = lmwire.StreamMachine("anthropic", REQUEST)
    write = lmwire.stream_writer(target, source="anthropic").write
    machine.start()
    written = [write(output) for data in reads for output in machine.receive(data)]
    return b"".join([*written, *map(write, machine.receive_eof())])


def writers():
    reads = inputs.anthropic(inputs.tokens(1000, seed=7))
    for target in (*peers.LM15_DIALECTS, "vercel_ui", "ag_ui"):
        theirs = {"lm15, only reading": partial(peers.lm15_read, "anthropic", reads)}
        if target == "openai_chat" and find_spec("litellm"):
            from tests.benchmarks.frameworks import litellm_rewrite

            theirs["litellm"] = litellm_rewrite(reads)
        yield Row(f"to {target}", len(reads), partial(rewrite, reads, target), theirs, agree=False)


def partial_json():
    import jiter

    def ours(fragments):
        view = lmwire.PartialJson()
        for fragment in fragments:
            view.feed(fragment)
            value = view.value
        return value

    def theirs(fragments):
        text = b""
        for fragment in fragments:
            text += fragment.encode()
            value = jiter.from_json(text, partial_mode="trailing-strings")
        return value

    for rows, times in ((3, 100), (500, 1)):
        text = json.dumps(
            {"rows": [{"n": n, "note": "".join(inputs.tokens(6, n))} for n in range(rows)]}
        )
        fragments = [text[at : at + 8] for at in range(0, len(text), 8)]
        other = {"jiter": repeat(times, partial(theirs, fragments))}
        yield Row(
            f"{len(text):,} bytes",
            times * len(fragments),
            repeat(times, partial(ours, fragments)),
            other,
        )


def start_up():
    def children():
        import resource

        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def python(*args):
        cached = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        options = {"check": True, "capture_output": True, "env": cached}
        return lambda: subprocess.run([sys.executable, *args], **options).returncode

    theirs = {
        "`import lm15`": python("-c", f"import {lm15.__name__}"),
        "Python alone": python("-c", ""),
    }
    replay = python("-m", "lmwire_adapters", "replay", str(ROOT / "docs/examples/answer.sse"))
    yield Row("`import lmwire`", 1000, python("-c", "import lmwire"), theirs, clock=children)
    yield Row("`lmwire replay`", 1000, replay, theirs, clock=children)


TABLES = {
    "skins": ("lm15's interface (µs an event)", skins),
    "requests": ("`prepare` (µs a request)", requests),
    "writers": ("Anthropic rewritten, bytes to bytes (µs a frame)", writers),
    "partial": ("Partial JSON, read after each 8-byte fragment (µs a fragment)", partial_json),
    "start": ("Start-up, the interpreter's own included (ms)", start_up),
}
