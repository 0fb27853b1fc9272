"""MAP-19: counters that contradict each other are withheld, never repaired."""

from msgspec import Struct

from lmwire.vocabulary.response import Usage


class TokenDetails(Struct, gc=False):
    """A breakdown of input or output, as both of OpenAI's wires spell it."""

    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    audio_tokens: int | None = None


NO_DETAILS = TokenDetails()


def checked_usage(
    input: int | None,
    output: int | None,
    total: int | None = None,
    *,
    cache_read: int | None = None,
    cache_write: int | None = None,
    reasoning: int | None = None,
    input_audio: int | None = None,
    output_audio: int | None = None,
) -> Usage:
    """`input` and `output` must already include their subsets."""
    if input is not None and max((cache_read or 0) + (cache_write or 0), input_audio or 0) > input:
        input = None
    if output is not None and max(reasoning or 0, output_audio or 0, 0) > output:
        output = None
    if input is not None and output is not None and total not in (None, input + output):
        input = output = None
    subsets = (cache_read, cache_write, reasoning, input_audio, output_audio)
    return Usage(input, output, total, *subsets)


def with_cache(fresh: int | None, *cached: int | None) -> int | None:
    """All input, on wires that count cached tokens apart. A counter never sent adds nothing."""
    return None if fresh is None else fresh + sum(count or 0 for count in cached)
