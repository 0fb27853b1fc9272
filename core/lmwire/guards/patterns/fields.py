"""What may leave of everything that is neither text, thinking nor a call.

What leaves is listed here, not what is searched: each event is built anew from the fields that
are named below. A field that is added to an event is therefore withheld until it is named here.
"""

from msgspec.structs import replace

from lmwire.guards import state
from lmwire.guards.patterns.rules import Rules
from lmwire.guards.patterns.strings import (
    WITHHELD,
    is_clean,
    is_clean_data,
    mask,
    mask_data,
    rewrite,
    rewrite_url,
)
from lmwire.pipeline.stop import token_bytes
from lmwire.vocabulary.events import (
    FRAME_MARK,
    AudioDelta,
    CitationDelta,
    ContinuationDelta,
    ImageDelta,
    StreamEndEvent,
    StreamStartEvent,
    TextDelta,
)
from lmwire.vocabulary.response import TokenLogprob, TopLogprob, Unmapped

_LONG = 80


def if_clean(rules: Rules, text: str | None) -> str | None:
    """A label such as an id, which is of no use in part."""
    return text if text is None or is_clean(rules, text) else None


def clean_start(rules: Rules, start: StreamStartEvent, requested_model: str) -> StreamStartEvent:
    return StreamStartEvent(
        id=if_clean(rules, start.id),
        model=if_clean(rules, start.model) or requested_model,
        adaptations=start.adaptations,  # these come from the request
        usage=start.usage,
    )


def clean_end(rules: Rules, end: StreamEndEvent) -> StreamEndEvent:
    """The provider's last frame can echo the prompt, so it leaves only if all of it is clean."""
    data = end.provider_data
    try:
        if data is not None and not is_clean_data(rules, data):
            data = None
    except RecursionError:
        data = None
    return StreamEndEvent(
        finish_reason=end.finish_reason,
        usage=end.usage,
        provider_data=data,
        unmapped=tuple(_clean_unmapped(rules, entry) for entry in end.unmapped),
        stop_sequence=if_clean(rules, end.stop_sequence),
        model=if_clean(rules, end.model),
    )


def clean_citation(rules: Rules, citation: CitationDelta) -> CitationDelta:
    """Raises a PatternError."""
    return CitationDelta(
        text=citation.text and rewrite(rules, citation.text),
        url=citation.url and rewrite_url(rules, citation.url),
        title=citation.title and rewrite(rules, citation.title),
        part_index=citation.part_index,
    )


def clean_media(rules: Rules, media: ImageDelta | AudioDelta) -> ImageDelta | AudioDelta:
    """Raises a PatternError."""
    data = media.data
    if data and not state.is_base64(data):
        data = rewrite(rules, data)
    return type(media)(
        data=data,
        url=media.url and rewrite_url(rules, media.url),
        file_id=media.file_id and rewrite(rules, media.file_id),
        part_index=media.part_index,
        media_type=if_clean(rules, media.media_type),
    )


def clean_state(rules: Rules, delta: ContinuationDelta) -> ContinuationDelta | None:
    """State goes back to the provider unaltered or not at all.

    A provider-run tool's activity is the exception. It is masked, since a provider refuses a
    turn that has such a call without its result.
    """
    if delta.kind == FRAME_MARK:  # lmwire's own, and only a number
        return delta
    try:
        data = mask_data(rules, delta.data, delta.kind)
    except RecursionError:
        return None
    if delta.kind == "server_block" or data == delta.data:
        return ContinuationDelta(delta.provider, delta.kind, data, delta.part_index)
    if not state.repeats_thinking(delta):
        return None
    # OpenRouter's details mix copies of the thinking with encrypted reasoning, which can stay.
    rest = state.without_thinking(delta)
    if rest is None or rest == delta:
        return None
    return clean_state(rules, rest)


def clean_logprobs(rules: Rules, delta: TextDelta) -> TextDelta:
    """Without the alternatives that match, and without any logprobs if a chosen token does."""
    if not all(_is_clean_token(rules, token) for token in delta.logprobs):
        return replace(delta, logprobs=(), logprobs_complete=False)
    logprobs = [
        replace(token, top=tuple(each for each in token.top if _is_clean_token(rules, each)))
        for token in delta.logprobs
    ]
    return replace(delta, logprobs=tuple(logprobs))


def spell_nothing(rules: Rules, deltas: list[TextDelta]) -> bool:
    """Whether the chosen tokens of these deltas, joined, are clean."""
    tokens = [token for delta in deltas for token in delta.logprobs]
    spelling = b"".join(map(token_bytes, tokens)).decode(errors="replace")
    return is_clean(rules, spelling) and is_clean(rules, "".join(t.token for t in tokens))


def _clean_unmapped(rules: Rules, entry: Unmapped) -> Unmapped:
    return Unmapped(_clean_name(rules, entry.path), _clean_name(rules, entry.type))


def _clean_name(rules: Rules, name: str) -> str:
    """Readers shorten a long name, and what is left of a match would not be found."""
    return mask(rules, name) if len(name) < _LONG else WITHHELD


def _is_clean_token(rules: Rules, token: TokenLogprob | TopLogprob) -> bool:
    if not is_clean(rules, token.token):
        return False
    spelling = bytes([each & 255 for each in token.bytes or ()]).decode(errors="replace")
    return spelling in ("", token.token) or is_clean(rules, spelling)
