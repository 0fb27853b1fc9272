from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from lmwire import (
    Config,
    Message,
    Response,
    TextPart,
    TokenLogprob,
    ToolCallPart,
    apply_client_side_stop,
)
from tests.inputs import STREAMS
from tests.support import REQUEST, run, text_of


def stopping(*stop):
    return replace(REQUEST, config=Config(stop=stop))


@given(
    st.sampled_from(list(STREAMS)),
    st.lists(st.text("abc", min_size=1, max_size=4), min_size=1, max_size=8),
    st.lists(st.text("abc", min_size=1, max_size=4), min_size=1, max_size=3),
)
def test_the_stream_is_cut_where_the_whole_text_would_be(dialect, texts, stop):
    whole, reads = "".join(texts), STREAMS[dialect](texts)
    expected = whole[: min([whole.find(s) for s in stop if s in whole], default=None)]
    machine, outputs = run(dialect, reads, stopping(*stop))
    assert text_of(outputs) == machine.response.text == expected
    assert run(dialect, b"".join(reads), stopping(*stop))[1] == outputs
    assert apply_client_side_stop(run(dialect, reads)[0].response, stop).text == expected


@given(
    st.lists(st.text("]^-\\é\n", min_size=1, max_size=4), min_size=1, max_size=8),
    st.lists(st.text("]^-\\é\n", min_size=2, max_size=5), min_size=1, max_size=40),
)
def test_among_many_sequences_the_first_and_shortest_is_the_hit(texts, stop):
    whole = "".join(texts)
    hits = [(whole.find(s), s) for s in stop if s in whole]
    at, sequence = min(hits, default=(None, None))
    for pieces in (texts, [whole]):
        machine, _ = run("openai_chat", STREAMS["openai_chat"](pieces), stopping(*stop))
        assert (machine.response.text, machine.end.stop_sequence) == (whole[:at], sequence)


def test_a_wire_with_no_stop_is_closed_at_the_match():
    reads = STREAMS["openai_responses"](["5 6", " ", "7 8"])
    machine, _ = run("openai_responses", [*reads[:6], b"never read"], stopping(" 7"))
    response = machine.response
    assert (response.text, response.finish_reason, response.usage.total_tokens) == (
        "5 6",
        "stop",
        None,
    )


def test_a_server_that_echoes_the_sequence_still_gives_its_usage():
    machine, _ = run("openai_chat", STREAMS["openai_chat"](["5 6 7"]), stopping(" 7"))
    assert (machine.response.text, machine.response.usage.input_tokens) == ("5 6", 9)


def test_a_sequence_across_parts_removes_what_follows():
    parts = [TextPart("ab EN"), TextPart("D c"), ToolCallPart("c", "f", {})]
    scores = tuple(TokenLogprob(token, -1.0) for token in ("ab", " EN", "D c"))
    response = Response(None, "m", Message.assistant(parts), "tool_call", logprobs=scores)
    cut = apply_client_side_stop(response, ["END"])
    assert (cut.message.parts, cut.finish_reason) == ((TextPart("ab "),), "stop")
    assert (cut.logprobs, cut.logprobs_complete) == (scores[:1], False)
    assert apply_client_side_stop(response, [" END"]).logprobs_complete
    assert apply_client_side_stop(response, ["absent"]) is response
