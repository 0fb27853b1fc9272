"""Media as a client sends it. No part made here has a `path`, and none names a local file."""

import re
from base64 import b64encode

from lmwire.dialects.write_request.media import data_url_fields, is_data_url, named_type
from lmwire.dialects.write_request.turns import Media
from lmwire.server.read_request.problems import invalid, refusal
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import (
    AudioPart,
    BinaryPart,
    DocumentPart,
    ImagePart,
    VideoPart,
)

_WEB = re.compile("https?://", re.IGNORECASE)
_BY_FAMILY: dict[str, type[Media]] = {
    "image": ImagePart,
    "audio": AudioPart,
    "video": VideoPart,
    "text": DocumentPart,
    "application": DocumentPart,
}


def part_class(media_type: str) -> type[Media]:
    """The kind of part that holds a media type."""
    if media_type == "application/octet-stream":
        return BinaryPart
    return _BY_FAMILY.get(media_type.partition("/")[0].lower(), BinaryPart)


def url_source(url: str, field: str) -> Json:
    """The fields of a media part for a web address or a `data:` URL."""
    if is_data_url(url):
        if "," not in url:
            raise invalid(field, "a data URL has the form data:<media type>;base64,<data>")
        return data_url_fields(url)
    if not _WEB.match(url):  # some inference servers would open a file: URL
        raise refusal(field, "only http, https and data URLs mean the same to every provider")
    return {"url": url, **named_type(url)}


def text_source(text: str) -> Json:
    """The fields of a media part that holds plain text."""
    return {"media_type": "text/plain", "data": b64encode(text.encode()).decode()}
