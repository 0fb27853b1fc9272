"""What requests on OpenAI's two wires share, for those who read them."""

from collections.abc import Sequence
from typing import Any, Literal

from lmwire.dialects.write_request.media import is_data_url, named_type
from lmwire.dialects.write_request.turns import Media
from lmwire.server.read_request.media import part_class, url_source
from lmwire.server.read_request.problems import invalid
from lmwire.server.read_request.reader import RequestReader
from lmwire.server.read_request.shapes import Shape
from lmwire.vocabulary.jsontext.text import Json
from lmwire.vocabulary.parts import DocumentPart

Detail = Literal["low", "high", "auto", "original"]


class CacheMark(Shape):
    """OpenAI's `prompt_cache_breakpoint`, or the `cache_control` that routers take."""

    mode: str | None = None
    type: str | None = None
    ttl: str | None = None


class Markable(Shape, kw_only=True):
    """A block of content, after which the prompt may be cached."""

    prompt_cache_breakpoint: CacheMark | None = None
    cache_control: CacheMark | None = None


class CacheOptions(Shape):
    mode: str | None = None
    ttl: str | None = None


class StreamOptions(Shape):
    include_usage: Any = None


class Settings(Shape, kw_only=True):
    """The fields of the body that both wires spell alike."""

    model: Any = None  # these three belong to the outline
    stream: Any = None
    stream_options: StreamOptions | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_logprobs: int | None = None
    parallel_tool_calls: bool | None = None
    service_tier: str | None = None
    store: bool | None = None
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    prompt_cache_options: CacheOptions | None = None


def read_settings(reader: RequestReader, body: Settings) -> None:
    """Call this after the messages have been read, since their marks bear on the cache."""
    reader.copy(body, "temperature", "top_p", "service_tier", "store")
    reader.set("user_id", body.safety_identifier or body.user)
    if body.user and body.safety_identifier not in (None, "", body.user):
        reader.losses.add("user", "safety_identifier takes its place")
    if body.prompt_cache_key:
        reader.cache["key"] = body.prompt_cache_key
    if body.prompt_cache_retention:
        reader.cache["retention"] = "long" if body.prompt_cache_retention == "24h" else "short"
    if body.prompt_cache_options and reader.is_long(body.prompt_cache_options.ttl):
        reader.cache["retention"] = "long"
    # In OpenAI's explicit mode, only what is marked is cached.
    explicit = body.prompt_cache_options and body.prompt_cache_options.mode == "explicit"
    if explicit and not reader.conversation.marks:
        reader.cache["mode"] = "off"


def read_marks(reader: RequestReader, blocks: Sequence[Shape]) -> None:
    """Call this after the message that has these blocks has been added."""
    for count, block in enumerate(blocks, 1):
        if isinstance(block, Markable):
            mark = block.prompt_cache_breakpoint or block.cache_control
            if mark:
                reader.conversation.mark(reader.is_long(mark.ttl), but=len(blocks) - count)


def schema_format(
    schema: Json, name: str | None, description: str | None, strict: bool | None
) -> Json:
    """A `response_format`. The name "response" is the one that `prepare` gives when it has none."""
    format: Json = {"type": "json_schema", "schema": schema}
    if description:
        format["description"] = description
    if name and name != "response":
        format["name"] = name
    if strict is not None:
        format["strict"] = strict
    return format


class File(Markable, kw_only=True):
    """A file, given in one of three ways."""

    file_data: str | None = None
    file_url: str | None = None
    file_id: str | None = None
    filename: str | None = None


def read_file(file: File, field: str) -> Media:
    """`file_data` is a data URL, or bare base64 whose type only the file's name tells."""
    source: Json
    if file.file_data and is_data_url(file.file_data):
        source = url_source(file.file_data, f"{field}.file_data")
    elif file.file_data and "://" not in file.file_data:
        source = {"data": file.file_data}
    elif url := file.file_url or file.file_data:
        source = url_source(url, f"{field}.file_url")
    elif file.file_id:
        source = {"file_id": file.file_id}
    else:
        raise invalid(field, "a file needs file_data, file_url or file_id")
    source = named_type(file.filename or "") | source
    kind = part_class(source["media_type"]) if "media_type" in source else DocumentPart
    if "filename" in kind.__struct_fields__:
        source["filename"] = file.filename
    return kind(**source)
