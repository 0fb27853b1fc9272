"""Addresses, keys and headers: from the SDKs' variables, and from a function."""

import doctest
import os
from itertools import count

import anyio
import pytest
from msgspec.structs import replace

import lmwire
from lmwire import get_provider
from lmwire_adapters import Head, Record, Retry
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.sources.endpoint import chosen_address
from lmwire_adapters.urllib3 import Urllib3Source
from tests.adapters.fakes import consume, http_server
from tests.support import chat_reads

READS = chat_reads("Low")
KEY = "sk-test-0123456789abcdef"
SOURCES = [
    ("sync", HttpxSource),
    ("trio", HttpxSource),
    ("asyncio", AiohttpSource),
    ("sync", Urllib3Source),
]
VENDORS = ("OPENAI", "ANTHROPIC", "OLLAMA", "GOOGLE", "GEMINI", "AWS", "AZURE", "GROQ", "TOGETHER")


@pytest.fixture(autouse=True)
def setenv(monkeypatch):
    for name in list(os.environ):
        if name.startswith(VENDORS):
            monkeypatch.delenv(name)

    def setenv(**values):
        for name, value in values.items():
            monkeypatch.setenv(name, value)

    return setenv


@pytest.fixture
def server():
    with http_server(READS) as server:
        yield server


def sent(server, provider, **options):
    """The path and headers of one request. It is sent only if it would go to the server."""
    with HttpxSource(provider, **options) as source:
        assert source.address == ("127.0.0.1", server.server_port)
        consume("sync", source, retries=0)
    return server.requests[-1][:2]


@pytest.mark.parametrize(
    ("provider", "variable", "path"),
    [
        ("openai", "OPENAI_BASE_URL", "/responses"),
        ("openai_chat", "OPENAI_BASE_URL", "/chat/completions"),
        ("anthropic", "ANTHROPIC_BASE_URL", "/v1/messages"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", "/v1beta/models/"),
        ("vertex", "GOOGLE_VERTEX_BASE_URL", "/v1beta1/projects/p/locations/global/"),
        ("bedrock", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "/model/"),
        ("bedrock", "AWS_ENDPOINT_URL", "/model/"),
        ("groq", "GROQ_BASE_URL", "/openai/v1/chat/completions"),
        ("together", "TOGETHER_BASE_URL", "/v1/chat/completions"),
        ("ollama", "OLLAMA_HOST", "/api/chat"),
    ],
)
def test_a_key_from_the_environment_goes_with_its_address(server, setenv, provider, variable, path):
    row = get_provider(provider)
    key_variable = (row.key_variables + row.variables.tokens)[0]
    setenv(**{variable: f"{server.url}/proxy/", key_variable: KEY}, GOOGLE_CLOUD_PROJECT="p")
    target, headers = sent(server, provider)
    assert target.startswith(f"/proxy{path}") and KEY in headers[row.key_header]


def test_another_base_url_gets_nothing_from_the_environment(server, setenv):
    setenv(OPENAI_BASE_URL="http://127.0.0.1:1", OPENAI_API_KEY=KEY, OPENAI_ORG_ID=KEY)
    setenv(OPENAI_CUSTOM_HEADERS=f"X-Proxy-Key: {KEY}")
    assert KEY not in str(sent(server, "openai", base_url=server.url)[1])


def test_an_address_from_the_environment_may_need_no_key(server, setenv):
    setenv(OPENAI_BASE_URL=server.url)
    assert "authorization" not in sent(server, "openai")[1]


def test_the_headers_are_those_of_openais_sdk(server, setenv):
    openai = pytest.importorskip("openai")
    setenv(OPENAI_BASE_URL=server.url, OPENAI_API_KEY=KEY, OPENAI_ORG_ID="o", OPENAI_PROJECT_ID="p")
    setenv(OPENAI_CUSTOM_HEADERS="X-Team: tides\nX-Proxy-Key: Bearer 0123456789")
    with openai.OpenAI(max_retries=0) as client:
        assert client.base_url.port == server.server_port
        list(client.chat.completions.create(model="m", messages=[], stream=True))
    path, headers = sent(server, "openai_chat")
    assert path == server.requests[0][0]
    for name in ("authorization", "openai-organization", "openai-project", "x-team", "x-proxy-key"):
        assert headers[name] == server.requests[0][1][name] is not None
    assert HttpxSource("openai").secrets == [KEY, "0123456789"]


def test_a_token_stands_in_for_a_missing_key(server, setenv):
    setenv(ANTHROPIC_BASE_URL=server.url, ANTHROPIC_AUTH_TOKEN=KEY)
    headers = sent(server, "anthropic")[1]
    assert (headers["authorization"], headers["x-api-key"]) == (f"Bearer {KEY}", None)
    assert HttpxSource("anthropic").secrets == [KEY]
    headers = sent(server, "anthropic", api_key="given")[1]
    assert (headers["authorization"], headers["x-api-key"]) == (None, "given")


def test_beta_headers_add_up(server, setenv):
    setenv(ANTHROPIC_BASE_URL=server.url, ANTHROPIC_CUSTOM_HEADERS="Anthropic-Beta: a")
    row = replace(get_provider("anthropic"), headers={"anthropic-beta": "b"})
    assert sent(server, row)[1]["anthropic-beta"] == "a,b"


@pytest.mark.parametrize("value", ["proxy.example/v1", "http://user:hidden@host:port"])
def test_a_bad_address_names_its_variable(setenv, value):
    setenv(OPENAI_BASE_URL=value)
    with pytest.raises(lmwire.NotConfiguredError, match="OPENAI_BASE_URL") as raised:
        HttpxSource("openai")
    assert "hidden" not in str(raised.value)


def test_ollama_host_is_read_as_ollamas_client_reads_it(setenv):
    parse = pytest.importorskip("ollama._client")._parse_host
    examples = doctest.DocTestParser().get_examples(parse.__doc__)
    values = [example.source.split("'")[1] for example in examples if "'" in example.source]
    assert len(values) > 20
    for value in filter(None, values):
        setenv(OLLAMA_HOST=value)
        url = chosen_address(get_provider("ollama"))
        host, port = HttpxSource("ollama").address
        host = f"[{host}]" if ":" in host else host
        assert f"{url.scheme}://{host}:{port}{url.path.rstrip('/')}" == parse(value)


@pytest.mark.parametrize(
    ("value", "address"),
    [
        ("0.0.0.0", ("127.0.0.1", 11434)),
        ("[::]:8000", ("::1", 8000)),
        ("::1", ("::1", 11434)),
        (' "box:1" ', ("box", 1)),
        ("ollama.com", ("ollama.com", 443)),
        ("", ("localhost", 11434)),
    ],
)
def test_the_forms_of_ollama_host_that_its_server_takes(setenv, value, address):
    setenv(OLLAMA_HOST=value)
    assert HttpxSource("ollama").address == address


@pytest.mark.parametrize(("backend", "make"), SOURCES)
def test_a_key_function_is_called_for_each_attempt_and_masked(backend, make, tmp_path):
    numbers, file = count(), tmp_path / "out.jsonl"

    def plain():
        return f"{KEY}-{next(numbers)}"

    async def awaited():
        await anyio.sleep(0)
        return plain()

    replies = [
        [Head(status, {}), b'{"error": {"message": "bad %s-%d"}}' % (KEY.encode(), n)]
        for n, status in enumerate((503, 401))
    ]
    with http_server(*replies) as server:
        source = make("vllm", base_url=server.url, api_key=plain if backend == "sync" else awaited)
        (error,) = consume(backend, Record(source, file), retries=Retry(backoff=0))[1]
    keys = [request[1]["authorization"] for request in server.requests]
    assert keys == [f"Bearer {KEY}-0", f"Bearer {KEY}-1"]
    assert str(error) == "bad [key]" and KEY not in file.read_text() + repr(source)


def test_a_key_stays_secret_for_as_long_as_its_stream_lasts(server):
    numbers, prepared = count(), lmwire.PreparedRequest("POST", "", {}, b"{}")
    source = HttpxSource("vllm", base_url=server.url, api_key=lambda: f"{KEY}-{next(numbers)}")
    with source, source.open(prepared):
        for _ in range(20):
            consume("sync", source)
        assert f"{KEY}-0" in source.secrets and len(source.secrets) < 20


async def async_key():
    return KEY


@pytest.mark.parametrize(("backend", "make"), SOURCES)
def test_an_async_key_function_serves_sync_code_too(backend, make):
    with http_server(chat_reads("Low")) as server:
        source = make("vllm", base_url=server.url, api_key=async_key)
        assert consume(backend, source)[1] == ["Low"] and KEY in source.secrets


@pytest.mark.parametrize(
    ("function", "code", "cause"),
    [
        (lambda: None, "not_configured", "returned NoneType"),
        (lambda: "two\nlines", "not_configured", "characters"),
        (lambda: {}[KEY], "auth", "function raised KeyError"),
    ],
)
def test_a_key_function_that_fails_is_named(server, function, code, cause):
    (error,) = consume("sync", HttpxSource("vllm", base_url=server.url, api_key=function))[1]
    assert (error.code, server.requests) == (code, [])
    assert cause in str(error) and KEY not in str(error)


@pytest.mark.parametrize(("backend", "make"), SOURCES)
def test_the_proxy_variables_are_followed(server, setenv, backend, make):
    with http_server(READS) as proxy:
        for exempt in ("", "127.0.0.1"):
            setenv(http_proxy=proxy.url.removeprefix("http://"), no_proxy=exempt, NO_PROXY=exempt)
            assert consume(backend, make("vllm", base_url=server.url))[1] == ["Low"]
    assert [request[0] for request in proxy.requests] == [f"{server.url}/chat/completions"]
    assert len(server.requests) == 1
