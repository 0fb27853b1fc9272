"""A hop mends what the vendor's SDK would misread, lists that, and leaves the rest alone."""

import json

import pytest

from lmwire import Forbid, FrameDelta, Redact
from lmwire.server.openai_chat.write_answer import ChatFormat
from lmwire.server.write_answer.format import StreamFormat
from tests.core.server.relay.answers import ask, events, frames_in, hop, text_stream, writes
from tests.core.server.write_answer.sdks import read_with_sdk
from tests.support import HARD_CASES, body_of

BREST, CORK = '{"port": "Brest"}', '{"port": "Cork"}'
ONE, TWO = [("tide", {"port": "Brest"})], [("tide", {"port": "Brest"}), ("tide", {"port": "Cork"})]
CUT = {"native_finish_reason": "max_tokens"}
SETUPS = pytest.mark.parametrize(
    ("fields", "guards"),
    [({}, []), ({}, [Forbid("never")]), ({"stop": ["never"]}, [])],
    ids=["plain", "guarded", "stop"],
)


def entry(arguments, name=None, **fields):
    return fields | {"function": {"arguments": arguments} | ({"name": name} if name else {})}


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "choices": [choice]}


def calls_stream(entries):
    calls = [chunk(tool_calls=[each]) for each in entries]
    return [chunk(role="assistant"), *calls, chunk("tool_calls")]


def opening(arguments="", **fields):
    return entry(arguments, "tide", **{"index": 0, "id": "a", "type": "function"} | fields)


def pieces(text, **fields):
    return [entry(text[at : at + 3], **{"index": 0} | fields) for at in range(0, len(text), 3)]


QUIRKS = {
    "no index": ([entry(BREST, "tide", id="a"), entry(CORK, "tide", id="b")], TWO),
    "one index": ([opening(BREST), opening(CORK, id="b")], TWO),
    "index from 1": ([opening(index=1), *pieces(BREST, index=1)], ONE),
    "no id": ([opening(BREST, id=""), opening(CORK, index=1, id=None)], TWO),
    "one id": ([opening(BREST), opening(CORK, index=1)], TWO),
    "id and name again": ([opening(), *pieces(BREST, name="tide", id="a")], ONE),
    "name so far": ([entry("", "ti", index=0, id="a"), opening(), *pieces(BREST)], ONE),
    "object": ([opening({"port": "Brest"})], ONE),
    "resent": ([opening(), *pieces(BREST), entry(BREST, index=0)], ONE),
    "cumulative": ([opening(BREST[:4]), entry(BREST[:11], index=0), entry(BREST, index=0)], ONE),
    "placeholder": ([opening("{}"), *pieces(BREST)], ONE),
    "encoded twice": ([opening(), *pieces(json.dumps(BREST))], ONE),
    "line break": ([opening(), *pieces('{"port": "A\nB"}')], [("tide", {"port": "A\nB"})]),
}


def ids_in(reply):
    deltas = [choice["delta"] for frame in frames_in(reply) for choice in frame["choices"]]
    return [each["id"] for d in deltas for each in d.get("tool_calls", ()) if each.get("id")]


@SETUPS
@pytest.mark.parametrize("quirk", QUIRKS)
def test_the_sdk_gets_the_calls_that_lmwire_read(quirk, fields, guards):
    entries, calls = QUIRKS[quirk]
    frames = calls_stream(entries)
    frames[1]["novel"] = "kept"
    client = ask("openai_chat", True, **fields)
    relay, reply = hop("openai_chat", frames, client=client, requirements=guards)
    assert read_with_sdk("openai_chat", reply) == ("", calls)
    assert len(ids_in(reply)) == len(set(ids_in(reply))) == len(calls)
    assert b'"novel":"kept"' in reply
    assert guards or relay.losses


@pytest.mark.parametrize("quirk", sorted(QUIRKS.keys() - {"line break"}))
def test_a_mended_call_is_redacted_too(quirk):
    entries, calls = QUIRKS[quirk]
    _, reply = hop("openai_chat", calls_stream(entries), requirements=[Redact("Brest")])
    assert read_with_sdk("openai_chat", reply)[1] == [("tide", {"port": "[redacted]"}), *calls[1:]]
    assert b"Bre" not in reply


@pytest.mark.parametrize(
    "entries",
    [
        [opening(), *pieces(BREST), opening(CORK, index=1, id="b")],
        [opening("{}"), opening("{}", index=1, id="b")],
        [opening(), *pieces(BREST, id="", type="function")],
        [entry("", "ti", index=0, id="a"), entry("", "de", index=0), *pieces(BREST)],
    ],
)
def test_calls_that_the_sdk_reads_keep_their_bytes(entries):
    relay, reply = hop("openai_chat", calls_stream(entries))
    assert reply == b"".join(events("openai_chat", calls_stream(entries)))
    assert not relay.losses


def test_a_frame_that_was_waiting_leaves_before_the_error():
    reads = events("openai_chat", calls_stream([opening("{}")]))[:2]
    _, written = writes(ask("openai_chat", True), "openai_chat", reads)
    *_, call, error = frames_in(b"".join(written))
    assert call == chunk(tool_calls=[opening("{}")]) and "error" in error


@pytest.mark.parametrize("arguments", [{"port": "Brest"}, json.dumps(BREST)])
def test_a_whole_body_is_mended_too(arguments):
    message = {"role": "assistant", "tool_calls": [opening(arguments, id="")]}
    relay, reply = hop("openai_chat", [{"id": "c", "choices": [{"message": message}]}], False)
    assert read_with_sdk("openai_chat", reply, streamed=False) == ("", ONE)
    [choice] = json.loads(reply)["choices"]
    assert choice["message"]["tool_calls"][0]["id"] and choice["finish_reason"] == "tool_calls"
    assert len(relay.losses) == 3


@SETUPS
@pytest.mark.parametrize(
    ("ending", "word", "ends_with_done"),
    [({}, "stop", True), (CUT, "length", True), (CUT, "length", False)],
)
def test_the_last_finish_reason_is_the_true_one(ending, word, ends_with_done, fields, guards):
    choice = {"index": 0, "delta": {"content": "Hi"}}
    if ending:
        choice |= ending | {"finish_reason": "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1}
    frames = [{"id": "c", "choices": [choice]}, {"id": "c", "choices": [], "usage": usage}]
    reads = events("openai_chat", frames)[: None if ends_with_done else -1]
    client = ask("openai_chat", True, **fields)
    relay, written = writes(client, "openai_chat", reads, requirements=guards)
    *sent, last = frames_in(b"".join(written))
    assert sent == frames and last["choices"][0]["finish_reason"] == word
    assert b"".join(written).endswith(b"[DONE]\n\n") == ends_with_done
    assert relay.response.extras.fields["usage"] == usage
    assert [loss.what for loss in relay.losses] == ["the finish reason"]


@SETUPS
def test_a_number_arrives_as_text(fields, guards):
    frames = [chunk(content="It is "), chunk(content=12), chunk(content="."), chunk("stop")]
    client = ask("openai_chat", True, **fields)
    _, reply = hop("openai_chat", frames, client=client, requirements=guards)
    assert read_with_sdk("openai_chat", reply) == ("It is 12.", [])


@pytest.mark.parametrize("fields", [{}, {"stop_sequences": ["never"]}])
def test_a_raw_line_break_in_claudes_arguments_is_escaped(fields):
    [case] = [c for c in HARD_CASES if "anthropic/control-characters" in c["file"]]
    relay, written = writes(ask("anthropic", True, **fields), "anthropic", [body_of(case)])
    assert read_with_sdk("anthropic", b"".join(written))[1] == [
        ("save", {"body": "if ok:\n\tgo()"})
    ]
    assert relay.losses


@pytest.mark.parametrize("guards", [[], [Forbid("never")]])
def test_events_with_no_index_get_theirs(guards):
    frames = text_stream("openai_responses", "a", "b", "c", "d")
    part = {"type": "output_text", "text": ""}
    frames.insert(2, {"type": "response.content_part.added", "item_id": "msg_1", "part": part})
    for at, frame in enumerate(frames):
        frame["sequence_number"] = at
        frame.pop("output_index", None)
        frame.pop("content_index", None)
    relay, reply = hop("openai_responses", frames, requirements=guards)
    assert read_with_sdk("openai_responses", reply) == ("abcd", [])
    assert len(relay.losses) == 1


@pytest.mark.parametrize("guards", [[], [Forbid("never")]])
def test_a_final_frame_that_comes_again_leaves_once(guards):
    part = {"functionCall": {"name": "tide", "args": {"port": "Brest"}}}
    last = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    relay, reply = hop("gemini", [last, last], requirements=guards)
    assert read_with_sdk("gemini", reply) == ("", ONE) and relay.losses
    frames = [chunk(content="a"), *[chunk("stop", content="b")] * 2]
    relay, reply = hop("openai_chat", frames, requirements=guards)
    assert read_with_sdk("openai_chat", reply) == ("ab", []) and relay.losses


@pytest.mark.parametrize("name", ["", "chunk"])
@pytest.mark.parametrize("space", ["", " ", "\n", "\r\n"])
@pytest.mark.parametrize("text", ["a", "a function", "é\n"])
def test_a_chunk_of_text_is_framed_as_any_other_frame(name, space, text):
    data = (
        '{"choices":[{"delta":' + space + json.dumps({"content": text}).replace(": ", ":") + "}]}"
    )
    frame = FrameDelta("openai_chat", data, name)
    assert ChatFormat().carried(frame) == StreamFormat.carried(ChatFormat(), frame)
