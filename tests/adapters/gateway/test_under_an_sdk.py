"""The manual's recipes, against a server on loopback that stands in for each provider."""

import asyncio

import httpx2
import pytest

from lmwire import Forbid, Redact, ToolCallPart
from lmwire_adapters import GuardedTransport
from tests.adapters.fakes import http_server
from tests.adapters.gateway.parties import WIRES, answer, frames
from tests.support import ROOT
from tests.test_docs import BLOCK

PAGE = (ROOT / "docs/under-an-sdk.md").read_text("utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## "))
PARIS = answer("The capital of France is Paris.")
# The package of each recipe, and its calls: the wire, and whether it streams.
RECIPES = {
    "OpenAI": ("openai", [("openai_responses", False), ("openai_chat", True)]),
    "Anthropic": ("anthropic", [("anthropic", True)] * 2),
    "Google": ("google.genai", [("gemini", False), ("gemini", True)]),
    "pydantic-ai": ("pydantic_ai", [("openai_responses", True), ("openai_responses", False)]),
    "LangChain": ("langchain_openai", [("openai_chat", False)] * 2),
    "openai-agents": ("agents", [("openai_responses", False)] * 2),
}


@pytest.fixture
def follow(monkeypatch):
    """Runs a recipe with a guard that has no source. Returns the requests that the server got."""

    def run(recipe, requirement):
        package, calls = RECIPES[recipe]
        pytest.importorskip(package)
        names = {"httpx2": httpx2, "asyncio": asyncio, "KEY": "k", "MODEL": "m", "QUESTION": "hi"}
        names["GUARDED"] = "The capital of France is [redacted]."
        names["guard"] = GuardedTransport(requirements=[requirement])
        exec("from openai import AsyncOpenAI, OpenAI", names)
        with http_server(*(frames(wire, PARIS, streamed) for wire, streamed in calls)) as server:
            for vendor in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"):
                monkeypatch.setenv(f"{vendor}_BASE_URL", server.url)
            exec(BLOCK.search(SECTIONS[recipe])[1], names)
        return server.requests

    return run


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_guards_its_sync_and_its_async_call(follow, recipe):
    assert len(follow(recipe, Redact("Paris"))) == 2


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_rejection_raises_without_the_match(follow, recipe):
    with pytest.raises(Exception, match="Forbid") as raised:
        follow(recipe, Forbid("Paris"))
    assert "is Paris" not in str(raised.value)


@pytest.mark.parametrize("wire", WIRES[:3])
def test_an_agent_finishes_a_tool_loop(wire):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models import anthropic, openai
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    model, provider = {
        "openai_chat": (openai.OpenAIChatModel, OpenAIProvider),
        "openai_responses": (openai.OpenAIResponsesModel, OpenAIProvider),
        "anthropic": (anthropic.AnthropicModel, AnthropicProvider),
    }[wire]

    def tides(port: str) -> str:
        return "noon at " + port

    async def ask(url):
        async with GuardedTransport(requirements=[Redact("Paris")]).client(
            httpx2.AsyncClient
        ) as http:
            guarded = provider(api_key="k", base_url=url, http_client=http)
            agent = pydantic_ai.Agent(model("m", provider=guarded), tools=[tides])
            async with agent.run_stream("hi") as run:
                return await run.get_output()

    turn = answer(ToolCallPart("c1", "tides", {"port": "Brest"}), finish="tool_call")
    with http_server(frames(wire, turn), frames(wire, PARIS)) as server:
        assert asyncio.run(ask(server.url)) == "The capital of France is [redacted]."
    assert "noon at Brest" in repr(server.requests[1])
