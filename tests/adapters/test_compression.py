"""Content encodings, which are undone a bounded piece at a time."""

import gzip
import tracemalloc
import zlib

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmwire import Forbid, Limits, StreamCleanupWarning
from lmwire_adapters import Head, Record, Replay
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.sources.compression import decompressed
from lmwire_adapters.urllib3 import Urllib3Source
from tests.adapters.fakes import consume, http_server
from tests.support import chat_reads, sliced

BODY = b"".join(chat_reads("Low", " tide"))
PACKERS = [
    ("gzip", gzip.compress),
    ("GZIP, identity", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("utf-8", bytes),
]


@pytest.fixture(
    params=[
        ("sync", HttpxSource),
        ("asyncio", HttpxSource),
        ("asyncio", AiohttpSource),
        ("sync", Urllib3Source),
    ]
)
def ask(request):
    backend, make = request.param

    def ask(encoding, *reads, wrap=lambda source: source, **options):
        with http_server([Head(200, {"content-encoding": encoding}), *reads]) as server:
            source = wrap(make("vllm", base_url=server.url))
            handle, _ = consume(backend, source, retries=0, **options)
        assert server.requests[0][1]["accept-encoding"] == "gzip, deflate"
        return handle

    return ask


@given(st.sampled_from(PACKERS), st.sampled_from([0, 1, 65_536, 131_073]), st.integers(1, 400))
def test_any_slicing_gives_the_same_bytes(packer, length, size):
    (encoding, pack), data = packer, (BODY * 2000)[:length]
    pieces = list(decompressed({"content-encoding": encoding}, iter(sliced(pack(data), size))))
    assert b"".join(pieces) == data and all(len(piece) <= 65_536 for piece in pieces)


def test_a_small_body_cannot_take_much_memory(ask):
    bomb = gzip.compress(b"data: ") + gzip.compress(b" " * (1 << 20)) * 200
    ask("gzip", gzip.compress(BODY))  # so that imports are not counted
    tracemalloc.start()
    try:
        handle = ask("gzip", bomb, limits=Limits(frame_bytes=1 << 20))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert handle.state == "failed" and peak < 10 << 20


@pytest.mark.parametrize("encoding", ["br", "zstd", "gzip, gzip"])
def test_an_encoding_that_was_not_offered_is_named(ask, encoding):
    error = ask(encoding, b"\1\2\3").error
    assert f"encoded as {encoding}" in error.message and not error.retryable


def test_a_damaged_body_is_a_transport_failure(ask):
    assert ask("gzip", b"not gzip").error.code == "transport"


def altered(wbits):
    """Stored blocks hold the text as it is, so only the checksum shows a change to it."""
    return zlib.compress(BODY, 0, wbits).replace(b"Low", b"Lol")


@pytest.mark.parametrize(
    ("encoding", "wbits", "late"), [("gzip", 31, 8), ("gzip", 31, 5), ("deflate", 15, 4)]
)
@pytest.mark.parametrize("requirements", [[], [Forbid("ebb")]])
def test_a_checksum_that_fails_after_the_terminator(ask, encoding, wbits, late, requirements):
    body = altered(wbits)
    error = ask(encoding, body[:-late], 0.02, body[-late:], requirements=requirements).error
    assert (error.code, error.retryable) == ("transport", True) and "damaged" in error.message


def test_a_checksum_is_waited_for_longer_than_a_plain_bodys_end(ask):
    body = altered(31)
    assert "damaged" in ask("gzip", body[:-8], 0.5, body[-8:]).error.message


def test_damaged_text_is_no_partial(ask):
    body = altered(31)
    assert ask("gzip", body[:-8], 0.02, body[-8:]).error.partial is None


def test_a_body_that_ends_before_its_checksum_is_not_trusted(ask):
    assert "before its checksum" in ask("gzip", altered(31)[:-8]).error.message


def test_a_server_may_flush_and_never_close_its_compressor(ask):
    compressor = zlib.compressobj(wbits=31)
    body = compressor.compress(BODY) + compressor.flush(zlib.Z_SYNC_FLUSH)
    assert ask("gzip", body[:-2], body[-2:]).response.text == "Low tide"


def test_padding_after_a_good_checksum_harms_nothing(ask):
    with pytest.warns(StreamCleanupWarning):
        assert ask("gzip", gzip.compress(BODY), b"\0\0\0\0").response.text == "Low tide"


def test_a_recorded_checksum_failure_replays_as_one(ask, tmp_path):
    body, file = altered(31), tmp_path / "damaged.jsonl"
    live = ask("gzip", body[:-8], 0.02, body[-8:], wrap=lambda source: Record(source, file))
    replayed, _ = consume("sync", Replay(file))
    assert replayed.error.message == live.error.message


def test_a_body_that_a_hook_has_read_is_decoded_once():
    with (
        http_server([Head(200, {"content-encoding": "gzip"}), gzip.compress(BODY)]) as server,
        httpx.Client(event_hooks={"response": [httpx.Response.read]}) as client,
    ):
        source = HttpxSource("vllm", base_url=server.url, client=client)
        assert consume("sync", source)[1] == ["Low", " tide"]
