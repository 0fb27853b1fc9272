"""The model responses in an HTTP Archive, which browsers and proxies export."""

import base64
import re

import msgspec
from msgspec import Struct, field

from lmwire_adapters.recording.recognise import recognise_opening
from lmwire_adapters.recording.saved import Saved
from lmwire_adapters.sources.protocol import Head

_OPENING = re.compile(rb'\s*\{\s*"log"\s*:')
# Tells a model's failed or unsaved response from the rest of a page's traffic.
_MODEL_PATH = re.compile(
    r"/(?:chat/completions|responses|messages|api/chat|converse(?:-stream)?|interactions"
    r"|model/[^/]+/invoke(?:-with-response-stream)?|[^/]*:(?:streamG|g)enerateContent)/?(?:\?|$)"
)


class _Header(Struct):
    name: str
    value: str


class _Content(Struct):
    text: str | None = None
    encoding: str | None = None


class _Response(Struct):
    status: int = 200
    headers: list[_Header] = []
    content: _Content = field(default_factory=_Content)


class _Request(Struct):
    method: str = "POST"
    url: str = ""


class _Event(Struct):
    data: str


class _Entry(Struct):
    response: _Response
    request: _Request = field(default_factory=_Request)
    events: list[_Event] = field(default_factory=list, name="_eventSourceMessages")  # Chrome's


class _Log(Struct):
    entries: list[_Entry]


class _Archive(Struct):
    log: _Log


def is_har(data: bytes) -> bool:
    """Whether the file begins as an HTTP Archive does."""
    return bool(_OPENING.match(data))


def read_har(data: bytes) -> list[Saved]:
    """The entries that hold a model's answer or error. Raises ValueError if there are none."""
    try:
        entries = msgspec.json.decode(data, type=_Archive).log.entries
    except ValueError as error:
        raise ValueError(f"the HAR file is damaged: {error}") from None
    found, unsaved = [], False
    for entry in entries:
        body, status = _body(entry), entry.response.status
        for_model = entry.request.method == "POST" and _MODEL_PATH.search(entry.request.url)
        if for_model and status < 300 and not body:
            unsaved = True
        elif (for_model and status >= 400) or (status < 300 and _has_answer(body, bool(for_model))):
            headers = {header.name.lower(): header.value for header in entry.response.headers}
            reframed = not entry.response.content.text
            found.append(Saved(Head(status or 200, headers), body, (), reframed))
    if not found:
        hint = ": export it again with the responses' content" if unsaved else ""
        raise ValueError(
            f"none of the HAR file's {len(entries)} entries has a model's answer{hint}"
        )
    return found


def _has_answer(body: bytes, errors_count: bool) -> bool:
    """Any of a page's services may send an error that looks like a model's."""
    return recognise_opening(body, ended=True, errors_count=errors_count) is not None


def _body(entry: _Entry) -> bytes:
    content = entry.response.content
    if not content.text:
        lines = (event.data.replace("\n", "\ndata: ") for event in entry.events)
        return "".join(f"data: {line}\n\n" for line in lines).encode()
    if content.encoding == "base64":
        return base64.b64decode(content.text)
    return content.text.encode()
