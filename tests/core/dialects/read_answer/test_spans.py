"""A citation that gives offsets has the words that they name."""

import json

import pytest

from lmwire import Limits, stream_writer
from tests.support import exchanges, needs_exchanges, run, run_case, sse

PIECES = ["Café 🙂 in Zü", "rich is", " good."]
TEXT = "".join(PIECES)
NOTE = {"url": "https://example.com", "start_index": 10, "end_index": 16}


def cited(dialect, body):
    machine, _ = run(dialect, [body])
    return [citation.text for citation in machine.response.citations]


def placed(frames, note, at):
    return [*frames[:at], note, *frames[at:]]


def chat(note, at):
    deltas = [{"content": piece} for piece in PIECES]
    deltas = placed(deltas, {"annotations": [{"type": "url_citation", "url_citation": note}]}, at)
    frames = [{"choices": [{"delta": delta}]} for delta in deltas]
    return sse(*frames, {"choices": [{"delta": {}, "finish_reason": "stop"}]})


def responses(note, at):
    kind = "response.output_text"
    frames = [{"type": f"{kind}.delta", "output_index": 0, "delta": piece} for piece in PIECES]
    added = {"type": f"{kind}.annotation.added", "output_index": 0, "annotation": note}
    return sse(*placed(frames, added, at), {"type": "response.completed", "response": {}})


def gemini(metadata, at):
    chunks = [{"content": {"parts": [{"text": piece}]}} for piece in PIECES]
    chunks = [*placed(chunks, metadata, at), {"finishReason": "STOP"}]
    return sse(*({"candidates": [chunk]} for chunk in chunks))


@pytest.mark.parametrize("at", range(4))
def test_a_span_is_read_before_or_after_its_text(at):
    assert cited("openai_chat", chat(NOTE, at)) == ["Zürich"]
    assert cited("openai_responses", responses(NOTE, at)) == ["Zürich"]
    recited = {"citationSources": [{"uri": "u", "startIndex": 14, "endIndex": 21}]}
    assert cited("gemini", gemini({"citationMetadata": recited}, at)) == ["Zürich"]


@pytest.mark.parametrize(("end", "passage"), [(5, "Café"), (4, None), (99, None)])
def test_a_segment_counts_bytes(end, passage):
    support = {"segment": {"endIndex": end}, "groundingChunkIndices": [0]}
    grounding = {"groundingChunks": [{"web": {"uri": "u"}}], "groundingSupports": [support]}
    assert cited("gemini", gemini({"groundingMetadata": grounding}, 3)) == [passage]


@pytest.mark.parametrize(("start", "end"), [(0, 0), (-3, 2), (5, 2), (2, 99)])
def test_offsets_that_name_nothing_keep_the_source(start, end):
    note = {**NOTE, "start_index": start, "end_index": end}
    assert cited("openai_chat", chat(note, 3)) == [None]
    assert cited("openai_responses", responses(note, 3)) == [None]


def test_offsets_count_from_their_own_content():
    contents = [{"text": "First. "}, {"text": TEXT, "annotations": [NOTE]}]
    body = {"status": "completed", "output": [{"type": "message", "content": contents}]}
    assert cited("openai_responses", json.dumps(body).encode()) == ["Zürich"]


def test_quoting_the_answer_again_and_again_is_limited():
    note = {"url": "u", "start_index": 0, "end_index": 5000}
    content = {"text": "x" * 5000, "annotations": [note] * 10}
    body = {"status": "completed", "output": [{"type": "message", "content": [content]}]}
    machine, _ = run(
        "openai_responses", [json.dumps(body).encode()], limits=Limits(response_bytes=9000)
    )
    assert machine.error.code == "limit"


@pytest.mark.parametrize("target", ["openai_chat", "openai_responses"])
def test_a_writer_gives_the_span_back(target):
    _, outputs = run("openai_chat", [chat(NOTE, 3)])
    writer = stream_writer(target)
    written = b"".join(map(writer.write, outputs))
    assert b'"start_index":10,"end_index":16' in written


@needs_exchanges
def test_openais_own_spans_are_its_links():
    cases = [case for case in exchanges("openai_responses") if b"utm_source=openai" in case["body"]]
    passages = [each.text for case in cases for each in run_case(case)[0].response.citations]
    assert passages
    assert [text for text in passages if not text.endswith(")") or text[0] not in "(["] == []
