"""Streams shaped like each vendor's own, with seeded prose in token-sized pieces."""

import base64
import json
import random
import string
import struct
from zlib import crc32

PROSE = """the of and a to in is that it for as with was on be by at this have from or tide harbour
estuary sailors measure strongly currents moon's pull twice daily café 3.14 (roughly) shelf"""
WORDS = PROSE.split()


def tokens(count, seed=0):
    pick = random.Random(seed)
    ends = [".", ".", ".", ",", ",", "?", ".\n\n"]
    return [
        pick.choice(ends) if pick.random() < 0.09 else f" {pick.choice(WORDS)}"
        for _ in range(count)
    ]


def _json(value, **options):
    return json.dumps(value, ensure_ascii=False, **options or {"separators": (",", ":")}).encode()


def _named(*events):
    return [b"event: %s\ndata: %s\n\n" % (e["type"].encode(), _json(e)) for e in events]


def chat_deltas(deltas, finish="stop"):
    def chunk(choices, usage=None):
        frame = {
            "id": "chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT",
            "object": "chat.completion.chunk",
            "created": 1784728648,
            "model": "gpt-5-2025-08-07",
            "service_tier": "default",
            "system_fingerprint": "fp_fc9f1d7035",
            "choices": choices,
            "usage": usage,
        }
        return b"data: %s\n\n" % _json(frame)

    def choice(delta, reason=None):
        return chunk([{"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}])

    usage = {"prompt_tokens": 9, "completion_tokens": len(deltas), "total_tokens": 9 + len(deltas)}
    opening = choice({"role": "assistant", "content": ""})
    return [
        opening,
        *map(choice, deltas),
        choice({}, finish),
        chunk([], usage),
        b"data: [DONE]\n\n",
    ]


def openai_chat(texts):
    return chat_deltas([{"content": text} for text in texts])


def chat_thinking(texts):
    return chat_deltas([{"content": None, "reasoning_content": text} for text in texts])


def argument_pieces(fragments):
    arguments = json.dumps({"text": "".join(tokens(fragments * 2))})
    return [arguments[at : at + 8] for at in range(0, len(arguments), 8)]


def chat_tool_call(fragments):
    pieces = argument_pieces(fragments)
    opening = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "save"}}
    entries = [opening, *({"index": 0, "function": {"arguments": piece}} for piece in pieces)]
    return chat_deltas([{"tool_calls": [entry]} for entry in entries], "tool_calls")


def openai_responses(texts):
    place = {"item_id": "msg_68c42de022c881948db7ed1cc2529f2e0202c9ad", "output_index": 0}
    part = {"type": "output_text", "annotations": [], "logprobs": [], "text": "".join(texts)}
    item = {"id": place["item_id"], "type": "message", "role": "assistant", "content": []}
    done = {**item, "status": "completed", "content": [part]}
    body = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5", "output": []}
    usage = {"input_tokens": 9, "output_tokens": len(texts), "total_tokens": 9 + len(texts)}
    place["content_index"] = 0
    events = [
        {"type": "response.created", "response": {**body, "status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        *(
            {"type": "response.output_text.delta", **place, "delta": t, "logprobs": []}
            for t in texts
        ),
        {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []},
        {"type": "response.output_item.done", "output_index": 0, "item": done},
        {
            "type": "response.completed",
            "response": {**body, "status": "completed", "output": [done], "usage": usage},
        },
    ]
    return _named(*({**event, "sequence_number": n} for n, event in enumerate(events)))


def responses_item(opening, kind, pieces, final):
    """A response of one item, whose pieces come in events of that kind."""
    place = {"item_id": opening["id"], "output_index": 0}
    done = {**opening, **final}
    body = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5", "output": []}
    events = [
        {"type": "response.created", "response": {**body, "status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": opening},
        *({"type": kind, **place, "delta": piece} for piece in pieces),
        {"type": "response.output_item.done", "output_index": 0, "item": done},
        {
            "type": "response.completed",
            "response": {**body, "status": "completed", "output": [done]},
        },
    ]
    return _named(*({**event, "sequence_number": n} for n, event in enumerate(events)))


def responses_thinking(texts):
    item = {"id": "rs_68c42de022c881948db7ed1cc2529f2e0202c9ad", "type": "reasoning"}
    final = {"summary": [{"type": "summary_text", "text": "".join(texts)}]}
    return responses_item(item, "response.reasoning_summary_text.delta", texts, final)


def responses_tool_call(fragments):
    pieces = argument_pieces(fragments)
    item = {"id": "fc_68c42de022c881948db7ed1cc2529f2e0202c9ad", "type": "function_call"}
    item |= {"call_id": "call_1", "name": "save", "arguments": ""}
    final = {"arguments": "".join(pieces), "status": "completed"}
    return responses_item(item, "response.function_call_arguments.delta", pieces, final)


def anthropic_block(block, deltas, stop_reason="end_turn"):
    usage = {"input_tokens": 9, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude"}
    return _named(
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason},
            "usage": {"output_tokens": len(deltas)},
        },
        {"type": "message_stop"},
    )


def anthropic(texts):
    deltas = [{"type": "text_delta", "text": text} for text in texts]
    return anthropic_block({"type": "text", "text": ""}, deltas)


def anthropic_thinking(texts):
    deltas = [{"type": "thinking_delta", "thinking": text} for text in texts]
    return anthropic_block({"type": "thinking", "thinking": ""}, deltas)


def anthropic_tool_call(fragments):
    deltas = [{"type": "input_json_delta", "partial_json": p} for p in argument_pieces(fragments)]
    block = {"type": "tool_use", "id": "toolu_1", "name": "save", "input": {}}
    return anthropic_block(block, deltas, "tool_use")


def gemini(texts, **more):
    def chunk(n, text):
        ending = {"finishReason": "STOP"} if n == len(texts) else {}
        return {
            "candidates": [
                {"content": {"parts": [{"text": text, **more}], "role": "model"}, **ending}
            ],
            "usageMetadata": {
                "promptTokenCount": 9,
                "candidatesTokenCount": n,
                "totalTokenCount": 9 + n,
                "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 9}],
            },
            "modelVersion": "gemini-2.5-flash",
            "responseId": "5lpeaLOIBf__698Pv8HGgAg",
        }

    spaced = {"separators": (",", ": ")}
    return [b"data: %s\r\n\r\n" % _json(chunk(n, t), **spaced) for n, t in enumerate(texts, 1)]


def aws_message(payload, headers):
    block = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    prelude = struct.pack(">II", len(block) + len(payload) + 16, len(block))
    message = prelude + struct.pack(">I", crc32(prelude)) + block + payload
    return message + struct.pack(">I", crc32(message))


def aws_event(kind, payload):
    headers = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    return aws_message(_json({**payload, "p": "abcdefghijklmnopqrstuvw"}), headers)


def bedrock(texts):
    usage = {"inputTokens": 9, "outputTokens": len(texts), "totalTokens": 9 + len(texts)}
    return [
        aws_event("messageStart", {"role": "assistant"}),
        *(
            aws_event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": t}})
            for t in texts
        ),
        aws_event("contentBlockStop", {"contentBlockIndex": 0}),
        aws_event("messageStop", {"stopReason": "end_turn"}),
        aws_event("metadata", {"usage": usage}),
    ]


def ollama(texts):
    def line(text, **more):
        stamp = {"model": "llama3.2", "created_at": "2026-08-04T08:52:19.385406455Z"}
        return _json({**stamp, "message": {"role": "assistant", "content": text}, **more}) + b"\n"

    last = line("", done=True, done_reason="stop", prompt_eval_count=9, eval_count=len(texts))
    return [*(line(text, done=False) for text in texts), last]


def gemini_interactions(texts):
    head = {
        "id": "v1_ChdPU0F4YWFtNkFwS2kxZThQZ05lbXdROBIX",
        "object": "interaction",
        "model": "gemini",
    }
    usage = {"total_input_tokens": 9, "total_output_tokens": len(texts)}
    ended = {**head, "status": "completed", "usage": {**usage, "total_tokens": 9 + len(texts)}}
    events = [
        ("interaction.created", {"interaction": {**head, "status": "in_progress"}}),
        ("step.start", {"index": 0, "step": {"type": "model_output"}}),
        *(("step.delta", {"index": 0, "delta": {"text": t, "type": "text"}}) for t in texts),
        ("step.stop", {"index": 0}),
        ("interaction.completed", {"interaction": ended}),
    ]
    return [
        b"event: %s\ndata: %s\n\n" % (kind.encode(), _json({**event, "event_type": kind}))
        for kind, event in events
    ]


def bedrock_anthropic(texts):
    events = [frame.partition(b"data: ")[2].strip() for frame in anthropic(texts)]
    return [aws_event("chunk", {"bytes": base64.b64encode(event).decode()}) for event in events]


STREAMS = {
    maker.__name__: maker
    for maker in (
        openai_chat,
        openai_responses,
        anthropic,
        gemini,
        bedrock,
        ollama,
        gemini_interactions,
        bedrock_anthropic,
    )
}


def scanner_rules(count):
    """Rules in the two shapes that secret scanners use: a known prefix, or a name and a value."""
    pick = random.Random(0)
    rules = []
    for n in range(count):
        name = "".join(pick.choices(string.ascii_lowercase, k=pick.randint(3, 9)))
        value = f"[a-zA-Z0-9]{{{pick.choice([20, 32, 40, 64])}}}"
        if n % 2:
            rules.append(rf"\b{name}_{value}\b")
        else:
            rules.append(rf"""(?i)[\w.-]{{0,50}}?{name}[ \w.-]{{0,20}}[:=]['"\s]{{0,5}}{value}""")
    return rules
