"""Keeps keys out of error messages, for servers that echo them."""

from collections.abc import Iterable


def mask_secrets(text: str, secrets: Iterable[str]) -> str:
    """`text` with each secret replaced by `[key]`."""
    # Longest first, or a secret inside another would leave the rest of that one showing.
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        escaped = secret.replace("/", "\\/")  # as some servers write JSON
        text = text.replace(secret, "[key]").replace(escaped, "[key]")
    return text


def shows_secrets(error: BaseException | None, secrets: Iterable[str]) -> bool:
    """Whether a traceback of `error` would print a secret, as when it quotes a server's bytes."""
    secrets = [secrets] if isinstance(secrets, str) else secrets
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    text = "\n".join(map(str, chain))
    return mask_secrets(text, secrets) != text
