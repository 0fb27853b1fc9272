"""The request for a fallback, which is another model and often another provider."""

from msgspec.structs import asdict, replace

from lmwire.dialects.provider import Provider
from lmwire.dialects.write_request.draft import RefittedRequest
from lmwire.dialects.write_request.wordings import WITHOUT_SEALED
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import UnsupportedFeatureError
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Adaptation

# Extensions that stand for a part of the conversation, which only their provider holds.
_STORED = (
    *("previous_response_id", "conversation", "prompt"),  # OpenAI
    *("previous_interaction_id", "cachedContent", "cached_content"),  # Google
)
# Azure cannot decrypt OpenAI's reasoning, nor Vertex check Gemini's. Claude's is valid on any host.
_SEALED_BY_HOST = ("openai_responses", "gemini")


def fallback_request(
    request: Request,
    first: Provider,
    fallback: Provider,
    model: str | None = None,
    config: Config | None = None,
) -> Request:
    """What to ask `fallback`, given the caller's `request`, which was written for `first`.

    `model` replaces the request's, and the settings in `config` are laid over its own. Raises
    UnsupportedFeatureError if part of the conversation is stored with the first provider.
    """
    settings, refits, adaptations = request.config, [], []
    if not _is_same_service(first, fallback):
        _refuse_stored(settings, first, fallback)
        if settings.extensions:
            reason, names = f"they were written for {first.name}", [*settings.extensions]
            adaptations.append(Adaptation("config.extensions", "dropped", reason, names))
            settings = replace(settings, extensions=None)
        if first.dialect == fallback.dialect in _SEALED_BY_HOST and _has_state(request):
            refits.append(WITHOUT_SEALED)
    if config is not None:
        settings = overlaid(settings, config)
    fields = model or request.model, request.messages, request.system, request.tools, settings
    if refits or adaptations:
        return RefittedRequest(*fields, tuple(refits), tuple(adaptations))
    return Request(*fields)


def overlaid(base: Config, over: Config) -> Config:
    """`base`, with each setting that `over` gives in place of its own. Extensions add up."""
    given = {name: value for name, value in asdict(over).items() if value not in (None, ())}
    if base.extensions and over.extensions:
        given["extensions"] = base.extensions | over.extensions
    return replace(base, **given)


def _is_same_service(first: Provider, second: Provider) -> bool:
    """Two rows may name one service, as "openai" and "openai_responses" do."""
    if first.dialect != second.dialect:
        return False
    return first.name == second.name or (first.base_url or first.name) == second.base_url


def _refuse_stored(config: Config, first: Provider, fallback: Provider) -> None:
    stored = [f"config.extensions.{name}" for name in config.extensions or () if name in _STORED]
    if config.cache is not None and config.cache.resource:
        stored.append("config.cache.resource")
    if stored:
        message = f"{fallback.name} cannot take {stored[0]}: what it names is held by {first.name}"
        raise UnsupportedFeatureError(message, feature=stored[0])


def _has_state(request: Request) -> bool:
    return any(part.continuation for message in request.messages for part in message.parts)
