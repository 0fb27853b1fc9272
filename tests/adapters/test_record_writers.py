"""Record with several writers, with stand-in keys, and on a full disk."""

import multiprocessing
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmwire import Message, Request
from lmwire_adapters import Head, Record, Replay, stream_sync
from lmwire_adapters.recording.masking import Masker
from tests.adapters.fakes import Scripted, consume
from tests.support import REQUEST, chat_reads, sliced, sse

KEY = "sk-test-0123456789abcdef"
posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs fork or resource limits")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "answer.jsonl"


def replayed(file):
    replay = Replay(file)
    handles = [consume("sync", replay)[0] for _ in replay.exchanges]
    return [handle.error.code if handle.error else handle.response.text for handle in handles]


def saying(*texts):
    return Scripted(chat_reads(*texts))


def test_a_new_record_replaces_an_older_recording(file):
    for text in "ab":
        consume("sync", Record(saying(text), file))
    assert replayed(file) == ["b"]


def test_a_new_record_does_not_replace_a_stream_that_is_being_written(file):
    with stream_sync(REQUEST, Record(saying("a", "b"), file)) as first:
        next(iter(first))
        consume("sync", Record(saying("x", "y"), file))
        first.finish()
    assert replayed(file) == ["ab", "xy"]


def test_records_in_threads_share_a_file(file):
    consume("sync", Record(saying("older"), file))
    records = [Record(saying(*[letter] * 50), file) for letter in "abcdefgh"]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda record: consume("sync", record), records * 3))
    assert sorted(replayed(file)) == sorted([letter * 50 for letter in "abcdefgh"] * 3)


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_share_one_record(file):
    def work(letter):
        source.attempts = [chat_reads(*[letter] * 200)]
        consume("sync", record)

    consume("sync", Record(saying("older"), file))
    record = Record(source := saying(), file)
    for letters in ("abc", "d"):  # the last begins when the others have finished
        context = multiprocessing.get_context("fork")
        workers = [context.Process(target=work, args=(letter,)) for letter in letters]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(20)
    assert sorted(replayed(file)) == [letter * 200 for letter in "abcd"]


@posix
@pytest.mark.parametrize("room", [0, 10, 400, 700])
def test_a_failed_write_costs_one_streams_recording_and_nothing_else(file, room):
    import resource

    record = Record(Scripted(*(chat_reads(*[letter] * 9) for letter in "abc")), file)
    consume("sync", record)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (file.stat().st_size + room, usual[1]))
    try:
        with pytest.warns(RuntimeWarning, match="not recorded whole"):
            live, _ = consume("sync", record)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        signal.signal(signal.SIGXFSZ, handler)
    consume("sync", record)
    assert live.response.text == "b" * 9 and isinstance(record.error, OSError)
    assert [text for text in replayed(file) if text != "transport"] == ["a" * 9, "c" * 9]


@pytest.mark.parametrize(
    "key", ["anything", "not-needed", "sk-no-key-required", "Placeholder", "12345678", "provider"]
)
def test_a_stand_in_key_is_masked_in_errors_alone(file, key):
    text, error = f"Is there {key} else?", sse({"error": {"message": f"bad key {key}!"}})
    source = Scripted(chat_reads(text), [chat_reads(text)[0] + error], [Head(401, {}), error])
    source.secrets, record = [key], Record(source, file)
    for _ in range(3):
        consume("sync", record, request=Request("m", [Message.user(text)]), retries=0)
    replay = Replay(file)
    assert replay.exchanges[0].request.body["messages"][0]["content"] == text
    assert [consume("sync", replay)[1][0] for _ in range(2)] == [text, text]
    assert file.read_text().count("bad key [key]!") == 2


def test_a_real_key_is_masked_in_the_prompt_and_the_answer(file):
    source = saying(f"It is {KEY}.")
    source.secrets = [KEY]
    consume("sync", Record(source, file), request=Request("m", [Message.user(KEY)]))
    assert KEY not in file.read_text() and replayed(file) == ["It is [key]."]


@given(st.integers(1, 80))
def test_masking_does_not_depend_on_the_slicing(size):
    body = b'sk-sk-test %s anything {"error": "anything %s"} sk-' % (KEY.encode(), KEY.encode())
    masker = Masker([KEY, "anything"])
    masked = b"".join(map(masker.feed, sliced(body, size))) + masker.flush()
    assert masked == b'sk-sk-test [key] anything {"error": "[key] [key]"} sk-'
