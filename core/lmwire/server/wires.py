"""The server's half of a dialect, found by its name: `read_request` and `stream_writer`."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from typing import Any, TypedDict, TypeVar, Unpack

import msgspec

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import dialect_of
from lmwire.dialects.registry import FOR_BROWSERS, dialect_names, get_dialect
from lmwire.server.packed_state import has_packed_state
from lmwire.server.read_request.reader import (
    IncomingRequest,
    RequestOutline,
    RequestReader,
    Trust,
    checked_trust,
)
from lmwire.server.write_answer.format import StreamFormat
from lmwire.server.write_answer.writer import StreamWriter
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import InvalidRequestError
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.limits import Limits

T = TypeVar("T")
Target = str | Provider | Dialect
Body = bytes | str | Mapping[str, Any]


def read_request(
    dialect: str | Provider | Dialect,
    body: Body,
    *,
    path: str | None = None,
    model: str | None = None,
    trust: Iterable[Trust] = (),
) -> IncomingRequest:
    """Read a request's JSON body. Each field is mapped, listed in `losses`, or refused.

    Gemini names the model and asks for a stream in the `path`. `model` takes the place of the
    model that the request names. Raises InvalidRequestError if the body is malformed, and
    UnsupportedFeatureError if the answer depends on something that a Request cannot hold.

    A browser's request names no model, and `trust` says what else may be taken from it.
    """
    text = _json_text(body)
    packed = has_packed_state(text)
    return read_decoded(dialect, decode_body(text), path or "", model, packed, trust)


def read_decoded(
    dialect: Target, body: Json, path: str, model: str | None, packed: bool, trust: Iterable[Trust]
) -> IncomingRequest:
    """`read_request` for the result of `decode_body`, which the Request may share parts of."""
    reader = request_reader(dialect)()
    reader.trust = checked_trust(trust)
    try:
        return reader.translate(body, path, model, packed)
    except RecursionError:
        raise _invalid_body("it is nested too deeply") from None


def peek_request(
    dialect: str | Provider | Dialect, body: Body, *, path: str | None = None
) -> RequestOutline:
    """A request's model, stream flag and stop sequences, whether or not it can be translated.

    Raises InvalidRequestError if the body is no JSON object or one of these has the wrong type.
    """
    return request_reader(dialect).outline(decode_body(_json_text(body)), path or "")


def request_reader(target: Target) -> type[RequestReader]:
    """The class that reads a dialect's requests. Raises ValueError if it has none."""
    dialect = dialect_of(target)
    if dialect.request_reader is None:
        able = ", ".join(name for name in _all_names() if get_dialect(name).request_reader)
        raise ValueError(f"{dialect.name} requests cannot be read: only those of {able} can")
    return _loaded(dialect.request_reader)


def _all_names() -> list[str]:
    return [*dialect_names(), *FOR_BROWSERS]


def _loaded(given: type[T] | str) -> type[T]:
    """The class that a dialect gives, or that it names as "module:Class"."""
    if not isinstance(given, str):
        return given
    loaded: type[T] = _imported(given)
    return loaded


@cache  # a relay asks five times for each request
def _imported(path: str) -> type:
    module, _, name = path.partition(":")
    imported: type = getattr(import_module(module), name)
    return imported


def _json_text(body: Body) -> bytes:
    """A mapping goes by way of JSON text, so that it meets the same checks and shares nothing."""
    try:
        if isinstance(body, bytes | bytearray | memoryview):
            return bytes(body)
        if isinstance(body, str):
            return body.encode()
        return msgspec.json.encode(body, enc_hook=_plain_value)
    except (msgspec.EncodeError, ValueError, TypeError, RecursionError) as error:
        raise _invalid_body(str(error)) from None


def decode_body(text: bytes) -> Json:
    """A body's JSON object. Raises InvalidRequestError if it is anything else."""
    try:
        decoded = msgspec.json.decode(text.removeprefix(BOM_UTF8))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise _invalid_body(str(error)) from None
    if not isinstance(decoded, dict):
        raise _invalid_body("expected a JSON object")
    return decoded


def _plain_value(value: object) -> object:
    """The vendors' SDKs give messages as pydantic models, which callers append to their lists."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not hasattr(value, "read"):
        return list(value)
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def _invalid_body(reason: str) -> InvalidRequestError:
    return InvalidRequestError(f"the body is invalid: {reason}", feature="body", status=400)


class WriterOptions(TypedDict, total=False):
    """The keyword arguments of `stream_writer`, which describes them."""

    id: str | None
    model: str | None
    created: int
    nonce: str
    carry_state: bool
    call_items: Mapping[str, Json] | None
    config: Config | None
    request_body: Mapping[str, Any] | None
    one_call: bool
    guarded: bool
    stream: bool
    limits: Limits


def stream_writer(
    target: Target, *, source: Target | None = None, **options: Unpack[WriterOptions]
) -> StreamWriter:
    """A writer of one stream, in the dialect of `target`. `source` is the upstream's.

    `id` and `model` replace the upstream's, and `created` is in Unix seconds. `nonce` is any string
    that is new for each response; the ids that the writer makes up depend on it.

    The other options are for a server that reads its clients' requests with `read_request`.
    `carry_state` sends another dialect's reasoning state to the client, to come back next turn.
    It is on by default only for a chat page.
    `call_items` and `config` are those of the request that was read, and `request_body` is its
    JSON. `one_call` leaves out every tool call but the first, for an upstream that cannot be told
    to make only one. Give `stream=False` if only `body()` will be sent. `guarded` says that
    the events have passed guards, which may release the last words of thinking after the text.
    """
    dialect = dialect_of(target)
    if dialect.writer is None:
        able = ", ".join(name for name in _all_names() if get_dialect(name).writer)
        raise ValueError(f"{dialect.name} streams cannot be written: only those of {able} can")
    source_label = None if source is None else dialect_of(source).reader.label
    format_class: type[StreamFormat] = _loaded(dialect.writer)
    return StreamWriter(format_class(), dialect=dialect.name, source_label=source_label, **options)
