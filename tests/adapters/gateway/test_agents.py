"""Real coding agents, through `lmwire gateway`. CONTRIBUTING.md says how to run them."""

import json
import os
import re
import subprocess
from base64 import b64encode
from contextlib import ExitStack, contextmanager

import pytest
from msgspec.structs import replace

from lmwire import (
    ContinuationState,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
    Usage,
    get_provider,
    read_request,
)
from tests.adapters.gateway.parties import TEXT, answer, frames
from tests.adapters.gateway.test_outside_clients import folder_of
from tests.adapters.gateway.test_sockets import command
from tests.core.dialects.write_request.wire_rules import assert_valid
from tests.core.server.relay.hops import MODELS, objects
from tests.servers import serving

QUESTION = "When is high tide?"
SHELLS = {"exec_command": "cmd", "Bash": "command", "run_shell_command": "command"}
SIGNATURE_KEYS = ("signature", "thoughtSignature", "encrypted_content")
GOOGLES_STAND_IN = re.compile("skip_thought_signature_validator|c2tpcF90aG91Z2h0.*")


class Host:
    """A provider whose model runs two commands and then answers. It rejects a bad request.

    `busy_at` is the number of results at which it gives a 503.
    """

    def __init__(self, wire, client_wire, busy_at=None):
        self.wire, self.is_translated, self.busy_at = wire, wire != client_wire, busy_at
        self.signature = b64encode(f"signed by {wire}".encode()).decode()
        self.steps, self.rejections, self.last_body = [], [], ""

    async def __call__(self, scope, receive, send):
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message["body"], message.get("more_body")
        try:
            status, reads = self._reply(scope["path"], body)
        except Exception as error:
            self.rejections.append(error)
            status, reads = 400, [b'{"error": {"message": "rejected"}}']
        await send({"type": "http.response.start", "status": status, "headers": []})
        await send({"type": "http.response.body", "body": b"".join(reads)})

    def _reply(self, path, body):
        self._judge(json.loads(body))
        incoming = read_request(self.wire, body, path=path)
        request = incoming.request
        shell = next((tool.name for tool in request.tools if tool.name in SHELLS), None)
        if not request.tools:  # an agent's side question, such as for a title
            return 200, frames(self.wire, answer(), incoming.stream)
        results = [part for each in request.messages for part in each.parts_of(ToolResultPart)]
        if len(results) == self.busy_at:
            return 503, [b'{"error": {"message": "busy"}}']
        self.steps.append(len(results))
        self.last_body = body.decode()
        assert all(f"step-{at}" in str(result.content) for at, result in enumerate(results))
        response = self._respond(request, shell, len(results))
        # Claude Code joins the answers that have one id.
        response = replace(response, id=f"r{len(results)}")
        return 200, frames(self.wire, response, incoming.stream)

    def _respond(self, request, shell, step):
        return self._call(shell, step) if step < 2 else answer()

    def _judge(self, body):
        if self.is_translated:  # an agent's own body has fields that the published schemas lack
            assert_valid(get_provider(self.wire), MODELS[self.wire], body)
        assert "lmwire01" not in str(body)
        for each in objects([body.get(field) for field in ("messages", "input", "contents")]):
            signatures = [each[key] for key in SIGNATURE_KEYS if each.get(key)]
            assert all(s == self.signature or GOOGLES_STAND_IN.fullmatch(s) for s in signatures)
            if "functionCall" in each or each.get("type") in ("thinking", "reasoning"):
                assert signatures

    def _call(self, shell, step):
        thinking_state, call_state = (), ()
        if self.wire == "anthropic":
            data = {"signature": self.signature}
            thinking_state = (ContinuationState("anthropic", "thinking_signature", data),)
        elif self.wire == "openai_responses":
            data = {"id": f"rs_{step}", "encrypted_content": self.signature}
            thinking_state = (ContinuationState("openai", "reasoning_item", data),)
        elif self.wire == "gemini":
            data = {"value": self.signature}
            call_state = (ContinuationState("gemini", "thought_signature", data),)
        thinking = ThinkingPart("I need the shell.", thinking_state)
        call = ToolCallPart(f"call_{step}", shell, {SHELLS[shell]: f"echo step-{step}"}, call_state)
        return answer(thinking, "Let me look.", call, finish="tool_call")


@contextmanager
def gateway(folder, model, first, spare):
    """Runs the command, with `model` on the host `first` and a fallback on `spare`."""
    with ExitStack() as stack:
        config = ""
        for name, host in [(model, first), ("spare", spare)]:
            config += f'[models."{name}"]\nprovider = "{host.wire}"\n'
            config += f'base_url = "{stack.enter_context(serving(host))}"\n'
            config += f'model = "{MODELS[host.wire]}"\n'
            config += 'fallbacks = ["spare"]\n' if host is first else ""
        (file := folder / "gateway.toml").write_text(config)
        process = stack.enter_context(command("--config", str(file)))
        stack.callback(process.terminate)
        yield process.stdout.readline().split()[-1]


def codex(home, url, model):
    (home / "config.toml").write_text(
        f'model = "{model}"\nmodel_provider = "local"\ncheck_for_update_on_startup = false\n'
        "[analytics]\nenabled = false\n"
        f'[model_providers.local]\nname = "local"\nbase_url = "{url}/v1"\nwire_api = "responses"\n'
    )
    return ["codex", "exec", "--skip-git-repo-check", QUESTION], {"CODEX_HOME": str(home)}


def claude_code(home, url, model):
    variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "k"}
    variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    return ["claude", "-p", QUESTION, "--model", model, "--allowedTools", "Bash"], variables


def gemini_cli(home, url, model):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
    }
    (home / ".gemini").mkdir()
    (home / ".gemini" / "settings.json").write_text(json.dumps(settings))
    variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "k"}
    variables["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    return ["gemini", "-m", model, "--yolo", "-p", QUESTION], variables


AGENTS = {
    "CODEX": (codex, "openai_responses", "gpt-5"),
    "CLAUDE_CODE": (claude_code, "anthropic", "claude-sonnet-4-5"),
    "GEMINI_CLI": (gemini_cli, "gemini", "gemini-2.5-pro"),
}


def run_to_the_answer(agent, home, first, spare, *options):
    programs = folder_of(agent) / "node_modules" / ".bin"
    set_up, _, model = AGENTS[agent]
    with gateway(home, model, first, spare) as url:
        (program, *args), variables = set_up(home, url, model)
        done = subprocess.run(
            [programs / program, *options, *args],
            env={"PATH": os.environ["PATH"], "HOME": str(home), **variables},
            cwd=home,
            input="",
            capture_output=True,
            text=True,
            timeout=200,
        )
    for error in first.rejections + spare.rejections:
        raise error
    assert (done.returncode, done.stdout.strip().endswith(TEXT)) == (0, True), done.stderr


@pytest.mark.parametrize(
    ("agent", "wire", "spare_wire"),
    [
        ("CODEX", "openai_responses", None),
        ("CODEX", "openai_responses", "anthropic"),
        ("CODEX", "anthropic", "gemini"),
        ("CODEX", "gemini", "openai_responses"),
        ("CODEX", "openai_chat", None),
        ("CLAUDE_CODE", "anthropic", None),
        ("CLAUDE_CODE", "anthropic", "openai_responses"),
        ("CLAUDE_CODE", "gemini", "anthropic"),
        ("CLAUDE_CODE", "openai_responses", "openai_chat"),
        ("GEMINI_CLI", "gemini", None),
        ("GEMINI_CLI", "gemini", "anthropic"),
        ("GEMINI_CLI", "anthropic", "openai_chat"),
        ("GEMINI_CLI", "openai_responses", "gemini"),
    ],
)
def test_an_agent_finishes_a_tool_loop(agent, wire, spare_wire, tmp_path):
    """If there is a spare host, that takes the turn in the middle."""
    _, client_wire, _ = AGENTS[agent]
    first = Host(wire, client_wire, busy_at=1 if spare_wire else None)
    spare = Host(spare_wire or wire, client_wire)
    run_to_the_answer(agent, tmp_path, first, spare)
    assert (first.steps, spare.steps) == (([0, 2], [1]) if spare_wire else ([0, 1, 2], []))
    assert (first.signature in first.last_body) == (wire != "openai_chat")


class Summariser(Host):
    """Its model runs one command, and answers once it has been given a summary of that."""

    def _respond(self, request, shell, step):
        if "THE SUMMARY" in self.last_body:
            return answer()
        if shell:
            return replace(self._call(shell, step), usage=Usage(900_000, 5))
        call = ToolCallPart("call_9", request.tools[0].name, {"encrypted_content": "THE SUMMARY"})
        return answer(call, finish="tool_call")


@pytest.mark.parametrize("wire", ["anthropic", "gemini"])
def test_codex_has_its_conversation_compacted_by_another_provider(wire, tmp_path):
    """It asks the server for that if its provider is called OpenAI."""
    host = Summariser(wire, "openai_responses")
    as_openai = "-c", 'model_providers.local.name="OpenAI"'
    limit = "-c", "model_auto_compact_token_limit=100000"
    run_to_the_answer("CODEX", tmp_path, host, Host(wire, "openai_responses"), *as_openai, *limit)
    assert host.steps == [0, 1, 0]
