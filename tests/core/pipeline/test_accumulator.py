import pytest

from lmwire import (
    Adaptation,
    AudioDelta,
    AudioPart,
    ContinuationDelta,
    ContinuationState,
    ImageDelta,
    ImagePart,
    StreamAccumulator,
    StreamAssemblyError,
    StreamDeltaEvent,
    StreamEndEvent,
    StreamStartEvent,
    TextDelta,
    TextPart,
    TokenLogprob,
    ToolCallDelta,
)
from tests.support import REQUEST


def accumulated(*deltas, reason="stop"):
    accumulator = StreamAccumulator(REQUEST)
    for event in [*map(StreamDeltaEvent, deltas), StreamEndEvent(reason)]:
        accumulator.push(event)
    return accumulator


def test_a_later_start_adds_to_the_first():
    accumulator, dropped = accumulated(), (Adaptation("config.seed", "dropped"),)
    for start in (StreamStartEvent(None, "served", dropped), StreamStartEvent("r1")):
        accumulator.push(start)
    response = accumulator.response()
    assert (response.id, response.model, response.adaptations) == ("r1", "served", dropped)


def test_a_later_delta_may_bring_logprobs_an_id_or_the_messages_state():
    scores = (TokenLogprob("b", -1.0),)
    response = accumulated(
        *(TextDelta("a"), TextDelta("b", 0, scores), TextDelta("c", logprobs_complete=False)),
        *(ToolCallDelta("{", name="f"), ToolCallDelta("}", id="c1"), ContinuationDelta("p", "k")),
    ).response()
    assert (response.logprobs, response.logprobs_complete) == (scores, False)
    assert response.tool_calls[0].id == "c1"
    assert response.message.continuation == (ContinuationState("p", "k", {}),)


def test_a_limit_can_have_cut_only_the_last_call_but_a_snapshot_trusts_none():
    calls = ToolCallDelta("", 0, "c1", "f"), ToolCallDelta("{}", 1, "c2", "g")
    accumulator = accumulated(*calls, reason="length")
    response = accumulator.response()
    assert ([call.name for call in response.tool_calls], response.finish_reason) == (
        ["f", "g"],
        "length",
    )
    assert [call.name for call in accumulator.snapshot().tool_calls] == ["g"]


@pytest.mark.parametrize("source", [{"data": "YQ=="}, {"url": "https://a.test"}, {"file_id": "f"}])
def test_media_keeps_its_source_and_an_empty_delta_adds_nothing(source):
    given = ImageDelta(**source), ImageDelta(), AudioDelta(**source), AudioDelta(part_index=1)
    assert accumulated(*given).response().message.parts == (
        ImagePart("image/png", **source),
        AudioPart("audio/wav", **source),
    )


@pytest.mark.parametrize("runs", [["YQ==", "YmM="], ["YW", "Jj"]])
def test_audio_joins_whether_it_was_sliced_as_sound_or_as_text(runs):
    assert accumulated(*map(AudioDelta, runs)).response().message.parts[0].data == "YWJj"


def test_audio_that_is_not_base64_fails_and_the_text_is_kept():
    with pytest.raises(StreamAssemblyError, match="base64") as raised:
        accumulated(TextDelta("a"), AudioDelta("YW"), AudioDelta("J")).response()
    assert raised.value.partial.message.parts == (TextPart("a"),)
