"""The parts of an HTTP reply that a stream writer leaves to its server."""

import re
from collections.abc import Iterable, Mapping
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from lmwire.server.wires import Target, stream_writer
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.events import ErrorDetail

_HEADER_VALUE = re.compile(r"[\w.:+=/-]{1,200}", re.ASCII)
_UPSTREAMS_OWN = re.compile("request-id|ratelimit")  # the only headers whose text it chooses
_EVENT_DATA = re.compile(rb"^(?:data: ?|(?={))(.*)", re.MULTILINE)  # or a bare error


class WholeReply(NamedTuple):
    """A reply that is not streamed."""

    status: int
    headers: dict[str, str]
    body: bytes


def json_reply(body: bytes, status: int = 200) -> WholeReply:
    """A reply of one JSON document."""
    headers = {"content-type": "application/json", "content-length": str(len(body))}
    return WholeReply(status, headers, body)


def error_reply(dialect: str, failure: Failure, source: Target | None = None) -> WholeReply:
    """A failure as an HTTP error in `dialect`, with the headers that tell SDKs when to retry.

    `source` is the upstream's provider or dialect, if the failure is the upstream's.
    """
    writer = stream_writer(dialect, source=source)
    writer.close(_detail(failure))
    own_body = failure.body if failure.body and failure.body.dialect == dialect else None
    is_error_status = failure.status is not None and 400 <= failure.status < 600
    if failure.status and is_error_status and (own_body or not _would_mislead(dialect, failure)):
        writer.status = failure.status
    reply = json_reply(own_body.data.encode() if own_body else writer.body(), writer.status)
    reply.headers["x-should-retry"] = "true" if failure.retryable else "false"
    if failure.retry_after:
        reply.headers["retry-after"] = str(ceil(failure.retry_after))
    if failure.request_id and is_plain(failure.request_id):
        reply.headers["request-id"] = reply.headers["x-request-id"] = failure.request_id
    return reply


def _detail(failure: Failure) -> ErrorDetail:
    """Agents wait longer for a server that is only busy, which many say by their status alone."""
    detail = failure.detail()
    if failure.code == "server" and failure.status in (503, 529):
        return replace(detail, provider_code="overloaded_error")
    return detail


def _would_mislead(dialect: str, failure: Failure) -> bool:
    """Whether this wire's clients would take the upstream's status for another kind of failure."""
    if failure.status == 529:  # Anthropic's own, which Google's SDK does not retry
        return dialect != "anthropic"
    if failure.code == "auth":  # Gemini and xAI answer a bad key with a 400
        return failure.status == 400
    return failure.code == "context_length"  # agents shorten the conversation only after a 400


def is_plain(value: str) -> bool:
    """Whether a provider's text is fit to go into a header."""
    return _HEADER_VALUE.fullmatch(value) is not None


def without_keys(headers: Mapping[str, str], keys: Iterable[str]) -> dict[str, str]:
    """A reply's headers, but for those from an upstream that show one of `keys`."""
    lowered = [key.lower() for key in keys if key]  # as a header's name has been

    def shows_a_key(name: str, value: str) -> bool:
        header = f"{name}: {value}".lower()
        return bool(_UPSTREAMS_OWN.search(name)) and any(key in header for key in lowered)

    return {name: value for name, value in headers.items() if not shows_a_key(name, value)}


class JsonArray:
    """Turns server-sent events into one JSON array, which Gemini streams without `alt=sse`."""

    def __init__(self) -> None:
        self._separator = b"["

    def write(self, events: bytes) -> bytes:
        """The elements for some whole events."""
        pieces = []
        for data in _EVENT_DATA.findall(events):
            pieces += [self._separator, data.strip()]
            self._separator = b",\n"
        return b"".join(pieces)

    def close(self) -> bytes:
        """The end of the array."""
        return b"[]" if self._separator == b"[" else b"]"
