"""Where a request goes, and with which key: what the HTTP sources share."""

import os
import re
from urllib.parse import SplitResult, urlsplit

from lmwire import NotConfiguredError, PreparedRequest, Provider, get_provider

CONNECT_TIMEOUT = 10.0
IDLE_TIMEOUT = 600.0  # reasoning models can be silent for minutes
_PLACEHOLDER = re.compile(r"\{(\w+)(?::([^}]*))?\}")
_SHORTEST_SECRET = 8  # shorter keys are stand-ins, such as "EMPTY", that may occur in any text


class HttpSource:
    def __init__(self, provider: str | Provider, base_url: str | None, api_key: str | None) -> None:
        self.provider = get_provider(provider)
        home, missing = _fill(self.provider.base_url)
        if base_url is None and home is None:
            hint = f" or set {missing}" if missing else ""
            raise NotConfiguredError(f"{self.provider.name} needs an address: pass base_url{hint}")
        self._base = _split(base_url or home or "")
        self._at_home = home is not None and _origin(self._base) == _origin(urlsplit(home))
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
        variables = self.provider.key_variables if self._at_home else ()
        return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)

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


def _fill(template: str | None) -> tuple[str | None, str | None]:
    """A row's address with its `{VARIABLE:default}`s filled in, or the variable that is unset."""
    for name, default in _PLACEHOLDER.findall(template or ""):
        if not (os.environ.get(name) or default):
            return None, name
    if template is None:
        return None, None
    return _PLACEHOLDER.sub(lambda m: (os.environ.get(m[1]) or m[2]).rstrip("/"), template), None


def _split(url: str) -> SplitResult:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise NotConfiguredError("base_url must begin with http:// or https:// and name a host")
    return parts


def _origin(url: SplitResult) -> tuple[str, str, int]:
    return url.scheme, url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
