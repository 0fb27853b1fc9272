"""`auth=` on every source, and the clouds' helpers. Every credential here is made up."""

import asyncio
import json
import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace

import anyio
import pytest
from msgspec.structs import replace

import lmwire
from lmwire import Provider
from lmwire_adapters import Head, Record, Retry, auth, complete, complete_sync
from lmwire_adapters.aiohttp import AiohttpSource
from lmwire_adapters.cli import gateway, main
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.urllib3 import Urllib3Source
from tests.adapters.fakes import Handler, consume, http_server
from tests.support import REQUEST, chat_reads

READS = chat_reads("Low")
TOKEN = "made-up-0123456789abcdef"
SOURCES = [
    ("sync", HttpxSource),
    ("trio", HttpxSource),
    ("asyncio", AiohttpSource),
    ("sync", Urllib3Source),
]
every_source = pytest.mark.parametrize(("runner", "make"), SOURCES)


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS", "AZURE", "GOOGLE", "CLOUDSDK")):
            monkeypatch.delenv(name)


@pytest.fixture
def bodies(monkeypatch):
    """The bytes of each request's body, as the server read them."""
    arrived, parse = [], json.loads

    def loads(body):
        arrived.append(body)
        return parse(body)

    monkeypatch.setattr(sys.modules[Handler.__module__], "json", SimpleNamespace(loads=loads))
    return arrived


def refusal(status, text):
    return [Head(status, {"x-echo": text}), json.dumps({"error": {"message": text}}).encode()]


@every_source
@pytest.mark.parametrize("is_async", [False, True])
def test_each_attempt_is_signed_as_it_is_sent(runner, make, is_async, bodies):
    calls = []

    def plain(*request):
        calls.append(request)
        return {"Authorization": f"Signed {len(calls)}"}

    async def awaited(*request):
        await anyio.sleep(0)
        return plain(*request)

    with http_server(refusal(503, "busy"), READS) as server:
        row = Provider("own", "openai_chat", f"{server.url}/é x/?v=1 2", ("NO_SUCH_VARIABLE",))
        source = make(row, auth=awaited if is_async else plain)
        assert consume(runner, source, retries=Retry(backoff=0))[1] == ["Low"]
    paths, headers, *_ = zip(*server.requests, strict=True)
    assert calls == [("POST", server.url + p, b) for p, b in zip(paths, bodies, strict=True)]
    assert [each.get_all("authorization") for each in headers] == [["Signed 1"], ["Signed 2"]]


@every_source
def test_what_auth_gives_is_masked_everywhere(runner, make, otel, caplog, tmp_path):
    given = {"authorization": f"Bearer {TOKEN}", "x-odd": "0dd-5ecret-9", "x-date": "20270102T10Z"}
    file = tmp_path / "out.jsonl"
    with http_server(refusal(403, " ".join(given.values()))) as server:
        source = make("vllm", base_url=server.url, auth=lambda *request: given)
        with caplog.at_level(logging.INFO):
            (error,) = consume(runner, Record(source, file), tracer=otel.tracer)[1]
    spans = [span.to_json() for span in otel.ended()]
    everything = repr([error, source, spans, caplog.text, file.read_text()])
    assert TOKEN not in everything and "0dd-5ecret" not in everything
    assert str(error) == "Bearer [key] [key] 20270102T10Z"


@every_source
def test_a_redirect_is_not_followed(runner, make):
    with (
        http_server(READS) as other,
        http_server([Head(307, {"location": other.url}), b"."]) as home,
    ):
        source = make("vllm", base_url=home.url, auth=lambda *request: {"x-token": TOKEN})
        (error,) = consume(runner, source)[1]
    assert "redirect" in str(error) and other.requests == []


@pytest.mark.parametrize(("name", "key"), [("Authorization", None), ("X-Proxy", "from-variable")])
def test_the_environments_key_gives_way_only_to_another(monkeypatch, name, key):
    monkeypatch.setenv("OWN_KEY", "from-variable")
    with http_server(READS) as server:
        row = Provider("own", "openai_chat", server.url, ("OWN_KEY",), "x-api-key")
        consume("sync", Urllib3Source(row, auth=lambda *request: {name: TOKEN}))
    assert (server.requests[0][1]["x-api-key"], server.requests[0][1][name]) == (key, TOKEN)


@every_source
@pytest.mark.parametrize(
    ("function", "code", "cause"),
    [
        (lambda *_: TOKEN, "not_configured", "returned str"),
        (lambda *_: {"a": TOKEN.encode()}, "not_configured", "bytes for a"),
        (lambda *_: {f"a: {TOKEN}": ""}, "not_configured", "a name"),
        (lambda *_: {"a": f"{TOKEN}\nb: c"}, "not_configured", "characters"),
        (lambda *_: {}[TOKEN], "auth", "auth function raised KeyError"),
    ],
)
def test_a_function_that_fails_is_named(runner, make, function, code, cause):
    with http_server(READS) as server:
        (error,) = consume(runner, make("vllm", base_url=server.url, auth=function))[1]
    assert (error.code, server.requests) == (code, [])
    assert cause in str(error) and TOKEN not in str(error)


@every_source
@pytest.mark.parametrize("model", ["us.amazon.nova-pro-v1:0", "arn:aws:bedrock:eu-west-1:1:p/a b"])
def test_botocore_verifies_what_arrives(runner, make, model, bodies, caplog, tmp_path):
    signing = pytest.importorskip("botocore.auth")
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    keys, file = Credentials("AKIDMADEUP0123", "made-up-secret", TOKEN), tmp_path / "out.jsonl"
    with http_server(refusal(403, f"{TOKEN} AKIDMADEUP0123")) as server:
        signer = auth.aws(keys, region="eu-west-1")
        source = make("bedrock", base_url=f"{server.url}/p?b=2&a=1", auth=signer)
        with caplog.at_level(logging.DEBUG, "botocore"):
            consume(runner, Record(source, file), request=replace(REQUEST, model=model))
    assert TOKEN not in caplog.text + file.read_text() and "AKID" not in file.read_text()

    path, headers, *_ = server.requests[0]
    names = headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    assert names == ["host", "x-amz-date", "x-amz-security-token"]
    arrived = AWSRequest("POST", server.url + path, {n: headers[n] for n in names}, bodies[0])
    arrived.context["timestamp"] = headers["x-amz-date"]
    judge = signing.SigV4Auth(keys, "bedrock", "eu-west-1")
    text = judge.string_to_sign(arrived, judge.canonical_request(arrived))
    judge._inject_signature_to_request(arrived, judge.signature(text, arrived))
    assert headers["authorization"] == arrived.headers["authorization"]


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("bedrock-runtime.eu-west-3.amazonaws.com", "eu-west-3"),
        ("bedrock-runtime-fips.us-gov-west-1.amazonaws.com", "us-gov-west-1"),
        ("vpce-1-us-east-1a.bedrock-runtime.ap-south-1.vpce.amazonaws.com", "ap-south-1"),
        ("bedrock-runtime.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("proxy.example", "ca-central-1"),
    ],
)
def test_the_region_is_the_addresss(monkeypatch, host, region):
    session = pytest.importorskip("botocore.session").get_session()
    session.set_credentials("AKIDMADEUP0123", "made-up-secret")
    monkeypatch.setenv("AWS_REGION", "ca-central-1")
    assert (
        f"/{region}/bedrock/" in auth.aws(session)("POST", f"https://{host}/", b"")["authorization"]
    )


@pytest.mark.parametrize("provider", ["bedrock", "bedrock_anthropic"])
def test_the_credentials_region_chooses_bedrocks_address(monkeypatch, tmp_path, provider):
    session = pytest.importorskip("botocore.session").get_session()
    keys = pytest.importorskip("botocore.credentials").Credentials("AKIDMADEUP0123", "made-up")

    def region(helper):
        return Urllib3Source(provider, auth=helper).address[0].split(".")[1]

    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert region(auth.aws(keys)) == "us-east-1"
    (tmp_path / "config").write_text("[profile work]\nregion = eu-west-3\n")
    assert region(auth.aws(keys)) == "eu-west-3"
    monkeypatch.setenv("AWS_REGION", "ca-central-1")
    assert region(auth.aws(keys)) == "ca-central-1"
    session.set_config_variable("region", "ap-south-1")
    assert region(auth.aws(session)) == "ap-south-1"
    assert region(auth.aws(session, region="sa-east-1")) == "sa-east-1"


class Issuer:
    """Stands in for a cloud's token service. Each token lasts as long as `seconds` says."""

    def __init__(self):
        self.seconds, self.threads, self.error, self._numbers = 3600, [], None, count()

    def issue(self):
        self.threads.append(threading.current_thread())
        time.sleep(0.1)
        if self.error:
            raise self.error
        expiry = datetime.now(UTC) + timedelta(seconds=self.seconds)
        return f"{TOKEN}-{next(self._numbers)}", expiry

    def aws(self):
        def refresh():
            token, expiry = self.issue()
            keys = {"access_key": "AKIDMADEUP0123", "secret_key": "made-up-secret"}
            return {**keys, "token": token, "expiry_time": expiry.isoformat()}

        kinds = pytest.importorskip("botocore.credentials")
        return auth.aws(kinds.DeferredRefreshableCredentials(refresh, "made-up"))

    def google(self):
        def refresh(request, scopes):
            token, expiry = self.issue()
            return token, expiry.replace(tzinfo=None)

        kinds = pytest.importorskip("google.oauth2.credentials")
        return auth.google(kinds.Credentials(None, scopes=["a"], refresh_handler=refresh))

    def azure(self):
        pytest.importorskip("azure.identity")
        from azure.core.credentials import AccessToken

        def get_token(scope, **options):
            assert scope == "https://cognitiveservices.azure.com/.default"
            token, expiry = self.issue()
            return AccessToken(token, int(expiry.timestamp()))

        return auth.azure(SimpleNamespace(get_token=get_token))


every_cloud = pytest.mark.parametrize("cloud", [Issuer.aws, Issuer.google, Issuer.azure])


def tokens_sent(server):
    return [
        headers["x-amz-security-token"] or headers["authorization"].removeprefix("Bearer ")
        for _, headers, *_ in server.requests
    ]


async def at_once(source, times):
    calls = [complete(REQUEST, source) for _ in range(times)]
    return await asyncio.gather(*calls, return_exceptions=True)


@every_cloud
def test_streams_share_one_refresh_off_the_loop(cloud):
    with http_server(READS) as server:
        source = AiohttpSource("vllm", base_url=server.url, auth=cloud(issuer := Issuer()))
        for _ in range(2):
            asyncio.run(at_once(source, 4))
    assert tokens_sent(server) == [f"{TOKEN}-0"] * 8
    assert len(issuer.threads) == 1 and threading.current_thread() not in issuer.threads


@every_cloud
def test_threads_share_one_refresh(cloud):
    with http_server(READS) as server, ThreadPoolExecutor(4) as pool:
        source = Urllib3Source("vllm", base_url=server.url, auth=cloud(Issuer()))
        list(pool.map(lambda _: complete_sync(REQUEST, source), range(8)))
    assert tokens_sent(server) == [f"{TOKEN}-0"] * 8


@every_cloud
def test_a_token_that_runs_out_is_replaced(cloud, monkeypatch):
    if cloud is Issuer.google:  # which refuses a token that is this close to its end
        monkeypatch.setattr("google.auth._helpers.REFRESH_THRESHOLD", timedelta(0), raising=False)
    issuer = Issuer()
    issuer.seconds, sign = 0.5, cloud(issuer)
    first = sign("POST", "http://127.0.0.1/", b"")
    time.sleep(0.6)
    issuer.seconds = 3600
    assert f"{TOKEN}-0" in str(first) and f"{TOKEN}-1" in str(
        sign("POST", "http://127.0.0.1/", b"")
    )


@every_cloud
def test_those_who_waited_share_a_failure_and_the_next_tries_again(cloud):
    issuer = Issuer()
    issuer.error = OSError("no route")
    with http_server(READS) as server:
        source = AiohttpSource("vllm", base_url=server.url, auth=cloud(issuer))
        errors = asyncio.run(at_once(source, 5))
        assert {type(error) for error in errors} == {lmwire.AuthError} and len(issuer.threads) == 1
        issuer.error = None
        assert asyncio.run(complete(REQUEST, source)).text == "Low"


def test_an_async_azure_credential():
    pytest.importorskip("azure.identity")
    from azure.core.credentials import AccessToken

    asked = []

    async def get_token(*scopes, **options):
        asked.append(scopes)
        await asyncio.sleep(0.01)
        return AccessToken(TOKEN, int(time.time()) + 3600)

    with http_server(READS) as server:
        signer = auth.azure(SimpleNamespace(get_token=get_token), scope="own")
        asyncio.run(at_once(AiohttpSource("vllm", base_url=server.url, auth=signer), 3))
    assert (tokens_sent(server), asked) == ([TOKEN] * 3, [("own",)])


def test_google_names_the_project_that_pays():
    given = pytest.importorskip("google.oauth2.credentials").Credentials(
        TOKEN, quota_project_id="p"
    )
    headers = auth.google(given)("POST", "http://127.0.0.1/", b"")
    assert (headers["authorization"], headers["x-goog-user-project"]) == (f"Bearer {TOKEN}", "p")


@pytest.mark.parametrize(
    ("helper", "module"),
    [(auth.aws, "botocore.session"), (auth.google, "google.auth"), (auth.azure, "azure")],
)
def test_a_key_or_a_missing_extra_is_refused_at_once(helper, module, monkeypatch):
    pytest.importorskip(module)
    with pytest.raises(TypeError, match="api_key"):
        helper(TOKEN)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"extra `{helper.__name__}`"):
        helper()


@pytest.mark.parametrize(
    ("provider", "cloud", "key", "module"),
    [
        ("bedrock", "aws", "AWS_BEARER_TOKEN_BEDROCK", "botocore.session"),
        ("vertex", "google", "GOOGLE_OAUTH_ACCESS_TOKEN", "google.auth"),
        ("vertex_anthropic", "google", "CLOUDSDK_AUTH_ACCESS_TOKEN", "google.auth"),
        ("azure_chat", "azure", "AZURE_OPENAI_AD_TOKEN", "azure"),
    ],
)
def test_when_a_provider_gets_its_clouds_chain(monkeypatch, provider, cloud, key, module):
    """The chain is never run: it begins only when the function is called."""
    pytest.importorskip(module)
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "http://127.0.0.1:2")
    assert f".{cloud}()" in repr(auth.cloud_auth(provider))
    assert auth.cloud_auth(provider, "http://127.0.0.1:1") is None
    with monkeypatch.context() as without_the_extra:
        without_the_extra.setitem(sys.modules, module, None)
        assert auth.cloud_auth(provider) is None
    monkeypatch.setenv(key, TOKEN)
    assert auth.cloud_auth(provider) is None


def test_the_commands_sign_when_no_key_is_set(monkeypatch):
    """The chain is replaced by one that holds made-up keys, so nothing is looked for."""
    sessions = pytest.importorskip("botocore.session")
    session = sessions.get_session()
    session.set_credentials("AKIDMADEUP0123", "made-up-secret")
    monkeypatch.setattr(sessions, "get_session", lambda: session)
    with http_server(refusal(403, "no")) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        for _ in range(2):
            main(["ask", "bedrock", "m", "hi"])
            consume("asyncio", gateway._source("bedrock"))
            monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", TOKEN)
    schemes = [headers["authorization"].split()[0] for _, headers, *_ in server.requests]
    assert schemes == ["AWS4-HMAC-SHA256"] * 2 + ["Bearer"] * 2


def test_a_chain_that_finds_nothing_says_what_to_set():
    pytest.importorskip("botocore")
    empty = SimpleNamespace(get_credentials=lambda: None)
    with http_server(READS) as server:
        (error,) = consume(
            "sync", HttpxSource("bedrock", base_url=server.url, auth=auth.aws(empty))
        )[1]
    assert (error.code, server.requests) == ("not_configured", []) and "AWS_PROFILE" in str(error)
