"""Keeps keys out of error messages, for servers that echo them."""

from collections.abc import Iterable


def mask_secrets(text: str, secrets: Iterable[str]) -> str:
    """`text` with each secret replaced by `[key]`."""
    # Longest first, or a secret inside another would leave the rest of that one showing.
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        escaped = secret.replace("/", "\\/")  # as some servers write JSON
        text = text.replace(secret, "[key]").replace(escaped, "[key]")
    return text
