"""The usual file extension for a media type, which several wires take in its place."""

from lmwire.vocabulary.parts import MediaPart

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


def extension(part: MediaPart) -> str:
    kind = part.media_type.partition(";")[0].strip().lower()
    return _EXTENSIONS.get(kind) or kind.partition("/")[2].partition("+")[0].removeprefix("x-")
