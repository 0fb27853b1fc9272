"""A client's HTTP request, and what can be known of it before an upstream is chosen."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy

import msgspec
from msgspec.structs import replace

from lmwire.dialects.prepare import PreparedRequest, prepare
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import dialect_of
from lmwire.dialects.write_request.draft import ONE_ANSWER
from lmwire.guards.request.body import Rewrite, Walk, may_repeat_a_key
from lmwire.server.edit_request.body import Body
from lmwire.server.edit_request.settings import NO_NAME, STAND_IN
from lmwire.server.packed_state import has_packed_state
from lmwire.server.read_request.problems import invalid, refusal
from lmwire.server.read_request.reader import IncomingRequest, Trust, checked_trust
from lmwire.server.relay.own_dialect import with_body_headers
from lmwire.server.wires import decode_body, read_decoded, read_request, request_reader
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import InvalidRequestError, LMWireError
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.request import Request

# What no server takes: a bad top-level field, or a message without even the outline of one. A role
# or a kind of content that lmwire does not know may be a server's own, so that goes on.
_MESSAGE = r"(messages|input|contents)\[\d+\]"
_MALFORMED = re.compile(
    r"\w+ is invalid: (it is required|it needs|expected `.*`, got)"
    r"|messages\[\d+\](\.role is invalid: it is required| is invalid: expected `object`)"
    rf"|{_MESSAGE}(\.role|\.content|\.parts)? is invalid: expected `.*`, got `(int|float|bool)`"
)
# An agent in JavaScript that shortens a tool's output may cut an emoji in two, and keep one half.
_SURROGATES = re.compile(
    rb"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
# A reply is written from canonical events, which could not hold what these ask for.
_UNANSWERABLE = {
    "background": "the answer would have to be fetched later",
    "audio": "a Chat reply is written without audio",
}


class ClientRequest:
    """The HTTP request of a client that speaks `dialect`. `path` includes the query.

    `model` and `stream` are what it asks for, and `headers` has its names in lower case. Raises
    InvalidRequestError if the body is not a JSON object. `trust` is `read_request`'s.
    """

    def __init__(
        self,
        dialect: str,
        body: bytes,
        *,
        path: str = "",
        headers: Mapping[str, str] | None = None,
        trust: Iterable[Trust] = (),
    ) -> None:
        self.dialect = dialect_of(dialect).speaks
        self._trust = checked_trust(trust)
        self.body, self.path = body.removeprefix(BOM_UTF8), path
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}
        try:
            decoded = decode_body(body)
        except InvalidRequestError:
            self.body = _SURROGATES.sub(_whole_character, self.body)
            decoded = decode_body(self.body)
        self._decoded: Json | None = decoded  # kept for reading, and for the first edit
        self._outline = request_reader(self.dialect).outline(decoded, path)
        self._unanswerable = [field for field in _UNANSWERABLE if decoded.get(field)]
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
            body = self._decoded or decode_body(self.body)
            model = self.model or NO_NAME  # an upstream may name one
            packed = has_packed_state(self.body)
            try:
                self._read = read_decoded(self.dialect, body, self.path, model, packed, self._trust)
            except LMWireError as error:
                self._read = error
        if isinstance(self._read, LMWireError):
            raise self._read.failure.exception()
        return self._read

    def rewritten(self, function: Rewrite) -> "ClientRequest":
        """The same request, with `function(text)` in place of each piece of text in its body.

        That is its instructions, messages, calls' arguments, results, documents of plain text and
        descriptions, and any string in a field that lmwire does not know. Signed thinking, ids,
        signatures, most settings, tools' names and media stay. The body need not be translatable.
        If nothing changes, the result is this very request.
        """
        rewriting = Rewriting(self)
        rewriting.apply(function)
        return rewriting.result()

    def goes_unchanged_to(self, provider: str | Provider) -> bool:
        """Whether that provider takes the body itself, changed only where it must be."""
        return dialect_of(provider).speaks == self.dialect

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
            request = self.read().request
            self._decoded = None  # or it would stay in memory for as long as the stream
            return request
        self._refuse_unanswerable()
        try:
            return self.read().request
        except LMWireError as error:
            if isinstance(error, InvalidRequestError) and _MALFORMED.match(error.message):
                raise
        return Request(self.model or NO_NAME, (STAND_IN,), config=self._settings())

    def with_body_headers(self, prepared: PreparedRequest) -> PreparedRequest:
        """Add the client's headers that its body depends on, for a provider of its dialect."""
        return replace(prepared, headers=with_body_headers(prepared.headers, self.headers))

    def editable_body(self) -> Body:
        """The body, for one attempt to change as it must."""
        decoded, self._decoded = self._decoded, None
        return Body(self.body, decoded)

    def fields_except(self, name: str) -> Json:
        """The body's top-level fields, without the cost of decoding a long one."""
        fields = msgspec.json.decode(self.body, type=dict[str, msgspec.Raw])
        return {key: msgspec.json.decode(fields[key]) for key in fields if key != name}

    def _settings(self) -> Config:
        """The settings of a body that cannot be translated, read without the rest of it."""
        editor = request_reader(self.dialect).editor
        if editor.places:
            given = Body(self.body)
            alone = Body(prepare(self.dialect, Request(NO_NAME, (STAND_IN,))).body)
            for setting in editor.places.keys() - {"tool_choice"}:  # which names tools
                for place in editor.places[setting]:
                    alone.put(place, given.get(place))
            with suppress(LMWireError):
                incoming = read_request(self.dialect, alone.fields, path=self.path, model=NO_NAME)
                return incoming.request.config
        return Config(stop=self._outline.stop)

    def _refuse_unanswerable(self) -> None:
        if self._outline.answers > 1:
            raise refusal(request_reader(self.dialect).answers_field, ONE_ANSWER)
        for field in self._unanswerable:
            raise refusal(field, _UNANSWERABLE[field])


class Rewriting:
    """A request whose texts are being changed. Guards look first, and one decoding serves both."""

    def __init__(self, original: ClientRequest) -> None:
        self._original = self._result = original
        self._unchanged: Json | None = None  # the body, while no function has changed it

    def apply(self, function: Rewrite) -> bool:
        """Apply it to each text of the original. True if there is a new result."""
        fields, self._unchanged = self._unchanged or decode_body(self._original.body), None
        walk = Walk(function)
        try:
            walk.body(fields)
        except RecursionError:
            raise invalid("body", "it is nested too deeply") from None
        if walk.has_changed:
            self._take(fields)
        else:
            self._unchanged = fields
        return walk.has_changed

    def result(self) -> ClientRequest:
        """The original itself, if nothing had to change."""
        fields, self._unchanged = self._unchanged, None
        if fields and may_repeat_a_key(self._original.body, msgspec.json.encode(fields)):
            self._take(fields)
        return self._result

    def _take(self, fields: Json) -> None:
        result = self._result = copy(self._original)
        result.body, result._decoded, result._read = msgspec.json.encode(fields), fields, None
        result._outline = request_reader(result.dialect).outline(fields, result.path)


def _whole_character(escape: re.Match[bytes]) -> bytes:
    return rb"\ufffd" if escape[1] else escape[0]
