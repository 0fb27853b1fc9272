"""Log probabilities, in the shape that OpenAI's wires and Ollama share."""

from msgspec import Struct

from lmwire.vocabulary.response import TokenLogprob, TopLogprob

# What OpenAI sends for an impossible token. JSON has no way to write minus infinity.
IMPOSSIBLE = -9999.0


class WireLogprob(Struct):
    token: str | None = None
    logprob: float | None = None
    bytes: tuple[int, ...] | None = None
    id: int | None = None
    top_logprobs: "list[WireLogprob] | None" = None


def finite(logprob: float | None) -> float:
    """A number that JSON can hold. Null, NaN and the infinities all become `IMPOSSIBLE`."""
    if logprob is not None and IMPOSSIBLE < logprob < -IMPOSSIBLE:
        return logprob
    return IMPOSSIBLE


def read_logprobs(entries: list[WireLogprob] | None) -> tuple[TokenLogprob, ...]:
    if not entries:
        return ()
    return tuple(
        TokenLogprob(e.token or "", finite(e.logprob), e.bytes or None, e.id, _top(e))
        for e in entries
    )


def _top(entry: WireLogprob) -> tuple[TopLogprob, ...]:
    return tuple(
        TopLogprob(e.token or "", finite(e.logprob), e.bytes or None, e.id)
        for e in entry.top_logprobs or ()
    )
