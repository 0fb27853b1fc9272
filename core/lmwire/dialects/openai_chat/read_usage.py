"""Chat's token counts, under whichever names a vendor gives them."""

from lmwire.dialects.openai_chat import wire
from lmwire.dialects.read_answer.usage import NO_DETAILS, checked_usage
from lmwire.vocabulary.response import Usage


def read_usage(counts: wire.Counts) -> Usage:
    """The counts in canonical terms (MAP-19)."""
    of_input = counts.prompt_tokens_details or counts.prompt_token_details or NO_DETAILS
    of_output = counts.completion_tokens_details or NO_DETAILS
    input = _reported(counts.prompt_tokens, counts.input_tokens)
    output = _reported(counts.completion_tokens, counts.output_tokens)
    reasoning = _reported(of_output.reasoning_tokens, counts.reasoning_tokens)
    cache_read = _reported(
        of_input.cached_tokens,
        counts.cached_tokens,
        counts.num_cached_tokens,
        counts.prompt_cache_hit_tokens,
        counts.cache_read_input_tokens,
    )
    cache_write = _reported(
        of_input.cache_write_tokens,
        of_input.cache_creation_input_tokens,
        counts.cache_creation_input_tokens,
    )
    if output is not None and counts.total_tokens is not None:
        # The total shows when a subset is counted beside its whole, as xAI counts reasoning.
        beside = counts.total_tokens - (input or 0) - output
        if beside == reasoning:
            output += beside
        elif input is not None and beside == (cache_read or 0) + (cache_write or 0):
            input += beside
    if output is not None and not of_output.reasoning_tokens and (reasoning or 0) > output:
        reasoning = None  # Perplexity's research steps, which are no part of the output
    return checked_usage(
        input,
        output,
        counts.total_tokens,
        cache_read=cache_read,
        cache_write=cache_write,
        reasoning=reasoning,
        input_audio=of_input.audio_tokens,
        output_audio=of_output.audio_tokens,
    )


def _reported(*counters: int | None) -> int | None:
    """One counter that has several names. Servers leave a zero under the names they do not use."""
    for counter in counters:
        if counter:
            return counter
    return 0 if 0 in counters else None
