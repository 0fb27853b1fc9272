"""Content in the shapes that vendors give it."""

import json

import pytest

from lmwire import CitationPart
from tests.core.dialects.read_answer.test_gateways import answer
from tests.core.dialects.read_answer.test_readers import anthropic, candidate, event
from tests.support import chunk, run, sse


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (0, "0"),
        (0.25, "0.25"),
        (False, "false"),
        ({"city": "Brest"}, '{"city":"Brest"}'),
        ({"type": "cat", "text": "Tom"}, '{"type":"cat","text":"Tom"}'),
        ([1, 2], "[1,2]"),
        ([{"city": "Brest"}], '[{"city":"Brest"}]'),
        ({"type": "text", "text": "Hi"}, "Hi"),
        ([{"text": "H"}, "i"], "Hi"),
    ],
)
def test_chat_content_that_is_no_string(content, text):
    assert answer("openai_chat", sse(chunk(content=content), chunk("stop"))).text == text
    assert answer("openai_chat", {"choices": [{"message": {"content": content}}]}).text == text


@pytest.mark.parametrize(
    ("dialect", "body"),
    [
        ("openai_chat", sse(chunk("stop", reasoning_content=0.5))),
        ("openai_responses", sse(event("output_text.delta", delta=0.5), event("completed"))),
        ("anthropic", anthropic([{"type": "text"}, {"type": "text_delta", "text": 0.5}])),
        ("gemini", sse(candidate({"text": 0.5}, finishReason="STOP"))),
        ("ollama", json.dumps({"message": {"content": 0.5}, "done": True}).encode()),
    ],
)
def test_a_token_that_comes_as_a_number(dialect, body):
    response = answer(dialect, body)
    assert response.text + response.thinking == "0.5"


def test_a_whole_body_with_both_a_delta_and_a_message():
    for delta, message in [("", "Hi"), ("Hi", ""), ("i", "Hi")]:
        choice = {"delta": {"content": delta}, "message": {"content": message}}
        assert answer("openai_chat", {"choices": [choice]}).text == "Hi"


def test_text_that_is_only_in_the_last_message_after_streamed_thinking():
    last = {"id": "c1", "choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
    response = answer("openai_chat", sse(chunk(reasoning="Hm"), last))
    assert (response.thinking, response.text) == ("Hm", "Hi")


def test_search_results_fill_in_the_citations_and_keep_their_numbers():
    results = [{"url": url, "title": url.upper(), "snippet": "about"} for url in "cb"]
    frame = chunk("stop", content="Hi[2]") | {"citations": ["a", "b"], "search_results": results}
    assert answer("openai_chat", sse(frame)).citations == [
        CitationPart("a"),
        CitationPart("b", "B", "about"),
        CitationPart("c", "C", "about"),
    ]


def test_reasoning_parts_keep_their_text_and_their_signature():
    pieces = [{"text": "Six "}, {"text": "sevens."}, {"text": "", "signature": "signed"}]
    frames = [chunk(content=[{"type": "reasoning", "summary": [piece]}]) for piece in pieces]
    response = answer("openai_chat", sse(*frames, chunk("stop", content="42")))
    assert (response.thinking, response.text) == ("Six sevens.", "42")
    assert response.message.parts[0].continuation[0].data == {"signature": "signed"}


@pytest.mark.parametrize("opening", [b"data:\xc2\xa0", b"100 5k --:--data: "])
@pytest.mark.parametrize("before", [b"", sse(chunk(content="The"))])
def test_a_frame_with_junk_before_its_json_is_never_skipped(opening, before):
    damaged = sse(chunk(content="Low")).replace(b"data: ", opening)
    assert run("openai_chat", before + damaged + sse(chunk("stop")))[0].error.rule == "LW-10"
