"""JSON and server-sent events, as the stream formats write them."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from lmwire.dialects.read_answer.logprobs import finite
from lmwire.pipeline.carry.frames import event_name
from lmwire.vocabulary.response import TokenLogprob, TopLogprob, Usage

PLACEHOLDER = msgspec.Raw(b"\0")  # which encoded JSON never holds
"""Stands where a fragment goes in a frame that is encoded once."""

_encode = msgspec.json.Encoder().encode


def encode(value: object) -> bytes:
    """A value as JSON on one line."""
    try:
        return _encode(value)
    except UnicodeEncodeError:  # half a surrogate pair, which only an escape can spell
        return _escaped(value)


def _escaped(value: object) -> bytes:
    """msgspec cannot write half a pair, and `json` cannot write a `Raw`, so each does its share."""
    if isinstance(value, dict):
        return b"{%b}" % b",".join(b"%b:%b" % (encode(k), encode(v)) for k, v in value.items())
    if isinstance(value, list):
        return b"[%b]" % b",".join(map(encode, value))
    return json.dumps(value).encode()


def template(frame: bytes) -> list[bytes]:
    """A frame, split at each PLACEHOLDER. Joining it again is far cheaper than encoding it."""
    return frame.split(b"\0")


def data_event(value: object) -> bytes:
    """An event that has no name."""
    return b"data: %b\n\n" % encode(value)


def named_event(type: str, **fields: object) -> bytes:
    """An event whose name is also its data's `type`."""
    return b"event: %b\n%b" % (type.encode(), data_event({"type": type, **fields}))


class _Typed(msgspec.Struct):
    type: str


def type_of(data: str) -> str:
    """The `type` of an event, if it is plain enough to be that event's name too."""
    try:
        kind = msgspec.json.decode(data, type=_Typed).type
    except msgspec.DecodeError:
        return ""
    return event_name(kind.encode())


def present(**fields: Any) -> dict[str, Any]:
    """The fields that have a value."""
    return {key: value for key, value in fields.items() if value not in (None, {}, [])}


def openai_logprobs(
    tokens: Iterable[TokenLogprob], no_bytes: tuple[()] | None = None
) -> list[dict[str, Any]]:
    """Log probabilities as both OpenAI dialects list them. `no_bytes` stands for unknown."""

    def entry(token: TokenLogprob | TopLogprob) -> dict[str, Any]:
        fields = {
            "token": token.token,
            "logprob": finite(token.logprob),
            "bytes": token.bytes or no_bytes,
        }
        return fields | present(id=token.token_id)

    return [{**entry(token), "top_logprobs": [*map(entry, token.top)]} for token in tokens]


def openai_counts(usage: Usage, input: str, output: str) -> dict[str, Any]:
    """Usage in an OpenAI dialect, given its names for the two counts. Empty if nothing is known."""
    if usage == Usage():
        return {}
    input_count, output_count = usage.input_tokens or 0, usage.output_tokens or 0
    input_details = present(
        cached_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        audio_tokens=usage.input_audio_tokens,
    )
    output_details = present(
        reasoning_tokens=usage.reasoning_tokens, audio_tokens=usage.output_audio_tokens
    )
    counts = {
        input: input_count,
        output: output_count,
        "total_tokens": usage.total_tokens or input_count + output_count,
        f"{input}_details": input_details,
        f"{output}_details": output_details,
    }
    return present(**counts)
