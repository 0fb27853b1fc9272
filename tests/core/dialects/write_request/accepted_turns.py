"""Finds the assistant's turn in a request body, and lists what it holds.

This is written from the wires alone and uses nothing of lmwire's. A turn becomes a list of
(kind, value) pairs, so that two spellings of the same content compare equal.
"""

import json
from collections import defaultdict
from itertools import pairwise, takewhile

_CONVERSATION = {"gemini": "contents", "openai_responses": "input"}


def conversation(dialect, body):
    found = (body or {}).get(_CONVERSATION.get(dialect, "messages")) or []
    return [{"role": "user", "content": found}] if isinstance(found, str) else found


def turn_pairs(cases):
    """Each answer, with the assistant's entries that the following request had for it."""
    by_test = defaultdict(list)
    for case in cases:
        test = case["source"].replace("followup-", "")  # one project keeps each turn in a file
        if "request_shared" not in case["flags"]:  # its twin's answer is the one that went back
            by_test[test].append(case)
    for group in by_test.values():
        group.sort(key=lambda case: (case["turn"], "followup-" in case["source"]))
        for first, second in pairwise(group):
            if (first["status"], second["status"]) != (200, 200):
                continue
            dialect = first["dialect"]
            before, after = (conversation(dialect, c.get("request")) for c in (first, second))
            if entries := answer_entries(after[len(before) :]):
                yield first, second, entries


def answer_entries(entries):
    return list(takewhile(_is_the_models, entries))


def _is_the_models(entry):
    if "role" in entry:
        return entry["role"] in ("assistant", "model")
    return not entry["type"].endswith("_output") or entry.get("execution") == "server"


def contents(dialect, entries):
    """What the entries hold, in order. Texts that follow one another are joined."""
    found = []
    for entry in entries:
        for kind, value in _READERS[dialect](entry):
            if found and kind in ("text", "thinking") and found[-1][0] == kind:
                found[-1] = kind, found[-1][1] + (value or "")
            elif value:
                found.append((kind, value))
    return [(kind, "".join(value.split())) for kind, value in found if value.strip()]


def _json(value):
    def plain(value):
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items() if each is not None}
        if isinstance(value, list):
            return [plain(each) for each in value]
        return int(value) if isinstance(value, float) and value.is_integer() else value

    return json.dumps(plain(value), sort_keys=True)


def _call(id, name, arguments):
    if isinstance(arguments, str):
        arguments = json.loads(arguments or "{}")
    return [("call", name + _json(arguments or {})), ("call id", id)]


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _anthropic(message):
    for block in _blocks(message["content"]):
        if block["type"] == "text":
            yield "text", block["text"]
            yield "citations", block.get("citations") and _json(block["citations"])
        elif block["type"] == "thinking":
            yield from [("thinking", block["thinking"]), ("signature", block["signature"])]
        elif block["type"] == "tool_use":
            yield from _call(block["id"], block["name"], block["input"])
        else:
            yield block["type"], _json(block)


def _bedrock(message):
    for block in message["content"]:
        ((kind, value),) = block.items()
        if kind == "toolUse":
            yield from _call(value["toolUseId"], value["name"], value["input"])
        else:
            yield kind, value if kind == "text" else _json(value)


def _gemini(content):
    for part in content.get("parts", ()):
        for kind, value in sorted(part.items()):
            if kind == "text":
                yield "thinking" if part.get("thought") else "text", value
            elif kind == "functionCall":
                yield from _call(value.get("id"), value["name"], value.get("args"))
            elif kind == "thoughtSignature" and value:  # in either alphabet of base64
                yield "signature", value.replace("-", "+").replace("_", "/")
            elif kind not in ("thought", "thoughtSignature") and value:
                yield kind, _json(value)


def _chat(message):
    for field in ("reasoning", "reasoning_content", "thinking"):
        yield "thinking", message.get(field)
    for detail in message.get("reasoning_details") or ():
        yield "signature", detail.get("signature") or detail.get("data")
    for block in _blocks(message.get("content")):
        if block["type"] == "thinking":
            yield from (("thinking", each["text"]) for each in block["thinking"])
        else:
            yield "text", block.get("text") or block.get("refusal")
    yield "text", message.get("refusal")
    yield "citations", message.get("annotations") and _json(message["annotations"])
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {**call["custom"], "arguments": call["custom"]}
        yield from _call(call.get("id"), function["name"], function["arguments"])


def _responses(item):
    kind = item.get("type", "message")
    if kind not in ("message", "reasoning", "function_call"):
        yield kind, _json(item)
        return
    yield f"{kind} item id", item.get("id")
    if kind == "message":
        yield "phase", item.get("phase")
        for block in _blocks(item["content"]):
            yield "text", block.get("text") or block.get("refusal")
            yield "citations", block.get("annotations") and _json(block["annotations"])
    elif kind == "reasoning":
        yield from (("thinking", each["text"]) for each in item.get("content") or item["summary"])
        yield "signature", item.get("encrypted_content")
    else:
        yield from _call(item["call_id"], item["name"], item["arguments"])
        yield "namespace", item.get("namespace")


_READERS = {
    "anthropic": _anthropic,
    "bedrock": _bedrock,
    "gemini": _gemini,
    "ollama": _chat,
    "openai_chat": _chat,
    "openai_responses": _responses,
}
