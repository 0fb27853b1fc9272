"""MAP-19: counters that contradict each other are withheld, never repaired."""

from msgspec import Struct

from lmwire.vocabulary.response import Usage


class TokenDetails(Struct, gc=False):
    """A breakdown of input or output, as both of OpenAI's wires spell it."""

    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    audio_tokens: int | None = None
    cache_creation_input_tokens: int | None = None  # Alibaba's name for cache writes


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
    cached = (cache_read or 0) + (cache_write or 0)
    # Grok on Azure has reported more cached tokens than prompt tokens, and Mistral more audio.
    if input is not None and (cached > input or (input_audio or 0) > input):
        input = None
    if output is not None and (
        output < 0 or (reasoning or 0) > output or (output_audio or 0) > output
    ):
        output = None
    # Gemini's compatible endpoint has thinking in its total, and in neither of the two counts.
    if input is not None and output is not None and total not in (None, input + output):
        input = output = None
    return Usage(
        input, output, total, cache_read, cache_write, reasoning, input_audio, output_audio
    )


def usage_with_cache(
    fresh: int | None,
    output: int | None,
    total: int | None,
    read: int | None,
    written: int | None,
    reasoning: int | None = None,
) -> Usage:
    """For wires that count cached input apart. A counter that was never sent adds nothing."""
    input = None if fresh is None else fresh + (read or 0) + (written or 0)
    return checked_usage(
        input, output, total, cache_read=read, cache_write=written, reasoning=reasoning
    )
