"""Media and files, checked against what a wire takes (MAP-10)."""

import re
from base64 import b64encode
from typing import TypeVar
from urllib.parse import unquote_to_bytes

from msgspec.structs import replace

from lmwire.dialects.write_request.draft import Draft
from lmwire.dialects.write_request.turns import Accepts, Content, Media
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.message import Role
from lmwire.vocabulary.parts import BinaryPart, DocumentPart, ImagePart, MediaPart, TextPart

M = TypeVar("M", bound=MediaPart)

_OFFICE = "application/vnd.openxmlformats-officedocument."
_EXTENSIONS = {
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    _OFFICE + "presentationml.presentation": "pptx",
    _OFFICE + "spreadsheetml.sheet": "xlsx",
    _OFFICE + "wordprocessingml.document": "docx",
    "audio/mpeg": "mp3",
    "image/jpg": "jpeg",
    "text/markdown": "md",
    "text/plain": "txt",
    "video/quicktime": "mov",
    "video/x-matroska": "mkv",
    "video/x-ms-wmv": "wmv",
}
# The standard library's table is read from the machine's own files, which the core may not do.
_BY_EXTENSION = {
    **{extension: media_type for media_type, extension in _EXTENSIONS.items()},
    **{name: f"image/{name}" for name in ("jpeg", "png", "gif", "webp", "heic")},
    **{name: f"audio/{name}" for name in ("wav", "flac", "ogg", "aac")},
    **{name: f"video/{name}" for name in ("mp4", "webm")},
    **{name: f"text/{name}" for name in ("csv", "html")},
    **{name: f"application/{name}" for name in ("pdf", "json", "xml")},
    "jpg": "image/jpeg",
}


def named_type(name: str) -> Json:
    """A part's `media_type`, if the extension of a file's name or URL tells it."""
    extension = name.partition("?")[0].rpartition(".")[2].lower()
    return {"media_type": _BY_EXTENSION[extension]} if extension in _BY_EXTENSION else {}


def with_named_type(part: M, name: str) -> M:
    """A part that has only its class's default type gets the one that its path or URL tells."""
    if part.media_type != type(part)(url=name).media_type:
        return part
    return replace(part, **named_type(name))


def extension(part: MediaPart) -> str:
    """The usual file extension for the media type, which several wires take in its place."""
    kind = part.media_type.partition(";")[0].strip().lower()
    if kind in _EXTENSIONS:
        return _EXTENSIONS[kind]
    subtype = kind.partition("/")[2]
    return subtype.partition("+")[0].removeprefix("x-")  # as in "svg+xml" and "x-wav"


def is_text_file(part: MediaPart) -> bool:
    """Whether it is a document of plain text whose data is at hand."""
    plain = part.media_type.startswith(("text/", "application/json", "application/xml"))
    return plain and part.data is not None and type(part) is DocumentPart


def file_text(draft: Draft, part: MediaPart) -> str:
    """The text of a part that `is_text_file`."""
    try:
        return part.bytes.decode("utf-8-sig")
    except ValueError:
        draft.refuse("messages[*].parts[document]", "a text document is UTF-8, given as base64")


def file_name(part: MediaPart) -> str | None:
    """A document's title or a file's name, for a wire with one field for both."""
    if isinstance(part, DocumentPart):
        return part.title or part.filename
    return part.filename if isinstance(part, BinaryPart) else None


def fit_media(draft: Draft, accepts: Accepts, part: Media, role: Role) -> Content:
    """`part` as a message of `role` can hold it. Refuses what the wire cannot take."""
    place = "tool_result.content" if role == "tool" else "parts"
    field = f"messages[*].{place}[{part.type}]"
    if part.url is not None and is_data_url(part.url):  # only OpenAI's wires would take it as a URL
        part = replace(part, url=None, **data_url_fields(part.url))
    elif part.url is not None:
        part = with_named_type(part, part.url)
    sources = accepts.media.get(role, {}).get(part.type)
    if is_text_file(part) and not (sources and accepts.text_files):
        return _as_text(draft, accepts, part, field)
    if not sources:
        draft.refuse(field, f"its {role} messages hold no {part.type}")
    if part.path is not None:
        draft.refuse(field, f"prepare reads no files; give {part.path} as base64 data")
    if all(getattr(part, source) is None for source in sources):
        draft.refuse(field, f"give it as {' or '.join(sources)}")
    if part.file_id and accepts.foreign_file_id and re.match(accepts.foreign_file_id, part.file_id):
        draft.refuse(field, f"{part.file_id} is a file that another provider holds")
    _record_dropped_fields(draft, accepts, part, field)
    if isinstance(part, DocumentPart) and part.citations and not accepts.citations:
        return replace(part, citations=False)
    return part


def _as_text(draft: Draft, accepts: Accepts, part: Media, field: str) -> TextPart:
    draft.adapt(field, "substituted", "a document of plain text goes as text")
    _record_dropped_fields(draft, replace(accepts, file_names=True), part, field)
    name = file_name(part)
    heading = f"[document: {name}]" if name else "[document]"
    return TextPart(f"{heading}\n{file_text(draft, part)}")


def is_data_url(url: str) -> bool:
    """Whether a URL holds its own content."""
    return url[:5].lower() == "data:"


def data_url_fields(url: str) -> Json:
    """A part's `data` from a `data:` URL, and its `media_type` if the URL names one."""
    head, _, data = url[5:].partition(",")
    if not head.lower().endswith(";base64"):
        data = b64encode(unquote_to_bytes(data)).decode()
    media_type = head.partition(";")[0]
    return {"media_type": media_type, "data": data} if media_type else {"data": data}


def _record_dropped_fields(draft: Draft, accepts: Accepts, part: Media, field: str) -> None:
    if isinstance(part, ImagePart) and part.detail not in (None, "auto") and not accepts.detail:
        draft.adapt(f"{field}.detail", "dropped", "images have no detail", part.detail)
    if isinstance(part, DocumentPart) and part.citations and not accepts.citations:
        draft.adapt(f"{field}.citations", "dropped", "a document cannot ask to be cited", True)
    for name in ("filename", "title"):
        if (value := getattr(part, name, None)) and not accepts.file_names:
            draft.adapt(f"{field}.{name}", "dropped", "files have no names", value)
