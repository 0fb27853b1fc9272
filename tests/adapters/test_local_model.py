"""Against a real llama.cpp server, whose address is in LMWIRE_LOCAL_MODEL (CONTRIBUTING.md)."""

import asyncio
import os
import runpy

import pytest

from lmwire import Config, ContextLengthError, Message, Request
from lmwire_adapters import Record, Replay
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from tests.adapters.fakes import consume
from tests.support import ROOT

URL = os.environ.get("LMWIRE_LOCAL_MODEL")
pytestmark = pytest.mark.skipif(not URL, reason="LMWIRE_LOCAL_MODEL names no local server")
PATHS = {"openai_chat": "/v1", "openai_responses": "/v1", "anthropic": ""}


@pytest.fixture(params=[HttpxSource, AiohttpSource])
def client(request):
    return request.param


@pytest.fixture(params=PATHS)
def source(request, client):
    return client(request.param, base_url=URL + PATHS[request.param])


def asking(prompt, **settings):
    config = Config(**{"temperature": 0, "max_tokens": 40, **settings})
    return Request("smol", [Message.user(prompt)], config=config)


def test_text_and_its_replay(source, tmp_path):
    request, file = asking("What is the capital of France?"), tmp_path / "answer.jsonl"
    live, texts = consume("asyncio", Record(source, file), request=request)
    assert len(texts) > 1 and "Paris" in live.response.text == "".join(texts)
    assert live.response.usage.input_tokens > 0
    assert consume("sync", Replay(file), request=request)[0].response == live.response


def test_a_tool_loop(source):

    example = runpy.run_path(str(ROOT / "docs" / "examples" / "tool_loop.py"))
    asked, results, answered = asyncio.run(example["converse"](source, "smol"))[5:8]
    assert [(call.name, call.input) for call in asked.parts[-1:]] == [
        ("weather", {"city": "Paris"})
    ]
    assert (results.role, answered.role) == ("tool", "assistant")
    # On its Messages wire llama.cpp ignores tool_choice "none", and this model then calls again.
    assert answered.text or source.provider.name == "anthropic"


def test_a_stop_sequence(source):
    handle, _ = consume(
        "asyncio", source, request=asking("What is the capital of France?", stop="France")
    )
    assert (handle.response.text.strip(), handle.response.finish_reason) == (
        "The capital of",
        "stop",
    )


def test_a_context_overflow(source):
    (error,) = consume("asyncio", source, request=asking("tide " * 3000))[1]
    assert type(error) is ContextLengthError


def test_a_cancellation(source):
    handle, texts = consume(
        "asyncio", source, request=asking("Tell a long story.", max_tokens=1500), take=2
    )
    assert (handle.error.code, handle.full_text) == ("aborted", "".join(texts))
