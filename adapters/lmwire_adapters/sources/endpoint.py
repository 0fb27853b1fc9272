"""Where a request goes, and with which key: what the HTTP sources share."""

import os
import re
from collections.abc import Iterable
from urllib.parse import SplitResult, urlsplit

from lmwire import NotConfiguredError, PreparedRequest, Provider, get_provider

CONNECT_TIMEOUT = 10.0
IDLE_TIMEOUT = 600.0  # reasoning models can be silent for minutes
_PLACEHOLDER = re.compile(r"\{([\w|]+)(?::([^}]*))?\}")
_SHORTEST_SECRET = 8  # shorter keys are stand-ins, such as "EMPTY", that may occur in any text


class HttpSource:
    def __init__(self, provider: str | Provider, base_url: str | None, api_key: str | None) -> None:
        self.provider = get_provider(provider)
        self._base = _split(base_url, "base_url") if base_url else _home(self.provider)
        try:
            self._at_home = not base_url or _origin(self._base) == _origin(_home(self.provider))
        except NotConfiguredError:
            self._at_home = False
        self._given_key = api_key
        self.address = _origin(self._base)[1:]

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} {self.provider.name} at {self.address[0]}:{self.address[1]}>"
        )

    @property
    def secrets(self) -> list[str]:
        found = (self._key(), self._base.password)
        return [secret for secret in found if secret and len(secret) >= _SHORTEST_SECRET]

    def _key(self) -> str | None:
        """A key from the environment is for the provider's own host alone."""
        if self._given_key is not None:
            return self._given_key.strip()
        return _variable(self.provider.key_variables) if self._at_home else None

    def _url(self, prepared: PreparedRequest) -> str:
        path, _, query = prepared.path.partition("?")
        return self._base._replace(
            path=self._base.path.rstrip("/") + path,
            query="&".join(filter(None, (self._base.query, query))),
        ).geturl()

    def _headers(self, prepared: PreparedRequest, client_signs: bool) -> dict[str, str]:
        provider = self.provider
        if key := self._key():
            if not (key.isascii() and key.isprintable()):
                raise NotConfiguredError("the API key has characters that no header can carry")
            bearer = provider.key_header.lower() == "authorization"
            return {**prepared.headers, provider.key_header: f"Bearer {key}" if bearer else key}
        if self._at_home and provider.key_variables and not client_signs:
            names = " or ".join(provider.key_variables)
            raise NotConfiguredError(f"{provider.name} needs a key: set {names}, or pass api_key")
        return prepared.headers


def _home(provider: Provider) -> SplitResult:
    """The row's own address, filled in from the environment. Raises if it has none."""
    need = f"{provider.name} needs an address: pass base_url"

    def fill(found: re.Match[str]) -> str:
        if value := _variable(found[1].split("|")) or found[2]:
            return value.rstrip("/")
        raise NotConfiguredError(f"{need} or set {found[1]}")

    if provider.base_url is None:
        raise NotConfiguredError(need)
    url = _split(_PLACEHOLDER.sub(fill, provider.base_url), provider.base_url)
    return url._replace(netloc=provider.hosts.get(url.netloc, url.netloc))


def _variable(names: Iterable[str]) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def _split(url: str, origin: str) -> SplitResult:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise NotConfiguredError(f"{origin} must begin with http:// or https:// and name a host")
    return parts


def _origin(url: SplitResult) -> tuple[str, str, int]:
    return url.scheme, url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
