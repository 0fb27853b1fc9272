"""Writing, comparing and joining JSON text."""

from typing import Any

import msgspec

Json = dict[str, Any]  # a JSON object


def json_text(value: Any) -> str:
    """A value as compact JSON, with characters outside ASCII left as they are."""
    return msgspec.json.encode(value).decode()


def same_json(left: str, right: str) -> bool:
    """Whether two texts are the same JSON, member order included (MAP-20.3)."""
    try:
        return json_text(msgspec.json.decode(left)) == json_text(msgspec.json.decode(right))
    except msgspec.DecodeError:
        return left == right


def joined(pieces: list[str]) -> str:
    """The pieces as one text, which then takes their place in the list.

    A caller who asks again after each new piece pays only for that piece: CPython extends a
    string in place when nothing else refers to it.
    """
    if len(pieces) < 2:
        return pieces[0] if pieces else ""
    text, rest = pieces[0], "".join(pieces[1:])
    pieces.clear()
    text += rest
    pieces.append(text)
    return text
