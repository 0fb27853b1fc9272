"""The shapes that a Chat message's `content` takes, apart from a plain string."""

from typing import Any

import msgspec

from lmwire.dialects.openai_chat import wire
from lmwire.vocabulary.jsontext.text import json_text

_PART_FIELDS = frozenset(wire.ContentPart.__struct_fields__)
TEXT_PARTS = ("text", "output_text", None)
THINKING_PARTS = ("thinking", "reasoning", "redacted_thinking")


def content_parts(content: Any) -> list[wire.ContentPart | str]:
    """`content` as a list of parts.

    Workers AI parses any text that happens to be JSON, so the token `12` comes as a number and a
    JSON answer as an object. Such a value is turned back into text.
    """
    if isinstance(content, str):
        return [content]
    if isinstance(content, dict) and _is_lone_part(content):
        content = [content]
    if isinstance(content, list) and all(map(_is_part, content)):
        return msgspec.convert(content, list[wire.ContentPart | str])
    return [json_text(content)]


def _is_part(item: Any) -> bool:
    if isinstance(item, dict):
        return isinstance(item.get("type"), str) or item.keys() == {"text"}
    return isinstance(item, str)


def _is_lone_part(content: dict[str, Any]) -> bool:
    """An answer in JSON may well have a `type` too, so this asks for more than `_is_part`."""
    return content.get("type", "") in TEXT_PARTS + THINKING_PARTS and content.keys() <= _PART_FIELDS
