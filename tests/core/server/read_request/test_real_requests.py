"""Requests that providers accepted, read and then written for each other wire."""

import json
import re
from contextlib import suppress
from functools import cache

import pytest

from lmwire import (
    InvalidRequestError,
    UnsupportedFeatureError,
    peek_request,
    prepare,
    read_request,
    to_dict,
)
from tests.core.server.read_request.samples import GEMINI_PATH, SAMPLES, WIRES, nodes, replaced
from tests.support import exchanges, needs_recordings

MODELS = {"anthropic": "claude-sonnet-4-5", "gemini": "gemini-2.5-flash"}
SCHEMAS = {"parameters", "input_schema", "schema", "parametersJsonSchema", "responseSchema"}
SCHEMAS |= {"parameters_json_schema", "responseJsonSchema", "output_schema"}
# The keys under which the wires put words that a model reads.
TEXT = {"text", "content", "output", "input", "instructions", "system", "description", "refusal"}
TEXT |= {"thinking", "reasoning", "reasoning_content", "arguments", "args", "response"}


@cache
def accepted(wire):
    """The distinct requests of a wire, each with its path and model. The sample comes first."""
    found = {"": (SAMPLES[wire], GEMINI_PATH, "m")}
    for case in exchanges(wire):
        if case["status"] == 200 and case.get("request"):
            found[json.dumps(case["request"])] = (case["request"], case["path"], case["model"])
    return list(found.values())


def strings(value):
    """All the strings in some JSON, and in any JSON text inside it."""
    if isinstance(value, str):
        yield value
        with suppress(ValueError):
            if isinstance(inner := json.loads(value), dict):
                yield from strings(inner)
    for _, item in nodes(value):
        if isinstance(item, str):
            yield from strings(item)


def said(body):
    """The texts, arguments, results and tool names of a request, with the path of each."""
    for path, value in nodes(body, opaque=SCHEMAS):
        key = path[-1]
        if key in ("args", "response") or (key == "input" and isinstance(value, dict)):
            yield from ((path, text) for text in strings(value))
        elif key == "arguments" and isinstance(value, str):
            yield from ((path, text) for text in list(strings(value))[1:])
        elif isinstance(value, str) and (key in TEXT or (key == "name" and path[0] == "tools")):
            yield path, value


def is_accounted_for(path, body, listed):
    """Whether a loss or an adaptation names the place of a text."""
    holders = [body]
    for key in path[:-1]:
        holders.append(holders[-1][key])
    kinds = [each.get("type") for each in holders if isinstance(each, dict)]
    thought = {"thinking", "reasoning"} & {*kinds, *path} or "reasoning_content" in path
    if thought or "reasoning_details" in path or holders[-1].get("thought"):
        return "messages[*].parts[thinking]" in listed
    provider_run = any(str(kind).endswith(("_call", "_tool_result", "tool_use")) for kind in kinds)
    own = {"function_call", "custom_tool_call", "tool_use", "local_shell_call"} & set(kinds)
    if "codeExecutionResult" in path or (provider_run and not own):
        return "messages[*].continuation" in listed
    if path[0] == "tools" and "config.tool_choice.allowed" in listed:
        return True
    if path[0] == "tools" and holders[2].get("type") not in (None, "function", "custom"):
        return holders[2]["type"] != "namespace"  # a builtin's name is the wire's; it is counted
    return path[0] in listed


@needs_recordings
@pytest.mark.parametrize("wire", WIRES)
def test_nine_in_ten_cross_and_none_loses_text_or_a_tool_silently(wire):
    crossed, missing = 0, []
    for body, path, _ in accepted(wire):
        texts = [(place, text) for place, text in said(body) if text.strip()]
        for target in set(WIRES) - {wire}:
            try:
                incoming = read_request(wire, body, path=path, model=MODELS.get(target, "gpt-5"))
                prepared = prepare(target, incoming.request)
            except UnsupportedFeatureError as error:
                assert error.feature and error.feature in str(error)
                continue
            crossed += 1
            listed = {loss.what for loss in incoming.losses} | {
                a.field for a in prepared.adaptations
            }
            sent = json.loads(prepared.body)
            arrived = "\n".join(strings(sent))
            for place, text in texts:
                if text not in arrived and not is_accounted_for(place, body, listed):
                    missing.append((target, place, text[:40]))
            tools_listed = sum(field.startswith("tools[") for field in listed)
            if "config.tool_choice.allowed" not in listed:  # which is met by leaving tools out
                assert count_tools(sent) + tools_listed >= count_tools(body)
    assert missing == []
    assert crossed >= 0.9 * 3 * len(accepted(wire))


def count_tools(body):
    count = 0
    for tool in body.get("tools") or ():
        if "type" in tool or "name" in tool:
            count += 1
        else:  # one of Gemini's holds several
            count += sum(len(v) if isinstance(v, list) else v is not None for v in tool.values())
    return count


def places(wire):
    """One example of each kind of place in the wire's requests, with a way to read its body."""
    seen = set()
    for body, path, model in accepted(wire):

        def read(body, path=path, model=model):
            text = json.dumps(body).encode()
            return read_request(wire, text, path=path, model=model), peek_request(
                wire, text, path=path
            )

        for place, value in nodes(body, opaque=SCHEMAS):
            holder = body
            for key in place[:-1]:
                holder = holder[key]
            tag = holder.get("type") or holder.get("role") if isinstance(holder, dict) else None
            kind = (*(key for key in place if isinstance(key, str)), str(tag), type(value))
            if kind not in seen:
                seen.add(kind)
                yield read, body, place, value


@pytest.mark.parametrize("wire", WIRES)
def test_a_wrong_value_anywhere_raises_nothing_but_our_two_errors(wire):
    junk = [None, True, -1, 2**70, 0.5, "", "?", [], [None], [[]], {}, {"type": "?"}, {"type": []}]
    invalid = 0
    for read, body, place, _ in places(wire):
        for value in junk:
            try:
                incoming, _ = read(replaced(body, place, value))
                prepare(WIRES[(WIRES.index(wire) + junk.index(value)) % 4], incoming.request)
            except (InvalidRequestError, UnsupportedFeatureError) as error:
                assert error.feature and error.feature in str(error)
                invalid += 1
    assert invalid > 100


@pytest.mark.parametrize("wire", WIRES)
def test_an_unknown_key_anywhere_is_kept_or_listed(wire):
    unseen = []
    for read, body, place, value in places(wire):
        if isinstance(value, dict):
            with suppress(UnsupportedFeatureError, InvalidRequestError):
                incoming, _ = read(replaced(body, place, {**value, "novelty": "x"}))
                name = "".join(f".{key}" if isinstance(key, str) else "[*]" for key in place)[1:]
                listed = [
                    re.sub(r"^tools\[[\w:]+\]", "tools[*]", loss.what) for loss in incoming.losses
                ]
                if "novelty" not in repr(incoming) and not name.startswith(tuple(listed)):
                    unseen.append(name)
    assert unseen == []


@needs_recordings
def test_chat_requests_read_as_lm15_reads_them():
    lm15 = pytest.importorskip("lm15")
    from lm15.serde import request_to_dict

    compared = 0
    for body, _, _ in accepted("openai_chat"):
        try:
            theirs = request_to_dict(lm15.request_from_openai_chat(body))
        except (lm15.UnsupportedFeatureError, ValueError, TypeError):
            continue
        try:
            incoming = read_request("openai_chat", body)
        except UnsupportedFeatureError as error:
            assert error.feature == "moderation"  # which lm15 forwards, to whatever server
            continue
        forwarded = theirs.get("config", {}).pop("extensions", {})
        assert set(forwarded) <= {loss.what for loss in incoming.losses}
        ours = to_dict(incoming.request)
        for tool in ours.get("tools", ()):
            assert not tool.pop("strict", None)
        assert {"config": {}} | ours == {"config": {}} | theirs
        compared += 1
    assert compared > 500
