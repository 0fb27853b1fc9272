"""Which text is the structured answer, and what is said when it is not whole."""

import pytest

from lmwire import (
    CitationPart,
    ContinuationState,
    DecodesAs,
    Message,
    RefusalPart,
    Response,
    TextPart,
    ToolCallPart,
)


def answer(*parts, finish="stop", state=()):
    return Response("id", "m", Message("assistant", list(parts), state), finish)


def phased(text, phase):
    return TextPart(text, (ContinuationState("openai", "message_phase", {"phase": phase}),))


def test_commentary_is_text_but_no_part_of_the_answer():
    response = answer(phased("1", "commentary"), phased("2", "final_answer"))
    assert (response.text, response.json) == ("12", 2)
    assert DecodesAs(int).check_final(response) is True


def test_commentary_alone_is_no_answer():
    assert answer(phased("[1]", "commentary")).json is None
    calling = answer(
        phased("Looking.", "commentary"), ToolCallPart("c", "f", {}), finish="tool_call"
    )
    assert DecodesAs(int).check_final(calling) is True
    with pytest.raises(ValueError, match="called a tool"):
        calling.parse_json()


def test_words_before_a_provider_run_tool_are_left_out():
    ran = [ContinuationState("anthropic", "server_block", {"before": 1, "block": {}})]
    assert answer("Searching.", CitationPart("u"), "[1,", "2]", state=ran).json == [1, 2]
    assert answer("[1,", "2]", state=ran).json == [1, 2]
    assert answer('{"a":', "[2]", state=ran, finish="length").json is None


@pytest.mark.parametrize("text", ['{"a": "b', "", "12"])
@pytest.mark.parametrize(
    ("finish", "cause"),
    [
        ("length", "token limit"),
        ("content_filter", "filter"),
        ("pause", "paused"),
        ("error", "not finished"),
    ],
)
def test_a_cut_is_blamed_on_its_cause(text, finish, cause):
    response = answer(text, finish=finish)
    with pytest.raises(ValueError, match=cause):
        response.parse_json()
    assert cause in DecodesAs(int).check_final(response).reason


def test_whole_json_stands_whatever_stopped_the_model():
    assert answer("[12]", finish="length").json == [12]


def test_a_refusal_is_named_and_not_quoted():
    with pytest.raises(ValueError, match="refused") as caught:
        answer(RefusalPart("Never.")).parse_json()
    assert "Never" not in str(caught.value)
