"""JSON and server-sent events, as the writers spell them."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from lmwire.kit.reading.logprobs import finite
from lmwire.vocabulary.response import TokenLogprob, TopLogprob, Usage

# Stands where a fragment goes in a frame that is encoded once. Encoded JSON never holds a NUL.
HOLE = msgspec.Raw(b"\0")

_encode = msgspec.json.Encoder().encode


def encode(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:  # half a surrogate pair, which only an escape can spell
        return _escaped(value)


def _escaped(value: Any) -> bytes:
    if isinstance(value, dict):
        return b"{%b}" % b",".join(b"%b:%b" % (encode(k), encode(v)) for k, v in value.items())
    if isinstance(value, list):
        return b"[%b]" % b",".join(map(encode, value))
    return json.dumps(value).encode()


def data(value: Any) -> bytes:
    return b"data: %b\n\n" % encode(value)


def named(type: str, **fields: Any) -> bytes:
    """An event whose name is also its data's `type`."""
    return b"event: %b\n%b" % (type.encode(), data({"type": type, **fields}))


def known(**fields: Any) -> dict[str, Any]:
    """The fields that have a value."""
    return {key: value for key, value in fields.items() if value not in (None, {}, [])}


def openai_logprobs(tokens: Iterable[TokenLogprob]) -> list[dict[str, Any]]:
    def entry(token: TokenLogprob | TopLogprob) -> dict[str, Any]:
        fields = {"token": token.token, "logprob": finite(token.logprob), "bytes": token.bytes}
        return fields | known(id=token.token_id)

    return [{**entry(token), "top_logprobs": [*map(entry, token.top)]} for token in tokens]


def openai_details(usage: Usage) -> tuple[dict[str, Any], dict[str, Any]]:
    """The subsets of the input, and of the output."""
    read = known(
        cached_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        audio_tokens=usage.input_audio_tokens,
    )
    audio = usage.output_audio_tokens
    return read, known(reasoning_tokens=usage.reasoning_tokens, audio_tokens=audio)
