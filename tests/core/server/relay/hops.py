"""Drives a Relay over scripted answers, and keeps conversations as each wire's clients do."""

import json

from lmwire import ClientRequest, Relay, SendRequest, Upstream

WIRES = ("anthropic", "gemini", "openai_chat", "openai_responses")
MODELS = {
    "anthropic": "claude-sonnet-4-5",
    "gemini": "gemini-3-pro-preview",
    "openai_chat": "gpt-5",
    "openai_responses": "gpt-5",
}
FIELDS = {"gemini": "contents", "openai_responses": "input"}
BUSY = (503, {"error": {"message": "busy"}})
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}


def client(wire, body, model=None, **options):
    path = f"/v1beta/models/{model or MODELS[wire]}:generateContent" if wire == "gemini" else ""
    text = body if isinstance(body, bytes) else json.dumps(body).encode()
    return ClientRequest(wire, text, path=path, **options)


def run(request, *upstreams, answers=(), **options):
    """The relay, the requests that it sent, and its reply."""
    first, *others = [each if isinstance(each, Upstream) else Upstream(each) for each in upstreams]
    relay = Relay(request, first, fallbacks=others, retries=0, seed="s", **options)
    outputs, sent, reply, answers = relay.start(), [], b"", list(answers)
    while True:
        reply += b"".join(map(relay.write, outputs))
        new = [each.prepared for each in outputs if isinstance(each, SendRequest)]
        sent += new
        if not (new and answers):
            return relay, sent, reply and json.loads(reply)
        status, body = answers.pop(0)
        outputs = relay.receive_head(status, {"content-type": "application/json"})
        outputs += relay.receive(json.dumps(body).encode()) + relay.receive_eof()


def sent_body(wire, body, provider=None, model=None, **options):
    _, (sent,), _ = run(client(wire, body, **options), Upstream(provider or wire, model))
    return json.loads(sent.body)


def messages(wire, body):
    return body[FIELDS.get(wire, "messages")]


def question(wire, text="When is low tide?"):
    """A first request with one tool, and fields that lmwire does not know."""
    user = {"role": "user", "content": text, "novelty": 1}
    body = {"model": MODELS[wire], "novelty": {"a": [1]}}
    function = {"name": "tide", "parameters": SCHEMA}
    if wire == "anthropic":
        tools = [{"name": "tide", "input_schema": SCHEMA, "defer_loading": False}]
        return body | {"max_tokens": 4000, "tools": tools, "messages": [user]}
    if wire == "openai_chat":
        return body | {"tools": [{"type": "function", "function": function}], "messages": [user]}
    if wire == "openai_responses":
        return body | {"store": False, "tools": [{"type": "function", **function}], "input": [user]}
    contents = [{"role": "user", "parts": [{"text": text}], "novelty": 1}]
    return {"novelty": 1, "tools": [{"functionDeclarations": [function]}], "contents": contents}


def calling(wire, id="call_1"):
    """An answer that thinks, signs its thinking where the wire does, and calls the tool."""
    arguments = {"port": "Brest"}
    function = {"name": "tide", "arguments": json.dumps(arguments)}
    if wire == "anthropic":
        thinking = {"type": "thinking", "thinking": "Ask.", "signature": "U0lHTkVE"}
        call = {"type": "tool_use", "id": id, "name": "tide", "input": arguments}
        return 200, {"type": "message", "content": [thinking, call], "stop_reason": "tool_use"}
    if wire == "gemini":
        call = {"functionCall": {"name": "tide", "args": arguments}, "thoughtSignature": "U0lHTkVE"}
        content = {"role": "model", "parts": [{"text": "Ask.", "thought": True}, call]}
        return 200, {"candidates": [{"content": content, "finishReason": "STOP"}]}
    if wire == "openai_chat":
        calls = [{"id": id, "type": "function", "function": function}]
        message = {"role": "assistant", "reasoning_content": "Ask.", "tool_calls": calls}
        return 200, {"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]}
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "U0lHTkVE"}
    call = {"type": "function_call", "id": "fc_1", "call_id": id, **function}
    return 200, {"object": "response", "status": "completed", "output": [reasoning, call]}


def go_on(wire, body, reply):
    """Append a reply that calls the tool, and the tool's result."""
    if wire == "anthropic":
        result = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"], "content": "6"}
        added = [{"role": "assistant", "content": reply["content"]}]
        added.append({"role": "user", "content": [result]})
    elif wire == "gemini":
        result = {"functionResponse": {"name": "tide", "response": {"result": "6"}}}
        added = [reply["candidates"][0]["content"], {"role": "user", "parts": [result]}]
    elif wire == "openai_chat":
        message = reply["choices"][0]["message"]
        id = message["tool_calls"][0]["id"]
        added = [message, {"role": "tool", "tool_call_id": id, "content": "6"}]
    else:
        id = reply["output"][-1]["call_id"]
        added = [*reply["output"], {"type": "function_call_output", "call_id": id, "output": "6"}]
    return body | {FIELDS.get(wire, "messages"): messages(wire, body) + added}


def objects(value):
    """Every object within some JSON."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from objects(each)
