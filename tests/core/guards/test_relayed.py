"""What a relay's client gets under guards, where the provider's own frames are carried or not."""

import json

import pytest

from lmwire import (
    ChunkCheck,
    CitationPart,
    ClientRequest,
    Forbid,
    Message,
    Redact,
    Relay,
    Response,
    TextPart,
    Upstream,
    Verdict,
    prepare,
    response_to_events,
    stream_writer,
)
from lmwire.detectors import EMAIL, SECRET
from tests.core.guards.helpers import ANN, MASK, WIRES, ask, placeholder_for
from tests.support import answer_checks, chunk, run, sse


def relayed(wire, upstream, body, *requirements):
    """The relay, and the bytes of its reply."""
    prepared = prepare(wire, ask(ANN))
    client = ClientRequest(wire, prepared.body, path=prepared.path)
    relay = Relay(client, Upstream(upstream), requirements=requirements, seed="s")
    outputs = answer_checks(relay, relay.start())
    outputs += answer_checks(relay, relay.receive(body))
    if not relay.finished:
        outputs += answer_checks(relay, relay.receive_eof())
    return relay, b"".join(map(relay.write, outputs))


def written(wire, *parts):
    writer = stream_writer(wire, source=wire)
    response = Response("r", "m", Message.assistant(parts), "stop")
    return b"".join(map(writer.write, response_to_events(response)))


def test_a_first_frame_without_an_id_does_not_cost_the_answer_its_own():
    first = {"id": "", "choices": [], "prompt_filter_results": []}
    body = sse(first, chunk("stop", content="Hi") | {"id": "c1"}, "[DONE]")
    relay, reply = relayed("openai_chat", "openai_chat", body, Redact("x{9}"))
    assert relay.response.id == "c1" and reply.index(b"prompt_filter") < reply.index(b"Hi")


@pytest.mark.parametrize("wire", ["gemini", "openai_responses", "openai_chat"])
def test_a_citation_gets_its_values_back(wire):
    name = placeholder_for(ANN)
    source = CitationPart(url="https://x.io", title=f"About {name}", text=f"Ask {name}.")
    _, reply = relayed(wire, wire, written(wire, TextPart(f"Ask {name}."), source), MASK)
    assert name.encode() not in reply and f"About {ANN}".encode() in reply


def test_a_copy_of_the_text_gets_its_values_back_and_thinking_does_not():
    name = placeholder_for(ANN)
    frame = chunk("stop", content=name, reasoning_content=name) | {"output_text": name}
    _, reply = relayed("openai_chat", "openai_chat", sse(frame, "[DONE]"), MASK)
    assert f'"output_text":"{ANN}"'.encode() in reply
    assert run("openai_chat", [reply])[0].response.thinking == name
    _, reply = relayed("openai_chat", "openai_chat", sse(frame, "[DONE]"), MASK, Redact("ann", "#"))
    assert b'"output_text":"#@example.com"' in reply and b"ann" not in reply


HIDE = ChunkCheck(
    lambda text: Verdict(True, replacement=text.replace("Quentin Zhou", "#")), chunking="sentence"
)


@pytest.mark.parametrize("guard", [Redact("Quentin Zhou", "#"), Forbid("Quentin Zhou"), HIDE])
@pytest.mark.parametrize("passage", ["Please ask Quentin", "Zhou about it."])
@pytest.mark.parametrize("target", WIRES)
@pytest.mark.parametrize("wire", ["gemini", "openai_responses", "openai_chat"])
def test_a_citation_quotes_no_part_of_a_match(wire, target, passage, guard):
    text = TextPart("Please ask Quentin Zhou about it.")
    body = written(wire, text, CitationPart(url="https://x.io", title="X", text=passage))
    _, reply = relayed(target, wire, body, guard)
    assert b"Quentin" not in reply and b"Zhou" not in reply


@pytest.mark.parametrize("target", WIRES)
def test_a_password_in_a_providers_own_call_is_withheld(target):
    block = {"type": "mcp_tool_use", "id": "m", "name": "f", "input": {"password": "hunter22"}}
    body = sse(
        {"type": "message_start", "message": {"id": "r", "model": "m", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    )
    relay, reply = relayed(target, "anthropic", body, Redact(SECRET))
    assert relay.response and "hunter22" not in repr(relay.response) + reply.decode()


def test_held_thinking_does_not_become_the_last_block_of_an_answer():
    text = "This is the answer, and it is long enough to go ahead."
    start = [chunk(reasoning_content="I will answer."), chunk(content=text)]
    body = sse(*start, chunk("stop"), "[DONE]")
    relay, reply = relayed("anthropic", "openai_chat", body, Redact(EMAIL))
    parts = run("anthropic", [reply])[0].response.message.parts
    assert [part.text for part in parts] == ["I will ", text]
    assert relay.response.thinking == "I will answer."
    assert "the end of the thinking" in [loss.what for loss in relay.losses]

    call = {"index": 0, "id": "c", "function": {"name": "f", "arguments": json.dumps({})}}
    body = sse(*start, chunk("tool_calls", tool_calls=[call]), "[DONE]")
    relay, reply = relayed("anthropic", "openai_chat", body, Redact(EMAIL))
    assert run("anthropic", [reply])[0].response.thinking == "I will answer."
