"""Every source over TLS, directly and through a proxy, with a loopback server and authority."""

import asyncio
import base64
import select
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest

import lmwire
from lmwire import Message, Request
from lmwire_adapters import complete
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.sources import httpx as on_httpx
from tests.adapters.fakes import consume, http_server
from tests.adapters.test_broken_connections import LARGE, PATIENCE, raw_server
from tests.adapters.test_http import client
from tests.support import REQUEST, chat_reads

trustme = pytest.importorskip("trustme")
READS = chat_reads("Low", " tide")
AUTHORITY = trustme.CA()


@pytest.fixture(autouse=True)
def trusted(monkeypatch, tmp_path):
    """aiohttp and HttpxSource read the variable once, so their contexts are made again."""
    AUTHORITY.cert_pem.write_to_path(file := tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", ssl.create_default_context())
    monkeypatch.setattr(on_httpx, "_client_options", on_httpx._client_options.__wrapped__)


@pytest.fixture(params=["httpx sync", "aiohttp", "aiohttp without aiofastnet", "urllib3"])
def ask(request, monkeypatch):
    backend, make = client(request.param, monkeypatch)

    def ask(url, source=None, **options):
        return consume(backend, make("vllm", base_url=url, **source or {}), retries=0, **options)[1]

    return ask


def context(name="127.0.0.1", authority=AUTHORITY):
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(made)
    return made


@contextmanager
def tls_server(*replies, **certificate):
    with http_server(*replies) as server:
        tls, accept = context(**certificate), server.get_request

        def accept_tls():
            connection, address = accept()
            return tls.wrap_socket(connection, server_side=True), address

        server.get_request, server.url = accept_tls, server.url.replace("http", "https")
        yield server


class Tunnel(StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        self.server.heads.append(head)
        if self.server.to is None:
            self.wfile.write(b"HTTP/1.1 407 Log in\r\ncontent-length: 0\r\n\r\n")
            return
        with socket.create_connection(self.server.to) as far, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while ready := select.select(list(other), [], [], PATIENCE)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                other[ready[0]].sendall(data)


@contextmanager
def tunnel(to, monkeypatch, scheme="http"):
    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.to, proxy.heads, proxy.daemon_threads = to, [], True
        if scheme == "https":
            proxy.socket = context().wrap_socket(proxy.socket, server_side=True)
        address = f"{scheme}://me:hidden%40word@127.0.0.1:{proxy.server_address[1]}"
        monkeypatch.setenv("https_proxy", address)
        monkeypatch.setenv("no_proxy", "example.invalid")
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def test_a_large_request_and_a_large_answer(ask):
    text = "é" * 400_000
    with tls_server(chat_reads(text, text)) as server:
        assert ask(server.url, request=Request("m", [Message.user(text)])) == [text, text]
    assert server.requests[0][2]["messages"][0]["content"] == text


@pytest.mark.parametrize("certificate", [{"name": "other.example"}, {"authority": trustme.CA()}])
def test_a_wrong_certificate_gets_no_request(ask, certificate):
    with tls_server(READS, **certificate) as server:
        (error,) = ask(server.url)
    assert (type(error), server.requests) == (lmwire.TransportError, [])
    assert "certificate" in str(error).lower()


@pytest.mark.parametrize(
    ("ending", "code"),
    [(["drop"], "transport"), ([0.2, "reset"], "transport"), (["stall"], "timeout")],
)
def test_a_body_that_breaks_off_keeps_what_came(ask, ending, code):
    with tls_server([*READS[:2], *ending]) as server:
        *texts, error = ask(server.url, source={"idle_timeout": 0.5})
    assert ("".join(texts), error.code) == ("Low tide", code)


def test_leaving_early_closes_the_connection(ask):
    with tls_server([READS[0], "stall"]) as server:
        assert ask(server.url, take=1) == ["Low"]
        assert server.client_left.wait(5)


def test_a_handshake_that_hangs_is_a_timeout_and_is_closed(ask):
    left = threading.Event()

    def listen(connection):
        with suppress(OSError):
            while connection.recv(65536):
                pass
        left.set()

    with raw_server(listen) as url:
        (error,) = ask(url.replace("http", "https"), source={"connect_timeout": 0.3})
        assert error.code == "timeout" and left.wait(5)


def test_a_server_that_stops_reading_is_a_timeout(ask):
    held = []
    with raw_server(lambda plain: held.append(context().wrap_socket(plain, True))) as url:
        options = {"source": {"idle_timeout": 0.5}, "request": LARGE, "deadline": PATIENCE}
        (error,) = ask(url.replace("http", "https"), **options)
    held[0].close()
    assert error.code == "timeout" and "deadline" not in str(error)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_through_a_proxy(ask, monkeypatch, scheme):
    with tls_server(READS) as server, tunnel(server.server_address, monkeypatch, scheme) as proxy:
        assert ask(server.url, source={"api_key": "own-key"}, deadline=60) == ["Low", " tide"]
    (head,) = proxy.heads
    assert base64.b64encode(b"me:hidden@word").decode() in head and "own-key" not in head
    assert "proxy-authorization" not in server.requests[0][1]


def test_a_proxy_that_refuses(ask, monkeypatch):
    with tls_server(READS) as server, tunnel(None, monkeypatch):
        (error,) = ask(server.url)
    assert error.code == "transport" and "407" in str(error) and "hidden" not in repr(error)


@pytest.mark.parametrize("library", ["asyncio", "uvloop"])
def test_aiofastnet_carries_only_the_sources_own_connections(library):
    pytest.importorskip("aiofastnet")

    async def main(server):
        async with AiohttpSource("vllm", base_url=server.url) as source:
            for _ in range(2):
                assert (await complete(REQUEST, source)).text == "Low tide"
            [[(connection, _)]] = (await source._own.get()).connector._conns.values()
            _, writer = await asyncio.open_connection(*server.server_address)
            writer.close()
            return [type(each.transport).__module__ for each in (connection, writer)]

    new_loop = pytest.importorskip(library).new_event_loop
    with tls_server(READS) as server, asyncio.Runner(loop_factory=new_loop) as runner:
        own, other = runner.run(main(server))
    assert own.startswith("aiofastnet") and other.startswith(library)
    assert server.requests[0][3] == server.requests[1][3]


@pytest.mark.parametrize("name", ["aiohttp", "aiohttp without aiofastnet"])
def test_a_task_cancelled_at_any_turn_leaves_no_socket_open(name, monkeypatch):
    async def main(server):
        for turns in range(30):
            async with client(name, monkeypatch)[1]("vllm", base_url=server.url) as source:
                task = asyncio.create_task(complete(REQUEST, source))
                for _ in range(turns):
                    time.sleep(0.001)  # for the server to take its step
                    await asyncio.sleep(0)
                task.cancel()
                await asyncio.wait([task])
                assert task.cancelled()
        async with asyncio.timeout(PATIENCE):
            while any(each.fileno() >= 0 for each in opened):
                await asyncio.sleep(0.01)

    opened, connect = [], socket.socket.connect
    monkeypatch.setattr(socket.socket, "connect", lambda s, to: opened.append(s) or connect(s, to))
    with tls_server(["stall"]) as server:
        asyncio.run(main(server))
    assert len(opened) > 20


def test_the_source_works_where_aiofastnet_cannot_be_imported():
    program = """if True:
        import asyncio, sys
        sys.modules["aiofastnet"] = None
        from lmwire import Message, Request
        from lmwire_adapters import complete
        from lmwire_adapters.aiohttp import AiohttpSource
        source = AiohttpSource("vllm", base_url=sys.argv[1])
        print(asyncio.run(complete(Request("m", [Message.user("hi")]), source)).text)
    """
    with tls_server(READS) as server:
        printed = subprocess.check_output([sys.executable, "-c", program, server.url], text=True)
    assert printed == "Low tide\n"
