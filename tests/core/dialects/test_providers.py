import json
from importlib.metadata import entry_points

import pytest

from lmwire import Message, Request, StreamMachine
from lmwire.dialects import providers
from lmwire.dialects.prepare import prepare
from lmwire.dialects.provider import Provider, Quirks
from lmwire.dialects.providers import get_provider, provider_names, register_provider
from lmwire.dialects.registry import BUILT_IN, Dialect, get_dialect
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import UnsupportedFeatureError
from tests.support import REQUEST, ROOT

PLUGINS = entry_points(group="lmwire.dialects").names  # such as the manual's example, if installed


@pytest.mark.parametrize("name", [name for name in provider_names() if name not in PLUGINS])
def test_every_row_prepares_reads_and_is_documented(name):
    row = get_provider(name)
    assert prepare(name, REQUEST).path.startswith("/")
    assert StreamMachine(name, REQUEST).start()
    assert row in {row}
    assert f"`{name}`" in (ROOT / "docs" / "providers.md").read_text("utf-8")


def test_names():
    assert [get_provider(name).dialect for name in BUILT_IN] == list(BUILT_IN)
    assert get_provider("openai").dialect == "openai_responses"
    assert get_provider("llama.cpp") is get_provider("llama_cpp")
    assert get_provider("lm_studio") is get_provider("lmstudio")
    with pytest.raises(ValueError, match=r"'grok'.*groq.*xai"):
        get_provider("grok")


def test_a_row_of_ones_own(monkeypatch):
    monkeypatch.setattr(providers, "_PROVIDERS", {})
    quirks = Quirks(fields={"top_k": "sampler.k", "seed": None}, stream_usage=False)
    register_provider(Provider("mine", "openai_chat", headers={"X-Team": "a"}, quirks=quirks))
    prepared = prepare("mine", Request("m", [Message.user("hi")], config=Config(top_k=3, seed=1)))
    assert json.loads(prepared.body).keys() == {"model", "stream", "messages", "sampler"}
    assert [(a.field, a.action) for a in prepared.adaptations] == [("config.seed", "dropped")]
    assert prepared.headers["x-team"] == "a"
    with pytest.raises(ValueError, match="unknown dialect 'chat'"):
        register_provider(Provider("other", "chat"))


def with_writer(monkeypatch, write_request):
    dialect = Dialect("mine", get_dialect("ollama").reader, write_request=write_request)
    monkeypatch.setitem(prepare.__globals__, "get_dialect", lambda name: dialect)
    return Provider("mine", "mine")


def test_a_dialect_that_only_reads(monkeypatch):
    with pytest.raises(UnsupportedFeatureError, match="only reads"):
        prepare(with_writer(monkeypatch, None), REQUEST)


def test_a_dialect_cannot_lose_a_setting_unseen(monkeypatch):
    row = with_writer(monkeypatch, lambda draft: draft.copy({"seed": "options.seed"}))
    prepared = prepare(row, Request("m", REQUEST.messages, config=Config(seed=0, top_k=1)))
    assert prepared.body == b'{"options":{"seed":0}}'
    assert [a.field for a in prepared.adaptations] == ["config.top_k"]
    shaped = Config(response_format={"type": "json_object"})
    with pytest.raises(UnsupportedFeatureError, match="response_format"):
        prepare(row, Request("m", REQUEST.messages, config=shaped))
