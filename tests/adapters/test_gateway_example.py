"""An OpenAI client, the example gateway and a replayed Anthropic, over sockets."""

import runpy
from contextlib import contextmanager

import pytest

from lmwire import (
    StreamDeltaEvent,
    StreamEndEvent,
    TextDelta,
    UnsupportedFeatureError,
    Usage,
    stream_writer,
)
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.server import ReplayApp
from tests.core.writing.sdks import MESSAGES, ask, client_for
from tests.servers import serving
from tests.support import ROOT

pytest.importorskip("fastapi")
openai = pytest.importorskip("openai")


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    @contextmanager
    def start(*texts, file=None):
        events = [StreamDeltaEvent(TextDelta(text)) for text in texts]
        frames = map(
            stream_writer("anthropic").write, [*events, StreamEndEvent("stop", Usage(1, 2))]
        )
        (answer := tmp_path / "answer").write_bytes(file or b"".join(frames))
        with serving(ReplayApp([answer], "anthropic")) as upstream:
            monkeypatch.setenv("UPSTREAM_URL", upstream)
            monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
            app = runpy.run_path(str(ROOT / "docs" / "examples" / "gateway.py"))["app"]
            with serving(app) as url, client_for("openai_chat", url) as client:
                yield client

    return start


@pytest.mark.parametrize("streamed", [True, False])
def test_an_answer_passes(gateway, streamed):
    with gateway("Hello", " there") as client:
        assert ask("openai_chat", client, streamed) == ("Hello there", [])


def test_a_key_does_not(gateway):
    seen = ""
    with gateway("It is s", "k-" + "a" * 12, "b" * 12, ".") as client:
        with pytest.raises(openai.APIError) as raised:
            for chunk in client.chat.completions.create(model="m", messages=MESSAGES, stream=True):
                seen += chunk.choices[0].delta.content or ""
        with pytest.raises(openai.BadRequestError):
            ask("openai_chat", client, streamed=False)
    assert (seen, raised.value.code) == ("It is ", "rejected")


def test_an_upstream_error_has_its_status(gateway):
    error = b'{"type": "error", "error": {"type": "rate_limit_error", "message": "slow down"}}'
    with gateway(file=error) as client, pytest.raises(openai.RateLimitError, match="slow down"):
        ask("openai_chat", client)


def test_a_request_that_is_refused_unsent_says_why(gateway, monkeypatch):
    def refuse(*args):
        raise UnsupportedFeatureError("it takes no such thing")

    monkeypatch.setattr(HttpxSource, "prepare", refuse, raising=False)
    with gateway("Hello") as client, pytest.raises(openai.BadRequestError, match="no such thing"):
        ask("openai_chat", client)


def test_the_usual_settings_pass(gateway):
    options = {"temperature": 0, "stream": True, "stream_options": {"include_usage": True}}
    with gateway("Hello") as client:
        *_, last = client.chat.completions.create(model="m", messages=MESSAGES, **options)
    assert last.usage.total_tokens == 3


@pytest.mark.parametrize("options", [{"seed": 1}, {"max_tokens": 0}, {"messages": []}])
def test_what_it_cannot_pass_on_is_refused_by_name(gateway, options):
    name = next(iter(options)).removesuffix("s")
    with gateway("Hello") as client, pytest.raises(openai.BadRequestError, match=name):
        client.chat.completions.create(**{"model": "m", "messages": MESSAGES, **options})
