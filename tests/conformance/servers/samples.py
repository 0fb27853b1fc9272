"""Sound responses as lists of frames, and the ways to spoil them."""

import copy
import json

from lmwire import (
    ContinuationState,
    Message,
    Response,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    Usage,
    response_to_events,
    stream_writer,
)
from lmwire_conformance.servers.lint import Reply, lint

TEXT = "Low tide."
CALLS = [("tide", {"port": "Brest"}), ("tide", {"port": "Kiel"})]
_READ = ("id", "object", "created_at", "model", "status", "output", "usage", "message", "done")
NAMED = ("anthropic", "openai_responses")


def written(dialect, response, streamed=True):
    writer = stream_writer(dialect)
    stream = b"".join(map(writer.write, response_to_events(response))) + writer.close()
    return stream if streamed else writer.body()


def answer(dialect):
    parts = [TextPart(TEXT), *(ToolCallPart(f"id{at}", *call) for at, call in enumerate(CALLS))]
    if dialect == "anthropic":
        signature = ContinuationState("anthropic", "thinking_signature", {"signature": "c2ln"})
        parts.insert(0, ThinkingPart("Hm.", (signature,)))
    return Response("r1", "m", Message.assistant(parts), "tool_call", Usage(12, 7))


def frames(dialect):
    lines = written(dialect, answer(dialect)).splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]


def framed(dialect, values):
    events = []
    for value in values:
        name = f"event: {value.get('type')}\n" if dialect in NAMED else ""
        events.append(f"{name}data: {json.dumps(value)}\n\n")
    return "".join(events).encode() + b"data: [DONE]\n\n" * (dialect == "openai_chat")


def rules(dialect, body, severity="error", **known):
    findings = lint(Reply(dialect, body, **known)).findings
    return {finding.rule for finding in findings if finding.severity == severity}


def paths(value, path=()):
    """Of every member, down to but not into a call's input."""
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        if "created_at" in value and key not in _READ:
            continue  # a Responses object echoes dozens of settings, which no client reads
        yield (*path, key)
        if isinstance(member, dict | list) and key not in ("input", "args"):
            yield from paths(member, (*path, key))


def mutations(values):
    """Each frame dropped, doubled and swapped, and each field dropped and of another type."""
    for at in range(len(values)):
        yield f"drop {at}", values[:at] + values[at + 1 :]
        yield f"double {at}", values[: at + 1] + values[at:]
        yield f"swap {at}", values[:at] + values[at : at + 2][::-1] + values[at + 2 :]
    seen = set()
    for at, *path in paths(values):
        kind = values[at].get("type"), *path
        if not path or kind in seen:
            continue
        seen.add(kind)
        for how in ("remove", "retype"):
            changed = copy.deepcopy(values)
            parent = changed[at]
            for key in path[:-1]:
                parent = parent[key]
            if how == "remove":
                del parent[path[-1]]
            else:
                parent[path[-1]] = 5 if isinstance(parent[path[-1]], str) else "x"
            yield f"{how} {at} {'.'.join(map(str, path))}", changed
