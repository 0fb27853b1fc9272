"""The source behind a `GuardedTransport` that was given none: the server that the SDK called."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lmwire import PreparedRequest
from lmwire_adapters.sources.compression import ACCEPT_ENCODING
from lmwire_adapters.sources.endpoint import PRIVATE_NAME, maskable
from lmwire_adapters.sources.httpx import HttpxSource, library_of

_OF_THE_OLD_BODY = ("content-length", "transfer-encoding")


class OriginSource(HttpxSource):
    """Sends to the URL of the SDK's `request`, with its headers, its key and its timeouts."""

    def __init__(self, dialect: str, request: Any, client: Any) -> None:
        # On Vertex, an Anthropic body names a version in place of its model.
        provider = "vertex_anthropic" if request.url.path.endswith("awPredict") else dialect
        super().__init__(provider, base_url=str(request.url), api_key="", client=client)
        self.error: Exception | None = None  # the last that httpx raised
        self.may_quote = True  # whether an error's message may show the server's bytes
        self._original = request

    @property
    def secrets(self) -> list[str]:
        """The SDK's credentials, to mask in error messages."""
        headers = self._original.headers.items()
        keys = [value.rpartition(" ")[2] for name, value in headers if PRIVATE_NAME.search(name)]
        return maskable([*keys, *super().secrets])

    def explain(self, error: Exception) -> Exception:
        """Keep httpx's own exception too, since SDKs tell a timeout from an error by its class."""
        self.error = error
        library = library_of(self._original)
        if not self.may_quote and isinstance(error, library.RemoteProtocolError):
            # h11 quotes the bytes cut short and escaped, so a pattern would miss its match in them.
            error = type(error)("the server's reply was cut off, or is not valid HTTP")
        return super().explain(error)

    @contextmanager
    def _request(
        self, client: Any, prepared: PreparedRequest, key: object, is_async: bool
    ) -> Iterator[Any]:
        original = self._original
        headers = original.headers.copy()
        for name in _OF_THE_OLD_BODY:
            headers.pop(name, None)
        headers["accept-encoding"] = ACCEPT_ENCODING
        timeout = dict(original.extensions.get("timeout", {}))
        yield library_of(client).Request(
            "POST",
            original.url,
            headers=headers,
            content=prepared.body,
            extensions={**original.extensions, "timeout": timeout},
        )
