"""lm15's materialisation interface, sync and async."""

import anyio
import pytest

import lmwire as lm
from lmwire import StreamAssemblyError, StreamDeltaEvent, StreamEndEvent, StreamStartEvent
from lmwire_adapters import AsyncResponseStream, acoalesce_stream, amaterialize_response
from tests.support import REQUEST

START, END = StreamStartEvent("id", "served"), StreamEndEvent("stop", lm.Usage(1, 2))
HI = StreamDeltaEvent(lm.TextDelta("Hi"))


class Events:
    """Both a sync and an async source, which counts how it is used."""

    def __init__(self, *events, on_close=None):
        self.left, self.closed, self.on_close = list(events), 0, on_close

    def __iter__(self):
        while self.left:
            if isinstance(event := self.left.pop(0), BaseException):
                raise event
            yield event

    async def __aiter__(self):
        for event in self:
            yield event

    def close(self):
        self.closed += 1
        if self.on_close:
            raise self.on_close

    async def aclose(self):
        self.close()


@pytest.fixture(params=["sync", "async"])
def materialize(request):
    if request.param == "sync":
        return lambda events: lm.materialize_response(events, REQUEST)
    return lambda events: anyio.run(amaterialize_response, events, REQUEST)


def test_a_whole_stream(materialize):
    response = materialize(source := Events(START, HI, HI, END))
    assert response == lm.Response("id", "served", lm.Message.assistant("HiHi"), "stop", END.usage)
    assert source.closed == 1


@pytest.mark.parametrize(
    ("events", "raised"),
    [
        ([HI], StreamAssemblyError),
        ([HI, END, HI], StreamAssemblyError),
        ([HI, StreamDeltaEvent(lm.ToolCallDelta("{}", 1)), END], StreamAssemblyError),
        ([HI, lm.StreamErrorEvent(lm.ErrorDetail("rate_limit", "slow")), END], lm.RateLimitError),
    ],
)
def test_a_broken_stream(materialize, events, raised):
    with pytest.raises(raised) as caught:
        materialize(source := Events(START, *events, on_close=OSError()))
    assert (caught.value.partial.text, source.closed) == ("Hi", 1)


def test_the_sources_own_exception_is_raised_before_the_end_and_a_warning_after(materialize):
    with pytest.raises(KeyError):
        materialize(Events(START, KeyError()))
    for source in (Events(HI, END, OSError()), Events(HI, END, on_close=OSError())):
        with pytest.warns(lm.StreamCleanupWarning):
            assert materialize(source).text == "Hi"


def test_iteration_then_the_accessors():
    rs = lm.ResponseStream(Events(START, HI, HI, END), REQUEST)
    assert (next(iter(rs)), rs.snapshot().finish_reason) == ("Hi", "error")
    assert list(rs.events()) == [HI, END]
    assert (rs.text, rs.usage, rs.model, rs.finish_reason) == ("HiHi", END.usage, "served", "stop")
    assert (rs.tool_calls, rs.citations, rs.json) == ([], [], None)


def test_closing_does_not_drain():
    async def read_one(source):
        async with AsyncResponseStream(source, REQUEST) as rs:
            assert await anext(aiter(rs)) == "Hi"
        await rs.response()

    def read_one_sync(source):
        with lm.ResponseStream(source, REQUEST) as rs:
            assert next(iter(rs)) == "Hi"
        return rs.response

    for read in (read_one_sync, lambda source: anyio.run(read_one, source)):
        with pytest.raises(StreamAssemblyError, match="closed") as caught:
            read(source := Events(START, HI, HI, END))
        assert (source.left, source.closed, caught.value.partial.text) == ([HI, END], 1, "Hi")


def test_coalescing():
    async def collect(events, options):
        return [event async for event in acoalesce_stream(events, **options)]

    notes = (lm.Adaptation("config.seed", "dropped"),)
    counted = StreamEndEvent(None, END.usage, {"frame": "usage"})
    raw = [
        HI,
        START,
        counted,
        StreamEndEvent("length", None, {"frame": "finish"}),
        StreamEndEvent(),
    ]
    merged = StreamEndEvent("length", END.usage, {"frame": "usage"})
    error = lm.StreamErrorEvent(lm.ErrorDetail("server"))
    options = {"model": "m", "adaptations": notes}
    for events, expected in (
        (raw, [StreamStartEvent(None, "m", notes), HI, merged]),
        ([error], [error]),
    ):
        assert list(lm.coalesce_stream(Events(*events), **options)) == expected
        assert anyio.run(collect, Events(*events), options) == expected


def test_the_accumulator_orders_slots_and_shares_their_state():
    accumulator = lm.StreamAccumulator(REQUEST)
    for delta in (
        lm.ContinuationDelta("p", "k", {}, 2),
        lm.ToolCallDelta("", 1, name="f"),
        lm.TextDelta("text", 1),
        lm.ThinkingDelta("thought", 0),
    ):
        accumulator.push(StreamDeltaEvent(delta))
    accumulator.push(END)
    response = accumulator.response()
    assert response.finish_reason == "tool_call"
    assert response.message.parts == (
        lm.ThinkingPart("thought"),
        lm.TextPart("text"),
        lm.ToolCallPart("tool_call_1", "f", {}),
        lm.TextPart("", (lm.ContinuationState("p", "k"),)),
    )


@pytest.mark.parametrize("part", [lm.DocumentPart(url="u"), lm.ImagePart(path="p"), lm.DataPart(1)])
def test_response_to_events_raises_rather_than_lose(part):
    with pytest.raises(TypeError):
        next(lm.response_to_events(lm.Response(None, "m", lm.Message.assistant(part), "stop")))


def test_the_accumulator_merges_starts_and_ends_that_were_not_coalesced():
    accumulator = lm.StreamAccumulator(REQUEST)
    ends = StreamEndEvent("length"), StreamEndEvent(usage=lm.Usage(1, 2)), StreamEndEvent()
    for event in (START, StreamStartEvent(), HI, *ends):
        accumulator.push(event)
    response = accumulator.response()
    assert (response.id, response.finish_reason, response.usage) == ("id", "length", lm.Usage(1, 2))
