"""Writing and comparing JSON text."""

from typing import Any

import msgspec


def json_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def same_json(left: str, right: str) -> bool:
    """Whether two texts are the same JSON, member order included (MAP-20.3)."""
    try:
        return json_text(msgspec.json.decode(left)) == json_text(msgspec.json.decode(right))
    except msgspec.DecodeError:
        return left == right
