"""Translating a coding agent's long request, from the client's bytes to the upstream's."""

import json
import random

import msgspec

from lmwire import prepare, read_request
from tests.benchmarks.measure import Row, repeat

FORMATS = {
    "anthropic": "anthropic_messages",
    "openai_chat": "openai_chat_completions",
    "openai_responses": "open_responses",
}
PAIRS = [
    ("anthropic", "openai_chat"),
    ("anthropic", "openai_responses"),
    ("openai_chat", "anthropic"),
    ("openai_responses", "anthropic"),
    ("openai_responses", "openai_chat"),
]
WORDS = [
    "def",
    "return",
    "self",
    "path",
    "if",
    "tide",
    "(",
    "):\n   ",
    '"port"',
    "=",
    "None",
    "for",
]


def agent_request(dialect, rounds):
    """About 240 KB: a system prompt, 20 tools, and `rounds` tool calls with their results."""
    rng = random.Random(0)

    def text(size):
        return " ".join(rng.choices(WORDS, k=size // 5))

    def tool(number):
        fields = {f"p{n}": {"type": "string", "description": text(80)} for n in range(5)}
        schema = {"type": "object", "properties": fields, "required": ["p0"]}
        return {"name": f"tool_{number}", "description": text(800), "input_schema": schema}

    messages = [{"role": "user", "content": text(500)}]
    for n in range(rounds):
        call = {"type": "tool_use", "id": f"toolu_{n}", "name": "tool_1", "input": {"p0": text(60)}}
        output = text(205_000 // rounds - 460)
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
        messages.append(
            {"role": "assistant", "content": [{"type": "text", "text": text(120)}, call]}
        )
        messages.append({"role": "user", "content": [result]})
    body = {"model": "m", "max_tokens": 4096, "system": text(10_000), "messages": messages}
    body = msgspec.json.encode(body | {"tools": [tool(number) for number in range(20)]})
    if dialect == "anthropic":
        return body
    return prepare(dialect, read_request("anthropic", body).request).body


def with_thinking(body):
    """As Claude Code sends it: each answer has signed thinking, and each result is a list."""
    fields = json.loads(body)
    thinking = {"type": "thinking", "thinking": "Let me see. " * 10, "signature": "EqQB" * 40}
    for answer, reply in zip(fields["messages"][1::2], fields["messages"][2::2], strict=True):
        answer["content"].insert(0, thinking)
        result = reply["content"][0]
        result["content"] = [{"type": "text", "text": result["content"]}]
    return msgspec.json.encode(fields)


def short_messages(count):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": f"Message {n}."} for n in range(count)]
    return msgspec.json.encode({"model": "m", "max_tokens": 4096, "messages": messages})


def row(source, target, what, body):
    import linguafranca

    formats = {
        "source_format": linguafranca.FormatName(FORMATS[source]),
        "target_format": linguafranca.FormatName(FORMATS[target]),
    }

    def ours():
        return prepare(target, read_request(source, body).request).body

    def theirs(loads, dumps):  # it takes and gives dicts, so JSON is its caller's job
        return lambda: dumps(linguafranca.convert_request_json(loads(body), **formats).value)

    peers = {
        "linguafranca and json": theirs(json.loads, json.dumps),
        "linguafranca and msgspec": theirs(msgspec.json.decode, msgspec.json.encode),
    }
    name = f"{source} to {target}, {what}, {len(body) // 1000} KB"
    return Row(name, 3, repeat(3, ours), {k: repeat(3, job) for k, job in peers.items()}, False)


def translating():
    for source, target in PAIRS:
        for rounds in (50, 200):
            yield row(source, target, f"{rounds} tool calls", agent_request(source, rounds))
    thinking = with_thinking(agent_request("anthropic", 200))
    yield row("anthropic", "openai_chat", "200 tool calls after thinking", thinking)
    yield row("openai_chat", "anthropic", "1,001 short messages", short_messages(1001))


TABLES = {"translating": ("Translating a long request, in µs", translating)}
