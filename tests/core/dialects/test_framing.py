import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from lmwire import Limits, get_dialect
from lmwire.dialects.framing.base import STRAY
from lmwire.dialects.framing.plain_json import JsonArrayFramer, NdjsonFramer
from lmwire.dialects.framing.sse import SseFramer
from tests.inputs import aws_event, aws_message, bedrock, gemini
from tests.support import chat_reads, cut_at, run, sliced

POINTS = st.lists(st.integers(0, 10_000), max_size=12)
LINES = st.sampled_from(
    [
        *(b"data: a", b"data:b", b"data", b"data:  c", b"event: e", b"event:f", b": note"),
        *(b"id: 1", b"", b"", b"", b"retry: 5", b"other: x", b"data: " + b"long" * 200),
    ]
)
ENDS = st.sampled_from([b"\n", b"\r\n", b"\r"])
PIECES = [
    *(b"data: {}\n\n", b"data: {}\r\n\r\n", b"event: e\n", b"event: error\n", b"data: "),
    *(b"{}\n", b"\n", b"\r", b"x" * 30),
]


def frames_of(framer, reads):
    return [frame for data in reads for frame in framer.feed(data)]


def by_the_standard(body):
    frames, name, data = [], b"", []
    for line in re.split(rb"\r\n|\n|\r", body)[:-1]:
        field, _, value = line.partition(b":")
        if not line:
            frames += [(name, b"\n".join(data))] if data else []
            name, data = b"", []
        elif field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
    return frames


@given(st.lists(st.tuples(LINES, ENDS), max_size=30), ENDS, st.booleans(), POINTS, st.data())
def test_sse_follows_the_standard_under_any_slicing(lines, end, steady, points, data):
    usual = b"event: e%sdata: %s%s%s" % (end, b"x" * 300, end, end)
    pieces = [line + (end if steady else own) for line, own in lines]
    at = data.draw(st.integers(0, len(pieces)))
    pieces[at:at] = [usual] * data.draw(st.sampled_from([0, 2, 12]))
    body = b"".join(pieces * 2)
    for reads in (pieces * 2, cut_at(body, points), [b"".join(pieces)] * 2):
        frames = frames_of(SseFramer(Limits()), reads)
        assert [frame for frame in frames if frame[0] != STRAY] == by_the_standard(body)


@pytest.mark.parametrize("kind", [SseFramer, NdjsonFramer])
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=5).map(b"".join), max_size=12))
def test_a_sole_payload_is_what_feeding_would_give(kind, reads):
    asked, fed_bytewise = kind(Limits(frame_bytes=40)), kind(Limits(frame_bytes=40))
    for data in [b"{}\n\n", *reads]:
        expected = frames_of(fed_bytewise, sliced(data, 1))
        if (payload := asked.sole_payload(data)) is None:
            asked.feed(data)
        else:
            assert [payload for name, payload in expected if name != b"error"] == [payload]
            assert fed_bytewise.fault is None
        if asked.fault:
            break


def test_a_subclass_of_a_framer_sees_every_read():
    class Shouting(SseFramer):
        def feed(self, data):
            return super().feed(data.replace(b"hush", b"HUSH"))

    dialect = replace(get_dialect("openai_chat"), framer=Shouting)
    assert run(dialect, chat_reads("hush", "hush", "hush"))[0].response.text == "HUSH" * 3


def test_sse_keeps_id_and_retry():
    framer = SseFramer(Limits())
    framer.feed(b"id: 7\nretry: 1500\ndata: x\n\nid: a\0b\nretry: soon\n\n")
    assert (framer.last_id, framer.retry) == (b"7", 1500)


@pytest.mark.parametrize(
    "save",
    [
        lambda body: body.replace(b"\n", b"\r\n"),
        lambda body: body.replace(b"\n", b"\r"),
        lambda body: body.replace(b"\n", b"\n\n"),
        lambda body: b"\xef\xbb\xbf\r\n\r\n" + body,
        lambda body: body.rstrip(),
        lambda body: body.rpartition(b"data: [DONE]")[0].rstrip(),
        lambda body: body.replace(b"data: ", b": ping\n\ndata:\n\nevent: ping\ndata: hi\n\ndata:"),
        lambda body: body.replace(b'"choices"', b'\ndata: "choices"'),
    ],
)
def test_a_body_as_people_save_it(save):
    body = save(b"".join(chat_reads("Low ", "tide.")))
    for reads in (body, sliced(body, 1)):
        assert run("openai_chat", reads)[0].response.text == "Low tide."


@given(st.lists(st.dictionaries(st.text('{}"\\a'), st.text('{}[]"\\\n,é'), max_size=3)), POINTS)
def test_an_array_gives_its_objects(objects, points):
    framer = JsonArrayFramer(Limits())
    frames = frames_of(framer, cut_at(json.dumps(objects, indent=1).encode(), points))
    assert [json.loads(payload) for _, payload in frames] == objects
    assert framer.flush() == []


def test_geminis_array_stream():
    body = b"[" + b",\r\n".join(frame[6:].strip() for frame in gemini(["Low ", "tide."])) + b"]"
    assert run("gemini", sliced(body, 7))[0].response.text == "Low tide."
    cut = run("gemini", body[:-1])[0].error
    assert (cut.rule, cut.partial.text) == ("LW-2", "Low tide.")


def test_any_damage_to_an_event_stream_is_noticed():
    frames = bedrock(["Low ", "tide."])
    body = b"".join(frames)
    for at in range(len(frames[0] + frames[1]), len(b"".join(frames[:3]))):
        error = run("bedrock", body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :])[0].error
        assert (error.code, error.frame, error.partial.text) == ("transport", 3, "Low ")


def test_an_event_stream_error_named_in_headers_alone():
    headers = {":message-type": "error", ":error-code": "InternalServerException"}
    frame = aws_message(b"", {**headers, ":error-message": "it broke"})
    error = run("bedrock", [aws_event("messageStart", {}), frame])[0].error
    assert (error.code, error.message) == ("server", "it broke")


def test_an_indented_ollama_body():
    body = json.dumps({"message": {"content": "Hi"}, "done": True}, indent=2).encode()
    assert run("ollama", sliced(body, 3))[0].response.text == "Hi"
