"""A provider's address and headers, from the variables that its vendor's SDK reads."""

import os
import re
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import SplitResult, urlsplit

from lmwire import NotConfiguredError, Provider

_PLACEHOLDER = re.compile(r"\{([\w|]+)(?::([^}]*))?\}")


def variable(names: Iterable[str]) -> str | None:
    """The value of the first of these variables that is set and not blank."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def own_address(provider: Provider) -> SplitResult:
    """The row's `base_url`, filled in. Raises NotConfiguredError if it has none."""
    if provider.base_url is None:
        raise NotConfiguredError(f"{provider.name} needs an address: pass base_url")
    url = split_url(_fill(provider.base_url, provider), provider.base_url)
    return url._replace(netloc=provider.hosts.get(url.netloc, url.netloc))


def chosen_address(provider: Provider) -> SplitResult | None:
    """The address that a variable such as OPENAI_BASE_URL gives, or None if it is not set."""
    template = provider.variables.base_url or ""
    first = _PLACEHOLDER.search(template)
    if first is None or variable(first[1].split("|")) is None:
        return None
    url = _fill(template, provider)
    if first[1] == "OLLAMA_HOST":
        url = _ollama_url(url)
    return split_url(url, first[1].replace("|", " or "))


def extra_headers(provider: Provider) -> dict[str, str]:
    """The headers that variables such as OPENAI_ORG_ID give, with their names in lower case."""
    headers = {}
    for name, source in provider.variables.headers.items():
        if value := variable([source]):
            headers[name.lower()] = value
    for line in os.environ.get(provider.variables.header_lines or "", "").splitlines():
        name, colon, value = line.partition(":")
        if colon:
            headers[name.strip().lower()] = value.strip()
    return headers


def split_url(url: str, origin: str) -> SplitResult:
    """An error names `origin`, where the URL came from, since the URL may hold a password."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise NotConfiguredError(f"{origin} has a host or a port that is not valid") from None
    if not valid:
        raise NotConfiguredError(f"{origin} must begin with http:// or https:// and name a host")
    return parts


def _fill(template: str, provider: Provider) -> str:
    def value_of(found: re.Match[str]) -> str:
        if value := variable(found[1].split("|")) or found[2]:
            return value.rstrip("/")
        raise NotConfiguredError(
            f"{provider.name} needs an address: pass base_url or set {found[1]}"
        )

    return _PLACEHOLDER.sub(value_of, template)


def _ollama_url(value: str) -> str:
    """Ollama lets its variable leave out the scheme, the host or the port."""
    scheme, _, rest = value.strip("\"' ").rpartition("://")
    if not scheme and rest == "ollama.com":
        scheme = "https"
    user, at, netloc = rest.partition("/")[0].rpartition("@")
    path = rest.partition("/")[2]
    if _is_ip_address(netloc) and ":" in netloc:
        netloc = f"[{netloc}]"
    host, port = netloc, "" if scheme else "11434"
    if ":" in netloc and not netloc.endswith("]"):
        host, _, port = netloc.rpartition(":")
    # The variable also tells the server where to listen, but "everywhere" cannot be connected to.
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    netloc = f"{host}:{port}" if port else host
    return f"{scheme or 'http'}://{user}{at}{netloc}/{path}"


def _is_ip_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True
