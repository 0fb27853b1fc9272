"""No client stalls or exhausts the gateway, and an operator can see what it did."""

import json
import logging
import threading

import anyio
import pytest

from lmwire import ChunkCheck, Redact, ThinkingPart, ToolCallPart, Verdict
from lmwire_adapters import Access, Gateway
from lmwire_adapters.server import limits
from tests.adapters.gateway.parties import (
    TEXT,
    WIRES,
    Upstream,
    answer,
    call,
    frames,
    question,
    read,
)
from tests.support import run

each_wire = pytest.mark.parametrize("wire", WIRES)
each_loop = pytest.mark.parametrize("backend", ["asyncio", "trio"])
START = frames("anthropic", answer())[:-1]


@pytest.fixture
def lines(caplog):
    caplog.set_level(logging.INFO, "lmwire.gateway")
    return lambda: [each.getMessage() for each in caplog.records if each.name == "lmwire.gateway"]


class Client:
    """An ASGI client that can stop sending after `body`, or stop reading."""

    def __init__(self, path, body, *, sends_all=True, reads=True):
        path, _, query = path.partition("?")
        self.scope = {"type": "http", "method": "POST", "path": path}
        self.scope |= {"query_string": query.encode(), "headers": [(b"host", b"localhost")]}
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.unsent = [{"type": "http.request", "body": data, "more_body": not sends_all}]
        self.reads, self.status, self.data, self.is_whole = reads, None, b"", False

    async def ask(self, app):
        with anyio.fail_after(20):
            await app(self.scope, self.receive, self.send)
        return self

    async def receive(self):
        return self.unsent.pop() if self.unsent else await anyio.sleep_forever()

    async def send(self, message):
        if "status" in message:
            self.status = message["status"]
        elif not self.reads:
            await anyio.sleep_forever()
        else:
            self.data += message["body"]
            self.is_whole = not message.get("more_body")


def test_health_needs_no_key_and_no_upstream(lines):
    upstream = Upstream("anthropic")
    gateway = Gateway(upstream, models=["m"], access=Access("key"))
    for method in ("GET", "HEAD"):
        probe = call(gateway, "/health", method=method, peer="192.0.2.1", headers={"host": "pod"})
        assert probe.status_code == 200
    assert call(gateway, "/v1/models/health").status_code == 401
    assert call(gateway, "/health", {}).status_code == 401
    assert (upstream.requests, len(lines())) == ([], 4)


def test_a_base_url_or_a_name_may_have_a_models_segment():
    gateway = Gateway(Upstream("anthropic"), models=["x", "accounts/a/models/x"])
    assert len(call(gateway, "/models/team/v1/models").json()["data"]) == 2
    assert call(gateway, "/models/team/v1/models/x").json()["id"] == "x"
    assert call(gateway, "/v1/models/accounts/a/models/x").json()["id"] == "accounts/a/models/x"


def test_a_large_head_is_refused():
    gateway = Gateway(Upstream("anthropic"))
    for size, status in ((60_000, 200), (70_000, 431)):
        assert (
            call(gateway, *question("anthropic"), headers={"x": "a" * size}).status_code == status
        )


@pytest.mark.parametrize("wire", ["openai_chat", "anthropic", "gemini"])
def test_the_limit_on_stop_sequences(wire):
    def status(stops):
        upstream = Upstream(wire)
        fields = {
            "anthropic": {"stop_sequences": stops},
            "gemini": {"generationConfig": {"stopSequences": stops}},
        }
        reply = call(Gateway(upstream), *question(wire, **fields.get(wire, {"stop": stops})))
        assert bool(upstream.requests) == (reply.status_code == 200)
        return reply.status_code

    assert status([f"#{n}#" for n in range(256)]) == status(["#" * 1000]) == 200
    assert status([f"#{n}#" for n in range(257)]) == status(["#" * 1001]) == 400


@pytest.mark.parametrize(
    ("extra", "status"),
    [
        ([0] * 900, 200),
        ('a, \\" b\\' * 5000, 200),  # commas in text cost nothing, whatever the escapes
        ([0] * 1100, 413),
        (["\\", '"'] * 550, 413),
        ({str(n): "" for n in range(2500)}, 413),
        (json.dumps([[]] * 1100), 413),  # as a call's arguments would be
    ],
    ids=range(6),
)
def test_the_limit_on_values(extra, status, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    asked = question("anthropic", extra=extra)
    assert call(Gateway(Upstream("anthropic")), *asked).status_code == status


@each_loop
def test_a_large_request_is_translated_off_the_loop(backend):
    class Watched(Upstream):
        @property
        def resolved_provider(self):
            threads.append(threading.current_thread())
            return self.provider

    for size, is_on_the_loop in ((10, True), (200_000, False)):
        threads, messages = [], [{"role": "user", "content": "x" * size}]
        asked = question("openai_chat", messages=messages)
        reply = call(Gateway(Watched("anthropic")), *asked, backend=backend)
        assert read("openai_chat", reply).response.text == TEXT
        assert (threads[0] is threading.current_thread()) == is_on_the_loop


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize(
    "failure",
    [(503, {}, [b"{}"]), OSError(), (200, {}, [b'data: {"error": {}}\n\n']), (200, {}, [60])],
)
def test_a_fallbacks_large_request_is_translated_off_the_loop(failure, backend):
    class Watched(Upstream):
        @property
        def resolved_provider(self):
            threads.append(threading.current_thread())
            return self.provider

    threads, first = [], Upstream("openai_chat", failure)
    timeout = 1 if failure == (200, {}, [60]) else None
    gateway = Gateway(first, fallbacks=[Watched("anthropic")], first_token_timeout=timeout)
    asked = question("openai_chat", messages=[{"role": "user", "content": "x"}] * 6000)
    assert read("openai_chat", call(gateway, *asked, backend=backend)).response.text == TEXT
    assert threads[0] is not threading.current_thread()
    assert first.open_now == 0


def test_large_bodies_share_a_budget_that_small_ones_do_not_need(monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BODY", 500)
    gateway = Gateway(Upstream("anthropic"), max_body=5000)
    path, small = question("anthropic")
    large = small | {"extra": "x" * 4500}

    async def main():
        async with anyio.create_task_group() as tasks:
            for _ in range(8):
                tasks.start_soon(Client(path, b" " * 5000, sends_all=False).ask, gateway)
            await anyio.wait_all_tasks_blocked()
            during = [(await Client(path, body).ask(gateway)).status for body in (large, small)]
            tasks.cancel_scope.cancel()
        return during, (await Client(path, large).ask(gateway)).status

    assert anyio.run(main) == ([503, 200], 200)


def test_a_body_that_stops_coming_is_refused():
    gateway = Gateway(Upstream("anthropic"), client_timeout=0.01)
    assert anyio.run(Client("/v1/messages", b"{", sends_all=False).ask, gateway).status == 408


@each_loop
@pytest.mark.parametrize("limit", ["deadline", "client_timeout"])
def test_a_client_that_does_not_read_loses_its_upstream(backend, limit, lines, monkeypatch):
    monkeypatch.setattr("lmwire_adapters.server.gateway.LAST_WORDS_SECONDS", 0.01)
    upstream = Upstream("anthropic", (200, {}, [*START, 60]))
    client = Client(*question("openai_chat"), reads=False)
    anyio.run(client.ask, Gateway(upstream, **{limit: 0.1}), backend=backend)
    assert (upstream.open_now, client.is_whole) == (0, False)
    assert ["error=timeout" in line for line in lines()] == [True]


def test_a_quiet_upstream_is_not_blamed_on_the_client():
    upstream = Upstream("anthropic", (200, {}, [0.1, *frames("anthropic", answer())]))
    reply = call(Gateway(upstream, client_timeout=0.02), *question("anthropic"))
    assert read("anthropic", reply).response.text == TEXT


@each_wire
@each_loop
def test_open_requests_end_in_their_wires_error(wire, backend, lines):
    upstream = Upstream("anthropic", (200, {}, [*START, 60]))
    gateway = Gateway(upstream, fallbacks=[spare := Upstream("gemini")], retries=2)
    begun, waiting = Client(*question(wire)), Client(*question(wire, streamed=False))
    uploading = Client(question(wire)[0], b"{", sends_all=False)

    async def main():
        async with anyio.create_task_group() as tasks:
            for client in (begun, waiting, uploading):
                tasks.start_soon(client.ask, gateway)
            await anyio.wait_all_tasks_blocked()
            gateway.end_requests()

    anyio.run(main, backend=backend)
    for client, status in ((begun, 200), (waiting, 503), (uploading, 503)):
        error = run(wire, client.data, head=(client.status, {}))[0].error
        assert (client.status, client.is_whole, error.retryable) == (status, True, True)
        assert "shutting down" in error.message
    assert (upstream.open_now, spare.requests) == (0, [])
    assert ["shutting down" in line for line in lines()] == [True] * 3


@pytest.mark.parametrize("status", [200, 429])
def test_no_header_carries_a_key(status):
    key = "sk-Made-Up-0123456789"
    echoes = {"x-request-id": f"req_{key}", "x-ratelimit-key": key, f"x-ratelimit-{key}": "1"}
    head = status, {**echoes, "x-ratelimit-limit-tokens": "9"}
    upstream = Upstream("openai_chat", (*head, frames("openai_chat", answer())))
    upstream.secrets = [key]
    first = Upstream("gemini", OSError())
    for gateway in (Gateway(upstream), Gateway(first, fallbacks=[upstream])):
        reply = call(gateway, *question("anthropic"))
        assert (reply.status_code, reply.headers["x-ratelimit-limit-tokens"]) == (status, "9")
        assert "0123456789" not in str(reply.headers.raw)


@pytest.mark.parametrize(
    "part", ["At 4711.", ThinkingPart("At 4711."), ToolCallPart("c", "f", {"at": "4711"})]
)
def test_the_log_names_the_guards_that_rewrote(part, lines):
    guards = [Redact(r"\d{4}", name="digits"), Redact("never"), Redact("High", lambda m: m[0])]
    gateway = Gateway(Upstream("openai_chat", answer(part, TEXT), answer()), requirements=guards)
    for _ in range(2):
        call(gateway, *question("anthropic"))
    touched, untouched = lines()
    assert " rewritten=digits " in touched
    assert "rewritten" not in untouched


def test_the_log_names_a_check_that_rewrote(lines):
    shout = ChunkCheck(lambda chunk: Verdict(True, replacement=chunk.upper()), name="shout")
    same = ChunkCheck(lambda chunk: Verdict(True, replacement=chunk), name="same")
    call(Gateway(Upstream("anthropic"), requirements=[same, shout]), *question("anthropic"))
    assert " rewritten=shout " in lines()[0]
