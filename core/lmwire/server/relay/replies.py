"""The parts of an HTTP reply that a stream writer leaves to its server."""

import re
from collections.abc import Iterable, Mapping
from math import ceil
from typing import NamedTuple

from lmwire.server.wires import stream_writer
from lmwire.vocabulary.errors import Failure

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


def error_reply(dialect: str, failure: Failure) -> WholeReply:
    """A failure as an HTTP error in `dialect`, with the headers that tell SDKs when to retry."""
    writer = stream_writer(dialect)
    writer.close(failure.detail())
    if failure.status is not None and 400 <= failure.status < 600:
        writer.status = failure.status
    body = writer.body()
    if failure.body is not None and failure.body.dialect == dialect:
        body = failure.body.data.encode()
    reply = json_reply(body, writer.status)
    reply.headers["x-should-retry"] = "true" if failure.retryable else "false"
    if failure.retry_after:
        reply.headers["retry-after"] = str(ceil(failure.retry_after))
    if failure.request_id and is_plain(failure.request_id):
        reply.headers["request-id"] = reply.headers["x-request-id"] = failure.request_id
    return reply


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
