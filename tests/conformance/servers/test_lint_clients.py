"""Lint's errors are what trips a real client, and what trips a vendor's SDK is an error."""

import copy
import json
import os
import warnings
from itertools import takewhile

import pytest

from lmwire_adapters import Head
from lmwire_conformance.cases.case import Case
from lmwire_conformance.clients.client import Client
from lmwire_conformance.servers.contracts.base import Expected, Needed
from lmwire_conformance.servers.contracts.bedrock import BedrockContract
from lmwire_conformance.servers.findings import ERRORS
from tests.conformance.servers.samples import (
    CALLS,
    TEXT,
    answer,
    framed,
    frames,
    mutations,
    rules,
    written,
)
from tests.core.server.write_answer import sdks
from tests.core.server.write_answer.schemas import violations
from tests.support import run

CHAT, RESPONSES, ANTHROPIC, GEMINI = sdks.TARGETS
PROBES_ONLY = {"no-usage", "not-served", "ignored-setting"}  # see test_probes.py


def sdk_reading(dialect, body, streamed=True):
    """All that a caller acts on: role, text, calls with ids, the finish reason and the usage."""
    client, reply, _ = sdks._canned(dialect)
    reply.update(content=body, headers={} if streamed else {"content-type": "application/json"})
    read = {CHAT: _chat, RESPONSES: _responses, ANTHROPIC: _anthropic, GEMINI: _gemini}[dialect]
    return read(client, streamed)


def _gemini(client, streamed):
    options = {"model": "m", "contents": "hi"}
    options["config"] = {"automatic_function_calling": {"disable": True}}
    models = client.models
    chunks = (
        models.generate_content_stream(**options)
        if streamed
        else [models.generate_content(**options)]
    )
    parts = [part for chunk in chunks for part in chunk.parts or ()]
    calls = [part.function_call for part in parts if part.function_call]
    return "".join(part.text or "" for part in parts), [(c.name, c.args or {}) for c in calls]


def _chat(client, streamed):
    options = {"model": "m", "messages": sdks.MESSAGES}
    if streamed:
        with client.chat.completions.stream(**options) as events:
            done = events.get_final_completion()
    else:
        done = client.chat.completions.create(**options)
    (choice,) = done.choices
    calls = [
        (call.type, call.id, call.function.name, json.loads(call.function.arguments))
        for call in choice.message.tool_calls or ()
    ]
    usage = done.usage and (done.usage.prompt_tokens, done.usage.completion_tokens)
    return choice.message.role, choice.message.content, calls, choice.finish_reason, usage


def _responses(client, streamed):
    if streamed:
        with client.responses.stream(model="m", input="hi") as stream:
            events = list(takewhile(lambda event: event.type != "response.completed", stream))
            done = stream.get_final_response()
        # Some callers read the deltas, some the finished items, as Codex does, and some the end.
        arguments = "".join(item.arguments for item in done.output if item.type == "function_call")
        deltas = [event.delta for event in events if event.type.endswith(".delta")]
        assert "".join(deltas) == done.output_text + arguments
        items = [event.item for event in events if event.type == "response.output_item.done"]
        assert list(map(_said, items)) == list(map(_said, done.output))
    else:
        done = client.responses.create(model="m", input="hi")
    calls = [item for item in done.output if item.type == "function_call"]
    calls = [(call.call_id, call.name, json.loads(call.arguments)) for call in calls]
    usage = done.usage and (done.usage.input_tokens, done.usage.output_tokens)
    return done.output_text, calls, usage


def _said(item):
    return [part.text for part in item.content] if item.type == "message" else item.arguments


def _anthropic(client, streamed):
    fields = {"type", "text", "thinking", "signature", "id", "name", "input"}
    options = {"model": "m", "messages": sdks.MESSAGES, "max_tokens": 9}
    if streamed:
        with client.messages.stream(**options) as stream:
            stops = (event for event in stream if event.type == "content_block_stop")
            stopped = [event.content_block.model_dump(include=fields) for event in stops]
            done = stream.get_final_message()
        assert stopped == [block.model_dump(include=fields) for block in done.content]
    else:
        done = client.messages.create(**options)
    blocks = [block.model_dump(include=fields) for block in done.content]
    blocks = [block for block in blocks if block.get("text") != ""]
    return done.role, blocks, done.stop_reason, done.usage.input_tokens, done.usage.output_tokens


def tried(dialect, body, streamed=True):
    """The SDK's reading, or None if it raises."""
    sdks.sdk_error(dialect)  # skips the test if the SDK is absent
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return sdk_reading(dialect, body, streamed)
        except Exception:
            return None


def spoiled(dialect):
    """The name, the documents and the bytes of each mutant, and whether it is a stream."""
    for name, values in mutations(frames(dialect)):
        yield name, values, framed(dialect, values), True
    for name, values in mutations([json.loads(written(dialect, answer(dialect), streamed=False))]):
        if name.startswith(("remove", "retype")):
            yield f"body: {name}", values, json.dumps(values[0]).encode(), False


def is_another_sound_answer(dialect, body, streamed, reading):
    """With a delta or the usage gone, a body may just say less, and the SDK read that rightly."""

    response = run(dialect, body)[0].response
    if reading is None or response is None:
        return False
    calls = [(call.name, call.input) for call in response.tool_calls]
    rewritten = tried(dialect, written(dialect, response, streamed), streamed)
    if dialect == GEMINI:
        return reading == (response.text, calls)
    if response.usage.input_tokens is None:  # which a writer would write as zeros
        return reading[:-1] == rewritten[:-1] and reading[-1] is None
    return reading == rewritten


@pytest.mark.parametrize("dialect", sdks.TARGETS)
def test_what_trips_an_sdk_is_an_error_and_each_error_trips_a_client_or_the_schema(dialect):
    sound = {s: tried(dialect, written(dialect, answer(dialect), s), s) for s in (True, False)}
    assert None not in sound.values()
    missed, unconfirmed = [], []
    for name, values, body, streamed in spoiled(dialect):
        errors, reading = rules(dialect, body), tried(dialect, body, streamed)
        if reading != sound[streamed]:
            if not errors and not is_another_sound_answer(dialect, body, streamed, reading):
                missed.append((name, reading))
        elif errors and not breaks_schema(dialect, values, streamed):
            unconfirmed.append((name, errors, body, streamed))
    # Most compatible servers repeat the role. The SDK garbles it, but the answer is right.
    # And no known client needs a Responses call's deltas, where it has none at all.
    only_warned = {CHAT: ["double 0"], RESPONSES: ["drop 9", "drop 13"]}
    assert [name for name, _ in missed] == only_warned.get(dialect, [])
    assert survivors_of_vercel(dialect, unconfirmed) == []


def breaks_schema(dialect, values, streamed):
    try:
        return any(violations(dialect, copy.deepcopy(value), streamed) for value in values)
    except (KeyError, TypeError, AttributeError):  # not even its type can be told
        return True


def survivors_of_vercel(dialect, mutants):
    if not mutants:
        return []
    if not (folder := os.environ.get("LMWIRE_TEST_VERCEL")):
        pytest.skip("the rest needs LMWIRE_TEST_VERCEL, the folder of the Vercel AI SDK")
    survivors = []
    with Client(f"vercel@{folder}") as client:
        for name, errors, body, streamed in mutants:
            kind = "stream" if streamed else "complete"
            reply = client.read(Case("LW-2", dialect, name, kind, {}, body))
            calls = [(call["name"], call["input"]) for call in reply.get("tool_calls", ())]
            usage = reply.get("usage") == {"input_tokens": 12, "output_tokens": 7}
            if (reply.get("text"), calls, reply.get("finish_reason")) == (
                TEXT,
                CALLS,
                "tool-calls",
            ):
                survivors += [(name, errors)] if usage else []
    return survivors


def _stream(dialect):
    return written(dialect, answer(dialect))


def _edited(dialect, old, new):
    assert old in _stream(dialect)
    return dialect, _stream(dialect).replace(old, new, 1)


def _chat_with(*extra, at):
    values = frames(CHAT)
    chunks = [{**values[0], "choices": [{"index": 0, **choice}]} for choice in extra]
    return CHAT, framed(CHAT, values[:at] + chunks + values[at:])


def _fragment(**fields):
    return {"delta": {"tool_calls": [{"index": 1, **fields}]}}


def _examples():
    last = {"delta": {"content": "!"}, "finish_reason": "tool_calls"}
    cut = [{"delta": {}, "finish_reason": reason} for reason in ("length", "stop")]
    error = b'{"error": {"message": "down", "type": "server_error"}}'
    return {
        "no-answer": (CHAT, b"<html>Bad gateway</html>"),
        "framing": (CHAT, _stream(CHAT).replace(b"\n\ndata: ", b"\n\nevent: ping\n\ndata: ", 1)),
        "not-json": (CHAT, b"data: keep-alive\n\n" + _stream(CHAT)),
        "unreadable": _edited(GEMINI, b'"parts":[', b'"parts":[{"fileData":7},'),
        "event-name": _edited(ANTHROPIC, b"event: content_block_delta\n", b""),
        "missing-field": _edited(CHAT, b'"tool_calls":[{"index":0,', b'"tool_calls":[{'),
        "wrong-type": _chat_with({"delta": {"tool_calls": "none"}}, at=-2),
        "wrong-value": _edited(
            CHAT, b'"finish_reason":"tool_calls"', b'"finish_reason":"tool_use"'
        ),
        "order": (RESPONSES, framed(RESPONSES, frames(RESPONSES)[1:])),
        "index": (
            CHAT,
            _stream(CHAT).replace(b'"tool_calls":[{"index":1', b'"tool_calls":[{"index":5'),
        ),
        "cut": (ANTHROPIC, framed(ANTHROPIC, frames(ANTHROPIC)[:-2])),
        "hidden-cut": _chat_with(*cut, at=len(frames(CHAT))),
        "second-response": _edited(RESPONSES, b'"id":"r1"', b'"id":"r0"'),
        "repeated-content": _chat_with(last, last, at=-2),
        "contradiction": _edited(RESPONSES, b'"delta":"Low', b'"delta":"High'),
        "call-identity": _chat_with(_fragment(id="id1", function={"name": "tide"}), at=-2),
        "call-arguments": _chat_with(_fragment(function={"arguments": '{"port":"Kiel"}'}), at=-2),
        "lost-usage": _chat_with({"delta": {}}, at=len(frames(CHAT))),
        "error-status": (CHAT, error),
    }


def test_each_error_has_bytes_that_trip_a_vendors_sdk():

    examples = _examples()
    assert examples.keys() == ERRORS.keys() - PROBES_ONLY
    for rule, (dialect, body) in examples.items():
        streamed = rule != "error-status"
        assert rule in rules(dialect, body, head=Head(200, {})), rule
        sound = tried(dialect, written(dialect, answer(dialect), streamed), streamed)
        assert tried(dialect, body, streamed) != sound, rule


@pytest.mark.parametrize("dialect", [CHAT, RESPONSES, ANTHROPIC])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: b"retry: 3000\n\n" + body,
        lambda body: b"id: 1\n\n" + body,
        lambda body: b"id: 1\n" + body,
        lambda body: b"id: 1\n" + body.replace(b"\n\n", b"\n\n: ping\n\n", 1),
        lambda body: b": ping\n\n" + body,
        lambda body: b"\xef\xbb\xbf" + body,
        lambda body: body.replace(b"\n\n", b"\n"),
        lambda body: body.replace(b"Kiel", rb"Ki\nel"),
    ],
    ids=["retry", "id", "id and data", "id, comment", "comment", "BOM", "no gaps", "raw newline"],
)
def test_a_stream_has_an_error_if_and_only_if_it_trips_the_sdk(dialect, spoil):
    body = spoil(_stream(dialect))
    trips = tried(dialect, body) != tried(dialect, _stream(dialect))
    assert bool(rules(dialect, body, head=Head(200, {}))) == trips


@pytest.mark.parametrize("entry", [{"url": "u"}, {"url": "u", "index": 0}, "u"])
@pytest.mark.parametrize("times", [1, 2])
def test_a_list_in_several_deltas_needs_indexes(entry, times):
    _, body = _chat_with(*[{"delta": {"sources": [entry]}}] * times, at=1)
    assert bool(rules(CHAT, body)) == (tried(CHAT, body) is None)


def test_what_googles_sdk_cannot_frame_is_an_error():
    for extra in (b": keep-alive\n\n", b"data: [DONE]\n\n"):
        body = _stream(GEMINI) + extra
        assert rules(GEMINI, body) and tried(GEMINI, body) is None


def test_the_fields_that_bedrock_needs_are_those_that_its_service_model_requires():

    def compare(shape, model):
        if isinstance(shape, list):
            compare(shape[0], model.member)
        elif isinstance(shape, dict):
            for name, field in shape.items():
                if isinstance(field, Needed):
                    assert name in model.required_members or model.is_tagged_union, name
                compare(
                    field.shape if isinstance(field, Needed | Expected) else field,
                    model.members[name],
                )

    service = pytest.importorskip("botocore.session").Session().get_service_model("bedrock-runtime")
    compare(BedrockContract.frame_shape, service.shape_for("ConverseStreamOutput"))
    compare(BedrockContract.body_shape, service.shape_for("ConverseResponse"))


def test_lint_and_ollamas_sdk_refuse_the_same_lines():
    response_type = pytest.importorskip("ollama").ChatResponse
    call = {"function": {"name": "tide", "arguments": {}}}
    message = {"role": "assistant", "content": "Hi", "tool_calls": [call]}
    for name, (line, *_) in mutations([{"model": "m", "message": message, "done": True}] * 2):
        if name.startswith(("remove", "retype")) and not name.endswith(" done"):
            try:
                refused = not response_type(**line)
            except ValueError:
                refused = True
            assert bool(rules("ollama", json.dumps(line).encode())) == refused, name
