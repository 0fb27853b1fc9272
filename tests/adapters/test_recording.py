import json
import time

import pytest
from msgspec.structs import replace

from lmwire import Config, TransportError
from lmwire_adapters import Head, Record, Replay, Retry, stream_sync
from lmwire_adapters.recording.recognise import recognise
from tests.adapters.fakes import Scripted, consume
from tests.inputs import STREAMS
from tests.support import HARD_CASES, RECORDINGS, REQUEST, ROOT, chat_reads, each_case, sliced

STORED = ROOT / "tests" / "adapters" / "format-1.jsonl"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "answer.jsonl"


@pytest.mark.parametrize("dialect", STREAMS)
def test_record_then_replay(backend, dialect, file):
    source = Scripted(sliced(b"".join(STREAMS[dialect](["潮", "é"])), 50))
    source.provider = dialect
    request = replace(REQUEST, config=Config(seed=1))
    live, items = consume(backend, Record(source, file), request=request, events=True)
    again, replayed = consume(backend, Replay(file), request=request, events=True)
    assert (again.response, replayed) == (live.response, items)


def test_a_stored_recording_of_format_1_opens():
    handle, items = consume("sync", Replay(STORED))
    assert (items, handle.response.finish_reason) == (["Low", " tide"], "stop")


def test_streams_replay_in_turn_without_the_attempts_that_were_retried(file):
    file.write_text("an older file")
    source = Record(Scripted([Head(503, {}), b""], chat_reads("a"), chat_reads("b")), file)
    for _ in range(2):
        consume("sync", source, retries=Retry(backoff=0))
    replay = Replay(file)
    assert [consume("sync", replay)[1] for _ in range(3)] == [["a"], ["b"], ["a"]]


def test_streams_may_interleave(file):
    source = Record(Scripted(chat_reads("a", "b"), chat_reads("x", "y")), file)
    with stream_sync(REQUEST, source) as one, stream_sync(REQUEST, source) as two:
        assert list(zip(one, two, strict=True)) == [("a", "x"), ("b", "y")]
    replay = Replay(file)
    assert [consume("sync", replay)[0].response.text for _ in range(2)] == ["ab", "xy"]


def test_a_transport_failure_is_reproduced(backend, file):
    live, _ = consume(backend, Record(Scripted([chat_reads("a")[0], OSError("gone")]), file))
    assert consume(backend, Replay(file))[0].error == live.error


def test_a_crash_leaves_a_usable_file(file):
    with stream_sync(REQUEST, Record(Scripted(chat_reads("a", "b")), file)) as handle:
        next(iter(handle))
        left = file.read_bytes() + b'{"type":"read","n":0,"te'
    text, error = consume("sync", Replay(left))[1]
    assert (text, type(error)) == ("a", TransportError)


def test_the_recorded_pace(monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    consume("sync", Replay(STORED))
    assert waits == []
    consume("sync", Replay(STORED, pace=True))
    assert waits == [json.loads(line)["at"] for line in STORED.read_text().splitlines()[2:]]


def test_a_recording_as_people_save_it():
    saved = b"\xef\xbb\xbf\r\n" + STORED.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip()
    assert consume("sync", Replay(saved))[1] == ["Low", " tide"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b'recording":1', b'recording":2', "format 2"), (b'"status"', b"status", "line 3")],
)
def test_a_recording_that_cannot_be_read_says_why(old, new, message):
    with pytest.raises(ValueError, match=message):
        Replay(STORED.read_bytes().replace(old, new))


def test_a_path_that_cannot_be_written_fails_before_sending(tmp_path):
    source = Scripted(chat_reads("a"))
    with pytest.raises(OSError):
        consume("sync", Record(source, tmp_path / "absent" / "a.jsonl"))
    assert source.opened == 0


@each_case([case for case in HARD_CASES + RECORDINGS if case["expect"].get("outcome") == "done"])
def test_the_dialect_is_recognised(case):
    assert recognise(case["path"].read_bytes()) == case["dialect"]


def test_a_key_that_is_echoed_with_escaped_slashes_is_masked(file):
    source = Scripted([Head(401, {}), rb'{"error": "bad key abc\/0123456789"}'])
    source.secrets = ["abc/0123456789"]
    consume("sync", Record(source, file))
    assert "0123456789" not in file.read_text()
