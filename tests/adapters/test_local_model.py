"""Against a real llama.cpp server, whose address is in LMWIRE_LOCAL_MODEL (CONTRIBUTING.md)."""

import os

import pytest

from lmwire import Config, ContextLengthError, FunctionTool, Message, Request
from lmwire_adapters import Record, Replay
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from tests.adapters.fakes import consume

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


def worked_example(city):
    """So small a model calls a tool only once it has been shown how."""
    call = f'<tool_call>{{"name": "weather", "arguments": {{"city": "{city}"}}}}</tool_call>'
    return [Message.user(f"What is the weather in {city}?"), Message.assistant(call)]


def test_a_tool_loop(source):
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [FunctionTool("weather", "Today's weather in a city.", city)]
    messages = [*worked_example("Rome"), *worked_example("Oslo")]
    messages.append(Message.user("What is the weather in Paris?"))
    for choice in ("required", "none"):
        config = Config(temperature=0, max_tokens=60, tool_choice=choice)
        request = Request("smol", messages, tools=tools, config=config)
        response = consume("asyncio", source, request=request)[0].response
        messages.append(response.message)
        if calls := response.tool_calls:
            messages.append(Message.tool({call.id: "It is sunny in Paris." for call in calls}))
    asked, results, answered = messages[5:8]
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
