"""A response's headers, in any of the forms that HTTP libraries give them."""

from collections.abc import Iterable, Mapping

Headers = Mapping[str, str] | Mapping[bytes, bytes] | Iterable[tuple[str | bytes, str | bytes]]


def copied(headers: Headers) -> Headers:
    """A caller may reuse them. HTTP clients copy their own more quickly than they list them."""
    return headers.copy() if hasattr(headers, "copy") else list(_pairs(headers))


def decoded(headers: Headers) -> dict[str, str]:
    """As text, with their names in lower case."""
    return {_text(name).lower(): _text(value) for name, value in _pairs(headers)}


def says_compressed(headers: Headers) -> bool:
    """Every stream asks this, so the other headers' values are not decoded for it."""
    encoding = ""
    for name, value in _pairs(headers):
        if _text(name).lower() == "content-encoding":
            encoding = _text(value).lower()
    return "gzip" in encoding or "deflate" in encoding


def _pairs(headers: Headers) -> Iterable[tuple[str | bytes, str | bytes]]:
    # Not `Mapping`: the headers of http.client have `items`, and are none.
    return headers.items() if hasattr(headers, "items") else headers


def _text(value: str | bytes) -> str:
    """A header's name or value. h11 and ASGI give them as bytes."""
    if type(value) is str:
        return value
    if isinstance(value, (bytes, bytearray)):
        return value.decode("latin-1")
    return str(value)
