"""Providers: rows of data that say where and how a dialect is spoken."""

from msgspec import Struct

from lmwire.dialects import dialect_names


class Provider(Struct, frozen=True):
    name: str
    dialect: str
    base_url: str | None = None
    key_variables: tuple[str, ...] = ()  # none: the server needs no key
    key_header: str = "authorization"  # which takes "Bearer <key>"; any other, the bare key
    trace_name: str | None = None  # gen_ai.provider.name, if not `name`


_PROVIDERS = {
    n: Provider(n, n)
    for n in ("openai_chat", "openai_responses", "anthropic", "gemini", "bedrock", "ollama")
}


def get_provider(provider: str | Provider) -> Provider:
    """The row for a provider's or a dialect's name. Raises ValueError, listing the known ones."""
    if isinstance(provider, Provider):
        return provider
    if provider in _PROVIDERS:
        return _PROVIDERS[provider]
    if provider in dialect_names():
        return Provider(provider, provider)
    known = ", ".join(sorted({*_PROVIDERS, *dialect_names()}))
    raise ValueError(f"unknown provider or dialect {provider!r}; known: {known}")
