import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import anyio
import httpx
import httpx2
import pytest

from lmwire import Forbid, Redact, ToolCallPart
from lmwire_adapters import GuardedTransport
from tests.adapters.fakes import http_server
from tests.adapters.gateway.parties import (
    TEXT,
    WIRES,
    Upstream,
    answer,
    frames,
    is_streamed,
    question,
    read,
)
from tests.core.server.write_answer.sdks import MESSAGES, ask, client_for, sdk_error

SECRET = answer("The code is 4711.")
DIGITS = r"\d{4}"
each_wire = pytest.mark.parametrize("wire", WIRES)
each_library = pytest.mark.parametrize("library", [httpx, httpx2])


def provider(library, wire, response, seen=None):
    """A mock of the provider that an SDK calls."""

    def reply(request):
        if seen is not None:
            seen.append(request)
        streamed = is_streamed(request.url.path, request.content)
        return library.Response(200, content=b"".join(frames(wire, response, streamed)))

    return library.MockTransport(reply)


def sdk(wire, response=SECRET, seen=None, **options):
    library = httpx if wire == "gemini" else httpx2
    if "source" not in options:
        options["transport"] = provider(library, wire, response, seen)
    return client_for(
        wire, "http://127.0.0.1", library.Client(transport=GuardedTransport(**options))
    )


@each_wire
def test_an_sdk_is_guarded(wire):
    for streamed in (True, False):
        redacted = sdk(wire, requirements=[Redact(DIGITS)])
        assert ask(wire, redacted, streamed) == ("The code is [redacted].", [])
        with pytest.raises(sdk_error(wire)) as raised:
            ask(wire, sdk(wire, requirements=[Forbid(DIGITS)]), streamed)
        assert "4711" not in str(raised.value)


@each_wire
def test_an_sdk_reaches_a_source_of_any_dialect(wire):
    turn = answer(TEXT, ToolCallPart("c1", "tides", {"port": "Brest"}), finish="tool_call")
    for dialect in WIRES:
        source = Upstream(dialect, turn)
        assert ask(wire, sdk(wire, source=source, model="x")) == (
            TEXT,
            [("tides", {"port": "Brest"})],
        )
        assert source.open_now == 0


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_async_sdks(backend):
    openai, anthropic = pytest.importorskip("openai"), pytest.importorskip("anthropic")

    def options(wire):
        inner = provider(httpx2, wire, SECRET)
        guarded = GuardedTransport(transport=inner, requirements=[Redact(DIGITS, "x")])
        http = httpx2.AsyncClient(transport=guarded)
        return {"api_key": "k", "base_url": "http://127.0.0.1", "http_client": http}

    async def main():
        async with openai.AsyncOpenAI(**options("openai_responses")) as client:
            assert (
                await client.responses.create(model="m", input="hi")
            ).output_text == "The code is x."
        async with anthropic.AsyncAnthropic(**options("anthropic")) as client:
            async with client.messages.stream(model="m", messages=MESSAGES, max_tokens=9) as stream:
                assert await stream.get_final_text() == "The code is x."

    anyio.run(main, backend=backend)


@each_library
def test_the_request_goes_where_it_was_sent_as_it_was(library):
    seen, (path, body) = [], question("anthropic", new_field=1)
    inner = provider(library, "anthropic", answer(), seen)
    with library.Client(transport=GuardedTransport(transport=inner), timeout=42) as client:
        headers = {"x-api-key": "mine", "x-custom": "kept"}
        reply = client.post(
            f"http://127.0.0.1:1/prefix{path}?beta=true", json=body, headers=headers
        )
    (sent,) = seen
    assert (sent.url, sent.content) == (reply.request.url, reply.request.content)
    assert headers.items() <= dict(sent.headers).items()
    assert sent.extensions["timeout"]["read"] == 42


def test_claude_on_vertex_keeps_its_body():
    seen, body = (
        [],
        {"anthropic_version": "vertex-2023-10-16", "messages": MESSAGES, "max_tokens": 9},
    )
    guarded = GuardedTransport(
        transport=provider(httpx, "anthropic", SECRET, seen), requirements=[Redact(DIGITS)]
    )
    url = "http://127.0.0.1/v1/projects/p/locations/l/publishers/anthropic/models/m@1:rawPredict"
    reply = httpx.Client(transport=guarded).post(url, json=body)
    assert (json.loads(seen[0].content), "[redacted]" in reply.text) == (body, True)


@each_library
@pytest.mark.parametrize("is_async", [False, True])
def test_closing_a_response_closes_the_connection(library, is_async):
    path, body = question("anthropic")

    async def leave(url):
        async with library.AsyncClient(transport=GuardedTransport()) as client:
            async with client.stream("POST", url, json=body) as reply:
                assert reply.status_code == 200
            assert upstream.client_left.wait(10)

    with http_server([*frames("anthropic", answer())[:2], "stall"]) as upstream:
        if is_async:
            anyio.run(leave, upstream.url + path)
            return
        with library.Client(transport=GuardedTransport()) as client:
            with client.stream("POST", upstream.url + path, json=body) as reply:
                assert reply.status_code == 200
            assert upstream.client_left.wait(10)


@each_library
def test_errors_reach_the_sdk_as_they_would_without_it(library):
    path, body = question("openai_chat")

    def post(handler, **options):
        guarded = GuardedTransport(transport=library.MockTransport(handler), **options)
        headers = {"authorization": "Bearer sk-0123456789"}
        return library.Client(transport=guarded).post(
            f"http://127.0.0.1{path}", json=body, headers=headers
        )

    def unreachable(request):
        raise library.ConnectTimeout("no route")

    with pytest.raises(library.ConnectTimeout):
        post(unreachable)
    assert (
        read("openai_chat", post(unreachable, fallbacks=[Upstream("gemini")])).response.text == TEXT
    )
    refusal = {"error": {"message": "bad key sk-0123456789"}}
    reply = post(lambda _: library.Response(401, json=refusal))
    assert (reply.status_code, "bad key" in reply.text, "0123" in reply.text) == (401, True, False)
    cut = b"".join(frames("openai_chat", answer())[:-1])
    assert "error" in post(lambda _: library.Response(200, content=cut)).text


@each_library
def test_other_calls_go_through_unless_they_could_carry_an_unguarded_answer(library):
    def statuses(**options):
        with library.Client(transport=GuardedTransport(**options), base_url=server.url) as client:
            paths = ("/v1/embeddings", "/v1/completions", "/v1/threads/t/messages")
            replies = [client.post(path, json={}) for path in paths]
        assert all(reply.json() for reply in replies)
        return [reply.status_code for reply in replies]

    with http_server(*[[b'{"ok": 1}']] * 4) as server:
        assert statuses() == [200, 200, 200]
        assert statuses(requirements=[Forbid("x")]) == [200, 400, 400]
        assert statuses(source=Upstream("anthropic")) == [400, 400, 400]


def test_only_lookups_go_through_under_the_paths_of_models_and_files():
    origin = httpx.MockTransport(lambda request: httpx.Response(200))
    transport = GuardedTransport(transport=origin, requirements=[Forbid("x")])
    expected = {
        ("GET", "/v1/models"): 200,
        ("GET", "/v1/models/org/m"): 200,
        ("POST", "/v1beta/models/m:countTokens"): 200,
        ("POST", "/v1beta/models/m:embedContent"): 200,
        ("GET", "/v1/files/f"): 200,
        ("POST", "/v1/publishers/mistralai/models/m:rawPredict"): 400,
        ("POST", "/v1beta/models/m:generateAnswer"): 400,
        ("POST", "/models/completions"): 400,
        ("GET", "/v1/files/f/content"): 400,
        ("GET", "/download/v1beta/files/f:download"): 400,
    }
    with httpx.Client(transport=transport, base_url="http://127.0.0.1") as client:
        assert {call: client.request(*call).status_code for call in expected} == expected


AGENT = """
import sys, httpx2
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from lmwire import Redact
from lmwire_adapters import GuardedTransport

for model, provider in [
    (OpenAIChatModel, OpenAIProvider),
    (OpenAIResponsesModel, OpenAIProvider),
    (AnthropicModel, AnthropicProvider),
]:
    http = httpx2.AsyncClient(transport=GuardedTransport(requirements=[Redact(r"\\d{4}")]))
    guarded = provider(api_key="k", base_url=sys.argv[1], http_client=http)
    agent = Agent(model("m", provider=guarded))

    @agent.tool_plain
    def tides(port: str) -> str:
        return "noon at " + port

    print(agent.run_sync("hi").output)
    print(agent.run_stream_sync("hi").get_output())
"""


def test_a_pydantic_ai_agent_is_guarded():
    folder = os.environ.get("LMWIRE_TEST_PYDANTIC_AI")
    if not (folder or find_spec("pydantic_ai")):
        pytest.skip("install pydantic-ai, or set LMWIRE_TEST_PYDANTIC_AI to its folder")
    turn = answer(ToolCallPart("c1", "tides", {"port": "Brest"}), finish="tool_call")
    replies = [
        frames(wire, response, streamed)
        for wire in WIRES[:3]
        for streamed in (False, True)
        for response in (turn, SECRET)
    ]
    packages = Path(folder).glob("lib/*/site-packages") if folder else ()
    variables = {"PYTHONPATH": os.pathsep.join([*map(str, packages), *sys.path])}
    with http_server(*replies) as server:
        command = [sys.executable, "-c", AGENT, server.url]
        printed = subprocess.check_output(command, env=os.environ | variables, text=True)
    assert printed.splitlines() == ["The code is [redacted]."] * 6
    assert repr(server.requests).count("noon at Brest") == 6


def test_importing_the_package_does_not_import_the_servers():
    code = "import json, sys, lmwire_adapters; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"httpx", "anyio", "asyncio"} & set(loaded)
