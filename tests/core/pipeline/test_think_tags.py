"""`think_tags`: a leading <think>…</think> becomes thinking, however it is split."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from lmwire import Config, Forbid
from tests.inputs import STREAMS
from tests.support import (
    RECORDINGS,
    REQUEST,
    chat_reads,
    chunk,
    cut_at,
    exchanges,
    needs_recordings,
    run,
    run_case,
    sse,
    text_of,
)

EXAMPLES = [
    (
        True,
        "\n<think>\nA < b </th.\n\nC\n</think>\n\nHi </think>",
        "A < b </th.\n\nC",
        "Hi </think>",
    ),
    (True, "<think>\n\n</think>\n\nHi", "", "Hi"),
    (True, " Use <think> tags", "", " Use <think> tags"),
    (True, " <thin", "", " <thin"),
    (True, "<think>Cut </thi", "Cut </thi", ""),
    ("open", "Hm.\n</think>\n\nHi", "Hm.", "Hi"),
    ("open", "<think>Hm.</think>Hi", "Hm.", "Hi"),
    ("open", "</think>Hi", "", "Hi"),
    ("open", "<th", "<th", ""),
    (("<thinking>", "</thinking>"), "<thinking>A </think></thinking>Hi", "A </think>", "Hi"),
    ("<thinking>", "<think>Hm.</think>Hi", "", "<think>Hm.</think>Hi"),
    ("[THINK]", "[THINK]a[0] [/TH[/THINK]\nHi", "a[0] [/TH", "Hi"),
    (["<|a|>\n", "<|b|><|c|>"], "<|a|>Hm.<|b|><|b|><|c|>Hi", "Hm.<|b|>", "Hi"),
    (("```", "```"), "```Hm.`` ```Hi", "Hm.``", "Hi"),
    (("Thought:", "Final answer:"), "Thought: Final Final answer: Hi", "Final", "Hi"),
    (("", "[/THINK]"), "[THINK]Hm.[/THINK]Hi", "Hm.", "Hi"),
    (("", "[/THINK]"), "[x] Hm.[/THINK]Hi", "[x] Hm.", "Hi"),
    (("", "<|end|>"), " <|end|>Hi", "", "Hi"),
    (False, "<think>Hm.</think>Hi", "", "<think>Hm.</think>Hi"),
]


@given(
    st.sampled_from(EXAMPLES), st.none() | st.lists(st.integers(0, 60)), st.sampled_from([*STREAMS])
)
def test_any_slicing_gives_the_same_thinking_and_text(example, points, dialect):
    setting, content, thinking, text = example
    pieces = [*filter(None, content if points is None else cut_at(content, points))]
    response = run(dialect, STREAMS[dialect](pieces), think_tags=setting)[0].response
    assert (response.thinking, response.text) == (thinking, text)


@needs_recordings
def test_real_answers_of_both_kinds():
    settings = set()
    for case in RECORDINGS + exchanges("ollama"):
        thinking, closed, text = case["expect"].get("text", "").partition("</think>")
        if closed:
            settings.add(setting := thinking.startswith("<think>") or "open")
            response = run_case(case, think_tags=setting)[0].response
            assert response.thinking == thinking.removeprefix("<think>").strip()
            assert response.text == text.lstrip()
            assert response.tool_calls == run_case(case)[0].response.tool_calls
    assert settings == {True, "open"}


def test_a_server_that_separates_the_thinking_itself_keeps_its_text():
    body = sse(chunk(reasoning="Hm."), chunk("stop", content="Hi"))
    assert run("openai_chat", body, think_tags="open")[0].response.text == "Hi"


def test_a_broken_stream_loses_nothing():
    machine, outputs = run("openai_chat", chat_reads("<think>A </t")[:1], think_tags=True)
    assert machine.error.partial.thinking == text_of(outputs, "thinking") == "A </t"


def test_stop_sequences_and_guards_see_it_as_thinking():
    request = replace(REQUEST, config=Config(stop=["END"]))
    reads = chat_reads("<think>END key</think>Hi END")
    options = {"think_tags": True, "requirements": [Forbid("key", on="text")]}
    assert run("openai_chat", reads, request, **options)[0].response.text == "Hi "


@pytest.mark.parametrize(
    ("setting", "content", "thinking", "text"), EXAMPLES, ids=range(len(EXAMPLES))
)
def test_a_cut_at_any_place_changes_nothing(setting, content, thinking, text):
    for pieces in [content, *([content[:at], content[at:]] for at in range(len(content)))]:
        response = run("openai_chat", chat_reads(*pieces), think_tags=setting)[0].response
        assert (response.thinking, response.text) == (thinking, text)


@pytest.mark.parametrize("setting", ["yes", "</think>", ("<a>",), ("<a>", " "), ("a", "b", "c"), 2])
def test_an_unknown_setting_is_refused(setting):
    with pytest.raises(ValueError, match="an opening and a closing tag"):
        run("openai_chat", b"", think_tags=setting)
