"""The example driver, against a server on loopback."""

import json
import runpy
import selectors
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lmwire import FinalCheck, Forbid, Mask, Message, Request, RequestCheck, StreamSupervisor
from tests.core.guards.helpers import ANN, placeholder_for
from tests.support import REQUEST, ROOT, chat_reads, sliced, text_of

EXAMPLE = ROOT / "docs" / "examples" / "selectors_driver.py"
driver = runpy.run_path(str(EXAMPLE))
Stream, run = driver["Stream"], driver["run"]
HELLO = chat_reads("Hello", " there.")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = 30

    def do_POST(self):
        server = self.server
        server.seen = self.path, json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.close_connection = True
        self.send_response(server.status)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        with suppress(ConnectionError):
            for data in server.reads:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if server.then == "end":
                self.wfile.write(b"0\r\n\r\n")
            elif server.then == "wait":
                self.rfile.read()  # until the client hangs up

    def log_message(self, *args):
        pass


@contextmanager
def serve(reads, status=200, then="end"):
    """A server for one request."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.reads, server.status, server.then, server.timeout = reads, status, then, 30
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        thread = threading.Thread(target=server.handle_request)
        thread.start()
        yield server
        thread.join()


@pytest.fixture
def selector():
    with selectors.DefaultSelector() as selector:
        yield selector
        assert not selector.get_map(), "a socket was left open"


def open_stream(selector, url, on_output, request=REQUEST, **options):
    supervisor = StreamSupervisor("openai_chat", request, retries=0, deadline=30, **options)
    return Stream(selector, supervisor, [url], on_output)


def ask(selector, url, requirements=(), request=REQUEST, **options):
    outputs = []
    stream = open_stream(
        selector, url, outputs.append, request, requirements=requirements, **options
    )
    run(selector, [stream])
    return stream.supervisor, text_of(outputs)


def test_a_large_request_goes_out_and_a_checked_answer_comes_back(selector):
    request = Request("m", [Message.user("x" * 8_000_000)])
    requirements = [Forbid("secret"), FinalCheck(lambda response: "Hello" in response.text)]
    with serve(sliced(b"".join(HELLO), 7)) as server:
        machine, text = ask(selector, server.url, requirements, request)
    assert text == machine.response.text == "Hello there."
    assert [validation.passed for validation in machine.final_validations][-1] is True
    path, body = server.seen
    assert (path, len(body["messages"][0]["content"])) == ("/v1/chat/completions", 8_000_000)


def test_a_rejection_hangs_up_and_leaks_nothing(selector):
    with serve(chat_reads("The sec", "ret is out")[:2], then="wait") as server:
        machine, text = ask(selector, server.url, [Forbid("secret")])
    assert machine.error.code == "rejected"
    assert "The ".startswith(text)


def test_a_check_that_raises_fails_the_stream(selector):
    with serve(HELLO) as server:
        machine, text = ask(selector, server.url, [lambda chunk: 1 / 0])
    assert (machine.error.code, text) == ("check_error", "")


def test_an_error_status_is_read_from_the_body(selector):
    with serve([b'{"error": {"message": "slow down"}}'], status=429) as server:
        machine, _ = ask(selector, server.url)
    assert (machine.error.code, machine.error.message) == ("rate_limit", "slow down")


def test_a_dropped_connection_keeps_the_partial(selector):
    with serve(HELLO[:1], then="drop") as server:
        machine, text = ask(selector, server.url)
    assert (machine.error.code, machine.error.partial.text, text) == ("transport", "Hello", "Hello")


def test_a_refused_connection_is_a_failure(selector):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        machine, _ = ask(selector, f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert machine.error.code == "transport"


def test_silence_is_a_timeout(selector):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        machine, _ = ask(
            selector, f"http://127.0.0.1:{mute.getsockname()[1]}", first_token_timeout=0.01
        )
    assert machine.error.code == "timeout"


@pytest.mark.parametrize("rest", [b"", b"data: {broken\n\n"])
def test_a_consumer_that_raises_still_closes_the_socket(selector, rest):
    with serve([HELLO[0] + rest], then="wait") as server:
        stream = open_stream(selector, server.url, lambda output: 1 / (output.type != "delta"))
        with pytest.raises(ZeroDivisionError):
            run(selector, [stream])
    assert stream.supervisor.error.code == ("provider" if rest else "aborted")


def test_streams_share_a_selector(selector):
    with serve(chat_reads("one")) as first, serve(chat_reads("two")) as second:
        streams = [open_stream(selector, s.url, id) for s in (first, second)]
        run(selector, streams)
    assert [stream.supervisor.response.text for stream in streams] == ["one", "two"]


@pytest.mark.parametrize(("text", "status"), [("Hello.", 0), ("Hello.sk-" + "a" * 20, 1)])
def test_it_runs_as_a_program(text, status):
    with serve(chat_reads(text[:6], text[6:])) as server:
        command = [sys.executable, EXAMPLE, server.url, "m", "hi"]
        result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (status, "Hello.\n")
    assert result.stderr.startswith("rejected: ") == bool(status)


def test_it_masks_with_no_code_of_its_own(selector):
    mask = Mask(lambda text: [(0, len(text), "EMAIL")], key="k")
    outputs, name = [], placeholder_for(ANN)
    with serve(chat_reads(name[:8], name[8:])) as server:
        request, guards = Request("m", [Message.user(ANN)]), [mask, RequestCheck(bool)]
        stream = open_stream(selector, server.url, outputs.append, request, requirements=guards)
        run(selector, [stream])
    assert (server.seen[1]["messages"][0]["content"], text_of(outputs)) == (name, ANN)
