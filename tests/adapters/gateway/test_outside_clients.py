"""Other people's strict clients, against the gateway. CONTRIBUTING.md says how to run them."""

import json
import os
import shutil
import subprocess
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import pytest

from lmwire import (
    Config,
    ContinuationState,
    Message,
    Request,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
    read_request,
)
from lmwire_adapters import Gateway, stream_sync
from lmwire_adapters.httpx import HttpxSource
from tests.adapters.gateway.parties import TEXT, WIRES, Upstream, answer, frames, is_streamed
from tests.servers import serving

SIGNATURE = "c2lnbmVk"
STATE = {
    "anthropic": ContinuationState("anthropic", "thinking_signature", {"signature": SIGNATURE}),
    "gemini": ContinuationState("gemini", "thought_signature", {"value": SIGNATURE}),
}


class Model(Upstream):
    """Calls a tool if the request has one that it knows, and answers once it has the result."""

    def __init__(self, provider, calls):
        super().__init__(provider)
        self.calls, self.results = calls, []

    @contextmanager
    def open(self, prepared):
        request = read_request(self.provider, prepared.body, path=prepared.path).request
        parts = [part for message in request.messages for part in message.parts]
        results = [part for part in parts if isinstance(part, ToolResultPart)]
        names = [tool.name for tool in request.tools if tool.name in self.calls]
        self.results += [(result, prepared.body) for result in results]
        said = self._call(names[0]) if names and not results else answer()
        streamed = is_streamed(prepared.path, prepared.body)
        # A Responses client gets its upstream's own echo of the settings.
        self.replies = [(200, {}, frames(self.provider, said, streamed, config=request.config))]
        with super().open(prepared) as opened:
            yield opened

    def _call(self, name):
        state = {self.provider: (STATE[self.provider],)} if self.provider in STATE else {}
        thinking = ThinkingPart("I need the tool.", state.get("anthropic", ()))
        call = ToolCallPart("call_1", name, self.calls[name], state.get("gemini", ()))
        return answer(thinking, "Let me look.", call, finish="tool_call")


def folder_of(name):
    if not (folder := os.environ.get(f"LMWIRE_TEST_{name}")):
        pytest.skip(f"set LMWIRE_TEST_{name} to the folder where it is installed")
    return Path(folder)


def llm_comply(upstream, *formats):
    """The errors of each check that fails. Compaction is not served."""
    if not (program := shutil.which("llm-comply", path=sysconfig.get_path("scripts"))):
        pytest.skip("llm-comply is not installed")
    failed = {}
    with serving(Gateway(upstream)) as url:
        for format in formats:
            base_url = url if format == "google-genai" else f"{url}/v1"
            command = [program, "-u", base_url, "-k", "k", "-m", "gpt-5", "--format", format]
            printed = subprocess.run([*command, "--json"], capture_output=True).stdout
            results = json.loads(printed)["results"]
            assert sum(result["status"] == "passed" for result in results) >= 5
            for result in results:
                if result["status"] == "failed" and "compact" not in result["id"]:
                    failed[format, result["id"]] = result["errors"]
    return failed


@pytest.mark.parametrize("provider", WIRES)
def test_llm_comply(provider):
    model = Model(provider, {"get_weather": {"location": "Brest"}})
    assert llm_comply(model, "open-responses", "openai-chat", "anthropic", "google-genai") == {}


def test_llm_comply_finds_nothing_in_streamed_thinking_but_two_names_that_it_lacks():
    """Its own schema requires these names, and its table of events has two others instead."""
    call = ToolCallPart("call_1", "get_weather", {"location": "Brest"})
    thinker = Upstream("openai_chat", answer(ThinkingPart("Hm."), TEXT, call, finish="tool_call"))
    errors = {
        error for errors in llm_comply(thinker, "open-responses").values() for error in errors
    }
    unknown = "unknown SSE event type: response.reasoning_summary_text"
    assert errors <= {f"{unknown}.delta", f"{unknown}.done"}


@pytest.mark.parametrize("options", [{"store": False}, {}])
@pytest.mark.parametrize("provider", ["anthropic", "gemini", "openai_chat"])
def test_the_vercel_ai_sdk_runs_a_tool_loop_on_every_wire(provider, options):
    model = Model(provider, {"tides": {"port": "Brest"}})
    folder = folder_of("VERCEL")
    with serving(Gateway(model)) as url:
        printed = subprocess.check_output(
            ["node", "--input-type=module"],
            input=Path(__file__).with_name("vercel.mjs").read_text("utf-8"),
            env=os.environ | {"GATEWAY": url, "OPENAI_OPTIONS": json.dumps(options)},
            cwd=folder,
            text=True,
        )
    assert list(map(json.loads, printed.splitlines())) == [[TEXT, "stop", 10]] * 8
    if provider in STATE:  # by default its Responses client sends only the ids of earlier items
        signed = [SIGNATURE.encode() in body for _, body in model.results]
        assert signed.count(True) == (8 if options else 6)


@pytest.mark.parametrize("wire", WIRES)
def test_a_conversation_with_a_real_server(wire):
    if not (address := os.environ.get("LMWIRE_LOCAL_MODEL")):
        pytest.skip("LMWIRE_LOCAL_MODEL names no local server")
    upstream = HttpxSource("llama_cpp", base_url=f"{address}/v1")
    messages, config = [], Config(max_tokens=10, temperature=0)
    with serving(Gateway(upstream)) as url:
        base_url = f"{url}/v1" if wire.startswith("openai") else url
        with HttpxSource(wire, base_url=base_url) as gateway:
            for country, capital in [("France", "Paris"), ("Italy", "Rome")]:
                messages.append(Message.user(f"What is the capital of {country}?"))
                with stream_sync(Request("m", messages, config=config), gateway) as stream:
                    messages.append(stream.finish().message)
                assert capital in stream.response.text
