"""Relays an answer to a client, and reads the frames of either side as plain JSON."""

import json
import re

from lmwire import ClientRequest, Relay, Upstream
from tests.core.server.relay.hops import MODELS, question
from tests.support import answer_checks, exchanges


def ask(wire, streamed, **fields):
    body = question(wire) | fields
    path = ""
    if wire == "gemini":
        method = "streamGenerateContent?alt=sse" if streamed else "generateContent"
        path = f"/v1beta/models/{MODELS[wire]}:{method}"
    else:
        body["stream"] = streamed
    return ClientRequest(wire, json.dumps(body).encode(), path=path)


def writes(client, upstream, reads, status=200, **options):
    """The relay, and what it wrote for each read and then at the end."""
    upstream = upstream if isinstance(upstream, Upstream) else Upstream(upstream)
    relay = Relay(client, upstream, retries=0, seed="s", **options)
    for output in relay.start() + relay.receive_head(status, {}):
        relay.write(output)

    def written(outputs):
        return b"".join(map(relay.write, answer_checks(relay, outputs)))

    return relay, [*(written(relay.receive(data)) for data in reads), written(relay.receive_eof())]


def hop(wire, frames, streamed=True, client=None, **options):
    """The relay and its reply, for an upstream of `wire` that sends one frame in each read."""
    reads = events(wire, frames) if streamed else [json.dumps(frames[0]).encode()]
    relay, written = writes(client or ask(wire, streamed), wire, reads, **options)
    return relay, b"".join(written)


def events(wire, frames):
    def event(frame):
        data = json.dumps(frame, separators=(",", ":"), ensure_ascii=False)
        name = f"event: {frame['type']}\n" if wire in ("anthropic", "openai_responses") else ""
        return f"{name}data: {data}\n\n".encode()

    return [*map(event, frames), *[b"data: [DONE]\n\n"] * (wire == "openai_chat")]


def frames_in(body):
    text = body.decode()
    if text.lstrip()[:1] in "[{":
        value = json.loads(text)
        return value if isinstance(value, list) else [value]
    return [json.loads(data) for data in re.findall(r"^(?:data: ?)?({.*)", text, re.M)]


def real_answers(wire, every):
    """Some of the real exchanges, each as its name, its frames, and whether it is a stream."""
    done = [case for case in exchanges(wire) if case["expect"].get("outcome") == "done"]
    return [(c["file"], frames_in(c["body"]), c["kind"] == "stream") for c in done[::every]]


def text_stream(wire, *texts, ending=None, **extras):
    """A stream with one frame for each text. `extras` go into its usage."""
    whole = "".join(texts)
    if wire == "openai_chat":
        usage = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5, **extras}
        choices = [{"index": 0, "delta": {"content": text}} for text in texts]
        last = {"index": 0, "delta": {}, "finish_reason": ending or "stop"}
        return [
            *({"id": "c", "choices": [choice]} for choice in choices),
            {"id": "c", "choices": [last], "usage": usage},
        ]
    if wire == "gemini":
        usage = {"promptTokenCount": 3, "candidatesTokenCount": 2, "totalTokenCount": 5, **extras}
        contents = [{"role": "model", "parts": [{"text": text}]} for text in (*texts, "")]
        frames = [{"candidates": [{"content": content}]} for content in contents]
        frames[-1]["candidates"][0]["finishReason"] = ending or "STOP"
        return [*frames[:-1], frames[-1] | {"usageMetadata": usage}]
    usage = {"input_tokens": 3, "output_tokens": 2, **extras}
    if wire == "anthropic":
        message = {"id": "m", "type": "message", "content": [], "usage": {"input_tokens": 3}}
        deltas = [{"type": "text_delta", "text": text} for text in texts]
        block = {"type": "text", "text": ""}
        return [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": ending or "end_turn"},
                "usage": usage,
            },
            {"type": "message_stop"},
        ]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
    done = item | {"content": [{"type": "output_text", "text": whole, "annotations": []}]}
    response = {"id": "r", "status": "completed", "output": [done], "usage": usage}
    place = {"output_index": 0, "item_id": "msg_1", "content_index": 0}
    frames = [
        {"type": "response.created", "response": {"id": "r", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *({"type": "response.output_text.delta", **place, "delta": text} for text in texts),
        {"type": "response.output_text.done", **place, "text": whole},
        {"type": "response.output_item.done", "output_index": 0, "item": done},
        {"type": "response.completed", "response": response},
    ]
    return [frame | {"sequence_number": at} for at, frame in enumerate(frames)]
