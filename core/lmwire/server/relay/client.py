"""A client's request, and the two ways in which it can go on: as it came, or translated."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from lmwire.dialects.prepare import PreparedRequest
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import get_provider
from lmwire.dialects.write_request.draft import ONE_ANSWER
from lmwire.server.packed_state import has_packed_state
from lmwire.server.read_request.problems import invalid, refusal
from lmwire.server.read_request.reader import IncomingRequest
from lmwire.server.wires import peek_request, read_request
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import InvalidRequestError, LMWireError
from lmwire.vocabulary.message import Message
from lmwire.vocabulary.request import Request

Prepare = Callable[[Request, bool], PreparedRequest]

# The only headers that go on: a body may depend on them, and none is a credential.
_BODY_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")
# The fields of a body that depend on where it is sent.
_ADDRESS_FIELDS = ("model", "anthropic_version")
# What no server takes: a bad top-level field, or a message without even the outline of one. A role
# or a kind of content that lmwire does not know may be a server's own, so that goes on.
_MESSAGE = r"(messages|input|contents)\[\d+\]"
_MALFORMED = re.compile(
    r"\w+ is invalid: (it is required|it needs|expected `.*`, got)"
    r"|messages\[\d+\](\.role is invalid: it is required| is invalid: expected `object`)"
    rf"|{_MESSAGE}(\.role|\.content|\.parts)? is invalid: expected `.*`, got `(int|float|bool)`"
)
# A reply is written from canonical events, which could not hold what these ask for.
_UNANSWERABLE = {
    "background": "the answer would have to be fetched later",
    "audio": "a Chat reply is written without audio",
}


class ClientRequest:
    """The HTTP request of a client that speaks `dialect`. `path` includes the query.

    `model` and `stream` are what it asks for, and `headers` has its names in lower case. Raises
    InvalidRequestError if the body is not a JSON object.
    """

    def __init__(
        self, dialect: str, body: bytes, *, path: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        self.dialect = get_provider(dialect).dialect
        self.body, self.path = body.removeprefix(BOM_UTF8), path
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}
        self._outline = peek_request(self.dialect, body, path=path)
        self.model, self.stream = self._outline.model or "", self._outline.stream
        self._read: IncomingRequest | LMWireError | None = None

    def __repr__(self) -> str:
        return f"ClientRequest({self.dialect!r}, model={self.model!r})"  # without key or content

    @property
    def wants_array(self) -> bool:
        """Whether it asks for Gemini's other kind of stream, which is one JSON array."""
        return self.dialect == "gemini" and self.stream and "alt=sse" not in self.path

    def read(self) -> IncomingRequest:
        """The result of `read_request`, which runs only once. It raises as that does."""
        if self._read is None:
            try:
                model = self.model or "unnamed"  # an upstream may name one
                self._read = read_request(self.dialect, self.body, path=self.path, model=model)
            except LMWireError as error:
                self._read = error
        if isinstance(self._read, LMWireError):
            raise self._read.failure.exception()
        return self._read

    def goes_unchanged_to(self, provider: str | Provider) -> bool:
        """Whether that provider can take the body with no translation."""
        return get_provider(provider).dialect == self.dialect and not has_packed_state(self.body)

    def can_go_to(self, provider: str | Provider) -> bool:
        """False if the request would have to be translated, and cannot be."""
        try:
            return self.goes_unchanged_to(provider) or bool(self.read())
        except LMWireError:
            return False

    def request_for(self, provider: str | Provider) -> Request:
        """The canonical request. If the body goes on unchanged, it need not be translatable.

        The provider is then the judge of it, because wires grow, and servers differ in what they
        take. Only what no server could take is refused here.
        """
        if not self.goes_unchanged_to(provider):
            return self.read().request
        self._refuse_unanswerable()
        try:
            return self.read().request
        except LMWireError as error:
            if isinstance(error, InvalidRequestError) and _MALFORMED.match(error.message):
                raise
        return _stand_in(self.model or "unnamed", Config(stop=self._outline.stop))

    def unchanged(self, prepare: Prepare, model: str) -> PreparedRequest:
        """The body as it came, with the path and the headers that `prepare` would give it."""
        envelope = prepare(_stand_in(model, Config()), self.stream)
        body = self._readdressed(msgspec.json.decode(envelope.body))
        return self.with_body_headers(
            PreparedRequest("POST", envelope.path, envelope.headers, body)
        )

    def with_body_headers(self, prepared: PreparedRequest) -> PreparedRequest:
        """Add the client's headers that its body depends on, for a provider of its dialect."""
        headers = dict(prepared.headers)
        for name in _BODY_HEADERS:
            if value := self.headers.get(name):
                if not (value.isascii() and value.isprintable()):
                    raise invalid(name, "it has characters that no header can carry")
                is_list = name.endswith("-beta") and name in headers
                headers[name] = f"{headers[name]},{value}" if is_list else value
        return replace(prepared, headers=headers)

    def fields_except(self, name: str) -> dict[str, Any]:
        """The body's top-level fields, without the cost of decoding a long one."""
        fields = self._fields()
        return {key: msgspec.json.decode(fields[key]) for key in fields if key != name}

    def _fields(self) -> dict[str, msgspec.Raw]:
        return msgspec.json.decode(self.body, type=dict[str, msgspec.Raw])

    def _readdressed(self, wanted: Mapping[str, object]) -> bytes:
        """The body with the address fields of `wanted`. All other values keep their bytes."""
        fields = self._fields()
        sent = {
            name: msgspec.json.decode(fields[name]) for name in _ADDRESS_FIELDS if name in fields
        }
        address = {name: wanted[name] for name in _ADDRESS_FIELDS if name in wanted}
        if sent == address:
            return self.body
        rest = {name: value for name, value in fields.items() if name not in _ADDRESS_FIELDS}
        return msgspec.json.encode({**address, **rest})

    def _refuse_unanswerable(self) -> None:
        if self._outline.answers > 1:
            field = "generationConfig.candidateCount" if self.dialect == "gemini" else "n"
            raise refusal(field, ONE_ANSWER)
        fields = self._fields()
        for field, reason in _UNANSWERABLE.items():
            if field in fields and msgspec.json.decode(fields[field]):
                raise refusal(field, reason)


def _stand_in(model: str, config: Config) -> Request:
    return Request(model, [Message.user("(the client's own body is sent)")], config=config)
