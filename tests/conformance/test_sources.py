"""The source suite passes lmwire's sources, and catches ones that are broken."""

import json
from contextlib import asynccontextmanager, contextmanager, suppress

import httpx
import pytest

from lmwire_adapters import Head
from lmwire_adapters.httpx import HttpxSource
from lmwire_adapters.urllib3 import Urllib3Source
from lmwire_conformance import harness, sources
from tests.support import ROOT
from tests.test_docs import BLOCK


def make_httpx(base_url):
    return HttpxSource("openai_chat", base_url=base_url)


def make_aiohttp(base_url):
    module = pytest.importorskip("lmwire_adapters.aiohttp")
    return module.AiohttpSource("openai_chat", base_url=base_url)


@pytest.mark.lmwire_source(make=make_httpx)
def test_httpx(lmwire_check):
    lmwire_check()


@pytest.mark.lmwire_source(make=make_aiohttp)
def test_aiohttp(lmwire_check):
    lmwire_check()


@pytest.mark.lmwire_source(make=lambda base_url: Urllib3Source("openai_chat", base_url=base_url))
def test_urllib3(lmwire_check):
    lmwire_check()


class Plain:
    """Sound, until a subclass spoils one step."""

    provider = "openai_chat"

    def __init__(self, base_url):
        self.url, self.client = base_url, httpx.Client(trust_env=False)
        self.close, self.responses = self.client.close, []

    @contextmanager
    def open(self, prepared):
        self.responses.append(response := self.client.send(self.request(prepared), stream=True))
        try:
            yield self.head(response), self.reads(response)
        finally:
            self.release(response)

    def request(self, prepared):
        url = self.url + prepared.path
        return httpx.Request("POST", url, headers=prepared.headers, content=prepared.body)

    def head(self, response):
        return Head(response.status_code, response.headers)

    def reads(self, response):
        return response.iter_bytes()

    def release(self, response):
        response.close()


class NoHeaders(Plain):
    def request(self, prepared):
        return httpx.Request("POST", self.url + prepared.path, content=prepared.body)


class RaisesForStatus(Plain):
    def head(self, response):
        return super().head(response.raise_for_status())


class Buffers(Plain):
    def reads(self, response):
        return iter(list(SwallowsErrors.reads(self, response)))


class NeverDecompresses(Plain):
    def reads(self, response):
        return response.iter_raw()


class DecodesEachRead(Plain):
    def reads(self, response):
        return (data.decode(errors="replace").encode() for data in response.iter_bytes())


class SplitsLines(Plain):
    def reads(self, response):
        return (f"{line}\n".encode() for line in response.iter_lines())


class BuffersUnlessChunked(Plain):
    """As `iter_content(None)` does in requests."""

    def reads(self, response):
        if "transfer-encoding" in response.headers:
            return response.iter_bytes()
        return iter([response.read()])


class EncodesTheJsonAgain(Plain):
    """Sound: the keys come in another order, and the request's body in chunks."""

    def request(self, prepared):
        body = json.dumps(json.loads(prepared.body), sort_keys=True, indent=1).encode()
        url = self.url + prepared.path
        return httpx.Request("POST", url, headers=prepared.headers, content=iter([body]))


class SwallowsErrors(Plain):
    def reads(self, response):
        with suppress(httpx.TransportError):
            yield from response.iter_bytes()


class NeverCloses(Plain):
    def reads(self, response):
        self.responses.append(reads := response.iter_bytes())
        return iter(reads.__next__, None)

    def release(self, response):
        pass


class LeaksWhenCancelled(HttpxSource):
    """Lacks a `finally`."""

    def __init__(self, base_url):
        super().__init__("openai_chat", base_url=base_url)

    @asynccontextmanager
    async def aopen(self, prepared):
        self.opened = super().aopen(prepared)
        head, self.reads = await self.opened.__aenter__()
        yield head, self.stalled()

    async def stalled(self):
        yield await anext(self.reads)
        await sources.anyio.sleep_forever()


@pytest.mark.lmwire_source(make=Plain)
def test_a_minimal_source(lmwire_check):
    lmwire_check()


@pytest.mark.parametrize(
    ("source", "id"),
    [
        (NoHeaders, "open/sends-the-request"),
        (RaisesForStatus, "open/error-status"),
        (Buffers, "open/streams"),
        (BuffersUnlessChunked, "open/streams-without-chunking"),
        (BuffersUnlessChunked, "open/streams-with-a-length"),
        (DecodesEachRead, "open/keeps-the-bytes"),
        (SplitsLines, "open/keeps-the-bytes"),
        (NeverDecompresses, "open/decompresses"),
        (NeverDecompresses, "open/streams-compressed"),
        (SwallowsErrors, "open/dropped-in-the-body"),
        (NeverCloses, "open/closes-on-early-exit"),
        (NeverCloses, "open/closes-on-an-exception"),
        (NeverCloses, "open/closes-on-a-bad-frame"),
        (LeaksWhenCancelled, "aopen/cancelled-in-the-body"),
    ],
)
def test_a_broken_source_is_caught(source, id, monkeypatch):
    # These wait for something that never comes, so any patience gives the same verdict.
    monkeypatch.setattr(sources, "PATIENCE", 0.3)
    monkeypatch.setattr(harness, "PATIENCE", 0.3)
    with pytest.raises(AssertionError, match="expected"):
        sources.source_checks(source)[f"SOURCE/{id}"]()


def make_the_manuals(base_url):
    namespace = {}
    exec(BLOCK.findall((ROOT / "docs" / "writing-adapters.md").read_text("utf-8"))[0], namespace)
    return namespace["StdlibSource"](base_url)


@pytest.mark.lmwire_source(make=make_the_manuals)
def test_the_source_in_the_manual(lmwire_check):
    lmwire_check()


def test_the_order_of_json_keys_does_not_matter():
    sources.source_checks(EncodesTheJsonAgain)["SOURCE/open/sends-the-request"]()


def test_an_object_that_cannot_open_is_no_source():
    with pytest.raises(ValueError, match="needs `open` or `aopen`"):
        sources.source_checks(str)
