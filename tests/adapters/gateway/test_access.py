import json

import pytest

from lmwire_adapters import Access, Gateway
from lmwire_adapters.cli import main
from tests.adapters.gateway.parties import WIRES, Upstream, call, question, read

KEY = "client-key-0123"
ASKED = question("openai_chat")


def status(access=None, **options):
    upstream = Upstream("anthropic")
    reply = call(Gateway(upstream, access=access or Access()), *ASKED, **options)
    assert bool(upstream.requests) == (reply.status_code == 200)
    return reply.status_code


def test_programs_on_this_machine_are_admitted():
    for host in ("127.0.0.1:8000", "localhost", "LOCALHOST:1", "[::1]:8000"):
        assert status(headers={"host": host}) == 200
    assert status(peer="::ffff:127.0.0.1") == 200


def test_what_a_web_page_could_send_is_refused():
    for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com", "", "[::1"):
        assert status(headers={"host": host}) == 403
    for origin in ("https://example.com", "null", "http://localhost:3000", ""):
        assert status(headers={"origin": origin}) == 403
        assert status(Access([KEY]), headers={"origin": origin, "x-api-key": KEY}) == 403
    assert status(headers={"host": "example.com", "origin": "http://example.com"}) == 403


def test_a_pages_request_without_an_origin_is_refused():
    for site in ("cross-site", "same-site"):
        assert status(headers={"sec-fetch-site": site}) == 403
    assert status(headers={"sec-fetch-site": "none"}) == 200
    listed = {"origin": "http://localhost:3000", "sec-fetch-site": "same-site"}
    assert status(Access(origins=[listed["origin"]]), headers=listed) == 200


def test_listed_hosts_and_origins_are_admitted():
    access = Access(hosts=["gateway.test"], origins=["http://localhost:3000"])
    assert (
        status(access, headers={"host": "gateway.test:80", "origin": "http://localhost:3000"})
        == 200
    )


def test_another_machine_needs_a_key_wherever_its_wire_puts_one():
    remote = {"peer": "192.0.2.1"}
    assert status(**remote) == 403
    assert status(Access(KEY), **remote) == status(Access(KEY)) == 401
    for wrong in (KEY[0], KEY + "x", "é".encode()):
        assert status(Access(KEY), headers={"x-api-key": wrong}) == 401
    for name, value in [
        ("authorization", f"Bearer {KEY}"),
        ("x-api-key", KEY),
        ("x-goog-api-key", KEY),
    ]:
        assert status(Access(KEY), headers={name: value, "host": "gateway.test"}, **remote) == 200
    assert status(Access(KEY), params={"key": KEY}, **remote) == 200
    with pytest.raises(ValueError, match="empty"):
        Access([""])


def test_the_command_does_not_listen_elsewhere_without_a_key(monkeypatch, capsys):
    monkeypatch.delenv("LMWIRE_GATEWAY_KEY", raising=False)
    monkeypatch.setattr("lmwire_adapters.cli.gateway.listen", lambda *args, **options: 0)
    assert main(["gateway", "ollama", "--host", "0.0.0.0"]) == 1
    assert "LMWIRE_GATEWAY_KEY" in capsys.readouterr().err


def test_a_large_body_is_refused_before_it_is_read():
    sent = []

    async def endless():
        while True:
            sent.append(1)
            yield b" " * 100

    gateway = Gateway(Upstream("anthropic"), max_body=1000)
    declared = {"content-length": "9" * 5000}
    assert call(gateway, ASKED[0], content=endless(), headers=declared).status_code == 413
    assert not sent
    reply = call(gateway, ASKED[0], content=endless())
    assert (reply.status_code, len(sent)) == (413, 11)
    assert "1,000 bytes" in reply.text


@pytest.mark.parametrize("wire", WIRES)
def test_a_body_that_is_not_a_request_is_a_400_in_the_clients_dialect(wire):
    deep = b'{"model":"m","x":' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    for provider in (wire, "bedrock"):
        for body in (b"", b"{", b"[]", b"{}", b"\xff\xfe", b'{"model": "\\ud800"}', deep):
            reply = call(Gateway(Upstream(provider)), question(wire)[0], content=body)
            assert reply.status_code == 400, body[:20]
            assert read(wire, reply).error.code == "invalid_request"


def test_a_byte_order_mark_is_dropped():
    upstream, body = Upstream("openai_chat"), json.dumps(ASKED[1]).encode()
    call(Gateway(upstream), ASKED[0], content=b"\xef\xbb\xbf" + body)
    assert upstream.requests[0].body == body


def test_a_request_cannot_name_a_file(tmp_path):
    (picture := tmp_path / "a.png").write_bytes(b"private")
    for url in (str(picture), picture.as_uri()):
        upstream = Upstream("anthropic")
        content = [{"type": "image_url", "image_url": {"url": url}}]
        asked = question("openai_chat", messages=[{"role": "user", "content": content}])
        assert call(Gateway(upstream), *asked).status_code == 400
        assert upstream.requests == []


def test_a_models_name_stays_a_name_in_the_upstreams_path():
    for model in ("../files/x", "a/../../b", "m?alt=json#", "m%2F..", "m\r\nx: y", "//m"):
        upstream = Upstream("gemini")
        reply = call(Gateway(upstream), *question("openai_chat", model=model))
        if reply.status_code != 400:
            path, query = upstream.requests[0].path.split("?")
            assert (path.startswith("/v1beta/models/"), query) == (True, "alt=sse")
            assert path.isprintable() and "/.." not in path and "#" not in path
