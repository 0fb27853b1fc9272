"""For each rule, a subject that breaks it: lmwire, with its messages or replies tampered with.

The faults for the LW rules are what a library that keeps only to MAP would do.
"""

import json
from base64 import b64decode, b64encode
from copy import deepcopy
from functools import partial, reduce

from lmwire_conformance import vet
from lmwire_conformance.cases.frames import is_sse, split_frames
from lmwire_conformance.dialects.subjects import Subject


def broken(*faults):
    """A fault takes the function that answers a message, and the message."""
    answer = reduce(lambda inner, fault: partial(fault, inner), faults, vet.answer)
    return Subject("broken", lambda message: answer(deepcopy(message)))


def before(change):
    def fault(answer, message):
        if "provider" in message:
            change(message)
        return answer(message)

    return fault


def after(change, key="result"):
    """`change` gets the result (or the error) and the message, and may return another reply."""

    def fault(answer, message):
        reply = answer(message)
        other = change(reply[key], message) if key in reply and "provider" in message else None
        return other if isinstance(other, dict) and "ok" in other else reply

    return fault


def on_body(change):
    def rewrite(message):
        if "body_b64" in message:
            message["body_b64"] = b64encode(change(body_of(message))).decode()

    return before(rewrite)


def on_config(change):
    return before(lambda message: change(message["canonical_request"].get("config", {}), message))


def on_response(change):
    return after(lambda r, m: "canonical_response" in r and change(r["canonical_response"], m))


def on_events(change):
    return after(lambda result, _: "events" in result and change(result["events"]))


def respelt(key, old, new, when=lambda message: True):
    def change(result, message):
        if key in result and when(message):
            result[key] = json.loads(json.dumps(result[key]).replace(old, new))

    return after(change)


def forgiven(rule):
    """What there is of a stream that breaks the rule passes for an answer."""

    def forgive(error, _):
        if error.get("rule") == rule:
            events = [*error.get("events", [])[:-1], {"type": "end"}]
            result = {"events": events, "canonical_response": error["partial_response"]}
            return {"ok": True, "result": result}
        return None

    return after(forgive, "error")


def failing(code, when):
    return after(lambda _, m: when(m) and {"ok": False, "error": {"code": code}})


def body_of(message):
    return b64decode(message.get("body_b64", ""))


def streamed(message, *providers):
    return message["op"] == "replay_stream" and message["provider"] in providers


def guess_the_name(body):
    return body.replace(b'"function": {"arguments": ""', b'"function": {"name": "tide"')


def caption_images(message):
    for turn in message["canonical_request"]["messages"]:
        caption = {"type": "text", "text": "[image]"}
        turn["parts"] = [caption if part["type"] == "image" else part for part in turn["parts"]]


def leave_out_the_cache(response, _):
    usage = response.get("usage", {})
    if "input_tokens" in usage:
        usage["input_tokens"] -= usage.get("cache_read_tokens", 0)


def ignore_final_copies(body):
    return b"".join(f for f in split_frames(body) if b"output_item.done" not in f).replace(
        b'"output": [', b'"ignored": ['
    )


def skip_bad_frames(body):
    def parses(frame):
        try:
            return b"[DONE]" in frame or json.loads(frame.partition(b"data:")[2] or b"1")
        except ValueError:
            return not frame.endswith(b"\n")  # a cut is another matter

    return b"".join(filter(parses, split_frames(body))) if is_sse(body) else body


def need_all_cache_counters(response, message):
    if message["provider"] == "anthropic" and b"cache_read" not in body_of(message):
        response.get("usage", {}).pop("input_tokens", None)


def need_a_preset(response, message):
    apart = b'"completion_tokens": 5, "total_tokens": 120' in body_of(message)
    if apart and message["provider"] != "xai":
        response["usage"] = {"total_tokens": 120, "reasoning_tokens": 15}


def last_reason_wins(response, message):
    if b'"finish_reason": "stop"' in body_of(message) and response["finish_reason"] != "tool_call":
        response["finish_reason"] = "stop"


def drop_parallel(config, _):
    config.get("tool_choice", {}).pop("parallel", None)


def cut_only_for_a_preset(config, message):
    if message["op"] != "build_request" and message["provider"] != "tinker":
        config.pop("stop", None)


def drop_a_delta(message):
    if message["op"] == "write_stream":
        del message["events"][1]


def nothing_for_nothing(response, _):
    if response["message"]["parts"] == [{"type": "text", "text": ""}]:
        response["message"]["parts"] = []


FAULTS = {
    "MAP-1": on_body(lambda body: body.replace(b'"server_tool_use", "id"', b'"tool_use", "id"')),
    "MAP-2": on_response(nothing_for_nothing),
    "MAP-3": on_events(lambda events: events.append(events[-1])),
    "MAP-4": on_events(lambda events: events.pop(0)),
    "MAP-5": on_config(lambda c, _: c.get("reasoning") == {"effort": "off"} and c.pop("reasoning")),
    "MAP-6": on_config(lambda config, _: config.pop("cache", None)),
    "MAP-7": respelt("canonical_response", "sig==", "sig"),
    "MAP-8": respelt("body", ', "required": ["port"]', ""),
    "MAP-9": on_body(guess_the_name),
    "MAP-10": before(caption_images),
    "MAP-12": before(lambda message: message.get("body", {}).pop("tools", None)),
    "MAP-13": after(lambda result, _: result.pop("adaptations", None)),
    "MAP-15": respelt("code", "unsupported_model", "invalid_request"),
    "MAP-16": respelt("body", "responseJsonSchema", "responseSchema"),
    "MAP-17": respelt("body", '"name": "tide"', '"description": null, "name": "tide"'),
    "MAP-18": respelt("code", "auth", "invalid_request", lambda message: message["status"] == 400),
    "MAP-19": on_response(leave_out_the_cache),
    "MAP-20": on_body(lambda body: ignore_final_copies(body) if is_sse(body) else body),
    "MAP-21": after(lambda r, m: "detail" in m.get("body_text", "") and r.update(message="")),
    "MAP-22": on_config(lambda config, _: config.pop("stop", None)),
    "MAP-24": respelt("body", '"Be brief."', r'"\nBe brief."'),
    "PARITY": on_response(lambda r, m: streamed(m, "anthropic") and r.update(model="m")),
    "LW-1": forgiven("LW-1"),
    "LW-2": after(lambda e, _: e.get("partial_response", {}).update(finish_reason="stop"), "error"),
    "LW-3": forgiven("LW-3"),
    "LW-4": on_body(lambda body: body.replace(b'reason": "error"', b'reason": "stop"')),
    "LW-5": failing("transport", lambda message: message.get("read_error")),
    "LW-6": failing("invalid_request", lambda message: b"SAFETY" in body_of(message)),
    "LW-7": respelt("canonical_response", '"pause"', '"tool_call"'),
    "LW-8": respelt("canonical_response", "refusal", "text", lambda m: streamed(m, "openai")),
    "LW-9": before(lambda message: message.pop("limits", None)),
    "LW-10": on_body(skip_bad_frames),
    "LW-11": on_response(lambda r, m: streamed(m, "openai_chat", "gemini") and r.pop("id", None)),
    "LW-12": on_response(need_all_cache_counters),
    "LW-13": on_response(need_a_preset),
    "LW-14": failing("stream_assembly", lambda m: streamed(m, "gemini") and body_of(m)[:1] == b"{"),
    "LW-15": respelt("code", "rate_limit", "context_length"),
    "LW-16": after(lambda result, _: result.pop("unmapped", None)),
    "LW-17": on_config(drop_parallel),
    "LW-18": on_response(last_reason_wins),
    "LW-19": on_response(lambda response, _: response["message"].pop("continuation", None)),
    "LW-20": on_config(cut_only_for_a_preset),
    "LW-21": respelt("body", "(empty)", " "),
    "LW-22": respelt("body", "must fit one of", "oneOf"),
    "ROUND-TRIP": before(drop_a_delta),
    "CASES": respelt("canonical_response", "Low tide", "High tide"),
}
