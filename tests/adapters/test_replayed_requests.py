"""Replay builds each request as a live source would, though it sends nothing."""

import pytest

from lmwire import (
    Config,
    ImagePart,
    Message,
    Provider,
    Request,
    UnsupportedFeatureError,
    VideoPart,
    prepare,
)
from lmwire_adapters import Record, Replay
from tests.adapters.fakes import Scripted, consume
from tests.support import chat_reads

BODY = b"".join(chat_reads("Low"))
ASKING = Request("gpt-5", [Message.user("Tide?")], config=Config(max_tokens=9, top_k=3))


def recording(tmp_path, provider, *answers):
    source = Scripted(*map(chat_reads, answers))
    source.provider = provider
    record = Record(source, tmp_path / "tides.jsonl")
    for _ in answers:
        consume("sync", record, request=ASKING)
    return tmp_path / "tides.jsonl"


def sent(prepared):
    return prepared.path, prepared.headers, prepared.body, prepared.adaptations


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("name", ["openai_chat", "anthropic", "gemini", "bedrock", "groq"])
def test_a_saved_body_gets_the_request_of_its_dialect(name, streamed):
    live = prepare(name, ASKING, stream=streamed)
    assert sent(Replay(BODY, name).prepare(ASKING, streamed)) == sent(live)


def test_a_recording_gets_the_request_of_its_provider_unless_another_is_named(tmp_path):
    file = recording(tmp_path, "vllm", "Low")
    vllm, groq = prepare("vllm", ASKING), prepare("groq", ASKING)
    assert sent(Replay(file).prepare(ASKING, True)) == sent(vllm)
    assert Replay(file, "groq").prepare(ASKING, True).body == groq.body != vllm.body


def test_a_provider_that_is_unknown_here_gives_way_to_its_dialect(tmp_path):
    file = recording(tmp_path, Provider("in_house", "openai_chat"), "Low")
    assert Replay(file).prepare(ASKING, True).body == prepare("openai_chat", ASKING).body


def test_a_refused_request_takes_no_exchange(backend, tmp_path):
    replay = Replay(recording(tmp_path, "openai_chat", "Low", "High"))
    video = Request("gpt-5", [Message.user(VideoPart(url="https://example.com/tide.mp4"))])
    with pytest.raises(UnsupportedFeatureError):
        consume(backend, replay, request=video)
    assert [consume(backend, replay)[1] for _ in range(3)] == [["Low"], ["High"], ["Low"]]


def test_media_given_by_path_is_read(tmp_path):
    (tmp_path / "tide.png").write_bytes(b"tide")
    request = Request("gpt-5", [Message.user(ImagePart(path=str(tmp_path / "tide.png")))])
    assert b"dGlkZQ==" in Replay(BODY).prepare(request, True).body
