"""`read_request`: a client's HTTP request as a Request. It is the inverse of `prepare`."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import msgspec

from lmwire.dialects.dialect import Dialect
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import dialect_of
from lmwire.dialects.registry import dialect_names, get_dialect
from lmwire.server.packed_state import has_packed_state
from lmwire.server.read_request.results import IncomingRequest, RequestOutline
from lmwire.vocabulary.errors import InvalidRequestError

if TYPE_CHECKING:
    from lmwire.server.read_request.reader import RequestReader

Body = bytes | str | Mapping[str, Any]


def read_request(
    dialect: str | Provider | Dialect,
    body: Body,
    *,
    path: str | None = None,
    model: str | None = None,
) -> IncomingRequest:
    """Read a request's JSON body. Each field is mapped, listed in `losses`, or refused.

    Gemini names the model and asks for a stream in the `path`. `model` takes the place of the
    model that the request names. Raises InvalidRequestError if the body is malformed, and
    UnsupportedFeatureError if the answer depends on something that a Request cannot hold.
    """
    reader = _request_reader(dialect)()
    text = _json_text(body)
    try:
        return reader.translate(_decode(text), path or "", model, has_packed_state(text))
    except RecursionError:
        raise _invalid_body("it is nested too deeply") from None


def peek_request(
    dialect: str | Provider | Dialect, body: Body, *, path: str | None = None
) -> RequestOutline:
    """A request's model, stream flag and stop sequences, whether or not it can be translated.

    Raises InvalidRequestError if the body is no JSON object or one of these has the wrong type.
    """
    return _request_reader(dialect).outline(_decode(_json_text(body)), path or "")


def _request_reader(target: str | Provider | Dialect) -> type[RequestReader]:
    dialect = dialect_of(target)
    if dialect.request_reader is None:
        able = ", ".join(name for name in dialect_names() if get_dialect(name).request_reader)
        raise ValueError(f"{dialect.name} requests cannot be read: only those of {able} can")
    if isinstance(dialect.request_reader, str):
        return _load(dialect.request_reader)
    return dialect.request_reader


@cache
def _load(name: str) -> type[RequestReader]:
    module, _, attribute = name.partition(":")
    reader: type[RequestReader] = getattr(import_module(module), attribute)
    return reader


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


def _decode(text: bytes) -> dict[str, Any]:
    try:
        decoded = msgspec.json.decode(text.removeprefix(BOM_UTF8))
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise _invalid_body(str(error)) from None
    if not isinstance(decoded, dict):
        raise _invalid_body("expected a JSON object")
    return decoded


def _plain_value(value: Any) -> Any:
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
