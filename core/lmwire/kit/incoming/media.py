"""Media as a client sends it. No part made here has a `path`, and none names a local file."""

import re
from base64 import b64encode
from typing import Any
from urllib.parse import unquote_to_bytes

from lmwire.kit.incoming.problems import invalid, refusal
from lmwire.kit.requests.media import named_type
from lmwire.vocabulary.parts import (
    AudioPart,
    BinaryPart,
    DocumentPart,
    ImagePart,
    MediaPart,
    VideoPart,
)

_WEB = re.compile("https?://", re.IGNORECASE)
_BY_FAMILY: dict[str, type[MediaPart]] = {
    "image": ImagePart,
    "audio": AudioPart,
    "video": VideoPart,
    "text": DocumentPart,
    "application": DocumentPart,
}


def part_class(media_type: str) -> type[MediaPart]:
    """The kind of part that holds a media type."""
    if media_type == "application/octet-stream":
        return BinaryPart
    return _BY_FAMILY.get(media_type.partition("/")[0].lower(), BinaryPart)


def url_source(url: str, field: str) -> dict[str, Any]:
    """The fields of a media part for a web address or a `data:` URL."""
    if url.startswith("data:"):
        return _data_source(url, field)
    if not _WEB.match(url):  # some inference servers would open a file: URL
        raise refusal(field, "only http, https and data URLs mean the same to every provider")
    return {"url": url, **named_type(url)}


def text_source(text: str) -> dict[str, Any]:
    """The fields of a media part that holds plain text."""
    return {"media_type": "text/plain", "data": b64encode(text.encode()).decode()}


def _data_source(url: str, field: str) -> dict[str, Any]:
    head, comma, data = url.partition(",")
    if not comma:
        raise invalid(field, "a data URL has the form data:<media type>;base64,<data>")
    if not head.endswith(";base64"):
        data = b64encode(unquote_to_bytes(data)).decode()
    media_type = head.removeprefix("data:").partition(";")[0]
    return {"media_type": media_type, "data": data} if media_type else {"data": data}
