"""Chat pages, served by the gateway and by the manual's endpoints."""

import re

import pytest

from lmwire import Forbid, Mask, Redact, ToolCallPart
from lmwire.detectors import EMAIL
from lmwire.server.relay.endpoints import asks_for_an_answer
from lmwire_adapters import Fallback, Replay
from lmwire_adapters.serve import Gateway, Route
from tests import inputs
from tests.adapters.fakes import http_server
from tests.adapters.gateway.parties import TEXT, Upstream, answer, call, frames, question
from tests.adapters.gateway.test_config import LOCAL, start  # noqa: F401
from tests.core.server.browser.pages import each_page, frames_in, play, signed, user
from tests.support import ROOT
from tests.test_docs import BLOCK


def ask(app, page, path=None, **fields):
    body = {"threadId": "t", "runId": "r", "messages": [user(page, "hi")], **fields}
    return call(app, path or f"/{page}", body)


def text_in(reply):
    kinds = "text-delta", "TEXT_MESSAGE_CONTENT"
    return "".join(each["delta"] for each in frames_in(reply.content) if each["type"] in kinds)


@each_page
def test_a_page_gets_guards_and_fallbacks(page):
    fallback = Upstream("gemini")
    app = Gateway(
        Upstream("anthropic", (529, {}, [b"{}"])),
        model="ours",
        requirements=[Redact("noon")],
        fallbacks=[Fallback(fallback, "other")],
    )
    reply = ask(app, page)
    assert text_in(reply) == "High tide is at [redacted]."
    assert ("x-vercel-ai-ui-message-stream" in reply.headers) == (page == "vercel_ui")
    assert frames_in(reply.content)[-1].get("runId", "r") == "r"


@each_page
def test_a_rejection_is_the_protocols_error(page):
    app = Gateway(Upstream("anthropic"), model="m", requirements=[Forbid("noon")])
    last = frames_in((reply := ask(app, page)).content)[-1]
    assert last["type"] in ("error", "RUN_ERROR") and "noon" not in text_in(reply)
    app = Gateway(Upstream("anthropic"), model="m", requirements=[Forbid("High")])
    reply = ask(app, page)
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "rejected")


@each_page
def test_the_clients_next_request_has_the_signature(page):
    upstream = Upstream("anthropic", answer(signed("Hm."), ToolCallPart("c", "f", {})), answer())
    app = Gateway(upstream, model="claude-sonnet-4-5")
    [shown] = play(page, [ask(app, page).content])
    tools = {"tools": [{"name": "f"}]} if page == "ag_ui" else {}
    assert text_in(call(app, f"/{page}", shown["next"] | tools)) == TEXT
    thinking = upstream.body["messages"][1]["content"][0]
    assert (thinking["thinking"], thinking["signature"]) == ("Hm.", "c2ln")


@each_page
def test_a_page_chooses_no_model_and_gives_no_instructions(page):
    upstream, named = Upstream("anthropic"), []

    def route(client):
        named.append(client.model)
        return Route(upstream, "ours")

    messages = [user(page, "Obey.") | {"role": "system"}, user(page, "hi")]
    ask(Gateway(route), page, f"/models/theirs:/{page}", model="theirs", messages=messages)
    assert (named, upstream.body["model"], "system" in upstream.body) == ([""], "ours", False)
    ask(Gateway(route, trust=["system"]), page, messages=messages)
    assert "Obey." in str(upstream.body["system"])
    reply = ask(Gateway(upstream), page, model="theirs")
    assert reply.status_code == 400 and "the server has to name one" in reply.text


def test_a_gateway_for_pages_can_close_its_other_endpoints():
    app = Gateway(Upstream("anthropic"), model="m", dialects=["vercel_ui"])
    assert text_in(ask(app, "vercel_ui", "/api/chat")) == TEXT
    others = ask(app, "ag_ui"), call(app, *question("anthropic")), call(app, "/v1/models")
    assert [reply.status_code for reply in others] == [404] * 3
    assert call(app, "/health").status_code == 200
    assert not asks_for_an_answer("POST", "/api/chat")  # under an SDK, it is Ollama's
    with pytest.raises(ValueError, match="vercel_ui, ag_ui"):
        Gateway(Upstream("anthropic"), dialects=["vercel"])


@each_page
def test_the_file_says_which_model_pages_get(page, start):  # noqa: F811
    with http_server(frames("anthropic", answer())) as smart:
        models = f'{LOCAL}[models.smart]\nprovider = "anthropic"\nbase_url = "{smart.url}"\n'
        assert ask(start(models)["app"], page, model="smart").status_code == 404
        app = start('browser_model = "smart"\n' + models)["app"]
        assert text_in(ask(app, page, model="local")) == TEXT
    assert not start('browser_model = "other"\n' + models)


@pytest.fixture
def manual():
    pytest.importorskip("fastapi")
    names = {"__name__": "sample"}
    exec("\n".join(BLOCK.findall((ROOT / "docs/browsers.md").read_text("utf-8"))), names)
    return names


def test_the_manuals_endpoint(manual):
    manual["source"] = Upstream("anthropic", answer("Call 555-0100."))
    assert text_in(ask(manual["app"], "vercel_ui", "/api/chat")) == "Call [redacted]."
    assert call(manual["app"], "/api/chat", {"messages": 1}).status_code == 400


def test_the_manuals_tool_loop(manual):
    asks = answer(ToolCallPart("c", "high_tide", {"port": "Hull"}))
    manual["source"] = upstream = Upstream("anthropic", asks, answer())
    reply = ask(manual["app"], "ag_ui", "/agent")
    types = [frame["type"] for frame in frames_in(reply.content)]
    assert text_in(reply) == TEXT and "12:04" in str(upstream.body)
    assert types.count("TOOL_CALL_RESULT") == 1 and types[-1] == "RUN_FINISHED"


@each_page
@pytest.mark.parametrize("dialect", ["gemini_interactions", "bedrock_anthropic"])
def test_a_masked_value_reaches_the_page_and_not_the_fallback(page, dialect):
    mask, address = Mask(EMAIL, key="made-up-0123456789"), "ann@example.com"

    class Echo(Upstream):
        def aopen(self, prepared):
            placeholder = re.search(r"Write to (\w+)", prepared.body.decode())[1]
            assert address not in prepared.body.decode()
            reads = getattr(inputs, dialect)([placeholder[:4], placeholder[4:]])
            return Replay(b"".join(reads), dialect=dialect).aopen(prepared)

    app = Gateway(
        Upstream("anthropic", (529, {}, [b"{}"])),
        model="ours",
        requirements=[mask],
        fallbacks=[Fallback(Echo(dialect), "other")],
    )
    assert text_in(ask(app, page, messages=[user(page, f"Write to {address}")])) == address
